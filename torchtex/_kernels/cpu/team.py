"""Runs a compiled kernel on an OpenMP team, in native code.

Threads that came back to Python for each piece would queue for its lock, which takes longer than most pieces.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(32)
_WORK = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_GOMP_PARALLEL = ir.FunctionType(ir.VoidType(), [_WORK.as_pointer(), cgutils.voidptr_t, _WORD, _WORD])


def launch(openmp: int, threads: int, kernel: int, count: int, pieces: int, arguments: Any) -> bool:
    """Call a kernel on each piece through `GOMP_parallel`, both given by address. True if none raised."""
    return _on_team(openmp, threads, (kernel, count, pieces, arguments))


@intrinsic
def _on_team(_: Any, openmp: Any, threads: Any, job: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        work = ir.Function(builder.module, _WORK, builder.module.get_unique_name("work"))
        work.linkage = "internal"
        # The job, the number of pieces claimed, and the number that failed.
        zero = cgutils.intp_t(0)
        shared = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, [values[2], zero, zero])
        )
        _claim_pieces(context, ir.IRBuilder(work.append_basic_block()), job, shared.type)
        arguments = (
            work,
            builder.bitcast(shared, cgutils.voidptr_t),
            builder.trunc(values[1], _WORD),
            _WORD(0),
        )
        builder.call(builder.inttoptr(values[0], _GOMP_PARALLEL.as_pointer()), arguments)
        return builder.icmp_signed("==", builder.load(cgutils.gep_inbounds(builder, shared, 0, 2)), zero)

    return types.boolean(openmp, threads, job), emit


def _claim_pieces(context: Any, builder: Any, job: Any, pointer: Any) -> None:
    """The code of each thread: take the next piece until none is left."""
    shared = builder.bitcast(builder.function.args[0], pointer)
    values, claimed, failed = (cgutils.gep_inbounds(builder, shared, 0, field) for field in range(3))
    address, count, pieces, arguments = cgutils.unpack_tuple(builder, builder.load(values))
    kinds, one = [*job[3], types.intp, types.intp], count.type(1)
    kernel = builder.inttoptr(address, context.call_conv.get_function_type(types.none, kinds).as_pointer())
    arguments = cgutils.unpack_tuple(builder, arguments)
    for index, kind in enumerate(job[3]):
        if isinstance(kind, types.Array):  # borrowed, or the threads would fight over its reference count
            array = context.make_array(kind)(context, builder, arguments[index])
            array.meminfo = array.meminfo.type(None)
            arguments[index] = array._getvalue()
    loop = builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    piece = builder.atomic_rmw("add", claimed, one, "monotonic")
    with builder.if_then(builder.icmp_signed("<", piece, pieces)):
        span = [builder.sdiv(builder.mul(count, end), pieces) for end in (piece, builder.add(piece, one))]
        status, _ = context.call_conv.call_function(builder, kernel, types.none, kinds, arguments + span)
        builder.atomic_rmw("add", failed, builder.zext(status.is_error, count.type), "monotonic")
        builder.branch(loop)
    builder.ret_void()
