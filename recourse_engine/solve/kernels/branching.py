"""Splits a node in two. Any split keeps every plan, so these choices affect speed alone."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.kernels.jit import inlined, kernel, signed
from recourse_engine.solve.kernels.node import pair_score
from recourse_engine.solve.kernels.workspace import CHEAP, DEAR, Workspace
from recourse_engine.solve.tables import Goal, Tables

NO_LEVER, NO_PLAN = -1, -2


@kernel
def lever_of_earlier_plan(goal: Goal, batch: Batch, work: Workspace) -> int:
    """A new plan must leave alone one feature of each earlier plan.

    Returns an undecided lever of an earlier plan for which that is still open, NO_PLAN if it has
    become impossible, and NO_LEVER if it is sure.
    """
    found = NO_LEVER
    for plan in range(0 if goal.bans_bins else batch.earlier.shape[1]):
        candidate = NO_PLAN
        for at in range(len(work.levers)):
            lever, span = work.levers[at], work.spans[work.state[0].depth, at]
            used = batch.earlier[work.state[0].person, plan, at] != lever.own_cell
            if used and not work.options[span.start].moves and candidate != NO_LEVER:
                candidate = at if span.stop > span.start + 1 else NO_LEVER
        if candidate == NO_PLAN:
            return NO_PLAN
        found = max(found, candidate)
    return found


@kernel
def choose_split(tables: Tables, work: Workspace) -> tuple[int, float, bool]:
    """Returns the lever that the relaxation is most wrong about, the greatest cost of its cheap
    half (negative to part staying from moving), and whether to search that half first."""
    state = work.state[0]
    _measure_doubt(tables, work)
    chosen, most = NO_LEVER, -np.inf
    for at in range(len(work.levers)):
        span = work.spans[state.depth, at]
        if span.stop > span.start + 1 and work.levers[at].doubt > most:
            chosen, most = at, work.levers[at].doubt
    span = work.spans[state.depth, chosen]
    cheap, dear = work.options[work.picks[CHEAP, chosen]], work.options[work.picks[DEAR, chosen]]
    if state.capped and work.levers[chosen].undecided:
        return chosen, -1.0, not cheap.moves
    cost = (work.options[span.start].cost + work.options[span.stop - 1].cost) / 2
    if cheap.cost != dear.cost:
        cost = (cheap.cost + dear.cost) / 2
    return chosen, cost, cheap.cost <= cost


@inlined
def _measure_doubt(tables: Tables, work: Workspace) -> None:
    """The relaxation mixes its two choices to spend the budget, and overrates the pairs."""
    state = work.state[0]
    price = work.nodes[state.depth].price
    cheap_cost, dear_cost = 0.0, 0.0
    for at in range(len(work.levers)):
        cheap_cost += work.options[work.picks[CHEAP, at]].cost
        dear_cost += work.options[work.picks[DEAR, at]].cost
    share = (
        (state.budget - cheap_cost) / (dear_cost - cheap_cost) if dear_cost > cheap_cost else 0.0
    )
    share = min(share, 1.0)
    for at in range(len(work.levers)):
        cheap, dear = work.options[work.picks[CHEAP, at]], work.options[work.picks[DEAR, at]]
        span = work.spans[state.depth, at]
        jump = price * abs(dear.cost - cheap.cost) * min(share, 1 - share)
        work.levers[at].doubt = jump + 1e-12 * (span.stop - span.start)  # ties go to the longest
    for index in range(state.open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        error = (1 - share) * _overestimate(tables, work, pair, CHEAP)
        error += share * _overestimate(tables, work, pair, DEAR)
        work.levers[pair.first].doubt += error
        work.levers[pair.second].doubt += error


@inlined
def _overestimate(tables: Tables, work: Workspace, pair: np.record, row: int) -> float:
    first = work.options[work.picks[row, pair.first]].zone
    second = work.options[work.picks[row, pair.second]].zone
    bound = (
        work.messages[pair.first_messages + first] + work.messages[pair.second_messages + second]
    )
    return max(0.0, bound - work.state[0].side * pair_score(tables, work, pair, first, second))


@kernel
def split(work: Workspace, lever: int, cost: float, cheap_first: bool) -> bool:
    """Pushes one half of the node, and leaves the other in its place. False if out of memory."""
    state = work.state[0]
    depth = state.depth
    top = signed(work.nodes[depth].top)
    parent = work.spans[depth, lever]
    middle = signed(parent.start) + 1
    while middle < parent.stop - 1 and work.options[middle].cost <= cost:
        middle += 1
    if cost >= 0 and work.options[parent.start + 1].cost == work.options[parent.stop - 1].cost:
        middle = max(signed(parent.start) + 1, (signed(parent.start) + parent.stop) // 2)
    if depth + 1 == len(work.nodes) or top + work.nodes[0].top > len(work.options):
        return False
    for at in range(len(work.levers)):
        span, child = work.spans[depth, at], work.spans[depth + 1, at]
        start, stop = signed(span.start), signed(span.stop)
        if at == lever and cheap_first:
            stop = span.start = middle
        elif at == lever:
            start = span.stop = middle
        child.start, child.stop, child.folded = top, top + stop - start, span.folded
        for index in range(start, stop):
            work.options[top] = work.options[index]
            top += 1
    work.nodes[depth + 1] = work.nodes[depth]
    work.nodes[depth + 1].top = top
    state.depth = depth + 1
    return True
