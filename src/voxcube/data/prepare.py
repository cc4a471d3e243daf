"""Reading a user's meshes, drives and tiles into a dataset, in parallel, and only those that have changed."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from voxcube import io
from voxcube.data import tiles
from voxcube.data.chunks import Chunk, mesh_chunks
from voxcube.data.dataset import (
    MANIFEST,
    Dataset,
    Entry,
    Survey,
    read_shape,
    shape_path,
    survey,
    write_chunk,
    write_shape,
)
from voxcube.data.feeding import end_with, get_parent_connection
from voxcube.data.metadata import Source
from voxcube.data.reading import as_surface, read_source, report_faults
from voxcube.data.recorded import Cut, are_scenes, plan_cuts
from voxcube.data.sources import discover_sources
from voxcube.data.stamps import stamp, status
from voxcube.data.units import validate_scene_units
from voxcube.data.updates import validate_update
from voxcube.errors import InputError
from voxcube.extras import require
from voxcube.geometry import scanning
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.io.files import holder
from voxcube.io.locks import taking_turns
from voxcube.models.paper import CHUNK_METRES
from voxcube.models.presets import PRESETS, load_preset
from voxcube.progress import progress_bar

BYTES_A_WORKER = 20_000_000  # fewer are read sooner than a process starts
SOURCE_DIGITS = 20  # of a key; the rest number a scene's chunks
SCENE_PRESET = "city"
CONNECTING_SECONDS = 10
SIMULATED_SCANS = 4  # in each chunk
Surveys = dict[str, Survey]  # by key


class Job(NamedTuple):
    source: Source
    key: str
    size: int  # of what it reads, in bytes
    run: Callable[[str, Path], Surveys]  # given the key and the dataset's folder
    first: int = 0  # the number of its first chunk within the source


def _hashed(identity: str) -> str:
    return hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:24]


def _file_job(source: Source, up: io.Up | None, metres: float | None) -> Job:
    identity = f"{stamp(source.path)}|{up or source.up}|{source.turns}"
    run = partial(_prepare_scene, source, up, metres) if metres else partial(_prepare_object, source, up)
    return Job(source, _hashed(f"{identity}|{metres}" if metres else identity), status(source.path).st_size, run)


def _cut_jobs(cuts: Sequence[Cut], metres: float) -> Iterator[Job]:
    known = {path: status(path) for path in {path for cut in cuts for path in cut.files} if holder(path).exists()}
    for cut in cuts:
        versions = [(known[path].st_size, known[path].st_mtime_ns) for path in cut.files if path in known]
        key = _hashed(f"{cut.source.path.resolve()}|{versions}|{cut.place}|{metres}")
        run = partial(_prepare_chunks, cut.length, cut.chunks, metres)
        yield Job(cut.source, key, sum(size for size, _ in versions), run, cut.first)


def _with_scans(chunk: Chunk, metres: float, random: np.random.Generator) -> Chunk:
    """A mesh has no scans of its own, so they are simulated."""
    assert isinstance(chunk.shape, Mesh)
    spots = scanning.places(chunk.shape, SIMULATED_SCANS, random, chunk.ground[:2], metres / 8)
    scans = [
        scanning.simulate(chunk.shape, spot, scanning.random_sensor(random), random, heading=random.uniform(0, 7))
        for spot in spots
    ]
    return chunk._replace(scans=scans)


def _prepare_object(source: Source, up: io.Up | None, key: str, folder: Path) -> Surveys:
    if not shape_path(folder, key).exists():
        write_shape(shape_path(folder, key), as_surface(read_source(source, up), source.path))
    return {key: survey(read_shape(shape_path(folder, key)))}


def _prepare_chunks(
    count: int, chunks: Callable[[Sequence[int]], Iterator[Chunk | None]], metres: float, key: str, folder: Path
) -> Surveys:
    """Makes those that a stopped run did not leave."""
    keys = [f"{key[:SOURCE_DIGITS]}{number:04x}" for number in range(count)]
    missing = [number for number, own in enumerate(keys) if not shape_path(folder, own).exists()]
    for number, chunk in zip(missing, chunks(missing) if missing else (), strict=True):
        if chunk:
            write_chunk(shape_path(folder, keys[number]), chunk, metres)
    return {own: survey(read_shape(shape_path(folder, own))) for own in keys if shape_path(folder, own).exists()}


def _prepare_scene(source: Source, up: io.Up | None, metres: float, key: str, folder: Path) -> Surveys:
    shape = read_source(source, up)
    shape = shape if isinstance(shape, Points) else as_surface(shape, source.path)
    validate_scene_units(shape, metres, source.path)
    if isinstance(shape, Points):
        tiles.check_size(shape.bounds, metres, source.path)
        (middles,) = tiles.tile_middles(shape.bounds[None], metres)
        return _prepare_chunks(
            len(middles), lambda some: tiles.cloud_chunks([shape], middles[list(some)], metres), metres, key, folder
        )
    bare, seed = (
        list(mesh_chunks(shape, metres)),
        zlib.crc32(source.name.encode(errors="replace")),
    )

    def scanned(numbers: Sequence[int]) -> Iterator[Chunk]:
        return (_with_scans(bare[number], metres, np.random.default_rng([seed, number])) for number in numbers)

    return _prepare_chunks(len(bare), scanned, metres, key, folder)


def _attempt(job: Job, folder: Path) -> Surveys | str:
    """Returns the survey of the shape or of each of its chunks, or what is wrong with the source."""
    try:
        return job.run(job.key, folder)
    except InputError as error:
        return str(error)


def _finished(earlier: Sequence[Entry], folder: Path) -> dict[str, Surveys]:
    """By source, for those whose files are all still there."""
    found: dict[str, Surveys] = defaultdict(dict)
    for entry in earlier:
        found[entry.key[:SOURCE_DIGITS]][entry.key] = Survey(entry.attributes, entry.classes, entry.area)
    return {source: own for source, own in found.items() if all(shape_path(folder, key).exists() for key in own)}


def preset_for(roots: Sequence[Path]) -> str | None:
    """What raw sources train with, where they are not objects."""
    return SCENE_PRESET if are_scenes(discover_sources(roots)[0]) else None


@contextmanager
def _on_cluster(address: str) -> Iterator[None]:
    """joblib sends its work to the Dask scheduler at `address`."""
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECTING_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client, joblib.parallel_config("dask"):
        yield


def _surveyed(jobs: Sequence[Job], folder: Path, workers: int | None, surveys: dict[str, Surveys]) -> list[str]:
    """Does the jobs that `surveys` lacks, and adds theirs. Returns a line for each that failed."""
    pending = {job.key[:SOURCE_DIGITS]: job for job in jobs if job.key[:SOURCE_DIGITS] not in surveys}
    worth = min(joblib.cpu_count(), 1 + sum(job.size for job in pending.values()) // BYTES_A_WORKER, len(pending) or 1)
    faults = []
    with progress_bar("Preparing", len(pending)) as update:
        attempts = (joblib.delayed(_attempt)(job, folder) for job in pending.values())
        results = joblib.Parallel(
            workers or worth, return_as="generator", initializer=end_with, initargs=(get_parent_connection(),)
        )(attempts)
        for done, (key, result) in enumerate(zip(pending, results, strict=True), 1):
            update(done)
            if isinstance(result, str):
                faults.append(result)
            else:
                surveys[key] = result
    return faults


def _entries(job: Job, surveys: Surveys, chunked: bool) -> Iterator[Entry]:
    source = job.source
    for number, (key, (attributes, classes, area)) in enumerate(surveys.items(), job.first):
        name = f"{source.name}#{number}" if chunked else source.name
        yield Entry(
            key, name, source.category, source.split, source.caption, attributes, classes, source.paraphrases, area
        )


def _whole_names(shapes: Iterable[Source | Entry]) -> Iterator[str]:
    return (shape.name.partition("#")[0] for shape in shapes)


def prepare(
    roots: Sequence[Path],
    folder: Path,
    preset: str | None = None,
    workers: int | None = None,
    up: io.Up | None = None,
    captions: Path | None = None,
    splits: Path | None = None,
    metres: float | None = None,
    cluster: str | None = None,
    validate: Callable[[Dataset], object] | None = None,
) -> tuple[Dataset, list[str]]:
    """Returns the dataset, and a line for each file that was skipped.

    `metres`, or a preset's, cuts scenes. Drives and survey tiles are scenes in any case.
    `cluster` is the address of a Dask scheduler, whose workers see these files at the same paths.
    `validate` can reject the result with an `InputError`, which preserves the previous dataset.
    """
    if preset is not None:
        metres = load_preset(preset).metres
        preset = preset if preset in PRESETS else str(Path(preset).resolve())
    if cluster:
        roots, folder, workers = [root.absolute() for root in roots], folder.absolute(), workers or -1
    sources, unsupported = discover_sources(roots, captions, splits)
    if metres is None and are_scenes(sources):
        preset, metres = preset or SCENE_PRESET, CHUNK_METRES
    cuts, files, skipped = plan_cuts(sources, metres) if metres else ([], sources, [])
    jobs = [*_cut_jobs(cuts, metres or 0), *(_file_job(source, up, metres) for source in files)]
    with taking_turns(folder), _on_cluster(cluster) if cluster else nullcontext():
        previous = Dataset.open(folder) if (folder / MANIFEST).exists() else None
        earlier = previous.entries if previous else []
        if earlier and set(_whole_names(earlier)).isdisjoint(_whole_names([*sources, *(job.source for job in jobs)])):
            raise InputError(f"{folder}: holds other meshes; give all the sources together, or choose another folder")
        surveys = _finished(earlier, folder)
        # One bad scan spoils several chunks.
        skipped = list(dict.fromkeys([*skipped, *_surveyed(jobs, folder, workers, surveys), *unsupported]))
        entries = [e for job in jobs for e in _entries(job, surveys.get(job.key[:SOURCE_DIGITS], {}), bool(metres))]
        if not entries and not skipped:
            raise InputError(f"{roots[0]}: has too few points for a scene; are they in metres?")
        report_faults(skipped, bool(entries))
        dataset = Dataset(folder, entries, preset, metres, [str(root.resolve()) for root in roots])
        dataset = replace(dataset, shape_digest=dataset.compute_shape_digest())
        try:
            if previous:
                validate_update(previous, dataset)
            if validate:
                validate(dataset)
        except InputError:
            Dataset(folder, earlier).remove_strays()
            raise
        dataset.save()
        dataset.remove_strays()
    return dataset, skipped
