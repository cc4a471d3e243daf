"""Removes the faces of a mesh that no camera sees, and winds the others outward."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.perspective import view_axes
from voxcube.geometry.picture import rasterised

VIEW_COUNT, IMAGE_SIZE = 28, 400
DEPTH_TOLERANCE = 2.0  # pixels
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def measure_visibility(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel counts [F, 2] of each face's back and front, and whether its centroid is visible [F]."""
    vertices = mesh.in_unit_box().vertices
    vertices = vertices * (0.49 * IMAGE_SIZE / np.linalg.norm(vertices, axis=1).max())
    corners = vertices[mesh.faces]
    centroids = corners.mean(1)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    pixel_counts = np.zeros((len(normals), 2))
    is_visible = np.zeros(len(normals), bool)
    for index, height in enumerate(np.linspace(-0.8, 0.97, VIEW_COUNT)):
        axes = view_axes(index * GOLDEN_ANGLE, np.arcsin(height))
        depths, shades, face_ids = rasterised(vertices @ axes + IMAGE_SIZE / 2, mesh.faces, IMAGE_SIZE)
        is_front = (normals @ axes[:, 2] > 0).astype(int)
        pixel_counts[np.arange(len(normals)), is_front] += np.bincount(face_ids[shades > 0], minlength=len(normals))
        # A face that is smaller than a pixel may cover no pixel center, so its centroid is depth-tested too.
        x, y, z = (centroids @ axes + IMAGE_SIZE / 2).T
        is_visible |= z > depths[np.rint(y).astype(int), np.rint(x).astype(int)] - DEPTH_TOLERANCE
    return pixel_counts, is_visible


def find_inverted_faces(mesh: Mesh, pixel_counts: np.ndarray) -> np.ndarray:
    """Return [F] bool. A face follows its connected component unless its own pixels clearly disagree."""
    edges = mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel()
    graph = coo_array((np.ones(len(edges[0])), edges), [len(mesh.vertices)] * 2)
    components = connected_components(graph, directed=False)[1][mesh.faces[:, 0]]
    back, front = pixel_counts.T
    is_component_inverted = np.bincount(components, back - front)[components] > 0
    return np.where(is_component_inverted, front <= 3 * back + 2, back > 3 * front + 2)


def remove_hidden_faces(mesh: Mesh) -> Mesh:
    """`mesh` may have one material color a face, but no texture."""
    pixel_counts, is_visible = measure_visibility(mesh)
    is_visible |= pixel_counts.any(1)
    faces = np.where(find_inverted_faces(mesh, pixel_counts)[:, None], mesh.faces[:, ::-1], mesh.faces)
    materials = mesh.materials and replace(mesh.materials, of_face=mesh.materials.of_face[is_visible])
    return replace(mesh, faces=faces[is_visible], materials=materials).compacted()
