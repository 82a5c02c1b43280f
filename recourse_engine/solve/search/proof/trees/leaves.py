"""Bounds one tree by a message for each band, and drops the leaves that hold no plan.

For every live leaf, and every choice of one of its bands on each axis, the messages add up to at
least the leaf's value. The axes take their turns, and the last is given whatever the others left
uncovered. That alone makes the bound valid. The beliefs only steer the earlier axes.

A leaf is dropped where the node's bound would miss if that leaf were taken. No plan worth finding
lies in such a hole, so the tree may count as anything there. All sums are of whole numbers.
"""

import numpy as np

from recourse_engine.solve.compiler.jit import bit_count, inlined, kernel, lowest_bit, signed
from recourse_engine.solve.compiler.lanes import (
    LANES,
    NOTHING,
    filled,
    higher,
    highest,
    only,
    reaching,
    row,
    set_row,
)
from recourse_engine.solve.search.proof.trees.positions import best_between
from recourse_engine.solve.trees import Trees

REST, COVER, FIRST_AXIS = range(3)
"""Rows of `Trees.lanes` for each block. An axis's has the best belief that each leaf can reach."""
SIXTEENTHS = 10
"""Of the way to its best value that a message goes. Trees that see the same beliefs overshoot."""


@inlined
def update_tree(trees: Trees) -> bool:
    """Reads the next tree, and writes it again if it stays open. False if it has no leaf left."""
    entry = trees.open_trees[trees.head[0].read.trees]
    if entry.blocks == 1:  # so that LLVM drops the loops over blocks
        return _update(trees, entry, signed(1))
    return _update(trees, entry, signed(entry.blocks))


