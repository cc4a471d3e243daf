"""Every setting of a model and of its training."""

import dataclasses
import math
from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
)

AttributeName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(gt=0, le=10**9)]
Metres = Annotated[float, Field(ge=0.01, le=1e5)]
Width = Annotated[int, Field(gt=0, le=8192)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1)]
RESERVED = {"ijk", "voxel_size", "origin", "classes", "version", "structure", "kl", "loss"}  # in .npz files and logs
Depths = tuple[Annotated[int, Field(ge=0, le=64)], ...]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


class _Strict:
    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclasses.dataclass(frozen=True)
class TrainingConfig(_Strict):
    steps: Count = 4000  # when no budget is given
    share: Annotated[float, Field(gt=0, le=1e9)] = 1.0  # of a budget in minutes, beside the other networks' shares
    batch_size: Annotated[int, Field(gt=0, le=65536)] = 16
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.02
    variants: Count = 64  # mirrored, stretched or cropped versions of each shape
    crop: Width | None = None  # the side of an example in latent voxels; never at the first level
    epochs: Annotated[float, Field(gt=0, le=1e9)] | None = None  # passes over the training shapes, in place of `steps`
    micro_batch: Count | None = None  # the most examples in memory at once; gradients accumulate
    checkpointing: bool = False  # saves memory by running each block again in the backward pass
    optimiser: Literal["muon", "adam"] = "muon"  # the paper's Adam has AMSGrad, and clips each gradient at 0.5
    # The rate holds and then falls to nothing; falls by 0.7 every 50,000 examples; or holds.
    decay: Literal["linear", "stepped", "none"] = "linear"
    frozen: bool = False  # keep the weights that `train --from` gave
    stretch: Annotated[float, Field(ge=0, lt=1)] = 0.12  # the most that a side of a shape grows or shrinks
    # At most this share of the examples are new, and the rest come from the cache, until all variants are in use.
    # Below 1, it keeps a GPU busy with few cores.
    fresh: Annotated[float, Field(gt=0, le=1)] = 1.0


@dataclasses.dataclass(frozen=True)
class AttributeConfig(_Strict):
    """A row of the table of attributes. What is None is measured on the training shapes."""

    kind: Literal["values", "classes", "direction", "dual grid"] = "values"
    channels: Annotated[int, Field(gt=0, le=4096)] | None = None  # of values; or the number of classes
    span: tuple[float, float] | None = None  # the lowest and highest of values
    weight: NonNegativeFloat = 1.0  # of its loss


ATTRIBUTES = {
    "normal": AttributeConfig("direction", 3),
    "surface": AttributeConfig("dual grid", 6),
    "colour": AttributeConfig("values", 3, (0.0, 1.0), weight=2.0),
    "semantic": AttributeConfig("classes"),
}


@dataclasses.dataclass(frozen=True)
class VaeConfig(_Strict):
    widths: Widths = (64, 32, 16)  # a stage each, from the latent's resolution, doubling, to the level's
    encoder_blocks: Depths = (2, 0, 0)
    decoder_blocks: Depths = (3, 1, 0)
    latent_channels: Width = 8
    pooling: Literal["stack", "max"] = "stack"  # children stacked in channels, or the paper's maximum
    dilate: bool = False  # early dilation: the coarsest stage works on a halo too
    groups: Width | None = None  # of a GroupNorm; without, each voxel is normed alone
    position_octaves: Annotated[int, Field(ge=0, le=16)] = 0  # of each voxel's place, as an input
    pruning: Literal["progressive", "single"] = "progressive"  # at every stage, or only at the last
    surface: Literal["dual", "solid", "kernel", "implicit"] = "dual"  # the head of that attribute
    kernel_scales: Annotated[int, Field(ge=1, le=8)] = 4
    attribute_weight: NonNegativeFloat = 0.5  # beside the structure's 1
    kl_weight: NonNegativeFloat = 1.5e-3
    # For the end of its training the encoder is frozen, and up to this much noise is mixed into the latents.
    # The decoder learns to give clean shapes from a denoiser's imperfect ones.
    hardening_noise: Fraction = 0.0
    max_layers: PositiveFloat = 32.0  # a decode keeps at most this many × resolution² voxels a sample
    training: TrainingConfig = TrainingConfig()
    # Past the first level: the share of the VAE's and the denoiser's examples whose coarser level has ripples, spurious
    # voxels and missing ones. Above 0, the decoder may delete a voxel of the coarser level.
    parent_corruption: Fraction = 0.0

    def __post_init__(self) -> None:
        stages = len(self.widths)
        _require(stages >= 2, "a VAE needs two stages or more")
        _require(len(self.encoder_blocks) == len(self.decoder_blocks) == stages, "give blocks for each of the widths")
        _require(all(width % (self.groups or 1) == 0 for width in self.widths), "groups must divide the widths")

    @property
    def factor(self) -> int:
        """How many of the level's voxels span one of the latent's."""
        return 2 ** (len(self.widths) - 1)


