"""Morton order, with x the most significant axis. These functions take NumPy arrays and tensors alike."""

from typing import Any

import numpy as np

LEAF_BITS = 29  # an int32 coordinate, less the three bits inside a leaf


def _spread(value: Any) -> Any:
    """Put two zeros after each of 21 bits."""
    value = (value | value << 32) & 0x1F00000000FFFF
    value = (value | value << 16) & 0x1F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


def encode(ijk: Any) -> Any:
    """[N, 3] int64 below 2²¹ -> [N] codes."""
    bits = _spread(ijk)
    return bits[:, 0] << 2 | bits[:, 1] << 1 | bits[:, 2]


def leaf_keys(leaves: Any) -> tuple[Any, Any]:
    """[L, 4] int64 (sample, i, j, k) -> the high and low words of a key that orders leaves."""
    shifted = leaves[:, 1:] + (1 << LEAF_BITS - 1)
    return leaves[:, 0] << 24 | encode(shifted >> 21), encode(shifted & (1 << 21) - 1)


_CELLS = np.indices((8, 8, 8)).reshape(3, -1).T.astype(np.int64)
BIT_OF_CELL = encode(_CELLS).astype(np.int32)  # [512], indexed by 64 i + 8 j + k
CELL_OF_BIT = _CELLS[np.argsort(BIT_OF_CELL)].astype(np.int32)  # [512, 3]
