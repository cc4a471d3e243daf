"""Writing and reading each format, with 3 million coloured voxels or 3 million faces."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, seconds, size
from voxcube import io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.surface import extract_mesh
from voxcube.io.text import write_rows

COUNT = 3_000_000
TARGET = 10  # seconds


def _write_off(mesh: Mesh, path: Path) -> None:
    with path.open("wb") as file:
        file.write(b"OFF\n%d %d 0\n" % (len(mesh.vertices), len(mesh.faces)))
        write_rows(file, "# # #\n", mesh.vertices, 6)
        write_rows(file, "3 # # #\n", mesh.faces)


def _write_xyz(points: np.ndarray, path: Path) -> None:
    with path.open("wb") as file:
        write_rows(file, "# # #\n", points, 6)


def run(inputs: Inputs) -> str:
    mesh, voxels = extract_mesh(inputs.surface(COUNT // 2)), inputs.surface(COUNT)
    voxels = replace(voxels, attributes={"colour": abs(voxels.attributes["normal"])})
    faces, cells, points = f"{len(mesh.faces):,} faces", f"{len(voxels):,} voxels", f"{len(voxels):,} points"
    cases = [(suffix, faces, partial(io.write, mesh)) for suffix in (".glb", ".obj", ".ply", ".stl")]
    cases += [(".off", faces, partial(_write_off, mesh)), (".xyz", points, partial(_write_xyz, voxels.centres))]
    cases += [(".npy", points, partial(np.save, arr=voxels.centres))]
    cases += [(suffix, cells, partial(io.write, voxels)) for suffix in io.VOXEL_WRITERS]
    table, times = Table("Format", "Holding", "Size", "Write", "Read"), []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, holding, write in cases:
            write(path := Path(folder, f"shape{suffix}"))
            io.read(path)
            both = [seconds(partial(write, path)) if suffix in io.OUTPUTS else 0, seconds(partial(io.read, path))]
            table.add([f"`{suffix}`", holding, size(path.stat().st_size), *(duration(t) if t else "" for t in both)])
            times += both
            path.unlink()
    return f"{table}\n\n- Slowest: **{duration(max(times))}** (target {TARGET} s{', missed' * (max(times) > TARGET)})"
