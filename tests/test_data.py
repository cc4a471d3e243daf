"""Folders, their metadata, and preparing them."""

import json
import shutil

import numpy as np
import pytest
import trimesh

from voxcube import InputError
from voxcube.data.dataset import Dataset
from voxcube.data.examples import Examples
from voxcube.data.prepare import prepare
from voxcube.data.sources import find_sources
from voxcube.models.presets import small

CLEAN = 'file_name,label,caption,split\na/1.glb,chair,"a café chair, small",test\nb/2.glb,table,a table,train\n'


def described(folder, names, table=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if table is not None:
        (folder / "Metadata.CSV").write_bytes(table)
    return [(source.category, source.split, source.caption) for source in find_sources([folder])]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ";").replace("; small", ", small").encode(),
        CLEAN.replace(",", "\t").replace("\t small", ", small").encode(),
        ("My shapes,,,\n\n" + CLEAN.replace("\nb", "\n,,,\n\nb")).encode(),
        CLEAN.replace("file_name,label", "File Name, LABEL ")
        .replace(",test", ", Test")
        .replace(",table", ",Table ")
        .encode(),
        CLEAN.replace("a/1.glb", ".\\A\\1.GLB").replace("b/2.glb", "2").encode(),
        CLEAN.replace("a/1", "C:/shapes/a/1").encode(),
    ],
)
def test_metadata_as_people_save_it(tmp_path, table):
    expected = [("chair", "test", "a café chair, small"), ("table", "train", "a table")]
    assert described(tmp_path, ["a/1.glb", "b/2.glb"], table) == expected


@pytest.mark.parametrize("label", ["狸垒泪叉", "nudi 👩‍🔬 ✅", "стул"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, label):
    table = f"file_name,label\na.glb,{label}\nb.glb,{label}\n".encode()
    assert described(tmp_path, ["a.glb", "b.glb"], table)[0][0] == label


def test_more_rows_for_a_file_are_more_captions(tmp_path):
    described(tmp_path, ["a.glb"], b"file_name,caption\na.glb,\na.glb,a seat\na.glb,a stool\na.glb,a seat")
    (source,) = find_sources([tmp_path])
    assert (source.caption, source.paraphrases) == ("a seat", ("a stool",))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,label\na/1.glb,chair", "no header row"),
        ("file_name,split\na/1.glb,tset", "line 2: split 'tset'"),
        ("file_name,label\n1.glb,chair", "any of 2 files"),
        ("file_name,label\nc/9.glb,chair", "none of its rows"),
        ("file_name,split\na/1.glb,test\na/1.glb,train", "lines 2 and 3"),
        ("file_name,caption,split\na/1.glb,small, red,test", "more cells"),
    ],
)
def test_ambiguous_metadata_is_refused(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        described(tmp_path, ["a/1.glb", "b/1.glb"], table.encode())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Chair/x/1.OBJ", "Chair/._1.obj", "Chair/notes.txt", "top.stl"], [("chair", "train"), ("", "train")]),
        (["chair/test/1.off", "chair/train/2.off"], [("chair", "test"), ("chair", "train")]),
        (["test/chair/1.ply", "train/bed/2.ply"], [("chair", "test"), ("bed", "train")]),
        (["chair/1.glb", "train/2.glb"], [("chair", "train"), ("train", "train")]),
    ],
)
def test_subfolders_name_categories_and_splits(tmp_path, names, expected):
    assert [each[:2] for each in described(tmp_path, names)] == expected


def test_a_bad_mesh_is_named_and_skipped(mesh_folder, tmp_path, run):
    folder = shutil.copytree(mesh_folder, tmp_path / "meshes")
    (folder / "ball" / "cut.glb").write_bytes((folder / "ball" / "0.glb").read_bytes()[:300])
    status, out, error = run("prepare", folder, "-o", tmp_path / "data", "--json", "--workers", 2)
    assert status == 0 and "cut.glb" in error
    assert (json.loads(out)["categories"], json.loads(out)["skipped"]) == ({"ball": 4, "slab": 4}, 1)


def test_preparing_again_reads_only_what_changed(mesh_folder, tmp_path):
    folder, data = shutil.copytree(mesh_folder, tmp_path / "meshes"), tmp_path / "meshes" / "data"
    prepare([folder], data)
    before = {(path, path.stat().st_mtime_ns) for path in data.rglob("*.npz")}
    trimesh.creation.box().export(folder / "ball" / "0.glb")
    assert prepare([folder], data)[1] == []  # the dataset lies among the meshes, and is not taken for some
    after = {(path, path.stat().st_mtime_ns) for path in data.rglob("*.npz")}
    assert (len(after), len(after & before)) == (8, 7)
    dataset = Dataset.open(data)
    assert len(dataset.shape(dataset.entries[0]).faces) == 12


def test_examples_stay_in_their_box_and_repeat(mesh_folder, tmp_path):
    dataset, config = prepare([mesh_folder], tmp_path)[0], small()
    settings = config.levels[1].denoiser.training
    examples = Examples(dataset, dataset.entries, config, 1, "denoiser")
    for pick in examples.pick(np.random.default_rng(0), 40):
        coarse, fine = examples(pick).levels
        assert fine.ijk.min() >= 0 and fine.ijk.max() < 128 and np.ptp(coarse.ijk, axis=0).max() < settings.crop
        assert np.array_equal(fine.grid.coarsen().coarsen().ijk, coarse.ijk)
        assert np.array_equal(examples(pick).levels[1].ijk, fine.ijk)
