"""The colours of a mesh's faces: flat, or from a texture. Colours are sRGB, from 0 to 1."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

log = logging.getLogger(__name__)
GREY = (0.8, 0.8, 0.8)  # of a face with no material, among others that have one
LONGEST_SIDE = 2048  # pixels; a larger texture is reduced as it is decoded
SIGNATURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff"}


def to_srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055).astype(np.float32)


def to_linear(srgb: np.ndarray) -> np.ndarray:
    srgb = np.clip(srgb, 0, 1)
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Texture:
    """An image file's bytes, decoded only when a colour is asked for."""

    data: bytes
    name: str = ""

    def _decoded(self, side: int) -> Image.Image:
        try:
            image = Image.open(io.BytesIO(self.data))
            image.thumbnail((side, side))
            return image.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            log.warning("%s: this texture cannot be decoded, so it is left out", self.name)
            return Image.new("RGB", (1, 1), "white")

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(self._decoded(LONGEST_SIDE))

    def reduced(self, side: int) -> "Texture":
        file = io.BytesIO()
        self._decoded(side).save(file, "JPEG", quality=92, subsampling=0)
        return Texture(file.getvalue(), self.name)

    def png(self, tint: np.ndarray | float = 1.0) -> bytes:
        """At its full size, multiplied by `tint`."""
        if self.data.startswith(SIGNATURES["image/png"]) and np.all(tint == 1):
            return self.data
        file, pixels = io.BytesIO(), np.asarray(self._decoded(1 << 16))
        Image.fromarray(np.rint(pixels * np.float32(tint)).astype(np.uint8)).save(file, "PNG", compress_level=3)
        return file.getvalue()

    def portable(self) -> tuple[bytes, str]:
        """As PNG or JPEG, which every viewer opens, and its media type."""
        kind = next((kind for kind, start in SIGNATURES.items() if self.data.startswith(start)), None)
        return (self.data, kind) if kind else (self.png(), "image/png")

    def at(self, uv: np.ndarray) -> np.ndarray:
        """[N, 2] from the top left corner, repeating -> [N, 3]."""
        height, width, _ = self.pixels.shape
        column, row = (np.nan_to_num(uv % 1) * [width, height]).astype(np.int64).T
        return self.pixels[np.minimum(row, height - 1), np.minimum(column, width - 1)] / np.float32(255)


def encode_texture(pixels: np.ndarray, name: str) -> Texture:
    """Return a lossless texture of `pixels` [height, width, 3] uint8."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return Texture(file.getvalue(), name)


@dataclass(frozen=True, eq=False)
class Materials:
    of_face: np.ndarray  # [F] int32
    colours: np.ndarray  # [M, 3] float32
    textures: dict[int, Texture]  # by material; each multiplies its colour
    uv: np.ndarray  # [F, 3, 2] float32, or empty without textures

    def mirrored(self) -> "Materials":
        """For faces whose corners are reversed."""
        return replace(self, uv=self.uv[:, ::-1])

    def groups(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each material in use, and its faces."""
        order = np.argsort(self.of_face, kind="stable")
        for faces in np.split(order, np.flatnonzero(np.diff(self.of_face[order])) + 1):
            yield int(self.of_face[faces[0]]), faces

    def colours_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[N, 3] at the points that `weights` [N, 3] place within `faces` [N]."""
        materials = self.of_face[faces]
        colours = self.colours[materials]
        order = np.argsort(materials, kind="stable") if self.textures else materials
        for material, texture in self.textures.items():
            rows = order[slice(*np.searchsorted(materials, [material, material + 1], sorter=order))]
            if len(rows):
                colours[rows] *= texture.at(np.einsum("nc,ncx->nx", weights[rows], self.uv[faces[rows]]))
        return colours
