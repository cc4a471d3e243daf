"""Shapes as clouds of equally many points, for the metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxcube import io
from voxcube.data.reading import Listed, read_each
from voxcube.geometry.points import Points


class Clouds(NamedTuple):
    shapes: list[Listed]
    points: np.ndarray  # [S, P, 3] float32


def normalised(cloud: np.ndarray) -> np.ndarray:
    """With its bounding box centred, and its longest side 1."""
    low, high = cloud.min(0), cloud.max(0)
    return (cloud - (low + high) / 2) / max((high - low).max(), 1e-300)


def cloud_of(shape: io.Geometry, count: int, random: np.random.Generator) -> np.ndarray:
    """Points spread evenly over a surface; or a cloud's own, in random order, of which there may be fewer."""
    if isinstance(shape, Points):
        return random.permutation(shape.positions)[:count]
    return io.as_mesh(shape).sample(count, random)


def read_clouds(shapes: Sequence[Listed], count: int, normalise: bool, seed: Sequence[int]) -> Clouds:
    kept, clouds = [], []
    for index, shape in read_each(shapes, "Reading", lambda shape: shape.read()):
        cloud = cloud_of(shape, count, np.random.default_rng([*seed, index]))
        kept.append(shapes[index])
        clouds.append(normalised(cloud) if normalise else cloud)
    fewest = min(map(len, clouds))
    return Clouds(kept, np.array([cloud[:fewest] for cloud in clouds], np.float32))


def with_equal_points(sets: Sequence[Clouds]) -> list[Clouds]:
    fewest = min(each.points.shape[1] for each in sets)
    return [Clouds(shapes, points[:, :fewest]) for shapes, points in sets]
