"""Conifers, broadleaf trees and palms, about 8 m tall, and the curved solids that they are made of."""

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import BARK_COLORS, DARK_GREENS, GREENS, Color, sample_color
from procedural.geometry import (
    Vector,
    compute_arc,
    make_ellipsoid,
    make_leaf,
    make_rod,
    make_sweep,
    make_teardrop,
    revolve_profile,
)
from procedural.sampling import choose


def add_radial_copies(
    assembly: Assembly, solid: Manifold, color: Color, count: int, center: Vector, phase: float = 0
) -> None:
    """Add `count` rotations of `solid` about Z. `phase` is a fraction of the angular step."""
    for index in range(count):
        assembly.add(solid.rotate((0, 0, 360 * (index + phase) / count - 90)).translate(center), color)


def _add_trunk(assembly: Assembly, rng: np.random.Generator, height: float, radius: float) -> Color:
    color, flare = choose(rng, BARK_COLORS), rng.uniform(1.15, 1.7)
    profile = [(0, 0), (flare * radius, 0), ((0.7 + 0.3 * flare) * radius, 0.3), (radius, 0.8), (0.75 * radius, height)]
    assembly.add(revolve_profile([*profile, (0, height)], 20), color)
    return color


def _start_broadleaf(rng: np.random.Generator, adjectives: list[str]) -> tuple[Assembly, Color]:
    name = choose(rng, ("green", "orange", "red", "yellow", "pink"), (13, 2, 1.3, 1.3, 1.8))
    color = choose(rng, GREENS) if name == "green" else sample_color(rng, [name])[1]
    nouns_by_color = {"green": ["leafy tree", "oak tree"], "pink": ["cherry tree", "blossom tree"]}
    nouns = ["tree", "deciduous tree", *nouns_by_color.get(name, ["autumn tree", "maple tree"])]
    return Assembly(nouns, name, adjectives, ["pink blossoms" if name == "pink" else f"{name} leaves"]), color


def _scallop_vertices(vertices: np.ndarray) -> np.ndarray:
    """Give a conifer tier eight drooping points."""
    wave = np.abs(np.arctan2(vertices[:, 1], vertices[:, 0]) * 4 / np.pi % 1 - 0.5) * 4 - 1
    radii = np.hypot(vertices[:, 0], vertices[:, 1])
    scale = 1 + 0.08 * wave * radii / radii.max()
    return vertices * np.stack([scale, scale, np.ones_like(scale)], axis=1) - np.outer((scale - 1) * radii, (0, 0, 0.7))


def _build_conifer(rng: np.random.Generator) -> Assembly:
    assembly = Assembly(["pine tree", "tree", "fir tree", "conifer", "evergreen tree", "pine"], "green")
    color, count, radius = choose(rng, DARK_GREENS), int(rng.integers(3, 6)), rng.uniform(1.8, 2.8)
    base, concavity, is_scalloped = rng.uniform(1.4, 2.1), choose(rng, (0.5, 0.42, 0.55)), rng.random() < 0.45
    _add_trunk(assembly, rng, base + 0.6, rng.uniform(0.32, 0.48))
    step = (8 - base) / (count + 0.55)
    for index in range(count):
        outer, z = radius * (1 - 0.78 * index / count), base + index * step
        inner, height = (0.08, 1.55 * step) if index == count - 1 else (0.3 * outer, 1.3 * step)
        profile = [
            (0, 0),
            (outer - 0.1, 0),
            (outer, 0.09),
            (outer - 0.02, 0.22),
            (inner + concavity * (outer - inner), height / 2 + 0.1),
            (inner, height),
            (0, height + 0.04),
        ]
        tier = revolve_profile(profile).warp_batch(_scallop_vertices) if is_scalloped else revolve_profile(profile)
        assembly.add(tier.translate((0, 0, z)), tuple(np.multiply(color, 0.92 + 0.07 * index)))
    assembly.adjectives += ["tall", "narrow"] if radius < 2.05 else ["wide"] if radius > 2.55 else []
    assembly.features += [f"{('three', 'four', 'five')[count - 3]} tiers", "a pointed top"]
    return assembly


