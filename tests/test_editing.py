"""Entering the hierarchy with a user's voxels, everywhere or within a region."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from voxcube import InputError, Pipeline, io
from voxcube.geometry.voxels import Voxels


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.from_pretrained(device="cpu")


@pytest.fixture(scope="module")
def table(pipeline):
    return pipeline(category="table", seed=0, resolution=128)[0]


def cells(voxels):
    return set(map(tuple, voxels.ijk.tolist()))


def with_a_shelf(voxels):
    """One end is cut off, and a plate is added above the rest."""
    kept, top = voxels.ijk[voxels.ijk[:, 0] < 24], voxels.ijk[:, 2].max()
    shelf = np.argwhere(np.ones((6, 6, 1))) + np.array([8, 13, top + 3])
    return replace(voxels, ijk=np.concatenate([kept, shelf]).astype(np.int32), attributes={}).sorted()


def lattice_cells(fine, coarse):
    """The voxels of `coarse`'s lattice that `fine` lies in."""
    return set(map(tuple, np.floor((fine.centres - coarse.origin) / coarse.voxel_size).astype(int).tolist()))


@pytest.mark.parametrize("suffix", [".npz", ".vox", ".gox"])
def test_edited_voxels_come_back_detailed_in_their_place(table, run, tmp_path, suffix):
    edited = with_a_shelf(table.levels[0])
    io.write(edited, tmp_path / f"a{suffix}")
    assert run("edit", tmp_path / f"a{suffix}", "-o", tmp_path / "b.npz", "--resolution", 128, "--steps", 2)[0] == 0
    fine = io.read(tmp_path / "b.npz")
    assert fine.voxel_size == pytest.approx(1 / 128) and lattice_cells(fine, edited) == cells(edited)


def test_voxels_from_anywhere_keep_their_frame_and_gain_attributes(pipeline, table):
    far = Voxels(table.levels[0].ijk - np.int32([500, -70, 9]), 0.25, np.array([3.0, 4, 5])).sorted()
    coarse, fine = pipeline.edit(far, seed=0, resolution=128, steps=2).levels
    assert lattice_cells(fine, far) == lattice_cells(coarse, far) == cells(far)
    assert np.allclose(np.linalg.norm(coarse.attributes["normal"], axis=1), 1, atol=1e-2)


def test_a_solid_is_taken_as_its_walls(pipeline):
    solid = Voxels(np.argwhere(np.ones((12, 12, 12))).astype(np.int32, order="C"), 1.0, np.zeros(3)).sorted()
    assert len(pipeline.edit(solid, seed=0, resolution=32).levels[0]) == 12**3 - 8**3


def test_variations_of_a_mesh_differ_and_lie_where_it_did(pipeline, as_mesh):
    mesh = as_mesh(trimesh.creation.box([4, 2, 1]).apply_translation([10, 20, 30]))
    a, b = (shape.levels[-1] for shape in pipeline.variations(mesh, count=2, seed=0, resolution=128, steps=2))
    assert cells(a) != cells(b)
    assert np.allclose([a.centres.min(0), a.centres.max(0)], mesh.bounds, atol=4 / 32)


def unchanged_where(before, after, untouched):
    a, b = (voxels.take(untouched(voxels.centres)) for voxels in (before, after))
    return len(a) and np.array_equal(a.ijk, b.ijk) and np.array_equal(a.attributes["surface"], b.attributes["surface"])


def test_given_the_original_only_the_changes_are_drawn(pipeline, table):
    edited = with_a_shelf(table.levels[0])
    shape = pipeline.edit(edited, original=table, seed=1, steps=2)
    assert lattice_cells(shape.levels[1], edited) == cells(edited)
    assert unchanged_where(table.levels[1], shape.levels[1], lambda centres: centres[:, 0] < 5 / 32 - 0.5)


def test_a_region_of_a_file_is_drawn_again_and_the_rest_kept(table, run, tmp_path):
    table.save(tmp_path / "a.npz")
    arguments = "--region", "0.2,-1,-1,1,1,1", "--steps", 3, "--seed", 5
    assert run("edit", tmp_path / "a.npz", "-o", tmp_path / "b.npz", *arguments)[0] == 0
    before, after = table.levels[1], io.read(tmp_path / "b.npz")
    assert unchanged_where(before, after, lambda centres: centres[:, 0] < 0.2 - 2 / 32) and cells(before) != cells(
        after
    )


def test_bad_edits_are_refused(pipeline, table, refused, tmp_path):
    with pytest.raises(InputError, match="needs the original"):
        pipeline.edit(table.levels[0], region=[[0, 0, 0], [1, 1, 1]])
    with pytest.raises(InputError, match="outside the shape"):
        pipeline.edit(table, region=[[5, 5, 5], [6, 6, 6]])
    table.save(tmp_path / "a.npz")
    assert "is the input" in refused("edit", tmp_path / "a.npz", "-o", tmp_path / "a.npz")
    assert "six numbers" in refused("edit", tmp_path / "a.npz", "-o", tmp_path / "b.npz", "--region", "1,2,3")


def test_a_regional_edit_keeps_the_colours_of_its_original(pipeline, table):
    levels = [replace(v, attributes=v.attributes | {"colour": np.float32(v.centres + 0.5)}) for v in table.levels]
    region, options = [[0.2, -1, -1], [1, 1, 1]], {"seed": 1, "resolution": 128, "steps": 2}
    edited = pipeline.edit(replace(table, levels=levels), region=region, keep=32, **options).levels[-1]
    errors = abs(edited.attributes["colour"] - (edited.centres + 0.5)).max(1)
    assert errors[edited.centres[:, 0] < 0.1].max() < 1e-6 < errors.max() < 0.1


def test_untouched_voxels_give_back_a_saved_original(pipeline, table, tmp_path):
    table.save(tmp_path / "a.npz")
    again = pipeline.edit(table.levels[0], original=tmp_path / "a.npz", seed=1, resolution=128)
    assert np.array_equal(again.levels[-1].ijk, table.levels[-1].ijk)


def test_a_part_of_a_level_enters_at_that_level(pipeline, table):
    part = table.levels[1].take((table.levels[1].ijk[:, :2] < 64).all(1) & (table.levels[1].ijk[:, 2] < 64))
    assert cells(pipeline.edit(replace(part, attributes={}), seed=0, steps=1).levels[1]) == cells(part)
