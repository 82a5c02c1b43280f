"""Tries every plan, cheapest first, through `Judge`. It shares no code with the search.

It is the cross-check under linked rules, which the integer program doesn't cover.
"""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import change_costs
from recourse_engine.solve.batch import Answers, Batch, staying
from recourse_engine.solve.landings import DOWN, UP, landing_values
from recourse_engine.solve.variables import DRIVER, Variables

PLANS_A_NODE = 5
CUTOFF_GROWTH = 1.3
CHUNK = 20_000
SAMPLED_POINTS = 12


class Moves(NamedTuple):
    """Of one lever: staying put, then its moves by rising cost."""

    value: np.ndarray
    cost: np.ndarray
    step: np.ndarray
    cell: np.ndarray


def enumerate_plans(variables: Variables, node_limit: int, batch: Batch, answers: Answers) -> None:
    answers.cells[:] = staying(variables, batch)
    for person, result in enumerate(answers.results):
        one = _Person(variables, batch.take(slice(person, person + 1)), PLANS_A_NODE * node_limit)
        picks, result["lower_bound"], result["proven"] = one.cheapest_plan()
        result["cost"] = np.inf if picks is None else result["lower_bound"]
        for lever, pick in enumerate(() if picks is None else picks):
            answers.cells[person, lever] = one.moves[lever].cell[pick]
            answers.steps[person, lever] = one.moves[lever].step[pick]


class _Person:
    def __init__(self, variables: Variables, batch: Batch, most: int) -> None:
        self.variables, self.batch, self.most = variables, batch, min(most, 2_000_000)
        self.old, self.stays = batch.values[0, 1:], staying(variables, batch)[0]
        self.complete_up_to = math.inf
        """Where a driver has too many steps to list, the cost of the first that is left out."""
        self.every = [self._moves(lever) for lever in range(len(variables.policy.rules))]
        self.moves = [self._unbanned(lever) for lever in range(len(self.every))]

    def cheapest_plan(self) -> tuple[np.ndarray | None, float, bool]:
        """Returns each lever's move, a lower bound on the cost, and whether that is proven."""
        costs = np.concatenate([moves.cost for moves in self.moves])
        dearest = sum(moves.cost[-1] for moves in self.moves)
        done, cutoff = -1.0, costs[costs > 0].min(initial=dearest)
        while done < dearest and cutoff < self.complete_up_to:
            if (plans := self._plans_within(cutoff)) is None:
                return None, max(done, 0.0), False
            picks, cost = plans
            order = np.argsort(cost, kind="stable")[np.sum(cost <= done) :]
            for start in range(0, len(order), CHUNK):
                some = order[start : start + CHUNK]
                for at in self._likely(picks, some[self._accepted(picks[some])]):
                    if (holds := self._survives_overshoot(picks[at])) is not False:
                        return (picks[at], cost[at], True) if holds else (None, cost[at], False)
            done, cutoff = cutoff, cutoff * CUTOFF_GROWTH
        is_proven = self.complete_up_to == math.inf
        return None, math.inf if is_proven else max(done, 0.0), is_proven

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
        return near + sign * np.arange(min(count, CHUNK))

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

    def _plans_within(self, cutoff: float) -> tuple[np.ndarray, np.ndarray] | None:
        picks, cost = np.zeros((1, 0), np.int32), np.zeros(1)
        cap = self.variables.policy.max_changes or len(self.moves)
        for moves in self.moves:
            counts = np.searchsorted(moves.cost, (cutoff - cost) + 1e-12 * cutoff, side="right")
            counts = np.where((picks > 0).sum(axis=1) < cap, np.maximum(counts, 1), 1)
            if counts.sum() > self.most:
                return None
            pick = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            picks = np.column_stack([np.repeat(picks, counts, axis=0), pick.astype(np.int32)])
            cost = np.repeat(cost, counts) + moves.cost[pick]
        is_kept = cost <= cutoff
        if self.variables.policy.alternatives == "features":
            for earlier in self.batch.earlier[0] != self.stays:
                is_kept &= ~(picks[:, earlier] > 0).all(axis=1)
        return picks[is_kept], cost[is_kept]

    def _people(self, values: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        old = np.broadcast_to(self.old, (len(values[0]), len(self.old)))
        new = np.array(old, order="F")
        new[:, self.variables.columns[: len(values)]] = np.column_stack(values)
        return old, new

    def _accepted(self, picks: np.ndarray) -> np.ndarray:
        values = [moves.value[pick] for moves, pick in zip(self.moves, picks.T, strict=True)]
        return self.variables.judge.accepts(*self._people(values), self.variables.policy.margin)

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
            if len(accepted):
                values = [
                    values[rng.integers(starts[pick], stops[pick])]
                    for (values, starts, stops), pick in zip(
                        self._spans, picks[accepted].T, strict=True
                    )
                ]
                accepted = accepted[self._wins(values)]
        return accepted

    def _wins(self, values: list[np.ndarray]) -> np.ndarray:
        return self.variables.judge.wins(*self._people(values), self.variables.policy.margin)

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
            self.most -= len(some) + 100  # each call has a cost of its own
            if self.most < 0:
                return None
            if not self._wins(list(np.array(some).T)).all():
                return False
        return True
