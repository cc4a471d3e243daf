"""LAS coordinate systems and point voxelization, checked against PROJ and known geometry."""

import laspy
import numpy as np
import pyproj
import pytest
from scipy.spatial.distance import pdist

from voxcube import io
from voxcube.data.tiles import adjoining
from voxcube.geometry.points import Points, voxelize_points
from voxcube.io.lidar import las

US_FOOT = 1200 / 3937
# East, north and up, in meters.
OFFSETS = np.array([[0.0, 0, 0], [100, 0, 0], [0, 100, 0], [100, 100, 0], [50, 50, 20]])


def write_las(path, coordinates, crs=None, keys=None):
    """`keys` maps GeoTIFF key IDs to codes (int) or parameters (float)."""
    header = laspy.LasHeader(point_format=1)
    header.scales, header.offsets = np.full(3, 0.001), np.floor(coordinates.min(0))
    if crs:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS(crs).to_wkt()))
    if keys:
        entries, doubles = [(1, 1, 0, len(keys))], []
        for key, value in sorted(keys.items()):
            entries.append((key, 34736, 1, len(doubles)) if isinstance(value, float) else (key, 0, 1, value))
            doubles += [value] * isinstance(value, float)
        header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes()))
        header.vlrs.append(laspy.VLR("LASF_Projection", 34736, "", np.array(doubles, "<f8").tobytes()))
    data = laspy.LasData(header)
    data.x, data.y, data.z = coordinates.T
    data.write(path)
    return path


def project_offsets(crs, longitude, latitude, offsets=OFFSETS):
    """The coordinates in `crs` of `offsets` from a position 30 m above the ellipsoid."""
    topocentric = f"+proj=topocentric +ellps=WGS84 +lon_0={longitude} +lat_0={latitude} +h_0=30"
    geocentric = pyproj.Transformer.from_pipeline(topocentric).transform(*offsets.T, direction="INVERSE")
    transformer = pyproj.Transformer.from_crs(4978, pyproj.CRS(crs).to_3d(), always_xy=True)
    return np.stack(transformer.transform(*geocentric), 1)


@pytest.mark.parametrize(
    ("crs", "keys", "longitude", "latitude"),
    [
        (3857, None, -122.33, 47.6),
        (3857, {1024: 1, 3072: 3857}, 151.2, -33.9),
        (3857, None, 103.8, 1.3),
        (3395, None, 10.7, 59.9),
        (4087, None, 10.7, 59.9),
        (3413, None, -40, 85),
        (4978, None, 8.54, 47.4),
        (4978, {1024: 3, 2048: 4978}, -70.6, -33.4),
        (4978, {1024: 3, 2048: 4326}, 179.99, -16.8),
    ],
)
def test_distorted_systems_are_read_as_level_meters_and_written_back(tmp_path, crs, keys, longitude, latitude):
    coordinates = project_offsets(crs, longitude, latitude)
    path = write_las(tmp_path / "input.las", coordinates, None if keys else crs, keys)
    points = io.read(path)
    np.testing.assert_allclose(points.positions - points.positions[0], OFFSETS, atol=0.25)
    np.testing.assert_allclose(pdist(points.positions), pdist(OFFSETS), atol=0.01)
    np.testing.assert_allclose(points.positions[:, 2], 30 + OFFSETS[:, 2], atol=0.01)
    survey_bounds = las.read_survey(path).bounds
    assert (survey_bounds[0] <= points.bounds[0] + 0.01).all() and (survey_bounds[1] >= points.bounds[1] - 0.01).all()
    io.write(points, tmp_path / "intermediate.ply")
    io.write(io.read(tmp_path / "intermediate.ply"), tmp_path / "output.las")
    output = laspy.read(tmp_path / "output.las")
    np.testing.assert_allclose(output.xyz, coordinates, rtol=0, atol=0.002)
    assert output.header.parse_crs().equals(pyproj.CRS(crs))


def test_web_mercator_keeps_heights_in_the_vertical_unit(tmp_path):
    coordinates = project_offsets(3857, -122.33, 47.6) / [1, 1, US_FOOT]
    points = io.read(write_las(tmp_path / "input.las", coordinates, "EPSG:3857+6360"))
    np.testing.assert_allclose(points.extents, [100, 100, 20], atol=0.25)
    io.write(points, tmp_path / "output.las")
    np.testing.assert_allclose(laspy.read(tmp_path / "output.las").xyz, coordinates, rtol=0, atol=0.002)


def test_adjacent_web_mercator_tiles_have_one_frame(tmp_path):
    offsets = [OFFSETS, OFFSETS + np.array([100, 0, 0])]
    paths = [
        write_las(tmp_path / f"{index}.las", project_offsets(3857, -122.33, 47.6, tile), 3857)
        for index, tile in enumerate(offsets)
    ]
    assert len(adjoining([las.read_survey(path) for path in paths])) == 1
    positions = np.concatenate([io.read(path).positions for path in paths])
    np.testing.assert_allclose(pdist(positions), pdist(np.concatenate(offsets)), atol=0.01)


