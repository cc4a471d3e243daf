"""Shapes in files. The suffix picks the format, and nothing outside this package knows a file's up axis."""

import csv
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.classes import class_coloured
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import picture
from voxcube.geometry.points import Points, surfels
from voxcube.geometry.resample import rotated
from voxcube.geometry.simplify import check_faces
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxels import Voxels
from voxcube.io import arrays, binvox, glb, gltf, goxel, lidar, npz, nvdb, obj, off, ply, stl, vdb, vox, xyz
from voxcube.io.companions import companions_of
from voxcube.io.files import Readable, check_kind, locate, replacing

Up = Literal["x", "y", "z"]
Geometry = Mesh | Points | Voxels

READERS: dict[str, Callable[[Readable], Geometry]] = {
    ".glb": gltf.read,
    ".gltf": gltf.read,
    ".obj": obj.read,
    ".off": off.read,
    ".ply": ply.read,
    ".stl": stl.read,
    ".npy": arrays.read_npy,
    ".xyz": xyz.read,
    ".npz": npz.read,
    ".vox": vox.read,
    ".gox": goxel.read,
    ".txt": goxel.read_lines,
    ".binvox": binvox.read,
    ".vdb": vdb.read,
    ".nvdb": nvdb.read,
    **lidar.READERS,
}
VOXEL_WRITERS: dict[str, Callable[[Voxels, BinaryIO], None]] = {
    ".npz": npz.write,
    ".vox": vox.write,
    ".gox": goxel.write,
    ".txt": goxel.write_lines,
    ".binvox": binvox.write,
    ".vdb": vdb.write,
    ".nvdb": nvdb.write,
}
# What the search of a folder takes. There a `.txt` is likelier a note, and a `.bin` a glTF file's buffer.
INPUTS = tuple(suffix for suffix in READERS if suffix not in (".txt", ".bin"))
OUTPUTS = (".glb", ".obj", ".ply", ".stl", *lidar.WRITERS, *VOXEL_WRITERS, ".png")
Y_UP = (".glb", ".gltf", ".obj", ".binvox")
TO_Z_UP = {
    "x": np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}
# What a parser meets in a file whose structure is not what its format says.
MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, RuntimeError),
    *(csv.Error, struct.error, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def _suffix(path: Path, known: tuple[str, ...], verb: str) -> str:
    suffix = path.suffix.lower()
    if suffix not in known:
        cause = f"unknown suffix {path.suffix!r}" if suffix else "no suffix"
        raise InputError(f"{path}: {cause}; voxcube {verb} {' '.join(known)}")
    if path.is_dir():
        raise InputError(f"{path}: is a folder, not a file")
    return suffix


def _to_z_up(suffix: str, up: Up | None) -> np.ndarray:
    return TO_Z_UP[up or ("y" if suffix in Y_UP else "z")]


def check_output(path: Path, source: Path | None = None, faces: int | None = None) -> str:
    """Refuse now what `write` would refuse later, and an output that is its own `source`. Returns the suffix."""
    suffix = _suffix(path, OUTPUTS, "writes")
    check_faces(faces)
    if faces and suffix in VOXEL_WRITERS:
        raise InputError(f"{path}: holds voxels, so it cannot have a number of faces")
    if source and source.exists() and path.exists() and path.samefile(source):
        raise InputError(f"{path}: is the input; choose another name for the output")
    for written in filter(Path.exists, {path, path.with_suffix(".mtl") if suffix == ".obj" else path}):
        if source and any(map(written.samefile, companions_of(source))):
            raise InputError(f"{written}: is part of the input {source}; choose another name for the output")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{path}: {folder} is not a folder")
    return suffix


def _fault(shape: Geometry) -> str | None:
    if isinstance(shape, Voxels):
        placed = 0 < shape.voxel_size < np.inf and np.isfinite(shape.origin).all()
        return "holds no voxels" if not len(shape) else None if placed else "has no usable voxel size or origin"
    if isinstance(shape, Mesh) and not len(shape.faces):
        return "has no faces"
    if isinstance(shape, Points) and not len(shape.positions):
        return "has no points"
    if not np.isfinite(shape.vertices if isinstance(shape, Mesh) else shape.positions).all():
        return "has vertices that are NaN or infinite"
    if isinstance(shape, Points):
        return None
    return None if shape.extents.max() > 0 and shape.in_unit_box().areas.sum() > 1e-15 else "its faces have no area"


def read(path: Path, up: Up | None = None) -> Geometry:
    """What the file holds, Z up. `up` names its up axis where that is not its format's. An `.npz` is always Z up."""
    file = locate(path)
    suffix = _suffix(path, tuple(READERS), "reads")
    try:
        check_kind(file)
        with np.errstate(all="ignore"):  # numbers that are not finite are reported below
            shape = READERS[suffix](file)
            shape = shape.compacted() if isinstance(shape, Mesh) else shape
            fault = _fault(shape)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path}: what it holds does not fit in memory") from None
    except MALFORMED as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}: not a readable {suffix} file ({cause})") from None
    if fault:
        raise InputError(f"{path}: {fault}")
    return shape if suffix == ".npz" else turned(shape, _to_z_up(suffix, up))


