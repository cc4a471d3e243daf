"""The surface heads, and the kernel head's solve."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.models.attributes import attributes_of
from voxcube.models.heads import head_for
from voxcube.models.heads.kernel import KernelHead
from voxcube.models.heads.solve import Rows, least_squares
from voxcube.models.level import Level
from voxcube.models.presets import tiny
from voxcube.sparse import Grid, SparseTensor


def system():
    """Two samples of four unknowns each."""
    torch.manual_seed(0)
    columns = torch.cat([torch.rand(6, 4).argsort(1)[:, :3], 4 + torch.rand(6, 4).argsort(1)[:, :3]])
    values, target, penalty = torch.randn(12, 3), torch.randn(12), torch.rand(8, 1) + 0.1

    def solve(values, target, penalty):
        return least_squares(
            Rows(columns, values), target, Rows(torch.arange(8)[:, None], penalty), torch.arange(8) // 4, 1e-13
        )

    return solve, columns, [each.double().requires_grad_() for each in (values, target, penalty)]


def test_the_solve_equals_a_dense_one_and_its_gradient_is_the_numerical_one():
    solve, columns, (values, target, penalty) = system()
    dense = values.new_zeros(12, 8).scatter(1, columns, values)
    expected = torch.linalg.solve(dense.T @ dense + penalty[:, 0].diag(), dense.T @ target)
    torch.testing.assert_close(solve(values, target, penalty), expected)
    assert torch.autograd.gradcheck(solve, (values, target, penalty))


def test_the_whole_kernel_field_passes_a_numerical_gradient_check():
    torch.manual_seed(0)
    head, grid = KernelHead(2, 2).double(), Grid.from_ijk([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 2, 1]])
    points = grid.ijk + torch.rand(4, 3, dtype=torch.float64)
    inputs = [torch.randn(4, width, dtype=torch.float64, requires_grad=True) for width in (2, 3)]
    assert torch.autograd.gradcheck(
        lambda x, n: head.field(SparseTensor(grid, x), n)(points, grid.batch), inputs, fast_mode=True
    )


@pytest.mark.parametrize("name", ["dual", "solid", "kernel", "implicit"])
def test_a_head_learns_a_sphere_to_a_fraction_of_a_voxel(as_mesh, name):
    """From features that hold the answer, as a trained decoder's do."""
    torch.manual_seed(0)
    (voxels,) = voxelize_unit_box(as_mesh(trimesh.creation.icosphere(4, 0.41)), [16])
    truth, level = Level.from_voxels([voxels]), tiny().levels[1]
    normals, surface = truth.attributes["normal"], truth.attributes["surface"]
    height = ((0.5 - surface[:, :3]) * normals).sum(1, keepdim=True)
    x = SparseTensor(truth.grid, torch.cat([2 * surface - 1, normals, height, height * normals, normals.abs()], 1))
    head = head_for(
        "surface", attributes_of(tiny(), level)["surface"], replace(level.vae, surface=name, kernel_scales=2)
    )
    optimiser, losses = torch.optim.Adam(head.parameters(), 1e-2), []
    for _ in range(25 if name == "kernel" else 200):
        optimiser.zero_grad()
        losses.append(head.score(x, {"normal": normals}, truth))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.6 * losses[0]
    with torch.no_grad():
        predicted = head.predict(x, {"normal": normals}).numpy()
    mesh = extract_mesh(replace(voxels, attributes=voxels.attributes | {"surface": predicted}))
    assert 16 * abs(np.linalg.norm(mesh.vertices, axis=1) - 0.41).mean() < 0.1
    assert mesh.areas.sum() == pytest.approx(4 * np.pi * 0.41**2, rel=0.05)
