"""What OpenVDB and NanoVDB share: a tree of three levels, and the meaning of its grids as voxels.

In both, the whole number (i, j, k) is a voxel's centre, and colours are linear.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from voxcube.geometry.fields import CORNERS, dual_grid_of
from voxcube.geometry.materials import to_linear, to_srgb
from voxcube.geometry.resample import rotated
from voxcube.geometry.voxels import Voxels
from voxcube.io import cells
from voxcube.kernels import tree

SHAPE_NAMES = ("density", "surface", "distance", "sdf")  # the first is written
COLOUR_NAMES = ("Cd", "color", "colour", "albedo")


class Level(NamedTuple):
    bits: int  # of a slot's place along one axis of a node
    below: int  # of a voxel's place within a slot

    @property
    def slots(self) -> int:
        return 1 << 3 * self.bits

    def slot_of(self, ijk: np.ndarray) -> np.ndarray:
        i, j, k = (column >> self.below & (1 << self.bits) - 1 for column in ijk.T)
        return (i << self.bits | j) << self.bits | k

    def corner_of(self, slots: np.ndarray) -> np.ndarray:
        """[N, 3] int32, from the node's own."""
        places = [slots >> shift * self.bits & (1 << self.bits) - 1 for shift in (2, 1, 0)]
        return np.stack(places, 1, dtype=np.int32) << self.below

    def origin_of(self, ijk: np.ndarray) -> np.ndarray:
        return ijk & -1 << self.bits + self.below


UPPER, LOWER, LEAF = LEVELS = Level(5, 7), Level(4, 3), Level(3, 0)
ROOT_TILE = 12  # bits of a voxel's place within one


def set_bits(masks: np.ndarray) -> np.ndarray:
    """Their places among all the bits of these bytes."""
    return np.flatnonzero(np.unpackbits(masks, axis=None, bitorder="little").view(bool))


class Nodes(NamedTuple):
    """One level's nodes, in the order of a file."""

    first_voxels: np.ndarray  # [nodes + 1]
    first_children: np.ndarray  # [nodes + 1], among the nodes one level down, or the voxels
    slots: np.ndarray  # [children]: where each lies in its node
    masks: np.ndarray  # [nodes, slots / 8] uint8

    @property
    def parents(self) -> np.ndarray:
        return np.arange(len(self.masks)).repeat(np.diff(self.first_children))


