"""Measure how much of each side of a face is visible from outside its mesh."""

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.perspective import view_axes
from voxcube.geometry.picture import rasterised

IMAGE_SIZE = 192
VIEW_PAIR_COUNT = 10
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def measure_visibility(mesh: Mesh, face_normals: np.ndarray) -> np.ndarray:
    """Return [2, F]: the visible front and back area of each face, averaged over views from all directions."""
    pixel_size = np.linalg.norm(mesh.extents) / IMAGE_SIZE
    vertices = (mesh.vertices - mesh.bounds.mean(0)) / pixel_size
    pixel_counts = np.zeros((2, len(mesh.faces)))
    for pair_index in range(VIEW_PAIR_COUNT):
        elevation = np.arcsin((pair_index + 0.5) / VIEW_PAIR_COUNT)
        camera_axes = view_axes((pair_index + 0.5) * GOLDEN_ANGLE, elevation)
        # Opposite views sample the same pixels, so the two sides of a flat surface get equal counts.
        for axes in (camera_axes, camera_axes * [1, 1, -1]):
            _, shades, face_indices = rasterised(vertices @ axes + (IMAGE_SIZE - 1) / 2, mesh.faces, IMAGE_SIZE)
            visible_faces = face_indices[shades > 0]
            is_back = face_normals.take(visible_faces, 0) @ axes[:, 2] <= 0
            np.add.at(pixel_counts.reshape(-1), is_back * len(mesh.faces) + visible_faces, 1.0)
    # Averaged over all directions, the projected area of a face is half its area.
    return pixel_counts * (pixel_size**2 / VIEW_PAIR_COUNT)
