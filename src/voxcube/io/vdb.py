"""OpenVDB's `.vdb`: named grids, each the topology of a tree and then the values of its leaves."""

import functools
import re
import struct
import uuid
from typing import Any, BinaryIO

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.io import cells, volumes
from voxcube.io.binary import Cursor, strings
from voxcube.io.files import Readable
from voxcube.io.volumes import LEAF, LEVELS, LOWER, UPPER, Layout, Tiles, Volume, set_bits

MAGIC = 0x56444220
OLDEST, WRITTEN, NEWEST = 222, 224, 225  # versions of the format; the oldest is of 2013
ZIP, ACTIVE_ONLY, BLOSC = 1, 2, 4  # flags of a grid's compression
# A byte before a node's values says how its inactive ones are stored: so many values, and whether a mask too.
INACTIVE = {0: (0, 0), 1: (0, 0), 2: (1, 0), 3: (0, 1), 4: (1, 1), 5: (2, 1), 6: (0, 0)}
ALL_STORED = 6
TYPES = {
    **{"float": ("<f4", ()), "double": ("<f8", ()), "half": ("<f2", ()), "int32": ("<i4", ()), "int64": ("<i8", ())},
    **{"vec3s": ("<f4", (3,)), "vec3d": ("<f8", (3,)), "bool": ("u1", ()), "mask": ("u1", ())},
}


