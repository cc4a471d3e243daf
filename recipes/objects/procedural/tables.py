"""Dining, coffee, side, console, round and picnic tables, and desks."""

from dataclasses import dataclass

import numpy as np

from procedural.assembly import Assembly
from procedural.cabinets import add_drawers, sample_front_style
from procedural.colors import Color
from procedural.furniture_parts import (
    HARD_WEIGHTS,
    ColorScheme,
    Legs,
    add_feature,
    add_legs,
    add_pedestal,
    add_size_adjective,
    add_stretchers,
    format_count,
    make_centered_box,
    make_circle,
    make_lathed_part,
    make_outline,
    make_post,
    make_slab,
    sample_scheme,  # fmt: skip
)
from procedural.geometry import Points, extrude_profile, make_box, make_rod
from procedural.sampling import choose


@dataclass(frozen=True)
class TableSize:
    half_width: float
    half_depth: float
    height: float
    thickness: float

    @property
    def unit(self) -> float:
        """The longest side."""
        return max(2 * self.half_width, self.height)

    @property
    def underside(self) -> float:
        return self.height - self.thickness

    @property
    def joint_height(self) -> float:
        """The height at which supports end, inside the top."""
        return self.height - self.thickness / 2


def sample_size(rng: np.random.Generator, width: float, depth: float, height: float) -> TableSize:
    return TableSize(width / 2, depth / 2, height, max(width, height) * rng.uniform(0.028, 0.052))


def _add_top(assembly: Assembly, rng: np.random.Generator, size: TableSize, shape: str, color: Color) -> None:
    if shape in ("round", "oval"):
        outline = make_circle(1, 32) * (size.half_width, size.half_depth)
    elif shape == "hexagonal":
        outline = make_circle(size.half_width, 6)
    else:
        radius = choose(rng, (0, 0, 0.025, 0.07)) * size.unit
        outline = make_outline(size.half_width, size.half_depth, radius)
        if radius > 0.05 * size.unit:
            assembly.features.append("rounded corners")
    assembly.add(make_slab(outline, size.underside, size.height, choose(rng, (0, 0.008)) * size.unit), color)
    assembly.adjectives.append(shape)
    if size.thickness > 0.047 * size.unit:
        assembly.features.append("a thick top")


def _add_apron(assembly: Assembly, rng: np.random.Generator, legs: Legs, size: TableSize, scheme: ColorScheme) -> None:
    x, y, unit = legs.x + 0.3 * legs.radius, legs.y + 0.3 * legs.radius, size.unit
    has_drawers = size.half_depth < 0.36 and size.height > 0.49 and legs.style != "splayed" and rng.random() < 0.6
    bottom = size.underside - (0.1 + 0.04 * unit if has_drawers else 0.05 * unit)
    assembly.add(make_centered_box(x, y, bottom, size.joint_height), scheme.frame)
    if has_drawers:
        extent, count = legs.x - 1.2 * legs.radius, int(np.clip(legs.x / 0.22, 1, 3))
        style = sample_front_style(rng, unit, -y, scheme.main, scheme.name)
        add_drawers(assembly, style, (-extent, bottom, extent, size.underside), 1, count)
        assembly.features.append(format_count(count, "drawer"))


def add_four_legs(
    assembly: Assembly, rng: np.random.Generator, size: TableSize, scheme: ColorScheme, shelf_probability: float = 0
) -> None:
    """Support a rectangular top."""
    style = choose(rng, ("square", "round", "tapered", "splayed", "turned", "sled"), (3, 1, 2, 2, 2, 1.3))
    radius = size.unit * rng.uniform(0.022, 0.031) * (1.35 if size.unit < 0.8 else 1)
    inset = radius + size.unit * (0.06 if style == "splayed" else rng.uniform(0.025, 0.045))
    legs = Legs(style, size.half_width - inset, max(size.half_depth - inset, 0.1), size.joint_height, radius)
    add_legs(assembly, rng, legs, scheme)
    has_shelf = rng.random() < shelf_probability
    if style == "sled":
        rail = make_centered_box(radius, legs.y, size.underside - 1.5 * radius, size.joint_height)
        assembly.add(rail.translate((legs.x, 0, 0)), scheme.frame, mirror=True)
    elif rng.random() < 0.7 and not (has_shelf and size.height < 0.5):
        _add_apron(assembly, rng, legs, size, scheme)
    if has_shelf:
        z = size.height * rng.uniform(0.24, 0.32)
        x, y, _ = legs.get_center(z, 1) + 0.4 * radius
        assembly.add(make_centered_box(x, y, z - 0.015 * size.unit, z + 0.015 * size.unit), scheme.main)
        add_feature(assembly, rng, "a lower shelf", "a shelf", "a shelf underneath")
    elif style != "sled" and rng.random() < 0.25:
        add_stretchers(assembly, legs, 0.3 * size.height, False, scheme.frame)
        add_feature(assembly, rng, "stretchers", "a crossbar")


