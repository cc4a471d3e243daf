"""What every dataset's drive looks like once it is open."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.boxes import Tracks
from voxcube.geometry.points import Points
from voxcube.geometry.poses import are_rigid, posed
from voxcube.geometry.scans import Scan, off_vehicle

Sweeps = Iterator[tuple[int, Scan]]
LONGEST_BOX = 1000.0  # metres


@dataclass(frozen=True, eq=False)
class Drive:
    """Frames in order of time, in one world frame, in metres. Scans stay on disk until they are asked for."""

    dataset: str
    name: str
    times: np.ndarray  # [F] seconds
    sensors: np.ndarray  # [F, 3]: where the main LiDAR was
    # The scans of some frames, each with its frame's number; a frame has one for each LiDAR and return. Points may
    # have `semantic` and `instance` as their dataset counts them, and `withheld` where they hit the vehicle itself.
    sweeps: Callable[[Sequence[int]], Sweeps]
    frame_files: Sequence[Sequence[Path]]  # [F]: the files that hold each frame's points and labels
    tables: Sequence[Path]  # those that hold its poses and boxes
    labelled: bool  # whether any points have classes
    tracks: Tracks | None = None
    split: str = ""  # as the dataset divides its drives, where that is known

    @property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.sensors, axis=0), axis=1).sum())


def in_world(points: Points, pose: np.ndarray, body: tuple[float, float, float]) -> Scan:
    """Points in their sensor's frame, which `pose` takes to the world. `body` is the vehicle around that sensor."""
    own = {"withheld": ~off_vehicle(points.positions, np.zeros(3), body)}
    return Scan(
        replace(points, positions=posed(points.positions, pose), attributes=points.attributes | own), pose[:3, 3].copy()
    )


def checked_poses(poses: np.ndarray, path: Path) -> np.ndarray:
    if not (rigid := are_rigid(poses)).all():
        raise InputError(f"{path}: pose {rigid.argmin() + 1} is not a rotation and a translation")
    return poses


def checked_sizes(sizes: np.ndarray, path: Path) -> np.ndarray:
    if not ((sizes >= 0) & (sizes < LONGEST_BOX)).all():
        raise InputError(f"{path}: a box's size is not from 0 to {LONGEST_BOX:g} m")
    return sizes


def rows_at(times: np.ndarray, wanted: np.ndarray, path: Path) -> np.ndarray:
    """The row of the table of poses `path` for each of `wanted`. Times are integers: a float would round them."""
    rows = {time: row for row, time in enumerate(times.tolist())}
    if missing := [time for time in wanted.tolist() if time not in rows]:
        raise InputError(f"{path}: has no pose for the time {missing[0]}")
    return np.array([rows[time] for time in wanted.tolist()], np.int64)


def numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    """By the number that is each one's name, in its order."""
    files = [path for path in folder.iterdir() if path.suffix.lower() == suffix and not path.name.startswith(".")]
    if stray := [path for path in files if not path.stem.isdecimal()]:
        raise InputError(f"{stray[0]}: its name is not a number, so its pose cannot be found")
    if not files:
        raise InputError(f"{folder}: holds no {suffix} scans")
    return dict(sorted((int(path.stem), path) for path in files))
