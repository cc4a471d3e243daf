"""The variants of a shape or of a scene, each as x -> matrix @ x + shift within the unit box, and where to crop."""

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points

SQUARE = 0.05  # a footprint whose sides differ by less than this share may be round
SCENE_SHIFT = np.array([1 / 8, 1 / 8, 1 / 96])  # the most, in sides of a chunk
POINT_LATTICE = 1024  # a drive has a point a voxel, so a shift by part of one would open holes
Motion = tuple[np.ndarray, np.ndarray]


def shape_variant(
    extents: np.ndarray, variant: int, random: np.random.Generator, stretch: float, freely: bool
) -> Motion:
    """Variant 0 is the shape and 1 its mirror image; the others are stretched too.

    `freely` also turns, shrinks and shifts them, which teaches a VAE more but would change what a denoiser draws.
    """
    scale = np.array([-1.0 if variant % 2 else 1.0, 1.0, 1.0])
    if variant < 2:
        return np.diag(scale), np.zeros(3)
    alike = abs(extents[0] - extents[1]) < SQUARE * extents[:2].max()  # so that round things stay round
    scale *= 1 + stretch * random.uniform(-1, 1, 3)[[0, 0 if alike else 1, 2]]
    scale /= (extents * abs(scale)).max()
    if not freely:
        return np.diag(scale), np.zeros(3)
    axes = random.permutation(3) if random.random() < 0.3 else [*random.permutation(2), 2]
    matrix = np.diag(scale * random.choice([-1, 1], 3) ** [1, 1, 0] * min(1, random.uniform(0.8, 1.2)))[axes]
    return matrix, np.maximum(1 - abs(matrix) @ extents, 0) / 2 * random.uniform(-1, 1, 3)


def scene_variant(bounds: np.ndarray, variant: int, random: np.random.Generator) -> Motion:
    """Variant 0 is the chunk. The others are turned by quarters, mirrored, and shifted as far as it has margins."""
    if not variant:
        return np.eye(3), np.zeros(3)
    matrix = np.diag([*random.choice([-1.0, 1.0], 2), 1])[[*random.permutation(2), 2]]
    margin = max(min(-bounds[0, :2].max(), bounds[1, :2].min()) - 0.5, 0)
    shift = np.minimum(SCENE_SHIFT, [margin, margin, 1]) * random.uniform(-1, 1, 3)
    return matrix, np.rint(shift * POINT_LATTICE) / POINT_LATTICE


def spots_on(shape: Mesh | Points, count: int, random: np.random.Generator) -> np.ndarray:
    """[count, 3] on the surface. A class gets a share that grows as the root of its area, so that cars count too."""
    corners = shape.faces if isinstance(shape, Mesh) else np.arange(0, len(shape), 1 + len(shape) // 30_000)[:, None]
    odds = shape.areas if isinstance(shape, Mesh) else np.ones(len(corners))
    if "semantic" in shape.attributes:
        classes = shape.attributes["semantic"].ravel()[corners[:, 0]]
        odds = odds / np.sqrt(np.bincount(classes, odds) + 1e-30)[classes]
    running, positions = np.cumsum(odds), shape.vertices if isinstance(shape, Mesh) else shape.positions
    chosen = positions[corners[np.searchsorted(running, random.random(count) * running[-1])]]
    return np.einsum("nc,ncx->nx", random.dirichlet(np.ones(corners.shape[1]), count), chosen)
