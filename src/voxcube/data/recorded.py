"""Drives and survey tiles among a user's sources, and the work of cutting them into chunks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxcube.data import tiles
from voxcube.data.chunks import Chunk
from voxcube.data.drives import drive_chunk, frames_around, middle_frames
from voxcube.data.metadata import Source
from voxcube.data.splits import get_official_split
from voxcube.errors import InputError
from voxcube.geometry.scans import Scan
from voxcube.io.files import locate
from voxcube.io.lidar import las
from voxcube.io.lidar.drives import recordings_at
from voxcube.io.lidar.drives.drive import Drive, Sweeps
from voxcube.io.lidar.naming import naming
from voxcube.io.scans import read_scan
from voxcube.models.paper import CHUNK_METRES

SCANS, TILES = (".bin", ".feather"), (".las", ".laz")
SMALLEST_TILE = 10.0  # metres; a narrower cloud is an object


class Cut(NamedTuple):
    """Chunks that are made together, since they need the same files."""

    source: Source
    first: int  # the number of its first chunk within the source
    length: int
    files: Sequence[Path]  # all that the chunks depend on, apart from `place`
    place: str
    chunks: Callable[[Sequence[int]], Iterator[Chunk | None]]  # some of them, numbered from 0; None for an empty one
    crs: str = ""


def is_drive(source: Source) -> bool:
    return source.path.suffix.lower() in (*SCANS, ".parquet") or source.path.is_dir()


def _read_survey(path: Path) -> las.Survey:
    with naming(path):
        return las.read_survey(locate(path))


def _is_tile(source: Source) -> bool:
    try:
        return (
            source.path.suffix.lower() in TILES
            and np.ptp(_read_survey(source.path).bounds, axis=0).max() > SMALLEST_TILE
        )
    except InputError:  # it is named when it is opened as one
        return True


def are_scenes(sources: Sequence[Source]) -> bool:
    """One tile in a folder of meshes does not make it a folder of scenes."""
    return any(map(is_drive, sources)) or 2 * sum(map(_is_tile, sources)) > len(sources)


def _lone_scan(path: Path) -> Drive:
    scan = read_scan(path, labelled=True)
    sweeps = partial(_only, scan)
    return Drive(
        "scan", path.name, np.zeros(1), scan.sensor[None], sweeps, [[path]], (), "semantic" in scan.points.attributes
    )


def _only(scan: Scan, frames: Sequence[int]) -> Sweeps:
    return ((frame, scan) for frame in frames)


def open_drives(sources: Sequence[Source], faults: list[str]) -> list[tuple[Source, Drive]]:
    """A dataset's own splits hold only if they leave something to train on. A bad drive adds a line to `faults`."""
    found = []
    for source in sources:
        try:
            recordings = recordings_at(source.path)
            drives = (
                [drive for each in recordings for drive in each.open()] if recordings else [_lone_scan(source.path)]
            )
        except InputError as error:
            faults.append(str(error))
            continue
        for drive in drives:
            found.append((replace(source, name=f"{source.name}/{drive.name}") if len(drives) > 1 else source, drive))
    splits = [source.split or get_official_split(drive) for source, drive in found]
    splits = splits if "train" in splits else [source.split or "train" for source, _ in found]
    return [(replace(source, split=split), drive) for (source, drive), split in zip(found, splits, strict=True)]


def _drive_chunks(drive: Drive, middle: int, metres: float, numbers: Sequence[int]) -> Iterator[Chunk | None]:
    return (drive_chunk(drive, middle, metres) for _ in numbers)


def _drive_cuts(source: Source, drive: Drive, metres: float) -> Iterator[Cut]:
    for number, middle in enumerate(middle_frames(drive, metres)):
        files = dict.fromkeys(
            path for frame in frames_around(drive, middle, metres) for path in drive.frame_files[frame]
        )
        chunks = partial(_drive_chunks, drive, middle, metres)
        yield Cut(source, number, 1, [*files, *drive.tables], f"{drive.name} {drive.sensors[middle]}", chunks)


def _tile_chunks(
    paths: Sequence[Path], middles: np.ndarray, metres: float, numbers: Sequence[int]
) -> Iterator[Chunk | None]:
    return tiles.cloud_chunks(tiles.read_tiles(paths), middles[list(numbers)], metres)


def open_tiles(
    sources: Sequence[Source], faults: list[str], metres: float = CHUNK_METRES
) -> list[tuple[Source, las.Survey]]:
    """The LAS and LAZ files among `sources`, with their headers."""
    found = []
    for source in sources:
        try:
            if source.path.suffix.lower() in TILES:
                survey = _read_survey(source.path)
                tiles.check_size(survey.bounds, metres, source.path)
                found += [(source, survey)] * bool(survey.points)
        except InputError as error:
            faults.append(str(error))
    return found


def _tile_cuts(opened: Sequence[tuple[Source, las.Survey]], metres: float) -> Iterator[Cut]:
    groups = defaultdict(list)  # no chunk may mix two splits
    for source, survey in opened:
        groups[source.split, source.category].append((source, survey))
    for group in groups.values():
        for scene in tiles.adjoining([survey for _, survey in group]):
            bounds = np.array([group[tile][1].bounds for tile in scene])
            for tile, middles in zip(scene, tiles.tile_middles(bounds, metres), strict=True):
                if len(middles):
                    source, survey = group[tile]
                    around = scene[tiles.reached(bounds[:, None], middles, metres).any(1)]
                    paths = [group[other][0].path for other in around]
                    chunks = partial(_tile_chunks, paths, middles, metres)
                    yield Cut(source, 0, len(middles), paths, str(middles.tolist()), chunks, survey.crs)


def plan_cuts(sources: Sequence[Source], metres: float) -> tuple[list[Cut], list[Source], list[str]]:
    """The cuts of the drives and tiles, the other sources, and a line for each one that cannot be opened."""
    faults: list[str] = []
    drives = open_drives([*filter(is_drive, sources)], faults)
    cuts = [cut for source, drive in drives for cut in _drive_cuts(source, drive, metres)]
    cuts += _tile_cuts(open_tiles(sources, faults, metres), metres)
    return cuts, [each for each in sources if not is_drive(each) and each.path.suffix.lower() not in TILES], faults
