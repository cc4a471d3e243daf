"""The chunks of a drive. Each reads the scans taken near it, one at a time."""

import numpy as np

from voxcube.data.chunks import REACH, Chunk
from voxcube.data.finishing import accumulator_around, finished
from voxcube.data.moving import Boxed, Labelled
from voxcube.geometry.points import Points
from voxcube.geometry.scans import Scan
from voxcube.io.lidar.drives.drive import Drive
from voxcube.io.lidar.labels import NOISE, scene_labels

SIGHT = 30.0  # metres beyond a chunk's margin, from which a scan still adds much to it
SCANS = 4  # kept with a chunk
NEAR = 1 / 8  # of a chunk's side: how far from its middle they were taken


def _distances(drive: Drive, frame: int) -> np.ndarray:
    return np.linalg.norm(drive.sensors[:, :2] - drive.sensors[frame, :2], axis=1)


def middle_frames(drive: Drive, metres: float) -> list[int]:
    """Frames about half a side apart. A street that is driven twice gets its chunks once."""
    middles, waiting = [], np.ones(len(drive.times), bool)
    while waiting.any():
        start = int(waiting.argmax())
        ahead = (waiting & (_distances(drive, start) <= metres / 4))[start:]
        last = start + int(np.append(ahead, False).argmin()) - 1
        middles.append(last if last < len(waiting) - 1 else (start + last) // 2)
        waiting &= _distances(drive, middles[-1]) > metres / 4
    return middles


def frames_around(drive: Drive, middle: int, metres: float) -> list[int]:
    offsets = abs(drive.sensors[:, :2] - drive.sensors[middle, :2]).max(1)
    return np.flatnonzero(offsets < REACH * metres + SIGHT).tolist()


def drive_chunk(drive: Drive, middle: int, metres: float) -> Chunk | None:
    """The street around the frame `middle`, with whatever moves where it was then."""
    merged, moment = accumulator_around(drive.sensors[middle], metres), drive.times[middle]
    objects = Labelled(moment, merged) if drive.tracks is None else Boxed(drive.tracks, moment, merged)
    near = np.flatnonzero(_distances(drive, middle) <= NEAR * metres)
    wanted = {middle, *near[np.linspace(0, len(near) - 1, SCANS - 1).astype(int)].tolist()}
    kept: dict[int, Scan] = {}
    for frame, scan in drive.sweeps(frames_around(drive, middle, metres)):
        positions, labels = scan.points.positions, scene_labels(scan.points)
        moving = objects.take_out(scan, labels, drive.times[frame])
        if frame in wanted:
            single = positions[(labels != NOISE) & (~moving | (frame == middle))]
            if len(single) > (len(kept[frame].points) if frame in kept else 0):  # of several LiDARs, the main one
                kept[frame] = Scan(Points(single), scan.sensor)
        labels[moving] = NOISE
        merged.add(positions, labels, scan.sensor)
    placed = objects.put_back()
    for frame in kept.keys() - {middle}:  # a scan of another moment saw through the places where objects now stand
        points, sensor = kept[frame].points, kept[frame].sensor
        kept[frame] = Scan(points.take(~placed.crossed(sensor, points.positions)), sensor)
    return finished(merged, drive.sensors[middle], metres, False, list(kept.values()))
