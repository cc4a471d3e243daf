"""Training examples from a stream, in which every step has shapes that no earlier step had."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from voxcube.data.cache import BoundedCache
from voxcube.data.dataset import Entry, LoadedShape
from voxcube.data.examples import Example, Examples, Pick
from voxcube.data.stream import StreamDataset
from voxcube.data.tailoring import validate_entry
from voxcube.models.config import ModelConfig

VARIANTS_PER_SHAPE = 8  # of a scene or a cropped object, since one example covers only a part of it
REPLAY_EXAMPLE_COUNT = 1024  # the most recent examples, which are repeated if `training.fresh` is below 1
SHAPE_CACHE_BYTES, ENTRY_CACHE_BYTES = 1 << 29, 1 << 25


class _ExtendedSequence:
    """Iteration, slices and `len` cover `sample`. An index beyond it is passed to `get_item`."""

    def __init__(self, sample: Any, get_item: Callable[[int], Any]) -> None:
        self._sample, self._get_item = sample, get_item

    def __len__(self) -> int:
        return len(self._sample)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sample)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._sample, dtype)

    def __getitem__(self, index: int | slice | list[int]) -> Any:
        if isinstance(index, list):
            return np.array([self[item] for item in index])
        return self._sample[index] if isinstance(index, slice) or index < len(self) else self._get_item(index)


class StreamExamples(Examples):
    """Shape indices below `len(entries)` denote those entries, and the following indices denote the stream."""

    evicts_examples = True

    def __init__(
        self, dataset: StreamDataset, entries: list[Entry], config: ModelConfig, level: int, kind: str
    ) -> None:
        super().__init__(dataset, entries, config, level, kind)
        self._stream = dataset.stream
        self._entry_cache: BoundedCache[int, Entry] = BoundedCache(
            lambda indices: [entry for entry, _ in self._shapes(indices)], _measure_entry, ENTRY_CACHE_BYTES, evict=True
        )
        self.entries = cast(list[Entry], _ExtendedSequence(entries, self._get_entry))
        self.categories = cast(np.ndarray, _ExtendedSequence(self.categories, self._get_category))
        is_partial = bool(config.metres or (level and self.settings.crop))
        self._steps_per_shape = min(self.settings.variants, VARIANTS_PER_SHAPE) if is_partial else 1
        cache_bytes = SHAPE_CACHE_BYTES if self._steps_per_shape > 1 else 0
        self._shapes = BoundedCache(self._load_shapes, self._measure_shape, cache_bytes, evict=True)
        self._new_count = max(1, round(self.settings.fresh * self.settings.batch_size))

    def _get_entry(self, shape_index: int) -> Entry:
        return self._entry_cache([shape_index])[0]

    def _get_category(self, shape_index: int) -> int:
        category = self._get_entry(shape_index).category
        return self.config.categories.index(category) if category else -1

    def _load_shape(self, shape_index: int) -> tuple[Entry, LoadedShape]:
        if shape_index < len(self.entries):
            return super()._load_shape(shape_index)
        entry, loaded = self._stream.generate_shape("train", shape_index - len(self.entries))
        validate_entry(entry, self.config)
        return entry, loaded

    def _get_new_key(self, step: int, slot: int) -> Pick:
        shape_index = step // self._steps_per_shape * self._new_count + slot
        return len(self.entries) + shape_index, (shape_index + step % self._steps_per_shape) % self.settings.variants

    def sample_batch(self, rng: np.random.Generator, step: int) -> list[Pick]:
        keys = [self._get_new_key(step, slot) for slot in range(self._new_count)]
        end = (step + 1) * self._new_count
        replayed = rng.integers(max(0, end - REPLAY_EXAMPLE_COUNT), end, self.settings.batch_size - len(keys))
        keys += [self._get_new_key(*divmod(index, self._new_count)) for index in replayed.tolist()]
        return [keys[index] for index in rng.permutation(len(keys))]  # the position selects the diffusion time

    def estimate_costs(self, keys: Sequence[Pick]) -> np.ndarray:
        """Areas are unknown in advance. Ordering by index keeps the variants of a shape on one rank."""
        return np.argsort(np.argsort([shape_index for shape_index, _ in keys], kind="stable")) + float(len(keys))

    def record_entries(self, keys: Sequence[Pick], examples: Sequence[Example]) -> None:
        for (shape_index, _), example in zip(keys, examples, strict=True):
            assert example.entry
            self._entry_cache.store(shape_index, example.entry)


def _measure_entry(entry: Entry) -> int:
    return sum(map(len, entry.prompts))
