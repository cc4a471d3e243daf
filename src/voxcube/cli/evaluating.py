"""The command that scores generated shapes, from voxcube or from any other method."""

from pathlib import Path
from typing import Annotated, Any

import typer

from voxcube.cli.shared import AsJson, Split, Up, report
from voxcube.errors import InputError, unknown

MAX_POINTS = 16_384


def evaluate(
    generated: Annotated[Path, typer.Argument(help="A folder of meshes, point clouds or voxels.")],
    reference: Annotated[Path, typer.Argument(help="Another such folder, or a dataset.")],
    more_metrics: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,  # as in --metric cd emd
    metric: Annotated[
        list[str] | None, typer.Option(help="cd (the default), emd (exact) or emd-soft (as published); repeatable.")
    ] = None,
    points: Annotated[int, typer.Option(min=1, max=MAX_POINTS, help="From each shape.")] = 2048,
    split: Split = None,
    category: Annotated[
        str | None, typer.Option(help="Only this category of the reference and training shapes.")
    ] = None,
    normalise: Annotated[bool, typer.Option(help="Centre each bounding box, and scale its longest side to 1.")] = True,
    training: Annotated[
        Path | None, typer.Option(help="Also find each sample's nearest shapes in this folder.")
    ] = None,
    picture: Annotated[Path | None, typer.Option(help="A PNG of samples beside their nearest training shapes.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the points drawn.")] = 0,
    up: Up = None,
    as_json: AsJson = False,
) -> None:
    """Compare two sets of shapes by 1-NNA, coverage and MMD."""
    from voxcube import io
    from voxcube.data.clouds import read_clouds, with_equal_points
    from voxcube.data.reading import list_shapes
    from voxcube.metrics import METRICS, compare
    from voxcube.metrics.novelty import draw_novelty, novelty

    metrics = list(dict.fromkeys(name.lower() for name in [*(metric or ["cd"]), *(more_metrics or [])]))
    for name in set(metrics) - METRICS.keys():
        raise unknown("metric", name, METRICS)
    if picture and (training is None or io.check_output(picture) != ".png"):
        raise InputError(f"{picture}: --picture needs --training, and a name that ends in .png")
    listed = [list_shapes(generated, None, up), list_shapes(reference, split, up, category)]
    listed += [list_shapes(training, "train", up, category)] if training else []
    sets = with_equal_points([read_clouds(shapes, points, normalise, (seed, n)) for n, shapes in enumerate(listed)])
    ours, theirs = sets[0].points, sets[1].points
    result: dict[str, Any] = {"generated": len(ours), "reference": len(theirs), "points": ours.shape[1]}
    result["normalisation"] = "each bounding box centred, with a longest side of 1" if normalise else "none"
    result |= {name: compare(ours, theirs, name, seed) for name in metrics}
    if training:
        result["novelty"], result["nearest"], numbers = novelty(*sets)
        if picture:
            draw_novelty(sets[0], sets[2], numbers, picture)
    report(result, as_json)
