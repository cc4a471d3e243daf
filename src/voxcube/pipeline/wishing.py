"""From what a user asks for to the wishes and the noise of a batch."""

import logging
import math
import secrets
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from voxcube.data.metadata import canonical
from voxcube.errors import InputError, unknown
from voxcube.io.images import read_image, squared
from voxcube.models.blocks import Tokens
from voxcube.models.denoiser import NO_CATEGORY
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.images import ImageEncoder
from voxcube.models.text import TextEncoder
from voxcube.pipeline.options import check_range
from voxcube.pipeline.sampling import Source, Wish

log = logging.getLogger(__name__)
Picture = str | Path | Image.Image


def chosen_seed(seed: int | None) -> int:
    check_range("seed", seed, 0, math.inf)
    return secrets.randbits(32) if seed is None else seed


class Aim(NamedTuple):
    seed: int
    category: int | None  # None if each shape is to draw one
    tokens: Tokens | None = None
    picture: Tensor | None = None
    voxels: int = 0

    def draw(self, indices: Sequence[int], categories: int) -> tuple[Wish, list[Source]]:
        generators = [np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(n,))) for n in indices]
        # Drawn even when it is not needed, so that naming the category that was drawn gives the same shape.
        drawn = [int(generator.random() * categories) for generator in generators]
        tokens = self.tokens and Tokens.padded(self.tokens.unpadded() * len(drawn))
        pictures = None if self.picture is None else self.picture.expand(len(drawn), -1, -1)
        wish = Wish(drawn if self.category is None else [self.category] * len(drawn), tokens, pictures, self.voxels)
        return wish, [*generators]


class Listener:
    """Checks a request against a model, and holds the encoders that it needs."""

    def __init__(self, model: Hierarchy, device: torch.device) -> None:
        self.model, self.config, self.device = model, model.config, device

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        return TextEncoder(self.config.text, self.device)

    @cached_property
    def _image_encoder(self) -> ImageEncoder:
        return ImageEncoder(self.config.image, self.device)

    def _tokens(self, prompt: str) -> Tokens:
        kinds = ", ".join(self.config.categories)
        if not self.config.takes_text:
            raise InputError(f"this model takes no prompt{kinds and f'; give one of its categories: {kinds}'}")
        if not prompt.strip():
            raise InputError("the prompt is empty")
        tokens = self._text_encoder([prompt])
        landmarks = next(level.denoiser.landmarks for level in self.model.levels if level.config.denoiser.takes_text)
        if (landmarks @ tokens.sentences()[0]).max() < self.config.text.familiar:
            log.warning("%r is far from all that this model was trained on%s", prompt, kinds and f": {kinds}")
        return tokens

    def _picture(self, image: Picture) -> Tensor:
        if not self.config.takes_images:
            raise InputError("this model takes no image")
        pixels = squared(image if isinstance(image, Image.Image) else read_image(Path(image).expanduser()))
        return self._image_encoder([pixels])

    def aim(
        self,
        prompt: str | None,
        category: str | None,
        seed: int | None,
        image: Picture | None = None,
        voxels: int | None = None,
    ) -> Aim:
        seed, categories = chosen_seed(seed), self.config.categories
        if category is not None and canonical(category) not in categories:
            raise unknown("category", category, categories)
        check_range("voxels", voxels, 1, self.config.resolutions[-1] ** 3)
        if voxels and not self.config.levels[0].denoiser.voxels:
            raise InputError("this model takes no number of voxels")
        voxels = voxels or self.config.levels[0].denoiser.sampling.voxels
        picture, tokens = (
            None if image is None else self._picture(image),
            None if prompt is None else self._tokens(prompt),
        )
        unsaid = None if categories and tokens is None and picture is None else NO_CATEGORY
        return Aim(seed, unsaid if category is None else categories.index(canonical(category)), tokens, picture, voxels)
