"""The kernels on processors other than this one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from voxcube.kernels.simd import LANES
from voxcube.sparse import Grid, SparseTensor, conv3d

HERE = Path(__file__).parent
SMALLEST_SHARED_MEMORY = 99 * 1024  # that a block may use, among GPUs since Ampere


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_triton_kernels_compile(architecture):
    pytest.importorskip("triton")
    rows = [
        line.split() for line in python(HERE / "compile_triton.py", architecture, TRITON_INTERPRET="0").splitlines()
    ]
    kernels = {"window", "coordinates", "convolve", "weight_gradient", "modulate", "modulate_backward", "moments"}
    assert {row[0].removesuffix("_kernel") for row in rows} == kernels
    for name, dtype, size, shared, tensor_cores in rows:
        assert int(size) > 0 and int(shared) <= SMALLEST_SHARED_MEMORY
        if name.startswith(("convolve", "weight")) and dtype != "torch.float32":
            assert tensor_cores == "True"


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="narrows an x86 processor")
@pytest.mark.parametrize(("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "+sse2", 4)])
def test_narrower_vectors(name, features, lanes):
    """AVX2, and four lanes with no masked loads, as NEON has."""
    if lanes >= LANES:
        pytest.skip("this processor is no wider")
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "OMP_NUM_THREADS": "1"}
    assert python("-c", "from voxcube.kernels.simd import LANES; print(LANES)", **target) == f"{lanes}\n"
    chosen = "cpu and (channel_count or many_tiles or half_precision or rms_norm)"
    python("-m", "pytest", HERE / "test_conv.py", HERE / "test_operators.py", "-k", chosen, **target)


class Convolved(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        grid = Grid.full(20)
        return conv3d(SparseTensor(grid, torch.ones(len(grid), 16)), torch.ones(16, 16, 3, 3, 3)).features.max()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_data_loader_can_use_the_kernels_after_its_parent():
    loader = torch.utils.data.DataLoader(Convolved(), num_workers=1, multiprocessing_context="fork", timeout=120)
    assert Convolved()[0] == next(iter(loader)) == 27 * 16


def test_results_do_not_depend_on_the_number_of_threads(two_threads):
    grid, threads = Grid.full(16), torch.get_num_threads()
    x, weight = SparseTensor(grid, torch.randn(len(grid), 16)), torch.randn(16, 16, 3, 3, 3)
    together = conv3d(x, weight).features
    assert torch.get_num_threads() == threads
    torch.set_num_threads(1)
    try:
        assert torch.equal(conv3d(x, weight).features, together)
    finally:
        torch.set_num_threads(threads)
