import os
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import trimesh

from voxcube.cli import main
from voxcube.geometry.mesh import Mesh

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")  # read when the kernels are imported
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)  # the workers already fill the cores


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def as_mesh():
    """trimesh's mesh as voxcube's."""
    return lambda mesh: Mesh(np.asarray(mesh.vertices), np.asarray(mesh.faces)).compacted()


@pytest.fixture
def run(capsys):
    """Runs the command line, and gives (status, standard output, standard error)."""

    def command(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return command


@pytest.fixture
def refused(run):
    """Runs a command that must exit 2 with one line, and gives that line."""

    def command(*arguments):
        status, out, error = run(*arguments)
        assert (status, out, error.count("\n")) == (2, "", 1), error
        return error

    return command


@pytest.fixture
def files_of_at_most():
    """Within it, a write past so many bytes fails as it does on a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture(scope="session")
def mesh_folder(tmp_path_factory):
    """Balls and flat slabs, four of each, in a subfolder a category."""
    folder = tmp_path_factory.mktemp("meshes")
    for index in range(4):
        shapes = {
            "ball": trimesh.creation.icosphere(2).apply_scale([1, 1 - index / 20, 1]),
            "slab": trimesh.creation.box([1, 0.2, 1 - index / 10]),
        }
        for category, mesh in shapes.items():
            (folder / category).mkdir(exist_ok=True)
            mesh.export(folder / category / f"{index}.glb")
    return folder


@pytest.fixture(scope="session")
def barely_trained(mesh_folder, tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    assert main(["train", str(mesh_folder), "-o", str(model), "--preset", "tiny", "--steps", "2"]) == 0
    return model


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    from encoders import saved_clip

    return saved_clip(tmp_path_factory.mktemp("clip"))
