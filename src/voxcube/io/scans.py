"""One scan from any file of points, with the place that it was taken from."""

from pathlib import Path

import numpy as np

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.points import FEWEST, Points
from voxcube.geometry.scan_checks import find_up_axis
from voxcube.geometry.scans import CAR_BODY, Scan, find_sensor, off_vehicle
from voxcube.io.files import locate
from voxcube.io.lidar import feather, pcd, raw
from voxcube.io.lidar.labels import NOISE, scene_labels
from voxcube.io.lidar.naming import naming


def _stated_sensor(path: Path) -> np.ndarray | None:
    suffix = path.suffix.lower()
    if suffix == ".feather":
        log = path.absolute().parent.parent.parent
        with naming(log / feather.CALIBRATION):
            return feather.mount(log)
    if suffix == ".pcd":
        with naming(path):
            viewpoint = pcd.viewpoint(locate(path))
        return viewpoint if viewpoint.any() and np.isfinite(viewpoint).all() else None
    return np.zeros(3) if suffix == ".bin" else None


def _choose_rotation(cloud: Points, up: io.Up | None) -> np.ndarray:
    """Return the rotation from the axis `up` to Z.

    `--up` also names the output's axis. If only the unrotated `cloud` has level ground, it was meant for that alone.
    """
    rotation = io.TO_Z_UP[up or "z"]
    if up and find_up_axis(cloud.positions @ rotation.T) != "z" and find_up_axis(cloud.positions) == "z":
        return np.eye(3)
    return rotation


def read_scan(path: Path, labelled: bool = False, up: io.Up | None = None) -> Scan:
    """In the file's own frame, rotated to Z up, in metres, without noise or the returns from the vehicle itself.

    The points have no attributes, unless they are to stay `labelled`. `up` overrides the format's up axis.
    """
    cloud = io.read(path, "z" if up else None)
    if not isinstance(cloud, Points):
        raise InputError(f"{path}: holds a mesh or voxels, not the points of a scan")
    if path.suffix.lower() != ".bin":  # which reads the same whether or not its labels lie beside it
        cloud = cloud.take(scene_labels(cloud) != NOISE)
    if len(cloud) < FEWEST:
        raise InputError(f"{path}: {len(cloud)} points are too few for a scan")
    rotation = _choose_rotation(cloud, up)
    cloud = cloud.transformed(rotation) if up else cloud
    sensor = _stated_sensor(path)
    sensor = find_sensor(cloud.positions) if sensor is None else rotation @ sensor
    cloud = cloud.take(off_vehicle(cloud.positions, sensor, raw.NUSCENES_BODY if raw.is_nuscenes(path) else CAR_BODY))
    if len(cloud) < FEWEST:
        raise InputError(f"{path}: has almost no points beyond the sensor's own vehicle; are they in metres?")
    return Scan(cloud if labelled else Points(cloud.positions, crs=cloud.crs), sensor)
