"""Writing what a model draws: one file, numbered files or a contact sheet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxcube.cli.shared import numbered
from voxcube.errors import InputError

if TYPE_CHECKING:
    from voxcube.geometry.mesh import Mesh
    from voxcube.io import Up
    from voxcube.pipeline import Pipeline, Shape

    Paint = Callable[[Shape, int, Callable[[float], None]], Mesh]  # a shape, its number, and who hears the progress

LARGEST_SHEET = 1024


@dataclass
class Saver:
    """It refuses a bad output as it is made, before any long work."""

    output: Path
    count: int | None
    faces: int | None
    up: Up | None
    texture: bool
    inputs: Sequence[Path | None] = ()

    def __post_init__(self) -> None:
        from voxcube import io

        self.total = 1 if self.count is None else self.count
        self.sheet = io.check_output(self.output, faces=self.faces) == ".png" and self.count is not None
        if self.sheet and self.total > LARGEST_SHEET:
            raise InputError(f"{self.output}: a contact sheet holds at most {LARGEST_SHEET} shapes, not {self.count}")
        if self.texture:
            from voxcube.texture import check_coloured

            check_coloured(self.output, self.faces)
        for source in filter(None, self.inputs):
            number = source.stem.rpartition("-")[2]  # an input may be one of an earlier numbered run
            io.check_output(self._path(int(number) if number.isdecimal() and int(number) < self.total else 0), source)

    def _path(self, index: int) -> Path:
        return self.output if self.count is None or self.sheet else numbered(self.output, index, self.count)

    def choose_color(self, pipeline: Pipeline, is_allowed: bool = True) -> bool | None:
        """Return the pipeline's option `colour`. A scene that has no colors of its own takes its classes'."""
        if self.texture and not (pipeline.model.config.metres and pipeline.model.config.classes):
            return True
        return None if is_allowed else False

    def save(
        self, shapes: Iterable[Shape], title: str, in_a_row: bool = False, paint: Paint | None = None
    ) -> dict[str, Any]:
        from voxcube import io
        from voxcube.geometry.picture import contact_sheet, picture
        from voxcube.io.files import replacing
        from voxcube.progress import progress_bar

        written: list[dict[str, Any]] = []
        seconds, pictures, size = [], [], 384 if self.total <= 64 else 192
        with progress_bar(title, self.total) as update:
            for index, shape in enumerate(shapes):
                mesh = paint(shape, index, lambda done: update(len(written) + done)) if paint else None
                if self.sheet:
                    pictures.append(picture(mesh, size) if mesh else shape.picture(size, self.faces))
                elif mesh:
                    io.write(mesh, self._path(index), self.up)
                else:
                    shape.save(self._path(index), up=self.up, faces=self.faces, texture=self.texture)
                written.append(
                    {"file": str(self._path(index)), "category": shape.category, "voxels": len(shape.levels[-1])}
                )
                seconds.append(shape.seconds)
                update(index + 1)
        if self.sheet:
            with replacing(self.output) as file:
                columns = self.total if in_a_row and self.total <= 10 else math.ceil(self.total**0.5)
                contact_sheet(pictures, columns).save(file, "PNG")
        return {"shapes": written, "seconds": [sum(level) for level in zip(*seconds, strict=True)]}
