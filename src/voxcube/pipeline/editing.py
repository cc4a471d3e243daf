"""Entering the loop at a later level (section 4.1), everywhere or within a region."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.voxels import Voxels, dense_box, joined
from voxcube.models.config import ModelConfig
from voxcube.models.devices import fast_precision
from voxcube.models.level import Level
from voxcube.pipeline.class_mapping import map_classes
from voxcube.pipeline.drawer import Drawer
from voxcube.pipeline.entering import Entered, entered, is_coarse, whole_hierarchy
from voxcube.pipeline.frames import Frame
from voxcube.pipeline.imputation import complete_attributes, copy_missing_attributes
from voxcube.pipeline.modifications import find_relabeled_voxels, transfer_colours
from voxcube.pipeline.shape import Shape
from voxcube.pipeline.tiling import draw_level
from voxcube.sparse import Grid

CONTEXT = 12  # latent voxels around a region that the networks see


def _translate_voxels(voxels: Voxels, offset: np.ndarray) -> Voxels:
    return replace(voxels, ijk=(voxels.ijk + offset).astype(np.int32)).sorted() if offset.any() else voxels


def _sample_level(drawer: Drawer, index: int, parents: Voxels, known_latents: np.ndarray | None = None) -> Voxels:
    """Sample level `index` under `parents`, whose indices may be negative, on the lattice of `parents`."""
    config = drawer.model.config
    cells = parents.keeping(config.levels[index - 1].attributes)
    if known_latents is not None:  # as an attribute, they follow their voxels when these are sorted
        cells.attributes["known latents"] = known_latents
    offset = -np.minimum(parents.ijk.min(0), 0)
    cells = _translate_voxels(cells, offset)
    known_latents = cells.attributes.pop("known latents", None)
    factor = config.levels[index].vae.factor
    children = _translate_voxels(draw_level(drawer, index, cells, settled=known_latents), -offset * factor)
    return replace(children, voxel_size=parents.voxel_size / factor, origin=parents.origin, crs=parents.crs)


def _complete_level(drawer: Drawer, index: int, voxels: Voxels) -> Voxels:
    """Estimate the attributes that `voxels` need to condition the level after `index`."""
    sample_children = partial(_sample_level, drawer, index + 1) if index + 1 < drawer.depth else None
    return complete_attributes(voxels, drawer.model.config, index, sample_children)


def _with_coarser(levels: list[Voxels], config: ModelConfig, first: int) -> list[Voxels]:
    """`levels` begin at index `first`. Coarser ones are added, and each takes what it lacks from a child."""
    levels = list(levels)
    for index in reversed(range(min(first + 1, first + len(levels) - 1))):
        fine = levels[1 if index == first else 0]
        if index < first:
            factor = config.levels[index + 1].vae.factor
            bare = replace(fine, ijk=fine.ijk // factor, voxel_size=fine.voxel_size * factor, attributes={})
            levels.insert(0, bare.sorted())
        child = np.zeros(len(levels[0]), np.int64)
        child[fine.rows_in(levels[0])] = np.arange(len(fine))
        names = [name for name in config.levels[index].attributes if name in fine.attributes and name != "surface"]
        attributes = {name: fine.attributes[name][child] for name in names} | levels[0].attributes
        levels[0] = replace(levels[0], attributes=attributes, classes=fine.classes)
    return levels


def _redrawn(drawer: Drawer, start: Entered) -> list[Voxels]:
    """Every level after the one that was entered. Colours that a user gave to voxels stay."""
    config = drawer.model.config
    first = start.frame.placed(start.voxels, config.resolutions[start.level])
    levels = [_complete_level(drawer, start.level, first).keeping(config.levels[start.level].attributes)]
    for index in range(start.level + 1, drawer.depth):
        levels.append(_sample_level(drawer, index, levels[-1]))
    return transfer_colours(_with_coarser(levels, config, start.level), start.level, first)


def _cells_in(region: np.ndarray, frame: Frame, level: Voxels, box_shape: list[int]) -> Grid:
    """The voxels that a box [2, 3] touches, within the model's `box_shape` or the extent of `level`."""
    low, high = (np.sort(region, 0) - frame.corner) * (box_shape[0] / frame.side)
    low, high = np.floor(low + 1e-6), np.ceil(high - 1e-6)
    bounds = np.array([np.minimum(level.ijk.min(0), 0), np.maximum(level.ijk.max(0) + 1, box_shape)])
    # A tower or a pit elsewhere must not extend the region to heights that the model was not trained on.
    is_in_footprint = ((level.ijk[:, :2] >= low[:2]) & (level.ijk[:, :2] < high[:2])).all(1)
    heights = level.ijk[is_in_footprint, 2]
    bounds[:, 2] = heights.min(initial=0), heights.max(initial=box_shape[2] - 1) + 1
    low, high = low.clip(*bounds).astype(int), high.clip(*bounds).astype(int)
    if (high <= low).any():
        raise InputError("the region lies outside the shape, or has no volume")
    return Grid.from_ijk(np.argwhere(np.ones(high - low, bool)) + low)