@inlined
def _update(trees: Trees, entry: np.record, blocks: int) -> bool:
    head, first_block, axes = trees.head[0], signed(entry.first_block), signed(entry.axes)
    for block in range(blocks):
        values = row(trees.values, first_block + block)
        set_row(trees.lanes, block, values if head.side > 0 else filled(1) - values)
        trees.alive[block] = 2**LANES - 1
    head.read.trees, held = head.read.trees + 1, 0
    for slot in range(axes):
        held = _read_axis(trees, slot, held, blocks)
    live = turns = 0
    for block in range(blocks):
        trees.alive[block] &= reaching(row(trees.lanes, block), -head.slack)
        live += bit_count(trees.alive[block])
    for slot in range(axes):
        unshared = 0
        for block in range(blocks):
            unshared |= trees.alive[block] & ~signed(trees.common[slot * blocks + block])
        trees.held_axes[slot].is_open = unshared != 0
        turns += unshared != 0
    if turns < 2:
        _fold(trees, first_block, axes, blocks)
        return live > 0
    entry, first_mask = trees.open_trees[head.written.trees], signed(head.written.masks)
    entry.first_block, entry.blocks, entry.axes = first_block, blocks, turns
    head.written.trees += 1
    for slot in range(axes if turns < axes else 0):
        if not trees.held_axes[slot].is_open:
            _withdraw(trees, trees.held_axes[slot])
            _take_off_beliefs(trees, slot, blocks)
    for slot in range(axes - 1, -1, -1):  # so that each pass takes them in the other order
        if trees.held_axes[slot].is_open:
            turns -= 1
            _take_off_beliefs(trees, slot, blocks)
            _write_axis(trees, slot, turns == 0, blocks)
    if blocks > 1 and 2 * ((live - 1) // LANES + 1) <= blocks:
        _pack(trees, entry, first_mask, (live - 1) // LANES + 1)
    return True


@inlined
def _read_axis(trees: Trees, slot: int, held: int, blocks: int) -> int:
    """Holds its live bands, and adds each leaf's best belief to the rest. Returns how many."""
    read, mine = trees.head[0].read, trees.held_axes[slot]
    axis, first_band, mask = trees.axes[read.axes], signed(read.bands), signed(read.masks)
    ranks, count, first = (
        trees.ranks[trees.variables[axis.variable].ranks :],
        signed(axis.bands),
        held,
    )
    best, common = filled(NOTHING), 2**LANES - 1  # of the first block, which most trees fit in
    for band in trees.bands[first_band : first_band + count]:
        start, stop = signed(ranks[band.low]), signed(ranks[band.high])
        is_live, kept, message, bits = (
            start < stop,
            trees.held[held],
            signed(band.message),
            signed(trees.masks[mask]),
        )
        belief = best_between(trees.table, start, stop + (start == stop)) - message
        best, common = (
            higher(best, only(bits * is_live, filled(belief))),
            common & (bits | is_live - 1),
        )
        kept.start, kept.stop, kept.message, kept.belief = start, stop, message, belief
        for block in range(blocks):
            trees.held_masks[held * blocks + block] = trees.masks[mask + block]
        held, mask = held + is_live, mask + blocks
    mine.variable, mine.start, mine.stop = axis.variable, first, held
    read.axes, read.bands, read.masks = read.axes + 1, first_band + count, mask
    for block in range(blocks):
        if block:
            best, common = filled(NOTHING), 2**LANES - 1
            for at in range(first, held):
                bits = signed(trees.held_masks[at * blocks + block])
                best, common = (
                    higher(best, only(bits, filled(trees.held[at].belief))),
                    common & bits,
                )
        trees.common[slot * blocks + block] = common
        trees.alive[block] &= reaching(best, NOTHING + 1)
        set_row(trees.lanes, (FIRST_AXIS + slot) * blocks + block, best)
        set_row(trees.lanes, block, row(trees.lanes, block) + best)  # a dead lane may wrap round
    return held


@inlined
def _take_off_beliefs(trees: Trees, slot: int, blocks: int) -> None:
    for block in range(blocks):
        beliefs = row(trees.lanes, (FIRST_AXIS + slot) * blocks + block)
        set_row(trees.lanes, block, row(trees.lanes, block) - beliefs)


@inlined
def _write_axis(trees: Trees, slot: int, is_last: bool, blocks: int) -> None:
    """A leaf's rest is its value, less the earlier axes' messages, plus the later axes' beliefs."""
    head, mine = trees.head[0], trees.held_axes[slot]
    for block in range(blocks):
        set_row(trees.lanes, COVER * blocks + block, filled(NOTHING))
    first = band = signed(head.written.bands)
    mask, message, end, most = signed(head.written.masks), 0, -1, signed(head.most)
    for at in range(mine.start, mine.stop):
        held, best, differs = trees.held[at], filled(NOTHING), signed(trees.held[at].start != end)
        for block in range(blocks):
            bits = trees.masks[mask + block] = (
                trees.held_masks[at * blocks + block] & trees.alive[block]
            )
            best = higher(best, only(bits, row(trees.lanes, block)))
            differs |= bits ^ trees.masks[max(mask + block - blocks, 0)]
        start, stop, top = trees.positions[held.start], trees.positions[held.stop], highest(best)
        if top == NOTHING:
            start.holes, stop.holes, start.is_edge, stop.is_edge = (
                start.holes + 1,
                stop.holes - 1,
                True,
                True,
            )
            start.message, stop.message = start.message - held.message, stop.message + held.message
            continue
        if differs:
            before = message
            damped = held.message + (
                (top - held.message) * (SIXTEENTHS if head.is_warm else 16) >> 4
            )
            message = max(top, -most) if is_last else min(max(damped, -most), most)
            for block in range(blocks):
                covered = only(trees.masks[mask + block], filled(-message))
                set_row(
                    trees.lanes,
                    COVER * blocks + block,
                    higher(row(trees.lanes, COVER * blocks + block), covered),
                )
            trees.bands[band].low, trees.bands[band].message = trees.zones[held.start], message
            start.stake += abs(message - before) * (band > first)
            band, mask, start.is_edge = band + 1, mask + blocks, True
        trees.bands[band - 1].high, end = trees.zones[held.stop], signed(held.stop)
        start.message, stop.message = (
            start.message + message - held.message,
            stop.message - message + held.message,
        )
    for block in range(blocks):
        set_row(
            trees.lanes, block, row(trees.lanes, block) + row(trees.lanes, COVER * blocks + block)
        )
    axis = trees.axes[head.written.axes]
    axis.variable, axis.bands = mine.variable, band - first
    head.written.axes, head.written.bands, head.written.masks = head.written.axes + 1, band, mask


@inlined
def _withdraw(trees: Trees, axis: np.record) -> None:
    for held in trees.held[axis.start : axis.stop]:
        trees.positions[held.start].message -= held.message
        trees.positions[held.stop].message += held.message


@kernel
def _fold(trees: Trees, first_block: int, axes: int, blocks: int) -> None:
    """A tree with one open axis is a gain for each of its bands, and one with none a constant."""
    is_constant = True
    for axis in trees.held_axes[:axes]:
        _withdraw(trees, axis)
        is_constant &= not axis.is_open
        for at in range(axis.start, axis.stop if axis.is_open else axis.start):
            start, stop = (
                trees.positions[trees.held[at].start],
                trees.positions[trees.held[at].stop],
            )
            value, is_hole = _leaf_among(
                trees, trees.held_masks[at * blocks :], first_block, blocks
            )
            start.folded, stop.folded = start.folded + value, stop.folded - value
            start.holes, stop.holes = start.holes + is_hole, stop.holes - is_hole
    if is_constant:
        trees.head[0].constant += _leaf_among(trees, trees.alive, first_block, blocks)[0]


@inlined
def _leaf_among(trees: Trees, masks: np.ndarray, first_block: int, blocks: int) -> tuple[int, int]:
    """The value of the one live leaf and 0, or 0 and 1 if there is none."""
    for block in range(blocks):
        bits = masks[block] & trees.alive[block]
        if bits:
            return trees.fine[first_block + block, lowest_bit(bits)], 0
    return 0, 1


@kernel
def _pack(trees: Trees, entry: np.record, first_mask: int, blocks: int) -> None:
    """Moves the live leaves of the tree that was just written into fewer blocks."""
    written, before = trees.head[0].written, signed(entry.blocks)
    if written.blocks + blocks > len(trees.values):
        return
    bands, place = (signed(written.masks) - first_mask) // before, 0
    for at in range(bands * blocks):
        trees.held_masks[at] = 0
    for block in range(before):
        bits = signed(trees.alive[block])
        while bits:
            lane, bits, home = lowest_bit(bits), bits & bits - 1, place // LANES
            trees.values[written.blocks + home, place % LANES] = trees.values[
                entry.first_block + block, lane
            ]
            trees.fine[written.blocks + home, place % LANES] = trees.fine[
                entry.first_block + block, lane
            ]
            for band in range(bands):
                is_held = trees.masks[first_mask + band * before + block] >> lane & 1
                trees.held_masks[band * blocks + home] |= is_held << place % LANES
            place += 1
    for at in range(bands * blocks):
        trees.masks[first_mask + at] = trees.held_masks[at]
    entry.first_block, entry.blocks = written.blocks, blocks
    written.blocks, written.masks = written.blocks + blocks, first_mask + bands * blocks
