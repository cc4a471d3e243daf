"""How much signal and noise a latent holds at each time, from data at 0 to noise at 1."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

ScheduleName = Literal["cosine", "linear"]


@dataclass(frozen=True)
class Schedule:
    """`cosine` ends in pure noise. `linear` is the paper's: β from 1e-4 to 0.02 over 1,000 steps.

    `shift` multiplies the ratio of noise to signal, so above 1 more time goes to the noisy end.
    """

    name: ScheduleName = "cosine"
    shift: float = 1.0

    def __call__(self, time: Tensor) -> tuple[Tensor, Tensor]:
        """(a, s) = (√ᾱ, √(1 − ᾱ)), so that x_t = a x_0 + s ε."""
        if self.name == "cosine":
            signal, noise = torch.sin((1 - time) * math.pi / 2), torch.sin(time * math.pi / 2)
        else:
            betas = torch.linspace(1e-4, 0.02, 1000, dtype=time.dtype, device=time.device)
            kept = torch.cat([betas.new_ones(1), (1 - betas).cumprod(0)])[(time * 1000).round().long()]
            signal, noise = kept.sqrt(), (1 - kept).sqrt()
        length = torch.hypot(signal, noise * self.shift)
        return signal / length, noise * self.shift / length


def add_noise(clean: Tensor, noise: Tensor, a: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
    """The noisy latent, and the v that the denoiser should predict from it (equation 7)."""
    return a * clean + s * noise, a * noise - s * clean
