"""OBJ, MTL, PLY, OFF and STL files whose correct geometry and colours are known."""

import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import InputError, io
from voxcube.geometry.points import Points
from voxcube.geometry.voxelize import voxelize
from voxcube.io.companions import companions_of

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
BOX = trimesh.creation.box(bounds=[[0, 0, 0], [1, 2, 3]])
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
TEXTURED_SQUARE = SQUARE + "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl m\nf 1/1 2/2 3/3 4/4\n"
POSITION_PROPERTIES = "property float x\nproperty float y\nproperty float z\n"
FACE_PROPERTY = "property list uchar int vertex_indices\n"


def read_data(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return io.read(path, "z")


def save_texture(path, rows):
    Image.fromarray(np.uint8(rows)).save(path)


def format_colours(mesh, axis=0):
    """Return the initials of the colours of 16 voxels along an `axis` of a unit square."""
    voxels = voxelize(mesh, 1 / 16)
    rows = np.flatnonzero(voxels.ijk[:, 1 - axis] == 2)
    colours = voxels.attributes["colour"][rows[np.argsort(voxels.ijk[rows, axis])]]
    return "".join("RGB"[channel] for channel in colours.argmax(1))


def get_face_colours(mesh):
    centers = mesh.vertices[mesh.faces].mean(1)
    return np.rint(255 * mesh.attributes_at(np.arange(len(centers)), centers)["colour"])


def build_ascii_ply(vertex_properties, vertex_rows, other_elements="", other_rows=()):
    header = f"ply\nformat ascii 1.0\nelement vertex {len(vertex_rows)}\n{POSITION_PROPERTIES}{vertex_properties}"
    return header + other_elements + "end_header\n" + "".join(f"{row}\n" for row in [*vertex_rows, *other_rows])


@pytest.mark.parametrize(("line_end", "last_line_end"), [(b"\n", b"\r\n"), (b"\r\n", b"\n"), (b"\r", b"\r")])
@pytest.mark.parametrize("first_byte", [0, 10, 13])
def test_binary_ply_with_mixed_line_endings(tmp_path, line_end, last_line_end, first_byte):
    header, body = BOX.export(file_type="ply").split(b"end_header\n")
    header = header.replace(b"comment", b"comment end_header").replace(b"\n", line_end)
    mesh = read_data(tmp_path / "a.ply", header + b"end_header" + last_line_end + bytes([first_byte]) + body[1:])
    np.testing.assert_allclose(mesh.vertices[mesh.faces], BOX.triangles, atol=1e-6)


@pytest.mark.parametrize(
    "face_rows", [["3 0 1 2 3 1 1 1", "3 0 2 3 3 1 1 1"], ["3 0 1 2 3", "0 2 3"], ["3 0 1 2.5", "3 0 2 3"]]
)
def test_ascii_ply_faces_that_contradict_the_header_are_rejected(tmp_path, face_rows):
    vertex_rows = ["0 0 0", "1 0 0", "1 1 0", "0 1 0"]
    with pytest.raises(InputError):
        read_data(tmp_path / "a.ply", build_ascii_ply("", vertex_rows, "element face 2\n" + FACE_PROPERTY, face_rows))


@pytest.mark.parametrize(
    ("properties", "values"),
    [
        ("".join(f"property uchar color_{channel}\n" for channel in "012"), "255 0 51"),
        ("".join(f"property uchar colour_{channel}\n" for channel in "rgb"), "255 0 51"),
        ("property list uchar float Color\n", "4 1 0 0.2 1"),
    ],
)
def test_ply_colour_spellings(tmp_path, properties, values):
    points = read_data(tmp_path / "a.ply", build_ascii_ply(properties, [f"{x} 0 0 {values}" for x in range(3)]))
    assert points.attributes.keys() == {"colour"}
    np.testing.assert_allclose(points.attributes["colour"], [[1, 0, 0.2]] * 3)


@pytest.mark.parametrize("name", ["color", "Colors", "rgb"])
def test_npz_colour_spellings(tmp_path, name):
    np.savez(tmp_path / "a.npz", ijk=[[0, 0, 0]], voxel_size=1, origin=[0, 0, 0], **{name: np.uint8([[255, 0, 51]])})
    attributes = io.read(tmp_path / "a.npz").attributes
    assert attributes.keys() == {"colour"}
    np.testing.assert_allclose(attributes["colour"], [[1, 0, 0.2]])


@pytest.mark.parametrize("strips", [["9 0 1 2 3 -1 2 3 4 5"], ["4 0 1 2 3", "4 2 3 4 5"], ["10 0 1 2 3 3 2 2 3 4 5"]])
def test_ply_triangle_strips(tmp_path, strips):
    vertex_rows = [f"{x} {y} 0" for y in range(3) for x in range(2)]
    element = f"element tristrips {len(strips)}\nproperty list int int vertex_indices\n"
    mesh = read_data(tmp_path / "a.ply", build_ascii_ply("", vertex_rows, element, strips))
    result = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert result.area == 2 and result.face_normals.tolist() == [[0, 0, 1]] * 4


@pytest.mark.parametrize("uv_names", [("texture_u", "texture_v"), ("s", "t"), None])
def test_ply_texture_file(tmp_path, uv_names):
    save_texture(tmp_path / "my texture.png", [[GREEN, GREEN], [RED, BLUE]])
    corners = ["0 0", "1 0", "1 1", "0 1"]
    face_element = "element face 1\n" + FACE_PROPERTY
    if uv_names:
        properties = "".join(f"property float {name}\n" for name in uv_names)
        text = build_ascii_ply(properties, [f"{xy} 0 {xy}" for xy in corners], face_element, ["4 0 1 2 3"])
    else:
        face_element += "property list uchar float texcoord\nproperty int texnumber\n"
        text = build_ascii_ply("", [f"{xy} 0" for xy in corners], face_element, [f"4 0 1 2 3 8 {' '.join(corners)} 1"])
        text = text.replace("element vertex", "comment TextureFile missing.png\nelement vertex")
    mesh = read_data(tmp_path / "a.ply", text.replace("element v", "comment TextureFile my texture.png\nelement v"))
    assert (format_colours(mesh), format_colours(mesh, axis=1)) == ("R" * 8 + "B" * 8, "R" * 8 + "G" * 8)
    assert companions_of(tmp_path / "a.ply") == {tmp_path / "my texture.png"}


@pytest.mark.parametrize(
    ("corners", "area"),
    [
        ([[0, 0, 2], [2, 0, 2], [2, 0, 0], [0, 0, 0], [1, 1, 0]], None),
        ([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0], [2, 0, 0]], 3),
        ([[0, 0, 0], [4, 0, 0], [4, 4, 0], [2, 4, 0], [2, 2, 0], [3, 2, 0], [2, 2, 0], [2, 4, 0], [0, 4, 0]], 16),
    ],
)
def test_polygons_keep_every_corner(tmp_path, corners, area):
    vertex_lines = "".join("v {} {} {}\n".format(*corner) for corner in corners)
    for shift in range(len(corners)):
        face_line = "f " + " ".join(map(str, np.roll(np.arange(len(corners)), shift) + 1))
        mesh = read_data(tmp_path / "a.obj", vertex_lines + face_line)
        assert (len(mesh.faces), len(mesh.vertices)) == (len(corners) - 2, len(corners))
        assert area is None or mesh.areas.sum() == pytest.approx(area)


