"""Attention among the voxels of each sample, and from them to its tokens."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from voxcube.sparse.grid import Grid

SHORT = 256  # voxels; up to here, plain products beat PyTorch's fused CPU kernel, above all its backward pass
# Not cuDNN's, which builds a plan for each new length.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _is_ragged(grid: Grid) -> bool:
    return len(set(grid.counts)) > 1


def _slots(grid: Grid) -> Tensor:
    """[N]: each row's place among samples that are padded to the longest."""
    return torch.arange(len(grid), device=grid.device) + grid.batch * max(grid.counts) - grid.starts[grid.batch]


def _padded(grid: Grid, rows: Tensor) -> Tensor:
    """[N, ...] -> [B, longest, ...]."""
    if _is_ragged(grid):
        rows = rows.new_zeros(grid.batch_size * max(grid.counts), *rows.shape[1:]).index_copy(0, _slots(grid), rows)
    return rows.unflatten(0, (grid.batch_size, -1))


def _attend(grid: Grid, query: Tensor, key: Tensor, value: Tensor, present: Tensor | None) -> Tensor:
    q, k, v = (batch.transpose(1, 2) for batch in (_padded(grid, query), key, value))
    if q.is_cpu and q.shape[2] <= SHORT and present is None:
        attended = ((q * q.shape[3] ** -0.5) @ k.mT).softmax(3) @ v
    else:
        mask = None if present is None else present[:, None, None]
        with sdpa_kernel(KERNELS):
            attended = functional.scaled_dot_product_attention(q, k, v, mask)
    rows = attended.transpose(1, 2).flatten(0, 1)
    return rows.index_select(0, _slots(grid)) if _is_ragged(grid) else rows


def attention(grid: Grid, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Scaled dot-product attention on [N, heads, channels], in which a voxel sees its own sample only."""
    if not len(grid):
        return value
    present = None
    if _is_ragged(grid):  # an empty sample gets one key, or its softmax would divide by zero
        present = torch.arange(max(grid.counts), device=grid.device) < grid.starts.diff().clamp(min=1)[:, None]
    return _attend(grid, query, _padded(grid, key), _padded(grid, value), present)


def cross_attention(grid: Grid, query: Tensor, key: Tensor, value: Tensor, present: Tensor) -> Tensor:
    """From `query` [N, heads, channels] to each sample's tokens [B, T, heads, channels] that are `present` [B, T]."""
    return _attend(grid, query, key, value, present) if len(grid) else query
