"""A scene around one scan: where it lies, and what the scan rules out."""

from dataclasses import replace

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.points import Points
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree
from voxcube.models.config import ModelConfig
from voxcube.pipeline.frames import Frame

FEWEST_TOGETHER = 3  # points in one of the first level's voxels; fewer are dust or reflections
# A ray proves nothing near its end, where it may graze the surface that it hits.
CLEAR_SHARE, SPARED_VOXELS = 0.8, 6


def frame_around(scan: Scan, config: ModelConfig, size: float) -> Frame:
    """With the sensor in the middle, and the ground at the height of the low points near it."""
    assert config.metres
    offsets = scan.points.positions - scan.sensor
    distances = np.hypot(offsets[:, 0], offsets[:, 1])
    if not (distances < size / 2).any():
        raise InputError(f"the scan has no point within {size / 2:g} m of its sensor; is it in metres?")
    drop = np.quantile(offsets[distances <= np.quantile(distances, 0.6), 2], 0.15)
    frame = Frame.on_ground(scan.sensor + np.array([0, 0, drop]), config.metres, size)
    return frame._replace(crs=scan.points.crs)


def evidence(scan: Scan, frame: Frame, config: ModelConfig) -> Scan:
    """The scan in the unit box, with no labels and no stray points."""
    scan = frame.in_unit_box(Scan(Points(scan.points.positions), scan.sensor))
    cells = np.floor((scan.points.positions + 0.5) * config.resolutions[0]).clip(-(2**20), 2**20).astype(np.int32)
    rows = tree.lookup(tree.build(cells), cells)
    return replace(scan, points=Points(scan.points.positions[np.bincount(rows)[rows] >= FEWEST_TOGETHER]))


def carved(levels: list[Voxels], scan: Scan, resolution: int) -> list[Voxels]:
    """Without the finest voxels that a ray crossed and none ended in, nor the coarser ones that this leaves empty."""
    finest, topology = levels[-1], tree.build(levels[-1].ijk)
    sensor, rays = (scan.sensor + 0.5) * resolution, (scan.points.positions - scan.sensor) * resolution
    lengths = np.linalg.norm(rays, axis=1)
    order = np.argsort(-lengths)
    clear = np.minimum(CLEAR_SHARE * lengths, lengths - SPARED_VOXELS)[order]
    directions = (rays / np.maximum(lengths, 1e-9)[:, None])[order].astype(np.float32)
    kept = np.ones(len(finest) + 1, bool)  # the last stands for no voxel
    for distance in np.arange(0, min(clear.max(initial=0), 2 * resolution), 0.7, dtype=np.float32):
        samples = sensor.astype(np.float32) + distance * directions[: np.searchsorted(-clear, -distance)]
        kept[tree.lookup(topology, np.floor(samples).astype(np.int32))] = False
    kept[tree.lookup(topology, np.floor(sensor + rays).clip(-(2**20), 2**20).astype(np.int32))] = True
    levels = [*levels[:-1], finest.take(kept[:-1]) if kept[:-1].any() else finest]
    for index in reversed(range(len(levels) - 1)):
        levels[index] = levels[index].take(np.unique(levels[index + 1].rows_in(levels[index])))
    return levels
