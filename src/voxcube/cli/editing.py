"""The command that details coarse voxels, and draws part of a shape again."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from voxcube.cli.saving import Saver
from voxcube.cli.shared import AsJson, Device, Faces, Model, Output, Up, report
from voxcube.errors import InputError


def _corners(text: str) -> list[list[float]]:
    try:
        x0, y0, z0, x1, y1, z1 = map(float, text.replace(",", " ").split())
    except ValueError:
        raise InputError(f"--region {text}: expected six numbers, X0,Y0,Z0,X1,Y1,Z1") from None
    return [[x0, y0, z0], [x1, y1, z1]]


def edit(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="Coarse voxels, a rough mesh or a finished shape.")],
    output: Output,
    model: Model = "bundled:objects",
    category: Annotated[str | None, typer.Option(help="What it is. Saying so gives better detail.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same shapes. Random by default.")] = None,
    count: Annotated[
        int | None, typer.Option("-n", "--count", help="This many variations: numbered files, or one .png sheet.")
    ] = None,
    original: Annotated[
        Path | None, typer.Option(help="The detailed shape that FILE was edited from. Only the changes are drawn.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="X0,Y0,Z0,X1,Y1,Z1", help="Draw only this box again; Z is up.")
    ] = None,
    keep: Annotated[int | None, typer.Option(help="The level of a mesh that stays; the first by default.")] = None,
    resolution: Annotated[int | None, typer.Option(help="Stop at this level of the model.")] = None,
    steps: Annotated[int | None, typer.Option(help="Denoising steps at each level.")] = None,
    faces: Faces = None,
    texture: Annotated[bool, typer.Option("--texture", help="Give it colour; a mesh gets a texture.")] = False,
    up: Up = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Turn coarse voxels or a rough mesh into a detailed shape, in the same place."""
    from voxcube import io

    saver = Saver(output, count, faces, up, texture, inputs=[source, original])
    corners, seed = None if region is None else _corners(region), secrets.randbits(32) if seed is None else seed
    shape, before = io.read(source, up), original and io.read(original, up)
    from voxcube.pipeline import Pipeline

    pipeline = Pipeline.from_pretrained(model, device=device)
    try:
        shapes = pipeline.variations(
            shape,
            category=category,
            region=corners,
            original=before,
            keep=keep,
            count=saver.total,
            seed=seed,
            resolution=resolution,
            steps=steps,
            colour=saver.choose_color(pipeline),
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    report({"seed": seed, **saver.save(shapes, "Editing")}, as_json)
