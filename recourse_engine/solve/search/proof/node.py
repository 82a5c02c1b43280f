"""Steps that simplify a node without any bound on the score."""

import numpy as np

from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.search.lookups import live_zones
from recourse_engine.solve.search.scratch import MOST_UNITS, Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.variables import FOLLOWER


@kernel
def drop_unaffordable(goal: Goal, scratch: Scratch) -> bool:
    """Drops the options that break the cutoff or the cap. Returns whether any plan is left."""
    state = scratch.state[0]
    spans = scratch.spans[state.depth]
    least, forced = 0.0, 0
    for span in spans:
        if span.start == span.stop:
            return False
        least += scratch.options[span.start].cost
        forced += scratch.options[span.start].moves
    if least >= state.cutoff or forced > goal.max_changes:
        return False
    state.least_cost = least
    undecided, cheapest_move = 0, np.inf
    for at in range(len(spans)):
        span, first = spans[at], scratch.options[spans[at].start]
        if scratch.levers[at].kind == FOLLOWER:
            break
        if forced == goal.max_changes and not first.moves:
            span.stop = span.start + 1
        while scratch.options[span.stop - 1].cost - first.cost >= state.cutoff - least:
            span.stop -= 1
        scratch.levers[at].undecided = not first.moves and span.stop > span.start + 1
        if scratch.levers[at].undecided:
            undecided += 1
            cheapest_move = min(cheapest_move, scratch.options[span.start + 1].cost)
    # The cutoff caps the moves too, which matters most when every move costs the same.
    affordable = (state.cutoff - least) / cheapest_move if undecided else np.inf
    state.free_moves = int(min(float(goal.max_changes - forced), affordable + 1e-12))
    state.capped = undecided > state.free_moves
    return True


@kernel
def fold_settled_levers(tables: Tables, scratch: Scratch) -> None:
    """Adds the pairs of each lever with one zone left to its partners, and lists the others."""
    state = scratch.state[0]
    spans = scratch.spans[state.depth]
    for at in range(len(spans)):
        scratch.levers[at].partners = 0
        scratch.levers[at].zone_count = 1 if _has_one_zone(scratch, spans[at]) else 2
    state.open_pairs, model = 0, scratch.nodes[state.depth].model
    for index in range(len(tables.pairs)):
        pair = tables.pairs[index]
        first, second = spans[pair.first], spans[pair.second]
        if first.folded or second.folded or pair.model != model:
            continue
        start = scratch.term_starts[pair.term]
        if scratch.levers[pair.first].zone_count == 1:
            _add_line(
                tables, scratch, second, start + scratch.options[first.start].zone * pair.width, 1
            )
        elif scratch.levers[pair.second].zone_count == 1:
            _add_line(
                tables, scratch, first, start + scratch.options[second.start].zone, pair.width
            )
        else:
            scratch.open_pairs[state.open_pairs] = index
            state.open_pairs += 1
            scratch.levers[pair.first].partners += 1
            scratch.levers[pair.second].partners += 1
    for at in range(len(spans)):
        spans[at].folded = scratch.levers[at].partners == 0


@kernel
def _has_one_zone(scratch: Scratch, span: np.record) -> bool:
    index, zone = span.stop - 1, scratch.options[span.start].zone
    while index > span.start and scratch.options[index].zone == zone:
        index -= 1
    return index == span.start


@kernel
def _add_line(tables: Tables, scratch: Scratch, span: np.record, start: int, stride: int) -> None:
    for index in range(span.start, span.stop):
        option = scratch.options[index]
        option.gain += tables.numbers[start + option.zone * np.uint32(stride)]


@kernel
def list_zones(tables: Tables, scratch: Scratch) -> None:
    """Lists the live zones of each lever that has partners, cheapest first, with their beliefs."""
    state = scratch.state[0]
    node = scratch.nodes[state.depth]
    side, price = state.side, node.price
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        if lever.partners == 0:
            continue
        move_price = node.move_price if lever.undecided and state.capped else 0.0
        first, least, count = lever.first_zone, scratch.options[span.start].cost, np.uint32(0)
        for index in range(span.start, span.stop):
            option = scratch.options[index]
            extra_cost = option.cost - least
            belief = side * option.gain - price * extra_cost - move_price * option.moves
            slot = scratch.slots[first + option.zone]
            zone = scratch.zones[first + slot]
            # `slots` is never cleared: an entry counts only if the list points back at it.
            if slot < count and zone.zone == option.zone:
                zone.running = max(zone.running, belief)
            else:
                slot = scratch.slots[first + option.zone] = np.uint16(count)
                zone = scratch.zones[first + count]
                zone.zone, zone.extra_cost, zone.running = option.zone, extra_cost, belief
                count = np.uint32(count + 1)
            option.slot = slot
        lever.zone_count = count
        _count_in_units(tables, scratch, at)


@kernel
def _count_in_units(tables: Tables, scratch: Scratch, at: int) -> None:
    zones, lever = live_zones(scratch, at), scratch.levers[at]
    best, low, high, per_unit = -np.inf, zones[0].zone, zones[0].zone, 1 / tables.unit
    for zone in zones:
        best, low, high = max(best, zone.running), min(low, zone.zone), max(high, zone.zone)
    lever.low_zone, lever.high_zone = low, high
    for zone in zones:
        zone.belief = signed(max(-MOST_UNITS, (zone.running - best) * per_unit))
        zone.bonus = zone.synergy = zone.second_synergy = 0


@kernel
def constant_terms(tables: Tables, scratch: Scratch, model: int) -> float:
    constant = 0.0
    for at in range(len(tables.terms)):
        term = tables.terms[at]
        if term.first_lever_axis == term.last_axis and term.model == model:
            constant += tables.numbers[scratch.term_starts[at]]
    return constant


@kernel
def add_folded_terms(tables: Tables, scratch: Scratch, at: int) -> None:
    depth = scratch.state[0].depth
    lever, span = tables.levers[at], scratch.spans[depth, at]
    for fold in range(lever.first_fold, lever.last_fold):
        term, start = tables.terms[tables.folds[fold]], scratch.term_starts[tables.folds[fold]]
        if term.model == scratch.nodes[depth].model:
            by_cell = term.by_cell
            for index in range(span.start, span.stop):
                option = scratch.options[index]
                option.gain += tables.numbers[start + (option.witness if by_cell else option.zone)]
