"""How kernels are compiled, cached on disk and spread over threads."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

Kernel = Callable[..., Any]

# Numba sees a change to a kernel's own file, but not to these, which are compiled into kernels elsewhere.
_SHARED_SOURCES = (Path(__file__).with_name(f"{name}.py") for name in ("blocks", "jit", "morton", "simd"))
_HELPERS = f"_{zlib.crc32(b''.join(path.read_bytes() for path in _SHARED_SOURCES)):08x}"


def _jit_with_cache(function: Kernel, **options: Any) -> Kernel:
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # no cache directory is writable, so each process compiles the kernel
        return numba.njit(nogil=True, **options)(function)


def compiled(function: Kernel) -> Kernel:
    """Compile on first use. Numba caches beside the source or, where that is read-only, in the user's cache."""
    function.__qualname__ += _HELPERS  # part of the cache file's name
    return _jit_with_cache(function, error_model="numpy")


def inlined(function: Kernel) -> Kernel:
    """A helper of other kernels, never called from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, error_model="numpy", _nrt=False)(function)


def thread_count() -> int:
    """PyTorch's setting rules once it is loaded; before that, the cores that this process may use."""
    allowed = numba.config.NUMBA_NUM_THREADS
    torch = sys.modules.get("torch")
    return min(torch.get_num_threads(), allowed) if torch else allowed


def parts_for(work: int, grain: int) -> int:
    """How many threads to use so that each gets at least `grain` units of `work`."""
    return max(1, min(thread_count(), work // grain))


@inlined
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one part."""
    return count * part // parts, count * (part + 1) // parts


def _spread(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in numba.prange(parts):
        body(numba.int64(part), parts, *arguments)  # type: ignore[name-defined]  # noqa: F821


def threaded(function: Kernel) -> Kernel:
    """Turn `function(part, parts, ...)` into `kernel(parts, ...)`, which runs every part on a thread of its own.

    One part runs on the caller's thread and starts no pool, so forked data loaders are safe.
    """
    serial = compiled(function)
    # Numba cannot cache a closure over a kernel. So each kernel gets a copy of `_spread` that finds
    # it among its globals, and whose cache goes stale with the kernel's own file.
    name = f"{function.__qualname__}_on_threads"
    code = _spread.__code__.replace(co_filename=function.__code__.co_filename, co_name=name, co_qualname=name)
    copy = FunctionType(code, {"numba": numba, "body": serial, "__name__": function.__module__})
    parallel = _jit_with_cache(copy, parallel=True)

    def kernel(parts: int, *arguments: Any) -> None:
        if parts == 1:
            serial(0, 1, *arguments)
            return
        torch = sys.modules.get("torch")
        wanted = torch.get_num_threads() if torch else None
        numba.set_num_threads(thread_count())
        parallel(parts, arguments)
        # The two libraries share one OpenMP runtime, whose thread count Numba resets as it starts.
        if torch and torch.get_num_threads() != wanted:
            torch.set_num_threads(wanted)

    return kernel
