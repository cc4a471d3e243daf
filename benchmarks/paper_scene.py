"""A scene at 1024³ from networks of the paper's size.

They are untrained, so each decoder follows a scene of the bundled model in place of its own guesses. That is the
work of a trained one, which prunes to a real scene.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, peak_bytes, seconds, size
from voxcube import Pipeline
from voxcube.models.devices import fast_precision
from voxcube.models.hierarchy import Hierarchy, LevelNetworks
from voxcube.models.level import Level
from voxcube.models.paper import paper_waymo
from voxcube.pipeline.sampling import Wish, sample_latent
from voxcube.sparse import frozen_weights

TARGET_SECONDS = 3


@torch.no_grad()
def _draw(networks: LevelNetworks, coarse: Level, true: Level, sampler: str, steps: int) -> None:
    """Every grid is built afresh, as in generating. The solve for a mesh is left out."""
    coarse, truth = Level(coarse.grid.to("cpu").to(coarse.grid.device), coarse.attributes), true.grid.to("cpu")
    settings, vae = replace(networks.config.denoiser.sampling, sampler=sampler, steps=steps), networks.vae
    latent = sample_latent(networks.denoiser, coarse, [Wish([-1])], [np.random.default_rng(0)], settings)
    with fast_precision(latent.grid.device), frozen_weights():
        grown = vae._grow(vae._lifted(latent), truth.to(latent.grid.device))
        for name in ("normal", "semantic"):
            vae._heads[name].predict(grown.x, {}).cpu()


def run(inputs: Inputs) -> str:
    device, scene = inputs.device, Pipeline.from_pretrained("city", device=inputs.device)(seed=0, voxels=3_000_000)[0]
    with torch.device(device):
        model = Pipeline(Hierarchy(paper_waymo()).eval().requires_grad_(False), device).model
    true = [Level.from_voxels([voxels.keeping({"normal", "semantic"})], device) for voxels in scene.levels[1:]]
    coarse = [Level(model.levels[0].vae.full_grid(1)), true[0]]
    table = Table("Sampler", "Steps a level", "256³", "1024³", "In all", "Peak memory")
    for sampler, steps in (("dpm", 20), ("ddim", 100)):
        works = [partial(_draw, *each, sampler, steps) for each in zip(model.levels, coarse, true, strict=True)]
        peak, times = max(peak_bytes(work, device) for work in works), [seconds(work) for work in works]
        table.add([sampler, steps, *map(duration, [*times, sum(times)]), size(peak)])
    return f"{table}\n\n- The scene has {len(scene.levels[-1]):,} voxels. The target is {TARGET_SECONDS} s."
