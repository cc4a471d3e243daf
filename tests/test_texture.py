import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import trimesh
from painters import TruePainter, blotched, psnr, psnr_from_new_views, render, saved_pipeline
from test_mesh_files import VALIDATE

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.classes import SCENE_COLOURS
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import draw
from voxcube.geometry.voxelize import voxelize
from voxcube.pipeline import Shape
from voxcube.texture import baked, load_image_model, painted
from voxcube.texture.atlas import Atlas
from voxcube.texture.canvas import Canvas
from voxcube.texture.views import RING, Camera, View

RED, BLUE = np.float32([1, 0, 0]), np.float32([0, 0, 1])


def waves(points):
    return (0.5 + 0.45 * np.sin(points @ [[9, 2, 1], [1, 11, 3], [4, 2, 13]])).astype(np.float32)


def at_centres(mesh):
    centres = mesh.vertices[mesh.faces].mean(1)
    return centres, mesh.attributes_at(np.arange(len(centres)), centres)["colour"]


def test_depth_is_that_of_a_sphere(as_mesh):
    view = View.of(as_mesh(trimesh.creation.icosphere(4)), Camera(20, 40, ""), 101)
    y, x = np.mgrid[-50:51, -50:51]
    radius = 0.9 * 99 / 2
    inside = np.hypot(x, y) < 0.9 * radius
    np.testing.assert_allclose(view.heights[inside] - 50, (radius**2 - x**2 - y**2)[inside] ** 0.5, atol=0.2)
    assert view.depth()[50, 50] == pytest.approx(1, abs=0.01)
    assert not view.depth()[np.hypot(x, y) > radius + 0.1].any()


def test_the_front_view_is_upright_and_not_mirrored(as_mesh):
    box = as_mesh(trimesh.creation.box())
    box = replace(box, attributes={"colour": np.float32(box.vertices + 0.5)})
    image = render(box, View.of(box, RING[0]._replace(elevation=0), 64))
    np.testing.assert_allclose(image[5, 58], [1, 0, 1], atol=0.05)  # +X, -Y and +Z at the top right


def test_true_renders_give_the_texture_back(as_mesh):
    parts = [trimesh.creation.torus(1, 0.3), trimesh.creation.box([0.5, 0.5, 2])]
    original = blotched(as_mesh(trimesh.util.concatenate(parts)))  # the ring alone cannot see all of the box
    result = painted(original, "anything", TruePainter(original), side=1024)
    assert min(psnr_from_new_views(original, result)) > 30
    pictures = [np.asarray(draw(each, 128)) / 255 for each in (original, result)]  # by another rasteriser
    assert psnr(*(each[pictures[0].min(2) < 1] for each in pictures)) > 30


@pytest.mark.parametrize("gap", [0.3, 0.001])  # the second is a tenth of a pixel
def test_nothing_is_painted_through_an_occluder(as_mesh, gap):
    wall = trimesh.Trimesh([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]], [[0, 1, 2], [0, 2, 3]])
    plate = wall.copy().apply_scale(0.5).apply_translation([0, -gap, 0])
    for _ in range(7):
        plate = plate.subdivide()
    mesh = as_mesh(trimesh.util.concatenate([wall, plate]))
    mesh = replace(mesh, attributes={"colour": np.where(mesh.vertices[:, 1:2] < 0, RED, BLUE)})
    canvas, view = Canvas(Atlas.of(mesh, 256)), View.of(mesh, Camera(0, 0, ""), 128)
    canvas.paint(view, render(mesh, view))
    reach, on_wall = np.abs(canvas.atlas.blended(mesh.vertices)[:, ::2]).max(1), canvas.atlas.faces < 2
    hidden = on_wall & (reach < 0.4999)
    assert hidden.sum() > 1000
    assert not canvas.quality[hidden].any()
    assert canvas.quality[~on_wall & (reach < 0.48) | on_wall & (reach > 0.52) & (reach < 0.98)].all()
    if gap > 0.1:
        np.testing.assert_allclose(canvas.filled()[on_wall] - BLUE, 0, atol=1e-5)


def test_later_views_keep_earlier_paint_and_the_unseen_is_filled(as_mesh):
    mesh = as_mesh(trimesh.creation.icosphere(3) + trimesh.creation.icosphere(1, 0.5))

    class Painter(TruePainter):
        def __call__(self, *arguments):
            self.calls.append(arguments[1:4])
            return np.broadcast_to(RED if len(self.calls) == 1 else BLUE, (64, 64, 3))

    centres, colours = at_centres(painted(mesh, "a ball", painter := Painter(None, 64), side=256))
    (first, _, all_free), (_, image, freedom) = painter.calls[:2]
    np.testing.assert_array_equal(all_free, first.faces >= 0)
    assert (freedom[32, 12], freedom[32, 57]) == (0, 1)
    np.testing.assert_array_equal(image[32, 12], RED)
    facing = centres @ RING[0].axes[:, 2]
    assert (colours[facing > 0.97] == RED).all()
    assert (colours[facing < -0.6] == BLUE).all()
    assert colours[:, 1].max() == 0  # no grey is left, even on the inner ball


