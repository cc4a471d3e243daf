"""The command that paints a mesh."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxcube.cli.shared import AsJson, Device, Up, report

if TYPE_CHECKING:
    from voxcube.cli.saving import Paint
    from voxcube.geometry.mesh import Mesh
    from voxcube.pipeline import Shape

ImageModel = Annotated[
    str | None,
    typer.Option(metavar="ID|DIR", help="A depth-to-image model for diffusers. Stable Diffusion 2 depth by default."),
]


def texture(
    mesh: Annotated[Path, typer.Argument(help="Any shape that voxcube reads.")],
    prompt: Annotated[str, typer.Argument(help="What it should look like.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="A .glb or .obj, or a .png picture of it.")],
    image_model: ImageModel = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same texture. Random by default.")] = None,
    faces: Annotated[int, typer.Option(help="Simplify the mesh to at most this many triangles.")] = 50_000,
    side: Annotated[int, typer.Option(help="Of the square texture, in texels.")] = 2048,
    steps: Annotated[int, typer.Option(help="Denoising steps for each view.")] = 25,
    up: Up = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Paint a mesh as a prompt describes it."""
    from voxcube import io
    from voxcube.progress import progress_bar
    from voxcube.texture import check_painting, check_textured, load_image_model, painted

    io.check_output(output, mesh)
    check_textured(output)
    check_painting(prompt, seed, faces, side)
    surface, seed = io.read_mesh(mesh, up), secrets.randbits(32) if seed is None else seed
    painter = load_image_model(image_model, device=device, steps=steps)
    with progress_bar("Painting", 1) as update:
        result = painted(surface, prompt, painter, seed=seed, faces=faces, side=side, progress=update)
    io.write(result, output, up)
    report({"file": str(output), "seed": seed, "faces": len(result.faces), "side": side}, as_json)


def painting(name: str, prompt: str | None, output: Path, seed: int, faces: int | None, device: str | None) -> "Paint":
    """What paints generated shapes: by the prompt, or else each by its category."""
    from voxcube import io
    from voxcube.texture import check_painting, check_textured, load_image_model, painted

    check_textured(output)
    check_painting(prompt, seed, faces)
    painter = load_image_model(name, device=device)

    def paint(shape: "Shape", index: int, progress: Callable[[float], None]) -> "Mesh":
        mesh, words = io.as_mesh(shape.levels[-1]), prompt or f"a {shape.category}"
        return painted(mesh, words, painter, seed=seed + index, faces=faces, progress=progress)

    return paint
