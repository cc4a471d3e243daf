"""The losses of the VAEs, the denoisers and the painter, on batches from GPU-resident pools."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from jobs import ASSET_DIRECTORY, Example, Job
from pools import MAX_EXAMPLES, PackedTree, RaggedRing, build_grid
from procedural import GENERATORS
from torch import Tensor, nn
from torch.nn import functional

from voxcube.diffusion.schedule import add_noise
from voxcube.geometry.sight import PLACES
from voxcube.models.blocks import Tokens
from voxcube.models.denoiser import NO_CATEGORY, Hints
from voxcube.models.hierarchy import LevelNetworks
from voxcube.models.images import ImageEncoder
from voxcube.models.layout import sample_layout_condition
from voxcube.models.level import Level, grid_iou
from voxcube.models.painter import Painter
from voxcube.models.part import Part
from voxcube.models.scans import Sights
from voxcube.models.text import TextEncoder
from voxcube.sparse import Grid, sent
from voxcube.training.denoising import CORRUPTED_NOISE_SCALE, _outside_a_box

POOL_BYTES = 3e9
CHANNEL_COUNTS = {"normal": 3, "surface": 6, "semantic": 1, "colour": 3}
# Shares of the examples. A category alone should mostly give the clean, procedural style.
PROMPT_ONLY_PROBABILITY, CATEGORY_ONLY_PROBABILITY, ARTIST_CATEGORY_ONLY_PROBABILITY = 0.6, 0.3, 0.06
VOXEL_COUNT_PROBABILITY = 0.6
OBJECT_INPAINTING_PROBABILITY, SCENE_INPAINTING_PROBABILITY = 0.1, 0.3
SENTENCE_NOISE = 0.6  # the largest norm of the noise on a unit sentence embedding
CLASS_LOSS_WEIGHTS = {"vehicle": 3.0, "vegetation": 0.5}  # foliage is mostly irreducible noise


def split_attributes(rows: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
    return dict(zip(names, rows.float().split([CHANNEL_COUNTS[name] for name in names], 1), strict=True))


class Objective:
    network: nn.Module

    def __init__(self, job: Job, networks: LevelNetworks, device: torch.device) -> None:
        self.job, self.device, self.vae = job, device, networks.vae.to(device)
        self.network = getattr(networks, job.kind).to(device)
        self.rng, self.pool = np.random.default_rng(), RaggedRing(POOL_BYTES)
        self.latent_trees: list[PackedTree] = []  # none at the first level, whose latent is dense

    def upload(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return sent(torch.from_numpy(np.concatenate(arrays)), self.device)

    def sample_indices(self, batch_size: int) -> np.ndarray:
        return self.rng.integers(self.pool.find_oldest(), self.pool.example_count, batch_size)

    def build_latent_grid(self, indices: np.ndarray) -> Grid:
        if not self.latent_trees:
            return self.vae.full_grid(len(indices))
        return build_grid([self.latent_trees[index] for index in indices], self.device)


class VaeObjective(Objective):
    is_encoder_frozen = False

    def __init__(self, job: Job, networks: LevelNetworks, device: torch.device) -> None:
        super().__init__(job, networks, device)
        self.trees: list[PackedTree] = []

    def add_examples(self, examples: list[Example]) -> None:
        self.trees += [example["fine"][:2] for example in examples]
        self.latent_trees += [example["coarse"][:2] for example in examples if "coarse" in example]
        rows = [example["fine"][2] for example in examples]
        self.pool.append(self.upload(rows), list(map(len, rows)))

    def gather_level(self, indices: np.ndarray) -> Level:
        grid = build_grid([self.trees[index] for index in indices], self.device)
        return Level(grid, split_attributes(self.pool.gather(indices), self.job.level.attributes))

    def compute_loss(self, batch_size: int) -> Tensor:
        indices = self.sample_indices(batch_size)
        level, latent_grid = self.gather_level(indices), self.build_latent_grid(indices)
        return sum(self.vae.losses(level, self.is_encoder_frozen, latent_grid=latent_grid).values())

    def measure_latents(self) -> None:
        self.vae.measure_latents(self.gather_level(self.sample_indices(64)) for _ in range(8))

    def measure_iou(self) -> float:
        indices = self.sample_indices(8)
        level = self.gather_level(indices)
        return float(grid_iou(level.grid, self.vae.reconstruct(level, self.build_latent_grid(indices)).grid).mean())


class DenoiserObjective(Objective):
    def __init__(self, job: Job, networks: LevelNetworks, device: torch.device) -> None:
        super().__init__(job, networks, device)
        self.settings, config = self.network.config, job.config
        self.categories = np.zeros(MAX_EXAMPLES, int)
        # For each example: its voxel count, its probability of a category without a prompt, its noise level's scale.
        self.scalars = np.zeros((MAX_EXAMPLES, 3), np.float32)
        self.image_owners: list[int] = []
        self.sentences, self.images, self.layouts = (RaggedRing(POOL_BYTES * fraction) for fraction in (0.5, 1.2, 0.7))
        self.scan_masks, self.scan_points = RaggedRing(POOL_BYTES / 2), RaggedRing(POOL_BYTES)
        self.class_weights = torch.tensor([CLASS_LOSS_WEIGHTS.get(name, 1.0) for name in config.classes]).to(device)
        if self.settings.sentence:
            self.text_encoder = TextEncoder(replace(config.text, encoder=str(ASSET_DIRECTORY / "text")), device)
        if self.settings.image:
            self.image_encoder = ImageEncoder(replace(config.image, encoder=str(ASSET_DIRECTORY / "image")), device)

    def encode_rows(self, examples: list[Example]) -> tuple[Tensor, list[int]]:
        """Return each latent voxel's latent and condition attributes, and each example's row count."""
        grid = build_grid([example["fine"] for example in examples], self.device)
        rows = self.upload([example["fine"][2] for example in examples])
        level = Level(grid, split_attributes(rows, self.job.level.attributes))
        if not self.job.level_index:
            latent = self.vae.encode(level)[0]
            return latent.features.half(), [len(latent.grid) // len(examples)] * len(examples)
        trees, coarse_rows = [item["coarse"][:2] for item in examples], [item["coarse"][2] for item in examples]
        self.latent_trees += trees
        latent = self.vae.encode(level, build_grid(trees, self.device))[0]
        return torch.cat([latent.features.half(), self.upload(coarse_rows)], 1), list(map(len, coarse_rows))

    def add_labels(self, index: int, example: Example) -> None:
        category = example.get("category")
        self.categories[index] = self.job.config.categories.index(category) if category else NO_CATEGORY
        is_rare_style = example.get("is_artist") and category in GENERATORS
        self.scalars[index] = (
            len(example["fine"][2]),
            ARTIST_CATEGORY_ONLY_PROBABILITY if is_rare_style else CATEGORY_ONLY_PROBABILITY,
            CORRUPTED_NOISE_SCALE if example.get("is_corrupted") else 1,
        )

    def add_examples(self, examples: list[Example]) -> None:
        indexed = list(enumerate(examples, self.pool.example_count))
        self.pool.append(*self.encode_rows(examples))
        for index, example in indexed:
            self.add_labels(index, example)
        if self.settings.sentence:
            captions, inverse = np.unique([example["captions"] for example in examples], return_inverse=True)
            sentences = self.text_encoder(captions.tolist()).sentences().half()[self.upload([inverse.ravel()])]
            self.sentences.append(sentences.unflatten(0, (len(examples), -1)), [1] * len(examples))
        if views := {index: example["view"] for index, example in indexed if "view" in example}:
            self.images.append(self.image_encoder(list(views.values())).bfloat16(), [1] * len(views))
            self.image_owners += views
        if self.settings.scan:
            no_scan = np.zeros((0, 16), np.uint8), np.zeros(0, np.int64)
            masks, points = zip(*(example.get("scan", no_scan) for example in examples), strict=True)
            self.scan_masks.append(self.upload(masks), list(map(len, masks)))
            self.scan_points.append(self.upload(points).int(), list(map(len, points)))
        if self.settings.layout:
            self.layouts.append(self.upload([example["layout"][None] for example in examples]), [1] * len(examples))

    def sample_indices(self, batch_size: int) -> np.ndarray:
        rings = self.pool, self.sentences, self.layouts, self.scan_masks, self.scan_points
        return self.rng.integers(max(ring.find_oldest() for ring in rings), self.pool.example_count, batch_size)

    def sample_images(self, batch_size: int) -> tuple[np.ndarray, Tensor]:
        """Return examples that have an image, and the images' tokens."""
        oldest = max(self.images.find_oldest(), np.searchsorted(self.image_owners, self.pool.find_oldest()))
        image_indices = self.rng.integers(oldest, self.images.example_count, batch_size)
        return np.array([self.image_owners[item] for item in image_indices]), self.images.gather(image_indices).float()

    def sample_sentences(self, indices: np.ndarray) -> Tokens:
        """One caption of each example as a single token, with noise that stands for unseen wording."""
        captions = self.sentences.gather(indices)
        sentences = captions[:, self.rng.integers(captions.shape[1]), None].float()  # [B, 1, width]
        deviations = torch.rand_like(sentences[..., :1]) * SENTENCE_NOISE / sentences.shape[2] ** 0.5
        present = torch.ones_like(sentences[..., 0], dtype=torch.bool)
        return Tokens(sentences + deviations * torch.randn_like(sentences), present)

    def gather_scans(self, indices: np.ndarray, grid: Grid) -> Sights:
        has_scan, masks = self.upload([self.scan_masks.get_counts(indices) > 0]), self.scan_masks.gather(indices)
        all_masks = masks.new_zeros(len(grid), masks.shape[1]).masked_scatter_(has_scan[grid.batch, None], masks)
        point_counts = self.scan_points.get_counts(indices)
        starts = grid.starts[:-1].repeat_interleave(self.upload([point_counts]), output_size=int(point_counts.sum()))
        return Sights(all_masks, self.scan_points.gather(indices) + starts * PLACES**3, has_scan)

    def sample_layouts(self, indices: np.ndarray, grid: Grid) -> Tensor:
        masks = self.layouts.gather(indices)
        return sample_layout_condition(masks, grid, self.job.level.vae.factor, Part.whole(len(indices)))

    def sample_known_latents(self, clean: Tensor, grid: Grid) -> Tensor:
        fraction = SCENE_INPAINTING_PROBABILITY if self.job.config.metres else OBJECT_INPAINTING_PROBABILITY
        is_known = _outside_a_box(grid, self.job.training.crop or self.network.side, Part.whole(grid.batch_size))
        is_known &= (torch.rand(grid.batch_size, device=self.device) < fraction)[grid.batch]
        return functional.pad(clean, (1, 0), value=1.0) * is_known[:, None]

    def compute_loss(self, batch_size: int) -> Tensor:
        """Equation 7."""
        denoiser, settings = self.network, self.settings
        indices, images = self.sample_indices(batch_size), None
        if self.image_owners and self.rng.random() < settings.image_share:
            indices, images = self.sample_images(batch_size)
        grid, rows = self.build_latent_grid(indices), self.pool.gather(indices).float()
        channel_count, names = denoiser.level.vae.latent_channels, list(denoiser.coarse_attributes)
        clean = rows[:, :channel_count]
        coarse = Level(grid, split_attributes(rows[:, channel_count:], names) if names else {})
        voxel_counts, category_only_probabilities, noise_scales = self.upload([self.scalars[indices]]).T
        time, dropout_uniform, noise_uniform, prompt_uniform, count_uniform = torch.rand(
            5, batch_size, device=self.device
        )
        time = ((torch.arange(batch_size, device=self.device) + time) / batch_size).clamp(min=1e-3)  # stratified

        tokens, is_dropped = None, (dropout_uniform < settings.condition_dropout) | (images is not None)
        if settings.sentence and images is None:
            tokens = self.sample_sentences(indices).blanked(
                is_dropped | (prompt_uniform > 1 - category_only_probabilities)
            )
            is_dropped = is_dropped | (
                prompt_uniform < PROMPT_ONLY_PROBABILITY + CATEGORY_ONLY_PROBABILITY - category_only_probabilities
            )
        categories = self.upload([self.categories[indices]]).masked_fill(is_dropped, NO_CATEGORY)
        hints = Hints(
            pictures=images,
            voxels=voxel_counts * (count_uniform < VOXEL_COUNT_PROBABILITY),
            sights=self.gather_scans(indices, grid) if settings.scan else None,
            settled=self.sample_known_latents(clean, grid) if settings.inpaints else None,
            layout=self.sample_layouts(indices, grid) if settings.layout else None,
        )
        noise_levels = (noise_uniform / (1 - settings.attribute_dropout)).clamp(max=1) ** 2 * noise_scales
        attribute_noise = torch.randn(len(grid), denoiser.condition_channels, device=self.device)
        condition = denoiser.condition(coarse, categories, noise_levels, attribute_noise, tokens, hints)

        alpha, sigma = (factor[grid.batch, None] for factor in denoiser.schedule(time))
        noisy, v = add_noise(clean, torch.randn_like(clean), alpha, sigma)
        errors = denoiser.compute_errors(noisy, time, condition, v)
        if hints.settled is not None:
            errors = errors * (1 - hints.settled[:, :1])
        if "semantic" in names:
            errors = errors * self.class_weights[coarse.attributes["semantic"].long()]
        return errors.mean()


class PainterObjective(DenoiserObjective):
    def encode_rows(self, examples: list[Example]) -> tuple[Tensor, list[int]]:
        self.latent_trees += [example["fine"][:2] for example in examples]
        parts = [example["fine"][2] for example in examples]
        rows = self.upload(parts)
        return torch.cat([Painter.latent(rows[:, -3:]), rows[:, :-3]], 1), list(map(len, parts))


OBJECTIVES = {"vae": VaeObjective, "denoiser": DenoiserObjective, "painter": PainterObjective}
