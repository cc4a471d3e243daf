"""A whole training run: from a dataset or a raw folder to a model folder, carrying on where it stopped."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import joblib
import torch

from voxcube import io
from voxcube.data.generators import GeneratorFunction, resolve_source
from voxcube.errors import InputError
from voxcube.io.locks import taking_turns
from voxcube.kernels.jit import thread_count
from voxcube.models.config import ModelConfig
from voxcube.models.devices import choose_device
from voxcube.models.folder import find_model, fingerprint, load_model, save_model
from voxcube.models.hierarchy import Hierarchy
from voxcube.training.budget import choose_preset
from voxcube.training.checkpoint import restore_checkpoint, start_checkpoints
from voxcube.training.claims import Claims
from voxcube.training.denoising import DenoiserTask, PainterTask
from voxcube.training.fitting import fit_in_turn, owed_to
from voxcube.training.inheriting import inherit
from voxcube.training.planning import Request, record_config
from voxcube.training.provenance import validate_changes_take_effect, write_provenance
from voxcube.training.ranks import Ranks, joined
from voxcube.training.refining import RefinerTask
from voxcube.training.structure import VaeTask
from voxcube.training.task import Resources, Task

log = logging.getLogger(__name__)
MOST_WORKERS = 8
LARGEST = {"minutes": 10**7, "steps": 10**9, "cache": 10**5}
TASKS: dict[str, Callable[..., Task]] = {task.kind: task for task in (VaeTask, DenoiserTask, RefinerTask, PainterTask)}


def _check_numbers(seed: int, **positive: float | None) -> None:
    if positive["minutes"] is not None and positive["steps"] is not None:
        raise InputError("give minutes or steps, not both")
    for name, value in positive.items():
        if value is not None and not 0 < value <= LARGEST[name]:
            raise InputError(f"{name} must be above 0 and at most {LARGEST[name]:,}, not {value}")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed must be from 0 to 2^63 - 1, not {seed}")


def _default_workers(ranks: Ranks) -> int:
    cores = max(thread_count(), joblib.cpu_count() // ranks.per_machine if ranks.hosts else 1)  # torchrun sets 1 thread
    return 0 if ranks.device.type == "cpu" else min(cores - 1, MOST_WORKERS)


def _save(model: Hierarchy, folder: Path) -> None:
    with taking_turns(folder / "training"):
        save_model(model, folder)


def train(
    source: str | Path | GeneratorFunction,
    output: str | Path,
    *,
    preset: str | ModelConfig | None = None,
    settings: Sequence[str] = (),
    start: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    level: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    up: io.Up | None = None,
    started: float | None = None,
    networks: Sequence[str] = (),
    workers: int | None = None,
    cache: float = 1.0,
) -> dict[str, Any]:
    """Train a model on a dataset, or on a folder of meshes, and save it in the folder `output`.

    `source` may also be a shape generator: a function of a NumPy generator, or its name as "file.py:function"
    or "package.module:function". `seed` defaults to that of the run in `output`, or else to 0.
    `minutes` is for the whole run, from `started` on the monotonic clock; `steps` is for each network.
    With neither, each network takes its preset's steps. `settings` are KEY=VALUE changes to the preset.
    `start` is a model to fine-tune; without a preset, its VAEs stay as they are.
    `level`, a resolution, trains that level alone, so that levels can be jobs side by side; a last run
    without it puts the model together. `networks` narrows it to some kinds, such as "vae".
    `workers` make examples ahead of need, by default only for a GPU, and `cache` gigabytes of them are kept.
    Under `torchrun` or SLURM each rank calls this, and they share every batch.
    """
    started = time.monotonic() if started is None else started
    data_source, folder = resolve_source(source), Path(output)
    _check_numbers(seed or 0, minutes=minutes, steps=steps, cache=cache)
    if start is not None and find_model(start).resolve() == folder.resolve():
        raise InputError(f"{folder}: is the model to start from; choose another folder for the new one")
    parent = None if start is None else load_model(start)
    parent_config, base_model = (parent.config, fingerprint(parent)) if parent else (None, None)
    request = Request(data_source, folder, preset, settings, parent_config, level, networks, up, seed, base_model)
    with joined(choose_device(device)) as ranks, closing(Claims(folder)) as claims:
        with ExitStack() as turn:
            ranks.led(lambda: turn.enter_context(taking_turns(folder / "training")))
            processes = ranks.led(lambda: _default_workers(ranks) if workers is None else workers)
            plan = ranks.led(lambda: request.plan(choose_preset(minutes, ranks.device), processes))
            config, dataset, seed = plan.config, plan.dataset, plan.provenance.seed or 0
            torch.manual_seed(seed)
            model = Hierarchy(config).to(ranks.device)
            if parent:
                inherit(model, parent)
            resources = Resources(ranks, processes, int(cache * 2**30))
            tasks = [TASKS[kind](model, i, dataset, seed, resources) for i, kind in request.chosen(config)]
            ranks.led(lambda: claims.take(tasks))
            ranks.led(lambda: start_checkpoints(folder, tasks, parent is not None))
            spent = [restore_checkpoint(folder, task) for task in tasks]
            start_step = sum(each.steps for each in spent)
            owed = owed_to(tasks, spent, steps, minutes or 0.0)
            finished = {task.name for task, remaining in zip(tasks, owed, strict=True) if not remaining}
            validate_changes_take_effect(folder, plan.changes, finished)
            ranks.led(lambda: claims.settle(tasks, owed))
            ranks.led(lambda: record_config(folder, config))
            ranks.led(lambda: write_provenance(folder, plan.provenance))
        place = f"{ranks.count} ranks of {ranks.device.type}" if ranks.hosts else ranks.device
        description = f"{len(dataset.split('train'))} shapes" if isinstance(data_source, Path) else data_source.name
        log.info("Training %s on %s, on %s", plan.name, description, place)
        figures = fit_in_turn(tasks, spent, owed, folder, steps, minutes or 0.0, started)
        if level is None and not networks:
            ranks.led(lambda: _save(model, folder))
    return {
        "model": str(folder),
        "start_step": start_step,
        "steps": sum(each.steps for each in spent),
        "seconds": time.monotonic() - started,
        "rank": ranks.rank,
        "networks": {
            t.name: {"steps": s.steps, "seconds": s.seconds, **figures.get(t.name, {})}
            for t, s in zip(tasks, spent, strict=True)
        },
    }
