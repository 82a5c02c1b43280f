"""People's outcomes, and one group's outcomes as the metrics need them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from recourse_engine.analysis.estimates import Share, Values
from recourse_engine.solve.status import Status

Case = Literal["known", "best", "worst"]
"""How unproven people count: as far as is known, or as well or as badly as they might fare."""

COUNTS = {
    "people": list(Status),
    "approved": [Status.approved],
    "refused": [Status.optimal, Status.feasible, Status.infeasible, Status.undecided],
    "plan_found": [Status.optimal, Status.feasible],
    "plan_unproven": [Status.feasible],
    "no_recourse": [Status.infeasible],
    "undecided": [Status.undecided],
    "invalid": [Status.invalid],
}


def counted_as(count: str, status: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(Status)), COUNTS[count])[status]


class Outcomes(NamedTuple):
    status: np.ndarray
    cost: np.ndarray
    """Of the best plan. With no plan it is NaN."""
    lower_bound: np.ndarray
    changes: np.ndarray

    def take(self, people: np.ndarray | slice) -> "Outcomes":
        return Outcomes(*(array[people] for array in self))


@dataclass(frozen=True, eq=False)
class Sample:
    """The outcomes of one group, in one case."""

    everyone: Outcomes
    people: np.ndarray
    weights: np.ndarray | None
    case: Case = "known"

    def in_case(self, case: Case) -> Self:
        unproven = self.count("plan_unproven") + self.count("undecided")
        return type(self)(self.everyone, self.people, self.weights, case) if unproven else self

    def count(self, name: str) -> float:
        return float(self._weight_by_status[COUNTS[name]].sum())

    @property
    def approval(self) -> Share:
        valid = self._status != Status.invalid
        people = self.count("approved") + self.count("refused")
        squares = people if self.weights is None else float(np.sum(self.weights[valid] ** 2))
        return Share.of(self.count("approved"), people, squares)

    @cached_property
    def plan_costs(self) -> Values:
        """Of the people with a plan. The undecided may have one, of any cost."""
        chosen = self._may_have_plan
        costs = self._costs(chosen)
        if self.case == "best":
            # Not their lower bound: one that is above the figure would raise it.
            costs[self._status[chosen] == Status.undecided] = 0.0
        return Values.sort(costs, self._weights_of(chosen))

    @cached_property
    def refused_costs(self) -> Values:
        """Of the refused, infinite for no recourse. What is known leaves out the undecided."""
        chosen = self._may_have_plan | (self._status == Status.infeasible)
        return Values.sort(self._costs(chosen), self._weights_of(chosen))

    @cached_property
    def changes(self) -> Values:
        """An unproven person's cheapest plan may have any number of changes."""
        chosen = self._may_have_plan
        changes = self.everyone.changes[self.people[chosen]]
        if self.case != "known":
            extreme = 1.0 if self.case == "best" else np.inf
            changes = np.where(self._status[chosen] == Status.optimal, changes, extreme)
        return Values.sort(changes, self._weights_of(chosen))

    @property
    def _may_have_plan(self) -> np.ndarray:
        found = counted_as("plan_found", self._status)
        return found if self.case == "known" else found | (self._status == Status.undecided)

    @cached_property
    def _status(self) -> np.ndarray:
        return self.everyone.status[self.people]

    @cached_property
    def _weight_by_status(self) -> np.ndarray:
        return np.bincount(self._status, self.weights, minlength=len(Status))

    def _costs(self, chosen: np.ndarray) -> np.ndarray:
        source = self.everyone.lower_bound if self.case == "best" else self.everyone.cost
        costs = source[self.people[chosen]]
        costs[np.isnan(costs)] = np.inf
        return costs

    def _weights_of(self, chosen: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[chosen]
