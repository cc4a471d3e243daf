"""Preparing a dataset that is killed, changed, shared or spread over a cluster."""

import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import trimesh
from distributed import LocalCluster

from voxcube.data.dataset import Dataset
from voxcube.data.prepare import prepare
from voxcube.io.files import write_together
from voxcube.io.locks import taking_turns

KILLED_AT_THE_FOURTH_WRITE = """
import itertools, os, sys
from voxcube.cli import main
writes = itertools.count(1)
os.fsync = lambda _: next(writes) == 4 and os._exit(9)
main(sys.argv[1:])
"""


def contents(folder):
    shapes = {
        path.name: {key: array.tobytes() for key, array in np.load(path).items()} for path in folder.rglob("*.npz")
    }
    return (folder / "dataset.json").read_bytes(), shapes


@pytest.fixture(scope="module")
def undisturbed(mesh_folder, tmp_path_factory):
    return contents(prepare([mesh_folder], tmp_path_factory.mktemp("dataset"), workers=1)[0].folder)


def test_a_killed_run_goes_on_and_cleans_up(mesh_folder, undisturbed, tmp_path):
    command = [sys.executable, "-c", KILLED_AT_THE_FOURTH_WRITE, "prepare", mesh_folder, "-o", tmp_path]
    assert subprocess.run(command).returncode == 9
    done = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    assert len(done) == 3 and len(list(tmp_path.rglob("*.partial"))) == 1
    prepare([mesh_folder], tmp_path)
    assert contents(tmp_path) == undisturbed and not list(tmp_path.rglob("*.partial"))
    assert all(path.stat().st_mtime_ns == written for path, written in done.items())


def test_a_dask_cluster_prepares_the_same_dataset(mesh_folder, undisturbed, tmp_path, run):
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        status, out, _ = run("prepare", mesh_folder, "-o", tmp_path, "--cluster", cluster.scheduler_address, "--json")
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert (status, json.loads(out)["shapes"]) == (0, 8) and contents(tmp_path) == undisturbed


def test_a_second_job_waits_its_turn(mesh_folder, undisturbed, tmp_path):
    second = threading.Thread(target=prepare, args=([mesh_folder], tmp_path))
    with taking_turns(tmp_path):
        second.start()
        second.join(0.5)
        assert second.is_alive() and not (tmp_path / "shapes").exists()
    second.join()
    assert contents(tmp_path) == undisturbed


def test_a_mesh_whose_buffer_or_material_changes_is_prepared_again(tmp_path):
    def export(extents, colour):
        for name, data in trimesh.exchange.gltf.export_gltf(trimesh.creation.box(extents).scene()).items():
            if not name.endswith(".gltf") or not (folder / name).exists():
                (folder / name).write_bytes(data)
        (folder / "Shared Paints.mtl").write_text(f"newmtl paint\nKd {colour}\n")
        dataset = prepare([folder], tmp_path / "dataset")[0]
        box, triangle = map(dataset.shape, dataset.entries)
        return box.extents.min(), triangle.materials.colours[triangle.materials.of_face[0]].tolist()

    (folder := tmp_path / "meshes").mkdir()
    (folder / "triangle.obj").write_text("mtllib shared paints.mtl\nusemtl paint\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert export([1, 1, 0.5], "1 0 0") == (0.5, [1, 0, 0])
    assert export([1, 1, 0.25], "0 0 1") == (0.25, [0, 0, 1])
    assert len(list((tmp_path / "dataset").rglob("*.npz"))) == 2


def test_each_entry_has_its_area(mesh_folder, tmp_path):
    areas = {entry.name: entry.area for entry in Dataset.open(prepare([mesh_folder], tmp_path)[0].folder).entries}
    assert areas["slab/0.glb"] == pytest.approx(2.8) and areas["ball/0.glb"] == pytest.approx(np.pi, rel=0.03)


def test_a_refusal_leaves_no_folder(tmp_path, refused):
    (tmp_path / "empty.glb").touch()
    assert "is empty" in refused("prepare", tmp_path / "empty.glb", "-o", tmp_path / "new" / "dataset")
    assert not (tmp_path / "new").exists()


def test_a_full_disk_keeps_the_dataset_as_it_was(mesh_folder, tmp_path, refused, files_of_at_most):
    folder, dataset = shutil.copytree(mesh_folder, tmp_path / "meshes"), tmp_path / "dataset"
    before = contents(prepare([folder], dataset)[0].folder)
    trimesh.creation.icosphere(3).export(folder / "ball" / "0.glb")
    with files_of_at_most(10_000):
        assert ".npz: File too large" in refused("prepare", folder, "-o", dataset)
    assert contents(dataset) == before and not list(dataset.rglob("*.partial"))


def test_files_written_together_change_together_or_not_at_all(tmp_path, files_of_at_most):
    write_together([(tmp_path / "a", b"old"), (tmp_path / "b", b"old")])
    with files_of_at_most(100), pytest.raises(OSError, match="too large"):
        write_together([(tmp_path / "a", b"new"), (tmp_path / "b", b"new" * 100)])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old", b"old"]