def turned(shape: Geometry, rotation: np.ndarray) -> Geometry:
    return rotated(shape, rotation) if isinstance(shape, Voxels) else shape.transformed(rotation)


def as_mesh(shape: Geometry) -> Mesh:
    return extract_mesh(shape) if isinstance(shape, Voxels) else surfels(shape) if isinstance(shape, Points) else shape


def read_mesh(path: Path, up: Up | None = None) -> Mesh:
    return as_mesh(read(path, up))


def _write(shape: Geometry, file: BinaryIO, path: Path, from_z_up: np.ndarray) -> dict[str, bytes]:
    """Returns the files that belong beside it, by name."""
    suffix = path.suffix.lower()
    if suffix == ".png":
        picture(as_mesh(shape)).save(file, "PNG")
    elif suffix in lidar.WRITERS:
        lidar.WRITERS[suffix](turned(shape, from_z_up), file)
    elif suffix in VOXEL_WRITERS:
        if not isinstance(shape, Voxels):
            raise ValueError("holds voxels, so voxelize the shape first")
        if suffix != ".npz":
            if not len(shape):
                raise ValueError("there are no voxels to write")
            kept = {name: values for name, values in shape.attributes.items() if name != "surface"}
            shape = rotated(replace(shape, attributes=kept), from_z_up)
        VOXEL_WRITERS[suffix](shape, file)
    elif suffix == ".ply" and isinstance(shape, Points):
        ply.write(shape.transformed(from_z_up), file)
    elif not len((mesh := as_mesh(shape).transformed(from_z_up)).faces):
        raise ValueError("there are no faces to write")
    elif suffix == ".ply":
        ply.write(mesh.with_vertex_colours(), file)
    elif suffix == ".stl":
        stl.write(mesh, file)
    elif suffix == ".glb":
        glb.write(class_coloured(mesh), file)
    else:
        return obj.write(class_coloured(mesh), file, path.stem)
    return {}


def write(shape: Geometry, path: Path, up: Up | None = None) -> None:
    """As a mesh, as voxels or as a picture; a cloud stays one in PLY. An existing file is replaced atomically."""
    from_z_up = _to_z_up(check_output(path), up).T
    with ExitStack() as stack:
        file = stack.enter_context(replacing(path))
        try:
            companions = _write(shape, file, path, from_z_up)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        except MemoryError:
            raise InputError(f"{path}: there is not enough memory to write it; choose a lower resolution") from None
        for name, data in companions.items():
            file.flush()  # a full disk must show before the first of them replaces its old file
            file = stack.enter_context(replacing(path.with_name(name)))
            file.write(data)
