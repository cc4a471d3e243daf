"""Scans with no header: rows of float32 in a KITTI `.bin` or a nuScenes `.pcd.bin`."""

from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.points import Points
from voxcube.io.files import Readable
from voxcube.io.lidar.labels import KITTI

LAYOUTS = {4: "a KITTI scan (.bin)", 5: "a nuScenes scan (.pcd.bin)"}
FARTHEST = 1e8  # metres; other bytes, read as float32, soon give more
SAMPLES = 2000
NUSCENES_BODY = (1.0, 2.0, 1.0)  # as `CAR_BODY`, for a sensor whose y points forward


def is_nuscenes(path: Readable) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def _likeliest_columns(values: np.ndarray, expected: int) -> int:
    """A file's size cannot tell, but its numbers can: only the true columns differ in magnitude."""
    step = 1 + len(values) // SAMPLES
    while np.gcd(step, 210) > 1:  # so that the samples visit every column, however many there are
        step += 1
    places = np.arange(0, len(values), step)
    places = places[np.isfinite(values[places])]
    magnitudes = np.log(abs(values[places].astype(np.float64)) + 0.01)
    magnitudes -= magnitudes.sum() / max(len(places), 1)
    explained = {}
    for columns in range(3, 9):
        sums, counts = np.bincount(places % columns, magnitudes), np.bincount(places % columns)
        explained[columns] = (sums**2 / counts.clip(1)).sum() / max(magnitudes @ magnitudes, 1e-9)
    enough = max(explained.values()) - 0.02 - 16 / max(len(places), 1)  # the margin that chance could give
    return next(columns for columns in (expected, 4, 5, *explained) if explained[columns] >= enough)


def read_rows(path: Readable, columns: int) -> np.ndarray:
    """[P, columns] float32."""
    data = path.read_bytes()
    values = np.frombuffer(data, "<f4", len(data) // 4)
    if not len(values):
        raise InputError(f"{path}: is empty")
    if (
        max(np.fmax.reduce(values), -np.fmin.reduce(values)) > FARTHEST
        and (abs(values[np.isfinite(values)]) > FARTHEST).any()
    ):
        raise InputError(f"{path}: does not hold the float32 coordinates of {LAYOUTS[columns]}")
    if (found := _likeliest_columns(values, columns)) != columns:
        advice = f"if it is {LAYOUTS[found]}, rename it" if found in LAYOUTS else "save it as .ply or .pcd"
        raise InputError(f"{path}: seems to have {found} columns, but {LAYOUTS[columns]} has {columns}; {advice}")
    if len(data) % (4 * columns):
        raise InputError(f"{path}: is cut short: {len(data)} bytes are not whole points of {columns} float32 columns")
    return values.reshape(-1, columns)


def read_labels(path: Path, dtype: str, points: int) -> np.ndarray:
    data, size = path.read_bytes(), np.dtype(dtype).itemsize
    if len(data) != points * size:
        raise InputError(f"{path}: has {len(data) // size} labels for a scan of {points} points; one of them is cut")
    return np.frombuffer(data, dtype)


def label_path(scan: Path) -> Path:
    return scan.absolute().parent.parent / "labels" / f"{scan.stem}.label"


def kitti_labels(scan: Path, points: int) -> dict[str, np.ndarray]:
    """The attributes `semantic` and `instance`, where SemanticKITTI's label file lies in its place."""
    if not (path := label_path(scan)).is_file():
        return {}
    halves = read_labels(path, "<u4", points).view("<u2")
    return {"semantic": halves[0::2].astype(np.int32), "instance": halves[1::2].astype(np.int32)}


def read(path: Readable) -> Points:
    rows = read_rows(path, 5 if is_nuscenes(path) else 4)
    attributes = {name: column.copy() for name, column in zip(("intensity", "ring"), rows.T[3:], strict=False)}
    labels = kitti_labels(path, len(rows)) if isinstance(path, Path) else {}
    return Points(rows[:, :3].astype(np.float64), attributes | labels, KITTI if labels else ()).finite()
