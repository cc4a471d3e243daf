"""Identifying the content of a dataset, independently of paths, timestamps and order."""

import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path

from voxcube.errors import InputError


def compute_digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for text in sorted(map(ascii, values)):
        digest.update(text.encode())
    return digest.hexdigest()


def compute_shape_digest(path: Path) -> str:
    """An `.npz` file lists the checksum of each array, so the arrays need not be read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return compute_digest((member.filename, member.file_size, member.CRC) for member in archive.infolist())
    except (zipfile.BadZipFile, FileNotFoundError):
        raise InputError(f"{path}: is missing or corrupt; delete it and run `voxcube prepare` again") from None
