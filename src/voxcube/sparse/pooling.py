"""Moving features between a grid and its parent, without weights."""

from voxcube.sparse.grid import Grid
from voxcube.sparse.tensor import SparseTensor


def max_pool(x: SparseTensor) -> SparseTensor:
    """On `x.grid.coarsen()`: the maximum over the children that exist."""
    parent = x.grid.coarsen()
    rows = x.grid.parent_rows[:, None].expand_as(x.features)
    # Starting from -inf, and not from zero, no tie with the start takes a share of the gradient.
    lowest = x.features.new_full((len(parent), x.features.shape[1]), -float("inf"))
    return SparseTensor(parent, lowest.scatter_reduce(0, rows, x.features, "amax"))


def avg_pool(x: SparseTensor) -> SparseTensor:
    """On `x.grid.coarsen()`: the mean over the children that exist."""
    parent = x.grid.coarsen()
    sums = x.features.new_zeros(len(parent), x.features.shape[1]).index_add(0, x.grid.parent_rows, x.features)
    return SparseTensor(parent, sums / x.grid.siblings.sum(1, keepdim=True))


def upsample(x: SparseTensor, grid: Grid) -> SparseTensor:
    """On the finer `grid`: each voxel takes its parent's features, or zeros where `x` has no parent."""
    return SparseTensor(grid, x.on(grid.coarsen()).features.index_select(0, grid.parent_rows))
