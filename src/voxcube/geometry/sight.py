"""What a scan shows of some voxels: which parts of each hold a point, and which its rays crossed."""

import math
from typing import NamedTuple

import numpy as np

from voxcube.geometry.scans import Scan
from voxcube.kernels.jit import compiled

PARTS = 4  # along each side of a voxel
PLACES = 16  # along each side of a voxel; points in one place count once
STRIDE, SPARED = 0.7, 1.5  # in parts: between the samples of a ray, and from its last sample to its end


class Sight(NamedTuple):
    masks: np.ndarray  # [N, 2 × PARTS³ / 8] uint8: a bit for each part that was hit, then for each that was crossed
    points: np.ndarray  # [P] int64: row × PLACES³ + place


@compiled
def _trace(ends: np.ndarray, sensor: np.ndarray, rows: np.ndarray, masks: np.ndarray, points: np.ndarray) -> None:
    """`ends` and `sensor` are in voxels from the corner of `rows` [X, Y, Z], which has -1 where there is no voxel."""
    for ray in range(len(ends)):
        dx, dy, dz = ends[ray, 0] - sensor[0], ends[ray, 1] - sensor[1], ends[ray, 2] - sensor[2]
        step = 1 / max(PARTS * math.sqrt(dx * dx + dy * dy + dz * dz), 1e-6)
        enter, leave = 0.0, 1 - SPARED * step
        for axis in range(3):
            along = ends[ray, axis] - sensor[axis] + 1e-12
            near, far = -sensor[axis] / along, (rows.shape[axis] - sensor[axis]) / along
            enter, leave = max(enter, min(near, far)), min(leave, max(near, far))
        first, last = math.ceil(min(enter, 1.0) / (STRIDE * step)), math.floor(max(leave, -1.0) / (STRIDE * step))
        for sample in range(first, max(last + 1, first) + 1):
            hit = sample > last
            t = 1.0 if hit else sample * STRIDE * step
            x, y, z = sensor[0] + t * dx, sensor[1] + t * dy, sensor[2] + t * dz
            if not (0 <= x < rows.shape[0] and 0 <= y < rows.shape[1] and 0 <= z < rows.shape[2]):
                continue
            row = rows[int(x), int(y), int(z)]
            if row < 0:
                continue
            bit = (int(x * PARTS) % PARTS * PARTS + int(y * PARTS) % PARTS) * PARTS + int(z * PARTS) % PARTS
            bit += 0 if hit else PARTS**3
            masks[row, bit >> 3] |= 1 << (bit & 7)
            if hit:
                place = (int(x * PLACES) % PLACES * PLACES + int(y * PLACES) % PLACES) * PLACES
                points[ray] = np.int64(row) * PLACES**3 + place + int(z * PLACES) % PLACES


def sight_of(scan: Scan, ijk: np.ndarray, resolution: int) -> Sight:
    """For a scan in the unit box, and voxels of which the box holds `resolution` a side."""
    masks, points = np.zeros((len(ijk), PARTS**3 // 4), np.uint8), np.full(len(scan.points.positions), -1)
    if len(ijk):
        low = ijk.min(0)
        rows = np.full(ijk.max(0) - low + 1, -1, np.int32)
        rows[tuple((ijk - low).T)] = np.arange(len(ijk))
        ends, sensor = ((each + 0.5) * resolution - low for each in (scan.points.positions, scan.sensor))
        _trace(np.ascontiguousarray(ends), sensor, rows, masks, points)
    return Sight(masks, np.unique(points[points >= 0]))
