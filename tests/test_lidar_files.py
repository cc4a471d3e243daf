"""Single LiDAR files, written by other libraries or byte by byte."""

import json
import struct

import laspy
import lzf
import numpy as np
import pypcd4
import pyproj
import pytest
import recordings as street
import trimesh

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.points import Points
from voxcube.geometry.voxels import Voxels
from voxcube.io.lidar.labels import ASPRS, KITTI, NOISE, UNLABELLED, WAYMO, scene_class, scene_labels
from voxcube.io.scans import read_scan

US_FOOT = 1200 / 3937
TRIALS = 150
SWEEP = street.sweep(0)
LEVEL = street.pose([0, 0, 0], SWEEP.sensor[:3, 3])
ROWS = SWEEP.rows(LEVEL, np.arange(len(SWEEP.world)) % 32)[: len(SWEEP.world) // 20 * 20]  # whole rows either way
SURVEY = np.random.default_rng(0).integers(0, 5000, (300, 3)) / 100 + [770500, 6277500, 20]


def saved(path, rows):
    rows.tofile(path)
    return path


@pytest.mark.parametrize(("name", "columns"), [("a.bin", 4), ("A.BIN", 4), ("a.pcd.bin", 5), ("A.PCD.BIN", 5)])
def test_a_raw_scan_is_read_by_its_name(tmp_path, run, name, columns):
    path = saved(tmp_path / name, ROWS[:, :columns])
    np.testing.assert_array_equal(io.read(path).positions, ROWS[:, :3].astype(np.float64), strict=True)
    described = json.loads(run("info", path, "--json")[1])
    assert described["points"] == len(ROWS) and described["extents"] == pytest.approx(np.ptp(ROWS[:, :3], axis=0))


@pytest.mark.parametrize("order", [slice(None), np.random.default_rng(0).permutation(len(ROWS))[:600]])
@pytest.mark.parametrize(("name", "columns"), [("a.bin", 5), ("a.pcd.bin", 4), ("a.bin", 3), ("a.bin", 6)])
def test_another_count_of_columns_is_refused(tmp_path, order, name, columns):
    rows = np.column_stack([ROWS, np.zeros(len(ROWS), "<f4")])[order, :columns]
    with pytest.raises(InputError, match=f"{name}: seems to have {columns} columns"):
        io.read(saved(tmp_path / name, rows))


def test_doubles_and_a_cut_are_refused_and_lost_rays_dropped(tmp_path):
    with pytest.raises(InputError, match="float32"):
        io.read(saved(tmp_path / "a.bin", ROWS[:, :4] * np.float64(1.1)))
    with pytest.raises(InputError, match="cut short"):
        io.read(saved(tmp_path / "a.bin", ROWS[:, :4].ravel()[:-1]))
    rows = ROWS[:, :4].copy()
    rows[::10, :3] = np.nan
    assert len(io.read(saved(tmp_path / "a.bin", rows))) == len(rows) * 9 // 10


def test_a_scan_loses_its_own_vehicle_and_knows_its_sensor(tmp_path):
    own = np.array([[0, 0, 0, 0], [1.6, 1.4, -0.6, 0], [-0.5, 0.3, -0.2, 0]], "<f4")
    scan = read_scan(saved(tmp_path / "a.bin", np.concatenate([own, ROWS[:, :4]])))
    np.testing.assert_array_equal(scan.points.positions, ROWS[:, :3])
    assert not scan.sensor.any() and not scan.points.attributes
    (sweep, *_) = sorted(street.write_argoverse(tmp_path / "log").glob("sensors/lidar/*"))
    np.testing.assert_allclose(read_scan(sweep).sensor, street.MOUNT[:3, 3])
    cloud = pypcd4.PointCloud.from_xyz_points(SWEEP.world)
    cloud.metadata.viewpoint = (*SWEEP.sensor[:3, 3], 1, 0, 0, 0)
    cloud.save(tmp_path / "a.pcd")
    np.testing.assert_allclose(read_scan(tmp_path / "a.pcd").sensor, SWEEP.sensor[:3, 3])


@pytest.mark.parametrize("place", [(0, 0, 0), (500_000, 4_000_000, 100)])
def test_a_sensor_that_the_file_does_not_state_is_found(tmp_path, place):
    io.write(Points(ROWS[:, :3] + np.array(place, float)), tmp_path / "a.ply")
    assert np.linalg.norm(read_scan(tmp_path / "a.ply").sensor - place) <= (1.0 if any(place) else 0)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_as_pypcd4_writes_it(tmp_path, encoding):
    rows = ROWS[:500].round(1)
    colours = np.random.default_rng(0).integers(0, 256, (500, 3), np.uint8)
    packed = (colours.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)).astype(np.uint32)
    columns = [rows[:, 4].astype(np.uint16), *rows.T[:3], packed if encoding == "ascii" else packed.view(np.float32)]
    cloud = pypcd4.PointCloud.from_points(
        columns, ("label", "x", "y", "z", "rgb"), [each.dtype.type for each in columns]
    )
    cloud.save(tmp_path / "a.PCD", pypcd4.Encoding(encoding))
    points = io.read(tmp_path / "a.PCD")
    np.testing.assert_allclose(points.positions, rows[:, :3], atol=1e-5)
    np.testing.assert_allclose(points.attributes["colour"], colours / 255, atol=1e-6)
    np.testing.assert_array_equal(points.attributes["semantic"], rows[:, 4])
    (tmp_path / "cut.pcd").write_bytes((tmp_path / "a.PCD").read_bytes()[:-180])
    with pytest.raises(InputError, match="cut short"):
        io.read(tmp_path / "cut.pcd")


