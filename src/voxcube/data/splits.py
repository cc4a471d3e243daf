"""The split and the category that a path names, and the official splits of drives."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from voxcube.io.lidar.drives.drive import Drive

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
SPLIT_SUFFIX = re.compile(r"[ _-]?(set|split|data)$")
# Inclusive ranges of scene numbers, from `nuscenes.utils.splits` in the nuScenes devkit.
NUSCENES_VALIDATION_RANGES = (
    *((3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332), (344, 346), (519, 524)),
    *((552, 565), (625, 627), (629, 630), (632, 638), (770, 771), (775, 775), (777, 778), (780, 784), (794, 800)),
    *((802, 802), (904, 917), (919, 931), (962, 963), (966, 969), (971, 972), (1059, 1073)),
)
NUSCENES_VALIDATION_SCENES = {
    f"scene-{index:04}" for first, last in NUSCENES_VALIDATION_RANGES for index in range(first, last + 1)
}
NUSCENES_MINI_VALIDATION_SCENES = {"scene-0103", "scene-0916"}

Directories = Sequence[str]  # lowercase names, outermost first


class PathLabels(NamedTuple):
    split: str  # empty if no directory names one
    directories: Directories  # without the one that names the split


def parse_split(name: str) -> str:
    """Return the split that a lowercase `name` such as `test` or `test_set` denotes, or an empty string."""
    return SPLITS.get(SPLIT_SUFFIX.sub("", name), "")


def parse_directories(directories: Directories) -> PathLabels:
    """A held-out split at any depth takes precedence, since `train` can also be a category."""
    splits = [parse_split(name) for name in directories]
    held_out_indices = [index for index, split in enumerate(splits) if split in ("val", "test")]
    indices = held_out_indices or [index for index, split in enumerate(splits) if split]
    if not indices:
        return PathLabels("", directories)
    return PathLabels(splits[indices[0]], [*directories[: indices[0]], *directories[indices[0] + 1 :]])


def label_paths(paths: Sequence[Directories]) -> list[PathLabels]:
    """Each split depends on its own path alone. The other paths only decide whether a top-level `train` has trains."""
    labels = [parse_directories(path) for path in paths]
    top_splits = [parse_split(path[0]) if path else "" for path in paths]
    is_ambiguous = [split == label.split == "train" for split, label in zip(top_splits, labels, strict=True)]
    unambiguous = (label for label, ambiguous in zip(labels, is_ambiguous, strict=True) if not ambiguous)
    categories = {label.directories[0] for label in unambiguous if label.directories}
    has_split_directories = "val" in top_splits or "test" in top_splits
    is_category = "train" in categories or (bool(categories) and not has_split_directories)
    for index, label in enumerate(labels):
        if is_category and is_ambiguous[index] and categories.isdisjoint(label.directories[:1]):
            labels[index] = PathLabels("train", paths[index])
    return labels


def count_common_parents(paths: Sequence[Path]) -> int:
    """Unlike `os.path.commonpath`, this accepts absolute `paths` on different Windows drives."""
    columns = zip(*(path.parent.parts for path in paths), strict=False)
    return len(list(itertools.takewhile(lambda names: len(set(names)) == 1, columns)))


def get_official_split(drive: Drive) -> str:
    if drive.dataset == "nuScenes":
        scenes = NUSCENES_MINI_VALIDATION_SCENES if drive.split == "mini" else NUSCENES_VALIDATION_SCENES
        if drive.name in scenes:
            return "val"
    return parse_split(drive.split) or "train"
