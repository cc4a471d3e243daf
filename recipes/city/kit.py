"""Makes the kit that towns are built from: a few meshes at real size, with no hidden faces, in one small file."""

import argparse
import csv
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ground import divided
from scipy import ndimage
from scipy.sparse import coo_array, csgraph

from voxcube import io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.simplify import simplified
from voxcube.geometry.voxelize import voxelize
from voxcube.kernels.jit import compiled

BUILDINGS = ("house", "block", "works")
PLINTH = 0.5  # metres
SKINNED = {"tree": 380, "conifer": 160, "bush": 60, "car": 380, "van": 320, "lorry": 380}  # faces
MOST_FACES = {"lamp": 90, "sign": 70, "clutter": 60}


@dataclass(frozen=True, eq=False)
class Part:
    """It stands on z = 0, about the origin, and faces −Y."""

    mesh: Mesh
    floors: np.ndarray  # [N, 2, 2]: corners of rectangles within its walls, which need no ground


def load(path: Path) -> dict[str, list[Part]]:
    kit: dict[str, list[Part]] = {}
    with np.load(path) as file:
        for index, source in enumerate(json.loads(str(file["sources"]))):
            mesh = Mesh(file[f"vertices{index}"].astype(float), file[f"faces{index}"].astype(np.int32))
            kit.setdefault(source["role"], []).append(Part(mesh, file[f"floors{index}"]))
    return kit


def occupied(mesh: Mesh, size: float) -> tuple[np.ndarray, np.ndarray]:
    """A dense grid of the surface with a rim of 4 voxels, and its corner."""
    voxels = voxelize(mesh, size)
    grid = np.zeros(voxels.ijk.max(0) + 9, bool)
    grid[*(voxels.ijk + 4).T] = True
    return grid, voxels.origin - 4 * size


def between(grid: np.ndarray, axis: int) -> np.ndarray:
    """What lies from the first occupied voxel to the last, along an axis."""
    return np.maximum.accumulate(grid, axis) & np.flip(np.maximum.accumulate(np.flip(grid, axis), axis), axis)


def skin(mesh: Mesh, faces: int) -> Mesh:
    """One closed shell about the mesh, wound outwards, without whatever lies inside it."""
    size = mesh.extents.max() / 90
    grid, corner = occupied(mesh, size)
    enclosed = between(grid, 0) & between(grid, 1) & between(grid, 2)
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(enclosed, iterations=2))
    quads = []
    for axis in range(3):
        u, v = np.eye(3, dtype=int)[[(axis + 1) % 3, (axis + 2) % 3]]
        steps = np.diff(solid.astype(int), axis=axis, prepend=0)
        quads += [np.argwhere(steps == -1)[:, None] + [0 * u, u, u + v, v]]
        quads += [np.argwhere(steps == 1)[:, None] + [0 * u, v, u + v, u]]
    keys, corners = np.unique(np.ravel_multi_index(np.concatenate(quads).T, grid.shape).T, return_inverse=True)
    corners, points = corners.reshape(-1, 4), np.stack(np.unravel_index(keys, grid.shape), 1) * size + corner
    links = coo_array((np.ones(corners.size), (corners.ravel(), np.roll(corners, 1, 1).ravel()))).tocsr()
    for _ in range(6):
        points = (points + links @ points / links.sum(1)[:, None]) / 2
    shell = simplified(Mesh(points, corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.int32)), faces)
    return Mesh((shell.vertices - shell.bounds[0]) * mesh.extents / shell.extents + mesh.bounds[0], shell.faces)


def rectangles(mask: np.ndarray, size: float) -> np.ndarray:
    """[N, 2, 2] in cells of `size` metres: up to five large rectangles that cover most of a mask."""
    mask, found = mask.copy(), []
    while len(found) < 5:
        area, x0, y0, x1, y1 = _largest_rectangle(mask)
        if area * size**2 < 1.5 or min(x1 - x0, y1 - y0) * size < 0.6:
            break
        mask[x0:x1, y0:y1] = False
        found.append([[x0, y0], [x1, y1]])
    return np.reshape(found, (-1, 2, 2))


