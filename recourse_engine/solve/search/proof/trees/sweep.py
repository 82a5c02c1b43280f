"""Adds the open trees to the options' gains and gain bounds, in one pass that also shrinks them.

A position's belief is the best priced gain bound of its options. Beliefs are added up afresh a few
times in a pass. Each time, they give a bound on the whole node, which the next trees are held to.
"""

import math
from typing import Any

import numpy as np

from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.search.lookups import position_of
from recourse_engine.solve.search.proof.trees.leaves import update_tree
from recourse_engine.solve.search.proof.trees.positions import fill_table
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal
from recourse_engine.solve.trees import FINE_BITS, NO_SLACK_KNOWN, Trees
from recourse_engine.solve.variables import PLAIN

REFRESHES, FEWEST_TREES = 8, 12
LOWEST_BELIEF = -1e15
WORK_A_BAND, WORK_A_MASK, WORK_A_POSITION = 3, 2, 4


@kernel
def sweep_trees(goal: Goal, scratch: Scratch, trees: Trees, rest: float, is_whole: bool) -> bool:
    """Returns whether the node may hold a plan.

    `rest` is that of the tolls. `is_whole` says that no slope adds to the score.
    """
    state, head = scratch.state[0], trees.head[0]
    grove = scratch.nodes[state.depth].grove
    state.need -= grove.rough_high if state.side > 0 else -grove.rough_low
    head.is_warm, head.side, head.constant = grove.side == state.side, signed(state.side), 0
    spare, count = _gather(scratch, trees) + rest, signed(grove.stop.trees) - grove.start.trees
    if not _make_room(trees, grove):
        state.stopped = True
        return False
    state.work += WORK_A_BAND * (grove.stop.bands - grove.start.bands) + WORK_A_MASK * (
        grove.stop.masks - grove.start.masks
    )
    head.read, grove.side = grove.start, state.side
    head.written = grove.start if grove.start.trees >= grove.own.trees else grove.own
    head.written.blocks = max(grove.stop.blocks, grove.own.blocks)
    grove.start, between = (
        head.written,
        max(count // REFRESHES + 1, FEWEST_TREES),
    )
    for at in range(count):
        if at % between == 0:
            slack = _refresh(trees) + spare / head.unit + 1
            if head.is_warm and is_whole and slack < 0:
                return False
            head.slack = (
                signed(min(slack, NO_SLACK_KNOWN)) if head.is_warm and is_whole else NO_SLACK_KNOWN
            )
        if not update_tree(trees):
            return False
    grove.stop = head.written
    _hand_over(goal, scratch, trees)
    return True


@kernel
def _make_room(trees: Trees, grove: Any) -> bool:
    """A node's first pass reads its parent's trees, and writes its own."""
    base, start, stop = grove.own, grove.start, grove.stop
    has_room = signed(base.masks) + stop.masks - start.masks < len(trees.masks)
    return has_room and signed(base.trees) + stop.trees - start.trees <= len(trees.open_trees)


@kernel
def _gather(scratch: Scratch, trees: Trees) -> float:
    """Sets the positions' beliefs. Returns the bound's slack, but for the trees."""
    state, positions = scratch.state[0], trees.positions
    node, per_unit = scratch.nodes[state.depth], 1 / trees.head[0].unit
    price, move_price = node.price if state.cutoff < np.inf else 0.0, node.move_price * state.capped
    spare = (
        (price * state.cutoff if price > 0 else 0.0) + move_price * state.free_moves - state.need
    )
    for at in range(len(trees.variables)):
        variable, span, best = trees.variables[at], scratch.spans[state.depth, at], -np.inf
        options, per_move = (
            scratch.options[span.start : span.stop],
            move_price * scratch.levers[at].undecided,
        )
        for position in positions[variable.first : variable.last + 1]:
            position.belief, position.message, position.folded = signed(LOWEST_BELIEF), 0, 0
            position.stake, position.holes, position.is_edge = 0, 0, False
        for option in options:
            best = max(
                best,
                option.gain_bound + option.toll - price * option.cost - per_move * option.moves,
            )
        for option in options:
            loss = (
                option.gain_bound
                + option.toll
                - price * option.cost
                - per_move * option.moves
                - best
            )
            position = positions[position_of(trees, variable, option.zone)]
            belief = signed(max(loss * per_unit, LOWEST_BELIEF)) + option.message
            position.belief = max(position.belief, belief)
        spare += best + 1e-14 * abs(best)
        state.work += WORK_A_POSITION * len(options)
    return spare


@kernel
def _refresh(trees: Trees) -> int:
    """Fills the table with the beliefs, each less its variable's best. Returns the sum of those."""
    head, beliefs, table = trees.head[0], trees.sums, trees.table[0]
    total, side, floor = (
        (head.side * head.constant >> FINE_BITS) + 1,
        signed(head.side),
        -signed(head.most),
    )
    for variable in trees.variables:
        best, message, folded = signed(2 * LOWEST_BELIEF), 0, 0
        for at in range(variable.first, variable.last):
            position = trees.positions[at]
            message, folded = message + position.message, folded + position.folded
            beliefs[at] = position.belief + message + (side * folded >> FINE_BITS) + 1
            best = max(best, beliefs[at])
        for at in range(variable.first, variable.last):
            table[at] = max(beliefs[at] - best, floor)
        total += best
    fill_table(trees)
    return total


@kernel
def _hand_over(goal: Goal, scratch: Scratch, trees: Trees) -> None:
    """Turns the positions' differences into sums, and adds those to the options."""
    state, head = scratch.state[0], trees.head[0]
    node, side, hole = scratch.nodes[state.depth], state.side, -4 * state.side * goal.score_span
    node.constant += head.constant * head.fine_unit
    state.need -= side * head.constant * head.fine_unit
    for at in range(len(trees.variables)):
        variable, span = trees.variables[at], scratch.spans[state.depth, at]
        message = folded = holes = kinds = 0
        for position in trees.positions[variable.first : variable.last]:
            message, folded = message + position.message, folded + position.folded
            holes, kinds = holes + position.holes, kinds + position.is_edge
            position.message, position.folded, position.holes = message, folded, holes
            position.kind = variable.first + kinds - trees.positions[variable.first].is_edge
        scratch.levers[at].is_in_open_tree = kinds > 0 or node.grove.is_rough
        for option in scratch.options[span.start : span.stop]:
            position = trees.positions[position_of(trees, variable, option.zone)]
            gain = position.folded * head.fine_unit + (hole if position.holes else 0.0)
            option.gain, option.message = option.gain + gain, option.message + position.message
            option.gain_bound += side * gain + option.message * head.unit


@kernel
def drop_dominated(goal: Goal, scratch: Scratch, trees: Trees) -> None:
    """Of options that no open tree tells apart, a dearer one is needed only if it gains more."""
    state = scratch.state[0]
    for at in range(len(trees.variables) * (not scratch.nodes[state.depth].grove.is_rough)):
        lever, span, variable = (
            scratch.levers[at],
            scratch.spans[state.depth, at],
            trees.variables[at],
        )
        if lever.kind != PLAIN or lever.partners > 0:
            continue
        for kind in trees.kinds[variable.first : variable.last]:
            kind.last, kind.to_beat = math.nan, -np.inf
        kept = signed(span.start)
        for index in range(span.start, span.stop):
            option = scratch.options[index]
            kind, gain = (
                trees.kinds[trees.positions[position_of(trees, variable, option.zone)].kind],
                option.gain,
            )
            is_needed = (gain != kind.last) & (goal.side * gain >= kind.to_beat)
            kind.last, kind.to_beat = gain, max(kind.to_beat, goal.side * gain - goal.rounding)
            scratch.options[kept] = option
            kept += is_needed
        span.stop = kept
