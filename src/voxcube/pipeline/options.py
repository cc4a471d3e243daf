"""How to generate, whatever is generated."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from voxcube.diffusion.samplers import SAMPLERS
from voxcube.errors import InputError, unknown
from voxcube.models.config import ModelConfig, SamplingConfig

MAX_STEPS, MAX_GUIDANCE = 1000, 100
SIZES = 1e-6, 1e6  # metres
WIDEST_SCENE = 10_240  # voxels


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {value}")


class Options(NamedTuple):
    settings: list[SamplingConfig]  # of each level that is to run
    refine: bool
    size: float | None
    colour: bool
    progress: Callable[[float], None] | None

    @classmethod
    def checked(
        cls,
        config: ModelConfig,
        *,
        resolution: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        sampler: str | None = None,
        refine: bool = True,
        size: float | None = None,
        colour: bool | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> "Options":
        """`resolution` stops at that level. `refine=False` skips any refiners.

        `steps` and `sampler` ("dpm" or "ddim") apply to every level and `guidance` to the first; the defaults
        are the model's own. With `size`, an object stands on the origin and its longest side is that long; a scene
        is that many metres wide. `colour` asks for that attribute; the default is the model's `paints_by_default`.
        `progress` hears how far each batch is, from 0 to 1.
        """
        check_range("steps", steps, 1, MAX_STEPS)
        check_range("guidance", guidance, 0, MAX_GUIDANCE)
        check_range("size", size, *SIZES)
        if sampler is not None and sampler not in SAMPLERS:
            raise unknown("sampler", sampler, SAMPLERS)
        if resolution is not None and resolution not in config.resolutions:
            raise InputError(f"resolution {resolution} is not a level of this model: {config.resolutions}")
        settings = []
        for index, level in enumerate(config.levels):
            asked: dict[str, Any] = {"steps": steps, "sampler": sampler, "guidance": None if index else guidance}
            if resolution is None or level.resolution <= resolution:
                settings.append(replace(level.denoiser.sampling, **{k: v for k, v in asked.items() if v is not None}))
        used = config.levels[: len(settings)]
        if config.metres:
            voxel = config.metres / used[-1].resolution
            check_range("size", size, round(config.metres / config.resolutions[0], 6), round(WIDEST_SCENE * voxel))
        if colour and not any(level.painter for level in used) and "colour" not in used[-1].attributes:
            raise InputError(f"this model has learned no colours at {used[-1].resolution}³")
        colour = config.paints_by_default if colour is None else colour
        return cls(settings, refine, size, colour, progress)
