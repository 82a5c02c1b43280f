"""The depth-first search over nodes, person by person."""

import numpy as np

from recourse_engine.solve.batch import Answers, Batch
from recourse_engine.solve.kernels.branching import split
from recourse_engine.solve.kernels.examine import examine
from recourse_engine.solve.kernels.jit import entry, inlined
from recourse_engine.solve.kernels.options import build_root
from recourse_engine.solve.kernels.plans import TIE
from recourse_engine.solve.kernels.workspace import Workspace
from recourse_engine.solve.tables import Goal, Tables

FIRST_TRY_NODES = 100
FIRST_BUDGET_SHARE = 1 / 64
BUDGET_GROWTH = 1.15


@entry
def search(tables: Tables, goal: Goal, batch: Batch, work: Workspace, answers: Answers) -> None:
    for person in range(len(batch.cells)):
        work.state[0].best_cost, work.state[0].nodes = np.inf, 0
        for at in range(len(work.levers)):
            work.levers[at].best_cell = batch.cells[person, tables.levers[at].column]
        answer = answers.results[person]
        answer.lower_bound, answer.proven = _solve(tables, goal, batch, work, person)
        answer.cost, answer.nodes = work.state[0].best_cost, work.state[0].nodes
        for at in range(len(work.levers)):
            answers.cells[person, at] = work.levers[at].best_cell


@inlined
def _solve(
    tables: Tables, goal: Goal, batch: Batch, work: Workspace, person: int
) -> tuple[float, bool]:
    """Returns a lower bound on the cost, and whether the best plan is proven.

    A narrow target is hard to hit, and a search that starts with a dear plan gets lost among
    dear ones. So unless a first try ends quickly, a target is searched under growing budgets.
    """
    state = work.state[0]
    is_first_try = goal.side == 0 and goal.node_limit > FIRST_TRY_NODES
    ceiling, lower_bound = np.inf, 0.0
    while True:
        build_root(tables, goal, batch, work, person)
        dearest = _dearest_plan(work)
        state.budget = min(ceiling, state.best_cost * (1 - TIE))
        bound = _explore(
            tables, goal, batch, work, FIRST_TRY_NODES if is_first_try else goal.node_limit
        )
        lower_bound = max(lower_bound, min(bound, ceiling, state.best_cost))
        if state.depth < 0 and state.best_cost <= ceiling:
            return state.best_cost, True
        if state.depth >= 0 and not is_first_try:
            return lower_bound, False
        if is_first_try:
            ceiling = max(lower_bound, min(state.best_cost, dearest) * FIRST_BUDGET_SHARE)
        ceiling = ceiling * BUDGET_GROWTH if 0 < ceiling < dearest else np.inf
        is_first_try = False


@inlined
def _dearest_plan(work: Workspace) -> float:
    cost = 0.0
    for span in work.spans[0]:
        cost += work.options[span.stop - 1].cost
    return cost


@inlined
def _explore(tables: Tables, goal: Goal, batch: Batch, work: Workspace, node_limit: int) -> float:
    """Searches from the root. Returns the least bound of the nodes that the limit left open."""
    state = work.state[0]
    state.depth, state.fresh = 0, True
    while state.depth >= 0 and state.nodes < node_limit:
        state.nodes += 1
        lever, cost, cheap_first = examine(tables, goal, batch, work)
        if lever < 0:
            state.depth -= 1
        elif not split(work, lever, cost, cheap_first):
            break
    bound = np.inf
    for depth in range(state.depth + 1):
        bound = min(bound, work.nodes[depth].lower_bound)
    return bound
