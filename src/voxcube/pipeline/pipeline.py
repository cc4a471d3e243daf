"""A trained model at work."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.nesting import remove_childless_voxels
from voxcube.geometry.scan_checks import validate_scan
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxels import Voxels
from voxcube.io.scans import read_scan
from voxcube.models.denoiser import NO_CATEGORY
from voxcube.models.devices import choose_device, has_fast_bfloat16
from voxcube.models.folder import load_model
from voxcube.models.hierarchy import Hierarchy
from voxcube.pipeline.completing import carved, evidence, frame_around
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.editing import Edit
from voxcube.pipeline.frames import Frame
from voxcube.pipeline.objects import draw_objects
from voxcube.pipeline.options import Options, check_range
from voxcube.pipeline.painting import painted
from voxcube.pipeline.reconstructing import Reconstruction, reconstruction
from voxcube.pipeline.sampling import Turning
from voxcube.pipeline.shape import Shape
from voxcube.pipeline.tiling import draw_scene
from voxcube.pipeline.wishing import Aim, Listener, Picture, chosen_seed

MAX_COUNT = 1_000_000
GPU_BATCH = 16  # objects; a CPU gains little from a batch, and takes one sample at a time
Editable = io.Geometry | Shape | str | Path


def _opened(source: Editable) -> io.Geometry | Shape:
    return io.read(Path(source).expanduser()) if isinstance(source, str | Path) else source


class Pipeline:
    """A trained model, ready to generate, to edit and to reconstruct."""

    def __init__(self, model: Hierarchy, device: str | torch.device | None = None) -> None:
        """Takes `model` over: it is moved to the device and, where that is faster, to bfloat16."""
        self.device = choose_device(device)
        self.model = model.to(self.device)
        self._listener = Listener(self.model, self.device)
        if has_fast_bfloat16(self.device):
            for name, parameter in self.model.named_parameters():
                if parameter.ndim > 1 and "attribute_heads" not in name:  # cast once, and not at every step
                    parameter.data = parameter.data.bfloat16()

    @classmethod
    def from_pretrained(
        cls, name: str | Path = "bundled:objects", *, device: str | torch.device | None = None
    ) -> Pipeline:
        """A bundled model by its name, or a folder that `voxcube train` wrote."""
        return cls(load_model(name), device)

    @property
    def categories(self) -> tuple[str, ...]:
        return self.model.config.categories

    @property
    def resolutions(self) -> list[int]:
        return self.model.config.resolutions

    def __call__(self, prompt: str | None = None, **options: Any) -> list[Shape]:
        """All the shapes of `stream`, which lists the options."""
        return list(self.stream(prompt, **options))

    def stream(
        self,
        prompt: str | None = None,
        *,
        category: str | None = None,
        image: Picture | None = None,
        scan: Scan | str | Path | None = None,
        voxels: int | None = None,
        count: int = 1,
        seed: int | None = None,
        **rest: Any,
    ) -> Iterator[Shape]:
        """New shapes, one at a time. `Options.checked` lists the `rest`.

        Without a `prompt`, a `category` or an `image`, each shape draws a category. A scene completes a `scan`, in
        its frame, and has about so many `voxels` a chunk. Shape i depends on `seed` and i alone.
        """
        check_range("count", count, 1, MAX_COUNT)
        config, options = self.model.config, Options.checked(self.model.config, **rest)
        if scan is not None and not (config.takes_scans and config.metres):
            raise InputError("this model takes no scan; `city` does")
        seen = read_scan(Path(scan).expanduser()) if isinstance(scan, str | Path) else scan
        if seen and config.metres:
            validate_scan(seen, max(config.metres, options.size or 0))
        aim = self._listener.aim(prompt, category, seed, image, voxels)
        aim = aim._replace(voxels=voxels or 0) if seen else aim  # a scan shows how built up its street is
        batch = 1 if self.device.type == "cpu" or config.metres else GPU_BATCH
        groups = (range(first, min(first + batch, count)) for first in range(0, count, batch))
        return (shape for indices in groups for shape in self._generate(self._drawer(aim, indices, options), seen))

    def interpolate(
        self,
        prompt: str | None = None,
        to_prompt: str | None = None,
        *,
        category: str | None = None,
        to_category: str | None = None,
        seed: int | None = None,
        to_seed: int | None = None,
        image: Picture | None = None,
        voxels: int | None = None,
        count: int = 5,
        **rest: Any,
    ) -> Iterator[Shape]:
        """`count` shapes that lead from the first of one seed, prompt or category to the first of another.

        What the far end does not name, it shares with the near one. The other options are those of `stream`.
        """
        check_range("count", count, 2, MAX_COUNT)
        options = Options.checked(self.model.config, **rest)
        near = self._listener.aim(prompt, category, seed, image, voxels)
        far = near._replace(seed=near.seed if to_seed is None else chosen_seed(to_seed))
        if to_prompt is not None or to_category is not None:
            far = self._listener.aim(to_prompt, to_category, far.seed, voxels=voxels)

        def between(blend: float) -> Shape:
            aims = [aim for aim, weight in ((near, 1 - blend), (far, blend)) if weight]
            wishes, sources = zip(*(aim.draw([0], len(self.categories)) for aim in aims), strict=True)
            noise = [Turning(sources[0][0], sources[-1][0], blend)] if aims[0].seed != aims[-1].seed else sources[0]
            return self._generate(Drawer(self.model, options, wishes, noise, blend))[0]

        return (between(index / (count - 1)) for index in range(count))

    def edit(self, source: Editable, prompt: str | None = None, **options: Any) -> Shape:
        """The first shape of `variations`, which lists the options."""
        return next(self.variations(source, prompt, **options))

    def variations(
        self,
        source: Editable,
        prompt: str | None = None,
        *,
        category: str | None = None,
        region: ArrayLike | None = None,
        original: Editable | None = None,
        keep: int | None = None,
        count: int = 1,
        seed: int | None = None,
        **rest: Any,
    ) -> Iterator[Shape]:
        """Detailed shapes from coarse voxels or a rough mesh, in its frame. `Options.checked` lists the `rest`.

        Coarse voxels enter at the level that they fit; a mesh or a finished shape at the resolution `keep`, by default
        the first. Given the `original` that the voxels were edited from, only their changes are drawn again. A
        `region` [2, 3], a box in the shape's units, is drawn again and nothing else; of a finished shape, from nothing.
        """
        check_range("count", count, 1, MAX_COUNT)
        options, aim = Options.checked(self.model.config, **rest), self._listener.aim(prompt, category, seed)
        if options.size:
            raise InputError("an edit stays in its input's frame, so it takes no size")
        aim = aim._replace(category=NO_CATEGORY) if aim.category is None else aim
        before = None if original is None else _opened(original)
        edit = Edit.planned(self.model.config, _opened(source), before, region, keep, len(options.settings))
        drawers = (self._drawer(aim, [index], options) for index in range(count))
        return (self._finished(drawer, [edit.drawn(drawer)], edit.frame)[0] for drawer in drawers)

    def _drawer(self, aim: Aim, indices: Sequence[int], options: Options) -> Drawer:
        wish, sources = aim.draw(indices, len(self.categories))
        return Drawer(self.model, options, [wish], sources)

    def _generate(self, drawer: Drawer, scan: Scan | None = None) -> list[Shape]:
        config, size = self.model.config, drawer.options.size
        if not config.metres:
            shapes = self._finished(drawer, draw_objects(drawer), Frame(np.full(3, -0.5), 1.0))
            return [shape.standing(size) if size else shape for shape in shapes]
        voxel = config.metres / self.resolutions[0]
        width = math.ceil((size or config.metres) / voxel - 1e-6)
        if scan is None:
            frame = Frame.on_ground(np.zeros(3), config.metres, width * voxel)
            return self._finished(drawer, [draw_scene(drawer, width, None)], frame)
        frame = frame_around(scan, config, width * voxel)
        scan = evidence(scan, frame, config)
        levels = carved(draw_scene(drawer, width, scan), scan, self.resolutions[drawer.depth - 1])
        return self._finished(drawer, [levels], frame)

    def _finished(self, drawer: Drawer, hierarchies: list[list[Voxels]], frame: Frame) -> list[Shape]:
        placed = [list(map(frame.placed, levels, self.resolutions)) for levels in hierarchies]
        if any(level.vae.parent_corruption for level in self.model.config.levels):
            placed = list(map(remove_childless_voxels, placed))
        placed = painted(drawer, placed) if drawer.options.colour else placed
        seconds = tuple(drawer.seconds.get(index, 0) / len(placed) for index in range(drawer.depth))
        numbers = drawer.wishes[-(drawer.blend > 0.5)].categories
        if drawer.options.progress:
            drawer.options.progress(1.0)
        names = (None if number == NO_CATEGORY else self.categories[number] for number in numbers)
        return [Shape(levels, name, seconds) for levels, name in zip(placed, names, strict=True)]

    def assess(self, mesh: Mesh) -> Reconstruction:
        """Each true level of `mesh` through its VAE and back, with its scores. A scene is in metres."""
        return reconstruction(self.model, mesh, self.device)

    def reconstruct(self, mesh: Mesh) -> tuple[Shape, list[float]]:
        """The shape and the grid IoUs of `assess`."""
        return self.assess(mesh)[:2]
