"""Wavefront material libraries: diffuse colours, and textures with their options."""

import re
from typing import NamedTuple

import numpy as np

from voxcube.geometry.materials import GREY, Texture, encode_texture
from voxcube.geometry.wrapping import bake_wrap_modes
from voxcube.io.files import Readable, companion, find_companion
from voxcube.io.text import decode_name, join_continued_lines, read_text_bytes

STATEMENT = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*(newmtl|Kd|map_Kd)[ \t]+([^\r\n]*)", re.IGNORECASE)
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
MAP_OPTION = re.compile(
    rf"-(?:(imfchan|type|colorspace)\s+\S+|(\w+)((?:\s+(?:on|off|{NUMBER})(?=\s))*))\s+", re.IGNORECASE
)
LIBRARY_NAME = re.compile(r'"([^"]+)"|(\S.*?\.mtl)(?=\s|$)|(\S+)', re.IGNORECASE)


class Material(NamedTuple):
    colour: tuple[float, ...] = GREY
    texture: Texture | None = None
    uv_scale: tuple[float, ...] = (1, 1)
    uv_offset: tuple[float, ...] = (0, 0)
    is_clamped: bool = False

    def map_texture(self, uv: np.ndarray) -> tuple[Texture, np.ndarray]:
        """Return a repeating texture and its coordinates from the top left, for OBJ's `uv` from the bottom left."""
        assert self.texture
        scale, offset = np.multiply(self.uv_scale, (1, -1)), np.multiply(self.uv_offset, (1, -1)) + np.array([0, 1])
        uv = uv * scale.astype(np.float32) + offset.astype(np.float32)
        return bake_wrap_modes(self.texture, uv, ("clamp", "clamp")) if self.is_clamped else (self.texture, uv)


def parse_map_statement(arguments: str) -> tuple[dict[str, str], str]:
    """Return the options and the file name in the `arguments` of a `map_` statement."""
    options, arguments = {}, arguments.strip()
    while match := MAP_OPTION.match(arguments):
        options[(match[1] or match[2]).lower()] = (match[3] or "").strip().lower()
        arguments = arguments[match.end() :]
    return options, re.sub(r"(?<=\.\w{3})\s+#.*", "", arguments)


def split_library_names(path: Readable, arguments: str) -> list[str]:
    """Return the file names in the `arguments` of an `mtllib` statement in `path`. A name may contain spaces."""
    if find_companion(path, arguments):
        return [arguments]
    return ["".join(groups) for groups in LIBRARY_NAME.findall(re.sub(r"\s#\s.*", "", arguments))]


def decode_file_name(path: Readable, arguments: bytes) -> str:
    """Decode `arguments` as `decode_name` does if that names a file beside `path`, and otherwise by detection."""
    from bs4.dammit import UnicodeDammit

    name = decode_name(arguments)
    if arguments.isascii() or find_companion(path, parse_map_statement(name)[1]):
        return name
    return (UnicodeDammit(arguments, user_encodings=["utf-8"]).unicode_markup or name).strip()


def _parse_numbers(text: str, defaults: tuple[float, ...] = ()) -> tuple[float, ...]:
    numbers = tuple(float(word.replace(",", ".")) for word in re.findall(NUMBER, text, re.IGNORECASE))
    return (numbers + defaults[len(numbers) :])[: len(defaults) or None]


def _read_textured_material(image_path: Readable, options: dict[str, str]) -> Material:
    texture = Texture(image_path.read_bytes(), str(image_path))
    base, gain = _parse_numbers(options.get("mm", ""), (0, 1))
    if (base, gain) != (0, 1):
        pixels = np.rint(255 * base + np.float32(gain) * texture.pixels).clip(0, 255)
        texture = encode_texture(pixels.astype(np.uint8), texture.name)
    uv_scale, uv_offset = _parse_numbers(options.get("s", ""), (1, 1)), _parse_numbers(options.get("o", ""), (0, 0))
    # As in Blender, the texture replaces Kd.
    return Material((1.0, 1.0, 1.0), texture, uv_scale, uv_offset, options.get("clamp") == "on")


def read_library(path: Readable) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    name = None
    for keyword, arguments in STATEMENT.findall(join_continued_lines(read_text_bytes(path))):
        if keyword.lower() == b"newmtl":
            name = decode_name(arguments)
            materials[name] = Material()
        elif name is None:
            continue
        elif keyword.lower() == b"map_kd":
            options, file_name = parse_map_statement(decode_file_name(path, arguments))
            if image_path := companion(path, file_name):
                materials[name] = _read_textured_material(image_path, options)
        elif not materials[name].texture and (colour := _parse_numbers(decode_name(arguments).partition("#")[0])):
            materials[name] = Material((colour * 3)[:3])
    return materials
