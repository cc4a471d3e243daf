"""The named colors of the captions, and the fixed colors of common materials."""

from collections.abc import Sequence

import numpy as np

from procedural.sampling import choose

Color = tuple[float, float, float]  # sRGB, from 0 to 1
PALETTE: dict[str, Color] = {
    "red": (0.80, 0.15, 0.13),
    "orange": (0.93, 0.50, 0.13),
    "yellow": (0.95, 0.80, 0.20),
    "green": (0.25, 0.58, 0.25),
    "teal": (0.13, 0.56, 0.56),
    "blue": (0.17, 0.36, 0.78),
    "purple": (0.47, 0.25, 0.64),
    "pink": (0.94, 0.56, 0.67),
    "white": (0.93, 0.93, 0.91),
    "beige": (0.85, 0.77, 0.62),
    "gray": (0.52, 0.53, 0.55),
    "black": (0.12, 0.12, 0.13),
    "brown": (0.42, 0.26, 0.15),
    "wooden": (0.72, 0.52, 0.31),
    "metal": (0.70, 0.72, 0.75),
}
GLASS: Color = (0.13, 0.21, 0.30)
TIRE: Color = (0.11, 0.11, 0.12)
TRIM: Color = (0.24, 0.25, 0.27)
PAINT_NAMES = (*(name for name in PALETTE if name not in ("wooden", "metal")), "red", "blue", "yellow", "white")
CANOPY: Color = (0.20, 0.38, 0.55)
BARK_COLORS = ((0.42, 0.27, 0.16), (0.35, 0.23, 0.15), (0.52, 0.36, 0.22))
GREENS = ((0.25, 0.58, 0.25), (0.38, 0.65, 0.24), (0.17, 0.48, 0.25), (0.46, 0.68, 0.28))
DARK_GREENS = ((0.13, 0.42, 0.24), (0.17, 0.48, 0.25), (0.14, 0.45, 0.33), (0.25, 0.55, 0.25))


def sample_color(rng: np.random.Generator, names: Sequence[str] = tuple(PALETTE)) -> tuple[str, Color]:
    """Return one of `names` and a shade of it."""
    name = choose(rng, names)
    red, green, blue = np.clip(np.array(PALETTE[name]) * rng.uniform(0.85, 1.1) + rng.uniform(-0.02, 0.02, 3), 0, 1)
    return name, (red, green, blue)
