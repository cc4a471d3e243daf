"""The primitives of `reference`, on the Numba kernels. Tensors and arrays share their memory."""

import numpy as np
import torch
from torch import Tensor

from voxcube.kernels import conv, norm, tree
from voxcube.kernels.simd import HAS_BF16
from voxcube.sparse.backends.bits import Tree
from voxcube.sparse.backends.frozen import remembered


def _view(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy()
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


def _array(tensor: Tensor, dtype: torch.dtype | None = None) -> np.ndarray:
    return _view((tensor if dtype in (None, tensor.dtype) else tensor.to(dtype)).contiguous())


def _tensor(array: np.ndarray, dtype: torch.dtype) -> Tensor:
    tensor = torch.from_numpy(array)
    return (tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor).to(dtype).detach()


def _arrays(topology: Tree) -> tree.Tree:
    return _array(topology.leaves), _array(topology.masks), _array(topology.offsets)


def _working_type(x: Tensor) -> torch.dtype:
    return torch.bfloat16 if x.dtype == torch.bfloat16 and HAS_BF16 else torch.float32


def build(ijk: Tensor, samples: Tensor) -> Tree:
    return Tree(*map(torch.from_numpy, tree.build(_array(ijk), _array(samples))))


def coordinates(topology: Tree, count: int) -> Tensor:
    return torch.from_numpy(tree.coordinates(_arrays(topology)))


def lookup(topology: Tree, ijk: Tensor, samples: Tensor) -> Tensor:
    return torch.from_numpy(tree.lookup(_arrays(topology), _array(ijk), _array(samples)))


def window(topology: Tree, ijk: Tensor, samples: Tensor, size: int) -> Tensor:
    return torch.from_numpy(tree.window(_arrays(topology), _array(ijk), _array(samples), size))


def transpose(table: Tensor, rows: int) -> Tensor:
    return torch.from_numpy(tree.transpose(_array(table), rows))


def convolve(
    x: Tensor, weight: Tensor, table: Tensor, mirrored: bool, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    dtype = _working_type(x)
    out = conv.convolve(
        _array(x, dtype),
        remembered(weight, "packed", lambda: conv.pack(_view(weight.to(dtype)))),
        weight.shape[2],
        _array(table),
        mirrored,
        None if bias is None else _array(bias, torch.float32),
        None if residual is None else _array(residual, dtype),
    )
    return _tensor(out, x.dtype)


def weight_gradient(x: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    dtype = _working_type(x)
    return torch.from_numpy(conv.weight_gradient(_array(x, dtype), _array(gradient, dtype), _array(table)))


def modulate(x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int) -> Tensor:
    out = norm.modulate(_array(x, _working_type(x)), _array(samples), _array(scale), _array(shift), rms, activation)
    return _tensor(out, x.dtype)


def modulate_backward(
    gradient: Tensor, x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int
) -> tuple[Tensor, ...]:
    dtype = _working_type(x)
    out, totals = norm.modulate_backward(
        _array(gradient, dtype), _array(x, dtype), _array(samples), _array(scale), _array(shift), rms, activation
    )
    return _tensor(out, x.dtype), *torch.from_numpy(totals)


def moments(x: Tensor, samples: Tensor, centre: Tensor) -> Tensor:
    return torch.from_numpy(norm.moments(_array(x, _working_type(x)), _array(samples), _array(centre)))
