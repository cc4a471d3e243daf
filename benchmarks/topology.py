"""From unsorted coordinates to a grid with its 3³ neighbour table; and the size of a grid."""

import importlib
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, against, duration, peak_bytes, seconds, size
from benchmarks.peers import spconv_indices
from voxcube.geometry.voxelize import voxelize
from voxcube.sparse import Grid


def _voxcube(ijk: Tensor) -> Grid:
    grid = Grid.from_ijk(ijk)
    grid.kernel_map(3)
    return grid


def _keys(ijk: Tensor) -> Tensor:
    return ijk[:, 0].long() << 40 | ijk[:, 1].long() << 20 | ijk[:, 2]


def _sort_and_search(ijk: Tensor) -> tuple[Tensor, Tensor]:
    keys, lines = _keys(ijk + 1).unique(), []
    for i, j, k in torch.cartesian_prod(*[torch.arange(-1, 2)] * 3).tolist():
        wanted = keys + ((i << 40) + (j << 20) + k)
        found = torch.searchsorted(keys, wanted, out_int32=True).clamp_(max=len(keys) - 1)
        lines.append(torch.where(keys[found] == wanted, found, -1))
    return keys, torch.stack(lines)


def _spconv(indices: Tensor, shape: list[int]) -> Tensor:
    """The number of pairs at each offset before the centre; it takes the rest as their mirror images."""
    library = importlib.import_module("spconv.pytorch")
    geometry = [3] * 3, [1] * 3, [1] * 3, [1] * 3, [0] * 3
    return library.ops.get_indice_pairs(indices, 1, shape, library.ConvAlgo.Native, *geometry, subm=True)[2][:13]


def _cases(inputs: Inputs) -> Iterator[tuple[str, Tensor]]:
    for index, voxels in enumerate((5_000, 50_000, 800_000, 3_000_000)):
        ijk = torch.from_numpy(inputs.surface(voxels, index).ijk)
        yield "object", ijk[torch.randperm(len(ijk))].to(inputs.device)
    if inputs.scan_file:
        ijk = Grid.from_ijk(inputs.scan()).ijk  # spconv takes no repeats
        yield "LiDAR", ijk[torch.randperm(len(ijk))].to(inputs.device)


def run(inputs: Inputs) -> str:
    table, ratios = Table("Input", "Voxels", "voxcube", "Sort and search", "spconv", "Lead", "Peak memory"), []
    for kind, ijk in _cases(inputs):
        grid, (keys, expected) = _voxcube(ijk), _sort_and_search(ijk)
        ours, rows = grid.kernel_map(3).table, torch.searchsorted(keys, _keys(grid.ijk + 1))
        assert torch.equal(torch.where(ours >= 0, rows[ours], -1), expected[:, rows].long())
        others = [partial(_sort_and_search, ijk)]
        if not ijk.is_cuda:
            others.append(partial(_spconv, *spconv_indices(ijk)))
            assert torch.equal(others[1]().long(), (ours[:13] >= 0).sum(1))
        own, times = seconds(partial(_voxcube, ijk)), [seconds(other) for other in others]
        ratios.append(min(times) / own)
        cells, peak = [*map(duration, [own, *times]), ""][:3], peak_bytes(partial(_voxcube, ijk), inputs.device)
        table.add([kind, f"{len(grid):,}", *cells, f"{ratios[-1]:.1f}×", size(peak)])
    grid = max((voxelize(mesh, 1 / 1024).grid for mesh in inputs.meshes), key=len)
    footprint = (
        f"- A 1024³ surface of {len(grid):,} voxels: **{grid.nbytes / len(grid):.2f} bytes a voxel** (target 1.6)"
    )
    return f"{table}\n\n{against('Worst case', min(ratios), 5)}\n{footprint}"
