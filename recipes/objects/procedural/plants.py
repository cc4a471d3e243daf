"""Cacti, potted plants, shrubs, hedges and mushrooms, about 1 m tall."""

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import BARK_COLORS, DARK_GREENS, GREENS, PALETTE, Color, sample_color
from procedural.geometry import (
    make_ellipsoid,
    make_leaf,
    make_rod,
    make_rounded_box,
    make_sweep,
    make_teardrop,
    revolve_profile,
)
from procedural.sampling import choose
from procedural.trees import add_radial_copies

SOIL: Color = (0.25, 0.17, 0.12)
CREAM: Color = (0.93, 0.88, 0.76)
POT_COLORS = {"terracotta": (0.76, 0.40, 0.25), **{name: PALETTE[name] for name in ("white", "gray", "blue", "beige")}}
PETAL_NAMES = ("red", "pink", "yellow", "purple", "white", "orange", "blue")


def _add_pot(assembly: Assembly, rng: np.random.Generator, radius: float, height: float) -> None:
    """The soil surface is at z = 0."""
    name = choose(rng, list(POT_COLORS), (5, 2, 1, 1, 1))
    style = choose(rng, ("tapered", "round", "square"), (3, 2, 1))
    wall_profiles: dict[str, list[tuple[float, float]]] = {
        "tapered": [(0.7, -1), (0.92, -0.2), (1.05, -0.2), (1.07, 0)],
        "round": [(0.62, -1), (0.88, -0.85), (1.05, -0.6), (1.1, -0.35), (1.06, -0.1)],
        "square": [(1.05, -1), (1.35, 0)],
    }
    walls = wall_profiles[style]
    outer, segments = walls[-1][0] * radius, 4 if style == "square" else 32
    inner = outer - (0.055 if style == "square" else 0.038)
    rim = [(outer, 0.035), (inner, 0.035), (inner, -0.02), (0, -0.02)]
    profile = [(0, -height), *np.multiply(walls, (radius, height)), *rim]
    assembly.add(revolve_profile(profile, segments).rotate((0, 0, 45)), POT_COLORS[name])
    soil = revolve_profile([(0, -0.03), (inner + 0.005, -0.03), (inner + 0.005, 0), (0, 0)], segments)
    assembly.add(soil.rotate((0, 0, 45)), SOIL)
    assembly.adjectives.append("potted")
    assembly.features.append(f"a {choose(rng, (name, style))} pot")


def _make_cactus_arm(extent: float, rise: float, radius: float) -> Manifold:
    angles, bend = np.linspace(0, np.pi / 2, 6), 1.5 * radius
    elbow = np.stack([extent - bend + bend * np.sin(angles), bend - bend * np.cos(angles)], axis=1)
    tip = np.stack([np.full(5, extent), rise + radius * np.sin(angles[:5] * 1.1)], axis=1)
    radii = radius * np.concatenate([np.ones(7), np.cos(angles[:5] * 1.1)])
    return make_sweep(np.concatenate([[(0, 0)], elbow, tip]), radii, segments=20)


def _build_cactus(rng: np.random.Generator) -> Assembly:
    assembly, color = Assembly(["cactus", "desert plant", "plant"], "green"), choose(rng, GREENS)
    is_round = rng.random() < 0.3
    if is_round or rng.random() < 0.6:
        _add_pot(assembly, rng, 0.32 if is_round else rng.uniform(0.2, 0.26), rng.uniform(0.24, 0.32))
    if is_round:
        height = rng.uniform(0.42, 0.62)
        rib = make_ellipsoid((0.1, 0, 0.42 * height), (0.16, 0.09, 0.56 * height))
        add_radial_copies(assembly, rib, color, int(choose(rng, (8, 10))), (0, 0, 0))
        assembly.add(make_ellipsoid((0, 0, 0.42 * height), (0.19, 0.19, 0.57 * height)), color)
        assembly.adjectives.append("round")
    else:
        height, radius = rng.uniform(0.8, 1.0), rng.uniform(0.1, 0.135)
        arm_count = choose(rng, (1, 2, 3), (1, 4, 1))
        top = make_ellipsoid((0, 0, height - radius), radius)
        assembly.add((top + make_rod((0, 0, -0.015), (0, 0, 0), radius, segments=24)).hull(), color)
        for index in range(arm_count):
            arm = _make_cactus_arm(2 * radius + 0.06, rng.uniform(0.2, 0.28), 0.72 * radius)
            z = height * (0.3, 0.44, 0.37)[index]
            assembly.add(arm.rotate((0, 0, 360 * index / arm_count)).translate((0, 0, z)), color)
        assembly.adjectives.append("tall")
        assembly.features.append(("one arm", "two arms", "three arms")[arm_count - 1])
    if rng.random() < (0.7 if is_round else 0.2):
        name = choose(rng, PETAL_NAMES[:3])
        add_radial_copies(assembly, make_leaf(0.13, 0.04, 0.03, 65, 15), PALETTE[name], 5, (0, 0, height - 0.035))
        assembly.features.append(f"a {name} flower")
    return assembly


