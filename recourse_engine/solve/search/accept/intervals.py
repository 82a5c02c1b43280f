"""Runs the formulas on ranges of values.

A result holds every value that the formula takes, in floats, for inputs within their ranges.
Rounding keeps order, so the ends of a rising or falling operation come from its operands' ends.
Where each input is one value, so is each result, and it is that of `Program.evaluate`.
"""

import math

import numpy as np

from recourse_engine.policy.formulas.program import Op
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.curves import curve_range
from recourse_engine.solve.search.accept.widths import as_decimal, narrowed

Range = tuple[float, float, bool]
"""Low, high, and whether it can be null."""
ONLY_NULL, ANYTHING = (np.inf, -np.inf, True), (-np.inf, np.inf, True)
LAST_BITS = 1e-15
"""C's logarithms and powers need not keep order in their last bit."""


@kernel
def load_person(links: Links, values: np.ndarray) -> None:
    """Works out every register for a person who changes nothing."""
    for at in range(len(links.code)):
        instruction = links.code[at]
        if instruction.op > Op.OLD:
            _execute(links, at)
        else:
            value = instruction.value
            value = value if instruction.op == Op.CONSTANT else values[1 + int(value)]
            set_range(links.registers[at], value, value)


@kernel
def run(links: Links, instructions: np.record) -> None:
    for place in range(instructions.start, instructions.stop):
        _execute(links, links.order[place])


@kernel
def run_within(links: Links, instructions: np.record) -> bool:
    """Holds each follower to its live cells. Returns whether all of them can be."""
    for place in range(instructions.start, instructions.stop):
        at = links.order[place]
        _execute(links, at)
        register = links.registers[at]
        if links.code[at].follower >= 0 and not register.null:
            link = links.variables[links.code[at].follower]
            register.low, register.high = max(register.low, link.low), min(register.high, link.high)
            if register.low > register.high:
                return False
    return True


@kernel
def set_range(register: np.record, low: float, high: float) -> None:
    register.low, register.high, register.null = (
        (low + 0.0, high + 0.0, False) if low == low else ONLY_NULL
    )


@kernel
def _execute(links: Links, at: int) -> None:
    instruction, result = links.code[at], links.registers[at]
    op, a, b = instruction.op, links.registers[instruction.a], links.registers[instruction.b]
    if op == Op.CURVE:
        low, high, null = a.low, a.high, a.null
        if low <= high:
            low, high = curve_range(links.numbers, signed(instruction.value), low, high)
    elif op == Op.IF:
        low, high, null = _either(a, b, links.registers[instruction.c])
    elif op >= Op.LESS:
        low, high, null = _logic(op, a, b)
    elif op >= Op.ADD:
        low, high, null = _arithmetic(op, a, b)
    else:
        low, high, null = _function(op, a)
    result.low, result.high, result.null = low + 0.0, high + 0.0, null


@kernel
def _truth(can_be_false: bool, can_be_true: bool, null: bool) -> Range:
    if not (can_be_false or can_be_true):
        return ONLY_NULL
    return 0.0 if can_be_false else 1.0, 1.0 if can_be_true else 0.0, null


@kernel
def _either(condition: np.record, a: np.record, b: np.record) -> Range:
    if condition.high < 1:
        return b.low, b.high, b.null
    if condition.low > 0 and not condition.null:
        return a.low, a.high, a.null
    return min(a.low, b.low), max(a.high, b.high), a.null or b.null


