"""Express clamped and mirrored textures as repeating ones, the only wrap mode that meshes and datasets store."""

from typing import Literal

import numpy as np
from PIL import Image

from voxcube.geometry.materials import LONGEST_SIDE, Texture, encode_texture

WrapMode = Literal["repeat", "clamp", "mirror"]
UV_TOLERANCE = 1e-3
MAX_CLAMPED_UV = 1000.0


def bake_wrap_modes(texture: Texture, uv: np.ndarray, modes: tuple[WrapMode, WrapMode]) -> tuple[Texture, np.ndarray]:
    """Return a repeating texture and coordinates that give the same colours as `uv` [..., 2] under `modes`."""
    uv = uv.copy()
    for uv_axis, mode in enumerate(modes):
        if mode == "repeat" or not uv.size:
            continue
        coordinates = np.nan_to_num(uv[..., uv_axis]).clip(-MAX_CLAMPED_UV, MAX_CLAMPED_UV)
        min_uv, max_uv = min(float(coordinates.min()), 0), max(float(coordinates.max()), 1)
        if max_uv - min_uv < 1 + UV_TOLERANCE:
            continue
        pixels = texture.pixels.swapaxes(0, 1 - uv_axis)
        if mode == "mirror":
            pixels, uv[..., uv_axis] = np.concatenate([pixels, pixels[::-1]]), uv[..., uv_axis] / 2
        else:
            size = min(len(pixels), int(2 * LONGEST_SIDE / (max_uv - min_uv)))
            pixels = np.asarray(Image.fromarray(pixels).resize((pixels.shape[1], size), Image.Resampling.BOX))
            padding = int(-min_uv * size) + 1, int((max_uv - 1) * size) + 1
            pixels = np.pad(pixels, (padding, (0, 0), (0, 0)), "edge")
            uv[..., uv_axis] = (coordinates * size + padding[0]) / len(pixels)
        texture = encode_texture(pixels.swapaxes(0, 1 - uv_axis), texture.name)
    return texture, uv