def awkward_meshes():
    random = np.random.default_rng(0)
    turn = np.linspace(0, 6 * np.pi, 200).repeat(2)
    radius = np.tile([0.5, 1], 200)
    ramp = np.stack([radius * np.cos(turn), radius * np.sin(turn), turn / 30], 1)
    yield Mesh(ramp, np.arange(398)[:, None] + [0, 1, 2])  # it overlaps itself, and its winding alternates
    ball = trimesh.creation.icosphere(4)
    yield Mesh(ball.vertices + random.normal(0, 0.02, ball.vertices.shape), np.concatenate([ball.faces, [[0, 0, 1]]]))
    yield Mesh(random.random((300, 1, 3)).repeat(3, 1).reshape(-1, 3) + random.random((900, 3)) / 9, np.arange(900))
    yield Mesh(np.eye(3), np.arange(3))
    pole = trimesh.creation.cylinder(0.002, 2)
    yield Mesh(pole.vertices, pole.faces)
    box = trimesh.creation.box()  # with a face of no area along each edge, as where polygons were cut into triangles
    slivers = np.column_stack([box.edges, 8 + np.arange(36)])
    yield Mesh(np.concatenate([box.vertices, box.vertices[box.edges].mean(1)]), np.concatenate([slivers, box.faces]))


@pytest.mark.parametrize("mesh", list(awkward_meshes()), ids=["ramp", "noisy", "soup", "triangle", "pole", "slivers"])
def test_every_face_has_texels_of_its_own(mesh):
    colours = np.float32((mesh.vertices - mesh.bounds[0]) / mesh.extents.max())
    mesh = Mesh(mesh.vertices + 1e6, mesh.faces.reshape(-1, 3), {"colour": colours})
    result = baked(mesh, side=512)
    assert "colour" not in result.attributes
    assert np.abs(at_centres(result)[1] - at_centres(mesh)[1])[mesh.areas > 0].max() < 0.025


def test_faces_with_corners_of_their_own_still_share_charts():
    ball = trimesh.creation.icosphere(3)
    atlas = Atlas.of(Mesh(ball.triangles.reshape(-1, 3), np.arange(ball.faces.size).reshape(-1, 3)), 256)
    assert len(np.unique(atlas.uv.reshape(-1, 2), axis=0)) < 2 * len(ball.vertices)


def test_baking_keeps_detail_that_the_simpler_mesh_has_no_vertices_for(as_mesh):
    dense = as_mesh(trimesh.creation.icosphere(6))
    result = baked(replace(dense, attributes={"colour": waves(dense.vertices)}), faces=600, side=512)
    centres, colours = at_centres(result)
    assert len(result.faces) <= 600
    assert psnr(colours, waves(centres / np.linalg.norm(centres, axis=1, keepdims=True))) > 30
    with pytest.raises(InputError, match="no colours"):
        baked(dense)


def test_baking_imports_no_torch():
    code = "import sys, voxcube.texture; assert not {'torch', 'diffusers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def tiny_pipeline(tmp_path_factory):
    folder = saved_pipeline(tmp_path_factory.mktemp("pipeline"))
    index = json.loads((folder / "model_index.json").read_text())  # as on the Hub, but with nothing to load
    index["depth_estimator"] = ["transformers", "DPTForDepthEstimation"]
    index["feature_extractor"] = ["transformers", "DPTImageProcessor"]
    (folder / "model_index.json").write_text(json.dumps(index))
    return folder


@pytest.fixture
def ball(tmp_path):
    trimesh.creation.icosphere(3).export(tmp_path / "ball.obj")
    return tmp_path / "ball.obj"


def test_the_image_model_follows_its_inputs_and_holds_what_is_kept(tiny_pipeline, as_mesh):
    import torch

    model = load_image_model(tiny_pipeline, steps=3)
    ball, box = (
        View.of(as_mesh(m), RING[0], model.size) for m in (trimesh.creation.icosphere(), trimesh.creation.box())
    )
    image = np.random.default_rng(0).random((model.size, model.size, 3), np.float32)
    free = np.ones(image.shape[:2], np.float32)
    first = model("oak", ball, image, free, 0)
    np.testing.assert_array_equal(first, model("oak", ball, image, free, 0))
    for prompt, view, seed in (("steel", ball, 0), ("oak", box, 0), ("oak", ball, 1)):
        assert np.abs(model(prompt, view, image, free, seed) - first).max() > 1e-4
    with torch.no_grad():
        through = model.pipeline.vae(torch.from_numpy(2 * image - 1).permute(2, 0, 1)[None]).sample[0]
    expected = (through.permute(1, 2, 0) / 2 + 0.5).clamp(0, 1)
    np.testing.assert_allclose(model("oak", ball, image, 0 * free, 0), expected, atol=1e-3)


