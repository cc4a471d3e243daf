"""Find colours in a file's named arrays or columns, under any common spelling."""

import numpy as np

from voxcube.io.arrays import as_colour

COLOUR_NAMES = ("colour", "color", "colours", "colors", "rgb", "rgba")
CHANNEL_PREFIXES = ("", "diffuse_", "color_", "colour_")
CHANNEL_NAMES = [
    tuple(prefix + channel for channel in channels)
    for channels in (("red", "green", "blue"), ("r", "g", "b"))
    for prefix in CHANNEL_PREFIXES
]


def pop_colour(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Remove the colour from `arrays`, and return it as the attribute `colour`, or return no attribute."""
    keys = {key.lower(): key for key in arrays}
    for key in (keys[name] for name in COLOUR_NAMES if name in keys):
        if arrays[key].shape[1:] in ((3,), (4,)) and arrays[key].dtype.kind in "biuf":
            return {"colour": as_colour(arrays.pop(key)[:, :3])}
    for names in CHANNEL_NAMES:
        if all(name in keys and arrays[keys[name]].ndim == 1 for name in names):
            return {"colour": as_colour(np.stack([arrays.pop(keys[name]) for name in names], 1))}
    return {}
