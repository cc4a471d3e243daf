"""The scan simulator, the plan of roads, pictures of streets, and `voxcube scan`."""

import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import io
from voxcube.cli.scanning import SensorName
from voxcube.geometry.classes import SCENE_CLASSES, SCENE_COLOURS, class_colour, class_coloured
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import EYE, FOCAL, LOOKING_UP, from_street, picture
from voxcube.geometry.roads import roads_of
from voxcube.geometry.scanning import SENSORS, Sensor, places, random_sensor, simulate
from voxcube.geometry.voxelize import voxelize
from voxcube.io.lidar.drives import recordings_at
from voxcube.io.lidar.labels import scene_labels

SMALL = Sensor(tuple(np.linspace(-40, 30, 24)), 180, 1.7, 60.0, noise=0, dropout=0, realism=0)
# An L of road between lawns. Each is a class and two corners; those with no height are single sheets.
STREET = [
    ("road", (-30, -4, 0), (30, 4, 0)),
    ("road", (22, 4, 0), (30, 30, 0)),
    ("terrain", (-30, 4, 0), (22, 30, 0)),
    ("terrain", (-30, -20, 0), (30, -4, 0)),
    ("building", (-20, 8, 0), (10, 18, 9)),
    ("vehicle", (-2, -3.8, 0.2), (2.4, -2, 1.5)),
    ("vegetation", (-14, -12, 0), (-6, -7, 5)),
]


def scene(parts=STREET):
    boxes = [trimesh.creation.box(bounds=[low, np.add(high, [0, 0, low[2] == high[2]])]) for _, low, high in parts]
    for box, (_, low, high) in zip(boxes, parts, strict=True):
        box.update_faces(box.face_normals[:, 2] < (-0.5 if low[2] == high[2] else 2))
    whole = trimesh.util.concatenate(boxes)
    semantic = np.repeat([SCENE_CLASSES.index(name) for name, _, _ in parts], 8).astype(np.int32)
    return Mesh(np.asarray(whole.vertices), np.asarray(whole.faces), {"semantic": semantic}, SCENE_CLASSES).compacted()


def outside(points, label, parts=STREET):
    """The distance from each point to the nearest box of a class."""
    boxes = [(low, high) for name, low, high in parts if name == label]
    return np.min([np.linalg.norm(points - points.clip(low, high), axis=1) for low, high in boxes], 0)


@pytest.mark.parametrize("seed", range(4))
def test_exact_rays_match_a_test_of_every_ray_with_every_face(seed):
    rng = np.random.default_rng(seed)
    corners = rng.normal(0, 8, (150, 1, 3)) + rng.normal(0, 1, (150, 3, 3)) * rng.choice([0.5, 6], (150, 1, 1))
    semantic = rng.integers(len(SCENE_CLASSES), size=150)
    mesh = Mesh(corners.reshape(-1, 3), np.arange(450).reshape(-1, 3), {"semantic": semantic.repeat(3)}, SCENE_CLASSES)
    sensor, heading = replace(SMALL, tilt=(5.0, -9.0), max_range=15.0), rng.uniform(0, 7)
    scan = simulate(mesh, rng.normal(size=3), sensor, rng, heading)

    up, around = np.meshgrid(np.radians(sensor.elevations), np.arange(180) * np.pi / 90, indexing="ij")
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)
    rays = rays @ trimesh.transformations.euler_matrix(*np.radians(sensor.tilt), heading)[:3, :3].T
    x, y, z = np.linalg.solve((corners - scan.sensor).mT, rays.T).transpose(1, 0, 2)  # each ray in each face's corners
    ranges = np.where((x >= 0) & (y >= 0) & (z >= 0), 1 / (x + y + z), np.inf)
    hit = (ranges.min(0) < 15) & (ranges.min(0) > 0.5)
    assert hit.sum() > 1000
    np.testing.assert_allclose(scan.points.positions, scan.sensor + rays[hit] * ranges.min(0)[hit, None], atol=1e-4)
    np.testing.assert_array_equal(scan.points.attributes["semantic"], semantic[ranges.argmin(0)[hit]])


