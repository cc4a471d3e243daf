"""Fitting a model's networks in turn, each for what is left of its budget."""

import logging
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import lightning

from voxcube.models.folder import fingerprint
from voxcube.progress import progress_bar
from voxcube.training.budget import Budget, next_allowance
from voxcube.training.checkpoint import Spent, save_checkpoint
from voxcube.training.monitor import Monitor
from voxcube.training.task import Task

log = logging.getLogger(__name__)
CLOSING_SECONDS = 2  # a network's last validation and checkpoint

Figures = dict[str, float]


def _trainer(task: Task, monitor: Monitor) -> lightning.Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)  # it announces itself for every network
    trainer = lightning.Trainer(
        callbacks=[monitor],
        max_epochs=1,
        accumulate_grad_batches=task.micro_batches,
        gradient_clip_val=0.5 if task.settings.optimiser == "adam" else 1.0,
        gradient_clip_algorithm="value" if task.settings.optimiser == "adam" else "norm",
        barebones=True,
        **task.ranks.for_trainer(),
    )
    # The monitor shares signals among the ranks. Lightning's way would wait for the GPU at every batch.
    vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
    return trainer


def _fit(task: Task, spent: Spent, folder: Path, minutes: float, show: Callable[[str], None]) -> Figures:
    def checkpoint() -> None:
        spent.steps, spent.seconds = task.budget.steps_done, monitor.seconds
        task.ranks.led(lambda: save_checkpoint(folder, task, trainer.optimizers[0], spent))

    if task.needs_vae:
        spent.vae = fingerprint(task.vae)
    monitor = Monitor(task, folder, checkpoint, show)
    with closing(task), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = _trainer(task, monitor)
        trainer.fit(task)
        if task.budget.progress >= 1:
            task.to(task.ranks.device)  # Lightning hands a module back on the CPU
            task.finish()
            spent.finished_minutes = max(spent.finished_minutes, minutes)
            checkpoint()
        if monitor.stopped_by:
            log.info("Stopped after step %d of %s. The same command carries on from there", spent.steps, task.name)
            raise KeyboardInterrupt if monitor.stopped_by == signal.SIGINT else SystemExit(128 + monitor.stopped_by)
        monitor.validate()
    return monitor.figures


def owed_to(tasks: list[Task], spent: list[Spent], steps: int | None, minutes: float) -> list[float]:
    """How much training each network has still to get, in seconds or in proportion to them."""
    shares = sum(task.settings.share for task in tasks if not task.settings.frozen)

    def left(task: Task, done: Spent) -> float:
        if task.settings.frozen:
            return 0
        if minutes:
            return max(60 * minutes * task.settings.share / shares - done.seconds, 1e-3) * (
                done.finished_minutes < minutes
            )
        return task.settings.share * max(1 - done.steps / (steps or task.steps), 0)

    owed, vae_moves = [], False
    for task, done in zip(tasks, spent, strict=True):
        # A finished network must not be paired with a VAE that has moved on: it gets its budget again.
        if task.kind == "vae":
            vae_moves = bool(left(task, done))
        elif task.needs_vae and not left(task, done) and (vae_moves or done.vae != fingerprint(task.vae)):
            done.steps = done.seconds = done.finished_minutes = 0
        owed.append(left(task, done))
    return owed


def fit_in_turn(
    tasks: list[Task],
    spent: list[Spent],
    owed: list[float],
    folder: Path,
    steps: int | None,
    minutes: float,
    started: float,
) -> dict[str, Figures]:
    """Returns the last figures of each network that trained. `spent` is kept up to date."""
    figures = {}
    deadline = started + 60 * minutes - sum(done.seconds for done in spent)
    if not any(owed):
        log.info("%s has had this budget already; give a larger one to train on", folder)
    with progress_bar("Training", sum(owed)) as update:
        for turn, (task, done) in enumerate(zip(tasks, spent, strict=True)):
            if not owed[turn]:
                continue
            task.budget = Budget(steps_done=done.steps, seconds_done=done.seconds)
            if minutes:
                left = deadline - time.monotonic() - CLOSING_SECONDS * sum(map(bool, owed[turn:]))
                task.budget.seconds = done.seconds + task.ranks.gathered(next_allowance(left, owed[turn:]))[0]
            else:
                task.budget.steps = steps or task.steps

            def show(note: str, task: Task = task, turn: int = turn, first: float = task.budget.progress) -> None:
                part = (task.budget.progress - first) / (1 - first) if first < 1 else 1
                update(sum(owed[:turn]) + owed[turn] * part, f"{task.name}  step {task.budget.steps_done}  {note}")

            figures[task.name] = _fit(task, done, folder, minutes, show)
            summary = ", ".join(f"{name} {value:.3f}" for name, value in figures[task.name].items())
            log.info("%s: %d steps in %.0f s, %s", task.name, done.steps, done.seconds, summary)
    return figures
