"""A glTF 2 scene: base colours, node transforms, instances, skins, strips, fans, points, quantization and Draco."""

import base64
import functools
import json
import struct
import urllib.parse
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxcube.geometry.materials import Materials, Texture, to_srgb
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.wrapping import WrapMode, bake_wrap_modes
from voxcube.io.colours import pop_colour
from voxcube.io.deformation import apply_morph_targets, apply_skin
from voxcube.io.files import Readable, companion, folder_of
from voxcube.io.polygons import check_indices, fan

COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6
WRAP_MODES: dict[int, WrapMode] = {33071: "clamp", 33648: "mirror"}
DRACO, INSTANCING = "KHR_draco_mesh_compression", "EXT_mesh_gpu_instancing"
VISIBILITY = "KHR_node_visibility"
SUPPORTED_EXTENSIONS = {
    *(DRACO, INSTANCING, VISIBILITY, "KHR_mesh_quantization", "KHR_texture_transform", "EXT_texture_webp"),
    "KHR_materials_pbrSpecularGlossiness",
    # The rest change neither the geometry nor the base colour of the default scene.
    *("KHR_lights_punctual", "EXT_lights_image_based", "KHR_animation_pointer", "KHR_xmp_json_ld"),
    *(f"KHR_materials_{name}" for name in ("anisotropy", "clearcoat", "diffuse_transmission", "dispersion", "ior")),
    *(f"KHR_materials_{name}" for name in ("emissive_strength", "iridescence", "sheen", "specular", "transmission")),
    *(f"KHR_materials_{name}" for name in ("unlit", "variants", "volume")),
}
MAX_ELEMENTS = 200_000_000  # in one accessor, and triangles in the whole scene
MAX_UNSTORED = 10_000_000  # elements of all the accessors that have no data behind them
MAX_PLACEMENTS = 200_000  # of primitives


def _matrix(translation: Any = (0, 0, 0), rotation: Any = (0, 0, 0, 1), scale: Any = (1, 1, 1), **_: Any) -> np.ndarray:
    x, y, z, w = np.divide(rotation, np.linalg.norm(rotation))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * scale, translation
    return matrix


def _get_local_matrix(node: dict[str, Any]) -> np.ndarray:
    return np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _matrix(**node)


def _check_placements(count: int) -> None:
    if count > MAX_PLACEMENTS:
        raise ValueError(f"its scene places parts over {MAX_PLACEMENTS:,} times")


def _normalised(values: np.ndarray, accessor: dict[str, Any]) -> np.ndarray:
    if not accessor.get("normalized"):
        return values
    return np.maximum(values / np.iinfo(COMPONENTS[accessor["componentType"]]).max, -1)


class _Primitive(NamedTuple):
    mesh: Mesh
    material: int  # or -1
    uv: np.ndarray  # [V, 2]
    joint_indices: np.ndarray  # [V, influences]
    joint_weights: np.ndarray  # [V, influences]
    morph_targets: list[dict[str, int]]