def test_no_ray_slips_between_faces_that_meet_under_the_sensor():
    room = trimesh.creation.box([20, 20, 20]).subdivide().subdivide()
    scan = simulate(Mesh(room.vertices, room.faces), np.zeros(3), SMALL, np.random.default_rng(0))
    assert len(scan.points) == 24 * 180
    np.testing.assert_allclose(abs(scan.points.positions).max(1), 10, atol=1e-4)


def test_a_real_sensor_is_noisy_enters_foliage_and_loses_glass():
    mesh, rng = scene(), np.random.default_rng(0)
    real = simulate(mesh, np.array([-3.0, 1, 0]), SENSORS["kitti"], rng).points
    exact = simulate(mesh, np.array([-3.0, 1, 0]), replace(SENSORS["kitti"], realism=0, dropout=0), rng).points

    def of(points, name):
        return points.positions[points.attributes["semantic"] == SCENE_CLASSES.index(name)]

    def panes(points):
        side = of(points, "vehicle")
        return np.count_nonzero((abs(side[:, 1] + 2) < 0.1) & (side[:, 2] > 1) & (side[:, 2] < 1.35))

    assert 0.01 < of(real, "building")[:, 1].std() < 0.03
    depths = np.minimum(-7 - of(real, "vegetation")[:, 1], -6 - of(real, "vegetation")[:, 0])
    assert 0.05 < np.median(depths) < 0.5 < depths.max()
    assert outside(of(real, "vegetation"), "vegetation").max() < 0.15
    assert 0 < panes(real) < 0.5 * panes(exact)


def test_random_sensors_vary_and_half_are_like_kittis():
    rng = np.random.default_rng(0)
    sensors = [random_sensor(rng) for _ in range(300)]
    like = [
        len(each.elevations) == 64 and abs(each.elevations[0] + 24.3) + abs(each.elevations[-1] - 2.4) < 2
        for each in sensors
    ]
    assert 0.4 < np.mean(like) < 0.6
    assert all(1.5 <= each.height <= 2.4 for each in sensors)
    assert {len(each.elevations) for each in sensors} >= {32, 64, 128}


def test_places_are_on_free_road_and_as_near_as_it_allows():
    rng = np.random.default_rng(0)
    near, far = places(scene(), 200, rng, (0, 0), 6), places(scene(), 20, rng, (0, 25), 3)
    assert np.hypot(*near.T[:2]).max() <= 6
    assert outside(np.r_[near, far], "road").max() < 1e-6
    assert outside(near, "vehicle").min() > 1
    assert np.hypot(far[:, 0], far[:, 1] - 25).max() < 25


def test_places_in_a_mesh_with_no_classes_are_on_its_low_ground():
    found = places(scene().keeping(set()), 100, np.random.default_rng(0), (0, -2), 8)
    assert abs(found[:, 2]).max() < 1e-6
    assert outside(found, "vehicle").min() > 1


def test_a_drive_follows_the_road_round_its_corner():
    stops, headings, metres = roads_of(scene()).drive(40)
    assert outside(stops, "road").max() < 1e-6
    assert outside(stops, "vehicle").min() > 1.5
    assert np.ptp(stops[:, 0]) > 50 and np.ptp(stops[:, 1]) > 22
    steps = np.diff(stops, axis=0)
    np.testing.assert_allclose(np.linalg.norm(steps, axis=1), np.diff(metres), rtol=0.05)
    assert np.cos(np.arctan2(steps[:, 1], steps[:, 0]) - headings[1:]).min() > 0.9


def test_classes_give_colours_unless_there_are_some():
    mesh = replace(scene(), classes=("road", "sidewalk", "lava"))
    colours = np.rint(255 * class_coloured(mesh).attributes["colour"])
    found = {int(label): tuple(colour) for label, colour in zip(mesh.attributes["semantic"], colours, strict=True)}
    assert found[0] == SCENE_COLOURS["road"] and found[2] == class_colour("lava")
    assert len(set(found.values())) == len(found) == 5
    painted = replace(mesh, attributes=mesh.attributes | {"colour": np.zeros_like(colours)})
    assert class_coloured(painted) is painted


