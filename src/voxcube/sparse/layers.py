"""Modules on `SparseTensor`. Parameters have the shapes of their dense namesakes in `torch.nn`."""

import operator

import torch
from torch import Tensor, nn

from voxcube.sparse.attention import attention, cross_attention
from voxcube.sparse.conv import conv3d, conv_transpose3d
from voxcube.sparse.grid import Grid
from voxcube.sparse.norm import Activation, group_norm, rms_norm
from voxcube.sparse.tensor import SparseTensor


class _Convolution(nn.Module):
    def __init__(self, shape: tuple[int, ...], fan_in: int, outputs: int, stride: int, bias: bool) -> None:
        super().__init__()
        self.stride = stride
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def extra_repr(self) -> str:
        return f"weight={list(self.weight.shape)}, stride={self.stride}"


class Conv3d(_Convolution):
    """See `conv3d`."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1, bias: bool = True) -> None:
        inputs, kernel_size = map(operator.index, (inputs, kernel_size))
        super().__init__((outputs, inputs, *[kernel_size] * 3), inputs * kernel_size**3, outputs, stride, bias)

    def forward(self, x: SparseTensor, residual: Tensor | None = None) -> SparseTensor:
        return conv3d(x, self.weight, self.bias, stride=self.stride, residual=residual)


class ConvTranspose3d(_Convolution):
    """See `conv_transpose3d`."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int = 2, stride: int = 2, bias: bool = True) -> None:
        inputs, kernel_size, stride = map(operator.index, (inputs, kernel_size, stride))
        fan_in = inputs * max(1, kernel_size**3 // stride**3)
        super().__init__((inputs, outputs, *[kernel_size] * 3), fan_in, outputs, stride, bias)

    def forward(self, x: SparseTensor, grid: Grid | None = None, residual: Tensor | None = None) -> SparseTensor:
        return conv_transpose3d(x, self.weight, self.bias, grid=grid, stride=self.stride, residual=residual)


class Linear(nn.Linear):
    def forward(self, x: SparseTensor) -> SparseTensor:  # type: ignore[override]
        return x.with_features(super().forward(x.features))


class Norm(nn.Module):
    """`group_norm` with `groups`, else `rms_norm`; then a learned scale and shift, and an activation."""

    def __init__(self, channels: int, groups: int | None = None, activation: Activation = None) -> None:
        super().__init__()
        self.groups, self.activation = groups, activation
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: SparseTensor, modulation: Tensor | None = None) -> SparseTensor:
        """`modulation` [B, 2 C] holds s and t for each sample: the norm is scaled by 1 + s and shifted by t."""
        scale: Tensor = self.weight
        shift: Tensor = self.bias
        if modulation is not None:
            gain, offset = modulation.to(scale.dtype).chunk(2, 1)
            scale, shift = torch.addcmul(scale, scale, gain), torch.addcmul(shift + offset, shift, gain)
        if self.groups:
            return group_norm(x, self.groups, scale, shift, self.activation)
        return rms_norm(x, scale, shift, self.activation)


class SelfAttention(nn.Module):
    """Multi-head attention within each sample."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.out = nn.Linear(channels, channels, bias=False)

    def forward(self, x: SparseTensor) -> SparseTensor:
        query, key, value = self.qkv(x.features).unflatten(1, (3, self.heads, -1)).unbind(1)
        return x.with_features(self.out(attention(x.grid, query, key, value).flatten(1)))


class CrossAttention(nn.Module):
    """Multi-head attention from each voxel to its sample's tokens."""

    def __init__(self, channels: int, token_channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = (nn.Linear(channels, channels, bias=False) for _ in range(2))
        self.key_value = nn.Linear(token_channels, 2 * channels, bias=False)

    def forward(self, x: SparseTensor, tokens: Tensor, present: Tensor) -> SparseTensor:
        """`tokens` is [B, T, token_channels], and `present` [B, T] is false for padding."""
        query = self.query(x.features).unflatten(1, (self.heads, -1))
        key, value = self.key_value(tokens).unflatten(2, (2, self.heads, -1)).unbind(2)
        return x.with_features(self.out(cross_attention(x.grid, query, key, value, present).flatten(1)))
