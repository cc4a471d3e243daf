"""Drawing a level of one shape window by window, so that it may be wider than the networks' box (outpainting).

Each window is told the latents that earlier ones settled, and is decoded with its neighbours' in view.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from voxcube.geometry.labelling import within_coarser_classes
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxels import Voxels, dense_box, joined
from voxcube.kernels import morton
from voxcube.models.config import LevelConfig
from voxcube.models.level import Level
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.sampling import Given
from voxcube.sparse import SparseTensor

OVERLAP = 0.25  # of a window at the first level, where it has to carry roads and buildings on
CONTEXT = 6  # latent voxels around a later level's window, and around each that is decoded
TOLERATED = 1.5  # times its box: the widest object that is drawn at once


class Window(NamedTuple):
    """Each corner is [2], along x and y, in latent voxels."""

    low: np.ndarray
    high: np.ndarray
    context: int  # how far it sees beyond those

    def holds(self, ijk: np.ndarray, margin: int = 0) -> np.ndarray:
        (x, y), low, high = ijk.T[:2], self.low - margin, self.high + margin
        return (x >= low[0]) & (x < high[0]) & (y >= low[1]) & (y < high[1])

    def seen(self, cells: Voxels, scan: Scan | None, side: int) -> tuple[np.ndarray, Voxels, Scan | None]:
        """The rows of `cells` that it sees; and those, and the scan, as if it began the unit box."""
        rows = np.flatnonzero(self.holds(cells.ijk, self.context))
        attributes = {name: values[rows] for name, values in cells.attributes.items()} | {"": rows}
        own = replace(cells, ijk=cells.ijk[rows] - self.corner, attributes=attributes).sorted()
        return own.attributes.pop(""), own, scan and scan.transformed(np.eye(3), -self.corner / side)

    @property
    def corner(self) -> np.ndarray:
        return np.append(np.maximum(self.low - self.context, 0), 0).astype(np.int32)


def _windows(cells: Voxels, side: int, dense: bool, widest: float) -> list[Window]:
    """From the middle outwards."""
    low, high = cells.ijk[:, :2].min(0), cells.ijk[:, :2].max(0) + 1
    if high.max() <= widest:
        return [Window(np.zeros(2, int), high, 0)]
    spans = []
    for first, last in zip(low, high, strict=True):
        if dense:
            count = math.ceil(max(last - first - side, 0) / (side * (1 - OVERLAP))) + 1
            spans.append([(start, start + side) for start in np.linspace(first, last - side, count).round()])
        else:
            count = math.ceil((last - first) / max(side - 2 * CONTEXT, side // 2))
            spans.append(list(itertools.pairwise(np.linspace(first, last, count + 1).round())))
    corners = (np.array(pair, int).T for pair in itertools.product(*spans))
    windows = [Window(low, high, 0 if dense else CONTEXT) for low, high in corners]
    return sorted(windows, key=lambda window: np.abs(window.low + window.high - low - high).sum())


def _decoded(drawer: Drawer, index: int, latents: Voxels, scan: Scan | None, widest: float) -> Iterator[Voxels]:
    """In squares whose side is a power of two, one after another in Morton order, and so sorted as a whole."""
    level = drawer.model.levels[index].config
    side, factor, reach = level.latent_resolution, level.vae.factor, int(latents.ijk.max()) + 1
    square = 1 << (max(side, reach if reach <= widest else int(latents.ijk[:, 2].max()) + 1) - 1).bit_length()
    places = np.unique(latents.ijk[:, :2] // square @ np.array([1 << 16, 1]))
    places = np.stack([places >> 16, places & 0xFFFF, 0 * places], 1)
    for place in places[np.argsort(morton.encode(places)), :2]:
        window = Window(place * square, (place + 1) * square, CONTEXT)
        _, own, own_scan = window.seen(latents, scan, side)
        latent = Level.from_voxels([own], drawer.device)
        (voxels,) = drawer.voxels(
            index, drawer.level(index, SparseTensor(latent.grid, latent.attributes["x"]), own_scan)
        )
        voxels = replace(voxels, ijk=voxels.ijk + window.corner * factor)
        yield voxels.take(window.holds(voxels.ijk // factor)).sorted()


def draw_level(
    drawer: Drawer, index: int, cells: Voxels, scan: Scan | None = None, settled: np.ndarray | None = None
) -> Voxels:
    """The level on the latent voxels `cells`, none below index 0, keeping any `settled` as in `Hints`."""
    level = drawer.model.levels[index].config
    side = level.latent_resolution
    settled = np.zeros((len(cells), 1 + level.vae.latent_channels), np.float32) if settled is None else settled
    widest = side * (1 if drawer.model.config.metres else TOLERATED)
    windows = _windows(cells, side, index == 0, widest)
    for number, window in enumerate(windows):
        rows, own, own_scan = window.seen(cells, scan, side)
        if (new := window.holds(cells.ijk[rows]) & (settled[rows, 0] == 0)).any():
            given = Given(own_scan, torch.from_numpy(settled[rows]).to(drawer.device))
            latent = drawer.latent(index, Level.from_voxels([own], drawer.device), given, number, len(windows))
            settled[rows[new]] = np.insert(latent.features.cpu().numpy()[new], 0, 1, 1)
    squares = _decoded(drawer, index, replace(cells, attributes={"x": settled[:, 1:]}), scan, widest)
    informed = scan is not None and index < len(drawer.model.levels) - 1  # it sees cars that a coarser level missed
    if drawer.options.settings[index].inherits_classes and "semantic" in cells.attributes and not informed:
        squares = (within_coarser_classes(square, cells, level.vae.factor) for square in squares)
    return joined(list(squares))


def box_around(first: Voxels, level: LevelConfig) -> Voxels:
    """The dense latent voxels of a first level, which may be wider than the networks' box."""
    return dense_box(tuple(np.maximum(first.ijk.max(0) // level.vae.factor + 1, level.latent_box).tolist()))


def draw_onwards(drawer: Drawer, levels: list[Voxels], scan: Scan | None = None) -> list[Voxels]:
    while len(levels) < drawer.depth:
        levels = [*levels, draw_level(drawer, len(levels), levels[-1], scan)]
    return levels


def draw_scene(drawer: Drawer, width: int, scan: Scan | None) -> list[Voxels]:
    """The levels of a square that is `width` of the first level's voxels wide."""
    first = drawer.model.levels[0].config
    cells = max(first.latent_resolution, math.ceil(width / first.vae.factor))
    layout = draw_level(drawer, 0, dense_box((cells, cells, first.latent_box[2])), scan)
    inside = layout.ijk[:, :2].max(1) < width
    return draw_onwards(drawer, [layout.take(inside) if inside.any() else layout], scan)