class _Tree:
    """Reads one grid's tree, from where it starts."""

    def __init__(self, file: Cursor, kind: str, half: bool, compression: int) -> None:
        self.file, self.kind, self.compression = file, kind, compression
        self.value = np.dtype(TYPES[kind])
        self.half = half and self.value.base.kind == "f"
        self.stored = np.dtype(("<f2", self.value.shape)) if self.half else self.value
        self.tiles: list[Tiles] = []
        self.leaves: list[np.ndarray] = []  # their origins

    def active_values(self, mask: memoryview) -> np.ndarray:
        file, slots = self.file, 8 * len(mask)
        extra, selection = INACTIVE[(mode := file.take(1)[0])]
        file.take(extra * self.value.itemsize + selection * len(mask))
        only_active = self.compression & ACTIVE_ONLY and mode != ALL_STORED
        size = self.stored.itemsize * (int.from_bytes(mask).bit_count() if only_active else slots)
        packed = file.value("q") if self.compression & (ZIP | BLOSC) and (size or not self.half) else 0
        data = (
            volumes.unpacked(file.take(packed), size, bool(self.compression & BLOSC)) if packed > 0 else file.take(size)
        )
        values = np.frombuffer(data, self.stored)
        return values if only_active else values[set_bits(np.frombuffer(mask, np.uint8))]

    def read_node(self, origin: np.ndarray, level: volumes.Level) -> None:
        children, active = (self.file.take(level.slots // 8) for _ in range(2))
        if len(values := self.active_values(active)):
            self.tiles.append(Tiles(origin + level.corner_of(set_bits(np.asarray(active))), level.below, values))
        origins = origin + level.corner_of(set_bits(np.asarray(children)))
        if level == LOWER:
            self.file.take(64 * len(origins))  # their masks come again, with their values
            self.leaves.append(origins)
        else:
            for child in origins:
                self.read_node(child, LOWER)

    def read_leaves(self, origins: np.ndarray) -> Tiles:
        if self.kind in ("bool", "mask"):  # a mask, the origin, and for the first a mask of values
            records = self.file.array(f"({140 if self.kind == 'bool' else 76},)u1", len(origins))
            masks = records[:, :64]
            cells.check_count(np.bitwise_count(masks).sum())
            bits = records[:, 76:] if self.kind == "bool" else masks
            values = np.unpackbits(bits, axis=None, bitorder="little")[set_bits(masks)]
        else:
            found, parts, count = [], [], 0
            for _ in range(len(origins)):
                found.append(self.file.take(64))
                parts.append(self.active_values(found[-1]))
                cells.check_count(count := count + len(parts[-1]))
            masks, values = np.frombuffer(b"".join(found), np.uint8), np.concatenate(parts)
        places = set_bits(masks)
        return Tiles(origins.take(places >> 9, 0) + LEAF.corner_of(places & 511), 0, values)

    def read(self) -> tuple[list[Tiles], np.ndarray]:
        file = self.file
        file.take(4)  # the number of buffers, always 1
        background, (tile_count, child_count) = file.array(self.value, 1)[0], file.values("2I")
        tiles = file.array([("corner", "<i4", 3), ("value", self.value), ("active", "?")], tile_count)
        self.tiles.append(Tiles(tiles["corner"][tiles["active"]], volumes.ROOT_TILE, tiles["value"][tiles["active"]]))
        for _ in range(child_count):
            self.read_node(file.array("<i4", 3), UPPER)
        if sum(map(len, self.leaves)):
            self.tiles.append(self.read_leaves(np.concatenate(self.leaves)))
        return self.tiles, background


def _read_metadata(file: Cursor) -> dict[bytes, bytes]:
    entries = ((file.string(), file.string(), file.string()) for _ in range(file.value()))
    return {name: value for name, _, value in entries}


def _read_transform(file: Cursor) -> np.ndarray:
    kind, matrix = file.string().removeprefix(b"Uniform"), np.eye(4)[:3]
    if kind in (b"AffineMap", b"UnitaryMap"):
        return file.array("<f8", 16).reshape(4, 4).T[:3]
    if kind not in (b"TranslationMap", b"ScaleTranslateMap", b"ScaleMap"):
        raise ValueError(f"a grid is placed by {kind[:40].decode('latin-1')!r}, not on a lattice; resample it")
    if b"Translat" in kind:
        matrix[:, 3] = file.array("<f8", 3)
    if b"Scale" in kind:
        matrix[:, :3] = np.diag(file.array("<f8", 15)[:3])  # the rest derive from these
    return matrix


def read(path: Readable) -> Voxels:
    file = Cursor(path.read_bytes())
    if file.data[:8] != struct.pack("<q", MAGIC):
        raise ValueError("it does not start as OpenVDB's files do")
    version, seekable = file.values("8xI8x?36x")
    if not OLDEST <= version <= NEWEST:
        raise ValueError(f"its format has version {version}, outside {OLDEST} to {NEWEST}")
    _read_metadata(file)
    found = []
    loaders: dict[bytes, Any] = {}
    for _ in range(file.value()):
        name, kind, parent, (_, _, end) = file.string(), file.string(), file.string(), file.values("3q")
        start, known = file.at, re.fullmatch(f"Tree_({'|'.join(TYPES)})_5_4_3(_HalfFloat)?", kind.decode("latin-1"))
        if known:
            compression, metadata, matrix = file.value("I"), _read_metadata(file), _read_transform(file)
            tree = _Tree(Cursor(file.data[file.at :]), known[1], bool(known[2]), compression)
            load = loaders[name] = loaders[parent] if parent else functools.cache(tree.read)  # an instance has no tree
            title, role = name.partition(b"\x1e")[0].decode(errors="replace"), metadata.get(b"class", b"")
            found.append(Volume(title, sum(tree.value.shape) or 1, role.decode("latin-1"), matrix, load))
            if not seekable:  # a stream gives no ends, so read on to find this one
                load()
                end = file.at + tree.file.at
        elif not seekable:
            break
        if end < start:
            raise ValueError("its table of grids is damaged")
        file.take(end - file.at)
    else:
        if file:
            raise ValueError("it has more data than the grids that it declares")
    return volumes.voxels_of(found)


def _topology(layout: Layout, background: bytes) -> bytes:
    """No inner node has a value, so each is its mask of children, an empty mask and the byte for `all background`."""
    uppers, lowers, leaves = (layout.nodes[level] for level in LEVELS)
    parts = [struct.pack("<i", 1), background, struct.pack("<2I", 0, len(uppers.masks))]
    for upper, origin in enumerate(UPPER.origin_of(layout.ijk[uppers.first_voxels[:-1]])):
        parts += [origin.astype("<i4").tobytes(), uppers.masks[upper].tobytes(), bytes(UPPER.slots // 8 + 1)]
        for lower in range(*uppers.first_children[upper : upper + 2]):
            below = leaves.masks[slice(*lowers.first_children[lower : lower + 2])]
            parts += [lowers.masks[lower].tobytes(), bytes(LOWER.slots // 8 + 1), below.tobytes()]
    return b"".join(parts)


def _buffers(leaves: volumes.Nodes, values: np.ndarray) -> bytes:
    masks, data = leaves.masks.tobytes(), values.astype("<f4").tobytes()
    starts = (leaves.first_voxels * (len(data) // len(values))).tolist()
    return b"".join(
        masks[64 * leaf : 64 * leaf + 64] + b"\0" + data[starts[leaf] : starts[leaf + 1]]
        for leaf in range(len(leaves.masks))
    )


def write(voxels: Voxels, file: BinaryIO) -> None:
    """A fog volume that is 1 in each voxel, and a grid of colours."""
    layout = Layout(voxels)
    (low, high), size = cells.bounds(voxels.ijk).astype("<i4"), layout.scale
    numbers = np.append(layout.shift, np.repeat([size, size, 1 / size, 1 / size**2, 0.5 / size], 3))
    transform = strings(b"UniformScaleTranslateMap") + numbers.astype("<f8").tobytes()
    identity = str(uuid.uuid4()).encode()
    at = file.write(struct.pack("<q3I?36s2i", MAGIC, WRITTEN, 10, 0, True, identity, 0, len(layout.grids)))
    for name, values in layout.grids.items():
        metadata = [
            (b"class", b"string", b"fog volume" if values.ndim == 1 else b"unknown"),
            (b"file_bbox_max", b"vec3i", high.tobytes()),
            (b"file_bbox_min", b"vec3i", low.tobytes()),
            (b"file_voxel_count", b"int64", struct.pack("<q", len(voxels))),
            (b"name", b"string", name.encode()),
        ]
        head = struct.pack("<2I", ACTIVE_ONLY, len(metadata)) + b"".join(strings(*entry) for entry in metadata)
        head += transform + _topology(layout, bytes(values[0].nbytes))
        buffers = _buffers(layout.nodes[LEAF], values)
        title = strings(name.encode(), b"Tree_float_5_4_3" if values.ndim == 1 else b"Tree_vec3s_5_4_3", b"")
        places = np.cumsum([at + len(title) + 24, len(head), len(buffers)], dtype="<i8")
        file.writelines([title, places.tobytes(), head, buffers])
        at = int(places[-1])