def test_the_command_writes_a_valid_glb(run, tiny_pipeline, ball):
    output, options = ball.with_suffix(".glb"), ("--faces", 500, "--side", 128, "--steps", 2, "--json")
    status, out, error = run("texture", ball, "a marble", "-o", output, "--image-model", tiny_pipeline, *options)
    assert (status, error) == (0, "")
    theirs = trimesh.load_mesh(output)
    assert len(theirs.faces) == json.loads(out)["faces"] <= 500
    assert theirs.visual.material.baseColorTexture.size == (128, 128)
    np.testing.assert_allclose(io.read(output).bounds, io.read(ball).bounds, atol=1e-6)
    if not shutil.which("node") or subprocess.run(["node", "-e", 'require("gltf-validator")']).returncode:
        pytest.skip("needs Node.js, with the npm package gltf-validator on NODE_PATH")
    issues = json.loads(subprocess.check_output(["node", "-e", VALIDATE, output]))
    assert issues["numErrors"] + issues["numWarnings"] == 0, issues


def test_generate_paints_each_shape_by_the_prompt_or_its_category(run, refused, barely_trained, tmp_path, monkeypatch):
    prompts = set()

    class Painter(TruePainter):
        def __call__(self, prompt, *_):
            prompts.add(prompt)
            return np.broadcast_to(RED, (32, 32, 3))

    monkeypatch.setattr("voxcube.texture.load_image_model", lambda *_, **__: Painter(None, 32))
    monkeypatch.setattr("voxcube.texture.painted", partial(painted, side=128))
    command = "generate", "--model", barely_trained, "--image-model", "any", "--category", "ball", "--faces", 300
    assert run(*command, "red clay", "-o", tmp_path / "a.obj")[0] == 0
    assert run(*command, "-n", 2, "-o", tmp_path / "a.glb")[0] == 0
    assert prompts == {"red clay", "a ball"}
    for name in ("a.obj", "a-000.glb", "a-001.glb"):
        assert (at_centres(io.read(tmp_path / name))[1] == RED).all()
    assert "cannot hold a texture" in refused(*command, "-o", tmp_path / "a.ply")


def test_a_saved_shape_keeps_its_colours_as_each_format_can(as_mesh, tmp_path):
    voxels = voxelize(as_mesh(trimesh.creation.icosphere(3)), 0.05)
    shape = Shape([replace(voxels, attributes=voxels.attributes | {"colour": waves(voxels.centres / 3)})])
    for name in ("a.glb", "a.obj", "a.ply"):
        shape.save(tmp_path / name, texture=True, faces=2000)
        centres, colours = at_centres(mesh := io.read(tmp_path / name))
        assert bool(mesh.materials) == (name != "a.ply")
        assert psnr(colours, waves(centres / 3)) > 25
    labels = {"semantic": np.zeros(len(voxels), np.int64)}
    for name in ("a.npz", "a.glb"):
        Shape([replace(voxels, attributes=labels, classes=("road",))]).save(tmp_path / name, texture=True)
    assert (io.read(tmp_path / "a.glb").materials.textures[0].pixels == SCENE_COLOURS["road"]).all()
    np.testing.assert_allclose(255 * io.read(tmp_path / "a.npz").attributes["colour"][0], SCENE_COLOURS["road"], 0.01)
    for each, name, cause in ((shape, "a.stl", "cannot hold colours"), (Shape([voxels]), "a.glb", "no colours")):
        with pytest.raises(InputError, match=cause):
            each.save(tmp_path / name, texture=True)


def test_what_is_wrong_is_said_first(refused, tiny_pipeline, ball, tmp_path, monkeypatch, capsys):
    def line(*options, prompt="oak", output="out.glb", model=tiny_pipeline):
        return refused("texture", ball, prompt, "-o", tmp_path / output, "--image-model", model, *options)

    monkeypatch.setattr("voxcube.texture.painting.laid_out", None)
    assert "cannot hold a texture" in line(output="out.stl")
    assert "is the input" in line(output=ball.name)
    assert "empty" in line(prompt=" ")
    for option, value in (("side", 10**6), ("steps", 0), ("faces", 1), ("faces", 10**7), ("seed", -1)):
        assert option in line(f"--{option}", value)
    assert "model_index.json" in line(model=tmp_path)
    pickled = saved_pipeline(tmp_path / "pickled", safe_serialization=False)
    capsys.readouterr()
    assert "safetensors" in line(model=pickled)
    other = shutil.copytree(tiny_pipeline, tmp_path / "other")
    weights = next(other.glob("text_encoder/*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:100])
    assert "cannot be loaded" in line(model=other)
    (other / "model_index.json").write_text('{"_class_name": "FluxPipeline"}')
    assert "it is a FluxPipeline" in line(model=other)
    monkeypatch.setitem(sys.modules, "diffusers", None)
    assert '".[texture]"' in line()
    assert not (tmp_path / "out.glb").exists()


def test_offline_it_names_the_model(ball, tmp_path):
    command = [sys.executable, "-m", "voxcube", "texture", ball, "oak", "-o", tmp_path / "out.glb"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "stable-diffusion-2-depth" in done.stderr
    assert "downloaded" in done.stderr
