"""Short float32 vectors for Numba kernels, which LLVM keeps in registers on any processor.

Numba vectorises only an innermost loop, so a kernel that needs several running sums at once spells them out.
Indices are flat and unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


def _llvm(vector: Vector) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), vector.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _llvm(vector))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _llvm(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], vector), align=4)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_llvm(vector)(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.lanes)(None))

    return vector(types.float32, lanes), emit


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return then(left, right, then, otherwise), emit


@intrinsic
def power_of_two(_: Any, vector: Any) -> Any:
    """2ⁿ for the nearest whole n, which must be within ±126; and the vector less n. Fast maths breaks it."""
    pair = types.UniTuple(vector, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, bits = _llvm(vector), ir.VectorType(ir.IntType(32), vector.lanes)
        shift = floats([1.5 * 2**23 + 127] * vector.lanes)  # rounds, and leaves the exponent in the last bits
        rounded = builder.fadd(values[0], shift)
        power = builder.bitcast(
            builder.shl(builder.bitcast(rounded, bits), bits([23] * vector.lanes)), floats
        )
        return context.make_tuple(
            builder, pair, [power, builder.fsub(values[0], builder.fsub(rounded, shift))]
        )

    return pair(vector), emit


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    lanes = [lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.shuffle_vector(*values, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    return Vector(len(lanes))(even, odd), emit


@intrinsic
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors of 8 lanes, as one vector of 4."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def add_lanes(lanes: list[int], distance: int, left: Any, right: Any) -> Any:
            indices = ir.VectorType(ir.IntType(32), len(lanes))
            first = builder.shuffle_vector(left, right, indices(lanes))
            second = builder.shuffle_vector(left, right, indices([lane + distance for lane in lanes]))
            return builder.fadd(first, second)

        pairs = [0, 2, 8, 10, 4, 6, 12, 14]
        halves = add_lanes(pairs, 1, add_lanes(pairs, 1, *values[:2]), add_lanes(pairs, 1, *values[2:]))
        return add_lanes([0, 1, 2, 3], 4, halves, halves)

    return Vector(4)(*[Vector(8)] * 4), emit


def _define(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=("contract",))

        return left(left, right), emit

    @overload(function, strict=False)
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)
        return None


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
