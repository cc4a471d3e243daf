"""A seeded property test: a mutated file gives the correct geometry or an `InputError`, in every format."""

import json
import re
import struct

import numpy as np
import pytest
import trimesh

from voxcube import InputError, io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels

TRIAL_COUNT = 25
SPHERE = trimesh.creation.icosphere(1)
IJK = np.unique(np.random.default_rng(0).integers(0, 12, (40, 3), np.int32), axis=0)
TRIMESH_EXPORTS = {
    "a.obj": {},
    "a.off": {},
    "a.glb": {},
    "ascii.ply": {"encoding": "ascii"},
    "binary.ply": {},
    "ascii.stl": {"file_type": "stl_ascii"},
    "binary.stl": {},
}
FILE_NAMES = [*TRIMESH_EXPORTS, "a.gltf", "a.xyz", "a.npy", *(f"a{suffix}" for suffix in io.VOXEL_WRITERS)]
TEXT_FILES = {"a.obj", "a.off", "ascii.ply", "ascii.stl", "a.gltf", "a.xyz", "a.txt"}
FILES_WITHOUT_COUNTS = {"a.obj", "a.xyz", "a.txt"}  # any number of whole lines is a valid file
# Each pattern's group is a count, as text or as a 32-bit integer.
TEXT_COUNTS = {
    ".ply": [rb"element vertex (\d+)", rb"element face (\d+)", rb"\n(3) \d+ \d+ \d+\n"],
    ".off": [rb"OFF\n(\d+)", rb"OFF\n\d+ (\d+)", rb"\n(3) \d+ \d+ \d+\n"],
    ".glb": [rb'"count":(42)\b'],
    ".gltf": [rb'"count": (42)\b'],
    ".npy": [rb"'shape': \((\d+)", rb"'shape': \(\d+, (\d)"],
    ".binvox": [rb"dim (\d+)", rb"dim \d+ \d+ (\d+)"],
}
BINARY_COUNTS = {
    "binary.stl": [rb"\A.{80}(....)"],
    "a.glb": [rb"\A.{8}(....)", rb"\A.{12}(....)"],
    "a.vox": [rb"XYZI(....)", rb"XYZI.{8}(....)", rb"MAIN....(....)", rb"nGRP.{16}(....)"],
    "a.gox": [rb"BL16(....)", rb"LAYR(....)", rb"LAYR....(....)"],
    "a.vdb": [rb"\A.{61}(....)"],
    "a.nvdb": [rb"\A.{12}(....)", rb"\A.{16}(....)", rb"NanoVDB0.{696}(....)"],
    "a.npz": [rb"PK\x01\x02.{20}(....)"],
}


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    """The contents of a file in each format, written by another library where one exists."""
    directory = tmp_path_factory.mktemp("valid")
    for name, options in TRIMESH_EXPORTS.items():
        SPHERE.export(directory / name, **options)
    gltf_files = trimesh.exchange.gltf.export_gltf(SPHERE.scene(), embed_buffers=True)
    (directory / "a.gltf").write_text(json.dumps(json.loads(gltf_files["model.gltf"]), indent=1))
    np.savetxt(directory / "a.xyz", SPHERE.vertices, "%.7f")
    np.save(directory / "a.npy", SPHERE.vertices)
    for suffix in io.VOXEL_WRITERS:
        io.write(Voxels(IJK, 1.0, np.zeros(3), {"colour": IJK / 12}).sorted(), directory / f"a{suffix}", "z")
    return {name: (directory / name).read_bytes() for name in FILE_NAMES}


def truncate_file(name, data, rng):
    size = int(rng.integers(len(data)))
    if name in FILES_WITHOUT_COUNTS or name.endswith(("ascii.ply", ".off")):
        # No format can detect a cut within the last number.
        size = max(data.rfind(b" ", 0, size), data.rfind(b"\n", 0, size)) + 1
    return data[:size]


def change_count(name, data, rng):
    text_patterns = TEXT_COUNTS.get(name[name.index(".") :], [])
    patterns = [*text_patterns, *BINARY_COUNTS.get(name, [])]
    matches = [match for pattern in patterns if (match := re.search(pattern, data, re.DOTALL))]
    if not matches:
        return data
    match, change = matches[rng.integers(len(matches))], int(rng.choice([-3, -2, -1, 1, 2, 3, 10**6]))
    if match.re.pattern in text_patterns:
        count = b"%d" % max(int(match[1]) + change, 0)
    else:
        count = struct.pack("<I", (int.from_bytes(match[1], "little") + change) % 2**32)
    return data[: match.start(1)] + count + data[match.end(1) :]


def change_line_endings(name, data, rng):
    """Change some line ends of the text, or every LF of a binary file as a transfer in text mode does."""
    if name not in TEXT_FILES and rng.random() < 0.3:
        return data.replace(b"\n", b"\r\n")
    header = re.match(rb".*?(end_header|\ndata)\n", data, re.DOTALL)
    text_size = len(data) if name in TEXT_FILES else header.end() if header else 0
    line_ends = [[b"\r\n"], [b"\r"], [b"\n", b"\r\n"], [b"\n", b"\r\n", b" \n", b"\n\n"]][rng.integers(4)]
    return re.sub(b"\n", lambda _: line_ends[rng.integers(len(line_ends))], data[:text_size]) + data[text_size:]


def add_values(name, data, rng):
    """Append values to some lines of the text, or bytes to a binary file."""
    if name not in TEXT_FILES:
        return data + rng.bytes(rng.integers(1, 60))
    probability, values = rng.choice([0.02, 0.5, 1]), b" 1" * rng.integers(1, 5)
    # A further index in an OBJ face would give a valid polygon.
    return re.sub(rb"(?m)^(?!f ).*\d$", lambda line: line[0] + (values if rng.random() < probability else b""), data)


def get_elements(shape):
    """Return one row per triangle, point or voxel."""
    if isinstance(shape, Mesh):
        return shape.vertices[shape.faces].reshape(-1, 9)
    return shape.centres[np.lexsort(shape.ijk.T[::-1])] if isinstance(shape, Voxels) else shape.positions


def get_expected_elements(name):
    if name[1:] in io.VOXEL_WRITERS:
        return IJK + 0.5
    return SPHERE.vertices if name in ("a.xyz", "a.npy") else SPHERE.triangles.reshape(-1, 9)


@pytest.mark.parametrize("mutate", [truncate_file, change_count, change_line_endings, add_values])
@pytest.mark.parametrize("name", FILE_NAMES)
def test_mutated_file_gives_the_correct_geometry_or_an_error(valid_files, tmp_path, name, mutate):
    rng, path, expected = np.random.default_rng(0), tmp_path / name, get_expected_elements(name)
    for data in dict.fromkeys([valid_files[name], *(mutate(name, valid_files[name], rng) for _ in range(TRIAL_COUNT))]):
        path.write_bytes(data)
        try:
            shape = io.read(path, "z")
        except InputError as error:
            assert name in str(error) and data != valid_files[name]
            continue
        elements = get_elements(shape)
        if mutate is truncate_file and name in FILES_WITHOUT_COUNTS:
            candidates = expected if elements.shape[1] == expected.shape[1] else SPHERE.vertices
            assert abs(elements[:, None] - candidates).max(2).min(1).max() < 1e-6
        else:
            np.testing.assert_allclose(elements, expected, atol=1e-6)
            assert not isinstance(shape, Voxels) or name == "a.binvox" or "colour" in shape.attributes
