"""The boxes that annotators draw around objects, and their paths through time."""

from typing import NamedTuple

import numpy as np

from voxcube.geometry.poses import from_quaternions, posed
from voxcube.kernels.jit import compiled

STILL = 0.5  # metres that the box of a parked car may wander
CELLS = 64  # a side of the map that says where any box is


@compiled
def _holders(
    positions: np.ndarray, poses: np.ndarray, halves: np.ndarray, margin: float, floor: float, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`reach` [B, 2, 2] is the lowest and highest x and y of each box."""
    rows, beyond = np.full(len(positions), -1, np.int32), np.full(len(positions), margin)
    left, front = reach[:, 0, 0].min(), reach[:, 0, 1].min()
    scale = (CELLS - 1) / max(reach[:, 1, 0].max() - left, reach[:, 1, 1].max() - front)
    near, counts = np.empty((CELLS, CELLS, len(poses)), np.int32), np.zeros((CELLS, CELLS), np.int32)
    for box in range(len(poses)):
        for i in range(int((reach[box, 0, 0] - left) * scale), int((reach[box, 1, 0] - left) * scale) + 1):
            for j in range(int((reach[box, 0, 1] - front) * scale), int((reach[box, 1, 1] - front) * scale) + 1):
                near[i, j, counts[i, j]] = box
                counts[i, j] += 1
    for point in range(len(positions)):
        u, v = (positions[point, 0] - left) * scale, (positions[point, 1] - front) * scale
        if not (0 <= u < CELLS and 0 <= v < CELLS):
            continue
        for place in range(counts[int(u), int(v)]):
            box, excess, along = near[int(u), int(v), place], -np.inf, 0.0
            for axis in range(3):
                along = 0.0
                for row in range(3):
                    along += poses[box, row, axis] * (positions[point, row] - poses[box, row, 3])
                excess = max(excess, abs(along) - halves[box, axis])
            if excess <= beyond[point] and along + halves[box, 2] >= floor:
                rows[point], beyond[point] = box, excess
    return rows, beyond


class Boxes(NamedTuple):
    """The objects at one moment."""

    tracks: np.ndarray  # [B] int: the same for an object at every moment
    poses: np.ndarray  # [B, 4, 4]: from the box's centre, with its length along x
    sizes: np.ndarray  # [B, 3]

    def take(self, rows: np.ndarray) -> "Boxes":
        return Boxes(*(values[rows] for values in self))

    def holders(self, positions: np.ndarray, margin: float = 0.0, floor: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """[P] each: the box that a point lies deepest in, or -1, and how far outside it, up to `margin`.

        A box takes no point that is less than `floor` above its bottom.
        """
        if not len(self.tracks):
            return np.full(len(positions), -1, np.int32), np.full(len(positions), margin)
        radii = np.linalg.norm(self.sizes / 2 + margin, axis=1)[:, None, None] + 0.01
        reach = self.poses[:, None, :2, 3] + radii * [[-1], [1]]
        return _holders(positions, self.poses, self.sizes / 2, margin, floor, reach)

    def crossed(self, start: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[P] bool: whether the ray from `start` to each of `ends` meets a box."""
        hit = np.zeros(len(ends), bool)
        for inverse, half in zip(np.linalg.inv(self.poses), self.sizes / 2, strict=True):
            origin = posed(start[None], inverse)[0]
            with np.errstate(all="ignore"):
                steps = 1 / (posed(ends, inverse) - origin).T
                one, other = (-half - origin)[:, None] * steps, (half - origin)[:, None] * steps
            hit |= np.minimum(one, other).max(0, initial=0) <= np.maximum(one, other).min(0, initial=1)
        return hit


class Tracks:
    """Boxes by object and time, in the world's frame. Between its boxes an object moves evenly."""

    def __init__(
        self,
        objects: np.ndarray,
        names: np.ndarray,
        times: np.ndarray,
        poses: np.ndarray,
        sizes: np.ndarray,
        slack: float = 1e-3,
    ) -> None:
        """One row a box. `times` are seconds, and an object lasts for `slack` before its first and after its last."""
        from scipy.spatial.transform import Rotation

        tracks = np.unique(objects, return_inverse=True)[1]
        order = np.lexsort((times, tracks))
        self.times, self.sizes, self.centres, self.slack = times[order], sizes[order], poses[order, :3, 3], slack
        self.turns = Rotation.from_matrix(poses[order, :3, :3]).as_quat()[:, [3, 0, 1, 2]]
        self.first = np.flatnonzero(np.diff(tracks[order], prepend=-1))
        self.last = np.append(self.first[1:], len(order)) - 1
        self.names: list[str] = [str(name) for name in names[order[self.first]]]  # each object's class
        spans = np.maximum.reduceat(self.centres, self.first) - np.minimum.reduceat(self.centres, self.first)
        self.moves = np.linalg.norm(spans[:, :2], axis=1) > STILL

    def __len__(self) -> int:
        return len(self.times)

    def at(self, time: float) -> Boxes:
        (tracks,) = np.nonzero(
            (self.times[self.first] - self.slack <= time) & (time <= self.times[self.last] + self.slack)
        )
        first, last = self.first[tracks], self.last[tracks]
        passed = np.add.reduceat(self.times <= time, self.first, dtype=np.int64)[tracks]
        before = (first + passed - 1).clip(first, np.maximum(last - 1, first))
        after = np.minimum(before + 1, last)
        gaps = self.times[after] - self.times[before]
        share = np.where(gaps > 0, (time - self.times[before]) / gaps.clip(1e-9), 0)[:, None]
        same_side = np.copysign(1, (self.turns[before] * self.turns[after]).sum(1, keepdims=True))
        turns = (1 - share) * self.turns[before] + share * same_side * self.turns[after]
        centres = (1 - share) * self.centres[before] + share * self.centres[after]
        return Boxes(tracks, from_quaternions(turns, centres), self.sizes[np.where(share[:, 0] < 0.5, before, after)])
