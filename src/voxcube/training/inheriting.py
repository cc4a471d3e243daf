"""Starting a run from a trained model: `train --from`."""

import logging
from dataclasses import replace

import torch
from torch import Tensor

from voxcube.data.dataset import Dataset
from voxcube.errors import InputError
from voxcube.models.config import LevelConfig, ModelConfig, TrainingConfig
from voxcube.models.denoiser import NO_CATEGORY
from voxcube.models.hierarchy import Hierarchy

log = logging.getLogger(__name__)
CATEGORY_ROWS = "embed_category.weight"
FINE_SHARE = 0.1  # of the first denoiser's time: local detail carries over better than layout does
VAE_SHARE = 0.4
FINE_RATE = 0.25  # of their own learning rate, which in so few steps would only shake them
BATCH_SIZES = 32, 4  # the most at the first level, and at the others
VARIANTS = 32  # a small folder is soon learned by heart without them


def _shortened(training: TrainingConfig, share: float, rate: float, batch_size: int) -> TrainingConfig:
    return replace(
        training,
        frozen=False,
        steps=round(1000 * share),
        epochs=None,
        share=share,
        learning_rate=rate * training.learning_rate,
        batch_size=min(training.batch_size, batch_size),
        fresh=1.0,
        stretch=max(training.stretch, TrainingConfig.stretch),
        variants=VARIANTS if training.variants > 1 else 1,
    )


def for_fine_tuning(config: ModelConfig) -> ModelConfig:
    """A model's own settings, changed so that a short budget goes where it gains most.

    For objects that is the first denoiser. Real streets differ from made ones at every level, and for the VAEs too.
    """

    def tuned(level: LevelConfig) -> LevelConfig:
        first, vae = level is config.levels[0], replace(level.vae.training, frozen=True)
        share, rate = (1.0, 1.0) if first or config.metres else (FINE_SHARE, FINE_RATE)
        training = _shortened(level.denoiser.training, share, rate, BATCH_SIZES[not first])
        vae = _shortened(vae, VAE_SHARE, FINE_RATE, BATCH_SIZES[1]) if config.metres else vae
        sampling = replace(level.denoiser.sampling, opening=0.0)  # a category that is new needs guidance from the start
        return replace(
            level,
            vae=replace(level.vae, training=vae),
            # The encoder of pictures would take most of the time.
            denoiser=replace(level.denoiser, training=training, sampling=sampling, image=False),
            refiner=level.refiner and replace(level.refiner, training=vae),
            painter=level.painter and replace(level.painter, training=replace(level.painter.training, frozen=True)),
        )

    return replace(config, levels=tuple(map(tuned, config.levels)))


def without_unused(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Shapes with no captions have no need of a text encoder, or of its download."""
    if any(entry.caption for entry in dataset.split("train")) or not any(x.denoiser.sentence for x in config.levels):
        return config
    log.info("No shape has a caption, so the new model will take categories and no prompts")
    return replace(
        config, levels=tuple(replace(x, denoiser=replace(x.denoiser, sentence=False)) for x in config.levels)
    )


def _rows_by_name(rows: Tensor, old: tuple[str, ...], new: tuple[str, ...]) -> Tensor:
    """A new category starts as no category."""
    return rows[[*(old.index(name) if name in old else NO_CATEGORY for name in new), NO_CATEGORY]]


def _copy_overlap(own: Tensor, given: Tensor) -> None:
    """New attributes and latent channels come last, so the channels that both have keep their meaning."""
    if own.shape[2:] == given.shape[2:] and own.ndim == given.ndim:
        overlap = tuple(slice(min(sizes)) for sizes in zip(own.shape, given.shape, strict=True))
        own[overlap] = given[overlap]


@torch.no_grad()
def inherit(model: Hierarchy, source: Hierarchy) -> None:
    """Copy as much of each tensor as fits, level by level. A level past the source's last starts from that one."""
    for index, level in enumerate(model.levels):
        earlier = dict(source.levels[min(index, len(source.levels) - 1)].named_children())
        for kind, network in level.named_children():
            own, given = network.state_dict(), earlier[kind].state_dict() if kind in earlier else {}
            if CATEGORY_ROWS in given:
                names = source.config.categories, model.config.categories
                given[CATEGORY_ROWS] = _rows_by_name(given[CATEGORY_ROWS], *names)
            for key in own.keys() & given.keys():
                _copy_overlap(own[key], given[key])
            fitting = [key for key, value in given.items() if key in own and own[key].shape == value.shape]
            name = f"{kind}-{level.config.resolution}"
            if len(fitting) < len(own) and getattr(level.config, kind).training.frozen:
                raise InputError(f"{name}: is frozen, but its sizes differ from those of the model that it starts from")
            if len(fitting) < len(own):
                log.info("%s: %d of its %d tensors are new, or of a new size", name, len(own) - len(fitting), len(own))
