"""Voxel normals of double-sided and inconsistently wound meshes."""

import numpy as np
import pytest
import trimesh

from voxcube.geometry import voxelize as voxelize_module
from voxcube.geometry.materials import Materials
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxelize import voxelize

CUBE = trimesh.creation.box()
CUBE_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
SHAPES = {
    "cube": CUBE,
    "torus": trimesh.creation.torus(1, 0.3),
    "open sphere": trimesh.creation.icosphere(2).submesh([np.arange(20, 320)], append=True),
}


def build_faces(faces, defect):
    rng = np.random.default_rng(0)
    if defect == "mixed winding":
        return np.where(rng.random((len(faces), 1)) < 0.5, faces[:, ::-1], faces)
    if defect == "one reversed face":
        return np.vstack([faces[:1, ::-1], faces[1:]])
    back_faces = faces[:, ::-1] if defect == "double-sided" else faces[::3, ::-1]
    return rng.permutation(np.vstack([faces, back_faces]))


def assert_same_voxels(mesh, reference):
    voxels, expected = voxelize(mesh, 1 / 16), voxelize(Mesh(reference.vertices, reference.faces), 1 / 16)
    np.testing.assert_array_equal(voxels.ijk, expected.ijk)
    for name, values in expected.attributes.items():
        np.testing.assert_allclose(voxels.attributes[name], values, atol=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("defect", ["double-sided", "partly double-sided", "mixed winding", "one reversed face"])
def test_winding_defects_do_not_change_the_voxels(shape, defect):
    reference = SHAPES[shape]
    faces = build_faces(reference.faces, defect)
    assert_same_voxels(Mesh(reference.vertices, faces), reference)
    unwelded_vertices = reference.vertices[faces.ravel()]
    assert_same_voxels(Mesh(unwelded_vertices, np.arange(faces.size).reshape(-1, 3)), reference)


def test_sides_with_different_diagonals_are_matched():
    quads = np.vstack([CUBE_QUADS[:, ::-1], CUBE_QUADS])
    faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    assert_same_voxels(Mesh(CUBE.vertices, faces), Mesh(CUBE.vertices, faces[12:]))


def test_double_sided_cube_converts_to_a_solid(tmp_path, run):
    faces = np.vstack([CUBE.faces, CUBE.faces[:, ::-1]])
    trimesh.Trimesh(CUBE.vertices, faces, process=False).export(tmp_path / "input.ply")
    assert run("convert", tmp_path / "input.ply", tmp_path / "output.ply", "--resolution", 32)[0] == 0
    result = trimesh.load_mesh(tmp_path / "output.ply")
    assert result.is_winding_consistent and result.volume == pytest.approx(1, abs=0.01)


def test_double_sided_mesh_with_an_interior_wall_faces_outward():
    boxes = CUBE + CUBE.copy().apply_translation([1, 0, 0])
    voxels = voxelize(Mesh(boxes.vertices, build_faces(boxes.faces, "double-sided")), 1 / 16)
    is_exterior = abs(voxels.centres[:, 0] - 0.5) > 0.1
    outward_components = ((voxels.centres - [0.5, 0, 0]) * voxels.attributes["normal"]).sum(1)
    assert outward_components[is_exterior].min() > 0


def test_part_that_faces_outward_is_not_reversed_to_match_a_larger_one():
    # A tray shares one edge with the rim of an open box. It must face up whichever of the two is reversed.
    open_box = CUBE.submesh([np.flatnonzero(CUBE.face_normals[:, 2] < 0.5)], append=True)
    tray_corners = [[-0.5, -0.5, 0.5], [-0.5, 0.5, 0.5], [0.4, 0, 0.3]]
    parts = open_box + trimesh.Trimesh(tray_corners, [[0, 2, 1]])
    reversed_tray = np.vstack([parts.faces[:-1], parts.faces[-1:, ::-1]])
    inverted_box = np.vstack([parts.faces[:-1, ::-1], parts.faces[-1:]])
    for faces in (reversed_tray, inverted_box):
        voxels = voxelize(Mesh(parts.vertices, faces), 1 / 16)
        is_tray = (abs(voxels.centres[:, :2]) < 0.2).all(1) & (voxels.centres[:, 2] > 0)
        assert voxels.attributes["normal"][is_tray, 2].min() > 0.9


def test_double_sided_mesh_takes_the_colour_of_its_outer_side():
    colours = np.float32([[0, 0, 1], [1, 0, 0]])
    materials = Materials(np.repeat([0, 1], 12), colours, {}, np.empty((0, 3, 2)))
    mesh = Mesh(CUBE.vertices, np.vstack([CUBE.faces[:, ::-1], CUBE.faces]), materials=materials)
    assert (voxelize(mesh, 1 / 8).attributes["colour"] == [1, 0, 0]).all()


@pytest.mark.parametrize("offsets", [[[1, 0, 0]], [[1, 1, 0]], [[0, 0, 0]], np.argwhere(np.ones((3, 3, 3)))[1:]])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_closed_solids_that_touch_are_not_changed(monkeypatch, offsets, is_inverted):
    solids = trimesh.util.concatenate([CUBE, *(CUBE.copy().apply_translation(offset) for offset in offsets)])
    mesh = Mesh(solids.vertices, solids.faces[:, ::-1] if is_inverted else solids.faces)
    voxels = voxelize(mesh, 0.07)
    monkeypatch.setattr(voxelize_module, "orient_faces", lambda vertices, faces, box: faces)
    for name, expected in voxelize(mesh, 0.07).attributes.items():
        np.testing.assert_array_equal(voxels.attributes[name], expected)


def test_an_oriented_mesh_is_not_repaired_again(monkeypatch):
    reference, mirror = SHAPES["torus"], np.diag([-1.0, 1, 1])
    mesh = Mesh(reference.vertices, build_faces(reference.faces, "double-sided"))
    expected = voxelize(Mesh(reference.vertices, reference.faces).transformed(mirror), 1 / 16)
    oriented = voxelize_module.orient_mesh(mesh, 1 / 16).transformed(mirror)
    monkeypatch.delattr(voxelize_module, "orient_faces")
    np.testing.assert_allclose(
        voxelize(oriented, 1 / 16).attributes["normal"], expected.attributes["normal"], atol=1e-3
    )
