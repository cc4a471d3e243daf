"""Boats and ships, at a nominal length of 10. The bow is at y = 0 and the keel is at z = 0."""

import itertools
from dataclasses import dataclass

import numpy as np
from manifold3d import Manifold

from procedural.aircraft import sample_livery
from procedural.assembly import Assembly
from procedural.colors import CANOPY, GLASS, PALETTE, TIRE, TRIM, Color
from procedural.geometry import Vector, extrude_profile, make_box, make_rod, make_rounded_box, make_rounded_hull
from procedural.sampling import choose

WHITE, DECK = PALETTE["white"], (0.78, 0.62, 0.42)


@dataclass(frozen=True)
class Hull:
    half_width: float
    height: float
    bow_length: float
    stern_ratio: float  # width of the transom divided by the beam

    def make_solid(self, bottom: float, top: float, offset: float = 0) -> Manifold:
        """The part between the heights `bottom` and `top`, grown horizontally by `offset`."""
        points = []
        for z in np.linspace(bottom, top, 6):
            depth = max(1 - z / self.height, 0)
            x = self.half_width * (1 - 0.15 * depth - 0.35 * depth**3) + offset
            front, rear = 0.7 * depth + 0.6 * depth**2 - 1.6 * offset, 10 - 0.4 * depth + offset
            fractions = np.linspace(0, 1, 9)
            outline = [(x - (x - 0.08) * t**2.2, self.bow_length + t * (front - self.bow_length)) for t in fractions]
            outline += [(x * (1 - (1 - self.stern_ratio) * t**2.5), 6 + t * (rear - 6)) for t in fractions[::2]]
            points += [(sign * x, y, z) for x, y in outline for sign in (-1, 1)]
        return Manifold.hull_points(points)


def _add_hull(assembly: Assembly, hull: Hull, color: Color, rim_color: Color, floor_depth: float) -> float:
    """Return the height of the deck."""
    assembly.add(hull.make_solid(0, hull.height - 0.05), color)
    assembly.add(hull.make_solid(hull.height - 0.26, hull.height, 0.1), rim_color)
    assembly.subtract(hull.make_solid(hull.height - floor_depth, hull.height + 0.1, -0.27), DECK)
    return hull.height - floor_depth


def _add_cabin(assembly: Assembly, half_width: float, y_range: Vector, z_range: Vector, roof_color: Color) -> None:
    (front, rear), (bottom, top) = y_range, z_range
    assembly.add(make_rounded_box((-half_width, front, bottom - 0.3), (half_width, rear, top + 0.1), 0.12, 8), WHITE)
    lower, upper = top - min(0.85, top - bottom - 0.15), top - 0.15
    edges = np.linspace(front + 0.15, rear - 0.15, max(int((rear - front) / 0.85), 1) + 1)
    for start, end in itertools.pairwise(edges):
        window = make_box((half_width - 0.16, start + 0.11, lower), (half_width + 0.1, end - 0.11, upper))
        assembly.subtract(window, GLASS, mirror=True)
    windshield = make_box((0.11, front - 0.1, lower), (half_width - 0.26, front + 0.16, upper))
    assembly.subtract(windshield, GLASS, mirror=True)
    x = half_width + 0.15
    assembly.add(make_rounded_box((-x, front - 0.2, top), (x, rear + 0.15, top + 0.23), 0.07, 4), roof_color)


def _add_funnel(assembly: Assembly, y: float, z_range: Vector, radius: float, color: Color) -> None:
    bottom, top = z_range
    assembly.add(make_rod((0, y, bottom - 0.1), (0, y, top - 0.1), radius, segments=24), color)
    assembly.add(make_rod((0, y, top - 0.35), (0, y, top), radius + 0.07, segments=24), TIRE)


def _add_outboard_motor(assembly: Assembly, height: float) -> None:
    assembly.add(make_rounded_box((-0.42, 9.6, height - 0.2), (0.42, 10.7, height + 0.7), 0.2), TRIM)
    assembly.add(make_box((-0.16, 10.2, 0), (0.16, 10.55, height)), TRIM)
    assembly.features.append("an outboard motor")


