"""The ground as a map of heights: finding it among unlabelled points, and filling what no ray reached."""

from dataclasses import replace

import numpy as np

from voxcube.geometry.accumulate import CLEARANCE
from voxcube.geometry.points import Points

CELL = 0.5  # metres, of the map in which the ground is looked for
STEEPEST = 0.25  # rise over run of ground that is still found
WIDEST_ROOF = 40.0  # metres from ground, within which a flat roof is not taken for it


def _columns(positions: np.ndarray, cell: float) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
    """Each point's place in a flattened map, that map's shape, and the number of its first cell."""
    i, j = (np.floor(column / cell).astype(np.int64) for column in positions.T[:2])
    first = np.array([i.min(), j.min()])
    shape = int(i.max() - first[0] + 1), int(j.max() - first[1] + 1)
    return (i - first[0]) * shape[1] + (j - first[1]), shape, first


def above_ground(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[P] each: the height of a point over the ground, and that of the highest point within a metre or so of it.

    A cell's lowest point is ground unless it stands steeply above another cell's.
    """
    from scipy import ndimage

    places, shape, _ = _columns(positions, CELL)
    lowest, highest = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(lowest.ravel(), places, positions[:, 2])
    np.maximum.at(highest.ravel(), places, positions[:, 2])
    # A reflection from a wet road lands far below it, with few others.
    floor = np.where(lowest < ndimage.rank_filter(lowest, 4, 7, mode="constant", cval=np.inf) - 0.5, np.inf, lowest)
    floor = floor if np.isfinite(floor).any() else lowest
    cone, limit = -STEEPEST * CELL * np.hypot(*np.mgrid[-1:2, -1:2]), floor
    for _ in range(round(WIDEST_ROOF / CELL)):
        limit = ndimage.grey_erosion(limit, structure=cone)
    nearest = ndimage.distance_transform_edt(
        np.isinf(floor) | (floor > limit + 0.05), return_distances=False, return_indices=True
    )
    ground = floor[tuple(nearest)]
    return positions[:, 2] - ground.ravel()[places], (ndimage.maximum_filter(highest, 5) - ground).ravel()[places]


def skywards(positions: np.ndarray) -> np.ndarray:
    """[P, 3]: the normal of a blanket laid over the points. It leans out from a wall, where straight up cannot tell."""
    from scipy import ndimage

    places, shape, _ = _columns(positions, CELL)
    highest = np.full(shape, np.quantile(positions[:, 2], 0.01))
    np.maximum.at(highest.ravel(), places, positions[:, 2])
    x, y = (ndimage.gaussian_filter(highest, 1.5, order).ravel() / CELL for order in ((1, 0), (0, 1)))
    # Never by more than 27°, or a steep roof that rises towards a wall would face down.
    return np.stack([-x, -y, np.maximum(2 * np.hypot(x, y), 1)], 1).astype(np.float32).take(places, 0)


def _interpolated(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean where a cell has one, and a taut membrane between, relaxed from coarse to fine."""
    from scipy import ndimage

    means, known = sums / counts.clip(1), counts > 0
    if known.all():
        return means
    rows, columns = sums.shape
    padded = (np.pad(each, ((0, rows % 2), (0, columns % 2))) for each in (sums, counts))
    coarse = _interpolated(*(a[::2, ::2] + a[1::2, ::2] + a[::2, 1::2] + a[1::2, 1::2] for a in padded))
    heights = coarse.repeat(2, 0).repeat(2, 1)[:rows, :columns]
    for _ in range(6):
        heights = ndimage.uniform_filter(np.where(known, means, heights), 3, mode="nearest")
    return np.where(known, means, heights)


def fill_gaps(surface: Points, voxel_size: float, widest: float) -> Points:
    """New points for a surface seen from above: one in each empty column that lies in a gap of at most `widest`.

    Each has the attributes of its nearest neighbour. A gap between two levels, as beside a bridge, stays open.
    """
    from scipy import ndimage

    if not len(surface):
        return surface
    places, shape, first = _columns(surface.positions, voxel_size)
    base, size = surface.positions[0, 2], shape[0] * shape[1]
    sums, counts = (
        np.bincount(places, w, size).reshape(shape).astype(np.float32) for w in (surface.positions[:, 2] - base, None)
    )
    radius = widest / 2 / voxel_size
    pad = int(radius) + 2
    distances, nearest = ndimage.distance_transform_edt(np.pad(counts, pad) == 0, return_indices=True)
    enclosed = ndimage.distance_transform_edt(distances <= radius)[pad:-pad, pad:-pad] > radius
    heights = _interpolated(sums, counts)
    gentle = ndimage.morphological_gradient(heights, 3) < 4 * voxel_size
    i, j = np.nonzero(enclosed & gentle & (counts == 0))
    sources = np.zeros(size, np.int64)
    sources[places] = np.arange(len(places))
    filling = surface.take(sources.reshape(shape)[tuple(nearest[:, i + pad, j + pad] - pad)])
    layers, within = np.divmod((base + heights[i, j]) / voxel_size, 1)
    cells = first[0] + i + 0.5, first[1] + j + 0.5, layers + within.clip(CLEARANCE, 1 - CLEARANCE)
    return replace(filling, positions=np.stack(cells, 1) * voxel_size)
