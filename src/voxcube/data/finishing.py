"""From accumulated points to a chunk: labels for all, ground without gaps, and normals."""

import math
from collections.abc import Sequence

import numpy as np

from voxcube.data.chunks import REACH, Chunk, box_centre
from voxcube.data.varying import SCENE_SHIFT
from voxcube.geometry.accumulate import Accumulator
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.ground import fill_gaps, skywards
from voxcube.geometry.labelling import NUMBER, complete_labels, is_ground
from voxcube.geometry.planes import facing_normals
from voxcube.geometry.points import Points, joined
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxels import Voxels

VOXEL_SIZE, MOST_VOXELS = 0.1, 1024  # metres, and along a chunk's side
GROUND_GAP, ROOF_GAP = 6.0, 1.5  # metres: the widest that are filled
HIGHEST = 1 << 19  # voxels above or below a chunk's middle
FEWEST_VOXELS = 100


def spacing(metres: float) -> float:
    """Of a chunk's points: about 0.1 m, and its side over a power of two."""
    return metres / min(2 ** max(round(math.log2(metres / VOXEL_SIZE)), 6), MOST_VOXELS)


def accumulator_around(middle: np.ndarray, metres: float) -> Accumulator:
    """For a chunk and its margin."""
    return Accumulator(
        spacing(metres), middle + np.array([REACH * metres, REACH * metres, HIGHEST * spacing(metres)]) * [[-1], [1]]
    )


def _one_a_voxel(points: Points, voxel_size: float) -> Points:
    """In Morton order. Of two in a voxel, the later stays."""
    cells = np.floor(points.positions / voxel_size)
    ijk = (cells - cells[0]).astype(np.int32)
    return points.take(Voxels(ijk, voxel_size, np.zeros(3), {"row": np.arange(len(ijk))}).sorted().attributes["row"])


def finished(
    merged: Accumulator, middle: np.ndarray, metres: float, from_air: bool, scans: Sequence[Scan] = ()
) -> Chunk | None:
    """None where almost nothing was seen. From the air, roofs are as sparse as the ground, and are filled too."""
    if len(merged) < FEWEST_VOXELS:
        return None
    points, size = merged.points(), merged.voxel_size
    labels = complete_labels(points.positions, points.attributes["semantic"], "terrain" if from_air else "road")
    facing = skywards(points.positions) if from_air else points.attributes["facing"]
    points = Points(points.positions, {"semantic": labels, "facing": facing})
    ground = points.take(is_ground(labels))
    fillings = [fill_gaps(ground, size, GROUND_GAP)]
    fillings += [fill_gaps(points.take(labels == NUMBER["building"]), size, ROOF_GAP)] if from_air else []
    for filling in fillings:
        filling.attributes["facing"][:] = 0, 0, 1
    height = (
        np.median(ground.positions[:, 2]) if len(ground) else np.quantile(points.positions[:, 2], 0.1, method="lower")
    )
    place = np.rint(np.append(middle[:2], height) / size) * size  # so that the chunk's voxels are the points' own
    points = joined([*fillings, points])
    points = points.take(abs(points.positions[:, 2] - box_centre(place, metres)[2]) < (0.5 + SCENE_SHIFT[2]) * metres)
    if len(points) < FEWEST_VOXELS:
        return None
    points = _one_a_voxel(points, size)
    normals = facing_normals(points.positions, points.attributes["facing"], size).astype(np.float16)
    labels = points.attributes["semantic"].astype(np.uint8)
    return Chunk(Points(points.positions, {"normal": normals, "semantic": labels}, SCENE_CLASSES), place, scans)
