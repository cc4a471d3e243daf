"""Houses, barns, shops, blocks, churches and towers, all solid inside."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from manifold3d import CrossSection, JoinType, Manifold

from procedural.assembly import Assembly
from procedural.colors import PALETTE, Color, sample_color
from procedural.geometry import (
    Points,
    Vector,
    extrude_profile,
    make_block,
    make_box,
    make_column,
    make_disc,
    make_panel,
    make_rod,
)
from procedural.sampling import choose

FLOOR_HEIGHT = 3.0
STONE: Color = (0.62, 0.61, 0.59)
BRICK: Color = (0.58, 0.30, 0.22)
WINDOW_COLORS = ((0.15, 0.25, 0.37), (0.20, 0.36, 0.52), (0.14, 0.19, 0.26))
ROOF_COLORS = ((0.66, 0.24, 0.17), (0.26, 0.28, 0.33), (0.40, 0.26, 0.19), (0.22, 0.32, 0.43), (0.76, 0.38, 0.21))
WALL_NAMES = (*(name for name in PALETTE if name != "metal"), "white", "white", "beige", "beige", "yellow", "red")
FLOOR_FEATURES = ("one floor", *(f"{number} floors" for number in ("two", "three", "four", "five", "six")))


class Facade(NamedTuple):
    """A wall from `start` to `end`, counterclockwise around the footprint."""

    start: Vector
    end: Vector

    @property
    def width(self) -> float:
        return float(np.linalg.norm(np.subtract(self.end, self.start)))

    def transform_solid(self, solid: Manifold, x: float = 0, z: float = 0) -> Manifold:
        """Move `solid` from the frame where the wall is centered on the origin and faces -Y."""
        delta_x, delta_y = np.subtract(self.end, self.start)
        solid = solid.translate((x, 0, z)).rotate((0, 0, np.degrees(np.arctan2(delta_y, delta_x))))
        return solid.translate((*np.add(self.start, self.end) / 2, 0))


def _list_corners(x: float, y: float, center_y: float = 0) -> list[Vector]:
    return [(-x, center_y - y), (x, center_y - y), (x, center_y + y), (-x, center_y + y)]


class Builder:
    """The assembly of one building, and the style that its parts share."""

    def __init__(self, rng: np.random.Generator, nouns: list[str], size: float, usual: Sequence[str] = ()) -> None:
        """`size` estimates the longest side. `usual` names the more frequent wall colors."""
        color_name, color = sample_color(rng, (*WALL_NAMES, *list(usual) * 8))
        self.wall_color = tuple(np.add(color, rng.uniform(0.04, 0.2) * np.subtract((0.95, 0.92, 0.86), color)))
        self.assembly, self.unit = Assembly(nouns, color_name), 0.02 * size
        contrast = [np.linalg.norm(np.subtract(color, self.wall_color)) ** 3 for color in ROOF_COLORS]
        self.roof_color = choose(rng, ROOF_COLORS, contrast)
        self.trim_color = (0.45, 0.36, 0.30) if color_name == "white" else PALETTE["white"]
        self.glass = (0.55, 0.74, 0.86) if color_name in ("black", "blue") else choose(rng, WINDOW_COLORS)
        self.door_color = PALETTE["wooden" if color_name in ("brown", "black", "red", "purple") else "brown"]
        self.window_style = choose(rng, ("frame", "sill", "plain"), (3, 2, 1))
        self.window_size, self.is_arched = (rng.uniform(1.15, 1.5), rng.uniform(1.35, 1.6)), False

    def add_walls(self, corners: Points, height: float) -> list[Facade]:
        self.assembly.add(extrude_profile(corners, "z", 0.02, height), self.wall_color)
        self.assembly.add(CrossSection([corners]).offset(0.7 * self.unit, JoinType.Miter).extrude(0.45), STONE)
        return [facade for facade in map(Facade, corners, np.roll(np.array(corners), -1, axis=0)) if facade.width > 2]

    def add_openings(
        self, slots: Sequence[tuple[Facade, float, float]], size: Vector, color: Color, style: str
    ) -> None:
        """Cut an opening of `size` at each (facade, x, z) of `slots`."""
        (width, height), unit = size, self.unit
        trim = {
            "frame": make_panel(width + 2 * unit, height + 2 * unit, 0.5 * unit, self.is_arched),
            "sill": make_block(width / 2 + 0.5 * unit, 0.9 * unit, 0, 1.05 * unit),
        }.get(style)
        for facade, x, z in slots if trim else ():
            self.assembly.add(facade.transform_solid(trim, x, z - unit), self.trim_color)
        cutter = make_panel(width, height, unit, self.is_arched)
        for facade, x, z in slots:
            self.assembly.subtract(facade.transform_solid(cutter, x, z), color)

    def add_windows(self, facades: Sequence[Facade], floors: range, door_width: float = 0, bay: float = 2.6) -> None:
        """Add a window grid. `door_width` is left free at the ground floor center of the first facade."""
        slots = []
        for facade in facades:
            count = int(np.clip(facade.width // bay, 1, 5))
            for x in (np.arange(count) - (count - 1) / 2) * (facade.width - self.unit) / count:
                is_blocked = door_width and facade is facades[0] and abs(x) < (door_width + self.window_size[0]) / 2
                slots += [(facade, x, FLOOR_HEIGHT * floor + 1.15) for floor in floors if floor or not is_blocked]
        self.add_openings(slots, self.window_size, self.glass, self.window_style)

    def add_door(self, facade: Facade, width: float = 1.3, height: float = 2.2) -> None:
        style = "frame" if self.window_style == "frame" else "plain"
        self.add_openings([(facade, 0, 0.5)], (width, height), self.door_color, style)
        for depth, top in ((0.7, 0.48), (1.15, 0.24)):
            self.assembly.add(facade.transform_solid(make_block(width / 2 + 0.4, depth, 0, top)), STONE)

    def add_roof(self, kind: str, x: float, y: float, rise: float, origin: Vector, rotation: int = 0) -> None:
        """Cover the half-extents `x` and `y` around `origin`. The ridge is along Y before `rotation` in degrees."""
        unit, eave = self.unit, 2.2 * self.unit
        if kind == "flat":
            rim = make_block(x + unit, y + unit, -0.1, 2.4 * unit) - make_block(x - unit, y - unit, 0.5 * unit, 9)
            parts = [(rim, self.trim_color), (make_block(x, y, 0, 1.1 * unit), ROOF_COLORS[1])]
        elif kind in ("hip", "pyramid"):
            ridge = max(y - 0.85 * x, 0) if kind == "hip" else 0
            points = [(*corner, height) for corner in _list_corners(x + eave, y + eave) for height in (-0.05, unit)]
            parts = [(Manifold.hull_points([*points, (0, ridge, rise), (0, -ridge, rise)]), self.roof_color)]
        else:
            knee = [(0.62 * x, 0.68 * rise)] if kind == "gambrel" else []
            half = [(x + 0.8 * eave, -0.8 * eave * min(rise / x, 1)), *knee]
            line = np.array([*half, (0, rise), *np.multiply(half[::-1], (-1, 1))])
            cover = extrude_profile([*line, *(line[::-1] * (1.03, 1) + (0, 1.7 * unit))], "y", -y - eave, y + eave)
            gable = [(x, -0.1), (x, unit), *np.add(line[1:-1], (0, unit)), (-x, unit), (-x, -0.1)]
            parts = [(extrude_profile(gable, "y", -y, y), self.wall_color), (cover, self.roof_color)]
        for solid, color in parts:
            self.assembly.add(solid.rotate((0, 0, rotation)).translate(origin), color)

    def add_chimney(self, x: float, y: float, bottom: float, top: float) -> None:
        self.assembly.add(make_block(0.45, 0.45, bottom, top).translate((x, y, 0)), BRICK)
        self.assembly.add(make_block(0.6, 0.6, top - 0.1, top + self.unit).translate((x, y, 0)), STONE)
        self.assembly.features.append("a chimney")

    def add_porch(self, facade: Facade, half_width: float) -> None:
        cover = extrude_profile([(0.1, 2.95), (-2.1, 2.8), (-2.1, 3.05), (0.1, 3.7)], "x", -half_width, half_width)
        deck = make_block(half_width, 1.95, 0, 0.49) + make_block(1, 2.45, 0, 0.25)
        post = make_block(0.15, 0.15, 0.2, 3).translate((half_width - 0.3, -1.65, 0))
        for solid, color in ((cover, self.roof_color), (deck, STONE), (post, self.trim_color)):
            self.assembly.add(facade.transform_solid(solid), color, mirror=solid is post)
        self.assembly.features.append("a porch")

    def add_balcony(self, facade: Facade, half_width: float, x: float, floor: int) -> None:
        balcony = make_box((-half_width, -0.9 - self.unit, 0), (half_width, 0.1, 1.05))
        balcony -= make_block(half_width - self.unit, 0.9, self.unit, 2)
        self.assembly.add(facade.transform_solid(balcony, x, FLOOR_HEIGHT * floor + 0.05), self.trim_color)


def _build_house(rng: np.random.Generator) -> Builder:
    floor_count, x, y = int(rng.integers(1, 3)), rng.uniform(3.95, 5.0), rng.uniform(2.8, 4.0)
    builder = Builder(rng, ["house", "home", *(["cottage", "cabin"] if floor_count == 1 else ["family house"])], 11)
    height, features = FLOOR_HEIGHT * floor_count + 0.5, builder.assembly.features
    facades = builder.add_walls(_list_corners(x, y), height)
    builder.add_windows(facades, range(floor_count), 1.6)
    builder.add_door(facades[0])
    roof, rotation = choose(
        rng, (("gable", 90), ("gable", 0), ("hip", 90), ("pyramid", 90), ("flat", 0)), (4, 3, 3, 1, 1)
    )
    span, length = (y, x) if rotation else (x, y)
    rise = span * rng.uniform(0.6, 1.0 if rotation else 0.8)
    builder.add_roof(roof, span, length, rise, (0, 0, height), rotation)
    if (roof, rotation) == ("gable", 0):
        builder.add_openings([(facades[0], 0, height + 0.3)], (1.0, 1.0), builder.glass, builder.window_style)
    elif roof == "gable" and rise > 2.7 and rng.random() < 0.7:
        builder.assembly.add(make_box((-1, 0.3 - y, height), (1, -0.3, height + 1.9)), builder.wall_color)
        builder.add_roof("gable", 1, y / 2 - 0.3, 0.6, (0, -y / 2, height + 1.9))
        builder.assembly.subtract(make_box((-0.55, -y, height + 1), (0.55, 0.52 - y, height + 1.85)), builder.glass)
        features.append("a dormer")
    if roof != "flat" and rng.random() < 0.6:
        builder.add_chimney(choose(rng, (-0.55, 0.55)) * x, 0.25 * y, height - 0.2, height + rise + 0.5)
    if rng.random() < 0.45:
        builder.add_porch(facades[0], choose(rng, (1.6, x - 0.1)))
    elif floor_count == 2 and rng.random() < 0.5:
        builder.add_balcony(facades[0], 1.5, 0, 1)
        features.append("a balcony")
    features += [f"a {roof} roof", FLOOR_FEATURES[floor_count - 1]]
    builder.assembly.adjectives.append("small" if floor_count == 1 else "two-story")
    return builder


def _build_l_shaped_house(rng: np.random.Generator) -> Builder:
    builder = Builder(rng, ["house", "home", "villa", "farmhouse"], 14)
    floor_count, y, wing = int(rng.integers(1, 3)), rng.uniform(2.7, 3.3), rng.uniform(2.0, 2.6)
    x, front = wing + rng.uniform(4.2, 4.5), -y - rng.uniform(2.8, 4.0)
    height, inner = FLOOR_HEIGHT * floor_count + 0.5, x - 2 * wing - 0.7
    corners = [(-x, -y), (inner, -y), (inner, front), (x - 0.7, front), (x - 0.7, -y), (x, -y), (x, y), (-x, y)]
    facades = builder.add_walls(corners, height)
    builder.add_windows(facades, range(floor_count), 1.6, bay=2.5)
    builder.add_door(facades[0], 1.2)
    roof, pitch = choose(rng, ("gable", "hip"), (2, 1)), rng.uniform(0.7, 0.95)
    builder.add_roof(roof, y, x, pitch * y, (0, 0, height), 90)
    builder.add_roof(roof, wing, -front / 2 - 0.3, pitch * wing, (inner + wing, front / 2 - 0.3, height))
    if rng.random() < 0.6:
        builder.add_chimney(-0.45 * x, 0.6, height - 0.2, height + pitch * y + 0.7)
    builder.assembly.adjectives += ["L-shaped", "large"]
    builder.assembly.features += [f"a {roof} roof", FLOOR_FEATURES[floor_count - 1]]
    return builder


def _build_barn(rng: np.random.Generator) -> Builder:
    builder = Builder(rng, ["barn", "farm building", "stable", "building"], 12, ["red", "red", "wooden"])
    x, y, height, roof = rng.uniform(3.4, 4.3), rng.uniform(4.2, 5.6), rng.uniform(3.8, 4.6), "gambrel"
    facades = builder.add_walls(_list_corners(x, y), height)
    builder.window_style = "frame"
    builder.add_roof(roof, x, y, x * rng.uniform(0.8, 1.0), (0, 0, height))
    builder.add_windows(facades[1:], range(1), bay=3.2)
    builder.add_door(facades[0], x * rng.uniform(0.8, 1.0), height - 1.2)
    builder.add_openings([(facades[0], 0, height + 0.5)], (1.3, 1.3), builder.glass, "frame")
    if rng.random() < 0.4:
        builder.assembly.add(make_disc(1.7, 0, 2 * height).translate((-x - 1.2, y + 0.5, 0)), STONE)
        builder.assembly.add(Manifold.sphere(1.8, 24).translate((-x - 1.2, y + 0.5, 2 * height)), PALETTE["metal"])
        builder.assembly.features.append("a silo")
    builder.assembly.features += ["a big door", f"a {roof} roof"]
    return builder


def _build_shop(rng: np.random.Generator) -> Builder:
    builder = Builder(rng, ["shop", "store", "storefront", "building", "cafe"], 10)
    floor_count, x, y = int(rng.integers(1, 4)), rng.uniform(3.9, 4.8), rng.uniform(2.8, 3.8)
    height, accent = FLOOR_HEIGHT * floor_count + (1.9 if floor_count == 1 else 0.6), builder.roof_color
    facades = builder.add_walls(_list_corners(x, y), height)
    builder.add_windows(facades, range(floor_count), 2 * x)
    displays = [(facades[0], sign * (x + 0.8) / 2, 0.9) for sign in (-1, 1)]
    builder.add_openings(displays, (x - 2, 1.6), builder.glass, "frame")
    builder.add_door(facades[0], 1.3, 2.0)
    edges = np.linspace(0.2 - x, x - 0.2, choose(rng, (8, 10)))
    for index, (start, end) in enumerate(pairwise(edges)):
        grow = 0.03 * (index % 2)
        profile = [(0.1, 3.7 + grow), (-1.3 - grow, 3.0 + grow), (-1.3 - grow, 2.65 - grow), (0.1, 3.1 - grow)]
        stripe = extrude_profile(profile, "x", start - grow, end + grow)
        builder.assembly.add(facades[0].transform_solid(stripe), PALETTE["white"] if index % 2 else accent)
    if floor_count == 1:
        builder.assembly.add(facades[0].transform_solid(make_block(0.55 * x, 0.35, 3.85, 4.65)), accent)
    builder.add_roof("flat", x, y, 0, (0, 0, height))
    builder.assembly.features += ["a striped awning", "a flat roof", "a sign" if floor_count == 1 else "large windows"]
    return builder


def _build_block(rng: np.random.Generator) -> Builder:
    is_office = rng.random() < 0.45
    floor_count = int(rng.integers(5, 7) if is_office else rng.integers(3, 6))
    column_count, bay = int(choose(rng, (2, 3) if is_office else (3, 4, 5))), 2.9
    x, y, height = column_count * bay / 2 + 0.1, rng.uniform(3.0, 4.9), FLOOR_HEIGHT * floor_count + 0.6
    nouns = ["office building", "office tower", "skyscraper"] if is_office else ["apartment building", "apartments"]
    builder = Builder(rng, [*nouns, "building"], max(height + 2, 2 * x + 1))
    builder.window_size = (2.1, 1.8) if is_office else (rng.uniform(1.4, 1.8), 1.6)
    builder.window_style = "plain" if is_office else choose(rng, ("sill", "plain"))
    facades, features = builder.add_walls(_list_corners(x, y), height), builder.assembly.features
    builder.add_windows(facades, range(floor_count), 2.2, bay)
    builder.add_door(facades[0], 2.0)
    if not is_office and rng.random() < 0.6:
        for floor, sign in product(range(1, floor_count), (-1, 1)):
            builder.add_balcony(facades[0], 1.3, sign * (x - builder.unit / 2) * (1 - 1 / column_count), floor)
        features.append("balconies")
    else:
        for z in FLOOR_HEIGHT * np.arange(1, choose(rng, (2, floor_count))) + 0.2:
            band = make_block(x + 0.6 * builder.unit, y + 0.6 * builder.unit, z, z + builder.unit)
            builder.assembly.add(band, builder.trim_color)
    roof = "flat" if is_office or rng.random() < 0.65 else "hip"
    builder.add_roof(roof, y, x, 0.65 * y, (0, 0, height), 90)
    if roof == "flat" and rng.random() < 0.7:
        builder.assembly.add(make_block(0.4 * x, 0.45 * y, height, height + 2), builder.wall_color)
        builder.assembly.add(make_block(0.4 * x + 0.2, 0.45 * y + 0.2, height + 1.9, height + 2.4), builder.trim_color)
        if is_office and rng.random() < 0.6:
            builder.assembly.add(make_rod((0, 0, height + 2), (0, 0, height + 5.5), 0.45, 0.25), PALETTE["metal"])
            features.append("an antenna")
    features += [f"a {roof} roof", FLOOR_FEATURES[floor_count - 1], "many windows"]
    builder.assembly.adjectives += ["tall", "modern"] if is_office else []
    return builder


def _build_church(rng: np.random.Generator) -> Builder:
    builder = Builder(rng, ["church", "chapel", "building"], 16, ["white", "beige"])
    x, y, tower, top = rng.uniform(3.0, 3.9), rng.uniform(4.5, 6.0), rng.uniform(1.6, 2.0), rng.uniform(10, 11.5)
    builder.is_arched, builder.window_size, spire = True, (1.2, 2.5), rng.uniform(3, 5)
    builder.add_windows(builder.add_walls(_list_corners(x, y), 4.8)[1:], range(1), bay=2.9)
    builder.add_roof("gable", x, y, x * rng.uniform(0.75, 0.9), (0, 0, 4.8))
    facades = builder.add_walls(_list_corners(tower, tower, -y - 0.6), top)
    slots = [(facades[0], 0, 4.6), *((facade, 0, top - 2.5) for facade in facades)]
    builder.add_openings(slots, (1.2, 1.9), builder.glass, builder.window_style)
    builder.add_door(facades[0], 1.7, 2.9)
    builder.add_roof("pyramid", tower - 0.3, tower - 0.3, spire, (0, -y - 0.6, top))
    if rng.random() < 0.7:
        cross = make_block(0.19, 0.19, -1, 1.6) + make_block(0.7, 0.18, 0.65, 1.03)
        builder.assembly.add(cross.translate((0, -y - 0.6, top + spire)), PALETTE["yellow"])
        builder.assembly.features.append("a cross")
    builder.assembly.features += [choose(rng, ("a steeple", "a bell tower", "a spire")), "arched windows"]
    return builder


def _build_tower(rng: np.random.Generator) -> Builder:
    floor_count, radius = int(rng.integers(2, 5)), rng.uniform(2.2, 3.0)
    builder = Builder(rng, ["tower", "watchtower", "turret"], 3 * floor_count + 5, ["gray", "beige"])
    assembly, rim, top = builder.assembly, radius + 0.6, FLOOR_HEIGHT * floor_count + 1
    builder.is_arched, builder.window_size = True, (1.1, 1.6)
    assembly.add(make_column([(radius, 0.1), (radius, top - 0.8), (rim - 0.1, top + 0.1)]), builder.wall_color)
    assembly.add(make_disc(radius + 0.35, 0, 0.45), STONE)
    corners = _list_corners(radius - 0.05, radius - 0.05)
    facades = list(map(Facade, corners, np.roll(np.array(corners), -1, axis=0)))
    builder.add_windows(facades, range(1, floor_count), bay=9)
    builder.add_door(facades[0])
    if rng.random() < 0.55:
        apex = top + radius * rng.uniform(1.2, 1.8)
        assembly.add(make_column([(rim + 0.3, top), (rim + 0.3, top + 0.3), (0.1, apex)]), builder.roof_color)
        assembly.features.append("a pointed roof")
    else:
        assembly.add(make_disc(rim, top, top + 1.5), builder.wall_color)
        assembly.subtract(make_disc(rim - 0.6, top + 0.4, top + 2), STONE)
        for angle in range(0, 180, 45):
            assembly.subtract(make_block(0.45, 9, top + 0.8, top + 2).rotate((0, 0, angle)), builder.wall_color)
        assembly.features.append("battlements")
        assembly.nouns.append("castle tower")
    assembly.adjectives += ["round", "medieval"]
    return builder


def generate_building(rng: np.random.Generator) -> Assembly:
    kinds = (_build_house, _build_l_shaped_house, _build_barn, _build_shop, _build_block, _build_church, _build_tower)
    return choose(rng, kinds, (8, 2.5, 1.5, 2, 4, 1.5, 1.5))(rng).assembly
