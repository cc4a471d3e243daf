"""The loop over levels (equation 1), for a batch of objects."""

from dataclasses import replace

from torch import Tensor

from voxcube.geometry.mending import piece_shares
from voxcube.geometry.voxels import Voxels
from voxcube.models.level import Level
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.sampling import Given

CRUMB = 0.01  # a piece with less of the first level's voxels is dropped


def _first_levels(drawer: Drawer, sketch: Tensor | None = None) -> tuple[list[Voxels], list[Tensor]]:
    """Each sample's, and its latent."""
    box = Level(drawer.model.levels[0].vae.full_grid(len(drawer.sources)))
    latent = drawer.latent(0, box, Given(sketch=sketch))
    return drawer.voxels(0, drawer.level(0, latent)), list(latent.features.split(box.grid.counts))


def _in_one_piece(drawer: Drawer, first: Voxels, latent: Tensor) -> Voxels:
    """A shape that falls apart is drawn again from its own outline, which keeps an interpolation near its path."""
    for left in range(drawer.options.settings[0].retries, -1, -1):
        shares = piece_shares(first.ijk)
        first = first.take(shares >= min(CRUMB, shares.max()))
        if not left or piece_shares(first.ijk).min() == 1:
            break
        (first,), (latent,) = _first_levels(drawer, latent)
    return first


def draw_objects(drawer: Drawer) -> list[list[Voxels]]:
    """Each sample's levels, in the unit box."""
    firsts, latents = _first_levels(drawer)
    for number in range(len(firsts)) if drawer.options.settings[0].retries else ():
        wishes, sources = [wish.of_sample(number) for wish in drawer.wishes], [drawer.sources[number]]
        alone = replace(drawer, wishes=wishes, sources=sources, options=drawer.options._replace(progress=None))
        firsts[number] = _in_one_piece(alone, firsts[number], latents[number])
    level, levels = Level.from_voxels(firsts, drawer.device), [firsts]
    for index in range(1, drawer.depth):
        level = drawer.level(index, drawer.latent(index, level, Given()))
        levels.append(drawer.voxels(index, level))
    return [list(each) for each in zip(*levels, strict=True)]
