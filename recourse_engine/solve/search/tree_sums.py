"""What the trees give to some options, to choose plans, splits and witnesses by."""

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET
from recourse_engine.solve.compiler.jit import inlined, kernel, lowest_bit, signed
from recourse_engine.solve.compiler.lanes import LANES
from recourse_engine.solve.search.accept.forks import goes_right
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.trees import FINE_BITS, Trees

HOLE = -(2**24)
"""What a place that holds no plan counts as, towards approval."""
WORK_A_MASK, WORK_A_LINE = 2, 15


@kernel
def sum_trees_by_position(scratch: Scratch, trees: Trees) -> float:
    """Returns the open trees' score for TRIAL. Two options differ in it as in `Trees.sums`."""
    state, grove, total = scratch.state[0], _start_reading(scratch, trees, signed(TRIAL)), 0
    for at in range(trees.variables[len(trees.variables) - 1].last + 1):
        trees.sums[at] = 0
    for entry in trees.open_trees[grove.start.trees : grove.stop.trees]:
        if entry.blocks == 1:  # so that LLVM drops the loops over blocks
            total += _add_swaps(trees, entry, signed(HOLE * state.side), signed(1))
        else:
            total += _add_swaps(trees, entry, signed(HOLE * state.side), signed(entry.blocks))
    for variable in trees.variables:
        for at in range(variable.first + 1, variable.last):
            trees.sums[at] += trees.sums[at - 1]
    state.work += 2 * WORK_A_MASK * (grove.stop.masks - grove.start.masks)
    return total * trees.head[0].unit


@inlined
def _add_swaps(trees: Trees, entry: np.record, hole: int, blocks: int) -> int:
    """A swap on one axis reaches the leaves that no other axis misses. Returns the tree's score."""
    read, first_block = trees.head[0].read, signed(entry.first_block)
    first_axis, band, mask = signed(read.axes), signed(read.bands), signed(read.masks)
    score = _pick_among(trees, entry, hole, blocks)
    for slot in range(entry.axes):
        axis = trees.axes[first_axis + slot]
        ranks, before = trees.ranks[trees.variables[axis.variable].ranks :], 0
        for each in trees.bands[band : band + axis.bands]:
            value = hole
            for block in range(blocks):
                missed = (
                    trees.alive[blocks + block]
                    | trees.alive[block] & trees.common[slot * blocks + block]
                )
                bits = signed(trees.masks[mask + block] & ~missed)
                found = signed(trees.values[first_block + block, lowest_bit(bits | 1 << LANES - 1)])
                value = found if bits else value
            trees.sums[ranks[each.low]] += value - before
            before, mask = value, mask + blocks
        band += axis.bands
    return score


@kernel
def score_open_trees(scratch: Scratch, trees: Trees) -> float:
    """For TRIAL, each rounded up to a unit."""
    state, grove, total = scratch.state[0], _start_reading(scratch, trees, signed(TRIAL)), 0
    for entry in trees.open_trees[grove.start.trees : grove.stop.trees]:
        total += _pick(trees, entry, grove.side)
    state.work += WORK_A_MASK * (grove.stop.masks - grove.start.masks)
    return total * trees.head[0].unit


@kernel
def _start_reading(scratch: Scratch, trees: Trees, row: int) -> np.record:
    for at in range(len(trees.variables)):
        trees.variables[at].picked = scratch.options[scratch.picks[row, at]].zone
    trees.head[0].read = scratch.nodes[scratch.state[0].depth].grove.start
    return scratch.nodes[scratch.state[0].depth].grove


@inlined
def _pick(trees: Trees, entry: np.record, side: float) -> int:
    if entry.blocks == 1:
        return _pick_among(trees, entry, signed(HOLE * side), signed(1))
    return _pick_among(trees, entry, signed(HOLE * side), signed(entry.blocks))


