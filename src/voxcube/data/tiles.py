"""The chunks of a survey: tiles of a cloud that is already in one frame, mostly taken from the air."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from voxcube.data.chunks import REACH, Chunk, middles_over
from voxcube.data.finishing import accumulator_around, finished
from voxcube.errors import InputError
from voxcube.geometry.points import Points
from voxcube.io.files import locate
from voxcube.io.lidar import las
from voxcube.io.lidar.labels import scene_labels
from voxcube.io.lidar.naming import naming

APART = 10.0  # metres between tiles that no longer adjoin
MOST_CHUNKS = 1 << 16  # of one tile
RECORD = np.dtype([("offset", "<f4", 2), ("height", "<f8"), ("label", "i1")])


def adjoining(surveys: Sequence[las.Survey]) -> list[np.ndarray]:
    """The tiles of each scene. With no coordinate system, files that lie on top of each other are different places."""
    from scipy.sparse import coo_array, csgraph

    low, high = np.array([survey.bounds[:, :2] for survey in surveys]).swapaxes(0, 1)
    systems, areas, pairs = (
        np.unique([survey.crs for survey in surveys], return_inverse=True)[1],
        (high - low).prod(1),
        [],
    )
    for tile, survey in enumerate(surveys):
        shared = np.minimum(high, high[tile]) - np.maximum(low, low[tile])
        beside = bool(survey.crs) | (shared.clip(0).prod(1) < np.minimum(areas, areas[tile]) / 4)
        pairs += [
            (tile, other) for other in np.flatnonzero((shared > -APART).all(1) & beside & (systems == systems[tile]))
        ]
    graph = coo_array((np.ones(len(pairs)), tuple(np.array(pairs, int).reshape(-1, 2).T)), (len(surveys),) * 2)
    count, scenes = csgraph.connected_components(graph, directed=False)
    return [np.flatnonzero(scenes == scene) for scene in range(count)]


def check_size(bounds: np.ndarray, metres: float, path: Path) -> None:
    extents = bounds[1] - bounds[0]
    if not ((extents >= 0).all() and (1 + extents[:2] / metres).prod() < MOST_CHUNKS):
        raise InputError(f"{path}: spans {extents[0]:g} by {extents[1]:g} m; the limit is {MOST_CHUNKS} chunks a file")


def tile_middles(bounds: np.ndarray, metres: float) -> list[np.ndarray]:
    """For the tiles [T, 2, 3] of a scene: the middles [K, 3] of the chunks that each is the first to lie under."""
    xs, ys = middles_over(np.array([bounds[:, 0].min(0), bounds[:, 1].max(0)]), metres)
    taken: set[tuple[float, float]] = set()
    middles = []
    for low, high in bounds:
        near = (
            each[(each > low[axis] - metres / 2) & (each < high[axis] + metres / 2)]
            for axis, each in enumerate((xs, ys))
        )
        own = sorted(set(itertools.product(*near)) - taken)
        taken.update(own)
        middles.append(np.array([(x, y, (low[2] + high[2]) / 2) for x, y in own]).reshape(-1, 3))
    return middles


def reached(bounds: np.ndarray, middles: np.ndarray, metres: float) -> np.ndarray:
    """Whether boxes [..., 2, 3] reach the chunks around `middles` [..., 3], or their margins."""
    places = middles[..., :2]
    return ((bounds[..., 0, :2] < places + REACH * metres) & (bounds[..., 1, :2] > places - REACH * metres)).all(-1)


def read_tiles(paths: Sequence[Path]) -> Iterator[Points]:
    for path in paths:
        with naming(path):
            yield from las.read_batches(locate(path))


def cloud_chunks(batches: Iterable[Points], middles: np.ndarray, metres: float) -> Iterator[Chunk | None]:
    """The points are read once and dealt into a temporary file for each chunk, so a tile of any size fits in memory."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(middles))]
        for points in filter(len, batches):
            labels, (x, y, z) = scene_labels(points), np.ascontiguousarray(points.positions.T)
            for number in np.flatnonzero(reached(points.bounds, middles, metres)):
                rows = np.flatnonzero(abs(x - middles[number, 0]) < REACH * metres)
                rows = rows[abs(y[rows] - middles[number, 1]) < REACH * metres]
                offsets = np.stack([x[rows], y[rows]], 1) - middles[number, :2]
                with files[number].open("ab") as file:
                    file.write(np.rec.fromarrays([offsets, z[rows], labels[rows]], RECORD).tobytes())
        for path, middle in zip(files, middles, strict=True):
            merged = accumulator_around(middle, metres)
            for start in range(0, path.stat().st_size if path.exists() else 0, las.BATCH * RECORD.itemsize):
                records = np.fromfile(path, RECORD, las.BATCH, offset=start)
                merged.add(
                    np.column_stack([records["offset"] + middle[:2], records["height"]]),
                    records["label"].copy(),
                    middle,
                )
            yield finished(merged, middle, metres, from_air=True)
