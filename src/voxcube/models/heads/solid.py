"""A dual grid whose edge flags come from inside and outside at the lattice's corners, so that it has no holes."""

import functools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxcube.geometry.fields import CORNERS, EDGES
from voxcube.geometry.solids import derive_edge_flags
from voxcube.models.attributes import Attribute
from voxcube.models.level import Level
from voxcube.sparse import SparseTensor

SIGN_LOSS_WEIGHT = 2.0
CONFIDENT_FLAG, MAX_CONTRADICTED_FRACTION = 0.8, 0.15
EDGE_AXES = np.arange(3).repeat(4)
# A voxel stores the flags of its three upper edges. For each of the 12, the owner's index in a 3³ neighbor table.
EDGE_OWNERS = CORNERS[EDGES[:, 1]] @ [9, 3, 1]
# [12, 8]: the edges on the path from corner 0 to each corner, along X, then Y, then Z.
CORNER_PATHS = np.array([[corner & -(low ^ high) == high for corner in range(8)] for low, high in EDGES])


@functools.cache
def get_constants(device: torch.device) -> list[Tensor]:
    arrays = EDGES, EDGE_AXES, EDGE_OWNERS, CORNER_PATHS.astype(np.float32), (CORNERS - 0.5).astype(np.float32)
    return [torch.from_numpy(array).to(device) for array in arrays]


def derive_corner_signs(level: Level) -> tuple[Tensor, Tensor]:
    """Return whether each corner of each voxel is outside [N, 8], and whether the voxel's edge flags agree [N].

    The flags fix the signs up to a flip, and the normal fixes the flip. So the mesh need not be closed.
    """
    edges, axes, owners, paths, corner_offsets = get_constants(level.grid.device)
    surface, normals = level.attributes["surface"], level.attributes["normal"]
    neighbors = level.grid.kernel_map(3).table[owners].T  # [N, 12]
    flags = functional.pad(surface[:, 3:], (0, 0, 0, 1))[neighbors, axes]  # row -1 is the padding
    parities = (flags @ paths).float() % 2  # [N, 8]
    is_consistent = ((parities[:, edges[:, 0]] != parities[:, edges[:, 1]]) == (flags > 0.5)).all(1)
    # Where no edge is crossed, all corners lie on the side of the tangent plane that the center does.
    gradients = torch.where(parities.any(1, keepdim=True), parities @ corner_offsets, surface[:, :3] - 0.5)
    is_odd_outside = (gradients * normals).sum(1, keepdim=True) > 0
    return (parities > 0) == is_odd_outside, is_consistent


def are_signs_consistent(predicted_flags: Tensor, derived_flags: Tensor) -> bool:
    """Signs cannot describe sheets whose winding varies or that meet at a junction, and contradict their flags."""
    is_crossed = derived_flags > 0
    contradictions = (predicted_flags - is_crossed.float()).abs() > CONFIDENT_FLAG
    return bool(contradictions.count_nonzero() <= MAX_CONTRADICTED_FRACTION * is_crossed.count_nonzero())


class SolidHead(nn.Linear):
    """Outputs the 6 channels of the dual grid, then a logit for each of the 8 corners that is positive outside."""

    def __init__(self, width: int, attribute: Attribute) -> None:
        super().__init__(width, attribute.outputs + len(CORNERS))
        self.attribute = attribute

    def _split_outputs(self, x: SparseTensor) -> list[Tensor]:
        return self(x.features).float().split([self.attribute.outputs, len(CORNERS)], 1)

    def score(self, x: SparseTensor, known: dict[str, Tensor], truth: Level) -> Tensor:
        dual_grid, corner_logits = self._split_outputs(x)
        is_outside, is_consistent = derive_corner_signs(truth)
        sign_errors = functional.binary_cross_entropy_with_logits(corner_logits, is_outside.float(), reduction="none")
        sign_loss = (sign_errors.mean(1) * is_consistent).mean()
        return self.attribute.loss(dual_grid, truth.attributes["surface"]) + SIGN_LOSS_WEIGHT * sign_loss

    def predict(self, x: SparseTensor, known: dict[str, Tensor]) -> Tensor:
        """A sample whose signs contradict its predicted flags is no solid, and keeps those flags."""
        dual_grid, corner_logits = self._split_outputs(x)
        surface, neighbors = self.attribute.decode(dual_grid), x.grid.kernel_map(3).table
        derived = derive_edge_flags(neighbors.cpu().numpy(), corner_logits.detach().cpu().numpy())
        samples = surface[:, 3:].split(x.grid.counts), torch.from_numpy(derived).to(x.grid.device).split(x.grid.counts)
        flags = [
            signed if are_signs_consistent(predicted, signed) else predicted
            for predicted, signed in zip(*samples, strict=True)
        ]
        return torch.cat([surface[:, :3], torch.cat(flags)], 1)
