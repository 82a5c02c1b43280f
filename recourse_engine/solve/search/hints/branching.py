"""Proposes where to split a node. Any split keeps every plan."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.hints.linked import doubt_drivers, settle_followers
from recourse_engine.solve.search.lookups import NO_OWNER, net_cost, pair_score, position_of
from recourse_engine.solve.search.scratch import CHEAP, DEAR, Scratch
from recourse_engine.solve.search.tree_sums import doubt_trees
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER, FOLLOWER, PLAIN


@kernel
def part_staying_from_moving(scratch: Scratch, lever: int, stay_first: bool) -> None:
    split = scratch.split[0]
    split.lever, split.by_cost, split.cheap_first = lever, False, stay_first


@kernel
def choose_split(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    """Takes the lever that the relaxation is most wrong about, among those with two options."""
    state = scratch.state[0]
    if goal.needs_full_decision:
        for row in (DEAR, CHEAP):
            settle_followers(tables, goal, links, batch, scratch, trees, signed(row))
    _measure_doubt(tables, scratch)
    if len(trees.trees):
        doubt_trees(scratch, trees)
    if goal.needs_full_decision:
        doubt_drivers(tables, goal, links, batch, scratch, len(trees.trees) > 0)
    chosen, most = 0, -np.inf
    for at in range(len(scratch.levers)):
        span = scratch.spans[state.depth, at]
        if span.stop > span.start + 1 and scratch.levers[at].doubt > most:
            chosen, most = at, scratch.levers[at].doubt
    lever = chosen if chosen < batch.starts.shape[1] else signed(links.variables[chosen].owner)
    is_off_grid = len(links.sums) > 0 and lever == chosen and links.variables[chosen].spacing < 0
    if lever != NO_OWNER and (state.capped or is_off_grid) and scratch.levers[lever].undecided:
        part_staying_from_moving(
            scratch, lever, not scratch.options[scratch.picks[CHEAP, lever]].moves
        )
        return
    split, cheap = scratch.split[0], scratch.options[scratch.picks[CHEAP, chosen]]
    split.lever, split.by_cost, split.cost = chosen, True, _middle(scratch, trees, chosen)
    split.cheap_first = (cheap.cost if lever == chosen else cheap.cell) <= split.cost


@kernel
def _middle(scratch: Scratch, trees: Trees, at: int) -> float:
    """The greatest cost in the cheap half, or for a follower the last cell."""
    span, options, kind = (
        scratch.spans[scratch.state[0].depth, at],
        scratch.options,
        scratch.levers[at].kind,
    )
    cheap, dear = options[scratch.picks[CHEAP, at]], options[scratch.picks[DEAR, at]]
    halfway = options[(signed(span.start) + span.stop - 1) // 2]
    if kind == DRIVER:  # its blocks may grow with the distance
        return halfway.cost
    if len(trees.trees) and trees.variables[at].middle >= 0:
        least, variable = np.inf, trees.variables[at]
        for option in options[span.start : span.stop]:
            if 0 <= variable.middle - position_of(trees, variable, option.zone) <= 1:
                least = min(least, option.cost if kind == PLAIN else option.cell)
        return least
    if kind == FOLLOWER:
        return float(halfway.cell) if cheap.cell == dear.cell else (cheap.cell + dear.cell - 1) / 2
    if cheap.cost != dear.cost:
        return (cheap.cost + dear.cost) / 2
    return (options[span.start].cost + options[span.stop - 1].cost) / 2


@kernel
def _measure_doubt(tables: Tables, scratch: Scratch) -> None:
    """The relaxation mixes its two choices to spend the cutoff, and overrates joint terms."""
    state = scratch.state[0]
    price = scratch.nodes[state.depth].price
    cheap_cost, dear_cost = 0.0, 0.0
    for at in range(len(scratch.levers)):
        cheap_cost += net_cost(scratch.options[scratch.picks[CHEAP, at]])
        dear_cost += net_cost(scratch.options[scratch.picks[DEAR, at]])
    share = (
        (state.cutoff - cheap_cost) / (dear_cost - cheap_cost) if dear_cost > cheap_cost else 0.0
    )
    share = min(share, 1.0)
    for at in range(len(scratch.levers)):
        cheap, dear = (
            scratch.options[scratch.picks[CHEAP, at]],
            scratch.options[scratch.picks[DEAR, at]],
        )
        span = scratch.spans[state.depth, at]
        jump = price * abs(net_cost(dear) - net_cost(cheap)) * min(share, 1 - share)
        scratch.levers[at].doubt = jump + 1e-12 * (span.stop - span.start)  # ties go to the longest
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        error = (1 - share) * _overestimate(tables, scratch, pair, signed(CHEAP))
        error += share * _overestimate(tables, scratch, pair, signed(DEAR))
        scratch.levers[pair.first].doubt += error
        scratch.levers[pair.second].doubt += error


@kernel
def _overestimate(tables: Tables, scratch: Scratch, pair: np.record, row: int) -> float:
    first = scratch.options[scratch.picks[row, pair.first]].zone
    second = scratch.options[scratch.picks[row, pair.second]].zone
    bound = tables.unit * (
        scratch.messages[pair.first_messages + first]
        + scratch.messages[pair.second_messages + second]
    )
    return max(
        0.0, bound - scratch.state[0].side * pair_score(tables, scratch, pair, first, second)
    )
