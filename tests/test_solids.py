"""Surfaces from corner signs, corrupted coarse levels, and color upsampling."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from voxcube.data.corruption import corrupt_parents
from voxcube.geometry.fields import CORNERS
from voxcube.geometry.solids import derive_edge_flags, has_solid_flags
from voxcube.geometry.surface import extract_mesh, find_quads, index_edges
from voxcube.geometry.upsampling import upsample_colors
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.geometry.voxels import dense_box
from voxcube.models.attributes import attributes_of
from voxcube.models.heads.solid import SolidHead, derive_corner_signs
from voxcube.models.level import Level
from voxcube.models.presets import tiny
from voxcube.sparse import SparseTensor

RADIUS, RESOLUTION = 0.41, 24


@pytest.fixture
def sphere(as_mesh):
    return voxelize_unit_box(as_mesh(trimesh.creation.icosphere(5, RADIUS)), [RESOLUTION])[0]


def get_corner_distances(voxels):
    """[N, 8]: the signed distances to the sphere, in voxels."""
    return np.linalg.norm(voxels.ijk[:, None] + CORNERS - RESOLUTION / 2, axis=2) - RADIUS * RESOLUTION


def apply_corner_logits(voxels, logits):
    flags = derive_edge_flags(voxels.grid.kernel_map(3).table.numpy(), logits)
    vertices = voxels.attributes["surface"][:, :3] if voxels.attributes else np.full(flags.shape, 0.5, np.float32)
    return replace(voxels, attributes=voxels.attributes | {"surface": np.hstack([vertices, flags])})


def test_signs_derived_from_the_dual_grid_equal_those_of_the_sphere(sphere):
    is_outside, is_consistent = derive_corner_signs(Level.from_voxels([sphere]))
    distances = get_corner_distances(sphere)
    is_unambiguous = abs(distances) > 0.01  # the mesh lies slightly inside the sphere
    assert is_consistent.all()
    np.testing.assert_array_equal(is_outside.numpy()[is_unambiguous], distances[is_unambiguous] > 0)


@pytest.mark.parametrize("seed", range(3))
def test_arbitrary_logits_give_no_boundary_edge(seed):
    box = dense_box((10, 10, 10))
    logits = np.random.default_rng(seed).standard_normal((len(box), 8))
    logits[((box.ijk[:, None] + CORNERS) % 10 == 0).any(2)] = 1  # the border is outside
    quad_counts = np.bincount(index_edges(*find_quads(apply_corner_logits(box, logits))).ravel())
    assert quad_counts.sum() > 1000
    assert (quad_counts % 2 == 0).all()


@pytest.mark.parametrize("hole_radius", [0, 1, 4])
def test_a_solid_is_watertight_and_wound_outward_despite_missing_voxels_and_wrong_normals(sphere, hole_radius):
    voxels = sphere.take(np.linalg.norm(sphere.ijk - sphere.ijk[len(sphere) // 3], axis=1) >= hole_radius)
    voxels = apply_corner_logits(voxels, get_corner_distances(voxels))
    voxels.attributes["normal"][::2] *= -1
    mesh = extract_mesh(voxels)
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert solid.is_watertight and solid.is_winding_consistent
    assert solid.volume == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.03)


def test_a_sample_uses_its_signs_only_if_they_agree_with_its_flags(sphere):
    head = SolidHead(14, attributes_of(tiny(), tiny().levels[1])["surface"])
    head.load_state_dict({"weight": torch.eye(14), "bias": torch.zeros(14)})
    surface, distances = sphere.attributes["surface"], get_corner_distances(sphere)
    dual_grid = np.hstack([surface[:, :3] - 0.5, 10 * surface[:, 3:] - 5])
    outputs = np.vstack([np.hstack([dual_grid, distances]), np.hstack([dual_grid, abs(distances)])])
    x = SparseTensor(Level.from_voxels([sphere, sphere]).grid, torch.from_numpy(outputs).float())
    solid, sheet = np.split(head.predict(x, {}).detach().numpy()[:, 3:], 2)
    assert has_solid_flags(solid) and not has_solid_flags(sheet)
    np.testing.assert_array_equal(sheet > 0.5, surface[:, 3:] > 0.5)


def test_corruption_adds_and_deletes_a_few_parents_and_orphans_no_child(as_mesh):
    coarse, fine = voxelize_unit_box(as_mesh(trimesh.creation.icosphere(3, RADIUS)), [32, 64])
    added_counts, deleted_counts = [], []
    for seed in range(20):
        corrupted, children = corrupt_parents(coarse, fine, np.random.default_rng(seed))
        is_retained = coarse.rows_in(corrupted) >= 0
        np.testing.assert_array_equal(children.ijk, fine.ijk[is_retained[fine.rows_in(coarse)]])
        np.testing.assert_allclose(np.linalg.norm(corrupted.attributes["normal"], axis=1), 1, atol=1e-4)
        added_counts.append(len(corrupted) - is_retained.sum())
        deleted_counts.append((~is_retained).sum())
    assert 0 < max(added_counts) < 0.3 * len(coarse)
    assert 0 < max(deleted_counts) < 0.02 * len(coarse)


def test_upsampled_colors_change_at_the_edges_of_a_box_and_are_never_blended(as_mesh):
    coarse, fine = voxelize_unit_box(as_mesh(trimesh.creation.box([0.83, 0.61, 0.47])), [16, 64])

    def get_face_colors(voxels):
        return np.eye(3, dtype=np.float32)[abs(voxels.attributes["normal"]).argmax(1)]

    colors = upsample_colors(replace(coarse, attributes=coarse.attributes | {"colour": get_face_colors(coarse)}), fine)
    assert colors.max(1).min() > 0.99
    is_off_edge = abs(fine.attributes["normal"]).max(1) > 0.999
    assert (colors.argmax(1) == get_face_colors(fine).argmax(1))[is_off_edge].mean() > 0.97
