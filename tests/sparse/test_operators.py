"""Norms, pooling, attention and interpolation beside their dense forms, sample by sample."""

import pytest
import torch
from torch.nn import functional

from voxcube.sparse import (
    Grid,
    SparseTensor,
    attention,
    avg_pool,
    group_norm,
    max_pool,
    rms_norm,
    sample_trilinear,
    splat,
    upsample,
)

ACTIVATIONS = {None: lambda x: x, "silu": functional.silu, "relu": functional.relu}


def assert_same(got, expected, inputs, tolerance=2e-4):
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(output, inputs, upstream.to(output.dtype)) for output in (got, expected)]
    for a, b in [(got.float(), expected), *zip(*gradients, strict=True)]:
        torch.testing.assert_close(a, b, atol=tolerance * float(b.detach().abs().max()), rtol=0)


def variable(device, *shape, mean=0):
    return (torch.randn(shape, device=device) + mean).requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("channels", [3, 37])
def test_rms_norm(random_grid, device, channels, activation, dtype):
    grid = random_grid(side=11, samples=3)
    x, scale, shift = (variable(device, rows, channels) for rows in (len(grid), 3, 3))
    got = rms_norm(SparseTensor(grid, x.to(dtype)), scale, shift, activation).features
    normed = functional.rms_norm(x.to(dtype).float(), [channels], eps=1e-5)
    expected = ACTIVATIONS[activation](normed * scale[grid.batch] + shift[grid.batch])
    assert_same(got, expected, (x, scale, shift), 2e-4 if dtype == torch.float32 else 2e-2)


@pytest.mark.parametrize("mean", [0, 100])
def test_group_norm_is_each_samples_own(random_grid, device, mean):
    filled = random_grid(side=11)
    grid = Grid.from_ijk(filled.ijk, filled.batch * 2, batch_size=4)  # samples 1 and 3 are empty
    x, scale, shift = variable(device, len(grid), 18, mean=mean), variable(device, 18), variable(device, 18)
    got = group_norm(SparseTensor(grid, x), 3, scale, shift, "silu").features
    samples = [rows.double().T[None] for rows in x.split(grid.counts) if len(rows)]
    normed = torch.cat([functional.group_norm(rows, 3, scale.double(), shift.double())[0].T for rows in samples])
    assert_same(got, functional.silu(normed).float(), (x, scale, shift))


def test_pooling_sees_only_the_children_that_exist(random_grid, device):
    grid = random_grid(side=6, corner=-2)
    x = variable(device, len(grid), 4, mean=-10)  # an absent child taken as zero would win every maximum
    parent = grid.coarsen()
    families = [
        (grid.ijk >> 1 == ijk).all(1) & (grid.batch == b) for b, ijk in zip(parent.batch, parent.ijk, strict=True)
    ]
    assert_same(max_pool(SparseTensor(grid, x)).features, torch.stack([x[rows].amax(0) for rows in families]), x)
    assert_same(avg_pool(SparseTensor(grid, x)).features, torch.stack([x[rows].mean(0) for rows in families]), x)
    with_halo = max_pool(SparseTensor(grid, x)).dilate()
    assert with_halo.features[parent.index_of(with_halo.grid.ijk, with_halo.grid.batch) < 0].eq(0).all()


def test_upsample_copies_parents(random_grid):
    grid = random_grid(corner=-3)
    parent = grid.coarsen()
    assert torch.equal(upsample(SparseTensor(parent, parent.ijk.float()), grid).features, (grid.ijk >> 1).float())


@pytest.mark.parametrize(("side", "density"), [(4, 1.0), (5, 0.4), (7, 0.9)])
def test_attention_stays_within_a_sample(random_grid, device, side, density):
    grid = random_grid(side=side, samples=3, density=density)
    q, k, v = (variable(device, len(grid), 2, 8) for _ in range(3))
    scores = torch.einsum("nhc,mhc->hnm", q, k) / 8**0.5
    weights = scores.masked_fill(grid.batch[:, None] != grid.batch, -torch.inf).softmax(2)
    assert_same(attention(grid, q, k, v), torch.einsum("hnm,mhc->nhc", weights, v), (q, k, v))


def test_trilinear_sampling_equals_grid_sample(random_grid, device):
    grid = random_grid(side=6, samples=1, density=0.6)
    x, points = variable(device, len(grid), 3), (torch.rand(200, 3, device=device) * 8 - 1).requires_grad_()
    volume = x.new_zeros(6, 6, 6, 3).index_put(tuple(grid.ijk.T), x).permute(3, 2, 1, 0)[None]
    expected = functional.grid_sample(volume, (points / 3 - 1)[None, None, None], align_corners=False)[0, :, 0, 0].T
    assert_same(sample_trilinear(SparseTensor(grid, x), points), expected, (x, points))


def test_splatting_is_the_transpose_of_sampling(device):
    points, batch = torch.randn(300, 3, device=device) * 4, torch.randint(2, (300,), device=device)
    values = variable(device, 300, 2)
    splatted = splat(points, values, batch)
    field = splatted.with_features(torch.randn_like(splatted.features))
    assert_same(
        (splatted.features * field.features).sum(), (sample_trilinear(field, points, batch) * values).sum(), values
    )
    torch.testing.assert_close(splatted.features.sum(0), values.sum(0), atol=1e-4, rtol=0)


def test_every_operator_takes_no_voxels(device):
    x = SparseTensor(Grid.from_ijk(torch.zeros(0, 3, dtype=torch.int32, device=device)), variable(device, 0, 4))
    for result in (rms_norm(x), group_norm(x, 2), max_pool(x), avg_pool(x), upsample(x, x.grid), x.subdivide()):
        result.features.sum().backward()
        assert result.features.shape == x.features.grad.shape == (0, 4)
    assert attention(x.grid, *[x.features.view(0, 2, 2)] * 3).shape == (0, 2, 2)
