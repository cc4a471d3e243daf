"""The commands that turn meshes into a model, and a model into a folder to share."""

import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxcube.cli.shared import AsJson, Device, Preset, Up, report

MOST_WORKERS = 512


def prepare(
    sources: Annotated[list[Path], typer.Argument(help="Folders, ZIP archives or single files.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The dataset's folder.")],
    preset: Preset = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=MOST_WORKERS, help="Processes. By default as many as pay off.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler, such as tcp://host:8786.")
    ] = None,
    captions: Annotated[Path | None, typer.Option(help="A table of ids and captions, such as Cap3D's.")] = None,
    splits: Annotated[
        Path | None, typer.Option(help="Split ShapeNet as this PointFlow or 3D-R2N2 folder does.")
    ] = None,
    up: Up = None,
    as_json: AsJson = False,
) -> None:
    """Read shapes into a dataset. Run again, it reads only what has changed."""
    from voxcube.data.dataset import summarise
    from voxcube.data.prepare import prepare as prepare_dataset

    dataset, skipped = prepare_dataset(sources, output, preset, workers, up, captions, splits, cluster=cluster)
    report({"dataset": str(output), **summarise(dataset.entries), "skipped": len(skipped)}, as_json)


def train(
    source: Annotated[
        str,
        typer.Argument(help="A dataset, a folder of meshes, or a generator as file.py:function or module:function."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="The model's folder.")],
    preset: Preset = None,
    minutes: Annotated[float | None, typer.Option(help="The budget of the whole run.")] = None,
    steps: Annotated[int | None, typer.Option(help="Optimiser steps for each network, instead.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model, such as objects.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the preset.")
    ] = None,
    level: Annotated[int | None, typer.Option(help="Train only the level of this resolution.")] = None,
    networks: Annotated[
        list[str] | None, typer.Option("--network", help="Train only these: vae, denoiser, refiner, painter.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=0, max=MOST_WORKERS, help="Processes that make examples. By default, some for a GPU."),
    ] = None,
    cache: Annotated[float, typer.Option(metavar="GB", help="Of examples kept ready, for each network.")] = 1.0,
    seed: Annotated[
        int | None,
        typer.Option(help="Of the initial weights, the examples and the noise. By default the resumed run's, or 0."),
    ] = None,
    up: Up = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train a model. Run again, it carries on where it stopped."""
    started = time.monotonic()  # the imports count against the budget too
    from voxcube.training import train as train_model

    result = train_model(
        source,
        output,
        preset=preset,
        settings=settings or (),
        start=start,
        minutes=minutes,
        steps=steps,
        level=level,
        seed=seed,
        device=device,
        up=up,
        started=started,
        networks=networks or (),
        workers=workers,
        cache=cache,
    )
    if result.pop("rank") == 0:
        report(result, as_json)


def export(
    model: Annotated[str, typer.Argument(help="A folder that train wrote, or any other model.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="A new folder.")],
    precision: Annotated[
        Literal["float32", "float16", "int8"], typer.Option(help="Of the weights. The bundled models have int8.")
    ] = "float16",
    as_json: AsJson = False,
) -> None:
    """Copy a model without its checkpoints, and with a card, ready for the Hugging Face Hub."""
    from voxcube.models.exporting import export_model

    export_model(model, output, precision)
    report({"model": str(output), "bytes": sum(path.stat().st_size for path in output.iterdir())}, as_json)
