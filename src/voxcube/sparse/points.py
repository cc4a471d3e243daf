"""Between points and voxels. Points are in voxel units: the centre of voxel (i, j, k) is (i, j, k) + 0.5."""

import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.sparse.grid import Grid
from voxcube.sparse.tensor import SparseTensor


def _corners(points: Tensor, batch: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor]:
    """The 8 voxels whose centres surround each point [8 P, 3], their samples, and their weights [P, 8]."""
    if points.ndim != 2 or points.shape[1] != 3 or not bool(points.isfinite().all()):
        raise InputError(f"points must be finite and have shape [P, 3]; these have shape {list(points.shape)}")
    side = torch.arange(2, device=points.device)
    offsets = torch.cartesian_prod(side, side, side)
    low = (points.detach() - 0.5).floor()
    fraction = (points - 0.5 - low)[:, None]
    weights = torch.where(offsets.bool(), fraction, 1 - fraction).prod(2)
    return (low.long()[:, None] + offsets).flatten(0, 1), None if batch is None else batch.repeat_interleave(8), weights


def sample_trilinear(x: SparseTensor, points: Tensor, batch: Tensor | None = None) -> Tensor:
    """[P, C]: the field at `points` [P, 3], with absent voxels as zeros. Differentiable in both."""
    ijk, samples, weights = _corners(points, batch)
    rows = x.grid.index_of(ijk, samples).view(-1, 8) + 1
    padded = torch.nn.functional.pad(x.features, (0, 0, 1, 0))
    return torch.nn.functional.embedding_bag(rows, padded, mode="sum", per_sample_weights=weights.to(padded.dtype))


def splat(points: Tensor, features: Tensor, batch: Tensor | None = None, *, grid: Grid | None = None) -> SparseTensor:
    """Sum `features` [P, C] into the 8 voxels around each point: the transpose of `sample_trilinear`.

    `grid` defaults to all those voxels. Splat a column of ones too, and divide, to get a mean.
    """
    ijk, samples, weights = _corners(points, batch)
    grid = Grid.from_ijk(ijk, samples) if grid is None else grid
    rows = grid.index_of(ijk, samples).view(-1, 8) + 1
    sums = features.new_zeros(len(grid) + 1, features.shape[1])
    for corner in range(8):
        sums.index_add_(0, rows[:, corner], features * weights[:, corner, None].to(features.dtype))
    return SparseTensor(grid, sums[1:])
