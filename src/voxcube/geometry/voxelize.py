"""The voxels that a mesh touches, each with a normal and its part of the dual grid.

The attribute `surface` is [N, 6]: a vertex within the voxel, from 0 to 1, and a flag for each axis
that says whether the surface crosses the voxel's edge along that axis at its upper corner.
The mesh's own attributes, such as colour, come from the face that has the most area in the voxel.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.clipping import Pieces, clip
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels
from voxcube.geometry.winding import DEFAULT_DIRECTION, orient_faces
from voxcube.kernels import buffers, tree
from voxcube.kernels.jit import compiled, inlined, parts_for, share, threaded

MAX_RESOLUTION = 16384
SNAP = 2.0**16  # vertices are rounded to this fraction of a voxel
# Then they move by less than that, unequally on each axis, so that no face or edge meets the lattice exactly.
NUDGE, NUDGE_AT_TOP = np.sqrt([[2.0, 3.0, 5.0], [7.0, 11.0, 13.0]]) * 1e-6
PULL = 0.02  # of a vertex towards the centroid, beside the planes' 1
UNBOUNDED_BOX = np.array([[-(2**30)] * 3, [2**30] * 3])

Triple = tuple[float, float, float]


@compiled
def _group(rows: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort: order[starts[v] : starts[v + 1]] become the pieces of voxel v. `starts` comes as zeros."""
    for row in rows:
        starts[row + 2] += 1
    for row in range(2, len(starts)):
        starts[row] += starts[row - 1]
    for piece in range(len(rows)):
        order[starts[rows[piece] + 1]] = piece
        starts[rows[piece] + 1] += 1


@inlined
def _dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _add(a: Triple, b: Triple, factor: float) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inlined
def _triple(array: np.ndarray, row: int) -> Triple:
    return float(array[row, 0]) + 0.0, float(array[row, 1]) + 0.0, float(array[row, 2]) + 0.0


@inlined
def _place(pieces: Pieces, piece: int, mask: int) -> Triple:
    """A piece's centroid within the voxel that is mask + 1 fine voxels wide."""
    cell = float(pieces.ijk[piece, 0] & mask), float(pieces.ijk[piece, 1] & mask), float(pieces.ijk[piece, 2] & mask)
    return _add((0.0, 0.0, 0.0), _add(cell, _triple(pieces.centroids, piece), 1.0), 1 / (mask + 1))


@inlined
def _sharpened(pieces: Pieces, order: np.ndarray, first: int, last: int, mask: int, centre: Triple) -> Triple:
    """The point near `centre`, inside the voxel, with the least squared distance to the pieces' planes."""
    a = b = c = pull = (0.0, 0.0, 0.0)  # the rows of the 3×3 system, and its right side
    for at in range(first, last):
        piece = order[at]
        normal, weight = _triple(pieces.normals, pieces.tags[piece] >> 3), math.sqrt(pieces.centroids[piece, 3])
        a, b = _add(a, normal, weight * normal[0]), _add(b, normal, weight * normal[1])
        c = _add(c, normal, weight * normal[2])
        pull = _add(pull, normal, weight * _dot(normal, _add(_place(pieces, piece, mask), centre, -1.0)))
    damping = PULL * (a[0] + b[1] + c[2])
    a, b, c = (a[0] + damping, a[1], a[2]), (b[0], b[1] + damping, b[2]), (c[0], c[1], c[2] + damping)
    move = _dot(pull, _cross(b, c)), _dot(pull, _cross(c, a)), _dot(pull, _cross(a, b))
    reach = 1 / _dot(a, _cross(b, c))
    for axis in range(3):
        if move[axis] != 0:
            reach = min(reach, ((1.0 if move[axis] > 0 else 0.0) - centre[axis]) / move[axis])
    return _add(centre, move, reach)


@inlined
def _crosses(pieces: Pieces, order: np.ndarray, first: int, last: int, mask: int, axis: int) -> bool:
    """Whether a voxel's upper edge along `axis` passes through the surface."""
    count, balance, normals = 0, 0, (0.0, 0.0, 0.0)
    for at in range(first, last):
        piece = order[at]
        on_edge = pieces.ijk[piece, (axis + 1) % 3] & pieces.ijk[piece, (axis + 2) % 3] & mask == mask
        if pieces.tags[piece] >> axis & 1 and on_edge:
            normal = _triple(pieces.normals, pieces.tags[piece] >> 3)
            count, balance, normals = count + 1, balance + (1 if normal[axis] > 0 else -1), _add(normals, normal, 1.0)
    # In and out again: through a thin plate, whose faces are opposite, but not past a ridge.
    return balance != 0 or 4 * _dot(normals, normals) < count * count


