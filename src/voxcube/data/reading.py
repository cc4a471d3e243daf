"""Going through the shapes of a file, a folder or a dataset, one at a time."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import numpy as np

from voxcube import io
from voxcube.data.chunks import moved, surface_within
from voxcube.data.dataset import Dataset, Entry
from voxcube.data.finishing import spacing
from voxcube.data.metadata import Source, canonical
from voxcube.data.recorded import Cut, are_scenes, plan_cuts
from voxcube.data.sources import find_sources
from voxcube.errors import InputError, unknown
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.models.paper import CHUNK_METRES
from voxcube.progress import progress_bar

log = logging.getLogger(__name__)
SMALLEST_AREA = 1e-5
Read = TypeVar("Read")


class Listed(NamedTuple):
    name: str
    path: Path
    read: Callable[[], io.Geometry]
    crs: str = ""  # of a survey tile

    def surface(self) -> Mesh:
        return as_surface(self.read(), self.path)


def read_source(source: Source, up: io.Up | None) -> io.Geometry:
    shape = io.read(source.path, up or source.up)
    turn = np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], source.turns)
    return io.turned(shape, turn) if source.turns else shape


def as_surface(shape: io.Geometry, path: Path) -> Mesh:
    """A mesh that is still a surface once it is scaled to the unit box."""
    try:
        mesh = io.as_mesh(shape)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not mesh.in_unit_box().areas.sum() > SMALLEST_AREA:
        raise InputError(f"{path}: has almost no area for its length; is a stray face far from the rest?")
    return mesh


def _patched(shape: Mesh | Points, metres: float | None) -> Mesh | Points:
    """A chunk's points as the surface that training sees."""
    if isinstance(shape, Mesh) or not metres:
        return shape
    size, origin = spacing(metres), np.rint(shape.positions[0] / spacing(metres)) * spacing(metres)
    points = replace(shape, attributes=shape.attributes | {"normal": shape.attributes["normal"].astype(np.float32)})
    return moved(surface_within(points, np.eye(3), -origin, shape.bounds - origin, size), 1, origin)


def _from_dataset(dataset: Dataset, entry: Entry) -> Mesh | Points:
    return _patched(dataset.shape(entry), dataset.metres)


def _from_cut(cut: Cut, number: int) -> Mesh | Points:
    (chunk,) = cut.chunks([number])
    if chunk is None:
        raise InputError(f"{cut.source.path}: chunk {cut.first + number} has almost no points")
    return _patched(chunk.shape, CHUNK_METRES)


def _get_output_key(name: str) -> str:
    """Names with the same key would share a `.glb` output, at least on a file system that ignores case."""
    return canonical(name).removesuffix(".glb")


def _deduplicate_names(shapes: Sequence[Listed], categories: Sequence[str]) -> list[Listed]:
    """A duplicate name gains its category as a directory and, if that is not enough, a numeric suffix."""
    counts = Counter(_get_output_key(shape.name) for shape in shapes)
    used_keys = {key for key, count in counts.items() if count == 1}
    unique_shapes = []
    for shape, category in zip(shapes, categories, strict=True):
        name = shape.name
        if counts[_get_output_key(name)] > 1:
            path = PurePosixPath(re.sub(r"[^\w -]", "_", category), name)
            numbered = (path.with_stem(f"{path.stem}-{index}") for index in itertools.count(2))
            candidates = map(str, itertools.chain([path], numbered))
            name = next(candidate for candidate in candidates if _get_output_key(candidate) not in used_keys)
            used_keys.add(_get_output_key(name))
        unique_shapes.append(shape._replace(name=name))
    return unique_shapes


def list_shapes(source: Path, split: str | None, up: io.Up | None, category: str | None = None) -> list[Listed]:
    """Drives and survey tiles come as their chunks, each where it lay."""
    known: Sequence[Entry | Source]
    if Dataset.is_at(source):
        dataset = Dataset.open(source)
        known = dataset.entries
        shapes = [
            Listed(entry.name, dataset.path(entry), partial(_from_dataset, dataset, entry)) for entry in dataset.entries
        ]
    else:
        files = find_sources([source])
        cuts, files, faults = plan_cuts(files, CHUNK_METRES) if are_scenes(files) else ([], files, [])
        report_faults(faults, bool(cuts or files))
        chunks = [(cut, number) for cut in cuts for number in range(cut.length)]
        known = [*(cut.source for cut, _ in chunks), *files]
        shapes = [
            Listed(f"{c.source.name}#{c.first + n}", c.source.path, partial(_from_cut, c, n), c.crs) for c, n in chunks
        ]
        shapes += [Listed(file.name, file.path, partial(read_source, file, up)) for file in files]
    shapes = _deduplicate_names(shapes, [item.category for item in known])
    if category is not None and canonical(category) not in (categories := {each.category for each in known}):
        raise unknown("category", category, categories - {""})
    wanted = (split in (None, each.split) and canonical(category or each.category) == each.category for each in known)
    if not (shapes := list(itertools.compress(shapes, wanted))):
        raise InputError(f"{source}: has no shape in the split {split!r}")
    return shapes


def report_faults(faults: Sequence[str], any_usable: bool) -> None:
    """Name each file that was skipped; but if that is all of them, refuse in one line."""
    if not any_usable:
        raise InputError(faults[0] if len(faults) == 1 else f"none of the {len(faults)} files is usable: {faults[0]}")
    for fault in faults:
        log.warning("Skipped %s", fault)


def read_each(shapes: Sequence[Listed], title: str, read: Callable[[Listed], Read]) -> Iterator[tuple[int, Read]]:
    """Each shape that can be read, with its place in `shapes`."""
    faults = []
    with progress_bar(title, len(shapes)) as update:
        for index, shape in enumerate(shapes):
            try:
                result = read(shape)
            except InputError as error:
                faults.append(str(error))
            else:
                yield index, result
            update(index + 1)
    report_faults(faults, len(faults) < len(shapes))
