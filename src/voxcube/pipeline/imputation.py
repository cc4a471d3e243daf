"""Estimation of the attributes that edited voxels lack.

A denoiser has one noise level for all attributes of the coarser level, so it is conditioned on all of them or on none.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from voxcube.geometry.nearest import find_nearest_rows
from voxcube.geometry.orientation import estimate_normals, estimate_surface
from voxcube.geometry.voxels import Voxels
from voxcube.models.config import ModelConfig
from voxcube.pipeline.class_mapping import NO_CLASS

GEOMETRIC_ATTRIBUTES = ("normal", "surface")
MISSING_VALUES = {"normal": 0, "surface": -1, "semantic": NO_CLASS}
MIN_NORMAL_LENGTH = 1e-6
NORMAL_LENGTH_TOLERANCE = 0.05  # unit normals in reduced precision are preserved exactly


def _find_missing_rows(voxels: Voxels, name: str) -> np.ndarray:
    """Return a mask [N] of the voxels without a value for the attribute `name`."""
    values = voxels.attributes.get(name)
    if values is None:
        return np.ones(len(voxels), bool)
    if name == "normal":
        return np.linalg.norm(values, axis=1) < MIN_NORMAL_LENGTH
    if name == "surface":
        return values[:, 0] == MISSING_VALUES[name]
    return values == NO_CLASS if name == "semantic" else np.zeros(len(voxels), bool)


def _set_rows(voxels: Voxels, name: str, mask: np.ndarray, values: np.ndarray) -> Voxels:
    """Return `voxels` with `values` in the `mask` rows of the attribute `name`."""
    if not mask.all():
        merged = voxels.attributes[name].copy()
        merged[mask] = values
        values = merged
    return replace(voxels, attributes=voxels.attributes | {name: values})


def copy_missing_attributes(edited: Voxels, original: Voxels) -> Voxels:
    """Fill gaps in `edited` from the same voxels of `original`. Values of added voxels remain marked as missing."""
    rows = edited.rows_in(original)
    for name in MISSING_VALUES.keys() & original.attributes.keys():
        is_missing = _find_missing_rows(edited, name)
        values = original.attributes[name][rows[is_missing]]
        values[rows[is_missing] < 0] = MISSING_VALUES[name]
        edited = _set_rows(edited, name, is_missing, values)
    edited = edited.filled_from(original, original.attributes)
    return replace(edited, classes=edited.classes or original.classes)


def _complete_normals(voxels: Voxels, is_scene: bool) -> Voxels:
    is_missing = _find_missing_rows(voxels, "normal")
    if is_missing.any():
        voxels = _set_rows(voxels, "normal", is_missing, estimate_normals(voxels.ijk, is_missing, is_scene))
    normals = voxels.attributes["normal"]
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    is_unnormalized = abs(lengths[:, 0] - 1) > NORMAL_LENGTH_TOLERANCE
    return _set_rows(voxels, "normal", is_unnormalized, normals[is_unnormalized] / lengths[is_unnormalized])


def _complete_surface(voxels: Voxels, is_scene: bool) -> Voxels:
    is_missing = _find_missing_rows(voxels, "surface")
    if not is_missing.any():
        return voxels
    normals = _complete_normals(voxels, is_scene).attributes["normal"]
    return _set_rows(voxels, "surface", is_missing, estimate_surface(voxels.ijk, normals)[is_missing])


def _complete_attribute(voxels: Voxels, name: str, children: Voxels | None, config: ModelConfig) -> Voxels:
    """Fill the attribute `name` from `children`, or else from the nearest value, or else with a neutral one."""
    is_missing = _find_missing_rows(voxels, name)
    if children is not None and name in children.attributes:
        child_rows = np.zeros(len(voxels), np.int64)
        child_rows[children.rows_in(voxels)] = np.arange(len(children))
        return _set_rows(voxels, name, is_missing, children.attributes[name][child_rows[is_missing]])
    if not is_missing.all():
        source = voxels.take(~is_missing)
        nearest_rows = find_nearest_rows(source.ijk, voxels.ijk[is_missing])
        return _set_rows(voxels, name, is_missing, source.attributes[name][nearest_rows])
    attribute = config.attribute(name)
    if attribute.kind == "classes":
        return _set_rows(voxels, name, is_missing, np.zeros(len(voxels), np.int32))
    neutral_value = np.mean(attribute.span or (0, 0))
    neutral_values = np.full((len(voxels), attribute.channels or 1), neutral_value, np.float32)
    return _set_rows(voxels, name, is_missing, neutral_values[:, 0] if attribute.channels == 1 else neutral_values)


def complete_attributes(
    voxels: Voxels, config: ModelConfig, index: int, sample_children: Callable[[Voxels], Voxels] | None
) -> Voxels:
    """Return `voxels` with every attribute of level `index` if they have a value for any, and otherwise with none.

    Normals and the surface are estimated from occupancy. Other attributes come from an unconditioned sample of the next
    level by `sample_children`. If that is None, no level is conditioned on the result, and absent ones remain absent.
    """
    names = config.levels[index].attributes
    missing_masks = {name: _find_missing_rows(voxels, name) for name in names}
    if all(mask.all() for mask in missing_masks.values()):
        return voxels.keeping(voxels.attributes.keys() - set(names))
    if sample_children is None:
        names = tuple(name for name in names if name in voxels.attributes)
    if "normal" in names:
        voxels = _complete_normals(voxels, bool(config.metres))
    if "surface" in names:
        voxels = _complete_surface(voxels, bool(config.metres))
    incomplete_names = [name for name in names if name not in GEOMETRIC_ATTRIBUTES and missing_masks[name].any()]
    children = sample_children(voxels.keeping(())) if sample_children and incomplete_names else None
    for name in incomplete_names:
        voxels = _complete_attribute(voxels, name, children, config)
    return replace(voxels, classes=config.classes) if "semantic" in names else voxels
