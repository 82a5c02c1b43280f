"""Bounds a node, and looks for a plan in it."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.hints.linked import settle_followers, slide_drivers
from recourse_engine.solve.search.hints.slopes import climb_slopes
from recourse_engine.solve.search.hints.swaps import improve
from recourse_engine.solve.search.proof.followers import (
    charge_followers,
    credit_drivers,
)
from recourse_engine.solve.search.proof.members import lower_ceiling
from recourse_engine.solve.search.proof.messages import pass_messages, reset_messages
from recourse_engine.solve.search.proof.node import (
    list_zones,
)
from recourse_engine.solve.search.proof.relaxation import MOST_PRICE, find_price
from recourse_engine.solve.search.proof.slopes import credit_slopes
from recourse_engine.solve.search.proof.tolls import (
    scale_tolls,
    seek_tolls,
    set_tolls,
    tolls_as_costs,
)
from recourse_engine.solve.search.proof.trees.planting import plant_trees
from recourse_engine.solve.search.proof.trees.positions import list_positions
from recourse_engine.solve.search.proof.trees.sweep import sweep_trees
from recourse_engine.solve.search.scratch import CHEAP, TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees

FIRST_PLAN_CLIMBS = 12
NODES_A_SWAP = 3
"""On trees, a look for a plan takes a third as long as the bound."""


@kernel
def bound_node(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    """Returns whether it may hold a better plan. It ends early if it lowers the cutoff."""
    state = scratch.state[0]
    cutoff, has_trees = state.cutoff, len(trees.trees) > 0
    if has_trees:
        list_positions(scratch, trees)
        if not scratch.nodes[state.depth].grove.is_planted:
            plant_trees(scratch, trees)
    _set_need(tables, goal, scratch)
    if state.fresh:
        _look_for_first_plan(tables, goal, links, batch, scratch, trees)
        if state.cutoff < cutoff:
            return True
    pass_messages(tables, scratch)
    if has_trees and not _add_trees(tables, goal, links, scratch, trees):
        return False
    if goal.needs_full_decision:
        _credit_drivers(tables, links, batch, scratch)
        if cutoff == np.inf:
            slide_drivers(tables, goal, links, batch, scratch, trees)
            if state.cutoff < cutoff:
                return True
    if len(links.sums):
        seek_tolls(tables, links, scratch)
        tolls_as_costs(scratch, set_tolls(tables, links, scratch))
    if not find_price(goal, scratch) and not state.asks_nothing:
        return False
    scratch.nodes[state.depth].slack = state.slack
    if links.head[0].is_average:
        lower_ceiling(goal, scratch)
    _look_for_plans(tables, goal, links, batch, scratch, trees)
    return True


@kernel
def _set_need(tables: Tables, goal: Goal, scratch: Scratch) -> None:
    """Of a target's two ends, only the one that the cheapest options miss is used.

    Leaving out a constraint keeps a bound valid.
    """
    state = scratch.state[0]
    side = goal.side if goal.side != 0 else 1.0 if state.cheapest_score < state.low else -1.0
    edge, has_turned = state.low if side > 0 else state.high, side != state.side
    state.side, state.rebate = side, 0.0
    state.need = (
        side * (edge - scratch.nodes[state.depth].constant) - goal.rounding + goal.clearance
    )
    list_zones(tables, scratch)
    if state.fresh or has_turned:
        reset_messages(tables, scratch)


@kernel
def _look_for_first_plan(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    """And guesses the price."""
    state = scratch.state[0]
    state.fresh, edge = False, state.low if state.side > 0 else state.high
    improve(tables, goal, links, batch, scratch, trees, signed(FIRST_PLAN_CLIMBS))
    guess = min(
        abs(edge + state.side * state.lift - state.cheapest_score) / 2, MOST_PRICE * goal.score_span
    )
    scratch.nodes[state.depth].price = guess / state.cutoff if state.cutoff > 0 else 0.0


@kernel
def _add_trees(tables: Tables, goal: Goal, links: Links, scratch: Scratch, trees: Trees) -> bool:
    if len(links.sums):
        scale_tolls(links, scratch)
    rest = set_tolls(tables, links, scratch)
    charge_followers(links, scratch, links.boxes.shape[1])
    is_whole = not len(links.slopes) and not scratch.state[0].asks_nothing
    return sweep_trees(goal, scratch, trees, rest, is_whole)


@kernel
def _credit_drivers(tables: Tables, links: Links, batch: Batch, scratch: Scratch) -> None:
    credit_drivers(links, scratch, batch.starts.shape[1])
    if len(links.slopes):
        credit_slopes(tables, links, batch, scratch)


@kernel
def _look_for_plans(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    """From the relaxation's choice."""
    if len(links.slopes):
        climb_slopes(tables, goal, links, batch, scratch, trees)
    for at in range(len(scratch.levers)):
        scratch.picks[TRIAL, at] = scratch.picks[CHEAP, at]
    if goal.needs_full_decision:
        slide_drivers(tables, goal, links, batch, scratch, trees)
        settle_followers(tables, goal, links, batch, scratch, trees, signed(TRIAL))
    if not len(trees.trees) or scratch.state[0].nodes % NODES_A_SWAP == 0:
        improve(tables, goal, links, batch, scratch, trees, signed(0))
