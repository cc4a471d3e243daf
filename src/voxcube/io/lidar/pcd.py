"""The Point Cloud Library's PCD: text, binary or compressed.

pypcd4 needs a COUNT line and single spaces, misreads compressed fields of several values, and accepts a cut file.
"""

import codecs
import io
import re
import struct
from typing import Any

import numpy as np

from voxcube.geometry.points import Points
from voxcube.io.files import Readable, read_text
from voxcube.io.ply import vertex_attributes
from voxcube.kernels.jit import compiled

MOST_GROWTH = 88  # LZF's longest copy is 264 bytes, written in 3
OPAQUE_BLACK = 0xFF000000
RENAMED = {"normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}


@compiled
def _unpack(packed: np.ndarray, out: np.ndarray) -> bool:
    """LZF: runs of literal bytes, and copies of earlier output. Returns whether they fill `out` exactly."""
    at = filled = np.int64(0)
    while at < len(packed):
        control = np.int64(packed[at])
        length, used = control >> 5, 2 + (control >> 5 == 7)
        if at + used > len(packed):
            return False
        if length:
            source, start = out, filled - 1 - ((control & 31) << 8 | np.int64(packed[at + used - 1]))
            length += 2 + (np.int64(packed[at + 1]) if length == 7 else 0)
        else:
            source, start, length, used = packed, at + 1, control + 1, control + 2
        if start < 0 or at + used > len(packed) or filled + length > len(out):
            return False
        for byte in range(length):
            out[filled + byte] = source[start + byte]
        at, filled = at + used, filled + length
    return filled == len(out)


def _split(data: bytes) -> tuple[dict[str, list[str]], bytes]:
    """The header's words by keyword, and the body."""
    end = re.search(rb"(?i)(?<![^\r\n])[ \t]*DATA[ \t]+\w+[ \t]*(\r\n|\n|\r|\Z)", data[: 1 << 16])
    if end is None:
        raise ValueError("it has no PCD header")
    lines = filter(None, map(str.split, data[: end.end()].removeprefix(codecs.BOM_UTF8).decode("latin-1").splitlines()))
    header = {keyword.upper(): words for keyword, *words in lines}
    if missing := [keyword for keyword in ("FIELDS", "SIZE", "TYPE") if keyword not in header]:
        raise ValueError(f"its header has no {missing[0]}")
    return header, data[end.end() :]


def _read_sections(path: Readable) -> tuple[dict[str, list[str]], bytes]:
    """The header and the body. Only a text file can start with a UTF-16 byte order mark."""
    data = path.read_bytes()
    return _split(read_text(path).encode() if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else data)


def _get_point_count(header: dict[str, list[str]]) -> int:
    counts = {int(header["POINTS"][0])} if "POINTS" in header else set()
    if "WIDTH" in header and "HEIGHT" in header:
        counts.add(int(header["WIDTH"][0]) * int(header["HEIGHT"][0]))
    if len(counts) != 1:
        raise ValueError("its header must state POINTS equal to WIDTH × HEIGHT")
    return counts.pop()


def _parse_rows(body: bytes, **options: Any) -> np.ndarray:
    """[rows, columns]. PCD separates values by whitespace, so a comma can only be a decimal comma."""
    if not body.strip():
        raise ValueError("it has no rows of points")
    lines = io.TextIOWrapper(io.BytesIO(body.replace(b",", b".")), "latin-1")
    try:
        return np.loadtxt(lines, ndmin=2, **options)
    except ValueError as error:
        cause = str(error).partition("; use `usecols`")[0]
        raise ValueError(f"it is cut short or has an invalid row: {cause}") from None


def _decompressed(body: bytes, size: int) -> np.ndarray:
    packed, unpacked = struct.unpack_from("<II", body)
    if packed > len(body) - 8 or size != unpacked or unpacked > MOST_GROWTH * packed:
        raise ValueError("it is cut short")
    out = np.empty(unpacked, np.uint8)
    if not _unpack(np.frombuffer(body, np.uint8, packed, 8).copy(), out):
        raise ValueError("its compressed data is damaged")
    return out


def _fields(header: dict[str, list[str]], body: bytes) -> list[tuple[str, np.ndarray]]:
    """Each field's name and its values [P, count]."""
    names, encoding = [name.lower() for name in header["FIELDS"]], header["DATA"][0].lower()
    counts = [int(count) for count in header.get("COUNT", "1" * len(names))]
    types = [np.dtype(f"<{kind.lower()}{int(size)}") for kind, size in zip(header["TYPE"], header["SIZE"], strict=True)]
    points = _get_point_count(header)
    if (
        not len(names) == len(counts) == len(types)
        or min(counts) < 1
        or points < 0
        or any(t.kind not in "fiu" for t in types)
    ):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT do not agree")
    widths = [
        count * (1 if encoding == "ascii" else dtype.itemsize) for count, dtype in zip(counts, types, strict=True)
    ]
    items = _parse_rows(body) if encoding == "ascii" else np.frombuffer(body, np.uint8)
    # PCL leaves padding out of text and of compressed data, though the header may still name it.
    stored = struct.unpack_from("<II", body)[1] if encoding == "binary_compressed" else items.size
    if encoding != "binary" and stored != points * sum(widths):
        widths = [0 if name == "_" else width for name, width in zip(names, widths, strict=True)]
    size, ends = points * sum(widths), np.cumsum(widths)[:-1]
    if encoding == "binary_compressed":
        blocks = np.split(_decompressed(body, size), ends * points)
        blocks = [block.reshape(points, width) for block, width in zip(blocks, widths, strict=True)]
    elif encoding not in ("ascii", "binary"):
        raise ValueError(f"its DATA is {encoding!r}")
    elif items.size < size:
        raise ValueError("it is cut short")
    elif encoding == "ascii":
        if items.shape != (points, sum(widths)):
            raise ValueError(f"it has {len(items)} rows of {items.shape[1]} values, not {points} of {sum(widths)}")
        blocks = np.split(items, ends, 1)
    elif body[size:].strip(b"\0\r\n"):  # PCL pads binary files with zeros
        raise ValueError(f"it has more data than the {points} points that it declares")
    else:
        blocks = np.split(items[:size].reshape(points, sum(widths)), ends, 1)
    fields = []
    for name, block, dtype, column in zip(names, blocks, types, (0, *ends), strict=True):
        if name == "_":
            continue
        if encoding != "ascii":
            values = np.ascontiguousarray(block).view(dtype)
        elif name in ("rgb", "rgba") and block.shape[1] == 1:
            values = _decode_packed_colours(block, dtype, body, column)
        else:
            values = block if name in ("x", "y", "z") else block.astype(dtype)  # coordinates keep all their digits
        fields.append((name, values))
    return fields


def _decode_packed_colours(values: np.ndarray, dtype: np.dtype, body: bytes, column: int) -> np.ndarray:
    """The 32 bits of each colour in a text column: those of its TYPE, unless the values cannot be of that type."""
    floats = values.astype(np.float32)
    if not ((values == np.floor(values)) & (abs(values) < 2**32)).all():
        return floats
    integers = values.astype(np.int64).astype(np.uint32)
    if dtype.kind != "f":
        return integers
    # Some writers print the integer under TYPE F. Read as floats, those colours would differ in their alpha byte.
    has_constant_alpha = np.ptp(floats.view(np.uint32) >> 24) == 0
    if has_constant_alpha and values.min() < OPAQUE_BLACK:
        return floats
    tokens = _parse_rows(body, dtype="S32", usecols=column)
    return integers if np.char.isdigit(np.char.lstrip(tokens, b"-")).all() else floats


def read(path: Readable) -> Points:
    fields = _fields(*_read_sections(path))
    columns = {RENAMED.get(name, name): values[:, 0] if values.shape[1] == 1 else values for name, values in fields}
    if not all(axis in columns and columns[axis].ndim == 1 for axis in "xyz"):
        raise ValueError("it has no fields x, y and z")
    positions = np.stack([columns.pop(axis) for axis in "xyz"], 1, dtype=np.float64)
    packed = columns.pop("rgb", columns.pop("rgba", None))
    if packed is not None and packed.ndim == 1 and packed.itemsize == 4:
        columns |= dict(zip(("blue", "green", "red"), packed.view(np.uint8).reshape(-1, 4).T, strict=False))
    return Points(positions, vertex_attributes(columns)).finite()  # an organised cloud has NaN for no return


def viewpoint(path: Readable) -> np.ndarray:
    """[3]: the sensor's position, which is zero where the writer did not know it."""
    x, y, z = _read_sections(path)[0].get("VIEWPOINT", ["0", "0", "0"])[:3]
    return np.array([value.replace(",", ".") for value in (x, y, z)], np.float64)
