"""The command that simulates a LiDAR."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxcube.cli.shared import AsJson, Up, report
from voxcube.errors import InputError

MOST_SCANS = 100_000
SMALLEST, LARGEST = 5.0, 20_000.0  # metres across a scene
SPEED = 10.0  # metres a second
SensorName = Literal["kitti", "nuscenes", "waymo", "argoverse", "dense", "random"]


def scan(
    scene: Annotated[Path, typer.Argument(help="A scene in metres: an .npz from generate, a labelled PLY...")],
    output: Annotated[Path, typer.Option("-o", "--output", help="A folder. It gains a new sequence.")],
    count: Annotated[int, typer.Option("-n", "--count", min=1, max=MOST_SCANS, help="Scans along the drive.")] = 20,
    sensor: Annotated[SensorName, typer.Option(case_sensitive=False, help="Its beams, height and noise.")] = "kitti",
    seed: Annotated[int, typer.Option(min=0, help="Of the noise, and of a random sensor.")] = 0,
    up: Up = None,
    as_json: AsJson = False,
) -> None:
    """Drive a simulated LiDAR along a scene's roads, and write labelled scans in SemanticKITTI's layout."""
    import numpy as np

    from voxcube import io
    from voxcube.geometry.classes import SCENE_CLASSES, is_labelled
    from voxcube.geometry.points import Points
    from voxcube.geometry.roads import roads_of
    from voxcube.geometry.scanning import SENSORS, random_sensor, simulate
    from voxcube.io.lidar.labels import scene_labels
    from voxcube.io.lidar.sequences import Frame, check_folder, write_sequence
    from voxcube.progress import progress_bar

    check_folder(output)
    shape = io.read(scene, up)
    if not SMALLEST <= (across := shape.extents[:2].max()) <= LARGEST:
        raise InputError(f"{scene}: is {across:.3g} across; a scene is in metres, from {SMALLEST:g} to {LARGEST:g}")
    mesh = io.as_mesh(shape).keeping({"semantic"})
    if is_labelled(mesh):  # perhaps under another dataset's names
        labels = scene_labels(Points(mesh.vertices, mesh.attributes, mesh.classes))
        mesh = replace(mesh, attributes={"semantic": labels}, classes=SCENE_CLASSES)
    rng, points = np.random.default_rng(seed), []
    chosen = random_sensor(rng) if sensor == "random" else SENSORS[sensor]
    stops, headings, metres = roads_of(mesh).drive(count)

    def frames() -> Iterator[Frame]:
        with progress_bar("scanning", count) as update:
            for position, heading, time in zip(stops, headings, metres / SPEED, strict=True):
                sweep = simulate(mesh, position, chosen, rng, heading)
                if not len(sweep.points):
                    raise InputError(f"{scene}: a sensor {chosen.height:.1f} m above its ground sees nothing of it")
                points.append(len(sweep.points))
                yield sweep, chosen.rotation(heading), time
                update(len(points))

    sequence = write_sequence(output, frames())
    report({"sequence": str(sequence), "scans": count, "points": sum(points), "metres": float(metres[-1])}, as_json)
