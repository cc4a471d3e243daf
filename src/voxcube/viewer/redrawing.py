"""From a file to the model's levels, and from a draft to a detailed shape."""

from dataclasses import replace
from typing import Any

import numpy as np

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.voxels import Voxels
from voxcube.models.config import ModelConfig
from voxcube.pipeline import Pipeline, Shape
from voxcube.pipeline.entering import whole_hierarchy
from voxcube.viewer.draft import Draft


def levels_of(file: io.Geometry, config: ModelConfig) -> tuple[Voxels, ...]:
    levels = whole_hierarchy(file, config)[1]
    if not all(map(len, levels)):
        raise InputError("the shape has no surface within the model's box")
    return tuple(levels)


def _outline(draft: Draft) -> list[Voxels]:
    """The levels down to the edited one."""
    return [*draft.levels[: draft.brush], draft.edited(draft.brush, label_additions=False)]


def _without_negatives(levels: list[Voxels]) -> list[Voxels]:
    """In the same place, on a lattice whose corner lies below voxels that were added outside the model's box."""
    coarsest = levels[0].voxel_size
    shift = np.minimum(levels[-1].ijk.min(0) // round(coarsest / levels[-1].voxel_size), 0)
    return [
        replace(v, ijk=v.ijk - shift * round(coarsest / v.voxel_size), origin=v.origin + shift * coarsest).sorted()
        for v in levels
    ]


def whole(pipeline: Pipeline, draft: Draft, **wish: Any) -> Shape:
    """All the detail under the edited level."""
    if draft.as_opened:
        return pipeline.edit(draft.edited(0, label_additions=False), **wish)
    return pipeline.edit(Shape(_without_negatives(_outline(draft))), keep=pipeline.resolutions[draft.brush], **wish)


def changes(pipeline: Pipeline, draft: Draft, **wish: Any) -> Shape:
    """Only the detail around what was added or removed."""
    edited = draft.edited(draft.brush, label_additions=False)
    return pipeline.edit(edited, original=Shape(list(draft.levels)), **wish)


def region(pipeline: Pipeline, draft: Draft, box: np.ndarray, **wish: Any) -> Shape:
    """Something else in a box [2, 3] of the edited level's cells."""
    corners = draft.lattice.origin + (box + np.array([[0], [1]])) * draft.lattice.voxel_size
    return pipeline.edit(Shape(list(draft.levels)), region=corners, **wish)
