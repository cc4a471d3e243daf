"""Temporary directories for uploads and downloads, whose paths must not appear in messages."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxcube.errors import InputError

DIRECTORY_PREFIX = "voxcube-viewer-"
NESTED_NAMES = ("_",) * 3


def remove_temporary_paths(message: str) -> str:
    """Return `message` with files in the viewer's temporary directories named by their relative paths."""
    root = Path(tempfile.gettempdir())
    prefixes = [str(directory / DIRECTORY_PREFIX) for directory in (root.resolve(), root)]
    prefixes += [repr(prefix)[1:-1] for prefix in prefixes]  # `OSError` escapes backslashes
    return re.sub(rf"(?:{'|'.join(map(re.escape, prefixes))})\w+(?:[/\\]+_(?![\w.]))*[/\\]*", "", message)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield an empty directory. Input and file system errors become an `InputError` without its path."""
    with tempfile.TemporaryDirectory(prefix=DIRECTORY_PREFIX) as root:
        # Readers look for sidecar files up to three directories above a file, and name them in their errors.
        directory = Path(root, *NESTED_NAMES)
        directory.mkdir(parents=True)
        try:
            yield directory
        except (InputError, OSError) as error:
            raise InputError(remove_temporary_paths(str(error))) from None
