"""Cutting triangles into the pieces that lie in each voxel.

A triangle is sliced into slabs along one axis, each slab into strips, and each strip into cells.
That is exact, needs no inside, and visits no voxel that the triangle misses.
"""

import math
from typing import NamedTuple

import numpy as np

from voxcube.errors import InputError
from voxcube.kernels import buffers
from voxcube.kernels.jit import compiled, inlined, parts_for, threaded

MAX_PIECES = 400_000_000  # on the estimate below; about 100 million voxels
CORNERS = 12  # room for a triangle cut by a cube's six faces


class Pieces(NamedTuple):
    ijk: np.ndarray  # [P, 3] int32
    centroids: np.ndarray  # [P, 4] float32: the place within the voxel, and the area
    tags: np.ndarray  # [P] int32: 8 × the triangle + a bit for each axis whose upper edge the piece crosses
    normals: np.ndarray  # [F, 3] float32, of the triangles


@compiled
def _survey(vertices: np.ndarray, faces: np.ndarray, box: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Fill in the normals, and return [F + 1]: a running upper bound on the number of pieces."""
    bound = np.empty(len(faces) + 1)
    bound[0] = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        cells, planes, shadows, square = 1.0, 0.0, 0.0, 0.0
        for axis in range(3):
            low = max(np.floor(min(vertices[a, axis], vertices[b, axis], vertices[c, axis])), box[0, axis])
            high = min(np.floor(max(vertices[a, axis], vertices[b, axis], vertices[c, axis])) + 1, box[1, axis])
            cells *= max(high - low, 0)
            planes += high - low
        if cells > 0:
            for axis in range(3):
                u, v = (axis + 1) % 3, (axis + 2) % 3
                cross = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
                cross -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
                normals[face, axis] = cross
                shadows += abs(cross) / 2
                square += cross * cross
            for axis in range(3):
                normals[face, axis] /= math.sqrt(square)
        # Each lattice plane and each lattice line through a convex polygon adds one piece.
        bound[face + 1] = bound[face] + (min(cells, np.ceil(shadows) + 3 * planes + 4) if square > 1e-30 else 0)
    return bound


@inlined
def _put(work: np.ndarray, polygon: int, corner: int, x: float, y: float, z: float) -> int:
    at = np.uint64(min(corner, CORNERS - 1))
    work[polygon, at, 0], work[polygon, at, 1], work[polygon, at, 2] = x, y, z
    return min(corner + 1, CORNERS)


@inlined
def _split(
    work: np.ndarray, source: int, count: int, axis: int, plane: float, below: int, above: int
) -> tuple[int, int]:
    """Cut polygon `source` at a plane into polygons `below` and `above`. Returns their numbers of corners."""
    under = over = 0
    px, py, pz = work[source, count - 1, 0], work[source, count - 1, 1], work[source, count - 1, 2]
    before = work[source, count - 1, axis] - plane
    for corner in range(count):
        x, y, z = work[source, corner, 0], work[source, corner, 1], work[source, corner, 2]
        now = work[source, corner, axis] - plane
        if (before < 0) != (now < 0):
            t = before / (before - now)
            # The cut lies exactly on the plane, so a later test for a lattice line can use ==.
            cx = plane if axis == 0 else px + t * (x - px)
            cy = plane if axis == 1 else py + t * (y - py)
            cz = plane if axis == 2 else pz + t * (z - pz)
            under, over = _put(work, below, under, cx, cy, cz), _put(work, above, over, cx, cy, cz)
        if now < 0:
            under = _put(work, below, under, x, y, z)
        else:
            over = _put(work, above, over, x, y, z)
        px, py, pz, before = x, y, z, now
    return under, over


@inlined
def _span(work: np.ndarray, polygon: int, count: int, axis: int, low: int, high: int) -> tuple[int, int, int]:
    """Of the cells low to high - 1: the first to slice (one early if the polygon starts before) and the last.

    Also the cell in which the polygon ends.
    """
    least = most = work[polygon, 0, axis]
    for corner in range(1, count):
        least, most = min(least, work[polygon, corner, axis]), max(most, work[polygon, corner, axis])
    end = math.ceil(most) - 1
    return max(math.floor(least), low - 1), min(end, high - 1), end


@inlined
def _peel(work: np.ndarray, rest: int, count: int, axis: int, cell: int, end: int) -> tuple[int, int, int, int]:
    """Take the slice up to the top of `cell` off polygon `rest`: (slice, its corners, new rest, its corners)."""
    if cell >= end:
        return rest, count, rest, 0
    first = 1 + 3 * axis  # each axis has three polygons of its own: a slice, and two that take turns
    other = first + 1 + (rest == first + 1)
    under, over = _split(work, rest, count, axis, cell + 1.0, first, other)
    return first, under, other, over


@inlined
def _measure(
    work: np.ndarray, piece: int, count: int, i: int, j: int, k: int
) -> tuple[float, float, float, float, int]:
    """A piece's centroid within voxel (i, j, k), its area seen along axis 2, and its bits of crossed edges."""
    x0, y0, z0 = work[piece, 0, 0] - i, work[piece, 0, 1] - j, work[piece, 0, 2] - k
    px = py = pz = 0.0
    area, sx, sy, sz, crossed = 1e-30, 0.0, 0.0, 0.0, 0
    for corner in range(count):
        x, y, z = work[piece, corner, 0] - i, work[piece, corner, 1] - j, work[piece, corner, 2] - k
        crossed |= ((y == 1) & (z == 1)) | ((x == 1) & (z == 1)) << 1 | ((x == 1) & (y == 1)) << 2
        x, y, z = x - x0, y - y0, z - z0
        fan = abs(px * y - py * x)
        area, sx, sy, sz = area + fan, sx + fan * (px + x), sy + fan * (py + y), sz + fan * (pz + z)
        px, py, pz = x, y, z
    share = 1 / (3 * area)
    return x0 + sx * share, y0 + sy * share, z0 + sz * share, area / 2, crossed


@threaded
def _clip(
    part: int,
    parts: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    box: np.ndarray,
    bound: np.ndarray,
    splits: np.ndarray,
    ends: np.ndarray,
    *pieces: np.ndarray,
) -> None:
    ijk, centroids, tags, normals = pieces
    work = np.empty((10, CORNERS, 3))
    out = int(bound[splits[part]])
    for face in range(splits[part], splits[part + 1]):
        if bound[face + 1] == bound[face]:
            continue
        # The axis that the triangle faces goes last: it needs the fewest cuts, and shows the area best.
        nx, ny, nz = abs(normals[face, 0]), abs(normals[face, 1]), abs(normals[face, 2])
        w = 0 if nx > max(ny, nz) else 1 if ny > nz else 2
        u, v, slant = (w + 1) % 3, (w + 2) % 3, 1 / max(nx, ny, nz)
        for corner in range(3):
            vertex = faces[face, corner]
            _put(work, 0, corner, vertices[vertex, u], vertices[vertex, v], vertices[vertex, w])
        slabs, slabs_count = np.int64(0), np.int64(3)
        first_i, last_i, end_i = _span(work, slabs, slabs_count, 0, box[0, u], box[1, u])
        for i in range(first_i, last_i + 1):
            strips, strips_count, slabs, slabs_count = _peel(work, slabs, slabs_count, 0, i, end_i)
            if i < box[0, u] or strips_count < 3:
                continue
            first_j, last_j, end_j = _span(work, strips, strips_count, 1, box[0, v], box[1, v])
            for j in range(first_j, last_j + 1):
                cells, cells_count, strips, strips_count = _peel(work, strips, strips_count, 1, j, end_j)
                if j < box[0, v] or cells_count < 3:
                    continue
                first_k, last_k, end_k = _span(work, cells, cells_count, 2, box[0, w], box[1, w])
                for k in range(first_k, last_k + 1):
                    piece, count, cells, cells_count = _peel(work, cells, cells_count, 2, k, end_k)
                    if k < box[0, w] or count < 3 or out >= bound[face + 1]:
                        continue
                    x, y, z, area, crossed = _measure(work, piece, count, i, j, k)
                    ijk[out, u], ijk[out, v], ijk[out, w] = i, j, k
                    centroids[out, u], centroids[out, v], centroids[out, w], centroids[out, 3] = x, y, z, area * slant
                    tags[out] = face << 3 | (crossed & 1) << u | (crossed >> 1 & 1) << v | (crossed >> 2) << w
                    out += 1
    ends[part] = out


def clip(vertices: np.ndarray, faces: np.ndarray, box: np.ndarray) -> Pieces:
    """The pieces within `box` [2, 3], of a mesh in voxel units that has no vertex on a lattice plane."""
    normals = np.empty((len(faces), 3), np.float32)
    bound = _survey(vertices, faces, box, normals)
    if bound[-1] > MAX_PIECES:
        raise InputError("the surface would fill over 100 million voxels; choose a lower resolution")
    room = int(bound[-1])
    pieces = Pieces(
        buffers.empty((room, 3), np.int32),
        buffers.empty((room, 4), np.float32),
        buffers.empty((room,), np.int32),
        normals,
    )
    parts = parts_for(room, 4096)
    splits, ends = np.searchsorted(bound, np.linspace(0, room, parts + 1)), np.empty(parts, np.int64)
    _clip(parts, vertices, faces, box, bound, splits, ends, *pieces)
    count = 0
    for start, end in zip(bound[splits[:-1]].astype(np.int64), ends, strict=True):
        for array in pieces[:3]:
            flat, width = array.reshape(-1), array.size // max(room, 1)  # flat, an overlapping move needs no copy
            flat[count * width : (count + end - start) * width] = flat[start * width : end * width]
        count += end - start
    return Pieces(pieces.ijk[:count], pieces.centroids[:count], pieces.tags[:count], normals)
