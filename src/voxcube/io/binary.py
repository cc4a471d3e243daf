"""Reading little-endian records that may be cut short or lie about their sizes."""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class Cursor:
    def __init__(self, data: bytes | memoryview) -> None:
        self.data, self.at = memoryview(data), 0

    def __bool__(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> memoryview:
        start, self.at = self.at, self.at + size
        if not 0 <= start <= self.at <= len(self.data):
            raise ValueError("it is cut short")
        return self.data[start : self.at]

    def values(self, layout: str) -> tuple[Any, ...]:
        """In the notation of `struct`."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def value(self, layout: str = "i") -> Any:
        return self.values(layout)[0]

    def array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        return np.frombuffer(self.take(int(count) * np.dtype(dtype).itemsize), dtype)

    def string(self) -> bytes:
        """One that follows its length."""
        return bytes(self.take(self.value()))


def strings(*texts: bytes) -> bytes:
    """Each after its length."""
    return b"".join(struct.pack("<i", len(text)) + text for text in texts)
