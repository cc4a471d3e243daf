"""The operators under torch.compile, inference mode and higher derivatives."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from voxcube import sparse
from voxcube.errors import InputError
from voxcube.sparse import Grid, SparseTensor


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.downsample, self.upsample = sparse.Conv3d(2, 4, stride=2), sparse.ConvTranspose3d(4, 2)
        self.group_norm, self.rms_norm = sparse.Norm(4, groups=2, activation="silu"), sparse.Norm(2)

    def forward(self, x):
        output = self.rms_norm(self.upsample(self.group_norm(self.downsample(x)), x.grid))
        pooled = sparse.upsample(sparse.avg_pool(output.dilate()), x.grid)
        return pooled.features * output.features.sin()


def create_input(seed):
    generator = torch.Generator().manual_seed(seed)
    grid = Grid.from_ijk(torch.randint(6, (60, 3), generator=generator))
    return SparseTensor(grid, torch.randn(len(grid), 2, generator=generator))


def compute_gradients(network, x):
    return torch.autograd.grad(network(x).square().sum(), list(network.parameters()))


def test_compiled_convolution_matches_eager():
    convolution = sparse.Conv3d(2, 2)
    output = torch.compile(convolution)(create_input(0))
    torch.testing.assert_close(output.features, convolution(create_input(0)).features)


def test_compiled_training_step_matches_eager():
    network, compiled_step = Network(), torch.compile(compute_gradients, backend="aot_eager")
    for seed in range(2):
        expected = compute_gradients(network, create_input(seed))
        torch.testing.assert_close(compiled_step(network, create_input(seed)), expected)


def test_eager_operators_do_not_import_dynamo():
    program = (
        "import sys, torch; from voxcube.sparse import *; "
        "Conv3d(1, 1)(SparseTensor(Grid.full(2), torch.ones(8, 1))); print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize("is_built_in_inference_mode", [False, True])
def test_grid_trains_after_inference_mode(is_built_in_inference_mode):
    network, reference_input = Network(), create_input(0)
    with torch.inference_mode(is_built_in_inference_mode):
        grid = create_input(0).grid
    x = SparseTensor(grid, reference_input.features)
    with torch.inference_mode():
        network(x)
    torch.testing.assert_close(compute_gradients(network, x), compute_gradients(network, reference_input))


def compute_penalty_gradients(output, inputs):
    gradients = torch.autograd.grad(output.sin().sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(gradient.square().sum() for gradient in gradients), inputs)


def scatter_to_dense(x, resolution):
    dense = x.features.new_zeros(resolution, resolution, resolution, x.features.shape[1])
    return dense.index_put(tuple(x.grid.ijk.long().T), x.features).permute(3, 0, 1, 2)[None]


def gather_from_dense(dense, grid):
    return dense[0].permute(1, 2, 3, 0)[tuple(grid.ijk.long().T)]


@pytest.mark.parametrize(("size", "stride", "transposed"), [(3, 1, False), (2, 2, False), (2, 2, True)])
def test_gradient_penalty_matches_dense_convolution(device, random_grid, size, stride, transposed):
    grid = random_grid(side=4, samples=1)
    features = torch.randn(len(grid), 2, device=device, requires_grad=True)
    weight = (0.2 * torch.randn(2, 2, size, size, size, device=device)).requires_grad_()
    bias = torch.randn(2, device=device, requires_grad=True)
    x, name = SparseTensor(grid, features), "conv_transpose3d" if transposed else "conv3d"
    output = getattr(sparse, name)(x, weight, bias, stride=stride)
    dense_inputs = scatter_to_dense(x, 4).double(), weight.double(), bias.double()  # float64 excludes TF32
    dense = getattr(functional, name)(*dense_inputs, stride, (size - 1) // 2)
    inputs = features, weight, bias
    expected = compute_penalty_gradients(gather_from_dense(dense, output.grid), inputs)
    torch.testing.assert_close(compute_penalty_gradients(output.features, inputs), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("groups", [None, 2])
def test_gradient_penalty_matches_dense_norm(device, random_grid, groups):
    grid = random_grid(side=4, samples=1)
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((len(grid), 4), (4,), (4,))]
    features, scale, shift = inputs
    if groups:
        output = sparse.group_norm(SparseTensor(grid, features), groups, scale, shift, "silu")
        dense = functional.group_norm(features.T[None], groups, scale, shift)[0].T
    else:
        output = sparse.rms_norm(SparseTensor(grid, features), scale, shift, "silu")
        dense = features * features.square().mean(1, keepdim=True).rsqrt() * scale + shift
    expected = compute_penalty_gradients(functional.silu(dense), inputs)
    torch.testing.assert_close(compute_penalty_gradients(output.features, inputs), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("convert", [np.int64, np.uint8, torch.tensor])
def test_sizes_may_be_any_integer_type(convert):
    grid = Grid.full(convert(2), convert(3))
    assert grid.counts == [8, 8, 8]
    assert len(Grid.full([convert(1), convert(2), convert(3)])) == 6
    assert Grid.from_ijk([[0, 0, 0]], batch_size=convert(2)).counts == [1, 0]
    convolution = sparse.Conv3d(convert(2), convert(4), convert(7), convert(2))
    output = sparse.Norm(convert(4), convert(2))(convolution(SparseTensor(grid, torch.ones(24, 2))))
    assert output.features.shape == (3, 4)
    assert convolution.weight.abs().max() <= (2 * 7**3) ** -0.5


@pytest.mark.parametrize("resolution", [2.5, (2, 2), -1])
def test_invalid_resolution_is_rejected(resolution):
    with pytest.raises(InputError, match="resolution"):
        Grid.full(resolution)