def _build_single_crown(rng: np.random.Generator) -> Assembly:
    shape = choose(rng, ("round", "oval", "pointed"))
    assembly, color = _start_broadleaf(rng, [shape])
    base = rng.uniform(1.8, 3.0)
    radius = (8 - base) * (rng.uniform(0.48, 0.55) if shape == "round" else rng.uniform(0.33, 0.41))
    trunk_radius = rng.uniform(0.3, 0.52)
    bark = _add_trunk(assembly, rng, base + 1, trunk_radius)
    exponent = {"round": 0, "oval": 0.15, "pointed": 0.65}[shape]
    assembly.add(make_teardrop(radius, 8 - base, exponent).translate((0, 0, base)), color)
    if base > 2.3 and rng.random() < 0.6:
        assembly.add(make_rod((0, 0, base - 1.1), (0.5 * radius, 0, base + 1.2), 0.22, 0.17), bark, mirror=True)
        assembly.features.append("a forked trunk")
    if shape == "round" and assembly.color_name == "green" and rng.random() < 0.55:
        fruit, fruit_color = choose(rng, (("apple", (0.82, 0.14, 0.12)), ("orange", (0.96, 0.56, 0.12))), (2, 1))
        for phase, angle in ((0, -0.15), (0.5, 0.55)):
            center = (radius * np.cos(angle), 0, (8 - base) / 2 * np.sin(angle))
            add_radial_copies(assembly, make_ellipsoid(center, 0.36), fruit_color, 5, (0, 0, 4 + base / 2), phase)
        assembly.nouns = ["tree", "fruit tree", "apple tree" if fruit == "apple" else "citrus tree"]
        assembly.features.append(f"{fruit}s")
    assembly.features.append(f"{'an' if shape == 'oval' else 'a'} {shape} crown")
    assembly.features += ["a thick trunk"] if trunk_radius > 0.45 else []
    return assembly


def _build_clustered_crown(rng: np.random.Generator) -> Assembly:
    assembly, color = _start_broadleaf(rng, ["bushy"])
    count, radius, z = int(rng.integers(3, 7)), rng.uniform(1.45, 1.8), rng.uniform(3.9, 4.8)
    spread, flatness, phase = radius * rng.uniform(1.0, 1.2), rng.uniform(0.8, 1), choose(rng, (0, 0.5))
    bark = _add_trunk(assembly, rng, z + 0.5, rng.uniform(0.42, 0.62))
    branch = make_rod((0, 0, z - 2.6), (spread, 0, z - 0.3), 0.28, 0.2)
    add_radial_copies(assembly, branch, bark, count, (0, 0, 0), phase)
    lobe = make_ellipsoid((spread, 0, 0), (radius, radius, radius * flatness), 28)
    add_radial_copies(assembly, lobe, color, count, (0, 0, z), phase)
    top = radius * rng.uniform(1.2, 1.4)
    assembly.add(make_ellipsoid((0, 0, z + 0.6 * top), (top, top, top * flatness), 32), color)
    assembly.add(make_rod((0, 0, z - 0.6), (0, 0, z + 0.5), 0.7 * spread), color)  # fills the gaps between lobes
    assembly.features += ["branches", "a wide crown"]
    return assembly


