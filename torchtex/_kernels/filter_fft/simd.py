"""Vector operations for the FFT. A complex vector holds its real parts, then its imaginary parts."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from torchtex._kernels.cpu.simd import Vector, _address


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


@intrinsic
def times_i(_: Any, vector: Any) -> Any:
    half = vector.lanes // 2

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, builder.fneg(values[0]), values[0], range(half, 3 * half))

    return vector(vector), emit


@intrinsic
def twice(_: Any, vector: Any) -> Any:
    """The vector, followed by itself."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[0], range(2 * vector.lanes))

    return Vector(2 * vector.lanes)(vector), emit


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return vector(vector), emit


@intrinsic
def transpose(_: Any, array: Any, source: Any, target: Any, stride: Any) -> Any:
    """Copy the 8 x 8 block at `source`, whose rows are `stride` apart, transposed to `target`."""
    rounds = (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(start: Any, number: int) -> Any:
            index = builder.add(start, builder.mul(values[3], start.type(number)))
            return _address(context, builder, array, values[0], index, Vector(8))

        rows = [builder.load(row(values[1], number), align=4) for number in range(8)]
        for step, *halves in rounds:
            rows = [
                _shuffle(builder, rows[i & ~step], rows[i | step], halves[i & step > 0]) for i in range(8)
            ]
        for number, vector in zip((0, 2, 1, 3, 4, 6, 5, 7), rows, strict=True):
            builder.store(vector, row(values[2], number), align=4)

    return types.void(array, types.intp, types.intp, types.intp), emit
