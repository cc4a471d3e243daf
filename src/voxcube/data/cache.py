"""Keeping the results of a pure function, up to a number of bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
OVERHEAD = 1500  # bytes of Python objects around an entry's arrays


class BoundedCache(Generic[Key, Value]):
    """Keys come at random, so evicting would gain nothing: once full, it keeps what it has.

    With `evict`, which suits keys that keep increasing, it drops the least recently used values instead.
    """

    def __init__(
        self, compute: Callable[[list[Key]], list[Value]], size: Callable[[Value], int], limit: int, evict: bool = False
    ) -> None:
        self._compute, self._size, self._room, self._evict = compute, size, limit, evict
        self._kept: OrderedDict[Key, Value] = OrderedDict()

    def store(self, key: Key, value: Value) -> None:
        if key in self._kept:
            self._kept.move_to_end(key)
            return
        while self._evict and self._kept and self._room <= 0:
            self._room += self._size(self._kept.popitem(last=False)[1]) + OVERHEAD
        if self._room > 0:
            self._kept[key] = value
            self._room -= self._size(value) + OVERHEAD

    def missing(self, keys: Sequence[Key]) -> list[Key]:
        return [key for key in dict.fromkeys(keys) if key not in self._kept]

    def __call__(self, keys: Sequence[Key]) -> list[Value]:
        missing = self.missing(keys)
        fresh = dict(zip(missing, self._compute(missing), strict=True)) if missing else {}
        values = [fresh[key] if key in fresh else self._kept[key] for key in keys]
        for key, value in zip(keys, values, strict=True):
            self.store(key, value)
        return values
