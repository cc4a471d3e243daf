"""A network's training state: weights, their average, the optimiser and the budget spent."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from voxcube.errors import InputError
from voxcube.models.folder import read_tensors, write_tensors
from voxcube.training.task import Task


@dataclass
class Spent:
    steps: int = 0
    seconds: float = 0.0
    finished_minutes: float = 0.0  # the largest budget in minutes whose share this network has used up
    vae: str = ""  # for a denoiser or a refiner, the fingerprint of the VAE whose latents it last saw


def checkpoint_path(folder: Path, task: Task) -> Path:
    return folder / "training" / f"{task.name}.safetensors"


def save_checkpoint(folder: Path, task: Task, optimiser: torch.optim.Optimizer | None, spent: Spent) -> None:
    tensors = dict(task.state_dict())
    for number, state in optimiser.state_dict()["state"].items() if optimiser else ():
        tensors |= {f"optimiser.{number}.{key}": value for key, value in state.items()}
    write_tensors(checkpoint_path(folder, task), tensors, {"spent": json.dumps(asdict(spent))})


def start_checkpoints(folder: Path, tasks: Sequence[Task], inherited: bool) -> None:
    """`inherited` weights are a network's first checkpoint, so that a run needs them only once."""
    for task in (task for task in tasks if not checkpoint_path(folder, task).exists()):
        if inherited:
            save_checkpoint(folder, task, None, Spent())
        elif task.settings.frozen:
            raise InputError(f"{task.name}: is frozen, so it needs weights; name a model with --from")


def restore_checkpoint(folder: Path, task: Task) -> Spent:
    """Load the task's state, if it has one."""
    path = checkpoint_path(folder, task)
    if not path.exists():
        return Spent()
    tensors, metadata = read_tensors(path)
    states: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for name in [name for name in tensors if name.startswith("optimiser.")]:
        _, number, key = name.split(".")
        states[int(number)][key] = tensors.pop(name).clone()  # Windows cannot replace a file that is still mapped
    try:
        task.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"{path}: was trained with other network sizes; choose another folder for these") from None
    task.restored_optimiser = dict(states)
    return Spent(**json.loads(metadata["spent"]))
