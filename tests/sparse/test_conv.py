"""Sparse convolution beside PyTorch's dense one, in values and in every gradient."""

import pytest
import torch
from torch.nn import functional

from voxcube import InputError
from voxcube.sparse import Conv3d, Grid, SparseTensor, conv3d, conv_transpose3d, frozen_weights


def cells(grid, corner):
    return (grid.batch.cpu(), *(grid.ijk.cpu().long() - corner).T)


def densify(grid, features, corner, side):
    volume = features.new_zeros(grid.batch_size, side, side, side, features.shape[1])
    return volume.index_put(cells(grid, corner), features).movedim(4, 1)


def assert_same_with_gradients(sparse, dense, shapes, device, dtype=torch.float32, tolerance=1e-4):
    """`sparse` in `dtype` against `dense` in float64, on random tensors of `shapes`."""
    values = [(torch.randn(shape) / (1 if len(shape) < 5 else shape[2] ** 1.5)).to(dtype) for shape in shapes]
    ours = [value.to(device).clone().requires_grad_() for value in values]
    theirs = [value.double().requires_grad_() for value in values]
    got, expected = sparse(*ours), dense(*theirs)
    assert got.dtype == dtype
    upstream = torch.randn(expected.shape).to(dtype)
    got.backward(upstream.to(device))
    expected.backward(upstream.double())
    for a, b in [(got, expected), *((a.grad, b.grad) for a, b in zip(ours, theirs, strict=True))]:
        scale = 1 if dtype == torch.float32 else float(b.detach().abs().max())
        torch.testing.assert_close(a.detach().cpu().double(), b.detach(), atol=tolerance * scale, rtol=0)


def check_convolution(grid, corner, side, inputs, outputs, size=3, stride=1, **settings):
    target = grid if stride == 1 else grid.coarsen()

    def sparse(x, weight, bias, residual):
        return conv3d(SparseTensor(grid, x), weight, bias, stride=stride, residual=residual).features

    def dense(x, weight, bias, residual):
        padded = functional.pad(densify(grid, x, corner, side), [(size - 1) // 2, size // 2] * 3)
        return functional.conv3d(padded, weight, bias, stride).movedim(1, 4)[cells(target, corner // stride)] + residual

    shapes = (len(grid), inputs), (outputs, inputs, size, size, size), (outputs,), (len(target), outputs)
    assert_same_with_gradients(sparse, dense, shapes, grid.device, **settings)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 37), (37, 3), (16, 32), (9, 70)])
def test_any_channel_count(random_grid, inputs, outputs):
    check_convolution(random_grid(side=7, corner=-3), -3, 7, inputs, outputs)


@pytest.mark.parametrize("corner", [0, -1_000_003, 2**21 * 8 - 3, 2**31 - 30, -(2**31) + 20])
def test_negative_and_far_coordinates(random_grid, corner):
    check_convolution(random_grid(side=6, corner=corner, samples=3, density=0.6), corner, 6, 3, 5)


def test_many_tiles_on_several_threads(random_grid, two_threads):
    check_convolution(random_grid(side=12, corner=-7, density=0.25), -7, 12, 20, 24)


def test_wide_layers_on_few_voxels(two_threads):
    ijk = torch.randint(6, (120, 3), generator=torch.Generator().manual_seed(0))
    check_convolution(Grid.from_ijk(ijk), 0, 6, 70, 130)


@pytest.mark.parametrize("voxels", [0, 1])
def test_one_voxel_and_none(device, voxels):
    check_convolution(Grid.from_ijk(torch.full((voxels, 3), -1, device=device)), -2, 3, 3, 4)


def test_an_empty_sample_inside_a_batch(device):
    ijk = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 1, 1]], device=device)
    check_convolution(Grid.from_ijk(ijk, [0, 2, 2], batch_size=4), 0, 2, 2, 3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_kernel_sizes_and_strides(random_grid, size, stride):
    check_convolution(random_grid(side=4, corner=-2, density=0.4), -2, 4, 3, 5, size, stride)


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (4, 2), (5, 2), (3, 1), (2, 1)])
def test_transposed(random_grid, size, stride):
    fine = random_grid(side=4, corner=-2, density=0.4)
    coarse = fine if stride == 1 else fine.coarsen()

    def sparse(x, weight, bias):
        return conv_transpose3d(SparseTensor(coarse, x), weight, bias, grid=fine, stride=stride).features

    def dense(x, weight, bias):
        volume = functional.conv_transpose3d(densify(coarse, x, -2 // stride, 4 // stride), weight, bias, stride)
        return volume.movedim(1, 4)[cells(fine, -2 - (size - 1) // 2)]

    assert_same_with_gradients(sparse, dense, [(len(coarse), 3), (3, 5, size, size, size), (5,)], fine.device)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 37), (32, 16)])
def test_half_precision(random_grid, dtype, inputs, outputs):
    check_convolution(random_grid(side=7), 0, 7, inputs, outputs, dtype=dtype, tolerance=0.02)


def test_autocast_computes_in_half_precision_and_keeps_full_gradients(random_grid, device):
    grid, layer = random_grid(side=6), Conv3d(4, 6).to(device)
    x = SparseTensor(grid, torch.randn(len(grid), 4, device=device))
    with torch.autocast(device.type, torch.bfloat16):
        half = layer(x).features
    half.sum().backward()
    assert (half.dtype, layer.weight.grad.dtype) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(half.float(), layer(x).features, atol=0.03, rtol=0)


def test_views_of_features_and_weights(random_grid, device):
    grid = random_grid(side=6)
    x, weight = torch.randn(8, len(grid), device=device).T[:, ::2], torch.randn(10, 4, 3, 3, 3, device=device)[::2]
    expected = conv3d(SparseTensor(grid, x.contiguous()), weight.contiguous()).features
    torch.testing.assert_close(conv3d(SparseTensor(grid, x), weight).features, expected)


@pytest.mark.parametrize(("weight", "bias"), [((2, 4, 3, 3, 3), 2), ((2, 3, 3, 3, 1), 2), ((2, 3, 3, 3, 3), 5)])
def test_wrong_shapes_are_refused(weight, bias):
    x = SparseTensor(Grid.from_ijk([[0, 0, 0]]), torch.ones(1, 3))
    with pytest.raises(InputError, match="must have shape"):
        conv3d(x, torch.ones(weight), torch.ones(bias))


def test_frozen_weights_are_forgotten_afterwards():
    x = SparseTensor(Grid.full(3), torch.randn(27, 5))
    weight = torch.randn(4, 5, 3, 3, 3)
    expected = conv3d(x, weight).features
    with frozen_weights():
        assert all(torch.equal(conv3d(x, weight).features, expected) for _ in range(2))
    with frozen_weights():
        assert torch.equal(conv3d(x, weight.mul_(2)).features, 2 * expected)
