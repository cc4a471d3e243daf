"""A denoiser whose latent is the colour of each voxel of a finished level."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from voxcube.models.attributes import Attributes
from voxcube.models.config import DenoiserConfig, LevelConfig, ModelConfig
from voxcube.models.denoiser import Denoiser
from voxcube.sparse import SparseTensor, conv3d

MEAN, DEVIATION = 0.5, 0.25  # of a colour's channels
SMOOTHINGS = 3


class Painter(Denoiser):
    """Apart from the shape's own networks, it can learn from the few shapes that have colour, and paint any."""

    def __init__(self, level: LevelConfig, config: DenoiserConfig, attributes: Attributes, model: ModelConfig) -> None:
        vae = replace(level.vae, latent_channels=3, training=replace(level.vae.training, frozen=True))
        above = replace(level, vae=vae, denoiser=config)
        super().__init__(above, attributes, model, level.resolution)

    @staticmethod
    def latent(colour: Tensor) -> Tensor:
        return (colour - MEAN) / DEVIATION

    def decode_colors(self, latent: SparseTensor) -> Tensor:
        """Return [N, 3] from 0 to 1. A painter that predicts v leaves noise in each voxel, which is averaged out."""
        if self.config.prediction == "sample":
            return (latent.features * DEVIATION + MEAN).float().clamp(0, 1)
        box = torch.eye(4, device=latent.grid.device)[..., None, None, None].expand(4, 4, 3, 3, 3)
        sums = latent.with_features(functional.pad(latent.features, (0, 1), value=1.0))
        for _ in range(SMOOTHINGS):
            sums = conv3d(sums, box)
        return (sums.features[:, :3] / sums.features[:, 3:] * DEVIATION + MEAN).float().clamp(0, 1)
