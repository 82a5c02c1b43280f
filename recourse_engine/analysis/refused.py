"""Refused people with their records and plans, as the tables about plans take them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.groups import Attribute, Grouping, groupings
from recourse_engine.analysis.outcomes import Outcomes
from recourse_engine.analysis.tally import Tally, tally
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.model.model import Model
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.level_rule import LevelRule
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Policy

SAMPLED_REFUSED = 40_000
FEWEST_PEOPLE = 20
"""A mean of amounts, or of moves, rests on at least this many."""


class RefusedPeople(NamedTuple):
    """With the changes of their cheapest plans by (person, rule)."""

    outcomes: Outcomes
    attributes: list[Attribute]
    people: np.ndarray
    new: np.ndarray  # NaN where nothing changes
    costs: np.ndarray

    def take(self, people: np.ndarray | slice) -> "RefusedPeople":
        attributes = [attribute.take(people) for attribute in self.attributes]
        arrays = (array[people] for array in (self.people, self.new, self.costs))
        return RefusedPeople(self.outcomes.take(people), attributes, *arrays)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.people)) if self.outcomes.weight is None else self.outcomes.weight

    def tally(
        self, chosen: np.ndarray, values: np.ndarray, splits: Sequence[Grouping] | None = None
    ) -> Tally:
        """By default, for everyone and the groups of each single attribute."""
        taken = [attribute.take(chosen) for attribute in self.attributes]
        splits = splits or groupings(len(taken), False)
        return tally(taken, splits, values, self.outcomes.take(chosen).weight)


class SampledRefused(NamedTuple):
    """All the refused, or as many as can be searched through quickly."""

    refused: RefusedPeople
    judge: Judge
    policy: Policy
    settings: StatisticsSettings
    wins: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From records before and after a plan."""
    is_searched: np.ndarray
    """A random half."""


def along(model: Model, rule: NumberRule | LevelRule, values: np.ndarray) -> np.ndarray:
    """Plain amounts, or places in the order of levels; NaN where there is no order."""
    if isinstance(rule, NumberRule):
        return rule.grid.amount(values)
    order, levels = rule.order or (), model.feature(rule.feature).levels or ()
    places = [order.index(level) if level in order else np.nan for level in levels]
    return np.array([*places, np.nan])[np.nan_to_num(values, nan=len(levels)).astype(int)]