def _build_topiary(rng: np.random.Generator) -> Assembly:
    assembly = Assembly(["plant", "topiary", "shrub", "ornamental tree"], "green", ["trimmed"])
    shape, color = choose(rng, ("ball", "balls", "cone", "cube")), choose(rng, GREENS + DARK_GREENS)
    _add_pot(assembly, rng, rng.uniform(0.17, 0.23), rng.uniform(0.22, 0.32))
    radius, base = rng.uniform(0.22, 0.3), rng.uniform(0.12, 0.28)
    assembly.add(make_rod((0, 0, -0.05), (0, 0, base + 0.1), 0.033), choose(rng, BARK_COLORS))
    if shape == "cone":
        assembly.add(make_teardrop(radius, 0.75, 1.3).translate((0, 0, 0.1)), color)
    elif shape == "cube":
        assembly.add(make_rounded_box((-radius, -radius, base), (radius, radius, base + 1.8 * radius), 0.07, 16), color)
    else:
        for scale in (1,) if shape == "ball" else (0.85, 0.66, 0.48)[: rng.integers(2, 4)]:
            assembly.add(make_ellipsoid((0, 0, base + scale * radius), scale * radius, 32), color)
            base += 1.8 * scale * radius
    assembly.features.append({"ball": "a round crown", "balls": "stacked balls"}.get(shape, f"a {shape}-shaped crown"))
    return assembly


def _build_houseplant(rng: np.random.Generator) -> Assembly:
    is_succulent, color = rng.random() < 0.45, choose(rng, GREENS)
    assembly = Assembly(["plant", "houseplant", *(["succulent", "aloe"] if is_succulent else ["leafy plant"])], "green")
    _add_pot(assembly, rng, rng.uniform(0.19, 0.25), rng.uniform(0.24, 0.34))
    count, length, width = int(rng.integers(4, 7)), rng.uniform(0.55, 0.7), rng.uniform(0.085, 0.115)
    rings = ((0.65, 35, 55), (0.75, 58, 75)) if is_succulent else ((1, 75, -35), (1.1, 90, 30))
    for index, (scale, start, end) in enumerate(rings):
        leaf = make_leaf(scale * length, width, 0.03, start, end).translate((0.02, 0, 0))
        add_radial_copies(assembly, leaf, color, count, (0, 0, 0), index / 2)
    assembly.add(make_teardrop(0.09, 0.85 * length if is_succulent else 0.4, 0.7).translate((0, 0, -0.06)), color)
    assembly.features.append("pointed leaves" if is_succulent else "long leaves")
    return assembly


def _build_flower(rng: np.random.Generator) -> Assembly:
    name, color = sample_color(rng, PETAL_NAMES)
    assembly, green = Assembly(["flower", "plant", "flowering plant"], name), choose(rng, GREENS)
    _add_pot(assembly, rng, rng.uniform(0.16, 0.2), rng.uniform(0.2, 0.27))
    height, count = rng.uniform(0.5, 0.65), int(rng.integers(5, 9))
    assembly.add(make_rod((0, 0, -0.05), (0, 0, height), 0.024), green)
    assembly.add(make_leaf(0.32, 0.065, 0.028, 65, 10).translate((0, 0, 0.07)), green, mirror=True)
    petal = make_ellipsoid((0.13, 0, 0), (0.11, 0.4 / count + 0.01, 0.028))
    for index in range(count):
        tilted_petal = petal.rotate((0, -10, 360 * index / count + 90)).rotate((62, 0, 0))
        assembly.add(tilted_petal.translate((0, -0.02, height)), color)
    center = make_ellipsoid((0, 0, 0), (0.085, 0.085, 0.06)).rotate((62, 0, 0)).translate((0, -0.02, height))
    assembly.add(center, PALETTE["brown" if name in ("yellow", "orange") else "yellow"])
    assembly.features += [f"{name} petals", "two leaves"]
    return assembly


