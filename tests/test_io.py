"""Files: beside trimesh's readers and writers, and on small awkward ones whose geometry is known."""

import base64
import json
import struct

import DracoPy
import numpy as np
import pytest
import trimesh

from voxcube import InputError, io
from voxcube.io.files import replacing

ELL = [[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]]  # concave, of area 3; its fan covers 4
ELL_TEXT = [" ".join(map(str, point)) for point in ELL]
BOX = trimesh.creation.box([1, 2, 3]).apply_translation([10, 20, 30])


def read_back(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode("latin-1"))
    return io.read(path, "z")


@pytest.mark.parametrize(
    ("suffix", "extents"), [(".glb", [1, 3, 2]), (".OBJ", [1, 3, 2]), (".ply", [1, 2, 3]), (".stl", [1, 2, 3])]
)
def test_meshes_agree_with_trimesh_and_have_their_formats_up_axis(tmp_path, suffix, extents):
    BOX.export(source := tmp_path / f"in{suffix}")
    mesh = io.read(source)
    np.testing.assert_allclose(mesh.extents, extents)
    io.write(mesh, target := tmp_path / f"out{suffix}")
    written = trimesh.load_mesh(target)
    np.testing.assert_allclose(written.bounds, BOX.bounds)
    assert written.volume == pytest.approx(6)


def test_obj_with_negative_indices_a_concave_face_and_latin_1(tmp_path):
    first = "\r\n".join(["# \xe9t\xe9", *(f"v {p} 1 0 0" for p in ELL_TEXT), "f -6/1 -5/1 -4/1 \\", "-3/1 -2/1 -1/1"])
    mesh = read_back(
        tmp_path / "a.obj", first + "\r\nv 0 0 1\r\nv 2 0 1\r\nv 0 2 1\r\n\tf -3//1 -2//1 -1//1 # top\r\nv 9 9 9"
    )
    assert mesh.areas.sum() == pytest.approx(5) and mesh.extents.tolist() == [2, 2, 1]
    assert (trimesh.Trimesh(mesh.vertices, mesh.faces).face_normals[:, 2] > 0).all()


def test_off_with_glued_counts(tmp_path):
    mesh = read_back(tmp_path / "a.off", "\n".join(["OFF6 1 0", "# points", *ELL_TEXT, "6 0 1 2 3 4 5 255 0 0"]))
    assert mesh.areas.sum() == pytest.approx(3)


@pytest.mark.parametrize(
    ("encoding", "order"), [("ascii", ""), ("binary_little_endian", "<"), ("binary_big_endian", ">")]
)
def test_ply_with_polygons_of_mixed_sizes(tmp_path, encoding, order):
    header = f"ply\nformat {encoding} 1.0\nelement vertex 6\nproperty float x\nproperty float y\nproperty double z\n"
    header += "element face 2\nproperty list ushort int vertex_index\nproperty uint8 flag\nend_header\n"
    records = [*(("ffd", point) for point in ELL), ("H3iB", [3, 3, 4, 5, 7]), ("H6iB", [6, 0, 1, 2, 3, 4, 5, 7])]
    body = [
        struct.pack(order + kind, *row) if order else f"{' '.join(map(str, row))}\n".encode() for kind, row in records
    ]
    assert read_back(tmp_path / "a.ply", header.encode() + b"".join(body)).areas.sum() == pytest.approx(5)


def gltf(data, accessor, primitive, nodes):
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    document = {"buffers": [{"uri": uri}], "bufferViews": [{"buffer": 0, "byteLength": len(data)}], "nodes": nodes}
    meshes = [{"primitives": [{"attributes": {"POSITION": 0}, **primitive}]}]
    return document | {"accessors": [{"type": "VEC3", **accessor}], "meshes": meshes}


def square_gltf(mode=6, corners=((0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0))):
    quarter_turn = {"rotation": [0, 0, 0.5**0.5, 0.5**0.5], "translation": [5, 0, 0], "children": [1]}
    nodes = [quarter_turn, {"mesh": 0, "scale": [-2, 1, 1]}, {"mesh": 0}]
    accessor = {"bufferView": 0, "componentType": 5121, "normalized": True, "count": 4}
    return gltf((np.array(corners, np.uint8) * 255).tobytes(), accessor, {"mode": mode}, nodes)