def test_pcd_with_padding_wide_fields_and_no_returns(tmp_path):
    records = np.zeros(40, [("a", "u1", 3), ("x", "<f8"), ("wide", "<f4", 2), ("y", "<f8"), ("b", "u1"), ("z", "<f8")])
    records["x"], records["y"], records["z"] = SURVEY[:40].T
    records["wide"], records["x"][7] = np.arange(80).reshape(40, 2), np.nan
    header = "# .PCD\r\nVERSION .7\r\nFIELDS _ x wide y _ z\r\nSIZE 1 8 4 8 1 8\r\nTYPE U F F F U F\r\n"
    header += "COUNT 3 1 2 1 1 1\r\nWIDTH 8\r\nHEIGHT 5\r\nDATA {}\r\n"
    by_field = b"".join(records[name].tobytes() for name in ("x", "wide", "y", "z"))
    packed = lzf.compress(by_field, 2 * len(by_field))
    bodies = {
        "binary": records.tobytes() + bytes(99),
        "binary_compressed": struct.pack("<II", len(packed), len(by_field)) + packed,
    }
    for encoding, body in bodies.items():
        (tmp_path / "a.pcd").write_bytes(header.format(encoding).encode() + body)
        points = io.read(tmp_path / "a.pcd")
        np.testing.assert_array_equal(points.positions, np.delete(SURVEY[:40], 7, 0))
        np.testing.assert_array_equal(points.attributes["wide"], np.delete(records["wide"], 7, 0))
    text = "".join(f" {x!r}\t{y!r}  {z!r} \n" for x, y, z in SURVEY.tolist())
    (tmp_path / "a.pcd").write_text(f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 300\nDATA ascii\n{text}")
    np.testing.assert_array_equal(io.read(tmp_path / "a.pcd").positions, SURVEY)


def write_las(path, point_format=1, wkt="", keys=(), classes=2, positions=SURVEY):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.01), np.floor(positions.min(0))
    if keys:
        words = np.array([1, 1, 0, len(keys), *(n for key, value in keys for n in (key, 0, 1, value))], "<u2")
        header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", words.tobytes()))
    header.vlrs.extend([laspy.vlrs.known.WktCoordinateSystemVlr(wkt)] * bool(wkt))
    data = laspy.LasData(header)
    data.x, data.y, data.z = positions.T
    data.classification, data.withheld = np.broadcast_to(classes, len(positions)), np.arange(len(positions)) == 1
    data.write(path)
    return path


