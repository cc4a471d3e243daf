"""Table, floor, desk, arc and street lamps."""

import itertools

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import Color, sample_color
from procedural.furniture_parts import (
    X_AXIS,
    Y_AXIS,
    ColorScheme,
    add_feature,
    format_count,
    make_centered_box,
    make_circle,
    make_lathed_part,
    make_post,
    make_slab,
    make_sweep,
    round_path,
    sample_scheme,  # fmt: skip
)
from procedural.geometry import Vector, make_rod, revolve_profile
from procedural.sampling import choose

LAMP_WEIGHTS = {"white": 2.5, "beige": 2, "black": 2, "metal": 1.5, "wooden": 1.5}
LIGHT_COLOR = (1.0, 0.92, 0.62)
NEUTRAL_SHADES = (("white", (0.97, 0.96, 0.92)), ("beige", (0.96, 0.87, 0.7)))
# (radius, z) fractions, from bottom to top.
SHADE_PROFILES = {
    "conical": [(1, 0), (0.48, 1)],
    "tapered": [(1, 0), (0.7, 1)],
    "drum": [(0.9, 0), (0.9, 1)],
    "square": [(1.2, 0), (0.8, 1)],
    "bell": [(1 - 0.55 * np.sin(angle), 1 - np.cos(angle)) for angle in np.linspace(0.5, np.pi / 2, 6)],
    "dome": [(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 1.42, 8)],
}
BODY_PROFILES = {
    "round": [(0.55, 0), (1.25, 0.15), (1.25, 0.65), (0.25, 0.85), (0.25, 1)],
    "vase-shaped": [(0.5, 0), (0.6, 0.15), (1.2, 0.68), (0.28, 0.82), (0.28, 1)],
    "teardrop": [(0.7, 0), (1.25, 0.22), (0.3, 0.7), (0.25, 1)],
    "cylindrical": [(0.72, 0), (0.72, 0.7), (0.72, 0.85), (0.22, 0.85), (0.22, 1)],
    "conical": [(1, 0), (1, 0.06), (0.25, 0.9), (0.25, 1)],
    "gourd-shaped": [(0.55, 0), (1.35, 0.22), (0.3, 0.5), (0.95, 0.68), (0.22, 0.88), (0.22, 1)],
    "turned": [(1, 0), (1, 0.1), (0.2, 0.14), (0.25, 0.3), (0.9, 0.45), (0.15, 0.62), (0.5, 0.82), (0.22, 1)],
}


def _make_shade(style: str, radius: float, height: float, wall: float) -> tuple[Manifold, Manifold]:
    """Return a shade from z = 0 and the recess in its underside, which ends at 0.4 * `height`."""
    profile = np.array(SHADE_PROFILES[style])
    profile[:, 1] = (profile[:, 1] - profile[0, 1]) / np.ptp(profile[:, 1])
    levels = np.array([-0.01, 0.2, 0.4])
    radii = np.interp(levels + 0.08, profile[:, 1], profile[:, 0]) - 1.4 * wall / radius
    segments, spin = (4, 45) if style == "square" else (32, 0)
    shade = make_lathed_part(profile.tolist(), radius, height, segments)
    if style != "dome":
        opening_radius = profile[-1, 0] - 1.3 * wall / radius
        shade -= make_lathed_part([(opening_radius, 0.82), (opening_radius, 1.1)], radius, height, segments)
    recess = make_lathed_part(list(zip(radii, levels, strict=False)), radius, height, segments)
    return shade.rotate((0, 0, spin)), recess.rotate((0, 0, spin))


def _add_shade(assembly: Assembly, rng: np.random.Generator, size: Vector, z: float, scheme: ColorScheme) -> None:
    """`size` is (radius, height). Call this before the stand is added, because it cuts a recess."""
    (radius, height), style = size, choose(rng, list(SHADE_PROFILES), (3, 3, 3, 1.3, 1.5, 1.5))
    height = 0.8 * radius if style == "dome" else height
    shade, recess = _make_shade(style, radius, height, 0.024 * (z + height))
    assembly.add(shade.translate((0, 0, z)), scheme.accent)
    assembly.subtract(recess.translate((0, 0, z)), LIGHT_COLOR)
    assembly.add(make_rod((0, 0, z - 0.07), (0, 0, z + 0.5 * height), 0.017 * (z + height) + 0.003), scheme.frame)
    noun = choose(rng, ("shade", "lampshade"))
    modifier = choose(rng, (style, scheme.accent_name, f"{scheme.accent_name} {style}"))
    assembly.features.append(format_count(1, f"{modifier} {noun}"))


def _sample_shaded_scheme(rng: np.random.Generator, is_shade_main: bool) -> ColorScheme:
    """`accent` is the color of the shade and `main` the color of the stand."""
    scheme = sample_scheme(rng, LAMP_WEIGHTS)
    if is_shade_main and scheme.name not in ("wooden", "metal"):
        return ColorScheme(scheme.name, scheme.frame, scheme.frame_name, scheme.frame, scheme.name, scheme.main)
    return ColorScheme(scheme.name, scheme.main, scheme.name, scheme.main, *choose(rng, NEUTRAL_SHADES))


