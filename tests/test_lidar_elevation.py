"""nuScenes drives on a hill, whose ego poses have z = 0."""

import json

import numpy as np
import pytest
import recordings
from recordings import pose, wxyz

from voxcube.io.lidar.drives import recordings_at

FRAME_COUNT, SENSOR_HEIGHT, WALL_DISTANCE = 61, 1.84, 8.0
DIRECTIONS = recordings.rays(np.radians(np.linspace(-30, 5, 28)), np.radians(np.arange(0, 360, 0.8))).reshape(-1, 3)


def cast_rays(sensor_pose, grade, curvature):
    """Ranges to the road z = grade x + curvature x², or to a wall beside it."""
    (x, _, z), (dx, dy, dz) = sensor_pose[:3, 3], (DIRECTIONS @ sensor_pose[:3, :3].T).T
    a, b, c = curvature * dx**2, (grade + 2 * curvature * x) * dx - dz, grade * x + curvature * x**2 - z
    with np.errstate(all="ignore"):
        ranges = np.array([-2 * c / (b + np.sqrt(b * b - 4 * a * c)), WALL_DISTANCE / dy])
    return np.where(ranges > 0, ranges, np.inf).min(0)


def format_pose(token, matrix):
    return {"token": token, "rotation": wxyz(matrix), "translation": matrix[:3, 3].tolist()}


def write_hill(directory, grade, curvature, step, pitch_error=0.0):
    """With a parked car's box in every frame, shifted like the sweep that it was annotated on."""
    mount, rng = pose([0, 0, -np.pi / 2], [0.9, 0, SENSOR_HEIGHT]), np.random.default_rng(0)
    tables = {
        "sensor": [{"token": "top", "modality": "lidar"}],
        "calibrated_sensor": [format_pose("top", mount) | {"sensor_token": "top"}],
        "scene": [{"token": "scene", "name": "scene-0001"}],
        "category": [{"token": "car", "name": "vehicle.car"}],
        "instance": [{"token": "car", "category_token": "car"}],
        **{name: [] for name in ("sample", "sample_data", "ego_pose", "sample_annotation")},
    }
    for name in ("sweeps", "v1.0-mini"):
        (directory / name).mkdir()
    for frame in range(0, FRAME_COUNT, step):
        x, token, file_name = frame * 0.7, str(frame), f"sweeps/{frame}.pcd.bin"
        elevation, pitch = grade * x + curvature * x**2, -np.arctan(grade + 2 * curvature * x)
        ranges = cast_rays(pose([0, pitch, 0], [x, 0, elevation]) @ mount, grade, curvature)
        ranges += rng.normal(0, 0.01, len(ranges))
        rows = np.column_stack([DIRECTIONS * ranges.clip(0, 99)[:, None], np.full((len(ranges), 2), [200, 0])])
        rows[ranges < 30].astype("<f4").tofile(directory / file_name)
        common = {"token": token, "sample_token": token, "timestamp": frame * 50_000}
        tables["ego_pose"].append(format_pose(token, pose([0, pitch + pitch_error, 0], [x, 0, 0])))
        tables["sample"].append(common | {"scene_token": "scene"})
        tables["sample_data"].append(
            common | {"filename": file_name, "ego_pose_token": token, "calibrated_sensor_token": "top"}
        )
        box = format_pose(token, pose([0, 0, 0], [0, -4, 0.75 - elevation]))
        tables["sample_annotation"].append(common | box | {"instance_token": "car", "size": [1.8, 4, 1.5]})
    for name, rows in tables.items():
        (directory / "v1.0-mini" / f"{name}.json").write_text(json.dumps(rows))


@pytest.mark.parametrize(("grade", "curvature", "step"), [(0.03, 0, 1), (-0.08, 0, 10), (0.06, -0.001, 1), (0, 0, 3)])
def test_road_and_boxes_are_registered_on_a_hill(tmp_path, grade, curvature, step):
    write_hill(tmp_path, grade, curvature, step)
    (drive,) = recordings_at(tmp_path)[0].open()
    x, y, z = np.concatenate([scan.points.positions for _, scan in drive.sweeps(range(len(drive.times)))]).T
    assert abs(z - grade * x - curvature * x**2)[y < WALL_DISTANCE - 0.1].max() < 0.05
    np.testing.assert_allclose([drive.tracks.at(time).poses[0, 2, 3] for time in drive.times], 0.75, atol=0.03)


def test_road_is_thin_when_poses_have_no_pitch_either(tmp_path):
    write_hill(tmp_path, 0.03, 0, 2, pitch_error=np.arctan(0.03))
    (drive,) = recordings_at(tmp_path)[0].open()
    _, y, z = np.concatenate([scan.points.positions for _, scan in drive.sweeps(range(len(drive.times)))]).T
    assert np.ptp(z[y < WALL_DISTANCE - 0.1]) < 0.1