@inlined
def _pick_among(trees: Trees, entry: np.record, hole: int, blocks: int) -> int:
    """Reads one tree, and returns its score.

    `common` gets those bands' masks, and `alive` the leaves that one of them misses, then two.
    """
    read = trees.head[0].read
    band, mask, first_axis = signed(read.bands), signed(read.masks), signed(read.axes)
    for block in range(2 * blocks):
        trees.alive[block] = 0
    for slot in range(entry.axes):
        axis = trees.axes[first_axis + slot]
        zone, picked = trees.variables[axis.variable].picked, 0
        for each in trees.bands[band + 1 : band + axis.bands]:
            picked += each.low <= zone
        mine = trees.bands[band + picked]
        is_held = (mine.low <= zone) & (zone < mine.high)
        for block in range(blocks):
            bits = trees.common[slot * blocks + block] = (
                trees.masks[mask + picked * blocks + block] * is_held
            )
            trees.alive[blocks + block] |= trees.alive[block] & ~bits
            trees.alive[block] |= ~bits
        band, mask = band + axis.bands, mask + axis.bands * blocks
    read.axes, read.bands, read.masks = first_axis + entry.axes, band, mask
    for block in range(blocks):
        bits = signed(trees.alive[block]) ^ 2**LANES - 1
        if bits:
            return signed(trees.values[entry.first_block + block, lowest_bit(bits)])
    return hole


@kernel
def doubt_trees(scratch: Scratch, trees: Trees) -> None:
    """Blames each variable for the jumps of its messages, and finds the middle of that blame.

    A jump counts as far as the positions on both sides of it are likely, by their beliefs.
    """
    state, head = scratch.state[0], trees.head[0]
    for at in range(len(trees.variables)):
        variable, best = trees.variables[at], -np.inf
        positions, work = (
            trees.positions[variable.first : variable.last],
            trees.kinds[variable.first : variable.last],
        )
        for place in range(len(positions)):
            position = positions[place]
            work[place].last = (
                position.belief + position.message + (head.side * position.folded >> FINE_BITS)
            )
            work[place].to_beat, best = best, max(best, work[place].last)
        beyond, total, per_unit = -np.inf, 0.0, head.unit / (state.slack + 1e-100)
        for place in range(len(positions) - 1, 0, -1):
            beyond = max(beyond, work[place].last)
            likelihood = max(1 - (best - min(beyond, work[place].to_beat)) * per_unit, 0.0)
            total += positions[place].stake * likelihood**2
            work[place].last = total
        scratch.levers[at].doubt += total * head.unit / 2
        variable.middle = variable.first if total > 0 else -1
        for place in range(1, len(positions) if total > 0 else 0):
            variable.middle += work[place].last >= total / 2


@kernel
def add_lines(scratch: Scratch, trees: Trees, places: np.ndarray) -> None:
    """For each lever alone, how the model's trees change away from a point, as differences by cell.

    It covers the cells from each variable's `low` to its `high`, and passes over sets.
    """
    model = scratch.nodes[scratch.state[0].depth].model
    for tree in trees.trees:
        fork, path = trees.forks[tree.root], 0
        while fork.place != LEAF and tree.is_scored and tree.model == model:
            right = goes_right(trees, fork, places[fork.place, 0])
            if fork.lever >= 0 and fork.set == NO_SET:
                variable = trees.variables[fork.lever]
                if variable.low < fork.cut < variable.high:
                    part, path = trees.parts[path], path + 1
                    part.variable, part.fork, part.start, part.stop = (
                        fork.lever,
                        fork.left + (not right),
                        variable.low,
                        variable.high,
                    )
                    part.low, part.high = (
                        (signed(variable.low), signed(fork.cut))
                        if right
                        else (signed(fork.cut), signed(variable.high))
                    )
                    variable.low, variable.high = (
                        (signed(fork.cut), signed(variable.high))
                        if right
                        else (signed(variable.low), signed(fork.cut))
                    )
            fork = trees.forks[fork.left + right]
        for at in range(path - 1, -1, -1):
            part = trees.parts[at]
            trees.variables[part.variable].low, trees.variables[part.variable].high = (
                part.start,
                part.stop,
            )
            _add_line(scratch, trees, places, part, fork.value)
        scratch.state[0].work += WORK_A_LINE * (1 + path)


@kernel
def _add_line(
    scratch: Scratch, trees: Trees, places: np.ndarray, part: np.record, value: float
) -> None:
    start, lines = signed(part.low), scratch.lines[scratch.levers[part.variable].first_cell :]
    while start < part.high:
        fork, stop = trees.forks[part.fork], signed(part.high)
        while fork.place != LEAF:
            is_mine = fork.lever == part.variable
            right = goes_right(trees, fork, start if is_mine else signed(places[fork.place, 0]))
            stop = min(stop, signed(fork.cut)) if is_mine and fork.cut > start else stop
            fork = trees.forks[fork.left + right]
        lines[start] += fork.value - value
        lines[stop] -= fork.value - value
        start = stop
