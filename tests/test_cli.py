"""The commands and the Python interface, as users call them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import Pipeline
from voxcube.models.level import grid_iou


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_bundled_model_gives_different_meshes_and_the_same_bytes_again(run, tmp_path):
    runs = []
    for _ in range(2):
        assert run("generate", "--category", "chair", "-n", 2, "--seed", 5, "-o", "chair.glb")[0] == 0
        runs.append([(tmp_path / f"chair-00{index}.glb").read_bytes() for index in range(2)])
    assert runs[0] == runs[1] and len(set(runs[0])) == 2
    mesh = trimesh.load_mesh("chair-000.glb")
    assert len(mesh.faces) > 5000 and 0.8 < mesh.extents.max() < 1.02


def test_the_bundled_vaes_reconstruct_a_shape_where_it_lay(run):
    torus = trimesh.creation.torus(3, 1).apply_translation([100, -50, 7])
    torus.export("torus.ply")
    result = json.loads(run("reconstruct", "torus.ply", "-o", "back.ply", "--json")[1])
    assert len(result["iou"]) == 3 and min(result["iou"]) > 0.85
    np.testing.assert_allclose(trimesh.load_mesh("back.ply").bounds, torus.bounds, atol=0.1)


def test_a_shape_depends_on_its_seed_and_index_alone(barely_trained):
    pipeline = Pipeline.from_pretrained(barely_trained)
    few, many = pipeline(count=2, seed=3), pipeline(count=3, seed=3)
    assert np.array_equal(few[1].levels[-1].ijk, many[1].levels[-1].ijk)
    named = pipeline(category=f" {few[0].category.upper()}", seed=3, resolution=16)[0]
    assert len(named.levels) == 1 and np.array_equal(named.levels[0].grid.ijk, few[0].levels[0].ijk)


def test_a_barely_trained_model_writes_every_format(barely_trained, run):
    for name in ("a.glb", "a.obj", "a.PLY", "a.stl", "a.npz", "new/a.png"):
        assert (
            run("generate", "--model", barely_trained, "--sampler", "ddim", "--steps", 2, "--seed", 1, "-o", name)[0]
            == 0
        )
    assert len({len(trimesh.load_mesh(name).faces) for name in ("a.glb", "a.obj", "a.PLY", "a.stl")}) == 1
    assert np.asarray(Image.open("new/a.png")).min() < 200
    with np.load("a.npz") as voxels:
        np.testing.assert_allclose(np.linalg.norm(voxels["normal"], axis=1), 1, atol=1e-5)


def test_an_asset_has_its_size_and_faces_and_stands_on_the_origin(run):
    options = "--category", "table", "--seed", 0, "--resolution", 128, "--size", 1.8, "--faces", 2000
    assert run("generate", *options, "-o", "a.glb")[0] == 0
    mesh = trimesh.load_mesh("a.glb")  # Y up
    assert 1800 < len(mesh.faces) <= 2000 and mesh.extents.max() == pytest.approx(1.8, abs=1e-5)
    np.testing.assert_allclose([*mesh.bounds.mean(0)[[0, 2]], mesh.bounds[0, 1]], 0, atol=1e-5)


def test_a_model_without_text_refuses_a_prompt(barely_trained, refused):
    assert "takes no prompt" in refused("generate", "a ball", "--model", barely_trained, "-o", "a.glb")


def test_many_pictures_make_one_sheet(barely_trained, run, tmp_path):
    assert run("generate", "--model", barely_trained, "-n", 5, "--steps", 1, "-o", "a.png")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"] and Image.open("a.png").size == (1152, 768)


def test_interpolation_leads_from_one_shape_to_another():
    pipeline = Pipeline.from_pretrained()
    ends = [pipeline(category=c, seed=s, resolution=32)[0].levels[0].grid for c, s in (("chair", 1), ("sofa", 2))]
    shapes = pipeline.interpolate(category="chair", seed=1, to_category="sofa", to_seed=2, count=4, resolution=32)
    grids = [shape.levels[0].grid for shape in shapes]
    first, last = ([float(grid_iou(grid, end)) for grid in grids] for end in ends)
    assert first[0] == last[-1] == 1 and max(first[1:] + last[:-1]) < 1
    assert first[1] > first[3] and last[2] > last[0]


def test_reconstructing_a_folder(barely_trained, mesh_folder, run, refused, tmp_path):
    result = json.loads(run("reconstruct", mesh_folder, "--model", barely_trained, "-o", "out", "--json")[1])
    assert result["shapes"] == len(list(tmp_path.glob("out/*/*.glb"))) == 8
    assert "one of the inputs" in refused("reconstruct", mesh_folder, "--model", barely_trained, "-o", mesh_folder)
    assert "no shape in the split" in refused("reconstruct", mesh_folder, "--split", "test")


def test_convert_leaves_a_shape_where_it_lay(run):
    box = trimesh.creation.box([4, 2, 1]).apply_translation([-30, 5, 8])
    box.export("box.glb")
    assert run("convert", "box.glb", "box.npz", "--resolution", 40)[0] == 0
    info = json.loads(run("info", "box.npz", "--json")[1])
    assert info["voxel_size"] == pytest.approx(0.1) and info["extents"] == pytest.approx([4, 1, 2])
    for arguments in (["box.npz", "back.obj"], ["box.glb", "back.obj", "--voxel-size", 0.25]):
        assert run("convert", *arguments)[0] == 0
        back = trimesh.load_mesh("back.obj")
        assert len(back.faces) > 100
        np.testing.assert_allclose(back.bounds, box.bounds, atol=1e-3)


def test_info_on_a_model_a_preset_and_a_folder(barely_trained, mesh_folder, run):
    levels = json.loads(run("info", barely_trained, "--json")[1])["levels"]
    vae = Pipeline.from_pretrained(barely_trained).model.levels[0].vae
    assert levels[0]["vae_parameters"] == sum(parameter.numel() for parameter in vae.parameters())
    assert [level["resolution"] for level in json.loads(run("info", "large", "--json")[1])["levels"]] == [32, 128, 512]
    assert "categories: ball 4, slab 4" in run("info", mesh_folder)[1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("prepare empty -o data", "empty: holds no meshes"),
        ("train empty -o model --minutes 1", "empty: holds no meshes"),
        ("train missing -o model", "missing: no such"),
        ("train empty -o model --minutes 1 --steps 1", "not both"),
        ("train empty -o model --preset tinny", "Did you mean 'tiny'"),
        ("train good.obj -o model --level 7", "level 7 is not one"),
        ("train good.obj -o model --network denoiser", "name the network vae too"),
        ("train good.obj -o model --minutes inf", "minutes must be"),
        ("train good.obj -o model --set levels.0.denoiser.transformer_blocks=100000000", "less than or equal to 256"),
        ("prepare good.obj -o data --workers 1000000", "--workers"),
        ("generate -o out.glb --resolution 1000000", "not a level"),
        ("convert blank.obj out.npz", "blank.obj: has no"),
        ("convert nan.obj out.npz", "nan.obj: has vertices that are NaN"),
        ("convert dot.obj out.npz", "dot.obj: its faces have no area"),
        ("convert pointer.glb out.npz", "Git LFS"),
        ("convert good.obj out.xyz", "out.xyz: unknown suffix"),
        ("convert good.obj good.obj", "is the input"),
        ("convert good.obj good.obj/out.ply", "is not a folder"),
        ("convert good.obj out.npz --resolution 1000000", "limit"),
        ("convert good.obj out.npz --voxel-size nan", "above 0"),
        ("generate -o out.glb --category chiar", "Did you mean 'chair'"),
        ("generate -o out.glb -n 0", "count must be"),
        ("generate -o out.glb --resolution 100", "not a level"),
        ("generate -o out.glb --model empty", "empty: not a model"),
        ("generate -o out.glb --device abacus", "not available"),
        ("generate -o out.gbl", "unknown suffix"),
        ("generate --seed many -o out.glb", "--seed"),
        ("generate", "--output"),
        ("generate -o out.npz --faces 100", "holds voxels"),
        ("generate -o out.glb --faces 0", "faces must be"),
        ("generate -o out.glb --size -1", "size must be"),
        ("generate -o out.glb --to-seed 3", "give -n"),
        ("generate -o out.png -n 5000", "contact sheet"),
        ("train empty -o model --from nothing", "nothing: not a model"),
        ("evaluate empty empty", "holds no meshes"),
        ("evaluate good.obj good.obj --metric cdd", "Did you mean 'cd'"),
        ("evaluate good.obj good.obj --picture a.png", "needs --training"),
        ("info nothing", "nothing: no such"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(refused, tmp_path, command, cause):
    (tmp_path / "empty").mkdir()
    triangle = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
    files = {"good.obj": triangle, "blank.obj": "# no geometry\n", "nan.obj": triangle.replace("v 1", "v nan")}
    files |= {"dot.obj": triangle.replace("1 0", "0 0"), "pointer.glb": "version https://git-lfs.github.com/spec/v1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cause in refused(*command.split())
    assert {path.name for path in tmp_path.iterdir()} == {"empty", *files}


def test_an_output_never_replaces_the_texture_or_the_materials_of_its_input(tmp_path, refused):
    (tmp_path / "low.obj").write_text("mtllib chair.mtl\nusemtl wood\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (tmp_path / "chair.mtl").write_text("newmtl wood\nmap_Kd -s 1 1 1 Chair.PNG\n")
    (tmp_path / "chair.png").write_text("wood")
    assert "chair.png: is part of the input low.obj" in refused("convert", "low.obj", "chair.png")
    assert "chair.mtl: is part of the input low.obj" in refused("convert", "low.obj", "chair.obj")


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["--help"], "numpy"), (["convert", "box.glb", "box.npz"], "torch")]
)
def test_commands_import_no_more_than_they_need(arguments, unwanted):
    trimesh.creation.box().export("box.glb")
    code = f"import sys, voxcube.cli; assert voxcube.cli.main({arguments}) == 0; assert {unwanted!r} not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
