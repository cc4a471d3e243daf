"""Large arrays that are reused, since fresh memory is faulted in page by page."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # a cache line
POOLED_FROM = 1 << 17  # bytes; the allocator reuses smaller blocks by itself
IDLE_LIMIT = 1 << 30  # bytes kept for reuse
ALWAYS_KEPT = 1 << 27  # of those; with none, two sizes that take turns would evict each other for ever

_idle: deque[np.ndarray] = deque()  # oldest first; its operations are atomic, so finalisers need no lock


def _allocate(size: int) -> np.ndarray:
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


def _idle_bytes() -> int:
    return sum(map(len, tuple(_idle)))


def _take(size: int) -> np.ndarray:
    """An idle block of `size` bytes or a little more, or else a new one."""
    for _ in range(len(_idle)):
        try:
            block = _idle.pop()
        except IndexError:  # another thread took the last
            break
        if size <= len(block) <= size * 3 // 2:
            return block
        _idle.appendleft(block)
    # Nothing fits, so the job has changed: give back as much as is about to be taken.
    excess = min(size, _idle_bytes() - ALWAYS_KEPT)
    with suppress(IndexError):
        while excess > 0:
            excess -= len(_idle.popleft())
    return _allocate(size * 9 // 8)


def _release(block: np.ndarray) -> None:
    if len(block) + _idle_bytes() <= IDLE_LIMIT:
        _idle.append(block)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`, aligned to a cache line. The memory is reused once nothing refers to the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < POOLED_FROM:
        return _allocate(size).view(dtype).reshape(shape)
    block = _take(size)
    # Through a memoryview, NumPy makes every later view refer to `owner` and not to the block behind it.
    owner = np.frombuffer(block.data[:size], dtype)
    weakref.finalize(owner, _release, block).atexit = False
    return owner.reshape(shape)


def release_idle() -> None:
    """Give the memory that is kept for reuse back to the system."""
    _idle.clear()
