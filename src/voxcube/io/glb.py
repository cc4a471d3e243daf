"""Writing a mesh as binary glTF, with its textures or its vertex colours, and its other attributes."""

import json
import struct
from typing import Any, BinaryIO

import numpy as np

from voxcube.geometry.materials import Materials, to_linear
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.normals import compute_vertex_normals
from voxcube.io.gltf import COMPONENTS, WIDTHS

MAX_BYTES = 2**32 - 1
VERTICES, INDICES = 34962, 34963  # what a buffer view is for
SURFACE = {"metallicFactor": 0, "roughnessFactor": 0.9}  # glTF's default is fully metallic
FAR = 100  # sizes from the origin, past which single precision would show


class _Document:
    def __init__(self) -> None:
        self.json: dict[str, Any] = {"asset": {"version": "2.0", "generator": "voxcube"}}
        self.parts: list[bytes | memoryview] = []
        self.size = 0

    def add(self, kind: str, **entry: Any) -> int:
        self.json.setdefault(kind, []).append(entry)
        return len(self.json[kind]) - 1

    def view(self, data: bytes | memoryview, **entry: Any) -> int:
        index = self.add("bufferViews", buffer=0, byteOffset=self.size, byteLength=len(data), **entry)
        self.parts += [data, bytes(-len(data) % 4)]
        self.size += len(data) + -len(data) % 4
        return index

    def accessor(self, values: np.ndarray, dtype: str, target: int = VERTICES, **entry: Any) -> int:
        _check_size(self.size + values.size * np.dtype(dtype).itemsize)
        view = self.view(np.ascontiguousarray(values, dtype).data.cast("B"), target=target)
        component = next(code for code, name in COMPONENTS.items() if name == dtype)
        kind = next(name for name, width in WIDTHS.items() if width * len(values) == values.size)
        return self.add("accessors", bufferView=view, componentType=component, count=len(values), type=kind, **entry)

    def save(self, file: BinaryIO) -> None:
        self.add("buffers", byteLength=self.size)
        text = json.dumps(self.json, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        _check_size(size := 28 + len(text) + self.size)
        file.write(struct.pack("<4s3I4s", b"glTF", 2, size, len(text), b"JSON") + text)
        file.writelines([struct.pack("<I4s", self.size, b"BIN"), *self.parts])


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError("the mesh would pass 4 GB, the most that GLB holds; give --faces, or write .ply")


def _split_by_normal(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """Return `mesh` with one normal per vertex, and those normals."""
    normals, split_vertices, faces = compute_vertex_normals(mesh)
    if not len(split_vertices):
        return mesh, normals
    attributes = {name: np.concatenate([values, values[split_vertices]]) for name, values in mesh.attributes.items()}
    return Mesh(np.concatenate([mesh.vertices, mesh.vertices[split_vertices]]), faces, attributes), normals


def _primitive(document: _Document, mesh: Mesh, normals: np.ndarray, uv: np.ndarray | None = None) -> dict[str, Any]:
    indices = document.accessor(np.ascontiguousarray(mesh.faces, "<i4").view("<u4").reshape(-1), "<u4", INDICES)
    low, high = mesh.bounds.astype(np.float32).tolist()
    attributes = {"POSITION": document.accessor(mesh.vertices, "<f4", min=low, max=high)}
    attributes["NORMAL"] = document.accessor(normals, "<f4")
    if uv is not None:
        attributes["TEXCOORD_0"] = document.accessor(np.nan_to_num(uv), "<f4")
    for name, values in mesh.attributes.items():
        if name == "colour":
            # Eight linear bits merge dark colours, and some readers take 16-bit colours for bytes.
            attributes["COLOR_0"] = document.accessor(np.nan_to_num(to_linear(values), copy=False), "<f4")
        elif 0 < values.size <= 4 * len(values):  # glTF's own attributes are floats of up to four channels
            attributes[f"_{name.upper()}"] = document.accessor(values, "<f4")
    return {"attributes": attributes, "indices": indices}


def _add_material(document: _Document, base_colour: dict[str, Any]) -> int:
    """Add a double-sided material, because a thin part of a shape may be a single surface."""
    return document.add("materials", pbrMetallicRoughness=base_colour | SURFACE, doubleSided=True)


def _textured(document: _Document, mesh: Mesh, materials: Materials) -> list[dict[str, Any]]:
    """A primitive for each material."""
    primitives, textures = [], {}
    mesh, normals = _split_by_normal(mesh)  # before the split at texture seams, across which shading stays smooth
    for material, rows in materials.groups():
        factor = [*to_linear(materials.colours[material]).astype(np.float64).round(6).tolist(), 1]
        surface: dict[str, Any] = {"baseColorFactor": factor}
        part, uv = Mesh(mesh.vertices, mesh.faces[rows], mesh.attributes | {"normal": normals}), None
        if texture := materials.textures.get(material):
            if texture not in textures:
                data, kind = texture.portable()
                image = document.add("images", bufferView=document.view(data), mimeType=kind)
                textures[texture] = document.add("textures", source=image)
            surface["baseColorTexture"] = {"index": textures[texture]}
            corners = np.ascontiguousarray(materials.uv[rows], np.float32).reshape(-1, 2)
            part, first = part.split(corners.view(np.int64)[:, 0])
            uv = corners[first]
        else:
            part = part.compacted()
        part_normals = part.attributes.pop("normal")
        primitive = _primitive(document, part, part_normals, uv)
        primitives.append(primitive | {"material": _add_material(document, surface)})
    return primitives


def write(mesh: Mesh, file: BinaryIO) -> None:
    document, node = _Document(), {"mesh": 0}
    _check_size(12 * (len(mesh.faces) + len(mesh.vertices)))
    if abs(centre := mesh.bounds.mean(0)).max() > FAR * mesh.extents.max():
        mesh, node["translation"] = mesh.transformed(np.eye(3), -centre), centre.tolist()
    if mesh.materials and mesh.materials.textures:
        primitives = _textured(document, mesh, mesh.materials)
    else:
        primitive = _primitive(document, *_split_by_normal(mesh.with_vertex_colours()))
        primitives = [primitive | {"material": _add_material(document, {})}]
    document.add("meshes", primitives=primitives, **({"extras": {"classes": mesh.classes}} if mesh.classes else {}))
    document.json["scene"] = document.add("scenes", nodes=[document.add("nodes", **node)])
    document.save(file)
