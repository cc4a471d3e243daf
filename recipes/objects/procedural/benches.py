"""Park, garden, backless, upholstered and stone benches."""

import itertools

import numpy as np

from procedural.assembly import Assembly
from procedural.colors import PALETTE
from procedural.furniture_parts import (
    FABRIC_WEIGHTS,
    HARD_WEIGHTS,
    X_AXIS,
    Legs,
    add_back_feature,
    add_feature,
    add_legs,
    add_open_arms,
    add_size_adjective,
    add_stretchers,
    make_back,
    make_centered_box,
    make_lathed_part,
    make_outline,
    make_slab,
    make_sweep,
    round_path,
    sample_scheme,
    shear_backward,  # fmt: skip
)
from procedural.geometry import Points, make_rod, make_rounded_box
from procedural.sampling import choose
from procedural.tables import TableSize, add_end_supports, add_four_legs, add_planks


def _generate_park_bench(rng: np.random.Generator, size: TableSize) -> Assembly:
    scheme = sample_scheme(rng, {**HARD_WEIGHTS, "green": 3})
    assembly = Assembly(["bench", "park bench", "outdoor bench", "street bench"], scheme.name)
    frame_name = "metal" if scheme.name == "black" else choose(rng, ("black", "black", "metal"))
    frame = (0.16, 0.16, 0.17) if frame_name == "black" else (0.55, 0.57, 0.6)
    x, y, radius = size.half_width * rng.uniform(0.75, 0.92), size.half_depth, 0.019 * size.unit
    z, slope, height = size.underside - 0.6 * radius, rng.uniform(0.12, 0.28), rng.uniform(0.42, 0.54)
    add_planks(assembly, size, 3 if size.unit > 1.35 else choose(rng, (3, 4)), 0, scheme.main)
    corners = [(x, -y - 0.02, -0.03), (x, 0.04 - y, z), (x, y + 0.03, z), (x, y + 0.1, -0.03)]
    section = make_outline(radius, 1.1 * radius, 0)
    legs = make_sweep(round_path(corners, 0.06), X_AXIS, section).trim_by_plane((0, 0, 1), 0)
    bearer = make_centered_box(1.1 * radius, y - 0.015, z - 1.6 * radius, z + radius).translate((x, 0, 0))
    assembly.add(legs + bearer, frame, mirror=True)
    post = make_centered_box(radius, radius, -0.14, height).translate((x, 0, 0))
    origin, count = (0, y + 0.055, z), choose(rng, (2, 3))
    assembly.add(shear_backward(post, slope).translate(origin), frame, mirror=True)
    pitch = (height - 0.09) / count
    for top in height + 0.02 - pitch * np.arange(count):
        plank = make_centered_box(size.half_width, size.thickness / 2, top - pitch + 0.025 * size.unit, top)
        assembly.add(shear_backward(plank.translate((0, -1.4 * radius, 0)), slope).translate(origin), scheme.main)
    if rng.random() < 0.6:
        add_open_arms(assembly, rng, (x, 0.05 - y, z), (radius, 2 * y + 0.27 * slope, 0.27), frame)
    else:
        add_feature(assembly, rng, "no armrests", "no arms")
    assembly.features += [choose(rng, ("a slatted back", "a backrest")), "a slatted seat", f"a {frame_name} frame"]
    return assembly


def _generate_garden_bench(rng: np.random.Generator, size: TableSize) -> Assembly:
    scheme = sample_scheme(rng, HARD_WEIGHTS, 1)
    assembly, radius = Assembly(["bench", "garden bench", "porch bench"], scheme.name), 0.019 * size.unit
    x, y, z = size.half_width - 1.4 * radius, size.half_depth - 1.4 * radius, size.joint_height
    legs = Legs(choose(rng, ("square", "square", "tapered", "turned")), x, y, z, radius)
    add_legs(assembly, rng, legs, scheme)
    add_planks(assembly, size, 1, 0, scheme.main)
    assembly.add(make_centered_box(x, y, size.underside - 0.05, z), scheme.main)
    style, slope = choose(rng, ("slatted", "slatted", "spindle", "cross", "ladder", "solid", "hoop")), 0.12
    back = shear_backward(make_back(rng, style, x, rng.uniform(0.44, 0.56), radius), slope)
    assembly.add(back.translate((0, y, z)), scheme.main)
    add_back_feature(assembly, rng, style)
    if style != "hoop" and rng.random() < 0.75:
        add_open_arms(assembly, rng, (x, -y, z), (radius, 2 * y + 0.25 * slope, 0.25), scheme.main)
    if rng.random() < 0.4:
        add_stretchers(assembly, legs, 0.15, False, scheme.main)
    if rng.random() < 0.3:
        cushion = make_slab(make_outline(x - radius, y + 0.5 * radius, 0.04), z, size.height + 0.06, 0.03)
        assembly.add(cushion, scheme.accent)
        add_feature(assembly, rng, "a cushion", "a padded seat")
    return assembly


