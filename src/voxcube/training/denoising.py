"""Training a denoiser on the latents of its level's finished VAE, and a painter on colours."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxcube.data.dataset import Dataset, Entry
from voxcube.data.examples import Example, Examples, Pick, compact, voxels_bytes
from voxcube.diffusion.schedule import add_noise
from voxcube.geometry.layout import rasterize_layout
from voxcube.geometry.sight import Sight
from voxcube.geometry.voxels import Voxels
from voxcube.models.config import SamplingConfig
from voxcube.models.denoiser import NO_CATEGORY, Condition, Denoiser, Hints
from voxcube.models.guess import EarlyGuess
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.images import ImageEncoder
from voxcube.models.layout import sample_layout_condition
from voxcube.models.level import Level
from voxcube.models.painter import Painter
from voxcube.models.part import Part
from voxcube.models.scans import Sights
from voxcube.pipeline.sampling import Wish, sample_latent, sample_level
from voxcube.sparse import Grid, SparseTensor, sent
from voxcube.training.ema import update_average
from voxcube.training.prompts import Prompts
from voxcube.training.task import PICTURED_SHAPES, VALIDATION_SHAPES, Resources, Task

PROMPT_ALONE, CATEGORY_ALONE = 0.45, 0.35  # shares of the examples, where there is text; the rest have both
WITH_SCAN, WITH_COUNT, WITH_SETTLED = 0.55, 0.6, 0.35  # shares of the examples, where the denoiser takes the hint
OPEN_SIDES = (0.55, 0.55, 0.75)  # how often the box that is not settled has no end, along each axis
COUNTED_SHAPES = 12
CORRUPTED_NOISE_SCALE = 0.5  # bare voxels, which have a noise level of 1, are a user's and are never corrupted
GUESSED_SHAPES = 128, 32  # that an early guess is fitted to, at the first level and at the others, which have more rows


class Latent(NamedTuple):
    voxels: Voxels  # with the posterior, and the attributes that the denoiser is told
    size: int  # the number of the level's own voxels
    sight: Sight | None = None
    picture: Tensor | None = None
    layout: np.ndarray | None = None  # [masks, X, Y] bool
    is_corrupted: bool = False


class Question(NamedTuple):
    noisy: Tensor
    time: Tensor
    condition: Condition
    v: Tensor  # the answer
    settled: Tensor | None  # as in `Hints`


def _outside_a_box(grid: Grid, side: int, part: Part) -> Tensor:
    """[N] bool: for each sample, the voxels outside a random box. That is an edit's surroundings, or a chunk's rim."""
    chance = sent(part.uniform(5, 3), grid.device)
    anchors = (grid.starts[:-1] + (chance[:, 0, 0] * grid.starts.diff()).long()).clamp(max=len(grid) - 1)
    endless = chance[:, 1:3] < sent(torch.tensor(OPEN_SIDES), grid.device)
    reach = (0.75 * side * chance[:, 3:]).masked_fill(endless, torch.inf)[grid.batch]
    offsets = grid.ijk - grid.ijk[anchors][grid.batch]
    return ((offsets < -reach[:, 0]) | (offsets > reach[:, 1])).any(1)


class DenoiserTask(Task[Latent]):
    kind = "denoiser"
    network: Denoiser

    def __init__(self, model: Hierarchy, index: int, dataset: Dataset, seed: int, resources: Resources) -> None:
        super().__init__(model, index, dataset, seed, resources)
        self.average: Denoiser = getattr(model.levels[index], self.kind)  # the model keeps the average
        self.network = copy.deepcopy(self.average)
        self.average.requires_grad_(False)  # so that ranks exchange no gradients for it

    @cached_property
    def _prompts(self) -> Prompts | None:
        return Prompts(self.model_config.text, self.device, self.exact) if self.network.config.takes_text else None

    @cached_property
    def _image_encoder(self) -> ImageEncoder:
        return ImageEncoder(self.model_config.image, self.device)

    def _latents(self, examples: list[Example]) -> list[Voxels]:
        latent_grid = None
        if self.index and self.level.vae.parent_corruption:
            latent_grid = Level.from_voxels([example.levels[0].keeping(()) for example in examples], self.device).grid
        level = Level.from_voxels([example.levels[-1] for example in examples], self.device)
        mean, deviation = self.vae.encode(level, latent_grid)
        spread = {"deviation": deviation} if self.network.config.posterior_noise else {}
        latents = Level(mean.grid, {"mean": mean.features, **spread}).to_voxels(1)
        told = (example.levels[0].attributes if self.index else {} for example in examples)
        return [replace(v, attributes=v.attributes | more) for v, more in zip(latents, told, strict=True)]

    def _rasterize_layout(self, voxels: Voxels) -> np.ndarray | None:
        class_groups = self.network.config.layout
        return rasterize_layout(voxels, class_groups, self.level.resolution) if class_groups else None

    @torch.no_grad()
    def prepared(self, examples: list[Example]) -> list[Latent]:
        views = [example.view for example in examples if example.view is not None]
        pictures = iter(self._image_encoder(views).bfloat16() if views else ())
        return [
            Latent(
                compact(v, list(v.attributes)),
                len(example.levels[-1]),
                example.sight,
                next(pictures, None),
                self._rasterize_layout(example.levels[-1]),
                example.is_corrupted,
            )
            for v, example in zip(self._latents(examples), examples, strict=True)
        ]

    def size_of(self, item: Latent) -> int:
        arrays = [*(item.sight or ()), *(array for array in (item.picture, item.layout) if array is not None)]
        return voxels_bytes(item.voxels) + sum(array.nbytes for array in arrays)

    def voxels_in(self, item: Latent) -> int:
        return item.size

    def rows_of(self, item: Latent) -> list[int]:
        return [len(item.voxels)]

    def _level(self, latents: list[Latent]) -> Level:
        voxels = [latent.voxels for latent in latents]
        if self.index or not self.needs_vae:
            return Level.from_voxels(voxels, self.device)
        return Level.on(self.vae.full_grid(len(voxels)), voxels)

    def _hints(self, latents: list[Latent], grid: Grid, clean: Tensor, part: Part) -> Hints:
        """Each for a random share of the samples; pictures for whole steps, so that the others save their cost."""
        config, hints = self.network.config, Hints()
        scanned, counted, settling = part.uniform(3).T
        if config.image and part.random.random() < config.image_share:
            pictures = torch.stack([latent.picture for latent in latents if latent.picture is not None]).float()
            hints = hints._replace(pictures=pictures)
        if config.scan:
            sights = [
                x.sight if chance < WITH_SCAN else None for x, chance in zip(latents, scanned.tolist(), strict=True)
            ]
            hints = hints._replace(sights=Sights.joined(sights, grid.counts, self.device))
        if config.voxels:
            counts = torch.tensor([float(latent.size) for latent in latents]) * (counted < WITH_COUNT)
            hints = hints._replace(voxels=sent(counts, self.device))
        if config.layout:
            masks = sent(torch.from_numpy(np.array([latent.layout for latent in latents])), self.device)
            hints = hints._replace(layout=sample_layout_condition(masks, grid, self.level.vae.factor, part))
        if config.inpaints:
            settled = _outside_a_box(grid, (self.index and self.settings.crop) or self.network.side, part)
            settled &= sent(settling < WITH_SETTLED, self.device)[grid.batch]
            hints = hints._replace(settled=torch.nn.functional.pad(clean, (1, 0), value=1.0) * settled[:, None])
        return hints

    def _question(
        self, network: Denoiser, examples: Examples, picks: list[Pick], latents: list[Latent], part: Part
    ) -> Question:
        level, config = self._level(latents), network.config
        clean, rows = level.attributes["mean"], level.grid.batch
        widths = [clean.shape[1], network.condition_channels]
        noise, hiding = part.normal(level.grid, sum(widths)).split(widths, 1)
        if config.posterior_noise:
            clean = clean + config.posterior_noise * level.attributes["deviation"] * part.normal(level.grid, widths[0])
        time, dropping, noise_level, choice = sent(torch.stack([part.stratified(), *part.uniform(3).T]), self.device)
        hints = self._hints(latents, level.grid, clean, part)
        dropped = (dropping < config.condition_dropout) | (hints.pictures is not None)
        category = sent(torch.from_numpy(examples.categories[[shape for shape, _ in picks]]), self.device)
        if tokens := self._prompts and self._prompts.drawn([examples.entries[shape] for shape, _ in picks], part):
            tokens = tokens.blanked(dropped | (choice > 1 - CATEGORY_ALONE) & (category != NO_CATEGORY))
            dropped = dropped | (choice < PROMPT_ALONE)
        noise_level = (noise_level / (1 - config.attribute_dropout)).clamp(max=1) ** 2  # mostly low, as in sampling
        scales = [CORRUPTED_NOISE_SCALE if latent.is_corrupted else 1.0 for latent in latents]
        noise_level = noise_level * sent(torch.tensor(scales), self.device)
        category = category.masked_fill(dropped, NO_CATEGORY)
        condition = network.condition(level, category, noise_level, hiding, tokens or None, hints)
        a, s = (factor[rows, None] for factor in network.schedule(time))
        noisy, v = add_noise(clean, noise, a, s)
        return Question(noisy, time, condition, v, hints.settled)

    def _loss(
        self, network: Denoiser, examples: Examples, picks: list[Pick], latents: list[Latent], part: Part
    ) -> Tensor:
        """Equation 7."""
        noisy, time, condition, v, settled = self._question(network, examples, picks, latents, part)
        errors = network.compute_errors(noisy, time, condition, v)
        return (errors if settled is None else errors * (1 - settled[:, :1])).mean()

    def losses(self, picks: list[Pick], items: list[Latent], part: Part) -> dict[str, Tensor]:
        return {"v": part.weighted(self._loss(self.network, self.examples, picks, items, part), 0)}

    def after_step(self) -> None:
        update_average(self.average, self.network, self.network.config.ema_decay, self.budget.steps_done)
        super().after_step()

    @torch.no_grad()
    def _fit_early_guess(self, guess: EarlyGuess) -> None:
        random, found, count = np.random.default_rng(self.seed), [], GUESSED_SHAPES[bool(self.index)]
        if (drawn := self.budget.steps_done * self.settings.batch_size) < count:
            return  # the network has hardly moved, and fitting would outlast its training
        for picks in self.in_micro_batches(self.examples.pick(random, count, drawn), self.settings.batch_size):
            part = Part(random, len(picks), np.arange(len(picks)))
            noisy, time, condition, *_ = self._question(self.average, self.examples, picks, self._cached(picks), part)
            v, early = self.average.predict(noisy, time, condition)
            found.append((early, time, SparseTensor(condition.grid, v)))
        earlies, times, answers = zip(*found, strict=True)
        guess.fit(SparseTensor.cat(earlies), torch.cat(times), SparseTensor.cat(answers))

    def finish(self) -> None:
        entries, last = self.examples.entries, len(self.model_config.levels) - 1
        if self.average.early_guess:
            self._fit_early_guess(self.average.early_guess)
        if self._prompts:
            self.average.landmarks.copy_(self._prompts.landmarks(entries))
        if self.network.config.voxels:
            chosen = entries[:: -(-len(entries) // COUNTED_SHAPES)]
            levels = (Examples(self.dataset, chosen, self.model_config, index, "vae") for index in (self.index, last))
            own, finest = (sum(len(each((n, 0), True).levels[0]) for n in range(len(chosen))) for each in levels)
            self.average.growth.fill_(finest / own)

    def validation_figures(self) -> dict[str, float]:
        groups = self.in_micro_batches(self.spread(VALIDATION_SHAPES), VALIDATION_SHAPES)
        losses = [
            self._loss(self.average, self.held_out, picks, latents, Part.whole(len(picks)))
            for picks, latents in ((picks, self.prepared(list(map(self.held_out, picks)))) for picks in groups)
        ]
        return {"loss": float(torch.stack(losses).mean())}

    @property
    def _sampling(self) -> SamplingConfig:
        return replace(self.network.config.sampling, self_guidance=0)  # the early guess is fitted last

    def _sampled(self, coarse: Level | None, wish: Wish, generators: list[np.random.Generator]) -> Level:
        return sample_level(self.vae, self.average, coarse, [wish], generators, self._sampling)

    def _samples(self, picks: list[Pick]) -> list[Voxels]:
        coarse, entries = None, [self.held_out.entries[shape] for shape, _ in picks]
        if self.index or not self.needs_vae:
            true = [self.held_out(pick, self.pictures_whole).levels[0] for pick in picks]
            coarse = Level.from_voxels(true, self.device)
        categories = [int(self.held_out.categories[shape]) for shape, _ in picks]
        wish = Wish(categories, self._prompts.drawn(entries, Part.whole(len(entries))) if self._prompts else None)
        level = self._sampled(coarse, wish, [np.random.default_rng(shape) for shape, _ in picks])
        return level.to_voxels(self.level.resolution, self.model_config.classes)

    def showcase(self) -> list[Voxels]:
        groups = self.in_micro_batches(self.spread(PICTURED_SHAPES), PICTURED_SHAPES)
        return [voxels for picks in groups for voxels in self._samples(picks)]


class PainterTask(DenoiserTask):
    kind = "painter"
    needs_vae = False

    def learns_from(self, entry: Entry) -> bool:
        return "colour" in entry.attributes

    @torch.no_grad()
    def finish(self) -> None:
        """A category that it has seen no colour for is painted as no category."""
        super().finish()
        rows = self.average.embed_category.weight
        rows[np.setdiff1d(range(len(rows) - 1), self.examples.categories).tolist()] = rows[NO_CATEGORY].clone()

    def _latents(self, examples: list[Example]) -> list[Voxels]:
        def latent(voxels: Voxels) -> Voxels:
            told = {name: voxels.attributes[name] for name in self.level.attributes}
            colour = Painter.latent(torch.from_numpy(voxels.attributes["colour"]).float()).numpy()
            return replace(voxels, attributes=told | {"mean": colour, "deviation": colour[:, :1] * 0})

        return [latent(example.levels[0]) for example in examples]

    def _sampled(self, coarse: Level | None, wish: Wish, generators: list[np.random.Generator]) -> Level:
        assert coarse and isinstance(self.average, Painter)
        latent = sample_latent(self.average, coarse, [wish], generators, self._sampling)
        return Level(coarse.grid, coarse.attributes | {"colour": self.average.decode_colors(latent)})
