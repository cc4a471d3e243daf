"""The paper's ablations, each variant with the same budget: `python -m benchmarks.ablations NAME FOLDER`.

It writes its table into docs/paper.md. Runs are kept under runs/ablations, and carry on where they stopped.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.measure import Table, duration, peak_bytes, seconds, size, write_section
from benchmarks.surface_error import distances
from voxcube import Pipeline
from voxcube.data.clouds import cloud_of, normalised
from voxcube.data.dataset import Dataset
from voxcube.data.prepare import prepare
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.metrics import compare
from voxcube.models.config import LevelConfig, ModelConfig, RefinerConfig
from voxcube.models.devices import fast_precision
from voxcube.models.folder import load_model
from voxcube.models.level import Level
from voxcube.models.presets import load_preset
from voxcube.training import train

PAGE = Path(__file__).parents[1] / "docs" / "paper.md"
# Each row starts with the side of the first latent, as the paper's Table 2 does.
HIERARCHIES = {
    "small": [(4, 32), (4, 16, 32), (8, 16, 32), (2, 4, 16, 32)],
    "paper": [(16, 512), (16, 128, 512), (32, 128, 512), (4, 16, 128, 512)],
}
SCORED_SHAPES = 48


@dataclass
class Study:
    dataset: Dataset
    scale: str
    minutes: float
    steps: int
    folder: Path

    @cached_property
    def preset(self) -> ModelConfig:
        return load_preset("small" if self.scale == "small" else "paper-shapenet")

    @cached_property
    def held_out(self) -> list[Mesh]:
        return [self.dataset.shape(entry).keeping(set()) for entry in self.dataset.split("test")]

    @property
    def scored(self) -> list[Mesh]:
        return self.held_out[:: -(-len(self.held_out) // SCORED_SHAPES)]

    def levels(self, sides: Sequence[int]) -> list[LevelConfig]:
        """The preset's levels at other resolutions: a VAE loses its last stages, or repeats the last."""
        found = []
        for index, (latent, resolution) in enumerate(pairwise(sides)):
            level, stages = self.preset.levels[min(index, 1)], (resolution // latent).bit_length()
            lists = {name: getattr(level.vae, name) for name in ("widths", "encoder_blocks", "decoder_blocks")}
            vae = replace(level.vae, **{name: (*each, *each[-1:] * stages)[:stages] for name, each in lists.items()})
            attributes = ("normal", "surface") if resolution == sides[-1] else ("normal",)
            found.append(replace(level, resolution=resolution, attributes=attributes, vae=vae, refiner=None))
        return found

    def _train(self, name: str, levels: Sequence[LevelConfig], minutes: float | None) -> dict[str, Any]:
        config = replace(self.preset, levels=tuple(levels), optional_attributes=())
        return train(self.dataset.folder, self.folder / name, preset=config, minutes=minutes)["networks"]

    def trained(self, name: str, levels: Sequence[LevelConfig]) -> Pipeline:
        """A whole model, in the study's minutes."""
        self._train(name, levels, self.minutes)
        return Pipeline.from_pretrained(self.folder / name)

    def trained_vae(self, name: str, level: LevelConfig, batch_size: int, **changes: Any) -> tuple[Pipeline, str]:
        """One VAE, in the study's steps; and the time of a step."""
        training = replace(level.vae.training, steps=self.steps, epochs=None, batch_size=batch_size)
        vae = replace(level.vae, hardening_noise=0, training=training, **changes)
        idle = replace(level.denoiser, training=replace(level.denoiser.training, steps=1, batch_size=1))
        spent = self._train(name, [replace(level, vae=vae, denoiser=idle)], None)[f"vae-{level.resolution}"]
        return Pipeline.from_pretrained(self.folder / name), duration(spent["seconds"] / spent["steps"])

    def step_memory(self, name: str, device: torch.device) -> str:
        """Of the first VAE's forward and backward pass on four shapes."""
        vae = load_model(self.folder / name).levels[0].vae.to(device).requires_grad_()
        level = Level.from_voxels([voxelize_unit_box(m, [vae.level.resolution])[0] for m in self.scored[:4]], device)

        def step() -> None:
            with fast_precision(device):
                loss = torch.stack(list(vae.losses(level).values())).sum()
            loss.backward()

        step()
        return size(peak_bytes(step, device))

    def figures(self, pipeline: Pipeline, refine: bool = True) -> list[str]:
        """As many samples of each category as the test split has, against that split."""
        counts, random = (
            Counter(entry.category or None for entry in self.dataset.split("test")),
            np.random.default_rng(0),
        )
        shapes = (
            s for name, n in counts.items() for s in pipeline.stream(category=name, count=n, seed=0, refine=refine)
        )
        sets = [shape.levels[-1] for shape in shapes], self.held_out
        ours, theirs = (np.stack([normalised(cloud_of(shape, 2048, random)) for shape in each]) for each in sets)
        points = 128 if self.scale == "small" else 2048
        cd, emd = (
            compare(ours, theirs),
            compare(ours[:, :points], theirs[:, :points], "emd" if points < 2048 else "emd-soft"),
        )
        return [f"{cd['1nna']:.1%}", f"{emd['1nna']:.1%}", f"{cd['cov']:.1%}", f"{1000 * cd['mmd']:.1f}"]


FIGURES = ("1-NNA, CD", "1-NNA, EMD", "Coverage, CD", "MMD, CD × 1000")


def pruning(study: Study) -> Table:
    table = Table("Pruning", "Grid IoU", "A training step", "Its peak memory")
    level = replace(study.levels((4, 32) if study.scale == "small" else (16, 128))[0], attributes=("normal",))
    for kind in ("progressive", "single"):
        pipeline, step = study.trained_vae(kind, level, 4, pruning=kind, latent_channels=16)
        iou = np.mean([pipeline.reconstruct(mesh)[1] for mesh in study.held_out])
        table.add([kind, f"{iou:.1%}", step, study.step_memory(kind, pipeline.device)])
    return table


def surfaces(study: Study) -> Table:
    table = Table(
        "Head", "Mean error, voxels", "Within a voxel", "Reconstructing", "A training step", "Its peak memory"
    )
    (level,) = study.levels((16, 32) if study.scale == "small" else (16, 128))
    changes: dict[str, Any] = {"attribute_weight": 1, "latent_channels": 16}
    if study.scale == "small":
        changes |= {"widths": (32, 32), "encoder_blocks": (1, 0), "decoder_blocks": (1, 1), "kernel_scales": 2}
    for head in ("dual", "kernel", "implicit"):
        pipeline, step = study.trained_vae(head, level, 2, surface=head, **changes)

        def through(mesh: Mesh, pipeline: Pipeline = pipeline) -> Mesh:
            return extract_mesh(pipeline.reconstruct(mesh)[0].levels[-1])

        errors = np.array([distances(mesh, through(mesh)) for mesh in study.scored]) * level.resolution
        took = np.mean([seconds(partial(through, mesh), 0.05) for mesh in study.scored[:8]])
        cells = f"{errors.mean():.3f}", f"{(errors <= 1).mean():.1%}", duration(took)
        table.add([head, *cells, step, study.step_memory(head, pipeline.device)])
    return table


def hierarchy(study: Study) -> Table:
    table = Table("Hierarchy", *FIGURES)
    for sides in HIERARCHIES[study.scale]:
        pipeline = study.trained("-".join(map(str, sides)), study.levels(sides))
        table.add([" → ".join(f"{side}³" for side in sides), *study.figures(pipeline)])
    return table


def refinement(study: Study) -> Table:
    table, sides = Table("Refiner", *FIGURES), HIERARCHIES[study.scale][1]
    first, second = study.levels(sides)
    plain = study.trained("-".join(map(str, sides)), [first, second])
    table.add(["None; its time goes to the others", *study.figures(plain)])
    refiner = study.preset.levels[0].refiner or RefinerConfig()
    pipeline = study.trained("refined", [replace(first, refiner=refiner), second])
    table.add(["Trained, and off", *study.figures(pipeline, refine=False)])
    table.add(["Trained, and on", *study.figures(pipeline)])
    return table


STUDIES: dict[str, Callable[[Study], Table]] = {f.__name__: f for f in (pruning, surfaces, hierarchy, refinement)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("name", choices=STUDIES)
    parser.add_argument("folder", type=Path, help="meshes or a dataset, with a test split")
    parser.add_argument("--minutes", type=float, default=3, help="for each variant that is a whole model")
    parser.add_argument("--steps", type=int, default=500, help="for each variant that is one VAE")
    parser.add_argument("--scale", choices=HIERARCHIES, default="small", help="the paper's needs GPUs")
    parser.add_argument("--runs", type=Path, default=Path("runs/ablations"))
    options = parser.parse_args()
    folder = options.folder
    dataset = Dataset.open(folder) if Dataset.is_at(folder) else prepare([folder], options.runs / "dataset")[0]
    if not dataset.split("test"):
        parser.error(f"{folder} has no test split")
    table = STUDIES[options.name](
        Study(dataset, options.scale, options.minutes, options.steps, options.runs / options.scale)
    )
    where = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} of a CPU's cores"
    budget = f"{options.steps:,} steps" if options.name in ("pruning", "surfaces") else f"{options.minutes:g} minutes"
    shapes = f"{len(dataset.split('train')):,} training and {len(dataset.split('test'))} test shapes"
    write_section(PAGE, options.name, f"{table}\n\nEach variant trained for {budget} on {where}; {shapes}.")


if __name__ == "__main__":
    main()