def _generate_backless_bench(rng: np.random.Generator, size: TableSize) -> Assembly:
    scheme = sample_scheme(rng, HARD_WEIGHTS, 0.6)
    assembly = Assembly(["bench", "dining bench", "seat"], scheme.name, ["backless", "low"])
    add_planks(assembly, size, 1, 0, scheme.main)
    choose(rng, (add_end_supports, add_four_legs))(assembly, rng, size, scheme)
    add_feature(assembly, rng, "no back", "no backrest")
    return assembly


def _generate_padded_bench(rng: np.random.Generator, size: TableSize) -> Assembly:
    scheme = sample_scheme(rng, FABRIC_WEIGHTS)
    assembly = Assembly(["bench", "bedroom bench", "ottoman"], scheme.name, ["padded", "backless"])
    x, y, z = size.half_width, size.half_depth, rng.uniform(0.27, 0.35)
    style = choose(rng, ("splayed", "tapered", "turned", "sled"))
    add_legs(assembly, rng, Legs(style, x - 0.09, y - 0.07, z, 0.022 * size.unit), scheme)
    assembly.add(make_centered_box(x - 0.015, y - 0.015, z - 0.03, z + 0.03), scheme.frame)
    edges = np.linspace(-x, x, choose(rng, (1, 2, 3, 4)) + 1)
    for left, right in itertools.pairwise(edges):
        assembly.add(make_rounded_box((left - 0.008, -y, z - 0.005), (right + 0.008, y, z + 0.14), 0.045), scheme.main)
    if rng.random() < 0.35:
        bolster = make_rod((x - 0.06, -y - 0.01, z + 0.18), (x - 0.06, y + 0.01, z + 0.18), 0.085, segments=24)
        assembly.add(bolster, scheme.main, mirror=True)
        add_feature(assembly, rng, "rolled arms", "bolsters")
    assembly.features += [choose(rng, ("no back", "no backrest")), "a padded seat"]
    return assembly


def _generate_stone_bench(rng: np.random.Generator, size: TableSize) -> Assembly:
    scheme = sample_scheme(rng, {name: name in ("gray", "beige", "white") for name in PALETTE})
    assembly = Assembly(["stone bench", "bench", "garden bench"], scheme.name, ["backless", "low"])
    outline = make_outline(size.half_width, size.half_depth, choose(rng, (0.03, 0.2)))
    assembly.add(make_slab(outline, size.height - 0.11, size.height, 0.02), scheme.main)
    profiles: list[Points] = [[(1, 0), (1, 1)], [(1, 0), (1, 0.2), (0.7, 0.35), (0.7, 0.7), (1, 0.85), (1, 1)]]
    profile = choose(rng, profiles)
    support = (
        make_lathed_part(profile, 1.15 * size.half_depth, size.height - 0.1, 4).rotate((0, 0, 45)).scale((0.6, 1, 1))
    )
    assembly.add(support.translate((0.62 * size.half_width, 0, 0)), scheme.main, mirror=True)
    assembly.features += [choose(rng, ("no back", "no backrest")), "a thick seat", "two supports"]
    return assembly


def generate_bench(rng: np.random.Generator) -> Assembly:
    weights = {
        _generate_park_bench: 33, _generate_garden_bench: 28, _generate_backless_bench: 18, _generate_padded_bench: 14,
        _generate_stone_bench: 7,
    }  # fmt: skip
    half_width, half_depth, height, thickness = rng.uniform((0.58, 0.21, 0.41, 0.028), (0.88, 0.27, 0.46, 0.036))
    size = TableSize(half_width, half_depth, height, 2 * half_width * thickness)
    assembly = choose(rng, list(weights), list(weights.values()))(rng, size)
    add_size_adjective(assembly, half_width, (0.64, 0.78), ("short", "long"))
    return assembly
