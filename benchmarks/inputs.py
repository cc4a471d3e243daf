"""The shapes that are timed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from voxcube import Pipeline, io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize
from voxcube.geometry.voxels import Voxels

SCAN_VOXEL = 0.1  # metres


@dataclass
class Inputs:
    files: list[Path]
    scan_file: Path | None
    device: torch.device

    @cached_property
    def meshes(self) -> list[Mesh]:
        """The given files or, with none, shapes from the bundled model."""
        if self.files:
            return [io.read_mesh(file).in_unit_box() for file in self.files]
        pipeline = Pipeline.from_pretrained(device=self.device)
        shapes = (
            pipeline(category=category, seed=0, resolution=128)[0]
            for category in ("chair", "tree", "vehicle", "building")
        )
        return [extract_mesh(shape.levels[-1]).in_unit_box() for shape in shapes]

    def surface(self, voxels: int, which: int = 0) -> Voxels:
        """One of the meshes, at the resolution that gives about this many voxels."""
        mesh, size = self.meshes[which % len(self.meshes)], 1 / 64
        for _ in range(2):
            size *= (len(voxelize(mesh, size)) / voxels) ** 0.5
        return voxelize(mesh, size)

    def scan(self) -> np.ndarray:
        """[N, 3] int32: the voxel of each point of a KITTI scan, in the sensor's order."""
        points = np.fromfile(str(self.scan_file), np.float32).reshape(-1, 4)[:, :3]
        return np.floor((points - points.min(0)) / SCAN_VOXEL).astype(np.int32)
