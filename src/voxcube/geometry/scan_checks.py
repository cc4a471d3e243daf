"""Plausibility checks on the up axis and the unit of a scan, which most file formats do not state."""

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.scans import Scan

MAX_HEIGHT_RATIO = 3.0  # of the vertical spread to the smaller horizontal one; a street on its side has about 10
MIN_RANGE = 3.0  # meters
MIN_FRACTION_IN_SCENE = 0.25
MAX_SENSOR_HEIGHT = 4.5  # meters: above any road vehicle, and below a car's sensor measured in feet
UNIT_ADVICE = "scan coordinates must be in meters, not in millimeters, centimeters, feet or kilometers"


def find_up_axis(positions: np.ndarray) -> str:
    """Return "z", unless `positions` [P, 3] are far flatter along "x" or "y"."""
    low, high = np.quantile(positions, [0.1, 0.9], axis=0)
    spreads = high - low
    # An upright scan of a narrow street is thin along one horizontal axis, but not much taller than it is wide.
    is_rotated = min(spreads[2], spreads[:2].max()) > MAX_HEIGHT_RATIO * spreads[:2].min()
    return "xy"[spreads[:2].argmin()] if is_rotated else "z"


def validate_scan(scan: Scan, scene_size: float) -> None:
    """Raise `InputError` unless `scan` is Z-up, in meters, and substantially inside a scene `scene_size` wide."""
    if scan.points.crs:  # a coordinate system defines both the axes and the unit
        return
    if (up_axis := find_up_axis(scan.points.positions)) != "z":
        raise InputError(f"the scan's ground is vertical; set --up to its up axis, probably {up_axis}")
    offsets = scan.points.positions - scan.sensor
    distances = np.hypot(offsets[:, 0], offsets[:, 1])
    if (scan_range := np.quantile(distances, 0.95)) < MIN_RANGE:
        raise InputError(f"the scan extends only {scan_range:.3g} from its sensor; {UNIT_ADVICE}")
    if (fraction := np.mean(distances < scene_size / 2)) < MIN_FRACTION_IN_SCENE:
        raise InputError(
            f"only {fraction:.0%} of the scan's points are within {scene_size / 2:g} m of its sensor; {UNIT_ADVICE}"
        )
    near_heights = offsets[distances <= np.quantile(distances, 0.3), 2]
    if (sensor_height := -np.quantile(near_heights, 0.15)) > MAX_SENSOR_HEIGHT:
        raise InputError(
            f"the scan's sensor is {sensor_height:.3g} above the ground, and the maximum is {MAX_SENSOR_HEIGHT} m; "
            f"{UNIT_ADVICE}"
        )
