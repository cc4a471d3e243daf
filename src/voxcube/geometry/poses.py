"""Rigid motions as 4×4 matrices."""

import numpy as np

from voxcube.kernels.jit import compiled


def from_quaternions(wxyz: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """[..., 4] and [..., 3] -> [..., 4, 4]."""
    w, x, y, z = np.moveaxis(wxyz / np.linalg.norm(wxyz, axis=-1, keepdims=True), -1, 0)
    poses = np.zeros((*w.shape, 4, 4))
    poses[..., 0, :3] = np.stack([1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)], -1)
    poses[..., 1, :3] = np.stack([2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)], -1)
    poses[..., 2, :3] = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], -1)
    poses[..., :3, 3], poses[..., 3, 3] = translations, 1
    return poses


def are_rigid(poses: np.ndarray) -> np.ndarray:
    """[..., 4, 4] -> [...] bool, to the precision that text files have."""
    rotations = poses[..., :3, :3]
    square = (abs(rotations @ rotations.mT - np.eye(3)) < 0.01).all((-2, -1))
    is_affine = (abs(poses[..., 3, :] - [0, 0, 0, 1]) < 1e-6).all(-1)
    return is_affine & square & (np.linalg.det(rotations) > 0) & (abs(poses[..., :3, 3]) < 1e8).all(-1)


@compiled
def posed(positions: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """[P, 3] float64, whatever type came in."""
    moved = np.empty((len(positions), 3))
    for row in range(len(positions)):
        x, y, z = positions[row, 0], positions[row, 1], positions[row, 2]
        for axis in range(3):
            moved[row, axis] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
    return moved
