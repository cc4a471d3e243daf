"""Drives and tiles through `prepare`, and their points through training's voxelizer."""

import json
import os
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import recordings as street
import trimesh
from test_lidar_files import US_FOOT, write_las

from voxcube import io
from voxcube.data.dataset import Dataset, stored_scan
from voxcube.data.drives import drive_chunk, middle_frames
from voxcube.data.prepare import prepare
from voxcube.data.reading import list_shapes
from voxcube.geometry.accumulate import Accumulator
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.patches import patches
from voxcube.geometry.planes import facing_normals
from voxcube.geometry.points import Points
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_levels
from voxcube.io.lidar.drives import recordings_at

CORNER = np.array([770_500.0, 6_277_500, 20])


@pytest.fixture(scope="module")
def kitti(tmp_path_factory):
    root = tmp_path_factory.mktemp("kitti")
    street.write_kitti(root / "sequences" / "00")
    return root


def stamps(dataset):
    return {entry.name: dataset.path(entry).stat().st_mtime_ns for entry in dataset.entries}


def test_accumulating_gives_each_voxels_mean_and_majority():
    random = np.random.default_rng(0)
    positions = np.concatenate([random.uniform(-30, 30, (300_000, 3)), random.uniform(0, 0.5, (20_000, 3))]) + CORNER
    cells, rows = np.unique(np.floor(positions / 0.1), axis=0, return_inverse=True)
    labels = np.where((np.bincount(rows)[rows] > 50) & (random.random(len(rows)) < 0.2), 9, rows % 8).astype(np.int8)
    merged = Accumulator(0.1, CORNER + np.array([[-30], [30]]))
    for part in np.array_split(np.arange(len(rows)), 3):
        merged.add(positions[part], labels[part], CORNER)
    merged.add(CORNER + np.array([[31.0, 0, 0], [np.nan, 0, 0]]), np.zeros(2, np.int8), CORNER)
    points = merged.points()
    points = points.take(np.lexsort(np.floor(points.positions / 0.1).T[::-1]))
    means = np.stack([np.bincount(rows, column) / np.bincount(rows) for column in positions.T], 1)
    np.testing.assert_allclose(points.positions, means, rtol=0, atol=2e-4)
    np.testing.assert_array_equal(points.attributes["semantic"], np.arange(len(cells)) % 8)


def test_a_balls_points_give_its_normals_and_its_surface():
    directions = np.random.default_rng(0).normal(size=(200_000, 3))
    merged = Accumulator(0.1, np.array([[-4.0] * 3, [4.0] * 3]))
    merged.add(
        3 * directions / np.linalg.norm(directions, axis=1, keepdims=True), np.zeros(200_000, np.int8), np.zeros(3)
    )
    points = merged.points()
    normals = facing_normals(points.positions, points.attributes["facing"], 0.1)
    assert np.quantile((normals * points.positions).sum(1) / -3, 0.01) > 0.99  # seen from within
    for size in (0.1, 0.4):
        mesh = patches(
            Points(points.positions, {"normal": normals}),
            -np.eye(3),
            np.full(3, 8.0),
            np.array([[0.0] * 3, [12.0] * 3]),
            size,
        )
        (voxels,) = voxelize_levels(mesh, size, np.zeros(3), [1])
        own = np.unique(np.floor((8 - points.positions) / size), axis=0)
        assert len(own) <= len(voxels) == len(np.unique(np.concatenate([own, voxels.ijk]), axis=0)) < 1.25 * len(own)
        assert ((voxels.attributes["normal"] * (8 - voxels.centres)).sum(1) > 0).mean() > 0.99
        assert extract_mesh(voxels).areas.sum() == pytest.approx(4 * np.pi * 9, rel=0.12)


def test_stray_points_stay_one_voxel_each():
    positions = np.random.default_rng(0).uniform(0, 20, (500, 3))
    points = Points(positions, {"normal": positions.astype(np.float32)})
    (voxels,) = voxelize_levels(patches(points, np.eye(3), np.zeros(3), points.bounds, 0.1), 0.1, np.zeros(3), [1])
    np.testing.assert_array_equal(np.unique(voxels.ijk, axis=0), np.unique(np.floor(positions / 0.1), axis=0))
    assert (patches(points, np.eye(3), np.zeros(3), points.bounds + 50, 0.1).vertices < 50).all()


@pytest.mark.parametrize("given", ["", "sequences", "sequences/00"])
def test_a_drive_is_found_from_any_of_its_folders(kitti, run, given):
    described = json.loads(run("info", kitti / given, "--json")[1])
    assert described["scans"] == street.FRAMES and described["drives"][0]["dataset"] == "SemanticKITTI"
    assert described["points"] == sum(len(street.sweep(frame).world) for frame in range(street.FRAMES))


def test_a_drive_is_prepared_once_and_again_when_it_changes(kitti, tmp_path):
    root = shutil.copytree(kitti, tmp_path / "kitti")
    dataset, _ = prepare([root], tmp_path / "set")
    (entry,), before = dataset.entries, stamps(dataset)
    assert (dataset.preset, dataset.metres, entry.category, entry.classes) == ("city", 102.4, "", SCENE_CLASSES)
    shape = dataset.shape(entry)
    assert (
        len(np.unique(np.floor(shape.positions / 0.1), axis=0)) == len(shape)
        and len(stored_scan(dataset.path(entry), np.random.default_rng(0)).points) > 10_000
    )
    assert abs(shape.positions[shape.attributes["semantic"] == SCENE_CLASSES.index("road"), 2]).mean() < 0.01
    assert stamps(prepare([root], tmp_path / "set")[0]) == before
    (tmp_path / "set" / "dataset.json").unlink()  # as after a kill
    assert stamps(prepare([root], tmp_path / "set")[0]) == before
    for name in ("poses.txt", "labels/000005.label"):
        os.utime(root / "sequences" / "00" / name, (1, 1))
        now = stamps(prepare([root], tmp_path / "set")[0])
        assert now != before
        before = now
    assert len(list((tmp_path / "set").rglob("*.npz"))) == 1


