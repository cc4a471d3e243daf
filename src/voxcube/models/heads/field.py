"""What the heads that predict a distance field share. Points and distances are in voxels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from voxcube.geometry.fields import CORNERS, dual_grid_of
from voxcube.models.level import Level
from voxcube.sparse import SparseTensor

Field = Callable[[Tensor, Tensor], Tensor]  # (points [P, 3], their samples [P]) -> [P]
QUERIES = 16_384  # voxels whose points a loss looks at
CHUNK = 1 << 15  # voxels whose corners are evaluated at once


def perceptron(*widths: int) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def true_distances(truth: Level, rows: Tensor, points: Tensor) -> Tensor:
    """[P]: how far each point, which lies in or beside voxel `rows`, is outside the plane of the nearest vertex."""
    near = truth.grid.kernel_map(3).table[:, rows].T  # [P, 27]
    gaps = points[:, None] - (truth.grid.ijk + truth.attributes["surface"][:, :3])[near]
    best = gaps.square().sum(2).masked_fill(near < 0, torch.inf).argmin(1)
    each = torch.arange(len(rows), device=rows.device)
    return (gaps[each, best] * truth.attributes["normal"][near[each, best]]).sum(1)


class FieldHead(nn.Module, ABC):
    """Works in single precision: a linear solve, and differences of nearby values, need it."""

    signed: bool

    @abstractmethod
    def field(self, x: SparseTensor, normals: Tensor) -> Field: ...

    def signed_at(self, field: Field, points: Tensor, samples: Tensor, normals: Tensor) -> Tensor:
        return field(points, samples)

    def score(self, x: SparseTensor, known: dict[str, Tensor], truth: Level) -> Tensor:
        """The surface term of equation 8, at points within voxels, near the surface and on it."""
        grid = truth.grid
        rows = torch.randint(len(grid), (min(len(grid), QUERIES),), device=grid.device)
        on = grid.ijk[rows] + truth.attributes["surface"][rows, :3]
        points = torch.cat([grid.ijk[rows] + torch.rand_like(on), on + torch.rand_like(on) - 0.5, on])
        rows = rows.repeat(3)
        with torch.autocast(grid.device.type, enabled=False):
            true = true_distances(truth, rows, points)
            predicted = self.field(x, known["normal"])(points, grid.batch[rows])
            return 4 * nn.functional.l1_loss(predicted.tanh(), (true if self.signed else true.abs()).tanh())

    def predict(self, x: SparseTensor, known: dict[str, Tensor]) -> Tensor:
        grid, corners = x.grid, torch.as_tensor(CORNERS, dtype=torch.float32, device=x.grid.device)
        with torch.autocast(grid.device.type, enabled=False):
            field = self.field(x, known["normal"])
            values = [
                self.signed_at(
                    field, (ijk[:, None] + corners).flatten(0, 1), *(v.repeat_interleave(8, 0) for v in rest)
                )
                for ijk, *rest in zip(*(v.split(CHUNK) for v in (grid.ijk, grid.batch, known["normal"])), strict=True)
            ]
        surface = torch.from_numpy(dual_grid_of(torch.cat(values).view(-1, 8).detach().cpu().numpy())["surface"])
        surface[:, 3:].clamp_(0.01, 0.99)  # marks them as guesses, so that the mesh is mended
        return surface.to(grid.device)
