"""Materials, normals and precision of written meshes, as trimesh reads them."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from test_mesh_files import textured

from voxcube import InputError, io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points

BOX, SPHERE = trimesh.creation.box([1, 2, 3]), trimesh.creation.icosphere(4)
MAP_OFFSET = np.array([500100.3, 5400200.7, 312.4])


def write_and_load(mesh, path):
    io.write(mesh, path, "z")
    (result,) = trimesh.load_scene(path, process=False).geometry.values()
    assert (b"NORMAL" if path.suffix == ".glb" else b"\nvn ") in path.read_bytes()  # trimesh would compute its own
    return result


@pytest.mark.parametrize("attributes", [{}, {"colour": np.full((8, 3), 0.5, np.float32)}])
def test_untextured_glb_has_a_double_sided_dielectric_material(tmp_path, attributes):
    io.write(Mesh(BOX.vertices, BOX.faces, attributes), tmp_path / "a.glb")
    material = trimesh.load_mesh(tmp_path / "a.glb").visual.material
    assert material.doubleSided and material.metallicFactor == 0
    assert io.read(tmp_path / "a.glb").attribute_names == [*attributes]


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_smooth_mesh_has_smooth_normals_and_stays_watertight(tmp_path, suffix):
    result = write_and_load(Mesh(SPHERE.vertices, SPHERE.faces), tmp_path / f"a{suffix}")
    np.testing.assert_allclose(result.vertex_normals, result.vertices, atol=0.01)
    assert result.is_watertight


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
@pytest.mark.parametrize("variant", ["plain", "textured", "double-sided"])
def test_normals_are_split_at_sharp_edges(tmp_path, suffix, variant):
    mesh = Mesh(BOX.vertices, np.vstack([BOX.faces, BOX.faces[:, ::-1]]) if variant == "double-sided" else BOX.faces)
    result = write_and_load(textured(mesh) if variant == "textured" else mesh, tmp_path / f"a{suffix}")
    np.testing.assert_allclose(
        result.vertex_normals[result.faces], result.face_normals[:, None].repeat(3, 1), atol=1e-4
    )


def test_normals_follow_faces_where_the_winding_changes(tmp_path):
    is_reversed = SPHERE.triangles_center[:, 2:] > 0
    faces = np.vstack([np.where(is_reversed, SPHERE.faces[:, ::-1], SPHERE.faces), [[0, 0, 1]]])
    result = write_and_load(Mesh(SPHERE.vertices, faces), tmp_path / "a.glb")
    cosines = np.einsum("fcx,fx->fc", result.vertex_normals[result.faces], result.face_normals)
    assert cosines[:-1].min() > 0.99


def test_glb_keeps_every_8_bit_colour_level(tmp_path):
    levels = np.arange(len(SPHERE.vertices)) % 256
    colours = np.float32(levels[:, None].repeat(3, 1) / 255)
    io.write(Mesh(SPHERE.vertices, SPHERE.faces, {"colour": colours}), tmp_path / "a.glb")
    np.testing.assert_array_equal(np.rint(255 * io.read(tmp_path / "a.glb").attributes["colour"][:, 0]), levels)


@pytest.mark.parametrize(("shape", "scale", "offset"), [(BOX, 1, MAP_OFFSET), (SPHERE, 50, MAP_OFFSET), (BOX, 1e39, 0)])
def test_stl_rejects_coordinates_that_float32_distorts(tmp_path, shape, scale, offset):
    (tmp_path / "a.stl").write_text("old")
    with pytest.raises(InputError, match=r"float32.*write \.ply"):
        io.write(Mesh(shape.vertices * scale + offset, shape.faces), tmp_path / "a.stl")
    assert (tmp_path / "a.stl").read_text() == "old"


@pytest.mark.parametrize("offset", [100.3, 1e6])
def test_stl_accepts_offsets_that_float32_represents(tmp_path, offset):
    io.write(Mesh(BOX.vertices + offset, BOX.faces), tmp_path / "a.stl")
    assert trimesh.load_mesh(tmp_path / "a.stl").area == pytest.approx(BOX.area, rel=1e-4)


def test_ply_keeps_attributes_that_need_64_bits(tmp_path):
    attributes = {"time": 1.7e9 + np.arange(8) / 8, "identifier": 2**40 + np.arange(8)}
    io.write(replace(Points(BOX.vertices), attributes=attributes), tmp_path / "a.ply")
    columns = trimesh.load(tmp_path / "a.ply").metadata["_ply_raw"]["vertex"]["data"]
    for name, expected in attributes.items():
        np.testing.assert_array_equal(columns[name], expected)
