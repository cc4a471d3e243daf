"""The generators and captions of recipes/objects."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import trimesh

from voxcube.geometry.mesh import Mesh


@pytest.fixture
def import_recipe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes" / "objects")
    return importlib.import_module


def test_generators_give_watertight_colored_solids_in_the_unit_box(import_recipe):
    mixture = import_recipe("mixture")
    for category in mixture.GENERATORS:
        for seed in range(3):
            shape = mixture.sample_procedural_shape(category, np.random.default_rng(seed))
            mesh = mixture.vary_proportions(shape, np.random.default_rng(seed))
            solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
            assert solid.is_volume, (category, seed)
            assert solid.extents.max() == pytest.approx(1)
            assert mesh.attribute_names == ["colour"]


def test_a_caption_negates_only_the_features_that_are_absent(import_recipe):
    assembly = import_recipe("procedural.assembly").Assembly(["chair"], features=["no arms", "a cushion"])
    rng = np.random.default_rng(0)
    captions = {import_recipe("captions").sample_caption(assembly, "chair", rng) for _ in range(300)}
    negations = "no ", "without", "lacking", "not have", "armless"
    assert len(captions) > 100
    assert all(any(word in caption for word in negations) for caption in captions if " arm" in caption)
    assert not any(f"{word} a cushion" in caption for caption in captions for word in ("without", "lacking", "any"))


def test_hidden_faces_are_removed_and_inverted_ones_are_flipped(import_recipe):
    outer, inner = trimesh.creation.box([1, 1, 1]), trimesh.creation.icosphere(1, 0.3)
    outer.invert()
    both = trimesh.util.concatenate([outer, inner])
    mesh = import_recipe("visibility").remove_hidden_faces(Mesh(np.array(both.vertices), np.array(both.faces)))
    assert len(mesh.faces) == 12
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(1)
