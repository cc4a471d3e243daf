"""The classes of a street, to which every dataset's own labels are mapped, and their colours."""

import colorsys
import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxcube.geometry.meanings import meaning_of
from voxcube.geometry.mesh import Mesh

SCENE_COLOURS = {
    "road": (96, 98, 112),
    "sidewalk": (196, 186, 176),
    "terrain": (164, 196, 112),
    "building": (232, 166, 112),
    "vegetation": (58, 142, 76),
    "vehicle": (56, 118, 226),
    "pole": (240, 208, 48),
    "fence": (156, 104, 84),
    "person": (226, 56, 72),
    "other": (170, 128, 196),
}
SCENE_CLASSES = tuple(SCENE_COLOURS)
GROUND_CLASSES = ("road", "sidewalk", "terrain")


def class_colour(name: str) -> tuple[int, ...]:
    """From 0 to 255. A name that is no street class has a colour of its own, the same in every file."""
    if name in SCENE_COLOURS:
        return SCENE_COLOURS[name]
    hue, lightness, saturation = hashlib.sha256(name.encode()).digest()[:3]
    if (meaning := meaning_of(name)) in SCENE_COLOURS:  # a shade of it, such as a `car` of `vehicle`
        shades = zip(SCENE_COLOURS[str(meaning)], (hue, lightness, saturation), strict=True)
        return tuple(min(round(channel * (0.8 + 0.3 * shade / 256)), 255) for channel, shade in shades)
    colour = colorsys.hls_to_rgb(hue / 256, 0.4 + 0.3 * lightness / 256, 0.5 + 0.4 * saturation / 256)
    return tuple(round(255 * channel) for channel in colour)


def class_colours(semantic: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """[N, 3] from 0 to 1. A class with no name goes by its number."""
    numbers = np.unique(semantic)
    names = [classes[number] if 0 <= number < len(classes) else str(number) for number in numbers]
    palette = np.array([class_colour(name) for name in names], np.float32).reshape(-1, 3) / 255
    return palette.take(np.searchsorted(numbers, semantic), 0)


def is_labelled(mesh: Mesh) -> bool:
    semantic = mesh.attributes.get("semantic")
    return semantic is not None and semantic.ndim == 1 and semantic.dtype.kind in "iu"


def class_coloured(mesh: Mesh) -> Mesh:
    """With the attribute `colour` made from `semantic`. A mesh with colours of its own, or no classes, is unchanged."""
    if not is_labelled(mesh) or "colour" in mesh.attribute_names:
        return mesh
    colours = class_colours(mesh.attributes["semantic"], mesh.classes)
    return replace(mesh, attributes=mesh.attributes | {"colour": colours})


def is_street(mesh: Mesh) -> bool:
    """Whether it has ground of the street classes, and the size of a place in metres."""
    return bool(vertices_in(mesh, *GROUND_CLASSES).any() and mesh.extents[:2].max() >= 10)


def vertices_in(mesh: Mesh, *names: str) -> np.ndarray:
    """[V]: whether each vertex is of one of these classes."""
    if not is_labelled(mesh):
        return np.zeros(len(mesh.vertices), bool)
    numbers = [number for number, name in enumerate(mesh.classes) if name in names]
    return np.isin(mesh.attributes["semantic"], numbers, kind="sort")
