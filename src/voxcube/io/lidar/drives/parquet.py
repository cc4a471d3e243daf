"""Parquet files, whole where they are small and row by row where a row is an image."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from voxcube.errors import InputError
from voxcube.extras import require
from voxcube.io.lidar.naming import naming


def _opened(path: Path, needed: Sequence[str]) -> Any:
    file = require("pyarrow.parquet", "lidar").ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    if missing := [name for name in needed if name not in file.schema_arrow.names]:
        raise InputError(f"{path}: has no column {missing[0]!r}")
    return file


def read_lists(path: Path, columns: Sequence[str]) -> list[list[Any]]:
    with naming(path), _opened(path, columns) as file:
        table = file.read(columns)
        return [table[name].to_pylist() for name in columns]


class Images:
    """Rows by their key. They are decoded one at a time, so asking in the file's order is fastest."""

    def __init__(self, path: Path, keys: Sequence[str], prefix: str) -> None:
        self.path, self.prefix = path, prefix
        self.rows = {key: row for row, key in enumerate(zip(*read_lists(path, keys), strict=True))}
        with naming(path):
            self._file = _opened(path, [f"{prefix}1.values", f"{prefix}1.shape"])
            groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
            self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        self._columns = [name for name in self._file.schema_arrow.names if name.startswith(prefix)]
        self._batches: Iterator[Any] = iter(())
        self._next = self._end = 0

    def _row(self, row: int) -> Any:
        if not self._next <= row < self._end:
            group = int(np.searchsorted(self._starts, row, "right")) - 1
            self._batches = self._file.iter_batches(1, [group], self._columns, use_threads=False)
            self._next, self._end = self._starts[group : group + 2]
        for _ in range(row + 1 - self._next):
            batch = next(self._batches, None)
        self._next = row + 1
        return batch

    def read(self, key: tuple[Any, ...], channels: int) -> dict[int, np.ndarray]:
        """[H, W, channels] for each return that the row has, by its number."""
        images = {}
        with naming(self.path):
            batch = self._row(self.rows[key])
            for number in (1, 2):
                name = f"{self.prefix}{number}"
                if f"{name}.values" in self._columns and (values := batch[f"{name}.values"][0].values):
                    height, width, _ = batch[f"{name}.shape"][0].as_py()
                    images[number] = values.to_numpy(zero_copy_only=False).reshape(height, width, channels)
        return images