@compiled
def _largest_rectangle(mask: np.ndarray) -> tuple[int, int, int, int, int]:
    best, runs = (0, 0, 0, 0, 0), np.zeros(mask.shape[1], np.int64)
    for x in range(len(mask)):
        for y in range(len(runs)):
            runs[y] = run = (runs[y] + 1) * mask[x, y]
            for low in range(y, -1, -1):
                run = min(run, runs[low])
                if run * (y + 1 - low) > best[0]:
                    best = run * (y + 1 - low), x + 1 - run, low, x + 1, y + 1
    return best


def trimmed(triangle: np.ndarray, hidden: np.ndarray, size: float) -> list[np.ndarray]:
    """The triangles that remain of one [3, 3], given in cells, without its large stretches in `hidden` cells."""
    normal = np.cross(triangle[1] - triangle[0], triangle[2] - triangle[0])
    order = np.argsort(abs(normal))
    polygons, normal, hidden = [triangle[:, order].copy()], normal[order], hidden.transpose(order)
    low, high = polygons[0].min(0).astype(int), polygons[0].max(0).astype(int) + 1
    x, y = np.mgrid[low[0] : high[0], low[1] : high[1]]
    z = (polygons[0][0] @ normal - normal[0] * (x + 0.5) - normal[1] * (y + 0.5)) / normal[2]
    for (x0, y0), (x1, y1) in rectangles(hidden[x, y, z.astype(int).clip(low[2], high[2] - 1)], size) + low[:2]:
        lines = np.array([[1.0, 0, -x0], [-1, 0, x1], [0, 1, -y0], [0, -1, y1]])
        polygons = [rest for polygon in polygons for rest in divided(polygon, lines)[1]]
    return [polygon[[0, at - 1, at]][:, np.argsort(order)] for polygon in polygons for at in range(2, len(polygon))]


def outside(mesh: Mesh) -> Mesh:
    """What the open air touches when the mesh stands on the ground, wound towards that air."""
    size = mesh.extents.max() / 200
    grid, corner = occupied(mesh, size)
    grid[:, :, :6] = True
    spaces = ndimage.label(~grid)[0]
    air = spaces == spaces[0, 0, -1]
    near = ndimage.binary_dilation(air, np.ones((3, 3, 3)), 2)
    spread = np.random.default_rng(0).dirichlet(np.ones(3) / 2, 200)

    def share(cells: np.ndarray, triangles: np.ndarray, offset: float = 0.0) -> np.ndarray:
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        return cells[*(spread @ triangles + offset * normals[:, None]).astype(int).T].mean(0)

    triangles = (mesh.vertices[mesh.faces] - corner) / size
    inverted = share(air, triangles, -1.8) > 2 * share(air, triangles, 1.8) + 0.1
    triangles, shown = np.where(inverted[:, None, None], triangles[:, ::-1], triangles), share(near, triangles)
    # Floors and the undersides of roofs show only at their rims.
    mixed = (shown > 0) & ((1 - shown) * mesh.areas > 1)
    rims = [rest for triangle in triangles[mixed] for rest in trimmed(triangle, ~near, size)]
    triangles = np.concatenate([triangles[~mixed], np.reshape(rims, (-1, 3, 3))])
    points, faces = np.unique(
        triangles[share(near, triangles) > 0].reshape(-1, 3).round(4), axis=0, return_inverse=True
    )
    return Mesh(points * size + corner, faces.reshape(-1, 3).astype(np.int32))


def without_garden(mesh: Mesh) -> Mesh:
    """Sunk to hide its plinth, and without low loose lumps, which are pot plants that would pass for building."""
    edges = mesh.faces.ravel(), np.roll(mesh.faces, 1, 1).ravel()
    links = coo_array((np.ones(mesh.faces.size), edges), (len(mesh.vertices),) * 2)
    count, piece = csgraph.connected_components(links)
    pieces = [mesh.vertices[piece == each] for each in range(count)]
    lumps = np.array([each[:, 2].max() < 1.9 and np.ptp(each, axis=0).min() > 0.45 for each in pieces])
    sunk = np.maximum(mesh.vertices - [0, 0, PLINTH], [-np.inf, -np.inf, 0])
    return Mesh(sunk, mesh.faces[~lumps[piece[mesh.faces[:, 0]]] & sunk[mesh.faces, 2].any(1)]).compacted()


