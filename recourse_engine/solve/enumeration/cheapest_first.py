"""Goes through a person's plans in rings of rising cost. The first that holds is the cheapest."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from recourse_engine.model.heads import Called
from recourse_engine.solve.batch import Answers, Batch, staying
from recourse_engine.solve.enumeration.guessing import guessed_plan
from recourse_engine.solve.enumeration.network import Pruner
from recourse_engine.solve.enumeration.person import Person, accepted_together
from recourse_engine.solve.tables import Goal
from recourse_engine.solve.variables import DRIVER, Variables

PLANS_A_NODE, MOST_PLANS = 5, 2_000_000
PICKLE_A_PLAN, DEAREST_PLAN = 150_000, 20
"""A large fitted object is slow to call, so a plan counts once for so many letters of pickle."""
SHARE_WITHOUT_HOPE = 1 / 30
"""Of the limit, for a lower bound, where the plans under the best are too many for a proof."""
CUTOFF_GROWTH = 1.3
FIRST_RING, PEOPLE_A_CALL = 1_500, 32
"""A call of a fitted object has a cost of its own, so people's first plans share one."""
SHARES_OF_A_GUESS = (0.5, 0.75, 0.9, 1.0)
"""Under a limit, each cutoff that is cleared stays as the lower bound."""


class Ring(NamedTuple):
    cutoff: float
    picks: np.ndarray
    """By rising cost."""


def enumerate_plans(variables: Variables, goal: Goal, batch: Batch, answers: Answers) -> None:
    answers.cells[:] = staying(variables, batch)
    if not variables.policy.rules:
        answers.results[:] = np.inf, np.inf, 0, 0, True
        return
    for start in range(0, len(batch.cells), PEOPLE_A_CALL):
        places = range(len(batch.cells))[start : start + PEOPLE_A_CALL]
        searches = [_Rings(_person(variables, goal, batch, at)) for at in places]
        rings = [search.first_ring() for search in searches]
        accepted = accepted_together([x.person for x in searches], [ring.picks for ring in rings])
        for at, search, ring, passing in zip(places, searches, rings, accepted, strict=True):
            result, moves = answers.results[at], search.person.moves
            result["proven"] = search.clear(ring, passing) or search.go_on(goal.takes_any_plan)
            result["cost"], result["lower_bound"] = search.cost, min(search.cleared, search.cost)
            plans = search.person.tried + _most_plans(variables, goal) - search.person.left
            result["work"] = plans * _weight_of_plan(variables) // PLANS_A_NODE
            for lever, pick in enumerate(() if search.best is None else search.best):
                answers.cells[at, lever] = moves[lever].cell[pick]
                answers.steps[at, lever] = moves[lever].step[pick]


def try_plans(variables: Variables, goal: Goal, batch: Batch, plans: Answers) -> None:
    """As `judge_plans` in the search: one that doesn't hold gets an infinite cost."""
    for at, result in enumerate(plans.results):
        person, picks = _person(variables, goal, batch, at), []
        for lever, moves in enumerate(person.moves):
            is_it = moves.cell == plans.cells[at, lever]
            if variables.kinds[lever] == DRIVER and not is_it[0]:
                is_it &= moves.step == plans.steps[at, lever]
            picks += np.flatnonzero(is_it)[:1].tolist()
        plan, result["cost"] = np.array([picks]), np.inf
        if len(picks) == len(person.moves) and person.costs(plan)[0] < person.complete_up_to:
            found, result["proven"] = person.first_that_holds(plan)
            result["cost"] = 0.0 if found == 0 and result["proven"] else np.inf


def _person(variables: Variables, goal: Goal, batch: Batch, at: int) -> Person:
    return Person(variables, batch.take(slice(at, at + 1)), _most_plans(variables, goal))


