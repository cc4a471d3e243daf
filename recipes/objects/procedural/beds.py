"""Single, double, four-poster and bunk beds. The headboard is at +Y."""

import itertools
from dataclasses import dataclass

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import PALETTE, Color
from procedural.furniture_parts import (
    X_AXIS,
    ColorScheme,
    Legs,
    add_back_feature,
    add_feature,
    add_legs,
    format_count,
    make_back,
    make_centered_box,
    make_outline,
    make_pillow,
    make_slab,
    make_sweep,
    round_path,
    sample_scheme,
    scale_color,  # fmt: skip
)
from procedural.geometry import Vector, extrude_profile, make_box, make_rod, make_rounded_box
from procedural.sampling import choose

BED_WEIGHTS = {"wooden": 5, "brown": 2.5, "white": 2, "blue": 2, "red": 1.5, "gray": 1.5}
STRAIGHT_BOARD_WEIGHTS = {"solid": 2, "slatted": 2, "spindle": 1.5, "ladder": 1, "cross": 0.7, "arched": 2}
BOARD_WEIGHTS = {**STRAIGHT_BOARD_WEIGHTS, "hoop": 1, "padded": 3, "sleigh": 1}
POST_RADIUS = 0.042


@dataclass(frozen=True)
class Bedding:
    half_width: float
    half_length: float
    thickness: float
    blanket_end: float | None  # the blanket's edge nearest the pillows, in Y
    pillow_count: int
    blanket_color: Color


def _add_bedding(assembly: Assembly, bedding: Bedding, z: float, has_cushions: bool = False) -> None:
    """Add a mattress, blanket and pillows on a frame whose top is at `z`."""
    x, y, top, white = bedding.half_width - 0.035, bedding.half_length, z + bedding.thickness, PALETTE["white"]
    assembly.add(make_slab(make_outline(x, y - 0.005, 0.06, 3), z - 0.06, top, 0.05), white)
    if bedding.blanket_end is not None:
        end, color = bedding.blanket_end, bedding.blanket_color
        assembly.add(make_rounded_box((-x - 0.03, -y - 0.005, z - 0.07), (x + 0.03, end, top + 0.035), 0.07), color)
        fold = make_rounded_box((-x - 0.055, end - 0.2, z - 0.05), (x + 0.055, end + 0.04, top + 0.07), 0.06)
        assembly.add(fold, tuple(0.65 * np.array(color) + 0.35))
    is_pair = bedding.pillow_count == 2
    pillow_x, half_width = (0.48 * x, 0.41 * x) if is_pair else (0, 0.7 * x)
    pillow = make_pillow((half_width, 0.2, 0.09)).rotate((16, 0, 0))
    assembly.add(pillow.translate((pillow_x, y - 0.24, top + 0.06)), scale_color(white, 1.05), mirror=is_pair)
    if has_cushions:
        cushion = make_pillow((0.18, 0.15, 0.07)).rotate((48, 0, 0))
        assembly.add(cushion.translate((0.8 * pillow_x, y - 0.46, top + 0.09)), bedding.blanket_color, mirror=is_pair)


def _make_board(rng: np.random.Generator, style: str, half_width: float, height: float) -> Manifold:
    """A headboard or footboard in the XZ plane, from z = 0."""
    x = half_width + POST_RADIUS
    if style == "padded":
        edges = np.linspace(-x, x, choose(rng, (1, 3, 4, 5)) + 1)
        board = make_centered_box(x - 0.03, 0.03, 0.02, height - 0.05)
        for left, right in itertools.pairwise(edges):
            board += make_rounded_box((left - 0.008, -0.075, 0), (right + 0.008, 0.075, height), 0.06, 8)
        return board
    if style == "arched":
        rise = min(0.3 * x, 0.4 * height)
        curve = [(u * x, height - rise * u**2) for u in np.linspace(-1, 1, 17)]
        return extrude_profile([*curve, (x, 0), (-x, 0)], "y", -0.045, 0.045)
    if style == "sleigh":
        path = round_path([(0, 0, 0), (0, 0, 0.75 * height), (0, 0.12, height - 0.05)], 0.3)
        roll = make_rod((-x - 0.02, 0.12, height - 0.05), (x + 0.02, 0.12, height - 0.05), 0.065)
        return make_sweep(path, X_AXIS, make_outline(0.04, x, 0)) + roll
    return make_back(rng, style, half_width, height, POST_RADIUS)


