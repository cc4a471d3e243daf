"""How far meshes move on a trip through voxels: `python -m benchmarks.surface_error FOLDER --split test`."""

import argparse
from pathlib import Path

import numpy as np
import open3d

from benchmarks.measure import PERFORMANCE, Table, write_section
from voxcube.data.reading import list_shapes
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize

POINTS = 20_000


def distances(first: Mesh, second: Mesh) -> np.ndarray:
    """[2, POINTS]: from points on each mesh to the other's triangles, by Open3D."""
    found = []
    for source, target in ((first, second), (second, first)):
        scene = open3d.t.geometry.RaycastingScene()
        scene.add_triangles(target.vertices.astype(np.float32), target.faces.astype(np.uint32))
        found.append(scene.compute_distance(source.sample(POINTS, np.random.default_rng(0)).astype(np.float32)).numpy())
    return np.nan_to_num(found, nan=1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split")
    parser.add_argument("--resolution", type=int, default=256)
    options = parser.parse_args()
    rows, shapes = [], list_shapes(options.folder, options.split, None)
    for shape in shapes:
        mesh = shape.surface().in_unit_box()
        errors = distances(mesh, extract_mesh(voxelize(mesh, 1 / options.resolution))) * options.resolution
        rows.append([*errors.mean(1), *100 * (errors > 1).mean(1)])
    names = [
        f"{figure}, {way}"
        for figure in ("Error in voxels", "% beyond a voxel")
        for way in ("from the original", "to it")
    ]
    table = Table(f"{len(shapes)} meshes at {options.resolution}³", "Mean", "Worst", "Target", "Meshes that miss it")
    for name, column, limit in zip(names, np.transpose(rows), (0.1, 0.1, 1, 1), strict=True):
        table.add([name, f"{column.mean():.3f}", f"{column.max():.3f}", limit, (column > limit).sum()])
    write_section(PERFORMANCE, "round trip", str(table))


if __name__ == "__main__":
    main()
