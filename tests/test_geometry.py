"""The voxelizer beside a separating-axis test and closed forms; surfaces beside trimesh's own checks."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from voxcube import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import draw
from voxcube.geometry.resample import resample
from voxcube.geometry.simplify import simplified
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize, voxelize_levels, voxelize_unit_box
from voxcube.geometry.voxels import Voxels

ORIGIN = np.zeros(3)


def cells(ijk):
    return set(map(tuple, ijk.tolist()))


def surface_of(voxels):
    mesh = extract_mesh(voxels)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def touched_by(triangle, margin):
    """The cells, grown by `margin`, that no axis separates from the triangle."""
    ijk = np.indices((24, 24, 24)).reshape(3, -1).T - 12
    edges = triangle - np.roll(triangle, 1, 0)
    axes = np.concatenate([np.eye(3), [np.cross(*edges[:2])], np.cross(edges[:, None], np.eye(3)).reshape(9, 3)])
    span, centres, reach = triangle @ axes.T, (ijk + 0.5) @ axes.T, abs(axes).sum(1) * (0.5 + margin)
    return cells(ijk[((span.min(0) <= centres + reach) & (span.max(0) >= centres - reach)).all(1)])


@pytest.mark.parametrize("seed", range(30))
def test_a_triangle_fills_exactly_the_voxels_that_it_touches(seed):
    random = np.random.default_rng(seed)
    triangle = random.uniform(-11, 11, (3, 3)) * random.choice([1, 1, 0.2, 0.01], 3)
    (voxels,) = voxelize_levels(Mesh(triangle, np.array([[0, 1, 2]])), 1, ORIGIN, [1])
    assert touched_by(triangle, -1e-4) <= cells(voxels.ijk) <= touched_by(triangle, 1e-4)


@pytest.mark.parametrize("resolution", [127, 256])
def test_a_sphere_has_outward_normals_and_comes_back_closed(as_mesh, resolution):
    voxels = voxelize(as_mesh(trimesh.creation.icosphere(5)), 2 / resolution)
    outwards = voxels.centres / np.linalg.norm(voxels.centres, axis=1, keepdims=True)
    assert (voxels.attributes["normal"] * outwards).sum(1).min() > 0.99
    mesh = surface_of(voxels)
    assert mesh.is_watertight and mesh.is_winding_consistent
    assert mesh.volume == pytest.approx(4 * np.pi / 3, rel=2e-3)
    assert abs(np.linalg.norm(mesh.vertices, axis=1) - 1).max() < 0.1 * voxels.voxel_size


def test_a_box_on_the_lattice_is_one_voxel_thick_and_keeps_its_corners(as_mesh):
    voxels = voxelize(as_mesh(trimesh.creation.box([2, 1, 1]).apply_translation([7e5, -5e6, 3])), 2 / 16)
    assert len(voxels) == 16 * 8 * 8 - 14 * 6 * 6
    mesh = surface_of(voxels)
    assert mesh.is_watertight
    np.testing.assert_allclose(mesh.bounds - [7e5, -5e6, 3], [[-1, -0.5, -0.5], [1, 0.5, 0.5]], atol=1e-3)
    assert mesh.area == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("thickness", [0, 0.01])
def test_a_two_sided_plate_keeps_a_normal_and_a_surface(thickness):
    square = np.array([[0, 0, 0.3], [9, 0, 0.3], [9, 9, 0.3], [0, 9, 0.3]])
    faces = np.array([[0, 1, 2], [0, 2, 3], [6, 5, 4], [7, 6, 4]])
    plate = Mesh(np.concatenate([square, square - [0, 0, thickness]]), faces)
    (voxels,) = voxelize_levels(plate, 1, ORIGIN, [1])
    np.testing.assert_allclose(voxels.attributes["normal"], np.tile([0, 0, 1], (81, 1)), atol=1e-6)
    assert surface_of(voxels).area == pytest.approx(64, rel=1e-3)  # from the first voxel's centre to the last one's


def test_levels_coarsen_exactly_and_centres_do_not_drift(as_mesh):
    mesh = as_mesh(trimesh.creation.torus(1, 0.3)).in_unit_box()
    coarse, fine = voxelize_unit_box(mesh, [16, 64])
    assert cells(coarse.ijk) == cells(fine.ijk >> 2)
    (alone,) = voxelize_unit_box(mesh, [16])
    np.testing.assert_allclose(coarse.attributes["normal"], alone.attributes["normal"], atol=0.01)
    assert np.array_equal(coarse.attributes["surface"][:, 3:], alone.attributes["surface"][:, 3:])
    children = replace(fine, ijk=coarse.grid.subdivide().subdivide().ijk.numpy())
    np.testing.assert_allclose(children.centres.reshape(-1, 64, 3).mean(1), coarse.centres, atol=1e-12)


def test_a_crop_is_part_of_the_whole(as_mesh):
    mesh, box = as_mesh(trimesh.creation.cone(1, 2)).in_unit_box(), np.array([[5, 20, 3], [40, 64, 29]])
    (whole,), (crop,) = voxelize_unit_box(mesh, [64]), voxelize_unit_box(mesh, [64], box)
    inside = ((whole.ijk >= box[0]) & (whole.ijk < box[1])).all(1)
    assert np.array_equal(crop.ijk, whole.ijk[inside])
    np.testing.assert_allclose(crop.attributes["surface"], whole.attributes["surface"][inside], atol=1e-4)


def test_predicted_surfaces_are_mended(as_mesh):
    exact, random = voxelize(as_mesh(trimesh.creation.icosphere(4)), 2 / 48), np.random.default_rng(0)
    surface = exact.attributes["surface"].copy()
    surface[:, :3] += random.normal(0, 0.15, (len(exact), 3))
    surface[:, 3:] = np.where(random.random((len(exact), 3)) < 0.005, 0.1, 0.1 + 0.8 * surface[:, 3:])
    mesh = surface_of(replace(exact, attributes=exact.attributes | {"surface": surface}))
    assert len(trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)) == 0  # no edge is open
    assert abs(np.linalg.norm(mesh.vertices, axis=1) - 1).mean() < 0.06 * exact.voxel_size  # it was 0.12


def test_a_wire_thinner_than_a_voxel_is_kept(as_mesh):
    wire = trimesh.creation.cylinder(0.05, segment=[[0, 0, 0], [20, 13, 7]])
    voxels = voxelize(as_mesh(wire), 1)
    along = extract_mesh(voxels).sample(500, np.random.default_rng(0)) / [20, 13, 7]
    assert np.ptp(along, axis=1).mean() < 0.02 and np.histogram(along[:, 0], 20, (0, 1))[0].min() > 0


def test_bare_voxels_become_cubes():
    mesh = surface_of(Voxels(np.array([[-1, 0, 0], [0, 0, 0]], np.int32), 0.5, np.array([1.0, 2, 3])))
    assert mesh.is_watertight and mesh.volume == pytest.approx(0.25)
    np.testing.assert_allclose(mesh.bounds, [[0.5, 2, 3], [1.5, 2.5, 3.5]])


def test_resampling_keeps_classes():
    ijk = np.array([[0, 0, 0], [5, 0, 0]], np.int32)
    finer = resample(Voxels(ijk, 1, ORIGIN, {"semantic": np.array([0, 1])}, ("road", "tree")), 0.25)
    assert np.array_equal(finer.attributes["semantic"], finer.centres[:, 0] > 3) and finer.classes == ("road", "tree")


def test_too_many_voxels_are_refused_before_any_are_made(as_mesh):
    box = as_mesh(trimesh.creation.box())
    for resolution, cause in ((10**6, "limit is 16384"), (16000, "100 million")):
        with pytest.raises(InputError, match=cause):
            voxelize(box, 1 / resolution)


def test_a_picture_of_a_sphere_is_a_disc_lit_from_above(as_mesh):
    grey = np.asarray(draw(as_mesh(trimesh.creation.icosphere(4)), 100).convert("L"))
    assert (grey < 240).sum() == pytest.approx(np.pi * 44**2, rel=0.03)
    assert grey[25, 50] > grey[75, 50] + 20


def test_a_simplified_sphere_stays_closed_and_round(as_mesh):
    sphere = as_mesh(trimesh.creation.icosphere(5).apply_translation([1e3, 0, 0]))
    few = simplified(replace(sphere, attributes={"height": sphere.vertices[:, 2]}), 500)
    mesh = trimesh.Trimesh(few.vertices - [1e3, 0, 0], few.faces)
    assert 480 < len(mesh.faces) <= 500 and mesh.is_watertight
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.04)
    np.testing.assert_allclose(few.attributes["height"], few.vertices[:, 2], atol=0.25)


@pytest.mark.parametrize("size", [0.05, 0.07, 0.1])
def test_simplifying_keeps_flat_faces_and_sharp_edges(as_mesh, size):
    box = extract_mesh(voxelize(as_mesh(trimesh.creation.box([3, 2, 1])), size))
    assert simplified(box, 30).areas.sum() == pytest.approx(22, rel=0.01)


def test_any_soup_of_triangles_reaches_the_count():
    random = np.random.default_rng(0)
    soup = Mesh(random.random((300, 3)), random.integers(300, size=(4000, 3), dtype=np.int32))
    assert 50 < len(simplified(soup, 100).faces) <= 100
