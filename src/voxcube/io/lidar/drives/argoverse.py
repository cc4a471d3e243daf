"""A log of Argoverse 2. The world is its city's frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from voxcube.geometry.boxes import Tracks
from voxcube.geometry.poses import from_quaternions, posed
from voxcube.geometry.scans import Scan
from voxcube.io.lidar import feather
from voxcube.io.lidar.drives.drive import Drive, Sweeps, checked_poses, checked_sizes, numbered_files, rows_at
from voxcube.io.lidar.naming import naming

POSES, BOXES, TIME = "city_SE3_egovehicle.feather", "annotations.feather", "timestamp_ns"
QUATERNION, SIZE = ("qw", "qx", "qy", "qz"), ("length_m", "width_m", "height_m")


def _table(path: Path, *others: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns, and the pose in each row."""
    with naming(path):
        columns = feather.read_columns(path, [TIME, *QUATERNION, *feather.TRANSLATION, *others])
        poses = from_quaternions(feather.stacked(columns, QUATERNION), feather.stacked(columns, feather.TRANSLATION))
        return columns, checked_poses(poses, path)


def _sweeps(files: list[Path], poses: np.ndarray, sensors: np.ndarray, frames: Sequence[int]) -> Sweeps:
    """A sweep is in the vehicle's frame already, with its motion and its own returns taken out."""
    for frame in frames:
        with naming(files[frame]):
            points = feather.read_sweep(files[frame])
        yield frame, Scan(replace(points, positions=posed(points.positions, poses[frame])), sensors[frame])


def open_log(folder: Path) -> list[Drive]:
    files = numbered_files(folder / "sensors" / "lidar", ".feather")
    times, (known, vehicle), tracks = np.array(list(files)), _table(folder / POSES), None
    poses = vehicle[rows_at(known[TIME], times, folder / POSES)]
    with naming(folder / feather.CALIBRATION):
        sensors = poses[:, :3, :3] @ feather.mount(folder) + poses[:, :3, 3]
    if (folder / BOXES).exists():
        boxes, local = _table(folder / BOXES, "track_uuid", "category", *SIZE)
        world = vehicle[rows_at(known[TIME], boxes[TIME], folder / POSES)] @ local
        with naming(folder / BOXES):
            sizes, seconds = checked_sizes(feather.stacked(boxes, SIZE), folder / BOXES), (boxes[TIME] - times[0]) / 1e9
            tracks = Tracks(boxes["track_uuid"], boxes["category"], seconds, world, sizes) if len(sizes) else None
    sweeps, place = partial(_sweeps, list(files.values()), poses, sensors), folder.resolve()
    paths, tables = [[path] for path in files.values()], [folder / name for name in (POSES, BOXES, feather.CALIBRATION)]
    return [
        Drive(
            "Argoverse 2",
            place.name,
            (times - times[0]) / 1e9,
            sensors,
            sweeps,
            paths,
            tables,
            False,
            tracks,
            place.parent.name,
        )
    ]
