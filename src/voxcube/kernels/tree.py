"""Building and searching VDB-style topology: sorted 8³ leaves, each with a 512-bit mask.

A tree is three arrays. leaves [L, 4] int32 holds (sample, i // 8, j // 8, k // 8); masks [L, 64]
uint8 holds the voxels' bits in Morton order; offsets [L + 1] int32 holds each leaf's first row.
`samples` is [N] int64, or empty when all voxels belong to sample 0.
"""

import functools
from typing import Any

import numpy as np
from numba.core import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from voxcube.kernels import buffers
from voxcube.kernels.jit import compiled, inlined, parts_for, share, threaded
from voxcube.kernels.morton import BIT_OF_CELL, CELL_OF_BIT, leaf_keys

Tree = tuple[np.ndarray, np.ndarray, np.ndarray]
Leaf = tuple[int, int, int, int]
ONE_SAMPLE = np.empty(0, np.int64)
NO_LEAF = (-1, 0, 0, 0)
GRAIN = 2048  # voxels that are worth a thread


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@inlined
def _leaf_of(ijk: np.ndarray, samples: np.ndarray, row: int) -> Leaf:
    return samples[row] if len(samples) else 0, ijk[row, 0] >> 3, ijk[row, 1] >> 3, ijk[row, 2] >> 3


@inlined
def _bit_of(ijk: np.ndarray, row: int) -> int:
    return BIT_OF_CELL[(ijk[row, 0] & 7) << 6 | (ijk[row, 1] & 7) << 3 | ijk[row, 2] & 7]


@inlined
def _slot_of(slots: np.ndarray, leaves: np.ndarray, leaf: Leaf) -> int:
    """The slot of an open-addressed hash table that holds `leaf`, or the free one where it belongs."""
    b, i, j, k = leaf
    mixed = b * 0x2545F4914F6CDD1D + i * 0x61C8864680B583EB + j * 0x3C79AC492BA7B653 + k * 0x1C69B3F74AC4AE35
    slot = mixed >> 32 & len(slots) - 1
    while True:
        at = slots[slot]
        if at < 0 or ((leaves[at, 1] ^ i) | (leaves[at, 2] ^ j) | (leaves[at, 3] ^ k) | (leaves[at, 0] ^ b)) == 0:
            return slot
        slot = slot + 1 & len(slots) - 1


@compiled
def _fill_slots(slots: np.ndarray, leaves: np.ndarray) -> None:
    for at in range(len(leaves)):
        slots[_slot_of(slots, leaves, (leaves[at, 0], leaves[at, 1], leaves[at, 2], leaves[at, 3]))] = at


def _hashed(leaves: np.ndarray, capacity: int) -> np.ndarray:
    slots = np.full(4 << capacity.bit_length(), -1, np.int32)
    _fill_slots(slots, leaves)
    return slots


@compiled
def _insert(
    ijk: np.ndarray,
    samples: np.ndarray,
    start: int,
    slots: np.ndarray,
    leaves: np.ndarray,
    words: np.ndarray,
    used: int,
) -> tuple[int, int]:
    """Set the bits of rows from `start` on, until `leaves` is full. Returns (next row, leaves in use)."""
    current, at = NO_LEAF, 0
    for row in range(start, len(ijk)):
        leaf = _leaf_of(ijk, samples, row)
        if leaf != current:
            current, slot = leaf, _slot_of(slots, leaves, leaf)
            if slots[slot] < 0:
                if used == len(leaves):
                    return row, used
                leaves[used, 0], leaves[used, 1], leaves[used, 2], leaves[used, 3] = leaf
                slots[slot] = used
                used += 1
            at = slots[slot]
        bit = _bit_of(ijk, row)
        words[at, bit >> 6] |= 1 << (bit & 63)
    return len(ijk), used


def build(ijk: np.ndarray, samples: np.ndarray = ONE_SAMPLE) -> Tree:
    """The tree of [N, 3] int32 coordinates, in any order and with repeats."""
    capacity = len(ijk) // 32 + 64
    leaves, words = np.zeros((capacity, 4), np.int32), np.zeros((capacity, 8), np.int64)
    row, used = _insert(ijk, samples, 0, _hashed(leaves[:0], capacity), leaves, words, 0)
    while row < len(ijk):
        leaves, words = np.vstack([leaves, 0 * leaves]), np.vstack([words, 0 * words])
        row, used = _insert(ijk, samples, row, _hashed(leaves[:used], len(leaves)), leaves, words, used)
    order = np.lexsort(leaf_keys(leaves[:used].astype(np.int64))[::-1])
    masks = words[order].view(np.uint8)
    return leaves[order], masks, count_rows(masks)


def count_rows(masks: np.ndarray) -> np.ndarray:
    """The offsets that go with `masks`."""
    offsets = np.zeros(len(masks) + 1, np.int32)
    np.cumsum(np.bitwise_count(masks.view(np.uint64)).sum(1), out=offsets[1:])
    return offsets


@threaded
def _coordinates(
    part: int, parts: int, leaves: np.ndarray, words: np.ndarray, offsets: np.ndarray, ijk: np.ndarray
) -> None:
    first, last = share(len(leaves), part, parts)
    for at in range(first, last):
        row = offsets[at]
        for w in range(8):
            word = words[at, w]
            while word:
                bit = w << 6 | trailing_zeros(word)
                for axis in range(3):
                    ijk[row, axis] = leaves[at, axis + 1] << 3 | CELL_OF_BIT[bit, axis]
                word &= word - 1
                row += 1


