"""What a pipeline returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.classes import class_colours
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import picture
from voxcube.geometry.simplify import simplified
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxels import Voxels
from voxcube.io.meshes import as_trimesh

if TYPE_CHECKING:
    import trimesh


@dataclass(frozen=True, eq=False)
class Shape:
    """A hierarchy of voxels, Z up. Each level has `grid`, `ijk`, `attributes`, `voxel_size` and `origin`."""

    levels: list[Voxels]  # coarsest first
    category: str | None = None
    seconds: tuple[float, ...] = ()  # that each level took to generate

    def standing(self, size: float) -> Shape:
        """With a longest side of `size`, and the middle of its base at the origin."""
        mesh = self._surface()
        scale, pivot = size / mesh.extents.max(), np.append(mesh.bounds.mean(0)[:2], mesh.bounds[0, 2])
        levels = [replace(v, voxel_size=v.voxel_size * scale, origin=(v.origin - pivot) * scale) for v in self.levels]
        return replace(self, levels=levels)

    def _surface(self, faces: int | None = None) -> Mesh:
        return simplified(extract_mesh(self.levels[-1]), faces)

    def mesh(self, faces: int | None = None) -> trimesh.Trimesh:
        """The surface of the finest level, in at most `faces` triangles, with any colours as vertex colours."""
        return as_trimesh(self._surface(faces))

    def picture(self, size: int = 768, faces: int | None = None) -> Image.Image:
        return picture(self._surface(faces), size)

    def _coloured(self) -> Voxels:
        """The finest level, in its own colours or else in its classes'."""
        level = self.levels[-1]
        if "colour" in level.attributes:
            return level
        if "semantic" not in level.attributes:
            raise InputError("this shape has no colours; generate it with colour=True")
        colours = class_colours(level.attributes["semantic"], level.classes)
        return replace(level, attributes=level.attributes | {"colour": colours})

    def save(
        self, path: str | Path, *, up: io.Up | None = None, faces: int | None = None, texture: bool = False
    ) -> None:
        """The finest level, as the mesh, voxels or picture that the suffix asks for.

        With `texture`, a GLB or an OBJ has its colours baked into an atlas, on 50,000 `faces` by default.
        """
        path = Path(path).expanduser()
        io.check_output(path, faces=faces)
        level = self.levels[-1]
        if texture:
            from voxcube.texture import baked, check_coloured, holds_texture

            check_coloured(path, faces)
            level = self._coloured()
            if holds_texture(path):
                return io.write(baked(extract_mesh(level), faces), path, up)
        io.write(simplified(extract_mesh(level), faces) if faces else level, path, up)
