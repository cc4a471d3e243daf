"""glTF's morph targets and skins, applied in the pose that a file shows without animation."""

import numpy as np


def apply_morph_targets(positions: np.ndarray, displacements: list[np.ndarray], weights: list[float]) -> np.ndarray:
    if weights and len(weights) != len(displacements):
        raise ValueError(f"a mesh has {len(displacements)} morph targets but {len(weights)} weights")
    return sum((weight * offsets for weight, offsets in zip(weights, displacements, strict=False)), positions)


def apply_skin(
    positions: np.ndarray, joint_indices: np.ndarray, weights: np.ndarray, joint_matrices: np.ndarray
) -> np.ndarray:
    """Return world positions, blended from `joint_matrices` [J, 4, 4] by `joint_indices` and `weights` [V, n]."""
    weight_sums = weights.sum(1, dtype=np.float64, keepdims=True)
    joint_indices = np.where(weights > 0, joint_indices, 0).astype(np.int64)
    if joint_indices.max(initial=0) >= len(joint_matrices):
        raise ValueError(f"a vertex names a joint outside the {len(joint_matrices)} of its skin")
    weights = weights / np.where(weight_sums > 0, weight_sums, 1)
    weights[weight_sums[:, 0] <= 0, 0] = 1  # as in three.js, a vertex with no weight follows the first joint
    skinned_positions = np.zeros(positions.shape)
    for indices, joint_weights in zip(joint_indices.T, weights.T, strict=True):
        matrices = joint_matrices[indices, :3]
        transformed = np.einsum("vij,vj->vi", matrices[..., :3], positions) + matrices[..., 3]
        skinned_positions += joint_weights[:, None] * transformed
    return skinned_positions
