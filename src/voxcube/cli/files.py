"""The commands that need no network."""

import math
from pathlib import Path
from typing import Annotated

import typer

from voxcube.cli.shared import SUFFIXES, AsJson, Faces, Up, report
from voxcube.errors import InputError

DEFAULT_RESOLUTION = 128


def convert(
    source: Annotated[Path, typer.Argument(help="A mesh, a point cloud, a scan or voxels.")],
    output: Annotated[Path, typer.Argument(help=SUFFIXES)],
    resolution: Annotated[
        int | None, typer.Option(min=1, help=f"Voxels along the longest side; {DEFAULT_RESOLUTION} for mesh to voxels.")
    ] = None,
    voxel_size: Annotated[float | None, typer.Option(help="A voxel's side in the file's units, instead.")] = None,
    faces: Faces = None,
    up: Up = None,
    as_json: AsJson = False,
) -> None:
    """Convert between meshes, voxels and pictures. The shape stays where it lay."""
    from voxcube import io
    from voxcube.cli.describe import describe_shape
    from voxcube.geometry.points import Points, voxelize_points
    from voxcube.geometry.resample import resample
    from voxcube.geometry.simplify import simplified
    from voxcube.geometry.voxelize import MAX_RESOLUTION, voxelize
    from voxcube.geometry.voxels import Voxels
    from voxcube.io.files import locate
    from voxcube.io.lidar.las import read_meters_per_unit

    if resolution is not None and voxel_size is not None:
        raise InputError("give --resolution or --voxel-size, not both")
    if (resolution or 0) > MAX_RESOLUTION:
        raise InputError(f"{source}: --resolution {resolution} is too fine; the limit is {MAX_RESOLUTION}")
    if voxel_size is not None and not 0 < voxel_size < math.inf:
        raise InputError(f"--voxel-size must be above 0, not {voxel_size}")
    suffix = io.check_output(output, source, faces)
    shape = io.read(source, up)
    if voxel_size and source.suffix.lower() in (".las", ".laz"):  # positions were converted to meters
        voxel_size *= read_meters_per_unit(locate(source))
    try:
        if resolution or voxel_size or (suffix in io.VOXEL_WRITERS and not isinstance(shape, Voxels)):
            size = voxel_size or float(shape.extents.max()) / (resolution or DEFAULT_RESOLUTION)
            if isinstance(shape, Voxels):
                shape = resample(shape, size)
            elif isinstance(shape, Points):
                shape = voxelize_points(shape, size, None if voxel_size else resolution or DEFAULT_RESOLUTION)
            else:
                shape = voxelize(shape, size)
        shape = simplified(io.as_mesh(shape), faces) if faces else shape
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except MemoryError:
        raise InputError(f"{source}: the result does not fit in memory; choose a lower resolution") from None
    io.write(shape, output, up)
    report({"file": str(output), **describe_shape(shape)}, as_json)


def info(
    subject: Annotated[str, typer.Argument(help="A file, a folder of meshes, a dataset, a model or a preset.")],
    up: Up = None,
    as_json: AsJson = False,
) -> None:
    """Describe a file, a dataset, a model or a preset."""
    from voxcube.cli.describe import describe

    report(describe(subject, up, as_json), as_json)
