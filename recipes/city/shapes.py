"""What the kit lacks: plain long house fronts, hedges, shrub beds and walls. Each stands about the origin, along X."""

import itertools

import numpy as np
from kit import Part

from voxcube.geometry.mesh import Mesh

NO_FLOORS = np.zeros((0, 2, 2))


def _of_quads(quads: np.ndarray) -> Mesh:
    """From [N, 4, 3]. A quad whose last two corners are the same is a triangle."""
    faces = 4 * np.arange(len(quads))[:, None] + [0, 1, 2]
    faces = np.concatenate([faces, (faces + np.array([0, 1, 1]))[(quads[:, 2] != quads[:, 3]).any(1)]])
    return Mesh(quads.reshape(-1, 3), faces.astype(np.int32))


def _lofted(rings: np.ndarray) -> np.ndarray:
    """Quads between closed rings [R, N, 3], each anticlockwise from above and the lowest first."""
    after = np.roll(rings, -1, 1)
    return np.stack([rings[:-1], after[:-1], after[1:], rings[1:]], 2).reshape(-1, 4, 3)


def _ring(x: float, y: float, z: float) -> np.ndarray:
    return np.array([[-x, -y, z], [x, -y, z], [x, y, z], [-x, y, z]])


def _front(length: float, storeys: int, storey: float, window: tuple[float, float, float, float]) -> np.ndarray:
    """A wall in the plane y = 0, facing −Y. A window has a width, a height, a depth and a spacing."""
    width, height, depth, spacing = window
    count = int((length - 1) / spacing) if depth else 0
    middles = (np.arange(count) - (count - 1) / 2) * spacing
    xs = np.r_[-length / 2, (middles[:, None] + [-width / 2, width / 2]).ravel(), length / 2]
    zs = np.r_[0, (storey * np.arange(storeys)[:, None] + [1.1, 1.1 + height]).ravel(), storeys * storey]

    def pane(x0: float, x1: float, z0: float, z1: float, y: float = 0.0) -> list[list[float]]:
        return [[x0, y, z0], [x1, y, z0], [x1, y, z1], [x0, y, z1]]

    piers = [pane(x0, x1, 0, zs[-1]) for x0, x1 in xs.reshape(-1, 2)]
    column = [pane(-width / 2, width / 2, z0, z1) for z0, z1 in zs.reshape(-1, 2)]
    for z0, z1 in zs[1:-1].reshape(-1, 2):
        rings = np.array([pane(-width / 2, width / 2, z0, z1, y) for y in (0, depth)])
        column += [*_lofted(rings), rings[1]]
    columns = np.array(column) + middles[:, None, None, None] * [1, 0, 0]
    return np.concatenate([piers, columns.reshape(-1, 4, 3)])


def house(length: float, depth: float, storeys: int, pitched: bool, rng: np.random.Generator) -> Part:
    """Flat walls with sunken windows, under a gabled, hipped or flat roof."""
    storey = rng.uniform(2.8, 3.15)
    window = rng.uniform(1.1, 1.7), rng.uniform(1.25, 1.55), rng.uniform(0.14, 0.24), rng.uniform(2.7, 3.8)
    x, y, eaves, quads = length / 2, depth / 2, storeys * storey, []
    blank = [rng.random() < 0.08, rng.random() < 0.7, rng.random() < 0.3]
    for side, (a, b) in enumerate(itertools.pairwise(_ring(x, y, 0)[[0, 1, 2, 3, 0]])):
        along = (b - a) / np.linalg.norm(b - a)
        own = (1, 1, 0, 1) if blank[(0, 1, 2, 1)[side]] else window
        wall = _front(float(np.linalg.norm(b - a)), storeys, storey, own)
        quads.append(wall @ np.array([along, [-along[1], along[0], 0], [0, 0, 1]]) + (a + b) / 2)
    if pitched:
        over, rise = rng.uniform(0.25, 0.5), min(y * rng.uniform(0.5, 0.95), 5.0)
        hip = min(0.8 * x, y) if rng.random() < 0.3 else 0.0
        wide = x + over * bool(hip)
        rings = [_ring(x, y, eaves), *(_ring(wide, y + over, eaves + z) for z in (0, 0.22))]
        quads.append(_lofted(np.array([*rings, _ring(wide - hip, 0, eaves + rise)])))
    else:
        top, roof = eaves + rng.uniform(0.4, 0.8), _ring(x - 0.4, y - 0.4, eaves + 0.1)
        rings = [_ring(x, y, eaves), _ring(x, y, top), _ring(x - 0.4, y - 0.4, top), roof]
        quads += [_lofted(np.array(rings)), roof[None]]
    return Part(_of_quads(np.concatenate(quads)), np.array([[[0.02 - x, 0.02 - y], [x - 0.02, y - 0.02]]]))


