"""The plane that fits the points near each point. Sums over cells stand in for a search of neighbours."""

import math

import numpy as np

from voxcube.kernels import tree
from voxcube.kernels.jit import compiled, inlined

BATCH = 1 << 18  # cells whose neighbours are held at once
FEWEST_NEAR = 6


@compiled
def _moments(places: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """[cells, 10]: the number of points, and the sums of x, y, z, xx, yy, zz, xy, xz and yz."""
    sums = np.zeros((count, 10))
    for point in range(len(places)):
        x, y, z = places[point, 0], places[point, 1], places[point, 2]
        for column, value in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
            sums[rows[point], column] += value
    return sums


@inlined
def _least(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> tuple[float, ...]:
    """A covariance's direction of least spread and its two lowest eigenvalues, by the roots of its cubic."""
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    radius = math.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-12
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = math.acos(min(max(determinant / (2 * radius**3), -1.0), 1.0)) / 3
    low, high = mean + 2 * radius * math.cos(angle + 2 * math.pi / 3), mean + 2 * radius * math.cos(angle)
    a, b, c = xx - low, yy - low, zz - low
    # Each column of the adjugate lies along the eigenvector; the one with the largest diagonal is the steadiest.
    u, v, w = b * c - yz * yz, a * c - xz * xz, a * b - xy * xy
    uv, uw, vw = xz * yz - xy * c, xy * yz - xz * b, xy * xz - a * yz
    x, y, z = (u, uv, uw) if u >= max(v, w) else (uv, v, vw) if v >= w else (uw, vw, w)
    length = math.sqrt(x * x + y * y + z * z) + 1e-300
    return x / length, y / length, z / length, low, 3 * mean - low - high


@compiled
def _fit(sums: np.ndarray, near: np.ndarray, fits: np.ndarray) -> None:
    """Each row of `fits` becomes what `_least` gives for the cells in a column of `near`."""
    total = np.empty(10)
    for cell in range(near.shape[1]):
        total[:] = 0
        for offset in range(len(near)):
            if near[offset, cell] >= 0:
                for column in range(10):
                    total[column] += sums[near[offset, cell], column]
        if total[0] >= FEWEST_NEAR:
            n = total[0]
            x, y, z = total[1] / n, total[2] / n, total[3] / n
            xx, yy, zz = total[4] / n - x * x, total[5] / n - y * y, total[6] / n - z * z
            for column, value in enumerate(
                _least(xx, yy, zz, total[7] / n - x * y, total[8] / n - x * z, total[9] / n - y * z)
            ):
                fits[cell, column] = value


def fit_planes(positions: np.ndarray, rows: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `positions[rows]`, from the points in the 3³ cells around each: a normal [R, 3], and the variance along it
    and across the plane's narrow way [R], in cells. All are 0 where the points are too few."""
    places = positions / cell
    places -= np.floor(places[0])
    cells = np.floor(places).astype(np.int32)
    topology = tree.build(cells)
    cell_rows, ijk = tree.lookup(topology, cells), tree.coordinates(topology)
    sums, wanted = _moments(places, cell_rows, len(ijk)), np.zeros(len(ijk), bool)
    wanted[cell_rows[rows]] = True
    asked = ijk[wanted]
    fits = np.zeros((len(asked), 5), np.float32)
    for start in range(0, len(asked), BATCH):
        _fit(sums, tree.window(topology, asked[start : start + BATCH], tree.ONE_SAMPLE, 3), fits[start : start + BATCH])
    fits = fits.take(np.cumsum(wanted)[cell_rows[rows]] - 1, 0)
    return fits[:, :3], fits[:, 3], fits[:, 4]


def facing_normals(positions: np.ndarray, facing: np.ndarray, spacing: float) -> np.ndarray:
    """[P, 3] float32, on the side of `facing`, from the smallest neighbourhood that is more than one scan line.

    Points are `spacing` apart at the closest. A point that lies alone faces its sensor.
    """
    normals = np.where(facing.any(1, keepdims=True), facing, [0, 0, 1]).astype(np.float32)
    rows = np.arange(len(positions))
    for factor, roughest in ((1, 0.05), (2, 1.0), (4, 1.0), (8, 1.0)):  # over three voxels, noise can pass for slope
        found, depth, width = fit_planes(positions, rows, factor * spacing)
        good = (width > 0.12) & (depth <= roughest * width) & found.any(1)
        done, found, rows = rows[good], found[good], rows[~good]
        normals[done] = found * np.copysign(1, np.einsum("px,px->p", found, facing[done]))[:, None]
    return normals / np.sqrt(np.einsum("px,px->p", normals, normals))[:, None]
