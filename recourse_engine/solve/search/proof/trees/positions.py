"""Numbers each variable's live zones, and finds the best of any run of them in two lookups."""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel, lowest_bit, signed, top_bit
from recourse_engine.solve.compiler.lanes import LANES, filled, higher, row, set_row
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.trees import WORD, Trees


@kernel
def list_positions(scratch: Scratch, trees: Trees) -> None:
    """Each variable's end with one more, which no band holds."""
    state, top = scratch.state[0], 0
    for at in range(len(trees.variables)):
        variable, span = trees.variables[at], scratch.spans[state.depth, at]
        lowest, highest = signed(variable.lowest), signed(variable.beyond) - 1
        if state.fresh:
            lowest = highest = signed(scratch.options[span.start].zone)
        for option in scratch.options[span.start : span.stop]:
            lowest, highest = min(lowest, signed(option.zone)), max(highest, signed(option.zone))
            trees.marks[option.zone // WORD] |= 1 << signed(option.zone) % WORD
        variable.lowest, variable.beyond, variable.first = lowest, highest + 1, top
        ranks, ranked = trees.ranks[variable.ranks :], lowest
        for word in range(lowest // WORD, highest // WORD + 1):
            bits, trees.marks[word] = signed(trees.marks[word]), 0
            while bits:
                zone, bits = word * WORD + lowest_bit(bits), bits & bits - 1
                _fill(ranks, ranked, zone, top)
                trees.zones[top], top, ranked = zone, top + 1, zone + 1
        _fill(ranks, ranked, highest + 1, top)
        trees.zones[top], variable.last, top = ranked, top, top + 1
        variable.stay = ranks[scratch.options[span.start].zone]
        variable.counts_as_move = scratch.levers[at].undecided
        state.work += (highest - lowest) // LANES
    state.work += 2 * top


@inlined
def _fill(ranks: np.ndarray, first: int, last: int, position: int) -> None:
    """And some more, which the next call writes over."""
    for zone in range(first, last + 1, LANES):
        set_row(ranks, zone, filled(position))


@kernel
def fill_table(trees: Trees) -> None:
    """From its first row. Row k has the best of each run of 2**k positions."""
    for variable in trees.variables:
        first, count = signed(variable.first), signed(variable.last) - variable.first
        for level in range(1, top_bit(count) + 1):
            half = 1 << level - 1
            shorter, best = trees.table[level - 1], trees.table[level]
            for at in range(first, first + count - 2 * half + 1, LANES):
                set_row(best, at, higher(row(shorter, at), row(shorter, at + half)))


@inlined
def best_between(table: np.ndarray, start: int, stop: int) -> int:
    level = top_bit(stop - start)
    return signed(max(table[level, start], table[level, stop - (1 << level)]))
