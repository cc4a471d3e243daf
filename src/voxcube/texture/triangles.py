"""Triangles on a lattice whose points lie at whole numbers. Their corners are x, y and a height."""

import math

import numpy as np

from voxcube.kernels.jit import inlined

Corner = tuple[float, float, float]
Triangle = tuple[Corner, Corner, Corner]


@inlined
def triangle_at(corners: np.ndarray, face: int) -> Triangle:
    """From `corners` [F, 3, 3]."""
    return (
        (corners[face, 0, 0], corners[face, 0, 1], corners[face, 0, 2]),
        (corners[face, 1, 0], corners[face, 1, 1], corners[face, 1, 2]),
        (corners[face, 2, 0], corners[face, 2, 1], corners[face, 2, 2]),
    )


@inlined
def doubled_area(triangle: Triangle) -> float:
    """Positive if the corners run anticlockwise."""
    a, b, c = triangle
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


@inlined
def rows(triangle: Triangle, margin: float, side: int) -> tuple[int, int]:
    """The range of y within `margin` of the triangle."""
    a, b, c = triangle
    low, high = min(a[1], b[1], c[1]) - margin, max(a[1], b[1], c[1]) + margin
    return max(math.ceil(low), 0), min(math.floor(high) + 1, side)


@inlined
def columns(triangle: Triangle, y: int, margin: float, side: int) -> tuple[int, int]:
    """The range of x in one row, each point of which has some of the triangle within `margin` along both axes."""
    low, high = 1e9, -1e9
    for corner in range(3):
        p, q = triangle[corner], triangle[(corner + 1) % 3]
        p, q = (p, q) if p[1] <= q[1] else (q, p)
        if p[1] <= y + margin and q[1] >= y - margin:
            slope = (q[0] - p[0]) / max(q[1] - p[1], 1e-12)
            first, last = p[0] + slope * max(y - margin - p[1], 0.0), q[0] - slope * max(q[1] - y - margin, 0.0)
            low, high = min(low, first, last), max(high, first, last)
    return max(math.ceil(low - margin), 0), min(math.floor(high + margin) + 1, side)


@inlined
def weights_at(triangle: Triangle, x: float, y: float) -> Corner:
    """Barycentric; one is negative outside the triangle."""
    a, b, c = triangle
    area = doubled_area(triangle)
    if area == 0:
        return -1.0, 1.0, 1.0
    s = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area
    t = ((y - a[1]) * (b[0] - a[0]) - (x - a[0]) * (b[1] - a[1])) / area
    return 1 - s - t, s, t


@inlined
def height_at(triangle: Triangle, weights: Corner) -> float:
    return weights[0] * triangle[0][2] + weights[1] * triangle[1][2] + weights[2] * triangle[2][2]


@inlined
def nearest_point(triangle: Triangle, x: float, y: float) -> tuple[Corner, float]:
    """The weights of the triangle's point that is nearest, and its squared distance."""
    weights = weights_at(triangle, x, y)
    if min(weights) >= 0:
        return weights, 0.0
    least = np.inf
    for corner in range(3):
        p, q = triangle[corner], triangle[(corner + 1) % 3]
        dx, dy = q[0] - p[0], q[1] - p[1]
        t = min(max(((x - p[0]) * dx + (y - p[1]) * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
        distance = (p[0] + t * dx - x) ** 2 + (p[1] + t * dy - y) ** 2
        if distance < least:
            least = distance
            weights = (1 - t, t, 0.0) if corner == 0 else (0.0, 1 - t, t) if corner == 1 else (t, 0.0, 1 - t)
    return weights, least
