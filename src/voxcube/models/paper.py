"""The presets of the paper's Tables 4 and 5. docs/paper.md lists where they depart from the tables, and why."""

from dataclasses import replace

from voxcube.models.config import (
    ATTRIBUTES,
    DenoiserConfig,
    LevelConfig,
    ModelConfig,
    RefinerConfig,
    SamplingConfig,
    TextConfig,
    TrainingConfig,
    VaeConfig,
)

ADAM = TrainingConfig(optimiser="adam", weight_decay=0.0, variants=1, micro_batch=2, checkpointing=True)
TABLE = ATTRIBUTES | {
    "normal": replace(ATTRIBUTES["normal"], weight=15.0),
    "surface": replace(ATTRIBUTES["surface"], weight=4.0),
}
WAYMO_CLASSES = 23
CHUNK_METRES = 102.4


def _vae(base: int, stages: int, latent: int, batch_size: int, epochs: int, kl_weight: float) -> VaeConfig:
    return VaeConfig(
        widths=tuple(base << stage for stage in reversed(range(stages))),
        encoder_blocks=(1,) * stages,
        decoder_blocks=(2,) * stages,
        latent_channels=latent,
        pooling="max",
        dilate=True,
        groups=8,
        position_octaves=5,
        surface="kernel",
        attribute_weight=1.0,
        kl_weight=kl_weight,
        training=replace(ADAM, batch_size=batch_size, epochs=epochs, learning_rate=1e-4, decay="stepped"),
    )


def _unet(
    base: int, multiples: tuple[int, ...], strides: tuple[int, ...], batch_size: int, steps: int
) -> DenoiserConfig:
    return DenoiserConfig(
        widths=tuple(base * multiple for multiple in multiples),
        blocks=(2,) * len(multiples),
        skips="concatenate",
        attention_strides=strides,
        heads=8,
        embedding=4 * base,
        groups=32,
        schedule="linear",
        posterior_noise=1.0,
        ema_decay=0.9999,
        sampling=SamplingConfig("ddim", steps=100, condition_noise=0.1),
        training=replace(ADAM, steps=steps, batch_size=batch_size, learning_rate=5e-5, decay="none"),
    )


def _model(coarse: LevelConfig, fine: LevelConfig, semantic: bool = False) -> ModelConfig:
    attributes = ("normal", "semantic") if semantic else ("normal",)
    refiner = RefinerConfig(training=replace(coarse.vae.training, epochs=10))
    first = replace(coarse, attributes=attributes, refiner=refiner)
    return ModelConfig((first, replace(fine, attributes=(*attributes, "surface"))), attributes=TABLE)


def paper_shapenet() -> ModelConfig:
    """128³ and 512³. The steps are those for chairs."""
    unet = replace(_unet(192, (1, 2, 4, 4), (1, 2, 4), 256, 35_000), dropout=0.1)
    coarse = LevelConfig(128, vae=_vae(64, 4, 16, 16, 100, 0.0015), denoiser=unet)
    fine = LevelConfig(512, vae=_vae(32, 3, 8, 32, 100, 0.05), denoiser=_unet(64, (1, 2, 2, 4), (4, 8), 256, 15_000))
    return _model(coarse, fine)


def paper_objaverse() -> ModelConfig:
    """128³ and 512³, from text."""
    unet = replace(_unet(256, (1, 2, 4, 4), (1, 2, 4, 8), 512, 95_000), text=True)
    unet = replace(unet, sampling=replace(unet.sampling, guidance=5.0))
    coarse = LevelConfig(128, vae=_vae(128, 4, 8, 32, 25, 0.0015), denoiser=unet)
    unet = replace(_unet(64, (1, 2, 2, 4), (4, 8), 128, 80_000), text=True)
    fine = LevelConfig(512, vae=_vae(64, 3, 8, 32, 10, 0.015), denoiser=unet)
    return replace(_model(coarse, fine), text=TextConfig("laion/CLIP-ViT-H-14-laion2B-s32B-b79K", 1024))


def paper_waymo() -> ModelConfig:
    """256³ and 1024³, with classes; from nothing, a voxel count or a scan."""
    unet = replace(_unet(192, (1, 2, 4, 4), (2, 4, 8), 512, 40_000), scan=32, voxels=True)
    coarse = LevelConfig(256, vae=_vae(64, 4, 8, 32, 50, 0.0015), denoiser=unet)
    unet = replace(_unet(64, (1, 2, 4, 4), (8,), 256, 20_000), scan=32)
    fine = LevelConfig(1024, vae=_vae(32, 3, 8, 32, 50, 0.015), denoiser=unet)
    semantic = replace(TABLE["semantic"], channels=WAYMO_CLASSES)
    model = _model(coarse, fine, semantic=True)
    return replace(model, attributes=TABLE | {"semantic": semantic}, metres=CHUNK_METRES)
