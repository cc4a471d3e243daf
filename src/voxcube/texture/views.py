"""What an orthographic camera sees of a mesh, at its pixels and exactly at any point between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled, inlined
from voxcube.texture.triangles import columns, height_at, rows, triangle_at, weights_at

FRAMED = 0.9  # the share of the picture that the shape spans
TOUCHING = 0.02  # pixels: a face no further than this in front of a point does not hide it
STEP = 2.0  # pixels: a larger break in depth is an outline
FRINGE = 0.008  # of the picture's side: this near an outline, an image model's colours run over it


class Camera(NamedTuple):
    azimuth: float  # degrees; at 0 it looks along +Y
    elevation: float
    name: str

    @property
    def axes(self) -> np.ndarray:
        """[3, 3]: its columns point right, down and towards the viewer."""
        turn, tilt = math.radians(self.azimuth), math.radians(self.elevation)
        right = np.array([math.cos(turn), math.sin(turn), 0])
        towards = np.array([math.sin(turn) * math.cos(tilt), -math.cos(turn) * math.cos(tilt), math.sin(tilt)])
        return np.stack([right, np.cross(right, towards), towards], 1)


# Each view overlaps one that came before it.
RING = (
    Camera(0, 15, "front"),
    Camera(45, 30, "front"),
    Camera(-45, 30, "front"),
    Camera(90, 15, "side"),
    Camera(-90, 15, "side"),
    Camera(135, 30, "back"),
    Camera(-135, 30, "back"),
    Camera(180, 15, "back"),
    Camera(0, 85, "overhead"),
    Camera(0, -80, "bottom"),
)
# From these, a few more are chosen for what the ring could not see.
SPARE = tuple(
    Camera(azimuth, elevation, "front" if abs(azimuth) < 60 else "side" if abs(azimuth) < 120 else "back")
    for elevation, azimuths in ((-45, range(-135, 181, 45)), (-15, range(-157, 180, 45)), (55, range(-135, 181, 45)))
    for azimuth in azimuths
)


@compiled
def _sort_into_pixels(corners: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """listed[starts[p] : starts[p + 1]] are the faces that touch the square of pixel p."""
    starts, listed = np.zeros(size * size + 2, np.int64), np.empty(0, np.int32)
    for counting in (True, False):
        for face in range(len(corners)):
            triangle = triangle_at(corners, face)
            for y in range(*rows(triangle, 0.5, size)):
                for x in range(*columns(triangle, y, 0.5, size)):
                    if not counting:
                        listed[starts[y * size + x + 1]] = face
                    starts[y * size + x + 1 + counting] += 1
        if counting:
            starts = np.cumsum(starts)
            listed = np.empty(starts[-1], np.int32)
    return starts, listed


@inlined
def foremost(
    corners: np.ndarray, starts: np.ndarray, listed: np.ndarray, size: int, x: float, y: float, floor: float
) -> tuple[int, float]:
    """The face nearest the viewer over a point, and its height; or -1 if none is above `floor`."""
    found, pixel = -1, int(y + 0.5) * size + int(x + 0.5)
    for at in range(starts[pixel], starts[pixel + 1]):
        face = listed[at]
        if max(corners[face, 0, 2], corners[face, 1, 2], corners[face, 2, 2]) > floor:
            triangle = triangle_at(corners, face)
            weights = weights_at(triangle, x, y)
            if min(weights) >= -1e-9 and height_at(triangle, weights) > floor:
                found, floor = face, height_at(triangle, weights)
    return found, floor


@compiled
def _render(corners: np.ndarray, starts: np.ndarray, listed: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    faces, heights = np.empty((size, size), np.int32), np.empty((size, size))
    weights = np.zeros((size, size, 3), np.float32)
    for y in range(size):
        for x in range(size):
            faces[y, x], heights[y, x] = foremost(corners, starts, listed, size, x, y, -1e9)
            if faces[y, x] >= 0:
                weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = weights_at(
                    triangle_at(corners, faces[y, x]), x, y
                )
    return faces, heights, weights


@dataclass(frozen=True, eq=False)
class View:
    """Lengths are in pixels: right, down and towards the viewer."""

    camera: Camera
    vertices: np.ndarray  # [V, 3]
    corners: np.ndarray  # [F, 3, 3]
    normals: np.ndarray  # [F, 3], each on the viewer's side
    starts: np.ndarray  # with `listed`, the faces at each pixel
    listed: np.ndarray
    faces: np.ndarray  # [S, S], -1 on the background
    heights: np.ndarray  # [S, S]
    weights: np.ndarray  # [S, S, 3]: barycentric

    @classmethod
    def of(cls, mesh: Mesh, camera: Camera, size: int) -> "View":
        turned = Mesh(mesh.in_unit_box().vertices @ camera.axes, mesh.faces)
        vertices = (turned.vertices - turned.bounds.mean(0)) * (FRAMED * (size - 2) / turned.extents[:2].max())
        vertices += (size - 1) / 2
        corners = vertices[mesh.faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals /= np.copysign(np.linalg.norm(normals, axis=1) + 1e-300, normals[:, 2])[:, None]
        bins = _sort_into_pixels(corners, size)
        return cls(camera, vertices, corners, normals, *bins, *_render(corners, *bins, size))

    def depth(self) -> np.ndarray:
        """[S, S] float32, as image models take it: 0 on the background, and from 0.5 far to 1 near on the shape."""
        heights = self.heights[self.faces >= 0]
        depth = np.zeros(self.faces.shape, np.float32)
        if len(heights):
            depth[self.faces >= 0] = 1 - 0.5 * (heights.max() - heights) / max(np.ptp(heights), 0.1 * len(depth))
        return depth

    @cached_property
    def trust(self) -> np.ndarray:
        """[S, S] from 0 to 1: low beside an outline."""
        bend = np.maximum(*(np.abs(ndimage.correlate1d(self.heights, [1, -2, 1], axis)) for axis in (0, 1)))
        inside = ndimage.distance_transform_edt((bend < 2 * STEP) & (self.faces >= 0))
        return np.minimum((inside + 1) / (FRINGE * len(bend) + 1), 1)
