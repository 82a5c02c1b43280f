"""Linked rules, slopes, overshoot and other models as flat arrays, with memory to work in."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recourse_engine.model.curve import Curve, curve_of
from recourse_engine.model.decision import Decision
from recourse_engine.policy.formulas.program import Op
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.solve.sums import sums_of
from recourse_engine.solve.tables import record
from recourse_engine.solve.variables import DRIVER, FOLLOWER, Variables

BLOCKS = 32
"""A driver's steps in one direction are listed as at most this many options."""
MOST_BOXES = 1024

INSTRUCTION = record(value="f8", a="u4", b="u4", c="u4", op="u1", follower="i2")
RANGE = record(low="f8", high="f8", null="?")
"""The values that a register can have. If it can only be null, `low` is above `high`."""
SLICE = record(start="u4", stop="u4")
LINK = record(
    drivers="u8",  # a set of bits: a driver's own, or those that a follower depends on
    numerator="f8",  # of the step
    denominator="f8",
    bits="f8",  # these two are its `ColumnType`'s
    rounding="f8",
    register="u4",
    instructions=SLICE,  # in `order`: those that depend on this driver
    cuts=SLICE,  # these three are in `numbers`
    codes=SLICE,
    percentiles=SLICE,  # their values, which their shares follow
    log10="?",
    may_vanish="?",  # a follower that a plan may make missing
    # The rest changes during the search.
    moves="?",  # in the plan that is being judged
    owner="i4",  # the driver to whose options a follower's gains are passed, or -1
    width="f8",  # of a driver's live options, in cost
    rise="f8",  # of the score, towards the window, for each unit of a driver that stretches
    is_tolled="?",  # a follower that pays for its cell, and has no owner
    toll="f8",
    present="f8",
    spacing="f8",  # of its values, from `origin` on: 0 if it has one, and -1 if they are uneven
    origin="f8",
    low="f8",  # these two bound the values of a follower's live cells
    high="f8",
    best_step="i8",
)
"""One for each of the `Variables`."""
SUM = record(
    jump="f8",  # what a plan that touches the formula adds to the follower, beside the sum's change
    multiple="f8",
    follower="u4",
    register="u4",
    terms=SLICE,  # the follower is the last, with a weight of -1
)
SUM_TERM = record(weight="f8", variable="u4")
CHECK = record(drivers="u8", register="u4", is_constraint="?", reads_sum="?")
SLOPE = record(weight="f8", centre="f8", drivers="u8", register="u4", owner="i4")
EBM_LOGIT, FLOAT32_LOGIT, FLOAT64_LOGIT, PROBABILITY, POINTS = range(5)
MODEL = record(
    intercept="f8",
    terms=SLICE,
    slopes=SLICE,
    low="f8",  # its window, where the threshold is a number
    high="f8",
    allowance="f8",  # these four are as in `Decision`, for a threshold that is a formula
    tie="f8",
    wins_ties="?",
    response="u1",
    is_float32="?",
    takes_offset="?",
    calibrates_score="?",
    calibration="i8",  # where its curve starts in `numbers`, or -1
    share="f8",  # of an average, if it is a member
    # The rest is about the plans that were judged last.
    lowest="f8",
    highest="f8",
    sloped="f8",  # the slopes' part of `lowest`
    is_missed="?",
)
HEAD = record(
    overshoot="f8",
    margin="f8",
    threshold_drivers="u8",
    is_average="?",  # the first model is the mean of the others' predictions
    is_calibrated="?",  # some model that must approve a plan is
    threshold="i4",  # its register, or -1 if it is a number
    moving=SLICE,  # in `order`: the instructions that depend on any driver
    # The rest changes during the search.
    toll_price="f8",  # at which the sums' multiples were sought
    threshold_owner="i4",
    open_drivers="u8",  # those with more than one value left
)
BLOCK = record(
    near="i8",  # its cheapest step
    far="i8",
    low="f8",  # its values
    high="f8",
    penalty="f8",  # how much more score its threshold asks than the node's lowest
    credit="f8",  # the most that the slopes which its driver owns add, towards the window
)
"""Consecutive steps of a driver, as one option at the cost of the nearest."""
EXTENT = record(near="i8", far="i8")
"""Of one lever in a plan and its overshoot: in cells, or for a driver in steps."""


