"""A segment of the Waymo Open Dataset v2: range images in Parquet, joined by their keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.boxes import Tracks
from voxcube.geometry.points import Points
from voxcube.geometry.poses import from_quaternions, posed
from voxcube.geometry.scans import Scan
from voxcube.io.lidar.drives.drive import Drive, Sweeps, checked_poses, checked_sizes, rows_at
from voxcube.io.lidar.drives.parquet import Images, read_lists
from voxcube.io.lidar.labels import WAYMO, WAYMO_BOXES
from voxcube.io.lidar.naming import naming

SEGMENT, TIME, LASER = KEYS = "key.segment_context_name", "key.frame_timestamp_micros", "key.laser_name"
IMAGES = {"lidar": "LiDAR", "lidar_pose": "LiDARPose", "lidar_segmentation": "LiDARSegmentationLabel"}
TOP = 1


class Laser(NamedTuple):
    mount: np.ndarray  # [4, 4]: to the vehicle
    lowest: float
    highest: float
    inclinations: list[float] | None

    def in_vehicle(self, ranges: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[P, 3]: some pixels of a range image [H, W], whose first row is the highest beam."""
        height, width = ranges.shape
        even = self.lowest + (np.arange(height) + 0.5) / height * (self.highest - self.lowest)
        up = np.reshape(self.inclinations or even, height)[::-1]
        around = ((width - np.arange(width) - 0.5) / width * 2 - 1) * np.pi - np.arctan2(*self.mount[1::-1, 0])
        lengths = ranges[rows, columns]
        level = lengths * np.cos(up)[rows]
        local = level * np.cos(around)[columns], level * np.sin(around)[columns], lengths * np.sin(up)[rows]
        return posed(np.stack(local, 1), self.mount)


