"""Drives in each dataset's layout, written from a known street."""

import json
import shutil

import numpy as np
import pyarrow.feather
import pyarrow.parquet
import pytest
import recordings as street
from recordings import CAR, FRAMES, MOVING, PARKED, PERIOD, WALL, WORLD

from voxcube.data.drives import drive_chunk
from voxcube.errors import InputError
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.io.lidar.drives import recordings_at
from voxcube.io.lidar.labels import scene_labels

DATASETS = ("kitti", "argoverse", "nuscenes", "waymo")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    return folder, {name: getattr(street, f"write_{name}")(folder / name) for name in DATASETS}


@pytest.fixture
def copy_of(written, tmp_path):
    return lambda name: shutil.copytree(written[0] / name, tmp_path / name)


def opened(folder):
    (recording,) = recordings_at(folder)
    (drive,) = recording.open()
    return drive


def read_all(folder):
    drive = opened(folder)
    return list(drive.sweeps(range(len(drive.times))))


def named(labels):
    return np.array([*SCENE_CLASSES, "noise", "unlabelled"])[labels]


@pytest.mark.parametrize(("name", "tolerance"), [("kitti", 1e-4), ("argoverse", 0.03), ("nuscenes", 1e-4)])
def test_scans_land_on_the_street(written, name, tolerance):
    sweeps = read_all(written[0] / name)
    assert [frame for frame, _ in sweeps] == list(range(FRAMES))
    for frame, scan in sweeps:
        truth = street.sweep(frame)
        np.testing.assert_allclose(scan.points.positions, truth.world, rtol=0, atol=tolerance)
        np.testing.assert_allclose(scan.sensor, truth.sensor[:3, 3], rtol=0, atol=1e-6)
        labels = named(scene_labels(scan.points))
        known = labels != "unlabelled"
        assert (labels == np.array(["road", "building", "vehicle", "vehicle"])[truth.things])[known].all()
        assert known.any() == (name == "kitti" or (name == "nuscenes" and frame in (1, 4)))


def test_waymo_follows_each_pixels_pose_and_joins_by_key(written):
    sweeps, truth = read_all(written[0] / "waymo"), written[1]["waymo"]
    assert len(sweeps) == len(truth) == FRAMES * 4
    for frame, scan in sweeps:
        (key,) = [key for key, points in truth.items() if key[0] == frame and len(points) == len(scan.points)]
        np.testing.assert_allclose(scan.points.positions, truth[key], rtol=0, atol=1e-3)
        labels = named(scene_labels(scan.points))
        if key[1] == 1 and frame in (1, 4):
            assert abs(scan.points.positions[labels == "road", 2] - WORLD[2]).max() < 1e-3
            assert abs(scan.points.positions[labels == "building", 1] - WORLD[1] - WALL).max() < 1e-3
        else:
            assert (labels == "unlabelled").all()


@pytest.mark.parametrize("name", DATASETS[1:])
def test_boxes_follow_the_cars_between_and_beyond_key_frames(written, name):
    drive = opened(written[0] / name)
    assert drive.tracks.moves.tolist() == [True, False]
    for frame, time in enumerate(drive.times):
        boxes, truth = drive.tracks.at(time), np.array([*street.cars(frame * PERIOD).values()])
        np.testing.assert_allclose(boxes.sizes, [CAR, CAR])
        np.testing.assert_allclose(
            boxes.poses, truth, rtol=0, atol=0.03 if name == "waymo" else 1e-6
        )  # a heading alone


def in_car(positions, thing, frame, margin=0.15):
    local = street.apply(np.linalg.inv(street.cars(frame * PERIOD)[thing]), positions)
    return (abs(local) < CAR / 2 + margin).all(1)


@pytest.mark.parametrize("name", DATASETS)
def test_a_chunk_has_the_moving_car_once_and_whole(written, name):
    chunk = drive_chunk(opened(written[0] / name), 1, 25.6)
    positions, labels = chunk.shape.positions, named(chunk.shape.attributes["semantic"])
    assert len(np.unique(np.floor(positions / 0.1), axis=0)) == len(positions)
    np.testing.assert_allclose(chunk.ground[2], WORLD[2], atol=0.051)
    _, y, z = (positions - WORLD).T
    standing, on_moving = (z > 0.25) & (y < WALL - 0.3), in_car(positions, MOVING, 1)
    assert (on_moving | in_car(positions, PARKED, 1))[standing].all()  # no trail
    assert np.mean(labels[standing] == "vehicle") > 0.99
    single = street.sweep(1)
    assert (on_moving & standing).sum() > 2 * len(
        np.unique(np.floor(single.world[single.things == MOVING] / 0.1), axis=0)
    )
    road, wall, normals = (z < 0.03) & (y < WALL - 1), (z > 1) & (y > WALL - 0.1), chunk.shape.attributes["normal"]
    assert np.mean(labels[road] == "road") > 0.99 and np.mean(labels[wall] == "building") > 0.95
    assert np.mean(normals[road, 2] > 0.95) > 0.97 and np.mean(normals[wall, 1] < -0.95) > 0.97
    # The rings of a scan are a metre apart here, and yet each column of the road has a point.
    far = (abs(positions[:, :2] - WORLD[:2] - [-8, -10]) < 3).all(1)
    assert len(np.unique(np.floor(positions[far, :2] / 0.1), axis=0)) >= 60 * 60
    assert len(chunk.scans) >= 3
    for scan in chunk.scans:  # each agrees with the scene, whenever it was taken
        ends = scan.points.positions
        high = ends[(ends[:, 2] > WORLD[2] + 0.25) & (ends[:, 1] < WORLD[1] + WALL - 0.3)]
        assert (in_car(high, MOVING, 1) | in_car(high, PARKED, 1)).all()
        on_the_way = scan.sensor + np.linspace(0, 0.9, 30)[:, None, None] * (ends - scan.sensor)
        assert not in_car(on_the_way.reshape(-1, 3), MOVING, 1, -0.5).any()


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def without_line(path, number):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:number] + lines[number + 1 :]))


