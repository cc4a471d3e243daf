"""Training a refiner, on decodes of latents that go wrong as a denoiser's do."""

import torch
from torch import Tensor

from voxcube.data.dataset import Dataset
from voxcube.data.examples import Example, Pick
from voxcube.diffusion.schedule import add_noise
from voxcube.models.denoiser import NO_CATEGORY
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.level import Level
from voxcube.models.part import Part
from voxcube.models.refiner import Refiner
from voxcube.models.vae import spoiled
from voxcube.sparse import Grid, SparseTensor, sent
from voxcube.training.structure import StructureTask
from voxcube.training.task import Resources


class RefinerTask(StructureTask):
    kind = "refiner"
    network: Refiner

    def __init__(self, model: Hierarchy, index: int, dataset: Dataset, seed: int, resources: Resources) -> None:
        networks = model.levels[index]
        assert networks.refiner and networks.config.refiner
        super().__init__(model, index, dataset, seed, resources)
        self.network, self.config = networks.refiner, networks.config.refiner
        self._denoiser = (networks.denoiser,)  # in a tuple, it is no part of this module's state

    def _redrawn(self, latent: SparseTensor, part: Part) -> SparseTensor:
        """Noised and denoised twice, the second time half as far, with no category and on bare voxels."""
        (denoiser,), grid, x = self._denoiser, latent.grid, latent.features
        farthest = sent(self.config.redrawing * part.uniform().sqrt(), self.device)
        category = torch.full_like(farthest, NO_CATEGORY, dtype=torch.long)
        condition = denoiser.condition(Level(grid), category, farthest, part.normal(grid, denoiser.condition_channels))
        for time in (farthest, farthest / 2):
            a, s = (factor[grid.batch, None] for factor in denoiser.schedule(time))
            noisy, _ = add_noise(x, part.normal(grid, x.shape[1]), a, s)
            x = a * noisy - s * denoiser(noisy, time, condition)
        return latent.with_features(x)

    @torch.no_grad()
    def _rough(self, true: Level, part: Part) -> tuple[Level, Grid]:
        latent = self.vae.encode(true)[0]
        latent = spoiled(self._redrawn(latent, part) if self.config.redrawing else latent, self.config.noise, part)
        return self.vae.decode(latent, self.level.denoiser.sampling.leniency), latent.grid

    def losses(self, picks: list[Pick], items: list[Example], part: Part) -> dict[str, Tensor]:
        true = self.collate_levels(items)
        return self.network.losses(*self._rough(true, part), true, part)

    def _given_back(self, level: Level) -> Level:
        return self.network(*self._rough(level, Part.whole(level.grid.batch_size)))
