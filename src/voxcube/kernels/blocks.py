"""Register blocks: small matrix products whose sums never leave the vector registers.

Numba cannot find these by itself, so they are emitted as LLVM IR. All operands are 32-bit words:
a float32, or two bfloat16 values that one instruction multiplies and adds.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from voxcube.kernels.simd import (
    F32,
    FLOATS,
    I32,
    I64,
    LANES,
    REGISTERS,
    WORDS,
    Lowered,
    address,
    broadcast,
    call,
    multiply_add,
)

MAX_VECTORS = REGISTERS // 8  # the widest panel of output columns, in vectors
MAX_ROWS = 8  # more row pointers than this spill from the integer registers


def _panel_widths(builder: ir.IRBuilder, vectors: ir.Value) -> Iterator[int]:
    """Emit the caller's loop body once for each panel width, under a test of the width in use."""
    for width in range(1, MAX_VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", vectors, I64(width))):
            yield width


def _rows_that_fit(vectors: int) -> int:
    return min(MAX_ROWS, (REGISTERS - vectors - 2) // vectors)


def _emit_block(
    builder: ir.IRBuilder,
    left: Callable[[int, ir.Value], ir.Value],
    right: Callable[[ir.Value], ir.Value],
    outputs: list[ir.Value],
    vectors: int,
    depth: ir.Value,
    paired: bool,
) -> None:
    """outputs[r][:] += Σ_d left(r, d) * right(d)[:], over rows of `vectors` vectors."""

    def vector_at(pointer: ir.Value, index: int) -> ir.Value:
        return builder.bitcast(builder.gep(pointer, [I64(index * LANES)]), FLOATS.as_pointer())

    def accumulate(a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
        if not paired:
            return multiply_add(builder, a, b, total)
        words = builder.bitcast(a, WORDS), builder.bitcast(b, WORDS)
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, *words)

    totals = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(vectors)] for _ in outputs]
    with cgutils.for_range(builder, depth) as loop:
        line = right(loop.index)
        columns = [builder.load(vector_at(line, v), align=4) for v in range(vectors)]
        for r, row in enumerate(totals):
            factor = broadcast(builder, builder.load(left(r, loop.index), align=2))
            for total, column in zip(row, columns, strict=True):
                builder.store(accumulate(factor, column, builder.load(total)), total)
    for output, row in zip(outputs, totals, strict=True):
        for v, total in enumerate(row):
            slot = vector_at(output, v)
            builder.store(builder.fadd(builder.load(slot, align=4), builder.load(total)), slot, align=4)


def _word_pointers(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, count: int) -> list[ir.Value]:
    pairs = zip(signature.args[:count], values, strict=False)
    return [builder.bitcast(address(context, builder, *pair, I64(0)), F32.as_pointer()) for pair in pairs]


@intrinsic
def multiply_pairs(
    _: Any, x: Any, weights: Any, sums: Any, sources: Any, targets: Any, count: Any, depth: Any, vectors: Any
) -> Lowered:
    """sums[targets[p]] += x[sources[p]] @ weights for `count` pairs, and for up to MAX_ROWS - 1 beyond.

    x is [N, depth] words, weights [depth, vectors * LANES] and sums [tile, vectors * LANES].
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        features, panel, out = _word_pointers(context, builder, signature, values, 3)
        pair_count, words, panel_vectors = values[5:]

        def rows(base: ir.Value, argument: int, first: ir.Value, number: int, stride: ir.Value) -> list[ir.Value]:
            indices = address(context, builder, signature.args[argument], values[argument], first)
            loaded = [builder.zext(builder.load(builder.gep(indices, [I64(r)])), I64) for r in range(number)]
            return [builder.gep(base, [builder.mul(index, stride)]) for index in loaded]

        def emit_rows(first: ir.Value, number: int, width: int) -> None:
            inputs, outputs = rows(features, 3, first, number, words), rows(out, 4, first, number, I64(width * LANES))
            operands = (
                lambda r, d: builder.gep(inputs[r], [d]),
                lambda d: builder.gep(panel, [builder.mul(d, I64(width * LANES))]),
            )
            _emit_block(builder, *operands, outputs, width, words, x.dtype == types.uint16)

        for width in _panel_widths(builder, panel_vectors):
            number = _rows_that_fit(width)
            with cgutils.for_range_slice(builder, I64(0), pair_count, I64(number)) as (first, _):
                emit_rows(first, number, width)

    return types.void(x, weights, sums, sources, targets, types.int64, types.int64, types.int64), emit


@intrinsic
def multiply_transposed(
    _: Any, left: Any, right: Any, sums: Any, left_at: Any, right_at: Any, depth: Any, vectors: Any, like: Any
) -> Lowered:
    """sums += Σ_d outer(left[left_at[d]:], right[right_at[d]:]), on words of the same kind as the array `like`.

    sums is [a multiple of MAX_ROWS, vectors * LANES]. left_at and right_at hold `depth` flat indices.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        features, gradients, out = _word_pointers(context, builder, signature, values, 3)
        channels = builder.extract_value(context.make_array(sums)(context, builder, values[2]).shape, 0)

        def line(base: ir.Value, argument: int, d: ir.Value) -> ir.Value:
            return builder.gep(
                base, [builder.load(address(context, builder, signature.args[argument], values[argument], d))]
            )

        def emit_channels(first: ir.Value, number: int, width: int) -> None:
            start = builder.gep(features, [first])
            outputs = [
                builder.gep(out, [builder.mul(builder.add(first, I64(r)), I64(width * LANES))]) for r in range(number)
            ]
            operands = lambda r, d: builder.gep(line(start, 3, d), [I64(r)]), lambda d: line(gradients, 4, d)
            _emit_block(builder, *operands, outputs, width, values[5], like.dtype == types.uint16)

        for width in _panel_widths(builder, values[6]):
            number = MAX_ROWS if _rows_that_fit(width) == MAX_ROWS else MAX_ROWS // 2
            with cgutils.for_range_slice(builder, I64(0), channels, I64(number)) as (first, _):
                emit_channels(first, number, width)

    return types.void(left, right, sums, left_at, right_at, types.int64, types.int64, like), emit


@intrinsic
def compress_pairs(_: Any, line: Any, at: Any, row: Any, sources: Any, targets: Any, count: Any) -> Lowered:
    """Append the LANES entries from line[at] that are not negative to `sources`, and their rows to `targets`.

    Returns the new count. It writes whole vectors, and needs AVX-512.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def vector_at(argument: int, index: ir.Value) -> ir.Value:
            pointer = address(context, builder, signature.args[argument], values[argument], index)
            return builder.bitcast(pointer, WORDS.as_pointer())

        entries = builder.load(vector_at(0, values[1]), align=4)
        rows = builder.add(broadcast(builder, builder.trunc(values[2], I32)), WORDS(list(range(LANES))))
        exists = builder.icmp_signed(">=", entries, WORDS(None))
        for argument, lanes in ((3, entries), (4, rows)):
            kept = call(builder, "llvm.x86.avx512.mask.compress.v16i32", WORDS, lanes, lanes, exists)
            builder.store(kept, vector_at(argument, values[5]), align=4)
        return builder.add(values[5], builder.ctpop(builder.zext(builder.bitcast(exists, ir.IntType(LANES)), I64)))

    return types.int64(line, types.int64, types.int64, sources, targets, types.int64), emit


@intrinsic
def take_ticket(_: Any, counter: Any) -> Lowered:
    """counter[0], which is then raised by one, atomically."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.atomic_rmw("add", address(context, builder, counter, values[0], I64(0)), I64(1), "monotonic")

    return types.int64(counter), emit