def floors(mesh: Mesh, size: float = 0.1) -> np.ndarray:
    """Rectangles that cover most of what lies within the walls and under the roof."""
    grid, corner = occupied(mesh, size)
    inside = ndimage.binary_erosion(ndimage.binary_fill_holes(grid[:, :, 4:8].any(2)), np.ones((3, 3)))
    return rectangles(inside & grid[:, :, 24:].any(2), size) * size + corner[:2]


def slender(tree: Mesh) -> Mesh:
    """Upright, and with a trunk of real girth, which is less than the kit's."""
    xy, height = tree.vertices[:, :2], tree.vertices[:, 2] / tree.extents[2]
    trunk = tree.sample(20000, np.random.default_rng(0))
    trunk = trunk[trunk[:, 2] < 0.15 * tree.extents[2]]
    lean, foot = np.polyfit(trunk[:, 2], trunk[:, :2], 1)
    axis = foot + lean * tree.vertices[:, 2:]
    near = np.interp(np.linalg.norm(xy - axis, axis=1), [0.9, 1.6], [1, 0])
    pull = (near * np.interp(height, [0.25, 0.45], [0.35, 0]))[:, None]
    straightened = xy + pull * (axis - xy) - lean * np.minimum(tree.vertices[:, 2:], 0.3 * tree.extents[2])
    return Mesh(np.column_stack([straightened, tree.vertices[:, 2]]), tree.faces)


def fitted(mesh: Mesh, role: str, size: float | list[float]) -> Part:
    scale = size / (mesh.extents if isinstance(size, list) else mesh.extents[2])
    mesh = Mesh((mesh.vertices - [0, 0, mesh.bounds[0, 2]]) * scale, mesh.faces)
    if role in SKINNED:
        mesh = skin(mesh, SKINNED[role])
        mesh = slender(mesh) if role == "tree" else mesh
    else:
        mesh = simplified(outside(without_garden(mesh) if role in BUILDINGS else mesh), MOST_FACES.get(role))
    foot = mesh.vertices[mesh.vertices[:, 2] < 0.08 * mesh.extents[2]]
    middle = foot.mean(0) if role in ("tree", "conifer", "lamp", "sign") else mesh.bounds.mean(0)
    mesh = Mesh(mesh.vertices - middle * [1, 1, 0], mesh.faces)
    return Part(mesh, floors(mesh) if role in BUILDINGS else np.zeros((0, 2, 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="the folder that recipes/objects/curate.py wrote")
    parser.add_argument("metadata", type=Path, help="the collection's own metadata.csv, with splits and authors")
    parser.add_argument("kit", type=Path)
    options = parser.parse_args()
    with options.metadata.open(encoding="utf-8", newline="") as file:
        rows = {row["file_name"]: row for row in csv.DictReader(file)}
    arrays, sources = {}, []
    for role, choice in tomllib.loads(Path(__file__).with_name("kit.toml").read_text("utf-8")).items():
        for number, size in choice["sizes"].items():
            row = rows[f"{choice['folder']}/{int(number):03d}.glb"]
            if (row["split"], row["city_kit"]) != ("train", "1"):
                raise SystemExit(f"{row['file_name']} is not a training mesh of the city kit")
            part, index = fitted(io.read_mesh(options.meshes / row["file_name"]), role, size), len(sources)
            arrays[f"vertices{index}"] = part.mesh.vertices.astype(np.float32)
            arrays[f"faces{index}"], arrays[f"floors{index}"] = part.mesh.faces.astype(np.uint16), part.floors
            sources.append(
                {"role": role} | {key: row[key] for key in ("file_name", "title", "pack", "author", "licence")}
            )
    np.savez_compressed(options.kit, sources=json.dumps(sources), **arrays)
    for credit in sorted({(source["author"], source["pack"], source["licence"]) for source in sources}):
        print(*credit, sep=", ")


if __name__ == "__main__":
    main()
