"""Rejecting a scene that cannot be in meters, before it is divided into a huge number of chunks."""

from pathlib import Path

import numpy as np

from voxcube.data.chunks import corners_of, middles_over
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points

MAX_MESH_CHUNK_COUNT = 4096
MAX_GRID_CHUNK_COUNT = 1 << 16
MAX_BUILDING_HEIGHT = 1000.0  # meters
MAX_TERRAIN_SLOPE = 0.1  # height over width, for a scene that is taller than any building
MAX_COARSE_MESH_HEIGHT, MAX_MEAN_FACE_AREA = 300.0, 1000.0  # meters and square meters


def _is_plausible(shape: Mesh | Points, chunk_size: float) -> bool:
    width = shape.extents[:2].max()
    if width > MAX_GRID_CHUNK_COUNT * chunk_size:
        return False
    low, high = np.quantile(corners_of(shape)[:, 2], [0.01, 0.99])  # scans have outliers
    height = high - low
    if height > max(MAX_BUILDING_HEIGHT, MAX_TERRAIN_SLOPE * width):
        return False
    xs, ys = middles_over(shape.bounds, chunk_size)
    if len(xs) * len(ys) >= MAX_GRID_CHUNK_COUNT:
        return False
    if isinstance(shape, Points):
        return True
    if height > MAX_COARSE_MESH_HEIGHT and shape.areas.mean() > MAX_MEAN_FACE_AREA:
        return False
    return min(len(xs) * len(ys), shape.areas.sum() / chunk_size**2) <= MAX_MESH_CHUNK_COUNT


def validate_scene_units(shape: Mesh | Points, chunk_size: float, name: Path | str) -> None:
    if not _is_plausible(shape, chunk_size):
        extents = " by ".join(f"{extent:g}" for extent in shape.extents)
        raise InputError(
            f"{name}: spans {extents} m, so it appears to be in millimeters or centimeters; "
            "scale it to meters or, if it is in meters, divide it into smaller scenes"
        )
