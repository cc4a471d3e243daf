"""What a voxel can carry. Each attribute says how networks read it, predict it and are scored on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from voxcube.models.config import AttributeConfig, LevelConfig, ModelConfig
from voxcube.models.level import Level

CLASS_CODE = 32  # the most channels that a class enters a network with


@dataclass(frozen=True)
class Attribute:
    inputs: int  # channels that `encode` gives
    outputs: int  # channels of the head
    encode: Callable[[Tensor], Tensor]  # values -> [N, inputs]
    decode: Callable[[Tensor], Tensor]  # the head's output -> values
    loss: Callable[[Tensor, Tensor], Tensor]  # (the head's output, true values) -> a scalar
    weight: float


Attributes = Mapping[str, Attribute]


def _direction(config: AttributeConfig) -> Attribute:
    def loss(output: Tensor, normal: Tensor) -> Tensor:
        # Many meshes wind inconsistently, so the wrong sign costs less than the wrong direction.
        signed, opposite = (output - normal).abs().mean(1), (output + normal).abs().mean(1)
        return (0.5 * signed + 0.5 * torch.minimum(signed, opposite)).mean()

    def encode(normal: Tensor) -> Tensor:
        return torch.cat([normal, normal.abs()], 1)

    return Attribute(6, 3, encode, functional.normalize, loss, config.weight)


def _dual_grid(config: AttributeConfig) -> Attribute:
    def loss(output: Tensor, surface: Tensor) -> Tensor:
        vertex = functional.l1_loss(output[:, :3] + 0.5, surface[:, :3])
        return 2 * vertex + 2 * functional.binary_cross_entropy_with_logits(output[:, 3:], surface[:, 3:])

    def decode(output: Tensor) -> Tensor:
        return torch.cat([(output[:, :3] + 0.5).clamp(0, 1), output[:, 3:].sigmoid()], 1)

    return Attribute(6, 6, lambda surface: 2 * surface - 1, decode, loss, config.weight)


def _values(config: AttributeConfig) -> Attribute:
    channels, (low, high) = config.channels or 1, config.span or (0, 1)
    middle, half = (low + high) / 2, (high - low) / 2 or 1

    def encode(values: Tensor) -> Tensor:
        return (values.reshape(-1, channels) - middle) / half

    def decode(output: Tensor) -> Tensor:
        return (output * half + middle).clamp(low, high).squeeze(1)

    return Attribute(channels, channels, encode, decode, lambda o, v: functional.l1_loss(o, encode(v)), config.weight)


def _classes(config: AttributeConfig) -> Attribute:
    count = config.channels or 1

    def encode(classes: Tensor) -> Tensor:
        """One channel a class, which the next linear layer embeds; past that many, the digits in that base."""
        digits = classes.reshape(-1, 1).long() // CLASS_CODE ** torch.arange(places, device=classes.device)
        return functional.one_hot(digits % CLASS_CODE, min(count, CLASS_CODE)).flatten(1).float()

    def loss(output: Tensor, classes: Tensor) -> Tensor:
        return functional.cross_entropy(output, classes.flatten().long())

    places = max(1, -(-(count - 1).bit_length() // 5))
    return Attribute(places * min(count, CLASS_CODE), count, encode, lambda o: o.argmax(1).int(), loss, config.weight)


KINDS = {"direction": _direction, "dual grid": _dual_grid, "values": _values, "classes": _classes}


def attributes_of(model: ModelConfig, level: LevelConfig) -> Attributes:
    rows = {name: model.attribute(name) for name in level.attributes}
    return {name: KINDS[row.kind](row) for name, row in rows.items()}


def encoded(level: Level, attributes: Attributes) -> Tensor:
    """[N, encoded_width]: a one, which tells a voxel from empty space, and each attribute; zeros for one it lacks."""
    ones = torch.ones(len(level.grid), 1, device=level.grid.device)
    parts = [
        attribute.encode(level.attributes[name])
        if name in level.attributes
        else ones.new_zeros(len(ones), attribute.inputs)
        for name, attribute in attributes.items()
    ]
    return torch.cat([ones, *parts], 1)


def encoded_width(attributes: Attributes) -> int:
    return 1 + sum(attribute.inputs for attribute in attributes.values())
