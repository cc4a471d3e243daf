"""Chamfer distance: the mean squared distance to the other cloud's nearest point, the two directions added."""

import numpy as np

from voxcube.kernels.jit import inlined, parts_for, share, threaded
from voxcube.kernels.simd import LANES, Vector, load, lowest, minimum, splat, store

SIDE = 40  # cells of the lattice that bounds come from
COLUMNS = 256  # clouds whose lattices are held at once
FAR = 1e18


@inlined
def _squared(x: Vector, y: Vector, z: Vector, point: tuple[Vector, Vector, Vector]) -> Vector:
    x, y, z = x - point[0], y - point[1], z - point[2]
    return x * x + y * y + z * z


@inlined
def _spread(cloud: np.ndarray, row: int) -> tuple[Vector, Vector, Vector]:
    return splat(cloud[0, row]), splat(cloud[1, row]), splat(cloud[2, row])


@threaded
def _distances(part: int, parts: int, clouds: np.ndarray, count: int, pairs: np.ndarray, out: np.ndarray) -> None:
    """Every pair of points, once: it lowers the minimum of its row and that of its column."""
    padded = clouds.shape[2]
    back = np.empty(padded, np.float32)
    first, last = share(len(pairs), part, parts)
    for pair in range(first, last):
        own, other, there = clouds[pairs[pair, 0]], clouds[pairs[pair, 1]], 0.0
        for at in range(padded):
            back[at] = FAR
        for row in range(0, count, 4):
            p, q, r, s = _spread(own, row), _spread(own, row + 1), _spread(own, row + 2), _spread(own, row + 3)
            a = b = c = d = splat(FAR)
            for at in range(0, padded, LANES):
                x, y, z = load(other, at, LANES), load(other, padded + at, LANES), load(other, 2 * padded + at, LANES)
                e, f, g, h = _squared(x, y, z, p), _squared(x, y, z, q), _squared(x, y, z, r), _squared(x, y, z, s)
                a, b, c, d = minimum(a, e), minimum(b, f), minimum(c, g), minimum(d, h)
                store(back, at, LANES, minimum(minimum(minimum(e, f), minimum(g, h)), load(back, at, LANES)))
            there += lowest(a)
            there += lowest(b) * (row + 1 < count) + lowest(c) * (row + 2 < count) + lowest(d) * (row + 3 < count)
        for at in range(count):
            there += back[at]
        out[pair] = there / count


@threaded
def _fill_gaps(part: int, parts: int, gaps: np.ndarray, axis_stride: int) -> None:
    """One axis of a distance transform on [SIDE³, clouds], between cells as boxes: neighbours are 0 apart."""
    clouds = gaps.shape[1]
    line = np.empty((SIDE, LANES), np.float32)
    first, last = share(SIDE * SIDE, part, parts)
    for number in range(first, last):
        start = number // axis_stride * axis_stride * SIDE + number % axis_stride
        for column in range(0, clouds, LANES):
            for cell in range(SIDE):
                store(
                    line,
                    cell * LANES,
                    LANES,
                    load(gaps, (start + cell * axis_stride) * clouds + column, clouds - column),
                )
            for cell in range(SIDE):
                best = splat(FAR)
                for other in range(SIDE):
                    apart = max(abs(cell - other) - 1, 0)
                    best = minimum(best, load(line, other * LANES, LANES) + splat(apart * apart))
                store(gaps, (start + cell * axis_stride) * clouds + column, clouds - column, best)


class Chamfer:
    def __init__(self, clouds: np.ndarray) -> None:
        self.clouds = clouds
        # [S, 3, padded]. The padding repeats a point, which changes no minimum.
        self._columns = np.ascontiguousarray(np.pad(clouds, ((0, 0), (0, -clouds.shape[1] % 16), (0, 0)), "edge").mT)

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        out = np.empty(len(pairs))
        _distances(parts_for(len(pairs), 4), self._columns, self.clouds.shape[1], pairs, out)
        return out

    def bounds(self) -> np.ndarray:
        """[S, S], each at most the distance: every point moves to where its cell is nearest the other cloud's cells."""
        from scipy.sparse import csr_array

        (shapes, count, _), low = self.clouds.shape, self.clouds.min((0, 1))
        size = max(float((self.clouds.max((0, 1)) - low).max()), 1e-30) / SIDE
        cells = np.minimum((self.clouds - low) / size, SIDE - 1).astype(np.int32) @ np.array(
            [SIDE * SIDE, SIDE, 1], np.int32
        )
        shares = csr_array(
            (np.ones(cells.size, np.float32), cells.ravel(), np.arange(shapes + 1) * count), (shapes, SIDE**3)
        )
        shares.sum_duplicates()
        found = np.empty((shapes, shapes), np.float32)
        for first in range(0, shapes, COLUMNS):
            chunk = cells[first : first + COLUMNS]
            gaps = np.full((SIDE**3, len(chunk)), FAR, np.float32)
            gaps[chunk, np.arange(len(chunk))[:, None]] = 0
            for stride in (1, SIDE, SIDE * SIDE):
                _fill_gaps(parts_for(gaps.size, 1 << 16), gaps, stride)
            found[:, first : first + COLUMNS] = shares @ gaps
        return (found + found.T) * (size * size / count)
