"""Bounds each pair term by two messages, so that every option gets a gain bound of its own.

For a pair with scores T, the messages d and e keep d(a) + e(b) >= T(a, b) for all zones a and b
that a plan in this node could use together. So a plan's score is at most the sum of its options'
gains and messages, whatever the messages are. The beliefs only steer them to where they are tight.
All of these are whole numbers of `Tables.unit`.
"""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.compiler.lanes import (
    LANES,
    NOTHING,
    filled,
    higher,
    highest,
    row,
    set_row,
)
from recourse_engine.solve.search.lookups import live_zones
from recourse_engine.solve.search.scratch import MOST_UNITS, Scratch
from recourse_engine.solve.tables import Tables

FEW_MOVES = 3
WORK_A_ZONE = 3
SIXTEENTHS = 14
"""The first lever's share of the two beliefs. An even split takes twice the rounds."""


@kernel
def reset_messages(tables: Tables, scratch: Scratch) -> None:
    """A first guess for `pass_messages` to start from."""
    for index in range(scratch.state[0].open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        if not _are_rivals(scratch, pair):
            _anchor(tables, scratch, pair)


@inlined
def _units(tables: Tables, scratch: Scratch, pair: np.record) -> np.ndarray:
    return tables.units[signed(scratch.state[0].side < 0)][signed(scratch.term_starts[pair.term]) :]


@kernel
def _anchor(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    """Messages that are exact whenever one of the two levers is in its cheapest zone."""
    firsts, seconds = live_zones(scratch, pair.first), live_zones(scratch, pair.second)
    units, line, column = (
        _units(tables, scratch, pair),
        firsts[0].zone * pair.width,
        seconds[0].zone,
    )
    shared = units[line + column] >> 1
    for zone in firsts:
        score = units[zone.zone * pair.width + column]
        scratch.messages[pair.first_messages + zone.zone] = score - shared
    for zone in seconds:
        scratch.messages[pair.second_messages + zone.zone] = units[line + zone.zone] - shared


@inlined
def _are_rivals(scratch: Scratch, pair: np.record) -> bool:
    """Whether both levers compete for the last few changes."""
    few = scratch.state[0].capped and scratch.state[0].free_moves <= FEW_MOVES
    return few and scratch.levers[pair.first].undecided and scratch.levers[pair.second].undecided


@kernel
def pass_messages(tables: Tables, scratch: Scratch) -> None:
    """One sweep over the pairs. It makes every message valid, then sets the gain bounds."""
    state = scratch.state[0]
    if state.capped and state.free_moves <= FEW_MOVES:
        _bound_rivals(tables, scratch)
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        for zone in live_zones(scratch, pair.first):
            zone.bonus += scratch.messages[pair.first_messages + zone.zone]
        for zone in live_zones(scratch, pair.second):
            zone.bonus += scratch.messages[pair.second_messages + zone.zone]
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        if not _are_rivals(scratch, pair):
            _update_pair(tables, scratch, pair)
    side, unit = state.side, tables.unit
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        first, has_partners = lever.first_zone, lever.partners > 0
        for option in scratch.options[span.start : span.stop]:
            bonus = scratch.zones[first + option.slot].bonus if has_partners else 0
            option.gain_bound = side * option.gain + bonus * unit


@kernel
def _update_pair(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    firsts, seconds = live_zones(scratch, pair.first), live_zones(scratch, pair.second)
    sides = (firsts, pair.first_messages), (seconds, pair.second_messages)
    for zones, start in sides:
        for zone in zones:
            zone.bonus -= scratch.messages[start + zone.zone]
            zone.given = max(min(zone.belief + zone.bonus, MOST_UNITS), -MOST_UNITS)
    _level(tables, scratch, pair, False)
    for zones, start in sides:
        for zone in zones:
            scratch.messages[start + zone.zone] = zone.given
            zone.bonus += zone.given


@inlined
def _level(tables: Tables, scratch: Scratch, pair: np.record, are_rivals: bool) -> None:
    """Turns each zone's `given` from a belief without this pair into a message.

    d shares out the two beliefs, as in MPLP. e is then the least that keeps the bound. Of rivals,
    only the moves take part.
    """
    state, lever = scratch.state[0], scratch.levers[pair.second]
    firsts = live_zones(scratch, pair.first)[signed(are_rivals) :]
    seconds = live_zones(scratch, pair.second)[signed(are_rivals) :]
    units, beliefs, needs = _units(tables, scratch, pair), scratch.lanes[0], scratch.lanes[1]
    low, high = signed(lever.low_zone), signed(lever.high_zone) + 1
    for at in range(low, high, LANES):
        set_row(beliefs, at, filled(NOTHING))
        set_row(needs, at, filled(NOTHING))
    for second in seconds:
        beliefs[second.zone] = second.given
    # Two zones that together break the cutoff need no bound. Zones come cheapest
    # first, so the partners that a zone can afford are a prefix, which only shrinks.
    room, reach, fewest = state.cutoff - state.least_cost, len(seconds), signed(not are_rivals)
    for first in firsts:
        while reach > fewest and seconds[reach - 1].extra_cost + first.extra_cost >= room:
            reach -= 1
            second = seconds[reach]
            second.given, beliefs[second.zone] = max(needs[second.zone], -MOST_UNITS), NOTHING
        line, best = signed(first.zone) * pair.width, filled(NOTHING)
        for at in range(low, high, LANES):
            best = higher(best, row(units, line + at) + row(beliefs, at))
        joint = highest(best) + first.given
        share = max(joint, 0) >> 1 if are_rivals else joint * SIXTEENTHS >> 4
        first.given = share - first.given
        for at in range(low, high, LANES):
            set_row(needs, at, higher(row(needs, at), row(units, line + at) - filled(first.given)))
    for second in seconds[:reach]:
        second.given = max(needs[second.zone], -MOST_UNITS)
    state.work += WORK_A_ZONE * len(seconds) + len(firsts) * (WORK_A_ZONE + (high - low) // LANES)


@kernel
def _bound_rivals(tables: Tables, scratch: Scratch) -> None:
    """With k changes left, a lever that moves has at most k - 1 rivals that move too.

    So a pair of rivals gets the messages that are exact when one stays. What both moving adds
    on top, their synergy, counts only for each zone's k - 1 best partners.
    """
    state = scratch.state[0]
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        if _are_rivals(scratch, pair):
            _anchor(tables, scratch, pair)
            if state.free_moves > 1:
                _share_synergy(tables, scratch, pair)
    others = max(state.free_moves - 2, 0)
    for at in range(len(scratch.levers)):
        if scratch.levers[at].partners > 0:
            for zone in live_zones(scratch, at):
                zone.bonus += zone.synergy + others * zone.second_synergy


@kernel
def _share_synergy(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    """Gives two zones shares that add up to at least their synergy."""
    firsts, seconds = live_zones(scratch, pair.first)[1:], live_zones(scratch, pair.second)[1:]
    sides = (firsts, pair.first_messages), (seconds, pair.second_messages)
    for zones, start in sides:
        for zone in zones:
            zone.given = -scratch.messages[start + zone.zone]
    _level(tables, scratch, pair, True)
    for zones, start in sides:
        for zone in zones:
            share = zone.given - scratch.messages[start + zone.zone]
            zone.second_synergy = max(zone.second_synergy, min(zone.synergy, share))
            zone.synergy = max(zone.synergy, share)
