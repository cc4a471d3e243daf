"""Which voxels a click or a rectangle on the screen means."""

from typing import NamedTuple

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.voxels import Voxels

LONGEST_WALK = 1 << 22  # voxels


class Ray(NamedTuple):
    origin: np.ndarray  # [3], in the shape's units
    direction: np.ndarray  # [3]

    def at(self, distance: float) -> np.ndarray:
        return self.origin + distance * self.direction


def walk(ray: Ray, lattice: Voxels, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells [N, 3] that a ray crosses within `bounds` [2, 3], in order, and how far [N] it is midway in each."""
    start = (ray.origin - lattice.origin) / lattice.voxel_size
    step = np.where(abs(ray.direction) < 1e-12, 1e-12, ray.direction) / lattice.voxel_size
    near, far = np.sort(((bounds - lattice.origin) / lattice.voxel_size - start) / step, 0)
    first, last = max(near.max(), 0), far.min()
    if first >= last:
        return np.zeros((0, 3), np.int32), np.zeros(0)
    low, high = np.sort(start + np.outer([first, last], step), 0)
    if (high - low).sum() > LONGEST_WALK:
        raise InputError(f"these voxels span more than {LONGEST_WALK:,} cells, which is too far apart to edit")
    planes = [(np.arange(np.ceil(low[axis]), high[axis]) - start[axis]) / step[axis] for axis in range(3)]
    crossings = np.unique(np.concatenate([[first, last], *planes]))
    distances = (crossings[:-1] + crossings[1:]) / 2
    return np.floor(start + np.outer(distances, step)).astype(np.int32), distances


class Window(NamedTuple):
    """A rectangle on the screen of a camera whose x is to the right, y down and z ahead."""

    eye: np.ndarray  # [3], in the shape's units
    axes: np.ndarray  # [3, 3], a column each
    slopes: np.ndarray  # [2, 2]: the least and the greatest x / z and y / z

    def shows(self, points: np.ndarray) -> np.ndarray:
        seen = (points - self.eye) @ self.axes
        across, ahead = seen[:, :2], seen[:, 2:]
        return ((across > self.slopes[0] * ahead) & (across < self.slopes[1] * ahead)).all(1)
