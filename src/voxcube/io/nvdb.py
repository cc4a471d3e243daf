"""NanoVDB's `.nvdb`: each grid is one block of memory, with its root and then its nodes level by level."""

import functools
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.io import cells, volumes
from voxcube.io.binary import Cursor
from voxcube.io.files import MAX_SQUEEZE, Readable, is_bomb
from voxcube.io.volumes import LEAF, LEVELS, LOWER, ROOT_TILE, UPPER, Layout, Level, Tiles, Volume, set_bits

ANY_MAGIC, GRID_MAGIC, FILE_MAGIC = b"NanoVDB0", b"NanoVDB1", b"NanoVDB2"
MAJOR = 32
VERSION = MAJOR << 21 | 3 << 10  # the oldest with this layout, so that every reader takes it
FLOAT, VEC3F, MASK, BOOLEAN, ANY_BITS = 1, 6, 8, 11, 16
TYPES = {
    **{FLOAT: "<f4", 2: "<f8", 3: "<i2", 4: "<i4", 5: "<i8", VEC3F: "(3,)<f4", 7: "(3,)<f8", 10: "<u4", 17: "(4,)<f4"},
    **{9: "<f2", 12: "(4,)u1", 18: "(4,)<f8", 26: "u1"},
    **{MASK: "u1", BOOLEAN: "u1", 13: "<f4", 14: "<f4", 15: "<f4", ANY_BITS: "<f4", 19: "<u8", 20: "<u8"},
}
QUANTIZED = {13: 4, 14: 8, 15: 16, ANY_BITS: 0}  # bits a value
NO_VALUES = (MASK, 19, 20)  # the last two number their voxels, for values kept elsewhere
CLASSES = {1: "level set", 2: "fog volume"}
HAS_BOXES, HAS_RANGES, BREADTH_FIRST = 2, 4, 32
BLOSC, BLOSC_CHUNK = 2, 1 << 30
NODES_AT_ONCE = 1 << 21  # counted in slots

SUMMARY = np.dtype(
    [
        *[(name, "<u8") for name in ("size", "stored", "key", "voxels")],
        *[("type", "<u4"), ("class", "<u4"), ("world", "<f8", (2, 3)), ("box", "<i4", (2, 3)), ("cell", "<f8", 3)],
        *[("name", "<u4"), ("nodes", "<u4", 4), ("tiles", "<u4", 3), ("codec", "<u4"), ("version", "<u4")],
    ]
)
GRID = np.dtype(
    [
        *[("magic", "S8"), ("checksum", "<i8"), *[(name, "<u4") for name in ("version", "flags", "index", "count")]],
        *[("size", "<u8"), ("name", "S256"), ("single", "<f4", 22), ("double", "<f8", 22)],
        *[("world", "<f8", (2, 3)), ("cell", "<f8", 3), ("class", "<u4"), ("type", "<u4"), ("blind", "<i8", 4)],
        *[("offsets", "<i8", 4), ("nodes", "<u4", 3), ("tiles", "<u4", 3), ("voxels", "<u8")],  # leaves come first
    ]
)
TREE_AT = GRID.fields["offsets"][1]  # type: ignore[index]


def _record(*groups: list[tuple[Any, ...]]) -> np.dtype:
    """A C structure in which each group of fields starts, and the whole ends, at a multiple of 32 bytes."""
    fields: list[tuple[Any, ...]] = []
    for number, group in enumerate(groups):
        packed = np.dtype([*fields, *group, ("end", "V0")], align=True)
        fields += [*group, (f"padding{number}", f"V{-packed.fields['end'][1] % 32}")]  # type: ignore[index]
    return np.dtype(fields, align=True)


class _Records(NamedTuple):
    root: np.dtype
    tile: np.dtype
    nodes: dict[Level, np.dtype]