@pytest.mark.parametrize("suffix", [".obj", ".glb", ".off"])
def test_mesh_formats_with_only_vertices_are_point_clouds(tmp_path, suffix):
    positions, path = np.random.default_rng(0).random((20, 3)), tmp_path / f"a{suffix}"
    if suffix == ".off":
        np.savetxt(path, np.hstack([positions, [RED] * 20]), header="COFF\n20 0 0", comments="")
    else:
        trimesh.PointCloud(positions, colors=[RED] * 20).export(path)
    points = io.read(path, "z")
    assert isinstance(points, Points)
    np.testing.assert_allclose(points.positions, positions, atol=1e-6)
    np.testing.assert_allclose(points.attributes["colour"], [[1, 0, 0]] * 20, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "along_x", "along_y"),
    [
        ("-s 4 1 1", "RRBB" * 4, "B" * 8 + "G" * 8),
        ("-o 0.5 0 0", "B" * 8 + "R" * 8, "B" * 8 + "G" * 8),
        ("-o 0 5e-1 -s 2", "G" * 16, "G" * 8 + "R" * 8),
        ("-s 1 2", "R" * 8 + "B" * 8, "RRRRGGGG" * 2),
        ("-imfchan r -blendu off -texres 64 -mm 0 1", "R" * 8 + "B" * 8, "R" * 8 + "G" * 8),
        ("-clamp on -s 4 2 1 -o -1 0 0", "R" * 6 + "B" * 10, "R" * 4 + "G" * 12),
    ],
)
def test_mtl_texture_options(tmp_path, options, along_x, along_y):
    save_texture(tmp_path / "1 texture.png", [[GREEN, GREEN], [RED, BLUE]])
    (tmp_path / "a.mtl").write_text(f"newmtl m\nmap_Kd {options} -bm 1 ./1 texture.png\n")
    mesh = read_data(tmp_path / "a.obj", "mtllib a.mtl\n" + TEXTURED_SQUARE)
    assert (format_colours(mesh), format_colours(mesh, axis=1)) == (along_x, along_y)
    assert tmp_path / "1 texture.png" in companions_of(tmp_path / "a.obj")


