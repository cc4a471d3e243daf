"""Listing the shapes, drives and metadata tables in a directory or an archive."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from voxcube.data.dataset import is_shape_path
from voxcube.io import INPUTS
from voxcube.io.files import open_archive
from voxcube.io.lidar.drives import may_be_recording, recordings_at

ARCHIVES = (".zip", ".sh3f")
SHAPES = tuple(suffix for suffix in INPUTS if suffix != ".feather")  # outside a drive, that is likelier a table
TABLES = ("metadata.csv", "metadata.tsv")
UNSUPPORTED_TABLES = ("metadata.jsonl", "metadata.parquet", "metadata.xlsx", "metadata.xls", "metadata.ods")
# These contain geometry that has no reader. Every other file is assumed to be a texture, a buffer or a note.
UNSUPPORTED_SHAPES = {
    *(".fbx", ".usd", ".usda", ".usdc", ".usdz", ".dae", ".3ds", ".3mf", ".amf", ".abc", ".x3d", ".wrl", ".vrml"),
    *(".blend", ".max", ".ma", ".mb", ".c4d", ".skp", ".lwo", ".ztl", ".vrm", ".drc", ".x", ".md2", ".md3", ".pmx"),
    *(".step", ".stp", ".iges", ".igs", ".brep", ".3dm", ".dxf", ".dwg", ".ifc", ".rvt", ".sldprt", ".f3d", ".fcstd"),
    *(".e57", ".pts", ".ptx", ".asc", ".xyzn", ".xyzrgb", ".rcp", ".rcs", ".fls", ".zlas", ".bag", ".splat", ".spz"),
    *(".vtk", ".vtp", ".vtu", ".msh", ".mesh", ".gml", ".citygml", ".cityjson", ".kmz", ".b3dm", ".pnts", ".osgb"),
    *(".qb", ".qbt", ".vxm", ".kv6", ".kvx", ".schem", ".schematic", ".nii", ".nrrd", ".h5", ".hdf5"),
}
NESTED_ARCHIVES = {*ARCHIVES, ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"}


class Listing(NamedTuple):
    shapes: list[Path]
    drives: list[Path]
    tables: list[Path]
    errors: list[str]  # one for each file that may contain shapes but cannot be read


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _list_members(archive: Path) -> list[Path]:
    names = (PurePosixPath(name) for name in open_archive(archive).root.namelist() if not name.endswith("/"))
    return [archive / name for name in names if not name.is_absolute() and not any(map(_is_hidden, name.parts))]


def _walk_directory(root: Path) -> tuple[list[Path], list[Path]]:
    """Return the files and the drives. The files inside a drive are not listed."""
    paths, visited, drives = [], set(), []
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        real = Path(directory).resolve()
        if real in visited:  # a link back up the tree
            subdirectories.clear()
            continue
        visited.add(real)
        if may_be_recording([*subdirectories, *files]) and (recordings := recordings_at(Path(directory))):
            drives += [recording.path for recording in recordings]
            paths += [Path(directory, name) for name in files if name.lower() in TABLES and directory == str(root)]
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(name for name in subdirectories if not _is_hidden(name))
        for name in files:
            if not re.fullmatch(r"\d{8}\.zip", name):
                paths += [] if _is_hidden(name) else [Path(directory, name)]
            elif name[:8] not in subdirectories:  # a ShapeNet synset that has not been extracted
                paths += _list_members(Path(directory, name))
    return paths, drives


def _describe_unsupported_file(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SHAPES and suffix not in SHAPES:
        return f"{path}: the {suffix} format is not supported; convert it to .glb, .ply or .las"
    if suffix in NESTED_ARCHIVES and not path.stem.lower().endswith((".json", ".csv", ".txt")):
        is_extracted = (path.parent / path.stem.removesuffix(".tar")).exists()
        return None if is_extracted else f"{path}: an archive inside a source is not searched; extract it"
    return None


def list_files(root: Path) -> Listing:
    paths, drives = (_list_members(root), []) if root.is_file() else _walk_directory(root)
    paths.sort()
    shapes = [path for path in paths if path.suffix.lower() in SHAPES and not is_shape_path(path)]
    tables = [path for path in paths if path.name.lower() in (*TABLES, *UNSUPPORTED_TABLES)]
    return Listing(shapes, drives, tables, list(filter(None, map(_describe_unsupported_file, paths))))
