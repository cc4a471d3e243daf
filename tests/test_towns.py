"""The town builder of recipes/city, with a kit of boxes."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import trimesh

from voxcube.geometry.classes import GROUND_CLASSES, vertices_in
from voxcube.geometry.mesh import Mesh

SIZES = {
    **dict.fromkeys(["house", "block", "works"], (10, 9, 8)),
    **dict.fromkeys(["tree", "conifer"], (4, 4, 8)),
    **dict.fromkeys(["car", "van", "lorry"], (1.8, 4.3, 1.5)),
    **dict.fromkeys(["bush", "clutter"], (1.2, 1.2, 1.2)),
    **dict.fromkeys(["lamp", "sign"], (0.2, 0.2, 4)),
}


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes" / "city")
    return importlib.import_module


def box(size, z=0.0):
    made = trimesh.creation.box(size).apply_translation([0, 0, z + size[2] / 2])
    return Mesh(np.asarray(made.vertices), np.asarray(made.faces))


def vector_areas(mesh, *names):
    a, b, c = mesh.vertices[mesh.faces[vertices_in(mesh, *names)[mesh.faces[:, 0]]].T]
    return np.cross(b - a, c - a) / 2


@pytest.mark.parametrize("number", range(5))
def test_a_town_has_one_sheet_of_ground_and_depends_on_its_number_alone(recipe, number):
    kit = {
        role: [recipe("kit").Part(box(size), np.array([[[-0.5, -0.5], [0.5, 0.5]]]) * size[:2])]
        for role, size in SIZES.items()
    }
    town, again = recipe("layout").Town(kit, number), recipe("layout").Town(kit, number)
    mesh = town.mesh()
    np.testing.assert_array_equal(mesh.vertices, again.mesh().vertices)
    np.testing.assert_allclose(mesh.bounds[:, :2], [[-64, -64], [64, 64]], atol=1e-6)
    assert mesh.bounds[0, 2] >= -3.5 and mesh.bounds[1, 2] <= 19.5
    assert vector_areas(mesh, *GROUND_CLASSES)[:, 2].min() > -1e-9
    assert all(vertices_in(mesh, name).any() for name in (*GROUND_CLASSES, "building", "vegetation", "vehicle", "pole"))

    town.plot.ground.patches["hole"].clear()
    sheet = vector_areas(town.plot.mesh(), *GROUND_CLASSES)
    assert sheet[:, 2].sum() == pytest.approx(128**2, abs=1e-3)


def test_kerbs_close_the_step_around_crossing_roads(recipe):
    ground = recipe("ground").Ground(np.zeros((33, 33)), 0.15)
    arm = np.array([[-20.5, -3], [20.5, -3], [20.5, 3], [-20.5, 3]]) @ [[0.8, 0.6], [-0.6, 0.8]]
    ground.paint("road", np.stack([arm, arm[:, ::-1] * [-1, 1]]))
    triangles, _ = ground.triangles()
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    assert areas[triangles[..., 2].max(1) == 0, 2].sum() == pytest.approx(2 * 41 * 6 - 36)
    assert np.hypot(*areas.T[:2]).sum() == pytest.approx(0.15 * 4 * 41, rel=1e-3)
    # By the divergence theorem, kerbs that face the road enclose minus twice its area.
    assert (areas[:, :2] * triangles.mean(1)[:, :2]).sum() == pytest.approx(-2 * 0.15 * (2 * 41 * 6 - 36), rel=1e-3)


def test_the_kit_keeps_only_the_outside_of_a_building(recipe):
    walls, slab = box((10, 8, 6)), box((10.6, 8.6, 0.3), 3)
    inverted = Mesh(np.r_[walls.vertices, slab.vertices], np.r_[walls.faces, slab.faces + 8][:, ::-1])
    kept = recipe("kit").outside(inverted)
    shell = 36 * 6 + 80 + 38.4 * 0.3 + 2 * (10.6 * 8.6 - 80)
    assert shell <= kept.areas.sum() < 1.05 * shell
    a, b, c = kept.vertices[kept.faces.T]
    assert (np.cross(b - a, c - a) / 2)[:, 2].sum() == pytest.approx(80, rel=0.05)
