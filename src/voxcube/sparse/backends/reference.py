"""Every primitive in plain PyTorch: their definition, and the back end of any device without its own."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from voxcube.kernels import morton
from voxcube.kernels.norm import EPSILON, RELU, SILU
from voxcube.sparse.backends.bits import Tree, pack, unpack


def _leaves_of(ijk: Tensor, samples: Tensor) -> Tensor:
    return torch.cat([samples[:, None].int(), ijk >> 3], 1)


def _bits_of(ijk: Tensor) -> Tensor:
    cell = (ijk[..., 0] & 7) << 6 | (ijk[..., 1] & 7) << 3 | ijk[..., 2] & 7
    return torch.as_tensor(morton.BIT_OF_CELL, device=ijk.device)[cell]


def _distinct(leaves: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct leaves in Morton order, and the place of each given one among them."""
    high, low = (key.unique(return_inverse=True)[1] for key in morton.leaf_keys(leaves.long()))
    keys, places = (high * len(leaves) + low).unique(return_inverse=True)
    distinct = leaves.new_empty(len(keys), 4)
    distinct[places] = leaves
    return distinct, places


def _find_leaves(tree: Tree, leaves: Tensor) -> Tensor:
    """The index of each leaf in the tree, or -1."""
    distinct, places = _distinct(torch.cat([tree.leaves, leaves]))
    found = places.new_full((len(distinct),), -1)
    found[places[: len(tree.leaves)]] = torch.arange(len(tree.leaves), device=leaves.device)
    return found[places[len(tree.leaves) :]]


def _leaves_around(tree: Tree, ijk: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """For each distinct leaf of the coordinates, the 27 around it in the tree [M, 27]; and each coordinate's M."""
    distinct, places = _distinct(_leaves_of(ijk, samples))
    steps = torch.arange(-1, 2, dtype=torch.int32, device=ijk.device)
    around = distinct[:, None] + functional.pad(torch.cartesian_prod(steps, steps, steps), (1, 0))
    around[..., 1:] = around[..., 1:].clamp(-(1 << morton.LEAF_BITS - 1), (1 << morton.LEAF_BITS - 1) - 1)
    return _find_leaves(tree, around.flatten(0, 1)).view(-1, 27), places


def _rows_of_bits(tree: Tree) -> Tensor:
    """[L + 1, 512] int32: the row of each bit or -1. The last line stands for a leaf that is absent."""
    bits = unpack(functional.pad(tree.masks, (0, 0, 0, 1)))
    return bits.flatten().cumsum(0, dtype=torch.int32).view(-1, 512) * bits - 1


def build(ijk: Tensor, samples: Tensor) -> Tree:
    """The tree of ijk [N, 3] int32 and samples [N] int64, in any order and with repeats."""
    leaves, places = _distinct(_leaves_of(ijk, samples))
    bits = torch.zeros(len(leaves), 512, dtype=torch.bool, device=ijk.device)
    bits[places, _bits_of(ijk)] = True
    return Tree.from_masks(leaves, pack(bits))


def coordinates(tree: Tree, count: int) -> Tensor:
    """[count, 3] int32, in row order."""
    leaf, bit = unpack(tree.masks).nonzero(as_tuple=True)
    return tree.leaves[leaf, 1:] * 8 + torch.as_tensor(morton.CELL_OF_BIT, device=bit.device)[bit]


def lookup(tree: Tree, ijk: Tensor, samples: Tensor) -> Tensor:
    """[N] int64: the row of each coordinate, or -1."""
    return _rows_of_bits(tree)[_find_leaves(tree, _leaves_of(ijk, samples)), _bits_of(ijk)].long()


def window(tree: Tree, ijk: Tensor, samples: Tensor, size: int) -> Tensor:
    """[size³, N] int32: the rows at ijk + offset - (size - 1) // 2, or -1, with offsets as in `torch.nn.Conv3d`."""
    around, places = _leaves_around(tree, ijk, samples)
    rows, inner = _rows_of_bits(tree), ijk & 7
    steps = torch.arange(size, dtype=torch.int32, device=ijk.device) - (size - 1) // 2
    lines = []
    for offset in torch.cartesian_prod(steps, steps, steps):
        cell = inner + offset
        side = (cell >> 3) + 1
        lines.append(rows[around[places, side[:, 0] * 9 + side[:, 1] * 3 + side[:, 2]], _bits_of(cell)])
    return torch.stack(lines)


def transpose(table: Tensor, rows: int) -> Tensor:
    """[K, rows] int32: for each offset, the column of `table` that names each row, or -1."""
    columns = torch.arange(table.shape[1], dtype=torch.int32, device=table.device).expand_as(table)
    return table.new_full((len(table), rows + 1), -1).scatter_(1, table.long() + 1, columns)[:, 1:].contiguous()


def _pairs(table: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    for line in table:
        targets = (line >= 0).nonzero()[:, 0]
        yield line[targets], targets


def _precise(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def convolve(
    x: Tensor, weight: Tensor, table: Tensor, mirrored: bool, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    """out[o] = bias + residual[o] + Σ_k x[table[k, o]] @ weight[k], for weight [K, C, D].

    With `mirrored`, offset k takes weight[K - 1 - k].
    """
    out = _precise(x.new_zeros(table.shape[1], weight.shape[2]))
    for term in (bias, residual):
        if term is not None:
            out += term
    weight = (weight.flip(0) if mirrored else weight).contiguous()
    for matrix, (sources, targets) in zip(weight, _pairs(table), strict=True):
        out.index_add_(0, targets, _precise(x.index_select(0, sources) @ matrix))
    return out.to(x.dtype)


def weight_gradient(x: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    """[K, C, D]: Σ_o x[table[k, o]]ᵀ gradient[o]."""
    products = [x.index_select(0, sources).T @ gradient.index_select(0, targets) for sources, targets in _pairs(table)]
    return _precise(torch.stack(products))


def modulate(x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int) -> Tensor:
    """activation(x * scale[samples] + shift[samples]); with `rms`, each row of x first gets a mean square of 1."""
    value = _precise(x)
    if rms:
        value = functional.rms_norm(value, value.shape[1:], eps=EPSILON)
    value = torch.addcmul(shift.index_select(0, samples), value, scale.index_select(0, samples))
    value = functional.silu(value) if activation == SILU else value.relu() if activation == RELU else value
    return value.to(x.dtype)


def _create_alias(tensor: Tensor) -> Tensor:
    """A separate graph node, whose gradient is a partial derivative even if another input depends on `tensor`."""
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


def modulate_backward(
    gradient: Tensor, x: Tensor, samples: Tensor, scale: Tensor, shift: Tensor, rms: bool, activation: int
) -> tuple[Tensor, ...]:
    """The gradients of x, scale and shift. They are differentiable where gradients are enabled."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        x, scale, shift = map(_create_alias, (x, scale, shift))
        output = modulate(x, samples, scale, shift, rms, activation)
        return torch.autograd.grad(output, (x, scale, shift), gradient, create_graph=create_graph)


def moments(x: Tensor, samples: Tensor, centre: Tensor) -> Tensor:
    """[2, B, C]: each sample's sums of (x - centre) and of its square."""
    value = x - centre.index_select(0, samples)
    return torch.stack([torch.zeros_like(centre).index_add_(0, samples, power) for power in (value, value * value)])
