"""A piece of a scene, as a dataset keeps it, and how a mesh is cut into them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxcube.data.varying import SCENE_SHIFT
from voxcube.geometry.classes import GROUND_CLASSES
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.patches import patches
from voxcube.geometry.points import Points
from voxcube.geometry.scans import Scan

BELOW_GROUND = 3 / 64  # of a chunk's side: how far its floor lies under the ground
REACH = 0.5 + SCENE_SHIFT[0]  # from a chunk's middle to the edge of its margin, in sides


class Chunk(NamedTuple):
    """All in metres, in one frame. The shape may reach past the chunk, which lets training shift it."""

    shape: Mesh | Points  # points have normals
    ground: np.ndarray  # [3] float64: the chunk's middle, at the height of its ground
    scans: Sequence[Scan] = ()  # taken near the middle, unlabelled


def box_centre(ground: np.ndarray, metres: float) -> np.ndarray:
    """The middle of the cube that becomes the unit box."""
    return ground + np.array([0, 0, (0.5 - BELOW_GROUND) * metres])


def corners_of(shape: Mesh | Points) -> np.ndarray:
    """[N, 3]: its vertices or its points."""
    return shape.vertices if isinstance(shape, Mesh) else shape.positions


def moved(shape: Mesh | Points, scale: float, shift: np.ndarray) -> Mesh | Points:
    """Under x -> scale × x + shift."""
    corners = corners_of(shape) * scale + shift
    return replace(shape, vertices=corners) if isinstance(shape, Mesh) else replace(shape, positions=corners)


def surface_within(
    shape: Mesh | Points, matrix: np.ndarray, shift: np.ndarray, box: np.ndarray, voxel_size: float
) -> Mesh:
    """The shape under x -> matrix @ x + shift, as a mesh that need only serve for voxels of this size in `box`."""
    return (
        shape.transformed(matrix, shift) if isinstance(shape, Mesh) else patches(shape, matrix, shift, box, voxel_size)
    )


def ground_of(mesh: Mesh) -> np.ndarray:
    """[3]: the middle of a mesh, at the median height of its ground or else at a low quantile of all its surface."""
    heights, areas, share = mesh.vertices[mesh.faces, 2].mean(1), mesh.areas, 0.1
    if "semantic" in mesh.attributes:
        numbers = [number for number, name in enumerate(mesh.classes) if name in GROUND_CLASSES]
        if (on_ground := np.isin(mesh.attributes["semantic"][mesh.faces[:, 0]], numbers)).any():
            areas, share = areas * on_ground, 0.5
    return np.append(mesh.bounds.mean(0)[:2], np.quantile(heights, share, weights=areas + 1e-30, method="inverted_cdf"))


def middles_over(bounds: np.ndarray, metres: float) -> list[np.ndarray]:
    """The xs and the ys of chunks that cover `bounds` evenly. What fits a chunk and its margin stays whole."""
    extents = (bounds[1] - bounds[0])[:2]
    counts = [max(1, math.ceil(extent / metres - 2 * REACH + 1 - 1e-2)) for extent in extents]
    return [bounds[0, axis] + (np.arange(count) + 0.5) / count * extents[axis] for axis, count in enumerate(counts)]


def mesh_chunks(mesh: Mesh, metres: float) -> Iterator[Chunk]:
    """Chunks that cover a mesh, each with its margin."""
    corners = mesh.vertices[mesh.faces, :2]
    low, high = corners.min(1), corners.max(1)
    for middle in map(np.array, itertools.product(*middles_over(mesh.bounds, metres))):
        near = ((high > middle - REACH * metres) & (low < middle + REACH * metres)).all(1)
        if near.any():
            part = mesh.with_vertex_colours() if mesh.materials else mesh
            part = replace(part, faces=part.faces[near]).compacted()
            yield Chunk(part, np.append(middle, ground_of(part)[2]))