def wall(length: float, thickness: float, height: float) -> Part:
    rings = np.array([_ring(length / 2, thickness / 2, z) for z in (0, height)])
    return Part(_of_quads(np.concatenate([_lofted(rings), rings[1:]])), NO_FLOORS)


def hedge(length: float, width: float, height: float, wildness: float, rng: np.random.Generator) -> Part:
    """Clipped square at a `wildness` of 0, and a lumpy mound at 1. A low wide one is a bed of shrubs."""
    shoulder = 0.06 + 0.12 * wildness
    inner = [
        np.linspace(-1, 1, max(2, round(side / 1.1))) * (0.5 * side - shoulder * min(width, length))
        for side in (length, width)
    ]
    xs, ys = (
        np.r_[-side / 2, -side / 2, each, side / 2, side / 2] for side, each in zip((length, width), inner, strict=True)
    )
    rank = np.minimum.outer(*(np.minimum(np.arange(len(each)), np.arange(len(each))[::-1]) for each in (xs, ys)))
    points = np.dstack(
        [*np.meshgrid(xs, ys, indexing="ij"), np.array([0, 0.85 - 0.3 * wildness, 1])[rank.clip(0, 2)] * height]
    )
    lumps = rng.normal(0, 0.02 + 0.09 * wildness, (len(xs) - 2, len(ys) - 2, 3)) * [0.6, 0.6, min(1.5 * height, 1.5)]
    points += np.pad(lumps, [(1, 1), (1, 1), (0, 0)], "edge") * np.where(rank[..., None] > 0, 1, [1, 1, 0])
    index = np.arange(rank.size).reshape(rank.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3).astype(np.int32)
    return Part(Mesh(points.reshape(-1, 3), faces), NO_FLOORS)


def terrace(part: Part, count: int) -> Part:
    """Copies side by side, every other one mirrored so that they meet exactly, with no walls between them."""
    cut = min(-part.floors[0, 0, 0], part.floors[0, 1, 0]) - 0.45
    vertices, faces, floors = [], [], []
    for index in range(count):
        sign, middle = (-1) ** index, (index - (count - 1) / 2) * 2 * cut
        low, high = -cut if index else -np.inf, cut if index < count - 1 else np.inf
        points, floor = part.mesh.vertices * [sign, 1, 1], part.floors * [sign, 1]
        x = points[part.mesh.faces, 0]
        faces.append(part.mesh.faces[(x.max(1) > low) & (x.min(1) < high), ::sign] + index * len(points))
        points[:, 0], floor[..., 0] = points[:, 0].clip(low, high) + middle, floor[..., 0].clip(low, high) + middle
        vertices.append(points)
        floors.append(floor[floor[:, 0, 0] != floor[:, 1, 0]])
    return Part(Mesh(np.concatenate(vertices), np.concatenate(faces)), np.concatenate(floors))


def high_crowned(tree: Part, lift: float) -> Part:
    """With a longer trunk."""
    rise = np.minimum(tree.mesh.vertices[:, 2:] / (0.15 * tree.mesh.extents[2]), 1)
    return Part(Mesh(tree.mesh.vertices + rise * [0, 0, lift], tree.mesh.faces), NO_FLOORS)


def stretched(part: Part, scale: np.ndarray) -> Part:
    return Part(part.mesh.transformed(np.diag(scale)), part.floors * scale[:2])
