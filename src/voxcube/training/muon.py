"""Muon for the hidden matrices, which learns in far fewer steps than Adam, and Adam for the rest."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from voxcube.models.devices import has_fast_bfloat16

MOMENTUM = 0.95
SMALLEST_SIDE = 16  # thinner matrices are a network's inputs and heads
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic that pushes singular values towards 1


def _compute_frobenius_norm(matrices: Tensor) -> Tensor:
    """[B, 1, 1] float32. Scaling prevents the squares from underflowing without float64, which MPS lacks."""
    scale = matrices.abs().amax((1, 2), keepdim=True).float().clamp(min=1e-30)
    return scale * (matrices / scale).norm(dim=(1, 2), keepdim=True).clamp(min=1)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[B, m, n] with m <= n: about U Vᵀ of each matrix's singular value decomposition, by four iterations."""
    a, b, c = NEWTON_SCHULZ

    def factor(gram: Tensor) -> Tensor:
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(0, 1, 2).add_(a)
        return polynomial

    x = matrices
    for first in (True, False):
        # Two iterations on the small Gram matrix for each pass over the wide one; more would lose precision.
        gram = x @ x.mT
        # The Gram matrix's norm bounds the square of the largest singular value.
        bound = _compute_frobenius_norm(gram) if first else torch.ones(())
        gram = (gram / bound).to(x.dtype)
        once = factor(gram)
        x = (factor(once @ gram @ once) @ once * bound.rsqrt()).to(x.dtype) @ x
    return x


class Muon(torch.optim.AdamW):
    """Unlike `torch.optim.Muon` it takes convolutions, batches matrices of one shape, and needs no second optimiser."""

    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float) -> None:
        groups: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for name, parameter in network.named_parameters():
            hidden = parameter.ndim > 1 and min(parameter.shape[:2]) >= SMALLEST_SIDE and "embed" not in name
            groups[tuple(parameter.shape) if hidden else ()].append(parameter)
        settings = [{"params": group, "muon": bool(shape)} for shape, group in groups.items()]
        super().__init__(settings, learning_rate, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self.matrix_decay = weight_decay

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group["muon"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in groups:
            if group["muon"]:
                self._step_matrices([p for p in group["params"] if p.grad is not None], group["lr"])
        return loss

    @torch.no_grad()
    def _step_matrices(self, parameters: list[Any], rate: float) -> None:
        if not parameters:
            return
        first = parameters[0]
        dtype = torch.bfloat16 if has_fast_bfloat16(first.device) else torch.float32
        for parameter in parameters:
            if not (state := self.state[parameter]):
                state.update(momentum=torch.zeros_like(parameter), step=torch.zeros(()))  # Adam's loader wants a step
        momenta, gradients = [self.state[p]["momentum"] for p in parameters], [p.grad for p in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)  # Nesterov
        directions = first.new_empty(len(parameters), *first.shape, dtype=dtype)
        torch._foreach_copy_(directions.unbind(), gradients)
        matrices = directions.flatten(2)
        tall = matrices.shape[1] > matrices.shape[2]
        updates = orthogonalised(matrices.mT).mT if tall else orthogonalised(matrices)
        size = 0.2 * max(matrices.shape[1:]) ** 0.5  # as large as Adam's step, so that one rate serves both
        torch._foreach_mul_(parameters, 1 - rate * self.matrix_decay)
        torch._foreach_add_(parameters, updates.reshape(directions.shape).to(first.dtype).unbind(), alpha=-rate * size)
