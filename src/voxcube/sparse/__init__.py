"""Sparse voxel grids, and differentiable operators and layers on them. Usable without the rest of voxcube."""

from voxcube.sparse.attention import attention, cross_attention
from voxcube.sparse.backends.frozen import frozen_weights
from voxcube.sparse.conv import conv3d, conv_transpose3d
from voxcube.sparse.grid import Grid
from voxcube.sparse.layers import Conv3d, ConvTranspose3d, CrossAttention, Linear, Norm, SelfAttention
from voxcube.sparse.norm import group_norm, rms_norm
from voxcube.sparse.points import sample_trilinear, splat
from voxcube.sparse.pooling import avg_pool, max_pool, upsample
from voxcube.sparse.tensor import SparseTensor
from voxcube.sparse.transfer import sent

__all__ = [
    "Conv3d",
    "ConvTranspose3d",
    "CrossAttention",
    "Grid",
    "Linear",
    "Norm",
    "SelfAttention",
    "SparseTensor",
    "attention",
    "avg_pool",
    "conv3d",
    "conv_transpose3d",
    "cross_attention",
    "frozen_weights",
    "group_norm",
    "max_pool",
    "rms_norm",
    "sample_trilinear",
    "sent",
    "splat",
    "upsample",
]
