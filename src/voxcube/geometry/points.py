"""A point cloud: its voxels, and a surface of small squares that stands in for a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxelize import MAX_RESOLUTION
from voxcube.geometry.voxels import Voxels
from voxcube.kernels.jit import compiled

NEIGHBOURS = 24
FEWEST = 16  # points that make a cloud
CHUNK = 1 << 18  # points whose neighbours are held at once
LATTICE_TOLERANCE = 0.1  # voxels by which rounded coordinates may shorten an extent of a whole number of voxels
BOUNDARY_TOLERANCE = 1e-4  # voxels below a boundary, within which a point counts as on it


@dataclass(frozen=True, eq=False)
class Points:
    positions: np.ndarray  # [P, 3] float64
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # each [P] or [P, channels]
    classes: tuple[str, ...] = ()
    crs: str = ""  # the coordinate system of the survey that they came from, as WKT

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, 3]: the lowest and highest corner."""
        return np.array([(column.min(), column.max()) for column in self.positions.T]).T

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.bounds, axis=0)

    def take(self, rows: np.ndarray) -> "Points":
        """Those that a mask or a list of rows picks."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        attributes = {name: values.take(rows, 0) for name, values in self.attributes.items()}
        return replace(self, positions=self.positions.take(rows, 0), attributes=attributes)

    def finite(self) -> "Points":
        """Without the rays that gave no return."""
        known = np.isfinite(self.positions)
        return self if known.all() else self.take(known.all(1))

    def transformed(self, rotation: np.ndarray) -> "Points":
        normals = {name: values @ rotation.T for name, values in self.attributes.items() if name == "normal"}
        return replace(self, positions=self.positions @ rotation.T, attributes=self.attributes | normals)


def joined(clouds: Sequence[Points]) -> Points:
    """Clouds that have the first one's attributes and classes."""
    attributes = {name: np.concatenate([each.attributes[name] for each in clouds]) for name in clouds[0].attributes}
    return replace(clouds[0], positions=np.concatenate([each.positions for each in clouds]), attributes=attributes)


def voxelize_points(points: Points, voxel_size: float, resolution: int | None = None) -> Voxels:
    """The voxels that hold a point, each with the attributes of one of them.

    The grid is centered on the points, so points that are `voxel_size` apart become voxel centers. With `resolution`,
    it starts at their minimum and has at most that many voxels per axis.
    """
    if not voxel_size > 0:
        raise InputError("a point cloud with a single position has no extent to divide; specify --voxel-size")
    if resolution is None:
        sides = np.floor(points.extents / voxel_size + LATTICE_TOLERANCE) + 1
        origin = points.bounds.mean(0) - sides * voxel_size / 2
    else:
        sides, origin = np.full(3, resolution), points.bounds[0]
    if not sides.max() <= MAX_RESOLUTION:
        raise InputError(f"the shape would be {sides.max():.0f} voxels long; the limit is {MAX_RESOLUTION}")
    coordinates = (points.positions - (origin - BOUNDARY_TOLERANCE * voxel_size)) / voxel_size
    ijk = np.minimum(coordinates, sides - 1).astype(np.int32, order="C")
    return Voxels(ijk, voxel_size, origin, points.attributes, points.classes, points.crs).sorted()


@compiled
def _agree(normals: np.ndarray, order: np.ndarray, parents: np.ndarray) -> None:
    """Turn each normal to its parent's side, parents first."""
    for point in order:
        parent, likeness = parents[point], 0.0
        for axis in range(3):
            likeness += normals[point, axis] * normals[parent, axis] if 0 <= parent < len(normals) else 0.0
        for axis in range(3):
            normals[point, axis] *= -1 if likeness < 0 else 1


def _flattest(positions: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The direction of least spread. Pooling the neighbours' spreads steadies it where a plate's two sides mix."""
    chunks = np.array_split(near, 1 + len(near) // CHUNK)
    centred = (positions[chunk] - positions[chunk].mean(1, keepdims=True) for chunk in chunks)
    spreads = np.concatenate([each.mT @ each for each in centred])
    return np.linalg.eigh(sum(spreads[column] for column in near.T))[1][..., 0]


def _oriented(positions: np.ndarray, normals: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Pass a side along the smoothest spanning forest, then turn each piece outwards."""
    from scipy.sparse import coo_array, csgraph

    count, rows, columns = len(normals), np.arange(len(near)).repeat(near.shape[1]), near.ravel()
    bends = 1.001 - abs(np.einsum("px,pkx->pk", normals, normals[near])).ravel()
    # One more node, far from every point, joins the pieces into one tree.
    edges = np.concatenate([[rows, columns], [np.full(count, count), np.arange(count)]], 1).astype(np.int32)
    graph = coo_array((np.concatenate([bends, np.full(count, 9.0)]), tuple(edges)), (count + 1,) * 2)
    tree = csgraph.minimum_spanning_tree(graph).tocsr()
    order, parents = csgraph.breadth_first_order(tree, count, directed=False)
    _agree(normals, order[1:], parents)
    piece = csgraph.connected_components(tree[:count, :count], directed=False)[1]
    outwards = np.bincount(piece, (normals * (positions - positions.mean(0))).sum(1))
    return normals * np.where(outwards < 0, -1, 1)[piece, None]


def squares(corners: np.ndarray, points: Points) -> Mesh:
    """Two triangles for each row of `corners` [P, 4, 3], with the attributes of its point."""
    faces = (4 * np.arange(len(corners), dtype=np.int32)[:, None] + np.array([0, 1, 2, 0, 2, 3], np.int32)).reshape(
        -1, 3
    )
    attributes = {name: values.repeat(4, 0) for name, values in points.attributes.items() if name != "normal"}
    return Mesh(corners.reshape(-1, 3), faces, attributes, points.classes)


def surfels(points: Points) -> Mesh:
    """A square at each point, along the surface and just wide enough to meet its neighbours."""
    from scipy.spatial import KDTree

    positions, distinct = np.unique(points.positions, axis=0, return_index=True)
    if len(positions) < 2:
        raise InputError("a point cloud with a single position has no surface")
    distances, near = map(np.asarray, KDTree(positions).query(positions, min(NEIGHBOURS + 1, len(positions))))
    normals = points.attributes.get("normal", np.zeros_like(points.positions))[distinct].astype(np.float64)
    if not np.linalg.norm(normals, axis=1).min() > 1e-6:
        normals = _oriented(positions, _flattest(positions, near), near)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    # The 24th neighbour of random points is nearly three mean spacings away. A stray point stays small.
    half = 0.35 * np.minimum(distances[:, -1], 3 * np.median(distances[:, -1]))[:, None]
    u = np.cross(normals, np.eye(3)[abs(normals).argmin(1)])
    u *= half / np.linalg.norm(u, axis=1, keepdims=True)
    v = np.cross(normals, u)
    corners = positions[:, None] + np.stack([-u - v, u - v, u + v, v - u], 1)
    return squares(corners.clip(positions.min(0), positions.max(0)), points.take(distinct))
