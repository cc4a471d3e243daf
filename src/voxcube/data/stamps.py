"""Telling when a source has changed, without reading it."""

import os
from pathlib import Path

from voxcube.io.companions import companions_of
from voxcube.io.files import holder


def status(path: Path) -> os.stat_result:
    """Of a file or of its archive."""
    file = holder(path)
    return file.stat() if file.exists() else file.lstat()


def stamp(path: Path) -> str:
    """Changes with the file, and with the buffers, materials and textures that it names."""
    own, others = status(path), sum(each.stat().st_mtime_ns for each in companions_of(path))
    return f"{path.resolve()}|{own.st_size}|{own.st_mtime_ns}|{others}"
