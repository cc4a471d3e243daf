"""The box tool: two corner cells, set by clicks, by handles or by number."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.viewer.draft import cells_at
from voxcube.viewer.stage import Stage


class Box:
    """It adds its fields to the panel. `queued` makes a callback of a function."""

    def __init__(self, stage: Stage, queued: Callable[..., Any]) -> None:
        self.stage, self.next = stage, 0  # the corner that a click sets
        self.lattice: Voxels | None = None
        self.fields: list[Any] = [
            stage.server.gui.add_vector3(f"{corner} X, Y, Z", (0, 0, 0), step=1, hint="Voxel indices; Z is up")
            for corner in ("From", "To")
        ]
        self.body = stage.scene.add_box("/box", (255, 140, 26), opacity=0.45, visible=False)
        self.handles = [
            stage.scene.add_transform_controls(
                f"/corner{n}", 0.14, disable_rotations=True, disable_sliders=True, depth_test=False, visible=False
            )
            for n in range(2)
        ]
        for corner in range(2):
            self.fields[corner].on_update(queued(lambda event: self._draw() if event.client else None))
            self.handles[corner].on_update(queued(partial(self._dragged, corner)))

    @property
    def cells(self) -> np.ndarray:
        """[2, 3]: its lowest and its highest."""
        return np.sort(self._corners(), 0)

    def _corners(self) -> np.ndarray:
        return np.rint([field.value for field in self.fields]).clip(-(2**30), 2**30).astype(int)

    def _draw(self, handles: bool = True) -> None:
        if (lattice := self.lattice) is not None:
            edges = self.cells + np.array([[-0.03], [1.03]])  # just outside the cubes' own faces
            low, high = self.stage.placed(lattice.origin + edges * lattice.voxel_size)
            self.body.position, self.body.dimensions = (low + high) / 2, tuple((high - low).tolist())
            for handle, cell in zip(self.handles if handles else [], self._corners(), strict=False):
                handle.position = self.stage.placed(lattice.origin + (cell + 0.5) * lattice.voxel_size)
        self.body.visible = lattice is not None
        for handle in self.handles:
            handle.visible = lattice is not None and not self.next  # they would take the second click

    def _dragged(self, corner: int, event: Any) -> None:
        if self.lattice is not None:
            cell = cells_at(self.stage.unplaced(self.handles[corner].position), self.lattice)
            self.fields[corner].value = tuple(cell.tolist())
            self._draw(handles=event.phase == "end")

    def mark(self, cell: np.ndarray) -> None:
        """One click starts a box, and the next ends it."""
        for field in self.fields[self.next :]:
            field.value = tuple(cell.tolist())
        self.next = 1 - self.next

    def show(self, lattice: Voxels | None) -> None:
        """On this level's cells, or not at all. It covers the same place on a finer or coarser level."""
        if lattice is not None and self.lattice is not None and lattice is not self.lattice:
            edges = self.lattice.origin + (self.cells + np.array([[0.01], [0.99]])) * self.lattice.voxel_size
            for field, cell in zip(self.fields, cells_at(edges, lattice), strict=True):
                field.value = tuple(cell.tolist())
        elif lattice is not None and self.lattice is None:
            self.next = 0
            for field, cell in zip(self.fields, np.quantile(lattice.ijk, [0.3, 0.7], axis=0).round(), strict=True):
                field.value = tuple(cell.tolist())
        self.lattice = lattice
        self._draw()
