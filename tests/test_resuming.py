"""Training that is stopped, runs out of disk or shares its folder loses nothing."""

import json
import shutil
import signal

import pytest
import torch

from voxcube import InputError
from voxcube.models.folder import load_model
from voxcube.training import monitor, structure, train


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(monitor.Monitor, "validate", lambda self: None)


@pytest.fixture
def during(monkeypatch):
    """Does something once, as a network's step ends."""
    plans, ending = {}, monitor.Monitor.on_train_batch_end

    def interfering(self, *arguments):
        plans.pop((self.task.name, self.task.budget.steps_done + 1), lambda: None)()
        ending(self, *arguments)

    monkeypatch.setattr(monitor.Monitor, "on_train_batch_end", interfering)
    yield lambda name, step, action: plans.update({(name, step): action})
    assert not plans


def assert_same_weights(first, second):
    a, b = load_model(first).state_dict(), load_model(second).state_dict()
    torch.testing.assert_close(a, b, atol=0, rtol=0)


def crash(*_):
    raise MemoryError


def test_a_run_that_is_stopped_in_every_way_ends_with_the_same_weights(
    mesh_folder, tmp_path, monkeypatch, during, run, refused
):
    command = "train", mesh_folder, "--preset", "tiny", "--set", "levels.1.vae.hardening_noise=0.3", "--steps", 8
    cut = *command, "-o", tmp_path / "cut"
    assert run(*command, "-o", tmp_path / "whole")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "SECONDS_A_CHECKPOINT", 0)
        patch.setattr(structure.VaeTask, "finish", crash)  # between the last step and its checkpoint
        assert run(*cut)[0] == 2
    assert "has not finished" in refused("generate", "--model", tmp_path / "cut", "-o", tmp_path / "a.glb")
    during("denoiser-16", 3, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run(*cut)
    for name, step in (("vae-32", 7), ("denoiser-32", 2)):
        during(name, step, lambda: signal.raise_signal(signal.SIGINT))
        status, _, error = run(*cut)
        assert status == 130 and f"Stopped after step {step} of {name}" in error
    (left := tmp_path / "cut" / "training" / f".denoiser-32.safetensors.{'0' * 16}.partial").touch()
    assert json.loads(run(*cut, "--json")[1])["start_step"] == 26 and not left.exists()
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")


def test_levels_train_side_by_side_but_no_network_twice(mesh_folder, barely_trained, tmp_path, during):
    def others():
        train(mesh_folder, tmp_path, steps=2, level=16)
        for options in ({}, {"level": 32}, {"networks": ["vae"]}):
            with pytest.raises(InputError, match="another job is training vae-32"):
                train(mesh_folder, tmp_path, steps=2, **options)

    during("vae-32", 1, others)
    train(mesh_folder, tmp_path, preset="tiny", steps=2, level=32)
    assert train(mesh_folder, tmp_path, steps=2)["start_step"] == 8
    assert_same_weights(tmp_path, barely_trained)


def test_networks_share_a_finished_vae_and_keep_it_from_moving(mesh_folder, tmp_path, during):
    def job(*networks, steps=1):
        settings = ["levels.0.refiner={}"]
        return train(mesh_folder, tmp_path, preset="tiny", settings=settings, steps=steps, level=16, networks=networks)

    def others():
        assert job("vae", "refiner")["networks"]["refiner-16"]["steps"] == 1
        with pytest.raises(InputError, match="another job is training denoiser-16"):
            job("vae", steps=2)

    job("vae")
    during("denoiser-16", 1, others)
    job("vae", "denoiser")


def test_a_full_disk_leaves_the_finished_model(mesh_folder, barely_trained, tmp_path, run, files_of_at_most):
    model = shutil.copytree(barely_trained, tmp_path / "model")
    with files_of_at_most(100_000):
        status, _, error = run("train", mesh_folder, "-o", model, "--steps", 3)
    assert status == 2 and error.endswith("vae-16.safetensors: File too large\n")
    assert not list(model.rglob("*.partial"))
    assert_same_weights(model, barely_trained)


def test_a_model_is_not_overwritten_by_another(mesh_folder, barely_trained, tmp_path, refused):
    assert "other meshes" in refused("train", mesh_folder / "ball", "-o", barely_trained, "--steps", 3)
    assert "the list of levels" in refused("train", mesh_folder, "-o", barely_trained, "--preset", "small")
    wider = "--set", "levels.0.vae.latent_channels=5"
    assert "latent_channels was 4 and is now 5" in refused(
        "train", mesh_folder, "-o", barely_trained, "--steps", 3, *wider
    )
    shutil.copy(barely_trained / "config.json", tmp_path)
    assert "no run to carry on" in refused("train", mesh_folder, "-o", tmp_path, "--steps", 1)
    assert not (tmp_path / "training").exists()
    tidied = shutil.copytree(barely_trained, tmp_path / "tidied", ignore=shutil.ignore_patterns("vae-*"))
    assert "vae-16.safetensors: is missing" in refused("train", mesh_folder, "-o", tidied, "--steps", 1)
