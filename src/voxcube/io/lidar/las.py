"""LAS and LAZ, through laspy. Positions are the survey's own coordinates, turned into metres."""

import json
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from voxcube.errors import InputError
from voxcube.extras import require
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points, joined
from voxcube.geometry.voxels import Voxels
from voxcube.io.arrays import as_colour
from voxcube.io.files import Readable
from voxcube.io.lidar import geotiff, reprojection
from voxcube.io.lidar.crs import as_wkt, metres_a_unit
from voxcube.io.lidar.labels import ASPRS, ASPRS_OF_SCENE, scene_labels

MAX_POINTS = 2_000_000_000
BATCH = 1 << 20  # points
RGB, NORMAL = ("red", "green", "blue"), ("NormalX", "NormalY", "NormalZ")
LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte is one more
CLASS_NAMES = ("voxcube", 1)  # the record that names the values of the extra dimension `semantic`


class Survey(NamedTuple):
    """What a header says."""

    points: int
    bounds: np.ndarray  # [2, 3] in metres
    crs: str
    classes: tuple[str, ...]


def _check_sizes(file: Any) -> None:
    """laspy and lazrs set memory aside for whatever counts a file declares, so these are held against its size."""

    def numbers(layout: str, at: int) -> tuple[int, ...]:
        if not 0 <= at <= size - struct.calcsize(layout):
            raise ValueError("it is cut short")
        file.seek(at)
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    if file.read(4) != b"LASF":
        raise ValueError("it does not start with LASF")
    size = file.seek(0, 2)
    (minor,), (start, records, kind, width, count) = numbers("<B", 25), numbers("<IIBHI", 96)
    at, extended, count = numbers("<QIQ", 235) if minor >= 4 else (0, 0, count)
    if count > MAX_POINTS:
        raise ValueError(f"it declares {count:,} points; the limit is {MAX_POINTS:,}")
    for _ in range(extended):
        at += 60 + numbers("<Q", at + 20)[0]
    needed = [start, 54 * records, at if extended else 0]
    if kind & 0x80 and count:
        (table,) = numbers("<q", start)
        needed.append(numbers("<II", numbers("<q", size - 8)[0] if table == -1 else table)[1])
    else:
        needed.append(start + count * width)
    if max(needed) > size:
        raise ValueError("it is cut short")
    file.seek(0)


def _check_compression(file: Any, header: Any) -> None:
    """lazrs ends the process on fields that are not the point format's, or on a layer of impossible size.

    In LAZ 1.4 a chunk gives its first point, a count, and the bytes in each of its layers.
    """
    lazrs, kind, before = require("lazrs", "lidar"), header.point_format, file.tell()
    stated = header.vlrs.get("LasZipVlr")[0].record_data
    usual = lazrs.LazVlr.new_for_compression(kind.id, kind.num_extra_bytes).record_data()
    # From byte 32 come a count, and then each field's type, size and version. Any version will do.
    if len({np.delete(np.frombuffer(each, "<u2", offset=32), np.s_[3::3]).tobytes() for each in (stated, usual)}) > 1:
        raise ValueError("its compressed fields are not those of its point format")
    if kind.id not in LAYERS:
        return
    layers = LAYERS[kind.id] + kind.num_extra_bytes
    file.seek(header.offset_to_point_data)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(stated))
    at, size = header.offset_to_point_data + 8, file.seek(0, 2)
    for _, length in filter(lambda chunk: chunk[1], chunks):
        file.seek(min(at, size) + kind.size + 4)
        at += length
        if at > size or kind.size + 4 + 4 * layers + sum(struct.unpack(f"<{layers}I", file.read(4 * layers))) != length:
            raise ValueError("its compressed data is damaged")
    if header.point_count > sum(points for points, _ in chunks):
        raise ValueError("it is cut short")
    file.seek(before)


def _survey(header: Any) -> Survey:
    records = [*header.vlrs, *(header.evlrs or ())]
    wkt = next((record.string for record in records if record.record_id == 2112 and hasattr(record, "string")), "")
    names = [json.loads(r.record_data) for r in records if (r.user_id, r.record_id) == CLASS_NAMES]
    own = names and "semantic" in header.point_format.extra_dimension_names
    file_bounds = np.array([header.mins, header.maxs])
    crs = reprojection.select_metric_crs(as_wkt(wkt, geotiff.read_keys(records)), file_bounds.mean(0))
    bounds = reprojection.convert_bounds_to_meters(file_bounds, crs)
    return Survey(header.point_count, bounds, crs, tuple(map(str, names[0])) if own else ASPRS)


@contextmanager
def _opened(path: Readable) -> Iterator[Any]:
    laspy = require("laspy", "lidar")
    with path.open("rb") as file:
        _check_sizes(file)
        try:
            # The parallel decoder trusts the sizes in a file's table of chunks.
            reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
            if reader.header.are_points_compressed and reader.header.point_count:
                _check_compression(file, reader.header)
            yield reader
        except laspy.LaspyException as error:
            raise ValueError(f"{type(error).__name__}: {error}") from None


