"""Where in a scene a car could be: a plan of its roads, without what stands on them."""

import math
from dataclasses import dataclass

import numpy as np

from voxcube.geometry.classes import GROUND_CLASSES, vertices_in
from voxcube.geometry.mesh import Mesh
from voxcube.kernels.jit import compiled

CELL, MOST_CELLS = 0.5, 2048  # metres, and cells a side
STEP_OVER, PASS_UNDER = 0.35, 2.6  # what lies between these heights above a road blocks it
ROOM, NARROWEST = 1.5, 1.0  # metres from the middle of a car to anything else: at ease, and squeezing past


@compiled
def _mark(points: np.ndarray, faces: np.ndarray, spacing: float, heights: np.ndarray, blocking: bool) -> None:
    """Lower `heights` to the faces or, when `blocking`, make it infinite where a face is in the way."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[b, 0], points[c, 1] - points[b, 1], points[c, 2] - points[b, 2]
        reach_u, reach_v = max(abs(ux), abs(uy), abs(uz) / spacing), max(abs(vx), abs(vy), abs(vz) / spacing)
        rows = int(2 * min(max(reach_u, reach_v), MOST_CELLS)) + 1
        for row in range(rows):
            s = (row + 0.5) / rows
            columns = int(2 * s * min(reach_v, MOST_CELLS)) + 1
            for column in range(columns):
                t = s * (column + 0.5) / columns
                i, j = int(points[a, 0] + s * ux + t * vx), int(points[a, 1] + s * uy + t * vy)
                z = points[a, 2] + s * uz + t * vz
                if not blocking:
                    heights[i, j] = min(heights[i, j], z)
                elif STEP_OVER < z - heights[i, j] < PASS_UNDER:
                    heights[i, j] = np.inf


@dataclass(frozen=True, eq=False)
class Roads:
    corner: np.ndarray  # [2]: of cell 0, 0
    cell: float
    heights: np.ndarray  # [X, Y]: infinite where there is no free road
    clearance: np.ndarray  # [X, Y]: metres to the nearest such cell

    def positions(self, cells: np.ndarray) -> np.ndarray:
        """[N, 3] on the ground, from cells [N, 2]."""
        return np.column_stack([self.corner + (cells + 0.5) * self.cell, self.heights[*cells.T]])

    def roomy(self) -> np.ndarray:
        """[N, 2]: the cells that have room for a car or, where none has, the most room."""
        return np.argwhere(self.clearance >= min(ROOM, self.clearance.max()))

    def outlook(self) -> tuple[np.ndarray, float]:
        """A place [3] and a heading with a long clear road ahead, towards the middle of the scene."""
        cells = self.roomy()
        cells = cells[np.random.default_rng(0).permutation(len(cells))[:600]]
        headings, metres = np.radians(np.arange(0, 360, 2.5)), np.arange(0.0, 70.0)
        ways = np.stack([np.cos(headings), np.sin(headings)]) / self.cell  # [2, headings]
        going, scores = np.ones((len(cells), len(headings)), bool), np.zeros((len(cells), len(headings)))
        for ahead in metres:
            x, y = (cells.T[..., None] + 0.5 + ahead * ways[:, None]).astype(int)
            room = self.clearance.take(np.ravel_multi_index((x, y), self.clearance.shape, mode="clip"))
            going &= room > 0
            scores += going * (1 + np.minimum(room, 3.0) * (1 if ahead > 8 else 4))  # a car at one's elbow hides much
        aside = cells.T[..., None] + 35 * ways[:, None] - np.array(self.clearance.shape)[:, None, None] / 2
        cell, heading = np.unravel_index((scores - self.cell * np.hypot(*aside)).argmax(), scores.shape)
        return self.positions(cells[[cell]])[0], float(headings[heading])

    def route(self) -> np.ndarray:
        """[N, 2] cells: the way between the two farthest ends of the largest network, by the middle of the road."""
        from scipy import ndimage
        from scipy.sparse import coo_array, csgraph

        pieces = ndimage.label(self.clearance >= min(NARROWEST, self.clearance.max()), np.ones((3, 3)))[0]
        cells = np.argwhere(pieces == np.bincount(pieces[pieces > 0]).argmax())
        nodes, room = np.full(pieces.shape, -1, np.int32), self.clearance[*cells.T]
        nodes[*cells.T] = np.arange(len(cells))
        steps = np.array([[0, 1], [1, -1], [1, 0], [1, 1]])
        neighbours = nodes[*(cells[:, None] + steps).T]  # [steps, cells]
        step, start = np.nonzero(neighbours >= 0)
        links, lengths = (start.astype(np.int32), neighbours[step, start]), np.hypot(*steps.T)[step]
        ends, roomy = [int(room.argmax())], room >= min(2.5, np.median(room))
        for _ in range(2):
            distances = csgraph.dijkstra(coo_array((lengths, links), (len(cells),) * 2), False, ends[-1])
            ends.append(int(np.where(roomy, distances, -1).argmax()))
        costs = lengths * (1 + (3 / room[start]) ** 2)
        before = csgraph.dijkstra(coo_array((costs, links), (len(cells),) * 2), False, ends[1], True)[1]
        path = ends[2:]
        while path[-1] != ends[1]:
            path.append(before[path[-1]])
        return cells[path]

    def drive(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Places [count, 3] spread evenly along the route, with the heading and the metres driven at each."""
        from scipy.ndimage import gaussian_filter1d

        track = gaussian_filter1d(self.positions(self.route()), 1.0 / self.cell, 0, mode="nearest")
        driven = np.cumsum(np.linalg.norm(np.diff(track, axis=0, prepend=track[:1]), axis=1))
        metres = (np.arange(count) + 0.5) * driven[-1] / count
        behind, places, ahead = (
            np.stack([np.interp(metres + lead, driven, column) for column in track.T], 1) for lead in (-3, 0, 3)
        )
        return places, np.arctan2(*(ahead - behind).T[1::-1]), metres - metres[0]


