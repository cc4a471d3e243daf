"""Pictures to learn from: a mesh under a random camera, light, colouring and background."""

import numpy as np
from PIL import Image

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import darken_creases, rasterised, view_axes

SIDE = 224  # pixels


def _tint(random: np.random.Generator) -> np.ndarray:
    """Mostly muted, as real things are."""
    return np.clip(random.uniform(0.15, 0.95) + random.uniform(-1, 1, 3) * random.choice([0.03, 0.15, 0.4]), 0.02, 1)


def _camera(random: np.random.Generator) -> np.ndarray:
    """[3, 3]: columns to the right, up and towards the viewer, who is most often in front."""
    turn = random.normal(0, 0.9) if random.random() < 0.75 else random.uniform(-np.pi, np.pi)
    return view_axes(turn, random.uniform(0, 0.75))


def _colours(mesh: Mesh, faces: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One colour, or a few by runs of faces, which tend to be a mesh's parts."""
    cuts = np.sort(random.integers(len(mesh.faces), size=random.choice([0, 0, 1, 3, 6])))
    palette = np.array([_tint(random) for _ in range(3)])[random.integers(3, size=len(cuts) + 1)]
    return palette[np.searchsorted(cuts, faces)]


def _background(side: int, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.45:
        return np.full((side, side, 3), 255, np.uint8)
    blotches = [_tint(random) for _ in range(3)]
    coarse = np.array(blotches)[random.integers(3, size=[(1, 1), (2, 1), (5, 4)][random.integers(3)])]
    return np.array(Image.fromarray((255 * coarse).astype(np.uint8)).resize((side, side), Image.Resampling.BILINEAR))


def random_view(mesh: Mesh, random: np.random.Generator) -> np.ndarray:
    """[SIDE, SIDE, 3] uint8, of a mesh in the unit box."""
    side, seen_from = int(SIDE * random.choice([0.7, 1, 1.4])), mesh.vertices @ _camera(random)
    points = seen_from / (1 - seen_from[:, 2:] * random.uniform(0, 0.6))  # from orthographic to a wide lens
    low, high = points.min(0), points.max(0)
    fill = random.uniform(0.55, 0.97)
    shift = side * (0.5 + (1 - fill) * random.uniform(-0.3, 0.3, 3))
    points = (points - (low + high) / 2) * (fill * side / (high - low)[:2].max()) + shift
    depth, shade, seen = rasterised(points, mesh.faces, side)
    shade = np.sign(shade)
    if random.random() < 0.4:
        darken_creases(depth, shade)
    y, x = np.nonzero(shade)
    faces, of_pixel = np.unique(seen[y, x], return_inverse=True)
    a, b, c = seen_from[mesh.faces[faces].T]
    normals = np.cross(b - a, c - a)
    normals /= np.copysign(np.linalg.norm(normals, axis=1) + 1e-30, normals[:, 2])[:, None]
    lamps = random.normal([0, 0.6, 0.9], 0.6, (2, 3))
    lamps *= random.dirichlet([2, 1])[:, None] / np.linalg.norm(lamps, axis=1, keepdims=True)
    ambient = random.uniform(0.1, 0.6)
    light = ambient + 1.3 * (1 - ambient) * np.maximum(normals @ lamps.T, 0).sum(1, keepdims=True)
    lit = (_colours(mesh, faces, random) * light ** random.uniform(0.45, 1))[of_pixel] * shade[y, x, None]
    pixels = _background(side, random)
    pixels[side - 1 - y, x] = 255 * np.minimum(lit, 1)
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
