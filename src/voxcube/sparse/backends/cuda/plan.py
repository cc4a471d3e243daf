"""Ordering a neighbour table's rows so that a block of them can skip the offsets that none of them has."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

BLOCK_ROWS = 64
SORTED_OFFSETS = 62  # as many as fit a key


class Plan(NamedTuple):
    rows: Tensor  # [blocks × BLOCK_ROWS] int32: the output row at each place, or -1
    table: Tensor  # [K, blocks × BLOCK_ROWS] int32, in that order
    offsets: Tensor  # [blocks, K] int32: first the offsets that each block has
    offset_counts: Tensor  # [blocks] int32
    blocks: Tensor  # [K, blocks] int32: first the blocks that have each offset
    block_counts: Tensor  # [K] int32


_plans = WeakTensorKeyDictionary()


def _used_first(used: Tensor) -> tuple[Tensor, Tensor]:
    return (~used).byte().argsort(dim=1, stable=True).int().contiguous(), used.sum(1, dtype=torch.int32)


def plan_for(table: Tensor) -> Plan:
    """Made once a table."""
    if table not in _plans:
        lines = table[:SORTED_OFFSETS] >= 0
        bits = torch.int32 if len(lines) < 32 else torch.int64  # a narrow key sorts in half the passes
        places = torch.arange(len(lines) - 1, -1, -1, dtype=bits, device=table.device)
        key = (lines.to(bits) << places[:, None]).sum(0, dtype=bits)
        # Read as Gray codes, masks that are next in order differ in one offset.
        for doubling in range((len(lines) - 1).bit_length()):
            key ^= key >> (1 << doubling)
        order, padding = key.argsort(stable=True), (0, -table.shape[1] % BLOCK_ROWS)
        ordered = functional.pad(table[:, order], padding, value=-1).contiguous()
        used = (ordered >= 0).unflatten(1, (ordered.shape[1] // BLOCK_ROWS, BLOCK_ROWS)).any(2)
        rows = functional.pad(order.int(), padding, value=-1)
        _plans[table] = Plan(rows, ordered, *_used_first(used.T), *_used_first(used))
    return _plans[table]
