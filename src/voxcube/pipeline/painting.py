"""Giving a hierarchy colour."""

from dataclasses import replace

import numpy as np

from voxcube.geometry.upsampling import upsample_colors
from voxcube.geometry.voxels import Voxels
from voxcube.models.level import Level
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.sampling import sample_latent


def _spread(source: Voxels, target: Voxels) -> Voxels:
    """`target` with the colours of another level."""
    if target.voxel_size > source.voxel_size:
        rows = source.rows_in(target)
        sums = np.stack([np.bincount(rows, own, len(target)) for own in source.attributes["colour"].T], 1)
        colour = sums / np.maximum(np.bincount(rows, minlength=len(target)), 1)[:, None]
    else:
        colour = upsample_colors(source, target)
    return replace(target, attributes=target.attributes | {"colour": colour.astype(np.float32).clip(0, 1)})


def coloured_like(levels: list[Voxels], index: int, colour: np.ndarray) -> list[Voxels]:
    """Every level with the colours [N, 3] of one."""
    source = replace(levels[index], attributes=levels[index].attributes | {"colour": colour})
    return [source if level is levels[index] else _spread(source, level) for level in levels]


def painted(drawer: Drawer, hierarchies: list[list[Voxels]]) -> list[list[Voxels]]:
    """By the model's painter, if it has one, unless they have colours already."""
    if "colour" in hierarchies[0][-1].attributes:
        return hierarchies
    for index, networks in enumerate(drawer.model.levels[: drawer.depth]):
        if painter := networks.painter:
            own = [levels[index].keeping(networks.config.attributes) for levels in hierarchies]
            level, settings = Level.from_voxels(own, drawer.device), painter.config.sampling
            latent = sample_latent(painter, level, drawer.wishes, drawer.sources, settings, drawer.blend)
            colours = painter.decode_colors(latent).cpu().split(level.grid.counts)
            return [coloured_like(x, index, c.numpy()) for x, c in zip(hierarchies, colours, strict=True)]
    return hierarchies
