"""Some of the examples of a training step. However its batch is split, the parts' losses average to the whole's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voxcube.sparse import Grid, sent

SPLITMIX = [value - 2**64 for value in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]  # as int64


@dataclass(frozen=True, eq=False)
class Part:
    """Each part draws for the whole batch, from a generator in the same state, and keeps what falls to its examples."""

    random: np.random.Generator
    batch_size: int
    places: np.ndarray  # [B]: of its examples in the batch
    # Its voxels at each stage of the network, coarsest first, over those of the average part.
    weights: Sequence[float] = ()

    @classmethod
    def whole(cls, batch_size: int) -> Part:
        """Seeded from PyTorch's generator."""
        return cls(np.random.default_rng(int(torch.randint(2**62, ()))), batch_size, np.arange(batch_size))

    def uniform(self, *shape: int) -> Tensor:
        """[B, *shape], on the CPU."""
        return torch.from_numpy(self.random.random((self.batch_size, *shape), np.float32)[self.places])

    def stratified(self) -> Tensor:
        """[B]: one from each of the batch's equal spans of 0 to 1. Still uniform, with less variance."""
        return (torch.from_numpy(self.places) + self.uniform()) / self.batch_size

    def normal(self, grid: Grid, channels: int) -> Tensor:
        """[N, channels]. A generator for each example would cost a launch each, so this hashes a counter instead."""
        seeds = sent(torch.from_numpy(self.random.integers(2**62, size=self.batch_size)[self.places]), grid.device)
        x = torch.arange(len(grid) * channels, device=grid.device).view(len(grid), channels)
        x += (seeds - channels * grid.starts[:-1])[grid.batch, None]
        x *= SPLITMIX[0]
        for shift, factor in zip((30, 27), SPLITMIX[1:], strict=True):
            x ^= x >> shift
            x *= factor
        return (x >> 40).float().add_(0.5).mul_(2.0**-23).erfinv_().mul_(math.sqrt(2))  # from the top 24 bits

    def weighted(self, mean: Tensor, stage: int) -> Tensor:
        """A loss that is a `mean` over its voxels at that stage."""
        return mean * self.weights[stage] if self.weights else mean
