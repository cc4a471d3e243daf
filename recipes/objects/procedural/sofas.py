"""Sofas, and the upholstered body that armchairs share with them."""

import itertools
from dataclasses import dataclass

import numpy as np

from procedural.assembly import Assembly
from procedural.furniture_parts import (
    FABRIC_WEIGHTS,
    Z_AXIS,
    ColorScheme,
    Legs,
    add_back_feature,
    add_feature,
    add_legs,
    add_open_arms,
    add_size_adjective,
    format_count,
    make_back,
    make_centered_box,
    make_loft,
    make_outline,
    make_pillow,
    make_slab,
    make_sweep,
    round_path,
    sample_scheme,
    scale_color,
    shear_backward,  # fmt: skip
)
from procedural.geometry import Vector, make_rod, make_rounded_box
from procedural.sampling import choose


@dataclass(frozen=True)
class Seating:
    """`half_width` and `half_depth` exclude the arms and the back. `unit` approximates the longest side."""

    seat_count: int
    half_width: float
    half_depth: float
    clearance: float
    seat_height: float
    back_height: float
    radius: float
    unit: float

    def get_spans(self) -> list[tuple[float, float]]:
        """Return the X range of each cushion. Adjacent ranges overlap."""
        edges = np.linspace(-self.half_width, self.half_width, self.seat_count + 1)
        return [(left - 0.008, right + 0.008) for left, right in itertools.pairwise(edges)]


def sample_seating(rng: np.random.Generator, seat_count: int, back_height: float) -> Seating:
    half_width = seat_count * rng.uniform(0.26, 0.32) + 0.07 * (seat_count == 2)
    clearance = choose(rng, (0.08, 0.12, 0.16, 0.19))
    return Seating(
        seat_count, half_width, rng.uniform(0.28, 0.35), clearance, rng.uniform(0.43, 0.48), back_height,
        rng.uniform(0.04 if seat_count == 1 else 0.058, 0.074), max(2 * half_width + 0.35, back_height),
    )  # fmt: skip


def _add_seat_cushions(assembly: Assembly, seating: Seating, scheme: ColorScheme) -> None:
    for left, right in seating.get_spans():
        lower = (left, -seating.half_depth - 0.03, seating.seat_height - 0.15)
        upper = (right, seating.half_depth + 0.06, seating.seat_height)
        assembly.add(make_rounded_box(lower, upper, seating.radius), scale_color(scheme.main, 1.07))


def _add_back_cushions(assembly: Assembly, seating: Seating, scheme: ColorScheme, rise: float, slope: float) -> None:
    for left, right in seating.get_spans():
        upper = (right, 0.05, seating.back_height + rise - seating.seat_height)
        cushion = shear_backward(make_rounded_box((left, -0.13, -0.09), upper, seating.radius + 0.01), slope)
        assembly.add(cushion.translate((0, seating.half_depth, seating.seat_height)), scale_color(scheme.main, 1.07))


def add_throw_pillows(
    assembly: Assembly, rng: np.random.Generator, seating: Seating, scheme: ColorScheme, back_y: float
) -> None:
    size, is_pair = rng.uniform(0.16, 0.19), seating.seat_count > 1
    pillow = make_pillow((size, size * (1 if is_pair else 0.8), 0.08)).rotate((68, 0, -20 * is_pair))
    center = ((seating.half_width - size) * is_pair, back_y - 0.05, seating.seat_height + 0.65 * size)
    assembly.add(pillow.translate(center), scheme.accent, mirror=is_pair)
    nouns = [f"{scheme.accent_name} pillow", "pillow", "throw pillow"]
    assembly.features.append(f"{choose(rng, nouns)}s" if is_pair else format_count(1, choose(rng, nouns)))


def _add_padded_arms(assembly: Assembly, style: str, seating: Seating, size: Vector, scheme: ColorScheme) -> None:
    """`size` is (thickness, top)."""
    thickness, top = size
    inner, front, rear = seating.half_width - 0.03, -seating.half_depth - 0.015, seating.half_depth + 0.19
    outer = seating.half_width + thickness
    radius = {"rounded": thickness, "square": 0.025}.get(style, seating.radius)
    arm = make_rounded_box((inner, front, seating.clearance), (outer, rear, top), radius, 16 if radius > 0.08 else 12)
    if style == "sloped":
        arm = (arm + make_rounded_box((inner, rear - 0.2, top), (outer, rear, seating.back_height), radius)).hull()
    elif style == "flared":
        arm = arm.transform([[1, 0, 0.2, -0.2 * (seating.seat_height - 0.1)], [0, 1, 0, 0], [0, 0, 1, 0]])
    elif style in ("rolled", "winged"):
        center, roll_radius = (inner + outer) / 2 + 0.025, 0.5 * thickness + 0.045
        start, end = (center, front - 0.015, top - 0.05), (center, rear + 0.01, top - 0.05)
        assembly.add(make_rod(start, end, roll_radius, segments=20), scheme.main, mirror=True)
    if style == "winged":
        wing_top = seating.back_height
        root = make_rounded_box((inner + 0.02, rear - 0.25, top - 0.1), (outer, rear, wing_top), 0.05)
        tip = make_rounded_box((inner + 0.05, rear - 0.46, wing_top - 0.28), (outer, rear, wing_top - 0.04), 0.05)
        assembly.add((root + tip).hull(), scheme.main, mirror=True)
    assembly.add(arm, scheme.main, mirror=True)


