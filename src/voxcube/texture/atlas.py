"""A mesh laid out on a square of texels, and the point of its surface that each texel shows."""

import io
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from voxcube.errors import InputError
from voxcube.geometry.materials import Materials, Texture
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.simplify import check_faces, welded
from voxcube.kernels.jit import compiled
from voxcube.texture.charts import cut
from voxcube.texture.packing import pack_charts
from voxcube.texture.triangles import columns, nearest_point, rows, triangle_at

SIDES = 64, 4096
MOST_FACES = 500_000
FILLED = 0.62  # the share of the square that charts cover at the first try
THINNEST = 1e-3  # texels: the height of a face that gets a place of its own
NONE = -1


def check_layout(faces: int | None, side: int | None = None) -> None:
    check_faces(faces)
    if faces is not None and faces > MOST_FACES:
        raise InputError(f"a textured mesh has at most {MOST_FACES:,} faces, not {faces:,}")
    if side is not None and not SIDES[0] <= side <= SIDES[1]:
        raise InputError(f"a texture's side must be from {SIDES[0]} to {SIDES[1]}, not {side}")


def _solid(flat: np.ndarray) -> np.ndarray:
    """[F]: whether each face of `flat` [F, 3, 2] has an area in single precision."""
    rounded = flat.astype(np.float32).astype(np.float64)
    edges = np.roll(rounded, 1, 1) - rounded
    return np.abs(np.linalg.det(edges[:, :2])) > THINNEST * (np.linalg.norm(edges, axis=2).max(1) + THINNEST)


@compiled
def _cover(corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The texels that bilinear filtering reads for some face: their places, nearest faces and weights in those."""
    nearest, distances = np.full((side, side), NONE, np.int32), np.full((side, side), np.inf, np.float32)
    for face in range(len(corners)):
        triangle = triangle_at(corners, face)
        for y in range(*rows(triangle, 1.0, side)):
            for x in range(*columns(triangle, y, 1.0, side)):
                _, distance = nearest_point(triangle, x, y)
                if distance < distances[y, x]:
                    nearest[y, x], distances[y, x] = face, distance
    places = np.flatnonzero(nearest != NONE)
    faces, weights = nearest.ravel()[places], np.empty((len(places), 3), np.float32)
    for texel in range(len(places)):
        found, _ = nearest_point(triangle_at(corners, faces[texel]), places[texel] % side, places[texel] // side)
        weights[texel, 0], weights[texel, 1], weights[texel, 2] = found
    return places, faces, weights


@compiled
def _blend(values: np.ndarray, triangles: np.ndarray, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    blended = np.empty((len(faces), 3), np.float32)
    for texel in range(len(faces)):
        a, b, c = triangles[faces[texel], 0], triangles[faces[texel], 1], triangles[faces[texel], 2]
        u, v, w = weights[texel, 0], weights[texel, 1], weights[texel, 2]
        for channel in range(3):
            blended[texel, channel] = u * values[a, channel] + v * values[b, channel] + w * values[c, channel]
    return blended


@compiled
def flood(sources: np.ndarray, passable: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread `sources` [side²] over the `passable` places that have none. Also gives the steps that each took."""
    sources, steps, queue = sources.copy(), np.zeros(len(sources), np.int32), np.empty(len(sources), np.int32)
    head = tail = 0
    for place in range(len(sources)):
        if sources[place] != NONE:
            queue[tail], tail = place, tail + 1
    while head < tail:
        place, head = queue[head], head + 1
        y, x = divmod(place, side)
        for other, inside in (
            (place - 1, x > 0),
            (place + 1, x < side - 1),
            (place - side, y > 0),
            (place + side, y < side - 1),
        ):
            if inside and sources[other] == NONE and passable[other]:
                sources[other], steps[other] = sources[place], steps[place] + 1
                queue[tail], tail = other, tail + 1
    return sources, steps


@dataclass(frozen=True, eq=False)
class Atlas:
    mesh: Mesh
    side: int
    uv: np.ndarray  # [F, 3, 2] from the top left corner
    places: np.ndarray  # [T]: row × side + column, of each texel in use
    faces: np.ndarray  # [T]
    weights: np.ndarray  # [T, 3]: barycentric

    @classmethod
    def of(cls, mesh: Mesh, side: int) -> "Atlas":
        unit, _ = welded(mesh)
        in_texels = replace(unit, vertices=unit.vertices * side * (FILLED / unit.areas.sum()) ** 0.5)
        charts, flat = cut(in_texels)
        # A face with no area is invisible, so it needs no texels.
        solid, uv = _solid(flat), np.zeros(flat.shape, np.float32)
        if not solid.any():
            raise InputError("this shape is too thin to take a texture")
        uv[solid] = pack_charts(charts[solid], flat[solid], side)
        return cls(mesh, side, uv, *_cover(np.pad(uv.astype(np.float64) * side - 0.5, [(0, 0), (0, 0), (0, 1)]), side))

    def blended(self, values: np.ndarray) -> np.ndarray:
        """[V, 3] at the vertices -> [T, 3] float32 at the texels."""
        triangles = np.ascontiguousarray(self.mesh.faces, np.int32)
        return _blend(np.ascontiguousarray(values, np.float32), triangles, self.faces, self.weights)

    def numbers(self) -> np.ndarray:
        """[side²]: the texel at each place, or NONE."""
        numbers = np.full(self.side**2, NONE, np.int32)
        numbers[self.places] = np.arange(len(self.places), dtype=np.int32)
        return numbers

    def textured(self, colours: np.ndarray) -> Mesh:
        """The mesh with `colours` [T, 3] as its texture. They fill the gaps too, so that mipmaps show no seams."""
        nearest, _ = flood(self.numbers(), np.ones(self.side**2, bool), self.side)
        pixels = (np.clip(colours, 0, 1) * 255 + 0.5).astype(np.uint8).take(nearest, 0)
        file = io.BytesIO()
        Image.fromarray(pixels.reshape(self.side, self.side, 3)).save(file, "PNG", compress_level=3)
        only = np.zeros(len(self.uv), np.int32), np.ones((1, 3), np.float32), {0: Texture(file.getvalue(), "atlas.png")}
        return replace(self.mesh, materials=Materials(*only, self.uv))
