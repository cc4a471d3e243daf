"""One shape on the page: as cubes, a surface or points, whichever its size allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import BytesIO

import numpy as np
import trimesh
import viser
from scipy.spatial import KDTree

from voxcube import io
from voxcube.geometry.materials import to_linear
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxels import Voxels
from voxcube.io import glb
from voxcube.viewer.colouring import colours, lighting

MOST_CUBES, MOST_IN_A_SURFACE = 300_000, 1_500_000  # voxels
MOST_POINTS = 8_000_000
CHUNK = 1 << 17  # rows. They are in Morton order, so an edit touches few chunks
CUBE = trimesh.creation.box()


def _bytes(values: np.ndarray) -> np.ndarray:
    return (np.nan_to_num(values).clip(0, 1) * 255 + 0.5).astype(np.uint8)


def _spacing(points: np.ndarray) -> float:
    """Between neighbours on a surface, judged from a sample."""
    sample = np.unique(points[np.random.default_rng(0).integers(len(points), size=20_000)], axis=0)
    return float(np.median(KDTree(sample).query(sample, [2])[0]) * (len(sample) / len(points)) ** 0.5)


def _dull_glb(mesh: Mesh) -> bytes:
    """A GLB that names no material is drawn as metal, and from one side only."""
    material = trimesh.visual.material.PBRMaterial(metallicFactor=0.0, roughnessFactor=0.85, doubleSided=True)
    visual = trimesh.visual.TextureVisuals(material=material)
    visual.vertex_attributes["color"] = np.insert(mesh.attributes["colour"], 3, 255, 1)
    return trimesh.exchange.gltf.export_glb(trimesh.Trimesh(mesh.vertices, mesh.faces, visual=visual, process=False))


def cubes(
    scene: viser.SceneApi, name: str, places: np.ndarray, side: float, tints: np.ndarray
) -> viser.SceneNodeHandle:
    corners = CUBE.vertices * side * (0.95 if side > 0.01 else 1)  # gaps tell large cubes apart
    turns = np.tile(np.array([1, 0, 0, 0], np.float32), (len(places), 1))
    return scene.add_batched_meshes_simple(
        name, corners, CUBE.faces, turns, places, batched_colors=tints, lod="off", flat_shading=True
    )


class Drawing:
    """`placed` takes the shape's units to the page's, which are `scale` times as large."""

    def __init__(
        self,
        scene: viser.SceneApi,
        shape: io.Geometry,
        as_surface: bool,
        placed: Callable[[np.ndarray], np.ndarray],
        scale: float,
    ) -> None:
        self.scene, self.shape, self.chunks = scene, shape, dict[int, viser.SceneNodeHandle]()
        # Encoded but not sent yet; None removes a chunk.
        self.pending_chunks: dict[int, Callable[[], viser.SceneNodeHandle] | None] = {}
        self.owners: np.ndarray | None = None  # the voxel of each face
        self.by, self.hidden, self.tints = "", np.zeros(0, bool), np.zeros((0, 3), np.uint8)
        if isinstance(shape, Voxels) and as_surface and len(shape) <= MOST_IN_A_SURFACE:
            kept = shape.keeping({"normal", "surface", "colour", "semantic"}).attributes
            shape = extract_mesh(replace(shape, attributes=kept | {"row": np.arange(len(shape))}))
            self.owners = shape.attributes["row"].take(shape.faces[:, 0])
        elif isinstance(shape, Points) and len(shape) > MOST_POINTS:
            shape = shape.take(np.arange(0, len(shape), -(-len(shape) // MOST_POINTS)))
        elif isinstance(shape, Mesh) and shape.materials and not shape.materials.textures:
            shape = shape.with_vertex_colours()
        self.drawn, self.light = shape, None
        if isinstance(shape, Mesh):
            self.places, self.count = placed(shape.vertices), len(shape.faces)
        elif isinstance(shape, Voxels):
            self.places, self.count, self.side = placed(shape.centres), len(shape), shape.voxel_size / scale
            self.light = lighting(shape) if len(shape) > MOST_CUBES else None
        else:
            self.places, self.count, self.light = placed(shape.positions), len(shape), lighting(shape)
            self.side = 2 * _spacing(self.places)

    def _chunk(self, name: str, rows: np.ndarray) -> Callable[[], viser.SceneNodeHandle]:
        """Encode `rows`, and return a function that adds them to the scene."""
        if isinstance(self.drawn, Mesh):
            part = Mesh(self.places, self.drawn.faces.take(rows, 0), {"colour": self.tints})
            return partial(self.scene.add_glb, name, _dull_glb(part.compacted()))
        places, tints = self.places.take(rows, 0), self.tints.take(rows, 0)
        if self.light is None:
            return partial(cubes, self.scene, name, places, self.side, tints)
        return lambda: self.scene.add_point_cloud(
            name, places, tints, point_size=0.7 * self.side, precision="float32", point_shading="flat"
        )

    def _recolour(self, tints: np.ndarray) -> None:
        """The page lights cubes and faces in linear light, and shows a point's colour as it is."""
        self.tints = np.empty((len(tints), 3), np.uint8)
        for part in (slice(first, first + CHUNK) for first in range(0, len(tints), CHUNK)):  # each fits the cache
            self.tints[part] = _bytes(to_linear(tints[part]) if self.light is None else tints[part] * self.light[part])

    def _textured(self, mesh: Mesh) -> None:
        self.pending_chunks = dict.fromkeys(self.chunks)
        glb.write(replace(mesh.keeping({"colour"}), vertices=self.places.astype(float)), file := BytesIO())
        self.pending_chunks[0] = partial(self.scene.add_glb, "/shape/0", file.getvalue())

    def update(self, by: str, hidden: np.ndarray | None) -> None:
        """Coloured `by` a name, and without the `hidden` voxels. Chunks that differ await `send_chunks`."""
        recoloured, self.by = by != self.by, by
        if isinstance(self.drawn, Mesh) and self.drawn.materials and by == "Colour":
            return self._textured(self.drawn) if recoloured else None
        if recoloured:
            self._recolour(colours(self.drawn, by))
        if hidden is None:
            hidden = np.zeros(self.count, bool)
        elif self.owners is not None:
            hidden = hidden.take(self.owners)
        for first in range(0, self.count, CHUNK):
            part = slice(first, first + CHUNK)
            if recoloured or not np.array_equal(hidden[part], self.hidden[part]):
                rows = first + np.flatnonzero(~hidden[part])
                self.pending_chunks[first] = self._chunk(f"/shape/{first}", rows) if len(rows) else None
        self.hidden = hidden

    def send_chunks(self) -> None:
        """Apply the result of `update` to the scene."""
        for first, add_chunk in self.pending_chunks.items():
            if add_chunk:
                self.chunks[first] = add_chunk()
            elif first in self.chunks:
                self.chunks.pop(first).remove()
        self.pending_chunks = {}

    def remove(self) -> None:
        while self.chunks:
            self.chunks.popitem()[1].remove()
