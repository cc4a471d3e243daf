"""Wires and strips thinner than a voxel cross no edge of the lattice. Narrow ribbons stand in for them."""

import numpy as np

from voxcube.geometry.mending import Addition
from voxcube.kernels import tree

HALF_WIDTH = 0.1  # voxels, as are all lengths here
NEAR, FLUSH = 1.0, 0.3  # a vertex this near to one of the mesh, and to its plane, is covered already
STRAIGHT = 0.95  # a cosine
BY_A_FACE = [4, 10, 12, 14, 16, 22]  # lines of a 3³ window


def ribbons(
    vertices: np.ndarray, normals: np.ndarray, quads: np.ndarray, topology: tree.Tree, ijk: np.ndarray
) -> Addition:
    """From each vertex that the `quads` leave uncovered to those of the voxels beside it."""
    meshed = np.zeros(len(vertices) + 1, bool)  # the last stands for no voxel
    meshed[quads] = True
    loose = np.flatnonzero(~meshed[:-1])
    near = tree.window(topology, ijk[loose], tree.ONE_SAMPLE, 3)  # [27, loose]
    line, column = np.nonzero(meshed[near])
    own, other = loose[column], near[line, column]
    gap = vertices[own] - vertices[other]
    covered = (np.linalg.norm(gap, axis=1) < NEAR) & (abs((gap * normals[other]).sum(1)) < FLUSH)
    own, gap, column = own[covered], gap[covered], column[covered]
    # A wire that runs on, straight away from the mesh, would be left with a gap.
    beside = near[BY_A_FACE][:, column]  # [6, pairs]
    onward = vertices[beside] - vertices[own]
    straight = (onward * gap).sum(2) > STRAIGHT * np.linalg.norm(onward, axis=2) * np.linalg.norm(gap, axis=1)
    covered = ~(straight & (beside >= 0) & ~meshed[beside]).any(0)
    bare = np.zeros_like(meshed)
    bare[loose] = True
    bare[own[covered]] = False
    start, end = np.broadcast_arrays(loose, near[BY_A_FACE])
    wanted = bare[start] & (end >= 0) & (~bare[end] | (start < end))
    start, end = start[wanted], end[wanted]
    along = vertices[end] - vertices[start]
    across = np.cross(normals[start], along) + 1e-3 * np.cross([0.31, 0.53, 0.79], along)
    across *= HALF_WIDTH / np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-12)
    voxels = np.stack([start, end, end, start], 1)
    corners = vertices[voxels] + across[:, None] * np.array([-1, -1, 1, 1])[:, None]
    faces = len(vertices) + 4 * np.arange(len(start))[:, None] + [0, 1, 2, 0, 2, 3]
    return Addition(corners.reshape(-1, 3), voxels.ravel(), faces.reshape(-1, 3))