def _add_padded_back(assembly: Assembly, seating: Seating, half_width: float, rise: float, scheme: ColorScheme) -> None:
    """`rise` is the height of the arch at the center."""
    rings = []
    for fraction in (-1, *np.linspace(-0.98, 0.98, 13 if rise else 2), 1):
        inset = 0.02 * (abs(fraction) == 1)
        half_height = (seating.back_height + rise * np.cos(fraction * np.pi / 2) ** 2 - seating.clearance) / 2
        outline = make_outline(0.095 - inset, half_height - inset, seating.radius, 3)
        center = (seating.half_depth + 0.095, seating.clearance + half_height)
        rings.append(np.insert(outline + center, 0, fraction * half_width, 1))
    assembly.add(make_loft(rings), scheme.main)


def _add_feet(
    assembly: Assembly, rng: np.random.Generator, seating: Seating, half_width: float, scheme: ColorScheme
) -> None:
    style = choose(rng, ("square", "round", "tapered", "splayed", "splayed"))
    radius = 0.024 + 0.011 * seating.unit
    legs = Legs(style, half_width - 0.07, seating.half_depth, seating.clearance + 0.04, radius, center_y=0.075)
    add_legs(assembly, rng, legs, scheme)


def add_padded_seating(
    assembly: Assembly, rng: np.random.Generator, seating: Seating, scheme: ColorScheme, arm_style: str
) -> None:
    thickness = {"none": 0, "winged": 0.11}.get(arm_style, rng.uniform(0.1, 0.2))
    half_width, rear = seating.half_width + thickness, seating.half_depth + 0.15
    base_half_width = seating.half_width + 0.6 * thickness
    lower = (-base_half_width, -seating.half_depth, seating.clearance)
    assembly.add(make_rounded_box(lower, (base_half_width, rear, seating.seat_height - 0.1), 0.02, 4), scheme.main)
    back_style = choose(rng, ("cushions", "plain", "arched"), (5, 1, 1.5))
    _add_padded_back(assembly, seating, half_width - 0.25 * thickness, 0.14 * (back_style == "arched"), scheme)
    _add_seat_cushions(assembly, seating, scheme)
    if back_style == "cushions":
        _add_back_cushions(assembly, seating, scheme, rng.uniform(0.04, 0.1), 0.16)
        assembly.features.append("back cushions" if seating.seat_count > 1 else "a back cushion")
    elif back_style == "arched":
        add_feature(assembly, rng, "an arched back", "a curved back")
    if arm_style == "none":
        add_feature(assembly, rng, "no armrests", "no arms")
    else:
        top = min(seating.seat_height + rng.uniform(0.12, 0.24), seating.back_height - 0.04)
        _add_padded_arms(assembly, arm_style, seating, (thickness, top), scheme)
        modifier = "rolled" if arm_style == "winged" else arm_style
        add_feature(assembly, rng, f"{modifier} arms", f"{modifier} armrests", "armrests")
    _add_feet(assembly, rng, seating, base_half_width, scheme)
    if rng.random() < (0.5 if seating.seat_count > 1 else 0.25):
        add_throw_pillows(assembly, rng, seating, scheme, seating.half_depth - 0.11 * (back_style == "cushions"))
    assembly.adjectives.append(choose(rng, ("padded", "upholstered", "soft")))


def add_framed_seating(assembly: Assembly, rng: np.random.Generator, seating: Seating, scheme: ColorScheme) -> None:
    """Cushions on an exposed frame."""
    radius, slope = 0.016 + 0.009 * seating.unit, rng.uniform(0.15, 0.3)
    x, y, z = seating.half_width + 0.6 * radius, seating.half_depth, seating.seat_height - 0.12
    add_legs(assembly, rng, Legs(choose(rng, ("square", "tapered", "splayed", "sled")), x, y, z - 0.01, radius), scheme)
    assembly.add(make_centered_box(x + 1.1 * radius, y + 1.1 * radius, z - 0.07, z), scheme.frame)
    style, height = choose(rng, ("solid", "slatted", "ladder")), seating.back_height - z - 0.03
    back = shear_backward(make_back(rng, style, x, height, radius), slope)
    assembly.add(back.translate((0, y, z - 0.02)), scheme.frame)
    add_open_arms(assembly, rng, (x, -y, z - 0.02), (radius, 2 * y + 0.3 * slope, 0.3), scheme.frame)
    _add_seat_cushions(assembly, seating, scheme)
    _add_back_cushions(assembly, seating, scheme, 0.04, slope)
    add_back_feature(assembly, rng, style)
    assembly.features.append(format_count(1, f"{scheme.frame_name} frame"))


