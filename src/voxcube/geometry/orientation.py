"""Normals and dual-grid values estimated from voxel occupancy alone."""

import numpy as np

from voxcube.geometry.surface import AROUND_EDGE
from voxcube.kernels import tree

WINDOW_OFFSETS = np.argwhere(np.ones((3, 3, 3))).astype(np.float32) - 1  # in the order of `tree.window`
TIE_BREAK_DIRECTION = np.array([0.31, 0.53, 0.79])  # the one that `voxelize` uses for two-sided surfaces
VERTICAL_BIAS = np.diag([2e-3, 1e-3, 0])  # an isolated voxel or a horizontal line faces up
MIN_CROSSING_COSINE = 0.3  # between an edge and the normal of a surface that crosses it


def _fit_plane_normals(ijk: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the unsigned direction [R, 3] of minimum variance in the 3³ window around each of `rows`."""
    neighbor_rows = tree.window(tree.build(ijk), ijk[rows], tree.ONE_SAMPLE, 3)
    weights = (neighbor_rows.T >= 0).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    means = weights @ WINDOW_OFFSETS
    products = WINDOW_OFFSETS[:, :, None] * WINDOW_OFFSETS[:, None]
    covariances = np.tensordot(weights, products, 1) - means[:, :, None] * means[:, None]
    return np.linalg.eigh(covariances + VERTICAL_BIAS)[1][..., 0]


def _count_before_and_after(values: np.ndarray, starts_line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of `values` up to and including each element, and after it, within its line."""
    line_indices = np.cumsum(starts_line) - 1
    totals = np.bincount(line_indices, values).astype(np.int64)
    remaining = np.cumsum(totals)[line_indices] - np.cumsum(values)
    return totals[line_indices] - remaining, remaining


def _vote_for_exterior(ijk: np.ndarray, axis: int, is_grounded: bool) -> np.ndarray:
    """Return [N] votes that are positive where the exterior is on the positive side of `axis`.

    A side is exterior if an even number of surfaces lies beyond it. With `is_grounded`, the lowest surface faces up.
    """
    other_axes = [(axis + 1) % 3, (axis + 2) % 3]
    order = np.lexsort(ijk[:, [axis, *other_axes]].T)
    steps = np.diff(ijk[order], axis=0)
    starts_line = np.append(True, steps[:, other_axes].any(1))
    starts_surface = starts_line | np.append(True, steps[:, axis] > 1)
    surface_rank, surfaces_after = _count_before_and_after(starts_surface, starts_line)
    if is_grounded:
        sorted_votes = np.where((surface_rank == 1) | (surfaces_after % 2 == 0), 1.0, -1.0)
    else:
        voxel_rank, voxels_after = _count_before_and_after(np.ones(len(ijk), bool), starts_line)
        parity_votes = (surface_rank - 1) % 2 - surfaces_after % 2
        sorted_votes = parity_votes + 0.5 * np.sign(voxel_rank - 1 - voxels_after)
    votes = np.empty(len(ijk))
    votes[order] = sorted_votes
    return votes


def estimate_normals(ijk: np.ndarray, rows: np.ndarray, is_scene: bool) -> np.ndarray:
    """Return outward unit normals [R, 3] for `rows` of the sorted voxels `ijk`. With `is_scene`, ground faces up."""
    normals = _fit_plane_normals(ijk, rows)
    votes = np.stack([_vote_for_exterior(ijk, axis, is_scene and axis == 2)[rows] for axis in range(3)], 1)
    # Only lines that cross a surface carry information about its sides.
    agreement = (normals * abs(normals) * (votes + 0.1 * TIE_BREAK_DIRECTION)).sum(1, keepdims=True)
    return np.where(agreement < 0, -normals, normals).astype(np.float32)


def estimate_surface(ijk: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return the attribute `surface` [N, 6] of a mesh through the centers of the sorted voxels `ijk`."""
    is_occupied = tree.window(tree.build(ijk), ijk, tree.ONE_SAMPLE, 2) >= 0
    has_quad = is_occupied[AROUND_EDGE].all(1).T
    surface = np.full((len(ijk), 6), 0.5, np.float32)
    surface[:, 3:] = has_quad & (abs(normals) > MIN_CROSSING_COSINE)
    return surface
