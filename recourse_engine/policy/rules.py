"""Resolved rules: every default filled in, so that they need no reference data."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from recourse_engine.model.additive import Feature
from recourse_engine.policy.grid import Grid
from recourse_engine.policy.settings import Direction, Measure


@dataclass(frozen=True)
class Percentiles:
    """The share of the reference data at or below each of some values; linear in between."""

    values: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class NumberRule:
    feature: str
    grid: Grid
    direction: Direction = "any"
    low: float | None = None
    high: float | None = None
    special: tuple[float, ...] = ()
    max_increase: float | str | None = None
    max_decrease: float | str | None = None
    measure: Measure = "distance"
    weight: float = 1.0
    scale: float = 1.0
    percentiles: Percentiles | None = None
    kind: Literal["number"] = "number"

    # A change costs `flat_cost + rate * distance between positions`. That never falls as the
    # move grows, so in each cell only the value nearest the person matters.

    @property
    def flat_cost(self) -> float:
        return self.weight if self.measure == "changes" else 0.0

    @property
    def rate(self) -> float:
        return 0.0 if self.measure == "changes" else self.weight / self.scale

    def position(self, values: np.ndarray) -> np.ndarray:
        if self.percentiles is None:
            return values
        return np.interp(values, self.percentiles.values, self.percentiles.shares)

    def cost(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.flat_cost + self.rate * np.abs(self.position(new) - self.position(old))

    def is_special(self, values: np.ndarray) -> np.ndarray:
        return np.isin(self.grid.stored(values), self.grid.stored(np.array(self.special, float)))

    def reach(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value that each person may move to; NaN if they may not move."""
        old = np.where(np.isfinite(old) & ~self.is_special(old), old, np.nan)
        floor = old if self.direction == "increase" else self._farthest(old, self.max_decrease, -1)
        ceiling = old if self.direction == "decrease" else self._farthest(old, self.max_increase, 1)
        return floor, ceiling

    def _farthest(self, old: np.ndarray, allowance: float | str | None, sign: int) -> np.ndarray:
        if allowance is None:
            return old + sign * np.inf
        amount = self.grid.amount(old)
        is_percent = isinstance(allowance, str)
        room = np.abs(amount) * float(str(allowance)[:-1]) / 100 if is_percent else float(allowance)
        # 0.7 plus 0.1 must allow 0.8, though in floats the sum falls just short.
        rounding = (np.abs(amount) + room) * (1.2e-7 if self.grid.float32 else 1e-14)
        return self.grid.value(amount + sign * (room + rounding))

    def allows(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        floor, ceiling = self.reach(old)
        stored = self.grid.stored(new)
        low, high = self.stored_range
        allowed = (floor <= new) & (new <= ceiling) & (low <= stored) & (stored <= high)
        on_grid = self.grid.stored(self.grid.at_least(np.where(np.isfinite(stored), stored, 0)))
        return allowed & (on_grid == stored) & (stored != old) & ~self.is_special(new)

    @property
    def stored_range(self) -> tuple[float, float]:
        ends = [
            -np.inf if self.low is None else self.low,
            np.inf if self.high is None else self.high,
        ]
        low, high = self.grid.stored(np.array(ends))
        return low, high


@dataclass(frozen=True)
class LevelRule:
    feature: str
    costs: dict[str, float]
    """The levels that one may move to, each with its cost before the weight."""
    weight: float = 1.0
    direction: Direction = "any"
    order: tuple[str, ...] | None = None
    step_cost: float | None = None
    """If set, a move costs this for each place along `order`, and not what `costs` says."""
    moves: dict[str, tuple[str, ...]] | None = None
    kind: Literal["level"] = "level"

    def cost_table(self, feature: Feature) -> np.ndarray:
        """Costs by (old level, new level), infinite where forbidden. The last row is "unknown"."""
        levels = feature.levels or ()
        table = np.tile([self.costs.get(level, np.inf) for level in levels], (len(levels) + 1, 1))
        if self.order is not None:
            table = self._along_order(table, levels, self.order)
        if self.moves is not None:
            listed = [np.isin(levels, self.moves.get(old, ())) for old in levels]
            table[~np.array([*listed, np.zeros(len(levels), bool)])] = np.inf
        np.fill_diagonal(table, np.inf)
        return np.multiply(table, self.weight, out=table, where=np.isfinite(table))

    def _along_order(
        self, table: np.ndarray, levels: tuple[str, ...], order: tuple[str, ...]
    ) -> np.ndarray:
        place = np.array([order.index(level) if level in order else np.nan for level in levels])
        steps = place - np.append(place, np.nan)[:, None]
        if self.step_cost is not None:
            # To or from a level outside the order, a move is priced as the longest one.
            distance = np.nan_to_num(np.abs(steps), nan=max(len(order) - 1, 1))
            table = np.where(np.isfinite(table), self.step_cost * distance, np.inf)
        if self.direction != "any":
            table[~(steps > 0 if self.direction == "increase" else steps < 0)] = np.inf
        return table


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

    @property
    def features(self) -> list[str]:
        return [rule.feature for rule in self.rules]

    def with_fixed(self, feature: str) -> Self:
        """The policy for the cheapest plan that leaves this feature alone."""
        return replace(self, count=1, rules=tuple(r for r in self.rules if r.feature != feature))


def change_costs(rule: Rule, feature: Feature, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The cost of each change, infinite for one that breaks the rule."""
    if isinstance(rule, NumberRule):
        return np.where(rule.allows(old, new), rule.cost(old, new), np.inf)
    table = rule.cost_table(feature)
    known = ~np.isnan(old) & (new < table.shape[1])
    costs = np.full(len(old), np.inf)
    costs[known] = table[old[known].astype(int), new[known].astype(int)]
    return costs
