"""Samples beside held-out shapes of the training mixture: `python -m benchmarks.distribution MODEL ARTIST_MESHES`.

It prints 1-NNA and coverage by Chamfer distance between voxels at 32³ and at 128³, and the boundary edges at 128³.
"""

import argparse
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.measure import Table
from benchmarks.training_mixture import PROCEDURAL_CATEGORIES, list_artist_meshes, sample_reference_meshes
from voxcube import Pipeline
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.solids import has_solid_flags
from voxcube.geometry.surface import extract_mesh, find_quads, index_edges
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.geometry.voxels import Voxels
from voxcube.metrics import compare

POINT_COUNTS = {32: 2048, 128: 8192}  # by resolution
REAL_SET_COUNT = 2


def measure_boundary_fraction(voxels: Voxels) -> float:
    """Return the fraction of the raw dual grid's edges that only one quad has, before any repair."""
    quad_counts = np.bincount(index_edges(*find_quads(voxels)).ravel())
    return float((quad_counts == 1).sum() / np.count_nonzero(quad_counts))


def sample_clouds(meshes: Iterable[Mesh], resolution: int, rng: np.random.Generator) -> np.ndarray:
    """Return [shapes, points, 3]: the centers of each mesh's voxels, repeated or subsampled to one count."""
    centers = (voxelize_unit_box(mesh.in_unit_box(), [resolution])[0].centres for mesh in meshes)
    return np.stack([np.resize(rng.permutation(points), (POINT_COUNTS[resolution], 3)) for points in centers])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distribution", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("artist_meshes", type=Path)
    parser.add_argument("-n", type=int, default=12, help="samples of each category")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pipeline, rng = Pipeline.from_pretrained(options.model), np.random.default_rng(options.seed)

    def sample_real_set(split: str) -> list[Mesh]:
        paths = list_artist_meshes(options.artist_meshes, split)
        groups = (sample_reference_meshes(name, options.n, paths[name], rng) for name in PROCEDURAL_CATEGORIES)
        return [mesh for group in groups for mesh in group]

    samples = []
    for category in PROCEDURAL_CATEGORIES:
        seed = zlib.crc32(category.encode(), options.seed)
        samples += [
            shape.levels[-1] for shape in pipeline(category=category, count=options.n, seed=seed, resolution=128)
        ]
    fractions = [measure_boundary_fraction(voxels) for voxels in samples]
    solid_count = sum(has_solid_flags(voxels.attributes["surface"][:, 3:]) for voxels in samples)
    print(f"Boundary edges: {np.mean(fractions):.2%} in the mean, {max(fractions):.2%} at most; {solid_count} solids")

    meshes, held_out = list(map(extract_mesh, samples)), sample_real_set("test")
    real_sets = [sample_real_set("train") for _ in range(REAL_SET_COUNT)]
    table = Table("Resolution", "1-NNA", "Of real shapes", "Coverage", "Of real shapes")
    for resolution in POINT_COUNTS:
        reference = sample_clouds(held_out, resolution, rng)
        generated = compare(sample_clouds(meshes, resolution, rng), reference)
        real = [compare(sample_clouds(real_set, resolution, rng), reference) for real_set in real_sets]
        pairs = [(generated[key], np.mean([scores[key] for scores in real])) for key in ("1nna", "cov")]
        table.add([resolution, *(f"{value:.1%}" for pair in pairs for value in pair)])


if __name__ == "__main__":
    main()