def add_curved_seating(assembly: Assembly, rng: np.random.Generator, seating: Seating, scheme: ColorScheme) -> None:
    """One wall forms the back and both arms."""
    thickness = rng.uniform(0.05, 0.075) + 0.01 * seating.seat_count
    x, y, bottom = seating.half_width + thickness, seating.half_depth + 0.06, 0.13 + 0.4 * seating.clearance
    path = round_path([(-x, -y, 0), (-x, y, 0), (x, y, 0), (x, -y, 0)], 0.34, 6)
    half_height, drop = (seating.back_height - bottom) / 2, choose(rng, (0.08, 0.16, 0.22))
    wall = make_sweep(path, Z_AXIS, np.add(make_outline(thickness, half_height, thickness, 3), (0, half_height)))
    front = make_rounded_box((-thickness, -thickness, 0), (thickness, thickness, 2 * half_height), thickness)
    for side in (-x, x):
        wall += front.translate((side, -y + 0.002, 0))

    def lower_front(points: np.ndarray) -> np.ndarray:
        scale = 1 - drop / (2 * half_height) * (y - points[:, 1]) / (2 * y)
        return np.column_stack([points[:, :2], bottom + points[:, 2] * scale])

    assembly.add(wall.warp_batch(lower_front), scheme.main)
    outline = path[:, :2]
    assembly.add(make_slab(outline, bottom + 0.01, seating.seat_height - 0.11), scheme.main)
    cushion = make_slab(outline * (1 - 0.3 * thickness / x, 1), seating.seat_height - 0.15, seating.seat_height, 0.05)
    assembly.add(cushion.translate((0, -0.035, 0)), scale_color(scheme.main, 1.07))
    style = choose(rng, ("round", "splayed", "tapered"))
    add_legs(assembly, rng, Legs(style, x - 0.1, y - 0.11, bottom + 0.04, 0.022 + 0.011 * seating.unit), scheme)
    if rng.random() < 0.45:
        add_throw_pillows(assembly, rng, seating, scheme, y - thickness - 0.04)
    assembly.adjectives += [choose(rng, ("curved", "rounded")), "padded"]
    add_feature(assembly, rng, "a curved back", "a rounded back")
    add_feature(assembly, rng, "armrests", "arms")


def _add_chaise(assembly: Assembly, rng: np.random.Generator, seating: Seating, scheme: ColorScheme) -> None:
    """Extend one or both end seats forward."""
    spans = seating.get_spans()
    is_mirrored = seating.seat_count > 3 and rng.random() < 0.5
    left, right = choose(rng, (spans[0], spans[-1]))
    front, top = -seating.half_depth - rng.uniform(0.55, 0.75), seating.seat_height
    base = make_rounded_box((left, front, seating.clearance), (right, 0, top - 0.1), 0.02, 4)
    cushion = make_rounded_box((left, front - 0.03, top - 0.15), (right, 0, top), seating.radius)
    assembly.add(base, scheme.main, is_mirrored)
    assembly.add(cushion, scale_color(scheme.main, 1.07), is_mirrored)
    for x in (left + 0.09, right - 0.09):
        foot = make_rod((x, front + 0.09, 0), (x, front + 0.09, seating.clearance + 0.03), 0.035, 0.05)
        assembly.add(foot, scheme.frame, is_mirrored)
    assembly.nouns = ["sofa", "sectional sofa", "couch", "sectional", "corner sofa"]
    assembly.adjectives.append("U-shaped" if is_mirrored else "L-shaped")
    assembly.features = [feature for feature in assembly.features if feature != "four legs"]
    assembly.features.append(format_count(1 + is_mirrored, "chaise"))


def generate_sofa(rng: np.random.Generator) -> Assembly:
    kind = choose(rng, ("padded", "sectional", "framed", "curved"), (6.5, 1.4, 1.4, 1))
    seat_count = choose(rng, (3, 4), (2, 1)) if kind == "sectional" else choose(rng, (2, 3))
    scheme, seating = sample_scheme(rng, FABRIC_WEIGHTS), sample_seating(rng, seat_count, rng.uniform(0.72, 0.95))
    extra_nouns = ["loveseat", "two-seater sofa"] if seat_count == 2 else ["three-seater sofa"]
    assembly = Assembly(["sofa", "couch", *extra_nouns], scheme.name)
    if kind == "curved":
        add_curved_seating(assembly, rng, seating, scheme)
    elif kind == "framed":
        add_framed_seating(assembly, rng, seating, scheme)
        if scheme.frame_name in ("wooden", "metal") and rng.random() < 0.5:
            assembly.color_name = scheme.frame_name
    else:
        arm_style = choose(rng, ("square", "rounded", "rolled", "sloped", "flared", "none"), (3, 2, 3, 1, 1.5, 1))
        add_padded_seating(assembly, rng, seating, scheme, arm_style)
    if kind == "sectional":
        _add_chaise(assembly, rng, seating, scheme)
    if kind != "curved":
        assembly.features.append(format_count(seat_count, choose(rng, ("seat", "seat cushion"))))
    add_size_adjective(assembly, seating.half_width, (0.66, 0.85), ("small", choose(rng, ("long", "wide", "large"))))
    add_size_adjective(assembly, seating.back_height, (0.77, 0.91), ("low", "high-backed"))
    return assembly
