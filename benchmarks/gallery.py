"""Draws the manual's pictures: `python -m benchmarks.gallery docs`. Seeds are consecutive from 0; nothing is picked."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.edited import with_a_shelf
from voxcube import Pipeline
from voxcube.geometry.picture import contact_sheet, draw, from_above, from_street
from voxcube.geometry.scanning import SENSORS, places, simulate
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxels import Voxels
from voxcube.texture import baked

CATEGORIES = ("chair", "table", "tree", "building", "vehicle")
COLOURED = ("sofa", "chair", "cabinet", "plant", "vehicle")


def gallery() -> Image.Image:
    """A column for each category."""
    columns = [Pipeline.from_pretrained()(category=category, count=4, seed=0) for category in CATEGORIES]
    return contact_sheet([shape.picture(256) for row in zip(*columns, strict=True) for shape in row], len(columns))


def levels() -> Image.Image:
    (chair,) = Pipeline.from_pretrained()(category="chair", seed=0)
    return contact_sheet([draw(extract_mesh(level), 320) for level in chair.levels], 3)


def textured() -> Image.Image:
    columns = [Pipeline.from_pretrained()(category=category, count=2, seed=0, colour=True) for category in COLOURED]
    meshes = (baked(extract_mesh(shape.levels[-1])) for row in zip(*columns, strict=True) for shape in row)
    return contact_sheet([draw(mesh, 256) for mesh in meshes], len(columns))


def editing() -> Image.Image:
    """One end is cut off, and a shelf is added between the legs."""
    pipeline = Pipeline.from_pretrained()
    (table,) = pipeline(category="table", seed=0)
    coarse = table.levels[0]
    edited = with_a_shelf(coarse)
    result = pipeline.edit(edited, category="table", original=table, seed=0)
    return contact_sheet([draw(extract_mesh(x), 300) for x in (coarse, table.levels[-1], edited, result.levels[-1])], 4)


def streets() -> Image.Image:
    """A column for each seed."""
    pipeline = Pipeline.from_pretrained("city")
    meshes = (extract_mesh(pipeline(seed=seed, voxels=3_000_000)[0].levels[-1]) for seed in range(4))
    columns = [(from_above(mesh, 400), from_street(mesh, 400)) for mesh in meshes]
    return contact_sheet([picture for row in zip(*columns, strict=True) for picture in row], 4)


def completion() -> Image.Image:
    """A simulated scan of a generated street, and the street that is drawn from that scan alone."""
    pipeline, random = Pipeline.from_pretrained("city"), np.random.default_rng(0)
    street = extract_mesh(pipeline(seed=0, voxels=3_000_000)[0].levels[-1])
    scan = simulate(street, places(street, 1, random, (0, 0), 10)[0], SENSORS["kitti"], random)
    dots = Voxels(np.floor(scan.points.positions / 0.2).astype(np.int32), 0.2, np.zeros(3)).sorted()
    meshes = street, extract_mesh(dots), extract_mesh(pipeline(scan=scan, seed=1)[0].levels[-1])
    return contact_sheet([from_above(mesh, 480) for mesh in meshes], 3)


PICTURES = {picture.__name__: picture for picture in (gallery, levels, textured, editing, streets, completion)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gallery", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PICTURES, default=list(PICTURES))
    options = parser.parse_args()
    for name in options.only:
        PICTURES[name]().save(options.folder / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
