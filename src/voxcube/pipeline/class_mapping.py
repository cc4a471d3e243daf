"""Conversion of an input's class labels, or class colours, to the class indices of a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.classes import class_colours
from voxcube.geometry.meanings import meaning_of
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels
from voxcube.io.cells import UNPAINTED, unpacked

Labeled = TypeVar("Labeled", Mesh, Voxels)
NO_CLASS = -1
COLOUR_TOLERANCE = 3.5 / 255  # covers a conversion to 8-bit linear colours and back
MIN_CLASS_COLOUR_FRACTION = 0.25  # of the painted voxels; fewer matches are coincidental


def find_painted_voxels(colour: np.ndarray) -> np.ndarray:
    """Return a mask [N] of the `colour` rows that differ from the placeholder that voxel formats write."""
    placeholder = unpacked(np.array([UNPAINTED])) / 255
    return abs(colour - placeholder).max(1) > 0.5 / 255


def classify_colours(colour: np.ndarray, classes: Sequence[str]) -> np.ndarray | None:
    """Return each `colour` row's index in `classes` or `NO_CLASS`, or None if they are not class colours."""
    labels = np.full(len(colour), NO_CLASS, np.int32)
    for index, class_colour in enumerate(class_colours(np.arange(len(classes)), classes)):
        labels[abs(colour - class_colour).max(1) <= COLOUR_TOLERANCE] = index
    min_match_count = max(1, MIN_CLASS_COLOUR_FRACTION * np.count_nonzero(find_painted_voxels(colour)))
    return labels if np.count_nonzero(labels != NO_CLASS) >= min_match_count else None


def _find_class_index(name: str, classes: Sequence[str]) -> int:
    scene_class = meaning_of(name) or "other"
    for candidate in (name, name.lower(), scene_class):
        if candidate in classes:
            return classes.index(candidate)
    synonyms = (index for index, candidate in enumerate(classes) if meaning_of(candidate) == scene_class)
    return next(synonyms, NO_CLASS)


def _convert_labels(labels: np.ndarray, names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    if not names and labels.max(initial=0) >= len(classes):
        raise InputError(
            f"'semantic' contains {labels.max()}, but the model has {len(classes)} classes; "
            f"name the labels in 'classes', or use indices into: {', '.join(classes)}"
        )
    names = names or classes
    table = np.array([*(_find_class_index(name, classes) for name in names), NO_CLASS], np.int32)
    return table[labels.astype(np.int64).clip(NO_CLASS, len(names))]


def map_classes(shape: Labeled, classes: tuple[str, ...]) -> Labeled:
    """Return `shape` with `semantic` as indices into `classes` or `NO_CLASS`, and without it if no label is usable."""
    if not classes:
        return shape
    attributes = dict(shape.attributes)
    labels = attributes.pop("semantic", None)
    if labels is not None:
        labels = _convert_labels(labels.ravel(), shape.classes, classes)
    elif "colour" in attributes:
        labels = classify_colours(attributes["colour"], classes)
    if labels is None or (labels == NO_CLASS).all():
        return replace(shape, attributes=attributes)
    return replace(shape, attributes=attributes | {"semantic": labels}, classes=classes)


def assign_default_class(voxels: Voxels) -> Voxels:
    """Return `voxels` with `NO_CLASS` replaced by the class `other`, or by the first class if there is none."""
    labels = voxels.attributes.get("semantic")
    if labels is None:
        return voxels
    default_index = voxels.classes.index("other") if "other" in voxels.classes else 0
    labels = np.where(labels == NO_CLASS, default_index, labels)
    return replace(voxels, attributes=voxels.attributes | {"semantic": labels})
