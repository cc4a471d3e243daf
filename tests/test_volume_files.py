"""`.vdb` and `.nvdb` beside OpenVDB and Warp, which both read what voxcube writes and write what it reads."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from test_voxel_files import painted, scattered

from voxcube import InputError, io
from voxcube.geometry.materials import to_linear

# Debian's python3-openvdb serves the system's Python alone, so OpenVDB runs in a process of its own.
OPENVDB_PYTHON = os.environ.get("OPENVDB_PYTHON", sys.executable)
IMPORTS = """
import importlib.util, json, sys
vdb = importlib.import_module("openvdb" if importlib.util.find_spec("openvdb") else "pyopenvdb")
"""
LIST_VOXELS = """
print(json.dumps({
    grid.name: [(v.min, grid.transform.indexToWorld(v.min), v.value) for v in grid.citerOnValues()]
    for grid in vdb.readAll("a.vdb")[0]
}))
"""
WRITE_GRIDS = """
ball = vdb.createLevelSetSphere(1.0, (3, -2, 1), 0.05)
vdb.write("ball.vdb", ball)
ball.saveFloatAsHalf = True
vdb.write("half.vdb", ball)
fog, colour, flags = vdb.FloatGrid(), vdb.Vec3SGrid(), vdb.BoolGrid()
for grid, name, value in (fog, "density", 0.5), (colour, "color", (1, 0, 0.215861)), (flags, "flags", True):
    grid.name = name
    grid.transform = vdb.createLinearTransform([[0, 2, 0, 0], [-2, 0, 0, 0], [0, 0, 2, 0], [10, 0, 0, 1]])
    grid.fill((-4100, 0, 0), (-4071, 19, 9), value)
fog.fill((50, 0, 0), (60, 9, 9), 0.0)
fog.fill((70, 0, 0), (72, 2, 2), 7.0, False)
twin = fog.copy()
twin.name = "twin"
vdb.write("fog.vdb", [colour, twin, fog])
vdb.write("flags.vdb", flags)
fog.fill((0, 0, 0), (4095, 4095, 4095), 1.0)
vdb.write("vast.vdb", fog)
flags.transform.scale((1, 2, 3))
vdb.write("squashed.vdb", flags)
"""


def openvdb(code, folder):
    if subprocess.run([OPENVDB_PYTHON, "-c", IMPORTS], capture_output=True).returncode:
        pytest.skip("needs OpenVDB's Python module, here or in the interpreter that OPENVDB_PYTHON names")
    return subprocess.check_output([OPENVDB_PYTHON, "-c", IMPORTS + code], cwd=folder)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    openvdb(WRITE_GRIDS, folder := tmp_path_factory.mktemp("volumes"))
    return folder


def in_order(voxels):
    order = np.lexsort(voxels.ijk.T)
    return voxels.ijk[order], voxels.centres[order], to_linear(voxels.attributes["colour"][order])


def test_openvdb_finds_the_same_voxels_in_the_same_place(tmp_path):
    voxels = scattered(9000, (-4500, -4500, -10))
    io.write(voxels, tmp_path / "a.vdb")
    grids, (ijk, centres, colours) = json.loads(openvdb(LIST_VOXELS, tmp_path)), in_order(voxels)
    for name, values in (("density", 1), ("Cd", colours)):
        found = [*zip(*sorted(grids[name], key=lambda voxel: voxel[0][::-1]), strict=True)]
        assert np.array_equal(found[0], ijk)
        np.testing.assert_allclose(found[1], centres, atol=1e-7, rtol=0)
        np.testing.assert_allclose(found[2], values)


@pytest.mark.parametrize("name", ["ball.vdb", "half.vdb"])
def test_a_level_set_becomes_its_surface(theirs, name):
    mesh = io.read_mesh(theirs / name)
    assert abs(np.linalg.norm(mesh.vertices - [3, -2, 1], axis=1) - 1).max() < 0.002
    assert mesh.areas.sum() == pytest.approx(4 * np.pi, rel=0.005)


@pytest.mark.parametrize("name", ["fog.vdb", "flags.vdb"])
def test_tiles_instances_and_turned_grids(theirs, name):
    voxels = io.read(theirs / name)
    assert len(voxels) == 30 * 20 * 10
    assert [voxels.centres.min(0).tolist(), voxels.centres.max(0).tolist()] == [[-28, -8200, 0], [10, -8142, 18]]
    assert name == "flags.vdb" or set(painted(voxels).values()) == {(255, 0, 128)}


@pytest.mark.parametrize(("name", "cause"), [("vast.vdb", "the limit is"), ("squashed.vdb", "not cubes")])
def test_grids_that_cannot_be_voxels_are_refused(theirs, name, cause):
    with pytest.raises(InputError, match=cause):
        io.read(theirs / name)


@pytest.mark.skipif(not importlib.util.find_spec("warp"), reason="needs warp-lang")
class TestWarp:
    @pytest.fixture
    def warp(self):
        import warp

        return warp

    def test_it_finds_the_same_voxels_in_the_same_place(self, tmp_path, warp):
        from warp_kernels import probe

        voxels = scattered(9000, (-4500, -4500, -10))
        voxels.origin[:] = 1, -2, 3  # Warp places a grid in single precision
        io.write(voxels, tmp_path / "a.nvdb")
        density = warp.Volume.load_from_nvdb((tmp_path / "a.nvdb").read_bytes(), "cpu")
        ijk, centres, colours = in_order(voxels)
        asked = warp.array(
            np.vstack([ijk, ijk + np.int32(20_000), ijk - np.int32([1, 0, 0])]), warp.vec3i, device="cpu"
        )
        found = [warp.zeros(len(asked), kind, device="cpu") for kind in (float, warp.vec3, warp.vec3)]
        memory, used = density.array(), density.get_grid_info().size_in_bytes
        colour = warp.Volume.load_from_address(memory.ptr + used, memory.capacity - used, "cpu")
        warp.launch(probe, len(asked), [density.id, colour.id, asked], found, device="cpu")
        filled = set(map(tuple, ijk.tolist()))
        assert found[0].numpy().tolist() == [tuple(cell) in filled for cell in asked.numpy().tolist()]
        np.testing.assert_allclose(found[1].numpy()[: len(ijk)], centres, atol=1e-3)
        np.testing.assert_allclose(found[2].numpy()[: len(ijk)], colours)

    @pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
    def test_what_it_saves_is_read(self, tmp_path, warp, codec):
        voxels = scattered(300)
        io.write(voxels, tmp_path / "a.nvdb")
        warp.Volume.load_from_nvdb((tmp_path / "a.nvdb").read_bytes(), "cpu").save_to_nvdb(tmp_path / "b.nvdb", codec)
        np.testing.assert_allclose(io.read(tmp_path / "b.nvdb").centres, voxels.centres, atol=1e-7, rtol=0)
