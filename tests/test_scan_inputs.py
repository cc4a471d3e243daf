"""`generate --scan` follows `--up`, and rejects a scan whose axes or unit would give a wrong scene."""

import numpy as np
import pytest
from scene_models import build_scene_mesh, build_scene_model

from voxcube import io
from voxcube.geometry.points import Points
from voxcube.geometry.scanning import SENSORS, simulate
from voxcube.models.folder import save_model


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scene-model")
    save_model(build_scene_model(), directory)
    return directory


@pytest.fixture(scope="module")
def positions():
    """A scan of a street, in meters from its sensor, with Z up."""
    mesh = build_scene_mesh(("road", [-50, -20, -0.1], [50, 20, 0]), ("building", [-50, 9, 0], [50, 10, 6]))
    scan = simulate(mesh, np.zeros(3), SENSORS["kitti"], np.random.default_rng(0))
    # Returns from the sensor's housing are inside the scene in any unit.
    housing = np.random.default_rng(0).uniform(-0.1, 0.1, (30, 3))
    return np.concatenate([(scan.points.positions - scan.sensor)[::3], housing])


def compute_retained_fraction(positions, scene):
    nearby = positions[(abs(positions) < 14).all(1)]
    cells = np.floor((nearby - scene.origin) / scene.voxel_size).astype(int)
    return (scene.grid.index_of(cells).numpy() >= 0).mean()


@pytest.mark.parametrize(("file_up", "up"), [("y", "y"), ("x", "x"), ("z", "y")])
def test_the_scan_is_read_upright(run, model_directory, positions, tmp_path, file_up, up):
    io.write(Points(positions), tmp_path / "scan.ply", file_up)
    arguments = "--model", model_directory, "--scan", tmp_path / "scan.ply", "--up", up, "--seed", 0
    assert run("generate", *arguments, "-o", tmp_path / "scene.npz")[0] == 0
    scene = io.read(tmp_path / "scene.npz")
    assert np.allclose(scene.origin, [-16, -16, np.quantile(positions[:, 2], 0.1) - 1.5], atol=0.2)
    assert compute_retained_fraction(positions, scene) > 0.9


def run_expecting_error(run, *arguments):
    status, _, message = run("generate", *arguments)
    assert status == 2
    return message


def test_a_scan_on_its_side_is_rejected(run, model_directory, positions, tmp_path):
    io.write(Points(positions), tmp_path / "scan.ply", "y")
    message = run_expecting_error(
        run, "--model", model_directory, "--scan", tmp_path / "scan.ply", "-o", tmp_path / "a.npz"
    )
    assert "set --up to its up axis, probably y" in message


@pytest.mark.parametrize("units_per_meter", [1000, 100, 39.37, 10, 3.281, 0.02, 0.001])
@pytest.mark.parametrize("suffix", [".ply", ".bin"])
def test_a_scan_in_another_unit_is_rejected(run, model_directory, positions, tmp_path, units_per_meter, suffix):
    path, scaled = tmp_path / f"scan{suffix}", positions * units_per_meter
    if suffix == ".bin":
        np.insert(scaled, 3, 0.5, 1).astype(np.float32).tofile(path)
    else:
        io.write(Points(scaled), path)
    message = run_expecting_error(run, "--model", model_directory, "--scan", path, "-o", tmp_path / "a.npz")
    assert "in meters" in message or "in metres" in message
    assert not (tmp_path / "a.npz").exists()
