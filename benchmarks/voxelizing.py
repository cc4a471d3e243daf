"""A mesh to voxels at 512³ beside Open3D, and the voxels back to a mesh."""

from functools import partial

import numpy as np
import open3d
import torch

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, against, duration, peak_bytes, seconds, size
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_levels
from voxcube.models.level import grid_iou
from voxcube.sparse import Grid

VOXEL = 1 / 512
# Off the lattice, since libraries differ on a face that lies exactly between two voxels.
LOW = -0.5 - VOXEL * np.array([0.31, 0.47, 0.59])


def run(inputs: Inputs) -> str:
    table = Table(
        "Faces", "Voxels", "voxcube", "Open3D", "Lead", "IoU of the two", "Peak memory", "Meshing", "Its peak"
    )
    ratios, cpu = [], torch.device("cpu")
    for mesh in inputs.meshes:
        vectors = open3d.utility.Vector3dVector(mesh.vertices), open3d.utility.Vector3iVector(mesh.faces)
        theirs = partial(
            open3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds,
            *(open3d.geometry.TriangleMesh(*vectors), VOXEL, LOW, LOW + 1 + 2 * VOXEL),
        )
        ours = partial(voxelize_levels, mesh, VOXEL, LOW, [1])
        (voxels,) = ours()
        iou = float(grid_iou(voxels.grid, Grid.from_ijk(np.array([v.grid_index for v in theirs().get_voxels()]))))
        assert iou > 0.999
        meshing = partial(extract_mesh, voxels)
        meshing()
        own, other = seconds(ours), seconds(theirs)
        ratios.append(other / own)
        cells = duration(own), duration(other), f"{other / own:.1f}×", f"{iou:.5f}", size(peak_bytes(ours, cpu))
        table.add(
            [
                f"{len(mesh.faces):,}",
                f"{len(voxels):,}",
                *cells,
                duration(seconds(meshing)),
                size(peak_bytes(meshing, cpu)),
            ]
        )
    return f"{table}\n\n{against('Worst case', min(ratios), 5)}"
