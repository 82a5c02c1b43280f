"""Finds plans by moving drivers, and says which drivers the bound is wrong about."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import bit_count, kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.acceptance import offer, take_plan, trial_cost, trial_score
from recourse_engine.solve.search.accept.holding import CORNER, PLAN, is_approved, place_box
from recourse_engine.solve.search.accept.thresholds import easiest_edge
from recourse_engine.solve.search.hints.slopes import overrated_slopes
from recourse_engine.solve.search.lookups import NO_OWNER, best_reached
from recourse_engine.solve.search.scratch import CHEAP, TRIAL, Scratch
from recourse_engine.solve.search.tree_sums import score_open_trees
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER

TRIES_A_DRIVER = 3


@kernel
def settle_followers(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    row: int,
) -> None:
    """Gives each follower the live option nearest to where a row of picks puts it.

    It scores the row too, unless only trees would, which is slow.
    """
    take_plan(tables, goal, links, batch, scratch, row)
    if len(trees.trees) and len(links.models) == 1 and not len(links.slopes):
        place_box(tables, links, batch, scratch, signed(PLAN), CORNER)
    else:
        is_approved(tables, goal, links, batch, scratch, trees, signed(PLAN), CORNER)
    scratch.state[0].sloped = links.models[scratch.nodes[scratch.state[0].depth].model].sloped
    for at in range(batch.starts.shape[1], len(scratch.levers)):
        span, cell = (
            scratch.spans[scratch.state[0].depth, at],
            links.places[tables.levers[at].column, 0],
        )
        place = signed(span.start) + cell - signed(scratch.options[span.start].cell)
        if row == TRIAL or not scratch.levers[at].is_tolled:  # else it is the relaxation's choice
            scratch.picks[row, at] = min(max(place, signed(span.start)), signed(span.stop) - 1)


@kernel
def has_a_chance(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    """For TRIAL. The node's open trees are much quicker to score than the model's."""
    state = scratch.state[0]
    grove = scratch.nodes[state.depth].grove
    if not grove.is_planted or grove.is_rough or len(links.models) > 1 or len(links.slopes):
        return True
    settle_followers(tables, goal, links, batch, scratch, trees, signed(TRIAL))
    for check in links.checks:
        if links.registers[check.register].low < 1:
            return False
    for at in range(batch.starts.shape[1], len(scratch.levers)):
        if (
            scratch.options[scratch.picks[TRIAL, at]].cell
            != links.places[tables.levers[at].column, 0]
        ):
            return False
    score, doubt = (
        trial_score(tables, scratch) + score_open_trees(scratch, trees),
        len(trees.trees) * trees.head[0].unit + goal.rounding,
    )
    return state.low - doubt <= score <= state.high + doubt


@kernel
def slide_drivers(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    """Offers TRIAL with one driver at a time on the cheapest blocks that have a chance."""
    state, picks = scratch.state[0], scratch.picks[TRIAL]
    levers = batch.starts.shape[1]
    for at in range(levers):
        if not links.variables[at].drivers & links.head[0].open_drivers:
            continue
        span, kept = scratch.spans[state.depth, at], picks[at]
        need, cost = state.need + state.lift, trial_cost(scratch)[0] - scratch.options[kept].cost
        for other in range(len(picks)):
            pick = picks[other] if other < levers else scratch.spans[state.depth, other].start
            need -= scratch.options[pick].gain_bound if other != at else 0.0
        index, tries = signed(span.start), 0
        while (
            index < span.stop
            and tries < TRIES_A_DRIVER
            and cost + scratch.options[index].cost < state.cutoff
        ):
            if scratch.options[index].gain_bound >= need:
                picks[at] = index
                if has_a_chance(tables, goal, links, batch, scratch, trees) and offer(
                    tables, goal, links, batch, scratch, trees
                ):
                    kept = np.uint32(index)
                    break
                index, tries = index + tries, tries + 1
            index += 1
        picks[at] = kept


@kernel
def doubt_drivers(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, splits_followers: bool
) -> None:
    """Blames the drivers for what the relaxation's cheap choice gets wrong in the formulas."""
    state, head, levers = scratch.state[0], links.head[0], batch.starts.shape[1]
    for at in range(levers, len(scratch.levers)):
        link = links.variables[at]
        if link.owner != NO_OWNER:
            place = (
                signed(scratch.picks[CHEAP, link.owner])
                - scratch.spans[state.depth, link.owner].start
            )
            error = (
                best_reached(links, scratch, at, place)
                - scratch.options[scratch.picks[CHEAP, at]].gain_bound
            )
            is_split = splits_followers and bit_count(link.drivers) == 1
            _blame(
                links,
                scratch,
                link.drivers,
                max(error, 0.0) + scratch.levers[at].doubt * (not is_split),
            )
            scratch.levers[at].doubt = scratch.levers[at].doubt if is_split else -np.inf
    for at in range(levers if len(links.sums) else 0):
        link = links.variables[at]
        if scratch.levers[at].kind == DRIVER and link.spacing < 0 and link.denominator:
            scratch.levers[at].doubt += abs(link.toll) * link.numerator / link.denominator + 1e-9
    for at in range(levers if len(links.slopes) else 0):
        error, drivers = overrated_slopes(links, scratch, at)
        _blame(links, scratch, drivers, error)
    for check in links.checks:
        if links.registers[check.register].low < 1 and not check.reads_sum:
            _blame(links, scratch, check.drivers, goal.score_span)
    if head.threshold_owner != NO_OWNER:
        penalty = links.blocks[
            scratch.options[scratch.picks[CHEAP, head.threshold_owner]].slot
        ].penalty
        assumed = goal.side * (state.low if goal.side > 0 else state.high) + penalty
        _blame(
            links, scratch, head.threshold_drivers, max(easiest_edge(goal, links) - assumed, 0.0)
        )


@kernel
def _blame(links: Links, scratch: Scratch, drivers: np.uint64, error: float) -> None:
    """In proportion to each open driver's width."""
    drivers, total = drivers & links.head[0].open_drivers, 0.0
    for link in links.variables[: links.boxes.shape[1]]:
        total += link.width if link.drivers & drivers else 0.0
    for at in range(links.boxes.shape[1]):
        if scratch.levers[at].kind == DRIVER and links.variables[at].drivers & drivers:
            scratch.levers[at].doubt += error * links.variables[at].width / total
