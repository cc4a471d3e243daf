"""Dining chairs, armchairs, office chairs, stools, lounge chairs and rocking chairs."""

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import PALETTE, Color
from procedural.furniture_parts import (
    BACK_WORDS,
    FABRIC_WEIGHTS,
    HARD_WEIGHTS,
    X_AXIS,
    Y_AXIS,
    ColorScheme,
    Legs,
    add_back_feature,
    add_feature,
    add_legs,
    add_open_arms,
    add_pedestal,
    add_size_adjective,
    add_stretchers,
    make_back,
    make_centered_box,
    make_circle,
    make_loft,
    make_outline,
    make_post,
    make_slab,
    make_sweep,
    round_path,
    sample_scheme,
    shear_backward,  # fmt: skip
)
from procedural.geometry import make_rod, make_rounded_box, revolve_profile
from procedural.sampling import choose
from procedural.sofas import add_curved_seating, add_framed_seating, add_padded_seating, sample_seating


def _make_curved_back(half_width: float, half_thickness: float, height: float, radius: float, bend: float) -> Manifold:
    """A pad from z = 0 with corners of `radius`, whose sides are `bend` in front of its center."""
    radius = min(radius, 0.4 * height, 0.8 * half_width)
    angles = np.linspace(0.15, np.pi / 2, 6)
    columns = [(half_width - radius * (1 - np.cos(angle)), radius * (1 - np.sin(angle))) for angle in angles]
    columns.append(((half_width - radius) / 2, 0))
    rings = []
    for x, inset in [*columns, (0, 0), *[(-x, inset) for x, inset in columns[::-1]]]:
        outline = make_outline(half_thickness, height / 2 - inset, half_thickness, 3)
        rings.append(np.insert(np.add(outline, (-bend * (x / half_width) ** 2, height / 2)), 0, x, 1))
    return make_loft(rings)


def _add_rockers(assembly: Assembly, legs: Legs, color: Color) -> None:
    y = np.linspace(-legs.y - 0.14, legs.y + 0.26, 17)
    path = np.column_stack([np.full_like(y, legs.x), y, 0.45 * (y**2 - legs.y**2)])
    assembly.add(make_sweep(path, X_AXIS, make_outline(0.022, 1.15 * legs.radius, 0)), color, mirror=True)


def _generate_frame_chair(rng: np.random.Generator, is_rocking: bool = False) -> Assembly:
    scheme = sample_scheme(rng, HARD_WEIGHTS, 1 if is_rocking else 0.85)
    nouns = ["rocking chair", "chair", "rocker"] if is_rocking else ["chair", "dining chair", "kitchen chair", "seat"]
    assembly = Assembly(nouns, scheme.name)
    x, y, radius = rng.uniform(0.195, 0.24), rng.uniform(0.185, 0.22), rng.uniform(0.02, 0.027)
    z, height = rng.uniform(0.41, 0.46) - 0.08 * is_rocking, rng.uniform(0.4, 0.58) + 0.12 * is_rocking
    styles = ("square", "round", "turned") + (() if is_rocking else ("square", "tapered", "splayed"))
    style = choose(rng, styles)
    inset = 0.025 * (style == "splayed")
    legs = Legs(style, x - inset, y - inset, z - 0.01, radius)
    add_legs(assembly, rng, legs, scheme)
    seat = make_outline(x + radius + 0.015, y + radius + 0.015, choose(rng, (0.015, 0.04)))
    assembly.add(make_slab(seat, z - 0.04, z, 0.008), scheme.main)
    if style != "splayed" and rng.random() < 0.7:
        assembly.add(make_centered_box(x + 0.3 * radius, y + 0.3 * radius, z - 0.085, z - 0.02), scheme.frame)
    back_style, slope = choose(rng, list(BACK_WORDS), (1, 3, 3, 2, 1.5, 2, 1.2)), rng.uniform(0.06, 0.18)
    back = shear_backward(make_back(rng, back_style, x, height, radius), slope)
    assembly.add(back.translate((0, y, z - 0.015)), scheme.main)
    add_back_feature(assembly, rng, back_style)
    if is_rocking:
        _add_rockers(assembly, legs, scheme.frame)
        add_feature(assembly, rng, "curved runners", "rockers")
    if rng.random() < 0.55:
        add_stretchers(assembly, legs, z * rng.uniform(0.35, 0.48), rng.random() < 0.5, scheme.frame)
        add_feature(assembly, rng, "stretchers", "crossbars between the legs")
    if rng.random() < (0.85 if is_rocking else 0.25):
        add_open_arms(assembly, rng, (x, 0.03 - y, z - 0.02), (radius, 2 * y + 0.22 * slope - 0.03, 0.22), scheme.main)
    else:
        add_feature(assembly, rng, "no armrests", "no arms")
    if rng.random() < 0.4:
        cushion = make_slab(make_outline(x + 0.005, y, 0.05), z - 0.025, z + 0.045, 0.03)
        assembly.add(cushion.translate((0, -0.015, 0)), scheme.accent)
        add_feature(assembly, rng, "a cushion", "a padded seat", f"{scheme.accent_name} upholstery")
    if height > 0.53:
        add_feature(assembly, rng, "a high back", "a tall back")
    return assembly


