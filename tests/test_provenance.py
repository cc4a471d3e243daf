"""A second `train` into an existing run either resumes it or names the difference."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import trimesh

from voxcube.data.prepare import prepare
from voxcube.models.folder import load_model, read_config
from voxcube.training import monitor, train


@pytest.fixture(autouse=True)
def skip_validation(monkeypatch):
    monkeypatch.setattr(monitor.Monitor, "validate", lambda self: None)


@pytest.fixture
def model(barely_trained, tmp_path):
    return shutil.copytree(barely_trained, tmp_path / "model")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (["--set", "levels.1.vae.dilate=true"], "levels.1.vae.dilate was false and is now true"),
        (["--set", "levels.0.denoiser.shift=1", "--steps", 3], "levels.0.denoiser.shift was 2.0 and is now 1.0"),
        (["--set", "attributes.normal.weight=2"], "attributes.normal.weight was 1.0"),
        (["--set", "levels.0.vae.training.learning_rate=0.1"], "vae-16 has no budget left"),
        (["--seed", 1], "--seed was 0 and is now 1"),
        (["--from", Path(__file__).parent / "stored" / "3" / "model"], "not from the --from model"),
        (["--up", "z"], "the training data has other shapes"),
    ],
)
def test_other_options_are_rejected(mesh_folder, model, refused, options, difference):
    before = read_files(model)
    assert difference in refused("train", mesh_folder, "-o", model, "--steps", 2, *options)
    assert read_files(model) == before


@pytest.mark.parametrize("aspect", ["shapes", "splits", "categories", "captions"])
def test_other_data_is_rejected(mesh_folder, model, tmp_path, refused, aspect):
    meshes = shutil.copytree(mesh_folder, tmp_path / "meshes")
    rows = {
        "splits": "split\nball/0.glb,test",
        "categories": "label\nball/0.glb,slab",
        "captions": "text\nball/0.glb,a",
    }
    if aspect == "shapes":
        trimesh.creation.box().export(meshes / "ball" / "0.glb")
    else:
        (meshes / "metadata.csv").write_text(f"file_name,{rows[aspect]}")
    prepare([meshes], tmp_path / "dataset")
    assert f"other {aspect}" in refused("train", tmp_path / "dataset", "-o", model, "--steps", 2)


@pytest.mark.parametrize("has_provenance", [True, False])
def test_a_copy_of_the_data_resumes_the_run(mesh_folder, model, tmp_path, has_provenance, refused):
    if not has_provenance:  # as earlier releases stored it
        (model / "training" / "provenance.json").unlink(missing_ok=True)
        manifest_path = model / "training" / "dataset" / "dataset.json"
        manifest = json.loads(manifest_path.read_text())
        manifest_path.write_text(
            json.dumps({key: manifest[key] for key in manifest.keys() - {"sources", "shape_digest"}})
        )
        assert "other" in refused("train", mesh_folder, "-o", model, "--steps", 2, "--up", "z")
    meshes = shutil.copytree(mesh_folder, tmp_path / "meshes")
    settings = ["levels.0.denoiser.sampling.steps=3", "levels.0.vae.training.learning_rate=0.001"]
    assert train(meshes, model, steps=3, settings=settings)["start_step"] == 8
    assert read_config(model).levels[0].denoiser.sampling.steps == 3


def test_a_resumed_run_uses_its_recorded_seed(mesh_folder, tmp_path):
    train(mesh_folder, tmp_path / "expected", preset="tiny", steps=1, seed=5)
    train(mesh_folder, tmp_path / "resumed", preset="tiny", steps=1, seed=5, level=16)
    train(mesh_folder, tmp_path / "resumed", steps=1)
    resumed, expected = (load_model(tmp_path / name).state_dict() for name in ("resumed", "expected"))
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)


def test_every_level_of_a_fine_tuning_run_needs_the_base_model(mesh_folder, model, tmp_path, refused):
    train(mesh_folder, tmp_path / "tuned", preset="tiny", start=model, steps=1, level=16)
    assert "vae-32 has yet to load" in refused("train", mesh_folder, "-o", tmp_path / "tuned", "--steps", 1)
    assert train(mesh_folder, tmp_path / "tuned", start=model, steps=1)["start_step"] == 2
