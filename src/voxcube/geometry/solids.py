"""Edge flags from inside and outside at the lattice's corners.

All voxels that share a corner read the same sign there. Each face of a voxel then has an even number of crossed edges,
so the dual grid has no boundary edge unless a voxel is missing.
"""

import numpy as np

from voxcube.kernels.jit import inlined, parts_for, share, threaded

# The flags of a solid's crossed edges also record which way the surface faces along the edge's axis.
FACING_POSITIVE, FACING_NEGATIVE = 63 / 64, 62 / 64


@inlined
def _is_outside(neighbors: np.ndarray, corner_logits: np.ndarray, voxel: int, first_offset: int) -> bool:
    """For the upper corner of the neighbor at `first_offset`. The order of the sum is the same for every caller."""
    total = np.float32(0)
    for corner in range(8):
        row = neighbors[first_offset + 9 * (corner >> 2) + 3 * (corner >> 1 & 1) + (corner & 1), voxel]
        if row >= 0:
            total += corner_logits[row, 7 - corner]
    return bool(total >= 0)


@threaded
def _fill_flags(part: int, parts: int, neighbors: np.ndarray, corner_logits: np.ndarray, flags: np.ndarray) -> None:
    first, last = share(len(flags), part, parts)
    for voxel in range(first, last):
        is_upper_outside = _is_outside(neighbors, corner_logits, voxel, 13)
        for axis in range(3):
            is_crossed = _is_outside(neighbors, corner_logits, voxel, 13 - 3 ** (2 - axis)) != is_upper_outside
            flags[voxel, axis] = is_crossed * (FACING_POSITIVE if is_upper_outside else FACING_NEGATIVE)


def derive_edge_flags(neighbors: np.ndarray, corner_logits: np.ndarray) -> np.ndarray:
    """Return flags [N, 3] from a neighbor table [27, N] and each voxel's logits [N, 8], which are positive outside."""
    flags = np.empty((len(corner_logits), 3), np.float32)
    _fill_flags(parts_for(len(flags), 4096), neighbors, np.ascontiguousarray(corner_logits, np.float32), flags)
    return flags


def has_solid_flags(flags: np.ndarray) -> bool:
    """Whether all of `flags` [N, 3] come from `derive_edge_flags`."""
    return bool(((flags == 0) | (flags == FACING_POSITIVE) | (flags == FACING_NEGATIVE)).all())
