"""Trains a few awkward steps and records their gradients. Under torchrun it is one rank."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch

from voxcube.data.examples import Examples
from voxcube.training import monitor, task, train

NETWORKS = [f"levels.{name}" for name in ("0.vae", "0.denoiser", "1.vae", "1.denoiser", "1.refiner")]
SETTINGS = [
    "levels.1.refiner={training={batch_size=1, learning_rate=1, micro_batch=1}}",  # fewer examples than ranks
    "levels.1.vae.hardening_noise=0.3",  # the encoder goes unused in the last step
    "levels.1.vae.training.batch_size=5",
    "levels.1.denoiser.inpaints=true",
    "levels.1.denoiser.posterior_noise=0.5",
    *(f"{network}.training.learning_rate=1e-12" for network in NETWORKS),  # rounding cannot then grow from step to step
]


def gradients(dataset, start, output, settings=()):
    found, example, stepping = {}, Examples.__call__, task.Task.on_before_optimizer_step

    def some_empty(self, pick, whole=False):
        made = example(self, pick, whole)
        empty = self.level.resolution == 32 and sum(pick) % 4 == 0
        return made._replace(levels=[level.take(np.arange(0)) for level in made.levels]) if empty else made

    def recording(self, optimiser):
        for name, parameter in self.network.named_parameters():
            if parameter.grad is not None:
                found[f"{self.name} {self.budget.steps_done} {name}"] = parameter.grad.clone()
        stepping(self, optimiser)

    with (
        mock.patch("voxcube.models.devices.HAS_BF16", False),
        mock.patch.object(monitor.Monitor, "validate"),
        mock.patch.object(Examples, "__call__", some_empty),
        mock.patch.object(task.Task, "on_before_optimizer_step", recording),
    ):
        options = {"preset": "tiny", "settings": [*SETTINGS, *settings], "steps": 4, "device": "cpu"}
        return found, train(dataset, output, start=start, **options)["rank"]


if __name__ == "__main__":
    recorded, rank = gradients(*sys.argv[1:])
    safetensors.torch.save_file(recorded, Path(sys.argv[3], f"rank-{rank}"))
