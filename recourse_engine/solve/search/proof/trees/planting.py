"""Lists the leaves that a node's options can reach under the cutoff and the cap, and their bands.

Fixed features settle most splits, so few leaves are left. Where one side of a split is out of
reach, the other takes its place.
"""

import math

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET
from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.compiler.lanes import LANES
from recourse_engine.solve.search.accept.forks import goes_right
from recourse_engine.solve.search.lookups import position_of
from recourse_engine.solve.search.proof.trees.positions import best_between, fill_table
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.trees import FINE_BITS, FIXED, MOST_LEAVES, Trees

ROOM = 2**20
"""What the cutoff leaves, in the whole units in which a path adds up its costs."""
NO_PART = UNORDERED = -1
WORK_A_TREE, WORK_A_LEAF = 12, 10


@kernel
def plant_trees(scratch: Scratch, trees: Trees) -> None:
    """Those of the node's model. If memory runs out, the search is stopped."""
    state = scratch.state[0]
    node = scratch.nodes[state.depth]
    start, stop = node.grove.start, node.grove.stop
    node.grove.start, node.grove.stop = node.grove.own, node.grove.own
    node.grove.is_planted, node.grove.side, node.grove.is_rough = True, 0.0, False
    node.grove.rough_low = node.grove.rough_high = 0.0
    _price_positions(scratch, trees)
    for at in range(len(trees.trees) - 1, -1, -1):  # a booster's first trees get the last word
        tree = trees.trees[at]
        if tree.model != node.model:
            continue
        leaves, parts, low, high = _walk(scratch, trees, tree)
        state.work += WORK_A_TREE + WORK_A_LEAF * leaves
        if leaves == 1:
            node.constant += low
        elif leaves > MOST_LEAVES or not _has_room(trees, stop, start, leaves):
            node.grove.rough_low, node.grove.rough_high = (
                node.grove.rough_low + low,
                node.grove.rough_high + high,
            )
            node.grove.is_rough = True
        else:
            _add_tree(trees, stop, leaves, parts)


@kernel
def _has_room(trees: Trees, stop: np.record, start: np.record, leaves: int) -> bool:
    """A planting takes a share of what is left, since each deeper node needs a copy."""
    blocks = (leaves - 1) // LANES + 1
    masks = stop.masks + 8 * (signed(stop.masks) - start.masks) + trees.head[0].most_bands * blocks
    return (
        masks < len(trees.masks)
        and stop.trees < len(trees.open_trees)
        and stop.blocks + blocks <= len(trees.values)
    )


@kernel
def _price_positions(scratch: Scratch, trees: Trees) -> None:
    """The table gets each position's least extra cost, negated and rounded towards 0."""
    state, costs = scratch.state[0], trees.table[0]
    rate = ROOM / (state.cutoff - state.least_cost)
    for at in range(len(trees.variables)):
        variable, span = trees.variables[at], scratch.spans[state.depth, at]
        cheapest = scratch.options[span.start]
        for option in scratch.options[span.start : span.stop]:
            option.message = 0
        for index in range(span.stop - 1, signed(span.start) - 1, -1):
            extra = (scratch.options[index].cost - cheapest.cost) * rate
            costs[position_of(trees, variable, scratch.options[index].zone)] = -signed(
                min(extra, ROOM - 1)
            )
        variable.low, variable.high, variable.cost = variable.first, variable.last, 0
        variable.parts = NO_PART
    fill_table(trees)


@inlined
def _walk(scratch: Scratch, trees: Trees, tree: np.record) -> tuple[int, int, float, float]:
    """Depth first, so that the leaves under a split are consecutive.

    Returns the number of leaves and of parts, and the lowest and the highest leaf.
    """
    leaves, count, top, at, low, high = 0, 0, signed(NO_PART), signed(tree.root), np.inf, -np.inf
    path = trees.head[0]
    path.room, path.moves = ROOM, scratch.state[0].free_moves
    while True:
        fork = trees.forks[at]
        while fork.place != LEAF:
            if fork.lever == FIXED:
                right = goes_right(trees, fork, scratch.places[fork.place])
            else:
                left, right, middle = _sides(trees, fork)
                if left and right:
                    # Past the limit only the path is kept, since the tree won't be.
                    place = count if count < MOST_LEAVES else max(top + 1, MOST_LEAVES)
                    _open(trees, trees.parts[place], at, middle, leaves, top)
                    top, count, right = place, count + 1, False
            at = signed(fork.left) + right
            fork = trees.forks[at]
        trees.leaves[min(leaves, MOST_LEAVES)] = fork.value
        leaves, low, high = leaves + 1, min(low, fork.value), max(high, fork.value)
        while top != NO_PART and trees.parts[top].first_right != NO_PART:
            part = trees.parts[top]
            _narrow(trees, trees.variables[part.variable], part.low, part.high)
            part.stop, top = leaves, signed(part.parent)
        if top == NO_PART:
            return leaves, count, low, high
        part = trees.parts[top]
        part.first_right, at = leaves, signed(trees.forks[part.fork].left) + 1
        if part.middle != UNORDERED:
            _narrow(trees, trees.variables[part.variable], part.middle, part.high)


