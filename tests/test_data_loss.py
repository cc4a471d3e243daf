"""Preparing and writing neither discard existing work nor ignore input."""

import json
import os
import shutil
import stat
import sys

import numpy as np
import pytest
import trimesh

from voxcube import InputError
from voxcube.data.dataset import Dataset
from voxcube.data.prepare import prepare
from voxcube.io.files import replacing, write_together


@pytest.fixture
def meshes(mesh_folder, tmp_path):
    return shutil.copytree(mesh_folder, tmp_path / "meshes")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.mark.parametrize("case", ["other source", "deleted source", "omitted source", "older manifest"])
def test_prepare_preserves_the_shapes_of_another_source(meshes, tmp_path, refused, case):
    dataset = tmp_path / "dataset"
    prepare([meshes / "ball", *[meshes / "slab"] * (case == "omitted source")], dataset)
    if case == "deleted source":
        shutil.rmtree(meshes / "ball")
    if case == "older manifest":
        manifest = json.loads((dataset / "dataset.json").read_text())
        manifest = {key: manifest[key] for key in ("format", "version", "preset", "metres", "shapes")}
        (dataset / "dataset.json").write_text(json.dumps(manifest))
    before = read_files(dataset)
    assert "4 of them would be deleted" in refused("prepare", meshes / "slab", "-o", dataset)
    assert read_files(dataset) == before


def test_sources_can_be_added_moved_and_edited(meshes, tmp_path):
    dataset = tmp_path / "dataset"
    prepare([meshes / "ball"], dataset)
    assert len(prepare([meshes / "ball", meshes / "slab"], dataset)[0].entries) == 8
    meshes = meshes.rename(tmp_path / "renamed")
    assert len(prepare([meshes / "ball", meshes / "slab"], dataset)[0].entries) == 8
    (meshes / "ball" / "0.glb").unlink()
    assert len(prepare([meshes / "ball", meshes / "slab"], dataset)[0].entries) == 7


def test_reconstruct_writes_one_file_per_input(meshes, barely_trained, tmp_path, run):
    for name in ("ball/1.glb", "ball/2.glb", "ball/3.glb", "slab/1.glb", "slab/2.glb", "slab/3.glb"):
        (meshes / name).unlink()
    for name in ("a.stl", "a.stl.glb"):
        trimesh.creation.box().export(meshes / "slab" / name)
    prepare([meshes / "ball", meshes / "slab"], tmp_path / "dataset")
    assert run("reconstruct", tmp_path / "dataset", "--model", barely_trained, "-o", tmp_path / "output")[0] == 0
    names = {path.relative_to(tmp_path / "output").as_posix() for path in (tmp_path / "output").rglob("*.glb")}
    assert names == {"ball/0.glb", "slab/0.glb", "slab/a.stl.glb", "slab/a.stl-2.glb"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_overwriting_preserves_permissions(tmp_path, mode):
    path = tmp_path / "shape.glb"
    path.touch()
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as file:
        assert not os.fstat(file.fileno()).st_mode & 0o077 & ~mode
    write_together([(path, b"new")])
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")
    assert path.stat().st_mtime > 0


def test_unsupported_formats_are_reported(meshes, tmp_path, run, refused):
    names = ["a.e57", "b.FBX", "c.usdz", "d.blend", "e.step", "f.zip"]
    for name in [*names, "notes.txt", "texture.png"]:
        (meshes / "ball" / name).write_bytes(b"data")
    status, output, errors = run("prepare", meshes, "-o", tmp_path / "dataset", "--json")
    assert (status, json.loads(output)["skipped"]) == (0, len(names))
    assert all(name in errors for name in names)
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.e57").write_bytes(b"data")
    assert ".e57 format is not supported" in refused("prepare", tmp_path / "scans", "-o", tmp_path / "other")


def test_an_interrupted_prepare_is_reported_as_unfinished(mesh_folder, tmp_path, refused):
    prepare([mesh_folder], tmp_path / "dataset")
    (tmp_path / "dataset" / "dataset.json").unlink()  # it is written last
    for command in (["info"], ["train", "-o", tmp_path / "model"]):
        assert "`voxcube prepare` has not finished" in refused(*command, tmp_path / "dataset")


def create_street(width):
    house = trimesh.creation.box([10, 8, 6]).apply_translation([0, 0, 3])
    return trimesh.creation.box([width, width, 0.1]) + house


@pytest.mark.parametrize(("width", "scale"), [(128, 1000), (128, 100), (20, 1000), (20, 100)])
def test_a_scene_in_other_units_is_rejected(tmp_path, monkeypatch, width, scale):
    monkeypatch.setattr("voxcube.data.prepare.mesh_chunks", lambda *_: pytest.fail("the scene was divided"))
    create_street(width).apply_scale(scale).export(tmp_path / "street.ply")
    with pytest.raises(InputError, match="millimeters or centimeters"):
        prepare([tmp_path / "street.ply"], tmp_path / "dataset", "city")


def test_a_point_cloud_in_other_units_is_rejected(tmp_path):
    np.save(tmp_path / "street.npy", 1000 * trimesh.sample.sample_surface(create_street(20), 1000, seed=0)[0])
    with pytest.raises(InputError, match="millimeters or centimeters"):
        prepare([tmp_path / "street.npy"], tmp_path / "dataset", "city")


def test_a_large_scene_in_meters_is_accepted(tmp_path, monkeypatch):
    monkeypatch.setattr("voxcube.data.prepare._with_scans", lambda chunk, *_: chunk)
    create_street(1000).export(tmp_path / "street.ply")
    prepare([tmp_path / "street.ply"], tmp_path / "dataset", "city")
    assert len(Dataset.open(tmp_path / "dataset").entries) == 100
