"""The captions of training shapes, as tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxcube.data.cache import BoundedCache
from voxcube.data.dataset import Entry
from voxcube.data.examples import CACHE_BYTES
from voxcube.models.blocks import Tokens
from voxcube.models.config import TextConfig
from voxcube.models.denoiser import LANDMARKS
from voxcube.models.part import Part
from voxcube.models.text import TextEncoder, spread_among

SURVEYED, AT_ONCE = 4096, 64


class Prompts:
    def __init__(self, config: TextConfig, device: torch.device, singly: bool) -> None:
        self._encoder, self._singly = TextEncoder(config, device), singly
        self._encoded: BoundedCache[str, Tensor] = BoundedCache(self._tokens, lambda x: x.nbytes, CACHE_BYTES // 2)

    def _tokens(self, prompts: list[str]) -> list[Tensor]:
        groups = [[prompt] for prompt in prompts] if self._singly else [prompts]
        return [each.bfloat16() for group in groups for each in self._encoder(group).unpadded()]

    def drawn(self, entries: Sequence[Entry], part: Part) -> Tokens:
        """One of each shape's captions, at random."""
        pairs = zip((entry.prompts for entry in entries), part.uniform().tolist(), strict=True)
        return Tokens.padded(self._encoded([prompts[int(chance * len(prompts))] for prompts, chance in pairs]))

    def landmarks(self, entries: Sequence[Entry]) -> Tensor:
        """[LANDMARKS, width]: sentences spread over all of these shapes'."""
        prompts = sorted({prompt for entry in entries for prompt in entry.prompts if prompt})
        prompts = prompts[:: -(-len(prompts) // SURVEYED)]
        groups = (prompts[first : first + AT_ONCE] for first in range(0, len(prompts), AT_ONCE))
        return spread_among(torch.cat([self._encoder(group).sentences() for group in groups]), LANDMARKS)
