"""Held-out shapes of the mixture that `objects` is trained on."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from voxcube import io
from voxcube.data.sources import find_sources
from voxcube.geometry.mesh import Mesh

RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes" / "objects"
sys.path.append(str(RECIPE_DIRECTORY))

from mixture import ARTIST_PROBABILITY, TrainingShape, sample_procedural_shape, vary_proportions  # noqa: E402
from procedural import GENERATORS  # noqa: E402
from procedural.colors import PALETTE as PALETTE  # noqa: E402

PROCEDURAL_CATEGORIES = tuple(GENERATORS)


def list_artist_meshes(directory: Path, split: str) -> dict[str, list[Path]]:
    paths = defaultdict(list)
    for source in find_sources([directory]):
        if source.split == split:
            paths[source.category].append(source.path)
    return paths


def sample_reference_meshes(
    category: str, count: int, artist_paths: list[Path], rng: np.random.Generator
) -> list[Mesh]:
    """Return new procedural shapes and, at the mixture's probability, distinct meshes of `artist_paths`."""
    artist_count = min(rng.binomial(count, ARTIST_PROBABILITY), len(artist_paths))
    artist_meshes = [io.read_mesh(artist_paths[index]) for index in rng.permutation(len(artist_paths))[:artist_count]]
    shapes = [TrainingShape(mesh.in_unit_box(), category, [], [], True) for mesh in artist_meshes]
    shapes += [sample_procedural_shape(category, rng) for _ in range(count - artist_count)]
    return [vary_proportions(shape, rng).keeping(set()) for shape in shapes]