class Links(NamedTuple):
    head: np.ndarray  # one HEAD
    variables: np.ndarray
    code: np.ndarray
    order: np.ndarray
    checks: np.ndarray
    models: np.ndarray
    slopes: np.ndarray
    sums: np.ndarray
    terms: np.ndarray
    numbers: np.ndarray
    registers: np.ndarray
    blocks: np.ndarray  # a stack, like that of the options
    reached: np.ndarray  # by (follower, its owner's option), the first and last cell
    boxes: np.ndarray  # a stack of EXTENT by lever
    places: np.ndarray  # as in `Scratch`, but a first and a last of each


class _Shelf(list):
    def put(self, items: Iterable[object]) -> tuple[int, int]:
        start = len(self)
        self.extend(items)
        return start, len(self)


def make_links(variables: Variables) -> Links:
    judge, count = variables.judge, len(variables.kinds)
    formulas, order, numbers = judge.formulas, _Shelf(), _Shelf()
    bits = {judge.model.index[name]: 1 << at for at, name in enumerate(variables.drivers)}
    drivers = [sum(bits.get(column, 0) for column in read) for read in formulas.program.reads]
    needed = formulas.program.needed_for(formulas.results(judge.inputs))
    links = np.zeros(count, LINK)
    for at, link in enumerate(links):
        _describe(link, variables, at, numbers)
        if variables.kinds[at] in (DRIVER, FOLLOWER):
            link["register"] = formulas.register_of(
                variables.model.features[variables.columns[at]].name
            )
            link["drivers"] = drivers[link["register"]]
            link["may_vanish"] = (
                judge.model.features[variables.columns[at]].name in judge.links.of_models
            )
    moving = [at for at in needed if drivers[at] and formulas.program.instructions[at].operands]
    for link in links[: len(variables.policy.rules)]:
        link["instructions"] = order.put(at for at in moving if drivers[at] & int(link["drivers"]))
    head = np.zeros(1, HEAD)
    head["overshoot"], head["margin"] = variables.policy.overshoot, variables.policy.margin
    head["is_average"] = variables.average is not None
    head["is_calibrated"] = any(model.calibration for model in judge.models)
    head["moving"], head["threshold"] = order.put(moving), -1
    if formulas.threshold is not None:
        head["threshold"], head["threshold_drivers"] = (
            formulas.threshold,
            drivers[formulas.threshold],
        )
    slopes = [
        (slope.weight, slope.centre, drivers[register], register, 0)
        for slope in variables.model.slopes
        for register in [formulas.register_of(variables.model.features[slope.feature].name)]
    ]
    needs_full_decision, terms, code = (
        variables.needs_full_decision,
        _Shelf(),
        _code(variables, numbers),
    )
    for at in range(len(variables.policy.rules), count):
        code["follower"][links["register"][at]] = at
    sums = [
        (0.0, 0.0, at, register, terms.put([*((w, x) for x, w in weights.items()), (-1.0, at)]))
        for at, register, weights in sums_of(variables)
        if variables.model.forests and not variables.model.slopes  # a stretch pays for itself
    ]
    summed = {links["register"][at] for _, _, at, *_ in sums}
    checks = [
        (
            drivers[x.register],
            x.register,
            x.kind == "constraint",
            not summed.isdisjoint(formulas.program.needed_for([x.register])),
        )
        for x in formulas.checks
    ]
    return Links(
        head,
        links,
        code,
        np.array(order, np.uint32),
        np.array(checks, CHECK),
        _models(variables, numbers),
        np.array(slopes, SLOPE),
        np.array(sums, SUM),
        np.array(terms, SUM_TERM),
        np.array(numbers, float),
        np.zeros(len(drivers), RANGE),
        np.zeros(2**16 - 1 if bits else 0, BLOCK),
        np.zeros((count, most_options(variables), 2), np.uint16),
        np.zeros((MOST_BOXES * needs_full_decision, len(variables.policy.rules)), EXTENT),
        np.zeros((2 * len(variables.model.features), 2), np.uint32),
    )


