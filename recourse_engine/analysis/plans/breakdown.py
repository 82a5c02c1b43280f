"""Sums costs by the features in plans, and scores by the model's features, block by block."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from recourse_engine.analysis.groups import Attribute, Group, Grouping, all_members
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.plans.attribution import Attribution
from recourse_engine.analysis.refused import RefusedPeople, along
from recourse_engine.analysis.tally import Tally, add, tally
from recourse_engine.model.model import Model
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy

# What is summed for each feature that may change.
CHANGED, INCREASED, DECREASED, COST_BY_TOTAL, TOTAL_SQUARED = range(5)
MOVE, COST = slice(5, 8), slice(8, 11)


@dataclass
class BreakdownSums:
    plans: Tally = field(default_factory=dict)
    movers: Tally = field(default_factory=dict)
    """Without sampling weights, which would hide that a count is small."""
    distances: Tally = field(default_factory=dict)
    standings: Tally = field(default_factory=dict)
    obstacles: Tally = field(default_factory=dict)
    destinations: Counter[tuple[Group, int, int]] = field(default_factory=Counter)

    def merge(self, other: "BreakdownSums") -> None:
        for name in ("plans", "movers", "distances", "standings", "obstacles"):
            add(getattr(self, name), getattr(other, name))
        self.destinations.update(other.destinations)


@dataclass
class Breakdown:
    judge: Judge
    policy: Policy
    splits: Sequence[Grouping]
    attribution: Attribution
    sums: BreakdownSums = field(default_factory=BreakdownSums)
    references: Mapping[Group, Group] = field(default_factory=dict)
    """Every group in order, with its reference. Known once all blocks are summed."""

    def _distances(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts of the scores, the side that approval is on, and the powers of the distance."""
        scores, bases = self.attribution.scores(people), self.model.bases(people)
        side, edges = self.judge.edges(people, sum(scores.T, bases))
        parts = np.column_stack([scores * -side[:, None], side * (edges - bases)])
        return scores, side, np.stack([parts, parts**2], -1)

    def count_standings(
        self, people: np.ndarray, attributes: list[Attribute], weight: np.ndarray | None
    ) -> None:
        """Of the approved too, whose distance from approval is below 0."""
        add(self.sums.standings, tally(attributes, self.splits, self._distances(people)[2], weight))

    def count(self, refused: RefusedPeople) -> None:
        (scores, side, powers), splits = self._distances(refused.people), self.splits
        add(self.sums.distances, refused.tally(np.ones(len(scores), bool), powers, splits))
        found, stuck = (
            counted_as(x, refused.outcomes.status) for x in (Count.plan_found, Count.no_recourse)
        )
        add(self.sums.plans, refused.tally(found, self._plan_values(refused, found), splits))
        with_plan = [attribute.take(found) for attribute in refused.attributes]
        add(self.sums.movers, tally(with_plan, splits, ~np.isnan(refused.new[found]) * 1.0))
        self._count_destinations(with_plan, refused.new[found])
        effects = self.attribution.pulls(scores[stuck], self.fixed) * side[stuck, None]
        is_worst = (effects < 0) & (effects == effects.min(axis=1, keepdims=True, initial=0))
        for _, failed in self.judge.failures(refused.people, refused.people, ("require",)):
            is_worst[failed[stuck]] = False  # a knock-out is in their way, whatever their score
        values = np.stack([effects, effects**2, is_worst], -1)
        add(self.sums.obstacles, refused.tally(stuck, values, splits))

    @property
    def model(self) -> Model:
        return self.judge.model

    @property
    def fixed(self) -> list[str]:
        return self.judge.fixed_under(self.policy.features)

    @property
    def last_part(self) -> list[str]:
        """A score's distance from approval is its parts and a rest, which may be constant."""
        rest = ["offset"] * (self.model.offset is not None)
        rest += ["threshold"] * (self.judge.links.threshold is not None)
        rest += ["side of the target"] * all(map(math.isfinite, self.judge.decision.window()))
        return [f"({' and '.join(rest)})"] if rest else []

    def _plan_values(self, refused: RefusedPeople, found: np.ndarray) -> np.ndarray:
        new, cost = refused.new[found], refused.costs[found]
        move = np.zeros(new.shape)
        for at, rule in enumerate(self.policy.rules):
            old = refused.people[found, self.model.index[rule.feature]]
            move[:, at] = np.nan_to_num(
                along(self.model, rule, new[:, at]) - along(self.model, rule, old)
            )
        total, size = cost.sum(axis=1, keepdims=True), np.abs(move)
        values = [
            ~np.isnan(new),
            move > 0,
            move < 0,
            cost * total,
            np.broadcast_to(total**2, new.shape),
        ]
        return np.stack([*values, *_powers(size), *_powers(cost)], axis=-1)

    def _count_destinations(self, attributes: list[Attribute], new: np.ndarray) -> None:
        level_rules = [at for at, rule in enumerate(self.policy.rules) if rule.kind == "level"]
        for members in all_members(attributes, self.splits, len(new)) if level_rules else ():
            for at in level_rules:
                levels = np.nan_to_num(new[members.people, at], nan=-1).astype(int) + 1
                for level, weight in enumerate(np.bincount(levels, members.weights)[1:].tolist()):
                    self.sums.destinations[members.group, at, level] += weight


def _powers(values: np.ndarray) -> list[np.ndarray]:
    square = values * values
    return [values, square, square * values]
