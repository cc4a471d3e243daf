"""LiDAR files, in metres. Whole drives are in `drives`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from voxcube.io.lidar import feather, las, pcd, raw

READERS: dict[str, Callable[..., Any]] = {
    ".bin": raw.read,
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
    ".feather": feather.read_sweep,
}
WRITERS: dict[str, Callable[..., None]] = {
    ".las": partial(las.write, compress=False),
    ".laz": partial(las.write, compress=True),
}
