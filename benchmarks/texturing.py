"""Painting 50,000 faces at 2048² without the image model, and baking a million faces' colours."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, against, duration, seconds
from tests.painters import TruePainter, blotched, psnr_from_new_views
from voxcube import io
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.simplify import simplified
from voxcube.geometry.surface import extract_mesh
from voxcube.texture import baked, painted
from voxcube.texture.views import Camera, View

VOXELS, FACES = 500_000, 50_000
TARGET_SECONDS, TARGET_PSNR = 10, 30


class Remembering(TruePainter):
    """Renders each view once, so that a second run spends no time in the painter."""

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(mesh, 512)
        self.images: dict[Camera, np.ndarray] = {}

    def __call__(self, prompt: str, view: View, *rest: object) -> np.ndarray:
        if view.camera not in self.images:
            self.images[view.camera] = super().__call__(prompt, view, *rest)
        return self.images[view.camera]


def run(inputs: Inputs) -> str:
    table = Table("Mesh", "Views", "Painting", "PSNR", "Faces to bake", "Baking")
    times, scores = [], []
    with tempfile.TemporaryDirectory() as folder:

        def timed(work: partial[Mesh]) -> float:
            return seconds(lambda: io.write(work(), Path(folder, "shape.glb")))

        for index in range(len(inputs.meshes)):
            voxels = inputs.surface(VOXELS, index)
            dense = extract_mesh(
                replace(voxels, attributes=voxels.attributes | {"colour": np.float32(voxels.centres % 1)})
            )
            original = blotched(simplified(dense, FACES))
            paint = partial(painted, original, "blotches", painter := Remembering(original))
            scores.append(min(psnr_from_new_views(original, paint())))
            times.append(timed(paint))
            baked(original, FACES // 2, 256)  # to warm up
            painting = len(painter.images), duration(times[-1]), f"{scores[-1]:.1f} dB"
            table.add([index + 1, *painting, f"{len(dense.faces):,}", duration(timed(partial(baked, dense)))])
    slowest = (
        f"**{duration(max(times))}** (target about {TARGET_SECONDS} s{', missed' * (max(times) > TARGET_SECONDS)})"
    )
    return f"{table}\n\n- Slowest painting: {slowest}\n{against('Lowest PSNR', min(scores), TARGET_PSNR, ' dB')}"