def _generate_rocking_chair(rng: np.random.Generator) -> Assembly:
    return _generate_frame_chair(rng, is_rocking=True)


def _generate_padded_chair(rng: np.random.Generator) -> Assembly:
    scheme = sample_scheme(rng, FABRIC_WEIGHTS)
    assembly = Assembly(["chair", "dining chair", "side chair", "seat"], scheme.name, ["padded"])
    x, y, z, thickness = rng.uniform((0.22, 0.22, 0.45, 0.06), (0.26, 0.25, 0.49, 0.11))
    height, slope, radius = rng.uniform((0.36, 0.1, 0.03), (0.56, 0.22, 0.1))
    assembly.add(make_slab(make_outline(x, y, radius), z - thickness, z, 0.028), scheme.main)
    style = choose(rng, ("tapered", "splayed", "splayed", "square", "sled", "pedestal"))
    if style == "pedestal":
        add_pedestal(assembly, rng, (0.24, 0.035, z - 0.03), scheme.frame)
    else:
        inset = 0.075 if style == "splayed" else 0.05
        add_legs(assembly, rng, Legs(style, x - inset, y - inset, z - 0.03, rng.uniform(0.02, 0.026)), scheme)
    if rng.random() < 0.35:
        pad_height = height * rng.uniform(0.5, 0.7)
        pad = _make_curved_back(x, 0.028, pad_height, rng.uniform(0.04, 0.14), 0.04)
        back = pad.translate((0, -0.03, height - pad_height))
        post = make_rod((0.6 * x, -0.02, -0.04), (0.6 * x, -0.02, height - 0.08), 0.02)
        assembly.add(shear_backward(post, slope).translate((0, y - 0.02, z)), scheme.frame, mirror=True)
    else:
        pad = _make_curved_back(x, rng.uniform(0.028, 0.04), height + thickness, radius, rng.uniform(0, 0.07))
        back = pad.translate((0, 0, -thickness))
    assembly.add(shear_backward(back, slope).translate((0, y - 0.02, z)), scheme.main)
    add_feature(assembly, rng, "a padded back", "an upholstered backrest", "a padded seat")
    add_feature(assembly, rng, "no armrests", "no arms")
    return assembly


def _generate_cantilever_chair(rng: np.random.Generator) -> Assembly:
    scheme = sample_scheme(rng, FABRIC_WEIGHTS)
    assembly = Assembly(["chair", "cantilever chair", "conference chair"], scheme.name, ["modern"])
    x, y, z, top, radius = rng.uniform((0.21, 0.21, 0.41, 0.8, 0.016), (0.25, 0.24, 0.45, 0.95, 0.021))
    path = round_path([(x, y + 0.04, 0), (x, -y, 0), (x, -y, z), (x, y, z), (x, y + 0.07, top - 0.04)], 0.08)
    assembly.add(make_sweep(path, X_AXIS, make_circle(radius)), scheme.frame, mirror=True)
    assembly.add(make_rod((-x, y, 0), (x, y, 0), 0.95 * radius), scheme.frame)
    assembly.add(make_slab(make_outline(x + 0.025, y - 0.01, 0.04), z - 0.005, z + 0.06, 0.025), scheme.main)
    height, slope = rng.uniform(0.2, 0.3), 0.07 / (top - 0.04 - z)
    back = _make_curved_back(x + 0.03, 0.026, height, 0.04, 0.025).translate((0, 0, top - z - height))
    assembly.add(shear_backward(back, slope).translate((0, y, z)), scheme.main)
    assembly.features += [f"a {scheme.frame_name} frame", choose(rng, ("a sled base", "a tubular frame")), "no arms"]
    return assembly


