"""From a decoder's last features to one attribute. The four heads of `surface` all end in a dual grid."""

from typing import Protocol

from torch import Tensor, nn

from voxcube.models.attributes import Attribute
from voxcube.models.config import VaeConfig
from voxcube.models.heads.implicit import ImplicitHead
from voxcube.models.heads.kernel import KernelHead
from voxcube.models.heads.solid import SolidHead
from voxcube.models.level import Level
from voxcube.sparse import SparseTensor


class Head(Protocol):
    """`known` holds what the heads before this one predicted."""

    def predict(self, x: SparseTensor, known: dict[str, Tensor]) -> Tensor: ...

    def score(self, x: SparseTensor, known: dict[str, Tensor], truth: Level) -> Tensor: ...


class LinearHead(nn.Linear):
    def __init__(self, width: int, name: str, attribute: Attribute) -> None:
        super().__init__(width, attribute.outputs)
        self.name, self.attribute = name, attribute

    def predict(self, x: SparseTensor, known: dict[str, Tensor]) -> Tensor:
        return self.attribute.decode(self(x.features).float())

    def score(self, x: SparseTensor, known: dict[str, Tensor], truth: Level) -> Tensor:
        return self.attribute.loss(self(x.features).float(), truth.attributes[self.name])


def head_for(name: str, attribute: Attribute, config: VaeConfig) -> nn.Module:
    width = config.widths[-1]
    if name != "surface" or config.surface == "dual":
        return LinearHead(width, name, attribute)
    if config.surface == "solid":
        return SolidHead(width, attribute)
    return KernelHead(width, config.kernel_scales) if config.surface == "kernel" else ImplicitHead(width)
