"""What compiled code needs of the processor and Numba does not offer. All places are plain addresses."""

import platform
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_WORDS = types.int64[::1]
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


@intrinsic
def _load(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load_atomic(_word_at(builder, given[0]), "acquire", 8)

    return types.int64(types.int64), generate


@intrinsic
def _store(typing_context: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store_atomic(given[1], _word_at(builder, given[0]), "release", 8)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


@intrinsic
def _replace(typing_context: Any, address: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.extract_value(
            builder.cmpxchg(_word_at(builder, given[0]), *given[1:], "acq_rel", "acquire"), 1
        )

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def _pause(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        name, kind = (
            "llvm.x86.sse2.pause" if _IS_X86 else "llvm.donothing",
            ir.FunctionType(ir.VoidType(), []),
        )
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def _copy_bytes(typing_context: Any, to: Any, source: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        cgutils.raw_memcpy(builder, _word_at(builder, given[0]), _word_at(builder, given[1]), given[2], 1)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), generate


@intrinsic
def _call_kernel(typing_context: Any, code: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        array, convention = context.make_array(_WORDS)(context, builder), context.call_conv
        cell = cgutils.alloca_once_value(builder, given[1])
        context.populate_array(
            array, data=cell, shape=[_WORD(1)], strides=[_WORD(8)], itemsize=8, meminfo=None
        )
        kind = convention.get_function_type(types.int64, [_WORDS])
        function = builder.inttoptr(given[0], kind.as_pointer())
        return convention.call_function(builder, function, types.int64, [_WORDS], [array._getvalue()])[1]

    return types.int64(types.int64, types.int64), generate


def code_of(kernel: Any) -> int:
    """The address for `call_kernel` of a kernel from an array of int64 to an int64, which never raises.

    Called by its name, a kernel would be optimised again as a part of each caller.
    """
    kernel.compile((_WORDS,))
    compiled = kernel.overloads[(_WORDS,)]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


# These three are atomic, on an int64. A thread that loads a value sees all that was written before its store.
load: Callable[[int], int] = cast(Any, _load)
store: Callable[[int, int], None] = cast(Any, _store)
replace: Callable[[int, int, int], bool] = cast(Any, _replace)  # old by new; False if it was not old
pause: Callable[[], None] = cast(Any, _pause)  # in a loop that waits for another thread
copy_bytes: Callable[[int, int, int], None] = cast(Any, _copy_bytes)  # to, from, how many
call_kernel: Callable[[int, int], int] = cast(Any, _call_kernel)  # with an array of that one value
