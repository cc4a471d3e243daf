"""Which networks of a folder a job may train. Jobs run side by side so long as they train different ones."""

from collections.abc import Sequence
from pathlib import Path

from filelock import BaseFileLock

from voxcube.errors import InputError
from voxcube.io.files import remove_partials
from voxcube.io.locks import is_won, lock_in
from voxcube.models.folder import network_path
from voxcube.training.checkpoint import checkpoint_path
from voxcube.training.planning import NEED_THE_VAE
from voxcube.training.task import Task


class Claims:
    """Made during the job's turn at the folder, and held until it ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._locks: dict[str, BaseFileLock] = {}

    def _take(self, name: str) -> None:
        if not is_won(self._locks.setdefault(name, lock_in(self.folder / "training", name))):
            raise InputError(f"{self.folder}: another job is training {name} or its VAE; wait for it, or stop it")

    def take(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._take(task.name)
            finished, checkpoint = network_path(self.folder, task.index, task.kind), checkpoint_path(self.folder, task)
            if finished.exists() and not checkpoint.exists():
                raise InputError(f"{checkpoint}: is missing, so the model cannot train on; use --from and a new folder")
            remove_partials(checkpoint.parent, checkpoint.name)
            remove_partials(self.folder / "pictures", f"{task.name}-*")

    def settle(self, tasks: Sequence[Task], owed: Sequence[float]) -> None:
        """A finished VAE is only read, so other jobs may use it. One that trains keeps out all that learn from it."""
        for task, left in zip(tasks, owed, strict=True):
            if task.kind == "vae" and not left:
                self._locks.pop(task.name).release()
            elif task.kind == "vae":
                for kind in NEED_THE_VAE:
                    self._take(f"{kind}-{task.level.resolution}")

    def close(self) -> None:
        for lock in self._locks.values():
            lock.release(force=True)
