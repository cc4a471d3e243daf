"""Estimates the elevation of a vehicle whose poses have no height, by registering the ground between its sweeps."""

import itertools
from collections.abc import Callable

import numpy as np

from voxcube.kernels.jit import compiled

KEYFRAME_DISTANCE = 2.0  # meters; over a shorter one, a LiDAR ring would match itself and hide the slope
CELL_SIZE, CELL_COUNT = 0.2, 256  # of a height map: meters, and cells per axis
MAX_CELL_SPREAD = 0.1  # meters between a cell's lowest and highest point; more indicates a vertical surface
MAX_GROUND_OFFSET = 0.5  # meters from the plane of the wheels
MIN_MATCH_COUNT = 20


@compiled
def _build_height_map(positions: np.ndarray, pose: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """The height of the ground in each cell from `corner` [2], or NaN where there is none."""
    minima, maxima = np.full((CELL_COUNT, CELL_COUNT), np.inf), np.full((CELL_COUNT, CELL_COUNT), -np.inf)
    for index in range(len(positions)):
        x, y, z = positions[index, 0], positions[index, 1], positions[index, 2]
        u, v = (x - corner[0]) / CELL_SIZE, (y - corner[1]) / CELL_SIZE
        if not (0 <= u < CELL_COUNT and 0 <= v < CELL_COUNT):
            continue
        offset = (x - pose[0, 3]) * pose[0, 2] + (y - pose[1, 3]) * pose[1, 2] + (z - pose[2, 3]) * pose[2, 2]
        row, column = int(u), int(v)
        minima[row, column] = min(minima[row, column], z)
        maxima[row, column] = max(maxima[row, column], z if abs(offset) < MAX_GROUND_OFFSET else np.inf)
    for row in range(CELL_COUNT):
        for column in range(CELL_COUNT):
            spread = maxima[row, column] - minima[row, column]
            minima[row, column] = minima[row, column] + spread / 2 if 0 <= spread < MAX_CELL_SPREAD else np.nan
    return minima


def _estimate_rise(poses: np.ndarray, sweeps: tuple[np.ndarray, np.ndarray]) -> float:
    """The elevation of the second of two `poses` above the first."""
    corner = poses[:, :2, 3].mean(0) - CELL_SIZE * CELL_COUNT / 2
    first_map, second_map = (_build_height_map(sweep, pose, corner) for sweep, pose in zip(sweeps, poses, strict=True))
    differences = first_map - second_map
    differences = differences[np.isfinite(differences)]
    if len(differences) >= MIN_MATCH_COUNT:
        return float(np.median(differences))
    # Without common ground, the remaining constraint is that a vehicle moves in the plane of its wheels.
    normal, displacement = poses[:, :3, 2].mean(0), poses[1, :2, 3] - poses[0, :2, 3]
    return float(-(normal[:2] @ displacement) / max(normal[2], 0.5))


def estimate_elevations(poses: np.ndarray, read_positions: Callable[[int], np.ndarray]) -> np.ndarray:
    """[F]: the height of each vehicle pose [F, 4, 4] above the first. A pose's origin is on the ground.

    `read_positions(frame)` returns that sweep's points [P, 3] under the uncorrected pose.
    """
    distances = np.append(0, np.linalg.norm(np.diff(poses[:, :2, 3], axis=0), axis=1).cumsum())
    keyframes = [0]
    for frame, distance in enumerate(distances):
        if min(distance - distances[keyframes[-1]], distances[-1] - distance) >= KEYFRAME_DISTANCE:
            keyframes.append(frame)
    keyframes.append(len(poses) - 1)
    rises, previous_sweep = [0.0], read_positions(0)
    for previous_frame, frame in itertools.pairwise(keyframes):
        sweep = read_positions(frame)
        rises.append(_estimate_rise(poses[[previous_frame, frame]], (previous_sweep, sweep)))
        previous_sweep = sweep
    return np.interp(distances, distances[keyframes], np.cumsum(rises))
