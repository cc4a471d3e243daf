"""The ranks of a SLURM job step."""

import os
import re
import signal

from lightning.pytorch.plugins.environments import SLURMEnvironment

from voxcube.errors import InputError

MIN_PORT, PORT_COUNT = 15_000, 10_000
PORTS_PER_JOB = 100


class SlurmStepEnvironment(SLURMEnvironment):
    """Reads the variables of the step that `srun` started. Its base class reads those of the whole allocation."""

    def __init__(self) -> None:  # the base class rejects `--ntasks` without `--ntasks-per-node`
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1

    @property
    def main_address(self) -> str:
        return os.environ.get("MASTER_ADDR") or self.resolve_root_node_address(os.environ["SLURM_STEP_NODELIST"])

    @property
    def main_port(self) -> int:
        """Concurrent steps of one job get different ports."""
        offset = int(os.environ["SLURM_JOB_ID"]) * PORTS_PER_JOB + int(os.environ["SLURM_STEP_ID"])
        return int(os.environ.get("MASTER_PORT", MIN_PORT + offset % PORT_COUNT))

    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    def count_local_ranks(self) -> int:
        """The variable has the form `4(x2),3` for nodes with 4, 4 and 3 tasks."""
        groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
        return [int(task_count) for task_count, repeats in groups for _ in range(int(repeats or 1))][self.node_rank()]

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """Nodes may have different numbers of tasks, and a step may use part of the allocation."""


def detect_slurm_step() -> SlurmStepEnvironment | None:
    """Return the environment if `srun` started this process as one of several tasks."""
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        # Only the shell of `srun --pty` has a terminal, and the other tasks of its step do not run this command.
        is_distributed = int(os.environ["SLURM_STEP_NUM_TASKS"]) > 1 and not os.isatty(0)
        return SlurmStepEnvironment() if is_distributed else None
    is_batch_script = "SLURM_PROCID" in os.environ and not os.isatty(0)  # as opposed to the shell of `salloc`
    task_count = int(os.environ.get("SLURM_NTASKS", 1))
    if is_batch_script and task_count > 1:
        raise InputError(
            f"SLURM allocated {task_count} tasks, but this process was not started by srun; "
            "use `srun voxcube train`, or `srun --ntasks=1 voxcube train` for a single process"
        )
    return None
