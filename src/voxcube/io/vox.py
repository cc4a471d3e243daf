"""MagicaVoxel's `.vox`: models of up to 256 a side, placed by a scene graph."""

import functools
import itertools
import struct
from collections import defaultdict
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from voxcube.geometry.voxels import Voxels
from voxcube.io import cells
from voxcube.io.binary import Cursor, strings
from voxcube.io.files import Readable

MAX_PLACEMENTS = 500_000
COLOURS = 255
# Without a palette: a colour cube less its black, then ramps of red, green, blue and grey.
_CUBE = [*itertools.product(range(255, -1, -51), repeat=3)][:-1]
_RAMP = [step for step in range(238, 0, -17) if step % 51]
_RAMPS = [np.multiply(hue, step) for hue in ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)) for step in _RAMP]
DEFAULT_PALETTE = np.array([*_CUBE, *_RAMPS], np.uint8)


class _Node(NamedTuple):
    children: list[int]
    matrix: np.ndarray  # [4, 4]
    model: int | None = None


def _read_dictionary(chunk: Cursor) -> dict[bytes, bytes]:
    return {chunk.string(): chunk.string() for _ in range(chunk.value())}


def _matrix(frame: dict[bytes, bytes]) -> np.ndarray:
    code, matrix = int(frame.get(b"_r", 4)), np.diag([0.0, 0, 0, 1])
    columns = [code & 3, code >> 2 & 3, 3 - (code & 3) - (code >> 2 & 3)]
    if sorted(columns) != [0, 1, 2]:
        raise ValueError(f"{code} is not a rotation")
    matrix[[0, 1, 2], columns] = [-1 if code >> bit & 1 else 1 for bit in (4, 5, 6)]
    matrix[:3, 3] = [int(word) for word in frame.get(b"_t", b"0 0 0").split()]
    return matrix


def _nodes(chunks: dict[bytes, list[Cursor]]) -> dict[int, _Node]:
    """Hidden nodes have no children. Of an animation, the first frame counts."""
    layers = {chunk.value(): _read_dictionary(chunk) for chunk in chunks[b"LAYR"]}
    nodes = {}
    for kind in (b"nTRN", b"nGRP", b"nSHP"):
        for chunk in chunks[kind]:
            number, settings, node = chunk.value(), [_read_dictionary(chunk)], _Node([], np.eye(4))
            if kind == b"nTRN":
                child, _, layer, frames = chunk.values("4i")
                settings.append(layers.get(layer, {}))
                node = _Node([child], _matrix(_read_dictionary(chunk) if frames else {}))
            elif kind == b"nGRP":
                node.children.extend(chunk.array("<i4", chunk.value()).tolist())
            elif chunk.value():
                node = node._replace(model=chunk.value())
            hidden = any(each.get(b"_hidden") == b"1" for each in settings)
            nodes[number] = _Node([], np.eye(4)) if hidden else node
    return nodes


def _placements(nodes: dict[int, _Node]) -> tuple[np.ndarray, np.ndarray]:
    """Models [P] and their matrices [P, 4, 4]. A node may have many parents."""

    @functools.cache
    def below(number: int) -> tuple[np.ndarray, np.ndarray]:
        node = nodes[number]
        own = np.array([] if node.model is None else [node.model], np.int64)
        found = [(own, np.eye(4)[None][: len(own)]), *map(below, node.children)]
        if sum(len(models) for models, _ in found) > MAX_PLACEMENTS:
            raise ValueError(f"it places models over {MAX_PLACEMENTS:,} times")
        models, matrices = map(np.concatenate, zip(*found, strict=True))
        return models, node.matrix @ matrices

    try:
        return below(0)
    except RecursionError:
        raise ValueError("its scene graph has a loop") from None


