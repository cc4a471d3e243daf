"""Voxel formats: round trips, and small files built here byte by byte from each format's description."""

import io as streams
import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

from voxcube import InputError, io
from voxcube.geometry.classes import SCENE_COLOURS
from voxcube.geometry.voxels import Voxels

COLOURED = [".npz", ".vox", ".gox", ".txt", ".vdb", ".nvdb"]
RED, BLUE = (255, 0, 0), (0, 0, 255)


def scattered(side, low=(-300, -7, 5), colours=200):
    random = np.random.default_rng(side)
    corners = [[0, 0, 0], [side - 1] * 3]
    ijk = np.vstack([corners, random.integers(side, size=(100, 3)), np.argwhere(np.ones((1, 9, 9)))]) + low
    colour = random.integers(256, size=(colours, 3))[random.integers(colours, size=len(ijk))] / np.float32(255)
    return Voxels(ijk.astype(np.int32), 0.1, np.array([665171.3, 5648340.7, -0.5]), {"colour": colour}).sorted()


def painted(voxels):
    colours = np.rint(255 * voxels.attributes["colour"]).astype(int).tolist()
    return dict(zip(map(tuple, voxels.ijk.tolist()), map(tuple, colours), strict=True))


def read_back(path, data):
    path.write_bytes(data)
    return io.read(path, "z")


@pytest.mark.parametrize("side", [255, 256, 257])
@pytest.mark.parametrize("low", [(0, 0, 0), (-300, -7, 5)])
@pytest.mark.parametrize("suffix", [*COLOURED, ".binvox"])
def test_a_round_trip_keeps_voxels_colours_and_place(tmp_path, suffix, low, side):
    voxels = scattered(side, low)
    io.write(voxels, tmp_path / f"a{suffix}")
    back = io.read(tmp_path / f"a{suffix}")
    assert back.voxel_size == pytest.approx(0.1, abs=1e-12)
    places = [each.centres[np.lexsort(each.ijk.T)] for each in (back, voxels)]
    np.testing.assert_allclose(*places, atol=1e-7, rtol=0)
    if suffix in COLOURED:
        assert painted(back) == painted(voxels)


@pytest.mark.parametrize("suffix", [*COLOURED[1:], ".binvox"])
def test_a_mesh_converts_to_the_voxels_that_npz_gets(tmp_path, run, refused, suffix):
    trimesh.creation.capsule().export(source := tmp_path / "a.glb")
    for name in ("a.npz", f"a{suffix}"):
        assert run("convert", source, tmp_path / name, "--resolution", 24)[0] == 0
    expected, found = io.read(tmp_path / "a.npz"), io.read(tmp_path / f"a{suffix}")
    assert "colour" not in found.attributes
    np.testing.assert_allclose(*(each.centres[np.lexsort(each.ijk.T)] for each in (found, expected)), atol=1e-9)
    assert json.loads(run("convert", source, tmp_path / f"b{suffix}", "--json")[1])["voxels"] > 10 * len(found)
    assert "number of faces" in refused("convert", source, tmp_path / f"c{suffix}", "--faces", 100)


@pytest.mark.parametrize("suffix", COLOURED[1:])
def test_a_scene_gets_its_classes_colours_and_its_classes_back(tmp_path, suffix):
    labels = {"semantic": np.array([1, 0, 1], np.uint8)}
    scene = Voxels(np.eye(3, dtype=np.int32), 0.1, np.zeros(3), labels, ("vehicle", "road")).sorted()
    io.write(scene, tmp_path / f"a{suffix}")
    back = io.read(tmp_path / f"a{suffix}")
    names = [back.classes[label] for label in back.attributes["semantic"]]
    assert names == ["road", "vehicle", "road"] and [*painted(back).values()] == [SCENE_COLOURS[n] for n in names]


@pytest.mark.parametrize("suffix", [".vox", ".gox", ".txt"])
def test_coordinates_outlast_the_loss_of_names(tmp_path, suffix):
    voxels, path = scattered(20, (3, 5, 7)), tmp_path / f"a{suffix}"
    io.write(voxels, path)
    back = read_back(path, path.read_bytes().replace(b"voxcube", b"renamed"))
    assert painted(back) == painted(voxels) and back.voxel_size == 1 and not back.origin.any()