@pytest.mark.parametrize("names", [("first.mtl", "second.mtl"), ("my first.mtl", "my second.MTL")])
def test_mtllib_with_several_libraries(tmp_path, names):
    (tmp_path / names[0]).write_text("newmtl a\nKd 1 0 0\n")
    (tmp_path / names[1]).write_text("newmtl a\nKd 0 1 0\nnewmtl b\nKd 0 0 1\n")
    mesh = read_data(tmp_path / "a.obj", f"mtllib {' '.join(names)}\n{SQUARE}usemtl a\nf 1 2 3\nusemtl b\nf 1 3 4\n")
    np.testing.assert_array_equal(get_face_colours(mesh), [RED, BLUE])
    assert companions_of(tmp_path / "a.obj") == {tmp_path / name for name in names}


@pytest.mark.parametrize(("library", "second_colour"), [("", (204, 204, 204)), ("mtllib a.mtl\nusemtl m\n", BLUE)])
def test_obj_with_colours_on_some_vertices(tmp_path, library, second_colour):
    (tmp_path / "a.mtl").write_text("newmtl m\nKd 0 0 1\n")
    mesh = read_data(tmp_path / "a.obj", library + SQUARE.replace("\n", " 1 0 0\n") + SQUARE + "f 1 2 3\nf 5 7 8\n")
    np.testing.assert_array_equal(get_face_colours(mesh), [RED, second_colour])


@pytest.mark.parametrize(("suffix", "file_type"), [(".obj", "obj"), (".off", "off"), (".stl", "stl_ascii")])
def test_latin_1_comment_does_not_trigger_encoding_detection(tmp_path, monkeypatch, suffix, file_type):
    monkeypatch.setattr("bs4.dammit.UnicodeDammit", lambda *_, **__: pytest.fail("the whole file was decoded"))
    mesh = read_data(tmp_path / f"a{suffix}", b"# caf\xe9\n" + BOX.export(file_type=file_type).encode())
    assert mesh.areas.sum() == pytest.approx(BOX.area)


@pytest.mark.parametrize(
    ("obj_encoding", "mtl_encoding"), [("latin-1", "latin-1"), ("latin-1", "utf-8"), ("utf-16", "cp1252")]
)
def test_non_ascii_material_and_file_names(tmp_path, obj_encoding, mtl_encoding):
    save_texture(tmp_path / "chêne.png", [[GREEN]])
    (tmp_path / "matériaux.mtl").write_bytes("newmtl doré\nmap_Kd chêne.png\n".encode(mtl_encoding))
    text = "mtllib matériaux.mtl\n" + TEXTURED_SQUARE.replace("usemtl m", "usemtl doré")
    assert format_colours(read_data(tmp_path / "a.obj", text.encode(obj_encoding))) == "G" * 16


def test_obj_comment_that_ends_in_a_backslash_does_not_continue(tmp_path):
    mesh = read_data(tmp_path / "a.obj", "# C:\\models\\\n" + SQUARE + "f 1 2 \\\n3\n")
    assert mesh.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]


def test_binary_stl_with_more_faces_than_declared_is_rejected(tmp_path):
    data = BOX.export(file_type="stl")
    with pytest.raises(InputError, match="more data than the 10 faces"):
        read_data(tmp_path / "a.stl", data[:80] + struct.pack("<I", 10) + data[84:])
