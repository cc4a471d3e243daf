"""A text OFF mesh or point cloud, also with its counts glued to the keyword as in ModelNet."""

import re

import numpy as np

from voxcube.geometry.materials import Materials
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.io.arrays import as_colour
from voxcube.io.files import Readable
from voxcube.io.polygons import triangulate
from voxcube.io.text import Lines, read_text_bytes, whole


def read(path: Readable) -> Mesh | Points:
    text = read_text_bytes(path)
    if not (header := re.match(rb"(?:\s|#[^\r\n]*+)*+([STCN]*)OFF", text)) or not (
        lines := Lines(text[header.end() :])
    ):
        raise ValueError("it does not start with OFF and its counts")
    counts = lines.numbers(slice(0, 1))
    vertex_count, face_count = whole(counts.columns(2)[0], "a count").tolist()
    if min(vertex_count, face_count) < 0:
        raise ValueError(f"it declares {vertex_count} vertices and {face_count} faces")
    extra_line_count = len(lines) - 1 - vertex_count - face_count
    if extra_line_count < 0:
        raise ValueError("it is cut short")
    if extra_line_count and (lines.numbers(slice(-extra_line_count, None)).counts > 2).any():  # edges may follow
        raise ValueError(f"it has more lines than its {vertex_count:,} vertices and {face_count:,} faces")
    vertex_rows = lines.parse_numbers(np.arange(1, 1 + vertex_count))
    vertices, attributes = vertex_rows.columns(3), {}
    colour_column = 6 if b"N" in header[1] else 3
    if b"C" in header[1] and (vertex_rows.counts >= colour_column + 3).all():
        attributes["colour"] = as_colour(vertex_rows.columns(colour_column + 3)[:, colour_column:])
    if not face_count:
        return Points(vertices, attributes).finite()
    rows = lines.numbers(slice(1 + vertex_count, 1 + vertex_count + face_count))
    sizes = whole(rows.columns(1)[:, 0], "a face's size")
    if ((sizes < 0) | (sizes >= rows.counts)).any():
        raise ValueError("a face has fewer corners than it declares")
    if ((sizes < 3) & (rows.counts > sizes + 1)).any():
        raise ValueError("a face has more values than the corners that it declares")
    others = rows.counts - sizes  # numbers on a line beside the corners: the size, and perhaps a colour
    places = (np.cumsum(others) - others + 1).repeat(sizes) + np.arange(sizes.sum())
    indices = whole(rows.values[places], "a face's corner")
    corners, materials = triangulate(vertices, sizes, indices), None
    if not attributes and (others >= 4).all():
        colour_starts = np.cumsum(rows.counts) - others + 1
        polygon_indices = np.arange(face_count, dtype=np.int32).repeat(sizes)[corners[:, 0]]
        colours = as_colour(rows.values[colour_starts[:, None] + np.arange(3)])
        materials = Materials(polygon_indices, colours, {}, np.empty((0, 3, 2)))
    return Mesh(vertices, indices[corners], attributes, materials=materials)