def test_the_street_view_is_a_pinhole_cameras():
    """The road passes behind the eye, so it is drawn only if it is cut at the near plane."""
    parts = [("road", (-50, -50, 0), (50, 50, 0)), ("vehicle", (10, 1, 0), (10.01, 3, 1.5))]
    pixels = np.array(from_street(scene(parts), 200, (np.zeros(3), 0.0))).astype(int)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 80)
    rises = np.arctan2(np.array([1.5, 0]) - EYE, 10) - LOOKING_UP
    np.testing.assert_allclose([rows.min(), rows.max() + 1], 100 - 200 * FOCAL * np.tan(rises), atol=1.5)
    np.testing.assert_allclose([columns.min(), columns.max() + 1], 100 - 200 * FOCAL * np.array([0.3, 0.1]), atol=2.5)
    np.testing.assert_allclose(pixels[-1], np.tile(SCENE_COLOURS["road"], (200, 1)), atol=12)


def test_a_street_has_two_views_and_anything_else_one(run, tmp_path):
    place, heading = roads_of(scene()).outlook()
    assert abs(place[1]) < 3 and abs(np.sin(heading)) < 0.1 and place[0] * np.cos(heading) < 0
    io.write(scene(), tmp_path / "street.ply")
    assert run("convert", tmp_path / "street.ply", tmp_path / "street.png")[0] == 0
    assert Image.open(tmp_path / "street.png").size == (1536, 768)
    assert picture(scene(STREET[4:]), 64).size == picture(scene().keeping(set()), 64).size == (64, 64)


@pytest.mark.parametrize("suffix", [".ply", ".npz"])
def test_written_scans_come_back_onto_the_scene_with_its_classes(run, tmp_path, suffix):
    shift = np.array([300.0, -40, 12])
    mesh = scene().transformed(np.eye(3), shift)
    io.write(voxelize(mesh, 0.25) if suffix == ".npz" else mesh, tmp_path / f"street{suffix}")
    status, out, _ = run(
        "scan", tmp_path / f"street{suffix}", "-o", tmp_path, "-n", 3, "--sensor", "nuscenes", "--json"
    )
    assert status == 0 and json.loads(out)["sequence"] == str(tmp_path / "sequences" / "00")
    ((drive,),) = (recording.open() for recording in recordings_at(tmp_path / "sequences" / "00"))
    clouds = [scan.points for _, scan in drive.sweeps(range(3))]
    points = np.concatenate([each.positions for each in clouds]) - shift
    labels = np.concatenate([scene_labels(each) for each in clouds])
    assert {SCENE_CLASSES[label] for label in np.unique(labels)} == {name for name, _, _ in STREET}
    for label in np.unique(labels):
        assert np.quantile(outside(points[labels == label], SCENE_CLASSES[label]), 0.95) < 0.15
    raw = np.concatenate([np.fromfile(path, "<u4") for path in tmp_path.glob("sequences/00/labels/*.label")])
    assert set(raw) == {10, 40, 50, 70, 72} and len(raw) == json.loads(out)["points"]


def test_a_second_run_adds_a_sequence_that_its_seed_decides(run, tmp_path):
    io.write(scene().keeping(set()), tmp_path / "plain.glb")
    for seed in (1, 1, 2):
        assert (
            run("scan", tmp_path / "plain.glb", "-o", tmp_path / "out", "-n", 1, "--sensor", "random", "--seed", seed)[
                0
            ]
            == 0
        )
    first, same, other = (path.read_bytes() for path in sorted(tmp_path.glob("out/sequences/0?/velodyne/000000.bin")))
    assert first == same != other
    assert not np.fromfile(tmp_path / "out/sequences/00/labels/000000.label", "<u4").any()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["sequences"]


def test_bad_input_is_refused_and_leaves_nothing(refused, tmp_path):
    street, small, out = tmp_path / "street.ply", tmp_path / "small.ply", tmp_path / "out"
    io.write(scene(), street)
    io.write(scene().in_unit_box(), small)
    assert "in metres" in refused("scan", small, "-o", out)
    assert "no such file" in refused("scan", tmp_path / "none.npz", "-o", out)
    assert "is a file" in refused("scan", street, "-o", street)
    assert "kitti" in refused("scan", street, "-o", out, "--sensor", "kitty")
    refused("scan", street, "-o", out, "-n", 0)
    assert not out.exists()
    assert set(get_args(SensorName)) == {*SENSORS, "random"}
