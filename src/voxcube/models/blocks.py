"""The residual blocks that the networks share."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from voxcube.sparse import Conv3d, CrossAttention, Linear, Norm, SelfAttention, SparseTensor, sent


class Tokens(NamedTuple):
    values: Tensor  # [B, T, channels]
    present: Tensor  # [B, T] bool: false for padding

    def blanked(self, samples: Tensor) -> "Tokens":
        """With one token of zeros, which stands for no prompt, in the `samples` [B] that are true."""
        first = torch.arange(self.present.shape[1], device=samples.device) == 0
        return Tokens(
            self.values.masked_fill(samples[:, None, None], 0), torch.where(samples[:, None], first, self.present)
        )

    def sentences(self) -> Tensor:
        """[B, channels]: the direction of each prompt's mean token; zeros for no prompt."""
        return functional.normalize((self.values * self.present[..., None]).sum(1))

    @classmethod
    def padded(cls, prompts: Sequence[Tensor]) -> "Tokens":
        """From each prompt's own [T, channels]."""
        rows, lengths = torch.cat(list(prompts)).float(), torch.tensor([prompt.shape[0] for prompt in prompts])
        present = torch.arange(int(lengths.max())) < lengths[:, None]
        slots = sent(present.flatten().nonzero()[:, 0], rows.device)
        values = rows.new_zeros(present.numel(), rows.shape[1]).index_copy_(0, slots, rows)
        return cls(values.unflatten(0, present.shape), sent(present, rows.device))

    def unpadded(self) -> list[Tensor]:
        return list(self.values[self.present].split(self.present.sum(1).tolist()))


class Cues(NamedTuple):
    """What each sample's blocks are told."""

    vector: Tensor  # [B, embedding]: the time and the category
    tokens: Tokens | None = None


def waves(values: Tensor, octaves: int) -> Tensor:
    """[N, C] from 0 to 1 -> [N, 2 × C × octaves]."""
    angles = (values[..., None] * (math.pi * 2 ** torch.arange(octaves, device=values.device))).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], 1)


def _plus(x: SparseTensor, change: Tensor) -> SparseTensor:
    return x.with_features(x.features + change)


class ConvBlock(nn.Module):
    """Norm, SiLU and convolution, twice. A vector for each sample may modulate the second norm (AdaGN)."""

    def __init__(self, width: int, groups: int | None, embedding: int = 0, inputs: int = 0, dropout: float = 0) -> None:
        super().__init__()
        inputs, self.dropout = inputs or width, dropout
        self.first_norm, self.second_norm = Norm(inputs, groups, "silu"), Norm(width, groups, "silu")
        self.first, self.second = Conv3d(inputs, width, bias=False), Conv3d(width, width, bias=False)
        self.modulation = nn.Linear(embedding, 2 * width) if embedding else None
        self.shortcut = nn.Linear(inputs, width) if inputs != width else None
        nn.init.zeros_(self.second.weight)

    def forward(self, x: SparseTensor, cues: Cues | None = None) -> SparseTensor:
        hidden = self.first(self.first_norm(x))
        hidden = self.second_norm(hidden, self.modulation(cues.vector) if self.modulation and cues else None)
        if self.dropout and torch.is_grad_enabled():
            hidden = hidden.with_features(functional.dropout(hidden.features, self.dropout))
        return self.second(hidden, residual=self.shortcut(x.features) if self.shortcut else x.features)


class AttentionBlock(nn.Module):
    def __init__(self, width: int, groups: int | None, heads: int) -> None:
        super().__init__()
        self.norm, self.attention = Norm(width, groups), SelfAttention(width, heads)
        nn.init.zeros_(self.attention.out.weight)

    def forward(self, x: SparseTensor, cues: Cues | None = None) -> SparseTensor:
        return _plus(x, self.attention(self.norm(x)).features)


class ReadingBlock(nn.Module):
    """Cross-attention to a sample's tokens."""

    def __init__(self, width: int, heads: int, token_width: int) -> None:
        super().__init__()
        self.norm, self.attention = Norm(width), CrossAttention(width, token_width, heads)
        nn.init.zeros_(self.attention.out.weight)

    def forward(self, x: SparseTensor, cues: Cues) -> SparseTensor:
        """Tokens of zeros add nothing, so with none the work is saved."""
        return _plus(x, self.attention(self.norm(x), *cues.tokens).features) if cues.tokens else x


class TextBlock(nn.Module):
    """The paper's transformer after a UNet's block: self-attention where asked for, cross-attention and GEGLU."""

    def __init__(self, width: int, groups: int | None, heads: int, token_width: int, self_attention: bool) -> None:
        super().__init__()
        self.enter, self.leave = nn.Sequential(Norm(width, groups), Linear(width, width)), nn.Linear(width, width)
        own = [AttentionBlock(width, None, heads)] if self_attention else []
        self.attentions = Stage([*own, ReadingBlock(width, heads, token_width)])
        self.expand, self.contract = nn.Sequential(Norm(width), Linear(width, 8 * width)), nn.Linear(4 * width, width)
        nn.init.zeros_(self.leave.weight)

    def forward(self, x: SparseTensor, cues: Cues) -> SparseTensor:
        hidden = self.attentions(self.enter(x), cues)
        value, gate = self.expand(hidden).features.chunk(2, 1)
        return _plus(x, self.leave(hidden.features + self.contract(value * functional.gelu(gate))))


class TransformerBlock(nn.Module):
    """Self-attention and a two-layer perceptron, each after a modulated norm; between them, any cross-attention."""

    def __init__(self, width: int, heads: int, embedding: int, token_width: int = 0) -> None:
        super().__init__()
        self.attention_norm, self.perceptron_norm = Norm(width), Norm(width)
        self.attention = SelfAttention(width, heads)
        self.reading = ReadingBlock(width, heads, token_width) if token_width else None
        self.expand, self.contract = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)
        self.modulation = nn.Linear(embedding, 4 * width)
        for layer in (self.attention.out, self.contract, self.modulation):
            nn.init.zeros_(layer.weight)

    def forward(self, x: SparseTensor, cues: Cues) -> SparseTensor:
        first, second = self.modulation(cues.vector).chunk(2, 1)
        x = _plus(x, self.attention(self.attention_norm(x, first)).features)
        x = self.reading(x, cues) if self.reading else x
        hidden = self.expand(self.perceptron_norm(x, second).features).relu_()  # far cheaper than GELU on a CPU
        return _plus(x, self.contract(hidden))


class Stage(nn.ModuleList):
    """Blocks in a row, each given the same cues."""

    checkpointing = False

    def __init__(self, blocks: Iterable[nn.Module]) -> None:
        super().__init__(blocks)

    def run(self, block: nn.Module, x: SparseTensor, cues: Cues | None) -> SparseTensor:
        if self.checkpointing and torch.is_grad_enabled():
            # The features go in as a tensor, so that PyTorch knows the device whose random state to replay.
            return checkpoint(lambda rows: block(x.with_features(rows), cues), x.features, use_reentrant=False)
        return block(x, cues)

    def forward(self, x: SparseTensor, cues: Cues | None = None) -> SparseTensor:
        for block in self:
            x = self.run(block, x, cues)
        return x


def use_checkpointing(network: nn.Module) -> None:
    """Keep only each block's input, and work the rest out again in the backward pass."""
    if isinstance(network, Stage):
        network.checkpointing = True
        return
    for child in network.children():
        use_checkpointing(child)