def _build_rowing_boat(rng: np.random.Generator) -> Assembly:
    nouns = ["boat", "rowing boat", "rowboat", "small boat"]
    assembly, color, accent = sample_livery(rng, nouns, ["wooden"] * 7 + ["brown"] * 2)
    hull = Hull(rng.uniform(1.7, 2.2), rng.uniform(1.5, 1.9), rng.uniform(4.2, 5.4), rng.uniform(0.55, 0.8))
    _add_hull(assembly, hull, color, PALETTE["brown"] if assembly.color_name == "wooden" else accent, hull.height - 0.4)
    seats = choose(rng, ((3.6, 6.8), (2.8, 5.4, 8.0)))
    layer = hull.make_solid(hull.height - 0.6, hull.height - 0.32, -0.14)
    for y in seats:
        assembly.add(layer ^ make_box((-3, y - 0.48, 0), (3, y + 0.48, 3)), (0.55, 0.37, 0.21))
    assembly.features.append("two seats" if len(seats) == 2 else "three seats")
    if rng.random() < 0.45:
        blade = make_rounded_box((1.3, -0.38, -0.12), (2.7, 0.38, 0.12), 0.1, 8)
        oar = (blade + make_rod((-1.2, 0, 0), (1.6, 0, 0), 0.14)).rotate((0, 18, 25))
        assembly.add(oar.translate((hull.half_width, 5.6, hull.height + 0.04)), PALETTE["wooden"], mirror=True)
        assembly.features.append("oars")
    elif rng.random() < 0.3:
        _add_outboard_motor(assembly, hull.height)
    return assembly


def _build_motorboat(rng: np.random.Generator) -> Assembly:
    assembly, color, accent = sample_livery(rng, ["boat", "motorboat", "speedboat", "powerboat"], ["white"] * 3)
    hull = Hull(rng.uniform(1.55, 1.9), rng.uniform(1.35, 1.7), rng.uniform(4.8, 5.8), rng.uniform(0.85, 0.95))
    deck, x = _add_hull(assembly, hull, color, accent, 0.65), hull.half_width - 0.55
    foredeck = hull.make_solid(deck - 0.1, hull.height + 0.12, -0.15).trim_by_plane((0, -1, 0), -5.0)
    assembly.add(foredeck, WHITE)
    z = hull.height + 0.1
    windshield = [(0.6 * x, 3.3, z), (x - 0.1, 4.2, z), (0.55 * x, 4.2, z + 0.75), (x - 0.2, 4.7, z + 0.75)]
    if rng.random() < 0.5:
        assembly.add(make_rounded_hull([*windshield, (x - 0.1, 4.85, z)], 0.1), CANOPY)
        for y in (6.0, 8.0):
            for rear, top in ((y, 0.45), (y + 0.7, 1.15)):
                seat = make_rounded_box((0.14, rear, deck - 0.2), (x - 0.05, y + 1.05, deck + top), 0.14, 8)
                assembly.add(seat, accent, mirror=True)
        assembly.features += ["a windshield", "seats"]
    else:
        assembly.add(make_box((-x - 0.03, 4.8, deck - 0.2), (x + 0.03, 7.25, z + 0.02)), WHITE)
        assembly.add(make_rounded_hull([*windshield, (x - 0.1, 7.1, z), (x - 0.2, 6.9, z + 0.75)], 0.1), GLASS)
        roof = [(0.55 * x, 4.15, z + 0.88), (x - 0.1, 4.7, z + 0.88), (x - 0.1, 7.6, z + 0.88)]
        assembly.add(make_rounded_hull(roof, 0.13), WHITE)
        assembly.nouns[2] = "yacht"
        assembly.features.append("a cabin")
    if rng.random() < 0.5:
        _add_outboard_motor(assembly, hull.height)
    return assembly


def _build_sailboat(rng: np.random.Generator) -> Assembly:
    assembly, color, accent = sample_livery(rng, ["sailboat", "boat", "sailing boat", "yacht"], ["wooden"] * 2)
    hull = Hull(rng.uniform(1.5, 1.9), rng.uniform(1.35, 1.7), rng.uniform(4.6, 5.6), rng.uniform(0.6, 0.8))
    deck, mast_y, top = _add_hull(assembly, hull, color, accent, 0.25), rng.uniform(3.9, 4.6), rng.uniform(9, 11)
    boom, wood = hull.height + 1.2, PALETTE["brown"]
    assembly.add(make_rod((0, mast_y, deck - 0.2), (0, mast_y, top), 0.21, 0.17), wood)
    assembly.add(make_rod((0, mast_y, boom), (0, 9.4, boom), 0.18), wood)
    leech = [(mast_y + (9.2 - mast_y) * (1 - t**1.35), boom + t * (top - 0.4 - boom)) for t in np.linspace(0, 1, 7)]
    assembly.add(extrude_profile([(mast_y, boom), *leech], "x", -0.12, 0.12), WHITE)
    has_jib = rng.random() < 0.75
    if has_jib:
        jib = [(-0.1, hull.height - 0.1), (0.3, hull.height - 0.1), (mast_y, boom + 0.3), (mast_y, top - 1.0)]
        assembly.add(extrude_profile(jib, "x", -0.115, 0.115), choose(rng, (WHITE, accent, color)))
    if rng.random() < 0.5:
        assembly.add(make_rounded_box((-0.8, mast_y + 0.5, deck - 0.3), (0.8, 7.6, hull.height + 0.55), 0.22), WHITE)
        assembly.features.append("a cabin")
    if rng.random() < 0.4:
        flag = [(mast_y, top - 0.5), (mast_y + 1.4, top - 0.05), (mast_y, top + 0.3)]
        assembly.add(extrude_profile(flag, "x", -0.11, 0.11), PALETTE["red"])
        assembly.features.append("a flag")
    assembly.features += ["two sails" if has_jib else "a white sail", "a mast"]
    return assembly


