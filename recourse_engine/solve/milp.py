"""The `milp` solver: the search's options, but none of its bounds or plans.

It tries growing budgets, because a program with few options is quick to solve. The cheapest plan
within the first budget that holds one is the cheapest of all.
"""

import math
from collections.abc import Callable

import numpy as np
import pulp

from recourse_engine.solve.batch import Answers, Batch
from recourse_engine.solve.kernels.options import list_options
from recourse_engine.solve.kernels.workspace import Workspace
from recourse_engine.solve.program import Joint, Problem, Program
from recourse_engine.solve.tables import Goal, Tables

BUDGET_GROWTH = 1.6
MOST_VARIABLES = 500_000
MOST_NEAR_MISSES = 200

IsApproved = Callable[[np.ndarray], bool]


def solve_milp(tables: Tables, goal: Goal, batch: Batch, work: Workspace, answers: Answers) -> None:
    for person, result in enumerate(answers.results):
        list_options(tables, goal, batch, work, person)
        problem = _problem(tables, goal, batch, work, person)
        plan, result["lower_bound"], result["proven"] = _cheapest_plan(
            problem, goal, lambda plan: goal.low <= _score(tables, goal, work, plan) <= goal.high
        )
        result["cost"] = np.inf if plan is None else plan["cost"].sum()
        answers.cells[person] = work.levers["own_cell"] if plan is None else plan["cell"]


def _cheapest_plan(
    problem: Problem, goal: Goal, is_approved: IsApproved
) -> tuple[np.ndarray | None, float, bool]:
    """Returns the plan's options, a lower bound on the cost, and whether the answer is proven."""
    lower_bound = 0.0
    for budget in _budgets(problem, goal):
        plan, proven = _plan_within(problem.within(budget), goal, budget, is_approved)
        if plan is not None or not proven:
            return plan, lower_bound, proven
        lower_bound = budget
    return None, np.inf, True


def _budgets(problem: Problem, goal: Goal) -> list[float]:
    """From about the cheapest move up to what the dearest allowed plan costs."""
    dearest = sorted(own["cost"][-1] for own in problem.options)
    budgets = [float(sum(dearest[-goal.max_changes :]))]
    costs = np.concatenate([own["cost"] for own in problem.options])
    while budgets[0] > costs[costs > 0].min(initial=np.inf):
        budgets.insert(0, budgets[0] / BUDGET_GROWTH)
    return budgets


def _plan_within(
    problem: Problem, goal: Goal, budget: float, is_approved: IsApproved
) -> tuple[np.ndarray | None, bool]:
    if _out_of_reach(problem, goal):
        return None, True
    if sum(math.prod(map(len, problem.zones(joint))) for joint in problem.joints) > MOST_VARIABLES:
        return None, False
    program = Program(problem, goal, budget)
    for _ in range(MOST_NEAR_MISSES):
        try:
            picks, proven = program.solve()
        except pulp.PulpSolverError:
            break
        if picks is None:
            return None, proven
        plan = np.array([own[at] for own, at in zip(problem.options, picks, strict=True)])
        if is_approved(plan):
            return plan, proven
        program.forbid(picks)  # HiGHS's tolerance let through a plan that just misses
    return None, False


def _out_of_reach(problem: Problem, goal: Goal) -> bool:
    """Whether the window is missed even if every term takes its extreme score."""
    parts = [own["gain"] for own in problem.options]
    parts += [joint.table[np.ix_(*problem.zones(joint))] for joint in problem.joints]
    highest = problem.constant + sum(part.max() for part in parts) + goal.rounding
    lowest = problem.constant + sum(part.min() for part in parts) - goal.rounding
    return highest < goal.low or lowest > goal.high


def _problem(tables: Tables, goal: Goal, batch: Batch, work: Workspace, person: int) -> Problem:
    options = [work.options[span["start"] : span["stop"]] for span in work.spans[0]]
    moved = [] if goal.bans_bins else batch.earlier[person] != work.levers["own_cell"]
    earlier = [np.flatnonzero(levers) for levers in moved]
    return Problem(options, _joints(tables, work), work.nodes[0]["constant"], earlier)


def _joints(tables: Tables, work: Workspace) -> list[Joint]:
    levers = tables.levers
    lever_at = {len(tables.first_cells) + column: at for at, column in enumerate(levers["column"])}
    zone_counts = tables.cells["zone"][levers["first_cell"] + levers["cell_count"] - 1] + 1
    joints = []
    for term, start in zip(tables.terms, work.term_starts.tolist(), strict=True):
        places = tables.axes["place"][term["first_lever_axis"] : term["last_axis"]]
        if len(places) > 1:
            joined = [lever_at[place] for place in places]
            shape = zone_counts[joined].tolist()
            table = tables.numbers[start : start + math.prod(shape)].reshape(shape)
            joints.append(Joint(tuple(joined), table))
    return joints


def _score(tables: Tables, goal: Goal, work: Workspace, plan: np.ndarray) -> float:
    """In the model's own order of terms."""
    places, columns = work.places.astype(int), tables.levers["column"]
    places[columns], places[len(tables.first_cells) + columns] = plan["cell"], plan["zone"]
    score = goal.intercept
    for term in tables.terms:
        axes = tables.axes[term["first_axis"] : term["last_axis"]]
        score += tables.numbers[term["start"] + places[axes["place"]] @ axes["stride"]]
    return score