@dataclasses.dataclass(frozen=True)
class RefinerConfig(_Strict):
    widest: Width = 128  # it has the VAE's stages, but none wider than this
    noise: Fraction = 0.6  # the most that is mixed into the latents whose decodes it learns to mend
    training: TrainingConfig = TrainingConfig(2000, batch_size=8)
    axial: bool = False  # at each stage, voxels share features along whole planes and lines
    mirror: bool = False  # it sees an object's mirror image in X too, and learns when one side should mend the other
    # Before that `noise`, the latents are noised up to this time and denoised, to give the denoiser's errors.
    redrawing: Fraction = 0.0
    passes: Annotated[int, Field(ge=1, le=8)] = 1  # when generating; each smooths further


@dataclasses.dataclass(frozen=True)
class SamplingConfig(_Strict):
    sampler: Literal["ddim", "dpm"] = "dpm"
    steps: Annotated[int, Field(ge=1, le=1000)] = 20
    guidance: NonNegativeFloat = 1.0
    temperature: Fraction = 1.0  # scales the sampler's noise; lower gives smoother and less varied shapes
    condition_noise: Fraction = 0.3  # how far to distrust the coarser level's attributes
    leniency: float = 0.0  # added to the decoder's logits: where it is unsure of two voxels, both beat a hole
    inherits_classes: bool = False  # in a scene, a class that no coarser voxel nearby has gives way to the parent's
    voxels: Annotated[int, Field(ge=0)] = 0  # at the first level: the count asked for when a user names none
    self_guidance: NonNegativeFloat = 0.0  # how far to go on, away from the denoiser's `early_guess`
    # The first steps choose the shape, and the later ones its finish. So that shapes vary, this share of the steps has
    # no guidance and a temperature of its own, unless a prompt or a picture asks for something in particular.
    opening: Fraction = 0.0
    opening_temperature: Annotated[float, Field(ge=0, le=2)] = 1.0
    # Above 0, an object's first level loses its crumbs, and is drawn again up to so often while it is in pieces.
    retries: Annotated[int, Field(ge=0, le=16)] = 0


@dataclasses.dataclass(frozen=True)
class DenoiserConfig(_Strict):
    patch: Literal[1, 2] = 1
    widths: Widths = (64, 96)  # a stage each, halving the resolution
    blocks: Depths = (1, 1)  # convolution blocks at each stage, on the way down and again on the way up
    transformer_blocks: Annotated[int, Field(ge=0, le=256)] = 0  # at the coarsest stage
    heads: Width = 4
    embedding: Width = 128  # the width of the vector of time and category
    groups: Width | None = None
    skips: Literal["add", "concatenate"] = "add"  # one a stage; or the paper's, one a block
    attention_strides: tuple[Width, ...] = ()  # the stages, as 1, 2, 4..., where attention follows each block
    axial: bool = False  # at each stage, voxels share features along whole planes and lines; with added skips
    text: bool = False  # cross-attention to a prompt's tokens
    sentence: bool = False  # their mean joins the time and the category, which suits few or short captions
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    schedule: Literal["cosine", "linear"] = "cosine"
    shift: PositiveFloat = 1.0
    # How much of the posterior's spread the targets have; the paper's is 1. The decoder has learned to
    # ignore that much noise, so with none it is left as a margin for the denoiser's errors.
    posterior_noise: Fraction = 0.0
    condition_dropout: Fraction = 0.1  # of the category and the caption, for guidance
    attribute_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1  # of the coarser level's, so that bare voxels serve
    ema_decay: Fraction = 0.999
    sampling: SamplingConfig = SamplingConfig()
    training: TrainingConfig = TrainingConfig()
    image: bool = False  # cross-attention to a picture's tokens
    scan: Annotated[int, Field(ge=0, le=8192)] = 0  # the width of the point encoder; 0 for none
    voxels: bool = False  # the level's voxel count joins the time and the category (micro-conditioning)
    inpaints: bool = False  # it is told which latent voxels are settled, for outpainting and edits
    early_guess: bool = False  # after training, a second head is fitted to its first blocks; with added skips
    image_share: Fraction = 0.5  # of the training steps, in which pictures replace captions and categories
    prediction: Literal["v", "sample"] = "v"  # with `sample` the network outputs x_0, and need not carry the noise
    layout: tuple[tuple[str, ...], ...] = ()  # the class names behind each mask of a top-down layout condition

    def __post_init__(self) -> None:
        _require(len(self.blocks) == len(self.widths), "give blocks for each of the widths")
        paper = self.skips == "concatenate"
        _require(not paper or min(self.blocks) > 0, "concatenated skips need a block at each stage")
        _require(not (paper and (self.axial or self.early_guess)), "axial blocks and an early guess need added skips")
        _require(self.early_guess or not self.sampling.self_guidance, "self_guidance needs an early_guess")
        attending = [w for stage, w in enumerate(self.widths) if self.reads or 2**stage in self.attention_strides]
        attending += self.widths[-1:] if paper or self.transformer_blocks else ()
        _require(all(width % self.heads == 0 for width in attending), "heads must divide the widths that attend")
        _require(all(width % (self.groups or 1) == 0 for width in self.widths), "groups must divide the widths")

    @property
    def takes_text(self) -> bool:
        return self.text or self.sentence

    @property
    def reads(self) -> bool:
        """Whether it has cross-attention."""
        return self.text or self.image


