"""Meshes with fewer faces, by quadric edge collapse.

Generated surfaces are neither manifold nor consistently wound, and common simplifiers stall on them far
above the count asked for. This one asks nothing of the topology.
"""

from dataclasses import replace

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled, inlined, parts_for, share, threaded

FEWEST_FACES = 12
TRIED_A_PASS = 0.4  # of the vertices, the cheapest
LEAST_COSINE = 0.25  # between a face's normals before and after
LEAST_AREA = 0.01  # after, beside before; a face with none has no side, and could turn over unnoticed
ANCHOR = 1e-3  # a vertex's pull towards where it was, beside that of its planes
Vector = tuple[float, float, float]


@inlined
def _between(points: np.ndarray, start: Vector, end: int) -> Vector:
    return points[end, 0] - start[0], points[end, 1] - start[1], points[end, 2] - start[2]


@inlined
def _at(points: np.ndarray, row: int) -> Vector:
    return points[row, 0], points[row, 1], points[row, 2]


@inlined
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@inlined
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@inlined
def _add_plane(quadrics: np.ndarray, row: int, normal: Vector, point: Vector, weight: float) -> None:
    """A quadric is the upper triangle of a 4 × 4 matrix, by rows."""
    plane, at = (normal[0], normal[1], normal[2], -_dot(normal, point)), 0
    for i in range(4):
        for j in range(i, 4):
            quadrics[row, at] += weight * plane[i] * plane[j]
            at += 1


@inlined
def _error(q: np.ndarray, row: int, point: Vector) -> float:
    x, y, z = point
    square = x * (q[row, 0] * x + 2 * (q[row, 1] * y + q[row, 2] * z + q[row, 3]))
    return (
        square + y * (q[row, 4] * y + 2 * (q[row, 5] * z + q[row, 6])) + z * (q[row, 7] * z + 2 * q[row, 8]) + q[row, 9]
    )


