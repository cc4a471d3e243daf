"""Which files can take a texture, and which only colours."""

from pathlib import Path

from voxcube.errors import InputError
from voxcube.texture.atlas import check_layout

TEXTURED = (".glb", ".obj", ".png")
COLOURLESS = (".stl", ".binvox")


def holds_texture(path: Path) -> bool:
    return path.suffix.lower() in TEXTURED


def check_textured(path: Path) -> None:
    if not holds_texture(path):
        raise InputError(f"{path}: cannot hold a texture; write a .glb or an .obj")


def check_coloured(path: Path, faces: int | None) -> None:
    """Refuse now a file that could keep the colours neither in a texture, nor on its vertices or voxels."""
    if path.suffix.lower() in COLOURLESS:
        raise InputError(f"{path}: cannot hold colours; write a .glb, or leave the texture out")
    if holds_texture(path):
        check_layout(faces)
