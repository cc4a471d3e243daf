"""Triangles from the polygons that OBJ, PLY and OFF files hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import mapbox_earcut
import numpy as np


def check_indices(indices: np.ndarray, vertices: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < vertices:
        raise ValueError(f"a face names a vertex outside the {vertices} that there are")


def fan(corners: np.ndarray) -> np.ndarray:
    """[..., n] -> [..., n - 2, 3]: the triangles around each polygon's first corner."""
    return np.stack(np.broadcast_arrays(corners[..., :1], corners[..., 1:-1], corners[..., 2:]), -1)


def _find_holes(triangles: np.ndarray, corner_count: int) -> Iterator[list[int]]:
    """Yield the corners around each part of a polygon that `triangles` do not cover."""
    edge_counts = Counter((corner, (corner + 1) % corner_count) for corner in range(corner_count))
    for start, end in triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist():
        edge_counts[end, start] += 1
    successors: dict[int, list[int]] = defaultdict(list)
    for (start, end), count in edge_counts.items():
        successors[start] += [end] * (count - edge_counts[end, start])
    for first_corner in range(corner_count):
        path = [first_corner]
        while successors[path[-1]]:
            corner = successors[path[-1]].pop()
            if corner in path:
                yield path[path.index(corner) :]
                del path[path.index(corner) :]
            path.append(corner)


def _triangulate_hole(projected_points: np.ndarray, corners: list[int]) -> np.ndarray:
    """Clip the corner with the smallest projected area first, so that no triangle overlaps the rest of the polygon."""
    triangles = []
    while len(corners) >= 3:
        candidates = np.column_stack([np.roll(corners, 1), corners, np.roll(corners, -1)])
        a, b, c = projected_points[candidates.T]
        index = abs(np.linalg.det(np.stack([b - a, c - a], 1))).argmin()
        triangles.append(candidates[index])
        del corners[index]
    return np.array(triangles, np.int64).reshape(-1, 3)


def _by_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """[n - 2, 3] corners of one concave polygon, wound as it is."""
    flat = np.ascontiguousarray(np.delete(points, abs(normal).argmax(), 1))
    triangles = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    a, b, c = points[triangles.T]
    triangles = triangles if np.cross(b - a, c - a).sum(0) @ normal >= 0 else triangles[:, ::-1]
    if len(triangles) == len(flat) - 2:
        return triangles
    # Earcut omits corners that are collinear in the projection, although they may span an area in three dimensions.
    holes = _find_holes(triangles, len(flat))
    return np.concatenate([triangles, *(_triangulate_hole(flat, hole) for hole in holes)]).astype(np.int64)


def triangulate(vertices: np.ndarray, sizes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """[F, 3] places in `indices`, where the polygons' corners lie end to end. Points and lines are dropped."""
    check_indices(indices, len(vertices))
    if (sizes == 3).all():
        return np.arange(len(indices)).reshape(-1, 3)
    starts, triangles = np.cumsum(sizes) - sizes, [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        corners = starts[sizes == size, None] + np.arange(size)
        fans = fan(corners)
        if size > 3:
            # A fan covers its polygon only if none of its triangles is turned over.
            a, b, c = np.moveaxis(vertices[indices[fans]], 2, 0)
            areas = np.cross(b - a, c - a)
            normals = areas.sum(1)
            folded = (np.einsum("ptx,px->pt", areas, normals) < 0).any(1)
            triangles += [
                each[_by_ears(vertices[indices[each]], n)]
                for each, n in zip(corners[folded], normals[folded], strict=True)
            ]
            fans = fans[~folded]
        triangles.append(fans.reshape(-1, 3))
    return np.concatenate(triangles)
