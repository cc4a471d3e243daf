"""Sparse convolution and its weight gradient, over a table of neighbours.

Both walk tiles of output rows, which Morton order keeps close in space, so the inputs stay in
cache while every kernel offset passes over them. Only pairs that exist are multiplied.
Arrays are float32, or uint16 holding bfloat16.
"""

import numpy as np

from voxcube.kernels import buffers
from voxcube.kernels.blocks import (
    MAX_ROWS,
    MAX_VECTORS,
    compress_pairs,
    multiply_pairs,
    multiply_transposed,
    take_ticket,
)
from voxcube.kernels.jit import inlined, parts_for, share, threaded
from voxcube.kernels.simd import HAS_AVX512, LANES, load, pair, prefetch, splat, store

TILE = 512  # output rows that share one pass over the weights
DEPTH = 64  # lines of words in one product of the weight gradient; they fit the first-level cache
LONGEST_IN_PLACE = 96  # channels
GRAIN = 1 << 20  # multiply-adds that are worth a thread


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _tile(rows: int, parts: int, most: int) -> int:
    """A tile size that gives each thread equally many."""
    return max(1, -(-rows // _round_up(max(1, -(-rows // most)), parts)))


def _panels(channels: int) -> tuple[int, int]:
    """Split output channels into panels that fit a register block: (how many, their width)."""
    count = -(-channels // (MAX_VECTORS * LANES))
    return count, _round_up(-(-channels // count), LANES)


@inlined
def _list_pairs(line: np.ndarray, start: int, size: int, sources: np.ndarray, targets: np.ndarray) -> int:
    """The neighbours that exist in line[start : start + size], and their rows in the tile. Has no branch."""
    count = whole = 0
    if HAS_AVX512:
        whole = size - size % LANES
        for row in range(0, whole, LANES):
            count = compress_pairs(line, start + row, row, sources, targets, count)
    for row in range(whole, size):
        source = line[np.uint64(start + row)]
        sources[np.uint64(count)], targets[np.uint64(count)] = source, row
        count += source >= 0
    return count


@inlined
def _prefetch_share(array: np.ndarray, table: np.ndarray, start: int, tile: int, turn: int) -> None:
    """One offset's share of the rows of `array` that the tile of `table` at `start` is likely to need."""
    offsets, rows = table.shape
    count = tile * array.size // (rows * offsets) + 1
    prefetch(array, start * len(array) // rows * array.shape[1] + turn * count, count)


@threaded
def _pack_weights(part: int, parts: int, flat: np.ndarray, layout: np.ndarray, packed: np.ndarray) -> None:
    offsets, panels, depth, width, per_word = packed.shape
    inputs, outputs, offset_stride, input_stride, output_stride = layout
    first, last = share(depth * per_word, part, parts)
    out = packed.reshape(-1)
    # A cache line of columns at a time: the strides of more would collide in the cache.
    for column in range(0, panels * width, LANES):
        for channel in range(first, last):
            filled = min(LANES, outputs - column) if channel < inputs else 0
            source = channel * input_stride + column * output_stride
            target = ((column // width * depth + channel // per_word) * width + column % width) * per_word
            target += channel % per_word
            for _ in range(offsets):
                for lane in range(LANES):
                    value = flat[np.uint64(source + lane * output_stride)] if lane < filled else flat.dtype.type(0)
                    out[np.uint64(target + lane * per_word)] = value
                source, target = source + offset_stride, target + panels * depth * width * per_word


def pack(weight: np.ndarray) -> np.ndarray:
    """[K, C, D] -> words [K, panel, depth, column], in the order in which a register block reads them."""
    offsets, inputs, outputs = weight.shape
    (panels, width), depth = _panels(outputs), -(-inputs * weight.itemsize // 4)
    packed = buffers.empty((offsets, panels, depth, width, 4 // weight.itemsize), weight.dtype)
    order = np.argsort(weight.strides)[::-1]
    dense = np.ascontiguousarray(weight.transpose(order))  # no copy for a permuted view
    strides = np.array(dense.strides)[np.argsort(order)] // weight.itemsize
    _pack_weights(parts_for(weight.size, 1 << 14), dense.reshape(-1), np.array([inputs, outputs, *strides]), packed)
    return packed.view(np.float32)[..., 0]


@threaded
def _convolve(
    part: int,
    parts: int,
    x: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    mirrored: bool,
    bias: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
    all_sums: np.ndarray,
    tile: int,
    ticket: np.ndarray,
) -> None:
    offsets, panels, depth, width = weights.shape
    rows, channels = out.shape
    sums = all_sums[part]  # [TILE + 1, width]; the last row takes the padding
    sources = np.empty((offsets, TILE + MAX_ROWS), np.int32)
    targets = np.empty((offsets, TILE + MAX_ROWS), np.int32)
    counts = np.empty(offsets, np.int64)
    upcoming = part * tile  # a thread knows its next tile early, to prefetch it
    while True:
        start, upcoming = upcoming, (parts + take_ticket(ticket)) * tile
        size = min(tile, rows - start)
        if size <= 0:
            return
        for k in range(offsets):
            count = _list_pairs(table[k], start, size, sources[k], targets[k])
            for padding in range(count, count + MAX_ROWS):
                sources[k, padding], targets[k, padding] = 0, TILE
            counts[k] = count
        for panel in range(panels):
            first = panel * width
            columns = min(width, channels - first)
            for row in range(size):
                for c in range(0, width, LANES):
                    store(sums, row * width + c, LANES, load(bias, first + c, channels - first - c))
            for turn in range(offsets):
                k = (turn + offsets // 2) % offsets  # the centre first: it reads its rows in order
                if panel == panels - 1:
                    prefetch(table, k * rows + upcoming, tile)
                    _prefetch_share(x, table, upcoming, tile, turn)
                    _prefetch_share(out, table, start, tile, turn)
                panel_weights = weights[offsets - 1 - k if mirrored else k, panel]
                multiply_pairs(x, panel_weights, sums, sources[k], targets[k], counts[k], depth, width // LANES)
            for row in range(size):
                for c in range(0, columns, LANES):
                    at = (start + row) * channels + first + c
                    value = load(sums, row * width + c, LANES)
                    if len(residual):
                        value = value + load(residual, at, columns - c)
                    store(out, at, columns - c, value)


def convolve(
    x: np.ndarray,
    weights: np.ndarray,
    outputs: int,
    table: np.ndarray,
    mirrored: bool,
    bias: np.ndarray | None,
    residual: np.ndarray | None,
) -> np.ndarray:
    """out[o] = bias + residual[o] + Σ_k x[table[k, o]] @ weight[k], from `pack`; `mirrored` takes the k in reverse."""
    inputs, rows = x.shape[1], table.shape[1]
    if x.itemsize == 2 and inputs % 2:
        x = np.pad(x, ((0, 0), (0, 1)))
    out = buffers.empty((rows, outputs), x.dtype)
    parts = parts_for(table.size * inputs * weights.shape[1] * weights.shape[3], GRAIN)
    tile = _tile(rows, parts, TILE)
    sums = buffers.empty((parts, TILE + 1, weights.shape[3]), np.float32)
    sums[:, TILE] = 0  # stale denormals here would be slow to add to
    bias = np.zeros(outputs, np.float32) if bias is None else bias
    residual = out[:0] if residual is None else residual
    _convolve(parts, x, weights, table, mirrored, bias, residual, out, sums, tile, np.zeros(1, np.int64))
    return out


@inlined
def _gather_words(
    array: np.ndarray, rows: np.ndarray, first: int, last: int, base: int, column: int, width: int, out: np.ndarray
) -> None:
    """Copy `width` columns of array[base + rows[first:last]] to the lines of `out`, two bfloat16 rows to a line."""
    channels, stride = array.shape[1], out.shape[1]
    per_word = 4 // array.itemsize
    for line in range((last - first + per_word - 1) // per_word):
        index = first + line * per_word
        one = (base + rows[np.uint64(index)]) * channels + column
        other = (base + rows[np.uint64(min(index + 1, last - 1))]) * channels + column
        for c in range(0, width, LANES):
            left = channels - column - c
            value = load(array, one + c, left)
            if per_word == 2:
                value = pair(value, load(array, other + c, left) if index + 1 < last else splat(0))
            store(out, line * stride + c, LANES, value)


@inlined
def _clear(sums: np.ndarray) -> None:
    for at in range(0, sums.size, LANES):
        store(sums, at, LANES, splat(0))


@threaded
def _weight_gradient(
    part: int,
    parts: int,
    x: np.ndarray,
    gradient: np.ndarray,
    table: np.ndarray,
    tile: int,
    ticket: np.ndarray,
    all_left: np.ndarray,
    all_right: np.ndarray,
    all_sums: np.ndarray,
) -> None:
    copies, offsets, panels, inputs, width = all_sums.shape
    left, right, sums = all_left[part], all_right[part], all_sums[part % copies]
    if copies == parts:
        _clear(sums)
    per_word = 4 // x.itemsize
    sources, targets = np.empty(tile + 1, np.int32), np.empty(tile + 1, np.int32)
    left_at, right_at = np.empty(DEPTH, np.int64), np.empty(DEPTH, np.int64)
    for d in range(DEPTH):
        left_at[d], right_at[d] = d * left.shape[1], d * width
    # Rows are copied together only if they need pairing or padding, or are so long that they collide in the cache.
    whole = x.shape[1] == inputs and gradient.shape[1] == panels * width
    in_place = per_word == 1 and whole and max(inputs, panels * width) <= LONGEST_IN_PLACE
    # Tiles go to threads in a fixed order, so that the sums come out the same on every run.
    for start in range(part % copies * tile, len(gradient), copies * tile):
        for turn in range(offsets):
            k = turn
            if copies < parts:  # one tile and one copy of the sums: each thread takes whole offsets
                k = take_ticket(ticket)
                if k >= offsets:
                    return
                _clear(sums[k])
            count = _list_pairs(table[k], start, min(tile, len(gradient) - start), sources, targets)
            if start + parts * tile < len(gradient):
                prefetch(table, k * len(gradient) + start + parts * tile, tile)
                _prefetch_share(x, table, start + parts * tile, tile, k)
                _prefetch_share(gradient, table, start + parts * tile, tile, k)
            products = (count + DEPTH * per_word - 1) // (DEPTH * per_word)
            for product in range(products):
                first, last = share(count, product, products)
                depth = (last - first + per_word - 1) // per_word
                if not in_place:
                    _gather_words(x, sources, first, last, 0, 0, inputs, left)
                for panel in range(panels):
                    out = sums[k, panel]
                    if in_place:
                        for d in range(depth):
                            left_at[d] = sources[np.uint64(first + d)] * inputs
                            right_at[d] = (start + targets[np.uint64(first + d)]) * panels * width + panel * width
                        multiply_transposed(x, gradient, out, left_at, right_at, depth, width // LANES, x)
                    else:
                        _gather_words(gradient, targets, first, last, start, panel * width, width, right)
                        multiply_transposed(left, right, out, left_at, right_at, depth, width // LANES, x)


@threaded
def _add_parts(part: int, parts: int, sums: np.ndarray, out: np.ndarray) -> None:
    count, offsets, panels, padded, width = sums.shape
    _, inputs, outputs = out.shape
    first, last = share(offsets * inputs, part, parts)
    for line in range(first, last):
        for column in range(0, outputs, LANES):
            at = ((line // inputs * panels + column // width) * padded + line % inputs) * width + column % width
            value = splat(0)
            for each in range(count):
                value = value + load(sums, each * (sums.size // count) + at, LANES)
            store(out, line * outputs + column, outputs - column, value)


def weight_gradient(x: np.ndarray, gradient: np.ndarray, table: np.ndarray) -> np.ndarray:
    """[K, C, D] float32: Σ_o x[table[k, o]]ᵀ gradient[o]."""
    (offsets, rows), inputs, outputs = table.shape, x.shape[1], gradient.shape[1]
    panels, width = _panels(outputs)
    parts = parts_for(table.size * inputs * panels * width, GRAIN)
    # Where the sums outweigh the rows, it is cheaper to read the rows again for each offset.
    if 1 < parts < offsets // 2 and rows * (inputs + outputs) * x.itemsize < 8 * offsets * inputs * outputs:
        copies, tile = 1, rows
    else:
        copies = parts = min(parts, parts_for(rows, TILE // 2))
        tile = _tile(rows, parts, TILE if panels <= 2 else 2 * TILE)  # wide sums are dear to pass over
    # An odd number of vectors to a line keeps the lines out of each other's cache sets.
    left = buffers.empty((parts, DEPTH, (-(-inputs // LANES) | 1) * LANES), np.float32)
    right = buffers.empty((parts, DEPTH, width), np.float32)
    sums = buffers.empty((copies, offsets, panels, _round_up(inputs, MAX_ROWS), width), np.float32)
    _weight_gradient(parts, x, gradient, table, tile, np.zeros(1, np.int64), left, right, sums)
    out = buffers.empty((offsets, inputs, outputs), np.float32)
    _add_parts(parts, sums, out)
    return out