@pytest.mark.parametrize(
    ("system", "keys", "units"),
    [
        (None, (), (1, 1)),
        ("EPSG:2154", (), (1, 1)),
        ("EPSG:2263", (), (US_FOOT, US_FOOT)),
        ("EPSG:2263+5703", (), (US_FOOT, 1)),
        ("EPSG:2263", [(4099, 9001)], (US_FOOT, 1)),
        (None, [(3072, 2263)], (US_FOOT, US_FOOT)),
        (None, [(3072, 32104), (3076, 9003)], (US_FOOT, US_FOOT)),  # a metre system's code
        (None, [(3072, 32104), (4096, 5703), (4099, 9002)], (1, 0.3048)),
        (None, [(3072, 32767), (3076, 9002), (4099, 9001)], (0.3048, 1)),
    ],
)
def test_las_comes_in_metres_and_goes_back_in_its_own_units(tmp_path, system, keys, units):
    path = write_las(tmp_path / "a.LAS", wkt=pyproj.CRS(system).to_wkt("WKT1_GDAL") if system else "", keys=keys)
    points = io.read(path)
    np.testing.assert_allclose(points.positions, SURVEY * np.array(units)[[0, 0, 1]], rtol=0, atol=1e-6)
    io.write(points, tmp_path / "b.laz")
    np.testing.assert_allclose(laspy.read(tmp_path / "b.laz").xyz, SURVEY, rtol=0, atol=1e-6)
    np.testing.assert_allclose(io.read(tmp_path / "b.laz").positions, points.positions, rtol=0, atol=1e-6)
    if system and not keys:
        assert laspy.read(tmp_path / "b.laz").header.parse_crs().equals(pyproj.CRS(system), ignore_axis_order=True)


def test_a_metre_systems_code_with_feet_keeps_its_place_on_earth(tmp_path):
    crs = io.read(write_las(tmp_path / "a.las", keys=[(3072, 32104), (3076, 9003)])).crs
    moved = pyproj.Transformer.from_crs(crs, "EPSG:32104").transform(2445180, 604300)
    assert moved == pytest.approx((2445180 * US_FOOT, 604300 * US_FOOT), abs=1e-3)
    with pytest.raises(InputError, match="degrees"):
        io.read(write_las(tmp_path / "a.las", wkt=pyproj.CRS(4326).to_wkt()))


@pytest.mark.parametrize(("point_format", "last"), [(1, 26), (6, 65)])
def test_las_classes_are_apart_from_their_flags(tmp_path, point_format, last):
    classes = np.resize([2, 6, 7, 5, 1, last], len(SURVEY))
    points = io.read(write_las(tmp_path / "a.laz", point_format, classes=classes))
    np.testing.assert_array_equal(points.attributes["semantic"], classes)
    terrain, vegetation, other = map(SCENE_CLASSES.index, ("terrain", "vegetation", "other"))
    assert scene_labels(points)[:6].tolist() == [
        terrain,
        NOISE,
        NOISE,
        vegetation,
        UNLABELLED,
        other if last == 26 else NOISE,
    ]


def test_voxels_become_laz_with_standard_classes_and_their_own(tmp_path):
    ijk, semantic = np.argwhere(np.ones((10, 2, 2))).astype(np.int32, order="C"), np.arange(10).repeat(4)
    crs, origin = pyproj.CRS(2263).to_wkt("WKT1_GDAL"), np.array([300_000.0, 60_000, 10])
    voxels = Voxels(ijk, 0.1, origin, {"semantic": semantic}, SCENE_CLASSES, crs).sorted()
    io.write(voxels, tmp_path / "a.laz")
    theirs, ours = laspy.read(tmp_path / "a.laz"), io.read(tmp_path / "a.laz")
    order = np.lexsort(theirs.xyz.T[::-1])
    assert theirs.header.are_points_compressed and theirs.header.parse_crs().to_epsg() == 2263
    np.testing.assert_allclose(theirs.xyz[order] * US_FOOT, origin + (ijk + 0.5) * 0.1, rtol=0, atol=1e-3)
    assert np.array(theirs.classification)[order][::4].tolist() == [11, 2, 2, 6, 5, 1, 1, 1, 1, 1]
    assert ours.classes == SCENE_CLASSES and (ours.attributes["semantic"][order] == semantic).all()


