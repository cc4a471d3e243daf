"""Taking what moves out of a drive's scans, and putting it back whole where it was at one moment."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from voxcube.geometry.accumulate import Accumulator
from voxcube.geometry.boxes import Boxes, Tracks
from voxcube.geometry.labelling import is_ground
from voxcube.geometry.poses import from_quaternions, posed
from voxcube.geometry.registration import follow
from voxcube.geometry.scans import Scan
from voxcube.io.lidar.labels import NOISE, UNLABELLED, scene_class

# In metres. A moving object smears past its box, so more is taken out than is put back. Its floor is the road's.
TAKEN, KEPT, FLOOR = 0.4, 0.1, 0.1
FOLLOWED = 1.0  # seconds before and after the moment


class Boxed:
    """Objects that have boxes. Those that stand still stay in the scans, and only get their boxes' class."""

    def __init__(self, tracks: Tracks, moment: float, merged: Accumulator) -> None:
        self._tracks, self._merged = tracks, merged
        self._labels = np.array([*map(scene_class, tracks.names), UNLABELLED], np.int8)
        boxes = tracks.at(moment)
        self._placed = boxes.take(tracks.moves[boxes.tracks])

    def take_out(self, scan: Scan, labels: np.ndarray, time: float) -> np.ndarray:
        """[P] bool: the points that move. Fills in `labels` from the boxes."""
        positions, boxes = scan.points.positions, self._tracks.at(time)
        holders, beyond = boxes.holders(positions, TAKEN, FLOOR)
        rows = np.flatnonzero(holders >= 0)
        rows = rows[(labels[rows] != NOISE) & ~is_ground(labels[rows])]
        tracks, inside = boxes.tracks[holders[rows]], beyond[rows] <= KEPT
        labels[rows] = np.where(inside & (labels[rows] == UNLABELLED), self._labels[tracks], labels[rows])
        for track, pose in zip(self._placed.tracks, self._placed.poses, strict=True):
            if len(own := rows[inside & (tracks == track)]):
                motion = pose @ np.linalg.inv(boxes.poses[holders[own[0]]])
                self._merged.add(posed(positions[own], motion), labels[own], posed(scan.sensor[None], motion)[0])
        moving = np.zeros(len(labels), bool)
        moving[rows] = self._tracks.moves[tracks]
        return moving

    def put_back(self) -> Boxes:
        """Where the moving objects now stand. Their points went there as they were taken out."""
        return self._placed


class Glimpse(NamedTuple):
    time: float  # from the moment
    positions: np.ndarray
    labels: np.ndarray
    sensor: np.ndarray


@functools.lru_cache(maxsize=4)
def _moving_classes(classes: tuple[str, ...]) -> np.ndarray:
    return np.array([*(name.startswith("moving") for name in classes), False])


class Labelled:
    """Objects known by a class such as `moving-car` and an instance's number, as in SemanticKITTI."""

    def __init__(self, moment: float, merged: Accumulator) -> None:
        self._moment, self._merged = moment, merged
        self._glimpses: dict[tuple[int, int], list[Glimpse]] = defaultdict(list)

    def take_out(self, scan: Scan, labels: np.ndarray, time: float) -> np.ndarray:
        found = scan.points.attributes
        if "instance" not in found:
            return np.zeros(len(labels), bool)
        moving = _moving_classes(scan.points.classes).take(found["semantic"], mode="clip") & (labels != NOISE)
        rows = np.flatnonzero(moving) if abs(time - self._moment) <= FOLLOWED else np.empty(0, int)
        objects = np.stack([found["semantic"][rows], found["instance"][rows]], 1)
        for kind, number in np.unique(objects, axis=0):
            own = rows[(objects == (kind, number)).all(1)]
            if number or time == self._moment:  # instance 0 is no one object
                self._glimpses[kind, number].append(
                    Glimpse(time - self._moment, scan.points.positions[own], labels[own], scan.sensor)
                )
        return moving

    def put_back(self) -> Boxes:
        corners = []
        for glimpses in self._glimpses.values():
            start, *others = sorted(glimpses, key=lambda glimpse: abs(glimpse.time))
            if start.time:
                continue
            self._merged.add(*start[1:])
            for side in ([g for g in others if g.time < 0], [g for g in others if g.time > 0]):
                for glimpse, shift in zip(side, follow(start.positions, [g.positions for g in side]), strict=False):
                    self._merged.add(glimpse.positions + shift, glimpse.labels, glimpse.sensor + shift)
            corners.append([start.positions.min(0), start.positions.max(0)])
        low, high = np.reshape(corners, (-1, 2, 3)).swapaxes(0, 1)
        return Boxes(np.arange(len(low)), from_quaternions(np.eye(4)[[0] * len(low)], (low + high) / 2), high - low)
