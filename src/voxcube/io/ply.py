"""A PLY mesh or point cloud: text or binary in either byte order, with polygons, triangle strips and textures."""

import codecs
import itertools
import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from voxcube.geometry.materials import GREY, Materials, Texture
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.io.colours import pop_colour
from voxcube.io.files import Readable, companion
from voxcube.io.mtl import decode_file_name
from voxcube.io.polygons import triangulate
from voxcube.io.text import Lines, read_text_bytes, whole
from voxcube.kernels.jit import compiled

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)},
    **{"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"},
}
CORNER_LISTS = ("vertex_indices", "vertex_index")
CHANNELS = {"colour": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}
UV_NAMES = (("texture_u", "texture_v"), ("texture_s", "texture_t"), ("s", "t"), ("u", "v"))
LABELS = ("semantic", "label", "class", "classification", "scalar_label", "scalar_classification")
IGNORED = {"alpha", "flags", "colour", "normal", "surface", *itertools.chain(*UV_NAMES)}
END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n|$)", re.IGNORECASE)

Element = dict[str, tuple[np.ndarray, np.ndarray]]  # by property: how many values each record has, and the values


class Property(NamedTuple):
    name: str
    value: np.dtype
    length: np.dtype | None  # of the count that opens a list


@compiled
def _walk(body: np.ndarray, at: int, widths: np.ndarray, big: bool, starts: np.ndarray, lengths: np.ndarray) -> int:
    """Where each property of each record starts, and how many values it has. Returns the end, or -1 past the data.

    `widths` [properties, 2] gives the size of a value and of a list's count, in items of `body`.
    """
    for record in range(starts.shape[1]):
        for column in range(len(widths)):
            value, count = widths[column, 0], widths[column, 1]
            if at + count > len(body):
                return -1
            if count and body[at] % 1 != 0:
                return -1
            length = 0 if count else 1
            for digit in range(count):
                length = length * 256 + int(body[at + (digit if big else count - 1 - digit)])
            starts[column, record], lengths[column, record] = at + count, length
            at += count + length * value
            if not 0 <= length <= len(body) or at > len(body):
                return -1
    return at


def _parse_header(header: str) -> tuple[str, list[tuple[str, int, list[Property]]]]:
    encoding = ""
    elements: list[tuple[str, int, list[Property]]] = []
    for keyword, *words in filter(None, map(str.split, re.split("[\r\n]", header.lower()))):
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            elements.append((words[0], int(words[1]), []))
        elif keyword == "property":
            if not elements or len(words) != (4 if words[:1] == ["list"] else 2) or {*words[:-1]} - {"list", *TYPES}:
                raise ValueError(f"its header has an invalid line {' '.join([keyword, *words])[:60]!r}")
            types = [np.dtype(BYTE_ORDERS[encoding] + TYPES[name]) for name in words[:-1] if name != "list"]
            elements[-1][2].append(Property(words[-1], types[-1], types[0] if words[0] == "list" else None))
    return encoding, elements


def _split_header(data: bytes) -> tuple[bytes, int]:
    """Return the header and the index at which the body starts."""
    end = END_OF_HEADER.search(data)
    if end is None or b"ply" not in data[:8].lower():
        raise ValueError("it has no PLY header")
    header = data[: end.start()]
    # If every line of the header ends in a lone CR, a LF after the last one is the first byte of a binary body.
    return header, end.end() - (end[1] == b"\r\n" and b"\n" not in header + end[0][:1])


