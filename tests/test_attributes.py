"""Colours, classes and a user's own attributes: from files, through voxels and networks, to files."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import InputError, Pipeline, io
from voxcube.geometry.voxelize import voxelize
from voxcube.training import train

RED, BLUE = (255, 0, 0), (0, 0, 255)
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"


def red_above_blue():
    return Image.fromarray(np.uint8([[RED] * 8] * 4 + [[BLUE] * 8] * 4))


def load_vertex_colours(path):
    """Return vertices and their colours as bytes. trimesh stores those of a mesh with a material separately."""
    (mesh,) = trimesh.load_scene(path).geometry.values()
    if path.suffix == ".glb":
        return mesh.vertices, np.rint(255 * mesh.visual.vertex_attributes["color"])
    return mesh.vertices, mesh.visual.vertex_colors[:, :3]


def colours_by_height(path):
    """The voxels' colours in the lower and in the upper half of a square."""
    voxels = voxelize(io.read(path, "z"), 1 / 8)
    colours = np.rint(255 * voxels.attributes["colour"])
    return [{*map(tuple, colours[voxels.ijk[:, 1] // 4 == half].tolist())} for half in (0, 1)]


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_a_texture_written_by_trimesh_is_the_right_way_up(tmp_path, suffix):
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=red_above_blue())
    visual = trimesh.visual.TextureVisuals(corners[:, :2], material)
    trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], visual=visual).export(tmp_path / f"a{suffix}")
    assert colours_by_height(tmp_path / f"a{suffix}") == [{BLUE}, {RED}]


@pytest.mark.parametrize("written", ["..\\Images\\My Wood.PNG", "-s 1 1 1 -clamp on ../images/my wood.png"])
def test_an_objs_texture_is_found_however_it_is_spelt(tmp_path, written):
    for folder in ("images", "models"):
        (tmp_path / folder).mkdir()
    red_above_blue().save(tmp_path / "images" / "my wood.png")
    (tmp_path / "models" / "a.mtl").write_text(f"newmtl m\nmap_Kd {written}\nKd 0.5 0.5 0.5\n")
    (tmp_path / "models" / "a.obj").write_text(f"mtllib A.MTL\n{SQUARE}usemtl m\nf 1/-4/1 2/-3/1 3/-2/1 4/-1/1\n")
    (tmp_path / "link.obj").symlink_to(tmp_path / "models" / "a.obj")
    assert all(colours_by_height(tmp_path / name) == [{BLUE}, {RED}] for name in ("models/a.obj", "link.obj"))


def test_a_texture_that_is_missing_or_far_away_leaves_the_materials_colour(tmp_path):
    red_above_blue().save(tmp_path / "private.png")
    (folder := tmp_path / "a" / "b").mkdir(parents=True)
    (folder / "a.obj").write_text(f"mtllib a.mtl\n{SQUARE}usemtl m\nf 1/1 2/2 3/3 4/4\n")
    for name in ("absent.png", "../../private.png", tmp_path / "private.png"):
        (folder / "a.mtl").write_text(f"newmtl m\nKd 0 1 0\nmap_Kd {name}\n")
        assert colours_by_height(folder / "a.obj") == [{(0, 255, 0)}] * 2


def test_gltf_colours_are_linear(tmp_path):
    box = trimesh.creation.box()
    box.visual = trimesh.visual.TextureVisuals(
        material=trimesh.visual.material.PBRMaterial(baseColorFactor=[55, 0, 255, 255])
    )
    box.export(tmp_path / "a.glb")
    for name, expected in (("b.ply", [128, 0, 255]), ("b.glb", [55, 0, 255])):
        io.write(io.read(tmp_path / "a.glb"), tmp_path / name)
        assert (load_vertex_colours(tmp_path / name)[1] == expected).all()


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".ply"])
def test_vertex_colours_pass_through_voxels(tmp_path, run, suffix):
    ball = trimesh.creation.icosphere(3)
    ball.visual.vertex_colors = np.uint8(128 + 127 * ball.vertices)
    ball.export(tmp_path / f"a{suffix}")
    assert run("convert", tmp_path / f"a{suffix}", tmp_path / "a.npz", "--resolution", 32)[0] == 0
    assert run("convert", tmp_path / "a.npz", tmp_path / f"b{suffix}")[0] == 0
    vertices, colours = load_vertex_colours(tmp_path / f"b{suffix}")
    assert abs(colours - (128 + 127 * vertices)).mean() < 1.5


@pytest.mark.parametrize("suffix", [".glb", ".ply"])
def test_other_attributes_come_back_from_a_mesh_file(tmp_path, as_mesh, suffix):
    mesh = as_mesh(trimesh.creation.box())
    mesh.attributes.update(semantic=np.arange(8, dtype=np.int32), flow=np.float32(mesh.vertices[:, :2]))
    io.write(mesh, tmp_path / f"a{suffix}")
    back = io.read(tmp_path / f"a{suffix}")
    assert back.attributes.keys() - {"colour"} == {"semantic", "flow"}  # a GLB shows the classes
    for name, values in mesh.attributes.items():
        np.testing.assert_array_equal(back.attributes[name][back.faces], values[mesh.faces])


def test_colours_and_classes_are_learned_without_being_asked_for(tmp_path, as_mesh):
    ball = voxelize(as_mesh(trimesh.creation.icosphere(2)), 1 / 8)
    upper, folder = ball.centres[:, 2] > 0, tmp_path / "balls"
    folder.mkdir()
    for index, classes in enumerate((["floor", "roof"], ["roof", "floor"])):  # the same names, numbered differently
        arrays = {"semantic": upper ^ index, "classes": classes, "colour": np.uint8([BLUE, RED])[upper * 1]}
        np.savez(folder / f"{index}.npz", ijk=ball.ijk, voxel_size=1, origin=[0, 0, 0], **ball.attributes, **arrays)
    train(folder, tmp_path / "model", preset="tiny", steps=100, settings=["levels.0.denoiser.training.batch_size=8"])
    (shape,) = Pipeline.from_pretrained(tmp_path / "model")(seed=0)
    level, mesh = shape.levels[-1], shape.mesh()
    assert (
        np.mean((np.array(level.classes)[level.attributes["semantic"]] == "roof") == (level.centres[:, 2] > 0)) > 0.85
    )
    red, _, blue = mesh.visual.vertex_colors[:, :3].T
    assert np.mean((red > blue) == (mesh.vertices[:, 2] > 0)) > 0.85


def test_the_manuals_own_attribute(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs" / "attributes.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page.partition("## Your own")[2], re.DOTALL))
    exec(blocks["python"], {})
    Path("wear.toml").write_text(blocks["toml"])
    for line in blocks["sh"].splitlines():
        assert run(*shlex.split(line)[1:])[0] == 0
    voxels = io.read(Path("pebble.npz"))
    assert np.corrcoef(voxels.attributes["wear"], voxels.centres[:, 2])[0, 1] > 0.8
    assert 10 < voxels.attributes["wear"].max() <= 20


def test_an_attribute_that_the_shapes_lack_is_named(mesh_folder, tmp_path):
    with pytest.raises(InputError, match=r"ball/0\.glb: has no attribute 'wear'"):
        train(mesh_folder, tmp_path, preset="tiny", settings=['levels.0.attributes=["wear"]'])
