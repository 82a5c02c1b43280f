"""All the rules together, with every default filled in, so that they need no reference data."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from recourse_engine.model.feature import Feature
from recourse_engine.policy.level_rule import LevelRule
from recourse_engine.policy.lever import Measure
from recourse_engine.policy.number_rule import NumberRule

Rule = NumberRule | LevelRule


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...]
    """One for each feature that may change, in the model's order."""
    max_changes: int | None = None
    count: int = 1
    alternatives: Literal["features", "bins"] = "features"
    margin: float = 0.0
    measure: Measure = "distance"
    overshoot: float = 0.0

    @property
    def features(self) -> list[str]:
        return [rule.feature for rule in self.rules]

    @property
    def is_capped(self) -> bool:
        return self.max_changes is not None and self.max_changes < len(self.rules)

    def priced_like(self, other: "Policy", features: Collection[str] | None = None) -> Self:
        """With the other's cost of each change, for all the levers that both have or for these."""
        prices = {x.feature: x for x in other.rules if features is None or x.feature in features}
        rules = (_priced_like(rule, prices.get(rule.feature, rule)) for rule in self.rules)
        measure = other.measure if features is None else self.measure
        return replace(self, rules=tuple(rules), measure=measure)

    def with_fixed(self, feature: str) -> Self:
        """The policy for the cheapest plan that leaves this feature alone."""
        return replace(self, count=1, rules=tuple(r for r in self.rules if r.feature != feature))


def _priced_like(rule: Rule, other: Rule) -> Rule:
    if isinstance(rule, NumberRule) and isinstance(other, NumberRule):
        keys = "measure", "weight", "scale", "percentiles"
        return replace(rule, **{key: getattr(other, key) for key in keys})
    if (
        isinstance(rule, LevelRule)
        and isinstance(other, LevelRule)
        and not (rule.step_cost or other.step_cost)
    ):
        costs = {level: other.costs.get(level, cost) for level, cost in rule.costs.items()}
        return replace(rule, costs=costs, weight=other.weight)
    return rule


def change_costs(rule: Rule, feature: Feature, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The cost of each change, infinite for one that breaks the rule."""
    if isinstance(rule, NumberRule):
        return np.where(rule.allows(old, new), rule.cost(old, new), np.inf)
    table = rule.cost_table(feature)
    known = ~np.isnan(old) & (new < table.shape[1])
    costs = np.full(len(old), np.inf)
    costs[known] = table[old[known].astype(int), new[known].astype(int)]
    return costs
