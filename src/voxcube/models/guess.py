"""A denoiser's early guess: the v that its first blocks alone would give.

It errs as the whole network does, only more. So guiding away from it cleans a sample, with no second pass.
Strong guidance costs variety, above all in the first steps.
"""

import torch
from torch import Tensor, nn

from voxcube.models.blocks import waves
from voxcube.sparse import ConvTranspose3d, Grid, Norm, SparseTensor

TIME_OCTAVES, ITERATIONS = 3, 40


class EarlyGuess(nn.Module):
    """It is fitted to a trained denoiser, and takes no part in the training."""

    def __init__(self, width: int, latent: int, patch: int) -> None:
        super().__init__()
        self.norm, self.modulation = Norm(width), nn.Linear(2 * TIME_OCTAVES, 2 * width, bias=False)
        self.head = ConvTranspose3d(width, latent, patch, stride=patch)
        nn.init.zeros_(self.modulation.weight)
        nn.init.zeros_(self.head.weight)
        self.requires_grad_(False)

    def forward(self, early: SparseTensor, time: Tensor, grid: Grid) -> Tensor:
        """early [patches, width] and time [B] -> v [N, latent channels] on `grid`."""
        modulation = self.modulation(waves(time[:, None] / 2, TIME_OCTAVES))
        return self.head(self.norm(early, modulation), grid).features.float()

    def fit(self, early: SparseTensor, time: Tensor, v: SparseTensor) -> None:
        """By least squares."""
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=ITERATIONS, line_search_fn="strong_wolfe")

        def error() -> Tensor:
            optimiser.zero_grad()
            loss = (self(early, time, v.grid) - v.features).square().mean()
            loss.backward()
            return loss

        self.requires_grad_(True)
        optimiser.step(error)
        self.requires_grad_(False).zero_grad()
