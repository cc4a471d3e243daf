"""Labels and colours that a user changed in coarse voxels, relative to the original shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.mending import piece_shares
from voxcube.geometry.voxels import Voxels
from voxcube.pipeline.class_mapping import NO_CLASS, classify_colours, find_painted_voxels
from voxcube.pipeline.painting import coloured_like

MIN_COLOUR_CHANGE = 0.15  # per channel; above the error of a 255-colour palette
MIN_RELABELED_GROUP_SIZE = 24  # face-connected voxels; groups in unedited scenes have up to about 10


def _find_modified_voxels(edited: Voxels, name: str, original: Sequence[Voxels], tolerance: float) -> np.ndarray:
    """Return a mask [N] of the voxels whose attribute `name` matches no voxel of the `original` levels within them."""
    is_modified = np.ones(len(edited), bool)
    for level in original:
        if name in level.attributes:
            rows = level.rows_in(edited)
            differences = abs(level.attributes[name] - edited.attributes[name][rows]).reshape(len(level), -1)
            is_modified[rows[(rows >= 0) & (differences.max(1) <= tolerance)]] = False
    return is_modified


def find_relabeled_voxels(edited: Voxels, original: Sequence[Voxels], is_exact: bool) -> np.ndarray:
    """Return the coordinates [R, 3] of new class labels. `original` starts at the level of `edited`.

    Unless `is_exact`, its coarse labels were derived from its finest level. Generated coarse labels differ from those
    in small groups of voxels, which are not edits.
    """
    if "semantic" not in edited.attributes or "semantic" not in original[0].attributes:
        return edited.ijk[:0]
    labels = edited.attributes["semantic"]
    is_relabeled = (labels != NO_CLASS) & _find_modified_voxels(
        edited, "semantic", original[:1] if is_exact else original, 0
    )
    for label in () if is_exact else np.unique(labels[is_relabeled]):
        rows = np.flatnonzero(is_relabeled & (labels == label))
        group_sizes = np.rint(piece_shares(edited.ijk[rows]) * len(rows))
        is_relabeled[rows] = group_sizes >= MIN_RELABELED_GROUP_SIZE
    return edited.ijk[is_relabeled]


def _has_user_colours(edited: Voxels, result: Voxels) -> bool:
    """Return whether the colours of `edited` vary, and do not merely display labels that `result` has."""
    colour = edited.attributes.get("colour")
    if colour is None or not np.ptp(colour, axis=0).any():
        return False
    if "semantic" not in result.attributes:
        return True
    return all(classify_colours(colour, classes) is None for classes in (result.classes, SCENE_CLASSES))


def transfer_colours(levels: list[Voxels], index: int, edited: Voxels, original: Sequence[Voxels] = ()) -> list[Voxels]:
    """Apply the user's colours in `edited`, which is level `index`, to `levels`.

    Colours that `levels` already have are replaced only where `edited` differs from coloured `original` levels.
    """
    if not _has_user_colours(edited, levels[-1]):
        return levels
    if "colour" not in levels[-1].attributes:
        source = levels[index].keeping(()).filled_from(edited, ["colour"])
        return coloured_like(levels, index, source.attributes["colour"])
    if not original or "colour" not in original[-1].attributes:
        return levels
    is_modified = _find_modified_voxels(edited, "colour", original[index:], MIN_COLOUR_CHANGE)
    repainted = edited.take(is_modified & find_painted_voxels(edited.attributes["colour"]))
    if not len(repainted):
        return levels
    return [*levels[:index], *(_overwrite_colours(level, repainted) for level in levels[index:])]


def _overwrite_colours(level: Voxels, repainted: Voxels) -> Voxels:
    rows = level.rows_in(repainted)
    colour = np.where(rows[:, None] >= 0, repainted.attributes["colour"][rows], level.attributes["colour"])
    return replace(level, attributes=level.attributes | {"colour": colour})
