"""Builds coordinate reference systems from the GeoTIFF keys of a LAS file, including user-defined ones."""

import functools
import math
import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from voxcube.extras import require

Keys = dict[int, Any]
DOUBLE_RECORD_ID, ASCII_RECORD_ID = 34736, 34737
GEOGRAPHIC_MODEL, GEOCENTRIC_MODEL = 2, 3
DEGREES_PER_UNIT = {9101: 180 / math.pi, 9103: 1 / 60, 9104: 1 / 3600, 9105: 0.9, 9106: 0.9}  # by EPSG code


class Key(IntEnum):
    MODEL_TYPE = 1024
    GEODETIC_CRS = 2048
    GEODETIC_DATUM = 2050
    PRIME_MERIDIAN = 2051
    ANGULAR_UNIT = 2054
    ELLIPSOID = 2056
    SEMI_MAJOR_AXIS = 2057
    SEMI_MINOR_AXIS = 2058
    INVERSE_FLATTENING = 2059
    PRIME_MERIDIAN_LONGITUDE = 2061
    PROJECTED_CRS = 3072
    PROJECTION = 3074
    PROJECTION_METHOD = 3075
    LINEAR_UNIT = 3076
    LINEAR_UNIT_SIZE = 3077
    VERTICAL_CRS = 4096
    VERTICAL_DATUM = 4098
    VERTICAL_UNIT = 4099


# PROJ's name for each value of `Key.PROJECTION_METHOD`.
PROJECTION_METHODS = {
    **{1: "tmerc", 3: "omerc +no_uoff", 4: "labrd", 5: "somerc", 7: "merc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea"},
    **{12: "aeqd", 13: "eqdc", 14: "stere", 15: "stere", 16: "sterea", 17: "eqc", 18: "cass", 19: "gnom", 20: "mill"},
    **{21: "ortho", 22: "poly", 23: "robin", 24: "sinu", 25: "vandg", 26: "nzmg", 27: "tmerc +axis=wsu", 28: "cea"},
    **{9815: "omerc"},
}
LAMBERT_ONE_PARALLEL, POLAR_STEREOGRAPHIC = 9, 15
# The keys of each PROJ parameter. Producers use those of the natural origin, false origin and center interchangeably.
ANGLE_KEYS = {
    "lat_0": (3081, 3085, 3089),
    "lon_0": (3095, 3080, 3084, 3088),
    "lat_1": (3078,),
    "lat_2": (3079,),
    "alpha": (3094,),
    "gamma": (3096,),
}
LENGTH_KEYS = {"x_0": (3082, 3086, 3090), "y_0": (3083, 3087, 3091)}
SCALE_KEYS = {"k_0": (3092, 3093)}


class Unit(NamedTuple):
    name: str
    meters: float


METER = Unit("metre", 1.0)


def read_keys(records: Iterable[Any]) -> Keys:
    """The value of each key in laspy's variable-length `records`: a code, a float or a string."""
    by_id = {record.record_id: record for record in records if record.user_id == "LASF_Projection"}
    keys: Keys = {}
    for key in (key for record in by_id.values() for key in getattr(record, "geo_keys", ())):
        if not key.tiff_tag_location:
            keys[key.id] = key.value_offset
        elif key.tiff_tag_location == DOUBLE_RECORD_ID and DOUBLE_RECORD_ID in by_id:
            doubles = np.frombuffer(by_id[DOUBLE_RECORD_ID].record_data_bytes(), "<f8")
            keys[key.id] = float(doubles[key.value_offset])
        elif key.tiff_tag_location == ASCII_RECORD_ID and ASCII_RECORD_ID in by_id:
            text = by_id[ASCII_RECORD_ID].record_data_bytes().decode("latin-1")
            keys[key.id] = text[key.value_offset : key.value_offset + key.count]
    return keys


@functools.cache
def _load_linear_units() -> dict[int, Unit]:
    units = require("pyproj", "lidar").database.get_units_map("EPSG", "linear").values()
    # The database rounds the US survey foot, whose definition is this fraction.
    return {int(unit.code): Unit(unit.name, unit.conv_factor) for unit in units} | {
        9003: Unit("US survey foot", 1200 / 3937)
    }


def get_horizontal_unit(keys: Keys) -> Unit | None:
    if Key.LINEAR_UNIT not in keys:
        return None
    size = keys.get(Key.LINEAR_UNIT_SIZE, 0)
    return _load_linear_units().get(keys[Key.LINEAR_UNIT], Unit("unknown", size) if size > 0 else None)


def get_vertical_unit(keys: Keys) -> Unit | None:
    return _load_linear_units().get(keys[Key.VERTICAL_UNIT]) if Key.VERTICAL_UNIT in keys else None


def _find_epsg_object(class_name: str, keys: Keys, key: Key) -> Any:
    """The `pyproj.crs` object that `key` names, or None if it is missing or user-defined."""
    if key not in keys:
        return None
    pyproj = require("pyproj", "lidar")
    try:
        return getattr(pyproj.crs, class_name).from_epsg(keys[key])
    except pyproj.exceptions.CRSError:
        return None


