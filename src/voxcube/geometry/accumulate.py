"""Any number of scans, merged into one point a voxel. Memory follows the voxels, not the points."""

import math

import numpy as np

from voxcube.geometry.points import Points
from voxcube.kernels.jit import compiled, inlined

BLOCK = 4  # voxels a side of a block, which is what the hash table finds; the next point is mostly in the same one
LONGEST = 1 << 21  # voxels a side of the region
CLEARANCE = 1e-3  # of a point from its voxel's walls, in voxels, so that rounding leaves it inside
# A voxel's row of sums: its points' places within it, their count, the ways to their sensors, and a running vote.
COUNT, FACING, LABEL, LEAD = 3, 4, 7, 8


@inlined
def _slot(table: np.ndarray, key: int) -> int:
    """Where `key` is, or the free slot where it belongs. A row of `table` is a key, never 0, and its block."""
    slot = (key * -0x61C8864680B583EB >> 32) & len(table) - 1
    while table[slot, 0] != 0 and table[slot, 0] != key:
        slot = slot + 1 & len(table) - 1
    return slot


@compiled
def _rehash(old: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, 0] != 0:
            slot = _slot(table, old[row, 0])
            table[slot, 0], table[slot, 1] = old[row, 0], old[row, 1]


@compiled
def _add(
    positions: np.ndarray,
    labels: np.ndarray,
    sensor: np.ndarray,
    size: float,
    region: np.ndarray,
    table: np.ndarray,
    blocks: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
    used: np.ndarray,
) -> int:
    """Returns how many points it took before `blocks` or `cells` was full. `used` counts the rows of those two."""
    previous = block = 0
    for point in range(len(positions)):
        x, y, z = positions[point, 0] / size, positions[point, 1] / size, positions[point, 2] / size
        inside = region[0, 0] <= x < region[1, 0] and region[0, 1] <= y < region[1, 1]
        if not (inside and region[0, 2] <= z < region[1, 2]) or labels[point] < -1:
            continue
        if used[0] == len(blocks) or used[1] == len(cells):
            return point
        a, b, c = np.floor(x), np.floor(y), np.floor(z)
        i, j, k = int(a - region[0, 0]), int(b - region[0, 1]), int(c - region[0, 2])
        key = 1 + (i >> 2 << 40 | j >> 2 << 20 | k >> 2)
        if key != previous:
            slot = _slot(table, key)
            if table[slot, 0] == 0:
                table[slot, 0], table[slot, 1] = key, used[0]
                used[0] += 1
            previous, block = key, table[slot, 1]
        place = (i & 3) << 4 | (j & 3) << 2 | k & 3
        if blocks[block, place] == 0:
            cells[used[1], 0], cells[used[1], 1], cells[used[1], 2] = i, j, k
            used[1] += 1
            blocks[block, place] = used[1]
        row = blocks[block, place] - 1
        dx, dy, dz = sensor[0] / size - x, sensor[1] / size - y, sensor[2] / size - z
        weight = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 1e-9)
        for column, value in enumerate((x - a, y - b, z - c, 1.0, dx * weight, dy * weight, dz * weight)):
            sums[row, column] += value
        if labels[point] >= 0:  # Boyer and Moore's vote finds a majority with one candidate and its lead
            if sums[row, LEAD] == 0:
                sums[row, LABEL] = labels[point] + 1
            sums[row, LEAD] += 1 if sums[row, LABEL] == labels[point] + 1 else -1
    return len(positions)


@compiled
def _means(cells: np.ndarray, sums: np.ndarray, corner: np.ndarray, size: float) -> np.ndarray:
    means = np.empty((len(cells), 3))
    for row in range(len(cells)):
        for axis in range(3):
            within = min(max(sums[row, axis] / sums[row, COUNT], CLEARANCE), 1 - CLEARANCE)
            means[row, axis] = (corner[axis] + cells[row, axis] + within) * size
    return means


def _doubled(array: np.ndarray) -> np.ndarray:
    larger = np.zeros((2 * len(array), array.shape[1]), array.dtype)
    larger[: len(array)] = array
    return larger


class Accumulator:
    """The voxel of a point is floor(position / voxel_size). Points outside `bounds` [2, 3] are left out."""

    def __init__(self, voxel_size: float, bounds: np.ndarray) -> None:
        self.voxel_size, self._region = voxel_size, np.rint(bounds / voxel_size)
        if not (self._region[1] - self._region[0]).max() <= LONGEST:
            raise ValueError(f"a region has at most {LONGEST} voxels a side")
        self._table, self._blocks = np.zeros((1 << 16, 2), np.int64), np.zeros((1 << 15, BLOCK**3), np.int32)
        self._cells, self._sums = np.zeros((1 << 18, 3), np.int32), np.zeros((1 << 18, 9), np.float32)
        self._used = np.zeros(2, np.int64)

    def __len__(self) -> int:
        return int(self._used[1])

    def add(self, positions: np.ndarray, labels: np.ndarray, sensor: np.ndarray) -> None:
        """`labels` [P] int8 is -1 for a point with no label, and lower for one to leave out."""
        while len(positions):
            arrays = self._table, self._blocks, self._cells, self._sums, self._used
            taken = _add(positions, labels, sensor, self.voxel_size, self._region, *arrays)
            positions, labels = positions[taken:], labels[taken:]
            if self._used[0] == len(self._blocks):
                self._blocks, self._table = _doubled(self._blocks), np.zeros((2 * len(self._table), 2), np.int64)
                _rehash(arrays[0], self._table)
            if self._used[1] == len(self._cells):
                self._cells, self._sums = _doubled(self._cells), _doubled(self._sums)

    def points(self) -> Points:
        """Each voxel's mean point, with `facing`, the way to its sensors, and `semantic`, its majority's or -1."""
        cells, sums = self._cells[: len(self)], self._sums[: len(self)]
        facing, labels = sums[:, FACING : FACING + 3].copy(), sums[:, LABEL].astype(np.int8) - 1
        return Points(_means(cells, sums, self._region[0], self.voxel_size), {"facing": facing, "semantic": labels})