@functools.cache
def _records(kind: int) -> _Records:
    value, box = np.dtype(TYPES[kind]), ("box", "<i4", (2, 3))
    statistics = [("range", value, 2), ("moments", "<f8" if value.base.itemsize == 8 else "<f4", 2)]
    nodes = {
        level: _record(
            [box, ("flags", "<u8"), *[(name, "u1", level.slots // 8) for name in ("active", "children")], *statistics],
            [("slots", "<i8", (level.slots, -(-value.itemsize // 8)))],  # each a value, or the way to a child
        )
        for level in (UPPER, LOWER)
    }
    head = [("corner", "<i4", 3), ("span", "u1", 3), ("flags", "u1"), ("active", "u1", 64)]
    if kind in (*NO_VALUES, BOOLEAN, *QUANTIZED):
        nodes[LEAF] = _record([*head, ("rest", "u1", 64 if kind == BOOLEAN else 16)])
    else:
        nodes[LEAF] = _record(head + statistics, [("values", value, 512)])
    root = _record([box, ("tiles", "<u4"), ("background", value), *statistics])
    return _Records(root, _record([("key", "<u8"), ("child", "<i8"), ("active", "<u4"), ("value", value)]), nodes)


def _dequantized(block: Cursor, count: int, kind: int) -> tuple[np.ndarray, np.ndarray]:
    """The heads of leaves whose values take a few bits each, and their active values."""
    heads, values, record = [], [], _records(kind).nodes[LEAF]
    for _ in range(count):
        heads.append(head := block.array(record, 1))
        bits = QUANTIZED[kind] or 1 << (int(head["flags"][0]) >> 5)
        words, places = block.array("<u4", 16 * bits), set_bits(head["active"]) * bits
        least, step = head["rest"][0, :8].view("<f4")
        values.append((least + step * (words[places >> 5] >> (places & 31) & (1 << bits) - 1)).astype(np.float32))
    return np.concatenate(heads), np.concatenate(values)


def _leaves(block: Cursor, count: int, kind: int) -> Tiles:
    if kind in QUANTIZED:
        leaves, values = _dequantized(block, count, kind)
    else:
        leaves = block.array(_records(kind).nodes[LEAF], count)
    cells.check_count(np.bitwise_count(leaves["active"]).sum())
    places = set_bits(leaves["active"])
    if kind in NO_VALUES:
        values = np.ones(len(places), np.uint8)
    elif kind == BOOLEAN:
        values = np.unpackbits(leaves["rest"], axis=None, bitorder="little")[places]
    elif kind not in QUANTIZED:
        values = leaves["values"][places >> 9, places & 511]
    return Tiles(LEAF.origin_of(leaves["corner"]).take(places >> 9, 0) + LEAF.corner_of(places & 511), 0, values)


def _read_tree(data: memoryview, grid: np.void) -> tuple[list[Tiles], np.ndarray]:
    kind = int(grid["type"])
    records, value = _records(kind), np.dtype(TYPES[kind])
    if grid["offsets"].min() < 0:
        raise ValueError("its tree is damaged")
    leaves, *inner, top = (Cursor(data[TREE_AT + offset :]) for offset in grid["offsets"].tolist())
    (root,) = top.array(records.root, 1)
    tiles = top.array(records.tile, root["tiles"])
    tiles = tiles[(tiles["child"] == 0) & (tiles["active"] != 0)]
    corners = (tiles["key"][:, None] >> np.array([42, 21, 0], np.uint64) & 2**21 - 1) << ROOT_TILE
    found = [Tiles(corners.astype(np.int32), ROOT_TILE, tiles["value"])]
    for level, block, count in zip((LOWER, UPPER), inner, grid["nodes"][1:], strict=True):
        nodes = block.array(records.nodes[level], count)
        node, slot = np.divmod(set_bits(nodes["active"] & ~nodes["children"]), level.slots)
        values = np.frombuffer(nodes["slots"][node, slot].view(np.uint8)[:, : value.itemsize].tobytes(), value)
        found.append(Tiles(level.origin_of(nodes["box"][node, 0]) + level.corner_of(slot), level.below, values))
    if kind in NO_VALUES:
        found = [part._replace(values=np.ones(len(part.values), np.uint8)) for part in found]
    if grid["nodes"][0]:
        found.append(_leaves(leaves, grid["nodes"][0], kind))
    return found, np.zeros(()) if kind in NO_VALUES else root["background"]


def _unpacked(file: Cursor, size: int, codec: int) -> memoryview:
    step = BLOSC_CHUNK if codec == BLOSC else max(size, 1)
    sizes = (min(step, size - start) for start in range(0, size, step))
    return memoryview(b"".join(volumes.unpacked(file.take(file.value("Q")), each, codec == BLOSC) for each in sizes))


def _blocks(file: Cursor) -> list[memoryview]:
    """Each grid's memory. A file is segments of grids with their summaries, or bare grids."""
    blocks = []
    while file:
        magic, version, count, codec = file.values("8sI2H")
        if magic == GRID_MAGIC:
            file.at -= 16
            blocks.append(file.take(max(int.from_bytes(file.data[file.at + 32 :][:8], "little"), GRID.itemsize)))
            continue
        if magic not in (ANY_MAGIC, FILE_MAGIC):
            raise ValueError("it does not start as NanoVDB's files do")
        if version >> 21 != MAJOR:
            raise ValueError(f"its format has version {version >> 21}, not {MAJOR}")
        sizes = []
        for _ in range(count):
            (summary,) = file.array(SUMMARY, 1)
            file.take(int(summary["name"]))
            sizes.append(int(summary["size"]))
        if codec and is_bomb(len(file.data), sum(sizes) + sum(map(len, blocks))):
            raise ValueError(f"it unpacks to over {MAX_SQUEEZE} times its size")
        blocks += [_unpacked(file, size, codec) if codec else file.take(size) for size in sizes]
    return blocks


def read(path: Readable) -> Voxels:
    file, found = Cursor(path.read_bytes()), []
    if file.data[:7] != ANY_MAGIC[:7]:
        raise ValueError("it does not start as NanoVDB's files do")
    for block in _blocks(file):
        (grid,) = Cursor(block).array(GRID, 1)
        if grid["type"] in TYPES:
            name, channels = (
                grid["name"].partition(b"\0")[0].decode(errors="replace"),
                np.dtype(TYPES[grid["type"]]).shape,
            )
            matrix = np.column_stack([grid["double"][:9].reshape(3, 3), grid["double"][18:21]])
            load = functools.cache(functools.partial(_read_tree, block, grid))
            found.append(Volume(name, sum(channels) or 1, CLASSES.get(grid["class"], ""), matrix, load))
    return volumes.voxels_of(found)


def _name_key(name: bytes) -> int:
    """The hash by which NanoVDB finds a grid."""
    return functools.reduce(lambda key, byte: (67 * key + byte + (key >> 56)) % 2**64, name, 0)


def _filled(dtype: np.dtype, fields: dict[str, Any]) -> np.ndarray:
    """One record, with those of `fields` that it has."""
    record = np.zeros(1, dtype)
    for name in fields.keys() & set(dtype.names or ()):
        record[name] = fields[name]
    return record


def _describe(layout: Layout, name: bytes, kind: int) -> dict[str, Any]:
    """The fields of a grid's header and summary."""
    records, counts = _records(kind), [len(layout.nodes[level].masks) for level in LEVELS]
    sizes = [GRID.itemsize - TREE_AT, records.root.itemsize + counts[0] * records.tile.itemsize]
    sizes += [count * records.nodes[level].itemsize for level, count in zip(LEVELS, counts, strict=True)]
    *offsets, end = np.cumsum(sizes).tolist()
    box, size = cells.bounds(layout.ijk), TREE_AT + end
    numbers = [*np.eye(3).ravel() * layout.scale, *np.eye(3).ravel() / layout.scale, *layout.shift, 1]
    return {
        **{"magic": ANY_MAGIC, "checksum": -1, "version": VERSION, "name": name, "key": _name_key(name)},
        **{
            "flags": HAS_BOXES | BREADTH_FIRST | HAS_RANGES * (kind == FLOAT),
            "type": kind,
            "class": 2 * (kind == FLOAT),
        },
        **{"size": size, "stored": size, "blind": [size, 0, 0, 0], "offsets": offsets[::-1], "nodes": counts[::-1]},
        **{"single": numbers, "double": numbers, "cell": layout.scale, "voxels": len(layout.ijk), "box": box},
        "world": layout.shift + (box + np.array([[0], [1]])) * layout.scale,
    }


def _write_tree(layout: Layout, values: np.ndarray, grid: dict[str, Any], file: BinaryIO) -> None:
    records, scalar = _records(grid["type"]), values.ndim == 1
    root, upper, lower, leaf = grid["offsets"][::-1]
    starts = {UPPER: upper, LOWER: lower, LEAF: leaf}
    origins = layout.ijk[layout.nodes[UPPER].first_voxels[:-1]].astype(np.uint32) >> ROOT_TILE
    tiles = np.zeros(len(origins), records.tile)
    tiles["key"] = origins.astype(np.int64) @ [1 << 42, 1 << 21, 1]
    tiles["child"] = upper - root + np.arange(len(tiles)) * records.nodes[UPPER].itemsize
    file.write(_filled(records.root, {"box": grid["box"], "tiles": len(tiles), "range": scalar}).tobytes())
    file.write(tiles.tobytes())
    for level, below in zip(LEVELS, (LOWER, LEAF, None), strict=True):
        nodes, step = layout.nodes[level], NODES_AT_ONCE // level.slots
        low, high = (extreme.reduceat(layout.ijk, nodes.first_voxels[:-1]) for extreme in (np.minimum, np.maximum))
        parents = nodes.parents
        for first in range(0, len(low), step):
            these = slice(first, last := min(first + step, len(low)))
            children = np.arange(nodes.first_children[first], nodes.first_children[last])
            block, places = (
                np.zeros(last - first, records.nodes[level]),
                (parents[children] - first, nodes.slots[children]),
            )
            block["range"], block["flags"] = scalar, HAS_BOXES
            if below:
                block["box"], block["children"] = np.stack([low[these], high[these]], 1), nodes.masks[these]
                ways = starts[below] + children * records.nodes[below].itemsize
                block["slots"][..., 0][places] = ways - starts[level] - parents[children] * block.itemsize
            else:
                block["corner"], block["span"], block["active"] = (
                    low[these],
                    high[these] - low[these],
                    nodes.masks[these],
                )
                block["values"][places] = values[children]
            file.write(block.view(np.uint8).data)


def write(voxels: Voxels, file: BinaryIO) -> None:
    """A fog volume that is 1 in each voxel, and a grid of colours. Not compressed, as many readers need."""
    layout = Layout(voxels)
    grids = [_describe(layout, name.encode(), FLOAT if v.ndim == 1 else VEC3F) for name, v in layout.grids.items()]
    file.write(struct.pack("<8sI2H", ANY_MAGIC, VERSION, len(grids), 0))
    for grid in grids:
        summary = _filled(SUMMARY, grid | {"name": len(grid["name"]) + 1, "nodes": [*grid["nodes"], 1]})
        file.write(summary.tobytes() + grid["name"] + b"\0")
    for grid, values in zip(grids, layout.grids.values(), strict=True):
        file.write(_filled(GRID, grid | {"count": 1}).tobytes())  # NanoVDB 32.3 loads each grid as if it were alone
        _write_tree(layout, values, grid, file)
