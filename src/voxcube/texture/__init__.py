"""Meshes with a texture: their own colours baked into an atlas, or new ones painted by an image model."""

from voxcube.texture.baking import baked
from voxcube.texture.image_model import load_image_model
from voxcube.texture.outputs import check_coloured, check_textured, holds_texture
from voxcube.texture.painting import check_painting, painted

__all__ = [
    "baked",
    "check_coloured",
    "check_painting",
    "check_textured",
    "holds_texture",
    "load_image_model",
    "painted",
]