def _add_foot(assembly: Assembly, rng: np.random.Generator, radius: float, height: float, color: Color) -> None:
    style = choose(rng, ("disc", "flared", "square"), (3, 3, 1))
    if style == "square":
        assembly.add(make_centered_box(0.85 * radius, 0.85 * radius, 0, height), color)
    elif style == "disc":
        assembly.add(make_slab(make_circle(radius, 32), 0, height, 0.3 * height), color)
    else:
        assembly.add(
            make_lathed_part([(1, 0), (1, 0.8), (0.55, 1.3), (0.25, 2), (0.1, 3.2)], radius, height, 32), color
        )
    assembly.features.append("a square base" if style == "square" else "a round base")


def _add_tripod(assembly: Assembly, rng: np.random.Generator, size: Vector, scheme: ColorScheme) -> None:
    """`size` is (extent, leg radius, height)."""
    extent, radius, height = size
    leg = make_post((0, extent, 0), (0, 0.8 * radius, height - 2 * radius), 0.8 * radius, radius)
    for angle in (0, 120, 240):
        assembly.add(leg.rotate((0, 0, angle)), scheme.main)
    assembly.add(make_rod((0, 0, height - 5 * radius), (0, 0, height), 2.2 * radius), scheme.main)
    add_feature(assembly, rng, "a tripod base", "three legs")


def _generate_table_lamp(rng: np.random.Generator) -> Assembly:
    style = choose(rng, (*BODY_PROFILES, "stem", "stem", "tripod"))
    scheme = _sample_shaded_scheme(rng, style in ("stem", "tripod") or rng.random() < 0.35)
    assembly = Assembly(["lamp", "table lamp", "bedside lamp", "light"], scheme.name, ["small"])
    radius, height, z, body_radius = rng.uniform((0.14, 0.17, 0.3, 0.08), (0.19, 0.23, 0.39, 0.11))
    _add_shade(assembly, rng, (radius, height), z, scheme)
    if style == "stem":
        _add_foot(assembly, rng, 1.15 * body_radius, 0.024, scheme.main)
        assembly.add(make_rod((0, 0, 0.01), (0, 0, z), 0.016), scheme.main)
    elif style == "tripod":
        _add_tripod(assembly, rng, (0.8 * radius, 0.014, z - 0.02), scheme)
    else:
        profile = round_path(BODY_PROFILES[style], 1, 3 if style == "turned" else 5)
        assembly.add(make_lathed_part(profile.tolist(), body_radius, z - 0.015), scheme.main)
        assembly.features.append(f"a {style} base")
    return assembly


def _generate_floor_lamp(rng: np.random.Generator) -> Assembly:
    scheme = _sample_shaded_scheme(rng, rng.random() < 0.85)
    assembly = Assembly(["floor lamp", "lamp", "standing lamp", "light"], scheme.name, ["tall"])
    radius, height, z = rng.uniform((0.22, 0.27, 1.0), (0.31, 0.38, 1.25))
    _add_shade(assembly, rng, (radius, height), z, scheme)
    if rng.random() < 0.35:
        _add_tripod(assembly, rng, (rng.uniform(0.27, 0.36), 0.025, z - 0.05), scheme)
        return assembly
    _add_foot(assembly, rng, 0.75 * radius, 0.05, scheme.main)
    assembly.add(make_rod((0, 0, 0.02), (0, 0, z), rng.uniform(0.024, 0.031)), scheme.main)
    for fraction in choose(rng, ((), (), (0.55,), (0.25, 0.8))):
        assembly.add(Manifold.sphere(0.058, 16).translate((0, 0, fraction * z)), scheme.main)
    return assembly


def _add_head(assembly: Assembly, rng: np.random.Generator, joint: Vector, size: Vector, color: Color) -> None:
    """Hang a reflector and bulb from `joint`. `size` is (radius, wall thickness, tilt in degrees)."""
    (radius, wall, tilt), style = size, choose(rng, ("dome", "conical"))
    height = radius * (0.95 if style == "dome" else 1.15)
    shade, recess = _make_shade(style, radius, height, wall)
    neck = make_rod((0, 0, 0.7 * height), (0, 0, 1.35 * height), 0.3 * radius, segments=24)
    bulb = Manifold.sphere(0.36 * radius, 16).translate((0, 0, 0.2 * height))
    for solid, solid_color in ((shade - recess + neck, color), (bulb, LIGHT_COLOR)):
        assembly.add(solid.translate((0, 0, -1.2 * height)).rotate((-tilt, 0, 0)).translate(joint), solid_color)
    assembly.features.append(f"a {style} shade")