def _generate_armchair(rng: np.random.Generator) -> Assembly:
    scheme, kind = sample_scheme(rng, FABRIC_WEIGHTS), choose(rng, ("club", "wing", "tub", "lounge"), (4, 1.3, 2, 2))
    assembly = Assembly(["armchair", "chair", "easy chair", f"{kind} chair"], scheme.name)
    seating = sample_seating(rng, 1, rng.uniform(1.02, 1.15) if kind == "wing" else rng.uniform(0.74, 0.92))
    if kind == "tub":
        add_curved_seating(assembly, rng, seating, scheme)
    elif kind == "lounge":
        add_framed_seating(assembly, rng, seating, scheme)
    else:
        styles = ("winged",) if kind == "wing" else ("rolled", "rounded", "square", "sloped", "flared")
        add_padded_seating(assembly, rng, seating, scheme, choose(rng, styles))
    if kind == "wing":
        add_feature(assembly, rng, "a high back", "a winged back")
    return assembly


def _add_star_base(assembly: Assembly, rng: np.random.Generator, height: float, color: Color) -> None:
    extent, has_wheels = rng.uniform(0.28, 0.33), rng.random() < 0.8
    spoke = make_rod((0, 0, 0.14), (0, extent + 0.015, 0.08), 0.025, 0.018, 4)
    wheel = make_rod((-0.027, extent, 0.038), (0.027, extent, 0.038), 0.038)
    foot = wheel if has_wheels else make_post((0, extent - 0.01, 0), (0, extent - 0.01, 0.08), 0.032, 0.02)
    for angle in range(0, 360, 72):
        assembly.add(spoke.rotate((0, 0, angle)), color)
        assembly.add(foot.rotate((0, 0, angle)), PALETTE["black"])
    assembly.add(make_rod((0, 0, 0.09), (0, 0, 0.25), 0.046, 0.04), color)
    assembly.add(make_rod((0, 0, 0.2), (0, 0, height), 0.026), PALETTE["metal"])
    add_feature(assembly, rng, "a star base", "a swivel base")
    if has_wheels:
        add_feature(assembly, rng, "wheels", "wheels", "casters")


def _generate_office_chair(rng: np.random.Generator) -> Assembly:
    scheme = sample_scheme(rng, {**FABRIC_WEIGHTS, "black": 3, "beige": 1})
    assembly = Assembly(["office chair", "chair", "desk chair", "swivel chair"], scheme.name, ["padded"])
    x, y, z, height, slope = rng.uniform((0.23, 0.22, 0.47, 0.34, 0.08), (0.27, 0.25, 0.54, 0.62, 0.18))
    frame, gap = PALETTE[choose(rng, ("black", "metal", "gray"))], 0.11 if height < 0.48 else -0.03
    _add_star_base(assembly, rng, z - 0.04, frame)
    assembly.add(make_slab(make_outline(x, y, rng.uniform(0.06, 0.14)), z - 0.085, z, 0.035), scheme.main)
    pad = _make_curved_back(x - 0.01, 0.036, height, rng.uniform(0.06, 0.15), 0.045).translate((0, 0, gap))
    has_headrest = height > 0.5 and rng.random() < 0.6
    if has_headrest:
        pad += _make_curved_back(0.14, 0.036, 0.15, 0.05, 0.015).translate((0, 0, gap + height + 0.035))
        assembly.features.append("a headrest")
    assembly.add(shear_backward(pad, slope).translate((0, y, z)), scheme.main)
    top = gap + (height + 0.11 if has_headrest else 0.6 * height)
    spine = round_path([(0, -y - 0.05, -0.09), (0, 0.04, -0.09), (0, 0.04, top)], 0.08)
    spine_solid = shear_backward(make_sweep(spine, X_AXIS, make_outline(0.018, 0.04, 0)), slope)
    assembly.add(spine_solid.translate((0, y, z)), frame)
    if rng.random() < 0.75:
        path = round_path([(x - 0.08, 0.02, z - 0.065), (x + 0.05, 0.02, z - 0.065), (x + 0.05, 0.02, z + 0.18)], 0.06)
        assembly.add(make_sweep(path, Y_AXIS, make_outline(0.016, 0.026, 0)), frame, mirror=True)
        rest = make_rounded_box((x + 0.012, -0.14, z + 0.165), (x + 0.088, 0.14, z + 0.205), 0.018)
        assembly.add(rest, PALETTE["black"], mirror=True)
        add_feature(assembly, rng, "armrests", "arms")
    else:
        add_feature(assembly, rng, "no armrests", "no arms")
    add_size_adjective(assembly, gap + height, (0.47, 0.55), ("small", "high-backed"))
    return assembly


