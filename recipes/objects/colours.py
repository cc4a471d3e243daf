"""Gives the meshes that came from Sweet Home 3D the colours that they have in its furniture libraries."""

import itertools
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from voxcube import io
from voxcube.geometry.materials import Materials
from voxcube.geometry.mesh import Mesh

SAMPLES, PROBES, PALETTE = 60_000, 300, 24
FARTHEST = 0.012  # the mean distance, in sides of its box, past which a model is another one of the same name
MIRRORS = list(itertools.product([1, -1], repeat=3))
AXES = [np.eye(3)[list(order)] * signs for order in itertools.permutations(range(3)) for signs in MIRRORS]


@cache
def catalogue(library: Path) -> dict[str, list[Path]]:
    """The models of each name."""
    with ZipFile(library) as archive:
        text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
    names, models = (dict(re.findall(rf"^{key}#(\d+)=(.*?)\s*$", text, re.M)) for key in ("name", "model"))
    found = defaultdict(list)
    for number, name in names.items():
        found[name.encode("latin-1").decode("unicode_escape")].append(library / models[number].lstrip("/"))
    return found


def _filling_a_cube(mesh: Mesh) -> Mesh:
    return replace(mesh, vertices=(mesh.vertices - mesh.bounds.mean(0)) / np.maximum(mesh.extents, 1e-9))


def coloured(mesh: Mesh, library: Path, title: str) -> Mesh:
    """Each face takes the colour of the nearest surface of the library's model, once that is turned to match."""
    random, own, best = np.random.default_rng(0), _filling_a_cube(mesh), (FARTHEST, None)
    probes, centres = own.sample(PROBES, random), own.vertices[own.faces].mean(1)
    for path in catalogue(library).get(title, ()):
        source = _filling_a_cube(io.read_mesh(path))
        faces = random.choice(len(source.faces), SAMPLES, p=source.areas / source.areas.sum())
        points = np.einsum("nc,ncx->nx", random.dirichlet(np.ones(3), SAMPLES), source.vertices[source.faces[faces]])
        tree = KDTree(points)
        distances = [np.minimum(tree.query(probes @ axes, distance_upper_bound=0.05)[0], 0.05).mean() for axes in AXES]
        # Of the turns that fit a symmetric shape alike, the first keeps it upright.
        turn = next(n for n, distance in enumerate(distances) if distance < 1.15 * min(distances))
        if source.materials and distances[turn] < best[0]:
            colours, materials = source.attributes_at(faces, points)["colour"], source.materials.of_face[faces]
            for material in np.unique(materials):  # one colour a face cannot hold a texture
                colours[materials == material] = colours[materials == material].mean(0)
            best = distances[turn], np.median(colours[tree.query(centres @ AXES[turn], 3)[1]], 1)
    if best[1] is None:
        return mesh
    reduced = Image.fromarray((255 * best[1][None]).astype(np.uint8)).quantize(PALETTE)
    palette = np.array(reduced.getpalette(), np.float32).reshape(-1, 3) / 255
    used, of_face = np.unique(np.asarray(reduced)[0], return_inverse=True)
    return replace(
        mesh, materials=Materials(of_face.astype(np.int32), palette[used], {}, np.zeros((0, 3, 2), np.float32))
    )