def coordinates(tree: Tree) -> np.ndarray:
    """[N, 3] int32, in row order."""
    leaves, masks, offsets = tree
    ijk = buffers.empty((int(offsets[-1]), 3), np.int32)
    _coordinates(parts_for(len(ijk), 8 * GRAIN), leaves, masks.view(np.int64), offsets, ijk)
    return ijk


@threaded
def _lookup(
    part: int,
    parts: int,
    slots: np.ndarray,
    leaves: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    ijk: np.ndarray,
    samples: np.ndarray,
    rows: np.ndarray,
) -> None:
    current, at = NO_LEAF, -1
    first, last = share(len(ijk), part, parts)
    for query in range(first, last):
        leaf = _leaf_of(ijk, samples, query)
        if leaf != current:
            current, at = leaf, slots[_slot_of(slots, leaves, leaf)]
        bit = _bit_of(ijk, query)
        rows[query] = -1
        if at >= 0 and words[at, bit >> 6] >> (bit & 63) & 1:
            row = offsets[at] + _popcount(words[at, bit >> 6] & (1 << (bit & 63)) - 1)
            for w in range(8):
                row += _popcount(words[at, w]) * (w < bit >> 6)
            rows[query] = row


def _searchable(tree: Tree) -> tuple[np.ndarray, ...]:
    leaves, masks, offsets = tree
    return _hashed(leaves, len(leaves)), leaves, masks.view(np.int64), offsets


def lookup(tree: Tree, ijk: np.ndarray, samples: np.ndarray = ONE_SAMPLE) -> np.ndarray:
    """[N] int64: the row of each coordinate, or -1."""
    rows = buffers.empty((len(ijk),), np.int64)
    _lookup(parts_for(len(ijk), 4 * GRAIN), *_searchable(tree), ijk, samples, rows)
    return rows


@functools.cache
def _window_layout(size: int) -> tuple[np.ndarray, ...]:
    """How a leaf and the rim that its windows reach are laid out in one small cube.

    Returns, for each of the 27 leaves around, the mask words that fall in the cube [27, 8] and the
    place of every bit [27, 512]; the step from a voxel's place to each of its window's [size³]; and for
    each bit, a mask of the 27 leaves that its window reaches [512].
    """
    reach, side = (size - 1) // 2, 7 + size
    strides = np.array([side * side, side, 1])
    cells = CELL_OF_BIT + 8 * (np.indices((3, 3, 3)).reshape(3, -1).T[:, None] - 1) + reach
    inside = ((cells >= 0) & (cells < side)).all(2)
    window = np.indices((size,) * 3).reshape(3, -1).T - reach
    reached = np.bitwise_or.reduce(1 << ((CELL_OF_BIT[:, None] + window >> 3) + 1) @ [9, 3, 1], axis=1)
    words = np.packbits(inside, axis=1, bitorder="little").copy().view(np.int64)
    return words, cells @ strides, window @ strides, reached


@threaded
def _window(
    part: int,
    parts: int,
    slots: np.ndarray,
    leaves: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    ijk: np.ndarray,
    samples: np.ndarray,
    inside: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    reached: np.ndarray,
    table: np.ndarray,
) -> None:
    cube, centres = np.empty(places[13, 511] + steps[-1] + 1, np.int32), np.empty(512, np.int32)
    query, last = share(len(ijk), part, parts)
    while query < last:
        leaf = _leaf_of(ijk, samples, query)
        run = around = 0
        while run < 512 and query + run < last and _leaf_of(ijk, samples, query + run) == leaf:
            bit = _bit_of(ijk, query + run)
            centres[run], around = places[13, bit], around | reached[bit]
            run += 1
        for place in range(len(cube)):
            cube[place] = -1
        while around:
            n, around = trailing_zeros(around), around & around - 1
            near = leaf[0], leaf[1] + n // 9 - 1, leaf[2] + n // 3 % 3 - 1, leaf[3] + n % 3 - 1
            at = slots[_slot_of(slots, leaves, near)]
            if at < 0:
                continue
            row = offsets[at]
            for w in range(8):
                word = words[at, w]
                wanted = word & inside[n, w]
                while wanted:
                    bit = trailing_zeros(wanted)
                    cube[np.uint64(places[n, w << 6 | bit])] = row + _popcount(word & (1 << bit) - 1)
                    wanted &= wanted - 1
                row += _popcount(word)
        for k in range(len(steps)):
            step = steps[k]
            for r in range(run):
                table[k, np.uint64(query + r)] = cube[np.uint64(centres[r] + step)]
        query += run


def window(tree: Tree, ijk: np.ndarray, samples: np.ndarray, size: int) -> np.ndarray:
    """[size³, N] int32: the rows of the voxels around each coordinate, or -1. Fast for sorted coordinates."""
    table = buffers.empty((size**3, len(ijk)), np.int32)
    _window(parts_for(len(ijk), GRAIN), *_searchable(tree), ijk, samples, *_window_layout(size), table)
    return table


@threaded
def _transpose(part: int, parts: int, table: np.ndarray, out: np.ndarray) -> None:
    first, last = share(len(table), part, parts)
    for k in range(first, last):
        for row in range(out.shape[1]):
            out[k, row] = -1
        for row in range(table.shape[1]):
            if table[k, row] >= 0:
                out[k, table[k, row]] = row


def transpose(table: np.ndarray, rows: int) -> np.ndarray:
    """[K, rows]: for each offset, the column of `table` that names each row, or -1."""
    out = buffers.empty((len(table), rows), np.int32)
    _transpose(parts_for(rows, GRAIN), table, out)
    return out
