"""The training mixture of `objects`: procedural shapes, and a share of artist meshes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from captions import sample_caption
from procedural import GENERATORS
from procedural.assembly import Assembly
from procedural.sampling import choose

from voxcube.data import GeneratedShape
from voxcube.geometry.materials import Materials
from voxcube.geometry.mesh import Mesh

# Each category's share of the shapes, before normalization. Bike, road and train have no generator.
CATEGORY_WEIGHTS = {
    "aircraft": 0.9, "bed": 0.7, "bench": 0.6, "bike": 0.08, "boat": 0.7, "building": 1.7, "cabinet": 0.9,
    "chair": 1.8, "lamp": 0.7, "plant": 0.7, "road": 0.15, "sofa": 0.9, "street_furniture": 0.7, "table": 1.1,
    "train": 0.1, "tree": 0.9, "vehicle": 1.6,
}  # fmt: skip
ARTIST_PROBABILITY = 0.1  # within each category that has a generator
CAPTION_COUNT = 4
# The largest relative change of a side. It is larger where a generator's shapes have similar proportions.
STRETCH = {"aircraft": 0.12, "boat": 0.15, "plant": 0.14, "tree": 0.14, "street_furniture": 0.08, "vehicle": 0.08}
DEFAULT_STRETCH, ARTIST_STRETCH = 0.05, 0.16


class ArtistMesh(NamedTuple):
    vertices: np.ndarray  # [V, 3]
    faces: np.ndarray  # [F, 3]
    colors: np.ndarray | None  # [F, 3]
    captions: list[str]  # the first is its own; the paraphrases name colors at random


class TrainingShape(NamedTuple):
    mesh: Mesh  # in the unit box
    category: str
    captions: list[str]
    color_captions: list[str]  # these name the true color more often
    is_artist: bool


def make_mesh(vertices: np.ndarray, faces: np.ndarray, colors: np.ndarray | None) -> Mesh:
    materials = None
    if colors is not None:
        materials = Materials(np.arange(len(faces), dtype=np.int32), colors, {}, np.zeros((0, 3, 2), np.float32))
    return Mesh(vertices.astype(np.float64), faces.astype(np.int32), materials=materials).in_unit_box()


def sample_assembly(generator: Callable[[np.random.Generator], Assembly], rng: np.random.Generator) -> Assembly:
    """Return the first assembly whose solid is one connected component."""
    while True:
        assembly = generator(rng)
        if sum(part.volume() > 0 for part in assembly.solid.decompose()) == 1:  # a cavity has a negative volume
            return assembly


def sample_procedural_shape(category: str, rng: np.random.Generator) -> TrainingShape:
    assembly = sample_assembly(GENERATORS[category], rng)
    captions = [sample_caption(assembly, category, rng) for _ in range(CAPTION_COUNT)]
    color_captions = [sample_caption(assembly, category, rng, color_probability=0.8) for _ in range(CAPTION_COUNT)]
    return TrainingShape(make_mesh(*assembly.build_mesh()), category, captions, color_captions, False)


def sample_shape(artist_meshes: Mapping[str, Sequence[ArtistMesh]], rng: np.random.Generator) -> TrainingShape:
    category = choose(rng, list(CATEGORY_WEIGHTS), list(CATEGORY_WEIGHTS.values()))
    if category in GENERATORS and rng.random() >= ARTIST_PROBABILITY:
        return sample_procedural_shape(category, rng)
    vertices, faces, colors, captions = choose(rng, artist_meshes[category])
    sampled = [captions[0], *(choose(rng, captions) for _ in range(CAPTION_COUNT - 1))]
    return TrainingShape(make_mesh(vertices, faces, colors), category, sampled, captions[:1] * CAPTION_COUNT, True)


def vary_proportions(shape: TrainingShape, rng: np.random.Generator) -> Mesh:
    """Stretch and mirror the mesh. Round footprints and wheels stay round."""
    stretch = ARTIST_STRETCH if shape.is_artist else STRETCH.get(shape.category, DEFAULT_STRETCH)
    scale = 1 + stretch * rng.uniform(-1, 1, 3)
    width, depth, _ = shape.mesh.extents
    if shape.category in ("bike", "train", "vehicle"):
        scale[2] = scale[1]
    elif abs(width - depth) < 0.1 * max(width, depth):
        scale[1] = scale[0]
    scale[0] *= choose(rng, (-1, 1))
    return shape.mesh.transformed(np.diag(scale)).in_unit_box()


def generate_shape(rng: np.random.Generator) -> GeneratedShape:
    """The procedural shapes alone, as a source for `voxcube train`."""
    category = choose(rng, list(GENERATORS), [CATEGORY_WEIGHTS[name] for name in GENERATORS])
    shape = sample_procedural_shape(category, rng)
    return GeneratedShape(shape.mesh, category, shape.captions + shape.color_captions)
