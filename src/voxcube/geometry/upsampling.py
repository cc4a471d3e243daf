"""Joint bilateral upsampling of colors, guided by the finer level's surface, so that part boundaries stay sharp."""

import math

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree
from voxcube.kernels.jit import inlined, parts_for, share, threaded

COLOR_RADIUS = 0.16  # colors farther apart than this belong to different parts
PLANE_RADIUS = 0.35  # coarse voxels: a source whose tangent plane is this far away has half the weight
MIN_NORMAL_WEIGHT = 0.01
MIN_CANDIDATE_WEIGHT = 0.5  # of the largest: the sources that are tried as a cluster's center
UNIFORM_SIMILARITY = 0.98  # where all neighbors are this similar, children copy their parent


@inlined
def _get_similarity(colors: np.ndarray, first: int, second: int) -> float:
    squared_distance = 0.0
    for channel in range(3):
        squared_distance += (colors[first, channel] - colors[second, channel]) ** 2
    return max(1 - squared_distance / COLOR_RADIUS**2, 0.0)


@inlined
def _get_weight(points: np.ndarray, point: int, sources: np.ndarray, source: int) -> float:
    """Near 1 if both are close and lie on one smooth face. Each row holds a position and a normal."""
    cosine = height = squared_distance = 0.0
    for axis in range(3):
        squared_distance += (sources[source, axis] - points[point, axis]) ** 2
        cosine += points[point, 3 + axis] * sources[source, 3 + axis]
        height += (sources[source, axis] - points[point, axis]) * points[point, 3 + axis]
    normal_weight = MIN_NORMAL_WEIGHT + max(cosine, 0.0) ** 2
    return math.exp(-squared_distance) * normal_weight / (1 + (height / PLANE_RADIUS) ** 2)


@inlined
def _gather_neighbors(neighbors: np.ndarray, voxel: int, rows: np.ndarray) -> int:
    """Fill `rows` with those of the voxel's neighbors that exist, and return their count."""
    count = 0
    for offset in range(len(neighbors)):
        rows[count] = neighbors[offset, voxel]
        count += neighbors[offset, voxel] >= 0
    return count


@inlined
def _write_weighted_mode(colors: np.ndarray, rows: np.ndarray, weights: np.ndarray, color: np.ndarray) -> None:
    """Set `color` to the mean of the color cluster with the most weight. A mean over all clusters would blur."""
    best_total, max_weight = 0.0, 0.0
    for weight in weights:
        max_weight = max(max_weight, weight)
    for candidate in range(len(rows)):
        if weights[candidate] < MIN_CANDIDATE_WEIGHT * max_weight:
            continue
        total = red = green = blue = 0.0
        for index, row in enumerate(rows):
            weight = weights[index] * _get_similarity(colors, rows[candidate], row)
            total += weight
            red, green, blue = (
                red + weight * colors[row, 0],
                green + weight * colors[row, 1],
                blue + weight * colors[row, 2],
            )
        if total > best_total:
            best_total = total
            color[0], color[1], color[2] = red / total, green / total, blue / total


@threaded
def _upsample(
    part: int,
    parts: int,
    points: np.ndarray,
    parent_rows: np.ndarray,
    sources: np.ndarray,
    neighbors: np.ndarray,
    colors: np.ndarray,
    result: np.ndarray,
) -> None:
    rows, weights = np.empty(len(neighbors), np.int64), np.empty(len(neighbors))
    first, last = share(len(points), part, parts)
    count, is_uniform = np.int64(0), False
    for point in range(first, last):
        parent = parent_rows[point]
        if point == first or parent != parent_rows[point - 1]:  # siblings are adjacent in Morton order
            count, is_uniform = _gather_neighbors(neighbors, parent, rows), True
            for index in range(count):
                is_uniform &= _get_similarity(colors, parent, rows[index]) > UNIFORM_SIMILARITY
        if is_uniform:
            result[point, 0], result[point, 1], result[point, 2] = (
                colors[parent, 0],
                colors[parent, 1],
                colors[parent, 2],
            )
            continue
        for index in range(count):
            weights[index] = _get_weight(points, point, sources, rows[index])
        _write_weighted_mode(colors, rows[:count], weights[:count], result[point])


def _get_oriented_points(voxels: Voxels, scale: float) -> np.ndarray:
    """Return [N, 6]: each vertex times `scale`, and its normal. Voxels without those get their center and +Z."""
    points = np.empty((len(voxels), 6), np.float32)
    points[:, :3] = voxels.ijk
    points[:, :3] += voxels.attributes["surface"][:, :3] if "surface" in voxels.attributes else 0.5
    points[:, :3] *= scale
    points[:, 3:] = voxels.attributes.get("normal", (0, 0, 1))
    return points


def upsample_colors(coarse: Voxels, fine: Voxels) -> np.ndarray:
    """Return colors [N, 3] for `fine`, each of whose voxels has its ancestor in `coarse`."""
    points = _get_oriented_points(fine, fine.voxel_size / coarse.voxel_size)
    neighbors = tree.window(tree.build(coarse.ijk), coarse.ijk, tree.ONE_SAMPLE, 3)
    colors, result = np.ascontiguousarray(coarse.attributes["colour"], np.float32), np.zeros((len(fine), 3), np.float32)
    sources = _get_oriented_points(coarse, 1)
    _upsample(parts_for(len(fine), 4096), points, fine.rows_in(coarse), sources, neighbors, colors, result)
    return result
