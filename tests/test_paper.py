"""The paper's presets, and the settings that large runs need."""

import json

import numpy as np
import pytest
import torch
import trimesh

from voxcube import Pipeline
from voxcube.models.config import TrainingConfig
from voxcube.models.folder import load_model
from voxcube.models.presets import PRESETS
from voxcube.sparse import Grid, cross_attention
from voxcube.training import train
from voxcube.training.budget import Budget, learning_rate


@pytest.mark.parametrize(
    ("name", "vaes", "denoisers"),
    [
        ("paper-shapenet", [59.6, 3.8], [691, 53.5]),
        ("paper-objaverse", [236, 14.9], [1493, 69.2]),
        ("paper-waymo", [59.4, 3.8], [702, 76.6]),
    ],
)
def test_parameter_counts_in_millions(run, name, vaes, denoisers):
    levels = json.loads(run("info", name, "--json")[1])["levels"]
    assert [level["vae_parameters"] / 1e6 for level in levels] == pytest.approx(vaes, rel=0.1)
    assert [level["denoiser_parameters"] / 1e6 for level in levels] == pytest.approx(denoisers, rel=0.02)


@pytest.mark.parametrize("name", [name for name in PRESETS if name.startswith("paper")])
def test_a_narrowed_preset_trains_and_samples(name, tiny_clip, tmp_path):
    (tmp_path / "meshes" / "ball").mkdir(parents=True)
    ball = trimesh.creation.icosphere(1).apply_scale([1, 0.3, 0.3])
    ball.vertex_attributes["label"] = np.int32(ball.vertices[:, 0] > 0)
    ball.export(tmp_path / "meshes" / "ball" / "a.ply")
    settings = [f"text.encoder={tiny_clip}", "levels.0.refiner.training.batch_size=1"]
    for index, (level, resolution) in enumerate(zip(PRESETS[name]().levels, (8, 32), strict=True)):
        narrowed = {
            "resolution": resolution,
            **{"vae.widths": [8] * len(level.vae.widths), "vae.training.batch_size": 1, "vae.max_layers": 1},
            **{"denoiser.widths": [8, 16, 16, 24], "denoiser.groups": 2, "denoiser.heads": 2, "denoiser.embedding": 8},
            **{"denoiser.training.batch_size": 3, "denoiser.sampling.steps": 2},
        }
        settings += [f"levels.{index}.{key}={value}" for key, value in narrowed.items()]
    result = train(tmp_path / "meshes", tmp_path / "model", preset=name, settings=settings, steps=2)
    assert [figures["steps"] for figures in result["networks"].values()] == [2] * 5
    prompt = "a round ball" if name == "paper-objaverse" else None
    (shape,) = Pipeline.from_pretrained(tmp_path / "model")(prompt, seed=0)
    assert torch.equal(shape.levels[1].grid.coarsen().coarsen().ijk, shape.levels[0].grid.ijk)
    assert len(shape.mesh().faces) and len(shape.levels[1].classes) == (23 if name == "paper-waymo" else 0)


def test_cross_attention_sees_its_own_samples_tokens_alone():
    grid, present = Grid.from_ijk([[0, 0, 0], [0, 0, 1], [5, 5, 5]], [0, 0, 2]), torch.tensor([[1, 1, 0]] * 3).bool()
    query, key, value = torch.randn(3, 2, 4), torch.randn(3, 3, 2, 4), torch.randn(3, 3, 2, 4)
    weights = (torch.einsum("nhc,nthc->nht", query, key[grid.batch, :2]) / 2).softmax(2)
    expected = torch.einsum("nht,nthc->nhc", weights, value[grid.batch, :2])
    torch.testing.assert_close(cross_attention(grid, query, key, value, present), expected)


def test_checkpointing_changes_no_weight_and_accumulation_few(mesh_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("voxcube.models.devices.HAS_BF16", False)
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)  # each micro-batch would draw other noise

    def weights(name, *changes):
        settings = [f"levels.0.vae.training.{change}" for change in changes]
        train(
            mesh_folder / "ball" / "0.glb",
            tmp_path / name,
            preset="tiny",
            steps=3,
            settings=["levels.0.vae.training.variants=1", *settings],
        )
        return load_model(tmp_path / name).levels[0].vae.lift.weight

    plain = weights("plain")
    assert torch.equal(weights("checkpointed", "checkpointing=true"), plain)
    torch.testing.assert_close(weights("accumulated", "micro_batch=2"), plain, atol=2e-3, rtol=0)


def test_the_papers_rate_falls_by_steps_to_a_floor():
    settings = TrainingConfig(batch_size=10, learning_rate=1e-4, decay="stepped")
    rates = [learning_rate(settings, Budget(steps_done=steps)) for steps in (4999, 5000, 10_000, 10**6)]
    assert rates == pytest.approx([1e-4, 7e-5, 4.9e-5, 1e-6])
