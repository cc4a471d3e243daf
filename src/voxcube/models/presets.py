"""Ready-made settings, and the choice among them."""

import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from voxcube.errors import InputError, unknown
from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.models.config import (
    DenoiserConfig,
    LevelConfig,
    ModelConfig,
    SamplingConfig,
    TrainingConfig,
    VaeConfig,
)
from voxcube.models.paper import CHUNK_METRES, paper_objaverse, paper_shapenet, paper_waymo
from voxcube.models.settings import overridden

FINE_ATTRIBUTES = ("normal", "surface")


def _model(*levels: LevelConfig) -> ModelConfig:
    return ModelConfig(levels, optional_attributes=("colour", "semantic"))


def tiny() -> ModelConfig:
    """16³ and 32³ with very small networks: for trying a folder or a change in seconds."""
    training = TrainingConfig(steps=10, batch_size=4, variants=4, learning_rate=1e-2)
    sampling = SamplingConfig(steps=8)
    first = LevelConfig(
        16,
        vae=VaeConfig((32, 16, 8), (1, 0, 0), (1, 0, 0), latent_channels=4, training=training),
        denoiser=DenoiserConfig(2, (64,), (0,), 2, embedding=32, shift=2.0, sampling=sampling, training=training),
    )
    second = LevelConfig(
        32,
        FINE_ATTRIBUTES,
        VaeConfig((16, 16), (1, 0), (1, 0), latent_channels=4, training=training),
        DenoiserConfig(1, (16, 16), (1, 1), embedding=32, sampling=sampling, training=training),
    )
    return _model(first, second)


def _first_level(width: int, depth: int, batch_size: int) -> LevelConfig:
    vae = VaeConfig(
        (64, 32, 16),
        (2, 0, 0),
        (3, 1, 0),
        4,
        attribute_weight=0.2,
        hardening_noise=0.5,
        training=TrainingConfig(4000, 1.5, 8, 4e-3),
    )
    denoiser = DenoiserConfig(
        patch=2,
        widths=(width,),
        blocks=(0,),
        transformer_blocks=depth,
        heads=width // 64,
        shift=2.5,
        sampling=SamplingConfig("ddim", steps=24, guidance=2.5, temperature=0.8),
        training=TrainingConfig(8000, 5.0, batch_size, 2e-3, variants=4),
    )
    return LevelConfig(32, vae=vae, denoiser=denoiser)


def _fine_level(resolution: int) -> LevelConfig:
    vae = VaeConfig(
        (64, 48, 32), (2, 0, 0), (2, 1, 0), 8, hardening_noise=0.4, training=TrainingConfig(4000, 1.5, 8, 4e-3, crop=12)
    )
    denoiser = DenoiserConfig(
        widths=(64, 96, 128),
        blocks=(1, 1, 1),
        shift=1.5,
        sampling=SamplingConfig("ddim", steps=8, temperature=0.6, condition_noise=0.2),
        training=TrainingConfig(5000, 2.0, 8, 3e-3, variants=16, crop=20),
    )
    return LevelConfig(resolution, FINE_ATTRIBUTES, vae, denoiser)


def _middle_level() -> LevelConfig:
    """It settles where whole faces lie, so it learns from whole shapes, and mostly at high noise."""
    level = _fine_level(128)
    training = replace(level.denoiser.training, batch_size=4, variants=6, crop=None, share=4.0, learning_rate=2e-3)
    sampling = replace(level.denoiser.sampling, temperature=0.5, condition_noise=0.15, leniency=1.5)
    return replace(level, denoiser=replace(level.denoiser, axial=True, shift=3.0, training=training, sampling=sampling))


def _last_level() -> LevelConfig:
    """The surface before it leaves little to decide, so a few steps do."""
    level = _fine_level(512)
    sampling = replace(level.denoiser.sampling, steps=3, temperature=0.3, leniency=1.5)
    return replace(level, denoiser=replace(level.denoiser, sampling=sampling))


