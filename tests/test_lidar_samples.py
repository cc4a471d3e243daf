"""Real recordings, against values computed apart from voxcube. Their licences keep them out of this repository."""

from pathlib import Path

import numpy as np
import pyarrow.feather
import pytest
from scipy.spatial import KDTree

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.accumulate import Accumulator
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.labelling import complete_labels
from voxcube.io.lidar.drives import recordings_at
from voxcube.io.lidar.labels import scene_labels
from voxcube.io.scans import read_scan

SAMPLES = Path(__file__).parents[2] / "shared" / "data" / "lidar"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the real LiDAR samples are not beside this checkout")


def opened(folder):
    (drive,) = recordings_at(SAMPLES / folder)[0].open()
    return drive


def scans_of(drive):
    return [scan for _, scan in drive.sweeps(range(len(drive.times)))]


def voxels(scans, size):
    merged = Accumulator(size, scans[0].sensor + np.array([[-1000], [1000]]))
    for scan in scans:
        merged.add(scan.points.positions, np.zeros(len(scan.points), np.int8), scan.sensor)
    return len(merged)


def centimetres(one, other):
    return round(100 * np.median(KDTree(other.points.positions).query(one.points.positions)[0]), 1)


def counts(clouds):
    numbers = np.concatenate([cloud.attributes["semantic"] for cloud in clouds])
    return {number: count for number, count in enumerate(np.bincount(numbers)) if count}


def bounds(clouds):
    return np.array([np.min([c.bounds[0] for c in clouds], 0), np.max([c.bounds[1] for c in clouds], 0)])


def test_semantickitti():
    drive = opened("semantickitti/sequences/00")
    scans = scans_of(drive)
    clouds = [scan.points for scan in scans]
    assert list(map(len, clouds)) == [120_796, 120_067, 123_013]
    assert (voxels(scans, 0.1), voxels(scans, 0.2)) == (128_691, 56_428)
    assert bounds(clouds).round(2).tolist() == [[-32.61, -44.22, -18.34], [156.46, 82.18, 4.56]]
    assert drive.sensors.round(3).tolist() == [[46.979, 2.766, 0.478], [76.71, 5.409, 0.831], [49.949, 3.164, 0.518]]
    assert (centimetres(scans[0], scans[2]), centimetres(scans[2], scans[0])) == (5.9, 6.2)
    expected = {0: 4455, 1: 139, 10: 41530, 11: 53, 20: 2634, 40: 75441, 44: 26857, 48: 43461, 50: 118247, 51: 3121}
    assert counts(clouds) == expected | {
        52: 9,
        60: 1,
        70: 35696,
        71: 8972,
        72: 132,
        80: 747,
        81: 512,
        99: 1854,
        253: 15,
    }


def test_ground_and_buildings_are_told_without_labels():
    points = scans_of(opened("semantickitti/sequences/00"))[0].points
    truth = scene_labels(points)
    guess = complete_labels(points.positions, np.full_like(truth, -1), "road")
    road, building = SCENE_CLASSES.index("road"), SCENE_CLASSES.index("building")
    assert np.mean(guess[truth == road] == road) > 0.95 and np.mean(truth[guess == building] == building) > 0.8


def test_argoverse():
    log = "av2/7fab2350-7eaf-3b7e-a39d-6937a4c1bede"
    drive, table = opened(log), pyarrow.feather.read_table(SAMPLES / log / "annotations.feather").to_pylist()
    scans = scans_of(drive)
    assert [len(scan.points) for scan in scans] == [99_229, 99_466]
    assert (len(drive.tracks), len(np.unique(drive.tracks.times))) == (11_364, 156)
    assert (voxels(scans, 0.1), centimetres(*scans)) == (102_004, 4.1)
    for scan, time, (path,), total in zip(scans, drive.times, drive.frame_files, (9399, 9289), strict=True):
        boxes, stated = drive.tracks.at(time), [row for row in table if row["timestamp_ns"] == int(path.stem)]
        held = [(boxes.take([box]).holders(scan.points.positions)[0] == 0).sum() for box in range(81)]
        assert held == [row["num_interior_pts"] for row in sorted(stated, key=lambda row: row["track_uuid"])]
        assert len(boxes.tracks) == 81 and sum(held) == total
    local = np.column_stack([io.read(drive.frame_files[0][0]).positions, np.ones(99_229)])
    assert np.linalg.lstsq(local, scans[0].points.positions)[0][3].round(3).tolist() == [5223.814, 2385.373, 69.07]


def test_nuscenes():
    (path,) = (SAMPLES / "nuscenes/samples/LIDAR_TOP").iterdir()
    points = io.read(path)
    assert len(points) == 34_688 and (abs(points.positions[:, :2]) < 1).all(1).sum() == 8274
    assert [(values.min(), values.max()) for values in points.attributes.values()] == [(0, 255), (0, 31)]
    assert not (abs(read_scan(path).points.positions[:, :2]) < 1).all(1).any()
    drive = opened("nuscenes/t4dataset")
    assert drive.sensors.tolist() == [[0, 0, 2], [10, 0, 2], [20, 0, 2]] and len(drive.tracks) == 4
    with pytest.raises(InputError, match=r"001\.pcd\.bin: seems to have 4 columns"):
        scans_of(drive)


@pytest.mark.parametrize(
    ("pattern", "unit", "corners", "classes"),
    [
        (
            "ign/*77055_627760*",
            1,
            [[770550, 6277550, 20.72], [770600, 6277600, 39.62]],
            {1: 581, 2: 22343, 3: 2497, 4: 2449, 5: 17875, 6: 14908},
        ),
        (
            "ign/*.laz",
            1,
            [[770500, 6277500, 20.21], [770650, 6277600, 43.49]],
            {1: 16603, 2: 163898, 3: 7903, 4: 10820, 5: 97148, 6: 109355, 64: 210},
        ),
        (
            "ahn3/*.laz",
            1,
            [[85000.001, 447412.8, -0.606], [85072.299, 447641.299, 26.329]],
            {1: 86308, 2: 87130, 6: 33312, 9: 568, 26: 1114},
        ),
        (
            "laspy/*.las",
            1200 / 3937,
            [[2445180, 604300, 1352.7], [2445239.99, 604339.98, 1403.96]],
            {2: 9808, 3: 158, 4: 724, 5: 10956, 6: 3737, 7: 25},
        ),
    ],
)
def test_las(pattern, unit, corners, classes):
    clouds = [io.read(path) for path in (SAMPLES / "las").glob(pattern)]
    np.testing.assert_allclose(bounds(clouds) / unit, corners, rtol=0, atol=1e-6)
    assert counts(clouds) == classes
