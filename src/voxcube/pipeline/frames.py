"""Where a hierarchy's lattice lies in the world."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxcube.data.chunks import box_centre, ground_of
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.scans import Scan
from voxcube.geometry.voxelize import voxelize_levels
from voxcube.geometry.voxels import Voxels
from voxcube.models.config import ModelConfig


class Frame(NamedTuple):
    """A cube that the networks see as the unit box. A large scene reaches past it."""

    corner: np.ndarray  # [3] float64: the low corner of voxel (0, 0, 0) at every level
    side: float
    crs: str = ""

    @classmethod
    def on_ground(cls, ground: np.ndarray, metres: float, size: float) -> "Frame":
        """For a scene that is `size` wide, around the point `ground`."""
        return cls(box_centre(ground, metres) - [size / 2, size / 2, metres / 2], metres)

    @classmethod
    def around(cls, mesh: Mesh, config: ModelConfig) -> "Frame":
        """An object fills the cube; a scene keeps its scale."""
        if config.metres:
            frame = cls.on_ground(ground_of(mesh), config.metres, max(config.metres, mesh.extents[:2].max()))
            voxel = config.metres / config.resolutions[-1]  # a drive's chunk then keeps its own voxels
            return frame._replace(corner=np.rint(frame.corner / voxel) * voxel)
        return cls(mesh.bounds.mean(0) - mesh.extents.max() / 2, float(mesh.extents.max()))

    def placed(self, voxels: Voxels, resolution: int) -> Voxels:
        return replace(voxels, voxel_size=self.side / resolution, origin=self.corner, crs=self.crs)

    def in_unit_box(self, scan: Scan) -> Scan:
        return scan.transformed(np.eye(3) / self.side, -self.corner / self.side - 0.5)

    def levels_of(self, mesh: Mesh, config: ModelConfig, count: int | None = None, crop: bool = True) -> list[Voxels]:
        """The first `count` levels. With `crop`, without what lies over or under a scene's box."""
        resolutions = config.resolutions[:count]
        box = None
        if crop and config.metres:
            box = np.array([[0, 0, 0], [2**20, 2**20, resolutions[-1] * config.height]])
        factors = [resolutions[-1] // each for each in resolutions]
        return voxelize_levels(mesh, self.side / resolutions[-1], self.corner, factors, box)
