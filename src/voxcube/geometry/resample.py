"""Voxels on another lattice."""

from dataclasses import replace

import numpy as np

from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize, voxelize_levels
from voxcube.geometry.voxels import Voxels


def resample(voxels: Voxels, voxel_size: float) -> Voxels:
    """Voxelize their surface anew."""
    return replace(voxelize(extract_mesh(voxels), voxel_size), crs=voxels.crs)


def rotated(voxels: Voxels, rotation: np.ndarray) -> Voxels:
    """Under a rotation that takes axes to axes."""
    if np.array_equal(rotation, np.eye(3)):
        return voxels
    origin = rotation @ voxels.origin
    if "surface" in voxels.attributes:  # its flags belong to edges that a turn would move
        return voxelize_levels(extract_mesh(voxels).transformed(rotation), voxels.voxel_size, origin, [1])[0]
    ijk = np.empty_like(voxels.ijk)
    for axis, source in enumerate(abs(rotation).argmax(1)):
        ijk[:, axis] = voxels.ijk[:, source] if rotation[axis, source] > 0 else -1 - voxels.ijk[:, source]
    normals = {name: v @ rotation.T.astype(np.float32) for name, v in voxels.attributes.items() if name == "normal"}
    return replace(voxels, ijk=ijk, origin=origin, attributes=voxels.attributes | normals).sorted()
