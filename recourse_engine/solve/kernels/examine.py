"""The work on one node: simplify, bound, look for plans and drop options, while that pays."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.kernels.branching import NO_PLAN, choose_split, lever_of_earlier_plan
from recourse_engine.solve.kernels.jit import inlined, signed
from recourse_engine.solve.kernels.messages import pass_messages, reset_messages
from recourse_engine.solve.kernels.node import drop_unaffordable, fold_settled_levers, list_zones
from recourse_engine.solve.kernels.plans import improve, model_score, offer, trial_score
from recourse_engine.solve.kernels.relaxation import MOST_PRICE, drop_hopeless, find_price
from recourse_engine.solve.kernels.workspace import CHEAP, TRIAL, Workspace
from recourse_engine.solve.tables import Goal, Tables

CLOSED = (-1, 0.0, False)
FIRST_PLAN_CLIMBS = 12
# Another round pays if this share of the options died, or if a large node's slack shrank so.
MANY_DIED = 0.25
LARGE_NODE = 50
SLACK_SHRANK = 0.95
MOST_ROUNDS = 50


@inlined
def examine(tables: Tables, goal: Goal, batch: Batch, work: Workspace) -> tuple[int, float, bool]:
    """Returns CLOSED if the node holds no better plan, or else how to split it."""
    state = work.state[0]
    last_slack, rounds = np.inf, 0
    while drop_unaffordable(goal, work):
        budget, owed = state.budget, lever_of_earlier_plan(goal, batch, work)
        fold_settled_levers(tables, work)
        options = _try_cheapest(work)
        if owed == NO_PLAN or _is_solved(tables, goal, batch, work) or options == len(work.levers):
            break
        if not _bound(tables, goal, batch, work):
            break
        if state.budget < budget:
            continue
        if owed >= 0:
            return owed, -1.0, True
        lever, cost, cheap_first = choose_split(tables, work)
        died, rounds = drop_hopeless(goal, work), rounds + 1
        tightens = options > LARGE_NODE and state.slack < last_slack * SLACK_SHRANK
        span, last_slack = work.spans[state.depth, lever], state.slack
        if (
            died < MANY_DIED
            and (rounds > MOST_ROUNDS or not tightens)
            and span.stop > span.start + 1
        ):
            return lever, cost, cheap_first
    return CLOSED


@inlined
def _try_cheapest(work: Workspace) -> int:
    """Puts each lever's cheapest option in TRIAL, and returns how many options are alive."""
    options = 0
    for at in range(len(work.levers)):
        span = work.spans[work.state[0].depth, at]
        work.picks[TRIAL, at] = span.start
        options += signed(span.stop) - span.start
    return options


@inlined
def _is_solved(tables: Tables, goal: Goal, batch: Batch, work: Workspace) -> bool:
    """If the cheapest options are a plan, none in the node is cheaper."""
    score = work.state[0].cheapest_score = trial_score(tables, work)
    if not goal.low - goal.rounding <= score <= goal.high + goal.rounding:
        return False
    work.state[0].cheapest_score = model_score(tables, goal, work)
    return offer(tables, goal, batch, work)


@inlined
def _bound(tables: Tables, goal: Goal, batch: Batch, work: Workspace) -> bool:
    """Bounds the node and looks for a plan in it. Returns whether it may hold a better one.

    Of a target's two ends, only the one that the cheapest options miss is used. Leaving out a
    constraint keeps a bound valid.
    """
    state = work.state[0]
    node = work.nodes[state.depth]
    side = goal.side if goal.side != 0 else 1.0 if state.cheapest_score < goal.low else -1.0
    edge, turned = goal.low if side > 0 else goal.high, side != state.side
    state.side, state.need = side, side * (edge - node.constant) - goal.rounding
    list_zones(work)
    if state.fresh or turned:
        reset_messages(tables, work)
    if state.fresh:
        budget, state.fresh = state.budget, False
        improve(tables, goal, batch, work, signed(FIRST_PLAN_CLIMBS))
        if state.budget < budget:
            guess = min(abs(edge - state.cheapest_score) / 2, MOST_PRICE * goal.score_span)
            node.price = guess / state.budget if state.budget > 0 else 0.0
            return True
    pass_messages(tables, work)
    if not find_price(goal, work):
        return False
    for at in range(len(work.levers)):
        work.picks[TRIAL, at] = work.picks[CHEAP, at]
    improve(tables, goal, batch, work, signed(0))
    return True
