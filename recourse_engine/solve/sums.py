"""Finds the followers whose formula is a weighted sum of drivers and of other such followers."""

from collections.abc import Iterator, Mapping

from recourse_engine.policy.formulas.program import Op, Program
from recourse_engine.solve.variables import DRIVER, FOLLOWER, Variables

Weights = dict[int, float]
"""By variable."""


def sums_of(variables: Variables) -> Iterator[tuple[int, int, Weights]]:
    """Each one's variable, the register of its formula, and its weights."""
    judge, names = variables.judge, [*variables.policy.features, *variables.followers]
    formulas, kinds = judge.formulas, variables.kinds
    known = {formulas.register_of(x): at for at, x in enumerate(names) if kinds[at] == DRIVER}
    for at, name in enumerate(names):
        register, kind = formulas.as_written.get(f"derived.{name}"), judge.links.type_of(name)
        is_amount = (
            not kind.codes and not kind.is_narrow and judge.model.feature(name).levels is None
        )
        if kinds[at] == FOLLOWER and register is not None and is_amount:
            weights = _weights(formulas.program, register, known, set(variables.columns))
            if weights:
                known[formulas.register_of(name)] = at
                yield at, register, weights


def _weights(
    program: Program, register: int, known: Mapping[int, int], moving: set[int]
) -> Weights | None:
    """None if it is no such sum. What no plan moves has no weight."""
    op, operands, _ = program.instructions[register]
    if register in known:
        return {known[register]: 1.0}
    if not program.reads[register] & moving:
        return {}
    factors = [1.0, -1.0 if op == Op.SUBTRACT else 1.0]
    if op in (Op.MULTIPLY, Op.DIVIDE):
        first, second = (program.instructions[at] for at in operands)
        if second.op == Op.CONSTANT and second.value:
            factors = [second.value if op == Op.MULTIPLY else 1 / second.value, 0.0]
        elif first.op == Op.CONSTANT and op == Op.MULTIPLY:
            factors = [0.0, first.value]
        else:
            return None
    elif op not in (Op.ADD, Op.SUBTRACT):
        return None
    total: Weights = {}
    for factor, operand in zip(factors, operands, strict=True):
        if (part := _weights(program, operand, known, moving)) is None:
            return None
        total |= {at: total.get(at, 0.0) + factor * weight for at, weight in part.items()}
    return {at: weight for at, weight in total.items() if weight}