def _low_level_faces(mesh: Mesh) -> np.ndarray:
    """[F]: what stands in for roads. Faces within 25° of level, and no more than 2 m above the lowest tenth of them."""
    a, b, c = mesh.vertices[mesh.faces.T]
    level = abs(np.cross(b - a, c - a)[:, 2]) >= 1.8 * mesh.areas
    if not mesh.areas[level].sum() > 0:
        level[:] = True
    low = np.quantile(a[level, 2], 0.1, weights=mesh.areas[level], method="inverted_cdf")
    return level & (a[:, 2] <= low + 2)


def roads_of(mesh: Mesh) -> Roads:
    """Of a scene in metres. One with no `road` class has its other ground classes, or its low level faces, instead."""
    from scipy.ndimage import distance_transform_edt

    faces = np.ascontiguousarray(mesh.faces, np.int32)
    labelled = (vertices_in(mesh, *names)[faces[:, 0]] for names in (("road",), GROUND_CLASSES))
    paved = next((found for found in labelled if found.any()), None)
    paved = _low_level_faces(mesh) if paved is None else paved
    cell = max(CELL, mesh.extents[:2].max() / MOST_CELLS)
    corner = mesh.bounds[0, :2] - 1.5 * cell  # so that a rim of cells is never road
    points = (mesh.vertices - [*corner, 0]) / [cell, cell, 1]
    ground = np.full([math.ceil(side / cell) + 3 for side in mesh.extents[:2]], np.inf)
    _mark(points, faces.compress(paved, 0), 4 * cell, ground, False)
    free = ground.copy()
    _mark(points, faces.compress(~paved, 0), 4 * cell, free, True)
    heights = free if np.isfinite(free).any() else ground
    return Roads(corner, cell, heights, cell * distance_transform_edt(np.isfinite(heights)))
