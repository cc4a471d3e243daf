"""Sparse least squares by conjugate gradients, with a gradient that takes one more solve."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

MOST_ITERATIONS = 2000
Operator = Callable[[Tensor], Tensor]


class Rows(NamedTuple):
    """A matrix with equally many entries in each row. An entry that is absent has the value 0."""

    columns: Tensor  # [R, K] int64
    values: Tensor  # [R, K]

    def times(self, vector: Tensor) -> Tensor:
        return (self.values * vector[self.columns]).sum(1)

    def transposed_times(self, vector: Tensor, size: int) -> Tensor:
        return vector.new_zeros(size).index_add(0, self.columns.flatten(), (self.values * vector[:, None]).flatten())

    def compressed(self, size: int) -> tuple[Tensor, Tensor]:
        """Itself and its transpose without gradients, in the layout that multiplies fastest."""
        rows, slots = self.values.nonzero(as_tuple=True)
        columns, values = self.columns[rows, slots], self.values.detach()[rows, slots]
        order = columns.int().argsort(stable=True)
        return _csr(rows, columns, values, len(self.values), size), _csr(
            columns[order], rows[order], values[order], size, len(self.values)
        )


def _csr(rows: Tensor, columns: Tensor, values: Tensor, *shape: int) -> Tensor:
    starts = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=rows.device))
    with warnings.catch_warnings(action="ignore"):  # PyTorch announces that the layout is in beta
        return torch.sparse_csr_tensor(starts.int(), columns.int(), values, shape, check_invariants=False)


def conjugate_gradients(matrix: Operator, right: Tensor, diagonal: Tensor, samples: Tensor, tolerance: float) -> Tensor:
    """Solves a positive definite system that is one block a sample. Each block has its own steps and its own stop."""
    count = int(samples.max()) + 1 if len(samples) else 0

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return a.new_zeros(count).index_add_(0, samples, a * b)

    x, residual = torch.zeros_like(right), right.clone()
    direction = residual / diagonal
    size = dot(residual, direction)
    enough = tolerance**2 * size
    for _ in range(MOST_ITERATIONS):
        going = size > enough
        if not going.any():
            break
        pushed = matrix(direction)
        step = torch.where(going, size / dot(direction, pushed), 0)[samples]
        x.addcmul_(step, direction)
        scaled = residual.addcmul_(step, pushed, value=-1) / diagonal
        earlier, size = size, dot(residual, scaled)
        direction = scaled.addcmul_(torch.where(going, size / earlier, 0)[samples], direction)
    return x


class _Correction(torch.autograd.Function):
    """A⁻¹ r for a residual r that is zero in value, but not in its gradient. A is symmetric."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, solve: Operator) -> Tensor:
        ctx.solve = solve
        return torch.zeros_like(residual)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.solve(gradient), None


def least_squares(fit: Rows, target: Tensor, penalty: Rows, samples: Tensor, tolerance: float = 1e-5) -> Tensor:
    """The α that minimises |fit α − target|² + αᵀ penalty α, with gradients for all three."""
    size = len(samples)
    with torch.no_grad():
        (forward, backward), penalised = fit.compressed(size), penalty.compressed(size)[0]
        own = penalty.columns == torch.arange(size, device=samples.device)[:, None]
        diagonal = Rows(fit.columns, fit.values.square()).transposed_times(torch.ones_like(target), size)
        diagonal = (diagonal + (penalty.values * own).sum(1)).clamp(min=1e-12)

    def solve(right: Tensor) -> Tensor:
        return conjugate_gradients(
            lambda a: backward @ (forward @ a) + penalised @ a, right, diagonal, samples, tolerance
        )

    alpha = solve(backward @ target.detach())
    if not torch.is_grad_enabled():
        return alpha
    return alpha + _Correction.apply(
        fit.transposed_times(target - fit.times(alpha), size) - penalty.times(alpha), solve
    )