def _build_tug(rng: np.random.Generator) -> Assembly:
    assembly, color, accent = sample_livery(rng, ["tugboat", "boat", "tug", "steamboat"])
    hull = Hull(rng.uniform(1.9, 2.3), rng.uniform(1.7, 2.1), rng.uniform(3.2, 4.0), rng.uniform(0.6, 0.75))
    deck, x, front = _add_hull(assembly, hull, color, accent, 0.3), hull.half_width - 0.9, rng.uniform(2.5, 3.0)
    has_bridge, roof_color = rng.random() < 0.6, accent if accent != WHITE else color
    length, height = (4.4, 1.4) if has_bridge else (2.5, 2.0)
    _add_cabin(assembly, x, (front, front + length), (deck, deck + height), roof_color)
    if has_bridge:
        _add_cabin(assembly, x - 0.2, (front + 0.3, front + 2.4), (deck + 1.6, deck + 2.8), roof_color)
    funnel_color = choose(rng, (color, PALETTE["yellow"]))
    _add_funnel(assembly, front + 3.6, (deck, deck + rng.uniform(3.2, 3.9)), 0.52, funnel_color)
    assembly.add(make_rod((0, 8.7, deck - 0.1), (0, 8.7, deck + 0.7), 0.25, 0.33), TRIM)
    if rng.random() < 0.6:
        for y in (3.9, 5.3, 6.7):
            start, end = ((hull.half_width + offset, y, hull.height - 0.55) for offset in (-0.26, 0.3))
            assembly.add(make_rod(start, end, 0.48, segments=20), TIRE, mirror=True)
            assembly.subtract(make_rod(np.add(end, (-0.16, 0, 0)), np.add(end, (1, 0, 0)), 0.25), TRIM, mirror=True)
        assembly.features.append("tires on the sides")
    assembly.features += [choose(rng, ("a funnel", "a smokestack")), "a cabin"]
    return assembly


def _build_ship(rng: np.random.Generator) -> Assembly:
    is_cargo = rng.random() < 0.65
    nouns = ["cargo ship", "container ship", "freighter"] if is_cargo else ["ferry", "passenger ship", "cruise ship"]
    assembly, color, accent = sample_livery(rng, [nouns[0], "ship", *nouns[1:], "boat"])
    hull = Hull(rng.uniform(1.35, 1.6), rng.uniform(1.4, 1.7), rng.uniform(2.4, 3.0), 0.85)
    deck, x = _add_hull(assembly, hull, color, accent, 0.17), hull.half_width - 0.48
    if is_cargo:
        _add_cabin(assembly, x, (7.4, 9.3), (deck, deck + 2.2), WHITE)
        _add_funnel(assembly, 8.6, (deck + 2.2, deck + 3.2), 0.36, color)
        for y in (2.2, 3.85, 5.5):
            for level in range(rng.integers(1, 3)):
                z, name = deck + 0.68 * level, choose(rng, ("red", "blue", "orange", "green", "yellow", "teal"))
                container = make_rounded_box((0.1, y, z - 0.04), (x + 0.05, y + 1.42, z + 0.7), 0.06, 4)
                assembly.add(container, PALETTE[name], mirror=True)
        assembly.features += ["containers", "a funnel"]
    else:
        _add_cabin(assembly, x, (2.3, 9.0), (deck, deck + 1.0), WHITE)
        _add_cabin(assembly, x - 0.15, (3.1, 8.0), (deck + 1.2, deck + 2.0), WHITE)
        funnels = choose(rng, ((6.3,), (4.8, 6.6)))
        for y in funnels:
            _add_funnel(assembly, y, (deck + 2.2, deck + 3.3), 0.42, accent if accent != WHITE else color)
        assembly.features += ["two decks", "a funnel" if len(funnels) == 1 else "two funnels"]
    assembly.adjectives.append("large")
    return assembly


def generate_boat(rng: np.random.Generator) -> Assembly:
    return choose(rng, (_build_rowing_boat, _build_motorboat, _build_sailboat, _build_tug, _build_ship))(rng)
