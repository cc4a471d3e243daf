"""A pinhole camera for the rasteriser. In its frame x is to the right, y up, and z towards the viewer."""

import math

import numpy as np

from voxcube.kernels.jit import compiled

NEAR = 0.2  # nothing closer to the eye is drawn


def view_axes(azimuth: float, elevation: float) -> np.ndarray:
    """[3, 3] whose columns are the viewer's axes, from radians. At an azimuth of 0 the viewer looks along +Y."""
    right = np.array([math.cos(azimuth), math.sin(azimuth), 0])
    level = math.cos(elevation)
    towards = np.array([math.sin(azimuth) * level, -math.cos(azimuth) * level, math.sin(elevation)])
    return np.stack([right, np.cross(towards, right), towards], 1)


@compiled
def _cut(triangles: np.ndarray) -> np.ndarray:
    """[N, 4, 3]: the parts beyond `NEAR` of triangles that cross it. One with three corners repeats its last."""
    quads = np.empty((len(triangles), 4, 3))
    for face in range(len(triangles)):
        count = 0
        for corner in range(3):
            before, after = -NEAR - triangles[face, corner - 1, 2], -NEAR - triangles[face, corner, 2]
            crosses = (before > 0) != (after > 0)
            for axis in range(3):
                start, end = triangles[face, corner - 1, axis], triangles[face, corner, axis]
                if crosses:
                    quads[face, count:, axis] = start + (end - start) * before / (before - after)
                if after > 0:
                    quads[face, count + crosses :, axis] = end
            count += int(crosses) + int(after > 0)
    return quads


def projected(points: np.ndarray, faces: np.ndarray, focal: float, side: int) -> tuple[np.ndarray, ...]:
    """Points in pixels, with the reciprocal of their distance as depth; their faces; and the source of each face."""
    ahead = (points[:, 2] < -NEAR).view(np.uint8)
    corners = ahead.take(faces[:, 0]) + ahead.take(faces[:, 1]) + ahead.take(faces[:, 2])
    whole, crossing = np.flatnonzero(corners == 3), np.flatnonzero(corners % 3)
    halves = len(points) + 4 * np.arange(len(crossing))[:, None] + [0, 1, 2, 0, 2, 3]
    screen = np.concatenate([points, _cut(points[faces[crossing]]).reshape(-1, 3)])
    screen[:, 2] = 1 / np.maximum(-screen[:, 2], NEAR)
    for column in screen.T[:2]:
        column[:] = column * screen[:, 2] * focal + (side - 1) / 2
    kept = np.concatenate([faces.take(whole, 0), halves.reshape(-1, 3)], dtype=np.int32)
    return screen, kept, np.concatenate([whole, crossing.repeat(2)])