def test_geocentric_normals_are_rotated_with_the_points(tmp_path):
    coordinates = project_offsets(4978, 8.54, 47.4)
    up = project_offsets(4978, 8.54, 47.4, np.array([[0.0, 0, 1]])) - coordinates[0]
    io.write(Points(coordinates, {"normal": up.repeat(5, 0)}, crs=pyproj.CRS(4978).to_wkt()), tmp_path / "input.las")
    points = io.read(tmp_path / "input.las")
    np.testing.assert_allclose(points.attributes["normal"], [[0, 0, 1]] * 5, atol=1e-4)
    io.write(points, tmp_path / "output.las")
    np.testing.assert_allclose(laspy.read(tmp_path / "output.las").NormalX, up[0, 0], atol=1e-4)


# Each EPSG system, spelled out as user-defined keys.
USER_DEFINED_SYSTEMS = {
    26910: (-122.3, 47.6, {2048: 4269, 3075: 1, 3076: 9001, 3080: -123.0, 3081: 0.0, 3082: 5e5, 3092: 0.9996}),
    32610: (-122.3, 47.6, {2048: 32767, 2050: 6326, 3074: 16010, 3076: 9001}),
    2263: (
        *(-73.9, 40.7),
        {2048: 4269, 3075: 8, 3076: 9003, 3078: 41 + 2 / 60, 3079: 40 + 4 / 6, 3084: -74.0, 3085: 40 + 1 / 6}
        | {3086: 984250.0, 3087: 0.0},
    ),
    3310: (-120, 34.2, {2056: 7019, 3075: 11, 3078: 34.0, 3079: 40.5, 3080: -120.0, 3081: 0.0, 3083: -4e6}),
    3035: (9, 50, {2057: 6378137.0, 2059: 298.257222101, 3075: 10, 3082: 4321e3, 3083: 321e4, 3088: 10.0, 3089: 52.0}),
    3031: (20, -71, {2048: 4326, 3075: 15, 3081: -71.0, 3092: 1.0, 3095: 0.0}),
    3448: (-77, 18, {2048: 4758, 3075: 9, 3080: -77.0, 3081: 18.0, 3082: 75e4, 3083: 65e4, 3092: 1.0}),
    26931: (
        *(-134.4, 58.3),
        {2048: 4269, 3075: 3, 3082: 5e6, 3083: -5e6, 3088: -133 - 2 / 3, 3089: 57.0, 3093: 0.9999}
        | {3094: 323.130102361111, 3096: 323.130102361111},
    ),
}


@pytest.mark.parametrize("code", USER_DEFINED_SYSTEMS)
def test_user_defined_geotiff_system_is_written_back(tmp_path, code):
    longitude, latitude, keys = USER_DEFINED_SYSTEMS[code]
    projection = pyproj.Proj(code)
    coordinates = OFFSETS + np.array([*projection(longitude, latitude), 0])
    path = write_las(tmp_path / "input.las", coordinates, keys=keys | {1024: 1, 3072: 32767})
    io.write(io.read(path), tmp_path / "output.las")
    output = laspy.read(tmp_path / "output.las")
    assert output.header.parse_crs().is_projected
    actual = pyproj.Proj(output.header.parse_crs())(*output.xyz.T[:2], inverse=True)
    np.testing.assert_allclose(actual, projection(*coordinates.T[:2], inverse=True), rtol=0, atol=1e-7)


@pytest.mark.parametrize(("keys", "meters"), [({3076: 9005}, 0.3047972654), ({3076: 32767, 3077: 0.01}, 0.01)])
def test_any_geotiff_linear_unit_is_applied(tmp_path, keys, meters):
    np.testing.assert_allclose(io.read(write_las(tmp_path / "a.las", OFFSETS, keys=keys)).positions, OFFSETS * meters)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("dtype", "origin"), [(np.float64, [651000.05, 6277550.05, 100.05]), (np.float64, 0), (np.float32, 700.3)]
)
def test_lattice_points_become_voxel_centers(dtype, origin, step):
    positions = (np.argwhere(np.ones((10, 5, 2))) * step * 0.1 + origin).astype(dtype).astype(np.float64)
    voxels = voxelize_points(Points(positions, {"index": np.arange(100)}), 0.1)
    assert len(voxels) == 100
    np.testing.assert_allclose(voxels.centres, positions[voxels.attributes["index"]], rtol=0, atol=1e-4)


def test_lattice_on_voxel_boundaries_has_no_gaps_at_a_resolution():
    positions = np.argwhere(np.ones((31, 1, 1))) * 0.1 + [651000.05, 0, 0]
    assert voxelize_points(Points(positions), 0.1, 30).ijk[:, 0].tolist() == list(range(30))
