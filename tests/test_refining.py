"""What cleans a sample: the refiner, the early guess, the sampler's opening, and retries."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy import ndimage

from voxcube import InputError, Pipeline
from voxcube.diffusion.schedule import add_noise
from voxcube.geometry.mending import piece_shares
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.models.denoiser import NO_CATEGORY
from voxcube.models.folder import load_model
from voxcube.models.level import Level, grid_iou
from voxcube.models.refiner import beside_mirror_image
from voxcube.models.vae import spoiled
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.sampling import Wish, sample_latent, sample_level
from voxcube.sparse import Grid, SparseTensor
from voxcube.training import train

REFINER = "{noise=0.9, axial=true, mirror=true, redrawing=0.3, training={steps=100, batch_size=4, learning_rate=1e-2}}"
SETTINGS = [
    f"levels.0.refiner={REFINER}",
    "levels.0.vae.training.steps=60",
    "levels.0.denoiser={early_guess=true, transformer_blocks=3, training={steps=32}}",
    "levels.1.vae.training.steps=60",
    "levels.1.denoiser={early_guess=true, training={steps=100}}",
]


@pytest.fixture(scope="module")
def model(mesh_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refined")
    train(mesh_folder, folder, preset="tiny", settings=SETTINGS)
    return load_model(folder)


@pytest.fixture
def balls(as_mesh):
    """At each level, 16 of one."""
    torch.manual_seed(0)
    levels = voxelize_unit_box(as_mesh(trimesh.creation.icosphere(2)).in_unit_box(), [16, 32])
    return [Level.from_voxels([level] * 16) for level in levels]


def test_a_refiner_mends_the_decodes_of_noisy_latents(model, balls):
    networks, true = model.levels[0], balls[0]
    latent = spoiled(networks.vae.encode(true)[0], 0.9)
    rough = networks.vae.decode(latent)
    mended = networks.refiner(rough, latent.grid)
    assert grid_iou(true.grid, mended.grid).mean() > grid_iou(true.grid, rough.grid).mean() + 0.03


def test_a_refiner_keeps_what_lies_beyond_its_own_box(model, balls):
    beyond = Level(Grid.from_ijk(balls[0].grid.ijk + 16, balls[0].grid.batch), balls[0].attributes)
    assert model.levels[0].refiner(beyond, Grid.full(8, 16)).grid.ijk.max() > 24


def test_the_mirror_image_is_a_dense_flip():
    torch.manual_seed(0)
    dense = torch.randn(2, 6, 6, 6, 3) * (torch.rand(2, 6, 6, 6, 1) < 0.3)
    places = dense[..., 0].nonzero()
    grid = Grid.from_ijk(places[:, 1:], places[:, 0])
    both = beside_mirror_image(SparseTensor(grid, dense[grid.batch, *grid.ijk.T]), 6)
    expected = torch.cat([dense, dense.flip(1)], 4)
    assert len(both.grid) == expected.any(4).sum()
    assert torch.equal(both.features, expected[both.grid.batch, *both.grid.ijk.T])


def test_a_redrawing_refiner_is_not_trained_without_its_denoiser(mesh_folder, tmp_path):
    with pytest.raises(InputError, match="name the network denoiser too"):
        train(mesh_folder, tmp_path, preset="tiny", settings=SETTINGS, networks=["vae", "refiner"])


@pytest.mark.parametrize("index", [0, 1])
def test_the_early_guess_is_near_the_answer_and_guidance_leads_away_from_it(model, balls, index):
    vae, denoiser, time = model.levels[index].vae, model.levels[index].denoiser, torch.linspace(0.1, 1, 16)
    clean = vae.encode(balls[index])[0]
    coarse, hiding = balls[0] if index else Level(clean.grid), torch.zeros(len(clean.grid), denoiser.condition_channels)
    condition = denoiser.condition(coarse, torch.zeros(16, dtype=torch.long), 0 * time, hiding)
    factors = (factor[clean.grid.batch, None] for factor in denoiser.schedule(time))
    noisy, _ = add_noise(clean.features, torch.randn_like(clean.features), *factors)
    v, early = denoiser.predict(noisy, time, condition)
    gap = v - denoiser.early_guess(early, time, clean.grid)
    assert 0 < gap.square().mean() < 0.5 * v.square().mean()
    torch.testing.assert_close(denoiser(noisy, time, condition, 0.5), v + 0.5 * gap)


@pytest.mark.parametrize("category", [0, NO_CATEGORY])
def test_the_opening_has_no_guidance_and_its_own_temperature(model, category):
    networks = model.levels[0]

    def drawn(**changes):
        settings = replace(networks.config.denoiser.sampling, sampler="ddim", steps=4, **changes)
        box, noise = Level(networks.vae.full_grid(1)), [np.random.default_rng(0)]
        return sample_latent(networks.denoiser, box, [Wish([category])], noise, settings).features

    guided = {"guidance": 3, "self_guidance": 1, "temperature": 0.2}
    assert torch.equal(drawn(opening=1, opening_temperature=0.7, **guided), drawn(temperature=0.7))
    assert torch.equal(drawn(opening_temperature=0.7, **guided), drawn(**guided))
    assert not torch.equal(drawn(opening=0.5, opening_temperature=0.2, **guided), drawn(**guided))


def test_bare_voxels_drive_a_fine_level(model, balls):
    networks, noise = model.levels[1], [np.random.default_rng(number) for number in range(16)]
    settings = networks.config.denoiser.sampling
    drawn = sample_level(networks.vae, networks.denoiser, Level(balls[0].grid), [Wish([0] * 16)], noise, settings)
    assert grid_iou(drawn.grid, balls[1].grid).mean() > 0.6


def test_pieces_are_those_that_scipy_labels():
    filled = np.random.default_rng(0).random((12, 12, 12)) < 0.3
    ijk = Grid.from_ijk(np.argwhere(filled)).ijk.numpy()
    labels = ndimage.label(filled)[0][*ijk.T]
    np.testing.assert_allclose(piece_shares(ijk), np.bincount(labels)[labels] / len(ijk))


@pytest.mark.parametrize(("broken", "draws", "cubes"), [(0, 1, 1), (1, 2, 1), (5, 3, 2)])
def test_a_shape_in_pieces_is_drawn_again_and_loses_its_crumbs(model, monkeypatch, broken, draws, cubes):
    cube, latents, settings = Grid.full(5).ijk.numpy(), [], model.config.levels[0].denoiser

    def level(drawer, index, latent):
        latents.append(latent.features)
        grid = Grid.from_ijk(np.concatenate([cube, [[0, 0, 15]], *[cube + 8] * (len(latents) <= broken)]))
        return Level(grid, {"normal": torch.ones(len(grid), 3)})

    settings = replace(settings, sampling=replace(settings.sampling, retries=2))
    monkeypatch.setattr(
        model, "config", replace(model.config, levels=(replace(model.config.levels[0], denoiser=settings),))
    )
    monkeypatch.setattr(Drawer, "level", level)
    (shape,) = Pipeline(copy.deepcopy(model))(category="ball", seed=0)
    assert (len(latents), len(shape.levels[0])) == (draws, cubes * len(cube))
    assert not any(torch.equal(latents[0], later) for later in latents[1:])
