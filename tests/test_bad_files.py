"""Files that are cut, misnamed, damaged or absurd, and writes that fail."""

import errno
import io as streams
import itertools
import json
import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import trimesh
from test_io import square_gltf
from test_mesh_files import textured
from test_voxel_files import gox, ints, layer, matrix, model, vox

from voxcube import InputError, io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels

BALL = trimesh.creation.icosphere(0)
MESHES = [".glb", ".obj", ".ply", ".stl"]
SUFFIXES = [*MESHES, ".gltf", ".off", ".xyz", ".npy", *io.VOXEL_WRITERS]
ENDS_UNMARKED = (".obj", ".xyz", ".txt")  # cut between two lines, these are whole files


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The bytes of a small file in each format."""
    folder, ijk = tmp_path_factory.mktemp("samples"), np.argwhere(np.eye(3)[..., None] + [0, 1]).astype(np.int32)
    for suffix in MESHES:
        io.write(textured(Mesh(BALL.vertices, BALL.faces)), folder / f"a{suffix}")
    for suffix in io.VOXEL_WRITERS:
        io.write(Voxels(ijk, 0.5, np.ones(3), {"colour": ijk / 2}).sorted(), folder / f"a{suffix}")
    BALL.export(folder / "a.off")
    np.savetxt(folder / "a.xyz", BALL.vertices)
    np.save(folder / "a.npy", BALL.vertices)
    (folder / "a.gltf").write_text(json.dumps(square_gltf()))
    return {suffix: (folder / f"a{suffix}").read_bytes() for suffix in SUFFIXES}


@pytest.fixture
def refusal(tmp_path, refused):
    """What `convert` says of a file, of which it must make nothing."""

    def convert(suffix, data, *options):
        (source := tmp_path / f"bad{suffix}").write_bytes(data if isinstance(data, bytes) else data.encode())
        line = refused("convert", source, tmp_path / "out.glb", *options)
        source.unlink()
        assert source.name in line and not any(tmp_path.iterdir())
        return line

    return convert


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_empty_cut_and_misnamed_files_are_refused(samples, refusal, suffix):
    assert "empty" in refusal(suffix, b"")
    assert "git lfs pull" in refusal(suffix, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    assert "web page" in refusal(suffix, "<!DOCTYPE html>\n<html></html>")
    whole = samples[suffix]
    for size in (5, 30) if suffix in ENDS_UNMARKED else (5, len(whole) // 3, len(whole) // 2, len(whole) * 9 // 10):
        refusal(suffix, whole[:size])
    alike = {".glb": ".gltf", ".gltf": ".glb", ".xyz": ".txt"}.get(suffix)
    for other in samples.keys() - {suffix, alike}:
        refusal(suffix, samples[other])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_gives_a_shape_or_a_message(samples, tmp_path, suffix):
    path, random, refusals = tmp_path / f"a{suffix}", np.random.default_rng(0), 0
    whole = np.frombuffer(samples[suffix], np.uint8)
    telling = np.flatnonzero(np.convolve(whole > 0, np.ones(9), "same"))  # a tree's file is mostly zeros
    for trial in range(80):
        damaged = whole.copy()
        damaged[random.choice(telling, 3)] = (
            random.integers(256, size=3) if trial % 2 else random.choice(whole[telling], 3)
        )
        path.write_bytes(damaged[: random.integers(len(whole)) if trial % 4 == 0 else None].tobytes())
        try:
            assert np.isfinite(io.read(path).extents).all()
        except InputError as error:
            refusals += 1
            assert path.name in str(error)
    assert refusals >= 10


def npy_header(shape, kind="<i4"):
    np.lib.format.write_array_header_1_0(
        file := streams.BytesIO(), {"descr": kind, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def zipped(data, declared=None):
    with zipfile.ZipFile(file := streams.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ijk.npy", data)
        archive.filelist[0].file_size = declared or len(data)
    return file.getvalue()


def gltf_declaring(count, instances=False):
    document = square_gltf()
    document["accessors"].append({"type": "VEC3", "componentType": 5126, "count": count})
    if instances:
        document["nodes"][2]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}}
    else:
        document["meshes"][0]["primitives"][0]["attributes"]["POSITION"] = 1
    return json.dumps(document)


ABSURD = [
    (".obj", "v 0 0 0\nv 1 nan 0\nv 0 1 0\nf 1 2 3\n", "NaN"),
    (".obj", "v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n", "no area"),
    (".obj", "v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3\n", "no area"),
    (".obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 99999999999999999999\n", "corner"),
    (".obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1 2", "cut short"),
    (".off", "OFF\n2000000000 2000000000 0\n0 0 0\n", "cut short"),
    (".stl", bytes(80) + struct.pack("<I", 4_000_000_000) + bytes(50), "4,000,000,000 faces"),
    (".gltf", gltf_declaring(190_000_000), "does not store"),
    (".gltf", gltf_declaring(5_000_000, instances=True), "places parts"),
    (".npy", npy_header((10**12, 3)), "cut short"),
    (".npy", npy_header((1,), "|O") + b"\x80\x04N.", "pickled"),
    (".npz", zipped(npy_header((10**12, 3))), "cut short"),
    (".npz", zipped(npy_header((1,), "|O") + b"\x80\x04N."), "pickled"),
    (".npz", zipped(npy_header((10**9, 3), "|u1"), 4_000_000_000), "unpacks to"),
    (".binvox", b"#binvox 1\ndim 100000 100000 100000\ndata\n\1\xff", "the limit"),
    (".binvox", b"#binvox 1\ndim 510 510 510\ndata\n" + b"\1\xff" * (510**3 // 255), "the limit"),
    (".binvox", b"#binvox 1\ndim 1 1 1\nscale nan\ndata\n\1\1", "voxel size"),
    (".vox", vox(model((1, 1, 1))[0], (b"XYZI", ints(2**31 - 1))), "cut short"),
    (".gox", gox(layer(*[(1, 0, 0, 0)] * 30_000)), "the limit"),
    (".gox", gox(layer(shape="cube", mat=matrix(1e6 * np.eye(3), np.zeros(3)))), "the limit"),
    (".txt", "0 0 2000000000 ffffff\n", "within"),
]


@pytest.mark.parametrize(("suffix", "data", "cause"), ABSURD, ids=[f"{suffix} {cause}" for suffix, _, cause in ABSURD])
def test_absurd_files_get_their_cause(refusal, suffix, data, cause):
    assert cause in refusal(suffix, data)


@pytest.mark.parametrize("option", [("--resolution", 10**6), ("--resolution", 10**400), ("--voxel-size", 1e-300)])
def test_a_lattice_past_the_limit_is_refused(samples, refusal, option):
    for suffix in (".glb", ".npz", ".xyz"):
        assert "the limit" in refusal(suffix, samples[suffix], *option)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a cap on memory")
def test_voxels_that_do_not_fit_in_memory_get_one_line(samples, tmp_path):
    (tmp_path / "a.stl").write_bytes(samples[".stl"])
    capped = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))\n"
    capped += "from voxcube.cli import main; raise SystemExit(main())"
    command = [sys.executable, "-c", capped, "convert", tmp_path / "a.stl", tmp_path / "a.npz", "--resolution", "4000"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "memory" in done.stderr, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.stl"]


@pytest.mark.parametrize(
    ("suffix", "failure"),
    [*itertools.product([".obj", ".vdb"], [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_files_whole(samples, tmp_path, run, monkeypatch, suffix, failure):
    (tmp_path / "in.glb").write_bytes(samples[".glb"])
    for name in (f"out{suffix}", "out.mtl"):
        (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    status, _, error = run(
        "convert", tmp_path / "in.glb", tmp_path / f"out{suffix}", *["--resolution", 8] * (suffix != ".obj")
    )
    assert status == 130 if isinstance(failure, KeyboardInterrupt) else status == 2 and "No space left" in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