def _within(cells: Grid, ijk: np.ndarray) -> np.ndarray:
    return cells.index_of(ijk).numpy() >= 0


def _changes(before: Voxels, after: Voxels) -> Grid:
    """The voxels that were added or removed."""
    pairs = (before, after), (after, before)
    return Grid.from_ijk(np.concatenate([a.ijk[~_within(b.grid, a.ijk)] for a, b in pairs]))


@torch.no_grad()
def _settled(drawer: Drawer, index: int, original: Voxels, cells: Voxels, loose: Grid) -> np.ndarray:
    """The original's latents at `cells`, as in `Hints`, except where they are `loose`."""
    networks = drawer.model.levels[index]
    near = original.take(_within(cells.grid, original.ijk // networks.config.vae.factor))
    settled = np.zeros((len(cells), 1 + networks.config.vae.latent_channels), np.float32)
    if len(near):
        level = Level.from_voxels([near.keeping(networks.config.attributes)], drawer.device)
        with fast_precision(drawer.device):
            latent = networks.vae.encode(level, cells.grid.to(drawer.device))[0]
        marked = latent.with_features(torch.nn.functional.pad(latent.features, (1, 0), value=1.0))
        settled = marked.to("cpu").on(cells.grid).features.numpy()
    return settled * ~_within(loose, cells.ijk)[:, None]


def _pasted(old: Voxels, new: Voxels, where: Grid, factor: int) -> Voxels:
    """`new` under the voxels `where`, which are `factor` times as large, and `old` elsewhere."""
    new = new.take(_within(where, new.ijk // factor))
    shared = [name for name in old.attributes if name in new.attributes]
    old = old.take(~_within(where, old.ijk // factor))
    return joined([old.keeping(shared), new.keeping(shared)]).sorted()


def _crop_context(new: Voxels, original: Voxels, editable: Grid) -> Voxels:
    """Return `new` within `editable`, and `original` around it up to `CONTEXT` voxels from its bounding box."""
    low, high = editable.ijk.amin(0).numpy() - CONTEXT, editable.ijk.amax(0).numpy() + CONTEXT
    surroundings = original.take(((original.ijk >= low) & (original.ijk <= high)).all(1))
    # Attributes that only `new` has still condition the next level.
    surroundings = surroundings.filled_from(new, new.attributes)
    return _pasted(replace(surroundings, classes=new.classes or original.classes), new, editable, 1)


def _find_connected_voxels(ijk: np.ndarray, is_anchor: np.ndarray) -> np.ndarray:
    """Return a mask [N] of the voxels `ijk` that are connected to one that `is_anchor` marks."""
    from scipy import ndimage

    indices = tuple((ijk - ijk.min(0)).T)
    occupancy = np.zeros(np.ptp(ijk, axis=0) + 1, bool)
    occupancy[indices] = True
    components = ndimage.label(occupancy, np.ones((3, 3, 3)))[0][indices]
    return np.isin(components, components[is_anchor])


def _new_layout(drawer: Drawer, original: Voxels, loose: Grid) -> Voxels:
    """The first level, with its `loose` voxels drawn again."""
    level = drawer.model.levels[0].config
    factor = level.vae.factor
    editable_cells = loose.ijk.numpy() // factor
    offset = -np.minimum(editable_cells.min(0), 0)  # the dense latent starts at index 0
    editable_cells = editable_cells + offset
    translated = _translate_voxels(original, offset * factor)
    box_shape = np.maximum(translated.ijk.max(0) // factor + 1, level.latent_box)
    box_shape[2] = level.latent_box[2]  # taller geometry matters only if it is regenerated
    cells = dense_box(tuple(np.maximum(box_shape, editable_cells.max(0) + 1).tolist()))
    settled = _settled(drawer, 0, translated, cells, Grid.from_ijk(editable_cells))
    layout = _translate_voxels(draw_level(drawer, 0, cells, settled=settled), -offset * factor)
    layout = _pasted(original, layout, loose, 1)
    # The model was not trained above or below its box. There it may continue a structure, but not start one.
    heights = layout.ijk[:, 2]
    is_extrapolated = _within(loose, layout.ijk) & ((heights < 0) | (heights >= level.latent_box[2] * factor))
    return layout.take(_find_connected_voxels(layout.ijk, ~is_extrapolated)) if is_extrapolated.any() else layout


def _redrawn_within(drawer: Drawer, start: Entered, original: Sequence[Voxels], loose: Grid) -> list[Voxels]:
    """Only under the entered level's `loose` voxels, and one voxel of each level around them."""
    config, depth = drawer.model.config, min(drawer.depth, len(original))
    edited = copy_missing_attributes(start.voxels, original[start.level])
    context = _complete_level(drawer, start.level, _crop_context(edited, original[start.level], loose))
    levels = [_pasted(original[start.level], context, loose, 1)]
    for index in range(start.level + 1, depth):
        factor = config.levels[index].vae.factor
        drawn = original[index].take(np.zeros(0, int))
        if len(context):
            drawn = _sample_level(drawer, index, context, _settled(drawer, index, original[index], context, loose))
        loose = loose.dilate()  # so that the seam lies among settled latents, where old and new agree
        levels.append(_pasted(original[index], drawn, loose, factor))
        if index + 1 < depth:
            for _ in range(factor.bit_length() - 1):
                loose = loose.subdivide()
            context = _complete_level(drawer, index, _crop_context(drawn, original[index], loose))
    return _with_coarser(levels, config, start.level)


class Edit(NamedTuple):
    """What stays, and what is to be drawn."""

    frame: Frame
    start: Entered | None = None  # None if the first level is drawn again too
    original: Sequence[Voxels] = ()
    loose: Grid | None = None  # the voxels of the first level, or of that of `start`, under which nothing stays

    @classmethod
    def planned(
        cls,
        config: ModelConfig,
        source: io.Geometry | Shape,
        original: io.Geometry | Shape | None,
        region: ArrayLike | None,
        keep: int | None,
        depth: int,
    ) -> "Edit":
        if keep not in (None, *config.resolutions[:-1]):
            raise InputError(f"keep must be the resolution of a level before the last: {config.resolutions[:-1]}")
        if region is not None and not (np.shape(region) == (2, 3) and np.isfinite(region).all()):
            raise InputError("a region is two corners of three numbers each")
        detailed = isinstance(source, Voxels) and "surface" in source.attributes
        if region is not None and original is None and is_coarse(source, config) and not detailed:
            raise InputError("a region of coarse voxels needs the original, which has the detail to keep")
        frame, start = None, None
        levels: list[Voxels] = []
        if region is not None or original is not None:
            frame, levels = whole_hierarchy(source if original is None else original, config)
        if region is None or original is not None or keep:
            start = entered(source, config, config.resolutions.index(keep) if keep else 0, frame)
            start = start._replace(voxels=map_classes(start.voxels, config.classes))
            if not len(start.voxels):
                raise InputError("the shape has no surface within the model's box")
            if start.level >= min(depth, len(levels) or depth):
                raise InputError(f"these voxels fit the level {config.resolutions[start.level]}, which is not coarse")
        if frame is None:
            assert start
            return cls(start.frame, start)
        index, parts = start.level if start else 0, []
        if start and original is not None and is_coarse(source, config, frame):
            parts.append(_changes(levels[index], start.voxels).dilate().ijk)
            relabeled_ijk = find_relabeled_voxels(start.voxels, levels[index:], is_exact=isinstance(original, Shape))
            parts.append(Grid.from_ijk(relabeled_ijk).dilate().ijk)
        if region is not None:
            side = config.resolutions[index]
            box_shape = [side, side, round(side * config.height)]
            parts.append(_cells_in(np.asarray(region, float), frame, levels[index], box_shape).ijk)
        loose = Grid.from_ijk(torch.cat(parts)) if parts else None
        return cls(frame, start, levels, loose)

    def drawn(self, drawer: Drawer) -> list[Voxels]:
        if self.loose is None:
            assert self.start
            return _redrawn(drawer, self.start)
        levels = list(self.original[: drawer.depth])
        if len(self.loose):
            start = self.start or Entered(self.frame, 0, _new_layout(drawer, self.original[0], self.loose))
            levels = _redrawn_within(drawer, start, self.original, self.loose)
            levels = [new.filled_from(old, ["colour"]) for new, old in zip(levels, self.original, strict=False)]
        return transfer_colours(levels, self.start.level, self.start.voxels, self.original) if self.start else levels
