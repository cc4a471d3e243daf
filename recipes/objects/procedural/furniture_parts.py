"""Color schemes, solids, legs and backs that the furniture generators share. Lengths are in metres."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from manifold3d import Manifold, Mesh, OpType

from procedural.assembly import Assembly
from procedural.colors import PALETTE, Color, sample_color
from procedural.geometry import Points, Vector, make_box, make_rod, revolve_profile
from procedural.sampling import choose

X_AXIS, Y_AXIS, Z_AXIS = np.eye(3)
NUMBER_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# Relative frequency of each main color. A name that is absent has weight 1.
HARD_WEIGHTS = {"wooden": 9, "brown": 5, "white": 3.5, "black": 2, "gray": 1.5, "beige": 1.5, "metal": 1.5}
FABRIC_WEIGHTS = {"wooden": 0, "metal": 0, "gray": 2, "beige": 2, "brown": 2, "blue": 1.5, "green": 1.5, "red": 1.5}
ACCENT_NAMES = {
    "red": "beige white", "orange": "white beige", "yellow": "gray white", "green": "beige yellow white",
    "teal": "yellow white beige", "blue": "yellow white beige", "purple": "pink white", "pink": "white gray",
    "white": "blue teal gray red", "beige": "brown orange teal green", "gray": "yellow white teal orange",
    "black": "red white beige", "brown": "beige green red white", "wooden": "beige white green blue red teal",
    "metal": "black red blue",
}  # fmt: skip
BACK_WORDS = {
    "solid": ("a solid", "a panel"), "slatted": ("a slatted",), "ladder": ("a ladder", "a horizontally slatted"),
    "spindle": ("a spindle",), "cross": ("a cross", "an X-shaped"), "hoop": ("a rounded", "an arched"),
    "open": ("an open",),
}  # fmt: skip


@dataclass(frozen=True)
class ColorScheme:
    name: str
    main: Color
    frame_name: str
    frame: Color
    accent_name: str
    accent: Color


def sample_scheme(rng: np.random.Generator, weights: Mapping[str, float], match_probability: float = 0) -> ColorScheme:
    """The frame takes the main color with `match_probability`, and a neutral color otherwise."""
    name, main = sample_color(rng, [choose(rng, list(PALETTE), [weights.get(name, 1) for name in PALETTE])])
    neutrals = {"wooden": "black black brown white", "brown": "black metal", "metal": "black", "black": "wooden metal"}
    frame_names = neutrals.get(name, "wooden wooden wooden brown black metal").split()
    frame = (name, main) if rng.random() < match_probability else sample_color(rng, frame_names)
    return ColorScheme(name, main, *frame, *sample_color(rng, ACCENT_NAMES[name].split()))


def scale_color(color: Color, factor: float) -> Color:
    red, green, blue = np.clip(np.multiply(color, factor), 0, 1)
    return red, green, blue


def format_count(count: int, noun: str) -> str:
    if count == 1:
        return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
    return f"{NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else 'many'} {noun.replace('shelf', 'shelve')}s"


def add_feature(assembly: Assembly, rng: np.random.Generator, *wordings: str) -> None:
    assembly.features.append(choose(rng, wordings))


def add_size_adjective(assembly: Assembly, size: float, limits: Vector, words: tuple[str, str]) -> None:
    """Add `words[0]` if `size` is below `limits[0]`, and `words[1]` if it is above `limits[1]`."""
    if not limits[0] <= size <= limits[1]:
        assembly.adjectives.append(words[int(size > limits[1])])


def make_circle(radius: float, segments: int = 16) -> np.ndarray:
    """Return [segments, 2] points. `segments=4` gives a square of half-width `radius`."""
    if segments == 4:
        return radius * np.array([(1.0, 1), (-1, 1), (-1, -1), (1, -1)])
    angles = np.linspace(0, 2 * np.pi, segments, endpoint=False)
    return radius * np.stack([np.cos(angles), np.sin(angles)], 1)


def make_outline(half_width: float, half_depth: float, radius: float, steps: int = 6) -> np.ndarray:
    """Return the points of a centered rectangle whose corners have `radius`."""
    corners = make_circle(1, 4)
    if radius <= 0:
        return corners * (half_width, half_depth)
    radius = min(radius, 0.98 * half_width, 0.98 * half_depth)
    angles = np.pi / 2 * (np.arange(4)[:, None] + np.linspace(0, 1, steps + 1))
    arcs = radius * np.stack([np.cos(angles), np.sin(angles)], -1)
    return (corners[:, None] * (half_width - radius, half_depth - radius) + arcs).reshape(-1, 2)


def make_ring(outline: np.ndarray, z: float) -> np.ndarray:
    return np.column_stack([outline, np.full(len(outline), z)])


def make_loft(rings: Sequence[np.ndarray]) -> Manifold:
    """Connect convex `rings` of [point_count, 3] points and cap both ends."""
    vertices, point_count = np.concatenate(rings), len(rings[0])
    index = np.arange(len(vertices)).reshape(-1, point_count)
    successor = np.roll(index, -1, 1)
    quads = np.stack([index[:-1], successor[:-1], successor[1:], index[1:]], -1).reshape(-1, 4)
    cap = np.array([(0, corner, corner + 1) for corner in range(1, point_count - 1)])
    faces = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]], cap[:, ::-1], cap + index[-1, 0]])
    if np.linalg.det(vertices[faces]).sum() < 0:
        faces = faces[:, ::-1]
    return Manifold(Mesh(np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.uint32)))


def make_slab(outline: np.ndarray, bottom: float, top: float, bevel: float = 0) -> Manifold:
    """Extrude a centered convex `outline` along Z. `bevel` is the radius of the top and bottom edges."""
    bevel = min(bevel, 0.48 * (top - bottom))
    steps = [(bevel, 0), (0.3 * bevel, 0.3 * bevel), (0, bevel)] if bevel else [(0, 0)]
    levels = [(inset, bottom + rise) for inset, rise in steps] + [(inset, top - rise) for inset, rise in steps[::-1]]
    return make_loft([make_ring(outline * (1 - inset / outline.max(0)), z) for inset, z in levels])


def make_centered_box(half_width: float, half_depth: float, bottom: float, top: float) -> Manifold:
    return make_box((-half_width, -half_depth, bottom), (half_width, half_depth, top))


def make_pillow(half_extents: Vector) -> Manifold:
    """A centered lens with a rectangular outline in XY."""
    outline = make_outline(1, 1, 0.38, 3)
    levels = ((0.45, -1), (0.82, -0.7), (1, -0.22), (1, 0.22), (0.82, 0.7), (0.45, 1))
    return make_loft([make_ring(scale * outline, z) * half_extents for scale, z in levels])


def round_path(points: Points, radius: float, steps: int = 6) -> np.ndarray:
    """Replace each inner corner of a polyline with a quadratic curve that starts `radius` before it."""
    corners, weight = np.array(points, np.float64), np.linspace(0, 1, steps + 1)[:, None]
    curves = []
    for previous, corner, following in zip(corners, corners[1:], corners[2:], strict=False):
        start, end = (v * min(0.48, radius / np.linalg.norm(v)) for v in (previous - corner, following - corner))
        curves.append(corner + (1 - weight) ** 2 * start + weight**2 * end)
    return np.concatenate([corners[:1], *curves, corners[-1:]])


def make_sweep(path: np.ndarray, normal: np.ndarray, section: np.ndarray) -> Manifold:
    """Sweep `section` along a `path` whose plane has `normal`. The section's second coordinate is along `normal`."""
    directions = np.diff(path, axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    tangents = np.concatenate([directions[:1], directions]) + np.concatenate([directions, directions[-1:]])
    sides = np.cross(normal, 2 * tangents / (tangents**2).sum(1, keepdims=True))
    return make_loft(
        [point + section[:, :1] * side + section[:, 1:] * normal for point, side in zip(path, sides, strict=False)]
    )


def make_post(foot: Vector, head: Vector, foot_radius: float, head_radius: float, segments: int = 16) -> Manifold:
    """A rod with horizontal end faces."""
    ends = ((foot, foot_radius), (head, head_radius))
    return make_loft([make_ring(make_circle(radius, segments), 0) + center for center, radius in ends])


def make_lathed_part(profile: Points, radius: float, height: float, segments: int = 24) -> Manifold:
    """Revolve (radius, z) points, given as fractions of `radius` and `height`, and close them at the axis."""
    points = np.array([(0, profile[0][1]), *profile, (0, profile[-1][1])]) * (radius, height)
    return revolve_profile(points.tolist(), segments)


def shear_backward(solid: Manifold, slope: float) -> Manifold:
    """Add `slope` * z to y."""
    return solid.transform([[1, 0, 0, 0], [0, 1, slope, 0], [0, 0, 1, 0]])


@dataclass(frozen=True)
class Legs:
    """Four legs whose heads are centered at (+-x, center_y +- y, height)."""

    style: str  # square, round, tapered, splayed, turned or sled
    x: float
    y: float
    height: float
    radius: float
    center_y: float = 0

    def get_center(self, z: float, y_sign: int) -> np.ndarray:
        splay = 0.15 * (self.height - z) if self.style == "splayed" else 0
        return np.array([self.x + splay, self.center_y + y_sign * (self.y + splay), z])

    def make_leg(self, y_sign: int) -> Manifold:
        foot, head = self.get_center(0, y_sign), self.get_center(self.height, y_sign)
        if self.style == "turned":
            profile = [(0.7, 0), (1, 0.06), (0.7, 0.13), (1.25, 0.58), (0.75, 0.68), (1.2, 0.74), (1, 0.8), (1, 1)]
            return make_lathed_part(profile, self.radius, self.height, 16).translate(foot)
        taper = 0.7 if self.style in ("tapered", "splayed") else 1
        return make_post(foot, head, taper * self.radius, self.radius, 16 if self.style in ("round", "splayed") else 4)


def add_legs(assembly: Assembly, rng: np.random.Generator, legs: Legs, scheme: ColorScheme) -> None:
    for y_sign in (-1, 1):
        assembly.add(legs.make_leg(y_sign), scheme.frame, mirror=True)
    if legs.style == "sled":
        runner = make_centered_box(legs.radius, legs.y, 0, 2 * legs.radius).translate((legs.x, legs.center_y, 0))
        assembly.add(runner, scheme.frame, mirror=True)
    style, name = legs.style, scheme.frame_name
    wordings = (f"{style} legs", f"{name} legs", f"{name} legs", f"{name} {style} legs")
    add_feature(assembly, rng, *wordings, "a sled base" if style == "sled" else "four legs")


def add_stretchers(assembly: Assembly, legs: Legs, z: float, is_closed: bool, color: Color) -> None:
    """Join the legs at `z`, on all four sides if `is_closed` and in an H shape otherwise."""
    radius, segments = 0.7 * legs.radius, 4 if legs.style in ("square", "tapered", "sled") else 16
    front, rear = legs.get_center(z, -1), legs.get_center(z, 1)
    assembly.add(make_rod(front, rear, radius, segments=segments), color, mirror=True)
    for end in (front, rear) if is_closed else ((front + rear) / 2,):
        assembly.add(make_rod(end * (-1, 1, 1), end, radius, segments=segments), color)


def add_pedestal(assembly: Assembly, rng: np.random.Generator, size: Vector, color: Color) -> None:
    """`size` is (base radius, column radius, height)."""
    base_radius, radius, height = size
    style, ratio = choose(rng, ("tulip", "disc", "feet")), radius / base_radius
    if style == "tulip":
        corners = [(1, 0.045), (ratio, 0.11), (ratio, 0.9), (min(3 * ratio, 0.7), 1)]
        assembly.add(make_lathed_part([(1, 0), *round_path(corners, 0.4)], base_radius, height, 32), color)
    elif style == "disc":
        assembly.add(make_slab(make_circle(base_radius, 32), 0, 0.07 * height, 0.012), color)
        assembly.add(make_rod((0, 0, 0.01), (0, 0, height), radius, segments=24), color)
    else:
        profile = [(1.3, 0.16), (1.3, 0.38), (0.9, 0.43), (1.45, 0.55), (0.85, 0.8), (1.5, 0.92), (1.5, 1)]
        assembly.add(make_lathed_part(profile, radius, height), color)
        half_width = max(0.55 * radius, 0.015)
        path = [(0, 0, 0.27 * height), (0, 0.6 * base_radius, 0.27 * height), (0, 1.2 * base_radius, -0.07)]
        foot = make_sweep(round_path(path, 0.2), X_AXIS, make_outline(1.3 * half_width, half_width, 0))
        for angle in (45, 135):
            assembly.add(foot.trim_by_plane(Z_AXIS, 0).rotate((0, 0, angle)), color, mirror=True)
    add_feature(assembly, rng, "a pedestal base", "a pedestal base", "a central column")


def _make_back_infill(style: str, half_width: float, span: Vector, radius: float, count: int) -> list[Manifold]:
    """`span` is the Z range between the rails."""
    depth, bottom, top = 0.7 * radius, span[0] - radius, span[1] + radius
    if style == "solid":
        return [make_centered_box(half_width, radius, bottom, top)]
    if style == "cross":
        edges = np.linspace(-half_width, half_width, max(1, round(1.6 * half_width / (top - bottom))) + 1)
        diagonals = [((left, 0, bottom), (right, 0, top)) for left, right in itertools.pairwise(edges)]
        rods = [make_rod(start, end, depth, segments=4) for start, end in diagonals]
        return rods + [rod.mirror(X_AXIS) for rod in rods]
    if style == "ladder":
        levels = np.linspace(bottom, top, int(np.clip((top - bottom) / (4 * radius), 1, 3)) + 1)[1:-1]
        return [make_centered_box(half_width, radius, z - radius, z + radius) for z in levels]
    pitch = 2 * half_width / (count + 1)
    slat = make_centered_box(min(0.25 * pitch, 2 * radius), depth, bottom, top)
    slat = slat if style == "slatted" else make_rod((0, 0, bottom), (0, 0, top), 0.8 * radius)
    return [] if style == "open" else [slat.translate((pitch * (i + 1) - half_width, 0, 0)) for i in range(count)]


def make_back(rng: np.random.Generator, style: str, half_width: float, height: float, radius: float) -> Manifold:
    """A chair back or headboard in the XZ plane, from z = 0, with posts of `radius` centered at +-`half_width`."""
    count = int(np.clip(half_width / radius / rng.uniform(2.3, 3.6), 2, 7))
    if style == "hoop":
        corners = [(-half_width, 0, 0), (-half_width, 0, height), (half_width, 0, height), (half_width, 0, 0)]
        path = round_path(corners, half_width, 8)
        parts = [make_sweep(path, Y_AXIS, make_circle(radius))]
        for x in np.linspace(-half_width, half_width, count + 2)[1:-1]:
            parts.append(make_rod((x, 0, 0), (x, 0, np.interp(x, path[1:-1, 0], path[1:-1, 2])), 0.75 * radius))
        return Manifold.batch_boolean([*parts, make_centered_box(half_width, radius, 0, 1.6 * radius)], OpType.Add)
    rail_height = min(radius * rng.uniform(2.4, 4.2), 0.22 * height) if style != "open" else 0.42 * height
    bottom = 0 if height < 20 * radius else choose(rng, (0, 4 * radius))
    is_arched = rng.random() < 0.5
    rise, extent = (1.8 * radius, half_width + radius) if is_arched else (0, half_width)
    columns = np.linspace(-extent, extent, 13 if is_arched else 2)
    section = np.add(make_outline(radius, 0.5, 0), (0, 0.5))
    rings = [section * (1, rail_height + rise * (1 - (x / extent) ** 2)) + (0, height - rail_height) for x in columns]
    post_height = height if is_arched else height + choose(rng, (0, 1.6 * radius))
    post = make_centered_box(radius, radius, 0, post_height).translate((half_width, 0, 0))
    parts = [
        post,
        post.mirror(X_AXIS),
        make_loft([np.insert(ring, 0, x, 1) for ring, x in zip(rings, columns, strict=False)]),
    ]
    if style != "open":
        parts.append(make_centered_box(half_width, radius, bottom, bottom + 2 * radius))
    parts += _make_back_infill(style, half_width, (bottom + 2 * radius, height - rail_height), radius, count)
    return Manifold.batch_boolean(parts, OpType.Add)


def add_back_feature(assembly: Assembly, rng: np.random.Generator, style: str, noun: str = "") -> None:
    assembly.features.append(f"{choose(rng, BACK_WORDS[style])} {noun or choose(rng, ('back', 'backrest'))}")


def add_open_arms(assembly: Assembly, rng: np.random.Generator, corner: Vector, size: Vector, color: Color) -> None:
    """`corner` is the front foot of the arm at +X, and `size` is (radius, length, height)."""
    radius, length, height = size
    if rng.random() < 0.5:
        path = round_path([(0, 0, 0), (0, 0, height), (0, length, height)], 0.55 * height)
        arm = make_sweep(path, X_AXIS, make_outline(0.85 * radius, 1.1 * radius, 0))
    else:
        outline = make_outline(1.5 * radius, length / 2 + radius, radius, 3)
        rest = make_slab(outline, height - 0.85 * radius, height + 0.85 * radius)
        arm = rest.translate((0, length / 2 - radius, 0)) + make_centered_box(0.9 * radius, 0.9 * radius, 0, height)
    assembly.add(arm.translate(corner), color, mirror=True)
    add_feature(assembly, rng, "armrests", "arms")
