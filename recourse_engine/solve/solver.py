"""Solves a batch of people, and checks every plan from its values before it counts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

from recourse_engine.model.additive import Model
from recourse_engine.model.decision import Window
from recourse_engine.policy.policy import Policy, change_costs
from recourse_engine.solve.batch import Answers, Batch, blank_answers, make_batch
from recourse_engine.solve.route import SolverName, route_of
from recourse_engine.solve.search.proof.options import list_options
from recourse_engine.solve.search.proof.tree import search
from recourse_engine.solve.search.scratch import make_scratch
from recourse_engine.solve.status import Status
from recourse_engine.solve.tables import Goal, landed_values, make_goal, make_tables, record

CHANGE = record(person="i8", plan="i4", column="i4", old="f8", new="f8", cost="f8")
PEOPLE_PER_CALL = 256  # Python sees Ctrl-C only between calls
COMPILING = "Compiling the solver. This happens once for an installation, in about a minute."


class Solution(NamedTuple):
    """Arrays by person, and the changes in order of person, plan and feature."""

    status: np.ndarray
    score: np.ndarray
    cost: np.ndarray  # of plan 0; NaN without one
    lower_bound: np.ndarray
    plans: np.ndarray
    plans_proven: np.ndarray  # False where the search limit cut the list of plans short
    changes: np.ndarray


class Solver:
    """Not safe to share between threads: it keeps one `Scratch`."""

    def __init__(
        self,
        model: Model,
        policy: Policy,
        approval: Window,
        aim: Window,
        method: SolverName,
        node_limit: int,
    ) -> None:
        """People outside `approval` are refused. A plan must reach `aim`, which has the margin."""
        self.model, self.policy, self.approval = model, policy, approval
        self.goal = make_goal(model, policy, aim, node_limit)
        self.tables = make_tables(model, policy, self.goal.side)
        self._columns = self.tables.levers["column"].astype(np.intp)
        self._scratch = make_scratch(self.tables)
        self.method = route_of(model, policy, method)

    def solve(self, people: np.ndarray, after_round: Callable[[], None] = lambda: None) -> Solution:
        """Each round finds one more plan for everyone who may still have one."""
        cells = self.model.cells(people)
        score = self.model.score(people, cells)
        active = np.flatnonzero(~self.approval.holds(score))
        solution = _unsolved(score)
        batch = make_batch(self.model, self.policy, people[active], cells[active])
        changes = [solution.changes]
        for plan in range(self.policy.count):
            answers = self.answer(batch, self.goal)
            new, costs = self._checked_plans(people[active], batch, answers)
            kept = _record(solution, active, plan, answers.results, costs.sum(axis=1))
            changes.append(self._changes(active[kept], plan, people, new[kept], costs[kept]))
            more = kept & solution.plans_proven[active]
            earlier = np.concatenate([batch.earlier, answers.cells[:, None]], axis=1)
            active, batch = active[more], batch._replace(earlier=earlier).take(more)
            after_round()
            if not len(active):
                break
        joined = np.concatenate(changes)
        return solution._replace(changes=joined[np.argsort(joined["person"], kind="stable")])

    def best_score(self, person: np.ndarray) -> tuple[float, bool]:
        """The score nearest the aim, on the person's own side of it, that any plan reaches.

        Found by bisection, to a millionth of the model's range. Also returns if that is proven.
        """
        people = person[None, :]
        batch, goal = make_batch(self.model, self.policy, people), self.goal
        reached, proven = float(self.model.score(people)[0]), True
        rises = reached < goal.low
        beyond = goal.low if rises else goal.high
        while abs(beyond - reached) > max(1e-6 * goal.score_span, 4 * goal.rounding):
            middle = (reached + beyond) / 2
            trial = goal._replace(low=middle) if rises else goal._replace(high=middle)
            answers = self.answer(batch, trial)
            if answers.results["cost"][0] < np.inf:
                reached = float(self.model.score(self._after(people, batch, answers))[0])
            else:
                beyond, proven = middle, proven and bool(answers.results["proven"][0])
        return reached, proven

    def compile(self, on_start: Callable[[], None] = lambda: None) -> None:
        """Loads the kernels, and calls `on_start` first if they have to be compiled."""
        batch = make_batch(self.model, self.policy, np.zeros((1, len(self.model.features))))
        with _on_compile(on_start):
            if self.method == "milp":
                import recourse_engine.solve.milp  # noqa: F401

                list_options(self.tables, self.goal, batch, self._scratch, 0)
            else:
                nobody = batch.take(slice(0))
                search(self.tables, self.goal, nobody, self._scratch, blank_answers(nobody))

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        solve = search
        if self.method == "milp":
            from recourse_engine.solve.milp import solve_milp as solve  # slow to import
        answers = blank_answers(batch)
        for start in range(0, len(batch.cells), PEOPLE_PER_CALL):
            some = slice(start, start + PEOPLE_PER_CALL)
            part = Answers(answers.results[some], answers.cells[some])
            solve(self.tables, goal, batch.take(some), self._scratch, part)
        return answers

    def _after(self, people: np.ndarray, batch: Batch, answers: Answers) -> np.ndarray:
        after = people.copy(order="F")
        for lever, (column, rule) in enumerate(zip(self._columns, self.policy.rules, strict=True)):
            old, new = batch.cells[:, column], answers.cells[:, lever]
            moved = old != new
            after[moved, column] = landed_values(self.tables, lever, rule, old[moved], new[moved])
        return after

    def _checked_plans(
        self, people: np.ndarray, batch: Batch, answers: Answers
    ) -> tuple[np.ndarray, np.ndarray]:
        """New values (NaN if unchanged) and their costs, by (person, lever).

        A plan that the model refuses, or that breaks a rule, costs infinity.
        """
        after = self._after(people, batch, answers)
        moved = batch.cells[:, self._columns] != answers.cells
        costs = np.zeros(moved.shape)
        for lever, (column, rule) in enumerate(zip(self._columns, self.policy.rules, strict=True)):
            who, feature = np.flatnonzero(moved[:, lever]), self.model.features[column]
            costs[who, lever] = change_costs(rule, feature, people[who, column], after[who, column])
        self._undo_needless_changes(people, after, moved, costs == 0)
        answers.cells[~moved] = batch.cells[:, self._columns][~moved]
        planned = np.flatnonzero(moved.any(axis=1))
        costs[planned[~self._reaches_aim(after[planned])]] = np.inf
        return np.where(moved, after[:, self._columns], np.nan), costs

    def _undo_needless_changes(
        self, people: np.ndarray, after: np.ndarray, moved: np.ndarray, free: np.ndarray
    ) -> None:
        """A change that costs nothing can be part of a cheapest plan without being needed."""
        for lever in np.flatnonzero((moved & free).any(axis=0)):
            who, column = np.flatnonzero(moved[:, lever] & free[:, lever]), self._columns[lever]
            without = after[who]
            without[:, column] = people[who, column]
            who = who[self._reaches_aim(without)]
            after[who, column], moved[who, lever] = people[who, column], False

    def _reaches_aim(self, people: np.ndarray) -> np.ndarray:
        return Window(self.goal.low, self.goal.high).holds(self.model.score(people))

    def _changes(
        self, who: np.ndarray, plan: int, people: np.ndarray, new: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        places, levers = np.nonzero(~np.isnan(new))
        changes = np.zeros(len(places), CHANGE)
        changes["person"], changes["plan"] = who[places], plan
        changes["column"] = self._columns[levers]
        changes["old"] = people[changes["person"], changes["column"]]
        changes["new"], changes["cost"] = new[places, levers], costs[places, levers]
        return changes


def _unsolved(score: np.ndarray) -> Solution:
    count = len(score)
    return Solution(
        np.full(count, Status.approved, np.uint8),
        score,
        np.full(count, np.nan),
        np.full(count, np.nan),
        np.zeros(count, np.int32),
        np.ones(count, bool),
        np.zeros(0, CHANGE),
    )


def _record(
    solution: Solution, who: np.ndarray, plan: int, results: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Enters one round of answers, and returns whose plan is kept."""
    claimed = results["cost"] < np.inf
    found = claimed & np.isclose(cost, results["cost"], rtol=1e-9, atol=1e-300)
    proven = results["proven"] & (found == claimed)  # a plan that fails its check proves nothing
    kept = found if plan == 0 else found & proven
    solution.plans[who] += kept
    solution.plans_proven[who] = proven
    if plan == 0:
        if_proven = np.where(found, Status.optimal, Status.infeasible)
        otherwise = np.where(found, Status.feasible, Status.undecided)
        solution.status[who] = np.where(proven, if_proven, otherwise)
        solution.cost[who] = np.where(found, cost, np.nan)
        bound = np.where(found == claimed, np.maximum(results["lower_bound"], 0.0), 0.0)
        solution.lower_bound[who] = np.where(proven & found, cost, bound)
    return kept


@contextmanager
def _on_compile(callback: Callable[[], None]) -> Iterator[None]:
    class Listener(event.Listener):
        told = False

        def on_start(self, event: Any) -> None:
            if not self.told:
                self.told = True
                callback()

        def on_end(self, event: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
