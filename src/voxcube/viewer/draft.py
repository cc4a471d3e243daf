"""A shape, with the changes that have not been drawn in detail yet."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels, joined
from voxcube.pipeline.class_mapping import NO_CLASS
from voxcube.sparse import Grid
from voxcube.viewer.picking import Ray, walk

LARGEST_BOX = 1 << 24  # cells


def _none() -> Grid:
    return Grid.from_ijk(np.zeros((0, 3), np.int32))


def _among(grid: Grid, ijk: np.ndarray) -> np.ndarray:
    return grid.index_of(ijk).numpy() >= 0 if len(grid) else np.zeros(len(ijk), bool)


def _with(grid: Grid, ijk: np.ndarray) -> Grid:
    return Grid.from_ijk(np.concatenate([grid.ijk.numpy(), ijk], dtype=np.int32))


def _without(grid: Grid, ijk: np.ndarray) -> Grid:
    own = grid.ijk.numpy()
    return Grid.from_ijk(own[~_among(Grid.from_ijk(ijk), own)])


@lru_cache(4)
def bounds_of(shape: io.Geometry) -> np.ndarray:
    """[2, 3]: the lowest and highest corner."""
    if not isinstance(shape, Voxels):
        return shape.bounds
    return shape.origin + np.array([(each.min(), each.max() + 1.0) for each in shape.ijk.T]).T * shape.voxel_size


def cells_at(points: np.ndarray, lattice: Voxels) -> np.ndarray:
    return np.floor((points - lattice.origin) / lattice.voxel_size).astype(np.int32)


def shell(box: np.ndarray) -> np.ndarray:
    """The outer cells of a box [2, 3] that includes both corners. The networks know surfaces, and no solids."""
    sides = box[1] - box[0] + 1
    if np.prod(sides, dtype=float) > LARGEST_BOX:
        raise InputError(f"a box to fill holds at most {LARGEST_BOX:,} cells")
    outer = np.ones(sides, bool)
    outer[1:-1, 1:-1, 1:-1] = False
    return (np.argwhere(outer) + box[0]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Draft:
    """Drafts share their levels and hold only what differs, so a step of undo is small."""

    name: str
    levels: tuple[Voxels, ...] = ()  # coarsest first; a file's are made when they are first needed
    file: io.Geometry | None = None  # what was opened, if it is a finished shape
    as_opened: bool = False  # its one level is a file's own voxels, on no lattice of the model
    category: str | None = None
    painted: bool = False  # its colours are the model's, and not a user's
    seed: int | None = None  # that generated the shape
    edit_seeds: tuple[int, ...] = ()  # of each regeneration since then
    prompt: str | None = None
    requested_category: str | None = None  # None if `category` was sampled
    brush: int = 0  # the level of these changes:
    added: Grid = field(default_factory=_none)
    removed: Grid = field(default_factory=_none)

    @property
    def changed(self) -> bool:
        return bool(len(self.added) or len(self.removed))

    @property
    def lattice(self) -> Voxels:
        """The level that is edited, without the changes."""
        return self.levels[self.brush]

    @property
    def additions(self) -> Voxels:
        return replace(self.lattice, ijk=self.added.ijk.numpy(), attributes={})

    def holds(self, ijk: np.ndarray) -> np.ndarray:
        return _among(self.added, ijk) | (_among(self.lattice.grid, ijk) & ~_among(self.removed, ijk))

    def hides(self, level: int, ijk: np.ndarray) -> np.ndarray:
        """Which of a level's cells lie in a removed voxel."""
        if level < self.brush or not len(self.removed):
            return np.zeros(len(ijk), bool)
        return _among(self.removed, ijk // round(self.lattice.voxel_size / self.levels[level].voxel_size))

    def adding(self, ijk: np.ndarray) -> Draft:
        new = ijk[~_among(self.lattice.grid, ijk)]
        return replace(self, added=_with(self.added, new), removed=_without(self.removed, ijk))

    def removing(self, ijk: np.ndarray) -> Draft:
        old = ijk[_among(self.lattice.grid, ijk)]
        return replace(self, added=_without(self.added, ijk), removed=_with(self.removed, old))

    def edited(self, level: int, label_additions: bool = True) -> Voxels:
        """A level with the changes. Added voxels are only in their own level, and look like their nearest neighbour.

        Without `label_additions`, they have no class, so that the model infers one.
        """
        whole = self.levels[level]
        if not self.changed:
            return whole
        kept = whole.take(~self.hides(level, whole.ijk))
        if level != self.brush:
            return kept
        kept = kept.keeping(kept.attributes.keys() - {"surface"})
        if not len(self.added):
            return kept
        like = self.additions.filled_from(whole, kept.attributes).attributes
        like |= {name: np.zeros_like(values) for name, values in like.items() if name == "normal"}  # to be inferred
        if not label_additions and "semantic" in like:
            signed_labels = kept.attributes["semantic"].astype(np.int32)
            kept = replace(kept, attributes=kept.attributes | {"semantic": signed_labels})
            like["semantic"] = np.full_like(like["semantic"], NO_CLASS, np.int32)
        return joined([kept, replace(self.additions, attributes=like)]).sorted()

    def apply_removals_to_file(self) -> io.Geometry:
        """Return the opened file without the removed voxels. For a mesh, return the edited last level."""
        assert self.file is not None
        if not len(self.removed):
            return self.file
        if isinstance(self.file, Mesh):
            return self.edited(len(self.levels) - 1)
        positions = self.file.centres if isinstance(self.file, Voxels) else self.file.positions
        # Points on the upper faces of the bounding box belong to the last voxel, as in voxelization.
        cells = cells_at(positions, self.lattice).clip(self.lattice.ijk.min(0), self.lattice.ijk.max(0))
        return self.file.take(~_among(self.removed, cells))

    def struck(self, ray: Ray, level: int) -> float | None:
        """How far along the ray lies the first thing that is seen at a level."""
        shown = self.levels[level]
        cells, distances = walk(ray, shown, bounds_of(shown))
        hits = distances[_among(shown.grid, cells) & ~self.hides(level, cells)].tolist()
        if len(self.added):
            cells, distances = walk(ray, self.lattice, bounds_of(self.additions))
            hits += distances[_among(self.added, cells)].tolist()
        return min(hits, default=None)

    def free_before(self, ray: Ray, distance: float) -> np.ndarray:
        """[0 or 1, 3]: the last empty cell that the ray crosses on its way there."""
        around = ray.at(distance) + np.array([[-8], [8]]) * np.full(3, self.lattice.voxel_size)
        cells, distances = walk(ray, self.lattice, around)
        return cells[(distances < distance) & ~self.holds(cells)][-1:]
