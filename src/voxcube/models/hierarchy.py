"""A whole model: for each level a VAE, a denoiser and perhaps a refiner and a painter."""

from typing import cast

from torch import nn

from voxcube.models.attributes import attributes_of
from voxcube.models.config import ModelConfig
from voxcube.models.denoiser import Denoiser
from voxcube.models.painter import Painter
from voxcube.models.refiner import Refiner
from voxcube.models.vae import StructureVae


class LevelNetworks(nn.Module):
    def __init__(self, config: ModelConfig, index: int) -> None:
        super().__init__()
        level = self.config = config.levels[index]
        attributes, coarse = attributes_of(config, level), attributes_of(config, config.levels[index - 1])
        self.vae = StructureVae(level, attributes, dense=index == 0)
        self.denoiser = Denoiser(level, coarse if index else {}, config)
        self.refiner = Refiner(level, level.refiner, attributes, dense=index == 0) if level.refiner else None
        self.painter = Painter(level, level.painter, attributes, config) if level.painter else None


class Hierarchy(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.networks = nn.ModuleList(LevelNetworks(config, index) for index in range(len(config.levels)))

    @property
    def levels(self) -> list[LevelNetworks]:
        """Coarsest first."""
        return cast(list[LevelNetworks], list(self.networks))
