"""Finding files, also inside archives; writing them whole or not at all; JSON with a format version."""

import dataclasses
import functools
import json
import logging
import os
import secrets
import shutil
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, cast

from voxcube.errors import InputError

log = logging.getLogger(__name__)
Readable = Path | zipfile.Path
MAX_MEMBER_BYTES = 4 << 30
ALWAYS_UNPACKED, MAX_SQUEEZE = 1 << 30, 200  # past so many bytes, data may unpack to so many times its size at most

# How files of other kinds start: what to call each, and the suffixes under which it is at home.
SIGNATURES = {
    b"version https://git-lfs": ("a Git LFS pointer; run `git lfs pull`", ""),
    b"<!doctype html": ("a web page; download it again", ""),
    b"<html": ("a web page; download it again", ""),
    b"\x1f\x8b\x08": ("packed with gzip; unpack it", ".bin"),
    b"\x89PNG\r\n": ("a PNG picture", ""),
    b"\xd0\xcf\x11\xe0": ("an Office document; save a table as CSV", ".bin"),
    b"PK\x03\x04": ("a ZIP archive, an .npz file or a workbook", ".npz .bin"),
    b"glTF\x02": ("a .glb file", ".glb .gltf"),
    b"ply\n": ("a .ply file", ".ply"),
    b"ply\r\n": ("a .ply file", ".ply"),
    b"\x93NUMPY": ("an .npy file", ".npy"),
    b"VOX \x96": ("a .vox file", ".vox"),
    b"VOX \xc8": ("a .vox file", ".vox"),
    b"GOX \x02": ("a .gox file", ".gox"),
    b"#binvox": ("a .binvox file", ".binvox"),
    b" BDV\0": ("a .vdb file", ".vdb"),
    b"NanoVDB": ("an .nvdb file", ".nvdb"),
}


def check_kind(path: Readable) -> None:
    """Refuse a file that is empty, or plainly not what its suffix says."""
    with path.open("rb") as file:
        start = file.read(32).lower()
    if not start:
        raise InputError(f"{path}: is empty")
    for signature, (kind, suffixes) in SIGNATURES.items():
        if start.startswith(signature.lower()) and path.suffix.lower() not in suffixes.split():
            raise InputError(f"{path}: despite its suffix, it is {kind}")


def is_bomb(packed: int, unpacked: int) -> bool:
    return unpacked > max(ALWAYS_UNPACKED, MAX_SQUEEZE * packed)


