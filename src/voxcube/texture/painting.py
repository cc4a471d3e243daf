"""A texture from a prompt, painted view by view as in TEXTure (the paper's section B.3)."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.texture.atlas import check_layout
from voxcube.texture.baking import laid_out
from voxcube.texture.canvas import LEAST_COSINE, Canvas
from voxcube.texture.image_model import load_image_model
from voxcube.texture.views import RING, SPARE, Camera, View

MOST_VIEWS = len(RING) + 6
GLIMPSE = 96  # pixels, of the pictures by which spare views are chosen
WORTH_A_VIEW = 0.003  # the share of the shape in a view that is still bare


class Painter(Protocol):
    @property
    def size(self) -> int:
        """Of its square pictures."""

    def __call__(self, prompt: str, view: View, image: np.ndarray, freedom: np.ndarray, seed: int) -> np.ndarray:
        """`image` [S, S, 3], from 0 to 1, repainted as far as `freedom` [S, S] allows."""


def check_painting(prompt: str | None, seed: int | None, faces: int | None, side: int | None = None) -> None:
    """Refuse now what `painted` would refuse later."""
    if prompt is not None and not prompt.strip():
        raise InputError("the prompt is empty")
    if seed is not None and seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
    check_layout(faces, side)


def _cameras(canvas: Canvas) -> Iterator[Camera]:
    """The ring, and then each time the spare view that shows the most of what is still bare."""
    yield from RING
    offers = {}
    for camera in SPARE:
        view = View.of(canvas.atlas.mesh, camera, GLIMPSE)
        offers[camera] = canvas.texels_in(view)[view.normals[view.faces[view.faces >= 0], 2] > LEAST_COSINE]
    for _ in range(MOST_VIEWS - len(RING)):
        bare = {camera: np.count_nonzero(canvas.quality[texels] == 0) for camera, texels in offers.items()}
        best = max(bare, key=bare.__getitem__)
        if bare[best] <= WORTH_A_VIEW * len(offers.pop(best)):
            return
        yield best


def painted(
    mesh: Mesh,
    prompt: str,
    image_model: Painter | str | Path | None = None,
    *,
    seed: int | None = None,
    faces: int | None = None,
    side: int = 2048,
    progress: Callable[[float], None] | None = None,
) -> Mesh:
    """At most `faces` triangles (50,000 by default), with a new texture of `side`² texels.

    `image_model` is what `load_image_model` takes, or what it returns. `progress` hears from 0 to 1.
    """
    check_painting(prompt, seed, faces, side)
    painter = image_model if callable(image_model) else load_image_model(image_model)
    canvas = Canvas(laid_out(mesh, faces, side))
    seeds = np.random.SeedSequence(seed).generate_state(MOST_VIEWS).tolist()
    for index, camera in enumerate(_cameras(canvas)):
        view = View.of(canvas.atlas.mesh, camera, painter.size)
        image, freedom = canvas.seen_from(view)
        if freedom.any():
            canvas.paint(view, painter(prompt, view, image, freedom, seeds[index]))
        if progress:
            progress((index + 1) / MOST_VIEWS)
    return canvas.atlas.textured(canvas.filled())
