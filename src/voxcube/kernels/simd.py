"""A vector of float32 lanes for Numba kernels, as wide as the processor that Numba targets.

Arrays are addressed by flat index. A uint16 array holds bfloat16 values.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, models, overload, register_model


def _target_features() -> set[str]:
    chosen = numba.config.CPU_FEATURES
    listed = codegen.get_host_cpu_features() if chosen is None else chosen
    return {feature[1:] for feature in listed.split(",") if feature.startswith("+")}


_FEATURES = _target_features()
_ARM = llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64"))
HAS_AVX512, HAS_BF16 = "avx512f" in _FEATURES, "avx512bf16" in _FEATURES
LANES = 16 if HAS_AVX512 else 8 if "avx" in _FEATURES else 4
REGISTERS = 32 if LANES == 16 or _ARM else 16

F32, I16, I32, I64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
FLOATS, WORDS, HALVES = (ir.VectorType(element, LANES) for element in (F32, I32, I16))

Vector = Any  # what kernels annotate a value of the type below with
Lowered = tuple[Any, Callable[..., Any]]


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, I32(0)), empty, WORDS(None))


def multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def address(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _words(value: int) -> ir.Value:
    return WORDS([value] * LANES)


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", WORDS(list(range(LANES))), broadcast(builder, builder.trunc(count, I32)))


def _stored_as(array: Any) -> tuple[ir.Type, str]:
    return (HALVES, f"v{LANES}i16") if array.dtype == types.uint16 else (FLOATS, f"v{LANES}f32")


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Lowered:
    """Up to `count` values from `index` on; the other lanes are zero."""
    stored, suffix = _stored_as(array)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pointer = builder.bitcast(address(context, builder, array, *values[:2]), stored.as_pointer())
        result = cgutils.alloca_once(builder, stored)
        with builder.if_else(builder.icmp_signed(">=", values[2], I64(LANES)), likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with partial:
                arguments = pointer, I32(1), _first_lanes(builder, values[2]), stored(None)
                builder.store(call(builder, f"llvm.masked.load.{suffix}.p0", stored, *arguments), result)
        if stored is FLOATS:
            return builder.load(result)
        return builder.bitcast(builder.shl(builder.zext(builder.load(result), WORDS), _words(16)), FLOATS)

    return vector(array, types.int64, types.int64), emit


def _round_to_bfloat16(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    bits = builder.bitcast(value, WORDS)
    to_even = builder.add(builder.and_(builder.lshr(bits, _words(16)), _words(1)), _words(0x7FFF))
    rounded = builder.lshr(builder.add(bits, to_even), _words(16))
    return builder.trunc(builder.select(builder.fcmp_unordered("uno", value, value), _words(0x7FC0), rounded), HALVES)


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, value: Any) -> Lowered:
    """Write up to `count` lanes from `index` on."""
    stored, suffix = _stored_as(array)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *values[:2]), stored.as_pointer())
        lanes = values[3] if stored is FLOATS else _round_to_bfloat16(builder, values[3])
        with builder.if_else(builder.icmp_signed(">=", values[2], I64(LANES)), likely=True) as (whole, partial):
            with whole:
                builder.store(lanes, pointer, align=1)
            with partial:
                arguments = lanes, pointer, I32(1), _first_lanes(builder, values[2])
                call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), *arguments)

    return types.void(array, types.int64, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any, count: Any) -> Lowered:
    """Start moving `count` items from `index` on into the second-level cache. Past the array's end is harmless."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        with cgutils.for_range_slice(builder, I64(0), values[2], I64(512 // array.dtype.bitwidth)) as (step, _):
            pointer = address(context, builder, array, values[0], builder.add(values[1], step))
            call(
                builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                builder.bitcast(pointer, cgutils.voidptr_t),
                I32(0),
                I32(2),
                I32(1),
            )

    return types.void(array, types.int64, types.int64), emit


@intrinsic
def splat(_: Any, value: Any) -> Lowered:
    return vector(types.float32), lambda context, builder, signature, values: broadcast(builder, values[0])


def _across_lanes(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes, step = values[0], LANES // 2
        while step:
            lanes = combine(
                builder, lanes, builder.shuffle_vector(lanes, lanes, WORDS([i ^ step for i in range(LANES)]))
            )
            step //= 2
        return builder.extract_element(lanes, I32(0))

    return intrinsic(lambda _, value: (types.float32(vector), emit))


def _smaller(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


total, lowest = _across_lanes(lambda builder, a, b: builder.fadd(a, b)), _across_lanes(_smaller)


def _lanewise(emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Lowered:
        return vector(vector, vector), lambda context, builder, signature, values: emit(builder, *values)

    return apply


def _define_operator(python: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(python)(lambda a, b: (lambda a, b: apply(a, b)) if a == vector and b == vector else None)


for _python, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_python, _instruction)


def _pair(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    shifted = builder.lshr(builder.bitcast(low, WORDS), _words(16))
    return builder.bitcast(builder.or_(shifted, builder.bitcast(high, WORDS)), FLOATS)


# pair(low, high): two vectors of exact bfloat16 values, side by side in each 32-bit lane.
pair = _lanewise(_pair)
minimum = _lanewise(_smaller)
# where_positive(test, value): `value`, or zero in the lanes where `test` is zero or less.
where_positive = _lanewise(
    lambda builder, test, value: builder.select(builder.fcmp_unordered(">", test, FLOATS(None)), value, FLOATS(None))
)


@intrinsic
def exp(_: Any, value: Any) -> Lowered:
    """e^x for x clamped to ±80, as 2ⁿ times a Taylor series of the remainder; relative error 2e-7."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def constant(number: float) -> ir.Value:
            return FLOATS([number] * LANES)

        x = values[0]
        for comparison, bound in ((">", constant(80.0)), ("<", constant(-80.0))):
            x = builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)
        # Adding 1.5 × 2²³ rounds to an integer, which then sits in the low bits.
        rounder = constant(1.5 * 2**23)
        shifted = multiply_add(builder, x, constant(1.4426950408889634), rounder)
        remainder = multiply_add(builder, builder.fsub(shifted, rounder), constant(-0.6931471805599453), x)
        series = constant(1 / 720)
        for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            series = multiply_add(builder, series, remainder, constant(coefficient))
        exponent = builder.shl(builder.bitcast(shifted, WORDS), _words(23))
        return builder.bitcast(builder.add(builder.bitcast(series, WORDS), exponent), FLOATS)

    return vector(vector), emit
