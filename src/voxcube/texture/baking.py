"""A mesh's own colours, moved into an atlas on a simpler mesh."""

import numpy as np
from scipy.spatial import KDTree

from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.simplify import simplified
from voxcube.kernels.jit import thread_count
from voxcube.texture.atlas import Atlas, check_layout

DEFAULT_FACES = 50_000


def laid_out(mesh: Mesh, faces: int | None, side: int) -> Atlas:
    """The atlas of the mesh once it has lost its colours, and all but `faces` of its faces."""
    check_layout(faces, side)
    bare = mesh.keeping(set(mesh.attributes) - {"colour"})
    return Atlas.of(simplified(bare, DEFAULT_FACES if faces is None else faces), side)


def _nearest_faces(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """By way of the faces' centres, and of more samples on those faces that are large beside the points' spacing."""
    a, b, c = (mesh.vertices.take(corner, 0) for corner in mesh.faces.T)
    centres, sizes = (a + b + c) / 3, sum(np.einsum("nx,nx->n", edge, edge) for edge in (b - a, c - a))
    extra = np.arange(len(centres)).repeat((sizes * (len(points) / 4 / np.sum(sizes))).astype(np.int64))
    weights = np.random.default_rng(0).dirichlet(np.ones(3), len(extra))
    samples = np.concatenate([centres, np.einsum("nc,ncx->nx", weights, mesh.vertices[mesh.faces[extra]])])
    tree = KDTree(samples, 32, compact_nodes=False, balanced_tree=False)
    return np.concatenate([np.arange(len(centres)), extra])[tree.query(points, eps=0.5, workers=thread_count())[1]]


def baked(mesh: Mesh, faces: int | None = None, side: int | None = None) -> Mesh:
    """At most `faces` triangles (50,000 by default), with the mesh's colours in a texture of `side`² texels.

    The side is 1024 by default, and 2048 for more faces than the default.
    """
    if "colour" not in mesh.attribute_names:
        raise InputError("this shape has no colours to bake into a texture; name an image model to paint it")
    if side is None:
        side = 2048 if faces and faces > DEFAULT_FACES else 1024
    atlas, middle = laid_out(mesh, faces, side), mesh.bounds.mean(0)
    points = atlas.blended(atlas.mesh.vertices - middle) + middle  # float32 would not hold survey coordinates
    sources = atlas.faces if len(atlas.mesh.faces) == len(mesh.faces) else _nearest_faces(mesh, points)
    return atlas.textured(mesh.keeping({"colour"}).attributes_at(sources, points)["colour"])
