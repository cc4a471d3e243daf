"""All that the viewer can do, without the page."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.classes import class_coloured
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.simplify import simplified
from voxcube.geometry.voxels import Voxels
from voxcube.pipeline import Pipeline, Shape
from voxcube.pipeline.entering import is_coarse
from voxcube.texture import baked
from voxcube.viewer import redrawing
from voxcube.viewer.draft import Draft, cells_at, shell
from voxcube.viewer.picking import Ray, Window
from voxcube.viewer.temporary import create_temporary_directory

FILE = -1  # in place of a level: a finished shape as it was opened
MOST_STEPS, MOST_SHAPES = 500, 10  # that undo remembers


def _textured(shape: io.Geometry, faces: int | None) -> Mesh:
    mesh = class_coloured(io.as_mesh(shape))
    if "colour" not in mesh.attribute_names:
        raise InputError("this shape has no colours to bake into a texture")
    return baked(mesh, faces)


class Editor:
    """A history of drafts, and the level that is shown. Rays and windows are in the shape's own units."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.config = pipeline, pipeline.model.config
        self.past: list[Draft] = []  # ends with the present
        self.future: list[Draft] = []
        self.level = 0

    @property
    def draft(self) -> Draft:
        if not self.past:
            raise InputError("generate a shape or open a file first")
        return self.past[-1]

    @property
    def level_names(self) -> dict[int, str]:
        if self.draft.as_opened:
            return {0: "File"}
        names = {index: f"{side}³" for index, side in enumerate(self.pipeline.resolutions)}
        return names if self.draft.file is None else {FILE: "File"} | names

    @property
    def shown(self) -> io.Geometry:
        """Without the changes."""
        file = self.draft.file
        return file if file is not None and self.level == FILE else self.draft.levels[self.level]

    @property
    def paints(self) -> bool:
        return any(level.painter for level in self.config.levels)

    @contextmanager
    def restore_on(self, error_type: type[BaseException]) -> Iterator[None]:
        """Restore the history and the displayed level if the block raises `error_type`."""
        state = list(self.past), list(self.future), self.level
        try:
            yield
        except error_type:
            self.past, self.future, self.level = state
            raise

    def _push(self, draft: Draft) -> None:
        self.past, self.future = [*self.past, draft][-MOST_STEPS:], []
        while len({id(each.levels or each.file) for each in self.past}) > MOST_SHAPES:
            del self.past[0]

    def _with_levels(self) -> Draft:
        if not self.draft.levels and self.draft.file is not None:
            self.past[-1] = replace(self.draft, levels=redrawing.levels_of(self.draft.file, self.config))
        return self.draft

    def show(self, level: int) -> None:
        if level != FILE:
            self._with_levels()
        self.level = level

    def open(self, shape: io.Geometry, name: str) -> None:
        if isinstance(shape, Voxels) and ("surface" not in shape.attributes or is_coarse(shape, self.config)):
            self._push(Draft(name, (shape,), as_opened=True))
        else:
            self._push(Draft(name, file=shape))
        self.level = min(self.level_names)

    def upload(self, name: str, content: bytes) -> None:
        with create_temporary_directory() as directory:
            path = directory / Path(name).name
            path.write_bytes(content)
            self.open(io.read(path), path.stem)

    def _take(self, shape: Shape, name: str, **origin: Any) -> None:
        self._push(Draft(name, tuple(shape.levels), category=shape.category, **origin))
        self.level = len(shape.levels) - 1

    def _push_regenerated(self, shape: Shape, painted: bool, options: dict[str, Any]) -> None:
        """Add `shape`, which was regenerated from the current one with `options`, to the history."""
        seed = options.get("seed")
        self._take(
            shape,
            self.draft.name,
            painted=painted,
            seed=self.draft.seed,
            edit_seeds=self.draft.edit_seeds + (() if seed is None else (seed,)),
            prompt=options.get("prompt"),
            requested_category=options.get("category"),
        )

    def generate(self, prompt: str | None = None, **options: Any) -> None:
        (shape,) = self.pipeline(prompt, colour=self.paints, **options)
        self._take(
            shape,
            prompt or shape.category or "shape",
            painted=self.paints,
            seed=options.get("seed"),
            prompt=prompt,
            requested_category=options.get("category"),
        )

    def _wish(self, prompt: str | None = None, category: str | None = None, **rest: Any) -> dict[str, Any]:
        return {"prompt": prompt, "category": category or (None if prompt else self.draft.category), **rest}

    def describe_regeneration(self) -> str:
        """Return what regenerating everything preserves of the current shape."""
        draft = self.draft
        if not draft.as_opened:
            return f"Regenerate all keeps only the {self.level_names[self.brush]} level and replaces all finer detail."
        voxels = draft.lattice.keeping(())
        remaining_ijk = voxels.ijk[~draft.hides(0, voxels.ijk)]
        voxels = replace(voxels, ijk=np.concatenate([remaining_ijk, draft.additions.ijk]))
        if not len(voxels) or is_coarse(voxels, self.config):
            return "Regenerate all keeps these voxels and adds detail."
        size = round(voxels.extents.max() / voxels.voxel_size)
        return (
            f"These voxels, {size:,} across, fit no coarse level of the model. "
            f"Regenerate all first resamples them to {self.config.resolutions[0]}³, and discards finer detail."
        )

    def regenerate(self, only_changes: bool = False, **options: Any) -> None:
        """New detail for the edited level, or else for the coarse one that is shown."""
        draft = self._with_levels() if self.draft.changed else self.editable()
        if not len(draft.added) and len(draft.removed) == len(draft.lattice):
            raise InputError("no voxels are left")
        if only_changes and not draft.as_opened:
            if not draft.changed:
                raise InputError("nothing has changed: add or remove voxels first")
            shape, painted = redrawing.changes(self.pipeline, draft, **self._wish(**options)), draft.painted
        else:
            colour = draft.lattice.attributes.get("colour")
            painted = self.paints and (draft.painted or colour is None or not np.ptp(colour, axis=0).any())
            shape = redrawing.whole(self.pipeline, draft, colour=painted, **self._wish(**options))
        self._push_regenerated(shape, painted, options)

    def reinvent(self, box: np.ndarray, **options: Any) -> None:
        """Draw a box again from nothing."""
        draft = self.editable()
        if draft.changed or draft.as_opened:
            raise InputError("regenerate first, so that there is detail to keep around the box")
        shape = redrawing.region(self.pipeline, draft, box, **self._wish(**options))
        self._push_regenerated(shape, draft.painted, options)

    def _settle_level(self) -> None:
        if not self.draft.levels:
            self.level = FILE
        elif self.level not in self.level_names:
            self.level = max(self.level_names)

    def undo(self) -> None:
        if len(self.past) > 1:
            self.future.append(self.past.pop())
            self._settle_level()

    def redo(self) -> None:
        if self.future:
            self.past.append(self.future.pop())
            self._settle_level()

    @property
    def brush(self) -> int:
        """The level that an edit goes to: that of earlier changes, or the one shown, or the first for the last."""
        if self.draft.changed:
            return self.draft.brush
        return 0 if self.level in (FILE, len(self.draft.levels) - 1) else self.level

    def editable(self) -> Draft:
        """The present, ready for an edit."""
        draft = self._with_levels()
        self.level = len(draft.levels) - 1 if self.level == FILE else self.level
        if self.level < self.brush:
            raise InputError(f"regenerate or undo the changes at {self.level_names[self.brush]} first")
        return replace(draft, brush=self.brush)

    def _change(self, draft: Draft) -> None:
        if (len(draft.added), len(draft.removed)) != (len(self.draft.added), len(self.draft.removed)):
            self._push(draft)

    def cell_under(self, ray: Ray) -> np.ndarray:
        """[0 or 1, 3]: of the level that is edited."""
        draft = self.editable()
        distance = draft.struck(ray, self.level)
        return cells_at(np.zeros((0, 3)) if distance is None else ray.at(distance)[None], draft.lattice)

    def add(self, ray: Ray) -> None:
        draft = self.editable()
        if (distance := draft.struck(ray, self.level)) is not None:
            self._change(draft.adding(draft.free_before(ray, distance)))

    def remove(self, ray: Ray) -> None:
        self._change(self.editable().removing(self.cell_under(ray)))

    def fill(self, box: np.ndarray) -> None:
        """`box` [2, 3] is its lowest and its highest cell."""
        self._change(self.editable().adding(shell(box)))

    def erase(self, box: np.ndarray) -> None:
        draft = self.editable()
        ijk = np.concatenate([draft.lattice.ijk, draft.additions.ijk])
        self._change(draft.removing(ijk[((ijk >= box[0]) & (ijk <= box[1])).all(1)]))

    def cut(self, window: Window) -> None:
        """Remove all that lies behind a rectangle on the screen."""
        draft = self.editable()
        parts = [each.ijk[window.shows(each.centres)] for each in (draft.lattice, draft.additions)]
        self._change(draft.removing(np.concatenate(parts)))

    def export(self, suffix: str, faces: int | None = None, texture: bool = False) -> tuple[str, bytes]:
        """The name and content of a file of what is shown. A format of several files comes as a ZIP."""
        if self.level != FILE:
            shape: io.Geometry = self.draft.edited(self.level)
        elif (suffix in io.VOXEL_WRITERS and not isinstance(self.shown, Voxels)) or (
            suffix in io.lidar.WRITERS and isinstance(self.shown, Mesh)
        ):
            draft = self._with_levels()
            shape = draft.edited(len(draft.levels) - 1)
        else:
            shape = self.draft.apply_removals_to_file()
        if not isinstance(shape, Mesh) and not len(shape):
            raise InputError("no voxels are left")
        stem = re.sub(r"\W+", "-", self.draft.name)[:50].strip("-") or "shape"
        with create_temporary_directory() as directory:
            path = directory / (stem + suffix)
            io.check_output(path, faces=faces)
            if texture:
                shape = _textured(shape, faces)
            elif faces:
                shape = simplified(io.as_mesh(shape), faces)
            io.write(shape, path)
            if len(list(directory.iterdir())) == 1:
                return path.name, path.read_bytes()
            archive = shutil.make_archive(str(directory.parent / "archive"), "zip", directory)
            return f"{stem}.zip", Path(archive).read_bytes()

    def describe_export(self) -> str:
        """Return how a download of the displayed level differs from the edited shape, or an empty string."""
        draft, messages = self.draft, []
        if FILE < self.level < draft.brush and draft.changed:
            return f"The file lacks your changes at {self.level_names[draft.brush]}: download that level."
        if self.level == FILE and isinstance(draft.file, Mesh) and len(draft.removed):
            last_level_name = self.level_names[len(draft.levels) - 1]
            messages.append(f"The file was written from the {last_level_name} level, to include your removals.")
        if len(draft.added) and self.level != draft.brush:
            messages.append("The file lacks the voxels that you added: regenerate to give them detail.")
        return "\n".join(messages)
