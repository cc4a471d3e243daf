"""An atlas that is painted one view at a time."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from voxcube.geometry.materials import GREY
from voxcube.geometry.simplify import welded
from voxcube.kernels.jit import parts_for, share, threaded
from voxcube.texture.atlas import NONE, Atlas, flood
from voxcube.texture.views import STEP, TOUCHING, View, foremost

LEAST_COSINE = 0.2  # a face seen more edge-on than this takes no paint
TAKEOVER = 6  # the higher, the sooner a better view replaces a worse one
FADE = 12  # texels over which paint fades into what no view saw


@threaded
def _project(
    part: int,
    parts: int,
    points: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    listed: np.ndarray,
    heights: np.ndarray,
    pixels: np.ndarray,
    colours: np.ndarray,
    quality: np.ndarray,
) -> None:
    """Paint each texel that is seen better than before. `pixels` [S, S, 4] holds a colour and the trust in it."""
    first, last = share(len(faces), part, parts)
    for texel in range(first, last):
        nx, ny, nz = normals[faces[texel], 0], normals[faces[texel], 1], normals[faces[texel], 2]
        if nz < LEAST_COSINE or nz <= quality[texel]:
            continue
        x, y, z = points[texel, 0], points[texel, 1], points[texel, 2]
        red = green = blue = trust = total = 0.0
        for row in range(int(y), int(y) + 2):
            for column in range(int(x), int(x) + 2):
                # Only pixels that show this texel's own surface.
                if abs(heights[row, column] - z + (nx * (column - x) + ny * (row - y)) / nz) < STEP:
                    weight = (1 - abs(column - x)) * (1 - abs(row - y))
                    red, green = red + weight * pixels[row, column, 0], green + weight * pixels[row, column, 1]
                    blue, trust = blue + weight * pixels[row, column, 2], trust + weight * pixels[row, column, 3]
                    total += weight
        if (
            nz * trust <= quality[texel] + 1e-3
            or foremost(corners, starts, listed, len(heights), x, y, z + TOUCHING)[0] >= 0
        ):
            continue
        kept = (quality[texel] / (nz * trust)) ** TAKEOVER
        for channel, value in enumerate((red, green, blue)):
            colours[texel, channel] = kept * colours[texel, channel] + (1 - kept) * value / total
        quality[texel] = nz * trust


class Canvas:
    def __init__(self, atlas: Atlas) -> None:
        self.atlas, self._numbers = atlas, atlas.numbers()
        self.colours = np.full((len(atlas.faces), 3), GREY, np.float32)  # [T, 3]
        self.quality = np.zeros(len(atlas.faces), np.float32)  # [T]: that of its best view, or 0 if unpainted

    def texels_in(self, view: View) -> np.ndarray:
        """The texel at each pixel that shows the shape."""
        side, shown = self.atlas.side, view.faces >= 0
        uv = np.einsum("nc,ncx->nx", view.weights[shown], self.atlas.uv[view.faces[shown]])
        return self._numbers[np.clip((uv * side).astype(np.int64), 0, side - 1) @ [1, side]]

    def seen_from(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The paint so far [S, S, 3], and how freely each pixel may be repainted [S, S]: 0 to keep it, 1 if bare."""
        shown = view.faces >= 0
        faces, texels = view.faces[shown], self.texels_in(view)
        image, freedom = np.full((*shown.shape, 3), GREY, np.float32), np.zeros(shown.shape, np.float32)
        image[shown] = self.colours[texels]
        offered = np.maximum(view.normals[faces, 2] * view.trust[shown], 1e-6)
        freedom[shown] = 1 - np.minimum(self.quality[texels] / offered, 1) ** 2
        return image, freedom

    def paint(self, view: View, image: np.ndarray) -> None:
        """Project `image` [S, S, 3] on what the view sees. What an earlier view saw as well or better is kept."""
        pixels = np.concatenate([image, view.trust[..., None]], 2, dtype=np.float32)
        _project(
            *(parts_for(len(self.quality), 1 << 16), self.atlas.blended(view.vertices), self.atlas.faces),
            *(view.normals, view.corners, view.starts, view.listed, view.heights, pixels, self.colours, self.quality),
        )

    def _vertex_colours(self, painted: np.ndarray) -> np.ndarray:
        """[V, 3]: the paint round each vertex, or the nearest along the surface, or else the nearest in space."""
        mesh, faces = self.atlas.mesh, self.atlas.faces[painted]
        joined, _ = welded(mesh)
        vertices, triangles, count = joined.vertices, joined.faces, len(joined.vertices)
        by_face = [np.bincount(faces, each, len(triangles)) for each in (*self.colours[painted].T, None)]
        sums = np.stack([np.bincount(triangles.ravel(), each.repeat(3), count) for each in by_face], 1)
        known = np.flatnonzero(sums[:, 3])
        ends = triangles.ravel().astype(np.int32), np.roll(triangles, 1, 1).ravel().astype(np.int32)
        edges = sparse.csr_array((np.linalg.norm(vertices[ends[0]] - vertices[ends[1]], axis=1), ends), (count, count))
        nearest = csgraph.dijkstra(edges, False, known, return_predecessors=True, min_only=True)[2]
        nearest[nearest < 0] = known[KDTree(vertices[known]).query(vertices[nearest < 0])[1]]
        sources = np.empty(len(mesh.vertices), np.int64)
        sources[mesh.faces] = nearest[triangles]
        return sums[sources, :3] / sums[sources, 3:]

    def filled(self) -> np.ndarray:
        """[T, 3]: the paint, carried on over the texels that no view saw."""
        atlas, painted = self.atlas, self.quality > 0
        if painted.all() or not painted.any():
            return self.colours
        bare, sources = np.flatnonzero(~painted), self._numbers.copy()
        places = atlas.places[bare]
        sources[places] = NONE
        nearest, steps = (each[places] for each in flood(sources, self._numbers != NONE, atlas.side))
        near = np.where(nearest == NONE, 0, np.exp(-steps / FADE)).astype(np.float32)[:, None]
        colours = self.colours.copy()
        colours[bare] = near * colours[nearest] + (1 - near) * atlas.blended(self._vertex_colours(painted))[bare]
        return colours