def _most_plans(variables: Variables, goal: Goal) -> int:
    return min(-(-PLANS_A_NODE * goal.node_limit // _weight_of_plan(variables)), MOST_PLANS)


def _weight_of_plan(variables: Variables) -> int:
    heads = (model.head for model in variables.judge.models)
    size = sum(len(head.pickled) for head in heads if isinstance(head, Called))
    return min(size // PICKLE_A_PLAN + 1, DEAREST_PLAN)


class _Rings:
    def __init__(self, person: Person) -> None:
        self.person, self.dearest = person, sum(moves.cost[-1] for moves in person.moves)
        self.best: np.ndarray | None = None
        self.cost, self.cleared = math.inf, -1.0
        """No plan that costs `cleared` or less holds."""

    def first_ring(self) -> Ring:
        most = min(FIRST_RING, self.person.left)
        if everything := _plans_within(self.person, self.dearest * 1.001, most):
            return self._ring(self.dearest, *everything)
        nothing = Ring(self.cleared, np.zeros((0, len(self.person.moves)), np.int32))
        return deque(chain([nothing], self._rings(most)), maxlen=1)[0]

    def clear(self, ring: Ring, accepted: np.ndarray | None = None) -> bool:
        """Returns whether that proves the answer."""
        at, is_sure = self.person.first_that_holds(ring.picks, accepted)
        self.cleared = ring.cutoff if at is None else float(self.person.costs(ring.picks[[at]])[0])
        if at is not None and is_sure:
            self._keep(ring.picks[at])
        return is_sure and self._is_settled()

    def go_on(self, takes_any_plan: bool) -> bool:
        """Returns whether the answer is proven."""
        if (guess := guessed_plan(self.person)) is not None:
            self._keep(guess)
            if takes_any_plan:
                return True
        if self.person.left > 0 and (pruner := Pruner.of(self.person, self.cost)):
            return self._through_survivors(pruner)
        most = self.person.left
        if guess is not None and not _plans_within(self.person, self.cost, most):
            most = round(SHARE_WITHOUT_HOPE * most)
        return any(map(self.clear, self._rings(most)))

    def _keep(self, plan: np.ndarray) -> None:
        self.best, self.cost = plan, float(self.person.costs(plan[None])[0])

    def _is_settled(self) -> bool:
        if self.cleared >= self.dearest and self.person.complete_up_to == math.inf:
            self.cleared = math.inf
        return self.cleared >= self.cost

    def _rings(self, most: int) -> Iterator[Ring]:
        """Each has what is not cleared yet. They end where a cutoff has more than `most` plans."""
        person = self.person
        end = min(self.dearest, self.cost, np.nextafter(person.complete_up_to, 0))
        costs = np.concatenate([moves.cost for moves in person.moves])
        cutoff = max(self.cleared * CUTOFF_GROWTH, costs[costs > 0].min(initial=end))
        while person.left > 0 and (plans := _plans_within(person, min(cutoff, end), most)):
            yield self._ring(min(cutoff, end), *plans)
            if cutoff >= end:
                return
            cutoff *= CUTOFF_GROWTH

    def _ring(self, cutoff: float, picks: np.ndarray, costs: np.ndarray) -> Ring:
        order = np.argsort(costs, kind="stable")[np.sum(costs <= self.cleared) :]
        return Ring(cutoff, picks[order[self.person.is_new(picks[order])]])

    def _through_survivors(self, pruner: Pruner) -> bool:
        person, end = self.person, min(self.cost, self.dearest, self.person.complete_up_to)
        for share in SHARES_OF_A_GUESS:
            pruner.cutoff = cutoff = min(share * end * (1 + 1e-12), person.complete_up_to)
            for picks in pruner.survivors():
                picks = picks[np.argsort(person.costs(picks), kind="stable")]
                picks = picks[person.is_new(picks) & (person.costs(picks) < self.cost)]
                at, is_sure = person.first_that_holds(picks)
                if not is_sure:
                    return False
                if at is not None:
                    self._keep(picks[at])
                    pruner.cutoff = self.cost
            if not pruner.is_done:
                return False
            self.cleared = max(self.cleared, cutoff)
            if self._is_settled():
                return True
        return False


def _plans_within(person: Person, cutoff: float, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    picks, cost = np.zeros((1, 0), np.int32), np.zeros(1)
    for moves in person.moves:
        counts = np.searchsorted(moves.cost, (cutoff - cost) + 1e-12 * cutoff, side="right")
        counts = np.where((picks > 0).sum(axis=1) < person.cap, np.maximum(counts, 1), 1)
        if counts.sum() > most:
            return None
        pick = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        picks = np.column_stack([np.repeat(picks, counts, axis=0), pick.astype(np.int32)])
        cost = np.repeat(cost, counts) + moves.cost[pick]
    return picks[cost <= cutoff], cost[cost <= cutoff]
