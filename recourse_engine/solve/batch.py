"""What a solver is asked, and what it answers."""

from typing import NamedTuple

import numpy as np

from recourse_engine.model.additive import Model
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Policy
from recourse_engine.solve.tables import record

START = record(position="f8", floor="f8", ceiling="f8")
"""Where a person stands on a numeric lever, and the values that they may move between."""

ANSWER = record(
    cost="f8",  # of the best plan found; infinite if there is none
    lower_bound="f8",
    nodes="i8",
    proven="?",
)


class Batch(NamedTuple):
    cells: np.ndarray  # by (person, feature)
    intercepts: np.ndarray
    starts: np.ndarray  # by (person, lever)
    earlier: np.ndarray  # by (person, plan, lever): the cells of the plans already given

    def take(self, people: np.ndarray | slice) -> "Batch":
        return Batch(*(np.ascontiguousarray(array[people]) for array in self))


class Answers(NamedTuple):
    results: np.ndarray  # an ANSWER for each person
    cells: np.ndarray  # by (person, lever): the best plan's cells


def make_batch(
    model: Model, policy: Policy, people: np.ndarray, cells: np.ndarray | None = None
) -> Batch:
    """`cells` saves looking them up again."""
    cells = model.cells(people) if cells is None else cells
    starts = np.zeros((len(people), len(policy.rules)), START)
    for lever, rule in enumerate(policy.rules):
        if isinstance(rule, NumberRule):
            values = people[:, model.index[rule.feature]]
            starts["position"][:, lever] = rule.position(values)
            starts["floor"][:, lever], starts["ceiling"][:, lever] = rule.reach(values)
    earlier = np.zeros((len(people), 0, len(policy.rules)), np.uint16)
    return Batch(cells.astype(np.uint16, order="C"), model.intercepts(people), starts, earlier)


def blank_answers(batch: Batch) -> Answers:
    return Answers(np.zeros(len(batch.cells), ANSWER), np.zeros(batch.starts.shape, np.uint16))