def _add_boards(
    assembly: Assembly, rng: np.random.Generator, bedding: Bedding, style: str, span: Vector, color: Color
) -> None:
    """`span` is the (bottom, top) of the frame."""
    bottom, top = span
    x, y, mattress_top = bedding.half_width, bedding.half_length + 0.02, top + bedding.thickness
    headboard = _make_board(rng, style, x, mattress_top - bottom + rng.uniform(0.4, 0.68))
    assembly.add(headboard.translate((0, y, bottom)), color)
    if style in ("padded", "arched", "sleigh"):
        assembly.features.append(format_count(1, f"{style.replace('sleigh', 'curved')} headboard"))
    else:
        add_back_feature(assembly, rng, style, "headboard")
    if style == "sleigh" or (style != "padded" and rng.random() < 0.6):
        footboard = _make_board(rng, style, x, mattress_top - bottom + rng.uniform(0.14, 0.26))
        assembly.add(footboard.mirror((0, 1, 0)).translate((0, -y, bottom)), color)
        assembly.features.append("a footboard")
    else:
        add_feature(assembly, rng, "no footboard", "a headboard")


def _add_posts(assembly: Assembly, bedding: Bedding, height: float, color: Color) -> None:
    for y in (-bedding.half_length - 0.02, bedding.half_length + 0.02):
        post = make_centered_box(POST_RADIUS + 0.006, POST_RADIUS + 0.006, 0, height)
        assembly.add(post.translate((bedding.half_width, y, 0)), color, mirror=True)


def _add_canopy(assembly: Assembly, rng: np.random.Generator, bedding: Bedding, color: Color) -> None:
    x, y, height = bedding.half_width, bedding.half_length + 0.02, rng.uniform(1.7, 2.0)
    _add_posts(assembly, bedding, height, color)
    assembly.nouns = ["four-poster bed", *assembly.nouns]
    add_feature(assembly, rng, "four posts", "tall posts")
    if rng.random() < 0.6:
        frame = make_centered_box(x + 0.04, y + 0.04, height - 0.12, height - 0.03)
        assembly.add(frame - make_centered_box(x - 0.04, y - 0.04, 0, height), color)
        assembly.nouns.append("canopy bed")
        assembly.features.append("a canopy frame")
    else:
        for side in (-y, y):
            assembly.add(Manifold.sphere(0.085, 16).translate((x, side, height + 0.045)), color, mirror=True)


def _add_bunks(assembly: Assembly, rng: np.random.Generator, bedding: Bedding, color: Color) -> None:
    x, y, upper = bedding.half_width, bedding.half_length + 0.02, rng.uniform(1.2, 1.4)
    style = choose(rng, ("solid", "slatted", "ladder"))
    board = make_back(rng, style, x, 0.6, POST_RADIUS)
    _add_posts(assembly, bedding, upper + 0.58, color)
    for z in (0.32, upper):
        assembly.add(make_centered_box(x + 0.03, y, z - 0.14, z), color)
        _add_bedding(assembly, bedding, z)
        for end in (-y, y):
            assembly.add(board.translate((0, end, z - 0.13)), color)
    ladder_x, rail_z = x + 0.05, upper + 0.37
    for rail_y in (-0.75, -0.3):
        assembly.add(make_rod((ladder_x, rail_y, 0), (ladder_x, rail_y, rail_z + 0.05), 0.034, segments=4), color)
    for z in np.linspace(0.26, upper - 0.06, 4):
        assembly.add(make_rod((ladder_x, -0.75, z), (ladder_x, -0.3, z), 0.028, segments=4), color)
    for rail_x, start in ((x, -0.3), (-x, -y)):
        assembly.add(make_rod((rail_x, start, rail_z), (rail_x, y, rail_z), 0.034, segments=4), color)
    assembly.nouns = ["bunk bed", "bed", "double-decker bed"]
    assembly.adjectives = ["tall"]
    assembly.features += ["a ladder", choose(rng, ("two mattresses", "two levels")), "guard rails"]


