"""Reading a drive's scans and merging them into one point a voxel, beside Open3D."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import open3d
import torch

from benchmarks.inputs import SCAN_VOXEL, Inputs
from benchmarks.measure import Table, against, duration, peak_bytes, seconds, size
from voxcube.geometry.accumulate import Accumulator
from voxcube.geometry.poses import from_quaternions
from voxcube.io.lidar.drives.kitti import open_sequence

BOUNDS = np.array([[-1000.0] * 3, [1000.0] * 3])


def write_drive(folder: Path, scan: Path, count: int) -> np.ndarray:
    """One scan again and again, along a gentle bend at a metre a frame. Returns the poses."""
    steps = np.arange(count) + 0.5
    turns = np.stack([np.cos(steps / 500), 0 * steps, 0 * steps, np.sin(steps / 500)], 1)
    poses = from_quaternions(turns, np.stack([steps, steps**2 / 500, np.sqrt(steps) / 31], 1))
    (folder / "velodyne").mkdir()
    for frame in range(count):
        (folder / "velodyne" / f"{frame:06}.bin").write_bytes(scan.read_bytes())
    np.savetxt(folder / "poses.txt", poses[:, :3].reshape(count, 12))
    (folder / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    return poses


def ours(folder: Path) -> np.ndarray:
    (drive,), merged = open_sequence(folder), Accumulator(SCAN_VOXEL, BOUNDS)
    for _, scan in drive.sweeps(range(len(drive.times))):
        merged.add(scan.points.positions, np.zeros(len(scan.points), np.int8), scan.sensor)
    return merged.points().positions


def theirs(folder: Path, poses: np.ndarray) -> np.ndarray:
    # Open3D's lattice starts half a voxel below the lowest point. One more point, far below, makes that ours.
    merged = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(BOUNDS[:1] + SCAN_VOXEL / 2))
    for path, pose in zip(sorted((folder / "velodyne").iterdir()), poses, strict=True):
        positions = np.fromfile(path, np.float32).reshape(-1, 4)[:, :3].astype(np.float64)
        merged += open3d.geometry.PointCloud(open3d.utility.Vector3dVector(positions)).transform(pose)
    return np.asarray(merged.voxel_down_sample(SCAN_VOXEL).points)


def in_order(positions: np.ndarray) -> np.ndarray:
    return positions[np.lexsort(np.floor(positions / SCAN_VOXEL).T)]


def run(inputs: Inputs) -> str:
    if inputs.scan_file is None:
        return "Not measured: it needs a KITTI scan."
    table = Table("Scans", "Points", "Voxels", "voxcube", "Open3D", "Lead", "Peak memory", "Open3D's")
    ratios = []
    for count in (3, 30):
        with tempfile.TemporaryDirectory() as name:
            poses = write_drive(Path(name), inputs.scan_file, count)
            works = partial(ours, Path(name)), partial(theirs, Path(name), poses)
            mine, other = (in_order(work()) for work in works)
            np.testing.assert_allclose(mine, other[1:], rtol=0, atol=2e-4)
            times = [seconds(work) for work in works]
            ratios.append(times[1] / times[0])
            peaks = (size(peak_bytes(work, torch.device("cpu"))) for work in works)
            points = count * inputs.scan_file.stat().st_size // 16
            table.add([count, f"{points:,}", f"{len(mine):,}", *map(duration, times), f"{ratios[-1]:.1f}×", *peaks])
    return f"{table}\n\n{against('Worst case', min(ratios), 2)}"