def _build_geodetic_crs(keys: Keys) -> Any:
    """From the most specific definition among the keys. Like GDAL, it assumes WGS 84 if there is none."""
    pyproj = require("pyproj", "lidar")
    if crs := _find_epsg_object("CRS", keys, Key.GEODETIC_CRS):
        return crs
    if datum := _find_epsg_object("Datum", keys, Key.GEODETIC_DATUM):
        return pyproj.crs.GeographicCRS(datum=datum)
    if ellipsoid := _find_epsg_object("Ellipsoid", keys, Key.ELLIPSOID):
        parameters = {"a": ellipsoid.semi_major_metre, "b": ellipsoid.semi_minor_metre}
    elif keys.get(Key.SEMI_MAJOR_AXIS) and keys.get(Key.INVERSE_FLATTENING):
        parameters = {"a": keys[Key.SEMI_MAJOR_AXIS], "rf": keys[Key.INVERSE_FLATTENING]}
    elif radius := keys.get(Key.SEMI_MAJOR_AXIS):
        parameters = {"a": radius, "b": keys.get(Key.SEMI_MINOR_AXIS, radius)}
    else:
        return pyproj.CRS.from_epsg(4326)
    if meridian := _find_epsg_object("PrimeMeridian", keys, Key.PRIME_MERIDIAN):
        parameters["pm"] = math.degrees(meridian.longitude * meridian.unit_conversion_factor)
    elif longitude := keys.get(Key.PRIME_MERIDIAN_LONGITUDE):
        parameters["pm"] = longitude * _get_degrees_per_unit(keys)
    return pyproj.CRS(proj="longlat", **parameters)


def _get_degrees_per_unit(keys: Keys) -> float:
    return DEGREES_PER_UNIT.get(keys.get(Key.ANGULAR_UNIT, 0), 1.0)


def _collect_parameters(keys: Keys, key_ids: dict[str, Any], factor: float) -> dict[str, float]:
    return {name: keys[key] * factor for name, ids in key_ids.items() for key in reversed(ids) if key in keys}


def _build_conversion(keys: Keys) -> Any:
    """The map projection, or None if the keys define none."""
    if conversion := _find_epsg_object("CoordinateOperation", keys, Key.PROJECTION):
        return conversion
    if (method_code := keys.get(Key.PROJECTION_METHOD)) not in PROJECTION_METHODS:
        return None
    method = PROJECTION_METHODS[method_code]
    parameters = _collect_parameters(keys, ANGLE_KEYS, _get_degrees_per_unit(keys))
    parameters |= _collect_parameters(keys, LENGTH_KEYS, (get_horizontal_unit(keys) or METER).meters)
    parameters |= _collect_parameters(keys, SCALE_KEYS, 1)
    latitude = parameters.get("lat_0", 0)
    if method_code == LAMBERT_ONE_PARALLEL:
        parameters["lat_1"] = latitude
    elif method_code == POLAR_STEREOGRAPHIC and abs(latitude) != 90:
        parameters |= {"lat_ts": latitude, "lat_0": math.copysign(90, latitude)}
    elif method in ("merc", "eqc", "cea") and "lat_1" in parameters:
        parameters["lat_ts"] = parameters.pop("lat_1")
    elif method.startswith("omerc"):
        parameters["lonc"] = parameters.pop("lon_0", 0)
    elif method == "labrd":
        parameters["azi"] = parameters.pop("alpha", 0)
    definition = " ".join(f"+{name}={value!r}" for name, value in parameters.items())
    return require("pyproj", "lidar").CRS(f"+proj={method} {definition}").coordinate_operation


def _build_geocentric_crs(keys: Keys) -> Any:
    crs = _build_geodetic_crs(keys)
    if crs.is_geocentric:
        return crs
    definition = {key: value for key, value in crs.to_json_dict().items() if key.startswith("datum")}
    axes = crs.from_epsg(4978).coordinate_system.to_json_dict()
    return crs.from_json_dict(definition | {"type": "GeodeticCRS", "name": crs.name, "coordinate_system": axes})


def build_horizontal_crs(keys: Keys) -> Any:
    """The projected or geocentric `pyproj.CRS`, or None if the keys define neither."""
    if crs := _find_epsg_object("CRS", keys, Key.PROJECTED_CRS):
        return crs
    if keys.get(Key.MODEL_TYPE) == GEOCENTRIC_MODEL:
        return _build_geocentric_crs(keys)
    if conversion := _build_conversion(keys):
        pyproj = require("pyproj", "lidar")
        return pyproj.CRS(pyproj.crs.ProjectedCRS(conversion, geodetic_crs=_build_geodetic_crs(keys)).to_wkt())
    for citation in (value for value in keys.values() if isinstance(value, str)):
        if match := re.search(r"ESRI PE String = (PROJCS\[.*\])", citation):
            return require("pyproj", "lidar").CRS.from_wkt(match[1])
    return None


def build_vertical_crs(keys: Keys) -> Any:
    """The vertical `pyproj.CRS`, or None if the keys define none."""
    crs = _find_epsg_object("CRS", keys, Key.VERTICAL_CRS)
    if crs and crs.is_vertical and not crs.is_compound:
        return crs
    # GeoTIFF 1.0 lists datum codes, such as 5103 for NAVD88, as values of `Key.VERTICAL_CRS`.
    for key in (Key.VERTICAL_DATUM, Key.VERTICAL_CRS):
        datum = _find_epsg_object("Datum", keys, key)
        if datum and datum.type_name == "Vertical Reference Frame":
            pyproj = require("pyproj", "lidar")
            crs = pyproj.CRS(pyproj.crs.VerticalCRS(datum.name, datum).to_wkt())
            return crs if Key.VERTICAL_UNIT in keys else None  # a datum alone does not imply meters
    return None
