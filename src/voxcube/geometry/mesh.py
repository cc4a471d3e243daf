"""A soup of triangles."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from voxcube.geometry.materials import Materials
from voxcube.kernels.jit import compiled


@compiled
def _barycentric(vertices: np.ndarray, triangles: np.ndarray, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    weights = np.empty((len(faces), 3), np.float32)
    for row in range(len(faces)):
        a, b, c = triangles[faces[row], 0], triangles[faces[row], 1], triangles[faces[row], 2]
        uu = uv = vv = pu = pv = 0.0
        for axis in range(3):
            u, v = vertices[b, axis] - vertices[a, axis], vertices[c, axis] - vertices[a, axis]
            p = points[row, axis] - vertices[a, axis]
            uu, uv, vv, pu, pv = uu + u * u, uv + u * v, vv + v * v, pu + p * u, pv + p * v
        determinant = max(uu * vv - uv * uv, 1e-300)
        s = min(max((vv * pu - uv * pv) / determinant, 0.0), 1.0)
        t = min(max((uu * pv - uv * pu) / determinant, 0.0), 1 - s)
        weights[row, 0], weights[row, 1], weights[row, 2] = 1 - s - t, s, t
    return weights


@compiled
def _split(corners: np.ndarray, keys: np.ndarray, vertices: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each corner, shared by those with one vertex and one key; and each number's first corner."""
    latest, earlier = np.full(vertices, -1, np.int32), np.empty(len(corners), np.int32)  # a list for each vertex
    numbers, first, count = np.empty(len(corners), np.int32), np.empty(len(corners), np.int64), 0
    for corner, vertex in enumerate(corners):
        number, tries = latest[vertex], 0
        while number >= 0 and keys[first[number]] != keys[corner]:
            number, tries = earlier[number] if tries < 32 else -1, tries + 1  # a fan's hub may have thousands
        if number < 0:
            number, count = count, count + 1
            first[number], earlier[number], latest[vertex] = corner, latest[vertex], number
        numbers[corner] = number
    return numbers, first[:count]


@compiled
def _compute_bounds(vertices: np.ndarray) -> np.ndarray:
    min_x, min_y, min_z = max_x, max_y, max_z = vertices[0, 0], vertices[0, 1], vertices[0, 2]
    has_nan = False
    for index in range(len(vertices)):
        x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        min_x, min_y, min_z = min(min_x, x), min(min_y, y), min(min_z, z)
        max_x, max_y, max_z = max(max_x, x), max(max_y, y), max(max_z, z)
        has_nan |= np.isnan(x + y + z)
    return np.full((2, 3), np.nan) if has_nan else np.array([[min_x, min_y, min_z], [max_x, max_y, max_z]])


@compiled
def _compute_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = np.empty(len(faces))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        squared_length = 0.0
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            cross -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            squared_length += cross * cross
        areas[face] = np.sqrt(squared_length) / 2
    return areas


@dataclass(frozen=True, eq=False)
class Mesh:
    """It need not be closed, manifold or consistently wound. Every vertex is used by a face."""

    vertices: np.ndarray  # [V, 3] float64
    faces: np.ndarray  # [F, 3] int32
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # each [V] or [V, channels]
    classes: tuple[str, ...] = ()  # the names behind the attribute `semantic`
    materials: Materials | None = None  # they multiply the attribute `colour`
    is_oriented: bool = False  # `orient_mesh` has repaired its winding, so voxelizing skips that

    def compacted(self) -> "Mesh":
        """Without the vertices that no face uses."""
        used = np.zeros(len(self.vertices), bool)
        used[self.faces] = True
        return replace(
            self,
            vertices=np.asarray(self.vertices.compress(used, 0), np.float64),
            faces=(np.cumsum(used, dtype=np.int32) - 1).take(self.faces),
            attributes={name: values.compress(used, 0) for name, values in self.attributes.items()},
        )

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, 3]: the lowest and highest corner."""
        if not len(self.vertices):
            raise ValueError("a mesh with no vertices has no bounds")
        return _compute_bounds(np.ascontiguousarray(self.vertices, np.float64))

    @property
    def extents(self) -> np.ndarray:
        return self.bounds[1] - self.bounds[0]

    @cached_property
    def areas(self) -> np.ndarray:
        return _compute_areas(
            np.ascontiguousarray(self.vertices, np.float64), np.ascontiguousarray(self.faces, np.int32)
        )

    @property
    def attribute_names(self) -> list[str]:
        return sorted({*self.attributes, *["colour"] * bool(self.materials)})

    def transformed(self, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> "Mesh":
        """Under x -> matrix @ x + shift. A mirror image keeps its faces pointing outwards."""
        moved = replace(self, vertices=self.vertices @ matrix.T + shift)
        if np.linalg.det(matrix) >= 0:
            return moved
        return replace(moved, faces=self.faces[:, ::-1].copy(), materials=self.materials and self.materials.mirrored())

    def in_unit_box(self) -> "Mesh":
        """Centred on the origin, with a longest side of 1."""
        return replace(self, vertices=(self.vertices - self.bounds.mean(0)) / self.extents.max())

    def keeping(self, names: set[str]) -> "Mesh":
        """With no attributes but these."""
        attributes = {name: values for name, values in self.attributes.items() if name in names}
        return replace(self, attributes=attributes, materials=self.materials if "colour" in names else None)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """[count, 3]: points spread evenly by area."""
        running = np.cumsum(self.areas)
        faces = self.faces[np.searchsorted(running, random.random(count) * running[-1])]
        return np.einsum("nc,ncx->nx", random.dirichlet(np.ones(3), count), self.vertices[faces])

    def attributes_at(self, faces: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """At `points` [N, 3] on `faces` [N]. Whole numbers come from the nearest corner, and the rest are blended."""
        weights = _barycentric(self.vertices, np.ascontiguousarray(self.faces, np.int32), faces.astype(int), points)
        found = {}
        for name, values in self.attributes.items():
            if values.dtype.kind == "f":
                found[name] = np.einsum("nc,nc...->n...", weights, values[self.faces[faces]])
            else:
                found[name] = values[self.faces[faces, weights.argmax(1)]]
        if self.materials:
            found["colour"] = found.get("colour", np.float32(1)) * self.materials.colours_at(faces, weights)
        return found

    def split(self, keys: np.ndarray) -> tuple["Mesh", np.ndarray]:
        """With a vertex for each of the `keys` [3 F] that its corners have. Also a corner of each new vertex."""
        corners = np.ascontiguousarray(self.faces, np.int32).ravel()
        numbers, first = _split(corners, np.ascontiguousarray(keys, np.int64), len(self.vertices))
        rows = corners[first]
        attributes = {name: values.take(rows, 0) for name, values in self.attributes.items()}
        parted = replace(self, vertices=self.vertices.take(rows, 0), faces=numbers.reshape(-1, 3))
        return replace(parted, attributes=attributes), first

    def with_vertex_colours(self) -> "Mesh":
        """Materials turned into the attribute `colour`. A vertex is split where its faces disagree."""
        if not self.materials:
            return self
        corners, faces = self.faces.ravel(), np.arange(len(self.faces)).repeat(3)
        just_inside = 0.99 * self.vertices[corners] + 0.01 * self.vertices[self.faces].mean(1)[faces]
        colours = self.keeping({"colour"}).attributes_at(faces, just_inside)["colour"]
        parted, first = self.split(np.rint(colours * 255).astype(np.int64) @ [65536, 256, 1])
        return replace(parted, attributes=parted.attributes | {"colour": colours[first]}, materials=None)
