"""Coordinates, rows and neighbour tables, read straight from the leaves' bit masks."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from voxcube.sparse.backends.bits import Tree, count_bits
from voxcube.sparse.backends.cuda.launch import launch

BLOCK = 512


@triton.jit
def _spread(cell: tl.tensor) -> tl.tensor:
    return cell & 1 | (cell & 2) << 2 | (cell & 4) << 4


@triton.jit
def _gather(bit: tl.tensor) -> tl.tensor:
    return bit & 1 | bit >> 2 & 2 | bit >> 4 & 4


@triton.jit
def _decides(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Whether the highest bit of `a` is above that of `b`. Read as unsigned, a difference of sign is the highest."""
    a, b = a.to(tl.uint32), b.to(tl.uint32)
    return (b < a) & (b < (a ^ b))


@triton.jit
def _find_leaf(
    leaves: tl.tensor, count: int, halvings: int, sample: tl.tensor, i: tl.tensor, j: tl.tensor, k: tl.tensor
) -> tl.tensor:
    """Each leaf's index or -1, by bisection. In Morton order, the axis that differs in the highest bit decides."""
    low, high, found = tl.zeros_like(i), tl.zeros_like(i) + count, tl.zeros_like(i) - 1
    for _ in range(halvings):
        middle, unsettled = (low + high) >> 1, low < high
        row = leaves + middle.to(tl.int64) * 4
        s, x = tl.load(row, unsettled, other=0), tl.load(row + 1, unsettled, other=0)
        y, z = tl.load(row + 2, unsettled, other=0), tl.load(row + 3, unsettled, other=0)
        by_y = _decides(y ^ j, x ^ i)
        by_z = _decides(z ^ k, tl.where(by_y, y ^ j, x ^ i))
        before = tl.where(s != sample, s < sample, tl.where(by_z, z < k, tl.where(by_y, y < j, x < i)))
        found = tl.where(unsettled & (s == sample) & (x == i) & (y == j) & (z == k), middle, found)
        low, high = tl.where(unsettled & before, middle + 1, low), tl.where(before, high, middle)
    return found


@triton.jit
def _row(
    masks: tl.tensor, first_rows: tl.tensor, leaf: tl.tensor, i: tl.tensor, j: tl.tensor, k: tl.tensor
) -> tl.tensor:
    bit = _spread(i) << 2 | _spread(j) << 1 | _spread(k)
    at = leaf.to(tl.int64) * 64 + (bit >> 3)
    byte, row = tl.load(masks + at, leaf >= 0, other=0).to(tl.int32), tl.load(first_rows + at, leaf >= 0, other=0)
    for earlier in tl.static_range(7):
        row += tl.where(earlier < (bit & 7), byte >> earlier & 1, 0)
    return tl.where((byte >> (bit & 7) & 1) == 1, row, -1)


@triton.jit(do_not_specialize=["leaf_count", "halvings", "count"])
def window_kernel(
    ijk: tl.tensor,
    samples: tl.tensor,
    leaves: tl.tensor,
    masks: tl.tensor,
    first_rows: tl.tensor,
    table: tl.tensor,
    leaf_count: int,
    halvings: int,
    count: int,
    SIZE: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    queries, offset = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.program_id(1)
    inside, reach = queries < count, (SIZE - 1) // 2
    i = tl.load(ijk + queries * 3, inside, other=0) + offset // (SIZE * SIZE) - reach
    j = tl.load(ijk + queries * 3 + 1, inside, other=0) + offset // SIZE % SIZE - reach
    k = tl.load(ijk + queries * 3 + 2, inside, other=0) + offset % SIZE - reach
    sample = tl.load(samples + queries, inside, other=0).to(tl.int32)
    leaf = _find_leaf(leaves, leaf_count, halvings, sample, i >> 3, j >> 3, k >> 3)
    tl.store(table + offset.to(tl.int64) * count + queries, _row(masks, first_rows, leaf, i, j, k), inside)


@triton.jit
def coordinates_kernel(leaves: tl.tensor, masks: tl.tensor, offsets: tl.tensor, ijk: tl.tensor) -> None:
    leaf, bit = tl.program_id(0).to(tl.int64), tl.arange(0, 512)
    present = tl.load(masks + leaf * 64 + (bit >> 3)).to(tl.int32) >> (bit & 7) & 1
    rows = (tl.load(offsets + leaf) + tl.cumsum(present, 0) - 1).to(tl.int64)
    for axis in tl.static_range(3):
        tl.store(
            ijk + rows * 3 + axis, tl.load(leaves + leaf * 4 + 1 + axis) * 8 + _gather(bit >> 2 - axis), present == 1
        )


def coordinates(tree: Tree, count: int) -> Tensor:
    ijk = tree.leaves.new_empty(count, 3)
    launch(coordinates_kernel, (len(tree.leaves),), tree.leaves.contiguous(), tree.masks, tree.offsets, ijk)
    return ijk


def window(tree: Tree, ijk: Tensor, samples: Tensor, size: int) -> Tensor:
    counts, leaves = count_bits(tree.masks).flatten(), len(tree.leaves)
    first_rows = counts.cumsum(0, dtype=torch.int32) - counts  # of each byte
    table = ijk.new_empty(size**3, len(ijk))
    tensors = ijk.contiguous(), samples.contiguous(), tree.leaves.contiguous(), tree.masks, first_rows, table
    programs = triton.cdiv(len(ijk), BLOCK), size**3
    launch(window_kernel, programs, *tensors, leaves, leaves.bit_length(), len(ijk), SIZE=size, BLOCK_N=BLOCK)
    return table


def lookup(tree: Tree, ijk: Tensor, samples: Tensor) -> Tensor:
    return window(tree, ijk, samples, 1)[0].long()
