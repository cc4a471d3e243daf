"""Drives: posed scans with their labels and boxes, known by the layout of each dataset."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from voxcube.errors import InputError
from voxcube.io.lidar.drives import argoverse, kitti, nuscenes, waymo
from voxcube.io.lidar.drives.drive import Drive

LANDMARKS = {"velodyne", "sensors", "lidar", "annotation", "samples", nuscenes.SWEEPS}


class Recording(NamedTuple):
    """Something that looks like one drive or more, and has not been opened yet."""

    path: Path
    opener: Callable[[Path], list[Drive]]

    def open(self) -> list[Drive]:
        return self.opener(self.path)


def _without_tables(folder: Path) -> list[Drive]:
    raise InputError(f"{folder}: has nuScenes scans but no tables, such as v1.0-mini/{nuscenes.SWEEPS}, so no poses")


def may_be_recording(names: Sequence[str]) -> bool:
    """From the names in a folder alone, so that searching many folders of meshes stays quick."""
    return any(name in LANDMARKS or name.startswith("v1.") for name in names)


def recordings_at(path: Path) -> list[Recording]:
    """Those whose layout starts at `path`; folders further down are not searched."""
    if path.is_file():
        return [Recording(path, waymo.open_file)] if path.suffix.lower() == ".parquet" else []
    if any(path.glob("velodyne/*.[bB][iI][nN]")):
        return [Recording(path, kitti.open_sequence)]
    if any(path.glob("sensors/lidar/*.feather")):
        return [Recording(path, argoverse.open_log)]
    if segments := sorted(path.glob("lidar/[!.]*.parquet")):
        return [Recording(file, waymo.open_file) for file in segments]
    tables = [
        *path.glob(nuscenes.SWEEPS),
        *sorted(path.glob(f"v1.*/{nuscenes.SWEEPS}")),
        *path.glob(f"annotation/{nuscenes.SWEEPS}"),
    ]
    if not tables and (path / "samples" / "LIDAR_TOP").is_dir():
        return [Recording(path, _without_tables)]
    return [Recording(file.parent, nuscenes.open_tables) for file in tables]
