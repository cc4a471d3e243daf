"""The errors of a generated level, applied to a true one, so that the next level learns to correct them."""

from dataclasses import replace

import numpy as np

from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree

WAVE_COUNT = 5
MIN_WAVELENGTH, MAX_WAVELENGTH = 3.0, 20.0  # voxels
MAX_AMPLITUDE = 0.3  # voxels, as a standard deviation
MAX_SLOPE = 0.35  # the same, of the displacement's gradient
MAX_SPURIOUS_FRACTION, MAX_MISSING_FRACTION = 0.02, 0.006  # of the voxels


def sample_displacements(positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth random field [N, 1] at `positions` [N, 3], and its gradient [N, 3]."""
    directions = rng.standard_normal((3, WAVE_COUNT))
    wavelengths = np.exp(rng.uniform(np.log(MIN_WAVELENGTH), np.log(MAX_WAVELENGTH), WAVE_COUNT))
    wave_numbers = 2 * np.pi / wavelengths
    wave_vectors = (directions * wave_numbers / np.linalg.norm(directions, axis=0)).astype(np.float32)
    deviations = rng.random() ** 1.5 * np.minimum(MAX_AMPLITUDE, MAX_SLOPE / wave_numbers)
    amplitudes = (deviations * np.sqrt(2 / WAVE_COUNT)).astype(np.float32)
    phases = positions @ wave_vectors + 2 * np.pi * rng.random(WAVE_COUNT, np.float32)
    return np.sin(phases) @ amplitudes[:, None], (np.cos(phases) * amplitudes) @ wave_vectors.T


def corrupt_voxels(voxels: Voxels, rng: np.random.Generator) -> Voxels:
    """Ripple the surface, add the voxels that it then enters and a few at random, and delete a few.

    `voxels` needs `normal` and `surface`. An added voxel has its source's attributes, and no crossed edge.
    """
    normals = voxels.attributes["normal"].astype(np.float32)
    positions = (voxels.ijk + voxels.attributes["surface"][:, :3]).astype(np.float32)
    displacements, gradients = sample_displacements(positions, rng)
    positions += displacements * normals
    normals -= gradients - normals * (gradients * normals).sum(1, keepdims=True)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-6)

    neighbors = np.floor(positions).astype(np.int32)
    is_spurious = rng.random(len(voxels)) < MAX_SPURIOUS_FRACTION * rng.random() ** 2
    neighbors[is_spurious] += rng.integers(-1, 2, (is_spurious.sum(), 3), np.int32)
    is_new = tree.lookup(tree.build(voxels.ijk), neighbors) < 0
    is_retained = rng.random(len(voxels)) >= MAX_MISSING_FRACTION * rng.random() ** 3
    is_retained[0] = True  # the level must not become empty

    rows = np.concatenate([np.flatnonzero(is_retained), np.flatnonzero(is_new)])
    ijk = np.concatenate([voxels.ijk[is_retained], neighbors[is_new]])
    attributes = {name: values[rows] for name, values in voxels.attributes.items()}
    attributes["normal"] = normals[rows]
    attributes["surface"][:, :3] = (positions[rows] - ijk).clip(0, 1)
    attributes["surface"][is_retained.sum() :, 3:] = 0
    return replace(voxels, ijk=ijk, attributes=attributes).sorted()


def corrupt_parents(coarse: Voxels, fine: Voxels, rng: np.random.Generator) -> tuple[Voxels, Voxels]:
    """Return `corrupt_voxels(coarse)`, and `fine` without the children of the voxels that it deleted."""
    corrupted = corrupt_voxels(coarse, rng)
    return corrupted, fine.take(fine.rows_in(corrupted) >= 0)
