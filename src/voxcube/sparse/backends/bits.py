"""Masks of bits, least significant first, and the tree that is made of them."""

from typing import NamedTuple

import torch
from torch import Tensor


class Tree(NamedTuple):
    """VDB-style topology. In Morton order each byte of a mask is the 8 children of one parent."""

    leaves: Tensor  # [L, 4] int32, sorted: sample, i // 8, j // 8, k // 8
    masks: Tensor  # [L, 64] uint8
    offsets: Tensor  # [L + 1] int32: each leaf's first row

    @classmethod
    def from_masks(cls, leaves: Tensor, masks: Tensor) -> "Tree":
        """Count the rows of sorted leaves, and drop those that are empty."""
        counts = count_bits(masks).sum(1, dtype=torch.int32)
        used = counts.nonzero()[:, 0]
        offsets = torch.cat([counts.new_zeros(1), counts[used].cumsum(0, dtype=torch.int32)])
        return cls(leaves[used], masks[used], offsets)


def count_bits(masks: Tensor) -> Tensor:
    """How many bits are set in each uint8."""
    counts = masks - (masks >> 1 & 0x55)
    counts = (counts & 0x33) + (counts >> 2 & 0x33)
    return counts + (counts >> 4) & 0x0F


def unpack(masks: Tensor) -> Tensor:
    """[..., n] uint8 -> [..., 8 n] bool."""
    # Copy a byte to all 8 of a word, and keep one bit of each.
    words = masks.long() * 0x0101010101010101 & 0x8040201008040201 - (1 << 64)
    return words.flatten().view(torch.uint8).bool().view(*masks.shape[:-1], 8 * masks.shape[-1])


def pack(bits: Tensor) -> Tensor:
    """[..., 8 n] bool -> [..., n] uint8."""
    # One product gathers the 8 bytes of a word into its top byte.
    words = bits.flatten().clone().view(torch.int64) * 0x0102040810204080 >> 56
    return words.to(torch.uint8).view(*bits.shape[:-1], bits.shape[-1] // 8)
