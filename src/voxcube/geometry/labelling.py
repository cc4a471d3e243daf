"""A scene class for every point: its own, its neighbours', or a guess from the shape around it."""

from dataclasses import replace

import numpy as np

from voxcube.geometry.classes import GROUND_CLASSES, SCENE_CLASSES
from voxcube.geometry.ground import above_ground
from voxcube.geometry.planes import fit_planes
from voxcube.geometry.voxels import Voxels
from voxcube.kernels import tree

NUMBER = {name: number for number, name in enumerate(SCENE_CLASSES)}
REACH = 1.0  # metres that a label spreads
ON_GROUND, LOW = 0.2, 2.5  # metres above the ground
ROUGH = 0.2  # a crown's spread across its best plane, over that within it


def is_ground(labels: np.ndarray) -> np.ndarray:
    return np.isin(labels, [NUMBER[name] for name in GROUND_CLASSES])


def _spread(positions: np.ndarray, labels: np.ndarray, givers: np.ndarray, takers: np.ndarray, reach: float) -> None:
    from scipy.spatial import KDTree

    if givers.any() and takers.any():
        search = KDTree(positions[givers], balanced_tree=False, compact_nodes=False)
        nearest = search.query(positions[takers], distance_upper_bound=reach)[1]
        labels[takers] = np.append(labels[givers], -1)[nearest]


def complete_labels(positions: np.ndarray, labels: np.ndarray, plain_ground: str) -> np.ndarray:
    """`labels` [P] are places in `SCENE_CLASSES`, or -1. Ground takes labels from ground alone, and the rest likewise.

    Where no label is near, ground is `plain_ground`, low things are `other`, and the rest are vegetation if they are
    rough and buildings if they are flat.
    """
    if labels.min() >= 0:
        return labels
    labels, ground = labels.copy(), is_ground(labels)
    heights, tops = above_ground(positions)
    low = heights < ON_GROUND
    if ground.any():  # otherwise the labels came from boxes, which already hold all of their objects
        _spread(positions, labels, (labels >= 0) & ~ground, (labels < 0) & ~low, REACH)
        _spread(positions, labels, ground, (labels < 0) & low, 10 * REACH)
    (rows,) = np.nonzero(labels < 0)
    _, depth, width = fit_planes(positions, rows, 0.6)
    kinds = {plain_ground: low[rows], "other": tops[rows] < LOW, "building": depth < ROUGH * width}
    labels[rows] = np.select(list(kinds.values()), [NUMBER[name] for name in kinds], NUMBER["vegetation"])
    return labels


def within_coarser_classes(fine: Voxels, coarse: Voxels, factor: int) -> Voxels:
    """A voxel keeps its class if its parent or a neighbour of its parent has it, and else takes the parent's."""
    topology, parents, above = tree.build(coarse.ijk), fine.ijk // factor, coarse.attributes["semantic"]
    own, inherited = fine.attributes["semantic"], above[tree.lookup(topology, parents)]
    odd = np.flatnonzero(own != inherited)
    around = np.append(above, -1)[tree.window(topology, parents[odd], tree.ONE_SAMPLE, 3)]  # [27, odd]
    kept = odd[(around == own[odd]).any(0)]
    inherited[kept] = own[kept]
    return replace(fine, attributes=fine.attributes | {"semantic": inherited.astype(own.dtype)})
