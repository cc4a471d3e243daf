"""Prompts as tokens, through any Hugging Face text encoder. It is frozen, and no part of a model's folder."""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.models.blocks import Tokens
from voxcube.models.config import TextConfig
from voxcube.models.hub import SAFELY, loading


class TextEncoder:
    def __init__(self, config: TextConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        with loading("text", config.encoder) as transformers:
            whole = transformers.AutoConfig.from_pretrained(config.encoder, trust_remote_code=False)
            # Of CLIP, only the text tower; of T5, only the encoder.
            settings = whole if whole.is_encoder_decoder else whole.get_text_config()
            kind = transformers.AutoModelForTextEncoding if whole.is_encoder_decoder else transformers.AutoModel
            self.network = kind.from_pretrained(config.encoder, config=settings, **SAFELY).to(device).eval()
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(config.encoder, trust_remote_code=False)
        if settings.hidden_size != config.width:
            raise InputError(f"text encoder {config.encoder!r}: has width {settings.hidden_size}, not {config.width}")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.length = min(config.tokens, getattr(settings, "max_position_embeddings", config.tokens))

    @torch.no_grad()
    def __call__(self, prompts: Sequence[str]) -> Tokens:
        """An empty prompt stands for none."""
        texts = [prompt or "none" for prompt in prompts]
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=self.length, return_tensors="pt")
        ids, present = batch["input_ids"].to(self.device), batch["attention_mask"].to(self.device)
        values = self.network(input_ids=ids, attention_mask=present).last_hidden_state.float()
        return Tokens(values, present.bool()).blanked(torch.tensor([not p for p in prompts], device=self.device))


def spread_among(sentences: Tensor, count: int) -> Tensor:
    """[count, channels] of the unit vectors `sentences`, each the farthest from those before it."""
    chosen, nearness = [0], sentences @ sentences[0]
    while len(chosen) < count:
        chosen.append(int(nearness.argmin()))
        nearness = torch.maximum(nearness, sentences @ sentences[chosen[-1]])
    return sentences[chosen]