def test_a_bad_drive_is_refused_and_leaves_nothing(kitti, tmp_path, refused):
    root = shutil.copytree(kitti, tmp_path / "kitti")
    (root / "sequences/00/velodyne/000005.bin").write_bytes(
        (root / "sequences/00/velodyne/000005.bin").read_bytes()[:-3]
    )
    assert "000005.bin: is cut short" in refused("prepare", root, "-o", tmp_path / "set")
    (root / "sequences/00/poses.txt").unlink()
    assert "poses.txt: no such file" in refused("prepare", root, "-o", tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_a_datasets_test_drives_train_when_there_are_no_others(kitti, tmp_path):
    street.write_kitti(tmp_path / "sequences" / "11", labelled=False)
    (entry,) = prepare([tmp_path / "sequences"], tmp_path / "set", metres=25.6)[0].entries
    assert entry.split == "train" and "semantic" in entry.attributes
    shutil.copytree(kitti / "sequences" / "00", tmp_path / "sequences" / "00")
    assert [entry.split for entry in prepare([tmp_path / "sequences"], tmp_path / "set", metres=25.6)[0].entries] == [
        "train",
        "test",
    ]


def test_chunks_follow_the_route_and_memory_does_not(kitti):
    (drive,) = recordings_at(kitti / "sequences" / "00")[0].open()
    ((_, scan),) = drive.sweeps([0])
    peaks = []
    for length in (100, 1000):
        places = np.concatenate([np.arange(length // 5), np.arange(length // 5)[::-1]])[:, None] * [5.0, 0, 0]
        long = replace(drive, times=np.arange(len(places)), sensors=scan.sensor + places)
        long = replace(long, sweeps=lambda frames, p=places: ((f, scan.transformed(np.eye(3), p[f])) for f in frames))
        middles = middle_frames(long, 25.6)
        gaps = np.diff(np.sort(places[middles, 0]))
        assert gaps.min() > 6.4 and gaps.max() <= 25.6 * 0.6  # there and back, and yet once
        tracemalloc.start()
        assert drive_chunk(long, middles[len(middles) // 2], 25.6)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def aerial(east, unit=1.0):
    """A tile of 20 m on a slope, with a flat roof over its middle, noise in the sky and a point withheld."""
    x, y = np.random.default_rng(east).uniform(0, 20, (2, 6000))
    roof, noise = (abs(x - 10) < 4) & (abs(y - 10) < 4), np.arange(6000) < 20
    z = np.where(noise, 15, np.where(roof, 8, 0.05 * (x + east)))
    return {
        "positions": (CORNER + np.stack([x + east, y, z], 1)) / unit,
        "classes": np.where(noise, 7, np.where(roof, 6, 2)),
    }


@pytest.mark.parametrize("unit", [1.0, US_FOOT])
def test_adjoining_tiles_are_one_scene_in_metres(tmp_path, run, unit):
    (tmp_path / "tiles").mkdir()
    for east in (0, 20, 2000):
        write_las(tmp_path / "tiles" / f"{east}.laz", keys=[(3076, 9001 if unit == 1 else 9003)], **aerial(east, unit))
    assert json.loads(run("prepare", tmp_path / "tiles", "-o", tmp_path / "set", "--json")[1])["shapes"] == 2
    dataset = Dataset.open(tmp_path / "set")
    shape = dataset.shape(dataset.entries[0])
    np.testing.assert_allclose(shape.extents, [40, 20, 8], atol=0.1)
    ground = shape.attributes["semantic"] == SCENE_CLASSES.index("terrain")
    x, _, z = shape.positions[ground].T
    assert np.std(z - 0.05 * x) < 0.01 and ground.sum() > 0.95 * (400 * 200 - 2 * 80 * 80)
    assert np.mean(shape.attributes["normal"][:, 2] > 0.99) > 0.99 and (~ground).sum() > 0.9 * 2 * 80 * 80
    listed = list_shapes(tmp_path / "tiles", None, None)[0]
    np.testing.assert_allclose(listed.surface().bounds[0], CORNER, rtol=0, atol=0.15)


def test_clouds_with_no_coordinate_system_do_not_merge_on_top_of_each_other(tmp_path):
    for name in "ab":
        write_las(tmp_path / f"{name}.las", **aerial(0))
    io.write(io.read(tmp_path / "a.las"), tmp_path / "c.ply")
    dataset, _ = prepare([tmp_path], tmp_path / "set")
    assert [entry.name for entry in dataset.entries] == ["a.las#0", "b.las#0", "c.ply#0"]
    assert len({len(dataset.shape(entry)) for entry in dataset.entries}) == 1


def test_a_folder_of_meshes_stays_one_beside_lidar_lookalikes(tmp_path):
    for name in ("velodyne/a.stl", "sensors/lidar/b.stl"):
        trimesh.creation.box().export(street.made(tmp_path / "parts" / name))
    write_las(tmp_path / "parts" / "c.las")
    for name in ("buffer.bin", "table.feather"):
        (tmp_path / "parts" / name).write_bytes(bytes(64))
    dataset, skipped = prepare([tmp_path / "parts"], tmp_path / "set")
    assert (len(dataset.entries), dataset.metres, skipped) == (3, None, [])
