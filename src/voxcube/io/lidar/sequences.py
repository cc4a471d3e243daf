"""Writes scans as a sequence of SemanticKITTI."""

import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.scans import Scan
from voxcube.io.lidar.labels import KITTI, scene_labels

Frame = tuple[Scan, np.ndarray, float]  # with its sensor's rotation [3, 3], and its time in seconds

_NAMES = {"vehicle": "car", "other": "other-object"}
# The last two are for `NOISE` and `UNLABELLED`.
RAW_IDS = np.array([KITTI.index(_NAMES.get(name, name)) for name in (*SCENE_CLASSES, "outlier", "unlabeled")], "<u4")
TO_CAMERA = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
CAMERA = np.array([[720.0, 0, 620, 0], [0, 720, 188, 0], [0, 0, 1, 0]])  # there are no images, but loaders expect it


def _row(matrix: np.ndarray) -> str:
    return " ".join(f"{number:.12e}" for number in matrix[:3].ravel())


def check_folder(folder: Path) -> None:
    """Refuse now what `write_sequence` would refuse later."""
    sequences = folder / "sequences"
    nearest = next(path for path in (sequences, *sequences.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, so it cannot hold sequences of scans")


def write_sequence(folder: Path, frames: Iterable[Frame]) -> Path:
    """Poses keep the scans' own frame as the world.

    The sequence appears whole or not at all, under the first number that `folder` does not have, and is returned.
    """
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder) as scratch:
        partial, poses, times = Path(scratch) / "sequence", [], []
        for name in ("velodyne", "labels"):
            (partial / name).mkdir(parents=True)
        for number, (scan, rotation, time) in enumerate(frames):
            rows = np.zeros((len(scan.points), 4), "<f4")
            rows[:, :3] = (scan.points.positions - scan.sensor) @ rotation
            (partial / "velodyne" / f"{number:06d}.bin").write_bytes(rows.tobytes())
            (partial / "labels" / f"{number:06d}.label").write_bytes(RAW_IDS[scene_labels(scan.points)].tobytes())
            pose = np.vstack([np.column_stack([rotation, scan.sensor]), [0, 0, 0, 1]])
            poses.append(_row(TO_CAMERA @ pose @ TO_CAMERA.T))
            times.append(f"{time:.6e}")
        calibration = [*(f"P{camera}: {_row(CAMERA)}" for camera in range(4)), f"Tr: {_row(TO_CAMERA)}"]
        for name, lines in (("poses", poses), ("times", times), ("calib", calibration)):
            (partial / f"{name}.txt").write_text("\n".join(lines) + "\n", "ascii", newline="\n")
        (folder / "sequences").mkdir(exist_ok=True)
        places = (folder / "sequences" / f"{number:02d}" for number in itertools.count())
        return partial.rename(next(place for place in places if not place.exists() and not place.is_symlink()))
