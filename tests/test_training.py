"""Training, from a raw folder to a model."""

import json
import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from voxcube import Pipeline
from voxcube.data.dataset import Dataset, read_shape
from voxcube.models.folder import load_model
from voxcube.training import monitor, train
from voxcube.training.budget import choose_preset, next_allowance
from voxcube.training.ema import update_average
from voxcube.training.muon import orthogonalised


def test_it_learns_the_categories_of_a_raw_folder(mesh_folder, tmp_path):
    result = train(
        mesh_folder, tmp_path, preset="tiny", steps=150, settings=["levels.0.denoiser.training.batch_size=16"]
    )
    assert min(result["networks"][vae]["training_iou"] for vae in ("vae-16", "vae-32")) > 0.8
    pipeline = Pipeline.from_pretrained(tmp_path)
    for category, height in (("ball", 0.9), ("slab", 0.25)):
        heights = [shape.levels[-1].extents[2] for shape in pipeline(category=category, count=5, seed=0)]
        assert np.median(heights) == pytest.approx(height, abs=0.15)


def test_it_logs_figures_and_pictures(barely_trained):
    tags = EventAccumulator(str(barely_trained / "logs")).Reload().Tags()
    assert {"vae-16/structure", "vae-32/training_iou", "denoiser-32/training_loss"} <= set(tags["scalars"])
    assert len(tags["images"]) == len(list((barely_trained / "pictures").glob("*.png"))) == 4


def test_fine_tuning_keeps_the_vaes_and_each_known_category(mesh_folder, barely_trained, tmp_path, run, refused):
    folder, model = shutil.copytree(mesh_folder, tmp_path / "meshes"), tmp_path / "model"
    (folder / "ball").rename(folder / "the orb")
    slow = "--set", "levels.0.denoiser.training.learning_rate=1e-9"
    assert run("train", folder, "-o", model, "--from", barely_trained, "--steps", 1, *slow)[0] == 0
    result = json.loads(run("train", folder, "-o", model, "--steps", 2, "--json")[1])  # it needs --from only once
    assert [network["steps"] for network in result["networks"].values()] == [0, 2, 0, 2]
    old, new = load_model(barely_trained), load_model(model)
    assert new.config.categories == ("slab", "the orb")
    torch.testing.assert_close(new.levels[1].vae.state_dict(), old.levels[1].vae.state_dict(), atol=0, rtol=0)
    rows = [each.levels[0].denoiser.embed_category.weight for each in (old, new)]
    torch.testing.assert_close(rows[1], rows[0][[1, 2, 2]])
    assert "is the model to start from" in refused("train", folder, "-o", model, "--from", model)
    frozen = "--preset", "tiny", "--set", "levels.0.vae.training.frozen=true"
    assert "needs weights" in refused("train", folder, "-o", tmp_path / "other", *frozen)


def test_more_steps_carry_on_from_a_finished_run(mesh_folder, barely_trained, tmp_path, run):
    model = shutil.copytree(barely_trained, tmp_path / "model")
    result = json.loads(run("train", mesh_folder, "-o", model, "--steps", 3, "--json")[1])
    assert (result["start_step"], result["steps"]) == (8, 12)


def test_a_denoiser_trains_again_when_its_vae_moves_on(mesh_folder, barely_trained, tmp_path):
    model = shutil.copytree(barely_trained, tmp_path / "model")
    networks = [f"levels.{level}.{network}" for level in (0, 1) for network in ("vae", "denoiser")]
    settings = [f"{network}.training.steps={steps}" for network, steps in zip(networks, (3, 2, 2, 2), strict=True)]
    result = train(mesh_folder, model, settings=settings)
    assert [name for name, figures in result["networks"].items() if "loss" in figures] == ["vae-16", "denoiser-16"]


def test_a_budget_too_small_still_gives_a_model_and_is_not_spent_twice(mesh_folder, tmp_path):
    first = train(mesh_folder, tmp_path, preset="tiny", minutes=0.001)
    assert len(Pipeline.from_pretrained(tmp_path)(seed=0)[0].mesh().faces) > 0
    again = train(mesh_folder, tmp_path, minutes=0.001)
    assert again["start_step"] == again["steps"] == first["steps"] == 4


def test_the_test_split_is_never_trained_on(mesh_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(mesh_folder, tmp_path / "meshes")
    (folder / "metadata.csv").write_text("file_name,split\nball/0.glb,test\n")
    read = set()
    monkeypatch.setattr("voxcube.data.dataset.read_shape", lambda path: read.add(path) or read_shape(path))
    monkeypatch.setattr(monitor.Monitor, "validate", lambda self: None)
    train(folder, tmp_path / "model", preset="tiny", steps=2)
    dataset = Dataset.open(tmp_path / "model" / "training" / "dataset")
    assert len(read) == 7 and read == {dataset.path(entry) for entry in dataset.entries if entry.name != "ball/0.glb"}


def test_a_short_average_forgets_the_initial_weights():
    average, network = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    average.weight.data[:], network.weight.data[:] = 1, 0
    for step in range(20):
        update_average(average, network, 0.9999, step)
    assert average.weight.item() < 1e-5


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_evens_out_singular_values(dtype):
    torch.manual_seed(0)
    matrix = torch.linspace(0.1, 1, 32)[:, None] * torch.randn(1, 32, 96)
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    values = (u.mT @ orthogonalised(1e-7 * matrix.to(dtype)).float() @ v.mT)[0].diag()
    assert values.min() > 0.6 and values.max() < 1.3
    rank_one = torch.randn(1, 64, 1) * torch.randn(1, 1, 1728)
    assert torch.linalg.matrix_norm(orthogonalised(rank_one.to(dtype)).float(), 2) < 1.5


def test_time_lost_earlier_is_shared_among_the_networks_left():
    assert next_allowance(60, [30, 90]) == 15
    assert next_allowance(-5, [30, 90]) == next_allowance(60, [0, 90]) == 0


def test_a_larger_budget_gets_a_larger_preset():
    assert [choose_preset(minutes, torch.device("cuda")) for minutes in (0.5, 10, 600)] == ["small", "medium", "large"]
