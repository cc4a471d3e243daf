"""What the voxel formats share: limits, colours as bytes, tiles, and a note of the lattice for editors' files."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from voxcube.geometry.classes import SCENE_CLASSES, SCENE_COLOURS, class_colours
from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree

MAX_VOXELS = 100_000_000
COORDINATE_LIMIT = 2**30
UNPAINTED = 0xC8C9CB  # a grey that nobody picks, for formats in which every voxel has a colour
NOTE = re.compile(rb"voxcube\(size (\S+) origin (\S+) (\S+) ([^\s)]+)\)")


def check_count(count: float) -> None:
    if not count <= MAX_VOXELS:
        raise ValueError(f"it would hold {count:,.0f} voxels; the limit is {MAX_VOXELS:,}")


def as_cells(ijk: np.ndarray) -> np.ndarray:
    if ijk.size and max(-int(ijk.min()), int(ijk.max())) > COORDINATE_LIMIT:
        raise ValueError(f"its coordinates must lie within ±{COORDINATE_LIMIT}")
    return np.ascontiguousarray(ijk, np.int32)


def bounds(ijk: np.ndarray) -> np.ndarray:
    """[2, 3]: the lowest and highest cell."""
    return np.array([(column.min(), column.max()) for column in ijk.T], np.int64).T


def packed(rgb: np.ndarray) -> np.ndarray:
    """[N, 3] bytes -> [N] 0xRRGGBB."""
    return rgb[:, 0].astype(np.int32) << 16 | rgb[:, 1].astype(np.int32) << 8 | rgb[:, 2]


def unpacked(colours: np.ndarray) -> np.ndarray:
    return colours.astype(">i4").view(np.uint8).reshape(-1, 4)[:, 1:]


def _codes(colours: np.ndarray) -> np.ndarray:
    return packed(np.rint(colours * np.float32(255)).astype(np.uint8))


def shown_colours(voxels: Voxels) -> np.ndarray | None:
    """[N, 3]: their own, or else their classes'."""
    if "colour" not in voxels.attributes and "semantic" in voxels.attributes:
        return class_colours(voxels.attributes["semantic"], voxels.classes)
    return voxels.attributes.get("colour")


def colours_of(voxels: Voxels) -> np.ndarray:
    """[N] 0xRRGGBB."""
    if (colours := shown_colours(voxels)) is None:
        return np.full(len(voxels), UNPAINTED, np.int32)
    return _codes(np.nan_to_num(colours).clip(0, 1))


def note(voxels: Voxels) -> bytes:
    """For a layer's name, which editors keep when they drop all else."""
    x, y, z = map(float, voxels.origin)
    return f"voxcube(size {float(voxels.voxel_size)} origin {x} {y} {z})".encode()


def coloured(voxels: Voxels, colours: np.ndarray) -> Voxels:
    """With `colours` [N, 3], and with classes too if each is the colour of one."""
    voxels = replace(voxels, attributes=voxels.attributes | {"colour": colours})
    known, codes = packed(np.array([*SCENE_COLOURS.values()])), _codes(colours)
    if not np.isin(codes, known).all():
        return voxels
    order = np.argsort(known).astype(np.int32)
    labels = {"semantic": order[np.searchsorted(known[order], codes)]}
    return replace(voxels, attributes=voxels.attributes | labels, classes=SCENE_CLASSES)


def painted(ijk: np.ndarray, colours: np.ndarray, notes: bytes) -> Voxels:
    """Cells in any order, the last of each winning, on the lattice that `notes` names or else the unit one."""
    size, *origin = map(float, found.groups()) if (found := NOTE.search(notes)) else (1.0, 0.0, 0.0, 0.0)
    voxels = Voxels(as_cells(ijk), size, np.array(origin), {"colour": colours}).sorted()
    colours = voxels.attributes.pop("colour")
    return coloured(voxels, unpacked(colours) / np.float32(255)) if (colours != UNPAINTED).any() else voxels


def tiles(ijk: np.ndarray, bits: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The low corner of each cube of side 2 ** `bits` that holds cells, and their rows."""
    coarse = as_cells(ijk >> bits)
    topology = tree.build(coarse)
    owners = tree.lookup(topology, coarse)
    rows = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    return zip(tree.coordinates(topology) << bits, rows, strict=True)