def most_options(variables: Variables) -> int:
    """Of one driver."""
    levels = (len(variables.model.feature(name).levels or ()) + 1 for name in variables.drivers)
    return max([2 * BLOCKS + 1, *levels])


def _describe(link: np.record, variables: Variables, at: int, numbers: _Shelf) -> None:
    rules = variables.policy.rules
    if variables.needs_full_decision:
        link["cuts"] = numbers.put(variables.model.features[variables.columns[at]].cuts.tolist())
    if (
        variables.needs_full_decision
        and at < len(rules)
        and isinstance(rule := rules[at], NumberRule)
    ):
        link["numerator"], link["denominator"] = map(float, rule.grid.ratio.as_integer_ratio())
        link["log10"], link["bits"] = rule.grid.log10, rule.grid.column.bits
        link["rounding"] = rule.grid.column.rounding
        link["codes"] = numbers.put(rule.grid.stored(np.array(rule.special, float)))
        if rule.percentiles is not None:
            link["percentiles"] = numbers.put(rule.percentiles.values)
            numbers.put(rule.percentiles.shares)


def _put_curve(curve: Curve, numbers: _Shelf) -> int:
    """As `search/accept/curves.py` reads it."""
    places, values, slack = curve.turns
    head = len(curve.pieces), len(places), slack
    return numbers.put([*head, *curve.pieces.ravel().tolist(), *places, *values])[0]


def _code(variables: Variables, numbers: _Shelf) -> np.ndarray:
    program = variables.judge.formulas.program
    starts = [_put_curve(curve, numbers) for curve in program.curves]
    return np.array(
        [
            (starts[int(value)] if op == Op.CURVE else value, *(*operands, 0, 0, 0)[:3], op, -1)
            for op, operands, value in program.instructions
        ],
        INSTRUCTION,
    )


def _models(variables: Variables, numbers: _Shelf) -> np.ndarray:
    models, average, terms, slopes = variables.models, variables.average, _Shelf(), _Shelf()
    records, decisions = np.zeros(len(models), MODEL), [*variables.judge.decisions]
    if average:
        records["share"][1:], decisions = average.weights, decisions + average.links
    for entry, model, decision in zip(records, models, decisions, strict=True):
        curve = model.calibration and curve_of(model.calibration)
        entry["calibration"] = _put_curve(curve, numbers) if curve else -1
        entry["calibrates_score"] = model.calibrates_score
        entry["intercept"], entry["is_float32"] = model.intercept, model.arithmetic == "float32"
        entry["low"], entry["high"] = decision.window(variables.policy.margin)
        entry["allowance"], entry["wins_ties"] = decision.allowance, decision.wins_ties
        entry["response"], entry["tie"] = _response(decision), decision.tie
        if entry["share"] and not curve and model.link == "logit":  # as `Decision.prediction`
            entry["response"] = FLOAT64_LOGIT
        entry["takes_offset"] = model.offset is not None
        entry["terms"], entry["slopes"] = terms.put(model.terms), slopes.put(model.slopes)
    return records


def _response(decision: Decision) -> int:
    if decision.link != "logit":
        return PROBABILITY if decision.link == "probability" else POINTS
    return {"ebm": EBM_LOGIT, "float32": FLOAT32_LOGIT, "float64": FLOAT64_LOGIT}[
        decision.arithmetic
    ]