def _by_pixel_poses(positions: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`poses` [P, 6] are roll, pitch and yaw, applied in that order, and a translation to the world."""
    moved, poses = list(positions.T), poses.T.astype(np.float64, order="C")
    for angle, (a, b) in zip(poses, ((1, 2), (2, 0), (0, 1)), strict=False):
        cos, sin = np.cos(angle), np.sin(angle)
        moved[a], moved[b] = cos * moved[a] - sin * moved[b], sin * moved[a] + cos * moved[b]
    return np.stack(moved + poses[3:], 1)


@dataclass(frozen=True)
class _Segment:
    file: Path  # of the component `lidar`
    name: str

    def path(self, component: str) -> Path:
        return self.file.absolute().parent.parent / component / self.file.name

    def table(self, component: str, *columns: str) -> list[list]:
        """This segment's rows."""
        segments, *lists = read_lists(self.path(component), [SEGMENT, *columns])
        return [[value for name, value in zip(segments, each, strict=True) if name == self.name] for each in lists]

    def images(self, component: str) -> Images:
        return Images(self.path(component), KEYS, f"[{IMAGES[component]}Component].range_image_return")

    def matrices(self, component: str, values: list[list[float]]) -> np.ndarray:
        with naming(self.path(component)):
            return checked_poses(np.array(values, np.float64).reshape(len(values), 4, 4), self.path(component))

    def lasers(self, needed: set[int]) -> dict[int, Laser]:
        fields = ("extrinsic.transform", *(f"beam_inclination.{name}" for name in ("min", "max", "values")))
        names, mounts, *beams = self.table(
            "lidar_calibration", LASER, *(f"[LiDARCalibrationComponent].{f}" for f in fields)
        )
        if missing := needed - set(names):
            raise InputError(f"{self.path('lidar_calibration')}: has no row for LiDAR {missing.pop()}")
        return dict(zip(names, map(Laser, self.matrices("lidar_calibration", mounts), *beams), strict=True))

    def vehicle_poses(self, times: np.ndarray) -> np.ndarray:
        known, values = self.table("vehicle_pose", TIME, "[VehiclePoseComponent].world_from_vehicle.transform")
        return self.matrices("vehicle_pose", values)[rows_at(np.array(known), times, self.path("vehicle_pose"))]

    def tracks(self, start: int) -> Tracks | None:
        if not (path := self.path("lidar_box")).exists():
            return None
        fields = ("type", "box.heading", *(f"box.{part}.{axis}" for part in ("center", "size") for axis in "xyz"))
        columns = (TIME, "key.laser_object_id", *(f"[LiDARBoxComponent].{field}" for field in fields))
        times, objects, kinds, headings, *numbers = map(np.array, self.table("lidar_box", *columns))
        if not len(times):
            return None
        with naming(path):
            centres, sizes = np.split(np.stack(numbers, 1).astype(np.float64), 2, 1)
            turns = np.stack([np.cos(headings / 2), 0 * headings, 0 * headings, np.sin(headings / 2)], 1)
            poses = self.vehicle_poses(times) @ checked_poses(from_quaternions(turns, centres), path)
            names = np.array(WAYMO_BOXES).take(kinds, mode="clip")
            return Tracks(objects, names, (times - start) / 1e6, poses, checked_sizes(sizes, path))


@dataclass(frozen=True)
class _Reader:
    segment: _Segment
    times: list[int]
    poses: np.ndarray
    lasers: dict[int, Laser]
    labelled: bool

    def _scan(
        self, frame: int, laser: Laser, image: np.ndarray, poses: np.ndarray | None, labels: np.ndarray | None
    ) -> Scan:
        if any(other is not None and other.shape[:2] != image.shape[:2] for other in (poses, labels)):
            raise ValueError("a range image differs in size from its poses or its labels")
        rows, columns = np.nonzero(image[..., 0] > 0)
        local, pose = laser.in_vehicle(image[..., 0], rows, columns), self.poses[frame]
        world = posed(local, pose) if poses is None else _by_pixel_poses(local, poses[rows, columns])
        attributes = {"intensity": image[rows, columns, 1]}
        if labels is not None:
            attributes |= {"instance": labels[rows, columns, 0], "semantic": labels[rows, columns, 1]}
        return Scan(Points(world, attributes, () if labels is None else WAYMO).finite(), (pose @ laser.mount)[:3, 3])

    def __call__(self, frames: Sequence[int]) -> Sweeps:
        ranges, wanted = self.segment.images("lidar"), {self.times[frame]: frame for frame in frames}
        pixel_poses = self.segment.images("lidar_pose") if TOP in self.lasers else None
        classes = self.segment.images("lidar_segmentation") if self.labelled else None
        for key in ranges.rows:
            name, time, laser = key
            if name != self.segment.name or time not in wanted:
                continue
            poses = pixel_poses.read(key, 6).get(1) if pixel_poses and laser == TOP else None
            if laser == TOP and poses is None:
                raise InputError(f"{self.segment.path('lidar_pose')}: has no poses for the time {time}")
            labels = classes.read(key, 2) if classes and key in classes.rows else {}
            for number, image in ranges.read(key, 4).items():
                with naming(self.segment.file):
                    scan = self._scan(wanted[time], self.lasers[laser], image, poses, labels.get(number))
                yield wanted[time], scan


def _open(segment: _Segment) -> Drive:
    stamps, names = map(np.array, segment.table("lidar", TIME, LASER))
    times, calibrated = np.unique(stamps), segment.lasers(set(names.tolist()))
    poses, lasers = segment.vehicle_poses(times), {name: calibrated[name] for name in names.tolist()}
    if TOP in lasers:  # without its own poses, the top LiDAR's scan is smeared by the metre that the car moves
        rows_at(np.array(segment.table("lidar_pose", TIME)[0]), stamps[names == TOP], segment.path("lidar_pose"))
    labelled = segment.path("lidar_segmentation").exists() and bool(segment.table("lidar_segmentation", TIME)[0])
    return Drive(
        "Waymo",
        segment.name,
        (times - times[0]) / 1e6,
        (poses @ lasers[min(lasers)].mount)[:, :3, 3],
        _Reader(segment, times.tolist(), poses, lasers, labelled),
        [[segment.path(component) for component in IMAGES]] * len(times),
        [segment.path(component) for component in ("lidar_calibration", "vehicle_pose", "lidar_box")],
        labelled,
        segment.tracks(times[0]),
        segment.file.absolute().parent.parent.name,
    )


def open_file(file: Path) -> list[Drive]:
    """`file` is lidar/<segment>.parquet, and the other components lie in folders beside its own."""
    with naming(file):
        if not (names := sorted(set(read_lists(file, [SEGMENT])[0]))):
            raise InputError(f"{file}: holds no frames")
        return [_open(_Segment(file, name)) for name in names]
