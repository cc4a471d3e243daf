"""A town's ground: convex patches painted over rolling land, cut exactly into one sheet with kerbs."""

from dataclasses import dataclass, field

import numpy as np

from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.kernels.jit import compiled

HALF = 64.0  # of a town's side, in metres
STEP = 4.0  # the land is flat within each half of a square of this side
ROAD, TERRAIN, HOLE = SCENE_CLASSES.index("road"), SCENE_CLASSES.index("terrain"), -1
# A later coat covers an earlier one. Roads lie a kerb below the rest.
COATS = {"paving": "sidewalk", "lawn": "terrain", "walk": "sidewalk", "verge": "terrain", "hole": None, "road": "road"}


@compiled
def _inside(polygon: np.ndarray, line: np.ndarray, sign: float) -> np.ndarray:
    """The part of a convex polygon [N, 3] where sign × (ax + by + c) is positive. Empty, or of 3 corners or more."""
    kept, count = np.empty((len(polygon) + 2, 3)), 0
    for at in range(len(polygon)):
        here = sign * (line[0] * polygon[at - 1, 0] + line[1] * polygon[at - 1, 1] + line[2])
        there = sign * (line[0] * polygon[at, 0] + line[1] * polygon[at, 1] + line[2])
        if min(here, there) < -1e-9 and max(here, there) > 1e-9:
            for axis in range(3):
                start = polygon[at - 1, axis]
                kept[count, axis] = start + (polygon[at, axis] - start) * here / (here - there)
            count += 1
        if there >= -1e-9:
            for axis in range(3):
                kept[count, axis] = polygon[at, axis]
            count += 1
    return kept[: count if count > 2 else 0]


