"""One person's moves, and the test of plans made of them."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import change_costs
from recourse_engine.solve.batch import Batch, staying
from recourse_engine.solve.landings import DOWN, UP, landing_values
from recourse_engine.solve.variables import DRIVER, Variables

CHUNK = 20_000
SAMPLED_POINTS, FEW_PLANS, FAR_STEPS = 12, 4, 600


class Moves(NamedTuple):
    """Of one lever: staying put, then its moves by rising cost."""

    value: np.ndarray
    cost: np.ndarray
    step: np.ndarray
    cell: np.ndarray


class Person:
    """A plan is a row of picks: for each lever, a place in its moves."""

    def __init__(self, variables: Variables, batch: Batch, most: int) -> None:
        self.variables, self.batch, self.judge = variables, batch, variables.judge
        self.left = most
        """How many more plans may be tried."""
        self.tried = 0
        self.cap = variables.policy.max_changes or len(variables.policy.rules)
        self.old, self.stays = batch.values[0, 1:], staying(variables, batch)[0]
        self.complete_up_to = math.inf
        """Where a driver has too many steps to list, the cost of the first that is left out."""
        self.every = [self._moves(lever) for lever in range(len(variables.policy.rules))]
        self.moves = [self._unbanned(lever) for lever in range(len(self.every))]

    def costs(self, picks: np.ndarray) -> np.ndarray:
        each = (moves.cost[pick] for moves, pick in zip(self.moves, picks.T, strict=True))
        return sum(each, np.zeros(len(picks)))

    def is_new(self, picks: np.ndarray) -> np.ndarray:
        """Whether each plan is unlike those already given."""
        is_new = np.ones(len(picks), bool)
        if self.variables.policy.alternatives == "features":
            for earlier in self.batch.earlier[0] != self.stays:
                is_new &= ~(picks[:, earlier] > 0).all(axis=1)
        return is_new

    def first_that_holds(
        self, picks: np.ndarray, accepted: np.ndarray | None = None
    ) -> tuple[int | None, bool]:
        """Its place, and True. If the limit cuts a plan's test short, that plan's and False.

        `accepted` saves asking the judge again.
        """
        for start in range(0, len(picks), CHUNK):
            part = slice(start, start + CHUNK)
            passing = (
                accepted_together([self], [picks[part]])[0] if accepted is None else accepted[part]
            )
            some = start + np.flatnonzero(passing)
            for at in self._likely(picks, some).tolist():
                if (holds := self._survives_overshoot(picks[at])) is not False:
                    return at, bool(holds)
        return None, True

    def applied(self, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The person as they are, and with each plan's changes."""
        self.tried += len(picks)
        return self._people([x.value[pick] for x, pick in zip(self.moves, picks.T, strict=True)])

    def _moves(self, lever: int) -> Moves:
        variables, column = self.variables, self.variables.columns[lever]
        rule, feature = variables.policy.rules[lever], variables.model.features[column]
        old, steps = self.old[column], np.arange(len(feature.levels or ()))
        values = steps.astype(float)
        if isinstance(rule, NumberRule) and variables.kinds[lever] == DRIVER:
            steps = np.concatenate([self._steps(lever, rule, way) for way in ("up", "down")])
            values = variables.value_at(lever, steps)
        elif isinstance(rule, NumberRule):
            landings, present = landing_values(variables.model, rule), feature.cells(np.array(old))
            values = np.concatenate([landings[UP, present + 1 :], landings[DOWN, :present][::-1]])
            steps = np.zeros(len(values), int)
        costs = change_costs(rule, feature, np.full(len(values), old), values)
        order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        columns = values[order], costs[order], steps[order], feature.cells(values[order])
        return Moves(*map(np.append, (old, 0.0, 0, self.stays[lever]), columns))

    def _steps(self, lever: int, rule: NumberRule, way: str) -> np.ndarray:
        near, far, exist = self.batch.starts[0, lever][way].tolist()
        sign, count = 1 if way == "up" else -1, abs(far - near) + 1 if exist else 0
        if count > CHUNK:
            old = self.old[self.variables.columns[lever]]
            last = self.variables.value_at(lever, np.array([near + sign * CHUNK]))
            # The overshoot of a plan that is tried must be listed too.
            reach = old + (last - old) / (1.01 + 2 * self.variables.policy.overshoot)
            self.complete_up_to = min(self.complete_up_to, float(rule.cost(old, reach)[0]))
        steps = np.arange(min(count, CHUNK))
        if count > CHUNK and not self.variables.policy.overshoot:  # for guesses
            steps = np.union1d(steps, np.geomspace(CHUNK, count - 1, FAR_STEPS).astype(np.int64))
        return near + sign * steps

    def _unbanned(self, lever: int) -> Moves:
        moves, model = self.every[lever], self.variables.model
        if self.variables.policy.alternatives != "bins":
            return moves
        column, used = self.variables.columns[lever], self.batch.earlier[0, :, lever]
        bins = model.main_bins(column, self.variables.term_counts[0])
        is_kept = np.append(
            True, ~np.isin(bins[moves.cell[1:]], bins[used[used != self.stays[lever]]])
        )
        return Moves(*(array[is_kept] for array in moves))

    def _people(self, values: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        old = np.broadcast_to(self.old, (len(values[0]), len(self.old)))
        new = np.array(old, order="F")
        new[:, self.variables.columns[: len(values)]] = np.column_stack(values)
        return old, new

    @cached_property
    def _spans(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each lever: its values in order, and where each move's overshoot starts and ends."""
        policy, spans = self.variables.policy, []
        for rule, moves, every in zip(policy.rules, self.moves, self.every, strict=True):
            ends, values = moves.value.copy(), np.sort(every.value)
            if isinstance(rule, NumberRule) and policy.overshoot:
                ends[1:] = rule.overshoot_end(moves.value[0], moves.value[1:], policy.overshoot)
            starts = np.searchsorted(values, np.minimum(moves.value, ends))
            spans.append(
                (values, starts, np.searchsorted(values, np.maximum(moves.value, ends), "right"))
            )
        return spans

    def _likely(self, picks: np.ndarray, accepted: np.ndarray) -> np.ndarray:
        """Tries some points of each overshoot for many plans at once, which rules out most."""
        rng = np.random.default_rng(0)
        for _ in range(SAMPLED_POINTS if self.variables.policy.overshoot else 0):
            if len(accepted) > FEW_PLANS:
                values = [
                    values[rng.integers(starts[pick], stops[pick])]
                    for (values, starts, stops), pick in zip(
                        self._spans, picks[accepted].T, strict=True
                    )
                ]
                accepted = accepted[self._wins(values)]
        return accepted

    def _wins(self, values: list[np.ndarray]) -> np.ndarray:
        return self.judge.wins(*self._people(values), self.variables.policy.margin)

    def _survives_overshoot(self, picks: np.ndarray) -> bool | None:
        """None once the limit is reached."""
        spans = [
            values[starts[at] : stops[at]]
            for (values, starts, stops), at in zip(self._spans, picks, strict=True)
        ]
        combinations = itertools.product(*spans)
        while self.variables.policy.overshoot and (
            some := list(itertools.islice(combinations, CHUNK))
        ):
            self.left -= len(some) + 100  # each call has a cost of its own
            if self.left < 0:
                return None
            if not self._wins(list(np.array(some).T)).all():
                return False
        return True


def accepted_together(people: list[Person], plans: list[np.ndarray]) -> list[np.ndarray]:
    """For each person's plans, the acceptance test but for the overshoot, in one call."""
    old, new = (np.concatenate(x) for x in zip(*map(Person.applied, people, plans), strict=True))
    accepted = people[0].judge.accepts(old, new, people[0].variables.policy.margin)
    return np.split(accepted, np.cumsum(list(map(len, plans)))[:-1])
