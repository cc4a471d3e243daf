"""A surface cut into charts, each of which lies flat without overlap when seen along one direction.

Generated surfaces are noisy and not manifold, so this asks nothing of topology or winding. It takes time in proportion
to faces and area.
"""

import numpy as np
from scipy import sparse

from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled, inlined
from voxcube.texture.triangles import Triangle, columns, doubled_area, height_at, rows, triangle_at, weights_at

LEAST_COSINE = 0.55  # between a face's normal and its chart's direction
CRUMB = 4.0  # texels: a face this short joins a chart whichever way it faces
EDGE_ON = 0.01  # unless its cosine is less than this
SAME_LAYER = 3.0  # texels: the most by which two faces over one point of a chart may differ in height
LARGEST_LATTICE = 2048


def _edge_rings(faces: np.ndarray) -> np.ndarray:
    """[3F]: for the edge that starts at each corner, the next corner whose edge joins the same two vertices."""
    starts, ends = faces.ravel().astype(np.int64), np.roll(faces, -1, 1).ravel()
    keys = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    following = np.roll(order, -1)
    following[np.append(firsts[1:], len(order)) - 1] = order[firsts]
    rings = np.empty_like(order)
    rings[order] = following
    return rings


def _frames(mesh: Mesh, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a chart that starts at each face, its axes [F, 3, 3]; and how much flat surface lies round that face [F]."""
    count = len(mesh.faces)
    touches = sparse.csr_array((np.ones(3 * count), mesh.faces.ravel(), np.arange(0, 3 * count + 1, 3)))
    # A mean of outer products needs no agreement on the normals' signs.
    spread = (mesh.areas[:, None, None] * normals[:, :, None] * normals[:, None]).reshape(-1, 9)
    spread = (touches @ (touches.T @ spread)).reshape(-1, 3, 3)
    pulled = np.einsum("fij,fj->fi", spread, normals)
    flatness = np.einsum("fi,fi->f", pulled, normals) / (np.trace(spread, axis1=1, axis2=2) + 1e-300)
    direction = pulled / (np.linalg.norm(pulled, axis=1, keepdims=True) + 1e-300)
    direction = np.where(np.einsum("fi,fi->f", direction, normals)[:, None] > 0.9, direction, normals)
    across = np.cross(np.eye(3)[np.abs(direction).argmin(1)], direction)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    return np.stack([across, np.cross(direction, across), direction], 1), mesh.areas * flatness**8


@inlined
def _overlaps(triangle: Triangle, chart: int, owners: np.ndarray, heights: np.ndarray, apart: float) -> bool:
    """Whether the chart already has another layer of surface under the triangle."""
    a, b, c = triangle
    x, y = round((a[0] + b[0] + c[0]) / 3), round((a[1] + b[1] + c[1]) / 3)  # it may be too small to hold a point
    if owners[y, x] == chart and abs((a[2] + b[2] + c[2]) / 3 - heights[y, x]) > apart + 1:
        return True
    for y in range(*rows(triangle, 0.0, len(owners))):
        for x in range(*columns(triangle, y, 0.0, len(owners))):
            if owners[y, x] == chart and abs(height_at(triangle, weights_at(triangle, x, y)) - heights[y, x]) > apart:
                return True
    return False


@inlined
def _stamp(triangle: Triangle, chart: int, owners: np.ndarray, heights: np.ndarray) -> None:
    for y in range(*rows(triangle, 0.0, len(owners))):
        for x in range(*columns(triangle, y, 0.0, len(owners))):
            owners[y, x], heights[y, x] = chart, height_at(triangle, weights_at(triangle, x, y))


@compiled
def _grow(
    corners: np.ndarray,
    faces: np.ndarray,
    areas: np.ndarray,
    crumbs: np.ndarray,
    rings: np.ndarray,
    frames: np.ndarray,
    seeds: np.ndarray,
    side: int,
    apart: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Flood from each of `seeds` in turn. `corners` [F, 3, 3] lie within a ball of diameter `side` - 2."""
    charts, flat = np.full(len(faces), -1, np.int32), np.empty_like(corners)
    owners, heights = np.full((side, side), -1, np.int32), np.empty((side, side), np.float32)
    queue, signs = np.empty(len(faces), np.int64), np.empty(len(faces))  # -1 if wound against the seed
    met = np.full(len(faces), -1, np.int32)
    for seed in seeds:
        if charts[seed] >= 0:
            continue
        queue[0], signs[seed], met[seed], head, tail = seed, 1.0, seed, 0, 1
        while head < tail:
            face, head = queue[head], head + 1
            for corner in range(3):
                for axis in range(3):
                    flat[face, corner, axis] = (side - 1) / 2
                    for along in range(3):
                        flat[face, corner, axis] += frames[seed, axis, along] * corners[face, corner, along]
            triangle = triangle_at(flat, face)
            facing = signs[face] * doubled_area(triangle) >= 2 * LEAST_COSINE * areas[face]
            crumb = crumbs[face] and abs(doubled_area(triangle)) >= 2 * EDGE_ON * areas[face]
            if face != seed and (not (facing or crumb) or _overlaps(triangle, seed, owners, heights, apart)):
                continue
            charts[face] = seed
            _stamp(triangle, seed, owners, heights)
            for corner in range(3):
                other = rings[3 * face + corner]
                beside = other // 3
                if charts[beside] < 0 and met[beside] != seed:
                    signs[beside] = -signs[face] if faces[beside, other % 3] == faces[face, corner] else signs[face]
                    queue[tail], met[beside], tail = beside, seed, tail + 1
    return charts, flat


def cut(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """A number [F] that the faces of a chart share, and their corners [F, 3, 2] in it. The mesh's unit is a texel."""
    corners = (mesh.vertices - mesh.bounds.mean(0))[mesh.faces]
    edges = np.roll(corners, -1, 1) - corners
    normals = np.cross(edges[:, 0], edges[:, 1]) / (2 * mesh.areas[:, None] + 1e-300)
    normals[mesh.areas == 0] = 0, 0, 1
    frames, promise = _frames(mesh, normals)
    crumbs = (np.linalg.norm(edges, axis=2).max(1) < CRUMB) | (mesh.areas < 1e-6)
    diameter = float(np.linalg.norm(mesh.extents))
    scale = min(1.0, LARGEST_LATTICE / diameter)
    charts, flat = _grow(
        *(corners * scale, mesh.faces, mesh.areas * scale**2, crumbs, _edge_rings(mesh.faces), frames),
        *(np.argsort(-promise, kind="stable"), int(diameter * scale) + 3, SAME_LAYER * scale),
    )
    return charts, flat[..., :2] / scale
