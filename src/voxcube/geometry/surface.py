"""From voxels to a mesh: by the dual grid where they carry one, and otherwise as cubes."""

import numpy as np

from voxcube.geometry import mending
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.ribbons import ribbons
from voxcube.geometry.solids import FACING_POSITIVE, has_solid_flags
from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree
from voxcube.kernels.jit import compiled, parts_for, share, threaded

# For each axis, the three other voxels around a voxel's upper edge, anticlockwise, as lines of a 2³ window.
AROUND_EDGE = np.array([[2, 3, 1], [1, 5, 4], [4, 6, 2]])


@threaded
def _triangulate(
    part: int,
    parts: int,
    quads: np.ndarray,
    orientations: np.ndarray,
    vertices: np.ndarray,
    normals: np.ndarray,
    faces: np.ndarray,
) -> None:
    """`orientations` [Q] is 1 for a quad that is wound outward, -1 for inward, and 0 to follow the normals."""
    first, last = share(len(quads), part, parts)
    for quad in range(first, last):
        a, b, c, d = quads[quad, 0], quads[quad, 1], quads[quad, 2], quads[quad, 3]
        facing = bend_ac = bend_bd = 0.0
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[c, u] - vertices[a, u]) * (vertices[d, v] - vertices[b, v])
            cross -= (vertices[c, v] - vertices[a, v]) * (vertices[d, u] - vertices[b, u])
            facing += cross * (normals[a, axis] + normals[b, axis] + normals[c, axis] + normals[d, axis])
            # A diagonal that lies in the surface is at right angles to the normals at both its ends.
            bend_ac += (vertices[c, axis] - vertices[a, axis]) * (normals[c, axis] - normals[a, axis])
            bend_bd += (vertices[d, axis] - vertices[b, axis]) * (normals[d, axis] - normals[b, axis])
        if abs(bend_bd) < abs(bend_ac):
            a, b, c, d = b, c, d, a
        if (orientations[quad] or facing) < 0:
            b, d = d, b
        faces[quad, 0], faces[quad, 1], faces[quad, 2] = a, b, c
        faces[quad, 3], faces[quad, 4], faces[quad, 5] = a, c, d


@compiled
def _quads(surface: np.ndarray, least: float, near: np.ndarray, quads: np.ndarray, axes: np.ndarray) -> int:
    """List the voxels around each edge with a flag above `least`, and its axis. Returns how many have all four."""
    count = 0
    for voxel in range(len(surface)):
        for axis in range(3):
            if surface[voxel, 3 + axis] > least:
                b, c, d = (
                    near[AROUND_EDGE[axis, 0], voxel],
                    near[AROUND_EDGE[axis, 1], voxel],
                    near[AROUND_EDGE[axis, 2], voxel],
                )
                quads[count, 0], quads[count, 1], quads[count, 2], quads[count, 3], axes[count] = voxel, b, c, d, axis
                count += min(b, c, d) >= 0
    return count


@compiled
def _number_edges(quads: np.ndarray, axes: np.ndarray, edges: np.ndarray) -> None:
    """A side of a quad joins two voxels that share a face: number it by the lower voxel and the direction."""
    for quad in range(len(quads)):
        u, v = (axes[quad] + 1) % 3, (axes[quad] + 2) % 3
        edges[quad, 0], edges[quad, 1] = 3 * quads[quad, 0] + u, 3 * quads[quad, 1] + v
        edges[quad, 2], edges[quad, 3] = 3 * quads[quad, 3] + u, 3 * quads[quad, 0] + v


