"""One level of a batch of shapes, as the networks see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from voxcube.geometry.voxels import Voxels
from voxcube.sparse import Grid, sent


@dataclass(frozen=True, eq=False)
class Level:
    grid: Grid
    attributes: dict[str, Tensor] = field(default_factory=dict)  # each [N] or [N, channels]

    @classmethod
    def from_voxels(cls, samples: Sequence[Voxels], device: torch.device | str = "cpu") -> Level:
        batch = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
        grid = Grid.from_ijk(np.concatenate([sample.ijk for sample in samples]), batch, batch_size=len(samples))
        return cls.on(grid.to(device), samples)

    @classmethod
    def on(cls, grid: Grid, samples: Sequence[Voxels]) -> Level:
        """For samples whose grid is built already."""
        joined = {name: np.concatenate([each.attributes[name] for each in samples]) for name in samples[0].attributes}
        return cls(grid, {name: sent(torch.from_numpy(rows), grid.device).float() for name, rows in joined.items()})

    def to_voxels(self, resolution: int, classes: tuple[str, ...] = ()) -> list[Voxels]:
        """Each sample, in the unit box."""

        def split(rows: Tensor) -> list[np.ndarray]:
            return [part.numpy() for part in rows.detach().cpu().split(self.grid.counts)]

        classes = classes if "semantic" in self.attributes else ()
        attributes = {name: split(values) for name, values in self.attributes.items()}
        return [
            Voxels(ijk, 1 / resolution, np.full(3, -0.5), {name: v[index] for name, v in attributes.items()}, classes)
            for index, ijk in enumerate(split(self.grid.ijk))
        ]


def grid_iou(a: Grid, b: Grid) -> Tensor:
    """[B]: the intersection over union of each sample's voxels."""
    shared = torch.bincount(a.batch[b.index_of(a.ijk, a.batch) >= 0], minlength=a.batch_size)
    return shared / (a.starts.diff() + b.starts.diff() - shared).clamp(min=1)
