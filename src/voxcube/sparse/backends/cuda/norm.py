"""Norm, scale, shift and activation in one pass. Each program of a sum keeps to one sample's rows."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from voxcube.kernels import norm
from voxcube.sparse.backends.cuda.launch import launch, splits_to_fill

SILU, RELU, EPSILON = tl.constexpr(norm.SILU), tl.constexpr(norm.RELU), tl.constexpr(norm.EPSILON)
BLOCK_VALUES = 2048


@triton.jit
def _inverse_rms(value: tl.tensor, C: tl.constexpr) -> tl.tensor:
    return tl.rsqrt(tl.sum(value * value, 1) / C + EPSILON)[:, None]


@triton.jit(do_not_specialize=["row_count"])
def modulate_kernel(
    x: tl.tensor,
    samples: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    out: tl.tensor,
    row_count: int,
    RMS: tl.constexpr,
    ACTIVATION: tl.constexpr,
    C: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_C: tl.constexpr,
) -> None:
    rows, c = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_C)[None, :]
    at, inside = rows[:, None] * C + c, (rows < row_count)[:, None] & (c < C)
    line = tl.load(samples + rows, rows < row_count, other=0)[:, None] * C + c
    value = tl.load(x + at, inside, other=0.0).to(tl.float32)
    if RMS:
        value *= _inverse_rms(value, C)
    value = value * tl.load(scale + line, inside, other=0.0) + tl.load(shift + line, inside, other=0.0)
    if ACTIVATION == SILU:
        value *= tl.sigmoid(value)
    elif ACTIVATION == RELU:
        value = tl.where(value <= 0, 0.0, value)
    tl.store(out + at, value.to(out.dtype.element_ty), inside)


@triton.jit
def _store_totals(
    totals: tl.tensor, first: tl.tensor, second: tl.tensor, C: tl.constexpr, BLOCK_C: tl.constexpr
) -> None:
    """Sum two [BLOCK_N, BLOCK_C] blocks over their rows, into this program's part of totals [splits, 2, B, C]."""
    c, samples = tl.arange(0, BLOCK_C), tl.num_programs(0)
    at = totals + (tl.program_id(1).to(tl.int64) * 2 * samples + tl.program_id(0)) * C + c
    tl.store(at, tl.sum(first, 0), c < C)
    tl.store(at + samples * C, tl.sum(second, 0), c < C)


@triton.jit
def modulate_backward_kernel(
    x: tl.tensor,
    starts: tl.tensor,
    totals: tl.tensor,
    gradient: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    out: tl.tensor,
    RMS: tl.constexpr,
    ACTIVATION: tl.constexpr,
    C: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_C: tl.constexpr,
) -> None:
    sample, c = tl.program_id(0), tl.arange(0, BLOCK_C)[None, :]
    gain, offset = tl.load(scale + sample * C + c, c < C, other=0.0), tl.load(shift + sample * C + c, c < C, other=0.0)
    of_scale, of_shift = tl.zeros((BLOCK_N, BLOCK_C), tl.float32), tl.zeros((BLOCK_N, BLOCK_C), tl.float32)
    end = tl.load(starts + sample + 1)
    for first in range(tl.load(starts + sample) + tl.program_id(1) * BLOCK_N, end, tl.num_programs(1) * BLOCK_N):
        rows = (first + tl.arange(0, BLOCK_N).to(tl.int64))[:, None]
        at, inside = rows * C + c, (rows < end) & (c < C)
        normed = tl.load(x + at, inside, other=0.0).to(tl.float32)
        slope = tl.load(gradient + at, inside, other=0.0).to(tl.float32)
        if RMS:
            factor = _inverse_rms(normed, C)
            normed *= factor
        value = tl.where(inside, normed * gain + offset, 0.0)
        if ACTIVATION == SILU:
            gate = tl.sigmoid(value)
            slope *= gate * (1 + value * (1 - gate))
        elif ACTIVATION == RELU:
            slope = tl.where(value <= 0, 0.0, slope)
        of_scale += slope * normed
        of_shift += slope
        slope *= gain
        if RMS:
            slope = (slope - normed * (tl.sum(slope * normed, 1) / C)[:, None]) * factor
        tl.store(out + at, slope.to(out.dtype.element_ty), inside)
    _store_totals(totals, of_scale, of_shift, C, BLOCK_C)


@triton.jit
def moments_kernel(
    x: tl.tensor,
    starts: tl.tensor,
    totals: tl.tensor,
    centre: tl.tensor,
    C: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_C: tl.constexpr,
) -> None:
    sample, c = tl.program_id(0), tl.arange(0, BLOCK_C)[None, :]
    middle, end = tl.load(centre + sample * C + c, c < C, other=0.0), tl.load(starts + sample + 1)
    sums, squares = tl.zeros((BLOCK_N, BLOCK_C), tl.float32), tl.zeros((BLOCK_N, BLOCK_C), tl.float32)
    for first in range(tl.load(starts + sample) + tl.program_id(1) * BLOCK_N, end, tl.num_programs(1) * BLOCK_N):
        rows = (first + tl.arange(0, BLOCK_N).to(tl.int64))[:, None]
        inside = (rows < end) & (c < C)
        value = tl.where(inside, tl.load(x + rows * C + c, inside, other=0.0).to(tl.float32) - middle, 0.0)
        sums += value
        squares += value * value
    _store_totals(totals, sums, squares, C, BLOCK_C)


def _blocks(x: Tensor) -> dict[str, Any]:
    width = triton.next_power_of_2(x.shape[1])
    return {"C": x.shape[1], "BLOCK_N": max(1, BLOCK_VALUES // width), "BLOCK_C": width}


def _sum_by_sample(kernel: Any, x: Tensor, samples: Tensor, count: int, *tensors: Tensor, **constants: Any) -> Tensor:
    """[2, B, C] from a kernel that ends in `_store_totals`."""
    blocks = _blocks(x)
    starts = torch.searchsorted(samples, torch.arange(count + 1, device=x.device), out_int32=True)
    splits = splits_to_fill(x.device, count // 2, len(x) // (count * blocks["BLOCK_N"]))
    totals = x.new_empty(splits, 2, count, x.shape[1], dtype=torch.float32)
    launch(
        kernel,
        (count, splits),
        x.contiguous(),
        starts,
        totals,
        *(t.contiguous() for t in tensors),
        **constants,
        **blocks,
    )
    return totals.sum(0)


def modulate(x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int) -> Tensor:
    out, blocks = x.new_empty(x.shape), _blocks(x)
    arguments = x.contiguous(), samples, scale.contiguous(), shift.contiguous(), out, len(x)
    launch(
        modulate_kernel, (triton.cdiv(len(x), blocks["BLOCK_N"]),), *arguments, RMS=rms, ACTIVATION=activation, **blocks
    )
    return out


def modulate_backward(
    gradient: Tensor, x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int
) -> tuple[Tensor, ...]:
    out = x.new_empty(x.shape)
    tensors = gradient, scale, shift, out
    return out, *_sum_by_sample(
        modulate_backward_kernel, x, samples, len(scale), *tensors, RMS=rms, ACTIVATION=activation
    )


def moments(x: Tensor, samples: Tensor, centre: Tensor) -> Tensor:
    return _sum_by_sample(moments_kernel, x, samples, len(centre), centre)
