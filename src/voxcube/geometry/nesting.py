"""Keeps each level of a hierarchy the exact coarsening of the next."""

from collections.abc import Sequence

import numpy as np

from voxcube.geometry.voxels import Voxels


def remove_childless_voxels(levels: Sequence[Voxels]) -> list[Voxels]:
    """Return `levels`, coarsest first, without the voxels that the next level's decoder left empty."""
    result = [levels[-1]]
    for level in reversed(levels[:-1]):
        has_children = np.zeros(len(level) + 1, bool)  # the last entry stands for a missing parent
        has_children[result[0].rows_in(level)] = True
        result.insert(0, level.take(has_children[:-1]))
    return result