def read_survey(path: Readable) -> Survey:
    with _opened(path) as reader:
        survey = _survey(reader.header)
    if not survey.points or not reprojection.has_geocentric_source(survey.crs):
        return survey
    # The header's box is aligned with the Earth's axes, so it overstates the extents in a level frame.
    corners = np.concatenate([batch.bounds for batch in read_batches(path)])
    return survey._replace(bounds=np.array([corners.min(0), corners.max(0)]))


def read_meters_per_unit(path: Readable) -> float:
    """The length of the file's horizontal unit."""
    with _opened(path) as reader:
        return float(metres_a_unit(reprojection.get_file_crs(_survey(reader.header).crs))[0])


def _points(records: Any, survey: Survey) -> Points:
    names = set(records.point_format.dimension_names)
    attributes: dict[str, np.ndarray] = {
        "semantic": np.array(records["classification" if survey.classes is ASPRS else "semantic"], np.int32),
        "intensity": np.array(records["intensity"], np.float32),
        "withheld": np.array(records["withheld"], np.uint8),
    }
    for name, keys in (("colour", RGB), ("normal", NORMAL)):
        if names.issuperset(keys):
            attributes[name] = np.stack([records[key] for key in keys], 1, dtype=np.float32)
    coordinates = np.stack([records.x, records.y, records.z], 1)
    return reprojection.convert_to_meters(Points(coordinates, attributes, survey.classes, survey.crs))


def read_batches(path: Readable) -> Iterator[Points]:
    """A million points at a time, with colours as the file counts them."""
    with _opened(path) as reader:
        survey = _survey(reader.header)
        for records in reader.chunk_iterator(min(BATCH, 64 * BATCH // reader.header.point_format.size)):
            yield _points(records, survey)


def read(path: Readable) -> Points:
    """Every point, noise too. A field that is zero throughout was never filled in, and is left out."""
    if not (batches := list(read_batches(path))):
        raise InputError(f"{path}: holds no points")
    points = joined(batches)
    own = points.classes is not ASPRS
    attributes = {name: v for name, v in points.attributes.items() if v.any() or (own and name == "semantic")}
    if "colour" in attributes:
        attributes["colour"] = as_colour(attributes["colour"])
    classes = points.classes if own else ASPRS[: attributes["semantic"].max() + 1] if "semantic" in attributes else ()
    return Points(points.positions, attributes, classes, points.crs)


def _fields(points: Points) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The standard's dimensions, and the extra ones."""
    found, ones = points.attributes, np.ones(len(points), np.uint8)
    fields: dict[str, np.ndarray] = {"return_number": ones, "number_of_returns": ones}
    extra: dict[str, np.ndarray] = {}
    if "intensity" in found:  # KITTI's runs from 0 to 1
        values = np.nan_to_num(found["intensity"].reshape(len(points), -1)[:, 0].astype(np.float64))
        fields["intensity"] = np.rint(values * (65535 if values.max() <= 1 else 1)).clip(0, 65535).astype(np.uint16)
    if "withheld" in found:
        fields["withheld"] = found["withheld"] != 0
    if "colour" in found:
        fields |= zip(RGB, np.rint(65535 * found["colour"].clip(0, 1)).astype(np.uint16).T, strict=True)
    if "normal" in found:
        extra |= zip(NORMAL, found["normal"].astype(np.float32).T, strict=True)
    if "semantic" in found and points.classes and points.classes == ASPRS[: len(points.classes)]:
        fields["classification"] = found["semantic"].astype(np.uint8)
    elif "semantic" in found:
        codes = np.array([*(ASPRS_OF_SCENE.get(name, 1) for name in SCENE_CLASSES), 7, 1], np.uint8)
        fields["classification"], extra["semantic"] = codes[scene_labels(points)], found["semantic"].astype(np.int32)
    return fields, extra


def write(shape: Mesh | Points | Voxels, file: BinaryIO, compress: bool) -> None:
    """LAS 1.4 in the units of the shape's coordinate system, to a thousandth of one or finer. A voxel is its centre."""
    if isinstance(shape, Mesh):
        raise ValueError("holds points, so voxelize the mesh first: give --voxel-size or --resolution")
    laspy = require("laspy", "lidar")
    points = shape if isinstance(shape, Points) else Points(shape.centres, shape.attributes, shape.classes, shape.crs)
    points = reprojection.convert_to_file_units(points)
    fields, extra = _fields(points)
    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in fields else 6)
    header.generating_software = "voxcube"
    header.global_encoding.wkt = True
    header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in extra.items()])
    if points.crs:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(points.crs))
    if "semantic" in extra:
        header.vlrs.append(laspy.VLR(*CLASS_NAMES, "names of semantic", json.dumps(points.classes).encode()))
    columns = list(points.positions.T)
    digits = math.ceil(math.log10(max(*map(np.ptp, columns), 1e-9)))
    step = 10.0 ** max(min(-3, digits - 5), digits - 9)  # finer for a small object, coarser past 32 bits
    header.scales = np.full(3, step)
    header.offsets = np.array([np.floor(column.min() / (1000 * step)) * (1000 * step) for column in columns])
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    data.x, data.y, data.z = columns
    for name, values in (fields | extra).items():
        data[name] = values
    data.write(file, do_compress=compress)
