"""Points with normals as a mesh that voxelizes to their own voxels, with a dual grid where they form a surface.

A square that met its neighbours on every side would turn each leaf of a tree into four voxels or more.
"""

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points, squares
from voxcube.kernels import tree
from voxcube.kernels.jit import compiled, inlined

BATCH = 1 << 18  # voxels whose neighbours are held at once
HAIR, SMALL = 0.01, 0.05  # in voxels
STEPS = (9, 3, 1)  # between rows of a 3³ window, along each axis


@compiled
def _gather(positions: np.ndarray, matrix: np.ndarray, shift: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows of the points that land in `box`, their cells, and their places within those."""
    rows, count = np.empty(len(positions), np.int64), 0
    cells, places = np.empty((len(positions), 3), np.int32), np.empty((len(positions), 3), np.float32)
    for row in range(len(positions)):
        x, y, z = positions[row, 0], positions[row, 1], positions[row, 2]
        for axis in range(3):
            value = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + shift[axis]
            if not box[0, axis] <= value < box[1, axis]:
                break
            cells[count, axis], places[count, axis] = np.floor(value), value - np.floor(value)
        else:
            rows[count], count = row, count + 1
    return rows[:count], cells[:count], places[:count]


@compiled
def _pool(
    rows: np.ndarray, voxels: np.ndarray, places: np.ndarray, normals: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """Each voxel's mean place, its summed normal, and the row of one of its points."""
    means, sums = np.zeros((count, 3), np.float32), np.zeros((count, 3), np.float32)
    seen, chosen = np.zeros(count, np.int32), np.empty(count, np.int64)
    for point in range(len(rows)):
        voxel, row = voxels[point], rows[point]
        seen[voxel] += 1
        if (row * 0x9E3779B1 >> 8) % seen[voxel] == 0:  # each is as likely to stay, so a class counts by its share
            chosen[voxel] = row
        for axis in range(3):
            means[voxel, axis] += (places[point, axis] - means[voxel, axis]) / seen[voxel]
            sums[voxel, axis] += normals[row, axis]
    return means, sums, chosen


@inlined
def _main_axis(normals: np.ndarray, voxel: int) -> int:
    x, y, z = abs(normals[voxel, 0]), abs(normals[voxel, 1]), abs(normals[voxel, 2])
    return 2 if z >= max(x, y) else 1 if y >= x else 0


@inlined
def _first_along(near: np.ndarray, column: int, middle: int, step: int) -> int:
    """The lowest of three voxels in a line of a window, or -1."""
    for offset in range(middle - step, middle + step + 1, step):
        if near[offset, column] >= 0:
            return near[offset, column]
    return -1


@inlined
def _rise(normals: np.ndarray, voxel: int, w: int, p: float, q: float) -> float:
    """Of a voxel's plane along the axis `w`, over steps of `p` and `q` along the other two."""
    across = normals[voxel, (w + 1) % 3] * p + normals[voxel, (w + 2) % 3] * q
    return -across / normals[voxel, w] if normals[voxel, w] else 0.0


@inlined
def _inside(place: float) -> float:
    return min(max(place, 2 * SMALL + HAIR), 1 - 2 * SMALL - HAIR)


@compiled
def _corners(
    start: int, near: np.ndarray, ijk: np.ndarray, places: np.ndarray, normals: np.ndarray, corners: np.ndarray
) -> None:
    """A square for each voxel from `start` that has a column in `near`, seen along the axis `w` nearest its normal.

    It covers the voxel and just passes its upper edge if the three columns round that edge go on with the surface, and
    the voxel is the first of its own. Otherwise it is small, and inside the voxel.
    """
    for column in range(near.shape[1]):
        voxel = start + column
        w = _main_axis(normals, voxel)
        u, v = (w + 1) % 3, (w + 2) % 3
        joins = near[13 - STEPS[w], column] < 0
        for beside in (STEPS[u], STEPS[v], STEPS[u] + STEPS[v]):
            joins = joins and _first_along(near, column, 13 + beside, STEPS[w]) >= 0
        for corner in range(4):
            turn = corner if normals[voxel, w] > 0 else 3 - corner
            s, t = (turn + 1) >> 1 & 1, turn >> 1
            if joins:  # a corner's height comes from the voxel whose upper edge it is, so that squares meet
                owner = _first_along(near, column, 13 + (s - 1) * STEPS[u] + (t - 1) * STEPS[v], STEPS[w])
                owner = owner if owner >= 0 and _main_axis(normals, owner) == w else voxel
                p, q = ijk[voxel, u] + s + HAIR, ijk[voxel, v] + t + HAIR
                steps = p - ijk[owner, u] - places[owner, u], q - ijk[owner, v] - places[owner, v]
                height = ijk[owner, w] + places[owner, w] + _rise(normals, owner, w, steps[0], steps[1])
            else:
                steps = SMALL * (2 * s - 1), SMALL * (2 * t - 1)
                p, q = (
                    ijk[voxel, u] + _inside(places[voxel, u]) + steps[0],
                    ijk[voxel, v] + _inside(places[voxel, v]) + steps[1],
                )
                height = ijk[voxel, w] + _inside(places[voxel, w]) + _rise(normals, voxel, w, steps[0], steps[1])
            corners[voxel, corner, u], corners[voxel, corner, v], corners[voxel, corner, w] = p, q, height


def patches(points: Points, matrix: np.ndarray, shift: np.ndarray, box: np.ndarray, voxel_size: float) -> Mesh:
    """A square for each voxel of `box` [2, 3] that holds a point after x -> matrix @ x + shift, a turn or a mirroring.

    The voxels' corners are at multiples of `voxel_size`.
    """
    wider = box / voxel_size + [[-1], [1]]  # a square may reach in from outside
    rows, cells, places = _gather(points.positions, matrix / voxel_size, shift / voxel_size, wider)
    if not len(rows):  # a mesh needs a face, so it gets one outside the box
        rows, cells, places = np.zeros(1, np.int64), wider[:1].astype(np.int32) - 2, np.zeros((1, 3), np.float32)
    topology = tree.build(cells)
    ijk = tree.coordinates(topology)
    places, normals, chosen = _pool(rows, tree.lookup(topology, cells), places, points.attributes["normal"], len(ijk))
    normals, corners = (normals @ matrix.T).astype(np.float32), np.empty((len(ijk), 4, 3))
    for start in range(0, len(ijk), BATCH):
        near = tree.window(topology, ijk[start : start + BATCH], tree.ONE_SAMPLE, 3)
        _corners(start, near, ijk, places, normals, corners)
    corners *= voxel_size
    return squares(corners, points.take(chosen))
