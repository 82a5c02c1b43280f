"""Solves a batch of people, and checks every plan from its values before it counts."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy, change_costs
from recourse_engine.solve.batch import (
    Answers,
    Batch,
    blank_answers,
    is_never_scored,
    make_batch,
    staying,
)
from recourse_engine.solve.compiler.announcing import Tell, announcing_compilation
from recourse_engine.solve.enumeration.cheapest_first import enumerate_plans, try_plans
from recourse_engine.solve.fine_steps import STEP_GAIN, is_past_counting, with_fine_steps
from recourse_engine.solve.links import make_links
from recourse_engine.solve.route import SolverName, route_of
from recourse_engine.solve.search.depth_first import judge_plans, search
from recourse_engine.solve.search.proof.options import list_options
from recourse_engine.solve.search.scratch import make_scratch
from recourse_engine.solve.status import Status
from recourse_engine.solve.tables import Goal, landed_values, make_goal, make_tables, record
from recourse_engine.solve.trees import make_trees
from recourse_engine.solve.variables import DRIVER, Variables

CHANGE = record(person="i8", plan="i4", column="i4", old="f8", new="f8", cost="f8")
PEOPLE_PER_CALL = 256  # Python sees Ctrl-C only between calls


class Solution(NamedTuple):
    """Arrays by person, and the changes in order of person, plan and feature."""

    status: np.ndarray
    score: np.ndarray
    cost: np.ndarray  # of plan 0; NaN without one
    lower_bound: np.ndarray
    plans: np.ndarray
    plans_proven: np.ndarray  # False where the search limit cut the list of plans short
    work: np.ndarray  # as the limit counts it, over all plans
    changes: np.ndarray
    effects: np.ndarray  # as the changes, for the columns that follow


class Solver:
    """Not safe to share between threads: it keeps one `Scratch`."""

    def __init__(self, judge: Judge, policy: Policy, asked: SolverName, node_limit: int) -> None:
        self.judge, self.policy, self.model = judge, policy, judge.model
        self.variables = Variables(judge, with_fine_steps(judge, policy))
        self.method = route_of(self.variables, asked)
        self.goal = make_goal(self.variables, node_limit)
        if self.variables.policy != policy:
            self.goal = self.goal._replace(clearance=3 * STEP_GAIN * self.goal.score_span)
        self.tables, self._links = (
            make_tables(self.variables, self.goal.side),
            make_links(self.variables),
        )
        self._columns = np.array(self.variables.columns[: len(policy.rules)], np.intp)
        self._scratch = make_scratch(self.tables, self._links)
        self._trees = make_trees(self.variables, self.tables)
        fine = len(self._trees.trees) * float(self._trees.head["fine_unit"][0])
        self.goal = self.goal._replace(rounding=self.goal.rounding + fine)

    def within(self, node_limit: int) -> Self:
        """The same solver, under another limit."""
        other = copy(self)
        other.goal = self.goal._replace(node_limit=node_limit)
        return other

    def solve(self, people: np.ndarray, after_round: Callable[[], None] = lambda: None) -> Solution:
        """Each round finds one more plan for everyone who may still have one."""
        cells = self.model.cells(people)
        score = self.model.score(people, cells)
        active = np.flatnonzero(~self.judge.approves(people, score))
        solution = _unsolved(score)
        batch = make_batch(
            self.variables, people[active], None if self.judge.others else cells[active]
        )
        changes, effects = [solution.changes], [solution.effects]
        for plan in range(self.policy.count):
            old, answers = people[active], self.answer(batch, self.goal)
            new, costs = self._checked_plans(old, batch, answers)
            kept = _record(solution, active, plan, answers.results, costs.sum(axis=1))
            who, old, new = active[kept], old[kept], new[kept]
            changes.append(_differences(who, plan, self._columns, old, new, costs[kept]))
            effects.append(self._effects(who, plan, old, new))
            more = kept & solution.plans_proven[active]
            earlier = np.concatenate([batch.earlier, answers.cells[:, None]], axis=1)
            active, batch = active[more], batch._replace(earlier=earlier).take(more)
            after_round()
            if not len(active):
                break
        return solution._replace(changes=_by_person(changes), effects=_by_person(effects))

    def has_plan(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For refused people: whether any plan exists, and whether that is known."""
        batch = make_batch(self.variables, people)
        answers = self.answer(batch, self.goal._replace(takes_any_plan=True))
        claimed = answers.results["cost"] < np.inf
        found = claimed & (self._checked_plans(people, batch, answers)[1].sum(axis=1) < np.inf)
        return found, found | (answers.results["proven"] & ~claimed)

    def holds(self, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether allowed plans pass the search's acceptance test, and whether that is known."""
        is_searchable = self.variables.is_searchable
        if not self.goal.needs_full_decision or not (is_searchable or self.policy.overshoot):
            return self.judge.accepts(old, new, self.policy.margin), np.ones(len(old), bool)
        batch = make_batch(self.variables, old)
        plans = self._as_answers(batch, old, new)
        if is_searchable:
            self._in_parts(judge_plans, batch, self.goal, plans)
        else:
            try_plans(self.variables, self.goal, batch, plans)
        return plans.results["cost"] < np.inf, plans.results["proven"]

    def best_score(self, person: np.ndarray) -> tuple[float, bool]:
        """The score nearest the aim, on the person's own side of it, that any plan reaches.

        Found by bisection, to a millionth of the model's range. Also returns if that is proven.
        It has no meaning under linked rules.
        """
        people = person[None, :]
        batch, goal = make_batch(self.variables, people), self.goal
        reached, proven = float(self.model.score(people)[0]), True
        rises = reached < goal.low
        beyond = goal.low if rises else goal.high
        while abs(beyond - reached) > max(1e-6 * goal.score_span, 4 * goal.rounding):
            middle = (reached + beyond) / 2
            trial = goal._replace(low=middle) if rises else goal._replace(high=middle)
            answers = self.answer(batch, trial)
            if answers.results["cost"][0] < np.inf:
                reached = float(self.model.score(self._new_values(people, batch, answers))[0])
            else:
                beyond, proven = middle, proven and bool(answers.results["proven"][0])
        return reached, proven

    def compile(self, tell: Tell | None = None) -> None:
        """Loads the kernels. If they have to be compiled, it says so first."""
        if not self.variables.is_searchable:
            return
        batch = make_batch(self.variables, np.zeros((1, len(self.model.features))))
        given, nobody = (self.tables, self.goal, self._links), batch.take(slice(0))
        with announcing_compilation(tell):
            if self.method == "milp":
                import recourse_engine.solve.milp.cutoffs  # noqa: F401

                list_options(*given, batch, self._scratch, 0)
            for kernel in (search, judge_plans) if self.method == "search" else (judge_plans,):
                kernel(*given, nobody, self._scratch, self._trees, blank_answers(nobody))

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        answers = blank_answers(batch)
        if self.method == "enumeration":
            enumerate_plans(self.variables, goal, batch, answers)
        elif self.method == "milp":
            from recourse_engine.solve.milp.cutoffs import solve_milp  # slow to import

            self._in_parts(solve_milp, batch, goal, answers)
        else:
            self._in_parts(search, batch, goal, answers)
        if self.judge.others:
            stuck = is_never_scored(self.variables, batch)
            answers.results[stuck] = np.inf, np.inf, 0, 0, True
            answers.cells[stuck] = staying(self.variables, batch)[stuck]
        if goal.clearance:
            lost = is_past_counting(self.judge, self.policy, batch.values[:, 1:])
            answers.results["proven"][lost], answers.results["lower_bound"][lost] = False, 0.0
        return answers

    def _in_parts(
        self, work: Callable[..., None], batch: Batch, goal: Goal, answers: Answers
    ) -> None:
        with announcing_compilation():
            for start in range(0, len(batch.cells), PEOPLE_PER_CALL):
                some = slice(start, start + PEOPLE_PER_CALL)
                given = self.tables, goal, self._links, batch.take(some), self._scratch, self._trees
                work(*given, answers.take(some))

    def _new_values(self, people: np.ndarray, batch: Batch, answers: Answers) -> np.ndarray:
        """The people with their levers moved, and nothing else."""
        new, stays = people.copy(order="F"), staying(self.variables, batch)
        for lever, (column, rule) in enumerate(zip(self._columns, self.policy.rules, strict=True)):
            who = np.flatnonzero(answers.cells[:, lever] != stays[:, lever])
            if self.variables.kinds[lever] == DRIVER:
                new[who, column] = self.variables.value_at(lever, answers.steps[who, lever])
            else:
                cells = stays[who, lever], answers.cells[who, lever]
                new[who, column] = landed_values(self.tables, lever, rule, *cells)
        return new

    def _as_answers(self, batch: Batch, old: np.ndarray, new: np.ndarray) -> Answers:
        answers = blank_answers(batch)
        answers.cells[:], rules = staying(self.variables, batch), self.variables.policy.rules
        for lever, (column, rule) in enumerate(zip(self._columns, rules, strict=True)):
            who = np.flatnonzero(_differs(old[:, column], new[:, column]))
            values = new[who, column]
            answers.cells[who, lever] = self.variables.model.features[column].cells(values)
            if self.variables.kinds[lever] == DRIVER:
                steps = (
                    np.rint(rule.grid.amount(values) / rule.grid.step)
                    if rule.kind == "number"
                    else values
                )
                answers.steps[who, lever] = steps
        return answers

    def _checked_plans(
        self, old: np.ndarray, batch: Batch, answers: Answers
    ) -> tuple[np.ndarray, np.ndarray]:
        """The people with their levers moved, and the costs by (person, lever).

        A plan that `Judge` refuses, or that breaks a rule, costs infinity.
        """
        new, stays = self._new_values(old, batch, answers), staying(self.variables, batch)
        moved, costs = answers.cells != stays, np.zeros(stays.shape)
        for lever, (column, rule) in enumerate(zip(self._columns, self.policy.rules, strict=True)):
            who, feature = np.flatnonzero(moved[:, lever]), self.model.features[column]
            costs[who, lever] = change_costs(rule, feature, old[who, column], new[who, column])
        self._undo_needless_changes(old, new, moved, costs == 0)
        answers.cells[~moved] = stays[~moved]
        who = np.flatnonzero(moved.any(axis=1))
        costs[who[~self.judge.accepts(old[who], new[who], self.policy.margin)]] = np.inf
        return new, costs

    def _undo_needless_changes(
        self, old: np.ndarray, new: np.ndarray, moved: np.ndarray, free: np.ndarray
    ) -> None:
        """A change that costs nothing can be part of a cheapest plan without being needed."""
        for lever in np.flatnonzero((moved & free).any(axis=0)):
            who, column = np.flatnonzero(moved[:, lever] & free[:, lever]), self._columns[lever]
            without = new[who]
            without[:, column] = old[who, column]
            who = who[self.holds(old[who], without)[0]]
            new[who, column], moved[who, lever] = old[who, column], False

    def _effects(self, who: np.ndarray, plan: int, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        columns = np.array([self.model.index[name] for name in self.judge.links.followers], np.intp)
        costs = np.zeros((len(who), len(columns)))
        return _differences(who, plan, columns, old, self.judge.after(old, new), costs)


def _differs(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return (old != new) & ~np.isnan(new)


def _differences(
    who: np.ndarray,
    plan: int,
    columns: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    costs: np.ndarray,
) -> np.ndarray:
    old, new = old[:, columns], new[:, columns]
    at = places, chosen = np.nonzero(_differs(old, new))
    changes = np.zeros(len(places), CHANGE)
    changes["person"], changes["plan"], changes["column"] = who[places], plan, columns[chosen]
    changes["old"], changes["new"], changes["cost"] = old[at], new[at], costs[at]
    return changes


def _by_person(changes: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(changes)
    return joined[np.argsort(joined["person"], kind="stable")]


def _unsolved(score: np.ndarray) -> Solution:
    count = len(score)
    return Solution(
        np.full(count, Status.approved, np.uint8),
        score,
        np.full(count, np.nan),
        np.full(count, np.nan),
        np.zeros(count, np.int32),
        np.ones(count, bool),
        np.zeros(count, np.int64),
        np.zeros(0, CHANGE),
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
    solution.work[who] += results["work"]
    solution.plans_proven[who] = proven
    if plan == 0:
        if_proven = np.where(found, Status.optimal, Status.infeasible)
        otherwise = np.where(found, Status.feasible, Status.undecided)
        solution.status[who] = np.where(proven, if_proven, otherwise)
        solution.cost[who] = np.where(found, cost, np.nan)
        bound = np.where(found == claimed, np.maximum(results["lower_bound"], 0.0), 0.0)
        solution.lower_bound[who] = np.where(proven & found, cost, bound)
    return kept