def _convert_text_values(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert to an integer `dtype` only where that changes no value."""
    if dtype.kind == "f":
        return values
    integers = values.astype(dtype)
    return integers if np.array_equal(integers, values) else values


def _check_records_match_lines(record_starts: np.ndarray, value_counts: np.ndarray) -> None:
    """Reject text in which a missing value and an extra value cancel, and shift the records between them."""
    line_starts = np.cumsum(value_counts) - value_counts
    fewer_starts, more_starts = sorted((record_starts, line_starts), key=len)
    if not np.array_equal(fewer_starts, more_starts) and not np.isin(fewer_starts, more_starts).all():
        raise ValueError("its lines do not have the numbers of values that its header declares")


def _read_elements(header: bytes, data: memoryview) -> dict[str, Element]:
    encoding, elements = _parse_header(header.decode("latin-1"))
    if text := encoding == "ascii":
        lines = Lines(bytes(data))
        value_counts, body = lines.parse_numbers(np.arange(len(lines)))
    else:
        body = np.frombuffer(data, np.uint8)
    found: dict[str, Element] = defaultdict(dict)
    at, record_starts = 0, [np.empty(0, np.int64)]
    for element, count, properties in elements:
        if count * len(properties) > len(body):
            raise ValueError("it is cut short")
        sizes = [(p.value.itemsize, 0 if p.length is None else p.length.itemsize) for p in properties]
        widths = np.array(sizes, np.int64).reshape(-1, 2).clip(0, 1 if text else 8)
        starts, lengths = np.empty((2, len(properties), count), np.int64)
        at = _walk(body, at, widths, encoding == "binary_big_endian", starts, lengths) if properties else at
        if at < 0:
            raise ValueError("it is cut short, or its header does not match its data")
        if text and properties:
            record_starts.append(starts[0] - widths[0, 1])
        if element not in ("vertex", "face", "tristrips"):
            continue
        for (name, dtype, _), first, length, (width, _) in zip(properties, starts, lengths, widths, strict=True):
            places = np.repeat(first - (np.cumsum(length) - length) * width, length)
            places += np.arange(len(places)) * width
            if text:
                values = _convert_text_values(body[places], dtype)
            else:
                values = np.ndarray(len(body) - width + 1, dtype, body, strides=1)[places]
                values = values.astype(dtype.newbyteorder("="), copy=False)
            found[element][name] = length, values
    if at < len(body) and (text or bytes(data[at:]).strip(b"\r\n")):
        raise ValueError(f"it has {len(body) - at:,} more {'values' if text else 'bytes'} than its header declares")
    if text:
        _check_records_match_lines(np.concatenate(record_starts), value_counts)
    return found


def _get_columns(element: Element) -> dict[str, np.ndarray]:
    """Return the properties that have equally many values in every record, as [N] or [N, channels]."""
    return {
        name: values if lengths[0] == 1 else values.reshape(len(lengths), -1)
        for name, (lengths, values) in element.items()
        if len(values) and (lengths == lengths[0]).all()
    }


def vertex_attributes(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Takes colours, normals and classes by their usual names. `a_0`, `a_1`... are the channels of `a`."""
    for name in [name[:-2] for name in columns if name.endswith("_0")]:
        keys = tuple(itertools.takewhile(columns.__contains__, (f"{name}_{n}" for n in itertools.count())))
        columns[name] = np.stack([columns.pop(key) for key in keys], 1)
    found = pop_colour(columns)
    if all(key in columns for key in CHANNELS["normal"]):
        found["normal"] = np.stack([columns.pop(key) for key in CHANNELS["normal"]], 1).astype(np.float32)
    if label := next((name for name in LABELS if name in columns), None):
        found["semantic"] = columns.pop(label).astype(np.int32)
    return {name: values for name, values in columns.items() if name not in IGNORED} | found


def _comment(header: bytes, key: str) -> Any:
    """The list or text that `write` put in the header, as JSON."""
    found = re.search(rb'comment %b (\[.*\]|".*")' % key.encode(), header)
    return json.loads(found[1]) if found else None


def _pop_vertex_indices(element: Element, element_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the length of each record's list of vertices, and the lists concatenated."""
    for name in CORNER_LISTS:
        if name in element:
            lengths, indices = element.pop(name)
            return lengths, whole(indices, "a vertex index") if indices.dtype.kind == "f" else indices
    if any(len(lengths) for lengths, _ in element.values()):
        raise ValueError(f"its element {element_name!r} has no list 'vertex_indices'")
    return np.empty(0, np.int64), np.empty(0, np.int64)


def _triangulate_strips(lengths: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return [F, 3]. Each list starts a strip, and so does the index -1, or the maximum of an unsigned type."""
    is_restart = indices == (np.iinfo(indices.dtype).max if indices.dtype.kind == "u" else -1)
    indices = np.insert(np.where(is_restart, -1, indices.astype(np.int64)), np.cumsum(lengths) - lengths, -1)
    positions = np.arange(len(indices))
    offsets = positions - np.maximum.accumulate(np.where(indices == -1, positions, 0))
    ends = np.flatnonzero(offsets >= 3)
    faces = indices[ends[:, None] + np.arange(-2, 1)]
    faces = np.where(offsets[ends, None] % 2 == 0, faces[:, ::-1], faces)
    return faces[(faces != np.roll(faces, 1, 1)).all(1)]  # a repeated index joins two strips


def _read_textures(path: Readable, header: bytes) -> tuple[dict[int, Texture], int]:
    """Return the textures that exist, by their index in the header, and the number that the header names."""
    names = re.findall(rb"comment[ \t]+TextureFile[ \t]+([^\r\n]+)", header, re.IGNORECASE)
    paths = [companion(path, decode_file_name(path, name)) for name in names]
    return {index: Texture(file.read_bytes(), str(file)) for index, file in enumerate(paths) if file}, len(names)


def _flip_v(uv: np.ndarray) -> np.ndarray:
    """Move the origin from the bottom left to the top left."""
    return (uv * [1, -1] + [0, 1]).astype(np.float32)


def _get_corner_uv(polygons: Element, sizes: np.ndarray, vertex_uv: np.ndarray | None) -> np.ndarray | None:
    """Return [corners, 2] from the polygons' `texcoord` lists, or else the coordinates `vertex_uv` of the corners."""
    if "texcoord" not in polygons:
        return vertex_uv
    lengths, values = polygons["texcoord"]
    has_uv = np.zeros(len(sizes), bool)
    has_uv[: len(lengths)] = lengths > 0
    if not np.array_equal(lengths[lengths > 0], 2 * sizes[has_uv]):
        raise ValueError("a face's 'texcoord' list must have two values per corner")
    uv = np.zeros((sizes.sum(), 2))
    uv[has_uv.repeat(sizes)] = values.reshape(-1, 2)
    return uv


def read(path: Readable) -> Mesh | Points:
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"p\0", b"\0")):
        data = read_text_bytes(path)
    header, body_start = _split_header(data)
    elements = _read_elements(header, memoryview(data)[body_start:])
    columns, polygons = _get_columns(elements["vertex"]), elements["face"]
    if not all(axis in columns and columns[axis].ndim == 1 for axis in "xyz"):
        raise ValueError("it has no vertices with the properties x, y and z")
    vertices = np.stack([columns.pop(axis) for axis in "xyz"], 1).astype(np.float64)
    textures, texture_count = _read_textures(path, header)
    uv_names = next((names for names in UV_NAMES if textures and columns.keys() >= set(names)), None)
    vertex_uv = np.column_stack([columns[name] for name in uv_names]) if uv_names else None
    attributes, classes = vertex_attributes(columns), tuple(map(str, _comment(header, "classes") or ()))
    sizes, indices = _pop_vertex_indices(polygons, "face")
    strip_lengths, strip_indices = _pop_vertex_indices(elements["tristrips"], "tristrips")
    if not len(sizes) and not len(strip_lengths):
        if vertex_uv is not None and 0 in textures:
            attributes["colour"] = textures[0].at(_flip_v(vertex_uv))
        return Points(vertices, attributes, classes, str(_comment(header, "crs") or "")).finite()
    if not sizes.all():  # zero bytes read as such faces where a count is wrong
        raise ValueError("a face has no corners, or its header does not match its data")
    attributes.pop("normal", None)  # a mesh's faces give its normals
    polygon_count, indices = len(sizes), indices.astype(np.int64)
    if len(strip_lengths):
        strip_faces = _triangulate_strips(strip_lengths, strip_indices)
        sizes, indices = np.append(sizes, np.full(len(strip_faces), 3)), np.append(indices, strip_faces)
    corners = triangulate(vertices, sizes, indices)
    mesh, polygon_columns = Mesh(vertices, indices.take(corners), attributes, classes), _get_columns(polygons)

    def spread_to_faces(polygon_values: np.ndarray, default: int) -> np.ndarray:
        values = np.append(polygon_values, np.full(len(sizes) - len(polygon_values), default))
        return values.astype(np.int32).repeat(sizes)[corners[:, 0]]

    uv = _get_corner_uv(polygons, sizes, None if vertex_uv is None else vertex_uv[indices]) if textures else None
    if uv is not None:
        texture_indices = spread_to_faces(polygon_columns.get("texnumber", np.empty(0)), 0)
        texture_indices[(texture_indices < 0) | (texture_indices >= texture_count)] = texture_count
        colours = np.array([(1, 1, 1) if index in textures else GREY for index in range(texture_count + 1)], np.float32)
        attributes.pop("colour", None)  # exporters store a placeholder there, or a copy of the texture
        return replace(mesh, materials=Materials(texture_indices, colours, textures, _flip_v(uv)[corners]))
    if "colour" not in attributes and (polygon_attributes := pop_colour(polygon_columns)):
        colours = np.vstack([polygon_attributes["colour"], np.array([GREY], np.float32)])
        colour_indices = spread_to_faces(np.arange(polygon_count), polygon_count)
        return replace(mesh, materials=Materials(colour_indices, colours, {}, np.empty((0, 3, 2))))
    return mesh


def _choose_type(name: str, values: np.ndarray) -> str:
    """Return a type that preserves `values`, which may be timestamps or 64-bit identifiers."""
    if values.dtype.kind == "f":
        return "double" if values.dtype == np.float64 and name != "normal" else "float"
    limits = np.iinfo(np.int32)
    return "int" if limits.min <= int(values.min(initial=0)) <= int(values.max(initial=0)) <= limits.max else "double"


def write(shape: Mesh | Points, file: BinaryIO) -> None:
    """Binary, with a property for each channel of each attribute."""
    positions, faces = (shape.vertices, shape.faces) if isinstance(shape, Mesh) else (shape.positions, np.empty((0, 3)))
    # Far from the origin for its size, as a survey is, a shape would move in float32.
    far = len(positions) > 0 and max(positions.max(), -positions.min()) > min(16 * shape.extents.max(), 8192)
    columns = {axis: ("double" if far else "float", column) for axis, column in zip("xyz", positions.T, strict=True)}
    for name, values in shape.attributes.items():
        kind = "uchar" if name == "colour" else _choose_type(name, values)
        rows = np.rint(255 * values) if name == "colour" else values.reshape(len(values), -1)
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        keys = [word] if values.ndim == 1 else [f"{word}_{channel}" for channel in range(rows.shape[1])]
        for key, column in zip(CHANNELS.get(name, keys), rows.T, strict=True):
            columns.setdefault(key, (kind, column))
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment classes {json.dumps(shape.classes)}"] * bool(shape.classes)
    header += [f"comment crs {json.dumps(shape.crs)}"] if isinstance(shape, Points) and shape.crs else []
    header += [f"element vertex {len(positions)}", *(f"property {kind} {key}" for key, (kind, _) in columns.items())]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices"] * bool(len(faces))
    file.write("\n".join([*header, "end_header\n"]).encode())
    layout = [(key, f"<{TYPES[kind]}") for key, (kind, _) in columns.items()]
    file.write(np.rec.fromarrays([column for _, column in columns.values()], np.dtype(layout)).tobytes())
    file.write(np.rec.fromarrays([np.full(len(faces), 3), faces], np.dtype("u1, (3,)<i4")).tobytes())