@threaded
def _summarise(
    part: int,
    parts: int,
    starts: np.ndarray,
    order: np.ndarray,
    mask: int,
    normals: np.ndarray,
    surface: np.ndarray,
    main_faces: np.ndarray,
    *arrays: np.ndarray,
) -> None:
    pieces = Pieces(*arrays)
    begin, end = share(len(normals), part, parts)
    for voxel in range(begin, end):
        first, last = starts[voxel], starts[voxel + 1]
        area, largest, crossed = 0.0, -1.0, 0
        centre = normal = main = (0.0, 0.0, 0.0)
        for at in range(first, last):
            piece = order[at]
            weight, facing = pieces.centroids[piece, 3], _triple(pieces.normals, pieces.tags[piece] >> 3)
            area, crossed = area + weight, crossed | pieces.tags[piece]
            centre, normal = _add(centre, _place(pieces, piece, mask), weight), _add(normal, facing, weight)
            if weight > largest:
                largest, main, main_faces[voxel] = weight, facing, pieces.tags[piece] >> 3
        centre, length = _add((0.0, 0.0, 0.0), centre, 1 / area), math.sqrt(_dot(normal, normal))
        if length < 0.9999 * area:
            centre = _sharpened(pieces, order, first, last, mask, centre)
        if length < 0.3 * area:
            # The two sides of a sheet cancel. Take the largest piece's normal, on a side that neighbours agree on.
            normal, length = main, math.copysign(1.0, _dot(main, DEFAULT_DIRECTION))
        for axis in range(3):
            normals[voxel, axis], surface[voxel, axis] = normal[axis] / length, centre[axis]
            surface[voxel, 3 + axis] = (crossed >> axis & 1) != 0 and _crosses(pieces, order, first, last, mask, axis)


def _lattice_vertices(mesh: Mesh, voxel_size: float, origin: np.ndarray) -> np.ndarray:
    """Vertices in voxel units. A face on a lattice plane falls to the voxel above it, or below at the mesh's top."""
    low, high = np.round((mesh.bounds - origin) / voxel_size * SNAP) / SNAP
    if not (high - low).max() <= MAX_RESOLUTION:
        raise InputError(f"the shape would be {(high - low).max():.0f} voxels long; the limit is {MAX_RESOLUTION}")
    vertices = np.round((mesh.vertices - origin) / voxel_size * SNAP) / SNAP
    return np.minimum(vertices + NUDGE, np.where(high > low, high - NUDGE_AT_TOP, np.inf))


def orient_mesh(mesh: Mesh, voxel_size: float) -> Mesh:
    """Repair the winding once, for a mesh that is voxelized many times at about `voxel_size`."""
    if mesh.materials and mesh.materials.textures:  # texture coordinates follow the order of each face's corners
        return mesh
    vertices = _lattice_vertices(mesh, voxel_size, mesh.bounds[0])
    faces = orient_faces(vertices, np.ascontiguousarray(mesh.faces, np.int32), UNBOUNDED_BOX)
    return replace(mesh, faces=faces, is_oriented=True)


def voxelize_levels(
    mesh: Mesh, voxel_size: float, origin: np.ndarray, factors: Sequence[int], box: np.ndarray | None = None
) -> list[Voxels]:
    """One level for each of `factors`, powers of two that multiply `voxel_size`; each coarsens the finest exactly.

    With `box` [2, 3], only the finest voxels from its first corner up to, and not including, its second.
    """
    box = UNBOUNDED_BOX if box is None else box.astype(np.int64)
    vertices = _lattice_vertices(mesh, voxel_size, origin)
    faces = np.ascontiguousarray(mesh.faces, np.int32)
    pieces = clip(vertices, faces if mesh.is_oriented else orient_faces(vertices, faces, box), box)
    levels = []
    for factor in factors:
        cells = pieces.ijk if factor == 1 else pieces.ijk >> factor.bit_length() - 1
        topology = tree.build(cells)
        ijk = tree.coordinates(topology)
        starts, order = np.zeros(len(ijk) + 2, np.int32), buffers.empty((len(cells),), np.int32)
        _group(tree.lookup(topology, cells), starts, order)
        normals, surface = buffers.empty((len(ijk), 3), np.float32), buffers.empty((len(ijk), 6), np.float32)
        main_faces, attributes = buffers.empty((len(ijk),), np.int32), {"normal": normals, "surface": surface}
        _summarise(parts_for(len(cells), 4096), starts, order, factor - 1, normals, surface, main_faces, *pieces)
        if mesh.attribute_names:
            attributes |= mesh.attributes_at(main_faces, origin + (ijk + surface[:, :3]) * (voxel_size * factor))
        levels.append(Voxels(ijk, voxel_size * factor, origin, attributes, mesh.classes))
    return levels


def voxelize(mesh: Mesh, voxel_size: float) -> Voxels:
    """Where the mesh lies, on a lattice that starts at its lowest corner."""
    (voxels,) = voxelize_levels(mesh, voxel_size, mesh.bounds[0], [1])
    if not len(voxels):
        raise InputError(f"its faces vanish beside a voxel of {voxel_size:g}")
    return voxels


def voxelize_unit_box(mesh: Mesh, resolutions: Sequence[int], box: np.ndarray | None = None) -> list[Voxels]:
    """Levels of a mesh in the box from -0.5 to 0.5, which holds `resolutions` voxels a side; the finest is last."""
    finest = resolutions[-1]
    return voxelize_levels(mesh, 1 / finest, np.full(3, -0.5), [finest // each for each in resolutions], box)
