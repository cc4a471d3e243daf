"""What a shape generator may return, and its conversion to a validated mesh."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh

if TYPE_CHECKING:
    import trimesh

MAX_CLASS_COUNT = 4096


@dataclass(frozen=True)
class GeneratedShape:
    """A mesh with Z up, and its conditioning. Each training example uses one of the `captions` at random."""

    mesh: trimesh.Trimesh | Mesh
    category: str | None = None
    captions: Sequence[str] = ()


def _convert_trimesh(mesh: trimesh.Trimesh) -> Mesh:
    kind = mesh.visual and mesh.visual.kind
    if kind == "texture" and len(mesh.faces):
        with tempfile.TemporaryDirectory() as directory:  # the glTF reader already interprets materials
            path = Path(directory, "shape.glb")
            mesh.export(path)
            return io.read_mesh(path, "z")
    vertex_attributes = {name: np.asarray(values) for name, values in mesh.vertex_attributes.items()}
    face_attributes = {name: np.asarray(values) for name, values in mesh.face_attributes.items()}
    if kind in ("vertex", "face"):
        attributes = vertex_attributes if kind == "vertex" else face_attributes
        attributes.pop("color", None)
        attributes["colour"] = getattr(mesh.visual, f"{kind}_colors")[:, :3] / 255
    converted = _validate_mesh(Mesh(np.asarray(mesh.vertices), np.asarray(mesh.faces), vertex_attributes))
    if not face_attributes:
        return converted
    corners = converted.faces.ravel()  # each face gets its own vertices
    attributes = {name: values[corners] for name, values in converted.attributes.items()}
    attributes |= {name: np.repeat(values, 3, 0) for name, values in face_attributes.items()}
    return Mesh(converted.vertices[corners], np.arange(len(corners)).reshape(-1, 3), attributes)


def _validate_attribute(name: str, values: np.ndarray, vertex_count: int) -> np.ndarray:
    if values.ndim not in (1, 2) or len(values) != vertex_count or values.dtype.kind not in "biuf":
        raise InputError(f"attribute {name!r} must be numeric with {vertex_count} rows, not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"attribute {name!r} has NaN or infinite values")
    if name == "colour" and (values.shape[1:] != (3,) or values.min() < 0 or values.max() > 1 + 1e-6):
        raise InputError("attribute 'colour' must have 3 channels with values from 0 to 1")
    if name == "semantic" and ((values % 1).any() or values.min() < 0 or values.max() >= MAX_CLASS_COUNT):
        raise InputError(f"attribute 'semantic' must have integers from 0 to {MAX_CLASS_COUNT - 1}")
    return values.astype(np.int32) if name == "semantic" else values.astype(np.float32) if name == "colour" else values


def _validate_mesh(mesh: Mesh) -> Mesh:
    vertices, faces = np.asarray(mesh.vertices, np.float64), np.asarray(mesh.faces)
    if not faces.size or not vertices.size:
        raise InputError("the mesh has no faces")
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,):
        raise InputError(f"vertices and faces must have 3 columns, not shapes {vertices.shape} and {faces.shape}")
    if faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"faces must have integer vertex indices from 0 to {len(vertices) - 1}")
    if not np.isfinite(vertices).all():
        raise InputError("the mesh has NaN or infinite vertices")
    attributes = {"colour" if name == "color" else name: np.asarray(values) for name, values in mesh.attributes.items()}
    attributes = {name: _validate_attribute(name, values, len(vertices)) for name, values in attributes.items()}
    return replace(mesh, vertices=vertices, faces=faces.astype(np.int32), attributes=attributes)


def _name_classes(mesh: Mesh) -> Mesh:
    """As in a prepared dataset, a class without a name is named after its index."""
    class_count = int(mesh.attributes["semantic"].max()) + 1 if "semantic" in mesh.attributes else 0
    return replace(mesh, classes=(*mesh.classes, *map(str, range(len(mesh.classes), class_count))))


def parse_generated_shape(result: object) -> tuple[Mesh, str, list[str]]:
    """Return the mesh, the category and the captions in the `result` of a generator."""
    import trimesh

    mesh, category, captions = result, None, []
    if isinstance(result, GeneratedShape):
        mesh, category = result.mesh, result.category
        captions = [result.captions] if isinstance(result.captions, str) else list(result.captions or ())
    if not isinstance(category, str | None) or not all(isinstance(caption, str) for caption in captions):
        raise InputError(f"the category and the captions must be strings, not {category!r} and {captions!r}")
    if isinstance(mesh, trimesh.Trimesh):
        mesh = _convert_trimesh(mesh)
    if not isinstance(mesh, Mesh):
        expected = "a trimesh.Trimesh, a voxcube Mesh or a GeneratedShape of either"
        raise InputError(f"the generator must return {expected}, not {type(mesh).__name__}")
    mesh = _name_classes(_validate_mesh(mesh).compacted())
    if not mesh.areas.sum() > 0:
        raise InputError("the faces of the mesh have no area")
    return mesh, str(category or ""), [str(caption).strip() for caption in captions if caption.strip()]
