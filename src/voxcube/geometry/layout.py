"""Top-down masks of a scene's classes."""

from collections.abc import Sequence

import numpy as np

from voxcube.geometry.voxels import Voxels


def rasterize_layout(voxels: Voxels, class_groups: Sequence[Sequence[str]], resolution: int) -> np.ndarray:
    """Return [groups, resolution, resolution] bool: the columns that hold a voxel of each group of class names."""
    layout = np.zeros((len(class_groups), resolution, resolution), bool)
    for mask, names in zip(layout, class_groups, strict=True):
        class_ids = [index for index, name in enumerate(voxels.classes) if name in names]
        is_member = np.isin(voxels.attributes["semantic"].ravel(), class_ids)
        mask[tuple(voxels.ijk[is_member, :2].T)] = True
    return layout
