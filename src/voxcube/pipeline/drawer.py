"""Drawing and decoding any level, for one batch of wishes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from voxcube.errors import InputError
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxels import Voxels
from voxcube.models.devices import fast_precision
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.level import Level
from voxcube.pipeline.options import Options
from voxcube.pipeline.sampling import Given, Source, Wish, decoded, sample_latent
from voxcube.sparse import SparseTensor


@dataclass
class Drawer:
    model: Hierarchy
    options: Options
    wishes: Sequence[Wish]  # one; or two, of which the second weighs `blend`
    sources: Sequence[Source]  # of each sample's noise
    blend: float = 0.0
    seconds: dict[int, float] = field(default_factory=dict)  # that each level has taken

    @property
    def device(self) -> torch.device:
        return self.model.levels[0].vae.latent_mean.device

    @property
    def depth(self) -> int:
        """How many levels are wanted."""
        return len(self.options.settings)

    def _count(self, index: int, started: float) -> None:
        self.seconds[index] = self.seconds.get(index, 0) + time.perf_counter() - started

    def _reporter(self, index: int, part: int, parts: int) -> Callable[[float], None] | None:
        report = self.options.progress
        return report and (lambda done: report((index + (part + done) / parts) / self.depth))

    def latent(self, index: int, coarse: Level, given: Given, part: int = 0, parts: int = 1) -> SparseTensor:
        """For one of the `parts` in which this level is drawn."""
        started, denoiser, settings = (
            time.perf_counter(),
            self.model.levels[index].denoiser,
            self.options.settings[index],
        )
        progress = self._reporter(index, part, parts)
        latent = sample_latent(denoiser, coarse, self.wishes, self.sources, settings, self.blend, given, progress)
        self._count(index, started)
        return latent

    def level(self, index: int, latent: SparseTensor, scan: Scan | None = None) -> Level:
        started, networks = time.perf_counter(), self.model.levels[index]
        settings = self.options.settings[index]
        level = decoded(networks.vae, latent, settings, scan)
        if networks.refiner and self.options.refine:
            with torch.no_grad(), fast_precision(self.device):
                level = networks.refiner(level, latent.grid, settings.leniency)
        if not all(bool(values.isfinite().all()) for values in level.attributes.values()):
            raise InputError("the model gave values that are not numbers; its training must have diverged")
        self._count(index, started)
        return level

    def voxels(self, index: int, level: Level) -> list[Voxels]:
        return level.to_voxels(self.model.config.resolutions[index], self.model.config.classes)
