"""Geometric tests of a shape's color, proportions and parts, on its voxels at 128³. It faces -Y, with Z up."""

import numpy as np

from benchmarks.training_mixture import PALETTE
from voxcube.geometry.voxels import Voxels


def get_height_map(voxels: Voxels) -> np.ndarray:
    """Return [X, Y] over the bounding box: the top of each column as a fraction of the longest side, or 0."""
    ijk = voxels.ijk - voxels.ijk.min(0)
    heights = np.zeros(ijk.max(0)[:2] + 1)
    np.maximum.at(heights, (ijk[:, 0], ijk[:, 1]), (ijk[:, 2] + 1) / (ijk.max() + 1))
    return heights


def crop_fractions(heights: np.ndarray, x_range: tuple[float, float], y_range: tuple[float, float]) -> np.ndarray:
    x_first, x_last = np.rint(np.multiply(x_range, heights.shape[0])).astype(int)
    y_first, y_last = np.rint(np.multiply(y_range, heights.shape[1])).astype(int)
    return heights[x_first:x_last, y_first:y_last]


def get_main_color(voxels: Voxels) -> str:
    """Return the name of the palette color that is nearest to the most voxels."""
    distances = np.square(voxels.attributes["colour"][:, None] - np.array(list(PALETTE.values()))).sum(2)
    return list(PALETTE)[np.bincount(distances.argmin(1)).argmax()]


def get_top_coverage(voxels: Voxels) -> float:
    """Return the fraction of its bounding rectangle that the top fills: π/4 for a disc."""
    is_top = voxels.ijk[:, 2] >= voxels.ijk[:, 2].max() - 4
    return float((get_height_map(voxels.take(is_top)) > 0).mean())


def has_round_top(voxels: Voxels) -> bool:
    return 0.74 < get_top_coverage(voxels) < 0.85


def has_rectangular_top(voxels: Voxels) -> bool:
    return get_top_coverage(voxels) > 0.95


def has_armrests(voxels: Voxels) -> bool:
    """Whether both sides rise above the seat along its middle."""
    heights = get_height_map(voxels)
    seat_height = np.median(crop_fractions(heights, (0.35, 0.65), (0.2, 0.5)))
    sides = (crop_fractions(heights, x_range, (0.3, 0.5)).max(0) for x_range in ((0, 0.2), (0.8, 1)))
    return all(np.median(side) > seat_height + 0.06 for side in sides)


def has_no_armrests(voxels: Voxels) -> bool:
    return not has_armrests(voxels)


def has_cargo_bed(voxels: Voxels) -> bool:
    """Whether the rear is a trough that is lower than the cabin."""
    heights = get_height_map(voxels)
    rear = crop_fractions(heights, (0, 1), (0.7, 0.88))
    wall_height, floor_height = np.median(rear.max(0)), np.median(rear[len(rear) // 2])
    return floor_height + 0.02 < wall_height < 0.85 * heights.max()


def is_sedan(voxels: Voxels) -> bool:
    """Whether it has a cabin between a lower hood and a lower, closed trunk."""
    heights = get_height_map(voxels)
    hood, trunk = (np.median(crop_fractions(heights, (0.4, 0.6), y_range)) for y_range in ((0.08, 0.2), (0.87, 0.93)))
    return not has_cargo_bed(voxels) and max(hood, trunk) < 0.8 * heights.max()


def is_tall(voxels: Voxels) -> bool:
    return voxels.extents[2] > 1.25 * voxels.extents[:2].max()


def is_low(voxels: Voxels) -> bool:
    return voxels.extents[2] < 0.65 * voxels.extents[:2].max()
