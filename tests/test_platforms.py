"""Training under SLURM, on MPS and on Windows, each simulated through what it exposes to a process."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from voxcube.training import monitor, ranks, train

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the simulations use POSIX signals and a shell")
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_NODELIST": "127.0.0.1", "SLURM_NNODES": "1"}
ORPHAN_SCRIPT = """
import os, time
from voxcube.data.feeding import Feeder

def get_worker_id(_):
    parent_id = os.getppid()
    os.getppid = lambda: parent_id  # as on Windows
    return os.getpid()

feeder = Feeder(get_worker_id, 1)
print(*feeder([0]), flush=True)
time.sleep(100)
"""


def create_step_variables(rank):
    step = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_NODEID": "0"}
    task = {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}
    return ALLOCATION | step | task


def wait_until(condition, timeout=10):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.fixture
def set_variables(monkeypatch):
    """Set SLURM's variables, and fail instead of waiting for other ranks."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(ranks.distributed, "init_process_group", lambda *_, **__: pytest.fail("waited for ranks"))
    return os.environ.update


def test_a_batch_script_without_srun_is_rejected(mesh_folder, tmp_path, set_variables, refused):
    set_variables(ALLOCATION | {"SLURM_NTASKS_PER_NODE": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"})
    assert "not started by srun" in refused("train", mesh_folder, "-o", tmp_path)


@pytest.mark.parametrize("variables", [{}, {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}])
def test_a_single_process_in_a_larger_allocation_is_one_rank(set_variables, variables):
    set_variables(ALLOCATION | {"SLURM_NTASKS_PER_NODE": "2"} | variables)
    with ranks.joined(torch.device("cpu")) as context:
        assert context.count == 1


def test_srun_under_salloc_starts_one_run_with_two_ranks(mesh_folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    variables = {"SLURM_JOB_NAME": "interactive", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    variables["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    command = [sys.executable, "-m", "voxcube", "train", mesh_folder, "-o", tmp_path, "--preset", "tiny"]
    command += ["--steps", "1", "--level", "16", "--network", "vae", "--device", "cpu"]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    tasks = [
        subprocess.Popen(command, env=os.environ | variables | create_step_variables(n), **options) for n in (0, 1)
    ]
    try:
        errors = [task.communicate(timeout=240)[1] for task in tasks]
    finally:
        for task in tasks:
            task.kill()
    assert [task.returncode for task in tasks] == [0, 0], errors
    assert "on 2 ranks of cpu" in errors[0]


@pytest.mark.parametrize(("visible_gpu_count", "expected"), [(1, 0), (2, 1)])
def test_a_task_selects_among_its_visible_gpus(set_variables, monkeypatch, visible_gpu_count, expected):
    set_variables(create_step_variables(1) | {"SLURM_NTASKS_PER_NODE": "2"})
    selected = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible_gpu_count)
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    monkeypatch.setattr(ranks, "choose_device", torch.device)
    with pytest.raises(pytest.fail.Exception, match="waited"), ranks.joined(torch.device("cuda")):
        pass
    assert selected == [torch.device("cuda", expected)]


def test_the_documented_job_saves_and_requeues_at_its_time_limit(tmp_path):
    guide = (Path(__file__).parents[1] / "docs" / "cluster.md").read_text("utf-8")
    script = re.search(r"#!/bin/bash.*?(?=```)", guide, re.DOTALL)[0]
    commands = {
        "srun": "trap 'sleep 0.2; echo saved >> log; exit 143' TERM; echo $$ > step; sleep 9 & wait",
        "scancel": 'kill -"${1#--signal=}" "$(cat step)"',
        "scontrol": 'echo "$@" >> log',
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | ALLOCATION | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    signal_name = re.search(r"--signal=B:(\w+)@", script)[1]
    with subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment) as job:
        assert wait_until((tmp_path / "step").exists)
        job.send_signal(signal.Signals[f"SIG{signal_name}"])
    assert (tmp_path / "log").read_text() == "saved\nrequeue 7\n"


def test_training_creates_no_float64_tensor(mesh_folder, tmp_path, monkeypatch):
    """MPS has no float64. Scalars of the sampler's schedule stay on the CPU."""
    operators = set()

    class Float64Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.dtype == torch.float64 and result.ndim:
                operators.add(str(operator))
            return result

    monkeypatch.setattr(monitor.Monitor, "validate", lambda self: None)
    monkeypatch.setenv("VOXCUBE_BACKEND", "reference")
    with Float64Recorder():
        train(mesh_folder, tmp_path, preset="tiny", steps=1, settings=["levels.0.refiner={}"], device="cpu")
    assert not operators


def test_a_worker_exits_with_its_parent_even_if_its_parent_id_is_constant():
    with subprocess.Popen([sys.executable, "-c", ORPHAN_SCRIPT], stdout=subprocess.PIPE) as parent:
        worker_id = int(parent.stdout.readline())
        parent.kill()
        os.set_blocking(parent.stdout.fileno(), False)
        has_exited = wait_until(lambda: parent.stdout.read() == b"")  # the worker inherits the pipe
        if not has_exited:
            os.kill(worker_id, signal.SIGKILL)
    assert has_exited
