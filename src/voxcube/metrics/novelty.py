"""The paper's novelty study (Figure 15): each sample's nearest training shapes under Chamfer distance."""

from pathlib import Path
from typing import Any

import numpy as np

from voxcube import io
from voxcube.data.clouds import Clouds
from voxcube.geometry.picture import contact_sheet, draw
from voxcube.io.files import replacing
from voxcube.metrics.nearest import Pool

NEAREST, PICTURED = 3, 8


def novelty(
    generated: Clouds, reference: Clouds, training: Clouds
) -> tuple[dict[str, float | None], list[dict[str, Any]], np.ndarray]:
    """Summary figures; a record for each sample; and the numbers of its nearest training shapes [S, NEAREST].

    `ratio` is near 0 for copies, and near 1 for samples as far from the training shapes as held-out ones are.
    """
    sets = training.points, generated.points, reference.points
    pool = Pool(np.concatenate(sets), "cd")
    known, ours, held_out = np.split(np.arange(sum(map(len, sets))), np.cumsum([len(each) for each in sets[:2]]))
    numbers, distances = pool.nearest(ours, known, NEAREST)
    own, usual = float(np.median(distances[:, 0])), float(np.median(pool.nearest(held_out, known)[1]))
    records = [
        {"file": shape.name, "training": [training.shapes[number].name for number in row], "cd": apart.tolist()}
        for shape, row, apart in zip(generated.shapes, numbers, distances, strict=True)
    ]
    return {"median_cd": own, "reference_median_cd": usual, "ratio": own / usual if usual else None}, records, numbers


def draw_novelty(generated: Clouds, training: Clouds, numbers: np.ndarray, path: Path) -> None:
    """A column for each of the first samples, above its nearest training shapes."""
    rows = [generated.shapes[:PICTURED], *([training.shapes[n] for n in rank] for rank in numbers[:PICTURED].T)]
    pictures = [draw(io.as_mesh(shape.read()), 192) for row in rows for shape in row]
    with replacing(path) as file:
        contact_sheet(pictures, len(rows[0])).save(file, "PNG")
