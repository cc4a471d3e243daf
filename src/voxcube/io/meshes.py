"""A mesh as trimesh's.

The readers and writers are voxcube's own because trimesh misreads negative OBJ indices, concave polygons,
triangle fans, quantized Draco and binary PLY polygons of mixed sizes, and is slow on millions of faces.
"""

from typing import Any

import numpy as np

from voxcube.geometry.mesh import Mesh


def as_trimesh(mesh: Mesh) -> Any:
    """With vertex colours, and the other attributes in `vertex_attributes`."""
    import trimesh

    mesh = mesh.with_vertex_colours()
    others: dict[str, Any] = {name: values for name, values in mesh.attributes.items() if name != "colour"}
    result = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_attributes=others, process=False)
    if (colours := mesh.attributes.get("colour")) is not None:
        result.visual = trimesh.visual.ColorVisuals(result, vertex_colors=np.rint(255 * colours).astype(np.uint8))
    return result
