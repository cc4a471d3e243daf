"""Cancellation of long work from another thread, at any stage."""

import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# These packages compute on their arguments and have no global state, so any of their calls can be abandoned.
# `kernels` is excluded, since Numba's compiler and the buffer pool's finalizers call into it.
INTERRUPTIBLE_MODULES = (
    "voxcube.geometry.",
    "voxcube.io.",
    "voxcube.models.",
    "voxcube.pipeline.",
    "voxcube.sparse.",
    "voxcube.texture.",
)


class CancelledError(BaseException):
    """The user pressed Stop. Like `KeyboardInterrupt`, it passes through handlers of ordinary errors."""


def _is_interruptible(frame: FrameType) -> bool:
    """Return whether `frame` starts a plain function. A resumed generator may be a context manager's cleanup."""
    if frame.f_code.co_flags & inspect.CO_GENERATOR or frame.f_code.co_name.startswith("__"):
        return False
    return frame.f_globals.get("__name__", "").startswith(INTERRUPTIBLE_MODULES)


class Cancellation:
    """Makes every call into the library a cancellation point, so that no algorithm needs a callback of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_active = self._is_requested = False

    def request_stop(self) -> bool:
        """Cancel the active block, from any thread. Return whether there is one, which is then certain to raise."""
        with self._lock:
            self._is_requested = self._is_active
            return self._is_requested

    def raise_if_requested(self) -> None:
        if self._is_requested:
            raise CancelledError

    def _check_call(self, frame: FrameType, event: str, _: Any) -> None:
        if self._is_requested and event == "call" and _is_interruptible(frame):
            raise CancelledError

    @contextmanager
    def watch_block(self) -> Iterator[None]:
        """Run a block on this thread that raises `CancelledError` if `request_stop` is called before it ends."""
        previous_profiler = sys.getprofile()
        self._is_active = True
        if previous_profiler is None:  # an active profiler cannot be restored reliably
            sys.setprofile(self._check_call)
        try:
            yield
        finally:
            if previous_profiler is None:
                sys.setprofile(None)
            with self._lock:
                was_requested = self._is_requested
                self._is_active = self._is_requested = False
            if was_requested:
                raise CancelledError
