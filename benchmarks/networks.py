"""The bundled model's networks on the fast back end, beside the same weights on the reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, against, duration, on_reference, peak_bytes, seconds, size
from voxcube import Pipeline
from voxcube.geometry.simplify import simplified
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_levels, voxelize_unit_box
from voxcube.geometry.voxels import Voxels
from voxcube.models.devices import fast_precision
from voxcube.models.folder import load_model
from voxcube.models.hierarchy import LevelNetworks
from voxcube.models.level import Level, grid_iou
from voxcube.pipeline.sampling import Wish, sample_level
from voxcube.training.muon import Muon


def _generate(networks: LevelNetworks, coarse: Voxels, device: torch.device, steps: int | None = None) -> Level:
    settings = networks.config.denoiser.sampling
    settings = replace(settings, steps=steps or settings.steps)
    level = Level.from_voxels([coarse], device)
    return sample_level(networks.vae, networks.denoiser, level, [Wish([0])], [np.random.default_rng(0)], settings)


def _training_step(
    network: torch.nn.Module, loss: Callable[[], torch.Tensor], device: torch.device
) -> Callable[[], float]:
    optimiser = Muon(network.requires_grad_(), 0.0, 0.0)  # all its work, but the weights stay comparable

    def step() -> float:
        torch.manual_seed(0)
        optimiser.zero_grad()
        with fast_precision(device):
            value = loss()
        value.backward()
        optimiser.step()
        return value.item()

    return step


def _same_loss(a: float, b: float) -> bool:
    return abs(a - b) < 0.01 * abs(b)


def _vae_loss(networks: LevelNetworks, true: Sequence[Voxels], device: torch.device) -> torch.Tensor:
    return torch.stack(list(networks.vae.losses(Level.from_voxels(true, device)).values())).sum()


def _denoiser_loss(networks: LevelNetworks, coarse: Sequence[Voxels], device: torch.device) -> torch.Tensor:
    level, halves = Level.from_voxels(coarse, device), torch.full((len(coarse),), 0.5, device=device)
    widths = networks.denoiser.condition_channels, networks.config.vae.latent_channels
    hiding, noisy = (torch.randn(len(level.grid), width, device=device) for width in widths)
    condition = networks.denoiser.condition(level, halves.long(), halves, hiding)
    return networks.denoiser(noisy, halves, condition).square().mean()


def run(inputs: Inputs) -> str:
    device = inputs.device
    pipeline = Pipeline.from_pretrained(device=device)
    trained = load_model("objects").to(device).levels  # in full precision, as in training
    cases: dict[str, tuple[Callable[[], Any], Callable[[Any, Any], bool]]] = {}
    for index, meshes in ((1, inputs.meshes), (2, inputs.meshes[:1])):
        sides, ready, networks = (
            pipeline.resolutions[index - 1 : index + 1],
            pipeline.model.levels[index],
            trained[index],
        )
        coarse, true = zip(*(voxelize_unit_box(mesh, sides) for mesh in meshes), strict=True)
        where = f"at {sides[1]}³, {sum(map(len, true)):,} voxels"
        cases[f"Generating {where}"] = (
            lambda ready=ready, coarse=coarse: [_generate(ready, each, device).grid for each in coarse],
            lambda a, b: all(float(grid_iou(*pair)) > 0.9 for pair in zip(a, b, strict=True)),
        )
        for kind, loss, shapes in (("denoiser", _denoiser_loss, coarse), ("VAE", _vae_loss, true)):
            step = _training_step(getattr(networks, kind.lower()), partial(loss, networks, shapes, device), device)
            cases[f"A {kind}'s training step {where}"] = step, _same_loss
    cases["A whole chair with its mesh"] = (
        lambda: pipeline(category="chair", seed=0)[0].mesh(),
        lambda a, b: abs(a.area / b.area - 1) < 0.1,
    )
    table, ratios = Table("Work", "voxcube", "Reference", "Lead", "Peak memory", "Reference's"), []
    for name, (work, agree) in cases.items():
        result, own, own_peak = work(), seconds(work, 1.5), peak_bytes(work, device)
        with on_reference():
            assert agree(result, work()), name
            other, other_peak = seconds(work), peak_bytes(work, device)
        ratios.append(other / own)
        table.add([name, duration(own), duration(other), f"{other / own:.1f}×", size(own_peak), size(other_peak)])
    return f"{table}\n\n{against('Worst case at the fine levels', min(ratios[:-1]), 4)}"


def run_scaling(inputs: Inputs) -> str:
    """The fine level's networks are convolutional, so they run on a surface of any size."""
    device = inputs.device
    fine = load_model("objects").to(device).levels[-1]
    fine.vae.config = replace(fine.vae.config, max_layers=1e6)  # or its cap would cut the large ones short
    table = Table("Voxels", "Generating, 4 steps", "A voxel", "Peak a voxel", "A VAE's step", "A voxel", "Peak a voxel")
    for voxels in (100_000, 1_000_000, 10_000_000):
        side = inputs.surface(voxels, -1).voxel_size
        coarse, true = voxelize_levels(inputs.meshes[-1], side, np.full(3, -0.5), [fine.config.vae.factor, 1])
        loss = partial(_vae_loss, fine, [true], device)
        cells = []
        for work in (partial(_generate, fine, coarse, device, 4), _training_step(fine.vae, loss, device)):
            peak, took = peak_bytes(work, device), seconds(work)
            cells += [duration(took), f"{took / len(true) * 1e6:.2f} µs", f"{peak / len(true):.0f} B"]
        table.add([f"{len(true):,}", *cells])
    return str(table)


def run_stages(inputs: Inputs) -> str:
    """Where the time of one object goes."""
    pipeline = Pipeline.from_pretrained(device=inputs.device)
    levels = [f"{side}³" for side in pipeline.resolutions]
    table = Table("Category", "Voxels", *levels, "Mesh", "In all", "Peak memory", "Simplifying to 5,000 faces")
    simplified(extract_mesh(pipeline(seed=0, resolution=128)[0].levels[-1]), 5000)
    for category in ("chair", "tree", "vehicle", "building"):
        work = partial(pipeline, category=category, seed=0)
        peak, (shape,) = peak_bytes(lambda work=work: work()[0].mesh(), inputs.device), work()
        times = [*shape.seconds, seconds(shape.mesh)]
        fewer = seconds(partial(simplified, extract_mesh(shape.levels[-1]), 5000), 0.1)
        table.add(
            [category, f"{len(shape.levels[-1]):,}", *map(duration, [*times, sum(times)]), size(peak), duration(fewer)]
        )
    return str(table)