def test_ply_keeps_a_surveys_precision_and_names(tmp_path):
    points = io.read(write_las(tmp_path / "a.las", wkt=pyproj.CRS(2154).to_wkt(), classes=6))
    io.write(points, tmp_path / "a.ply")
    np.testing.assert_array_equal(trimesh.load(tmp_path / "a.ply").vertices, points.positions)
    again = io.read(tmp_path / "a.ply")
    assert again.crs == points.crs and again.classes[again.attributes["semantic"][0]] == "building"
    trimesh.PointCloud(np.concatenate([SURVEY - SURVEY[0], [[np.nan] * 3]])).export(tmp_path / "lost.ply")
    assert len(io.read(tmp_path / "lost.ply")) == len(SURVEY)
    io.write(Points(SURVEY - SURVEY[0]), tmp_path / "near.ply")
    assert b"property float x" in (tmp_path / "near.ply").read_bytes()


def test_names_map_onto_the_scene_classes():
    expected = {
        "road": ["parking", "lane-marking", "lane marker", "flat.driveable_surface", "road surface"],
        "sidewalk": ["curb", "flat.sidewalk"],
        "terrain": ["ground", "other-ground", "walkable", "flat.other"],
        "building": ["static.manmade"],
        "vegetation": ["trunk", "tree trunk", "low vegetation"],
        "vehicle": ["moving-car", "on-rails", "REGULAR_VEHICLE", "SCHOOL_BUS", "vehicle.construction", "bicycle"],
        "pole": ["traffic-sign", "STOP_SIGN", "MOBILE_PEDESTRIAN_CROSSING_SIGN", "traffic light"],
        "fence": ["movable_object.barrier"],
        "person": ["moving-bicyclist", "human.pedestrian.construction_worker", "WHEELED_RIDER"],
        "other": ["static_object.bicycle_rack", "CONSTRUCTION_CONE", "other-structure", "wire guard"],
    }
    for kind, names in expected.items():
        assert {SCENE_CLASSES[scene_class(name)] for name in [kind, *names]} == {kind}
    assert {scene_class(name) for name in (KITTI[0], KITTI[5], WAYMO[0], ASPRS[0], ASPRS[1])} == {UNLABELLED}
    assert {scene_class(name) for name in (KITTI[1], ASPRS[7], ASPRS[18], "vehicle.ego")} == {NOISE}


@pytest.mark.parametrize(
    "name", ["a.bin", "ascii.pcd", "binary.pcd", "binary_compressed.pcd", "a.las", "a.laz", "a.feather"]
)
def test_damage_gives_points_or_a_message(tmp_path, name):
    path, rows, random, refused = tmp_path / name, ROWS[:200].round(), np.random.default_rng(0), 0
    if path.suffix == ".pcd":
        pypcd4.PointCloud.from_xyzi_points(rows[:, :4]).save(path, pypcd4.Encoding(path.stem))
    elif path.suffix == ".feather":
        street.pa.feather.write_feather(street.pa.table(dict(zip("xyz", rows.T, strict=False))), path)
    elif path.suffix == ".bin":
        saved(path, rows[:, :4])
    else:
        write_las(path, 6 if name == "a.laz" else 1, keys=[(3076, 9003)])
    original = np.fromfile(path, np.uint8)
    for trial in range(TRIALS):
        data = original.copy()
        data[random.integers(700 if trial % 2 else len(data), size=2) % len(data)] = random.integers(256, size=2)
        try:
            assert np.isfinite(
                io.read(saved(path, data[: None if trial % 5 else random.integers(len(data))])).positions
            ).all()
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused
