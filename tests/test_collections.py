"""Public data sets' layouts, point clouds and dense grids."""

import gzip
import json
import shutil

import numpy as np
import pytest
import trimesh

from voxcube import InputError, io
from voxcube.data.prepare import prepare
from voxcube.data.sources import find_sources

CHAIR, BAG = "03001627", "02773838"
IDS = ["a1", "b2", "c3", "d4", "e5"]
FACING_X = trimesh.creation.cone(0.3, 1).apply_transform(trimesh.geometry.align_vectors([0, 0, 1], [1, 0, 0]))
FACING_MINUS_Z = trimesh.creation.cone(0.3, 1).apply_scale([1, -1, -1])


def put(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    content.export(path) if hasattr(content, "export") else path.write_bytes(content)


def described(sources):
    return [(source.category, source.split) for source in sources]


def tip(dataset):
    """The end of a cone that is farthest from its middle."""
    points = dataset.shape(dataset.entries[0]).sample(2000, np.random.default_rng(0))
    return np.rint(2 * points[np.linalg.norm(points - points.mean(0), axis=1).argmax()]).tolist()


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("name", "mesh"), [("model.obj", FACING_X), ("models/model_normalized.obj", FACING_MINUS_Z)])
def test_both_versions_of_shapenet_come_out_facing_one_way(tmp_path, name, mesh, zipped):
    root = tmp_path / "ShapeNetCore"
    for model in IDS:
        put(root / CHAIR / model / name, mesh)
        put(root / CHAIR / model / "models" / "model_normalized.solid.binvox")
    put(root / CHAIR / "f6" / name, b"# no geometry\n")
    put(root / "taxonomy.json", json.dumps([{"synsetId": BAG, "name": "bag,traveling bag"}]).encode())
    for model in IDS[:2]:
        put(root / BAG / model / name, mesh)
    for synset in (CHAIR, BAG) if zipped else ():
        shutil.make_archive(root / synset, "zip", root, synset)
        shutil.rmtree(root / synset)
    dataset, skipped = prepare([root], tmp_path / "data")
    expected = [("bag", "train"), ("bag", "test"), *[("chair", "train")] * 4, ("chair", "test")]
    assert described(dataset.entries) == expected and len(skipped) == 1
    assert tip(dataset) == [0, 1, 0]


def test_pointflow_is_a_data_set_and_a_split(tmp_path):
    cloud = trimesh.sample.sample_surface(FACING_MINUS_Z, 3000, seed=0)[0]
    for model, split in zip(IDS, ("test", "train", "val"), strict=False):
        put(path := tmp_path / "PC15k" / CHAIR / split / f"{model}.npy")
        np.save(path, cloud)
    dataset = prepare([tmp_path / "PC15k" / CHAIR], tmp_path / "data")[0]
    expected = [("chair", "test"), ("chair", "train"), ("chair", "val")]
    assert described(dataset.entries) == expected and tip(dataset) == [0, 1, 0]
    for model in IDS:
        put(tmp_path / "v1" / CHAIR / model / "model.obj")
    assert described(find_sources([tmp_path / "v1"], splits=tmp_path / "PC15k")) == expected


def test_the_3d_r2n2_split_by_its_rule_and_by_lists(tmp_path):
    for model in IDS:
        put(tmp_path / "v1" / CHAIR / model / "model.obj")
    for model in IDS[1:4]:
        put(tmp_path / "ShapeNetRendering" / CHAIR / model / "rendering" / "00.png")
    sources = find_sources([tmp_path / "v1"], splits=tmp_path / "ShapeNetRendering")
    assert [(s.uid, s.split) for s in sources] == [("b2", "train"), ("c3", "train"), ("d4", "test")]
    put(tmp_path / "v1" / CHAIR / "val.lst", b"a1\r\n\r\ne5")
    assert [(s.uid, s.split) for s in find_sources([tmp_path / "v1"])] == [("a1", "val"), ("e5", "val")]


@pytest.mark.parametrize("given", [".", "hf-objaverse-v1", "hf-objaverse-v1/glbs"])
def test_objaverse_with_lvis_and_cap3d(tmp_path, given):
    root = tmp_path / "hf-objaverse-v1"
    for name in ("000-000/aa", "000-023/bb"):
        put(root / "glbs" / f"{name}.glb")
    put(root / "lvis-annotations.json.gz", gzip.compress(json.dumps({"Teddy_bear": ["bb", "absent"]}).encode()))
    put(tmp_path / "Cap3D_automated_Objaverse_full.csv", b'aa,"a red, ""old"" car"\nzz,other\nbb,a bear, brown\n')
    found = [(source.category, source.caption) for source in find_sources([tmp_path / given])]
    assert found == [("", 'a red, "old" car'), ("teddy_bear", "a bear, brown")]


@pytest.mark.parametrize("table", ["uid;caption\r\n\r\nA;a café, small\r\n", "My captions\na.glb\ta café, small\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_captions_as_people_save_them(tmp_path, table, encoding):
    put(tmp_path / "a.glb")
    put(tmp_path / "text.csv", table.encode(encoding))
    assert find_sources([tmp_path], tmp_path / "text.csv")[0].caption == "a café, small"


def test_a_cloud_becomes_a_surface_that_faces_outwards(tmp_path):
    points = np.random.default_rng(0).normal(size=(4000, 3))
    np.save(tmp_path / "ball.npy", points / np.linalg.norm(points, axis=1, keepdims=True))
    mesh = io.read_mesh(tmp_path / "ball.npy")
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert (surface.face_normals * surface.triangles_center).sum(1).min() > 0.95


@pytest.mark.parametrize("kind", ["occupancy", "distance"])
def test_dense_grids(tmp_path, kind):
    distance = np.linalg.norm(np.indices((24, 24, 30)).T + 0.5 - [12, 12, 15], axis=-1).T - 9
    np.save(tmp_path / "ball.npy", distance if kind == "distance" else distance < 0)
    for up, centre in (("z", [12, 12, 15]), ("y", [12, -15, 12])):
        mesh = io.read_mesh(tmp_path / "ball.npy", up)
        surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        assert surface.volume == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.03)
        np.testing.assert_allclose(surface.center_mass, centre, atol=0.01)


def test_binvox_agrees_with_trimesh(tmp_path):
    filled = np.random.default_rng(0).random((6, 6, 6)) < 0.3
    put(tmp_path / "a.binvox", trimesh.exchange.binvox.export_binvox(trimesh.voxel.VoxelGrid(filled)))
    assert sorted(io.read(tmp_path / "a.binvox", "z").ijk.tolist()) == np.argwhere(filled).tolist()


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((8, 8, 8)), "no voxels"), (np.ones(50), "neither"), (np.ones((4, 50, 3)), "4 clouds"), ([{}], "pickle")],
)
def test_other_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        io.read(tmp_path / "a.npy")
