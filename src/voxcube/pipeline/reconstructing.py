"""Each true level of a mesh through its VAE and back."""

from typing import NamedTuple

import torch

from voxcube.data.examples import for_model
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.models.devices import fast_precision
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.level import Level, grid_iou
from voxcube.pipeline.frames import Frame
from voxcube.pipeline.shape import Shape
from voxcube.pipeline.tiling import box_around


class Reconstruction(NamedTuple):
    shape: Shape  # where the mesh lay
    iou: list[float]  # of each level's grid
    class_accuracy: list[float]  # among the voxels that both have, at each level with classes


@torch.no_grad()
def reconstruction(model: Hierarchy, mesh: Mesh, device: torch.device) -> Reconstruction:
    config, levels, scores, accuracies = model.config, [], [], []
    frame = Frame.around(mesh, config)
    if config.metres and mesh.extents[:2].max() > 2 * config.metres:
        raise InputError(
            f"a scene over {2 * config.metres:g} m wide must be cut into chunks by `voxcube prepare` first"
        )
    mesh = for_model(mesh, config, {name for level in config.levels for name in level.attributes})
    for networks, true in zip(model.levels, frame.levels_of(mesh, config), strict=True):
        level = Level.from_voxels([true], device)
        box = box_around(true, networks.config).grid.to(device) if networks.vae.dense and len(true) else None
        with fast_precision(device):
            back = networks.vae.reconstruct(level, box)
        scores.append(float(grid_iou(level.grid, back.grid)))
        if "semantic" in level.attributes and "semantic" in back.attributes:
            rows = level.grid.index_of(back.grid.ijk)
            right = level.attributes["semantic"].flatten()[rows] == back.attributes["semantic"]
            accuracies.append(float(right[rows >= 0].float().mean().nan_to_num()))
        (voxels,) = back.to_voxels(networks.config.resolution, config.classes)
        levels.append(frame.placed(voxels, networks.config.resolution))
    return Reconstruction(Shape(levels), scores, accuracies)
