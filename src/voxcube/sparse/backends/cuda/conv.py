"""Sparse convolution and its weight gradient, as masked implicit matrix products.

Sums are in float32. Split sums are added up afterwards, with no atomics, so results repeat exactly.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from voxcube.sparse.backends.cuda.launch import INTERPRETED, launch, splits_to_fill
from voxcube.sparse.backends.cuda.plan import BLOCK_ROWS, plan_for


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    if PRECISION == "widened":
        return tl.dot(a.to(tl.float32), b.to(tl.float32), total, input_precision="ieee")
    else:
        return tl.dot(a, b, total, input_precision=PRECISION)


@triton.jit(do_not_specialize=["row_count"])
def convolve_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    table: tl.tensor,
    offsets: tl.tensor,
    offset_counts: tl.tensor,
    row_count: int,
    K: tl.constexpr,
    C: tl.constexpr,
    D: tl.constexpr,
    MIRRORED: tl.constexpr,
    PRECISION: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_C: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    panels: tl.constexpr = (D + BLOCK_D - 1) // BLOCK_D
    chunks: tl.constexpr = (C + BLOCK_C - 1) // BLOCK_C
    # The panels of one block run side by side, and share its inputs in the cache.
    block, split = tl.program_id(0) // panels, tl.program_id(1)
    d = tl.program_id(0) % panels * BLOCK_D + tl.arange(0, BLOCK_D)
    places = block * BLOCK_N + tl.arange(0, BLOCK_N)
    line = (tl.num_programs(0) // panels).to(tl.int64) * BLOCK_N
    total = tl.zeros((BLOCK_N, BLOCK_D), tl.float32)
    for step in range(split, tl.load(offset_counts + block) * chunks, tl.num_programs(1)):
        k = tl.load(offsets + block * K + step // chunks)
        c = step % chunks * BLOCK_C + tl.arange(0, BLOCK_C)
        sources = tl.load(table + k * line + places).to(tl.int64)
        a = tl.load(x + sources[:, None] * C + c[None, :], (sources >= 0)[:, None] & (c < C)[None, :], other=0.0)
        matrix = weight + (K - 1 - k if MIRRORED else k) * (C * D)
        b = tl.load(matrix + c[:, None] * D + d[None, :], (c < C)[:, None] & (d < D)[None, :], other=0.0)
        total = _dot(a, b, total, PRECISION)
    targets = tl.load(rows + places).to(tl.int64)
    at, inside = targets[:, None] * D + d[None, :], (targets >= 0)[:, None] & (d < D)[None, :]
    if split == 0:
        if bias is not None:
            total += tl.load(bias + d, d < D, other=0.0).to(tl.float32)[None, :]
        if residual is not None:
            total += tl.load(residual + at, inside, other=0.0).to(tl.float32)
    tl.store(out + split.to(tl.int64) * row_count * D + at, total.to(out.dtype.element_ty), inside)


@triton.jit(do_not_specialize=["block_total"])
def weight_gradient_kernel(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    table: tl.tensor,
    blocks: tl.tensor,
    block_counts: tl.tensor,
    block_total: int,
    K: tl.constexpr,
    C: tl.constexpr,
    D: tl.constexpr,
    PRECISION: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_C: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    panels: tl.constexpr = (D + BLOCK_D - 1) // BLOCK_D
    c = tl.program_id(0) // panels * BLOCK_C + tl.arange(0, BLOCK_C)
    d = tl.program_id(0) % panels * BLOCK_D + tl.arange(0, BLOCK_D)
    k, split = tl.program_id(1).to(tl.int64), tl.program_id(2)
    total = tl.zeros((BLOCK_C, BLOCK_D), tl.float32)
    for step in range(split, tl.load(block_counts + k), tl.num_programs(2)):
        places = tl.load(blocks + k * block_total + step) * BLOCK_N + tl.arange(0, BLOCK_N)
        sources = tl.load(table + k * block_total * BLOCK_N + places).to(tl.int64)
        targets, exists = tl.load(rows + places).to(tl.int64), (sources >= 0)[:, None]
        a = tl.load(x + sources[:, None] * C + c[None, :], exists & (c < C)[None, :], other=0.0)
        b = tl.load(gradient + targets[:, None] * D + d[None, :], exists & (d < D)[None, :], other=0.0)
        total = _dot(tl.trans(a), b, total, PRECISION)
    at = (split * K + k) * (C * D) + c[:, None] * D + d[None, :]
    tl.store(out + at, total, (c < C)[:, None] & (d < D)[None, :])


def _block(channels: int, most: int) -> int:
    return min(max(triton.next_power_of_2(channels), 16), most)  # a product's sides are 16 or more


def _constants(x: Tensor, offsets: int, outputs: int) -> dict[str, Any]:
    """Blocks that leave room for three stages of loads in 100 KB of shared memory."""
    inputs, single = x.shape[1], x.dtype == torch.float32
    if INTERPRETED:
        precision = "widened"  # the interpreter cannot multiply bfloat16
    else:
        precision = "ieee" if single and torch.get_float32_matmul_precision() == "highest" else "tf32"
    blocks = {
        "BLOCK_C": _block(inputs, 32 if single or inputs % 64 else 64),
        "BLOCK_D": _block(outputs, 64 if single else 128),
    }
    return {"K": offsets, "C": inputs, "D": outputs, "PRECISION": precision, "BLOCK_N": BLOCK_ROWS, **blocks}


def convolve(
    x: Tensor, weight: Tensor, table: Tensor, mirrored: bool, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    (offsets, rows), outputs, plan = table.shape, weight.shape[2], plan_for(table)
    constants = _constants(x, offsets, outputs)
    programs = len(plan.offsets) * triton.cdiv(outputs, constants["BLOCK_D"])
    splits = splits_to_fill(x.device, programs, offsets // 3)
    out = x.new_empty(splits, rows, outputs, dtype=x.dtype if splits == 1 else torch.float32)
    tensors = [None if tensor is None else tensor.contiguous() for tensor in (weight, bias, residual)]
    launch(
        convolve_kernel,
        (programs, splits),
        x.contiguous(),
        *tensors,
        out,
        *plan[:4],
        rows,
        MIRRORED=mirrored,
        **constants,
    )
    return out[0].detach() if splits == 1 else out.sum(0).to(x.dtype)


def weight_gradient(x: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    offsets, inputs, outputs, plan = len(table), x.shape[1], gradient.shape[1], plan_for(table)
    constants, blocks = _constants(x, offsets, outputs), len(plan.offsets)
    tiles = triton.cdiv(inputs, constants["BLOCK_C"]) * triton.cdiv(outputs, constants["BLOCK_D"])
    splits = splits_to_fill(x.device, tiles * offsets // 4, blocks // 4)  # offsets differ in work, so split finely
    out = x.new_empty(splits, offsets, inputs, outputs, dtype=torch.float32)
    arguments = (
        x.contiguous(),
        gradient.contiguous(),
        out,
        plan.rows,
        plan.table,
        plan.blocks,
        plan.block_counts,
        blocks,
    )
    launch(weight_gradient_kernel, (tiles, offsets, splits), *arguments, **constants)
    return out.sum(0)
