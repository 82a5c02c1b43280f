"""Bounds each pair term by two messages, so that every option gets a gain bound of its own.

For a pair with scores T, the messages d and e keep d(a) + e(b) >= T(a, b) for all zones a and b
that a plan in this node could use together. So a plan's score is at most the sum of its options'
gains and messages, whatever the messages are. The beliefs only steer them to where they are tight.
"""

import numpy as np

from recourse_engine.solve.compiler.jit import kernel
from recourse_engine.solve.search.lookups import live_zones, pair_score
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Tables

FEW_MOVES = 3


@kernel
def reset_messages(tables: Tables, scratch: Scratch) -> None:
    """A first guess for `pass_messages` to start from."""
    for index in range(scratch.state[0].open_pairs):
        _anchor(tables, scratch, tables.pairs[scratch.open_pairs[index]])


@kernel
def _anchor(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    """Messages that are exact whenever one of the two levers is in its cheapest zone."""
    side = scratch.state[0].side
    firsts, seconds = live_zones(scratch, pair.first), live_zones(scratch, pair.second)
    shared = pair_score(tables, scratch, pair, firsts[0].zone, seconds[0].zone) / 2
    for zone in firsts:
        score = pair_score(tables, scratch, pair, zone.zone, seconds[0].zone)
        scratch.messages[pair.first_messages + zone.zone] = side * (score - shared)
    for zone in seconds:
        score = pair_score(tables, scratch, pair, firsts[0].zone, zone.zone)
        scratch.messages[pair.second_messages + zone.zone] = side * (score - shared)


@kernel
def _are_rivals(scratch: Scratch, pair: np.record) -> bool:
    """Whether both levers compete for the last few changes."""
    few = scratch.state[0].capped and scratch.state[0].free_moves <= FEW_MOVES
    return few and scratch.levers[pair.first].undecided and scratch.levers[pair.second].undecided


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
            for zone in live_zones(scratch, pair.first):
                zone.bonus += scratch.messages[pair.first_messages + zone.zone]
            for zone in live_zones(scratch, pair.second):
                zone.bonus += scratch.messages[pair.second_messages + zone.zone]
            if state.free_moves > 1:
                _share_synergy(tables, scratch, pair)
    others = max(state.free_moves - 2, 0)
    for at in range(len(scratch.levers)):
        if scratch.levers[at].partners > 0:
            for zone in live_zones(scratch, at):
                synergy = zone.synergy + others * zone.second_synergy
                zone.bonus += synergy
                zone.belief += synergy


@kernel
def _share_synergy(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    """Gives two zones shares that add up to at least their synergy."""
    state = scratch.state[0]
    firsts, seconds = live_zones(scratch, pair.first)[1:], live_zones(scratch, pair.second)[1:]
    for second in seconds:
        second.running = 0.0
    room, reach, side = state.cutoff - state.least_cost, len(seconds), state.side
    for first in firsts:
        while reach > 0 and seconds[reach - 1].extra_cost + first.extra_cost >= room:
            reach -= 1
        row = scratch.term_starts[pair.term] + first.zone * pair.width
        alone = best = scratch.messages[pair.first_messages + first.zone]
        for second in seconds[:reach]:
            value = (
                side * tables.numbers[row + second.zone]
                - scratch.messages[pair.second_messages + second.zone]
            )
            best = value if value > best else best
        share = (best - alone) / 2
        for second in seconds[:reach]:
            value = (
                side * tables.numbers[row + second.zone]
                - scratch.messages[pair.second_messages + second.zone]
            )
            value -= alone + share
            second.running = value if value > second.running else second.running
        _rank_synergy(first, share)
    for second in seconds:
        _rank_synergy(second, second.running)


@kernel
def _rank_synergy(zone: np.record, share: float) -> None:
    zone.second_synergy = max(zone.second_synergy, min(zone.synergy, share))
    zone.synergy = max(zone.synergy, share)


@kernel
def pass_messages(tables: Tables, scratch: Scratch) -> None:
    """One sweep over the pairs. It makes every message valid, then sets the gain bounds."""
    state = scratch.state[0]
    if state.capped and state.free_moves <= FEW_MOVES:
        _bound_rivals(tables, scratch)
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        for zone in live_zones(scratch, pair.first):
            zone.belief += scratch.messages[pair.first_messages + zone.zone]
        for zone in live_zones(scratch, pair.second):
            zone.belief += scratch.messages[pair.second_messages + zone.zone]
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        if not _are_rivals(scratch, pair):
            _update_pair(tables, scratch, pair)
    side = state.side
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        first, has_partners = lever.first_zone, lever.partners > 0
        for index in range(span.start, span.stop):
            option = scratch.options[index]
            bonus = scratch.zones[first + option.slot].bonus if has_partners else 0.0
            option.gain_bound = side * option.gain + bonus


@kernel
def _update_pair(tables: Tables, scratch: Scratch, pair: np.record) -> None:
    """d levels the two beliefs as in MPLP; e is then the least that keeps the bound."""
    state = scratch.state[0]
    firsts, seconds = live_zones(scratch, pair.first), live_zones(scratch, pair.second)
    for second in seconds:
        second.belief -= scratch.messages[pair.second_messages + second.zone]
        second.running = -np.inf
    # Two zones that together break the cutoff need no bound. Zones come cheapest
    # first, so the partners that a zone can afford are a prefix, which only shrinks.
    room, reach, side = state.cutoff - state.least_cost, len(seconds), state.side
    for first in firsts:
        while reach > 1 and seconds[reach - 1].extra_cost + first.extra_cost >= room:
            reach -= 1
        row = scratch.term_starts[pair.term] + first.zone * pair.width
        best = -np.inf
        for slot in range(reach):
            second = seconds[slot]
            value = side * tables.numbers[row + second.zone] + second.belief
            best = value if value > best else best
        belief = first.belief - scratch.messages[pair.first_messages + first.zone]
        message = (best - belief) / 2
        for slot in range(reach):
            second = seconds[slot]
            value = side * tables.numbers[row + second.zone] - message
            second.running = value if value > second.running else second.running
        scratch.messages[pair.first_messages + first.zone] = message
        first.belief = belief + message
        first.bonus += message
    for second in seconds:
        scratch.messages[pair.second_messages + second.zone] = second.running
        second.belief += second.running
        second.bonus += second.running
