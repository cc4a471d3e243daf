"""Wardrobes, bookshelves, chests of drawers, sideboards, nightstands, TV stands and cupboards."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from procedural.assembly import Assembly
from procedural.colors import PALETTE, Color, sample_color
from procedural.furniture_parts import (
    HARD_WEIGHTS,
    ColorScheme,
    Legs,
    add_feature,
    add_legs,
    add_size_adjective,
    format_count,
    make_centered_box,
    sample_scheme,
    scale_color,  # fmt: skip
)
from procedural.geometry import extrude_profile, make_box, make_rod
from procedural.sampling import choose

Rectangle = tuple[float, float, float, float]  # left, bottom, right, top
Section = tuple[str, int, float]  # "doors", "drawers" or "open"; row count; relative height
Layout = list[list[Section]]  # columns from left to right, each from bottom to top
BOOK_COLOR_NAMES = ("red", "blue", "green", "yellow", "teal", "beige", "orange")
LIGHT_HANDLE_COLORS = (PALETTE["metal"], (0.85, 0.68, 0.3))
DARK_HANDLE_COLORS = (PALETTE["black"], (0.3, 0.2, 0.13))


@dataclass(frozen=True)
class FrontStyle:
    """The appearance of doors and drawers on the plane at `y`. `unit` scales their details."""

    unit: float
    y: float
    color: Color
    handle: str
    handle_color: Color
    is_paneled: bool

    @property
    def face_y(self) -> float:
        return self.y - 0.017 * self.unit


def sample_front_style(rng: np.random.Generator, unit: float, y: float, color: Color, color_name: str) -> FrontStyle:
    is_dark = color_name in ("black", "brown", "blue", "purple", "green", "teal", "red")
    handle_color = choose(rng, LIGHT_HANDLE_COLORS if is_dark else DARK_HANDLE_COLORS)
    return FrontStyle(max(unit, 0.8), y, color, choose(rng, ("knobs", "handles")), handle_color, rng.random() < 0.7)


def _split_rectangle(area: Rectangle, row_count: int, column_count: int, gap: float) -> Iterator[Rectangle]:
    """Yield cells with `gap` between them and around them."""
    xs = np.linspace(area[0], area[2] - gap, column_count + 1)
    zs = np.linspace(area[1], area[3] - gap, row_count + 1)
    for left, right in itertools.pairwise(xs):
        for bottom, top in itertools.pairwise(zs):
            yield left + gap, bottom + gap, right, top


def _add_handle(assembly: Assembly, style: FrontStyle, x: float, z: float, half_size: tuple[float, float]) -> None:
    """`half_size` is the half-extent of a bar handle in X and Z."""
    tip = style.face_y - 0.024 * style.unit
    if style.handle == "knobs":
        handle = make_rod((x, style.y, z), (x, tip, z), 0.013 * style.unit, 0.019 * style.unit)
    else:
        half_x, half_z = np.maximum(half_size, 0.0115 * style.unit)
        handle = make_box((x - half_x, tip, z - half_z), (x + half_x, style.y, z + half_z))
    assembly.add(handle, style.handle_color)


def add_drawers(assembly: Assembly, style: FrontStyle, area: Rectangle, row_count: int, column_count: int = 1) -> None:
    for left, bottom, right, top in _split_rectangle(area, row_count, column_count, 0.022 * style.unit):
        assembly.add(make_box((left, style.face_y, bottom), (right, style.y + 0.005, top)), style.color)
        for fraction in (0.25, 0.75) if right - left > 0.62 else (0.5,):
            half_size = (min(0.2 * (right - left), 0.085), 0)
            _add_handle(assembly, style, left + fraction * (right - left), (bottom + top) / 2, half_size)


def _add_doors(assembly: Assembly, style: FrontStyle, area: Rectangle, count: int) -> None:
    border = 0.052 * style.unit
    for left, bottom, right, top in _split_rectangle(area, 1, count, 0.022 * style.unit):
        door = make_box((left, style.face_y, bottom), (right, style.y + 0.005, top))
        if style.is_paneled and min(right - left, top - bottom) > 3.2 * border:
            for x0, z0, x1, z1 in _split_rectangle((left, bottom, right, top), 1 + int(top - bottom > 1.2), 1, border):
                door -= make_box((x0, style.face_y - 1, z0), (x1, style.y + 1, z1))
        assembly.add(door, style.color)
        is_hinged_left = (left + right) / 2 < ((area[0] + area[2]) / 2 if count == 2 else 1e-6)
        x = right - border / 2 if is_hinged_left else left + border / 2
        _add_handle(assembly, style, x, (bottom + top) / 2, (0, min(0.17 * (top - bottom), 0.13)))


def _add_books(assembly: Assembly, rng: np.random.Generator, cell: Rectangle, style: FrontStyle) -> None:
    """Stand a row of books against one side of `cell`."""
    left, bottom, right, top = cell
    thickness = 0.044 * style.unit
    count = min(int((right - left) / thickness * rng.uniform(0.5, 0.8)), 6)
    start = choose(rng, (left - 0.002, right + 0.002 - count * thickness))
    heights = np.minimum(top - bottom - 0.03 * style.unit, 0.3) * np.array([1, 1, 0.8, 0.8, 1, 1])
    for index, name in enumerate(rng.permutation(BOOK_COLOR_NAMES)[:count]):
        x, rear = start + index * thickness, -style.y - 0.015 * style.unit
        lower = (x - 0.001, style.y + 0.025 * style.unit, bottom - 0.005)
        assembly.add(make_box(lower, (x + thickness, rear, bottom + heights[index])), PALETTE[name])


def _sample_wardrobe(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    doors: list[Section] = [("doors", 1, 4)]
    column = [*choose(rng, ([], [("drawers", 1, 0.7)], [("drawers", 2, 1.4)])), *doors]
    if len(column) == 1 and rng.random() < 0.4:
        column.append(("doors", 1, 1.1))
    side = [("drawers", 3, 1), choose(rng, (("open", 3, 1.3), ("doors", 1, 1.3)))]
    layout = choose(rng, ([column], [column] * 3, [doors, side], [doors, side, doors]), (5, 1, 1.5, 1))
    width = rng.uniform(0.9, 1.2) + 0.2 * (len(layout) - 1)
    return ["wardrobe", "cabinet", "closet", "cupboard"], rng.uniform((width, 0.5, 1.7), (width, 0.62, 2)), layout


def _sample_bookshelf(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    row_count, column_count = int(rng.integers(2, 6)), choose(rng, (1, 2, 3), (3, 2, 1))
    base = choose(rng, ([], [("doors", 1, 1.6)], [("drawers", 1, 0.8)]), (4, row_count > 3, row_count > 2))
    column = [*base, ("open", row_count - len(base), row_count - len(base))]
    width = rng.uniform(0.65, 0.95) if column_count == 1 else column_count * rng.uniform(0.4, 0.52)
    size = np.array([width, rng.uniform(0.3, 0.4), row_count * rng.uniform(0.33, 0.39)])
    return ["bookshelf", "bookcase", "shelving unit", "shelf", "cabinet"], size, [column] * column_count


def _sample_dresser(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    column_count = choose(rng, (1, 1, 2))
    row_count = int(rng.integers(3, 7 - column_count))
    width = rng.uniform(0.55, 1.0) if column_count == 1 else rng.uniform(1.1, 1.45)
    size = np.array([width, rng.uniform(0.42, 0.52), row_count * rng.uniform(0.2, 0.25)])
    return ["dresser", "chest of drawers", "cabinet", "drawer unit"], size, [[("drawers", row_count, 1)]] * column_count


def _sample_sideboard(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    door, drawers, combined = [("doors", 1, 1.0)], [("drawers", 3, 1.0)], [("doors", 1, 2.4), ("drawers", 1, 1)]
    side, center = choose(rng, (door, combined)), choose(rng, (drawers, [("open", 2, 1.0)], combined))
    layout = choose(rng, ([side, center, side], [side, side], [side, drawers]), (4, 1, 1))
    width = 0.35 + len(layout) * rng.uniform(0.33, 0.44)
    return ["sideboard", "cabinet", "buffet", "cupboard"], rng.uniform((width, 0.4, 0.6), (width, 0.5, 0.8)), layout


def _sample_nightstand(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    lower = choose(rng, (("open", 1, 1.4), ("drawers", 1, 1), ("drawers", 2, 2), ("doors", 1, 2)))
    upper = choose(rng, (("drawers", 1, 1), ("open", 1, 1)), (3, lower[0] != "open"))
    size = rng.uniform((0.42, 0.36, 0.38), (0.56, 0.44, 0.55))
    return ["nightstand", "bedside table", "cabinet", "bedside cabinet"], size, [[lower, upper]]


def _sample_tv_stand(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    side = choose(rng, ([("doors", 1, 1.0)], [("drawers", 2, 1.0)], [("drawers", 1, 1.0), ("open", 1, 1.0)]))
    center = choose(rng, ([("open", 2, 1.0)], [("drawers", 1, 1.0), ("open", 1, 1.0)]))
    size = rng.uniform((1.2, 0.38, 0.38), (1.65, 0.46, 0.5))
    return ["TV stand", "TV cabinet", "cabinet", "media console"], size, [side, center, side]


def _sample_cupboard(rng: np.random.Generator) -> tuple[list[str], np.ndarray, Layout]:
    top = choose(rng, ([], [("open", 2, 3.2)], [("open", 1, 1.6), ("doors", 1, 2.2)]), (3, 2, 1))
    column = [("doors", 1, 2.8), *choose(rng, ([], [("drawers", 1, 0.9)])), *top]
    height = 0.08 + sum(section[2] for section in column) * rng.uniform(0.21, 0.25)
    size = np.array([rng.uniform(0.72, 1.05), rng.uniform(0.38, 0.5), height])
    return ["cabinet", "cupboard", "kitchen cabinet", "storage cabinet"], size, [column]


def _get_sections(layout: Layout, area: Rectangle, gap: float) -> Iterator[tuple[str, int, Rectangle]]:
    """Yield the kind, row count and area of each section. Adjacent areas overlap by `gap`."""
    xs = np.linspace(area[0], area[2] - gap, len(layout) + 1)
    for column, left, right in zip(layout, xs, xs[1:], strict=False):
        levels = np.cumsum([0, *(section[2] for section in column)])
        zs = area[1] + levels / levels[-1] * (area[3] - gap - area[1])
        for (kind, row_count, _), bottom, top in zip(column, zs, zs[1:], strict=False):
            yield kind, row_count, (left, bottom, right + gap, top + gap)


def _add_sections(
    assembly: Assembly, rng: np.random.Generator, layout: Layout, area: Rectangle, style: FrontStyle, interior: Color
) -> None:
    unit, counts = style.unit, Counter[str]()
    sections = list(_get_sections(layout, area, 0.022 * unit))
    cells: list = []
    for kind, row_count, section in sections:
        if kind == "open":
            margins = 0.003 * unit * np.array([-1, -1, 1, 1])
            cells += _split_rectangle(tuple(section + margins), row_count, 1, 0.028 * unit)
    for left, bottom, right, top in cells:
        assembly.subtract(make_box((left, style.y - 1, bottom), (right, -style.y - 0.03 * unit, top)), interior)
    for kind, row_count, section in sections:
        if kind == "drawers":
            add_drawers(assembly, style, section, row_count)
            counts["drawer"] += row_count
        elif kind == "doors":
            door_count = 1 + int(section[2] - section[0] > 0.68)
            _add_doors(assembly, style, section, door_count)
            counts["door"] += door_count
    for noun, count in counts.items():
        add_feature(assembly, rng, *[format_count(count, noun)] * 2, *[f"{noun}s"] * (count > 1))
    if counts.total() > 1:
        assembly.features.append(style.handle)
    if cells:
        wordings = (format_count(len(cells), "shelf" if len(layout) == 1 else "compartment"), "open shelves")
        add_feature(assembly, rng, *(wordings if len(cells) > 1 else ("an open shelf",)))
    if assembly.nouns[0] == "bookshelf" and rng.random() < 0.6:
        for index in rng.permutation(len(cells))[: min(7, 1 + 2 * len(cells) // 3)]:
            _add_books(assembly, rng, cells[index], style)
        assembly.features.append("books")


def _add_base(assembly: Assembly, rng: np.random.Generator, size: np.ndarray, scheme: ColorScheme) -> float:
    """Return the height of the base."""
    x, y, unit = size[0] / 2, size[1] / 2, size.max()
    style = choose(rng, ("plinth", "square", "tapered", "splayed", "round"), (1.5 + 2 * (size[2] > 1.2), 1, 1, 2, 0.5))
    if style == "plinth":
        margin = 0.02 * unit * choose(rng, (-1, 1))
        assembly.add(make_centered_box(x + margin, y + margin, 0, 0.05 * unit + 0.002), scheme.main)
        add_feature(assembly, rng, "a plinth", "no legs")
        return 0.05 * unit
    height = rng.uniform(0.08, 0.13) if size[2] > 1.2 else rng.uniform(0.09, 0.2)
    radius = 0.012 + 0.017 * unit
    inset = radius + (0.035 if style == "splayed" else 0.012)
    add_legs(assembly, rng, Legs(style, x - inset, y - inset, height + 0.005, radius), scheme)
    return height


def _add_crown(assembly: Assembly, rng: np.random.Generator, size: np.ndarray, z: float, color: Color) -> None:
    x, y, unit = size[0] / 2, size[1] / 2, size.max()
    style = choose(rng, ("none", "board", "cornice", "arch"), (2, 3, 2 * (size[2] > 1.2), size[2] > 1.5))
    overhang = 0.022 * unit
    if style == "cornice":
        upper = make_centered_box(x + 1.4 * overhang, y + 1.4 * overhang, z + 0.03 * unit, z + 0.05 * unit)
        assembly.add((make_centered_box(x, y, z - 0.004, z) + upper).hull(), color)
        assembly.features.append("a cornice")
    elif style != "none":
        assembly.add(make_centered_box(x + overhang, y + overhang, z - 0.002, z + 0.03 * unit), color)
    if style == "arch":
        curve = [(u * x, z + 0.02 * unit + 0.2 * x * (1 - u**2)) for u in np.linspace(-1, 1, 17)]
        assembly.add(extrude_profile(curve, "y", -y, y), color)
        add_feature(assembly, rng, "an arched top", "a curved top")


def generate_cabinet(rng: np.random.Generator) -> Assembly:
    weights = {
        _sample_wardrobe: 18, _sample_bookshelf: 20, _sample_dresser: 17, _sample_sideboard: 12,
        _sample_nightstand: 11, _sample_tv_stand: 8, _sample_cupboard: 14,
    }  # fmt: skip
    nouns, size, layout = choose(rng, list(weights), list(weights.values()))(rng)
    scheme, unit = sample_scheme(rng, HARD_WEIGHTS, 0.45), size.max()
    assembly, (x, y), front_color = Assembly(nouns, scheme.name), size[:2] / 2, scale_color(scheme.main, 1.1)
    bottom = _add_base(assembly, rng, size, scheme)
    assembly.add(make_centered_box(x, y, bottom, bottom + size[2]), scheme.main)
    _add_crown(assembly, rng, size, bottom + size[2], scheme.frame if scheme.frame_name == "wooden" else scheme.main)
    front_name = scheme.name
    if scheme.name in ("wooden", "white", "black", "gray") and rng.random() < 0.25:
        front_name, front_color = sample_color(rng, ["white" if scheme.name in ("wooden", "gray") else "wooden"])
    style, margin = sample_front_style(rng, unit, -y, front_color, front_name), 0.008 * unit
    area = (margin - x, bottom + margin, x - margin, bottom + size[2] - margin)
    _add_sections(assembly, rng, layout, area, style, scale_color(scheme.main, 0.85))
    add_size_adjective(assembly, size[2], (0.56, 1.4), ("small" if size[0] < 0.7 else "low", "tall"))
    add_size_adjective(assembly, size[0] / size[2], (0.52, 1.5), ("narrow", "wide"))
    return assembly
