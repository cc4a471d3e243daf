"""Norms that never mix samples, fused with a scale, a shift and an activation."""

from typing import Any, Literal

import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.kernels.norm import EPSILON, IDENTITY, RELU, SILU
from voxcube.sparse.backends import backend_for, reference
from voxcube.sparse.modes import disable_tracing
from voxcube.sparse.tensor import SparseTensor

Activation = Literal["silu", "relu"] | None
_CODES = {None: IDENTITY, "silu": SILU, "relu": RELU}


class _Modulate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, code: int) -> Tensor:
        ctx.save_for_backward(x, samples, scale, shift)
        ctx.settings = rms, code
        return backend_for(x).modulate(x, samples, scale, shift, rms, code)

    @staticmethod
    @disable_tracing
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        # Under `create_graph` the gradients must be differentiable, which only those of `reference` are.
        backend = reference if torch.is_grad_enabled() else backend_for(gradient)
        of_x, of_scale, of_shift = backend.modulate_backward(gradient, *ctx.saved_tensors, *ctx.settings)
        return of_x, None, of_scale, of_shift, None, None


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, samples: Tensor, centre: Tensor) -> Tensor:
        ctx.save_for_backward(x, samples, centre)
        return backend_for(x).moments(x, samples, centre)

    @staticmethod
    @disable_tracing
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, samples, centre = ctx.saved_tensors
        slope = 2 * gradient[1]
        backend = reference if torch.is_grad_enabled() else backend_for(x)
        return backend.modulate(x, samples, slope, gradient[0] - slope * centre, False, IDENTITY), None, None


def _per_sample(x: SparseTensor, values: Tensor | None, default: float) -> Tensor:
    """[B, C] in at least single precision, from nothing, [C] or [B, C]."""
    shape = x.grid.batch_size, x.features.shape[1]
    dtype = torch.promote_types(x.features.dtype, torch.float32)
    return x.features.new_full(shape, default, dtype=dtype) if values is None else values.to(dtype).expand(shape)


@disable_tracing
def rms_norm(
    x: SparseTensor, scale: Tensor | None = None, shift: Tensor | None = None, activation: Activation = None
) -> SparseTensor:
    """Give each voxel a mean square of 1, then scale and shift by [C] or [B, C], and activate.

    It sees one voxel at a time, so a network trained on crops behaves the same on whole shapes.
    """
    scale, shift = _per_sample(x, scale, 1), _per_sample(x, shift, 0)
    return x.with_features(_Modulate.apply(x.features, x.grid.batch, scale, shift, True, _CODES[activation]))


@disable_tracing
def group_norm(
    x: SparseTensor,
    groups: int,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    activation: Activation = None,
) -> SparseTensor:
    """Standardise each group of channels over each sample's voxels, then as `rms_norm`."""
    if groups < 1 or x.features.shape[1] % groups:
        raise InputError(f"{x.features.shape[1]} channels do not divide into {groups} groups")
    scale, shift = _per_sample(x, scale, 1), _per_sample(x, shift, 0)
    grid = x.grid

    def over_groups(values: Tensor) -> Tensor:
        grouped = values.unflatten(1, (groups, -1))
        return grouped.mean(2, keepdim=True).expand_as(grouped).flatten(1)

    if len(grid):
        # Moments about each sample's first row lose no precision when the mean is far from zero.
        first_rows = grid.starts[:-1].clamp(max=len(grid) - 1)
        centre = over_groups(x.features.detach().index_select(0, first_rows).to(scale.dtype))
        moments = _Moments.apply(x.features, grid.batch, centre) / grid.starts.diff().clamp(min=1)[:, None]
        mean = over_groups(moments[0])
        scale = scale * torch.rsqrt((over_groups(moments[1]) - mean * mean).clamp(min=0) + EPSILON)
        shift = shift - (centre + mean) * scale
    return x.with_features(_Modulate.apply(x.features, grid.batch, scale, shift, False, _CODES[activation]))
