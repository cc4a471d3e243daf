"""A survey's coordinate system as WKT, and its units."""

import functools
from typing import Any

import numpy as np

from voxcube.extras import require
from voxcube.io.lidar import geotiff
from voxcube.io.lidar.geotiff import Key

IN_DEGREES = "its coordinates are degrees; project them to metres first"


def _parsed(wkt: str) -> Any:
    return require("pyproj", "lidar").CRS.from_wkt(wkt)


@functools.lru_cache(maxsize=16)
def metres_a_unit(wkt: str) -> np.ndarray:
    """[3], for x, y and z. Heights with no unit of their own share the horizontal one."""
    if not wkt:
        return np.ones(3)
    crs = _parsed(wkt)
    if crs.is_geographic:
        raise ValueError(IN_DEGREES)
    across = [axis.unit_conversion_factor for axis in crs.axis_info if axis.direction != "up"] or [1.0]
    up = [axis.unit_conversion_factor for axis in crs.axis_info if axis.direction == "up"] or across
    return np.array([across[0], across[0], up[0]])


def _format_unit(unit: geotiff.Unit) -> str:
    return f'UNIT["{unit.name}",{unit.meters!r}]'


def _apply_unit(crs: Any, unit: geotiff.Unit | None) -> str:
    """The WKT of `crs`, in `unit` where the file names one: producers pair a metre system's code with feet."""
    if crs is None:
        return ""
    if unit and not np.isclose(crs.axis_info[0].unit_conversion_factor, unit.meters, rtol=1e-9):
        described = {key: value for key, value in crs.to_json_dict().items() if key != "id"}
        for axis in described["coordinate_system"]["axis"]:
            axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.meters}
        crs = crs.from_json_dict(described)
    return crs.to_wkt("WKT1_GDAL")


def as_wkt(wkt: str, keys: geotiff.Keys) -> str:
    """One text that says all that a file's WKT and its GeoTIFF keys say of its coordinate system."""
    across, up = geotiff.get_horizontal_unit(keys), geotiff.get_vertical_unit(keys)
    wkt = wkt.strip("\0 \r\n'\"") or _apply_unit(geotiff.build_horizontal_crs(keys), across)
    if not wkt and keys.get(Key.MODEL_TYPE) == geotiff.GEOGRAPHIC_MODEL and Key.PROJECTED_CRS not in keys:
        raise ValueError(IN_DEGREES)
    if not wkt and (across or up):
        wkt = f'LOCAL_CS["unknown",{_format_unit(across or geotiff.METER)}]'
    if not wkt or len(_parsed(wkt).axis_info) > 2:
        return wkt
    vertical_crs = geotiff.build_vertical_crs(keys)
    heights = _apply_unit(vertical_crs, up)
    if not heights and up and not np.isclose(up.meters, metres_a_unit(wkt)[2], rtol=1e-9):
        heights = f'VERT_CS["unknown",VERT_DATUM["unknown",2005],{_format_unit(up)},AXIS["Up",UP]]'
    return f'COMPD_CS["unknown",{_parsed(wkt).to_wkt("WKT1_GDAL")},{heights}]' if heights else wkt
