"""Features on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.sparse.grid import Grid


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """A grid and a plain [voxels, channels] tensor whose rows follow `grid.ijk`."""

    grid: Grid
    features: Tensor

    def __post_init__(self) -> None:
        if self.features.ndim != 2 or len(self.features) != len(self.grid):
            raise InputError(f"features must have shape [{len(self.grid)}, channels], not {list(self.features.shape)}")

    @classmethod
    def cat(cls, tensors: Sequence[SparseTensor]) -> SparseTensor:
        """One batch of all the tensors' samples."""
        return cls(Grid.cat([x.grid for x in tensors]), torch.cat([x.features for x in tensors]))

    def with_features(self, features: Tensor) -> SparseTensor:
        return SparseTensor(self.grid, features)

    def to(self, device: torch.device | str) -> SparseTensor:
        return SparseTensor(self.grid.to(device), self.features.to(device))

    def on(self, grid: Grid) -> SparseTensor:
        """The same field on another grid: zero at new voxels, and without those that it lacks."""
        if grid is self.grid:
            return self
        rows = self.grid.index_of(grid.ijk, grid.batch)
        return SparseTensor(grid, torch.nn.functional.pad(self.features, (0, 0, 1, 0)).index_select(0, rows + 1))

    def prune(self, keep: Tensor) -> SparseTensor:
        """The voxels that `keep` [N] marks."""
        return SparseTensor(self.grid.prune(keep), self.features[keep.bool()])

    def dilate(self) -> SparseTensor:
        """With a halo of zeros, one voxel thick."""
        return self.on(self.grid.dilate())

    def subdivide(self, keep: Tensor | None = None) -> SparseTensor:
        """Each voxel's features copied to its 8 children, or to those that `keep` [N, 8] marks."""
        grid = self.grid.subdivide(keep)
        copies = 8 if keep is None else keep.bool().sum(1)
        return SparseTensor(grid, self.features.repeat_interleave(copies, 0, output_size=len(grid)))
