"""A scan as a condition: the point encoder of section B.2."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from voxcube.geometry.sight import PARTS, PLACES, Sight
from voxcube.models.blocks import waves
from voxcube.sparse import sent

OCTAVES = 4


class Sights(NamedTuple):
    """A batch of `Sight`s on one grid."""

    masks: Tensor
    points: Tensor
    given: Tensor  # [B] bool: false for a sample with no scan

    @classmethod
    def joined(cls, sights: Sequence[Sight | None], counts: Sequence[int], device: torch.device) -> "Sights":
        blind = (Sight(np.zeros((count, PARTS**3 // 4), np.uint8), np.zeros(0, np.int64)) for count in counts)
        filled = [sight or nothing for sight, nothing in zip(sights, blind, strict=True)]
        starts = np.cumsum([0, *counts[:-1]]) * PLACES**3
        points = np.concatenate([sight.points + start for sight, start in zip(filled, starts, strict=True)])
        arrays = np.concatenate([sight.masks for sight in filled]), points, np.array([bool(each) for each in sights])
        return cls(*(sent(torch.from_numpy(array), device) for array in arrays))


class PointEncoder(nn.Module):
    """A perceptron on each point's place in its voxel, pooled by voxel, beside the parts hit and the parts crossed."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.perceptron = nn.Sequential(nn.Linear(6 * OCTAVES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.mix = nn.Linear(width + 2 * PARTS**3, 2 * width)
        self.outputs = 2 * width

    def forward(self, sights: Sights, samples: Tensor) -> Tensor:
        """[N, outputs], for the sample [N] of each voxel; zeros where it has no scan."""
        device, rows = samples.device, sights.points // PLACES**3
        digits = sights.points[:, None] // PLACES ** torch.arange(3, device=device) % PLACES
        each = self.perceptron(waves((digits + 0.5) / PLACES, OCTAVES)).float()
        sums = each.new_zeros(len(samples), each.shape[1]).index_add_(0, rows, each)
        counts = each.new_ones(len(samples)).index_add_(0, rows, torch.ones_like(each[:, 0]))
        bits = (sights.masks[..., None] >> torch.arange(8, dtype=torch.uint8, device=device) & 1).flatten(1)
        mixed = self.mix(torch.cat([sums * counts.rsqrt()[:, None], bits], 1))
        return nn.functional.silu(mixed) * sights.given[samples, None]