def _add_stool_base(
    assembly: Assembly, rng: np.random.Generator, half_width: float, z: float, scheme: ColorScheme
) -> None:
    style = choose(rng, ("splayed", "square", "pedestal", "tripod"), (3, 1.5, 2 * (z > 0.6), 2 * (z < 0.6)))
    if style == "pedestal":
        add_pedestal(assembly, rng, (1.15 * half_width, 0.028, z), scheme.frame)
        ring = revolve_profile(np.add(make_circle(0.017, 16), (0.8 * half_width, 0.42 * z)), 24)
        bar = make_rod((-0.8 * half_width, 0, 0.42 * z), (0.8 * half_width, 0, 0.42 * z), 0.014)
        assembly.add(ring + bar, scheme.frame)
        assembly.features.append("a footrest")
    elif style == "tripod":
        leg = make_post((0, 1.05 * half_width, 0), (0, 0.55 * half_width, z), 0.018, 0.026)
        for angle in (0, 120, 240):
            assembly.add(leg.rotate((0, 0, angle)), scheme.frame)
        add_feature(assembly, rng, "three legs", f"three {scheme.frame_name} legs")
    else:
        offset = half_width * (0.5 if style == "splayed" else 0.7)
        legs = Legs(style, offset, offset, z, rng.uniform(0.019, 0.023) + 0.004 * (style == "splayed"))
        add_legs(assembly, rng, legs, scheme)
        add_stretchers(assembly, legs, 0.36 * z, True, scheme.frame)
        assembly.add(make_centered_box(legs.x + legs.radius, legs.y + legs.radius, z - 0.04, z), scheme.frame)
        assembly.features.append("a footrest" if z > 0.6 else "stretchers")


def _generate_stool(rng: np.random.Generator) -> Assembly:
    is_tall, is_padded, is_round = rng.random(3) < (0.6, 0.5, 0.65)
    scheme = sample_scheme(rng, FABRIC_WEIGHTS) if is_padded else sample_scheme(rng, HARD_WEIGHTS, 0.6)
    nouns = ["bar stool", "stool", "counter stool", "bar chair"] if is_tall else ["stool", "seat", "kitchen stool"]
    assembly = Assembly(nouns, scheme.name, ["tall" if is_tall else "low", "round" if is_round else "square"])
    half_width, z = rng.uniform(0.17, 0.2), rng.uniform(0.66, 0.78) if is_tall else rng.uniform(0.34, 0.46)
    _add_stool_base(assembly, rng, half_width, z, scheme)
    outline = make_circle(1.16 * half_width, 32) if is_round else make_outline(half_width, half_width, 0.04)
    top = z + (0.07 if is_padded else 0.03)
    assembly.add(make_slab(outline, z - 0.015, top, 0.03 if is_padded else 0.01), scheme.main)
    if is_padded:
        add_feature(assembly, rng, "a padded seat", "a cushion")
    if is_tall and rng.random() < 0.45:
        x, y = 0.55 * half_width, 0.8 * half_width
        assembly.add(make_post((x, y - 0.01, z), (x, y + 0.04, top + 0.17), 0.016, 0.016), scheme.frame, mirror=True)
        back = _make_curved_back(half_width, 0.022, 0.14, 0.05, 0.05)
        assembly.add(back.translate((0, y + 0.045, top + 0.1)), scheme.main)
        add_feature(assembly, rng, "a low back", "a backrest")
    else:
        add_feature(assembly, rng, "no back", "no backrest")
    return assembly


def generate_chair(rng: np.random.Generator) -> Assembly:
    weights = {
        _generate_frame_chair: 32, _generate_armchair: 23, _generate_padded_chair: 12, _generate_office_chair: 12,
        _generate_stool: 11, _generate_rocking_chair: 6, _generate_cantilever_chair: 4,
    }  # fmt: skip
    return choose(rng, list(weights), list(weights.values()))(rng)
