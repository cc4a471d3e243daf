"""Converts between a file's coordinates and level meters.

Most systems need only a unit factor. Geocentric systems and projections that distort lengths, such as Web Mercator,
are reprojected to a local transverse Mercator system, whose WKT stores the file's system as a remark for writing.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from voxcube.extras import require
from voxcube.geometry.points import Points
from voxcube.io.lidar.crs import metres_a_unit

MAX_SCALE_ERROR = 0.005  # UTM and State Plane zones stay below 0.001
ZONE_WIDTH = 0.25  # degrees; adjacent tiles share a zone, and grid north is within 0.125° of true north
AREA_MARGIN = 5.0  # degrees beyond a system's area of use
REMARK_PREFIX = "Reprojected from "


@functools.lru_cache(maxsize=16)
def _parse_horizontal_crs(wkt: str) -> Any:
    crs = require("pyproj", "lidar").CRS.from_wkt(wkt)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    crs = crs.source_crs if crs.is_bound else crs
    return crs.to_2d() if crs.is_projected else crs


@functools.lru_cache(maxsize=16)
def _create_geographic_transformer(wkt: str) -> Any:
    pyproj, crs = require("pyproj", "lidar"), _parse_horizontal_crs(wkt)
    return pyproj.Transformer.from_crs(crs, pyproj.crs.GeographicCRS(datum=crs.datum), always_xy=True)


@functools.lru_cache(maxsize=16)
def _build_local_crs(file_crs: str, central_meridian: float) -> str:
    pyproj = require("pyproj", "lidar")
    conversion = pyproj.crs.coordinate_operation.TransverseMercatorConversion(0, central_meridian)
    geographic_crs = pyproj.crs.GeographicCRS(datum=_parse_horizontal_crs(file_crs).datum)
    crs = pyproj.crs.ProjectedCRS(conversion, "Local transverse Mercator", geodetic_crs=geographic_crs)
    return pyproj.CRS.from_json_dict(crs.to_json_dict() | {"remarks": REMARK_PREFIX + file_crs}).to_wkt()


@functools.lru_cache(maxsize=16)
def _find_area_of_use(wkt: str) -> Any:
    crs = _parse_horizontal_crs(wkt)
    # WKT 1 has no area of use. The low confidence also identifies an EPSG system whose unit the file replaced.
    return crs.area_of_use or ((code := crs.to_epsg(min_confidence=25)) and crs.from_epsg(code).area_of_use)


def _is_in_area_of_use(wkt: str, longitude: float, latitude: float) -> bool:
    if not (area := _find_area_of_use(wkt)):
        return True
    width = (area.east - area.west) % 360 or 360  # an area may cross the antimeridian
    is_in_longitude = (longitude - area.west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    return is_in_longitude and area.south - AREA_MARGIN <= latitude <= area.north + AREA_MARGIN


def select_metric_crs(file_crs: str, center: np.ndarray) -> str:
    """`file_crs` if it is level and true to scale at `center` [3], or else a local system that is."""
    meters_per_unit = metres_a_unit(file_crs)[0]
    if not file_crs or not ((crs := _parse_horizontal_crs(file_crs)).is_projected or crs.is_geocentric):
        return file_crs
    samples = center + np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0.6, 0.8, 0]]) / meters_per_unit
    try:
        longitudes, latitudes, _ = _create_geographic_transformer(file_crs).transform(*samples.T, errcheck=True)
    except require("pyproj", "lidar").exceptions.ProjError:  # no inverse projection, so only the unit is known
        return file_crs
    if crs.is_projected:
        lengths = crs.get_geod().inv(longitudes[[0, 0, 0]], latitudes[[0, 0, 0]], longitudes[1:], latitudes[1:])[2]
        # Coordinates outside the area of use are not in this projection, so its distortion does not apply to them.
        if not abs(lengths - 1).max() > MAX_SCALE_ERROR or not _is_in_area_of_use(
            file_crs, longitudes[0], latitudes[0]
        ):
            return file_crs
    return _build_local_crs(file_crs, ZONE_WIDTH * round(longitudes[0] / ZONE_WIDTH))


@functools.lru_cache(maxsize=16)
def get_file_crs(crs: str) -> str:
    """The inverse of `select_metric_crs`."""
    if REMARK_PREFIX not in crs:
        return crs
    remarks = require("pyproj", "lidar").CRS.from_wkt(crs).remarks or ""
    return remarks.removeprefix(REMARK_PREFIX) if remarks.startswith(REMARK_PREFIX) else crs


def has_geocentric_source(crs: str) -> bool:
    return get_file_crs(crs) != crs and _parse_horizontal_crs(get_file_crs(crs)).is_geocentric


@functools.lru_cache(maxsize=16)
def _create_local_transformer(crs: str) -> Any:
    source, target = _parse_horizontal_crs(get_file_crs(crs)), _parse_horizontal_crs(crs)
    target = target.to_3d() if source.is_geocentric else target
    return require("pyproj", "lidar").Transformer.from_crs(source, target, always_xy=True)


def _transform_positions(positions: np.ndarray, crs: str, direction: str) -> np.ndarray:
    x, y, z = _create_local_transformer(crs).transform(*positions.T, direction=direction, errcheck=True)
    if not has_geocentric_source(crs):
        z = z * metres_a_unit(get_file_crs(crs))[2] ** (1 if direction == "FORWARD" else -1)
    return np.stack([x, y, z], 1)


def _reproject_points(points: Points, direction: str) -> Points:
    attributes = dict(points.attributes)
    if "normal" in attributes:
        samples = _transform_positions(points.positions[0] + np.eye(4, 3, -1), points.crs, direction)
        left_vectors, _, right_vectors = np.linalg.svd(samples[1:] - samples[0])
        attributes["normal"] = (attributes["normal"] @ left_vectors @ right_vectors).astype(np.float32)
    return replace(
        points, positions=_transform_positions(points.positions, points.crs, direction), attributes=attributes
    )


def convert_to_meters(points: Points) -> Points:
    """`points` has the file's coordinates, and the `crs` that `select_metric_crs` returned."""
    if get_file_crs(points.crs) == points.crs:
        return replace(points, positions=points.positions * metres_a_unit(points.crs))
    return _reproject_points(points, "FORWARD")


def convert_bounds_to_meters(bounds: np.ndarray, crs: str) -> np.ndarray:
    """[2, 3]: a box around the converted corners and edge centers of `bounds`."""
    if get_file_crs(crs) == crs:
        return bounds * metres_a_unit(crs)
    samples = np.stack(np.meshgrid(*np.linspace(bounds[0], bounds[1], 3).T), -1).reshape(-1, 3)
    return convert_to_meters(Points(samples, crs=crs)).bounds


def convert_to_file_units(points: Points) -> Points:
    """The inverse of `convert_to_meters`, with the file's `crs`."""
    if (file_crs := get_file_crs(points.crs)) == points.crs:
        return replace(points, positions=points.positions / metres_a_unit(file_crs))
    return replace(_reproject_points(points, "INVERSE"), crs=file_crs)
