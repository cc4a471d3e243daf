"""Training a VAE, and what that shares with training a refiner."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voxcube.data.dataset import Dataset
from voxcube.data.examples import Example, Pick, voxels_bytes
from voxcube.geometry.voxels import Voxels
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.level import Level, grid_iou
from voxcube.models.part import Part
from voxcube.models.vae import StructureVae
from voxcube.training.task import PICTURED_SHAPES, VALIDATION_SHAPES, Resources, Task

MEASURED_SHAPES = 128
HARDENING_FROM = 0.7  # of the way through a VAE's budget


class StructureTask(Task[Example]):
    def prepared(self, examples: list[Example]) -> list[Example]:
        return examples

    def size_of(self, item: Example) -> int:
        return voxels_bytes(item.levels[0]) + (0 if item.parents is None else voxels_bytes(item.parents))

    def voxels_in(self, item: Example) -> int:
        return len(item.levels[0])

    def rows_of(self, item: Example) -> list[int]:
        latent_count, *finer_counts = self.vae.rows_at_each_stage(item.levels[0].ijk)
        return [latent_count if item.parents is None else len(item.parents), *finer_counts]

    def collate_levels(self, examples: list[Example]) -> Level:
        return Level.from_voxels([example.levels[0] for example in examples], self.device)

    def _held_out_levels(self, count: int, whole: bool) -> list[Level]:
        return [Level.from_voxels(self.held_out(pick, whole).levels, self.device) for pick in self.spread(count)]

    @abstractmethod
    def _given_back(self, level: Level) -> Level: ...

    def validation_figures(self) -> dict[str, float]:
        levels = self._held_out_levels(VALIDATION_SHAPES, whole=False)
        return {"iou": float(torch.cat([grid_iou(x.grid, self._given_back(x).grid) for x in levels]).mean())}

    def showcase(self) -> list[Voxels]:
        levels = self._held_out_levels(PICTURED_SHAPES, self.pictures_whole)
        return [
            self._given_back(level).to_voxels(self.level.resolution, self.model_config.classes)[0] for level in levels
        ]


class VaeTask(StructureTask):
    kind = "vae"
    network: StructureVae
    needs_vae = False

    def __init__(self, model: Hierarchy, index: int, dataset: Dataset, seed: int, resources: Resources) -> None:
        super().__init__(model, index, dataset, seed, resources)
        self.network = self.vae
        self._hardening = False

    def on_train_batch_start(self, *_: Any) -> None:
        if not self._hardening and self.level.vae.hardening_noise and self.budget.progress >= HARDENING_FROM:
            self._measure_latents()  # the encoder learns no more
            self._hardening = True

    def losses(self, picks: list[Pick], items: list[Example], part: Part) -> dict[str, Tensor]:
        parents = [example.parents for example in items if example.parents is not None]
        latent_grid = Level.from_voxels(parents, self.device).grid if parents else None
        return self.network.losses(self.collate_levels(items), self._hardening, part, latent_grid)

    def _given_back(self, level: Level) -> Level:
        return self.network.reconstruct(level)

    def finish(self) -> None:
        if not self._hardening:
            self._measure_latents()

    def _measure_latents(self) -> None:
        count = min(MEASURED_SHAPES, 4 * len(self.examples.entries) * self.settings.variants)
        picks = self.examples.pick(np.random.default_rng(self.seed), count)
        groups = self.in_micro_batches(picks, 8)
        self._feeder.order(self._cached.missing(picks))
        self.network.measure_latents(self.collate_levels(self._cached(group)) for group in groups)