def test_more_colours_than_a_palette_holds_stay_close(tmp_path):
    ijk = np.argwhere(np.ones((40, 40, 1))).astype(np.int32)
    voxels = Voxels(ijk, 1.0, np.zeros(3), {"colour": ijk / 40}).sorted()
    io.write(voxels, tmp_path / "a.vox")
    assert abs(io.read(tmp_path / "a.vox").attributes["colour"] - voxels.attributes["colour"]).max() < 0.08


def test_trimesh_reads_binvox_as_written(tmp_path):
    voxels = scattered(40)
    io.write(voxels, tmp_path / "a.binvox", "z")
    with (tmp_path / "a.binvox").open("rb") as file:
        theirs = trimesh.exchange.binvox.load_binvox(file)
    assert np.argwhere(theirs.matrix).tolist() == sorted((voxels.ijk - voxels.ijk.min(0)).tolist())


def test_binvox_with_a_loose_header(tmp_path):
    header = b"#binvox 1\r\n# made by hand\n\n translate 1 2 3 \nscale 4\ndim 2 2 2\ndata\n"
    voxels = read_back(tmp_path / "a.binvox", header + bytes([0, 1, 1, 1, 0, 6]))
    assert voxels.centres.tolist() == [[2, 5, 4]]


def ints(*values):
    return struct.pack(f"<{len(values)}i", *values)


def pairs(**values):
    words = (word.encode() if isinstance(word, str) else word for pair in values.items() for word in pair)
    return b"".join(ints(len(word)) + word for word in words)


def vox(*chunks):
    body = b"".join(kind + ints(len(content), 0) + content for kind, content in chunks)
    return b"VOX " + ints(200) + b"MAIN" + ints(0, len(body)) + body


def model(size, *voxels):
    return (b"SIZE", ints(*size)), (b"XYZI", ints(len(voxels)) + bytes(np.ravel(voxels).tolist()))


def transform(number, child, layer=0, hidden="0", **frame):
    return b"nTRN", ints(number, 1) + pairs(_hidden=hidden) + ints(child, -1, layer, 1, len(frame)) + pairs(**frame)


def group(number, *children):
    return b"nGRP", ints(number, 0, len(children), *children)


def shape(number, model):
    return b"nSHP", ints(number, 0, 1, model, 0)


def test_vox_without_a_palette_or_a_graph_is_its_first_frame(tmp_path):
    first = model((3, 3, 3), (0, 0, 0, 1), (1, 0, 0, 36), (2, 0, 0, 216), (2, 1, 0, 255))
    data = vox((b"PACK", ints(2)), *first, *model((3, 3, 3), (2, 2, 2, 1)))
    expected = {(0, 0, 0): (255, 255, 255), (1, 0, 0): RED, (2, 0, 0): (238, 0, 0), (2, 1, 0): (17, 17, 17)}
    assert painted(read_back(tmp_path / "a.vox", data)) == expected


def test_vox_with_nested_rotations_instances_and_hidden_parts(tmp_path):
    quarter_turn = str(0b0010001)  # (x, y, z) -> (-y, x, z)
    nodes = [transform(0, 1, -1), group(1, 2, 3, 6, 7), transform(2, 9, _t="10 0 0"), shape(9, 0)]
    nodes += [transform(3, 4, _t="0 -20 0", _r=quarter_turn), group(4, 5), transform(5, 9, _t="5 0 0", _r=quarter_turn)]
    nodes += [transform(6, 9, hidden="1"), transform(7, 9, layer=3), (b"LAYR", ints(3, 1) + pairs(_hidden="1"))]
    data = vox(
        (b"META", b"?"), *model((3, 2, 1), (2, 0, 0, 2)), *nodes, (b"RGBA", bytes([*RED, 255, *BLUE, 255] * 128))
    )
    # The voxel's centre lies at (1.5, -0.5, 0.5) from the pivot.
    assert painted(read_back(tmp_path / "a.vox", data)) == {(11, -1, 0): BLUE, (-2, -15, 0): BLUE}


