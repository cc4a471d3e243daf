"""Watching one network train: it logs, validates, draws and checkpoints, and stops when the budget is spent."""

import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch

from voxcube.errors import InputError
from voxcube.geometry.picture import contact_sheet, draw
from voxcube.geometry.surface import extract_mesh
from voxcube.io.files import replacing
from voxcube.models.devices import fast_precision
from voxcube.training.logbook import Logbook
from voxcube.training.task import Task

STEPS_A_LOG = 25
SECONDS_A_CHECKPOINT = 45
SECONDS_A_VALIDATION = 60  # or longer, so that validating takes no more than the share below
VALIDATION_SHARE = 0.015


class Monitor(lightning.Callback):
    """Its times are the network's seconds over all runs, by the leader's clock, so that the ranks act together."""

    def __init__(self, task: Task, folder: Path, checkpoint: Callable[[], None], show: Callable[[str], None]) -> None:
        self.task, self.folder, self.checkpoint, self.show = task, folder, checkpoint, show
        self.figures: dict[str, float] = {}
        self.stopped_by = self._signal = 0  # the signal that any rank has had, and this one
        self._terms: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._logbook = Logbook(folder / "logs", task.name)
        self._origin = time.monotonic() - task.budget.seconds_done
        self._next_checkpoint = task.budget.seconds_done + SECONDS_A_CHECKPOINT
        self._next_validation = task.budget.seconds_done + SECONDS_A_VALIDATION

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def _note_signal(self, number: int, _: Any) -> None:
        self._signal = number
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)  # a second Ctrl-C does not wait

    def on_train_start(self, *_: Any) -> None:
        """Ctrl-C and preemption wait for the step's end. Lightning puts the earlier handlers back."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._note_signal)

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, outputs: Any, number: int, *_: Any) -> None:
        task, ranks = self.task, self.task.ranks
        for name, value in outputs.items():  # Lightning has divided the loss among the micro-batches
            self._terms[name].append(value.detach() * (task.micro_batches if name == "loss" else 1))
        if (number + 1) % task.micro_batches:
            return
        task.after_step()
        clocks, signals = zip(*ranks.gathered((self.seconds, self._signal)), strict=True)
        now = task.budget.seconds_done = clocks[0]
        self.stopped_by, over = max(signals), task.budget.progress >= 1
        trainer.should_stop = over or bool(self.stopped_by)
        # The last step is saved only once the network is finished off, or a rerun would take it for finished.
        saving = (now > self._next_checkpoint or trainer.should_stop) and not over
        if task.budget.steps_done % STEPS_A_LOG == 0 or over or saving:
            self._log_losses()
        if saving:
            self.checkpoint()
            self._next_checkpoint = ranks.gathered(self.seconds)[0] + SECONDS_A_CHECKPOINT
        if now > self._next_validation and not trainer.should_stop:
            self.validate()
            after = ranks.gathered(self.seconds)[0]
            self._next_validation = after + max(SECONDS_A_VALIDATION, (after - now) / VALIDATION_SHARE)
        self.show("  ".join(f"{name} {value:.3f}" for name, value in self.figures.items()))

    def _log_losses(self) -> None:
        ranks, means = self.task.ranks, defaultdict[str, float](float)
        parts = len(self._terms["loss"]) * ranks.count
        for own in ranks.gathered({name: float(torch.stack(each).sum()) / parts for name, each in self._terms.items()}):
            for name, value in own.items():
                means[name] += value
        self._terms.clear()
        size = torch.nn.utils.get_total_norm(self.task.network.parameters())  # the last step may have spoilt them
        if not np.isfinite(means["loss"] + size.item()):
            raise InputError(f"{self.task.name} diverged; --set a lower learning_rate and run again")
        ranks.led(lambda: self._logbook.add_figures(self.task.budget.steps_done, means))
        self.figures["loss"] = means["loss"]

    def validate(self) -> None:
        self.task.ranks.led(self._validate)

    def _validate(self) -> None:
        task, step = self.task, self.task.budget.steps_done
        torch.manual_seed(0)  # the same noise each time, so that figures compare
        with torch.no_grad(), fast_precision(task.device):
            figures, shapes = task.validation_figures(), task.showcase()
        figures = {f"{task.evaluation_split}_{name}": value for name, value in figures.items()}
        self.figures |= figures
        self._logbook.add_figures(step, figures)
        sheet = contact_sheet([draw(extract_mesh(voxels), 192) for voxels in shapes], len(shapes))
        self._logbook.add_picture(step, np.asarray(sheet))
        with replacing(self.folder / "pictures" / f"{task.name}-{step:07}.png") as file:
            sheet.save(file, "PNG")
