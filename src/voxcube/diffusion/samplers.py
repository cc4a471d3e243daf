"""From noise to a latent, given a function that predicts v."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from voxcube.diffusion.schedule import Schedule

Velocity = Callable[[Tensor, float], Tensor]  # (x_t, t) -> v
Noise = Callable[[float], Tensor]  # each call draws a fresh standard normal latent, for the step at that time
Sampler = Callable[[Velocity, Noise, Schedule, int], Tensor]


def _steps(schedule: Schedule, count: int) -> Iterator[tuple[float, float, float, float, float]]:
    """(t, a, s) at the start of each step, and (a, s) at its end."""
    times = torch.linspace(1, 0, count + 1, dtype=torch.float64)
    a, s = (values.tolist() for values in schedule(times))
    return zip(times.tolist(), a, s, a[1:], s[1:], strict=False)


def ddim(velocity: Velocity, noise: Noise, schedule: Schedule, steps: int, eta: float = 1.0) -> Tensor:
    """DDIM. With the paper's η = 1 it draws new noise at each step; with 0 it is deterministic."""
    x = noise(1.0)
    for time, a, s, next_a, next_s in _steps(schedule, steps):
        v = velocity(x, time)
        sigma = eta * next_s / s * math.sqrt(1 - (a / next_a) ** 2)
        x = next_a * (a * x - s * v) + math.sqrt(max(next_s**2 - sigma**2, 0)) * (s * x + a * v)
        if sigma:
            x = x + sigma * noise(time)
    return x


def dpm_solver(velocity: Velocity, noise: Noise, schedule: Schedule, steps: int) -> Tensor:
    """DPM-Solver++ 2M: deterministic, and of second order in λ = log(a / s)."""
    x = earlier = noise(1.0)
    earlier_h = math.inf
    for time, a, s, next_a, next_s in _steps(schedule, steps):
        clean = a * x - s * velocity(x, time)
        h = math.log(next_a * s / (next_s * a)) if a and next_s else math.inf  # λ is infinite at both ends
        estimate = clean + (clean - earlier) * (h / (2 * earlier_h)) if h < math.inf else clean
        x = next_s / s * x - next_a * math.expm1(-h) * estimate
        earlier, earlier_h = clean, h
    return x


SAMPLERS: dict[str, Sampler] = {"ddim": ddim, "dpm": dpm_solver}


def guide(conditional: Tensor, unconditional: Tensor, strength: float) -> Tensor:
    """Classifier-free guidance; a strength of 1 is the conditional prediction."""
    return unconditional + strength * (conditional - unconditional)
