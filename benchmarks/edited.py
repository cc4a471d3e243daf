"""How closely a model follows edits: `python -m benchmarks.edited MODEL [-n TABLES] [--sheet FILE]`.

Each table loses one end and gains a shelf at its first level, and goes through a file of each editor.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import Table
from voxcube import Pipeline, io
from voxcube.geometry.picture import contact_sheet
from voxcube.geometry.voxels import Voxels


def with_a_shelf(table: Voxels) -> Voxels:
    """Without the last quarter of its length, and with a plane of voxels a third of the way up."""
    low, high = table.ijk.min(0), table.ijk.max(0)
    kept = table.ijk[table.ijk[:, 0] <= high[0] - (high[0] - low[0]) // 4]
    plane = np.argwhere(np.ones([*(kept.max(0) - low + 1)[:2], 1]))
    shelf = plane + low + np.array([0, 0, (high[2] - low[2]) // 3])
    return replace(table, ijk=np.concatenate([kept, shelf]).astype(np.int32), attributes={}).sorted()


def _cells(points: np.ndarray, lattice: Voxels) -> set[int]:
    ijk = np.floor((points - lattice.origin) / lattice.voxel_size).astype(int)
    return set(np.unique(ijk @ [1 << 40, 1 << 20, 1]).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.edited", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("-n", type=int, default=4)
    parser.add_argument("--sheet", type=Path, help="draws each table, its edit, and one end drawn again")
    options = parser.parse_args()
    pipeline, pictures = Pipeline.from_pretrained(options.model), []
    table = Table("Seed", "Through", "Added cells with surface", "Removed cells with surface", "IoU with the edit")
    for seed in range(options.n):
        (shape,) = pipeline(category="table", seed=seed)
        coarse, edited = shape.levels[0], with_a_shelf(shape.levels[0])
        before, wanted = _cells(coarse.centres, coarse), _cells(edited.centres, coarse)
        for suffix in (".npz", ".gox", ".vox"):
            with tempfile.TemporaryDirectory() as folder:
                io.write(edited, path := Path(folder, f"edited{suffix}"))
                result = pipeline.edit(path, category="table", seed=seed)
            surface = _cells(result.mesh().triangles_center, coarse)
            voxels = _cells(result.levels[-1].centres, coarse)
            shares = [len(surface & cells) / len(cells) for cells in (wanted - before, before - wanted)]
            table.add([seed, suffix, *(f"{x:.1%}" for x in (*shares, len(voxels & wanted) / len(voxels | wanted)))])
        if options.sheet:
            other_end = pipeline.edit(shape, category="table", region=[[0.1, -1, -1], [1, 1, 1]], seed=seed + 1)
            pictures += [each.picture(384) for each in (shape, result, other_end)]
    if options.sheet:
        contact_sheet(pictures, 3).save(options.sheet)


if __name__ == "__main__":
    main()
