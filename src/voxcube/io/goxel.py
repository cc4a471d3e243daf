"""Goxel's `.gox`, whose layers place blocks of 16³ stored as pictures, and its text of one voxel a line."""

import functools
import io
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from voxcube.geometry.voxels import Voxels
from voxcube.io import cells
from voxcube.io.binary import Cursor, strings
from voxcube.io.files import Readable
from voxcube.io.text import HEX, Lines, read_text_bytes, whole, write_rows
from voxcube.kernels import tree

SOLID = 127  # the least alpha
# A layer's mode, as numbered in Goxel's `volume_utils.h`.
OVER, SUBTRACT, SUBTRACT_CLAMPED, PAINT, MAXIMUM, INTERSECT, INTERSECT_FILL, MULTIPLY_ALPHA, REPLACE = range(9)
CELL_OF_PIXEL = np.indices((16, 16, 16), np.int32).reshape(3, -1).T[:, ::-1].copy()
# Whether points [3, N] lie in each shape, which spans -1 to 1.
SHAPES: dict[bytes, Callable[[np.ndarray], Any]] = {
    b"cube": lambda p: ((p >= -1) & (p < 1)).all(0),
    b"sphere": lambda p: (p**2).sum(0) <= 1,
    b"cylinder": lambda p: ((p[:2] ** 2).sum(0) <= 1) & (p[2] > -1) & (p[2] <= 1),
}


class _Paint(NamedTuple):
    ijk: np.ndarray  # [N, 3] int32
    colours: np.ndarray  # [N] 0xRRGGBB


class _Layer(NamedTuple):
    blocks: np.ndarray  # [B, 5]: a block's number, its low corner, and a zero
    settings: dict[bytes, bytes]

    def number(self, key: bytes, default: int = 0) -> int:
        return int.from_bytes(self.settings[key], "little") if key in self.settings else default


def _joined(parts: list[_Paint]) -> _Paint:
    cells.check_count(sum(len(part.ijk) for part in parts))
    return _Paint(*map(np.concatenate, zip((CELL_OF_PIXEL[:0], np.empty(0, np.int32)), *parts, strict=True)))


def _settings(chunk: Cursor) -> dict[bytes, bytes]:
    settings = {}
    while chunk and (key := chunk.string()):
        settings[key] = chunk.string()
    if chunk:
        raise ValueError("a chunk has data after its last entry")
    return settings