def _build_bush(rng: np.random.Generator) -> Assembly:
    assembly, color = Assembly(["bush", "shrub", "plant"], "green"), choose(rng, GREENS + DARK_GREENS)
    if rng.random() < 0.4:
        x, y, height = rng.uniform(0.6, 1.0), rng.uniform(0.22, 0.32), rng.uniform(0.5, 0.8)
        assembly.add(make_rounded_box((-x, -y, 0), (x, y, height), rng.uniform(0.08, 0.2), 20), color)
        if rng.random() < 0.6:
            planter = make_rounded_box((-x - 0.06, -y - 0.06, -0.1), (x + 0.06, y + 0.06, 0.2), 0.02, 4)
            assembly.add(planter, PALETTE[choose(rng, ("wooden", "gray", "white"))])
            assembly.features.append("a planter")
        assembly.nouns.insert(0, "hedge")
        assembly.adjectives += ["trimmed", "rectangular"]
        return assembly
    radius, count, lift = rng.uniform(0.22, 0.28), int(rng.integers(4, 7)), rng.uniform(0.25, 0.38)
    lobe = make_ellipsoid((0.28, 0, 0.7 * radius), radius, 28)
    add_radial_copies(assembly, lobe.trim_by_plane((0, 0, 1), 0), color, count, (0, 0, 0))
    assembly.add(make_ellipsoid((0, 0, lift), (0.34, 0.34, lift + 0.06), 32).trim_by_plane((0, 0, 1), 0), color)
    assembly.add(make_rod((0, 0, 0), (0, 0, 0.2), 0.28), color)  # fills the gaps between lobes
    assembly.adjectives.append("round")
    if rng.random() < 0.35:
        berry = make_ellipsoid((0.28 + 0.7 * radius, 0, 1.4 * radius), 0.05)
        add_radial_copies(assembly, berry, PALETTE["red"], count, (0, 0, 0))
        assembly.features.append("red berries")
    return assembly


def _build_mushroom(rng: np.random.Generator) -> Assembly:
    name, color = sample_color(rng, ("red", "red", "red", "brown", "brown", "orange", "yellow", "purple", "blue"))
    assembly = Assembly(["mushroom", "toadstool", "fungus"], name)
    radius, rise, height, stem = rng.uniform((0.36, 0.2, 0.42, 0.1), (0.52, 0.44, 0.65, 0.16))
    stalk = [(0, 0), (1.1, 0), (1.3, 0.08), (1.3, 0.22), (1.05, 0.55), (0.92, 0.8), (1, 1.05), (0, 1.05)]
    dome = [(radius * np.cos(angle).round(9), height + rise * np.sin(angle)) for angle in np.linspace(0, np.pi / 2, 9)]
    assembly.add(revolve_profile(np.multiply(stalk, (stem, height))), CREAM)
    assembly.add(revolve_profile([(0, height - 0.04), (radius - 0.04, height - 0.04), *dome]), color)
    if rng.random() < 0.65:
        for phase, angle, count in ((0, 0.42, 6), (0.5, 1.0, 3)):
            tilt = np.degrees(np.arctan2(rise * np.cos(angle), radius * np.sin(angle)))
            spot = make_ellipsoid((0, 0, -0.008), (0.075, 0.075, 0.03)).rotate((0, tilt, 0))
            spot = spot.translate((radius * np.cos(angle), 0, rise * np.sin(angle)))
            add_radial_copies(assembly, spot, PALETTE["white"], count, (0, 0, height), phase)
        assembly.features.append("white spots")
    assembly.features.append("a flat cap" if rise < 0.55 * radius else "a round cap")
    assembly.features += ["a thick stem"] if stem > 0.135 else []
    return assembly


def generate_plant(rng: np.random.Generator) -> Assembly:
    kinds = (_build_cactus, _build_topiary, _build_houseplant, _build_flower, _build_bush, _build_mushroom)
    return choose(rng, kinds, (4, 3, 3, 1.5, 2.5, 3))(rng)
