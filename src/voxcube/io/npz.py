"""Voxels as NumPy arrays: `ijk`, `voxel_size`, `origin`, and one array an attribute."""

import tokenize
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np

from voxcube.errors import InputError
from voxcube.geometry.voxels import Voxels
from voxcube.io.arrays import read_array
from voxcube.io.cells import COORDINATE_LIMIT, check_count
from voxcube.io.colours import pop_colour
from voxcube.io.files import MAX_SQUEEZE, Readable, check_version, is_bomb, size_of
from voxcube.kernels import tree

VERSION = 1
CHANNELS = {"normal": 3, "surface": 6}  # of the attributes that voxcube itself reads


def read_arrays(path: Readable) -> dict[str, np.ndarray]:
    """Every array of an archive. Pickled ones are refused."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if is_bomb(size_of(path), sum(member.file_size for member in members)):
                raise ValueError(f"it unpacks to over {MAX_SQUEEZE} times its size")
            return {member.filename[:-4]: read_array(archive.open(member), member.file_size) for member in members}
    except (ValueError, EOFError, RuntimeError, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a readable .npz file ({error})") from None


def _finite(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _in_order(ijk: np.ndarray) -> bool:
    """Whether they are sorted and distinct already, as voxcube writes them, so that no array needs a copy."""
    topology, step = tree.build(ijk), 1 << 22
    found = ((start, tree.lookup(topology, ijk[start : start + step])) for start in range(0, len(ijk), step))
    return all(np.array_equal(rows, np.arange(start, start + len(rows))) for start, rows in found)


def read(path: Readable) -> Voxels:
    arrays = read_arrays(path)
    check_version(path, arrays.pop("version", np.array(VERSION)).tolist(), VERSION)

    def take(name: str, *shapes: tuple[int, ...]) -> np.ndarray:
        if name not in arrays:
            raise InputError(f"{path}: has no array {name!r}")
        array = arrays.pop(name)
        if array.shape not in shapes or array.dtype.kind not in "iuf" or not _finite(array):
            raise InputError(f"{path}: {name!r} must be finite numbers of shape {shapes[0]}, not {array.shape}")
        return array

    count = arrays["ijk"].size // 3 if "ijk" in arrays else 0
    ijk, voxel_size, origin = take("ijk", (count, 3)), take("voxel_size", (), (1,)).item(), take("origin", (3,))
    if not count:
        raise InputError(f"{path}: holds no voxels")
    check_count(count)
    if max(-int(ijk.min()), int(ijk.max())) > COORDINATE_LIMIT or (ijk.dtype.kind == "f" and (ijk % 1).any()):
        raise InputError(f"{path}: 'ijk' must be whole numbers within ±{COORDINATE_LIMIT}")
    if voxel_size <= 0:
        raise InputError(f"{path}: 'voxel_size' must be positive, not {voxel_size}")
    classes = tuple(map(str, np.ravel(arrays.pop("classes", []))))
    crs = str(arrays.pop("crs", ""))
    known = ((name, take(name, (count, width))) for name, width in CHANNELS.items() if name in arrays)
    attributes = {name: array.astype(np.float32, copy=False) for name, array in known}
    attributes |= {name: array for name, array in arrays.items() if array.shape[:1] == (count,)}
    attributes |= {name: array.astype(np.float32) for name, array in attributes.items() if array.dtype == np.float16}
    if (labels := attributes.get("semantic")) is not None:
        if labels.size != count or labels.dtype.kind not in "biuf" or (labels.dtype.kind == "f" and (labels % 1).any()):
            raise InputError(f"{path}: 'semantic' must be one whole number a voxel")
        attributes["semantic"] = labels.ravel() if labels.dtype.kind in "iu" else labels.ravel().astype(np.int32)
    if "colour" in attributes and attributes["colour"].shape[1:] not in ((3,), (4,)):
        raise InputError(f"{path}: 'colour' must have shape {(count, 3)}, not {attributes['colour'].shape}")
    attributes |= pop_colour(attributes)
    cells = np.ascontiguousarray(ijk, np.int32)
    voxels = Voxels(cells, float(voxel_size), origin.astype(np.float64), attributes, classes, crs)
    return voxels if _in_order(cells) else voxels.sorted()


def write(voxels: Voxels, file: BinaryIO) -> None:
    arrays: dict[str, Any] = {"ijk": voxels.ijk, "voxel_size": voxels.voxel_size, "origin": voxels.origin}
    if voxels.classes:
        arrays["classes"] = np.array(voxels.classes)
    if voxels.crs:
        arrays["crs"] = voxels.crs
    np.savez(file, **{**voxels.attributes, **arrays, "version": VERSION})
