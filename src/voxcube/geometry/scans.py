"""One sweep of a LiDAR."""

from dataclasses import dataclass, replace

import numpy as np

from voxcube.geometry.points import Points
from voxcube.kernels.jit import compiled

# Metres from the sensor: along x, along y, and down. A roof rack and mirrors lie within.
CAR_BODY = (2.7, 1.55, 1.0)
USUAL_HEIGHT = 1.8  # of a sensor above the road
PIXEL = np.radians(0.4)


@dataclass(frozen=True, eq=False)
class Scan:
    """Each point is the end of a ray from the sensor, in the same frame."""

    points: Points
    sensor: np.ndarray  # [3] float64

    def transformed(self, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> "Scan":
        """Under x -> matrix @ x + shift."""
        turned = self.points.transformed(matrix)
        return Scan(replace(turned, positions=turned.positions + shift), matrix @ self.sensor + shift)


@compiled
def off_vehicle(positions: np.ndarray, sensor: np.ndarray, body: tuple[float, float, float]) -> np.ndarray:
    """[P] bool: the returns that are not from the vehicle that carries the sensor, nor the zeros of lost rays."""
    clear = np.empty(len(positions), np.bool_)
    for row in range(len(positions)):
        x, y, z = positions[row, 0] - sensor[0], positions[row, 1] - sensor[1], positions[row, 2] - sensor[2]
        clear[row] = (abs(x) > body[0]) | (abs(y) > body[1]) | (z < -body[2]) | (z > 0.3)
    return clear


def _hidden(positions: np.ndarray, sensor: np.ndarray) -> float:
    """The share of points that lie well behind another, seen from `sensor`."""
    x, y, z = (positions[off_vehicle(positions, sensor, CAR_BODY)] - sensor).T
    level = np.hypot(x, y)
    rows, columns = (np.arctan2(z, level) + np.pi / 2) // PIXEL, (np.arctan2(y, x) + np.pi) // PIXEL
    pixels, ranges = (1024 * rows + columns).astype(np.int64), np.hypot(level, z)
    nearest = np.full(pixels.max(initial=0) + 1, np.inf)
    np.minimum.at(nearest, pixels, ranges)
    return np.count_nonzero(ranges > 1.3 * nearest[pixels]) / max(len(ranges), 1)


def find_sensor(positions: np.ndarray) -> np.ndarray:
    """[3]: where a scan was taken from, when its file does not say. From there, few points hide another.

    The origin wins unless a place above the ground does clearly better. The search for that starts at the median
    point, since a spinning sensor sends as many rays to each side.
    """
    positions = positions[:: 1 + len(positions) // 150_000]
    best = np.median(positions, 0)
    distances = np.hypot(*(positions - best).T[:2])
    best[2] = np.quantile(positions[distances <= np.median(distances), 2], 0.1) + USUAL_HEIGHT
    for _ in range(3):  # a ray that points well down is never lost to the sky
        down = best[2] - positions[:, 2] > 0.08 * np.hypot(*(positions - best).T[:2])
        best[:2] = np.median(positions[down, :2], 0) if down.any() else best[:2]
    least = _hidden(positions, best)
    for step in (1.0, 1.0, 0.5, 0.5, 0.25, 0.1):
        for move in step * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]):
            if (share := _hidden(positions, best + move)) < least - 0.001:
                best, least = best + move, share
    near = np.linalg.norm(best) < 100
    return np.zeros(3) if near and _hidden(positions, np.zeros(3)) <= 1.5 * least + 0.01 else best
