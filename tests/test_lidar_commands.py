"""`convert` and `info` on LAS files."""

import json

import numpy as np
import pytest
from test_lidar_coordinates import US_FOOT, write_las

LATTICE = np.argwhere(np.ones((10, 5, 2))) + np.array([984250.0, 200000, 10])


@pytest.mark.parametrize(
    ("option", "value", "voxel_count", "size"), [("--voxel-size", 1, 100, 1), ("--resolution", 3, 6, 3)]
)
def test_convert_voxelizes_in_the_unit_of_the_file(tmp_path, run, option, value, voxel_count, size):
    path = write_las(tmp_path / "feet.las", LATTICE, 2263)
    result = json.loads(run("convert", path, tmp_path / "a.npz", option, value, "--json")[1])
    assert result["voxels"] == voxel_count
    assert result["voxel_size"] == pytest.approx(size * US_FOOT)


def test_tile_with_one_point_is_described_and_converted(tmp_path, run, refused):
    path = write_las(tmp_path / "tile.las", LATTICE[:1], 2263)
    assert json.loads(run("info", path, "--json")[1])["points"] == 1
    assert json.loads(run("convert", path, tmp_path / "a.npz", "--voxel-size", 1, "--json")[1])["voxels"] == 1
    assert run("convert", path, tmp_path / "a.laz")[0] == 0
    for name in ("b.npz", "b.glb"):
        assert "single position" in refused("convert", path, tmp_path / name)


def test_prepare_names_a_cloud_that_has_one_point(tmp_path, refused):
    (tmp_path / "clouds").mkdir()
    (tmp_path / "clouds" / "single.xyz").write_text("1 2 3\n")
    assert "single.xyz" in refused("prepare", tmp_path / "clouds", "-o", tmp_path / "dataset")
