"""Finds good plans early, so that the cutoff is small. Each goes through `offer`."""

from enum import IntEnum

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.acceptance import offer, trial_cost, trial_score
from recourse_engine.solve.search.accept.thresholds import UNBOUNDED, least_score, prediction
from recourse_engine.solve.search.lookups import live_zones, position_of
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.search.tree_sums import sum_trees_by_position
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import PLAIN


class Swap(IntEnum):
    none = 0
    climbs = 1  # comes nearer to approval
    finishes = 2  # wins it


@kernel
def improve(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    climbs: int,
) -> None:
    """Swaps one option of TRIAL at a time: for the cheapest that is approved, while there is one.

    Until there is, it may climb: take the swap that gains most for its cost.
    """
    _sum_pairs_by_zone(tables, scratch)
    second_tries = (2 + climbs) * links.head[0].is_average
    while True:
        score = trial_score(tables, scratch)
        if len(trees.trees):
            score += sum_trees_by_position(scratch, trees)
        kind, lever, option = _best_swap(goal, scratch, trees, score, climbs > 0)
        if kind == Swap.none:
            return
        left = scratch.options[scratch.picks[TRIAL, lever]].zone
        scratch.picks[TRIAL, lever] = option
        if scratch.options[option].zone != left:
            _follow_swap(tables, scratch, lever, left, scratch.options[option].zone)
        if kind == Swap.climbs:
            climbs -= 1
        elif offer(tables, goal, links, batch, scratch, trees):
            climbs = 0
        elif second_tries:
            second_tries -= 1
            aim_for_average(goal, links, scratch)
        else:
            return


@kernel
def aim_for_average(goal: Goal, links: Links, scratch: Scratch) -> None:
    """As if all members' predictions rose alike from the plan that was judged last."""
    state, side = scratch.state[0], goal.side
    member = links.models[scratch.nodes[state.depth].model]
    aim = side * (prediction(links, member, member.lowest) - links.models[0].lowest) + state.edge
    most = side * prediction(links, member, side * UNBOUNDED)
    edge = state.low if side > 0 else -state.high
    state.lift = max(least_score(links, member, min(aim, most), side) - edge, 0.0)


@kernel
def _sum_pairs_by_zone(tables: Tables, scratch: Scratch) -> None:
    """Sets each zone's `running` to the sum of its pairs with the partners' options in TRIAL."""
    for at in range(len(scratch.levers)):
        if scratch.levers[at].partners > 0:
            for zone in live_zones(scratch, at):
                zone.running = 0.0
    for index in range(scratch.state[0].open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        first = scratch.options[scratch.picks[TRIAL, pair.first]].zone
        second = scratch.options[scratch.picks[TRIAL, pair.second]].zone
        start, width = scratch.term_starts[pair.term], pair.width
        for zone in live_zones(scratch, pair.first):
            zone.running += tables.numbers[start + zone.zone * width + second]
        for zone in live_zones(scratch, pair.second):
            zone.running += tables.numbers[start + first * width + zone.zone]


@kernel
def _follow_swap(tables: Tables, scratch: Scratch, lever: int, old: int, new: int) -> None:
    """Mends those sums after one lever went from the zone `old` to the zone `new`."""
    for index in range(scratch.state[0].open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        start, width = scratch.term_starts[pair.term], pair.width
        if pair.first == lever:
            for zone in live_zones(scratch, pair.second):
                line = start + zone.zone
                zone.running += (
                    tables.numbers[line + new * width] - tables.numbers[line + old * width]
                )
        elif pair.second == lever:
            for zone in live_zones(scratch, pair.first):
                line = start + zone.zone * width
                zone.running += tables.numbers[line + new] - tables.numbers[line + old]


@inlined
def _whole_gain(scratch: Scratch, trees: Trees, at: int, index: int) -> float:
    option, lever, variable = scratch.options[index], scratch.levers[at], trees.variables[at]
    joint = scratch.zones[lever.first_zone + option.slot].running if lever.partners > 0 else 0.0
    if len(trees.trees):
        joint += trees.sums[position_of(trees, variable, option.zone)] * trees.head[0].unit
    return option.gain + joint


@kernel
def _best_swap(
    goal: Goal, scratch: Scratch, trees: Trees, score: float, may_climb: bool
) -> tuple[Swap, int, int]:
    """Returns what the swap does, its lever, and that lever's new option."""
    state = scratch.state[0]
    cost, moves = trial_cost(scratch)
    least, best_rate, low, high = state.cutoff, 0.0, state.low + state.lift, state.high - state.lift
    side = 1.0 if score < low else -1.0
    finish = climb = (Swap.none, 0, 0)
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        held = scratch.options[scratch.picks[TRIAL, at]]
        if lever.kind != PLAIN or (moves == goal.max_changes and not held.moves):
            continue
        other_score = score - _whole_gain(scratch, trees, at, signed(scratch.picks[TRIAL, at]))
        other_cost = cost - held.cost
        for index in range(span.start, span.stop):
            option = scratch.options[index]
            if other_cost + option.cost >= least:
                break
            new_score = other_score + _whole_gain(scratch, trees, at, signed(index))
            if (low <= new_score) & (new_score <= high):
                least, finish = other_cost + option.cost, (Swap.finishes, at, signed(index))
                break
            if may_climb:
                gain, extra = side * (new_score - score), max(option.cost - held.cost, 1e-9)
                if gain > best_rate * extra + goal.rounding:
                    best_rate, climb = gain / extra, (Swap.climbs, at, signed(index))
    return climb if finish[0] == Swap.none else finish