@compiled
def divided(polygon: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The part of a convex polygon on the inside of all `lines`, and the rest as convex polygons."""
    common, rest = polygon, [polygon]
    for line in lines:
        common = _inside(common, line, 1.0)
    if len(common):
        rest.clear()
        for line in lines:
            beyond, polygon = _inside(polygon, line, -1.0), _inside(polygon, line, 1.0)
            if len(beyond):
                rest.append(beyond)
    return common, rest


@compiled
def _fan(polygon: np.ndarray, lift: float, label: int, triangles: np.ndarray, labels: np.ndarray, count: int) -> int:
    for at in range(2, len(polygon)):
        for corner, source in enumerate((0, at - 1, at)):
            for axis in range(3):
                triangles[count, corner, axis] = polygon[source, axis] + (lift if axis == 2 else 0.0)
        labels[count], count = label, count + 1
    return count


@compiled
def _exposed(a: np.ndarray, b: np.ndarray, roads: np.ndarray) -> list[tuple[float, float]]:
    """The spans, from 0 to 1, of the edge from a to b that have none of `roads` [N, 4, 3] just to their right."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    nudge = 1e-5 / np.hypot(dx, dy)
    x, y, covered = a[0] + dy * nudge, a[1] - dx * nudge, [(1.0, 1.0)]
    for road in roads:
        first, last = 0.0, 1.0
        for line in road:
            start, rate = line[0] * x + line[1] * y + line[2], line[0] * dx + line[1] * dy
            if rate >= 0:
                first = max(first, -start / (rate + 1e-30))
            else:
                last = min(last, -start / rate)
        if first < last:
            covered.append((first, last))
    spans, reached = [(0.0, 0.0)][:0], 0.0
    for first, last in sorted(covered):
        if (first - reached) * np.hypot(dx, dy) > 1e-3:
            spans.append((reached, first))
        reached = max(reached, last)
    return spans


@compiled
def _paint(
    land: np.ndarray, near: np.ndarray, patches: np.ndarray, coats: np.ndarray, kerb: float, edging: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut `land` [T, 3, 3] by the `patches` [P, 4, 3] (four lines each, topmost first) that are `near` [T, P]."""
    triangles, labels, count = np.empty((1 << 17, 3, 3)), np.empty(1 << 17, np.int64), 0
    for tile in range(len(land)):
        bare, over = [land[tile].copy()], np.flatnonzero(near[tile])
        roads = patches[over[coats[over] == ROAD]]
        for patch in over:
            left = bare[:0]
            for piece in bare:
                common, rest = divided(piece, patches[patch])
                left.extend(rest)
                if coats[patch] != HOLE:
                    count = _fan(common, kerb * (coats[patch] != ROAD), coats[patch], triangles, labels, count)
                for at in range(len(common) if coats[patch] == ROAD else 0):
                    a, b = common[at - 1], common[at]
                    for first, last in _exposed(a, b, roads):
                        wall = np.empty((4, 3))
                        for corner in range(4):
                            for axis in range(3):
                                wall[corner, axis] = a[axis] + (first if corner < 2 else last) * (b[axis] - a[axis])
                            wall[corner, 2] += kerb if 0 < corner < 3 else 0.0
                        count = _fan(wall, 0.0, edging, triangles, labels, count)
            bare = left
        for piece in bare:
            count = _fan(piece, kerb, TERRAIN, triangles, labels, count)
    return triangles[:count], labels[:count]


@compiled
def cropped(triangles: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What lies within the town's square of triangles [N, 3, 3], each with its label."""
    kept, kept_labels, count = np.empty((5 * len(labels), 3, 3)), np.empty(5 * len(labels), np.int64), 0
    sides = np.array([[1.0, 0, HALF], [-1, 0, HALF], [0, 1, HALF], [0, -1, HALF]])
    for face in range(len(labels)):
        polygon = triangles[face]
        for line in sides:
            polygon = _inside(polygon, line, 1.0)
        count = _fan(polygon, 0.0, labels[face], kept, kept_labels, count)
    return kept[:count], kept_labels[:count]


def rolling(rng: np.random.Generator) -> np.ndarray:
    """Heights at the corners of the squares: a slope, a long swell and a slight unevenness, 0 in the middle."""
    xy = np.stack(np.meshgrid(*[np.arange(-HALF, HALF + 1, STEP)] * 2, indexing="ij"), -1)
    relief, unevenness = rng.choice([0.15, 0.5, 1.0], p=[0.35, 0.4, 0.25]), rng.choice([0.0, 0.015, 0.035])
    heights = xy @ rng.normal(0, 0.018 * relief, 2)
    for shortest, longest, height in [(110, 260, 0.5 * relief)] * 2 + [(14, 36, unevenness)] * 4:
        turn, phase = rng.uniform(0, 2 * np.pi, 2)
        waves = xy @ [np.cos(turn), np.sin(turn)] / rng.uniform(shortest, longest)
        heights += height * np.sin(2 * np.pi * waves + phase)
    heights -= heights[len(heights) // 2, len(heights) // 2]
    return heights * min(1, 2.8 / abs(heights).max()) + rng.uniform(-0.1, 0.1)


@dataclass
class Ground:
    heights: np.ndarray  # at road level
    kerb: float
    patches: dict[str, list[np.ndarray]] = field(default_factory=lambda: {coat: [] for coat in COATS})

    def paint(self, coat: str, quads: np.ndarray) -> None:
        """Convex quadrilaterals [..., 4, 2], wound either way."""
        self.patches[coat].append(quads.reshape(-1, 4, 2))

    def level(self, xy: np.ndarray) -> np.ndarray:
        """[N]: the height of a road at `xy` [N, 2]."""
        place = ((xy + HALF) / STEP).clip(0, len(self.heights) - 1.000001)
        (i, j), (u, v), h = place.T.astype(int), place.T % 1, self.heights
        side = np.where(u > v, h[i + 1, j], h[i, j + 1])
        return h[i, j] + np.maximum(u, v) * (side - h[i, j]) + np.minimum(u, v) * (h[i + 1, j + 1] - side)

    def triangles(self) -> tuple[np.ndarray, np.ndarray]:
        """[N, 3, 3] facing up or towards the road, and their classes."""
        squares = np.argwhere(np.ones(np.subtract(self.heights.shape, 1)))
        corners = (squares[:, None] + [[0, 0], [1, 0], [1, 1], [0, 0], [1, 1], [0, 1]]).reshape(-1, 3, 2)
        land = np.dstack([corners * STEP - HALF, self.heights[corners[..., 0], corners[..., 1]]])
        painted = [(quads, COATS[coat]) for coat in reversed(COATS) for quads in self.patches[coat]]
        quads = np.concatenate([each for each, _ in painted])
        coats = np.concatenate(
            [np.full(len(each), SCENE_CLASSES.index(name) if name else HOLE) for each, name in painted]
        )
        inwards = (np.roll(quads, -1, 1) - quads)[..., ::-1] * [-1, 1]
        inwards /= np.linalg.norm(inwards, axis=2, keepdims=True)
        inwards *= np.sign((inwards * (quads.mean(1, keepdims=True) - quads)).sum((1, 2)))[:, None, None]
        lines = np.dstack([inwards, -(inwards * quads).sum(2)])
        low, high, near = quads.min(1).T - STEP - 1e-3, quads.max(1).T + 1e-3, True
        for axis in range(2):
            near = near & (land[:, :1, axis] > low[axis]) & (land[:, :1, axis] < high[axis])
        triangles, labels = _paint(land, near, lines, coats, self.kerb, SCENE_CLASSES.index("sidewalk"))
        a, b, c = triangles.transpose(1, 0, 2)
        proper = np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-8
        return triangles[proper], labels[proper]