@dataclasses.dataclass(frozen=True)
class LevelConfig(_Strict):
    resolution: Annotated[int, Field(gt=0, le=16384)]
    attributes: tuple[AttributeName, ...] = ("normal",)
    vae: VaeConfig = VaeConfig()
    denoiser: DenoiserConfig = DenoiserConfig()
    refiner: RefinerConfig | None = None
    painter: DenoiserConfig | None = None  # draws colours on this level's voxels; it learns from coloured shapes alone
    height: Annotated[float, Field(gt=0, le=1)] = 1.0  # of the first level's box, beside its side

    def __post_init__(self) -> None:
        names = self.attributes
        _require(len(set(names)) == len(names), "an attribute is named twice")
        _require(not RESERVED.intersection(names), f"these cannot name attributes: {', '.join(sorted(RESERVED))}")
        if self.vae.surface != "dual" and "surface" in names:
            _require("normal" in names[: names.index("surface")], "this surface head needs `normal` before `surface`")
        _require(
            not self.denoiser.layout or "semantic" in names, "a denoiser's `layout` needs the attribute `semantic`"
        )
        frozen = self.denoiser.training.frozen or (self.refiner and self.refiner.training.frozen)
        _require(self.vae.training.frozen or not frozen, "a frozen denoiser or refiner needs a frozen VAE")
        widest = self.refiner.widest if self.refiner else 0
        _require(widest % (self.vae.groups or 1) == 0, "the VAE's groups must divide the refiner's widest")

    @property
    def latent_resolution(self) -> int:
        return self.resolution // self.vae.factor

    @property
    def latent_box(self) -> tuple[int, int, int]:
        """The sides of a dense latent."""
        return self.latent_resolution, self.latent_resolution, math.ceil(self.latent_resolution * self.height)


@dataclasses.dataclass(frozen=True)
class TextConfig(_Strict):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"  # a name on the Hugging Face Hub, or a folder
    width: Width = 384  # filled in from the encoder
    tokens: Width = 77
    familiar: Fraction = 0.4  # a prompt with no such cosine to any that the model learned from draws a warning


@dataclasses.dataclass(frozen=True)
class ImageConfig(_Strict):
    encoder: str = "facebook/dinov2-small"  # any DINOv2: a name on the Hugging Face Hub, or a folder
    width: Width = 384  # filled in from the encoder
    patches: Annotated[int, Field(ge=1, le=16)] = 8  # along each side, after pooling


@dataclasses.dataclass(frozen=True)
class ModelConfig(_Strict):
    levels: Annotated[tuple[LevelConfig, ...], Field(min_length=1)]
    categories: tuple[str, ...] = ()  # filled in from the dataset
    classes: tuple[str, ...] = ()  # the names behind `semantic`; filled in from the dataset
    attributes: dict[AttributeName, AttributeConfig] = dataclasses.field(default_factory=ATTRIBUTES.copy)
    optional_attributes: tuple[AttributeName, ...] = ()  # every level gets those that most training shapes have
    text: TextConfig = TextConfig()  # for the denoisers that take it
    image: ImageConfig = ImageConfig()
    metres: Metres | None = None  # the side of a scene's chunk; None for objects, which fill a unit box
    paints_by_default: bool = False  # generating runs the painter even if colors are not asked for

    def __post_init__(self) -> None:
        first = self.levels[0]
        _require(first.resolution % first.vae.factor == 0, f"the first resolution must divide by {first.vae.factor}")
        _require(first.latent_resolution <= 128, "the first latent is dense, so at most 128 a side")
        for coarse, fine in zip(self.levels, self.levels[1:], strict=False):
            expected = coarse.resolution * fine.vae.factor
            _require(fine.resolution == expected, f"the level after {coarse.resolution} must be {expected} for its VAE")
            _require(fine.vae.pruning == "progressive", "only the first level can have a single pruning")
        _require(not any(level.denoiser.layout for level in self.levels[1:]), "only the first level takes a `layout`")
        mirroring = any(level.refiner and level.refiner.mirror for level in self.levels)
        _require(not (self.metres and mirroring), "a refiner's mirror is for objects, not scenes")

    def attribute(self, name: str) -> AttributeConfig:
        return self.attributes.get(name, AttributeConfig())

    @property
    def takes_text(self) -> bool:
        return any(level.denoiser.takes_text for level in self.levels)

    @property
    def takes_images(self) -> bool:
        return any(level.denoiser.image for level in self.levels)

    @property
    def takes_scans(self) -> bool:
        return any(level.denoiser.scan for level in self.levels)

    @property
    def height(self) -> float:
        """Of the box that every level lies in, beside its side."""
        return self.levels[0].latent_box[2] / self.levels[0].latent_resolution

    @property
    def resolutions(self) -> list[int]:
        return [level.resolution for level in self.levels]