@kernel
def _logic(op: int, a: np.record, b: np.record) -> Range:
    null, both = a.null or b.null, a.low <= a.high and b.low <= b.high
    if op == Op.AND:
        can_be_null = null and (a.null or a.high > 0) and (b.null or b.high > 0)
        return _truth(a.low < 1 or b.low < 1, a.high > 0 and b.high > 0, can_be_null)
    if op == Op.OR:
        can_be_null = null and (a.null or a.low < 1) and (b.null or b.low < 1)
        return _truth(a.low < 1 and b.low < 1, a.high > 0 or b.high > 0, can_be_null)
    if op == Op.COALESCE:
        return (
            (min(a.low, b.low), max(a.high, b.high), b.null) if a.null else (a.low, a.high, False)
        )
    if op == Op.LESS:
        return _truth(both and a.high >= b.low, both and a.low < b.high, null)
    if op == Op.AT_MOST:
        return _truth(both and a.high > b.low, both and a.low <= b.high, null)
    can_meet = both and a.low <= b.high and b.low <= a.high
    can_differ = both and not (a.low == a.high and a.high == b.low and b.low == b.high)
    if op == Op.EQUAL:
        return _truth(can_differ, can_meet, null)
    one_is_null = (a.null and b.low <= b.high) or (b.null and a.low <= a.high)
    return _truth(can_differ or one_is_null, can_meet or (a.null and b.null), False)


@kernel
def _arithmetic(op: int, a: np.record, b: np.record) -> Range:
    if a.low > a.high or b.low > b.high:
        return ONLY_NULL
    null, first = a.null or b.null, _apply(op, a.low, b.low)
    if a.low == a.high and b.low == b.high:
        return (first, first, null) if first == first else ONLY_NULL
    is_unbounded = max(-a.low, a.high, -b.low, b.high) == np.inf
    if is_unbounded or (op == Op.DIVIDE and b.low <= 0 <= b.high):
        return ANYTHING
    second = first if a.low == a.high else _apply(op, a.high, b.low)
    third, fourth = first, second
    if b.low < b.high:
        third = _apply(op, a.low, b.high)
        fourth = third if a.low == a.high else _apply(op, a.high, b.high)
    low, high = min(first, second, third, fourth), max(first, second, third, fourth)
    if op != Op.POWER:
        return low, high, null
    if a.low > 0 or (a.low == 0 and b.low > 0):
        return _widened(low, high, null)
    if b.low == b.high and b.low > 0 and b.low == np.floor(b.low):  # it may turn at 0
        return _widened(min(low, 0.0) if a.high > 0 else low, high, null)
    return ANYTHING


@kernel
def _apply(op: int, a: float, b: float) -> float:
    if op == Op.ADD:
        return a + b
    if op == Op.SUBTRACT:
        return a - b
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.DIVIDE:
        return a / b
    if op == Op.POWER:
        return a**b
    if op >= Op.STORED:
        return narrowed(a, b) if op == Op.STORED else as_decimal(a, b)
    return min(a, b) if op == Op.MIN else max(a, b)


@kernel
def _function(op: int, a: np.record) -> Range:
    low, high, null = a.low, a.high, a.null
    if op == Op.IS_FINITE:
        some_finite = low <= high and low < np.inf and high > -np.inf
        return _truth(null or max(-low, high) == np.inf, some_finite, False)
    if (op == Op.SQRT or op >= Op.LN) and low < 0:
        low, null = 0.0, True
    if low > high:
        return ONLY_NULL
    if op == Op.ABS:
        return max(low, -high, 0.0), max(-low, high), null
    first = _rising(op, low)
    if a.low == high:
        return first, first, null
    if op < Op.EXP:
        return first, _rising(op, high), null
    return _widened(first, _rising(op, high), null)


@kernel
def _rising(op: int, value: float) -> float:
    if op == Op.FLOOR:
        return np.floor(value)
    if op == Op.CEIL:
        return np.ceil(value)
    if op == Op.ROUND:
        whole = np.trunc(value)
        return whole + math.copysign(1.0, value) * (abs(value - whole) >= 0.5)
    if op == Op.SQRT:
        return np.sqrt(value)
    if op == Op.EXP:
        return np.exp(value)
    if op == Op.LN:
        return np.log(value)
    return np.log10(value) if op == Op.LOG10 else np.log2(value)


@kernel
def _widened(low: float, high: float, null: bool) -> Range:
    down, up = 1 - math.copysign(LAST_BITS, low), 1 + math.copysign(LAST_BITS, high)
    return low * down, high * up, null
