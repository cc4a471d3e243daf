"""Making examples ahead of need in other processes, so that a GPU does not wait for the voxelizer."""

import functools
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
KEYS_A_JOB = 8
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_in_this_worker: list[Callable[[Any], Any]] = []


@functools.cache
def _open_parent_pipe() -> tuple[Connection, Connection]:
    return multiprocessing.Pipe(duplex=False)


def get_parent_connection() -> Connection:
    """Return the read end of a pipe that the operating system closes when this process exits."""
    return _open_parent_pipe()[0]


def end_with(parent: Connection) -> None:
    """Makes this worker end soon after its parent, even one that is killed."""

    def watch() -> None:
        # On Windows `os.getppid` keeps returning the ID of a parent that has exited.
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _start(make: Callable[[Any], Any], parent: Connection) -> None:
    """Ctrl-C and preemption reach a whole job, and the trainer needs its workers until it has saved its step."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    end_with(parent)
    _in_this_worker.append(make)


def _work(keys: list[Any]) -> dict[Any, Any]:
    return {key: _in_this_worker[0](key) for key in keys}


class Feeder(Generic[Key, Value]):
    """`make` is pure, so its results are the same with any number of workers, or none."""

    def __init__(self, make: Callable[[Key], Value], workers: int) -> None:
        self._make, given = make, (make, get_parent_connection())
        self._pool = workers and ProcessPoolExecutor(workers, initializer=_start, initargs=given, env=ONE_THREAD)
        self._ordered: dict[Key, Future[dict[Key, Value]]] = {}

    def order(self, keys: Iterable[Key]) -> None:
        new = iter([key for key in dict.fromkeys(keys) if key not in self._ordered])
        while self._pool and (job := list(itertools.islice(new, KEYS_A_JOB))):
            self._ordered |= dict.fromkeys(job, self._pool.submit(_work, job))

    def __call__(self, keys: Sequence[Key]) -> list[Value]:
        self.order(keys)
        made = {k: self._ordered.pop(k).result()[k] if self._pool else self._make(k) for k in dict.fromkeys(keys)}
        return [made[key] for key in keys]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