@functools.lru_cache(maxsize=4)
def _archive(path: Path, _modified: int, _process: int) -> zipfile.Path:
    try:
        archive = zipfile.Path(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a readable ZIP archive ({error})") from None
    if any(member.file_size > MAX_MEMBER_BYTES for member in archive.root.infolist()):
        raise InputError(f"{path}: holds a file of over 4 GB; unpack it first")
    if any(is_bomb(member.compress_size, member.file_size) for member in archive.root.infolist()):
        raise InputError(f"{path}: holds a file that unpacks to over {MAX_SQUEEZE} times its size; unpack it first")
    return archive


def open_archive(path: Path) -> zipfile.Path:
    """Kept open, since its list of members is long."""
    return _archive(path.absolute(), path.stat().st_mtime_ns, os.getpid())


def holder(path: Path) -> Path:
    """The file on disk: the ZIP archive that `path` leads into, or else `path` itself."""
    return path if path.exists() else next((parent for parent in path.parents if parent.is_file()), path)


def locate(path: Path) -> Readable:
    """A file that exists. `pack.zip/chair.obj` is a member of that archive."""
    outer = holder(path)
    found = open_archive(outer) / path.relative_to(outer).as_posix() if outer != path else path
    if not found.exists():
        raise InputError(f"{path}: no such file")
    return found


def size_of(path: Readable) -> int:
    return path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size


def folder_of(path: Readable) -> Readable:
    return path.absolute().parent if isinstance(path, Path) else cast(Readable, path.parent)


@functools.lru_cache(maxsize=8)
def _spellings(folder: Path, _modified: int) -> dict[str, str]:
    """Kept, or a folder whose meshes all lack their materials would be listed once for each."""
    return {child.name.lower(): child.name for child in folder.iterdir()}


def _spelt(folder: Readable, name: str) -> str:
    if isinstance(folder, Path):
        return _spellings(folder, folder.stat().st_mtime_ns).get(name.lower(), name)
    return next((child.name for child in folder.iterdir() if child.name.lower() == name.lower()), name)


def _follow(place: Readable, parts: tuple[str, ...]) -> Readable | None:
    for part in parts:
        place = place / (_spelt(place, part) if not (place / part).exists() and place.is_dir() else part)
    return place if place.is_file() else None


def find_companion(path: Readable, name: str) -> Readable | None:
    """The material file or texture that `path` calls `name`, in any letter case and with either separator.

    A downloaded mesh must not get the user's other files read, so the search goes one folder up at most.
    """
    written = PureWindowsPath(name.strip('"'))
    folders = [folder_of(path), *([path.resolve().parent] if isinstance(path, Path) and path.is_symlink() else [])]
    climbs = written.parts[:1] == ("..",)
    routes = [(folder_of(folder) if climbs else folder, written.parts[climbs:]) for folder in folders]
    routes = [(start, parts) for start, parts in routes if not written.anchor and ".." not in parts]
    routes += [(folder, (*below, written.name)) for folder in folders for below in ((), ("textures",))]
    return next(filter(None, (_follow(*route) for route in routes)), None)


def companion(path: Readable, name: str) -> Readable | None:
    """As `find_companion`, with a warning if there is none."""
    found = find_companion(path, name)
    if found is None:
        log.warning("%s: cannot find %r, so its colours are left out", path, name)
    return found


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode, the access control list and, where this user is allowed to, the group and the owner."""
    if sys.platform != "win32":
        for owner, group in ((-1, source.stat().st_gid), (source.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(target, owner, group)
    with suppress(PermissionError):  # FAT and some network file systems have fixed permissions
        shutil.copystat(source, target)
    target.touch()  # `copystat` also copies the modification time


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, whose file then takes its place."""
    path = path.resolve()  # write through a link
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(8)}.partial")
    try:
        partial.touch(0o600 if path.exists() else 0o666, exist_ok=False)  # private until it has the old permissions
        yield partial
        if path.is_file():
            _copy_permissions(path, partial)
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):  # as for a full disk
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    with _staged(path) as partial, _synced(partial) as file:
        yield file


def write_together(files: Iterable[tuple[Path, bytes]]) -> None:
    """None is replaced until all are on the disk. The first is replaced last."""
    with ExitStack() as staged:
        for path, data in files:
            with _synced(staged.enter_context(_staged(path))) as file:
                file.write(data)


def remove_partials(folder: Path, names: str) -> None:
    """What killed jobs left of the files that match `names`. No live job may be writing those."""
    for partial in folder.glob(f".{names}.{'[0-9a-f]' * 16}.partial"):
        partial.unlink(missing_ok=True)


def read_text(path: Readable) -> str:
    """In whatever encoding it was saved: by its byte order mark, as UTF-8, or as charset-normalizer guesses."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8"]).unicode_markup or ""


def check_version(path: Readable, found: Any, version: int) -> None:
    if not isinstance(found, int) or found > version:
        raise InputError(f"{path}: format version {found} is newer than this voxcube reads ({version}); upgrade it")


def versioned(kind: str, version: int, values: dict[str, Any]) -> Iterator[bytes]:
    """JSON in small pieces, since a dataset's may be long. `values` may hold dataclasses."""
    encoder = json.JSONEncoder(indent=1, default=dataclasses.asdict)
    yield from map(str.encode, encoder.iterencode({"format": kind, "version": version, **values}))
    yield b"\n"


def write_versioned(path: Path, kind: str, version: int, values: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.writelines(versioned(kind, version, values))


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None
    if not isinstance(values, dict) or values.pop("format", None) != kind:
        raise InputError(f"{path}: does not describe a {kind}")
    check_version(path, values.pop("version", None), version)
    return values
