"""A top-down map of classes as a condition: one mask for each group of classes, each known or unknown."""

from torch import Tensor
from torch.nn import functional

from voxcube.models.part import Part
from voxcube.sparse import Grid, sent

LAYOUT_PROBABILITY = 0.25  # that an example has a layout
MASK_PROBABILITY = 0.35  # that each mask of it after the first is known


def gather_layout(layouts: Tensor, grid: Grid, factor: int) -> Tensor:
    """[B, masks, X, Y] -> [N, masks × factor²]: each latent voxel reads the cells of its own column."""
    columns = functional.pixel_unshuffle(layouts, factor)
    return columns[grid.batch, :, grid.ijk[:, 0], grid.ijk[:, 1]]


def sample_layout_condition(masks: Tensor, grid: Grid, factor: int, part: Part) -> Tensor:
    """For training: `gather_layout` of `masks` [B, masks, X, Y] bool, most of which are made unknown."""
    has_layout = part.uniform(1) < LAYOUT_PROBABILITY
    is_known = part.uniform(masks.shape[1]) < MASK_PROBABILITY
    is_known[:, 0] = True
    weights = sent(is_known & has_layout, masks.device)
    return gather_layout((2.0 * masks - 1) * weights[..., None, None], grid, factor)
