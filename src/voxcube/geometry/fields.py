"""From a signed field, positive outside, to a dual grid."""

import numpy as np

from voxcube.geometry.voxels import Voxels

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T  # corner (a, b, c) is 4a + 2b + c
EDGES = np.array([(low, low | bit) for bit in (4, 2, 1) for low in range(8) if not low & bit])  # by axis, upper last


def dual_grid_of(values: np.ndarray) -> dict[str, np.ndarray]:
    """`surface` and `normal` from the field at each voxel's corners [N, 8]."""
    low, high = values[:, EDGES[:, 0]], values[:, EDGES[:, 1]]
    crossed = (low < 0) != (high < 0)
    along = np.divide(low, low - high, out=np.zeros_like(low), where=crossed)
    count, gradient = crossed.sum(1, keepdims=True), values @ (CORNERS - 0.5) / 2
    crossings = (crossed - along) @ CORNERS[EDGES[:, 0]] + along @ CORNERS[EDGES[:, 1]]
    slope = np.maximum(np.linalg.norm(gradient, axis=1, keepdims=True), 1e-12)
    # Where the zero set misses a voxel, its vertex goes as near to it as it can.
    nearest = (0.5 - values.mean(1, keepdims=True) * gradient / slope**2).clip(0, 1)
    surface = np.hstack([np.where(count > 0, crossings / np.maximum(count, 1), nearest), crossed[:, 3::4]])
    return {"normal": (gradient / slope).astype(np.float32), "surface": surface.astype(np.float32)}


def zero_set(field: np.ndarray) -> Voxels:
    """The cells of a dense field that its zero set passes through. Sample (i, j, k) lies at (i, j, k) + 0.5."""
    x, y, z = np.subtract(field.shape, 1)
    views = [field[a : a + x, b : b + y, c : c + z] for a, b, c in CORNERS]
    inside = sum(((view < 0).view(np.uint8) for view in views), np.zeros((x, y, z), np.uint8))
    cells = np.nonzero(inside % 8)
    values = np.stack([view[cells] for view in views], 1).astype(np.float32)
    return Voxels(np.stack(cells, 1).astype(np.int32), 1.0, np.full(3, 0.5), dual_grid_of(values)).sorted()