def _carried(voxels: Voxels, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The attributes of vertices that come from these voxels."""
    return {
        name: values.take(rows, 0)
        for name, values in voxels.attributes.items()
        if name not in ("normal", "surface") and values.dtype.kind in "biuf" and values.ndim <= 2
    }


def find_quads(
    voxels: Voxels, threshold: float = 0.5, topology: tree.Tree | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows [Q, 4] of the voxels around each edge whose flag is above `threshold`, and its axis [Q].

    `topology` is the tree of `voxels`, if the caller has built it.
    """
    topology = topology or tree.build(voxels.ijk)
    surface = np.ascontiguousarray(voxels.attributes["surface"], np.float32)
    capacity = np.count_nonzero(surface[:, 3:] > threshold)
    quads, axes = np.empty((capacity, 4), np.int32), np.empty(capacity, np.int32)
    count = _quads(surface, threshold, tree.window(topology, voxels.ijk, tree.ONE_SAMPLE, 2), quads, axes)
    return quads[:count], axes[:count]


def index_edges(quads: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return [Q, 4]: an index for each side of each quad, equal for the quads that share it."""
    edges = np.empty(quads.shape, np.int64)
    _number_edges(quads, axes, edges)
    return edges


def _dual_grid(voxels: Voxels) -> Mesh:
    """A quad for each crossed edge. Flags between 0 and 1 are a network's guesses, and their surface is mended."""
    surface, topology = np.ascontiguousarray(voxels.attributes["surface"], np.float32), tree.build(voxels.ijk)
    vertices, flags = voxels.ijk + surface[:, :3].astype(np.float64), surface[:, 3:].copy()
    normals = np.ascontiguousarray(voxels.attributes.get("normal", np.zeros((len(voxels), 3))), np.float32)
    guessed = bool((flags * (1 - flags)).any())
    quads, axes = find_quads(voxels, mending.FAINTEST if guessed else 0.5, topology)
    orientations = np.zeros(len(quads), np.int8)
    if len(quads) and guessed:
        vertices = mending.smoothed(vertices, normals, tree.window(topology, voxels.ijk, tree.ONE_SAMPLE, 3))
        edges, quad_flags = index_edges(quads, axes), flags[quads[:, 0], axes]
        if has_solid_flags(flags):
            is_retained = mending.without_crumbs(quads, len(voxels))
            orientations = np.where(quad_flags == FACING_POSITIVE, np.int8(1), np.int8(-1))
        else:
            chosen = mending.chosen(quad_flags, edges)
            quads, edges, orientations = (rows.compress(chosen, 0) for rows in (quads, edges, orientations))
            is_retained = mending.without_flaps(edges) & mending.without_crumbs(quads, len(voxels))
        quads, edges, orientations = (rows.compress(is_retained, 0) for rows in (quads, edges, orientations))
        added = mending.patches(vertices, normals, quads, edges, orientations)
    else:
        added = ribbons(vertices, normals, quads, topology, voxels.ijk)
    faces = np.empty((2 * len(quads) + len(added.faces), 3), np.int32)
    faces[2 * len(quads) :] = added.faces
    quad_faces = faces[: 2 * len(quads)].reshape(-1, 6)
    _triangulate(parts_for(len(quads), 1 << 14), quads, orientations, vertices, normals, quad_faces)
    attributes = _carried(voxels, np.concatenate([np.arange(len(voxels)), added.voxels]))
    vertices = np.concatenate([vertices, added.vertices]) * voxels.voxel_size + voxels.origin
    return Mesh(vertices, faces, attributes, voxels.classes).compacted()


def _cubes(voxels: Voxels) -> Mesh:
    """The faces of the voxels that no other voxel covers."""
    topology, steps = tree.build(voxels.ijk), np.eye(3, dtype=np.int32)
    corners, owners = [], []
    for axis, step in enumerate(steps):
        u, v = steps[(axis + 1) % 3], steps[(axis + 2) % 3]
        ring = np.stack([0 * u, u, u + v, v])
        for outwards, square in ((step, ring + step), (-step, ring[::-1])):
            owners.append(np.flatnonzero(tree.lookup(topology, voxels.ijk + outwards) < 0))
            corners.append((voxels.ijk[owners[-1], None] + square).reshape(-1, 3))
    points, attributes = np.concatenate(corners), _carried(voxels, np.concatenate(owners).repeat(4))
    numbers = np.arange(len(points))
    if not attributes:  # with them, each square keeps corners of its own, so that colours do not run
        lattice = tree.build(points)
        points, numbers = tree.coordinates(lattice), tree.lookup(lattice, points)
    faces = numbers.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.int32)
    return Mesh(points * voxels.voxel_size + voxels.origin, faces, attributes, voxels.classes)


def extract_mesh(voxels: Voxels) -> Mesh:
    if "surface" in voxels.attributes:
        mesh = _dual_grid(voxels)
        if len(mesh.faces):  # a shape thinner than a voxel all over crosses no edge
            return mesh
    return _cubes(voxels)
