"""A Wavefront OBJ mesh or point cloud, with its vertex colours or its materials."""

import math
import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from voxcube.geometry.materials import GREY, Materials
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.normals import compute_vertex_normals
from voxcube.geometry.points import Points
from voxcube.io import mtl
from voxcube.io.arrays import as_colour
from voxcube.io.files import Readable, companion
from voxcube.io.polygons import triangulate
from voxcube.io.text import Lines, decode_name, join_continued_lines, read_text_bytes, whole, write_rows

DIGITS = 8  # written of a coordinate, counted from the first of the mesh's size
NORMAL_DECIMALS = 4
WHITE = (1.0, 1.0, 1.0)


def _numbered(indices: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """A negative index counts back from the last item before its own face."""
    return np.where(indices < 0, indices + earlier, indices - 1)


def _get_arguments(lines: Lines, keyword: str) -> list[bytes]:
    return [lines.get_line_bytes(index)[len(keyword) :].strip() for index in lines.opening_with(keyword).tolist()]


def _check_statements(lines: Lines) -> None:
    """Reject a corrupt vertex or face, because skipping it as an unknown statement would shift later indices."""
    first_bytes, second_bytes = lines.data[lines.starts], lines.data[lines.starts + 1]
    is_suspect = (second_bytes > ord(" ")) & ((second_bytes < ord("A")) | (second_bytes > ord("z")))
    is_invalid = is_suspect & ((first_bytes == ord("v")) | (first_bytes == ord("f")))
    is_invalid |= (first_bytes >= ord("+")) & (first_bytes <= ord("9")) & (first_bytes != ord("/"))
    is_invalid |= first_bytes == ord('"')
    if is_invalid.any():
        raise ValueError(f"the line {lines.line(int(is_invalid.argmax()))[:60]!r} is not an OBJ statement")


def _read_vertices(lines: Lines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return positions [V, 3], a mask [V] of the vertices that have a colour, and those colours."""
    numbers = lines.parse_numbers(lines.opening_with("v"), skip=1)
    colour_mask = numbers.counts >= 6
    if colour_mask.all():
        columns = numbers.columns(6)
        return columns[:, :3], colour_mask, as_colour(columns[:, 3:])
    starts = (np.cumsum(numbers.counts) - numbers.counts)[colour_mask]
    return numbers.columns(3), colour_mask, as_colour(numbers.values[starts[:, None] + [3, 4, 5]])


def _fill_colours(colour_mask: np.ndarray, colours: np.ndarray, default: tuple[float, ...]) -> dict[str, np.ndarray]:
    if not len(colours):
        return {}
    all_colours = np.full((len(colour_mask), 3), default, np.float32)
    all_colours[colour_mask] = colours
    return {"colour": all_colours}


def _read_point_cloud(lines: Lines, positions: np.ndarray, attributes: dict[str, np.ndarray]) -> Points:
    for keyword in ("vt", "l", "curv", "surf"):
        if len(lines.opening_with(keyword)):
            raise ValueError(f"it has {keyword!r} statements but no faces; it is truncated, or not a polygon mesh")
    if len(normal_lines := lines.opening_with("vn")) == len(positions):
        attributes["normal"] = lines.parse_numbers(normal_lines, skip=1).columns(3).astype(np.float32)
    return Points(positions, attributes).finite()


def _read_libraries(path: Readable, lines: Lines) -> dict[str, mtl.Material]:
    library: dict[str, mtl.Material] = {}
    for arguments in filter(None, dict.fromkeys(_get_arguments(lines, "mtllib"))):
        names = mtl.split_library_names(path, mtl.decode_file_name(path, arguments))
        for name in reversed(names):  # the first library of a statement has priority
            if library_path := companion(path, name):
                library |= mtl.read_library(library_path)
    return library


def _read_corner_uv(lines: Lines, face_lines: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return [corners, 2]: the texture coordinates of every polygon's corners, from the bottom left."""
    if not len(uv_lines := lines.opening_with("vt")):
        return np.zeros((sizes.sum(), 2), np.float32)
    counts, values = lines.parse_numbers(uv_lines, skip=1)
    starts, values = np.cumsum(counts) - counts, np.append(values, [0, 0])
    uv = np.column_stack([values[starts], values[starts + 1] * (counts > 1)]).astype(np.float32)
    references = np.nan_to_num(lines.numbers(face_lines, skip=1, field=1).values).astype(np.int64)
    indices = _numbered(references, np.searchsorted(uv_lines, face_lines).repeat(sizes))
    indices[references == 0] = 0
    if not 0 <= indices.min() <= indices.max() < len(uv):
        raise ValueError(f"a face names a texture coordinate outside the {len(uv)} that there are")
    return uv.take(indices, 0)


def _read_materials(
    path: Readable, lines: Lines, face_lines: np.ndarray, sizes: np.ndarray, corners: np.ndarray
) -> Materials | None:
    library, arguments = _read_libraries(path, lines), _get_arguments(lines, "usemtl")
    names = {argument: decode_name(argument) for argument in set(arguments)}
    if not library.keys() & names.values():
        return None
    material_indices = {name: index for index, name in enumerate(sorted(library), 1)}
    statement_materials = np.array([0, *(material_indices.get(names[name], 0) for name in arguments)], np.int32)
    polygon_materials = statement_materials[np.searchsorted(lines.opening_with("usemtl"), face_lines)]
    definitions = [mtl.Material(), *(library[name] for name in material_indices)]
    colours = np.array([definition.colour for definition in definitions], np.float32).clip(0, 1)
    materials = Materials(polygon_materials.repeat(sizes)[corners[:, 0]], colours, {}, np.zeros((0, 3, 2), np.float32))
    if not len(corners) or not any(definitions[index].texture for index in np.unique(statement_materials)):
        return materials
    uv, textures = _read_corner_uv(lines, face_lines, sizes).take(corners, 0), {}
    for index, face_indices in materials.groups():
        if definitions[index].texture:
            textures[index], uv[face_indices] = definitions[index].map_texture(uv[face_indices])
    return replace(materials, textures=textures, uv=uv)


def read(path: Readable) -> Mesh | Points:
    lines = Lines(join_continued_lines(read_text_bytes(path)))
    if not len(vertex_lines := lines.opening_with("v")):
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    _check_statements(lines)
    vertices, colour_mask, colours = _read_vertices(lines)
    if not len(face_lines := lines.opening_with("f")):
        return _read_point_cloud(lines, vertices, _fill_colours(colour_mask, colours, GREY))
    sizes, references = lines.numbers(face_lines, skip=1)
    if sizes[-1] < 3 and not lines.text.endswith((b"\n\n", b"\r\n")) and face_lines[-1] == len(lines) - 1:
        raise ValueError("it is cut short")
    indices = whole(references, "a face's corner")
    if indices.min(initial=1) < 0:
        indices = _numbered(indices, np.searchsorted(vertex_lines, face_lines).repeat(sizes))
    else:
        indices -= 1
    corners = triangulate(vertices, sizes, indices)
    faces = indices.take(corners)
    materials = None if colour_mask.all() else _read_materials(path, lines, face_lines, sizes, corners)
    if materials and len(colours):
        # A material multiplies vertex colours, so a face that has them gets a white one.
        face_materials = np.where(colour_mask[faces].any(1), np.int32(len(materials.colours)), materials.of_face)
        material_colours = np.vstack([materials.colours, np.array([WHITE], np.float32)])
        materials = replace(materials, of_face=face_materials, colours=material_colours)
    return Mesh(vertices, faces, _fill_colours(colour_mask, colours, WHITE if materials else GREY), materials=materials)


def _write_normals(mesh: Mesh, file: BinaryIO) -> np.ndarray:
    """Write the normals, and return [F, 3]: the index of each corner's normal."""
    normals, _, normal_faces = compute_vertex_normals(mesh)
    write_rows(file, "vn # # #\n", normals, NORMAL_DECIMALS)
    return normal_faces


def _write_faces(file: BinaryIO, corner_pattern: str, *indices: np.ndarray) -> None:
    """Write `corner_pattern` for each corner, with one number from each of the zero-based `indices` [F, 3]."""
    rows = np.stack(indices, 2).reshape(len(indices[0]), -1)
    rows += 1
    write_rows(file, f"f {corner_pattern} {corner_pattern} {corner_pattern}\n", rows)


def _write_vertices(mesh: Mesh, file: BinaryIO) -> None:
    size = max(mesh.extents.max(), 1e-9 * abs(mesh.bounds).max(), 1e-100)
    decimals = [max(DIGITS - math.floor(math.log10(size)), 0)] * 3
    if "colour" in mesh.attributes:
        rows = np.hstack([mesh.vertices, np.nan_to_num(mesh.attributes["colour"]).clip(0, 1)])
        write_rows(file, "v # # # # # #\n", rows, [*decimals, 5, 5, 5])
    else:
        write_rows(file, "v # # #\n", mesh.vertices, decimals)


def write(mesh: Mesh, file: BinaryIO, stem: str) -> dict[str, bytes]:
    """Returns the files that belong beside it, by name: its materials and textures, if it has a texture."""
    if not (materials := mesh.materials) or not materials.textures:
        mesh = mesh.with_vertex_colours()
        _write_vertices(mesh, file)
        normal_faces = _write_normals(mesh, file)
        if np.array_equal(normal_faces, mesh.faces):
            _write_faces(file, "#//=", mesh.faces)
        else:
            _write_faces(file, "#//#", mesh.faces, normal_faces)
        return {}
    stem = re.sub(r"[\s#]|^-", "_", stem)  # many readers take these for the end of a name, or for an option
    file.write(f"mtllib {stem}.mtl\n".encode())
    _write_vertices(mesh, file)
    uv = np.nan_to_num(np.ascontiguousarray(materials.uv, np.float32)).reshape(-1, 2)
    parted, first = mesh.split(uv.view(np.int64)[:, 0])
    write_rows(file, "vt # #\n", uv[first] * [1, -1] + [0, 1], 7)
    normal_faces = _write_normals(mesh, file)
    library = ""
    images: dict[bytes, str] = {}
    for material, rows in materials.groups():
        file.write(b"usemtl material%d\n" % material)
        _write_faces(file, "#/#/#", mesh.faces[rows], parted.faces[rows], normal_faces[rows])
        colour, texture = materials.colours[material], materials.textures.get(material)
        library += "newmtl material{}\nKd {:.5f} {:.5f} {:.5f}\n".format(material, *([1] * 3 if texture else colour))
        if texture:  # not under the bare stem, which may be a picture of the user's
            name = images.setdefault(texture.png(colour), f"{stem}_colour{len(images) or ''}.png")
            library += f"map_Kd {name}\n"
    return {name: data for data, name in images.items()} | {f"{stem}.mtl": library.encode()}