def _generate_desk_lamp(rng: np.random.Generator) -> Assembly:
    scheme = sample_scheme(rng, {"wooden": 0, "black": 2}, 0.5)
    assembly = Assembly(["desk lamp", "lamp", "reading lamp", "light"], scheme.name, ["small"])
    _add_foot(assembly, rng, rng.uniform(0.085, 0.11), 0.026, scheme.main)
    y, z = rng.uniform((-0.16, 0.42), (-0.08, 0.5))
    if rng.random() < 0.55:
        joints = [(0, 0, 0.03), (0, rng.uniform(0.07, 0.14), rng.uniform(0.23, 0.3)), (0, y, z)]
        for start, end in itertools.pairwise(joints):
            assembly.add(make_rod(start, end, 0.012), scheme.frame)
            assembly.add(make_rod((-0.02, 0, 0), (0.02, 0, 0), 0.024).translate(start), scheme.frame)
        add_feature(assembly, rng, "a jointed arm", "an adjustable arm")
    else:
        path = round_path([(0, 0, 0.01), (0, 0, z + 0.06), (0, y + 0.03, z + 0.06), (0, y, z - 0.005)], 0.09)
        assembly.add(make_sweep(path, X_AXIS, make_circle(0.012)), scheme.frame)
        add_feature(assembly, rng, "a curved arm", "a curved neck")
    _add_head(assembly, rng, (0, y, z), (rng.uniform(0.085, 0.11), 0.012, rng.uniform(22, 40)), scheme.main)
    return assembly


def _generate_arc_lamp(rng: np.random.Generator) -> Assembly:
    scheme = sample_scheme(rng, {"wooden": 0, "black": 2}, 0.3)
    assembly = Assembly(["floor lamp", "lamp", "arc lamp", "standing lamp"], scheme.name, ["tall"])
    extent, height, radius = rng.uniform((0.42, 1.45, 0.19), (0.8, 1.7, 0.26))
    _add_foot(assembly, rng, 0.22, 0.055, scheme.frame)
    angles = np.linspace(0, np.pi, 17)
    arc = np.column_stack([0 * angles, extent / 2 * (np.cos(angles) - 1), height + extent / 2 * (np.sin(angles) - 1)])
    assembly.add(make_sweep(np.vstack([(0, 0, 0.02), arc]), X_AXIS, make_circle(0.025)), scheme.frame)
    _add_head(assembly, rng, arc[-1], (radius, 0.036, 0), scheme.main)
    add_feature(assembly, rng, "a curved arm", "an arched pole")
    return assembly


def _add_lantern(assembly: Assembly, center: Vector, style: str, color: Color) -> None:
    """`center` is the bottom of the lantern, which is mirrored if it is off the axis."""
    if style == "globe":
        light, caps = Manifold.sphere(0.2, 24).translate((0, 0, 0.23)), [[(0.05, -0.03), (0.12, 0.08)]]
    else:
        light = revolve_profile([(0, 0), (0.13, 0), (0.22, 0.34), (0, 0.34)], 4)
        caps = [[(0.07, -0.05), (0.17, 0), (0.17, 0.05)], [(0.3, 0.32), (0.3, 0.37), (0.06, 0.52), (0.06, 0.58)]]
    solids = [
        (light, LIGHT_COLOR),
        *((make_lathed_part(cap, 1, 1, 16 if style == "globe" else 4), color) for cap in caps),
    ]
    for solid, solid_color in solids:
        assembly.add(solid.rotate((0, 0, 45)).translate(center), solid_color, mirror=center[0] != 0)


def _generate_street_lamp(rng: np.random.Generator) -> Assembly:
    name, color = sample_color(rng, ("black", "black", "green", "gray", "metal", "brown", "blue"))
    assembly = Assembly(["street lamp", "lamp post", "lamp", "street light"], name, ["tall"])
    style, count, height = choose(rng, ("globe", "lantern")), choose(rng, (1, 1, 2, 3)), rng.uniform(1.6, 2.0)
    profile = [(0.2, 0), (0.2, 0.04), (0.12, 0.08), (0.09, 0.26), (0.115, 0.28), (0.055, 0.32), (0.045, 1)]
    assembly.add(make_lathed_part(profile, 1, height), color)
    if count == 2:
        assembly.add(Manifold.sphere(0.08, 16).translate((0, 0, height)), color)
    else:
        _add_lantern(assembly, (0, 0, height), style, color)
    if count > 1:
        top = height - 0.2 * (count == 3)
        path = round_path([(0, 0, top - 0.24), (0.5, 0, top - 0.24), (0.5, 0, top)], 0.2)
        assembly.add(make_sweep(path, Y_AXIS, make_circle(0.036)), color, mirror=True)
        _add_lantern(assembly, (0.5, 0, top), style, color)
    assembly.features.append(format_count(count, style))
    return assembly


def generate_lamp(rng: np.random.Generator) -> Assembly:
    weights = {
        _generate_table_lamp: 45, _generate_floor_lamp: 22, _generate_desk_lamp: 17, _generate_arc_lamp: 7,
        _generate_street_lamp: 9,
    }  # fmt: skip
    return choose(rng, list(weights), list(weights.values()))(rng)