@inlined
def _sides(trees: Trees, fork: np.record) -> tuple[bool, bool, int]:
    """Whether the path can go left, and right, and the first position that goes right."""
    variable = trees.variables[fork.lever]
    low, high = signed(variable.low), signed(variable.high)
    if fork.set != NO_SET or (fork.missing_right and trees.zones[low] == 0):
        rights = 0
        for position in range(low, high):
            rights += goes_right(trees, fork, trees.zones[position])
        return rights < high - low, rights > 0, signed(UNORDERED)
    middle = position_of(trees, variable, min(max(fork.cut, variable.lowest), variable.beyond))
    if middle <= low or middle >= high:
        return middle >= high, middle <= low, middle
    return (
        _can_reach(trees, variable, low, middle),
        _can_reach(trees, variable, middle, high),
        middle,
    )


@inlined
def _can_reach(trees: Trees, variable: np.record, low: int, high: int) -> bool:
    cost, moves = _extra(trees, variable, low, high)
    return (cost < trees.head[0].room) & (moves <= trees.head[0].moves)


@inlined
def _extra(trees: Trees, variable: np.record, low: int, high: int) -> tuple[int, int]:
    """What it adds to the path's cost and moves to hold a variable to these positions.

    One side of a split holds the cheapest position, and so adds no cost. If the other holds
    staying put, the two cost the same.
    """
    stayed = (variable.low <= variable.stay) & (variable.stay < variable.high)
    stays = (low <= variable.stay) & (variable.stay < high)
    moves = (signed(stayed) - signed(stays)) * variable.counts_as_move
    return -best_between(trees.table, low, high) - variable.cost, moves


@inlined
def _narrow(trees: Trees, variable: np.record, low: int, high: int) -> None:
    (cost, moves), path = _extra(trees, variable, signed(low), signed(high)), trees.head[0]
    path.room, path.moves = path.room - cost, path.moves - moves
    variable.low, variable.high, variable.cost = low, high, variable.cost + cost


@inlined
def _open(trees: Trees, part: np.record, fork: int, middle: int, leaves: int, parent: int) -> None:
    variable = trees.variables[trees.forks[fork].lever]
    part.fork, part.variable, part.parent = fork, trees.forks[fork].lever, parent
    part.low, part.middle, part.high = variable.low, middle, variable.high
    part.start, part.first_right = leaves, NO_PART
    if middle != UNORDERED:
        _narrow(trees, variable, part.low, middle)


@kernel
def _add_tree(trees: Trees, stop: np.record, leaves: int, parts: int) -> None:
    entry, blocks = trees.open_trees[stop.trees], (leaves - 1) // LANES + 1
    entry.first_block, entry.blocks, entry.axes = stop.blocks, blocks, 0
    for leaf in range(leaves):
        fine = math.floor(trees.leaves[leaf] / trees.head[0].fine_unit + 0.5)
        trees.fine[stop.blocks + leaf // LANES, leaf % LANES] = fine
        trees.values[stop.blocks + leaf // LANES, leaf % LANES] = (fine >> FINE_BITS) + 1
    stop.trees, stop.blocks = stop.trees + 1, stop.blocks + blocks
    for at in range(parts):
        part = trees.parts[at]
        part.parent, trees.variables[part.variable].parts = trees.variables[part.variable].parts, at
    for at in range(parts):
        if trees.variables[trees.parts[at].variable].parts != NO_PART:
            _add_axis(trees, stop, signed(trees.parts[at].variable), leaves, blocks)
            entry.axes += 1


@inlined
def _add_axis(trees: Trees, stop: np.record, at: int, leaves: int, blocks: int) -> None:
    """`parent` now chains the parts that test this variable."""
    axis, variable = trees.axes[stop.axes], trees.variables[at]
    axis.variable, axis.bands, start = at, 0, signed(variable.first)
    while start < variable.last:
        end, masks, link = signed(variable.last), trees.masks[stop.masks :], signed(variable.parts)
        for block in range(blocks):
            masks[block] = (1 << min(leaves - block * LANES, LANES)) - 1
        while link != NO_PART:
            part = trees.parts[link]
            if part.middle == UNORDERED:
                right, end = _run_of_one_side(trees, trees.forks[part.fork], start, end)
            else:
                right = start >= part.middle
                end = end if right else min(end, signed(part.middle))
            _clear(
                masks,
                signed(part.start if right else part.first_right),
                signed(part.first_right if right else part.stop),
            )
            link = signed(part.parent)
        band = trees.bands[stop.bands]
        band.low, band.high, band.message, start = trees.zones[start], trees.zones[end], 0, end
        axis.bands, stop.bands, stop.masks = axis.bands + 1, stop.bands + 1, stop.masks + blocks
    stop.axes, variable.parts = stop.axes + 1, NO_PART


@kernel
def _run_of_one_side(trees: Trees, fork: np.record, start: int, stop: int) -> tuple[bool, int]:
    right, end = goes_right(trees, fork, trees.zones[start]), start + 1
    while end < stop and goes_right(trees, fork, trees.zones[end]) == right:
        end += 1
    return right, end


@inlined
def _clear(masks: np.ndarray, start: int, stop: int) -> None:
    for block in range(start // LANES, (stop - 1) // LANES + 1):
        low, high = max(start - block * LANES, 0), min(stop - block * LANES, LANES)
        masks[block] &= 2**LANES - 1 - (1 << high) + (1 << low)
