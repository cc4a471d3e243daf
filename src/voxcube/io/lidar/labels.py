"""What each dataset calls its classes, and the scene class that each name means."""

import functools

import numpy as np

from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.meanings import meaning_of
from voxcube.geometry.points import Points

UNLABELLED, NOISE = -1, -2  # beside the numbers of `SCENE_CLASSES`


def _numbered(names: dict[int, str]) -> tuple[str, ...]:
    return tuple(names.get(number, str(number)) for number in range(max(names) + 1))


KITTI = _numbered(
    {
        **{0: "unlabeled", 1: "outlier", 10: "car", 11: "bicycle", 13: "bus", 15: "motorcycle", 16: "on-rails"},
        **{18: "truck", 20: "other-vehicle", 30: "person", 31: "bicyclist", 32: "motorcyclist", 40: "road"},
        **{44: "parking", 48: "sidewalk", 49: "other-ground", 50: "building", 51: "fence", 52: "other-structure"},
        **{60: "lane-marking", 70: "vegetation", 71: "trunk", 72: "terrain", 80: "pole", 81: "traffic-sign"},
        **{99: "other-object", 252: "moving-car", 253: "moving-bicyclist", 254: "moving-person"},
        **{255: "moving-motorcyclist", 256: "moving-on-rails", 257: "moving-bus", 258: "moving-truck"},
        **{259: "moving-other-vehicle"},
    }
)
WAYMO = (
    *("undefined", "car", "truck", "bus", "other vehicle", "motorcyclist", "bicyclist", "pedestrian", "sign"),
    *("traffic light", "pole", "construction cone", "bicycle", "motorcycle", "building", "vegetation", "tree trunk"),
    *("curb", "road", "lane marker", "other road marking", "walkable", "sidewalk"),
)
WAYMO_BOXES = ("unknown", "vehicle", "pedestrian", "sign", "cyclist")
ASPRS = _numbered(
    {
        **{0: "never classified", 1: "unclassified", 2: "ground", 3: "low vegetation", 4: "medium vegetation"},
        **{5: "high vegetation", 6: "building", 7: "low noise", 8: "ground key point", 9: "water", 10: "rail"},
        **{11: "road surface", 12: "overlap", 13: "wire guard", 14: "wire conductor", 15: "transmission tower"},
        **{16: "wire connector", 17: "bridge deck", 18: "high noise", 19: "overhead structure", 20: "ignored ground"},
        **{21: "snow", 22: "temporal exclusion", 26: "civil structure", 64: "permanent structure", 65: "artefact"},
        **{66: "virtual point", 255: "255"},
    }
)
ASPRS_OF_SCENE = {"road": 11, "sidewalk": 2, "terrain": 2, "building": 6, "vegetation": 5}  # the rest are class 1

_NUMBERS = {"noise": NOISE, "unlabelled": UNLABELLED} | {name: number for number, name in enumerate(SCENE_CLASSES)}


def scene_class(name: str) -> int:
    """A place in `SCENE_CLASSES`, or `UNLABELLED`, or `NOISE`."""
    return _NUMBERS[meaning_of(name) or "other"]


@functools.lru_cache(maxsize=16)
def _table(classes: tuple[str, ...]) -> np.ndarray:
    return np.array([*map(scene_class, classes), UNLABELLED], np.int8)


def scene_labels(points: Points) -> np.ndarray:
    """[P] int8: the `scene_class` of each point. Those that a survey withheld are noise."""
    numbers = points.attributes.get("semantic", np.full(len(points), -1))
    numbers = numbers if numbers.ndim == 1 else numbers[:, 0]
    labels = _table(points.classes)[numbers.astype(np.int32, copy=False).clip(-1, len(points.classes))]
    if "withheld" in points.attributes:
        labels[points.attributes["withheld"] != 0] = NOISE
    return labels
