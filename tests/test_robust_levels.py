"""Training on corrupted parents, sample prediction, the layout condition, and the names of bundled models."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from voxcube import InputError, Pipeline
from voxcube.data.corruption import corrupt_voxels
from voxcube.diffusion.schedule import add_noise
from voxcube.geometry.layout import rasterize_layout
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.geometry.voxels import Voxels
from voxcube.models.folder import BUNDLED, find_model, load_model
from voxcube.models.layout import gather_layout
from voxcube.models.level import Level
from voxcube.pipeline.sampling import Given, Wish, sample_latent
from voxcube.sparse import Grid
from voxcube.training import train

SETTINGS = [
    "levels.0.vae.training.steps=30",
    "levels.1.vae={parent_corruption=1, surface='solid', training={steps=120, variants=16}}",
    "levels.1.denoiser={prediction='sample', training={steps=30}}",
]


@pytest.fixture(scope="module")
def model(mesh_folder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("robust")
    train(mesh_folder, directory, preset="tiny", settings=SETTINGS)
    return load_model(directory)


def test_spurious_parents_decode_to_nothing(model, as_mesh):
    coarse, fine = voxelize_unit_box(as_mesh(trimesh.creation.icosphere(2)).in_unit_box(), [16, 32])
    corrupted = [corrupt_voxels(coarse, np.random.default_rng(seed)) for seed in range(8)]
    parents, vae = Level.from_voxels(corrupted).grid, model.levels[1].vae
    decoded = vae.reconstruct(Level.from_voxels([fine] * 8), parents).grid.coarsen()
    has_children = (decoded.index_of(parents.ijk, parents.batch) >= 0).numpy()
    is_true = np.concatenate([voxels.rows_in(coarse) >= 0 for voxels in corrupted])
    assert has_children[is_true].mean() > 0.95
    assert has_children[~is_true].mean() < 0.1


def test_generated_levels_are_nested(model):
    coarse, fine = Pipeline(model, "cpu")(category="ball", seed=0)[0].levels
    np.testing.assert_array_equal(np.unique(fine.ijk // 2, axis=0), np.unique(coarse.ijk, axis=0))


def test_the_error_of_a_sample_prediction_is_that_of_the_clean_latent(model):
    denoiser, grid, time = model.levels[1].denoiser.float(), Grid.full(4, 2), torch.tensor([0.2, 0.9])
    clean, noise = torch.randn(2, len(grid), 4, generator=torch.Generator().manual_seed(0))
    attribute_noise = torch.zeros(len(grid), denoiser.condition_channels)
    condition = denoiser.condition(Level(grid), torch.tensor([0, 1]), torch.ones(2), attribute_noise)
    alpha, sigma = (factor[grid.batch, None] for factor in denoiser.schedule(time))
    noisy, v = add_noise(clean, noise, alpha, sigma)
    predicted = alpha * noisy - sigma * denoiser(noisy, time, condition)
    errors = denoiser.compute_errors(noisy, time, condition, v)
    torch.testing.assert_close(errors, (predicted - clean).square(), atol=1e-4, rtol=1e-4)


def test_a_latent_voxel_reads_the_layout_of_its_column():
    voxels = Voxels(
        np.array([[5, 2, 0], [0, 7, 3]]), 1.0, np.zeros(3), {"semantic": np.array([0, 1])}, ("road", "tree")
    )
    layouts = torch.from_numpy(rasterize_layout(voxels, [["road"], ["tree", "absent"]], 8))[None]
    grid = Grid.full(2)
    for (i, j, _), row in zip(grid.ijk.tolist(), gather_layout(layouts.float(), grid, 4), strict=True):
        expected = {(1, 0): [1 * 4 + 2], (0, 1): [16 + 0 * 4 + 3]}.get((i, j), [])
        assert row.nonzero().flatten().tolist() == expected


def test_a_trained_layout_condition_changes_the_sample(as_mesh, tmp_path):
    def generate_scene(rng):
        mesh = as_mesh(trimesh.creation.box([30, 30, rng.uniform(2, 6)]))
        return replace(mesh, attributes={"semantic": np.zeros(len(mesh.vertices), int)}, classes=("road",))

    level = "{attributes=['normal', 'semantic'], denoiser={layout=[['road']]}}"
    train(generate_scene, tmp_path, preset="tiny", settings=["metres=32", f"levels.0={level}"])
    networks = load_model(tmp_path).levels[0]

    def sample_with_layout(layout):
        box, sampling = Level(networks.vae.full_grid(1)), networks.denoiser.config.sampling
        rngs = [np.random.default_rng(0)]
        return sample_latent(networks.denoiser, box, [Wish([-1])], rngs, sampling, given=Given(layout=layout)).features

    unknown = torch.zeros(1, 1, 16, 16)
    torch.testing.assert_close(sample_with_layout(unknown), sample_with_layout(None))
    assert not torch.allclose(sample_with_layout(unknown + 1), sample_with_layout(None))


def test_a_name_of_both_a_bundled_and_a_local_model_is_rejected(barely_trained, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    assert find_model("objects") == BUNDLED / "objects"
    (tmp_path / "objects").symlink_to(barely_trained)
    with pytest.raises(InputError, match=r"\./objects .* bundled:objects"):
        find_model("objects")
    assert find_model("./objects").samefile(barely_trained)
    assert find_model("bundled:objects") == BUNDLED / "objects"
    assert run("info", "bundled:objects")[0] == 0
