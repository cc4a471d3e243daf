"""An exponential moving average of a network's weights."""

import torch
from torch import nn


@torch.no_grad()
def update_average(average: nn.Module, network: nn.Module, decay: float, steps_done: int) -> None:
    """The decay starts low, or a short run would end with mostly its initial weights."""
    weight = 1 - min(decay, (1 + steps_done) / (10 + steps_done))
    torch._foreach_lerp_(list(average.parameters()), list(network.parameters()), weight)
