"""Scenes: chunks, scans as a condition, and outpainting."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from voxcube import InputError, Pipeline, io
from voxcube.cli import main
from voxcube.data.dataset import Dataset, stored_scan
from voxcube.data.examples import Examples
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.labelling import within_coarser_classes
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.scanning import SENSORS, simulate
from voxcube.geometry.scans import Scan
from voxcube.geometry.sight import sight_of
from voxcube.geometry.voxels import Voxels, dense_box
from voxcube.models.folder import load_model
from voxcube.pipeline import tiling
from voxcube.pipeline.options import Options

METRES = 32.0
PRESET = f"""
preset = "tiny"
metres = {METRES}
classes = {list(SCENE_CLASSES)}
[levels.0]
height = 0.5
attributes = ["normal", "semantic"]
denoiser = {{ scan = 8, voxels = true, inpaints = true }}
[levels.1]
attributes = ["normal", "surface", "semantic"]
denoiser = {{ scan = 8, inpaints = true, training = {{ crop = 8 }} }}
"""


def street(length):
    """A road along x at a height of 100 m, with a wall beside it."""
    parts = {"road": ([length, 40, 0.01], [0, 0, 100]), "building": ([length, 1, 6], [0, 9, 103])}
    boxes = [trimesh.creation.box(size).apply_translation(place).subdivide_to_size(8) for size, place in parts.values()]
    whole, numbers = trimesh.util.concatenate(boxes), [SCENE_CLASSES.index(name) for name in parts]
    semantic = np.repeat(numbers, [len(box.vertices) for box in boxes]).astype(np.int32)
    return Mesh(np.asarray(whole.vertices), np.asarray(whole.faces, np.int32), {"semantic": semantic}, SCENE_CLASSES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    (folder / "preset.toml").write_text(PRESET)
    io.write(street(100), folder / "streets" / "a.ply")
    preparing = ["prepare", folder / "streets", "-o", folder / "data", "--preset", folder / "preset.toml"]
    for command in (preparing, ["train", folder / "data", "-o", folder / "model", "--steps", 3]):
        assert main(list(map(str, command))) == 0
    return folder


@pytest.fixture(scope="module")
def pipeline(folder):
    return Pipeline.from_pretrained(folder / "model", device="cpu")


def test_a_long_mesh_is_cut_into_chunks_that_keep_their_scale_and_have_scans(folder):
    dataset = Dataset.open(folder / "data")
    assert (len(dataset.entries), dataset.metres) == (3, METRES)
    chunk = dataset.shape(dataset.entries[1])
    assert np.allclose(chunk.bounds[:, 2], [0, 6], atol=0.02)
    scan = stored_scan(dataset.path(dataset.entries[1]), np.random.default_rng(0))
    heights = (scan.points.positions[:, 2] - scan.sensor[2]) * METRES
    assert -2.5 < np.median(heights) < -1.4


def test_an_example_sees_its_scan_on_its_own_surface(folder):
    dataset, config = Dataset.open(folder / "data"), load_model(folder / "model").config
    examples = Examples(dataset, dataset.entries, config, 0, "denoiser")
    for variant in range(4):
        (voxels,), sight, *_ = examples((1, variant))
        cells = dense_box(config.levels[0].latent_box).ijk
        row, part = np.nonzero(np.unpackbits(sight.masks[:, :8], axis=1, bitorder="little"))
        hit = 4 * cells[row] + np.stack([part >> 4, part >> 2 & 3, part & 3], 1)
        assert len(hit) > 30 and (KDTree(voxels.ijk).query(hit)[0] < 1.1).all()


def test_sight_marks_the_parts_that_a_ray_crosses_and_the_one_that_it_ends_in():
    ijk = np.array([[0, 0, 0], [1, 0, 0], [3, 0, 0]], np.int32)
    sensor, end = (np.array([[-2.0, 0.1, 0.9], [1.9, 0.1, 0.9]]) / 4) - 0.5
    sight = sight_of(Scan(Points(end[None]), sensor), ijk, 4)
    hit, crossed = np.unpackbits(sight.masks, axis=1, bitorder="little").reshape(3, 2, 4, 4, 4).swapaxes(0, 1)
    assert np.argwhere(hit).tolist() == [[1, 3, 0, 3]]
    assert crossed[0, :, 0, 3].all() and crossed[1, :2, 0, 3].all() and crossed.sum() <= 7 and not crossed[1, 3].any()
    assert sight.points.tolist() == [4096 + 14 * 256 + 1 * 16 + 14]


def test_a_scene_from_a_scan_keeps_its_points_and_its_frame_and_leaves_its_rays_clear(pipeline):
    place = np.array([700_000.0, 6_000_000, 100])
    mesh = street(100).transformed(np.eye(3), place * [1, 1, 0])
    scan = simulate(mesh, place, SENSORS["kitti"], np.random.default_rng(0))
    finest = pipeline(scan=scan, seed=0)[0].levels[-1]
    near = scan.points.positions[(abs(scan.points.positions - scan.sensor) < 15).all(1)]

    def occupied(points):
        return finest.grid.index_of(np.floor((points - finest.origin) / finest.voxel_size).astype(int)).numpy() >= 0

    assert occupied(near).mean() > 0.99
    far = near[np.linalg.norm(near - scan.sensor, axis=1) > 12]
    assert occupied(scan.sensor + 0.1 * (far - scan.sensor)).mean() < 0.02


def test_a_wide_scene_is_one_sorted_hierarchy_in_metres(pipeline):
    coarse, fine = pipeline(size=70, seed=0, steps=2)[0].levels
    assert fine.voxel_size == 1 and np.allclose(fine.origin, [-35, -35, -1.5]) and fine.ijk[:, :2].max() == 69
    assert np.array_equal(fine.grid.ijk, fine.ijk) and np.array_equal(fine.grid.coarsen().ijk, coarse.ijk)


def test_each_window_is_told_what_earlier_ones_drew_and_keeps_it(pipeline, monkeypatch):
    calls, plain = [], tiling.Drawer.latent

    def watched(self, index, coarse, given, *rest):
        latent = plain(self, index, coarse, given, *rest)
        calls.append((given.settled, latent.features))
        return latent

    monkeypatch.setattr(tiling.Drawer, "latent", watched)
    pipeline(size=56, seed=0, resolution=16)
    assert [int(settled[:, 0].sum()) for settled, _ in calls] == [0, 8, 8, 14]
    for settled, latent in calls:
        kept = settled[:, 0] > 0
        torch.testing.assert_close(latent[kept], settled[kept, 1:], atol=1e-4, rtol=0)


def test_decoding_in_squares_gives_what_decoding_at_once_does(pipeline):
    drawer = tiling.Drawer(pipeline.model, Options.checked(pipeline.model.config), [], [])
    cells = dense_box((40, 24, 2))
    latents = replace(cells, attributes={"x": np.random.default_rng(0).normal(size=(len(cells), 4)).astype("f4")})
    whole, parts = (list(tiling._decoded(drawer, 1, latents, None, widest)) for widest in (64, 16))
    assert (len(whole), len(parts)) == (1, 6)
    assert np.array_equal(np.concatenate([part.ijk for part in parts]), whole[0].ijk)


def test_the_count_of_voxels_reaches_the_first_denoiser(pipeline):
    few, many = (pipeline(voxels=count, seed=0, resolution=16)[0].levels[0] for count in (100, 20_000))
    assert len(few) != len(many) or not np.array_equal(few.attributes["normal"], many.attributes["normal"])
    assert 2 < pipeline.model.levels[0].denoiser.growth < 6


def test_reconstruct_reports_class_accuracy(folder, run):
    figures = json.loads(run("reconstruct", folder / "data", "--model", folder / "model", "--json")[1])
    assert len(figures["iou"]) == len(figures["class_accuracy"]) == 2 and figures["shapes"] == 3


def test_scenes_and_objects_do_not_mix(folder, barely_trained, refused, tmp_path):
    assert "holds scenes of 32 m" in refused("train", folder / "data", "-o", tmp_path / "m", "--preset", "city")
    with pytest.raises(InputError, match="takes no scan"):
        Pipeline.from_pretrained(barely_trained)(scan="any.bin")
    assert "size must be" in refused("generate", "--model", folder / "model", "--size", 1e5, "-o", tmp_path / "a.npz")


def test_a_class_that_is_not_near_gives_way_to_the_parents():
    row = np.int32([[x, 0, 0] for x in range(8)])
    coarse = Voxels(row[:4], 2.0, np.zeros(3), {"semantic": np.int32([0, 0, 0, 1])})
    fine = Voxels(row, 1.0, np.zeros(3), {"semantic": np.int32([1, 0, 1, 2, 0, 1, 0, 2])})
    assert within_coarser_classes(fine, coarse, 2).attributes["semantic"].tolist() == [0, 0, 0, 0, 0, 1, 0, 1]


def test_a_scene_wider_than_a_chunk_is_reconstructed_to_its_far_end():
    pipeline = Pipeline.from_pretrained("city", device="cpu")
    strip = trimesh.creation.box([140, 4, 0.01])
    strip = Mesh(np.asarray(strip.vertices), np.asarray(strip.faces), {"semantic": np.zeros(8, np.int32)}, ("road",))
    assert pipeline.assess(strip).shape.levels[0].extents[0] > 135
