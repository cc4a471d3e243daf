"""The scenes in a set of nuScenes tables. The world is each scene's map frame."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.boxes import Tracks
from voxcube.geometry.elevation import estimate_elevations
from voxcube.geometry.points import Points
from voxcube.geometry.poses import from_quaternions
from voxcube.io.lidar import raw
from voxcube.io.lidar.drives.drive import Drive, Sweeps, checked_poses, checked_sizes, in_world
from voxcube.io.lidar.naming import naming

Row = dict[str, Any]
SWEEPS = "sample_data.json"
SLACK = 0.45  # seconds: boxes are drawn twice a second, and the sweeps between see an object before its first


class Table(NamedTuple):
    path: Path
    rows: dict[str, Row]

    def row(self, token: str) -> Row:
        if token not in self.rows:
            raise InputError(f"{self.path}: has no row {token}, which another table names")
        return self.rows[token]

    def poses(self, tokens: Sequence[str]) -> np.ndarray:
        with naming(self.path):
            turns, places = (np.array([self.row(t)[key] for t in tokens], float) for key in ("rotation", "translation"))
            return checked_poses(from_quaternions(turns, places), self.path)


def _table(path: Path, wanted: Callable[[Row], bool] = bool, key: str = "token") -> Table:
    """The full set has millions of rows for cameras and radars, which go as they are parsed."""
    with naming(path):
        rows = json.loads(path.read_bytes(), object_hook=lambda row: row if "token" in row and wanted(row) else None)
        return Table(path, {row[key]: row for row in filter(None, rows)})


def _within(root: Path, table: Table, row: Row) -> Path:
    """A table must not get the user's other files read."""
    name = PureWindowsPath(row["filename"])
    if name.anchor or ".." in name.parts:
        raise InputError(f"{table.path}: names the file {row['filename']!r}, which lies outside {root}")
    return root.joinpath(*name.parts)


def _sweeps(files: list[list[Path]], poses: np.ndarray, classes: tuple[str, ...], frames: Sequence[int]) -> Sweeps:
    for frame in frames:
        path, *labels = files[frame]
        with naming(path):
            rows = raw.read_rows(path, 5)
        points = Points(rows[:, :3].astype(np.float64), {"intensity": rows[:, 3]})
        for path in labels:
            with naming(path):
                semantic = {"semantic": raw.read_labels(path, "u1", len(rows))}
            points = replace(points, attributes=points.attributes | semantic, classes=classes)
        yield frame, in_world(points.finite(), poses[frame], raw.NUSCENES_BODY)


def _read_world_positions(files: list[list[Path]], poses: np.ndarray, frame: int) -> np.ndarray:
    """[P, 3] without the vehicle's own returns. Empty for an unreadable sweep, which its chunks report."""
    try:
        ((_, scan),) = _sweeps([files[frame][:1]], poses[frame, None], (), [0])
    except InputError:
        return np.empty((0, 3))
    return scan.points.positions[~scan.points.attributes["withheld"]]


class _Tables:
    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder.absolute().parent
        sensors = _table(folder / "sensor.json", lambda row: row["modality"] == "lidar").rows
        self.mounts = _table(folder / "calibrated_sensor.json", lambda row: row["sensor_token"] in sensors)
        self.sweeps = _table(folder / SWEEPS, lambda row: row["calibrated_sensor_token"] in self.mounts.rows)
        needed = {row["ego_pose_token"] for row in self.sweeps.rows.values()}
        self.vehicle = _table(folder / "ego_pose.json", lambda row: row["token"] in needed)
        self.samples, self.scenes = _table(folder / "sample.json"), _table(folder / "scene.json")
        self.boxes, self.objects = self._optional("sample_annotation"), self._optional("instance")
        self.kinds, self.labels = self._optional("category"), self._optional("lidarseg", "sample_data_token")
        names = {row.get("index"): row["name"] for row in self.kinds.rows.values()}
        self.classes = tuple(str(names.get(index, index)) for index in range(256))

    def _optional(self, name: str, key: str = "token") -> Table:
        path = self.folder / f"{name}.json"
        return _table(path, key=key) if path.exists() else Table(path, {})

    def by_scene(self, table: Table) -> dict[str, list[Row]]:
        groups = defaultdict(list)
        for row in table.rows.values():
            groups[self.samples.row(row["sample_token"])["scene_token"]].append(row)
        return groups

    def tracks(self, boxes: list[Row], start: int, sweep_times: np.ndarray, elevations: np.ndarray) -> Tracks:
        objects = [box["instance_token"] for box in boxes]
        names = [self.kinds.row(self.objects.row(token)["category_token"])["name"] for token in objects]
        times = np.array([self.samples.row(box["sample_token"])["timestamp"] - start for box in boxes]) / 1e6
        poses = self.boxes.poses([box["token"] for box in boxes])
        poses[:, 2, 3] += np.interp(times, sweep_times, elevations)  # boxes were annotated on the uncorrected sweeps
        with naming(self.boxes.path):
            sizes = np.array([box["size"] for box in boxes], float)[:, [1, 0, 2]]  # the width comes first
            return Tracks(
                np.array(objects), np.array(names), times, poses, checked_sizes(sizes, self.boxes.path), SLACK
            )

    def drives(self, scene: str, sweeps: list[Row], boxes: list[Row]) -> list[Drive]:
        """Of the sweeps that are there: people download the key frames alone, or one part of the scenes."""
        sweeps = [row for row in sweeps if _within(self.root, self.sweeps, row).is_file()]
        if not sweeps:
            return []
        sweeps.sort(key=lambda row: row["timestamp"])
        files = [[_within(self.root, self.sweeps, row)] for row in sweeps]
        for paths, row in zip(files, sweeps, strict=True):
            if row["token"] in self.labels.rows:
                paths.append(_within(self.root, self.labels, self.labels.rows[row["token"]]))
        ego_poses = self.vehicle.poses([row["ego_pose_token"] for row in sweeps])
        poses = ego_poses @ self.mounts.poses([row["calibrated_sensor_token"] for row in sweeps])
        elevations = np.zeros(len(poses))
        if not ego_poses[:, 2, 3].any():  # nuScenes localizes in 2D; other datasets in its format have heights
            elevations = estimate_elevations(ego_poses, partial(_read_world_positions, files, poses))
        poses[:, 2, 3] += elevations
        start, name = sweeps[0]["timestamp"], str(self.scenes.row(scene)["name"])
        times, read = (
            np.array([row["timestamp"] - start for row in sweeps]) / 1e6,
            partial(_sweeps, files, poses, self.classes),
        )
        labelled = any(len(paths) > 1 for paths in files)
        tracks = self.tracks(boxes, start, times, elevations) if boxes else None
        return [
            Drive(
                "nuScenes",
                name,
                times,
                poses[:, :3, 3],
                read,
                files,
                sorted(self.folder.glob("*.json")),
                labelled,
                tracks,
                self.folder.name.partition("-")[2],
            )
        ]


def open_tables(folder: Path) -> list[Drive]:
    with naming(folder):
        tables = _Tables(folder)
        sweeps, boxes = tables.by_scene(tables.sweeps), tables.by_scene(tables.boxes)
        drives = [drive for scene, rows in sweeps.items() for drive in tables.drives(scene, rows, boxes[scene])]
    if not drives:
        raise InputError(f"{folder / SWEEPS}: none of the LiDAR files that it names is in {tables.root}")
    return drives