def add_end_supports(assembly: Assembly, rng: np.random.Generator, size: TableSize, scheme: ColorScheme) -> None:
    """Support a top on a frame at each end, with a beam between the frames."""
    style = choose(rng, ("trestle", "cross", "A-frame", "panel"))
    radius, top = size.unit * rng.uniform(0.017, 0.024), size.joint_height
    x, y = size.half_width * rng.uniform(0.68, 0.8), 0.8 * size.half_depth
    if style == "trestle":
        waist, foot = rng.uniform(0.25, 0.4) * y, 1.8 * radius
        half = [(y, 0), (y, foot), (1.3 * waist, 1.7 * foot), (waist, top / 2), (1.3 * waist, top - 1.9 * foot)]
        half += [(y, top - 1.3 * foot), (y, top)]
        parts = [extrude_profile(half + [(-u, z) for u, z in half[::-1]], "x", x - radius, x + radius)]
    elif style == "panel":
        x = choose(rng, (x, size.half_width - 2.2 * radius))
        parts = [make_centered_box(radius, 0.9 * size.half_depth, 0, top).translate((x, 0, 0))]
    else:
        foot_y = y - 0.5 * radius
        head_y = -foot_y if style == "cross" else 0.45 * foot_y
        parts = [make_post((x, s * foot_y, 0), (x, s * head_y, top), radius, radius, 4) for s in (-1, 1)]
        if style == "A-frame":
            parts.append(make_rod((x, -0.72 * foot_y, top / 2), (x, 0.72 * foot_y, top / 2), 0.8 * radius, segments=4))
    for part in parts:
        assembly.add(part, scheme.frame, mirror=True)
    assembly.add(make_rod((-x, 0, top / 2), (x, 0, top / 2), 0.75 * radius, segments=4), scheme.frame)
    wordings = {
        "trestle": ("a trestle base", "trestle legs"), "cross": ("crossed legs", "X-shaped legs"),
        "A-frame": ("A-frame legs", "angled legs"), "panel": ("panel legs", "solid sides"),
    }  # fmt: skip
    add_feature(assembly, rng, *wordings[style])


def _add_radial_legs(assembly: Assembly, rng: np.random.Generator, size: TableSize, scheme: ColorScheme) -> None:
    count, is_splayed = 4 if size.unit > 0.95 else choose(rng, (3, 4)), rng.random() < 0.6
    radius, extent = size.unit * rng.uniform(0.032, 0.043), size.half_width
    foot, head = (0.85 * extent, 0.52 * extent) if is_splayed else (0.7 * extent, 0.7 * extent)
    leg = make_post((0, foot, 0), (0, head, size.joint_height), 0.68 * radius, radius)
    for index in range(count):
        assembly.add(leg.rotate((0, 0, 360 * index / count + 45 * (count == 4))), scheme.frame)
    assembly.features.append(format_count(count, choose(rng, ("leg", f"{scheme.frame_name} leg"))))
    if not is_splayed:
        apron = make_circle(head + 0.4 * radius, 32)
        assembly.add(make_slab(apron, size.underside - 0.06 * size.unit, size.joint_height), scheme.frame)
    if size.unit < 0.95 and size.height > 0.44 and rng.random() < 0.5:
        shelf = make_slab(make_circle(0.7 * foot + 0.3 * head, 32), 0, 0.035 * size.unit)
        assembly.add(shelf.translate((0, 0, 0.28 * size.height)), scheme.main)
        add_feature(assembly, rng, "a lower shelf", "two tiers")


