"""Topology beside Python's own sets."""

import itertools

import numpy as np
import pytest
import torch

from voxcube import InputError
from voxcube.sparse import Grid, SparseTensor

CORNERS = [0, -11, 2**24 - 5, -(2**29)]


def listed(grid):
    return [(b, *ijk) for b, ijk in zip(grid.batch.tolist(), grid.ijk.tolist(), strict=True)]


def morton_key(voxel):
    return voxel[0], [(value + 2**31) >> bit & 1 for bit in range(31, -1, -1) for value in voxel[1:]]


def assert_holds(grid, voxels):
    assert listed(grid) == sorted(set(voxels), key=morton_key)
    assert len(grid) == len(set(voxels))


def test_any_order_with_repeats_over_the_whole_range(device):
    ijk = torch.cat([torch.randint(-9, 9, (400, 3)), torch.randint(-(2**31) + 16, 2**31 - 16, (400, 3))]).repeat(2, 1)
    batch = torch.randint(3, (1600,))
    grid = Grid.from_ijk(ijk.to(device), batch)
    assert_holds(grid, [(b, *each) for b, each in zip(batch.tolist(), ijk.tolist(), strict=True)])
    assert torch.equal(grid.ijk[grid.index_of(ijk, batch)].cpu().long(), ijk)


def test_index_of_gives_minus_one_where_there_is_no_voxel(random_grid):
    grid = random_grid(corner=-5)
    rows = {voxel: row for row, voxel in enumerate(listed(grid))}
    queries = torch.cat([torch.randint(-1, 4, (900, 1)), torch.randint(-9, 9, (900, 3))], 1)
    assert grid.index_of(queries[:, 1:], queries[:, 0]).tolist() == [rows.get(tuple(q), -1) for q in queries.tolist()]
    assert grid.index_of(grid.ijk.long() + 2**32, grid.batch).eq(-1).all()
    assert grid.index_of(grid.ijk, grid.batch + 2**32).eq(-1).all()


@pytest.mark.parametrize("corner", CORNERS)
def test_coarsen_subdivide_dilate_and_prune(random_grid, corner):
    grid = random_grid(side=20, corner=corner, density=0.01)
    voxels, halves = listed(grid), list(itertools.product((0, 1), repeat=3))
    assert_holds(grid.coarsen(), [(b, i // 2, j // 2, k // 2) for b, i, j, k in voxels])
    assert torch.equal(grid.coarsen().ijk[grid.parent_rows], grid.ijk >> 1)
    children = [(b, 2 * i + x, 2 * j + y, 2 * k + z) for b, i, j, k in voxels for x, y, z in halves]
    assert_holds(grid.subdivide(), children)
    keep = torch.rand(len(grid), 8, device=grid.device) < 0.2
    assert_holds(grid.subdivide(keep), list(itertools.compress(children, keep.flatten().tolist())))
    assert len(grid.subdivide(keep).coarsen()) == int(keep.any(1).sum())
    assert_holds(grid.prune(keep[:, 0]), list(itertools.compress(voxels, keep[:, 0].tolist())))
    steps = list(itertools.product((-1, 0, 1), repeat=3))
    assert_holds(grid.dilate(), [(b, i + x, j + y, k + z) for b, i, j, k in voxels for x, y, z in steps])


def test_shifting_by_the_total_stride_only_shifts_the_coarse_grid(random_grid):
    grid, shift = random_grid(corner=-5), -4 * 37
    moved = Grid.from_ijk(grid.ijk + shift, grid.batch).coarsen().coarsen()
    assert_holds(moved, [(b, i - 37, j - 37, k - 37) for b, i, j, k in listed(grid.coarsen().coarsen())])


def test_every_operation_takes_no_voxels(device):
    empty = Grid.from_ijk(torch.zeros(0, 3, dtype=torch.int64, device=device), batch_size=3)
    nothing = torch.zeros(0, dtype=torch.bool, device=device)
    for grid in (empty, empty.coarsen(), empty.subdivide(), empty.dilate(), empty.prune(nothing)):
        assert (len(grid), grid.counts, grid.ijk.shape) == (0, [0, 0, 0], (0, 3))
    assert empty.index_of([[0, 0, 0]]).tolist() == [-1]


def test_cat_keeps_rows_and_empty_samples(random_grid, device):
    first, second = random_grid(samples=2), random_grid(samples=1)
    empty = Grid.from_ijk(torch.zeros(0, 3, dtype=torch.int32, device=device))
    joined = Grid.cat([first, empty, second])
    assert joined.counts == [*first.counts, 0, *second.counts]
    assert torch.equal(joined.ijk, torch.cat([first.ijk, second.ijk]))


def test_features_follow_their_voxels(random_grid):
    grid = random_grid(corner=-4)
    x = SparseTensor(grid, grid.ijk.float() + 100)
    keep = torch.rand(len(grid), 8, device=grid.device) < 0.3
    assert torch.equal(x.prune(keep[:, 0]).features, x.prune(keep[:, 0]).grid.ijk + 100.0)
    assert torch.equal(x.subdivide(keep).features, (x.subdivide(keep).grid.ijk >> 1) + 100.0)
    wide = x.dilate()
    inside = grid.index_of(wide.grid.ijk, wide.grid.batch) >= 0
    assert torch.equal(wide.features, (wide.grid.ijk + 100.0) * inside[:, None])


def test_a_surface_takes_under_two_bytes_a_voxel():
    i, j = np.indices((256, 256)).reshape(2, -1)
    grid = Grid.from_ijk(np.stack([i, j, np.full_like(i, 3)], 1)[::-1])
    assert grid.nbytes / len(grid) < 1.6


@pytest.mark.parametrize(
    ("ijk", "batch", "cause"),
    [
        ([[0.5, 0, 0]], None, "integers"),
        ([[0, 0]], None, "shape"),
        ([[2**31, 0, 0]], None, "within"),
        ([[0, 0, 0]], [-1], "batch must lie"),
        ([[0, 0, 0]], [0, 1], "shape"),
    ],
)
def test_bad_coordinates_are_refused(ijk, batch, cause):
    with pytest.raises(InputError, match=cause):
        Grid.from_ijk(ijk, batch)
