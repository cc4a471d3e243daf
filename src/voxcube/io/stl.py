"""An STL file: binary, also where its header opens with `solid`, or text with any number of solids."""

from typing import BinaryIO

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.io.files import Readable
from voxcube.io.text import Lines, read_text_bytes

HEADER = 84
PADDING = 4096  # bytes that some programs leave after the last face
MAX_SAFE_OFFSET = 16  # from the origin, relative to the mesh's size
MAX_RELATIVE_ERROR = 1e-4  # of a vertex, relative to the mesh's size
MAX_FACE_ERROR = 0.02  # of a vertex, relative to the size of a small face
RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read(path: Readable) -> Mesh:
    data = path.read_bytes()
    count = int.from_bytes(data[HEADER - 4 : HEADER], "little")
    if 0 <= len(data) - HEADER - count * RECORD.itemsize <= PADDING:
        padding = data[HEADER + count * RECORD.itemsize :]
        if len(padding) >= RECORD.itemsize and not padding.replace(b"\0", b"").isascii():
            raise ValueError(f"it has more data than the {count:,} faces that it declares")
        corners = np.frombuffer(data, RECORD, count, HEADER)["corners"].astype(np.float64).reshape(-1, 3)
    elif b"vertex" not in data[:PADDING].replace(b"\0", b"").lower():
        raise ValueError(f"it is cut short, or is no STL file: its size does not fit the {count:,} faces it declares")
    else:
        lines = Lines(read_text_bytes(path))
        corners = lines.parse_numbers(lines.opening_with("vertex"), skip=1).columns(3)
        if not len(corners) or len(corners) % 3 or not lines.line(len(lines) - 1).lower().startswith("end"):
            raise ValueError("it is cut short")
        if len(corners) != 3 * (facet_count := len(lines.opening_with("facet"))):
            raise ValueError(f"its {facet_count:,} facets have {len(corners):,} vertices instead of three per facet")
    return Mesh(corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3))


def _check_precision(mesh: Mesh) -> None:
    """Reject a mesh that float32 would distort because it is far from the origin."""
    size = mesh.extents.max()
    if abs(mesh.bounds).max() <= min(MAX_SAFE_OFFSET * size, np.finfo(np.float32).max):
        return
    with np.errstate(over="ignore"):
        error = abs(mesh.vertices.astype(np.float32) - mesh.vertices).max()
    small_face_size = np.sqrt(2 * np.quantile(mesh.areas[mesh.areas > 0], 0.1)) if mesh.areas.any() else size
    if error > min(MAX_RELATIVE_ERROR * size, MAX_FACE_ERROR * small_face_size):
        raise ValueError(
            f"STL stores float32, which would move vertices by up to {error:.2g} at coordinates of"
            f" {abs(mesh.bounds).max():.3g}; write .ply, .obj or .glb"
        )


def write(mesh: Mesh, file: BinaryIO) -> None:
    _check_precision(mesh)
    records = np.zeros(len(mesh.faces), RECORD)
    records["corners"] = corners = mesh.vertices.astype(np.float32).take(mesh.faces, 0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    records["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    file.write(b"voxcube".ljust(HEADER - 4) + len(records).to_bytes(4, "little"))
    file.write(records.view(np.uint8).data)
