"""Nearest-voxel search whose cost does not grow with the distance."""

import numpy as np

from voxcube.kernels import tree

EXACT_RADIUS = 6  # voxels


def _coarsen(ijk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct parents [P, 3] of `ijk` [N, 3], and the parent row [N] of each voxel."""
    parents = np.ascontiguousarray(ijk >> 1, np.int32)
    topology = tree.build(parents)
    return tree.coordinates(topology), tree.lookup(topology, parents)


def find_nearest_rows(source_ijk: np.ndarray, query_ijk: np.ndarray) -> np.ndarray:
    """Return the row [Q] of a nearest voxel of the non-empty `source_ijk` for each of `query_ijk`.

    The result is exact within `EXACT_RADIUS`. An unbounded KD-tree query far from a surface visits most of the tree, so
    more distant queries are repeated at half the resolution. Their error is proportional to their distance.
    """
    from scipy.spatial import KDTree

    search_tree = KDTree(source_ijk, balanced_tree=False, compact_nodes=False)
    rows = np.asarray(search_tree.query(query_ijk, distance_upper_bound=EXACT_RADIUS)[1])
    is_distant = rows == len(source_ijk)
    if is_distant.any():
        coarse_source, source_parent_rows = _coarsen(source_ijk)
        coarse_query, query_parent_rows = _coarsen(query_ijk[is_distant])
        child_rows = np.empty(len(coarse_source), np.int64)
        child_rows[source_parent_rows] = np.arange(len(source_ijk))
        coarse_rows = find_nearest_rows(coarse_source, coarse_query)
        rows[is_distant] = child_rows[coarse_rows[query_parent_rows]]
    return rows