@pytest.mark.parametrize("document", [square_gltf(), square_gltf(5, ((0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)))])
def test_gltf_fans_and_strips_under_nested_mirrored_nodes(tmp_path, document):
    mesh = read_back(tmp_path / "a.gltf", json.dumps(document))
    np.testing.assert_allclose(mesh.bounds, [[0, -2, 0], [5, 1, 0]], atol=1e-12)
    assert mesh.areas.sum() == pytest.approx(3)
    assert (trimesh.Trimesh(mesh.vertices, mesh.faces).face_normals[:, 2] > 0).all()


def test_gltf_with_draco(tmp_path):
    primitive = {"extensions": {"KHR_draco_mesh_compression": {"bufferView": 0}}}
    document = gltf(DracoPy.encode(BOX.vertices, BOX.faces), {"componentType": 5126, "count": 8}, primitive, [])
    np.testing.assert_allclose(read_back(tmp_path / "a.gltf", json.dumps(document)).bounds, BOX.bounds, atol=1e-3)


def test_gltf_reads_no_file_outside_its_folder(tmp_path):
    (tmp_path / "private.bin").write_bytes(bytes(range(12)))
    (tmp_path / "in").mkdir()
    with pytest.raises(InputError, match="its own folder"):
        read_back(tmp_path / "in" / "a.gltf", json.dumps(square_gltf() | {"buffers": [{"uri": "../private.bin"}]}))


def test_a_users_npz_in_any_order_keeps_its_attributes(tmp_path):
    ijk = np.array([[5, 0, -9], [-3, 2, 2], [0, 0, 0], [5, 0, -9]])
    extra = {"semantic": np.array([0, 1, 1, 0]), "classes": ["road", "tree"], "height": ijk[:, 2] * 0.5}
    np.savez(tmp_path / "a.npz", ijk=ijk, voxel_size=0.1, origin=[6e5, 5e6, 0.25], **extra)
    io.write(io.read(tmp_path / "a.npz"), tmp_path / "b.npz")
    with np.load(tmp_path / "b.npz") as saved:
        assert saved["ijk"].dtype == np.int32 and sorted(saved["ijk"].tolist()) == sorted(ijk[:3].tolist())
        assert np.array_equal(saved["height"], saved["ijk"][:, 2] * 0.5)
        assert saved["classes"][saved["semantic"][saved["ijk"][:, 0] == 5]].tolist() == ["road"]
        assert (saved["voxel_size"], saved["origin"].tolist()) == (0.1, [6e5, 5e6, 0.25])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ijk": np.ones((2, 2))}, "shape"),
        ({"ijk": np.full((1, 3), 0.5)}, "whole numbers"),
        ({"ijk": np.zeros((0, 3))}, "no voxels"),
        ({"voxel_size": 0}, "positive"),
        ({"notes": np.array([{}])}, "not a readable"),
        ({"version": 2}, "newer"),
    ],
)
def test_bad_npz_files_are_refused(tmp_path, change, cause):
    np.savez(tmp_path / "a.npz", **({"ijk": np.ones((1, 3), int), "voxel_size": 1, "origin": np.zeros(3)} | change))
    with pytest.raises(InputError, match=cause):
        io.read(tmp_path / "a.npz")


def test_npz_keeps_its_coordinate_system_and_takes_half_precision(tmp_path):
    halves = {
        name: np.full((3, width), 0.5, np.float16) for name, width in (("surface", 6), ("colour", 3), ("wear", 2))
    }
    np.savez(tmp_path / "a.npz", ijk=np.eye(3, dtype=int), voxel_size=1, origin=np.zeros(3), crs="LOCAL_CS[]", **halves)
    io.write(io.read(tmp_path / "a.npz"), tmp_path / "b.npz")
    back = io.read(tmp_path / "b.npz")
    assert back.crs == "LOCAL_CS[]" and back.attributes.keys() == halves.keys()
    assert all(values.dtype == np.float32 and (values == 0.5).all() for values in back.attributes.values())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
