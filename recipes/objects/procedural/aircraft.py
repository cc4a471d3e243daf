"""Airplanes, helicopters and rockets, at a nominal length of 10. The nose is at y = 0."""

from collections.abc import Sequence

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import CANOPY, GLASS, PAINT_NAMES, PALETTE, TIRE, TRIM, Color, sample_color
from procedural.geometry import Points, Vector, make_ellipsoid, make_rod, make_rounded_box, revolve_profile
from procedural.sampling import choose
from procedural.trees import add_radial_copies

AIRFOIL = np.array([(0, 0), (0.04, 0.35), (0.15, 0.5), (0.55, 0.5), (1, 0.25)])  # (chord, thickness) fractions


def sample_livery(
    rng: np.random.Generator, nouns: list[str], preferred: Sequence[str] = ()
) -> tuple[Assembly, Color, Color]:
    """Return an empty assembly, its main color and an accent color. `preferred` extends the list of color names."""
    name, color = sample_color(rng, (*PAINT_NAMES, *preferred))
    accents = ("red", "blue", "orange", "teal") if name in ("white", "beige", "gray", "black") else ("white",)
    return Assembly(nouns, name), color, PALETTE[choose(rng, accents)]


def _make_fuselage(sections: Points, width_ratio: float = 1) -> Manifold:
    """The convex hull of ellipses, each given as (y, z, vertical radius)."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.stack([width_ratio * np.cos(angles), np.zeros(24), np.sin(angles)], axis=1)
    return Manifold.hull_points(np.concatenate([radius * circle + (0, y, z) for y, z, radius in sections]))


def _make_wing(root: Vector, chord: float, offset: Vector, taper: float, thickness: float = 0.3) -> Manifold:
    """A wing toward +X. `root` is on the leading edge, and `offset` leads from it to the leading edge of the tip."""
    section = np.insert(np.concatenate([AIRFOIL, AIRFOIL * (1, -1)]), 0, 0, axis=1) * (1, chord, thickness)
    tip = section * (1, taper, 0.85) + offset
    cap = section * (1, 0.6 * taper, 0.6) + offset + (0.2 * chord * taper, 0.25 * chord * taper, 0)
    return Manifold.hull_points(np.concatenate([section - (0.02, 0, 0), tip, cap])).translate(root)


def _make_fin(root: Vector, chord: float, height: float, sweep: float, lean: float = 0) -> Manifold:
    return _make_wing((0, 0, 0), chord, (height, sweep, 0), 0.48).rotate((0, lean - 90, 0)).translate(root)


def _add_jet_engine(assembly: Assembly, center: Vector, radius: float, color: Color) -> None:
    sections = [(0, 0, 0.92 * radius), (0.25, 0, radius), (1.0, 0, radius), (1.7, 0, 0.6 * radius)]
    assembly.add(_make_fuselage(sections).translate(center), color, mirror=True)
    assembly.subtract(make_rod((0, -0.1, 0), (0, 0.17, 0), 0.62 * radius).translate(center), TIRE, mirror=True)


def _add_propeller(assembly: Assembly, center: Vector, radius: float, blade_count: int, color: Color) -> None:
    blade = make_rounded_box((-0.2, -0.11, 0), (0.2, 0.11, radius), 0.1, 8)
    for index in range(blade_count):
        angle = 360 * index / blade_count + {2: 90, 4: 45}.get(blade_count, 0)
        assembly.add(blade.rotate((0, angle, 0)).translate(np.add(center, (0, -0.3, 0))), TRIM, mirror=center[0] > 0)
    spinner = _make_fuselage([(-0.85, 0, 0.06), (-0.68, 0, 0.23), (-0.4, 0, 0.35), (0.2, 0, 0.36)])
    assembly.add(spinner.translate(center), color, mirror=center[0] > 0)


def _build_airliner(rng: np.random.Generator) -> Assembly:
    nouns = ["airplane", "airliner", "plane", "passenger jet", "jet", "aircraft"]
    assembly, color, accent = sample_livery(rng, nouns, ["white"] * 12)
    radius, span, sweep = rng.uniform(0.62, 0.8), rng.uniform(4.2, 4.9), rng.uniform(1.5, 2.5)
    sections = [
        (0, -0.25, 0.1),
        (0.15, -0.22, 0.36),
        (0.5, -0.14, 0.64),
        (1.1, -0.04, 0.9),
        (1.8, 0, 1),
        (6.8, 0, 1),
        (8.2, 0.2, 0.75),
        (9.7, 0.5, 0.25),
    ]
    assembly.add(_make_fuselage([(y, z * radius, scale * radius) for y, z, scale in sections]), color)
    assembly.add(make_ellipsoid((0, 1.0, 0.32 * radius), (0.74 * radius, 0.62, 0.56 * radius)), GLASS)
    for y in np.linspace(2.2, 6.6, 8):
        assembly.add(make_rod((0, y, 0), (0.99 * radius, y, 0.33 * radius), 0.15), GLASS, mirror=True)
    root, offset = np.array([0, 3.3, -0.45 * radius]), np.array([span, sweep, 0.35])
    wing_color = choose(rng, (color, PALETTE["white"]))
    assembly.add(_make_wing(root, 2.5, offset, 0.32, 0.32), wing_color, mirror=True)
    layout = choose(rng, ("wing", "double", "tail"), (3, 2, 1))
    for fraction in {"wing": (0.4,), "double": (0.34, 0.63), "tail": ()}[layout]:
        _add_jet_engine(assembly, root + fraction * offset + (0, -0.7, -0.4), 0.42, accent)
    if layout == "tail":
        _add_jet_engine(assembly, (radius + 0.22, 6.7, 0.35), 0.42, accent)
        assembly.features.append("a T-tail")
    height = rng.uniform(1.8, 2.2)
    assembly.add(_make_fin((0, 7.4, 0.3), 1.9, height, 1.55), accent)
    tail_root = (0, 8.85, height + 0.25) if layout == "tail" else (0, 8.1, 0.35 * radius)
    assembly.add(_make_wing(tail_root, 1.2, (1.8, 0.8, 0.1), 0.5, 0.26), wing_color, mirror=True)
    if rng.random() < 0.4:
        assembly.add(_make_fin(root + offset + (0.05, 0, -0.05), 0.85, 0.6, 0.45, 20), accent, mirror=True)
        assembly.features.append("winglets")
    assembly.features += ["four engines" if layout == "double" else "two engines", "swept wings"]
    return assembly


def _build_fighter(rng: np.random.Generator) -> Assembly:
    nouns = ["fighter jet", "jet", "fighter plane", "military aircraft", "airplane", "plane"]
    assembly, color, accent = sample_livery(rng, nouns, ["gray"] * 7)
    is_delta, has_twin_tail, span = rng.random() < 0.45, rng.random() < 0.5, rng.uniform(3.1, 3.9)
    sections = [(0, -0.12, 0.08), (0.8, -0.08, 0.3), (2, 0, 0.5), (3.6, 0, 0.62), (7.5, 0, 0.62), (9.2, 0, 0.48)]
    assembly.add(_make_fuselage(sections, rng.uniform(1.0, 1.25)), color)
    assembly.add(make_ellipsoid((0, 3.0, 0.45), (0.42, rng.uniform(1.1, 1.4), 0.5)), CANOPY)
    assembly.add(make_rounded_box((0.3, 3.7, -0.5), (1.2, 8.7, 0.3), 0.2, 8), color, mirror=True)
    for x in (0.55,) if has_twin_tail else (0,):
        assembly.add(make_rod((x, 8.2, -0.05), (x, 9.8, -0.05), 0.5, 0.42), TRIM, mirror=x > 0)
        assembly.subtract(make_rod((x, 9.6, -0.05), (x, 10, -0.05), 0.25), PALETTE["orange"], mirror=x > 0)
    chord, sweep = (5.4, 4.3) if is_delta else (3.4, rng.uniform(1.9, 2.7))
    assembly.add(_make_wing((0, 3.7, 0), chord, (span, sweep, 0), 0.18 if is_delta else 0.33), color, mirror=True)
    if not is_delta:
        assembly.add(_make_wing((0, 7.6, 0.02), 1.8, (2.1, 1.4, 0), 0.4, 0.26), color, mirror=True)
    fin = _make_fin((0.75 * has_twin_tail, 6.7, 0.1), 2.3, 1.7 if has_twin_tail else 2.1, 1.6, 16 * has_twin_tail)
    assembly.add(fin, choose(rng, (color, accent)), mirror=has_twin_tail)
    if rng.random() < 0.55:
        missile = _make_fuselage([(0, 0, 0.05), (0.45, 0, 0.2), (2.3, 0, 0.2)])
        assembly.add(missile.translate((0.75 * span, 2.8 + 0.75 * sweep, -0.24)), accent, mirror=True)
        assembly.features.append("missiles")
    assembly.features.append("delta wings" if is_delta else "swept wings")
    assembly.features.append("two tail fins" if has_twin_tail else "one tail fin")
    return assembly


def _build_propeller_plane(rng: np.random.Generator) -> Assembly:
    layout = choose(rng, ("low", "high", "biplane", "twin"), (2.5, 1.5, 3, 1))
    nouns = ["biplane", "vintage plane"] if layout == "biplane" else ["propeller plane", "light aircraft"]
    assembly, color, accent = sample_livery(rng, [*nouns, "airplane", "plane"])
    radius, span, chord = rng.uniform(0.8, 0.98), rng.uniform(4.2, 4.9), rng.uniform(1.7, 2.1)
    nose = [(-0.6, -0.2, 0.15), (-0.3, -0.15, 0.45)] if layout == "twin" else [(0, 0, 0.6 * radius)]
    sections = [*nose, (0.3, 0, 0.82 * radius), (1.4, 0, radius), (3.6, 0, radius), (8, 0.3, 0.25)]
    assembly.add(_make_fuselage(sections, 0.9), color)
    wing_color = choose(rng, (color, accent), (3, 2))
    low, high = -0.55 * radius, radius + (0.9 if layout == "biplane" else 0.3)
    for z in {"high": (high,), "biplane": (low, high)}.get(layout, (low,)):
        offset, taper = ((span, 0, 0), 0.95) if layout in ("high", "biplane") else ((span, 0.35, 0.35), 0.62)
        assembly.add(_make_wing((0, 1.7, z), chord, offset, taper, 0.32), wing_color, mirror=True)
    if layout == "biplane":
        for x, y in ((0.72 * span, 2.1), (0.72 * span, 1.25 + chord), (0.4, 2.3)):
            assembly.add(make_rod((x, y, low), (x, y, high), 0.12), TRIM, mirror=True)
        assembly.subtract(make_rod((0, 4.0, 0.4 * radius), (0, 4.0, radius + 0.1), 0.45), PALETTE["brown"])
    else:
        assembly.add(make_ellipsoid((0, 2.3 if layout == "high" else 2.8, 0.62 * radius), (0.6, 1.35, 0.72)), CANOPY)
    if layout == "high":
        assembly.add(make_rod((0.4, 2.4, low), (0.55 * span, 2.4, high), 0.12), TRIM, mirror=True)
    assembly.add(_make_fin((0, 6.4, 0.3), 1.6, rng.uniform(1.3, 1.7), 0.75), accent)
    assembly.add(_make_wing((0, 6.7, 0.3), 1.25, (1.7, 0.3, 0), 0.68, 0.26), wing_color, mirror=True)
    center = (2.3, 1.0, low + 0.2) if layout == "twin" else (0, 0, 0)
    if layout == "twin":
        nacelle = _make_fuselage([(0, 0, 0.42), (0.4, 0, 0.52), (1.3, 0, 0.5), (2.6, 0, 0.15)])
        assembly.add(nacelle.translate(center), color, mirror=True)
    _add_propeller(assembly, center, 1.2 if layout == "twin" else 1.55, int(rng.integers(2, 5)), accent)
    if layout in ("high", "biplane") or (layout == "low" and rng.random() < 0.6):
        z = -radius - 0.8
        assembly.add(make_rod((0.3, 2, -0.4), (1.15, 1.8, z), 0.14), TRIM, mirror=True)
        assembly.add(make_rod((1.0, 1.8, z), (1.38, 1.8, z), 0.48, segments=20), TIRE, mirror=True)
        assembly.add(make_rod((1.2, 1.8, z), (1.46, 1.8, z), 0.22), accent, mirror=True)
        assembly.features.append("landing gear")
    assembly.features.append("two propellers" if layout == "twin" else "a propeller")
    assembly.features += {"biplane": ["an open cockpit"], "high": ["high wings"]}.get(layout, ["a glass canopy"])
    return assembly


def _build_helicopter(rng: np.random.Generator) -> Assembly:
    assembly, color, accent = sample_livery(rng, ["helicopter", "chopper", "aircraft"])
    x, y, z = rng.uniform(1.05, 1.3), rng.uniform(1.9, 2.4), rng.uniform(1.15, 1.35)
    assembly.add(make_ellipsoid((0, y, 0), (x, y, z), 32), color)
    assembly.add(make_ellipsoid((0, 0.6 * y, 0.2 * z), (0.87 * x, 0.62 * y, 0.76 * z), 32), CANOPY)
    assembly.add(_make_fuselage([(1.4 * y, 0.25, 0.65), (8.2, 0.6, 0.22)]), color)
    assembly.add(make_rounded_box((-0.55, y - 0.5, 0.4), (0.55, y + 1.6, z + 0.3), 0.35), accent)
    assembly.add(_make_fin((0, 7.3, 0.5), 1.1, 1.3, 0.7), accent)
    assembly.add(_make_wing((0, 6.3, 0.5), 0.8, (1.1, 0.15, 0), 0.7, 0.26), accent, mirror=True)
    hub, blade_count = (0, y + 0.3, z + 0.85), int(choose(rng, (2, 3, 4), (1, 1, 2)))
    assembly.add(make_rod((0, hub[1], z), hub, 0.2), TRIM)
    assembly.add(make_ellipsoid(hub, (0.5, 0.5, 0.28)), color)
    blade = make_rounded_box((0, -0.27, -0.11), (rng.uniform(3.7, 4.3), 0.27, 0.11), 0.07, 4)
    add_radial_copies(assembly, blade, TRIM, blade_count, hub, 0.5)
    assembly.add(make_rod((0, 8.1, 1.1), (0.55, 8.1, 1.1), 0.17), TRIM)
    tail_rotor = make_rounded_box((0.3, -0.16, -0.85), (0.51, 0.16, 0.85), 0.06, 4)
    assembly.add(tail_rotor.rotate((40, 0, 0)).translate((0, 8.1, 1.1)), TRIM)
    skid_z = -z - 0.5
    skid = make_rounded_box((x - 0.17, 0.3, skid_z - 0.16), (x + 0.17, 1.85 * y, skid_z + 0.16), 0.15)
    assembly.add(skid, TRIM, mirror=True)
    for strut_y in (0.65 * y, 1.4 * y):
        assembly.add(make_rod((0.4 * x, strut_y, -0.5 * z), (x, strut_y, skid_z), 0.12), TRIM, mirror=True)
    number = ("two", "three", "four")[blade_count - 2]
    assembly.features += [f"{number} rotor blades", "landing skids", "a tail rotor"]
    return assembly


def _build_rocket(rng: np.random.Generator) -> Assembly:
    assembly, color, accent = sample_livery(rng, ["rocket", "space rocket", "spaceship", "rocket ship"], ["white"] * 8)
    is_retro = rng.random() < 0.55
    radius, shoulder = (rng.uniform(1.3, 1.7), 7.6) if is_retro else (rng.uniform(0.8, 1.1), 7.9)
    scales = (0.6, 0.82, 0.96, 1, 0.98, 0.88, 0.7) if is_retro else (1,) * 7
    wall = [(radius * scale, z) for scale, z in zip(scales, np.linspace(1.2, shoulder, 7), strict=False)]
    assembly.add(revolve_profile([(0, 1.2), *wall, (0, shoulder)]), color)
    cone_radius = wall[-1][0] + 0.08
    cone = [(cone_radius * (1.03 - t**1.5), shoulder - 0.1 + t * (10 - shoulder)) for t in np.linspace(0, 1, 7)]
    assembly.add(revolve_profile([(0, cone[0][1]), *cone, (0, cone[-1][1])]), accent)
    assembly.add(make_rod((0, 0, 0.4), (0, 0, 1.3), 0.8 * wall[0][0], 0.55 * wall[0][0], 24), TRIM)
    fin_count = int(rng.integers(3, 5))
    fin = _make_wing((0.4 * radius, -3.9, 0), 2.5, (0.6 * radius + rng.uniform(0.9, 1.3), 2.2, 0), 0.7, 0.34)
    add_radial_copies(assembly, fin.rotate((-90, 0, 0)), accent, fin_count, (0, 0, 0), 0.5)
    assembly.features += [f"{'three' if fin_count == 3 else 'four'} fins", "a nose cone"]
    if is_retro:
        assembly.add(make_rod((0, 0, 5.5), (0, -radius - 0.12, 5.5), 0.72, segments=24), PALETTE["metal"])
        assembly.subtract(make_rod((0, 0.04 - radius, 5.5), (0, -3, 5.5), 0.5, segments=24), CANOPY)
        assembly.features.append("a round window")
    else:
        assembly.add(make_rod((0, 0, 6.1), (0, 0, 6.6), radius + 0.1, segments=32), accent)
        if fin_count == 4:
            booster = revolve_profile([(0, 0.9), (0.4, 0.9), (0.55, 1.1), (0.55, 4.6), (0.35, 5.3), (0, 5.7)], 24)
            assembly.add(booster.translate((radius + 0.35, 0, 0)), color, mirror=True)
            assembly.features.append("two boosters")
    return assembly


def generate_aircraft(rng: np.random.Generator) -> Assembly:
    kinds = (_build_airliner, _build_fighter, _build_propeller_plane, _build_helicopter, _build_rocket)
    return choose(rng, kinds, (3.5, 2.5, 4, 2, 1.5))(rng)
