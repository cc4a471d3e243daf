"""What training each of the paper's presets would cost, from the time of one micro-batch through each network.

The networks are untrained, so each decoder follows the true structure. The optimiser's step is left out: it comes
once in 8 to 256 micro-batches.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, peak_bytes
from voxcube import Pipeline
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.geometry.voxels import Voxels
from voxcube.models.blocks import Tokens, use_checkpointing
from voxcube.models.config import ModelConfig
from voxcube.models.devices import fast_precision
from voxcube.models.hierarchy import LevelNetworks
from voxcube.models.level import Level
from voxcube.models.presets import load_preset

# ShapeNet's chairs less their test split; all of Objaverse; a chunk for each of Waymo's drives.
TRAINING_SHAPES = {"paper-shapenet": 5422, "paper-objaverse": 800_000, "paper-waymo": 1000}
MOST_SOLVED = 300_000  # voxels of a micro-batch that the kernel head is timed on; its time is scaled up from these
PROMPT_TOKENS = 20


def _vae_loss(networks: LevelNetworks, level: Level) -> Tensor:
    return torch.stack(list(networks.vae.losses(level).values())).sum()


def _refiner_loss(networks: LevelNetworks, level: Level) -> Tensor:
    with torch.no_grad():
        latent = networks.vae.encode(level)[0]
        networks.vae._grow(networks.vae._lifted(latent), level.grid)
    return torch.stack(list(networks.refiner.losses(level, latent.grid, level).values())).sum()


def _denoiser_loss(networks: LevelNetworks, level: Level) -> Tensor:
    """With the encoding of its latents, since those of a large dataset do not fit the cache."""
    with torch.no_grad():
        latent = networks.vae.encode(level)[0]
    denoiser, grid = networks.denoiser, latent.grid
    halves = torch.full((grid.batch_size,), 0.5, device=grid.device)
    words = torch.randn(grid.batch_size, PROMPT_TOKENS, denoiser.token_width, device=grid.device)
    hiding = torch.randn(len(grid), denoiser.condition_channels, device=grid.device)
    tokens = Tokens(words, torch.ones_like(words[..., 0], dtype=torch.bool))
    condition = denoiser.condition(Level(grid), halves.long(), halves, hiding, tokens)
    return denoiser(latent.features, halves, condition).square().mean()


LOSSES = {"vae": _vae_loss, "denoiser": _denoiser_loss, "refiner": _refiner_loss}


def _micro_step(loss: Callable[[Level], Tensor], examples: list[Voxels], device: torch.device) -> float:
    """Seconds, with the grids built afresh as in training."""
    start = time.perf_counter()
    with fast_precision(device):
        value = loss(Level.from_voxels(examples, device))
    value.backward()
    value.item()  # waits for the device
    return time.perf_counter() - start


def _costs(name: str, config: ModelConfig, shapes: list[list[Voxels]], device: torch.device, table: Table) -> float:
    """Adds a row for each network, and returns their hours."""
    total = 0.0
    for index, level in enumerate(config.levels):
        with torch.device(device):
            networks = LevelNetworks(config, index)
        use_checkpointing(networks)
        for kind, _ in networks.named_children():
            settings = getattr(level, kind).training
            whole = [shapes[n % len(shapes)][index].keeping(level.attributes) for n in range(settings.micro_batch)]
            voxels = sum(map(len, whole))
            part = min(MOST_SOLVED / voxels, 1) if kind == "vae" and "surface" in level.attributes else 1
            examples = [each.take(np.arange(int(part * len(each)))) for each in whole]
            step = partial(_micro_step, partial(LOSSES[kind], networks), examples, device)
            peak = peak_bytes(step, device)  # it also compiles the kernels
            took = step() / part
            networks.zero_grad()
            steps = settings.steps
            if settings.epochs:
                steps = math.ceil(settings.epochs * TRAINING_SHAPES[name] / settings.batch_size)
            hours = took * steps * settings.batch_size / settings.micro_batch / 3600
            total += hours
            scaled, where = "" if part == 1 else " *", f"{kind}-{level.resolution}"
            measured = duration(took) + scaled, f"{peak / part / 1e9:.1f} GB{scaled}"
            table.add(
                [
                    name,
                    where,
                    f"{voxels // len(whole):,}",
                    *measured,
                    f"{steps:,} × {settings.batch_size}",
                    f"{hours:,.0f}",
                ]
            )
    return total


def run(inputs: Inputs) -> str:
    objects = [voxelize_unit_box(mesh, [128, 512]) for mesh in inputs.meshes[:2]]
    scenes = [Pipeline.from_pretrained("city", device=inputs.device)(seed=0)[0].levels[-2:]]
    table = Table("Preset", "Network", "Voxels a shape", "Two shapes", "Their memory", "Steps × batch", "GPU-hours")
    lines = []
    for name, count in TRAINING_SHAPES.items():
        config = load_preset(name)
        hours = _costs(name, config, scenes if config.metres else objects, inputs.device, table)
        lines.append(
            f"- `{name}`, on {count:,} shapes: **{hours:,.0f} GPU-hours**, or {hours / 8 / 24:.1f} days of eight"
        )
    return "\n".join([str(table), "", *lines, "", f"\\* Scaled up from the first {MOST_SOLVED:,} voxels."])