def test_vox_graphs_that_loop_or_explode_are_refused(tmp_path):
    one = model((1, 1, 1), (0, 0, 0, 1))
    with pytest.raises(InputError, match="loop"):
        read_back(tmp_path / "a.vox", vox(*one, transform(0, 1), group(1, 0)))
    with pytest.raises(InputError, match="places models over"):
        read_back(tmp_path / "a.vox", vox(*one, *(group(n, *[n + 1] * 100) for n in range(9)), shape(9, 0)))


def gox(*layers, version=2):
    """Block 0 has a red voxel at (1, 2, 3), and one too faint to count; block 1 is all blue."""
    pixels = np.zeros((2, 16, 16, 16, 4), np.uint8)
    pixels[0, 3, 2, 1], pixels[0, 0, 0, 0], pixels[1] = (*RED, 127), (*RED, 126), (*BLUE, 255)
    chunks = []
    for kind, block in ((b"PREV", pixels[1]), (b"BL16", pixels[0]), (b"BL16", pixels[1])):
        Image.fromarray(block.reshape(64, 64, 4)).save(file := streams.BytesIO(), "PNG")
        chunks.append((kind, file.getvalue()))
    chunks += [(b"LAYR", layer) for layer in layers]
    return b"GOX " + ints(version) + b"".join(kind + ints(len(data)) + data + ints(0) for kind, data in chunks)


def layer(*blocks, **settings):
    return ints(len(blocks)) + b"".join(ints(*block, 0) for block in blocks) + pairs(**settings)


def matrix(linear, shift):
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 0, 1]]).T.astype("<f4").tobytes()


def test_gox_with_shared_blocks_and_hidden_and_cloned_layers(tmp_path):
    base = layer((0, -16, 0, 0), (0, 16, 0, 0), id=ints(1), mat=matrix(np.eye(3), [9, 9, 9]))
    clone = layer(id=ints(3), base_id=ints(1), mat=matrix([[0, -1, 0], [1, 0, 0], [0, 0, 1]], [0, 0, 10]))
    voxels = read_back(tmp_path / "a.gox", gox(base, layer((1, 0, 0, 0), id=ints(2), visible=b"\0"), clone))
    assert painted(voxels) == dict.fromkeys([(-15, 2, 3), (17, 2, 3), (-2, -15, 13), (-2, 17, 13)], RED)
    assert painted(read_back(tmp_path / "a.gox", gox(layer((0, 8, 8, 8)), version=1))) == {(1, 2, 3): RED}


def test_gox_layers_cover_or_cut_those_below_and_may_be_shapes(tmp_path):
    ball = layer(shape="sphere", mat=matrix(6 * np.eye(3), [8, 8, 8]), color=bytes([*RED, 255]), mode=ints(1))
    found = painted(read_back(tmp_path / "a.gox", gox(layer((1, 0, 0, 0)), ball, layer((0, 0, 0, 0)))))
    assert 4096 - len(found) == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.02)
    assert (found[1, 2, 3], found[0, 0, 0]) == (RED, BLUE)


def test_goxel_text_as_windows_saves_it(tmp_path):
    text = "# Goxel 0.10.7\r\n# One line per voxel\r\n# X Y Z RRGGBB\r\n-8 -9 0 FF0000\r\n\r\n1\t2 3 0000ff"
    assert painted(read_back(tmp_path / "a.txt", text.encode("utf-16"))) == {(-8, -9, 0): RED, (1, 2, 3): BLUE}
    with pytest.raises(InputError, match="2 3 0000' is not Goxel's"):
        read_back(tmp_path / "a.txt", text[:-2].encode())


def test_a_folders_notes_are_not_shapes(tmp_path, run):
    trimesh.creation.box().export(tmp_path / "box.glb")
    (tmp_path / "README.txt").write_text("Boxes.")
    (tmp_path / "buffer.bin").write_bytes(bytes(64))
    io.write(scattered(20), tmp_path / "other.vox")
    assert json.loads(run("info", tmp_path, "--json")[1])["shapes"] == 2
