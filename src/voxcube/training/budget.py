"""How long each network trains, and how fast it learns meanwhile."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from voxcube.kernels.jit import thread_count
from voxcube.models.config import TrainingConfig
from voxcube.models.devices import has_fast_bfloat16

WARM_UP_STEPS = 30
DECAY_FROM = 0.4  # of the way through


@dataclass
class Budget:
    """A network's allowance in steps or in seconds, and how much of it is spent, over all runs."""

    steps: int | None = None
    seconds: float | None = None
    steps_done: int = 0
    seconds_done: float = 0.0  # by the leader's clock, at the end of the last step

    @property
    def progress(self) -> float:
        """From 0 to 1. With `steps`, it does not depend on the clock."""
        if self.seconds is None:
            return min(self.steps_done / (self.steps or 1), 1)
        return min(self.seconds_done / self.seconds, 1) if self.seconds > 0 else 1


def learning_rate(settings: TrainingConfig, budget: Budget) -> float:
    if settings.decay == "none":
        return settings.learning_rate
    if settings.decay == "stepped":
        return max(settings.learning_rate * 0.7 ** (budget.steps_done * settings.batch_size // 50_000), 1e-6)
    warm_up = min(WARM_UP_STEPS, (budget.steps or 1e9) / 10)
    falling = max((1 - budget.progress) / (1 - DECAY_FROM), 0.01)
    return settings.learning_rate * min((budget.steps_done + 1) / warm_up, 1, falling)


def next_allowance(seconds_left: float, owed: Sequence[float]) -> float:
    """The first network's part of the time left, when each of the networks to come is `owed` some seconds."""
    return max(seconds_left, 0) * owed[0] / sum(owed) if owed[0] > 0 else 0.0


def choose_preset(minutes: float | None, device: torch.device) -> str:
    """The largest preset that this machine can train well in the time."""
    # Speed is beside two cores with bfloat16. Small networks do not keep many cores busy.
    cores = (thread_count() / 2) ** 0.7 * (1 if has_fast_bfloat16(device) else 0.4)
    speed = 40.0 if device.type == "cuda" else cores
    if minutes is None:
        return "large" if device.type == "cuda" else "small"
    return "small" if minutes * speed < 90 else "medium" if minutes * speed < 1500 else "large"
