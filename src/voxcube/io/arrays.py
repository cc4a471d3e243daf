"""Bare arrays, in their own axes: point clouds and dense grids in `.npy`."""

import math
from typing import IO

import numpy as np

from voxcube.geometry.fields import zero_set
from voxcube.geometry.points import FEWEST, Points
from voxcube.geometry.voxels import Voxels
from voxcube.io.cells import as_cells, check_count
from voxcube.io.files import Readable, size_of


def as_colour(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, whether they were that already, bytes or 16-bit words."""
    top = np.nanmax(values, initial=0)
    scale = 65535 if top > 255 else 255 if top > 1.001 or values.dtype == np.uint8 else 1
    colours = np.nan_to_num(np.divide(values, scale, dtype=np.float32), copy=False)
    return colours.clip(0, 1, out=colours)


def read_array(file: IO[bytes], room: int) -> np.ndarray:
    """An `.npy` array whose header asks for no more than the `room` bytes that there are. No pickle is loaded."""
    newer = np.lib.format.read_magic(file) > (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_2_0 if newer else np.lib.format.read_array_header_1_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if math.prod(shape) * max(dtype.itemsize, 1) > room:
        raise ValueError(f"it is cut short of the array of shape {shape} that it declares")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _is_normal(values: np.ndarray) -> bool:
    return bool(np.allclose(np.linalg.norm(values, axis=1), 1, atol=0.02) and values.min() < 0)


def _rank_colour_columns(values: np.ndarray) -> int:
    """Return 0 if `values` [N, 3] cannot be colours, and otherwise a rank that is higher for more common scales."""
    if not values.min() >= 0:
        return 0
    max_value = values.max()
    if max_value <= 1.001 or (max_value <= 255 and not (values % 1).any()):
        return 3
    return 2 if (values.max(0) > 255).all() and not (values % 1).any() else 1


def build_point_cloud(rows: np.ndarray) -> Points:
    """Interpret unnamed columns after x, y and z: three of unit length are normals, and three others are colours.

    A single column, such as intensity or alpha, may precede or follow them. Rows with no position are dropped.
    """
    if not np.isfinite(rows[:, :3]).all():
        rows = rows[np.isfinite(rows[:, :3]).all(1)]
    attributes, column_count = {}, min(rows.shape[1], 12) if len(rows) else 3
    starts = [start for start in range(3, column_count - 2) if (start - 3) % 3 <= column_count % 3]
    if normal_start := next((start for start in starts if _is_normal(rows[:, start : start + 3])), None):
        attributes["normal"] = rows[:, normal_start : normal_start + 3].astype(np.float32)
        starts = [start for start in starts if abs(start - normal_start) >= 3]
    ranks = {start: _rank_colour_columns(np.nan_to_num(rows[:, start : start + 3])) for start in starts}
    if any(ranks.values()):
        colour_start = max(ranks, key=ranks.__getitem__)
        attributes["colour"] = as_colour(np.nan_to_num(rows[:, colour_start : colour_start + 3]))
    return Points(rows[:, :3].astype(np.float64), attributes)


def read_npy(path: Readable) -> Points | Voxels:
    with path.open("rb") as file:
        array = read_array(file, size_of(path))
        if file.read(1):
            raise ValueError(f"it has more data than the array of shape {array.shape} that it declares")
    array = array.squeeze() if array.ndim > 3 or array.shape[:1] == (1,) else array
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError("it must hold finite numbers")
    if array.ndim == 2 and 3 <= min(array.shape) <= 12:
        return build_point_cloud(array if array.shape[1] <= 12 else array.T)
    if array.ndim == 3 and array.shape[2] == 3 and array.shape[1] >= FEWEST and array.dtype.kind == "f":
        raise ValueError(f"it holds {len(array)} clouds; save each in a file of its own")
    if array.ndim != 3 or min(array.shape) < 2:
        raise ValueError(f"its shape {array.shape} is neither N×3 points nor a grid in three dimensions")
    if array.min() < 0:
        return zero_set(array)
    check_count(int(np.count_nonzero(filled := array > 0.5)))
    return Voxels(as_cells(np.argwhere(filled)), 1.0, np.zeros(3)).sorted()
