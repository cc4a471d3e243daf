"""How a user's voxels or mesh enter a hierarchy: at which level, and where its lattice then lies."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxcube import io
from voxcube.data.examples import for_model
from voxcube.geometry.voxels import Voxels, dense_box
from voxcube.kernels import tree
from voxcube.models.config import ModelConfig
from voxcube.pipeline.class_mapping import assign_default_class, map_classes
from voxcube.pipeline.frames import Frame
from voxcube.pipeline.shape import Shape
from voxcube.pipeline.tiling import TOLERATED

SMALLEST_SHARE = 1 / 3  # of the first level's side; smaller voxels are each split
WALL = 2  # voxels that stay of a solid; the networks know surfaces only


class Entered(NamedTuple):
    frame: Frame
    level: int  # its index
    voxels: Voxels


def _sides(voxels: Voxels) -> np.ndarray:
    return np.rint(voxels.extents / voxels.voxel_size).astype(int)


def _with_size(size: float, sizes: list[float]) -> int | None:
    return next((index for index, each in enumerate(sizes) if math.isclose(each, size, rel_tol=1e-3)), None)


def _fitting_level(voxels: Voxels, config: ModelConfig) -> int | None:
    """The level whose voxels these can stand for as they are."""
    side = _sides(voxels).max()
    if config.metres:
        index = _with_size(voxels.voxel_size, [config.metres / resolution for resolution in config.resolutions])
        return 0 if index is None and side <= TOLERATED * config.resolutions[0] else index
    if (index := _with_size(voxels.voxel_size, [1 / each for each in config.resolutions])) is not None:
        index = index if side <= TOLERATED * config.resolutions[index] else None  # part of a generated shape
    fits = (
        side <= TOLERATED * each and (not n or side > TOLERATED * each / 2) for n, each in enumerate(config.resolutions)
    )
    return next((index for index, fit in enumerate(fits) if fit), None) if index is None else index


def _split(voxels: Voxels, factor: int) -> Voxels:
    children = dense_box((factor,) * 3).ijk
    attributes = {name: values.repeat(len(children), 0) for name, values in voxels.attributes.items()}
    ijk = (voxels.ijk[:, None] * factor + children).reshape(-1, 3)
    return replace(voxels, ijk=ijk, voxel_size=voxels.voxel_size / factor, attributes=attributes).sorted()


def _hollow(voxels: Voxels) -> Voxels:
    around, inner = tree.window(tree.build(voxels.ijk), voxels.ijk, tree.ONE_SAMPLE, 3), np.ones(len(voxels), bool)
    for _ in range(WALL):
        inner = np.append(inner, False)[around].all(0)
    return voxels.take(~inner)


def _as_they_are(voxels: Voxels, index: int, config: ModelConfig) -> Entered:
    """Their indices stay if they lie in the level's box; otherwise they move there, by whole coarsest voxels."""
    resolution, step = config.resolutions[index], config.resolutions[index] // config.resolutions[0]
    low, shift = voxels.ijk.min(0), np.zeros(3, int)
    if low.min() < 0 or (voxels.ijk.max() >= resolution and (not config.metres or low.max() >= resolution)):
        wanted = np.maximum(resolution - _sides(voxels), 0) // 2 * (not config.metres)
        shift = -((low - wanted) // step) * step
    frame = Frame(voxels.origin - shift * voxels.voxel_size, voxels.voxel_size * resolution, voxels.crs)
    return Entered(
        frame, index, frame.placed(replace(voxels, ijk=(voxels.ijk + shift).astype(np.int32)).sorted(), resolution)
    )


def _voxelized(source: io.Geometry, frame: Frame | None, config: ModelConfig, count: int) -> tuple[Frame, list[Voxels]]:
    mesh = map_classes(io.as_mesh(source), config.classes)
    names = {"colour", *(name for level in config.levels for name in level.attributes)}
    # The labels are already mapped. Without class names, `for_model` preserves them, including `NO_CLASS`.
    mesh = for_model(replace(mesh, classes=()), config, names & {*mesh.attribute_names})
    frame = frame or Frame.around(mesh, config)._replace(crs=getattr(source, "crs", ""))
    return frame, frame.levels_of(mesh, config, count, crop=False)


def _level_in(frame: Frame | None, voxels: Voxels, config: ModelConfig) -> int | None:
    """The level of the frame, before its last, whose voxels have the size of these."""
    return _with_size(voxels.voxel_size, [frame.side / each for each in config.resolutions[:-1]]) if frame else None


def is_coarse(source: io.Geometry | Shape, config: ModelConfig, frame: Frame | None = None) -> bool:
    """Whether it is an outline to fill in, and not a finished shape."""
    return isinstance(source, Voxels) and (
        _level_in(frame, source, config) is not None or _fitting_level(source, config) in range(len(config.levels) - 1)
    )


def _ancestors(finest: Voxels, like: Voxels) -> Voxels:
    """Exactly the voxels above `finest`, with the attributes of a level that was made from its mesh."""
    ijk = finest.ijk // round(like.voxel_size / finest.voxel_size)
    return replace(like, ijk=ijk, attributes={}).sorted().filled_from(like, like.attributes)


def whole_hierarchy(source: io.Geometry | Shape, config: ModelConfig) -> tuple[Frame, list[Voxels]]:
    """Every level of a finished shape. Those that it has stay as they are."""
    if isinstance(source, Shape):
        first = source.levels[0]
        return Frame(first.origin, first.voxel_size * config.resolutions[0], first.crs), source.levels
    if isinstance(source, Voxels) and "surface" in source.attributes and (index := _fitting_level(source, config)):
        frame, _, finest = _as_they_are(map_classes(source, config.classes), index, config)
        levels = [*(_ancestors(finest, x) for x in _voxelized(source, frame, config, index)[1]), finest]
    else:
        frame, levels = _voxelized(source, None, config, len(config.levels))
    return frame, [assign_default_class(level) for level in levels]


def entered(source: io.Geometry | Shape, config: ModelConfig, keep: int = 0, frame: Frame | None = None) -> Entered:
    """A finished shape enters at the level `keep`. With a `frame`, coarse voxels are taken to be on its lattice."""
    if isinstance(source, Shape):
        frame, levels = whole_hierarchy(source, config)
        return Entered(frame, min(keep, len(levels) - 1), levels[min(keep, len(levels) - 1)])
    if not (isinstance(source, Voxels) and is_coarse(source, config, frame)):
        frame, levels = _voxelized(source, frame, config, keep + 1)
        return Entered(frame, keep, levels[keep])
    index = _fitting_level(source, config) or 0
    if frame:
        same = _level_in(frame, source, config)
        # An editor keeps the indices, and may forget where they lay.
        shift = np.rint((source.origin - frame.corner) / source.voxel_size).astype(np.int32) * (same is not None)
        index = index if same is None else same
        return Entered(
            frame, index, frame.placed(replace(source, ijk=source.ijk + shift).sorted(), config.resolutions[index])
        )
    side, resolution = _sides(source).max(), config.resolutions[0]
    if (
        side <= SMALLEST_SHARE * resolution
        and not config.metres
        and _with_size(source.voxel_size, [1 / resolution]) is None
    ):
        source = _split(source, resolution // side)
    return _as_they_are(_hollow(source), index, config)
