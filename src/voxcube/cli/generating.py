"""The commands that run a trained model."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from voxcube.cli.saving import Saver
from voxcube.cli.shared import AsJson, Device, Faces, Model, Output, Split, Up, numbered, report
from voxcube.cli.texturing import painting
from voxcube.errors import InputError


def generate(
    output: Output,
    prompt: Annotated[str | None, typer.Argument(help="What to make, for a model that learned from text.")] = None,
    model: Annotated[
        str | None, typer.Option(help="objects, city, or a folder that train wrote. city for a scan, else objects.")
    ] = None,
    category: Annotated[str | None, typer.Option(help="What to make. By default each shape draws one.")] = None,
    image: Annotated[Path | None, typer.Option(help="A picture of what to make.")] = None,
    scan: Annotated[Path | None, typer.Option(help="A LiDAR scan to complete and label, in its own frame.")] = None,
    voxels: Annotated[int | None, typer.Option(help="About how many a scene has, for each chunk of 102.4 m.")] = None,
    count: Annotated[
        int | None, typer.Option("-n", "--count", help="Make this many: numbered files, or one .png sheet.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same shapes. Random by default.")] = None,
    size: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="An object's longest side, as it stands on the origin; a scene's width."),
    ] = None,
    faces: Faces = None,
    texture: Annotated[bool, typer.Option("--texture", help="Give it colour; a mesh gets a texture.")] = False,
    color: Annotated[
        bool, typer.Option(help="--no-color skips the painter of a model that runs it by default.")
    ] = True,
    image_model: Annotated[
        str | None, typer.Option(metavar="ID|DIR", help="Paint the texture by the prompt, with this diffusers model.")
    ] = None,
    to_seed: Annotated[int | None, typer.Option(help="The -n shapes lead to this seed's.")] = None,
    to_prompt: Annotated[str | None, typer.Option(help="The -n shapes lead to this prompt's.")] = None,
    to_category: Annotated[str | None, typer.Option(help="The -n shapes lead to this category's.")] = None,
    resolution: Annotated[int | None, typer.Option(help="Stop at this level of the model.")] = None,
    steps: Annotated[int | None, typer.Option(help="Denoising steps at each level.")] = None,
    guidance: Annotated[float | None, typer.Option(help="How strongly to follow the category; 1 is unguided.")] = None,
    sampler: Annotated[Literal["ddim", "dpm"] | None, typer.Option(help="DDIM or DPM-Solver++.")] = None,
    refine: Annotated[bool, typer.Option(help="Use the model's refinement networks, if it has any.")] = True,
    up: Up = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Generate new shapes."""
    saver = Saver(output, count, faces, up, texture or image_model is not None, inputs=[image, scan])
    from voxcube.io.scans import read_scan
    from voxcube.pipeline import Pipeline

    seed = secrets.randbits(32) if seed is None else seed
    far: dict[str, Any] = {"to_prompt": to_prompt, "to_category": to_category, "to_seed": to_seed}
    blending = any(value is not None for value in far.values())
    if blending and (saver.total < 2 or scan):
        raise InputError("give -n, 2 or more, for the number of shapes from one end to the other, and no --scan")
    pipeline = Pipeline.from_pretrained(model or ("bundled:city" if scan else "bundled:objects"), device=device)
    paint = None
    if image_model is not None:
        if prompt is None and (to_prompt or not (category or (pipeline.categories and not image))):
            raise InputError("give a prompt for the image model to paint by")
        paint = painting(image_model, prompt, output, seed, faces, device)
        prompt = prompt if pipeline.model.config.takes_text else None
    stream: Callable[..., Iterator[Any]] = pipeline.interpolate if blending else pipeline.stream
    what: dict[str, Any] = {
        "category": category,
        "image": image,
        "voxels": voxels,
        "size": size,
        "colour": not paint and saver.choose_color(pipeline, color),
    }
    how: dict[str, Any] = {
        "resolution": resolution,
        "steps": steps,
        "guidance": guidance,
        "sampler": sampler,
        "refine": refine,
    }
    inputs: dict[str, Any] = far if blending else {"scan": scan and read_scan(scan.expanduser(), up=up)}
    shapes = stream(prompt, count=saver.total, seed=seed, **inputs, **what, **how)
    report({"seed": seed, **saver.save(shapes, "Generating", blending, paint)}, as_json)


def reconstruct(
    source: Annotated[Path, typer.Argument(help="A shape, a folder of meshes or a dataset.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A file, numbered if there are many; or a folder for GLB files."),
    ] = None,
    model: Model = "bundled:objects",
    split: Split = None,
    up: Up = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Send shapes through the VAEs and back, and score them by grid IoU and class accuracy."""
    import numpy as np

    from voxcube import io
    from voxcube.data.reading import Listed, list_shapes, read_each

    shapes = list_shapes(source, split, up)
    if output is None:
        targets: list[Path] = []
    elif not source.is_dir() and len(shapes) == 1:
        targets = [output]
    elif output.suffix and not output.is_dir():
        targets = [numbered(output, index, len(shapes)) for index in range(len(shapes))]
    else:
        targets = [
            output / (shape.name if shape.name.lower().endswith(".glb") else f"{shape.name}.glb") for shape in shapes
        ]
    inputs = {shape.path.resolve() for shape in shapes}
    for target in targets:
        io.check_output(target, source)
        if target.resolve() in inputs:
            raise InputError(f"{target}: is one of the inputs; choose another place for the output")
    from voxcube.pipeline import Pipeline

    pipeline, scores, accuracies = Pipeline.from_pretrained(model, device=device), [], []
    for index, mesh in read_each(shapes, "Reconstructing", Listed.surface):
        shape, iou, accuracy = pipeline.assess(mesh)
        scores.append(iou)
        accuracies.append(accuracy)
        if targets:
            io.write(replace(shape.levels[-1], crs=shapes[index].crs), targets[index], up)
    figures = {
        "iou": np.mean(scores, 0).tolist(),
        "class_accuracy": np.mean([*filter(None, accuracies)] or [[]], 0).tolist(),
    }
    report({"shapes": len(scores), "resolutions": pipeline.resolutions, **figures}, as_json)
