"""The VAE and the denoiser, with weights that are random everywhere: zeros would hide a leak between samples."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from torch.utils._python_dispatch import TorchDispatchMode

from voxcube import InputError, Pipeline
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.models.axial import AxialBlock
from voxcube.models.folder import load_model, read_tensors, save_model, write_tensors
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.level import Level, grid_iou
from voxcube.models.presets import PRESETS, tiny
from voxcube.models.pruning import choose_children
from voxcube.models.settings import overridden, parse_setting
from voxcube.pipeline.sampling import Wish, sample_level
from voxcube.sparse import Grid, SparseTensor

LIKE_THE_PAPER = [
    *(f"levels.{level}.{network}.groups=4" for level in (0, 1) for network in ("vae", "denoiser")),
    "levels.1.vae.pooling=max",
    "levels.1.vae.dilate=true",
    "levels.1.denoiser.transformer_blocks=1",
    "levels.1.denoiser.skips=concatenate",
    "levels.1.denoiser.attention_strides=[2]",
    "levels.1.vae.surface=kernel",
    "levels.1.vae.kernel_scales=2",
    "levels.1.denoiser.schedule=linear",
    "levels.1.denoiser.sampling.sampler=ddim",
]


def scrambled(config):
    torch.manual_seed(0)
    model = Hierarchy(replace(config, categories=("a", "b")))
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@pytest.fixture(params=[[], LIKE_THE_PAPER], ids=["default", "like-the-paper"])
def model(request, monkeypatch):
    monkeypatch.setattr("voxcube.models.devices.HAS_BF16", False)
    return scrambled(overridden(tiny(), map(parse_setting, request.param), "test"))


@pytest.fixture
def shapes(as_mesh):
    """Two shapes, each at 16³ and 32³."""
    meshes = trimesh.creation.icosphere(2), trimesh.creation.box([1, 0.3, 0.5])
    return [voxelize_unit_box(as_mesh(mesh).in_unit_box(), [16, 32]) for mesh in meshes]


@pytest.mark.parametrize("index", [0, 1])
def test_a_sample_encodes_the_same_alone_and_in_a_batch(model, shapes, index):
    vae, samples = model.levels[index].vae, [shape[index] for shape in shapes]
    together = vae.encode(Level.from_voxels(samples))[0].features
    alone = torch.cat([vae.encode(Level.from_voxels([sample]))[0].features for sample in samples])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("index", [0, 1])
def test_a_sample_is_drawn_the_same_alone_and_in_a_batch(model, shapes, index):
    networks = model.levels[index]

    def draw(numbers):
        coarse = Level.from_voxels([shapes[number][0] for number in numbers]) if index else None
        generators = [np.random.default_rng(number) for number in numbers]
        settings = replace(networks.config.denoiser.sampling, steps=3)
        return sample_level(networks.vae, networks.denoiser, coarse, [Wish(numbers)], generators, settings).to_voxels(
            1
        )[-1]

    together, alone = draw([0, 1]), draw([1])
    assert np.array_equal(together.ijk, alone.ijk)
    np.testing.assert_allclose(together.attributes["normal"], alone.attributes["normal"], atol=2e-3)


def test_every_weight_of_a_vae_gets_a_gradient(model, shapes):
    for index, networks in enumerate(model.levels):
        sum(networks.vae.losses(Level.from_voxels([shape[index] for shape in shapes])).values()).backward()
        assert all(parameter.grad.abs().sum() > 0 for parameter in networks.vae.parameters())


def test_reconstruction_follows_the_decoders_own_predictions(model, shapes):
    level, vae = Level.from_voxels([shapes[0][1]]), model.levels[1].vae
    vae.structure_heads[0].bias.data[:] = 100
    decoded = vae.reconstruct(level).grid
    assert len(decoded) == 8 * len(shapes[0][0])
    assert float(grid_iou(level.grid, decoded)) == pytest.approx(len(level.grid) / len(decoded))


@pytest.mark.parametrize("bias", [-100, 100, float("nan")])
def test_a_decode_is_never_empty_and_never_over_its_cap(model, bias):
    vae = model.levels[0].vae
    vae.config = replace(vae.config, max_layers=2)
    for head in vae.structure_heads:
        head.bias.data[:] = bias
    decoded = vae.decode(SparseTensor(vae.full_grid(2), torch.randn(2 * 4**3, 4)))
    assert decoded.grid.counts == ([2 * 16**2] * 2 if bias > 0 else [1, 1])


def test_an_empty_sample_passes_through(model):
    grid, networks = Grid.from_ijk([[3, 3, 3]], [1], batch_size=3), model.levels[1]
    coarse, generators = Level(grid, {"normal": torch.ones(1, 3)}), [np.random.default_rng(0)] * 3
    level = sample_level(
        networks.vae, networks.denoiser, coarse, [Wish([0, 0, 0])], generators, networks.denoiser.config.sampling
    )
    assert level.grid.coarsen().counts == [0, 1, 0]


def test_the_cap_keeps_the_likeliest_children_and_one_for_each_parent():
    logits = torch.tensor([[-5.0, -4, -6, -6, -6, -6, -6, -6], [1, 2, 3, 4, 5, 6, 7, 8]])
    keep = choose_children(Grid.from_ijk([[0, 0, 0], [0, 0, 1]]), logits, 3, may_be_empty=False)
    assert keep.nonzero().tolist() == [[0, 1], [1, 6], [1, 7]]


@pytest.mark.parametrize("count", [1, 3])
def test_any_number_of_levels_and_each_coarsens_the_next(count):
    first, second = tiny().levels
    config = replace(tiny(), levels=(first, second, replace(second, resolution=64))[:count])
    (shape,) = Pipeline(scrambled(config))(seed=0, steps=1)
    assert [1 / level.voxel_size for level in shape.levels] == [16, 32, 64][:count]
    for coarse, fine in zip(shape.levels, shape.levels[1:], strict=False):
        assert torch.equal(fine.grid.coarsen().ijk, coarse.grid.ijk)


def test_a_denoising_step_on_the_cuda_back_end_never_makes_the_host_wait(model, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("VOXCUBE_BACKEND", "cuda")
    device, seen = "cuda" if torch.cuda.is_available() else "cpu", set()
    denoiser, zeros = model.levels[1].denoiser.to(device).requires_grad_(False), torch.zeros(2, device=device)
    grid = Grid.from_ijk(torch.tensor([[0, 0, 0], [0, 0, 1], [4, 4, 4]], device=device), [0, 0, 1])
    coarse, noise = Level(grid, {"normal": torch.ones(3, 3, device=device)}), torch.zeros(3, 7, device=device)
    step = torch.ones(3, 4, device=device), zeros, denoiser.condition(coarse, zeros.long(), zeros, noise)
    first = denoiser(*step)  # builds the tables

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            seen.update(function.tags)
            return function(*arguments, **(options or {}))

    with Recorder():
        again = denoiser(*step)
    assert torch.equal(first, again)
    assert seen and not seen & {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@pytest.mark.parametrize("name", PRESETS)
def test_presets_pass_their_own_checks(name):
    assert overridden(PRESETS[name](), [], name) == PRESETS[name]()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("levels.0.vae.width=3", "Did you mean 'widths'"),
        ("levels.7.resolution=3", "unknown index"),
        ("levels.1.resolution=48", "must be 32"),
        ("levels.0.vae.latent_channels=-1", "greater than 0"),
        ("levels", "KEY=VALUE"),
    ],
)
def test_wrong_settings_are_named(setting, cause):
    with pytest.raises(InputError, match=cause):
        overridden(tiny(), [parse_setting(setting)], "--set")


def test_a_model_comes_back_from_its_folder_in_either_precision(model, tmp_path):
    for dtype in (torch.float32, torch.float16):
        save_model(model, tmp_path, dtype)
        loaded = load_model(tmp_path)
        assert loaded.config == model.config
        assert all(torch.equal(loaded.state_dict()[k], v.to(dtype).float()) for k, v in model.state_dict().items())


@pytest.mark.parametrize("changed", ["lift.weight", "latent_mean"])
def test_a_denoiser_refuses_another_vae_or_other_statistics(barely_trained, tmp_path, changed):
    path = shutil.copytree(barely_trained, tmp_path / "model") / "level-0-vae.safetensors"
    weights, metadata = read_tensors(path)
    write_tensors(path, weights | {changed: weights[changed] + 0.1}, metadata)
    with pytest.raises(InputError, match="another VAE or other latent statistics"):
        load_model(path.parent)


def test_a_newer_format_is_refused(barely_trained, tmp_path):
    (tmp_path / "config.json").write_text(
        json.dumps(json.loads((barely_trained / "config.json").read_text()) | {"version": 99})
    )
    with pytest.raises(InputError, match="version 99 is newer"):
        load_model(tmp_path)


def test_an_axial_block_reaches_a_voxels_planes_and_no_further():
    torch.manual_seed(0)
    grid, block = Grid.from_ijk(torch.randint(6, (200, 3)), torch.randint(2, (200,))), AxialBlock(8, 6)
    torch.nn.init.normal_(block.out.weight)
    features = torch.randn(len(grid), 8, requires_grad=True)
    block(SparseTensor(grid, features)).features[0].sum().backward()
    assert torch.equal(features.grad.any(1), (grid.ijk == grid.ijk[0]).any(1) & (grid.batch == 0))


def test_a_setting_can_add_to_a_table_that_another_began():
    settings = ["levels.0.refiner={}", "levels.0.refiner.widest=8"]
    assert overridden(tiny(), map(parse_setting, settings), "--set").levels[0].refiner.widest == 8
