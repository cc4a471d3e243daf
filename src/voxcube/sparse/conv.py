"""Sparse convolution: at every voxel that exists, what the dense one gives with zeros elsewhere."""

from typing import Any

import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.sparse.backends import backend_for
from voxcube.sparse.backends.frozen import remembered
from voxcube.sparse.grid import Grid
from voxcube.sparse.kernel_map import KernelMap
from voxcube.sparse.modes import disable_tracing
from voxcube.sparse.tensor import SparseTensor


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, pairs: KernelMap, back: bool
    ) -> Tensor:
        cast_weight = weight.to(x.dtype)  # [K, C, D]; cast here, so that its gradient keeps full precision
        ctx.save_for_backward(x, weight, cast_weight)
        ctx.pairs, ctx.back = pairs, back
        return backend_for(x).convolve(x, cast_weight, *pairs.oriented(back), bias, residual)

    @staticmethod
    @disable_tracing
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, cast_weight = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        gradient = gradient.contiguous()
        of_x = of_weight = None
        # Only `create_graph` needs differentiable functions, whose overhead is significant on small grids.
        backend, create_graph = backend_for(x), torch.is_grad_enabled()
        if wanted[0] and create_graph:
            of_x = _Convolve.apply(gradient, weight.mT, None, None, ctx.pairs, not ctx.back)
        elif wanted[0]:
            of_x = backend.convolve(gradient, cast_weight.mT, *ctx.pairs.oriented(not ctx.back), None, None)
        if wanted[1]:
            operands = (gradient, x) if ctx.back else (x, gradient)
            if create_graph:
                of_weight = _WeightGradient.apply(*operands, ctx.pairs)
            else:
                of_weight = backend.weight_gradient(*operands, ctx.pairs.table)
            of_weight = of_weight.mT if ctx.back else of_weight
        return of_x, of_weight, gradient.sum(0) if wanted[2] else None, gradient if wanted[3] else None, None, None


class _WeightGradient(torch.autograd.Function):
    """Bilinear in `x` and `output_gradient`, so its derivatives are convolutions and every order exists."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, output_gradient: Tensor, pairs: KernelMap) -> Tensor:
        ctx.save_for_backward(x, output_gradient)
        ctx.pairs = pairs
        return backend_for(x).weight_gradient(x, output_gradient, pairs.table)

    @staticmethod
    @disable_tracing
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, output_gradient = ctx.saved_tensors
        x_gradient = _Convolve.apply(output_gradient, gradient.mT, None, None, ctx.pairs, True)
        return x_gradient, _Convolve.apply(x, gradient, None, None, ctx.pairs, False), None


def _kernel_size(weight: Tensor) -> int:
    if weight.ndim != 5 or len(set(weight.shape[2:])) != 1 or not weight.numel():
        raise InputError(f"weight must have shape [channels, channels, k, k, k], not {list(weight.shape)}")
    return weight.shape[2]


def _apply(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, pairs: KernelMap, back: bool
) -> Tensor:
    # The kernels trust these shapes, so a mismatch must stop here.
    order = (2, 0, 1) if back else (2, 1, 0)  # to [K, C, D]
    inputs, outputs = weight.shape[order[1]], weight.shape[order[2]]
    rows = pairs.inputs if back else pairs.table.shape[1]
    for name, tensor, shape in (
        ("features", x, (len(x), inputs)),
        ("bias", bias, (outputs,)),
        ("residual", residual, (rows, outputs)),
    ):
        if tensor is not None and tensor.shape != shape:
            raise InputError(f"{name} must have shape {list(shape)} to suit the weight, not {list(tensor.shape)}")
    if not x.is_floating_point():
        raise InputError(f"features must be floating point, not {x.dtype}")
    if torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64:
        x = x.to(torch.get_autocast_dtype(x.device.type))
    if torch.is_grad_enabled():
        return _Convolve.apply(x, weight.flatten(2).permute(order), bias, residual, pairs, back)
    matrices = remembered(weight, (back, x.dtype), lambda: weight.flatten(2).permute(order).to(x.dtype))
    return backend_for(x).convolve(x, matrices, *pairs.oriented(back), bias, residual)


@disable_tracing
def conv3d(
    x: SparseTensor, weight: Tensor, bias: Tensor | None = None, *, stride: int = 1, residual: Tensor | None = None
) -> SparseTensor:
    """Convolve with `weight` [out, in, k, k, k], as `torch.nn.Conv3d` does with a padding of (k - 1) // 2.

    The result lies on `x.grid` or, at stride 2, on `x.grid.coarsen()`. `residual` is added in the same pass.
    """
    pairs = x.grid.kernel_map(_kernel_size(weight), stride)
    features = _apply(x.features, weight, bias, residual, pairs, False)
    return SparseTensor(x.grid if stride == 1 else x.grid.coarsen(), features)


@disable_tracing
def conv_transpose3d(
    x: SparseTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    grid: Grid | None = None,
    stride: int = 2,
    residual: Tensor | None = None,
) -> SparseTensor:
    """The transpose of `conv3d` on `grid`, with `weight` [in, out, k, k, k] as in `torch.nn.ConvTranspose3d`.

    `grid` defaults to `x.grid.subdivide()`, or to `x.grid` at stride 1. Only its voxels' parents are read.
    """
    if grid is None:
        grid = x.grid if stride == 1 else x.grid.subdivide()
    pairs = grid.kernel_map(_kernel_size(weight), stride)
    features = x.on(grid if stride == 1 else grid.coarsen()).features
    return SparseTensor(grid, _apply(features, weight, bias, residual, pairs, True))
