"""Vertex normals for shading, split at sharp edges."""

import math
from typing import NamedTuple

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled, inlined

SMOOTH_COSINE = math.cos(math.radians(30))  # between a face and a vertex normal that represents it
CLUSTER_COSINE = math.cos(math.radians(40))  # between faces that share a normal at a split vertex
BACK_FACING_COSINE = 0.15  # above 0, since opposite normals sum to a small residual along the surface
MAX_SMALL_FACE_SIZE = 1 / 16  # the square root of twice its area, relative to the mesh's longest side
MAX_SHARP_AREA_FRACTION = 0.25
SMOOTH, SHARP, MUST_SPLIT = 0, 1, 2

Vector = tuple[float, float, float]


class VertexNormals(NamedTuple):
    normals: np.ndarray  # [V + S, 3] float32: one per vertex, then the additional ones of split vertices
    split_vertices: np.ndarray  # [S]: the vertex of each additional normal
    faces: np.ndarray  # [F, 3]: indices into `normals`


@inlined
def _compute_face_normal(vertices: np.ndarray, faces: np.ndarray, face: int, scale: float) -> Vector:
    """Return the normal, with twice the area as its length, of the face after scaling by `scale`."""
    a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
    ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
    vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
    area_scale = scale * scale
    return (uy * vz - uz * vy) * area_scale, (uz * vx - ux * vz) * area_scale, (ux * vy - uy * vx) * area_scale


@inlined
def _add_to_row(vectors: np.ndarray, row: int, vector: Vector) -> None:
    vectors[row, 0] += vector[0]
    vectors[row, 1] += vector[1]
    vectors[row, 2] += vector[2]


@inlined
def _dot_with_row(vectors: np.ndarray, row: int, vector: Vector) -> float:
    return vectors[row, 0] * vector[0] + vectors[row, 1] * vector[1] + vectors[row, 2] * vector[2]


@compiled
def _normalize_rows(normals: np.ndarray) -> None:
    for row in range(len(normals)):
        x, y, z = np.float64(normals[row, 0]), np.float64(normals[row, 1]), np.float64(normals[row, 2])
        length = math.sqrt(x * x + y * y + z * z)
        if length > 0:
            normals[row, 0], normals[row, 1], normals[row, 2] = x / length, y / length, z / length
        else:  # glTF requires unit length, also for faces with no area
            normals[row, 2] = 1


@compiled
def _sum_face_normals(vertices: np.ndarray, faces: np.ndarray, scale: float, normals: np.ndarray) -> None:
    for face in range(len(faces)):
        normal = _compute_face_normal(vertices, faces, face, scale)
        for corner in range(3):
            _add_to_row(normals, np.uint32(faces[face, corner]), normal)


@compiled
def _classify_vertices(
    vertices: np.ndarray, faces: np.ndarray, scale: float, normals: np.ndarray, vertex_types: np.ndarray
) -> float:
    """Fill in `vertex_types`, and return the fraction of the area whose corners are sharp."""
    total_area = sharp_area = 0.0
    for face in range(len(faces)):
        normal = _compute_face_normal(vertices, faces, face, scale)
        area = math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2)
        total_area += 3 * area
        for corner in range(3):
            vertex = np.uint32(faces[face, corner])
            projected_area = _dot_with_row(normals, vertex, normal)
            if projected_area < SMOOTH_COSINE * area:
                sharp_area += area
                must_split = projected_area < BACK_FACING_COSINE * area or area > MAX_SMALL_FACE_SIZE**2
                vertex_types[vertex] = max(vertex_types[vertex], MUST_SPLIT if must_split else SHARP)
    return sharp_area / total_area


@compiled
def _split_normals(
    vertices: np.ndarray, faces: np.ndarray, scale: float, split_mask: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum similar face normals at each vertex in `split_mask`. Return `split_vertices` and the new faces."""
    vertex_count = normal_count = len(vertices)
    # The clusters of a vertex form a linked list. Its head has the vertex's index, and a next index of 0 ends it.
    next_indices, split_vertices = np.zeros(len(normals), np.int32), np.empty(len(normals) - vertex_count, np.int32)
    seed_normals, is_seeded = np.empty_like(normals), np.zeros(len(normals), np.bool_)
    normal_faces = faces.copy()
    for face in range(len(faces)):
        if not (split_mask[faces[face, 0]] or split_mask[faces[face, 1]] or split_mask[faces[face, 2]]):
            continue
        normal = _compute_face_normal(vertices, faces, face, scale)
        area = math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2)
        for corner in range(3):
            index = vertex = faces[face, corner]
            if not split_mask[vertex] or area == 0:
                continue
            while is_seeded[index] and _dot_with_row(seed_normals, index, normal) < CLUSTER_COSINE * area:
                if next_indices[index] == 0:
                    next_indices[index], split_vertices[normal_count - vertex_count] = normal_count, vertex
                    normal_count += 1
                index = next_indices[index]
            if not is_seeded[index]:
                is_seeded[index] = True
                for axis in range(3):
                    seed_normals[index, axis], normals[index, axis] = normal[axis] / area, 0
            _add_to_row(normals, index, normal)
            normal_faces[face, corner] = index
    return split_vertices[: normal_count - vertex_count], normal_faces


def compute_vertex_normals(mesh: Mesh) -> VertexNormals:
    """Return area-weighted normals, each on the front side of its faces.

    Splitting a vertex disconnects its faces in glTF. So a dense mesh, in which only a narrow band along each sharp
    edge is shaded as round, is split only at large faces and where the winding changes.
    """
    vertices, faces = np.ascontiguousarray(mesh.vertices, np.float64), np.ascontiguousarray(mesh.faces, np.int32)
    scale = 1 / max(float(mesh.extents.max()), 1e-100)  # keeps areas within the range of float32
    normals, vertex_types = np.zeros((len(vertices), 3), np.float32), np.full(len(vertices), SMOOTH, np.uint8)
    _sum_face_normals(vertices, faces, scale, normals)
    _normalize_rows(normals)
    sharp_fraction = _classify_vertices(vertices, faces, scale, normals, vertex_types)
    split_mask = vertex_types >= (SHARP if sharp_fraction > MAX_SHARP_AREA_FRACTION else MUST_SPLIT)
    if not split_mask.any():
        return VertexNormals(normals, np.empty(0, np.int32), faces)
    max_split_count = np.count_nonzero(split_mask.take(faces))
    normals = np.concatenate([normals, np.empty((max_split_count, 3), np.float32)])
    split_vertices, normal_faces = _split_normals(vertices, faces, scale, split_mask, normals)
    normals = normals[: len(vertices) + len(split_vertices)]
    _normalize_rows(normals)
    return VertexNormals(normals, split_vertices, normal_faces)