def _generate_round_table(rng: np.random.Generator, scheme: ColorScheme) -> Assembly:
    nouns, lower, upper, adjectives = choose(rng, (
        (["table", "dining table", "kitchen table"], (0.95, 0.72), (1.35, 0.77), []),
        (["coffee table", "table", "living room table"], (0.7, 0.36), (1.0, 0.47), ["low"]),
        (["side table", "table", "end table"], (0.42, 0.5), (0.58, 0.64), ["small"]),
        (["table", "bar table", "cafe table", "bistro table"], (0.6, 0.85), (0.8, 1.05), ["tall"]),
    ), (4, 2.5, 2.5, 1))  # fmt: skip
    assembly, (width, height) = Assembly(nouns, scheme.name, adjectives), rng.uniform(lower, upper)
    size, base = sample_size(rng, width, width, height), choose(rng, ("pedestal", "legs", "drum"), (5, 4, 1))
    shapes = ("round", "hexagonal", "square")
    _add_top(assembly, rng, size, choose(rng, shapes, (8, 1, 1) if base == "pedestal" else (1, 0, 0)), scheme.main)
    if base == "pedestal":
        dimensions = (width * rng.uniform(0.28, 0.35), width * rng.uniform(0.048, 0.07), size.joint_height)
        add_pedestal(assembly, rng, dimensions, scheme.frame)
    elif base == "legs":
        _add_radial_legs(assembly, rng, size, scheme)
    else:
        profiles: list[Points] = [[(1, 0), (0.45, 1)], [(1, 0), (0.35, 0.5), (1, 1)], [(0.85, 0), (0.85, 1)]]
        profile = choose(rng, profiles)
        assembly.add(make_lathed_part(profile, 0.3 * width, size.joint_height, 32), scheme.frame)
        add_feature(assembly, rng, "a solid base", "a pedestal base")
    return assembly


def _generate_oval_table(rng: np.random.Generator, scheme: ColorScheme) -> Assembly:
    is_low = rng.random() < 0.5
    width = rng.uniform(1.0, 1.3) if is_low else rng.uniform(1.5, 1.9)
    nouns = ["coffee table", "table", "living room table"] if is_low else ["table", "dining table", "meeting table"]
    assembly = Assembly(nouns, scheme.name, ["low"] if is_low else [])
    size = sample_size(rng, width, width * rng.uniform(0.52, 0.66), 0.43 if is_low else 0.75)
    _add_top(assembly, rng, size, "oval", scheme.main)
    if rng.random() < 0.35:
        add_pedestal(assembly, rng, (0.75 * size.half_depth, 0.05 * width, size.joint_height), scheme.frame)
    else:
        style = choose(rng, ("splayed", "splayed", "turned", "tapered"))
        legs = Legs(style, 0.58 * size.half_width, 0.5 * size.half_depth, size.joint_height, 0.025 * width)
        add_legs(assembly, rng, legs, scheme)
    return assembly


def _generate_rectangular_table(rng: np.random.Generator, scheme: ColorScheme) -> Assembly:
    nouns, lower, upper, adjectives, shelf_probability = choose(rng, (
        (["table", "dining table", "kitchen table", "dinner table"], (1.15, 0.75, 0.73), (1.9, 1, 0.8), [], 0),
        (["coffee table", "table", "living room table"], (0.85, 0.5, 0.38), (1.25, 0.7, 0.48), ["low"], 0.55),
        (["side table", "table", "end table"], (0.42, 0.5, 0.5), (0.6, 0.6, 0.68), ["small"], 0.55),
        (["console table", "table", "hallway table"], (0.95, 0.36, 0.75), (1.35, 0.45, 0.86), ["narrow"], 0.5),
        (["table", "dining table", "kitchen table"], (0.75, 1, 0.72), (1, 1, 0.77), [], 0),
    ), (6, 4, 2.5, 1.3, 1.3))  # fmt: skip
    width, depth, height = rng.uniform(lower, upper)
    is_square = depth > 0.85 * width
    assembly = Assembly(nouns, scheme.name, adjectives + ["long"] * int(width > 1.7))
    size = sample_size(rng, width, width if is_square else depth, height)
    _add_top(assembly, rng, size, "square" if is_square else "rectangular", scheme.main)
    if not is_square and rng.random() < 0.33:
        add_end_supports(assembly, rng, size, scheme)
    else:
        add_four_legs(assembly, rng, size, scheme, shelf_probability)
    return assembly


