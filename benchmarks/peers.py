"""Other implementations of a 3³ sparse convolution, behind one interface.

An engine takes a grid, features [N, C] and a weight [D, C, 3, 3, 3], and returns a `Ready`. Rows reach
every engine in Morton order, which suits them all, and its neighbour table is built before it is timed.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor

from voxcube.sparse import Grid, SparseTensor, conv3d


class Ready(NamedTuple):
    forward: Callable[[], Tensor]
    weight: Tensor  # in the engine's own layout
    as_conv3d: Callable[[Tensor], Tensor] = lambda weight: weight  # that layout -> torch.nn.Conv3d's
    single_threaded: bool = False


def voxcube(grid: Grid, x: Tensor, weight: Tensor) -> Ready:
    weight = weight.clone().requires_grad_()
    return Ready(lambda: conv3d(SparseTensor(grid, x), weight).features, weight)


def _by_offset(weight: Tensor) -> Tensor:
    return weight.flatten(2).permute(2, 1, 0).contiguous()


def _from_offsets(weight: Tensor) -> Tensor:
    return weight.permute(2, 1, 0).unflatten(2, (3, 3, 3))


class _GatherScatter(torch.autograd.Function):
    """With a backward pass written out, which is faster than autograd's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pairs: dict[int, tuple[Tensor, Tensor]]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs, out = pairs, x @ weight[13]
        for k, (sources, targets) in pairs.items():
            out.index_add_(0, targets, x.index_select(0, sources) @ weight[k])
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        of_x, of_weight = gradient @ weight[13].T, torch.empty_like(weight)
        of_weight[13] = x.T @ gradient
        for k, (sources, targets) in ctx.pairs.items():
            gathered = gradient.index_select(0, targets)
            of_x.index_add_(0, sources, gathered @ weight[k].T)
            of_weight[k] = x.index_select(0, sources).T @ gathered
        return of_x, of_weight, None


def plain_pytorch(grid: Grid, x: Tensor, weight: Tensor) -> Ready:
    lines = enumerate(grid.kernel_map(3).table)
    pairs = {k: (line[line >= 0].long(), (line >= 0).nonzero()[:, 0]) for k, line in lines if k != 13}
    weight = _by_offset(weight).requires_grad_()
    return Ready(lambda: _GatherScatter.apply(x, weight, pairs), weight, _from_offsets)


def spconv_indices(ijk: Tensor) -> tuple[Tensor, list[int]]:
    ijk = ijk - ijk.amin(0)
    return torch.nn.functional.pad(ijk, (1, 0)).int(), (ijk.amax(0) + 1).tolist()


def spconv(grid: Grid, x: Tensor, weight: Tensor) -> Ready:
    """On a GPU, spconv-triton: the same algorithm in a package that installs there."""
    library = importlib.import_module("spconv_triton.pytorch" if x.is_cuda else "spconv.pytorch")
    if not x.is_cuda:
        library.ops.get_current_stream = lambda: 0  # its backward pass asks for one even on a CPU
    layer = library.SubMConv3d(weight.shape[1], weight.shape[0], 3, bias=False, indice_key="kept").to(x)
    layer.weight.data.copy_(weight.permute(0, 2, 3, 4, 1))
    first = layer(library.SparseConvTensor(x, *spconv_indices(grid.ijk), 1))
    # Its CPU result is wrong on more than one thread.
    return Ready(
        lambda: layer(first.replace_feature(x)).features,
        layer.weight,
        lambda w: w.permute(0, 4, 1, 2, 3),
        not x.is_cuda,
    )


def ocnn(grid: Grid, x: Tensor, weight: Tensor) -> Ready:
    if "ocnn" not in sys.modules:
        sys.modules["ocnn.models"] = mock.Mock()  # the only part that needs torchvision
    layer = importlib.import_module("ocnn").nn.OctreeConv(weight.shape[1], weight.shape[0], nempty=True).to(x)
    layer.weights.data.copy_(_by_offset(weight))
    # Its convolution reads only these of an octree. Given ours, it works on the same rows in the same order.
    neighbours = grid.kernel_map(3).table.T.contiguous().long()
    octree = mock.Mock(nnum_nempty=[len(grid)], get_neigh=lambda *_: neighbours)
    return Ready(lambda: layer(x, octree, 0), layer.weights, _from_offsets)


def installed(device: torch.device) -> dict[str, Callable[[Grid, Tensor, Tensor], Ready]]:
    packages = {"spconv": "spconv_triton" if device.type == "cuda" else "spconv", "ocnn": "ocnn"}
    for package in packages.values():
        if package not in sys.modules and not importlib.util.find_spec(package):
            sys.exit(f"{package} is not installed; `make benchmark` installs the peers")
    return {"PyTorch": plain_pytorch, "spconv": spconv, "ocnn": ocnn}
