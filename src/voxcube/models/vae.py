"""The sparse structure VAE (section 3.1): a level to a latent on the coarser level's voxels, and back."""

from collections.abc import Iterable

import torch
from torch import Tensor

from voxcube.models.attributes import Attributes
from voxcube.models.config import LevelConfig
from voxcube.models.level import Level
from voxcube.models.part import Part
from voxcube.models.structure import StructureNetwork
from voxcube.sparse import Conv3d, Grid, Linear, SparseTensor, sent


def spoiled(latent: SparseTensor, most: float, part: Part | None = None) -> SparseTensor:
    """A standardised latent with noise mixed in: for each sample, a share from 0 to `most`."""
    grid, part = latent.grid, part or Part.whole(latent.grid.batch_size)
    s = sent(most * part.uniform(1), grid.device)[grid.batch]
    return latent.with_features((1 - s * s).sqrt() * latent.features + s * part.normal(grid, latent.features.shape[1]))


class StructureVae(StructureNetwork):
    latent_mean: Tensor
    latent_deviation: Tensor

    def __init__(self, level: LevelConfig, attributes: Attributes, dense: bool) -> None:
        super().__init__(level, level.vae, attributes, dense)
        width, latent = level.vae.widths[0], level.vae.latent_channels
        self.posterior_head = self._activated(width, Linear(width, 2 * latent))
        self.lift = Conv3d(latent, width)
        # Denoisers see latents standardised by these, which are measured once the VAE is trained.
        self.register_buffer("latent_mean", torch.zeros(latent))
        self.register_buffer("latent_deviation", torch.ones(latent))

    def posterior(self, level: Level, box: Grid | None = None) -> tuple[SparseTensor, Tensor]:
        """The mean of q(X | G, A), and its log-variance."""
        x = self._descend(level, box)[0]
        mean, log_variance = self.posterior_head(x).features.float().chunk(2, 1)
        # The offset starts training with little noise, so that the decoder has something to learn from.
        return x.with_features(mean), (log_variance - 4).clamp(-20, 10)

    def _lifted(self, latent: SparseTensor) -> SparseTensor:
        return self.decoder[0](self.lift(self._with_halo(latent))).on(latent.grid)

    def losses(
        self, level: Level, hardening: bool = False, part: Part | None = None, latent_grid: Grid | None = None
    ) -> dict[str, Tensor]:
        """The terms of equation 6, already weighted. While `hardening`, only the decoder learns.

        `latent_grid` holds the parents of `level`, and may hold spurious voxels, which must decode to nothing.
        """
        part = part or Part.whole(level.grid.batch_size)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not hardening):
            mean, log_variance = self.posterior(level, latent_grid)
        if hardening:
            sample = self._restored(spoiled(self._standardised(mean), self.config.hardening_noise, part))
        else:
            noise = part.normal(mean.grid, self.config.latent_channels)
            sample = mean.with_features(mean.features + (log_variance / 2).exp() * noise)
        kl = (mean.features**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        terms = self._losses(self._grow(self._lifted(sample), level.grid), level, part)
        return terms | {"kl": part.weighted(self.config.kl_weight * kl, 0)}

    def _standardised(self, latent: SparseTensor) -> SparseTensor:
        return latent.with_features((latent.features - self.latent_mean) / self.latent_deviation)

    def _restored(self, latent: SparseTensor) -> SparseTensor:
        return latent.with_features(latent.features * self.latent_deviation + self.latent_mean)

    def encode(self, level: Level, box: Grid | None = None) -> tuple[SparseTensor, Tensor]:
        """The posterior's mean and deviation, in the standardised units that denoisers work in."""
        mean, log_variance = self.posterior(level, box)
        return self._standardised(mean), (log_variance / 2).exp() / self.latent_deviation

    def decode(self, latent: SparseTensor, leniency: float = 0, required: Grid | None = None) -> Level:
        """The level that a standardised latent describes, by the decoder's own predictions, with any `required`."""
        return self._level(self._grow(self._lifted(self._restored(latent)), None, leniency=leniency, required=required))

    def reconstruct(self, level: Level, box: Grid | None = None) -> Level:
        return self.decode(self.encode(level, box)[0])

    @torch.no_grad()
    def measure_latents(self, levels: Iterable[Level]) -> None:
        """Set the mean and deviation of each channel from the posteriors of `levels`."""
        posteriors = [self.posterior(level) for level in levels]
        means = torch.cat([mean.features for mean, _ in posteriors])
        variances = torch.cat([log_variance.exp() for _, log_variance in posteriors])
        self.latent_mean.copy_(means.mean(0))
        self.latent_deviation.copy_((means.var(0, correction=0) + variances.mean(0)).sqrt().clamp(min=1e-3))