def read(path: Readable) -> Voxels:
    file, chunks = Cursor(path.read_bytes()), defaultdict(list)
    if file.data[:4] != b"VOX " or file.data[8:12] != b"MAIN":
        raise ValueError("it does not start as MagicaVoxel's files do")
    own, children = file.values("12x2i")
    file.take(own)
    main = Cursor(file.take(children))
    while main:
        kind, own, children = main.values("4s2i")
        chunks[kind].append(Cursor(main.take(own)))
        main.take(children)
    pivots = [np.array(chunk.values("3i")) // 2 for chunk in chunks[b"SIZE"]]
    models = [chunk.array("(4,)u1", chunk.value()) for chunk in chunks[b"XYZI"]]
    if any(len(chunk.data) - chunk.at >= 4 for chunk in chunks[b"XYZI"]):
        raise ValueError("a model has more voxels than it declares")
    models = [model[model[:, 3] > 0] for model in models]
    if not models or len(models) != len(pivots):
        raise ValueError("it has no model, or one with no size")
    if nodes := _nodes(chunks):
        numbers, matrices = _placements(nodes)
        cells.check_count(np.array([len(model) for model in models])[numbers].sum())
        placed = [(models[0][:0, :3], models[0][:0, 3])]
        for number, matrix in zip(numbers, matrices, strict=True):
            centres = (models[number][:, :3] + (0.5 - pivots[number])) @ matrix[:3, :3].T + matrix[:3, 3]
            placed.append((cells.as_cells(np.floor(centres)), models[number][:, 3]))
        ijk, indices = map(np.concatenate, zip(*placed, strict=True))
    else:  # further models are frames
        ijk, indices = models[0][:, :3], models[0][:, 3]
    palette = chunks[b"RGBA"][0].array("(4,)u1", COLOURS) if chunks[b"RGBA"] else DEFAULT_PALETTE
    return cells.painted(ijk, cells.packed(palette)[indices - 1], b"".join(chunk.data for chunk in chunks[b"nTRN"]))


def _palette(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Up to 255 colours [C, 3], exact where that many will do, and each voxel's index among them."""
    used = np.zeros(1 << 24, bool)
    used[colours] = True
    distinct, index_of = np.flatnonzero(used), np.zeros(1 << 24, np.uint8)
    palette = cells.unpacked(distinct)
    if len(distinct) <= COLOURS:
        index_of[distinct] = np.arange(len(distinct))
    else:
        from scipy.spatial import KDTree

        sample = cells.unpacked(colours[:: 1 + len(colours) // 50_000])
        chosen = Image.fromarray(sample[None]).quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1000)
        palette = np.array(chosen.getpalette(), np.uint8).reshape(-1, 3)[:COLOURS]
        index_of[distinct] = KDTree(palette).query(cells.unpacked(distinct))[1]
    return palette, index_of[colours]


def _chunk(kind: bytes, *parts: bytes | int | dict[bytes, bytes]) -> bytes:
    content = b""
    for part in parts:
        if isinstance(part, dict):
            content += struct.pack("<i", len(part)) + strings(*itertools.chain(*part.items()))
        else:
            content += struct.pack("<i", part) if isinstance(part, int) else part
    return struct.pack("<4s2i", kind, len(content), 0) + content


def write(voxels: Voxels, file: BinaryIO) -> None:
    palette, indices = _palette(cells.colours_of(voxels))
    low, high = cells.bounds(voxels.ijk)
    # A shape that fits keeps its coordinates within the model too, in a cube with room to edit.
    fits = low.min() >= 0 and high.max() < 256
    start = 0 * low if fits else low
    local, models, graph = voxels.ijk - start, [], []
    for number, (corner, rows) in enumerate(cells.tiles(local, 8)):
        records = np.column_stack([local[rows].astype(np.uint8), indices[rows] + 1])
        size = np.full(3, 1 << int(high.max()).bit_length()) if fits else cells.bounds(records[:, :3])[1] + 1
        models += [_chunk(b"SIZE", *size.tolist()), _chunk(b"XYZI", len(rows), records.tobytes())]
        frame = {b"_t": b"%d %d %d" % tuple(start + corner + size // 2)}
        graph.append(_chunk(b"nTRN", 2 * number + 2, {b"_name": cells.note(voxels)}, 2 * number + 3, -1, 0, 1, frame))
        graph.append(_chunk(b"nSHP", 2 * number + 3, {}, 1, number, {}))
    group = _chunk(b"nGRP", 1, {}, len(graph) // 2, np.arange(2, len(graph) + 2, 2, dtype="<i4").tobytes())
    rgba = np.full((256, 4), 255, np.uint8)
    rgba[:COLOURS, :3] = DEFAULT_PALETTE
    rgba[: len(palette), :3] = palette
    chunks = [*models, _chunk(b"nTRN", 0, {}, 1, -1, -1, 1, {}), group, *graph]
    chunks += [_chunk(b"LAYR", 0, {}, -1), _chunk(b"RGBA", rgba.tobytes())]
    file.write(struct.pack("<4si4s2i", b"VOX ", 150, b"MAIN", 0, sum(map(len, chunks))))
    file.writelines(chunks)
