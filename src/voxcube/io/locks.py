"""Keeping jobs that share a folder out of each other's way. A lock ends with its process, however that ends."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

log = logging.getLogger(__name__)


def lock_in(folder: Path, name: str = "folder") -> BaseFileLock:
    return FileLock(folder / f".{name}.lock")


def is_won(lock: BaseFileLock) -> bool:
    """Takes the lock unless another job holds it."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Waits for any other job's turn to end. Folders that it made go again if nothing was put in them."""
    made = list(itertools.takewhile(lambda each: not each.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    lock = lock_in(folder)
    if not is_won(lock):
        log.info("Waiting for another job that is writing to %s", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # another job may have come meanwhile
            if made and all(path.suffix == ".lock" for path in folder.iterdir()):
                for path in folder.iterdir():
                    path.unlink()
                for each in made:
                    each.rmdir()
