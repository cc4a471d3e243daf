"""How well a scene model completes real scans: `python -m benchmarks.completion MODEL SEQUENCE 52:4501 52:88`.

SEQUENCE is a folder of SemanticKITTI, and each pair is a frame to complete and a second pass to check it by.
A distance to the scene is to the centre of its nearest voxel.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.measure import Table
from voxcube import Pipeline
from voxcube.geometry.classes import GROUND_CLASSES
from voxcube.geometry.voxels import Voxels

REACH = 40  # metres
RAW_IDS = {"ground": (40, 44, 48, 49, 60, 72), "building": (50,), "vegetation": (70, 71), "vehicle": (10, 13, 18, 20)}


class Sequence:
    """Read here, and not by voxcube's own reader, so that the check stands apart from what it checks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lines = dict(line.split(":") for line in (folder / "calib.txt").read_text("utf-8").splitlines() if line)
        camera = np.vstack([np.array(lines["Tr"].split(), float).reshape(3, 4), [0, 0, 0, 1]])
        poses = np.insert(np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4), 3, [0, 0, 0, 1], 1)
        self.poses = np.linalg.inv(camera) @ poses @ camera

    def path(self, frame: int) -> Path:
        return self.folder / "velodyne" / f"{frame:06}.bin"

    def seen(self, frame: int, origin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A frame's points within reach of another's sensor, their raw classes and its sensor, in the other's frame."""
        pose = np.linalg.inv(self.poses[origin]) @ self.poses[frame]
        points = np.fromfile(self.path(frame), np.float32).reshape(-1, 4)[:, :3] @ pose[:3, :3].T + pose[:3, 3]
        labels = np.fromfile(self.folder / "labels" / f"{frame:06}.label", np.uint32) & 0xFFFF
        near = np.linalg.norm(points, axis=1) < REACH
        return points[near], labels[near], pose[:3, 3]


def figures(scene: Voxels, sequence: Sequence, frame: int, second: int) -> list[str]:
    tree, (points, labels, _) = KDTree(scene.centres), sequence.seen(frame, frame)

    def share_within(distance: float, queries: np.ndarray) -> float:
        return float(np.isfinite(tree.query(queries, distance_upper_bound=distance)[0]).mean())

    names = np.array(["ground" if name in GROUND_CLASSES else name for name in scene.classes])
    given = names[scene.attributes["semantic"][tree.query(points)[1]]]
    accuracies = [(given[np.isin(labels, ids)] == name).mean() for name, ids in RAW_IDS.items()]
    others, classes, sensor = sequence.seen(second, frame)
    upright = np.isin(classes, [number for name, ids in RAW_IDS.items() if name != "ground" for number in ids])
    unseen = others[upright & (KDTree(points).query(others)[0] > 0.6)]
    air = unseen + (sensor - unseen) / np.linalg.norm(sensor - unseen, axis=1, keepdims=True)
    found, filled = share_within(0.3, unseen), share_within(0.3, air)
    return [
        f"{share_within(0.2, points):.1%}",
        f"{np.mean(accuracies):.0%} ({', '.join(f'{each:.0%}' for each in accuracies)})",
        f"{share_within(0.1, 0.6 * points):.1%}",
        f"{found:.0%}",
        f"{found / max(filled, 1e-9):.1f}×",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.completion", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sequence", type=Path)
    parser.add_argument("pairs", nargs="+", type=lambda text: [int(each) for each in text.split(":")])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pipeline, sequence, scenes = Pipeline.from_pretrained(options.model), Sequence(options.sequence), {}
    header = "Points kept", f"Labels right ({', '.join(RAW_IDS)})", "Rays blocked", "Unseen found", "Beside the air"
    table = Table("Scan", "Second pass", *header)
    for frame, second in options.pairs:
        if frame not in scenes:
            scenes = {frame: pipeline(scan=sequence.path(frame), seed=options.seed)[0].levels[-1]}
        table.add([frame, second, *figures(scenes[frame], sequence, frame, second)])


if __name__ == "__main__":
    main()
