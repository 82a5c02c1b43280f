"""Sixteen 32-bit integers that one instruction works on. LLVM picks the processor's own.

Each function is written in NumPy, for plain Python, and then again for LLVM.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from recourse_engine.solve.compiler import LANES
from recourse_engine.solve.compiler.lowering import DATA, SHAPE

NOTHING = -(2**30)
"""Stands in a lane that is masked out. Other values stay within 2**29 of 0."""
Lanes = np.ndarray
_BITS = 1 << np.arange(LANES)


def row(array: np.ndarray, at: int) -> Lanes:
    """Of an array of rows. Or from any place of a flat array, which must have room after it."""
    return np.array(array[at] if array.ndim > 1 else array[at : at + LANES], np.int64)


def set_row(array: np.ndarray, at: int, lanes: Lanes) -> None:
    array[at if array.ndim > 1 else slice(at, at + LANES)] = lanes


def filled(value: int) -> Lanes:
    return np.full(LANES, value, np.int64)


def only(mask: int, lanes: Lanes) -> Lanes:
    return np.where(int(mask) & _BITS, lanes, NOTHING)


def higher(first: Lanes, second: Lanes) -> Lanes:
    return np.maximum(first, second)


def highest(lanes: Lanes) -> int:
    return int(lanes.max())


def reaching(lanes: Lanes, least: int) -> int:
    """The mask of the lanes that are at least so much."""
    return int(_BITS[lanes >= least].sum())


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES, _INT = _LanesType(), ir.IntType(32)
_VECTOR = ir.VectorType(_INT, LANES)


@register_model(_LanesType)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _compiled(function: Any, result: Any, *kinds: Any) -> Callable[[Any], None]:
    def register(emit: Any) -> None:
        def result_of(first: Any, second: Any = None, third: Any = None) -> Any:
            return result if all(map(isinstance, (first, second, third), kinds)) else None

        def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            values = [
                context.cast(builder, value, kind, types.int32)
                if isinstance(kind, types.Integer)
                else value
                for value, kind in zip(given, signature.args, strict=True)
            ]
            return emit(builder, *values) or context.get_dummy_value()

        type_callable(function)(lambda _: result_of)
        lower_builtin(function, *kinds)(lower)

    return register


def _place(builder: Any, array: Any, at: Any) -> Any:
    """In a flat array `at` counts numbers, and in one of rows it counts rows."""
    data, is_flat = builder.extract_value(array, DATA), array.type.elements[SHAPE].count == 1
    first = builder.gep(
        data, [builder.sext(at if is_flat else builder.mul(at, _INT(LANES)), ir.IntType(64))]
    )
    return builder.bitcast(first, _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _only(builder: Any, mask: Any, lanes: Any) -> Any:
    bits = builder.bitcast(
        builder.trunc(mask, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES)
    )
    return builder.select(bits, lanes, _VECTOR([NOTHING] * LANES))


def _higher(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)


def _highest(builder: Any, lanes: Any) -> Any:
    kind, name = ir.FunctionType(_INT, [_VECTOR]), f"llvm.vector.reduce.smax.v{LANES}i32"
    most = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])
    return builder.sext(most, ir.IntType(64))


def _reaching(builder: Any, lanes: Any, least: Any) -> Any:
    bits = builder.bitcast(
        builder.icmp_signed(">=", lanes, _spread(builder, least)), ir.IntType(LANES)
    )
    return builder.zext(bits, ir.IntType(64))


def _store(builder: Any, array: Any, at: Any, lanes: Any) -> None:
    builder.store(lanes, _place(builder, array, at), align=4)


_ARRAY, _WHOLE = types.Array, types.Integer
_compiled(row, _LANES, _ARRAY, _WHOLE)(lambda b, *given: b.load(_place(b, *given), align=4))
_compiled(set_row, types.none, _ARRAY, _WHOLE, _LanesType)(_store)
_compiled(filled, _LANES, _WHOLE)(_spread)
_compiled(only, _LANES, _WHOLE, _LanesType)(_only)
_compiled(higher, _LANES, _LanesType, _LanesType)(_higher)
_compiled(highest, types.int64, _LanesType)(_highest)
_compiled(reaching, types.int64, _LanesType, _WHOLE)(_reaching)
_compiled(operator.add, _LANES, _LanesType, _LanesType)(lambda b, *given: b.add(*given))
_compiled(operator.sub, _LANES, _LanesType, _LanesType)(lambda b, *given: b.sub(*given))
