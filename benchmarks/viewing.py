"""The viewer's server on 3 million voxels: from an action until what the page needs is ready to send."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration
from voxcube import Pipeline, io
from voxcube.viewer import serving
from voxcube.viewer.editor import Editor
from voxcube.viewer.page import Page
from voxcube.viewer.picking import Ray

COUNT = 3_000_000


def _times(pipeline: Pipeline, path: Path, ray: Ray) -> dict[str, float]:
    editor, times = Editor(pipeline), {}
    page = Page(serving.start("127.0.0.1", 0), editor)
    actions = {
        "Open": lambda: editor.open(io.read(path), "scene"),
        "Recolour": lambda: setattr(page, "by", "Normal"),
        "Choose a tool": editor.editable,
        "Remove": lambda: editor.remove(ray),
        "Add": lambda: editor.add(ray),
        "Undo": editor.undo,
    }
    for name, act in actions.items():
        start = time.perf_counter()
        act()
        page.refresh()
        times[name] = time.perf_counter() - start
    page.server.stop()
    assert editor.draft.changed
    return times


def run(inputs: Inputs) -> str:
    pipeline, voxels = Pipeline.from_pretrained(device=inputs.device), inputs.surface(COUNT)
    voxels = replace(voxels, attributes=voxels.attributes | {"colour": abs(voxels.attributes["normal"])})
    ray = Ray(voxels.centres[len(voxels) // 2] + np.array([0, 0, 2]), np.array([0.0, 0, -1]))
    cases = {"A finished shape": voxels, "Plain voxels": voxels.keeping({"normal", "colour"})}
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, shape in cases.items():
            io.write(shape, path := Path(folder, "scene.npz"))
            _times(pipeline, path, ray)  # compiles
            rows[name] = _times(pipeline, path, ray)
    table = Table(f"`.npz` of {len(voxels):,} voxels", *rows[name])
    for name, times in rows.items():
        table.add([name, *map(duration, times.values())])
    return str(table)