def _generate_desk(rng: np.random.Generator, scheme: ColorScheme) -> Assembly:
    assembly = Assembly(["desk", "writing desk", "office desk", "table", "work table"], scheme.name)
    size = sample_size(rng, *rng.uniform((1.15, 0.56, 0.73), (1.6, 0.72, 0.78)))
    _add_top(assembly, rng, size, "rectangular", scheme.main)
    x, y, top, board = size.half_width - 0.03, size.half_depth - 0.035, size.joint_height, 0.034 * size.unit
    width, row_count, lift = rng.uniform(0.33, 0.42), choose(rng, (2, 3, 3)), choose(rng, (0, 0.26))
    sides = choose(rng, ((-1, 1), (-1, 1), (1,), (-1,)))
    style, row_count = sample_front_style(rng, size.unit, -y, scheme.main, scheme.name), row_count - (lift > 0)
    for side in (-1, 1):
        left, right = sorted((side * x, side * (x - (width if side in sides else board))))
        if side in sides or not lift:
            assembly.add(make_box((left, -y, lift), (right, y, top)), scheme.frame)
        if side in sides:
            add_drawers(assembly, style, (left, lift + 0.02, right, size.underside), row_count)
    if lift:
        legs = Legs(choose(rng, ("square", "tapered")), x - 0.028, y - 0.028, top, 0.034)
        add_legs(assembly, rng, legs, scheme)
    else:
        assembly.add(make_box((0.01 - x, y - board - 0.02, 0.3), (x - 0.01, y - 0.02, top)), scheme.frame)
    drawer_count = row_count * len(sides)
    add_feature(assembly, rng, format_count(drawer_count, "drawer"), "drawers" if drawer_count > 1 else "storage")
    if rng.random() < 0.2:
        riser = make_box((-x, 0.2 * y, top), (x, y, size.height + 0.22))
        opening = make_box((board / 2, 0, size.height), (x - board, y - board, size.height + 0.22 - board))
        assembly.add(riser - opening - opening.mirror((1, 0, 0)), scheme.main)
        add_feature(assembly, rng, "a hutch", "a raised shelf")
    return assembly


def add_planks(assembly: Assembly, size: TableSize, count: int, center_y: float, color: Color) -> None:
    """Add a top of `count` separate planks along X."""
    gap = 0.021 * size.unit
    pitch = (2 * size.half_depth + gap) / count
    plank = make_centered_box(size.half_width, (pitch - gap) / 2, size.underside, size.height)
    for index in range(count):
        assembly.add(plank.translate((0, center_y + pitch * (index - (count - 1) / 2), 0)), color)


def _generate_picnic_table(rng: np.random.Generator, scheme: ColorScheme) -> Assembly:
    assembly = Assembly(["picnic table", "table", "outdoor table", "garden table"], scheme.name)
    half_width, half_depth, seat_y = rng.uniform((0.75, 0.34, 0.62), (0.95, 0.42, 0.7))
    add_planks(assembly, TableSize(half_width, half_depth, 0.76, 0.055), choose(rng, (1, 3, 4, 5)), 0, scheme.main)
    x, seat_plank_count = 0.7 * half_width, choose(rng, (1, 2))
    for side in (-1, 1):
        add_planks(assembly, TableSize(half_width, 0.14, 0.45, 0.055), seat_plank_count, side * seat_y, scheme.main)
        leg = make_post((x, side * (seat_y - 0.05), 0), (x, side * 0.2, 0.69), 0.042, 0.042, 4)
        assembly.add(leg, scheme.frame, mirror=True)
    for extent, z in ((half_depth - 0.03, 0.72), (seat_y + 0.11, 0.41)):
        assembly.add(make_centered_box(0.05, extent, z - 0.09, z).translate((x, 0, 0)), scheme.frame, mirror=True)
    assembly.features += [choose(rng, ("benches", "two benches", "attached seats")), "A-frame legs"]
    add_size_adjective(assembly, half_width, (0.78, 0.88), ("short", "long"))
    return assembly


def generate_table(rng: np.random.Generator) -> Assembly:
    weights = {
        _generate_rectangular_table: 47, _generate_round_table: 26, _generate_desk: 14, _generate_oval_table: 8,
        _generate_picnic_table: 5,
    }  # fmt: skip
    return choose(rng, list(weights), list(weights.values()))(rng, sample_scheme(rng, HARD_WEIGHTS, 0.6))
