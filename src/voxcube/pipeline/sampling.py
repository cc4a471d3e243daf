"""One factor of equation 1: draw a level's latent given the coarser level, and decode it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from voxcube.diffusion.samplers import SAMPLERS, guide
from voxcube.geometry.scans import Scan
from voxcube.geometry.sight import sight_of
from voxcube.models.blocks import Tokens
from voxcube.models.config import SamplingConfig
from voxcube.models.denoiser import NO_CATEGORY, Condition, Denoiser, Hints
from voxcube.models.devices import fast_precision
from voxcube.models.layout import gather_layout
from voxcube.models.level import Level
from voxcube.models.scans import Sights
from voxcube.models.vae import StructureVae
from voxcube.sparse import Grid, SparseTensor, frozen_weights, sent


class Wish(NamedTuple):
    """What each sample of a batch should be."""

    categories: Sequence[int]  # each a number, or NO_CATEGORY
    tokens: Tokens | None = None
    pictures: Tensor | None = None  # as in `Hints`
    voxels: int = 0  # at the finest level; 0 for any number

    def of_sample(self, number: int) -> "Wish":
        own = slice(number, number + 1)
        tokens = self.tokens and Tokens(self.tokens.values[own], self.tokens.present[own])
        return Wish(self.categories[own], tokens, None if self.pictures is None else self.pictures[own], self.voxels)


class Source(Protocol):
    """Of one sample's noise; a NumPy generator is one."""

    def standard_normal(self, size: tuple[int, int], dtype: type[np.float32]) -> np.ndarray: ...


class Turning(NamedTuple):
    """Noise that turns from one source's to another's as `blend` goes from 0 to 1, and stays standard normal."""

    near: Source
    far: Source
    blend: float

    def standard_normal(self, size: tuple[int, int], dtype: type[np.float32]) -> np.ndarray:
        near, far = (source.standard_normal(size, dtype) for source in (self.near, self.far))
        return math.cos(self.blend * math.pi / 2) * near + math.sin(self.blend * math.pi / 2) * far


class Given(NamedTuple):
    """What is known of a level before it is drawn."""

    scan: Scan | None = None  # in the unit box
    settled: Tensor | None = None  # as in `Hints`
    sketch: Tensor | None = None  # a latent that stands in for the denoiser until the time `SKETCHED`
    layout: Tensor | None = None  # [B, masks, X, Y] at the level's resolution: 1 present, -1 absent, 0 unknown


NOTHING = Given()
SKETCHED = 0.8


def _stacked(conditions: Sequence[Condition]) -> Condition:
    """One batch, so that guidance and blending take one pass."""
    if len(conditions) == 1:
        return conditions[0]
    grids, features, vectors, noise_levels, tokens = zip(*conditions, strict=True)
    if some := next(filter(None, tokens), None):
        blank = some.blanked(torch.ones_like(some.present[:, 0]))
        some = Tokens.padded([prompt for each in tokens for prompt in (each or blank).unpadded()])
    return Condition(Grid.cat(grids), torch.cat(features), torch.cat(vectors), torch.cat(noise_levels), some)


def _is_described(wish: Wish, denoiser: Denoiser) -> bool:
    return bool(wish.tokens and denoiser.config.takes_text) or (wish.pictures is not None and denoiser.config.image)


def _is_particular(wish: Wish, denoiser: Denoiser) -> bool:
    return _is_described(wish, denoiser) or bool(wish.voxels and denoiser.config.voxels) or max(wish.categories) >= 0