def without_row(path, _=None):
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text())[1:]))
    elif path.suffix == ".feather":
        pyarrow.feather.write_feather(pyarrow.feather.read_table(path).slice(2), path)
    else:
        pyarrow.parquet.write_table(pyarrow.parquet.read_table(path).slice(1), path)


def removed(path, _=None):
    path.unlink()


def four_columns(path, _=None):
    np.fromfile(path, "<f4").reshape(-1, 5)[:5000, :4].tofile(path)


@pytest.mark.parametrize(
    ("file", "damage", "amount", "cause"),
    [
        ("kitti/poses.txt", removed, None, "without poses"),
        ("kitti/poses.txt", without_line, 4, "none for frame 8"),
        ("kitti/poses.txt", cut, 5, "cut short"),
        ("kitti/poses.txt", cut, 60, "cut short"),
        ("kitti/calib.txt", removed, None, "no such file"),
        ("kitti/calib.txt", without_line, 1, "no line Tr"),
        ("kitti/velodyne/000004.bin", cut, 6, "cut short"),
        ("kitti/labels/000004.label", cut, 400, "one of them is cut"),
        ("argoverse/city_SE3_egovehicle.feather", removed, None, "no such file"),
        ("argoverse/city_SE3_egovehicle.feather", without_row, None, f"no pose for the time {street.START}"),
        (f"argoverse/sensors/lidar/{street.START}.feather", cut, 999, "cut short"),
        ("nuscenes/v1.0-mini/ego_pose.json", without_row, None, "has no row pose5"),
        ("nuscenes/v1.0-mini/ego_pose.json", cut, 9, "cut short"),
        ("nuscenes/sweeps/LIDAR_TOP/2.pcd.bin", four_columns, None, "seems to have 4 columns"),
        ("nuscenes/lidarseg/1.bin", cut, 9, "one of them is cut"),
        ("waymo/vehicle_pose/segment.parquet", without_row, None, "no pose for the time"),
        ("waymo/lidar_pose/segment.parquet", without_row, None, "no pose for the time"),
        ("waymo/lidar_pose/segment.parquet", removed, None, "no such file"),
        ("waymo/lidar_calibration/segment.parquet", without_row, None, "no row for LiDAR"),
        ("waymo/lidar/segment.parquet", cut, 999, "cut short"),
    ],
)
def test_a_damaged_drive_names_the_file_and_the_cause(copy_of, tmp_path, file, damage, amount, cause):
    folder = copy_of(file.split("/")[0])
    damage(tmp_path / file, amount)
    with pytest.raises(InputError) as raised:
        read_all(folder)
    assert str(raised.value).startswith(f"{tmp_path / file}: ") and cause in str(raised.value)


def test_a_lost_row_of_poses_is_noticed_even_where_enough_are_left(copy_of):
    folder = copy_of("kitti")
    (folder / "times.txt").write_text("0.1\n" * (FRAMES + 3))
    (folder / "velodyne" / "000008.bin").unlink()
    without_line(folder / "poses.txt", 1)
    with pytest.raises(InputError, match="some are missing"):
        opened(folder)


def test_a_table_cannot_name_a_file_outside_its_dataset(copy_of):
    table = copy_of("nuscenes") / "v1.0-mini" / "sample_data.json"
    table.write_text(table.read_text().replace("sweeps/LIDAR_TOP", "../kitti/velodyne"))
    with pytest.raises(InputError, match="lies outside"):
        opened(table.parent)


@pytest.mark.parametrize("name", DATASETS)
def test_damage_gives_a_drive_or_a_message(copy_of, name):
    folder, random, refused = copy_of(name), np.random.default_rng(0), 0
    tables = [path for path in sorted(folder.rglob("*.*")) if path.is_file() and not path.stem[0].isdigit()]
    for trial in range(40):
        path = tables[trial % len(tables)]
        original = path.read_bytes()
        data = np.frombuffer(original, np.uint8).copy()
        data[random.integers(len(data), size=2)] = random.integers(48, 58 if trial % 2 else 256, 2)
        path.write_bytes(data[: random.integers(len(data)) if trial % 5 == 0 else None].tobytes())
        try:
            drive = opened(folder)
            assert all(np.isfinite(scan.points.positions).all() for _, scan in drive.sweeps([0]))
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
        path.write_bytes(original)
    assert refused
