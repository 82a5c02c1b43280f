"""Bounds each pair term by two messages, so that every option gets a hope of its own.

For a pair with scores T, the messages d and e keep d(a) + e(b) >= T(a, b) for all zones a and b
that a plan in this node could use together. So a plan's score is at most the sum of its options'
gains and messages, whatever the messages are. The beliefs only steer them to where they are tight.
"""

import numpy as np

from recourse_engine.solve.kernels.jit import inlined, kernel
from recourse_engine.solve.kernels.node import live_zones, pair_score
from recourse_engine.solve.kernels.workspace import Workspace
from recourse_engine.solve.tables import Tables


@kernel
def reset_messages(tables: Tables, work: Workspace) -> None:
    """Starts from each zone's score beside the partner's cheapest. These bound nothing yet."""
    side = work.state[0].side
    for index in range(work.state[0].open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        firsts, seconds = live_zones(work, pair.first), live_zones(work, pair.second)
        shared = pair_score(tables, work, pair, firsts[0].zone, seconds[0].zone) / 2
        for zone in firsts:
            score = pair_score(tables, work, pair, zone.zone, seconds[0].zone)
            work.messages[pair.first_messages + zone.zone] = side * (score - shared)
        for zone in seconds:
            score = pair_score(tables, work, pair, firsts[0].zone, zone.zone)
            work.messages[pair.second_messages + zone.zone] = side * (score - shared)


@kernel
def pass_messages(tables: Tables, work: Workspace) -> None:
    """One sweep over the pairs. It makes every message valid, then sets the options' hopes."""
    state = work.state[0]
    for index in range(state.open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        for zone in live_zones(work, pair.first):
            zone.belief += work.messages[pair.first_messages + zone.zone]
        for zone in live_zones(work, pair.second):
            zone.belief += work.messages[pair.second_messages + zone.zone]
    for index in range(state.open_pairs):
        _update_pair(tables, work, tables.pairs[work.open_pairs[index]])
    side = state.side
    for at in range(len(work.levers)):
        lever, span = work.levers[at], work.spans[state.depth, at]
        first, has_partners = lever.first_zone, lever.partners > 0
        for index in range(span.start, span.stop):
            option = work.options[index]
            bonus = work.zones[first + option.slot].bonus if has_partners else 0.0
            option.hope = side * option.gain + bonus


@inlined
def _update_pair(tables: Tables, work: Workspace, pair: np.record) -> None:
    """d levels the two beliefs as in MPLP; e is then the least that keeps the bound."""
    state = work.state[0]
    firsts, seconds = live_zones(work, pair.first), live_zones(work, pair.second)
    for second in seconds:
        second.belief -= work.messages[pair.second_messages + second.zone]
        second.scratch = -np.inf
    # Two zones that together break the budget or the cap need no bound. Zones come cheapest
    # first, so the partners that a zone can afford are a prefix, which only shrinks.
    room, reach, side = state.budget - state.least_cost, len(seconds), state.side
    undecided = work.levers[pair.first].undecided and work.levers[pair.second].undecided
    exclusive = undecided and state.free_moves < 2
    for first in firsts:
        while reach > 1 and seconds[reach - 1].extra_cost + first.extra_cost >= room:
            reach -= 1
        row = work.term_starts[pair.term] + first.zone * pair.width
        best = -np.inf
        for slot in range(reach):
            second = seconds[slot]
            value = side * tables.numbers[row + second.zone] + second.belief
            best = value if value > best else best
        belief = first.belief - work.messages[pair.first_messages + first.zone]
        message = (best - belief) / 2
        for slot in range(reach):
            second = seconds[slot]
            value = side * tables.numbers[row + second.zone] - message
            second.scratch = value if value > second.scratch else second.scratch
        work.messages[pair.first_messages + first.zone] = message
        first.belief = belief + message
        first.bonus += message
        if exclusive:
            reach = 1
    for second in seconds:
        work.messages[pair.second_messages + second.zone] = second.scratch
        second.belief += second.scratch
        second.bonus += second.scratch
