"""People's outcomes, and one group's outcomes as the metrics need them."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from recourse_engine.solve.status import Status
from recourse_engine.stats.estimates import Mean, Share, Values

Case = Literal["known", "best", "worst"]
"""How unproven people count: as far as is known, or as well or as badly as they might fare."""


class Count(StrEnum):
    people = auto()
    approved = auto()
    refused = auto()
    plan_found = auto()
    plan_unproven = auto()
    no_recourse = auto()
    undecided = auto()
    invalid = auto()
    excluded = auto()
    override_declined = auto()
    override_approved = auto()
    audited = auto()


REFUSED = [Status.optimal, Status.feasible, Status.infeasible, Status.undecided]
STATUSES = {
    Count.people: list(Status),
    Count.approved: [Status.approved],
    Count.refused: REFUSED,
    Count.plan_found: [Status.optimal, Status.feasible],
    Count.plan_unproven: [Status.feasible],
    Count.no_recourse: [Status.infeasible],
    Count.undecided: [Status.undecided],
    Count.invalid: [Status.invalid],
    Count.excluded: [Status.excluded],
    Count.audited: [Status.approved, *REFUSED],
}
OVERRIDES = {
    Count.override_declined: (Count.approved, 0),
    Count.override_approved: (Count.refused, 1),
}
"""Each with the model's decision, and the lender's."""
UNRECORDED = -1


def counted_as(count: Count, status: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(Status)), STATUSES[count])[status]


class Outcomes(NamedTuple):
    status: np.ndarray
    cost: np.ndarray
    """Of the best plan. With no plan it is NaN."""
    lower_bound: np.ndarray
    changes: np.ndarray
    weight: np.ndarray | None = None
    """How many people each row stands for."""
    recorded: np.ndarray | None = None
    """1 if the lender approved, 0 if not, or UNRECORDED."""
    grounds: np.ndarray | None = None
    """Where there are knock-outs, as `Judge.grounds` gives them."""

    def take(self, people: np.ndarray | slice) -> "Outcomes":
        return Outcomes._make(None if array is None else array[people] for array in self)


@dataclass(frozen=True, eq=False)
class Sample:
    """The outcomes of one group, in one case."""

    everyone: Outcomes
    people: np.ndarray
    weights: np.ndarray | None
    """Each one's probability of belonging. Counts are sums of these."""
    case: Case = "known"
    mix: np.ndarray | None = None
    """Further weights, which give the group another mix of segments."""

    def in_case(self, case: Case) -> Self:
        unproven = self.count(Count.plan_unproven) + self.count(Count.undecided)
        return replace(self, case=case) if unproven else self

    def count(self, name: Count) -> float:
        if name in OVERRIDES:
            return self._heads(self._overridden(name)[1])
        return float(self._weight_by_status[STATUSES[name]].sum())

    @property
    def approval(self) -> Share:
        return self._share(counted_as(Count.audited, self._status), self._status == Status.approved)

    @property
    def recorded_approval(self) -> Share:
        assert self.everyone.recorded is not None
        recorded = self.everyone.recorded[self.people]
        among = counted_as(Count.audited, self._status) & (recorded != UNRECORDED)
        return self._share(among, recorded == 1)

    @property
    def knocked_out(self) -> Share:
        assert self.everyone.grounds is not None
        among = counted_as(Count.audited, self._status)
        return self._share(among, self.everyone.grounds[self.people] > 1)

    @property
    def amounts(self) -> np.ndarray:
        """What each of its people counts for."""
        parts = (x for x in (self.weights, self._sampling_weights) if x is not None)
        return math.prod(parts, start=np.ones(len(self.people)))

    def mean_of(self, values: np.ndarray) -> Mean:
        """`values` has everyone's. Those with NaN are left out."""
        own = values[self.people]
        found = self._values(own[is_known := ~np.isnan(own)], is_known).mean()
        return replace(found, floor=-math.inf)

    def share_of(self, hits: np.ndarray, among: np.ndarray) -> Share:
        """Both are of everyone."""
        return self._share(among[self.people], hits[self.people])

    def override_rate(self, name: Count) -> Share:
        return self._share(*self._overridden(name))

    def _overridden(self, name: Count) -> tuple[np.ndarray, np.ndarray]:
        """Those with this decision of the model and any of the lender, and those who differ."""
        assert self.everyone.recorded is not None
        (by_model, by_lender), recorded = OVERRIDES[name], self.everyone.recorded[self.people]
        among = counted_as(by_model, self._status) & (recorded != UNRECORDED)
        return among, among & (recorded == by_lender)

    def _share(self, among: np.ndarray, hits: np.ndarray) -> Share:
        if self.weights is None and self._sampling_weights is None:
            return Share.of(float((hits & among).sum()), float(among.sum()), float(among.sum()))
        return self._values(~hits[among] * 1.0, among).share_up_to(0.0)

    @cached_property
    def plan_costs(self) -> Values:
        """Of the people with a plan. The undecided may have one, of any cost."""
        chosen = self._may_have_plan
        costs = self._costs(chosen)
        if self.case == "best":
            # Not their lower bound: one that is above the figure would raise it.
            costs[self._status[chosen] == Status.undecided] = 0.0
        return self._values(costs, chosen)

    @cached_property
    def refused_costs(self) -> Values:
        """Of the refused, infinite for no recourse. What is known leaves out the undecided."""
        chosen = self._may_have_plan | (self._status == Status.infeasible)
        return self._values(self._costs(chosen), chosen)

    @cached_property
    def changes(self) -> Values:
        """An unproven person's cheapest plan may have any number of changes."""
        chosen = self._may_have_plan
        changes = self.everyone.changes[self.people[chosen]]
        if self.case != "known":
            extreme = 1.0 if self.case == "best" else np.inf
            changes = np.where(self._status[chosen] == Status.optimal, changes, extreme)
        return self._values(changes, chosen)

    @property
    def _may_have_plan(self) -> np.ndarray:
        found = counted_as(Count.plan_found, self._status)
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

    @cached_property
    def _sampling_weights(self) -> np.ndarray | None:
        if self.everyone.weight is None:
            return self.mix
        return self.everyone.weight[self.people] * (1.0 if self.mix is None else self.mix)

    def _heads(self, chosen: np.ndarray) -> float:
        return float(chosen.sum() if self.weights is None else self.weights[chosen].sum())

    def _values(self, values: np.ndarray, chosen: np.ndarray) -> Values:
        belongs = None if self.weights is None else self.weights[chosen]
        if self._sampling_weights is None:
            return Values.sort(values, belongs)
        weights = self._sampling_weights[chosen] * (1.0 if belongs is None else belongs)
        return Values.sort(values, weights, self._heads(chosen))
