"""Argoverse 2's Feather tables. A sweep is in the frame of the vehicle."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.extras import require
from voxcube.geometry.points import Points
from voxcube.io.files import Readable

CALIBRATION = "calibration/egovehicle_SE3_sensor.feather"
TRANSLATION = ("tx_m", "ty_m", "tz_m")
USUAL_MOUNT = (1.35, 0.0, 1.64)  # of the upper LiDAR, on every car of the fleet to within centimetres


def read_columns(path: Readable, needed: Sequence[str], optional: Sequence[str] = ()) -> dict[str, np.ndarray]:
    arrow = require("pyarrow", "lidar")
    table = arrow.ipc.open_file(path.read_bytes()).read_all()
    table.validate(full=True)
    if missing := [name for name in needed if name not in table.column_names]:
        raise InputError(f"{path}: has no column {missing[0]!r}")
    return {name: table[name].to_numpy() for name in (*needed, *optional) if name in table.column_names}


def stacked(columns: dict[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """[rows, names] float64. A sweep is stored in float16."""
    return np.stack([columns[name] for name in names], 1, dtype=np.float64)


def read_sweep(path: Readable) -> Points:
    columns = read_columns(path, "xyz", ["intensity"])
    attributes = {name: values.astype(np.float32) for name, values in columns.items() if name == "intensity"}
    return Points(stacked(columns, "xyz"), attributes).finite()


def mount(log: Path) -> np.ndarray:
    """[3]: where the upper LiDAR sits on the vehicle that drove a log."""
    if not (log / CALIBRATION).is_file():
        return np.array(USUAL_MOUNT)
    columns = read_columns(log / CALIBRATION, ["sensor_name", *TRANSLATION])
    return stacked(columns, TRANSLATION)[list(columns["sensor_name"]).index("up_lidar")]
