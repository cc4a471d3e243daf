"""The processes of one run. `torchrun` or SLURM starts several; without them there is one."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning.pytorch.plugins import environments
from lightning.pytorch.strategies import DDPStrategy
from torch import distributed

from voxcube.errors import InputError
from voxcube.models.devices import choose_device
from voxcube.training.slurm import SlurmStepEnvironment, detect_slurm_step

log = logging.getLogger(__name__)
PATIENCE = timedelta(days=7)  # the leader may be preparing a large folder. A rank that dies is noticed at once
Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1
    per_machine: int = 1
    environment: environments.ClusterEnvironment = field(default_factory=environments.LightningEnvironment)
    hosts: Any = None  # a group that talks between CPUs, so that no GPU is waited for

    @property
    def leads(self) -> bool:
        """The leader alone writes, logs and reads the clock."""
        return self.rank == 0

    def gathered(self, value: Value) -> list[Value]:
        """Each rank's, the leader's first."""
        values = [value] * self.count
        if self.hosts:
            distributed.all_gather_object(values, value, self.hosts)
        return values

    def led(self, work: Callable[[], Value]) -> Value:
        """The leader does it, and all get its result or its refusal."""
        outcome: list[Any] = [None]
        try:
            outcome[0] = work() if self.leads else None
        except (InputError, OSError) as error:
            outcome[0] = error
        if self.hosts:
            distributed.broadcast_object_list(outcome, 0, self.hosts)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def for_trainer(self) -> dict[str, Any]:
        """Arguments of `lightning.Trainer`."""
        if not self.hosts:
            indices = 1 if self.device.index is None else [self.device.index]
            return {"accelerator": self.device.type, "plugins": [self.environment], "devices": indices}
        # A VAE's encoder rests while its decoder hardens, and a rank may have no example.
        devices = [self.device] * self.per_machine  # Lightning indexes it by local rank, and SLURM may expose one GPU
        strategy = DDPStrategy(parallel_devices=devices, find_unused_parameters=True, broadcast_buffers=False)
        return {"plugins": [self.environment], "strategy": strategy}


def _launcher() -> tuple[environments.ClusterEnvironment, int] | None:
    """With the ranks that it starts on each machine."""
    if environments.TorchElasticEnvironment.detect():
        return environments.TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"])
    step = detect_slurm_step()
    return (step, step.count_local_ranks()) if step else None


def select_gpu(environment: environments.ClusterEnvironment) -> torch.device:
    """With `--gpus-per-task`, a SLURM task sees only its own GPUs, and their indices start at 0."""
    index = environment.local_rank()
    if isinstance(environment, SlurmStepEnvironment):
        index %= torch.cuda.device_count()
    return choose_device(f"cuda:{index}")


def _validate_gpus(ranks: Ranks) -> None:
    gpu_count = len(set(ranks.gathered(str(torch.cuda.get_device_properties(ranks.device).uuid))))
    if gpu_count < ranks.count:
        raise InputError(f"{ranks.count} ranks share {gpu_count} GPUs; allocate one GPU for each rank")


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    """Waits for the other ranks, if there are any. Each takes the GPU of its own number on its machine."""
    if not (launcher := _launcher()):
        yield Ranks(device)
        return
    environment, per_machine = launcher
    rank, count = environment.global_rank(), environment.world_size()
    if device.type == "cuda":
        device = select_gpu(environment)
        torch.cuda.set_device(device)
    os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
    if not rank:
        log.info("Waiting for %d ranks at %s:%d", count, environment.main_address, environment.main_port)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", rank=rank, world_size=count)
    if rank:
        logging.getLogger("voxcube").setLevel(logging.ERROR)
    try:
        ranks = Ranks(device, rank, count, per_machine, environment, distributed.new_group(None, PATIENCE, "gloo"))
        if device.type == "cuda":
            _validate_gpus(ranks)
        yield ranks
    finally:
        distributed.destroy_process_group()