def _matrix(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f4").reshape(4, 4).T.astype(np.float64)


def _decode(chunk: Cursor) -> tuple[np.ndarray, np.ndarray]:
    """A block's solid pixels, and their colours."""
    try:
        image = Image.open(io.BytesIO(chunk.data), formats=["PNG"])
        if image.size != (64, 64):
            raise ValueError("a block's picture is not 64 by 64")
        pixels = np.frombuffer((image if image.mode == "RGBA" else image.convert("RGBA")).tobytes(), np.uint8)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("a block's picture is damaged") from None
    solid = np.flatnonzero(pixels[3::4] >= SOLID)
    return solid.astype(np.int16), (pixels.view(">u4")[solid] >> 8).astype(np.int32)


def _lattice(counts: np.ndarray, copies: int = 1) -> np.ndarray:
    """[N, 3]: every cell of a box. Testing one takes the memory of several voxels."""
    cells.check_count(4 * counts.prod() * copies)
    return np.indices(counts.astype(np.int64).tolist(), np.int32).reshape(3, -1).T


def _moved(base: _Paint, matrix: np.ndarray) -> _Paint:
    """The cells that the inverse of `matrix` takes nearest to one of `base`."""
    linear, reach = matrix[:3, :3], abs(matrix[:3, :3]).sum(1) / 2
    targets = (base.ijk @ linear.T + matrix[:3, 3])[:, None]
    near = np.ceil(targets - reach - 1e-4) + _lattice(np.ceil(2 * reach - 1e-4), max(len(base.ijk), 1))
    inside = (abs((near - targets) @ np.linalg.inv(linear).T) < 0.5001).all(2)
    return _Paint(cells.as_cells(near[inside]), base.colours.repeat(inside.sum(1)))


def _drawn(layer: _Layer, image_box: bytes | None) -> _Paint:
    matrix = _matrix(layer.settings[b"mat"])
    reach = abs(matrix[:3, :3]).sum(1)
    low = np.floor(matrix[:3, 3] - reach)
    ijk = cells.as_cells(low + _lattice(np.ceil(matrix[:3, 3] + reach) - low))
    for shape, box in [(layer.settings[b"shape"], matrix), *([(b"cube", _matrix(image_box))] if image_box else [])]:
        ijk = ijk[SHAPES[shape](np.linalg.inv(box[:3, :3]) @ (ijk + 0.5 - box[:3, 3]).T)]
    return _Paint(ijk, np.full(len(ijk), int.from_bytes(layer.settings.get(b"color", b"\xff" * 3)[:3]), np.int32))


def _merge_layer(below: _Paint, layer: _Paint, mode: int) -> _Paint:
    """Apply `layer` to the voxels `below` it, in a `mode` that does not add to them."""
    if mode > REPLACE:
        raise ValueError(f"a layer has the unknown mode {mode}")
    if mode == REPLACE:
        return layer
    topology = tree.build(layer.ijk)
    rows, colours = tree.lookup(topology, below.ijk), below.colours
    is_covered = rows >= 0
    if mode in (PAINT, INTERSECT_FILL):
        layer_colours, colours = np.empty_like(layer.colours), colours.copy()
        layer_colours[tree.lookup(topology, layer.ijk)] = layer.colours
        colours[is_covered] = layer_colours[rows[is_covered]]
    if mode == PAINT:
        return _Paint(below.ijk, colours)
    keep_mask = ~is_covered if mode in (SUBTRACT, SUBTRACT_CLAMPED) else is_covered
    return _Paint(below.ijk[keep_mask], colours[keep_mask])


def read(path: Readable) -> Voxels:
    file, chunks = Cursor(path.read_bytes()), defaultdict(list)
    if file.data[:4] != b"GOX ":
        raise ValueError("it does not start as Goxel's files do")
    if (version := file.value("4xi")) not in (1, 2):
        raise ValueError(f"it has version {version}, not 1 or 2")
    while file:
        kind, size = file.values("4si")
        chunks[kind].append(Cursor(file.take(size)))
        file.take(4)  # a checksum that Goxel leaves at zero
    layers = [_Layer(chunk.array("(5,)<i4", chunk.value()), _settings(chunk)) for chunk in chunks[b"LAYR"]]
    image_box = next((_settings(chunk).get(b"box") for chunk in chunks[b"IMG "]), None)
    by_id = {layer.number(b"id"): index for index, layer in enumerate(layers)}
    block = functools.cache(lambda number: _decode(chunks[b"BL16"][number]))

    @functools.cache
    def paint_of(index: int) -> _Paint:
        layer = layers[index]
        if base := layer.number(b"base_id"):
            return _moved(paint_of(by_id[base]), _matrix(layer.settings[b"mat"]))
        if b"shape" in layer.settings:
            return _drawn(layer, image_box)
        blocks = [block(number) for number in layer.blocks[:, 0].tolist()]
        counts = np.array([len(pixels) for pixels, _ in blocks], np.int64)
        cells.check_count(counts.sum())
        if not blocks:
            return _joined([])
        pixels, colours = map(np.concatenate, zip(*blocks, strict=True))
        corners = cells.as_cells(layer.blocks[:, 1:4]) - 8 * (version == 1)
        return _Paint(corners.repeat(counts, 0) + CELL_OF_PIXEL.take(pixels, 0), colours)

    parts: list[_Paint] = []
    total = 0
    for index in (index for index, layer in enumerate(layers) if layer.number(b"visible", 1)):
        paint, mode = paint_of(index), layers[index].number(b"mode")
        cells.check_count(total := total + len(paint.ijk))
        parts = [*parts, paint] if mode in (OVER, MAXIMUM) else [_merge_layer(_joined(parts), paint, mode)]
    return cells.painted(*_joined(parts), b"\n".join(layer.settings.get(b"name", b"") for layer in layers))


def _chunk(kind: bytes, data: bytes) -> bytes:
    return kind + strings(data) + bytes(4)


def _png(rows: np.ndarray) -> bytes:
    """Several times as fast as Pillow, which tries every filter on every row."""
    parts = b"IHDR" + struct.pack(">2I5B", 64, 64, 8, 6, 0, 0, 0), b"IDAT" + zlib.compress(rows.data, 1), b"IEND"
    framed = ((len(part) - 4).to_bytes(4) + part + zlib.crc32(part).to_bytes(4) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write(voxels: Voxels, file: BinaryIO) -> None:
    file.write(b"GOX " + struct.pack("<i", 2))
    # Goxel paints only within this box: the cube around the shape and the lattice's corner, if that is near.
    low, high = cells.bounds(voxels.ijk)
    side = 1 << int((high - low).max()).bit_length()
    low = np.where((low >= 0) & (high < side), 0, low - (side - 1 - high + low) // 2)
    box = np.diag([side / 2] * 3 + [1])
    box[3, :3] = low + side / 2
    file.write(_chunk(b"IMG ", strings(b"box", box.astype("<f4").tobytes())))
    rgba = cells.colours_of(voxels).astype(np.uint32) << 8 | 255
    pixels, blocks = (voxels.ijk & 15) @ np.array([1, 16, 256], np.int32), []
    for number, (corner, rows) in enumerate(cells.tiles(voxels.ijk, 4)):
        block, lines = np.zeros(4096, ">u4"), np.zeros((64, 257), np.uint8)  # a line opens with its filter, none
        block[pixels[rows]] = rgba[rows]
        lines[:, 1:] = block.view(np.uint8).reshape(64, 256)
        file.write(_chunk(b"BL16", _png(lines)))
        blocks.append(struct.pack("<5i", number, *corner, 0))
    white = struct.pack("<4f", 1, 1, 1, 1)
    file.write(_chunk(b"MATE", strings(b"name", b"Material", b"color", white, b"roughness", struct.pack("<f", 0.5))))
    settings = strings(b"name", cells.note(voxels), b"mat", np.eye(4, dtype="<f4").tobytes())
    settings += strings(b"id", struct.pack("<i", 1), b"material", bytes(4), b"visible", b"\1")
    file.write(_chunk(b"LAYR", struct.pack("<i", len(blocks)) + b"".join(blocks) + settings))


def read_lines(path: Readable) -> Voxels:
    lines = Lines(read_text_bytes(path))
    counts, values = lines.numbers(slice(None), colour=3)
    faulty = counts != 4 if (counts != 4).any() else np.isnan(values.reshape(-1, 4)).any(1)
    if faulty.any():
        line = lines.line(int(faulty.argmax()))
        raise ValueError(f"{line[:40]!r} is not Goxel's 'x y z rrggbb'; a point cloud takes the suffix .xyz")
    rows = values.reshape(-1, 4)
    return cells.painted(whole(rows[:, :3], "a coordinate"), rows[:, 3].astype(np.int32), lines.text[:1024])


def write_lines(voxels: Voxels, file: BinaryIO) -> None:
    file.write(b"# Goxel text from %s\n# One line per voxel\n# X Y Z RRGGBB\n" % cells.note(voxels))
    write_rows(file, "# # # #\n", np.column_stack([voxels.ijk, cells.colours_of(voxels)]), [0, 0, 0, HEX])
