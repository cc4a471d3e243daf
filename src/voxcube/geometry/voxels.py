"""One level of one shape, placed in the world."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from voxcube.geometry.nearest import find_nearest_rows
from voxcube.kernels import tree

if TYPE_CHECKING:
    from voxcube.sparse import Grid


@dataclass(frozen=True, eq=False)
class Voxels:
    """Distinct voxels in Morton order, the order of a `Grid`, with one array an attribute."""

    ijk: np.ndarray  # [N, 3] int32
    voxel_size: float
    origin: np.ndarray  # [3] float64: the low corner of voxel (0, 0, 0)
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # each [N, ...]
    classes: tuple[str, ...] = ()  # the names behind the attribute `semantic`
    crs: str = ""  # as in `Points`

    def __len__(self) -> int:
        return len(self.ijk)

    def sorted(self) -> Voxels:
        """Put voxels that came in any order into Morton order. Of a repeated voxel, one row stays."""
        topology = tree.build(self.ijk)
        source = np.empty(topology[2][-1], np.int64)
        source[tree.lookup(topology, self.ijk)] = np.arange(len(self))
        attributes = {name: values[source] for name, values in self.attributes.items()}
        return replace(self, ijk=self.ijk[source], attributes=attributes)

    def take(self, rows: np.ndarray) -> Voxels:
        """Those that a mask marks, or that ascending `rows` name."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        attributes = {name: values.take(rows, 0) for name, values in self.attributes.items()}
        return replace(self, ijk=self.ijk.take(rows, 0), attributes=attributes)

    def keeping(self, names: Collection[str]) -> Voxels:
        """With no attributes but these."""
        return replace(self, attributes={name: values for name, values in self.attributes.items() if name in names})

    def rows_in(self, coarser: Voxels) -> np.ndarray:
        """[N]: the row of each voxel's ancestor in a coarser level, or -1."""
        return tree.lookup(tree.build(coarser.ijk), self.ijk // round(coarser.voxel_size / self.voxel_size))

    def filled_from(self, source: Voxels, names: Collection[str]) -> Voxels:
        """With those of the `names` that only `source`, on the same lattice, has; from its nearest voxel."""
        names = [name for name in names if name in source.attributes and name not in self.attributes]
        if not names or not len(source):
            return self
        rows = self.rows_in(source)
        if (missing := rows < 0).any():
            rows[missing] = find_nearest_rows(source.ijk, self.ijk[missing])
        return replace(self, attributes=self.attributes | {name: source.attributes[name][rows] for name in names})

    @cached_property
    def grid(self) -> Grid:
        from voxcube.sparse import Grid

        return Grid.from_ijk(self.ijk)

    @property
    def centres(self) -> np.ndarray:
        """[N, 3] in world units."""
        return self.origin + (self.ijk + 0.5) * self.voxel_size

    @property
    def extents(self) -> np.ndarray:
        return np.array([int(column.max()) - int(column.min()) + 1 for column in self.ijk.T]) * self.voxel_size


def joined(parts: list[Voxels]) -> Voxels:
    """End to end, on the first one's lattice. It empties `parts` as it goes, so that little is held twice."""
    count, first = sum(map(len, parts)), parts[0].take(np.zeros(0, int))
    ijk = np.empty((count, 3), np.int32)
    attributes = {name: np.empty((count, *values.shape[1:]), values.dtype) for name, values in first.attributes.items()}
    while parts:
        part = parts.pop()
        rows, count = slice(count - len(part), count), count - len(part)
        ijk[rows] = part.ijk
        for name, values in attributes.items():
            values[rows] = part.attributes[name]
    return replace(first, ijk=ijk, attributes=attributes)


@lru_cache(8)
def dense_box(sides: tuple[int, ...]) -> Voxels:
    """Every voxel of a box from the origin."""
    return Voxels(np.argwhere(np.ones(sides, bool)).astype(np.int32, order="C"), 1.0, np.zeros(3)).sorted()
