"""Sampling the first shapes of a stream, to find its categories, classes and attributes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from voxcube.data.dataset import Dataset, Entry
from voxcube.data.feeding import Feeder
from voxcube.data.stream import ShapeStream, StreamDataset
from voxcube.io.files import read_versioned, remove_partials, write_versioned
from voxcube.progress import progress_bar

FORMAT, VERSION = "voxcube stream sample", 1
OBJECTS_PER_CATEGORY, SCENES_PER_CATEGORY = 64, 8
MIN_CATEGORY_COUNT, MAX_SAMPLE_SIZE = 4, 4096
VALIDATION_OBJECT_COUNT, VALIDATION_SCENE_COUNT = 32, 8


def _generate_entry(stream: ShapeStream, key: tuple[str, int]) -> Entry:
    return stream.generate_shape(*key)[0]


def _compute_sample_size(stream: ShapeStream, entries: list[Entry]) -> int:
    """The sample grows with the number of categories, so that it is unlikely to miss a rare one."""
    category_count = len({entry.category for entry in entries} - {""})
    size_per_category = SCENES_PER_CATEGORY if stream.chunk_size else OBJECTS_PER_CATEGORY
    return min(size_per_category * (max(category_count, MIN_CATEGORY_COUNT) if category_count else 1), MAX_SAMPLE_SIZE)


def _sample_entries(stream: ShapeStream, worker_count: int) -> list[Entry]:
    entries: list[Entry] = []
    validation_count = VALIDATION_SCENE_COUNT if stream.chunk_size else VALIDATION_OBJECT_COUNT
    with closing(Feeder(partial(_generate_entry, stream), worker_count)) as loader:
        validation_keys = [("val", index) for index in range(validation_count)]
        loader.order(validation_keys)
        with progress_bar("Sampling the generator", 1) as update:
            while len(entries) < (size := _compute_sample_size(stream, entries)):
                keys = [("train", index) for index in range(len(entries), size)]
                loader.order(keys)
                for key in keys:
                    entries += loader([key])
                    update(len(entries) / size)
        return entries + loader(validation_keys)


def open_stream(
    stream: ShapeStream, path: Path, worker_count: int, validate: Callable[[Dataset], object], reuse_sample: bool
) -> StreamDataset:
    """The sample is cached in the file `path`. `validate` may reject the stream before it is sampled."""
    dataset = StreamDataset(
        Path(stream.generator.name), [], metres=stream.chunk_size, shape_digest=stream.compute_digest(), stream=stream
    )
    validate(dataset)
    if reuse_sample and path.exists():
        return replace(dataset, entries=[Entry(**entry) for entry in read_versioned(path, FORMAT, VERSION)["shapes"]])
    entries = _sample_entries(stream, worker_count)
    remove_partials(path.parent, path.name)
    write_versioned(path, FORMAT, VERSION, {"shapes": entries})
    return replace(dataset, entries=entries)