def _add_frame(
    assembly: Assembly, rng: np.random.Generator, bedding: Bedding, scheme: ColorScheme, is_platform: bool
) -> tuple[float, float]:
    """Return the bottom and top of the frame."""
    x, y = bedding.half_width, bedding.half_length + 0.02
    bottom = 0.08 if is_platform else rng.uniform(0.13, 0.23)
    top, margin = bottom + rng.uniform(0.13, 0.19), 0.1 if is_platform else 0.032
    assembly.add(make_box((-x - margin, -y - margin, bottom + 0.004), (x + margin, y + 0.02, top)), scheme.frame)
    if is_platform:
        assembly.add(make_centered_box(x - 0.05, y - 0.05, 0, bottom + 0.02), scheme.frame)
        assembly.nouns.append("platform bed")
        assembly.adjectives.append("low")
    else:
        style = choose(rng, ("square", "square", "tapered", "round"))
        add_legs(assembly, rng, Legs(style, x - 0.003, y - 0.003, bottom + 0.02, POST_RADIUS + 0.003), scheme)
    return bottom, top


def generate_bed(rng: np.random.Generator) -> Assembly:
    kind = choose(rng, ("standard", "platform", "four-poster", "bunk"), (6.5, 1.3, 1, 1.2))
    is_double = kind != "bunk" and rng.random() < 0.62
    scheme = sample_scheme(rng, BED_WEIGHTS, 0.2)
    if scheme.name in ("wooden", "brown", "metal", "white", "black"):
        scheme = ColorScheme(scheme.name, scheme.accent, scheme.name, scheme.main, scheme.accent_name, scheme.accent)
    blanket_name = scheme.accent_name if scheme.main == scheme.accent else scheme.name
    blanket_end = rng.uniform(0.1, 0.4) if rng.random() < 0.9 or scheme.frame_name != scheme.name else None
    half_width = rng.uniform(0.7, 0.95) if is_double else rng.uniform(0.46, 0.56)
    thickness = 0.14 if kind == "bunk" else rng.uniform(0.15, 0.23)
    bedding = Bedding(half_width, rng.uniform(0.95, 1.03), thickness, blanket_end, 1 + is_double, scheme.main)
    nouns = ["bed", "double bed", "king-size bed" if half_width > 0.85 else "queen-size bed"]
    nouns = nouns if is_double else ["bed", "single bed", "twin bed"]
    assembly = Assembly(nouns, scheme.name, [choose(rng, ("wide", "large") if is_double else ("narrow", "small"))])
    if kind == "bunk":
        _add_bunks(assembly, rng, bedding, scheme.frame)
    else:
        span, has_cushions = _add_frame(assembly, rng, bedding, scheme, kind == "platform"), rng.random() < 0.3
        weights = STRAIGHT_BOARD_WEIGHTS if kind == "four-poster" else BOARD_WEIGHTS
        style = choose(rng, list(weights), list(weights.values()))
        is_upholstered = style == "padded" and scheme.frame_name != scheme.name
        _add_boards(assembly, rng, bedding, style, span, scheme.main if is_upholstered else scheme.frame)
        _add_bedding(assembly, bedding, span[1], has_cushions)
        assembly.features.append("pillows" if has_cushions else format_count(bedding.pillow_count, "pillow"))
    if kind == "four-poster":
        _add_canopy(assembly, rng, bedding, scheme.frame)
    if blanket_end is not None:
        assembly.features.append(format_count(1, f"{blanket_name} {choose(rng, ('blanket', 'duvet', 'cover'))}"))
    assembly.features.append(format_count(1, f"{scheme.frame_name} frame"))
    return assembly
