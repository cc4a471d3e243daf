"""A colour for each voxel, point or vertex."""

from functools import lru_cache

import numpy as np

from voxcube import io
from voxcube.geometry.classes import class_colour, class_colours
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import CLAY
from voxcube.geometry.points import Points
from voxcube.geometry.voxels import Voxels

RAMP = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]]) / 255
SUN = np.array([0.25, -0.5, 0.83], np.float32)


def _has(shape: io.Geometry, name: str, *width: int) -> bool:
    return name in shape.attributes and shape.attributes[name].shape[1:] == width


def colourings(shape: io.Geometry) -> list[str]:
    """Those that it allows, the most telling first."""
    mesh = isinstance(shape, Mesh)
    allowed = {
        "Colour": _has(shape, "colour", 3) or (isinstance(shape, Mesh) and shape.materials is not None),
        "Class": _has(shape, "semantic") and shape.attributes["semantic"].dtype.kind in "iu",
        "Clay": not isinstance(shape, Points) or _has(shape, "normal", 3),
        "Height": True,
        "Normal": mesh or _has(shape, "normal", 3),
    }
    return [name for name, possible in allowed.items() if possible]


def _vertex_normals(mesh: Mesh) -> np.ndarray:
    a, b, c = mesh.in_unit_box().vertices.astype(np.float32)[mesh.faces.T]
    sums = [np.bincount(mesh.faces.ravel(), each.repeat(3), len(mesh.vertices)) for each in np.cross(b - a, c - a).T]
    return np.stack(sums, 1) / (np.linalg.norm(sums, axis=0)[:, None] + 1e-30)


def _shares(heights: np.ndarray) -> np.ndarray:
    """From 0 at the bottom to 1 at the top. Stray points set no scale."""
    low, high = np.quantile(heights[:: len(heights) // 10_000 + 1], [0.01, 0.99])
    return ((heights - low) / (high - low or 1)).clip(0, 1).astype(np.float32)


def _by_height(heights: np.ndarray) -> np.ndarray:
    steps = np.linspace(0, len(RAMP) - 1, 256)
    palette = np.stack([np.interp(steps, range(len(RAMP)), channel) for channel in RAMP.T], 1).astype(np.float32)
    return palette.take((255 * _shares(heights)).astype(np.uint8), 0)


@lru_cache(1)
def legend(shape: io.Geometry) -> dict[str, tuple[int, ...]]:
    """The colour of each named class that is present."""
    names = (
        shape.classes[number] for number in np.unique(shape.attributes["semantic"]) if 0 <= number < len(shape.classes)
    )
    return {name: class_colour(name) for name in names}


def colours(shape: io.Geometry, by: str) -> np.ndarray:
    """[N, 3] from 0 to 1, in sRGB."""
    places = shape.ijk if isinstance(shape, Voxels) else shape.vertices if isinstance(shape, Mesh) else shape.positions
    if by == "Colour":
        return shape.attributes["colour"]
    if by == "Class":
        return class_colours(shape.attributes["semantic"], shape.classes)
    if by == "Normal":
        return (_vertex_normals(shape) if isinstance(shape, Mesh) else shape.attributes["normal"]) * 0.5 + 0.5
    return _by_height(places[:, 2]) if by == "Height" else np.broadcast_to(CLAY, places.shape)


def lighting(shape: Voxels | Points) -> np.ndarray:
    """[N, 1]: how bright each is. The page lights no points."""
    if _has(shape, "normal", 3):
        return (0.55 + 0.5 * abs(shape.attributes["normal"] @ SUN))[:, None]
    if isinstance(shape, Points):
        return (0.75 + 0.35 * _shares(shape.positions[:, 2]))[:, None]
    light = np.full(len(shape), 0.82, np.float32)
    for step, change in zip(
        np.eye(3, dtype=np.int32), (0.05, 0.13, -0.18), strict=True
    ):  # a neighbour hints at a slope
        light += np.float32(change) * (shape.grid.index_of(shape.ijk + step).numpy() >= 0)
    return light[:, None]