@torch.no_grad()
def sample_latent(
    denoiser: Denoiser,
    coarse: Level,
    wishes: Sequence[Wish],
    generators: Sequence[Source],
    settings: SamplingConfig,
    blend: float = 0.0,
    given: Given = NOTHING,
    progress: Callable[[float], None] | None = None,
) -> SparseTensor:
    """Each sample draws all its noise from its own generator, in the order of its voxels.

    There is one wish, or two, of which the second has the weight `blend`.
    """
    grid, sights = coarse.grid, None
    layout = None if given.layout is None else gather_layout(given.layout, grid, denoiser.level.vae.factor)

    def noise(channels: int = denoiser.level.vae.latent_channels) -> Tensor:
        pairs = zip(generators, grid.counts, strict=True)
        draws = [generator.standard_normal((count, channels), np.float32) for generator, count in pairs]
        return sent(torch.from_numpy(np.concatenate(draws)), grid.device)

    def tempered(time: float) -> Tensor:
        return (settings.opening_temperature if time > opened else settings.temperature) * noise()

    def each(value: float) -> Tensor:
        return torch.full((grid.batch_size,), float(value), device=grid.device)

    def told(wish: Wish) -> Condition:
        voxels = each(wish.voxels) / denoiser.growth if denoiser.config.voxels else None
        hints, categories = Hints(wish.pictures, voxels, sights, given.settled, layout), torch.tensor(wish.categories)
        distrust = each(settings.condition_noise)
        return denoiser.condition(coarse, sent(categories, grid.device), distrust, hiding, wish.tokens, hints)

    def towards(clean: Tensor, x: Tensor, time: float) -> Tensor:
        """The exact v keeps a voxel on its way to this latent, with the noise that each step should have."""
        a, s = map(float, denoiser.schedule(torch.tensor(time, dtype=torch.float64)))
        return (a * x - clean) / s

    def velocity(x: Tensor, time: float) -> Tensor:
        if progress:
            progress(1 - time)
        if given.sketch is not None and time > SKETCHED:
            return towards(given.sketch, x, time)
        condition, onwards = (unguided, 0.0) if time > opened else (guided, settings.self_guidance)
        copies, times = condition.grid.batch_size // grid.batch_size, torch.full_like(condition.noise_level, time)
        v = denoiser(x.repeat(copies, 1), times, condition, onwards).split(len(x))
        wanted = v[0].lerp(v[1], blend) if asked == 2 else v[0]
        wanted = guide(wanted, v[-1], settings.guidance) if copies > asked else wanted
        if given.settled is None:
            return wanted
        return torch.where(given.settled[:, :1] > 0, towards(given.settled[:, 1:], x, time), wanted)

    hiding, asked = noise(denoiser.condition_channels), len(wishes)
    if given.scan and denoiser.config.scan:
        seen = [sight_of(given.scan, ijk.numpy(), denoiser.side) for ijk in grid.ijk.cpu().split(grid.counts)]
        sights = Sights.joined(seen, grid.counts, grid.device)
    opened = 1.0 if any(_is_described(wish, denoiser) for wish in wishes) else 1 - settings.opening
    if settings.guidance != 1 and any(_is_particular(wish, denoiser) for wish in wishes):
        wishes = [*wishes, Wish([NO_CATEGORY] * grid.batch_size)]
    with fast_precision(grid.device), frozen_weights():
        conditions = [told(wish) for wish in wishes]
        unguided, guided = _stacked(conditions[:asked]), _stacked(conditions)
        latent = SAMPLERS[settings.sampler](velocity, tempered, denoiser.schedule, settings.steps)
    return SparseTensor(grid, latent)


@torch.no_grad()
def decoded(vae: StructureVae, latent: SparseTensor, settings: SamplingConfig, scan: Scan | None = None) -> Level:
    """With a voxel at each of the scan's points, as far as the coarser level has room for them."""
    grid, required = latent.grid, None
    if scan:
        ijk = np.floor((scan.points.positions + 0.5) * vae.level.resolution).astype(np.int32)
        required = Grid.cat([Grid.from_ijk(ijk)] * grid.batch_size).to(grid.device)
    with fast_precision(grid.device), frozen_weights():
        return vae.decode(latent, settings.leniency, required)


def sample_level(
    vae: StructureVae,
    denoiser: Denoiser,
    coarse: Level | None,
    wishes: Sequence[Wish],
    generators: Sequence[Source],
    settings: SamplingConfig,
) -> Level:
    coarse = coarse or Level(vae.full_grid(len(generators)))
    return decoded(vae, sample_latent(denoiser, coarse, wishes, generators, settings), settings)
