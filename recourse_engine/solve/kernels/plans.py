"""Finds good plans early, so that the budget is small. Nothing here is needed for a proof."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.kernels.jit import inlined, kernel, signed
from recourse_engine.solve.kernels.node import live_zones, pair_score
from recourse_engine.solve.kernels.workspace import TRIAL, Workspace
from recourse_engine.solve.tables import Goal, Tables

TIE = 1e-8
"""A plan must be cheaper than the best by this share to count as better."""


@kernel
def trial_score(tables: Tables, work: Workspace) -> float:
    """The score of the options in TRIAL, to within rounding."""
    state, picks = work.state[0], work.picks[TRIAL]
    score = work.nodes[state.depth].constant
    for pick in picks:
        score += work.options[pick].gain
    for index in range(state.open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        first, second = work.options[picks[pair.first]], work.options[picks[pair.second]]
        score += pair_score(tables, work, pair, first.zone, second.zone)
    return score


@kernel
def model_score(tables: Tables, goal: Goal, work: Workspace) -> float:
    """The score of the options in TRIAL, added in the model's own order, to the last bit."""
    for at in range(len(work.levers)):
        option, column = work.options[work.picks[TRIAL, at]], tables.levers[at].column
        work.places[column] = option.cell
        work.places[len(tables.first_cells) + column] = option.zone
    score = goal.intercept
    for at in range(len(tables.terms)):
        term, place = tables.terms[at], work.term_starts[at]
        for axis in range(term.first_lever_axis, term.last_axis):
            place += work.places[tables.axes[axis].place] * tables.axes[axis].stride
        score += tables.numbers[place]
    return score


@kernel
def offer(tables: Tables, goal: Goal, batch: Batch, work: Workspace) -> bool:
    """Keeps the options in TRIAL as the best plan, if they are approved, allowed and cheaper."""
    state = work.state[0]
    cost, moves = _trial_cost(work)
    if cost >= state.budget or moves > goal.max_changes or _repeats_features(goal, batch, work):
        return False
    if not goal.low <= model_score(tables, goal, work) <= goal.high:
        return False
    state.best_cost, state.budget = cost, cost * (1 - TIE)
    for at in range(len(work.levers)):
        work.levers[at].best_cell = work.options[work.picks[TRIAL, at]].cell
    return True


@inlined
def _trial_cost(work: Workspace) -> tuple[float, int]:
    cost, moves = 0.0, 0
    for pick in work.picks[TRIAL]:
        cost += work.options[pick].cost
        moves += work.options[pick].moves
    return cost, moves


@inlined
def _repeats_features(goal: Goal, batch: Batch, work: Workspace) -> bool:
    """Whether TRIAL changes every feature that some earlier plan changes."""
    for plan in range(0 if goal.bans_bins else batch.earlier.shape[1]):
        repeats = True
        for at in range(len(work.levers)):
            used = batch.earlier[work.state[0].person, plan, at] != work.levers[at].own_cell
            repeats &= work.options[work.picks[TRIAL, at]].moves or not used
        if repeats:
            return True
    return False


@kernel
def improve(tables: Tables, goal: Goal, batch: Batch, work: Workspace, climbs: int) -> None:
    """Swaps one option of TRIAL at a time: for the cheapest that is approved, while there is one.

    Until there is, it may climb: take the swap that gains most for its cost.
    """
    _sum_pairs_by_zone(tables, work)
    while True:
        lever, option, approved = _best_swap(goal, work, trial_score(tables, work), climbs > 0)
        if lever < 0:
            return
        left = work.options[work.picks[TRIAL, lever]].zone
        work.picks[TRIAL, lever] = option
        if work.options[option].zone != left:
            _follow_swap(tables, work, lever, left, work.options[option].zone)
        if not approved:
            climbs -= 1
        elif offer(tables, goal, batch, work):
            climbs = 0
        else:
            return


@inlined
def _sum_pairs_by_zone(tables: Tables, work: Workspace) -> None:
    """Sets each zone's scratch to the sum of its pairs with the partners' options in TRIAL."""
    for at in range(len(work.levers)):
        if work.levers[at].partners > 0:
            for zone in live_zones(work, at):
                zone.scratch = 0.0
    for index in range(work.state[0].open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        first = work.options[work.picks[TRIAL, pair.first]].zone
        second = work.options[work.picks[TRIAL, pair.second]].zone
        start, width = work.term_starts[pair.term], pair.width
        for zone in live_zones(work, pair.first):
            zone.scratch += tables.numbers[start + zone.zone * width + second]
        for zone in live_zones(work, pair.second):
            zone.scratch += tables.numbers[start + first * width + zone.zone]


@inlined
def _follow_swap(tables: Tables, work: Workspace, lever: int, old: int, new: int) -> None:
    """Mends those sums after one lever went from the zone `old` to the zone `new`."""
    for index in range(work.state[0].open_pairs):
        pair = tables.pairs[work.open_pairs[index]]
        start, width = work.term_starts[pair.term], pair.width
        if pair.first == lever:
            for zone in live_zones(work, pair.second):
                line = start + zone.zone
                zone.scratch += (
                    tables.numbers[line + new * width] - tables.numbers[line + old * width]
                )
        elif pair.second == lever:
            for zone in live_zones(work, pair.first):
                line = start + zone.zone * width
                zone.scratch += tables.numbers[line + new] - tables.numbers[line + old]


@inlined
def _whole_gain(work: Workspace, lever: np.record, option: np.record) -> float:
    pairs = work.zones[lever.first_zone + option.slot].scratch if lever.partners > 0 else 0.0
    return option.gain + pairs


@inlined
def _best_swap(goal: Goal, work: Workspace, score: float, may_climb: bool) -> tuple[int, int, bool]:
    """Returns a lever (or -1), its new option, and whether the swap wins approval."""
    state = work.state[0]
    cost, moves = _trial_cost(work)
    side = 1.0 if score < goal.low else -1.0
    least, best_rate, low, high = state.budget, 0.0, goal.low, goal.high
    finish, climb = (-1, 0, True), (-1, 0, False)
    for at in range(len(work.levers)):
        lever, span = work.levers[at], work.spans[state.depth, at]
        held = work.options[work.picks[TRIAL, at]]
        if moves == goal.max_changes and not held.moves:
            continue
        other_score, other_cost = score - _whole_gain(work, lever, held), cost - held.cost
        for index in range(span.start, span.stop):
            option = work.options[index]
            if other_cost + option.cost >= least:
                break
            new_score = other_score + _whole_gain(work, lever, option)
            if (low <= new_score) & (new_score <= high):
                least, finish = other_cost + option.cost, (at, signed(index), True)
                break
            if may_climb:
                gain, extra = side * (new_score - score), max(option.cost - held.cost, 1e-9)
                if gain > best_rate * extra + goal.rounding:
                    best_rate, climb = gain / extra, (at, signed(index), False)
    return finish if finish[0] >= 0 else climb
