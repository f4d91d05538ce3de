"""Records and their arrays in compiled code, as plain pointers.

Numba's own structrefs and arrays count references at each call, with atomic instructions, and cannot be
copied or pickled whole. These count nothing: Python keeps the block alive. Indices are never checked.

LLVM is told that fields of different names or types never overlap, so that it need not read a field again
after each write to another. So memory may be seen as an array and as records, but only of one type of number.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, models, register_model

from offramp.structs.layout import LINE_BYTES, Record, dtype_of, fields_of

Kind = TypeVar("Kind", bound=Record)
_BYTES, _WORD = ir.IntType(8).as_pointer(), ir.IntType(64)


class RecordType(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}")


class RowsType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Rows({_stored(item)})")


register_model(RecordType)(models.OpaqueModel)


@register_model(RowsType)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: RowsType) -> None:
        super().__init__(manager, rows, [("start", types.voidptr), ("length", types.int64)])


def pointer_to(record: type[Kind]) -> Callable[[int], Kind]:
    """A function for compiled code that gives the record at an address."""

    def at(typing_context: Any, address: Any) -> Any:
        return RecordType(record)(types.int64), lambda _, builder, __, given: builder.inttoptr(
            given[0], _BYTES
        )

    return cast(Any, intrinsic(at))


@intrinsic
def _address_of(typing_context: Any, rows: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.ptrtoint(_element(builder, rows, *given), _WORD)

    return types.int64(rows, types.int64), generate


@intrinsic
def _part(typing_context: Any, rows: Any, start: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return cgutils.pack_struct(builder, [_element(builder, rows, *given[:2]), given[2]])

    return rows(rows, types.int64, types.int64), generate


@intrinsic
def _call_at(typing_context: Any, function: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), given[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), generate


@intrinsic(prefer_literal=True)
def _prefetch(typing_context: Any, rows: Any, index: Any, lines: Any = None) -> Any:
    """Start bringing rows[index] into the cache, or so many lines from its start. Any index is harmless."""
    is_counted = isinstance(lines, types.IntegerLiteral)
    size = lines.literal_value * LINE_BYTES if is_counted else dtype_of(rows.item).itemsize

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, flag, flag, flag])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start, skipped = builder.extract_value(given[0], 0), _WORD(dtype_of(rows.item).itemsize)
        for offset in range(0, size, LINE_BYTES):
            place = builder.gep(start, [builder.add(builder.mul(given[1], skipped), _WORD(offset))])
            builder.call(fetch, [place, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(rows, types.int64, lines or types.none), generate


prefetch: Callable[..., None] = cast(Any, _prefetch)
call_at: Callable[[int, int, int], None] = cast(Any, _call_at)  # a C function of two addresses
address_of: Callable[[Any, int], int] = cast(Any, _address_of)  # of rows[index]
part: Callable[[Any, int, int], Any] = cast(Any, _part)  # rows[start : start + length]


def _stored(item: Any) -> types.Type:
    return RecordType(item) if isinstance(item, type) else numba.from_dtype(item)


def _seen(item: Any) -> types.Type:
    """The type as which an item is read. Narrow integers widen, so that no function is compiled twice."""
    return types.int64 if _stored(item) in (types.int8, types.int16, types.int32) else _stored(item)


def _element(builder: Any, rows: RowsType, value: Any, index: Any) -> Any:
    size = dtype_of(rows.item).itemsize
    # As whole elements, which LLVM can turn into vectors.
    start = builder.bitcast(builder.extract_value(value, 0), ir.ArrayType(ir.IntType(8), size).as_pointer())
    return builder.bitcast(builder.gep(start, [index], inbounds=True), _BYTES)


def _tagged(access: Any, *path: str) -> Any:
    """Mark a load or a store for alias analysis: it may overlap only those on its branch of the tree."""
    module = access.module
    node = module.add_metadata(["offramp"])
    for name in path:
        node = module.add_metadata([name, node, _WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, _WORD(0)]))
    return access


def _read(context: Any, builder: Any, item: Any, place: Any, *field: str) -> Any:
    """The element of an array at an address or, given its name, the field there."""
    if isinstance(item, type):
        return place
    model = context.data_model_manager[_stored(item)]
    data = _tagged(
        builder.load(builder.bitcast(place, model.get_data_type().as_pointer())), item.name, *field
    )
    return context.cast(builder, model.from_data(builder, data), _stored(item), _seen(item))


def _write(context: Any, builder: Any, item: Any, place: Any, value: Any, *field: str) -> None:
    """Like `_read`, for a value that has been cast to the type that is stored."""
    if isinstance(item, type):
        cgutils.raw_memcpy(builder, place, value, _WORD(1), dtype_of(item).itemsize)
    else:
        data = context.data_model_manager[_stored(item)].as_data(builder, value)
        _tagged(builder.store(data, builder.bitcast(place, data.type.as_pointer())), item.name, *field)


def _place(builder: Any, kind: RecordType, pointer: Any, name: str) -> Any:
    return builder.gep(pointer, [_WORD(cast(Any, dtype_of(kind.record).fields)[name][1])], inbounds=True)


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:  # type: ignore[override]
        if field := fields_of(kind.record).get(name):
            return _seen(field.item) if field.kind in ("value", "record") else RowsType(field.item)
        return None


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: Any, kind: RecordType, pointer: Any, name: str) -> Any:
    field, place = fields_of(kind.record)[name], _place(builder, kind, pointer, name)
    if field.kind == "value":
        return _read(context, builder, field.item, place, name)
    if field.kind == "inline":
        return cgutils.pack_struct(builder, [place, _WORD(field.shape[0])])
    extent = builder.bitcast(place, _WORD.as_pointer())
    start, length = (_tagged(builder.load(builder.gep(extent, [_WORD(word)])), "extent") for word in (0, 1))
    start = builder.gep(pointer, [start]) if field.kind == "own" else builder.inttoptr(start, _BYTES)
    return start if field.kind == "record" else cgutils.pack_struct(builder, [start, length])


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: Any, signature: Any, given: Any, name: str) -> None:
    kind, value = signature.args
    field = fields_of(kind.record)[name]
    assert field.kind == "value", f"{name} is not a number"
    stored = context.cast(builder, given[1], value, _stored(field.item))
    _write(context, builder, field.item, _place(builder, kind, given[0], name), stored, name)


@infer_global(operator.getitem)
class _GetTyping(AbstractTemplate):
    def generic(self, given: Any, _: Any) -> Any:
        return _seen(given[0].item)(given[0], types.int64) if isinstance(given[0], RowsType) else None


@infer_global(operator.setitem)
class _SetTyping(AbstractTemplate):
    def generic(self, given: Any, _: Any) -> Any:
        is_ours = isinstance(given[0], RowsType)
        return types.none(given[0], types.int64, _seen(given[0].item)) if is_ours else None


@infer_global(len)
class _LengthTyping(AbstractTemplate):
    def generic(self, given: Any, _: Any) -> Any:
        return types.int64(given[0]) if isinstance(given[0], RowsType) else None


@lower_builtin(operator.getitem, RowsType, types.int64)
def _get_item(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return _read(context, builder, signature.args[0].item, _element(builder, signature.args[0], *given))


@lower_builtin(operator.setitem, RowsType, types.int64, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    rows, _, value = signature.args
    stored = context.cast(builder, given[2], value, _stored(rows.item))
    _write(context, builder, rows.item, _element(builder, rows, *given[:2]), stored)
    return context.get_dummy_value()


@lower_builtin(len, RowsType)
def _length(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.extract_value(given[0], 1)
