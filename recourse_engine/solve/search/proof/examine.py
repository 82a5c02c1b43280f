"""The work on one node: simplify, bound, look for plans and drop options, while that pays."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.jit import inlined, signed
from recourse_engine.solve.search.hints.branching import choose_split, part_staying_from_moving
from recourse_engine.solve.search.hints.swaps import improve
from recourse_engine.solve.search.proof.acceptance import model_score, offer, trial_score
from recourse_engine.solve.search.proof.further_plans import Novelty, novelty
from recourse_engine.solve.search.proof.messages import pass_messages, reset_messages
from recourse_engine.solve.search.proof.node import (
    drop_unaffordable,
    fold_settled_levers,
    list_zones,
)
from recourse_engine.solve.search.proof.relaxation import MOST_PRICE, drop_trailing, find_price
from recourse_engine.solve.search.scratch import CHEAP, TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables

FIRST_PLAN_CLIMBS = 12
# Another round pays if this share of the options died, or if a large node's slack shrank so.
MANY_DIED = 0.25
LARGE_NODE = 50
SLACK_SHRANK = 0.95
MOST_ROUNDS = 50


@inlined
def examine(tables: Tables, goal: Goal, batch: Batch, scratch: Scratch) -> bool:
    """Returns whether the node may hold a better plan. If so, `scratch.split` says how to go on."""
    state = scratch.state[0]
    last_slack, rounds = np.inf, 0
    while drop_unaffordable(goal, scratch):
        cutoff, (new_plans, undecided_lever) = state.cutoff, novelty(goal, batch, scratch)
        if new_plans == Novelty.none:
            return False
        fold_settled_levers(tables, scratch)
        options = _try_cheapest(scratch)
        if _is_solved(tables, goal, batch, scratch) or options == len(scratch.levers):
            return False
        if not _bound(tables, goal, batch, scratch):
            return False
        if state.cutoff < cutoff:
            continue
        if new_plans == Novelty.some:
            part_staying_from_moving(scratch, undecided_lever, True)
            return True
        choose_split(tables, scratch)
        died, rounds = drop_trailing(goal, scratch), rounds + 1
        tightens = options > LARGE_NODE and state.slack < last_slack * SLACK_SHRANK
        span, last_slack = scratch.spans[state.depth, scratch.split[0].lever], state.slack
        another_round_pays = died >= MANY_DIED or (tightens and rounds <= MOST_ROUNDS)
        if not another_round_pays and span.stop > span.start + 1:
            return True
    return False


@inlined
def _try_cheapest(scratch: Scratch) -> int:
    """Puts each lever's cheapest option in TRIAL, and returns how many options are alive."""
    options = 0
    for at in range(len(scratch.levers)):
        span = scratch.spans[scratch.state[0].depth, at]
        scratch.picks[TRIAL, at] = span.start
        options += signed(span.stop) - span.start
    return options


@inlined
def _is_solved(tables: Tables, goal: Goal, batch: Batch, scratch: Scratch) -> bool:
    """If the cheapest options are a plan, none in the node is cheaper."""
    score = scratch.state[0].cheapest_score = trial_score(tables, scratch)
    if not goal.low - goal.rounding <= score <= goal.high + goal.rounding:
        return False
    scratch.state[0].cheapest_score = model_score(tables, scratch)
    return offer(tables, goal, batch, scratch)


@inlined
def _bound(tables: Tables, goal: Goal, batch: Batch, scratch: Scratch) -> bool:
    """Bounds the node and looks for a plan in it. Returns whether it may hold a better one.

    Of a target's two ends, only the one that the cheapest options miss is used. Leaving out a
    constraint keeps a bound valid.
    """
    state = scratch.state[0]
    node = scratch.nodes[state.depth]
    side = goal.side if goal.side != 0 else 1.0 if state.cheapest_score < goal.low else -1.0
    edge, turned = goal.low if side > 0 else goal.high, side != state.side
    state.side, state.need = side, side * (edge - node.constant) - goal.rounding
    list_zones(scratch)
    if state.fresh or turned:
        reset_messages(tables, scratch)
    if state.fresh:
        cutoff, state.fresh = state.cutoff, False
        improve(tables, goal, batch, scratch, signed(FIRST_PLAN_CLIMBS))
        if state.cutoff < cutoff:
            guess = min(abs(edge - state.cheapest_score) / 2, MOST_PRICE * goal.score_span)
            node.price = guess / state.cutoff if state.cutoff > 0 else 0.0
            return True
    pass_messages(tables, scratch)
    if not find_price(goal, scratch):
        return False
    for at in range(len(scratch.levers)):
        scratch.picks[TRIAL, at] = scratch.picks[CHEAP, at]
    improve(tables, goal, batch, scratch, signed(0))
    return True