def _build_branching(rng: np.random.Generator) -> Assembly:
    """Separate crowns at the ends of curved branches: spheres, or flat discs for an umbrella tree."""
    is_umbrella = rng.random() < 0.4
    assembly, color = _start_broadleaf(rng, ["umbrella-shaped"] if is_umbrella else [])
    count, radius = int(rng.integers(2, 5)), rng.uniform(1.7, 2.1) if is_umbrella else rng.uniform(1.25, 1.45)
    radii = np.array([radius, radius, radius * (0.38 if is_umbrella else 0.9)])
    path = np.add(compute_arc(3.3 + 0.8 * is_umbrella, 25, 72, 7), (0, rng.uniform(1.8, 2.6)))
    top = path[-1, 1] + (0.85 if is_umbrella else 1.25)
    bark = _add_trunk(assembly, rng, top, rng.uniform(0.4, 0.5))
    assembly.add(make_ellipsoid((0, 0, top), radii * rng.uniform(1.35, 1.55), 32), color)
    for index in range(count):
        rotation = (0, 0, 360 * index / count + (0 if count % 2 == 0 else 90))
        assembly.add(make_sweep(path, np.linspace(0.29, 0.19, 7)).rotate(rotation), bark)
        assembly.add(make_ellipsoid((path[-1, 0], 0, path[-1, 1] + 0.2), radii, 28).rotate(rotation), color)
    assembly.features += ["branches", "a flat crown" if is_umbrella else "round clumps of leaves"]
    if is_umbrella and assembly.color_name == "green":
        assembly.nouns = ["tree", "acacia tree", "umbrella tree", "savanna tree"]
    return assembly


def _build_cypress(rng: np.random.Generator) -> Assembly:
    assembly = Assembly(["tree", "cypress", "cypress tree", "poplar"], "green", ["tall", "slender"], ["a narrow crown"])
    base = rng.uniform(0.9, 1.5)
    _add_trunk(assembly, rng, base + 1, rng.uniform(0.24, 0.32))
    crown = make_teardrop(rng.uniform(0.95, 1.45), 8 - base, rng.uniform(0.5, 1.0))
    assembly.add(crown.translate((0, 0, base)), choose(rng, DARK_GREENS))
    return assembly


def _build_palm(rng: np.random.Generator) -> Assembly:
    assembly = Assembly(["palm tree", "palm", "tree", "tropical tree"], "green")
    bend, color, radius = choose(rng, (0, rng.uniform(18, 32))), choose(rng, GREENS), rng.uniform(0.3, 0.4)
    path = compute_arc(rng.uniform(5, 6.8), 90 - bend, 90 + 0.1 * bend, 7)
    points, bark = np.insert(path, 1, 0, axis=1), (0.58, 0.42, 0.25)
    base = make_rod((0, 0, -0.3), (0, 0, -0.25), 1.75 * radius) + make_rod(points[0], points[1], 0.85 * radius)
    assembly.add(base.hull(), bark)
    if rng.random() < 0.5:
        assembly.add(make_sweep(path, radius * np.linspace(1.2, 0.8, 7)), bark)
    else:
        for start, end, scale in zip(points, points[1:], np.linspace(1.1, 0.85, 6), strict=False):
            segment = make_rod(start, end + 0.15 * (end - start), 0.85 * scale * radius, 1.25 * scale * radius)
            assembly.add(segment, bark)
    count, length, half_width = int(rng.integers(5, 9)), rng.uniform(3.2, 4.0), rng.uniform(0.58, 0.76)
    assembly.add(make_ellipsoid(points[-1] + (0, 0, 0.1), 0.58), color)
    add_radial_copies(assembly, make_leaf(length, half_width, 0.22, 35, -rng.uniform(45, 70)), color, count, points[-1])
    if rng.random() < 0.65:
        leaf = make_leaf(0.8 * length, 0.85 * half_width, 0.22, 75, -10)
        add_radial_copies(assembly, leaf, color, (count + 1) // 2 if count % 2 == 0 else 3, points[-1], 0.25)
    if rng.random() < 0.5:
        add_radial_copies(assembly, make_ellipsoid((0.48, 0, -0.45), 0.36), BARK_COLORS[1], 3, points[-1])
        assembly.features.append("coconuts")
    assembly.features += ["a curved trunk" if bend else "a straight trunk", "large fronds"]
    return assembly


def generate_tree(rng: np.random.Generator) -> Assembly:
    kinds = (_build_conifer, _build_single_crown, _build_clustered_crown, _build_branching, _build_cypress, _build_palm)
    return choose(rng, kinds, (5.5, 3.5, 5, 3, 1, 2.5))(rng)
