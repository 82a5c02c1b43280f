"""Passes a tuple of arrays to a kernel as one pointer.

numba would pass each array as seven numbers, so that a call of the search had hundreds. That made
most of the time to compile.
"""

from functools import reduce
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

Arrays = TypeVar("Arrays")


class Reference(types.Type):
    def __init__(self, whole: Any) -> None:
        self.whole = whole
        super().__init__(f"reference to {whole.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.whole


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.whole).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.whole[kind.whole.fields.index(name)] if name in kind.whole.fields else None


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    """Part by part, and marked as never changing, so that LLVM keeps a loop's in registers."""

    def load(place: Any) -> Any:
        if isinstance(whole := place.type.pointee, ir.Aggregate):
            parts = (
                load(cgutils.gep_inbounds(builder, place, 0, at))
                for at in range(len(whole.elements))
            )
            return reduce(
                lambda x, part: builder.insert_value(x, part[1], part[0]),
                enumerate(parts),
                ir.Constant(whole, None),
            )
        value = builder.load(place)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    return load(cgutils.gep_inbounds(builder, pointer, 0, kind.whole.fields.index(name)))


def referred(whole: Arrays) -> Arrays:
    """It lasts until the entry that made it returns."""
    return whole


@type_callable(referred)
def _type_referred(_: Any) -> Any:
    return lambda whole: Reference(whole)


@lower_builtin(referred, types.Any)
def _put_on_stack(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return cgutils.alloca_once_value(builder, given[0])