@compiled
def _fans(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For vertex v, rims[starts[v] : starts[v + 1]] holds the two other corners of each of its faces."""
    starts, rims = np.zeros(count + 2, np.int64), np.empty((faces.size, 2), np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            starts[faces[face, corner] + 2] += 1
    for vertex in range(2, count + 2):
        starts[vertex] += starts[vertex - 1]
    for face in range(len(faces)):
        for corner in range(3):
            at = starts[faces[face, corner] + 1]
            rims[at, 0], rims[at, 1] = faces[face, (corner + 1) % 3], faces[face, (corner + 2) % 3]
            starts[faces[face, corner] + 1] += 1
    return starts, rims


@compiled
def _gather_planes(points: np.ndarray, starts: np.ndarray, rims: np.ndarray, quadrics: np.ndarray) -> None:
    """Those of each vertex's faces, and one upright on each open edge, so that outlines hold."""
    uses = np.zeros(len(points), np.int32)
    for vertex in range(len(points)):
        own = _at(points, vertex)
        for at in range(starts[vertex], starts[vertex + 1]):
            uses[rims[at, 0]] += 1
            uses[rims[at, 1]] += 1
        for at in range(starts[vertex], starts[vertex + 1]):
            normal = _cross(_between(points, own, rims[at, 0]), _between(points, own, rims[at, 1]))
            area = _dot(normal, normal) ** 0.5 + 1e-100
            _add_plane(quadrics, vertex, normal, own, 1 / area)
            for side in range(2):
                if uses[rims[at, side]] == 1:
                    _add_plane(quadrics, vertex, _cross(normal, _between(points, own, rims[at, side])), own, area**-2)
                uses[rims[at, side]] = 0


@threaded
def _cheapest(
    part: int,
    parts: int,
    points: np.ndarray,
    starts: np.ndarray,
    rims: np.ndarray,
    quadrics: np.ndarray,
    costs: np.ndarray,
    goals: np.ndarray,
) -> None:
    """The neighbour that each vertex joins at the least cost."""
    first, last = share(len(points), part, parts)
    for vertex in range(first, last):
        costs[vertex], goals[vertex] = np.inf, vertex
        for at in range(starts[vertex], starts[vertex + 1]):
            for side in range(2):
                other = rims[at, side]
                cost = _error(quadrics, vertex, _at(points, other)) + _error(quadrics, other, _at(points, other))
                if cost < costs[vertex]:
                    costs[vertex], goals[vertex] = cost, other


@inlined
def _best_place(q: np.ndarray, a: int, b: int, near: Vector) -> Vector:
    """Where the quadrics of a and b are least, by Cramer's rule."""
    xx, xy, xz, yy, yz, zz = (
        *(q[a, 0] + q[b, 0], q[a, 1] + q[b, 1], q[a, 2] + q[b, 2]),
        *(q[a, 4] + q[b, 4], q[a, 5] + q[b, 5], q[a, 7] + q[b, 7]),
    )
    pull = ANCHOR * (xx + yy + zz) + 1e-50
    u, v, w = (xx + pull, xy, xz), (xy, yy + pull, yz), (xz, yz, zz + pull)
    right = (
        pull * near[0] - q[a, 3] - q[b, 3],
        pull * near[1] - q[a, 6] - q[b, 6],
        pull * near[2] - q[a, 8] - q[b, 8],
    )
    whole = _dot(u, _cross(v, w))
    return _dot(right, _cross(v, w)) / whole, _dot(right, _cross(w, u)) / whole, _dot(right, _cross(u, v)) / whole


@inlined
def _folds(points: np.ndarray, rims: np.ndarray, into: np.ndarray, vertex: int, other: int, place: Vector) -> bool:
    """Whether moving `vertex` to `place` turns over one of its faces that does not have `other` too."""
    own = _at(points, vertex)
    for at in range(len(rims)):
        b, c = into[rims[at, 0]], into[rims[at, 1]]
        if b != other and c != other:
            old = _cross(_between(points, own, b), _between(points, own, c))
            new = _cross(_between(points, place, b), _between(points, place, c))
            before, after = _dot(old, old), _dot(new, new)
            if _dot(old, new) < LEAST_COSINE * (before * after) ** 0.5 or after < LEAST_AREA**2 * before:
                return True
    return False


@compiled
def _collapse(
    points: np.ndarray,
    starts: np.ndarray,
    rims: np.ndarray,
    quadrics: np.ndarray,
    pairs: np.ndarray,
    into: np.ndarray,
    excess: int,
    careful: bool,
) -> None:
    """Join `pairs` [P, 2] in turn, each vertex once at most, until `excess` faces are gone."""
    taken = np.zeros(len(points), np.bool_)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if taken[a] or taken[b] or excess <= 0:
            continue
        place = _best_place(quadrics, a, b, _at(points, b))
        of_a, of_b = rims[starts[a] : starts[a + 1]], rims[starts[b] : starts[b + 1]]
        if careful and (_folds(points, of_a, into, a, b, place) or _folds(points, of_b, into, b, a, place)):
            continue
        for at in range(len(of_a)):
            excess -= into[of_a[at, 0]] == b or into[of_a[at, 1]] == b
        for entry in range(10):
            quadrics[b, entry] += quadrics[a, entry]
        points[b, 0], points[b, 1], points[b, 2] = place
        into[a], taken[a], taken[b] = b, True, True


def check_faces(faces: int | None) -> None:
    if faces is not None and faces < FEWEST_FACES:
        raise InputError(f"faces must be {FEWEST_FACES} or more, not {faces}")


def _proper(faces: np.ndarray, vertices: int, most: int) -> np.ndarray:
    """Without faces that have shrunk to an edge and, where they can matter to the count, without twins."""
    a, b, c = faces.T
    faces = faces.compress((a != b) & (b != c) & (c != a), 0)
    if 2 * most < len(faces) < 2.5 * vertices:  # a plain surface has two faces a vertex
        return faces
    return faces[np.unique(np.sort(faces, 1), return_index=True, axis=0)[1]]


def welded(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """The same faces in the unit box, with one vertex at each place; and the row in `mesh` of each such vertex.

    A file may give each face corners of its own.
    """
    unit = mesh.in_unit_box().vertices
    keys = np.rint((unit + 0.5) * (2**21 - 1)).astype(np.int64) @ [1 << 42, 1 << 21, 1]
    _, rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return Mesh(unit[rows], numbers.astype(np.int32)[mesh.faces]), rows


def simplified(mesh: Mesh, faces: int | None) -> Mesh:
    """With at most `faces` triangles, in the same bounding box. A vertex that stays keeps its attributes."""
    check_faces(faces)
    if faces is None or len(mesh.faces) <= faces:
        return mesh
    mesh = mesh.with_vertex_colours()
    joined, rows = welded(mesh)
    points, triangles = joined.vertices, _proper(joined.faces, len(rows), faces)
    quadrics, careful = np.zeros((len(points), 10)), True
    _gather_planes(points, *_fans(triangles, len(points)), quadrics)
    while (excess := len(triangles) - faces) > 0:
        fans, into = _fans(triangles, len(points)), np.arange(len(points), dtype=np.int32)
        costs, goals = np.empty(len(points), np.float32), np.empty_like(into)
        _cheapest(parts_for(len(points), 1 << 15), points, *fans, quadrics, costs, goals)
        tried = min(int(TRIED_A_PASS * np.isfinite(costs).sum()), 4 * excess + 64) + 1
        order = np.argpartition(costs, tried - 1)[:tried]
        order = order[np.argsort(costs[order])] if excess < len(triangles) // 2 else np.sort(order)
        _collapse(points, *fans, quadrics, np.stack([order, goals[order]], 1), into, excess, careful)
        triangles = _proper(into[triangles], len(points), faces)
        careful = excess - (len(triangles) - faces) >= min(excess, tried) / 8  # or else a pass that lets faces fold
        used = np.bincount(triangles.ravel(), minlength=len(points)) > 0
        points, quadrics, rows = (each.compress(used, 0) for each in (points, quadrics, rows))
        triangles = (np.cumsum(used, dtype=np.int32) - 1)[triangles]
    if not len(triangles):
        raise InputError(f"nothing of this shape is left at {faces} faces; ask for more")
    low, spans = points.min(0), np.ptp(points, axis=0)
    vertices = mesh.bounds[0] + (points - low) * np.divide(mesh.extents, spans, out=np.zeros(3), where=spans > 0)
    attributes = {name: values[rows] for name, values in mesh.attributes.items()}
    return replace(mesh, vertices=vertices, faces=triangles, attributes=attributes)
