"""A `.binvox` grid: runs of empty and filled cells, with y fastest, then z, then x. It is never made dense."""

import io
from typing import BinaryIO

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.io import cells
from voxcube.io.files import Readable

MAX_SIDE = 2048
LONGEST_RUN = 255


def read(path: Readable) -> Voxels:
    file = io.BytesIO(path.read_bytes())
    if not file.readline().startswith(b"#binvox"):
        raise ValueError("it does not start with #binvox")
    header = {}
    for line in file:
        key, *values = line.partition(b"#")[0].split() or [b""]
        if key == b"data":
            break
        header[key] = values
    if b"dim" not in header:
        raise ValueError("its header has no dim")
    x, z, y = map(int, header[b"dim"])
    if not 0 < min(x, y, z) <= max(x, y, z) <= MAX_SIDE:
        raise ValueError(f"its grid is {x} by {y} by {z}; the limit is {MAX_SIDE} a side")
    body = np.frombuffer(file.read(), np.uint8)
    filled, lengths = np.flatnonzero(body[:-1:2]), body[1::2]
    if lengths.sum() != x * y * z:
        raise ValueError("it is cut short" if lengths.sum() < x * y * z else "its runs overfill its grid")
    ends, lengths = np.cumsum(lengths, dtype=np.int64)[filled], lengths[filled].astype(np.int64)
    cells.check_count(lengths.sum())
    places = (ends - np.cumsum(lengths)).repeat(lengths)
    places += np.arange(len(places))
    ijk = np.empty((len(places), 3), np.int32)
    ijk[:, 0], ijk[:, 2], ijk[:, 1] = np.unravel_index(places, (x, z, y))
    scale, origin = float(header.get(b"scale", [x])[0]), np.array(header.get(b"translate", [0, 0, 0]), np.float64)
    return Voxels(ijk, scale / x, origin.reshape(3)).sorted()


def write(voxels: Voxels, file: BinaryIO) -> None:
    """In the smallest cube that starts at the shape's low corner."""
    low, high = cells.bounds(voxels.ijk)
    side = int((high - low).max()) + 1
    if side > MAX_SIDE:
        raise ValueError(f"the shape is {side} voxels long, and the limit is {MAX_SIDE}; write .vdb or .npz")
    x, y, z = (voxels.origin + low * voxels.voxel_size).tolist()
    scale = float(side * voxels.voxel_size)
    file.write(f"#binvox 1\ndim {side} {side} {side}\ntranslate {x} {y} {z}\nscale {scale}\ndata\n".encode())
    places = np.sort((voxels.ijk - low) @ [side * side, 1, side])
    gaps = np.flatnonzero(np.diff(places) > 1)
    edges = np.column_stack([places[np.append(0, gaps + 1)], places[np.append(gaps, -1)] + 1])
    spans = np.diff(edges.ravel(), prepend=0, append=side**3)  # empty and filled in turn
    pieces = -(-spans // LONGEST_RUN)
    runs = np.full((pieces.sum(), 2), LONGEST_RUN, np.uint8)
    runs[:, 0] = (np.arange(len(spans)) % 2).astype(np.uint8).repeat(pieces)
    runs[np.cumsum(pieces)[pieces > 0] - 1, 1] = (spans[pieces > 0] - 1) % LONGEST_RUN + 1
    file.write(runs.data)