class Layout:
    """Voxels as the nodes of a tree."""

    def __init__(self, voxels: Voxels) -> None:
        uppers = UPPER.origin_of(voxels.ijk)
        topology = tree.build(uppers)
        ranks = np.argsort(np.lexsort(tree.coordinates(topology).T[::-1]))
        keys = ranks[tree.lookup(topology, uppers)]
        for level in LEVELS:
            keys = keys << 3 * level.bits | level.slot_of(voxels.ijk)
        order = np.argsort(keys)
        self.ijk, keys, colours = voxels.ijk.take(order, 0), keys[order], cells.shown_colours(voxels)
        self.grids = {SHAPE_NAMES[0]: np.ones(len(keys), np.float32)}
        if colours is not None:
            self.grids[COLOUR_NAMES[0]] = to_linear(np.nan_to_num(colours.take(order, 0)))
        self.scale, self.shift = float(voxels.voxel_size), voxels.origin + voxels.voxel_size / 2
        self.nodes: dict[Level, Nodes] = {}
        first_voxels = np.arange(len(keys) + 1)
        for level in reversed(LEVELS):
            slots, keys = keys & level.slots - 1, keys >> 3 * level.bits
            starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
            masks = np.zeros((len(starts) - 1, level.slots // 8), np.uint8)
            first_voxels, keys = first_voxels[starts], keys[starts[:-1]]
            self.nodes[level] = nodes = Nodes(first_voxels, starts, slots, masks)
            np.add.at(masks.ravel(), nodes.parents * masks.shape[1] + (slots >> 3), (1 << (slots & 7)).astype(np.uint8))


class Tiles(NamedTuple):
    """Active cubes of one size, each with one value. A voxel is the smallest."""

    corners: np.ndarray  # [N, 3]
    bits: int  # of the side
    values: np.ndarray  # [N] or [N, channels]


@dataclass(frozen=True)
class Volume:
    name: str
    channels: int
    kind: str  # "level set", "fog volume" or any other
    matrix: np.ndarray  # [3, 4]: from index to world
    load: Callable[[], tuple[list[Tiles], np.ndarray]]  # what is active, and the background's value


def _expanded(parts: list[Tiles]) -> tuple[np.ndarray, np.ndarray]:
    parts = [part for part in parts if len(part.corners)]
    cells.check_count(sum(len(part.corners) << 3 * part.bits for part in parts))
    ijk, values = [], []
    for corners, bits, value in parts:
        within = np.indices((1 << bits,) * 3, np.int32).reshape(3, -1).T
        ijk.append((cells.as_cells(corners)[:, None] + within).reshape(-1, 3))
        values.append(value.repeat(len(within), 0))
    if not parts:
        raise ValueError("its grid has no active voxels")
    return np.concatenate(ijk), np.concatenate(values)


def _zero_set(field: Voxels) -> Voxels:
    """The cells between eight samples of a signed distance that differ in sign."""
    distances, corners = field.attributes["value"], tree.window(tree.build(field.ijk), field.ijk, tree.ONE_SAMPLE, 2)
    inside = (distances < 0)[corners].sum(0)
    crossed = np.flatnonzero((corners.min(0) >= 0) & (inside % len(CORNERS) > 0))
    attributes = dual_grid_of(distances[corners[:, crossed].T].astype(np.float32))
    return Voxels(field.ijk[crossed], 1.0, np.zeros(3), attributes)


def _colours_at(volume: Volume, ijk: np.ndarray) -> np.ndarray:
    parts, background = volume.load()
    known, values = _expanded(parts)
    topology = tree.build(known)
    table = np.empty((topology[2][-1] + 1, 3), np.float32)
    table[tree.lookup(topology, known)], table[-1] = values[:, :3], background[:3]
    if values.dtype == np.uint8:
        table /= 255
    return to_srgb(np.nan_to_num(table.take(tree.lookup(topology, ijk), 0)))


def voxels_of(volumes: list[Volume]) -> Voxels:
    """The surface of a level set, or else the active voxels that hold something; with colours from their grid."""
    if not volumes:
        raise ValueError("it has no grid of numbers")
    shape = min(volumes, key=lambda volume: (volume.channels > 1, volume.name.lower() not in SHAPE_NAMES))
    size = float(np.linalg.norm(shape.matrix[:, 0]))
    turn = np.rint(shape.matrix[:, :3] / size)
    if not np.allclose(shape.matrix[:, :3] / size, turn, atol=1e-5) or not np.array_equal(turn @ turn.T, np.eye(3)):
        raise ValueError(f"the voxels of {shape.name!r} are not cubes along the axes; resample the grid")
    parts, background = shape.load()

    parts = [Tiles(*part[:2], np.nan_to_num(part.values)) for part in parts]
    signs = [any(test(part.values, 0).any() for part in parts) for test in (np.less, np.greater)]
    signed = shape.channels == 1 and all(signs) and shape.kind != "fog volume"
    if not signed and shape.channels == 1 and any((part.values != background).any() for part in parts):
        parts = [Tiles(at[values != background], bits, values[values != background]) for at, bits, values in parts]
    ijk, values = _expanded([part for part in parts if not signed or part.bits <= LOWER.below])
    voxels = Voxels(ijk, 1.0, np.zeros(3), {"value": values} if signed else {}).sorted()
    voxels = _zero_set(voxels) if signed else voxels
    names = [name.lower() for name in COLOUR_NAMES]
    for volume in volumes:
        if volume.channels >= 3 and volume.name.lower() in names and np.allclose(volume.matrix, shape.matrix, 1e-9, 0):
            voxels = cells.coloured(voxels, _colours_at(volume, voxels.ijk))
            break
    origin = turn.T @ shape.matrix[:, 3] - (0 if signed else size / 2)
    return rotated(replace(voxels, voxel_size=size, origin=origin), turn)


def unpacked(data: memoryview, size: int, blosc: bool) -> bytes:
    """Data of a known `size`, from zlib or Blosc."""
    if blosc:
        from blosc import blosc_extension, decompress

        if int.from_bytes(data[4:8], "little") != size:
            raise ValueError("its compressed data is damaged")
        try:
            return decompress(data)
        except blosc_extension.error:
            raise ValueError("its compressed data is damaged") from None
    if len(found := zlib.decompressobj().decompress(data, size + 1)) != size:
        raise ValueError("its compressed data is damaged")
    return found
