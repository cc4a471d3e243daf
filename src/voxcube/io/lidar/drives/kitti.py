"""A sequence of SemanticKITTI or of KITTI's odometry set. The world is the frame of the LiDAR at frame 0."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.scans import CAR_BODY
from voxcube.io.files import read_text
from voxcube.io.lidar import raw
from voxcube.io.lidar.drives.drive import Drive, Sweeps, checked_poses, in_world, numbered_files
from voxcube.io.lidar.naming import naming

SPLITS = {"08": "val", **{str(number): "test" for number in range(11, 22)}}
PERIOD = 0.1  # seconds
SEPARATOR_PATTERN = re.compile(r'[;|"]')  # besides whitespace and commas; quotes only enclose cells


def _split_line(line: str) -> list[str]:
    """Commas are decimal commas if other separators already give the 12 values of a matrix."""
    fields = SEPARATOR_PATTERN.sub(" ", line.partition("#")[0]).split()
    if len(fields) >= 12 and all(field == field.strip(",") for field in fields):
        return [field.replace(",", ".") for field in fields]
    return " ".join(fields).replace(",", " ").split()


def _lines(path: Path) -> list[list[str]]:
    with naming(path):
        return [words for words in map(_split_line, read_text(path).splitlines()) if words]


def _matrices(rows: list[list[str]], path: Path) -> np.ndarray:
    """[N, 4, 4] from rows of 12 numbers, or of all 16."""
    for number, row in enumerate(rows, 1):
        # Where all are written as 1.2e+01, a last one of another length has lost digits.
        lengths = [len(word.lstrip("-+")) for word in row] if number == len(rows) and "e" in row[0].lower() else [0, 0]
        if len(row) not in (12, 16) or (len(set(lengths[:-1])) == 1 and lengths[-1] < lengths[0]):
            raise InputError(f"{path}: pose {number} is cut short, or is not the 12 numbers of a 3×4 matrix")
    with naming(path):
        matrices = np.array([[*row, 0, 0, 0, 1][:16] for row in rows], np.float64).reshape(-1, 4, 4)
        return checked_poses(matrices, path)


def _poses_path(folder: Path) -> Path:
    apart = folder.absolute().parent.parent / "poses" / f"{folder.absolute().name}.txt"  # where KITTI itself has them
    return apart if apart.is_file() and not (folder / "poses.txt").exists() else folder / "poses.txt"


def _poses(folder: Path, frames: list[int]) -> np.ndarray:
    """The LiDAR's, from the camera's."""
    path, calibration = _poses_path(folder), folder / "calib.txt"
    if not path.exists():
        raise InputError(f"{path}: no such file, and without poses the scans cannot be put together")
    cameras = _matrices(_lines(path), path)
    if frames[-1] >= len(cameras):
        raise InputError(f"{path}: has {len(cameras)} poses, so none for frame {frames[-1]}")
    if (folder / "times.txt").is_file() and len(cameras) < (count := len(_lines(folder / "times.txt"))):
        raise InputError(f"{path}: has {len(cameras)} poses for the {count} frames of times.txt, so some are missing")
    rows = [words[1:] for words in _lines(calibration) if words[0].rstrip(":") == "Tr"]
    if not rows:
        raise InputError(f"{calibration}: has no line Tr, which places the LiDAR beside the camera")
    (to_camera,) = _matrices(rows[:1], calibration)
    return np.linalg.inv(to_camera) @ cameras[frames] @ to_camera


def _sweeps(files: list[Path], poses: np.ndarray, frames: Sequence[int]) -> Sweeps:
    for frame in frames:
        with naming(files[frame]):
            points = raw.read(files[frame])
        yield frame, in_world(points, poses[frame], CAR_BODY)


def open_sequence(folder: Path) -> list[Drive]:
    files, name = numbered_files(folder / "velodyne", ".bin"), folder.resolve().name
    poses, pairs = _poses(folder, list(files)), [(path, raw.label_path(path)) for path in files.values()]
    return [
        Drive(
            "SemanticKITTI",
            name,
            PERIOD * np.array(list(files)),
            poses[:, :3, 3],
            partial(_sweeps, list(files.values()), poses),
            pairs,
            [_poses_path(folder), folder / "calib.txt"],
            labelled=any(labels.is_file() for _, labels in pairs),
            split=SPLITS.get(name, "train"),
        )
    ]
