"""A truncated signed distance as a sum of learned kernels, fitted to the voxels and their normals (equation 9)."""

from itertools import accumulate

import torch
from torch import Tensor, nn

from voxcube.models.heads.field import Field, FieldHead, perceptron
from voxcube.models.heads.solve import Rows, least_squares
from voxcube.sparse import Conv3d, SparseTensor, avg_pool, sample_trilinear

FEATURES, HIDDEN = 4, 16
PENALTY = 0.05  # of R, beside 1 for each voxel's value and gradient; fixed, so that crops behave as whole shapes
STEP = 0.25  # voxels. The blend has a kink at each centre, so its slope there is a central difference


def _bezier(u: Tensor) -> tuple[Tensor, Tensor]:
    """b(u) and its derivative."""
    inner, rest = u.abs() < 0.5, (1.5 - u.abs()).clamp(min=0)
    return torch.where(inner, 1.5 - 2 * u * u, rest * rest), torch.where(inner, -4 * u, -2 * rest * u.sign())


def _product(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Three of [P, 3] -> [P, 27], in the order of a window."""
    return (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).flatten(1)


class _Scale:
    """The kernels of one voxel size, one on each voxel of `q`. Its unknowns start at `first`."""

    def __init__(self, q: SparseTensor, blend: nn.Module, size: int, first: int) -> None:
        self.q, self.blend, self.size, self.first = q, blend, size, first
        self.own = 1 + blend(q.features) / 4  # [V, FEATURES]: φ_v. Near 1 at the start, which is a Poisson fit

    def _phi(self, points: Tensor, samples: Tensor) -> Tensor:
        return 1 + self.blend(sample_trilinear(self.q, points / self.size, samples)) / 4

    def rows(self, points: Tensor, samples: Tensor, with_gradient: bool = False) -> Rows:
        """K(x, x_v) for the 27 voxels around each point [P, 27]; `with_gradient`, three more blocks of P rows."""
        cells = (points / self.size).floor()
        near = self.q.grid.kernel_map(3).table[:, self.q.grid.index_of(cells.int(), samples)].T.long()
        theirs = self.own[near] * (near >= 0)[..., None]  # [P, 27, FEATURES]
        offsets = torch.arange(-1, 2, device=points.device)
        b, slope = (each.unbind(1) for each in _bezier((points / self.size - cells - 0.5)[..., None] - offsets))
        basis, likeness = _product(*b) / 8, (theirs @ self._phi(points, samples)[..., None])[..., 0] / FEATURES
        blocks = [basis * likeness]
        for axis, step in enumerate(STEP * torch.eye(3).to(points)[: 3 * with_gradient]):
            change = (self._phi(points + step, samples) - self._phi(points - step, samples)) / (2 * STEP * FEATURES)
            basis_slope = _product(*(slope[a] if a == axis else b[a] for a in range(3))) / (8 * self.size)
            blocks.append(basis_slope * likeness + basis * (theirs @ change[..., None])[..., 0])
        return Rows((near.clamp(min=0) + self.first).repeat(len(blocks), 1), torch.cat(blocks))


def _joined(parts: list[Rows], dimension: int) -> Rows:
    return Rows(*(torch.cat(each, dimension) for each in zip(*parts, strict=True)))


class KernelHead(FieldHead):
    signed = True

    def __init__(self, width: int, scales: int) -> None:
        super().__init__()
        self.spreads = nn.ModuleList(Conv3d(width, FEATURES) for _ in range(scales))
        self.blends = nn.ModuleList(perceptron(FEATURES, HIDDEN, HIDDEN, HIDDEN, FEATURES) for _ in range(scales))

    def field(self, x: SparseTensor, normals: Tensor) -> Field:
        grid, x = x.grid, x.with_features(x.features.to(normals.dtype))
        pooled = accumulate(self.spreads[1:], lambda finer, _: avg_pool(finer), initial=x)
        # Kernels sit on a halo too: one layer of them cannot change sign across a plane.
        features = [spread(each.dilate()) for spread, each in zip(self.spreads, pooled, strict=True)]
        firsts = accumulate((len(q.grid) for q in features), initial=0)
        scales = [
            _Scale(q, blend, 2**n, first)
            for n, (q, blend, first) in enumerate(zip(features, self.blends, firsts, strict=False))
        ]
        centres = (grid.ijk + 0.5).to(normals.dtype)
        fit = _joined([scale.rows(centres, grid.batch, with_gradient=True) for scale in scales], 1)  # G above Q
        gram = _joined([s.rows((s.q.grid.ijk + 0.5).to(centres) * s.size, s.q.grid.batch) for s in scales], 0)  # R
        target = torch.cat([torch.zeros_like(normals[:, 0]), normals.T.flatten()])
        samples = torch.cat([q.grid.batch for q in features])
        tolerance = 1e-12 if normals.dtype == torch.float64 else 1e-4
        alpha = least_squares(fit, target, gram._replace(values=PENALTY * gram.values), samples, tolerance)
        return lambda points, samples: _joined([scale.rows(points, samples) for scale in scales], 1).times(alpha)
