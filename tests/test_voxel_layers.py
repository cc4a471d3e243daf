"""Goxel's layer modes and NanoVDB's value types, with constants from those programs' headers."""

import struct

import numpy as np
import pytest
from test_voxel_files import BLUE, RED, gox, ints, layer, matrix, painted, read_back

from voxcube import InputError

INSIDE, BELOW_ONLY, LAYER_ONLY = (15, 0, 0), (0, 0, 0), (16, 0, 0)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (0, [RED, BLUE, RED]),
        (1, [None, BLUE, None]),
        (3, [RED, BLUE, None]),
        (5, [BLUE, None, None]),
        (6, [RED, None, None]),
        (8, [RED, None, RED]),
    ],
)
def test_goxel_layer_modes(tmp_path, mode, expected):
    cube = layer(shape="cube", mat=matrix(np.eye(3), [16, 1, 1]), color=bytes([*RED, 255]), mode=ints(mode))
    colours = painted(read_back(tmp_path / "a.gox", gox(layer((1, 0, 0, 0)), cube)))
    assert [colours.get(ijk) for ijk in (INSIDE, BELOW_ONLY, LAYER_ONLY)] == expected


def test_unknown_goxel_layer_mode_is_rejected(tmp_path):
    with pytest.raises(InputError, match="unknown mode 9"):
        read_back(tmp_path / "a.gox", gox(layer((1, 0, 0, 0), mode=ints(9))))


def build_leaf_grid(grid_type, values):
    """Return a grid with one active leaf. The offsets are those of PNanoVDB.h for 1-byte and 2-byte values."""
    tree_offset, root_offset, leaf_offset = 672, 64, 128
    header = bytearray(tree_offset + leaf_offset)
    leaf = bytes(16) + b"\xff" * 64 + bytes(16) + values.tobytes()
    struct.pack_into("<8s8xI12xQ", header, 0, b"NanoVDB1", 32 << 21, len(header) + len(leaf))
    struct.pack_into("<9d", header, 384, *np.eye(3).ravel())
    struct.pack_into("<I", header, 636, grid_type)
    struct.pack_into("<4qI", header, tree_offset, leaf_offset, 0, 0, root_offset, 1)
    return bytes(header) + leaf


def test_nanovdb_half_level_set(tmp_path):
    distances = np.indices((8, 8, 8))[2] - 3.25
    voxels = read_back(tmp_path / "a.nvdb", build_leaf_grid(9, distances.astype("<f2")))
    heights = voxels.origin[2] + voxels.ijk[:, 2] + voxels.attributes["surface"][:, 2]
    np.testing.assert_allclose(heights, [3.25] * 49)


def test_nanovdb_uint8_grid(tmp_path):
    densities = np.zeros((8, 8, 8), np.uint8)
    densities[1, 2, 3] = 200
    assert read_back(tmp_path / "a.nvdb", build_leaf_grid(26, densities)).ijk.tolist() == [[1, 2, 3]]