class _Document:
    def __init__(self, path: Readable) -> None:
        self.path, data, self.chunk = path, path.read_bytes(), memoryview(b"")
        if data[:4] == b"glTF":
            version, length, text_length = struct.unpack_from("<III", data, 4)
            if version != 2 or length > len(data):
                raise ValueError("it is cut short" if version == 2 else f"it is glTF {version}, not 2")
            data, self.chunk = data[20 : 20 + text_length], memoryview(data)[28 + text_length :]
        elif not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            raise ValueError("it does not start as glTF files do")
        self.json = json.loads(data.rstrip(b"\0"))
        if unsupported := sorted(set(self.json.get("extensionsRequired", ())) - SUPPORTED_EXTENSIONS):
            raise ValueError(f"it requires the unsupported extension {', '.join(unsupported)}; export it without")
        self.buffer, self.primitives = functools.cache(self._buffer), functools.cache(self._primitives)
        self.texture, self.unstored = functools.cache(self._texture), 0
        self.get_joint_matrices = functools.cache(self._compute_joint_matrices)

    def _buffer(self, index: int) -> memoryview:
        uri = self.json["buffers"][index].get("uri")
        if uri is None:
            return self.chunk
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        # A downloaded file must not get other files of the user's read into its geometry.
        name = Path(urllib.parse.unquote(uri).replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or not (folder_of(self.path) / name.as_posix()).is_file():
            raise ValueError(f"its buffer {uri!r} is not a file in or below its own folder")
        return memoryview((folder_of(self.path) / name.as_posix()).read_bytes())

    def view(self, index: int) -> memoryview:
        view = self.json["bufferViews"][index]
        return self.buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _array(self, source: dict[str, Any], component: int, count: int, width: int) -> np.ndarray:
        dtype = np.dtype(COMPONENTS[component])
        if not 0 <= count <= MAX_ELEMENTS:
            raise ValueError(f"it declares {count} elements; the limit is {MAX_ELEMENTS}")
        if "bufferView" not in source:
            self.unstored += count
            if self.unstored > MAX_UNSTORED:
                raise ValueError(f"it declares {self.unstored:,} elements that it does not store")
            return np.zeros((count, width), dtype)
        stride = self.json["bufferViews"][source["bufferView"]].get("byteStride") or width * dtype.itemsize
        data = self.view(source["bufferView"])
        return np.ndarray((count, width), dtype, data, source.get("byteOffset", 0), (stride, dtype.itemsize))

    def accessor(self, index: int) -> np.ndarray:
        accessor = self.json["accessors"][index]
        component, width = accessor["componentType"], WIDTHS[accessor["type"]]
        values = self._array(accessor, component, accessor["count"], width)
        if sparse := accessor.get("sparse"):
            rows = self._array(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            values = values.copy()
            values[rows[:, 0]] = self._array(sparse["values"], component, sparse["count"], width)
        return _normalised(values, accessor)

    def _texture(self, index: int) -> Texture | None:
        texture = self.json["textures"][index]
        source = texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")
        if source is None:
            if texture.get("extensions"):
                raise ValueError(f"a texture requires {', '.join(texture['extensions'])}; export it as PNG or JPEG")
            return None
        image = self.json["images"][source]
        if "bufferView" in image:
            return Texture(bytes(self.view(image["bufferView"])), str(self.path))
        if image["uri"].startswith("data:"):
            return Texture(base64.b64decode(image["uri"].partition(",")[2]), str(self.path))
        file = companion(self.path, urllib.parse.unquote(image["uri"]))
        return Texture(file.read_bytes(), str(file)) if file else None

    def get_wrap_modes(self, texture_index: int) -> tuple[WrapMode, WrapMode]:
        texture = self.json["textures"][texture_index]
        sampler = self.json["samplers"][texture["sampler"]] if "sampler" in texture else {}
        return WRAP_MODES.get(sampler.get("wrapS", 0), "repeat"), WRAP_MODES.get(sampler.get("wrapT", 0), "repeat")

    def base_colour(self, index: int) -> tuple[list[float] | None, dict[str, Any]]:
        """A material's linear factor if it has one, and its reference to a texture."""
        material = self.json["materials"][index]
        if older := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
            return older.get("diffuseFactor"), older.get("diffuseTexture", {})
        model = material.get("pbrMetallicRoughness", {})
        return model.get("baseColorFactor"), model.get("baseColorTexture", {})

    def _geometry(self, primitive: dict[str, Any], wanted: list[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The `wanted` attributes, and the faces."""
        accessors = primitive["attributes"]
        if draco := primitive.get("extensions", {}).get(DRACO):
            import DracoPy

            try:
                mesh = DracoPy.decode(bytes(self.view(draco["bufferView"])))
            except (DracoPy.FileTypeException, DracoPy.EncodingFailedException) as error:
                raise ValueError(f"its Draco data is damaged: {error}") from None
            numbers = {name: number for name, number in draco.get("attributes", {}).items() if name in wanted}
            decoded = {name: mesh.get_attribute_by_unique_id(number)["data"] for name, number in numbers.items()}
            pairs = (decoded | {"POSITION": mesh.points}).items()
            faces = np.empty((0, 3), np.int64) if primitive.get("mode") == POINTS else mesh.faces
            return {name: _normalised(v, self.json["accessors"][accessors[name]]) for name, v in pairs}, faces
        values = {name: self.accessor(accessors[name]) for name in wanted}
        count = len(values["POSITION"])
        order = self.accessor(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(count)
        check_indices(order, count)
        if primitive.get("mode") == POINTS:
            return {name: rows[order] for name, rows in values.items()}, np.empty((0, 3), np.int64)
        if primitive.get("mode") == STRIP:
            faces = np.stack([order[:-2], order[1:-1], order[2:]], 1)
            faces[1::2] = faces[1::2, ::-1]
            return values, faces
        return values, fan(order) if primitive.get("mode") == FAN else order.reshape(-1, 3)

    def _primitive(self, primitive: dict[str, Any]) -> _Primitive:
        material = primitive.get("material", -1)
        reference = self.base_colour(material)[1] if material >= 0 else {}
        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        uv_name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}" if reference else ""
        wanted = [
            name
            for name in primitive["attributes"]
            if name in ("POSITION", "COLOR_0", uv_name) or name.startswith(("_", "JOINTS_", "WEIGHTS_"))
        ]
        if primitive.get("mode") == POINTS and "NORMAL" in primitive["attributes"]:
            wanted.append("NORMAL")
        values, faces = self._geometry(primitive, wanted)
        points = values.pop("POSITION")
        if any(len(each) != len(points) for each in values.values()):
            raise ValueError("a primitive's attributes differ in length")
        uv = values.pop(uv_name, np.zeros((len(points), 2))) * transform.get("scale", 1)
        cosine, sine = (function(transform.get("rotation", 0)) for function in (np.cos, np.sin))
        uv = uv @ [[cosine, -sine], [sine, cosine]] + transform.get("offset", 0)
        colours = {"colour": to_srgb(values.pop("COLOR_0")[:, :3])} if "COLOR_0" in values else {}
        normals = {"normal": values.pop("NORMAL").astype(np.float32)} if "NORMAL" in values else {}
        joint_indices, joint_weights = (
            np.hstack([points[:, :0], *(values.pop(name) for name in sorted(values) if name.startswith(prefix))])
            for prefix in ("JOINTS_", "WEIGHTS_")
        )
        own = {name[1:].lower(): v[:, 0] if v.shape[1] == 1 else v for name, v in values.items()}
        colours = colours or pop_colour(own)
        own = {name: v for name, v in own.items() if name not in ("colour", "normal", "surface")}
        mesh = Mesh(points, faces.astype(np.int64), own | colours | normals)
        targets = primitive.get("targets", [])
        return _Primitive(mesh, material, uv.astype(np.float32), joint_indices, joint_weights, targets)

    def _primitives(self, mesh: int) -> list[_Primitive]:
        listed = self.json["meshes"][mesh]["primitives"]
        listed = [
            primitive for primitive in listed if primitive.get("mode", TRIANGLES) in (POINTS, TRIANGLES, STRIP, FAN)
        ]
        return [self._primitive(primitive) for primitive in listed if "POSITION" in primitive["attributes"]]

    @functools.cached_property
    def parent_indices(self) -> dict[int, int]:
        return {child: index for index, node in enumerate(self.json["nodes"]) for child in node.get("children", [])}

    def _compute_world_matrix(self, node_index: int | None) -> np.ndarray:
        matrix = np.eye(4)
        for _ in range(len(self.json["nodes"]) + 1):
            if node_index is None:
                return matrix
            matrix = _get_local_matrix(self.json["nodes"][node_index]) @ matrix
            node_index = self.parent_indices.get(node_index)
        raise ValueError("its nodes do not form a tree")

    def _compute_joint_matrices(self, skin_index: int) -> np.ndarray:
        skin = self.json["skins"][skin_index]
        matrices = np.array([self._compute_world_matrix(joint) for joint in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return matrices
        return matrices @ self.accessor(skin["inverseBindMatrices"])[: len(matrices)].reshape(-1, 4, 4).mT

    def transform_to_world(self, part: _Primitive, node: dict[str, Any], matrix: np.ndarray) -> Mesh:
        """Apply the morph targets, and then the skin of `node` or else its world `matrix`."""
        mesh, weights = part.mesh, node.get("weights", self.json["meshes"][node["mesh"]].get("weights", []))
        if any(weights) and part.morph_targets:
            offsets = [self.accessor(t["POSITION"]) if "POSITION" in t else np.zeros(3) for t in part.morph_targets]
            mesh = replace(mesh, vertices=apply_morph_targets(mesh.vertices, offsets, weights))
        if "skin" in node and part.joint_weights.size:
            joint_matrices = self.get_joint_matrices(node["skin"])
            vertices = apply_skin(mesh.vertices, part.joint_indices, part.joint_weights, joint_matrices)
            matrix = joint_matrices[int(part.joint_indices[0, part.joint_weights[0].argmax()])]  # it may mirror
            mesh = replace(mesh.transformed(matrix[:3, :3]), vertices=vertices)
        else:
            mesh = mesh.transformed(matrix[:3, :3], matrix[:3, 3])
        if "normal" not in mesh.attributes:
            return mesh
        normals = mesh.attributes["normal"] @ np.linalg.pinv(matrix[:3, :3])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
        return replace(mesh, attributes=mesh.attributes | {"normal": normals.astype(np.float32)})

    def placements(self) -> list[tuple[dict[str, Any], np.ndarray]]:
        """Each visible node that has a mesh, once for each of its 4×4 placements."""
        nodes = self.json.get("nodes", [])
        if not nodes:
            return [({"mesh": mesh}, np.eye(4)) for mesh in range(len(self.json.get("meshes", [])))]
        if self.json.get("scenes"):
            roots = self.json["scenes"][self.json.get("scene", 0)].get("nodes", [])
        else:
            roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", [])})
        found: list[tuple[dict[str, Any], np.ndarray]] = []
        seen, pending = set(), [(root, np.eye(4)) for root in roots]
        while pending:
            index, parent = pending.pop()
            if index in seen:
                raise ValueError("its nodes do not form a tree")
            seen.add(index)
            node = nodes[index]
            if not node.get("extensions", {}).get(VISIBILITY, {}).get("visible", True):
                continue
            matrix = parent @ _get_local_matrix(node)
            pending += [(child, matrix) for child in node.get("children", [])]
            if "mesh" in node:
                attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
                parts = {name.lower(): self.accessor(at) for name, at in attributes.items() if name[0] != "_"}
                _check_placements(len(found) + max(map(len, parts.values()), default=1))
                copies = [_matrix(**dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)]
                found += [(node, matrix @ copy) for copy in copies or [np.eye(4)]]
        return found


def _attributes(parts: list[_Primitive]) -> dict[str, np.ndarray]:
    """Those that every part has; and colours, if any has."""
    names = set.intersection(*(set(part.mesh.attributes) for part in parts)) - {"colour"}
    found = {name: np.concatenate([part.mesh.attributes[name] for part in parts]) for name in sorted(names)}
    if "semantic" in found:
        found["semantic"] = found["semantic"].astype(np.int32)
    if any("colour" in part.mesh.attributes for part in parts):
        colours = [part.mesh.attributes.get("colour", np.ones_like(part.mesh.vertices, np.float32)) for part in parts]
        found["colour"] = np.concatenate(colours)
    return found


def _materials(document: _Document, parts: list[_Primitive]) -> Materials | None:
    numbers, of_part = np.unique([part.material for part in parts], return_inverse=True)
    bases = [document.base_colour(number) if number >= 0 else (None, {}) for number in numbers.tolist()]
    if not any(factor or reference for factor, reference in bases):
        return None
    textures = {
        i: texture for i, (_, named) in enumerate(bases) if named and (texture := document.texture(named["index"]))
    }
    uv = np.concatenate([part.uv[part.mesh.faces] for part in parts]) if textures else np.empty((0, 3, 2), np.float32)
    of_face = of_part.astype(np.int32).repeat([len(part.mesh.faces) for part in parts])
    factors = np.array([(factor or [1, 1, 1])[:3] for factor, _ in bases], np.float64)
    materials = Materials(of_face, to_srgb(factors), textures, uv)
    wrap_modes = {index: document.get_wrap_modes(bases[index][1]["index"]) for index in textures}
    if any(modes != ("repeat", "repeat") for modes in wrap_modes.values()):
        for index, rows in materials.groups():
            if index in textures:
                textures[index], uv[rows] = bake_wrap_modes(textures[index], uv[rows], wrap_modes[index])
    return materials


def read(path: Readable) -> Mesh | Points:
    document = _Document(path)
    placements = document.placements()
    _check_placements(sum(len(document.primitives(node["mesh"])) for node, _ in placements))
    placed = [(part, node, matrix) for node, matrix in placements for part in document.primitives(node["mesh"])]
    surfaces = [(part, node, matrix) for part, node, matrix in placed if len(part.mesh.faces)]
    placed = surfaces or placed
    if sum(max(len(part.mesh.vertices), len(part.mesh.faces)) for part, _, _ in placed) > MAX_ELEMENTS:
        raise ValueError(f"its scene has over {MAX_ELEMENTS} triangles")
    parts = [part._replace(mesh=document.transform_to_world(part, node, matrix)) for part, node, matrix in placed]
    if not parts:
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    starts = np.cumsum([0, *(len(part.mesh.vertices) for part in parts)])
    faces = np.concatenate([part.mesh.faces + start for part, start in zip(parts, starts, strict=False)])
    vertices = np.concatenate([part.mesh.vertices for part in parts])
    extras = document.json["meshes"][0].get("extras")
    classes = extras.get("classes") if isinstance(extras, dict) else None
    names = tuple(map(str, classes)) if isinstance(classes, list) else ()
    if not surfaces:
        return Points(vertices, _attributes(parts), names).finite()
    return Mesh(vertices, faces, _attributes(parts), names, _materials(document, parts))
