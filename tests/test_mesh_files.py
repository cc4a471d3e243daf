"""Written meshes as other programs read them, numbers in text, and the public files that are awkward."""

import csv
import io as streams
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import InputError, io
from voxcube.geometry.classes import SCENE_COLOURS
from voxcube.geometry.materials import Materials, Texture
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels
from voxcube.io import glb
from voxcube.io.text import Lines, write_rows

PUBLIC = Path(__file__).parents[2] / "shared" / "data" / "formats"
PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
VALIDATE = """require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
    .then(report => console.log(JSON.stringify(report.issues)))"""


@pytest.fixture
def box(as_mesh):
    return as_mesh(trimesh.creation.box([1, 2, 3]))


def textured(mesh, kind="PNG", materials=1):
    """Each face lies within a pixel of its own, so every vertex is on a seam."""
    Image.fromarray(PIXELS).save(file := streams.BytesIO(), kind)
    faces = np.arange(len(mesh.faces))
    uv = (np.stack([faces % 8, faces // 8], 1)[:, None] + [[0.4, 0.4], [0.6, 0.4], [0.5, 0.6]]) / 8
    colours = np.array([[1, 1, 1], [0, 0.5, 1]], np.float32)
    return replace(mesh, materials=Materials(faces % materials, colours, {0: Texture(file.getvalue())}, uv))


def face_colours(mesh):
    middles = mesh.vertices[mesh.faces].mean(1)
    return mesh.attributes_at(np.arange(len(middles)), middles)["colour"][np.lexsort(middles.round(4).T)]


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_trimesh_finds_the_texture_where_it_was(tmp_path, box, suffix):
    (tmp_path / "a b.png").write_text("a picture of the user's")
    io.write(textured(box), tmp_path / f"a b{suffix}", "z")
    theirs = trimesh.load_mesh(tmp_path / f"a b{suffix}", process=False)
    material = theirs.visual.material
    image = np.asarray(material.baseColorTexture if suffix == ".glb" else material.image)
    u, v = theirs.visual.uv[theirs.faces].mean(1).T
    assert np.array_equal(image[((1 - v) * 8).astype(int), (u * 8).astype(int)], PIXELS.reshape(-1, 3)[:12])
    np.testing.assert_allclose(theirs.triangles, box.vertices[box.faces])
    assert (tmp_path / "a b.png").read_text() == "a picture of the user's"


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_textured_and_plain_materials_survive_together(tmp_path, box, suffix):
    mesh = textured(box, "BMP", materials=2)
    io.write(mesh, tmp_path / f"a{suffix}")
    np.testing.assert_allclose(face_colours(io.read(tmp_path / f"a{suffix}")), face_colours(mesh), atol=1e-4)


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_a_scene_is_coloured_by_class_and_stays_where_it_was_surveyed(tmp_path, box, suffix):
    scene = Mesh(
        box.vertices + np.array([665171.3, 5648340.7, 9]), box.faces, {"semantic": np.ones(8, int)}, ("a", "road")
    )
    io.write(scene, tmp_path / f"a{suffix}", "z")
    np.testing.assert_allclose(trimesh.load_mesh(tmp_path / f"a{suffix}").bounds, scene.bounds, atol=1e-6, rtol=0)
    back = io.read(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(back.attributes["colour"] * 255, [SCENE_COLOURS["road"]] * len(back.vertices), atol=0.01)
    assert back.classes == (scene.classes if suffix == ".glb" else ())


def test_khronos_finds_no_fault_in_any_kind_of_glb(tmp_path, box):
    if not shutil.which("node") or subprocess.run(["node", "-e", 'require("gltf-validator")']).returncode:
        pytest.skip("needs Node.js, with the npm package gltf-validator on NODE_PATH")
    labelled = replace(box, attributes={"semantic": np.arange(8), "wear": np.ones((8, 2))}, classes=("road",))
    far = box.transformed(np.eye(3) / 3, 1e6)
    for mesh in (box, labelled, far, textured(box), textured(labelled, "JPEG", 2), textured(box, "WEBP")):
        io.write(mesh, tmp_path / "a.glb")
        issues = json.loads(subprocess.check_output(["node", "-e", VALIDATE, tmp_path / "a.glb"]))
        assert issues["numErrors"] + issues["numWarnings"] == 0, issues


def test_a_glb_past_4_gb_is_refused(tmp_path, box):
    with pytest.raises(ValueError, match="4 GB"):
        glb.write(replace(box, faces=np.broadcast_to(box.faces[0], (400_000_000, 3))), streams.BytesIO())


def test_numbers_in_text_agree_with_pythons():
    random = np.random.default_rng(0)
    values = random.normal(size=300) * 10.0 ** random.integers(-30, 30, 300)
    words = [format(value, random.choice(["e", "+.3E", ".25f", ".17g", "g"])) for value in values] + [".5", "5.", "-0"]
    found = Lines(" ".join(words).encode()).numbers(slice(None)).values
    np.testing.assert_allclose(found, [*map(float, words)], rtol=5e-16)
    assert np.isnan(Lines(b"1,5 1.2.3 1e - x 1e999 nan").numbers(slice(None)).values).all()
    write_rows(file := streams.BytesIO(), "v #/# #\n", np.array([[0, -0.05, 12], [-100, 1.2345, 0.5]]), [0, 3, 3])
    assert file.getvalue() == b"v 0/-0.05 12\nv -100/1.234 0.5\n"


def test_stl_that_is_binary_under_a_text_heading_or_has_two_solids(tmp_path):
    theirs = trimesh.creation.box()
    (tmp_path / "a.STL").write_bytes(b"solid" + theirs.export(file_type="stl")[5:])
    (tmp_path / "b.stl").write_text(text := (theirs.export(file_type="stl_ascii") + "\n") * 2)
    assert [io.read(tmp_path / name).areas.sum() for name in ("a.STL", "b.stl")] == [6, 12]
    (tmp_path / "b.stl").write_text(text[: text.rindex("facet normal") + 14])
    with pytest.raises(InputError, match="cut short"):
        io.read(tmp_path / "b.stl")


@pytest.mark.parametrize(
    "line", ["665171.{0} 5648340.25 {0}", "665171.{0},5648340.25,{0}", "665171,{0};5648340,25;{0}"]
)
def test_a_few_points_in_map_coordinates_keep_their_precision(tmp_path, line):
    (tmp_path / "a.xyz").write_text("\r\n".join(["X Y Z", "4", *map(line.format, range(4))]))
    assert io.read(tmp_path / "a.xyz").positions.tolist() == [[665171 + n / 10, 5648340.25, n] for n in range(4)]


def public_rows():
    if not PUBLIC.is_dir():
        return [pytest.param({}, marks=pytest.mark.skip(reason=f"{PUBLIC} is absent"))]
    rows = csv.DictReader((PUBLIC / "MANIFEST.csv").read_text("utf-8").splitlines())
    return [pytest.param(row, id=row["file"]) for row in rows if row["count"]]


@pytest.mark.parametrize("row", public_rows())
def test_public_files_have_their_known_counts_and_bounds(row):
    shape = io.read(PUBLIC / row["file"], "z")
    if isinstance(shape, Voxels):
        kind, count, corners = "voxels", len(shape), np.vstack([shape.ijk, shape.ijk + 1])
    elif isinstance(shape, Mesh):
        kind, count, corners = "mesh", len(shape.faces), shape.vertices
    else:
        kind, count, corners = "points", len(shape.positions), shape.positions
    assert (kind, count) == (row["kind"], int(row["count"]))
    expected = np.array([row["bounds_min"].split(), row["bounds_max"].split()], float)
    np.testing.assert_allclose(
        [corners.min(0), corners.max(0)], expected, rtol=0, atol=2e-5 * np.ptp(expected, 0).max()
    )
