"""Mending a dual grid that a network predicted: its vertices are a little noisy, and a few flags are wrong."""

from typing import NamedTuple

import numpy as np

from voxcube.kernels import tree
from voxcube.kernels.jit import compiled, parts_for, share, threaded

SMOOTHING_ROUNDS = 3
LIKE_NORMALS = 0.85  # the cosine above which two voxels lie on one smooth face
FAINTEST = 0.03125  # the lowest flag that can still give a quad
LARGEST_HOLE, LARGEST_SOLID_HOLE = 32, 192  # edges; the second spans a few voxels missing two levels up
LARGEST_CRUMB, CRUMB_SHARE = 48, 0.005  # a loose piece with fewer quads, and less of the whole, is dropped


class Addition(NamedTuple):
    """More of a dual grid's mesh. Its vertices are numbered after the voxels' own."""

    vertices: np.ndarray  # [V, 3]
    voxels: np.ndarray  # [V]: whose attributes each takes
    faces: np.ndarray  # [F, 3]


@threaded
def _smooth(
    part: int, parts: int, vertices: np.ndarray, normals: np.ndarray, near: np.ndarray, out: np.ndarray
) -> None:
    first, last = share(len(vertices), part, parts)
    for own in range(first, last):
        height = weights = 0.0
        for other in near[:, own]:
            if other < 0:
                continue
            likeness = rise = 0.0
            for axis in range(3):
                likeness += normals[own, axis] * normals[other, axis]
                # Along the mean of the two normals, so that curved faces do not shrink.
                rise += (vertices[other, axis] - vertices[own, axis]) * (normals[own, axis] + normals[other, axis]) / 2
            weight = max(likeness - LIKE_NORMALS, 0.0) * max(1 - rise * rise, 0.0)
            height, weights = height + weight * rise, weights + weight
        for axis in range(3):
            out[own, axis] = vertices[own, axis] + normals[own, axis] * height / max(weights, 1e-9)


def smoothed(vertices: np.ndarray, normals: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Move each vertex, in voxel units, onto the surface that its like neighbours `near` [27, N] agree on."""
    for _ in range(SMOOTHING_ROUNDS):
        vertices, before = np.empty_like(vertices), vertices
        _smooth(parts_for(len(vertices), 4096), before, normals, near, vertices)
    return vertices


@compiled
def _fill_gaps(order: np.ndarray, edges: np.ndarray, uses: np.ndarray, kept: np.ndarray) -> None:
    for quad in order:
        a, b, c, d = edges[quad, 0], edges[quad, 1], edges[quad, 2], edges[quad, 3]
        if max(uses[a], uses[b], uses[c], uses[d]) < 2:
            kept[quad] = True
            for side in range(4):
                uses[edges[quad, side]] += 1


def chosen(flags: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[Q] bool: the likely quads; then, likeliest first, each other one that finds its four `edges` [Q, 4] free.

    A network that is unsure which side of a lattice plane a sheet lies on flags neither, and would leave a hole.
    """
    kept = flags > 0.5
    unsure = np.flatnonzero(~kept)
    uses = np.bincount(edges.compress(kept, 0).ravel(), minlength=edges.max() + 1)
    _fill_gaps(unsure[np.argsort(-flags[unsure], kind="stable")], edges, uses, kept)
    return kept


def without_flaps(edges: np.ndarray) -> np.ndarray:
    """[Q] bool, from the numbers of each quad's edges [Q, 4]: false where a quad hangs by one edge, or by none."""
    free = (np.bincount(edges.ravel()) == 1).take(edges)
    return np.bitwise_count(free.view(np.uint32)[:, 0]) < 3  # a row's four bytes as one word: faster than a sum


@compiled
def _joined(ends: np.ndarray, count: int) -> np.ndarray:
    """A number for each edge [E, 2] that it shares with the edges joined to it: union-find over `count` vertices."""
    root, found = np.empty(count, np.int64), np.empty(len(ends), np.int64)
    for vertex in range(count):
        root[vertex] = vertex
    for _ in range(2):  # the second pass reads the final roots
        for edge in range(len(ends)):
            a, b = ends[edge, 0], ends[edge, 1]
            while root[a] != a or root[b] != b:
                root[a], root[b] = root[root[a]], root[root[b]]
                a, b = root[a], root[b]
            root[max(a, b)] = found[edge] = min(a, b)
    return found


def without_crumbs(quads: np.ndarray, vertices: int) -> np.ndarray:
    """[Q] bool: false for the quads of tiny pieces that touch nothing else."""
    piece = _joined(quads.take([0, 1, 1, 2, 2, 3], 1).reshape(-1, 2), vertices)[::3]
    return np.bincount(piece)[piece] >= min(LARGEST_CRUMB, CRUMB_SHARE * len(quads))


def piece_shares(ijk: np.ndarray) -> np.ndarray:
    """[N]: the share of these sorted voxels that each is joined to through faces, as those of one surface are."""
    near = tree.window(tree.build(ijk), ijk, tree.ONE_SAMPLE, 3)[[13, 14, 16, 22]]  # itself, and a step on each axis
    offset, own = np.nonzero(near >= 0)
    piece = _joined(np.stack([own, near[offset, own]], 1).astype(np.int32), len(ijk))[: len(ijk)]
    return np.bincount(piece)[piece] / len(ijk)


def patches(
    vertices: np.ndarray, normals: np.ndarray, quads: np.ndarray, edges: np.ndarray, orientations: np.ndarray
) -> Addition:
    """Fans of triangles that close the small holes. `orientations` [Q] is ±1 for a solid's quads, and otherwise 0."""
    is_solid = bool(orientations.any())
    uses = np.bincount(edges.ravel())
    quad, side = np.divmod(np.flatnonzero((uses & 1).astype(bool).take(edges)), 4)  # odd edges form closed loops
    once = np.unique(edges[quad, side], return_index=True)[1]
    quad, side = quad[once], side[once]
    ends = np.stack([quads[quad, side], quads[quad, (side + 1) % 4]], 1)
    _, loop, sizes = np.unique(_joined(ends, len(vertices)), return_inverse=True, return_counts=True)
    # A loop with no free edge is where a sheet meets a wall, and no hole.
    has_free_edge = np.bincount(loop, uses[edges[quad, side]] == 1) > 0
    is_hole = sizes <= LARGEST_SOLID_HOLE if is_solid else (sizes <= LARGEST_HOLE) & has_free_edge
    ends, hole = ends[is_hole[loop]], (np.cumsum(is_hole) - 1)[loop[is_hole[loop]]]
    centres = np.zeros((int(is_hole.sum()), 3))
    np.add.at(centres, hole, vertices[ends].mean(1) / sizes[is_hole][hole, None])
    a, b = vertices[ends.T]
    backwards = (np.cross(b - a, centres[hole] - a) * normals[ends].sum(1)).sum(1) < 0
    if is_solid:  # a fan runs along each edge against the quad beside it
        backwards = orientations[quad[is_hole[loop]]] > 0
    ends[backwards] = ends[backwards, ::-1]
    return Addition(
        centres, ends[np.unique(hole, return_index=True)[1], 0], np.column_stack([ends, hole + len(vertices)])
    )
