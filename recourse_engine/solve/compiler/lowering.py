"""Indexes an array with no test for a negative index, which would keep a loop from vectorising."""

from typing import Any

from numba.core import lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass
from numba.np.arrayobj import load_item, store_item

SHAPE, DATA = 5, 4
"""Places in numba's record of an array."""


class _Lower(lowering.Lower):
    def _place(self, array: Any, index: Any) -> Any:
        """A pointer to one element, or None if the index names more."""
        kind, given = self.typeof(array.name), self.typeof(index.name)
        kinds = getattr(given, "types", [given])
        is_one = isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim == len(kinds)
        if not is_one or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        builder, whole, parts = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        offset = None
        for axis, each in enumerate(kinds):
            part = (
                builder.extract_value(parts, axis) if isinstance(given, types.BaseTuple) else parts
            )
            part = self.context.cast(builder, part, each, types.intp)
            if offset is not None:
                part = builder.add(
                    builder.mul(offset, builder.extract_value(whole, [SHAPE, axis])), part
                )
            offset = part
        return builder.gep(builder.extract_value(whole, DATA), [offset], inbounds=True)

    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if (place := self._place(array, index)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        kind = self.typeof(array.name)
        return self.context.cast(
            self.builder, load_item(self.context, self.builder, kind, place), kind.dtype, result
        )

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (place := self._place(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        kind = self.typeof(array.name)
        item = self.context.cast(
            self.builder, self.loadvar(value.name), self.typeof(value.name), kind.dtype
        )
        return store_item(self.context, self.builder, kind, item, place)


@register_pass(mutates_CFG=True, analysis_only=False)
class DirectLowering(typed_passes.NativeLowering):
    _name = "direct_lowering"
    lowering_class = _Lower
