"""What a solver is asked, and what it answers."""

from typing import NamedTuple

import numpy as np

from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.solve.tables import record
from recourse_engine.solve.variables import DRIVER, STAYS, Variables

STEPS = record(near="i8", far="i8", exist="?")
START = record(
    position="f8",
    floor="f8",
    ceiling="f8",
    up=STEPS,  # for a driver, the steps that lie between them
    down=STEPS,
    must_move="?",  # another model has no score for the person's present value
)
"""Where a person stands on a numeric lever, and the values that they may move between."""

ANSWER = record(
    cost="f8",  # of the best plan found; infinite if there is none
    lower_bound="f8",
    nodes="i8",
    work="i8",  # as the limit counts it
    proven="?",
)


class Batch(NamedTuple):
    cells: np.ndarray  # by (person, feature)
    values: np.ndarray  # by person: the offset, and under linked rules each feature's value
    starts: np.ndarray  # by (person, lever)
    earlier: np.ndarray  # by (person, plan, lever): the cells of the plans already given

    def take(self, people: np.ndarray | slice) -> "Batch":
        return Batch(*(np.ascontiguousarray(array[people]) for array in self))


class Answers(NamedTuple):
    results: np.ndarray  # an ANSWER for each person
    cells: np.ndarray  # by (person, lever): the best plan's cells
    steps: np.ndarray  # the same, for the drivers that move

    def take(self, people: np.ndarray | slice) -> "Answers":
        return Answers(*(array[people] for array in self))


def make_batch(variables: Variables, people: np.ndarray, cells: np.ndarray | None = None) -> Batch:
    """`cells` saves looking them up again."""
    model, rules = variables.model, variables.policy.rules
    cells = model.cells(people) if cells is None else cells
    starts = np.zeros((len(people), len(rules)), START)
    for lever, rule in enumerate(rules):
        if isinstance(rule, NumberRule):
            values, start = people[:, model.index[rule.feature]], starts[:, lever]
            start["position"] = rule.position(values)
            start["floor"], start["ceiling"] = rule.reach(values)
            if variables.kinds[lever] == DRIVER:
                _count_steps(start, rule, values)
        if variables.judge.others and variables.kinds[lever] != DRIVER:
            column = variables.columns[lever]
            starts["must_move"][:, lever] = model.unscored_cells(column)[cells[:, column]]
    offsets = np.zeros(len(people)) if model.offset is None else people[:, model.offset]
    known = np.column_stack([offsets, people] if variables.needs_full_decision else [offsets])
    earlier = np.zeros((len(people), 0, len(rules)), np.uint16)
    return Batch(cells.astype(np.uint16, order="C"), np.ascontiguousarray(known), starts, earlier)


def _count_steps(start: np.ndarray, rule: NumberRule, old: np.ndarray) -> None:
    (low, high), up, down = rule.stored_range, start["up"], start["down"]
    floor, ceiling = np.maximum(start["floor"], low), np.minimum(start["ceiling"], high)
    above, below = np.nextafter(old, np.inf), np.nextafter(old, -np.inf)
    up["near"], up["far"] = rule.grid.counts_between(np.maximum(above, floor), ceiling)
    down["far"], down["near"] = rule.grid.counts_between(floor, np.minimum(below, ceiling))
    up["exist"], down["exist"] = up["near"] <= up["far"], down["far"] <= down["near"]


def staying(variables: Variables, batch: Batch) -> np.ndarray:
    """By (person, lever), the cell that stands for no change."""
    levers = slice(len(variables.policy.rules))
    is_driver = np.equal(variables.kinds[levers], DRIVER)
    return np.where(is_driver, np.uint16(STAYS), batch.cells[:, variables.columns[levers]])


def blank_answers(batch: Batch) -> Answers:
    cells, steps = (np.zeros(batch.starts.shape, kind) for kind in (np.uint16, np.int64))
    return Answers(np.zeros(len(batch.cells), ANSWER), cells, steps)


def is_never_scored(variables: Variables, batch: Batch) -> np.ndarray:
    """Who has a value that no plan moves, and for which another model has no score."""
    judge, found = variables.judge, np.zeros(len(batch.cells), bool)
    movable = judge.movable(variables.policy.features)
    for name, who in judge.unscored(batch.values[:, 1:]):
        found |= who & (name not in movable)
    return found