def small() -> ModelConfig:
    """32³ and 128³: for ten minutes to an hour on a laptop."""
    return _model(_first_level(192, 4, 32), _fine_level(128))


def medium() -> ModelConfig:
    """32³, 128³ and 512³: for a few hours on a laptop."""
    return _model(_first_level(256, 6, 64), _middle_level(), _last_level())


def large() -> ModelConfig:
    """32³, 128³ and 512³, twice as wide and with early dilation: for a GPU, or many hours of many cores."""

    def grown(level: LevelConfig) -> LevelConfig:
        vae = replace(
            level.vae,
            widths=tuple(2 * width for width in level.vae.widths),
            encoder_blocks=(2, 1, 0),
            dilate=True,
            training=replace(level.vae.training, steps=30_000, batch_size=32, learning_rate=2e-3),
        )
        training = level.denoiser.training
        denoiser = replace(
            level.denoiser,
            widths=tuple(2 * width for width in level.denoiser.widths),
            embedding=256,
            training=replace(
                training, steps=50_000, batch_size=4 * training.batch_size, learning_rate=1e-3, variants=64
            ),
        )
        return replace(level, vae=vae, denoiser=denoiser)

    return _model(*map(grown, (_first_level(256, 12, 64), _middle_level(), _last_level())))


def city() -> ModelConfig:
    """Streets at 64³, 256³ and 1024³, in chunks of 102.4 m that are 25.6 m high: for a GPU, or a day of a laptop."""

    def training(steps: int, share: float, batch_size: int, crop: int | None = None) -> TrainingConfig:
        return TrainingConfig(steps, share, batch_size, 2e-3, variants=256, crop=crop)

    def fine(resolution: int, widths: tuple[int, ...], shift: float, sampling: SamplingConfig) -> LevelConfig:
        vae = replace(_fine_level(resolution).vae, latent_channels=12, training=training(4000, 1.0, 8, 16))
        sampling = replace(sampling, condition_noise=0.1, leniency=1.5, inherits_classes=True)
        denoiser = DenoiserConfig(1, widths, (1,) * len(widths), shift=shift, scan=32, inpaints=True, sampling=sampling)
        denoiser = replace(denoiser, training=training(20_000, 4.0, 4, 40))
        return LevelConfig(resolution, (*FINE_ATTRIBUTES, "semantic"), vae, denoiser)

    vae = VaeConfig((96, 48, 32), (1, 0, 0), (2, 1, 0), 12, attribute_weight=0.3, kl_weight=5e-4, hardening_noise=0.4)
    layout = DenoiserConfig(1, (96, 256), (1, 0), 7, shift=3.0, scan=64, voxels=True, inpaints=True)
    layout = replace(layout, sampling=SamplingConfig("ddim", 32, temperature=0.9), training=training(40_000, 5.0, 16))
    levels = (
        LevelConfig(64, ("normal", "semantic"), replace(vae, training=training(4000, 1.0, 4)), layout, height=0.25),
        fine(256, (64, 96, 128), 2.5, SamplingConfig("ddim", 12, temperature=0.6)),
        fine(1024, (64, 96), 1.5, SamplingConfig("ddim", 1, temperature=0.3)),
    )
    return ModelConfig(levels, classes=SCENE_CLASSES, metres=CHUNK_METRES)


PRESETS: dict[str, Callable[[], ModelConfig]] = {
    preset.__name__.replace("_", "-"): preset
    for preset in (tiny, small, medium, large, city, paper_shapenet, paper_objaverse, paper_waymo)
}


def load_preset(name: str) -> ModelConfig:
    """A preset by name, or a TOML file of changes to the one that its key `preset` names."""
    if name in PRESETS:
        return PRESETS[name]()
    if Path(name).suffix.lower() != ".toml":
        raise unknown("preset", name, PRESETS)
    try:
        changes = tomllib.loads(Path(name).read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{name}: {error}") from None
    base = str(changes.pop("preset", "medium"))
    if base not in PRESETS:
        raise unknown("preset", base, PRESETS)
    return overridden(PRESETS[base](), [changes], name)
