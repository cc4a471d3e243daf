"""The command that serves the editor."""

import contextlib
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from voxcube.cli.shared import Device, Model, Up


def view(
    source: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A mesh, voxels or a point cloud.")] = None,
    model: Model = "bundled:objects",
    host: Annotated[str, typer.Option(help="The address to listen on. There is no password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=64000, help="If it is taken, the next that is free.")] = 8080,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in your browser.")] = False,
    up: Up = None,
    device: Device = None,
) -> None:
    """Generate, look at and edit shapes in the browser."""
    from voxcube import io
    from voxcube.extras import require

    require("viser", "view")
    shape = io.read(source, up) if source else None
    from voxcube.pipeline import Pipeline
    from voxcube.viewer import serving
    from voxcube.viewer.editor import Editor
    from voxcube.viewer.page import Page

    editor = Editor(Pipeline.from_pretrained(model, device=device))
    if source and shape is not None:
        editor.open(shape, source.stem)
    page = Page(serving.start(host, port), editor)
    address = f"http://{f'[{host}]' if ':' in host else host}:{page.server.get_port()}"
    print(f"The viewer is at {address} until you press Ctrl-C.", flush=True)
    if browser:
        webbrowser.open(address)
    with contextlib.suppress(KeyboardInterrupt):
        page.run()
