"""A town while it is built: its ground, what stands on it, and a plan of which places are taken."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from ground import HALF, Ground, cropped
from kit import Part

from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled

CELL, MARGIN, CEILING = 0.25, 104.0, 19.5  # metres: the plan's cells and half its side, and the greatest height


class Taken(IntEnum):
    """Bits of the plan. Each street has a further one, for all that lies between the backs of its sidewalks."""

    LANE = 1
    BUILDING = 2
    THING = 4
    CROWN = 8
    DRIVE = 16
    FIRST_STREET = 32
    STREETS = (1 << 31) - 32


@compiled
def _cover(plan: np.ndarray, quads: np.ndarray, bits: int) -> int:
    """Set `bits` within convex quadrilaterals [N, 4, 2], and return those that were set there before."""
    found = 0
    for quad in quads:
        cells = (quad + MARGIN) / CELL - 0.5
        for i in range(max(math.ceil(cells[:, 0].min()), 0), min(math.floor(cells[:, 0].max()) + 1, len(plan))):
            low, high = np.inf, -np.inf
            for at in range(4):
                x0, y0, x1, y1 = cells[at - 1, 0], cells[at - 1, 1], cells[at, 0], cells[at, 1]
                if min(x0, x1) <= i <= max(x0, x1) and x0 != x1:
                    y = y0 + (y1 - y0) * (i - x0) / (x1 - x0)
                    low, high = min(low, y), max(high, y)
            for j in range(max(math.ceil(min(low, 1e6)), 0), min(math.floor(max(high, -1e6)) + 1, len(plan))):
                found |= plan[i, j]
                plan[i, j] |= bits
    return found


@dataclass(frozen=True)
class Spot:
    """A place and a direction, which is the X axis of what stands there."""

    middle: np.ndarray
    turn: float

    def world(self, local: np.ndarray | list) -> np.ndarray:
        cos, sin = math.cos(self.turn), math.sin(self.turn)
        return self.middle + local @ np.array([[cos, sin], [-sin, cos]])

    def moved(self, x: float, y: float, turn: float = 0.0) -> "Spot":
        return Spot(self.world([x, y]), self.turn + turn)

    def box(self, length: float, width: float) -> np.ndarray:
        """[1, 4, 2]: a rectangle about it."""
        x, y = length / 2, width / 2
        return self.world([[[-x, -y], [x, -y], [x, y], [-x, y]]])


@dataclass
class Plot:
    ground: Ground
    plan: np.ndarray = field(default_factory=lambda: np.zeros([round(2 * MARGIN / CELL)] * 2, np.int32))
    placed: list[tuple[np.ndarray, np.ndarray, int]] = field(default_factory=list)  # vertices, faces and a class

    def take(self, quads: np.ndarray, bits: int) -> None:
        _cover(self.plan, np.ascontiguousarray(quads), int(bits))

    def free(self, quads: np.ndarray, bits: int) -> bool:
        return not _cover(self.plan, np.ascontiguousarray(quads), 0) & bits

    def taken_at(self, places: np.ndarray) -> np.ndarray:
        return self.plan[*((places + MARGIN) / CELL).astype(int).T]

    def put(self, part: Part, spot: Spot, name: str, on_road: bool = False) -> None:
        """Buildings stay level, with their feet stretched to the ground. All else follows the slope."""
        if abs(spot.middle).max() > HALF + part.mesh.extents[:2].max():
            return
        xy, z = spot.world(part.mesh.vertices[:, :2]), part.mesh.vertices[:, 2]
        floor = self.ground.level(xy) + (0.0 if on_road else self.ground.kerb)
        if name == "building":
            base = floor.max() - min(0.5, 0.5 * np.ptp(floor))
            floor = np.where(z < 0.05, floor - 0.04, base)
            z = z * min(1, (CEILING - base) / z.max())
        elif name != "vehicle":
            floor, z = floor - 0.04, z * min(1, (CEILING - floor.max()) / z.max())
        self.placed.append(
            (np.column_stack([xy, np.minimum(z + floor, CEILING)]), part.mesh.faces, SCENE_CLASSES.index(name))
        )
        if name == "building":
            self.ground.paint("hole", spot.world(part.floors[:, [[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]))

    def mesh(self) -> Mesh:
        """Cut to the town's square."""
        starts = np.cumsum([0] + [len(points) for points, _, _ in self.placed])
        vertices = np.concatenate([points for points, _, _ in self.placed])
        faces = np.concatenate([own + start for (_, own, _), start in zip(self.placed, starts, strict=False)])
        labels = np.repeat([label for _, _, label in self.placed], np.diff(starts))
        a, b, c = vertices[faces.T]
        faces = faces[np.square(np.cross(b - a, c - a)).sum(1) > 1e-12]
        within = (abs(vertices[:, :2]).max(1) <= HALF)[faces].all(1)
        loose = self.ground.triangles(), cropped(vertices[faces[~within]], labels[faces[~within, 0]])
        corners = np.concatenate([triangles.reshape(-1, 3) for triangles, _ in loose])
        faces = np.concatenate([faces[within], len(vertices) + np.arange(len(corners)).reshape(-1, 3)])
        semantic = np.concatenate([labels, *(own.repeat(3) for _, own in loose)]).astype(np.int32)
        return Mesh(np.concatenate([vertices, corners]), faces, {"semantic": semantic}, SCENE_CLASSES).compacted()
