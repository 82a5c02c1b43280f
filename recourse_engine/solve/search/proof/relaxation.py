"""Bounds the knapsack by its Lagrangian, and drops the options that the bound rules out.

For any price p >= 0, a plan that costs less than the cutoff has

    sum of gain_bound <= sum of (gain_bound - p * cost) + p * cutoff.

The right side is greatest when each lever takes its best `gain_bound - p * cost`, and only the
levers that gain most by it move. If that falls short of the need, the node holds no better plan.

Along a slope, gain and cost rise in proportion. So the best step of a block is its nearest or its
farthest, whichever the price favours.
"""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.search.lookups import net_cost
from recourse_engine.solve.search.scratch import CHEAP, DEAR, RANKING, RELAXED, Scratch
from recourse_engine.solve.tables import Goal
from recourse_engine.solve.variables import FOLLOWER, PLAIN

PRICE_STEPS = 5
MOST_PRICE = 1e3
"""Price times cutoff stays under this many score spans, which keeps rounding within bounds."""


@kernel
def find_price(goal: Goal, scratch: Scratch) -> bool:
    """Seeks the price with the tightest bound. Returns whether the node survives it.

    Leaves the relaxation's choices on either side of the cutoff in CHEAP and DEAR.
    """
    state = scratch.state[0]
    node = scratch.nodes[state.depth]
    (cheap_bound, cheap_cost), cutoff = _pick_cheapest(scratch), state.cutoff + state.rebate
    if cheap_cost >= cutoff and not state.asks_nothing:
        return False
    dear_bound, dear_cost = np.inf, np.inf
    price = node.price if state.cutoff < np.inf else 0.0
    for _ in range(PRICE_STEPS):
        bound, cost = _relax(scratch, price)
        node.price = price
        state.slack = bound - state.need + (price * (cutoff - cost) if price > 0 else 0.0)
        state.slack += 1e-14 * abs(bound)  # a slope can make it far larger than any score
        if state.slack < 0:
            return False
        if price > 0:
            node.lower_bound = max(
                node.lower_bound, cost - state.rebate + (state.need - bound) / price
            )
        if cost == dear_cost or (cost == cheap_cost and dear_cost < np.inf):
            break
        if cost < cutoff:
            cheap_bound, cheap_cost = bound, cost
            _copy_picks(scratch, RELAXED, CHEAP)
            if price == 0:
                _copy_picks(scratch, RELAXED, DEAR)
                break
        else:
            dear_bound, dear_cost = bound, cost
            _copy_picks(scratch, RELAXED, DEAR)
        # The bound is convex in the price. Try where the lines of the two choices cross.
        crossing = (
            (dear_bound - cheap_bound) / (dear_cost - cheap_cost)
            if cheap_cost < dear_cost < np.inf
            else 0.0
        )
        price = max(0.0, min(crossing, MOST_PRICE * goal.score_span / state.cutoff))
    return True


@inlined
def _end_of_choices(lever: np.record, span: np.record) -> int:
    """See `credit_drivers`."""
    return (
        signed(span.start) + 1
        if lever.kind == FOLLOWER and not lever.is_tolled
        else signed(span.stop)
    )


@kernel
def _pick_cheapest(scratch: Scratch) -> tuple[float, float]:
    gain_bound = cost = 0.0
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[scratch.state[0].depth, at]
        pick = signed(span.start)
        for index in range(pick + 1, pick if lever.kind == PLAIN else _end_of_choices(lever, span)):
            pick = (
                index
                if net_cost(scratch.options[index]) < net_cost(scratch.options[pick])
                else pick
            )
        scratch.picks[CHEAP, at] = scratch.picks[DEAR, at] = pick
        gain_bound, cost = (
            gain_bound + scratch.options[pick].gain_bound,
            cost + net_cost(scratch.options[pick]),
        )
    return gain_bound, cost


@kernel
def _copy_picks(scratch: Scratch, source: int, target: int) -> None:
    for at in range(len(scratch.levers)):
        scratch.picks[target, at] = scratch.picks[source, at]


@kernel
def _relax(scratch: Scratch, price: float) -> tuple[float, float]:
    """Picks the best options at this price into RELAXED, and returns their gain bound and cost."""
    state = scratch.state[0]
    capped = state.capped
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        competes, stretches = capped and lever.undecided, lever.stretches
        best, pick = -np.inf, span.start
        for index in range(span.start + competes, _end_of_choices(lever, span)):
            value = scratch.options[index].gain_bound - price * net_cost(scratch.options[index])
            if stretches:
                value += _stretch_value(scratch, scratch.options[index], price)
            if value > best:
                best, pick = value, np.uint32(index)
        scratch.picks[RELAXED, at] = pick
        lever.best, lever.move_price, lever.wins_move = best, 0.0, False
        lever.advantage = best - scratch.options[span.start].gain_bound if competes else -np.inf
    if capped:
        _apply_cap(scratch)
    gain_bound, cost = 0.0, 0.0
    for at in range(len(scratch.levers)):
        option = scratch.options[scratch.picks[RELAXED, at]]
        gain_bound, cost = gain_bound + option.gain_bound, cost + net_cost(option)
        if scratch.levers[at].stretches and _stretch_value(scratch, option, price) > 0:
            stretch = scratch.stretches[option.slot]
            gain_bound, cost = gain_bound + stretch.gain, cost + stretch.cost
    return gain_bound, cost


@kernel
def _stretch_value(scratch: Scratch, option: np.record, price: float) -> float:
    stretch = scratch.stretches[option.slot]
    return max(stretch.gain - price * stretch.cost, 0.0)


@kernel
def _apply_cap(scratch: Scratch) -> None:
    """Lets only the undecided levers with the greatest advantage move.

    Also prices each one's move: a winner that stays frees a place for the best loser, and a
    loser that moves takes the place of the worst winner.
    """
    state = scratch.state[0]
    ranking, ranked = scratch.picks[RANKING], 0
    for at in range(len(scratch.levers)):
        advantage = scratch.levers[at].advantage
        if advantage > 0:
            place = ranked
            while place > 0 and scratch.levers[ranking[place - 1]].advantage < advantage:
                ranking[place] = ranking[place - 1]
                place -= 1
            ranking[place] = at
            ranked += 1
    free = state.free_moves
    best_loser = scratch.levers[ranking[free]].advantage if ranked > free else 0.0
    worst_winner = scratch.levers[ranking[free - 1]].advantage if ranked >= free else 0.0
    scratch.nodes[state.depth].move_price = (best_loser + worst_winner) / 2
    for place in range(min(free, ranked)):
        lever = scratch.levers[ranking[place]]
        lever.move_price, lever.best = best_loser, lever.best - best_loser
        lever.wins_move = True
    for at in range(len(scratch.levers)):
        lever, stay = scratch.levers[at], scratch.spans[state.depth, at].start
        if lever.undecided and not lever.wins_move:
            lever.move_price, lever.best = worst_winner, scratch.options[stay].gain_bound
            scratch.picks[RELAXED, at] = stay


@kernel
def drop_trailing(goal: Goal, scratch: Scratch) -> float:
    """Drops each option whose loss against its lever's best exceeds the bound's slack.

    Taking that option would lower the bound by its loss, and so below the need. Returns the
    share of the options that died.
    """
    state = scratch.state[0]
    price = scratch.nodes[state.depth].price
    before, after = 0, 0
    for at in range(len(scratch.levers)):
        lever, span = scratch.levers[at], scratch.spans[state.depth, at]
        if lever.kind == FOLLOWER:
            _trim_follower(goal, scratch, lever, span)
            continue
        # With no pair or tree left, an option that gains less than a cheaper one is never needed.
        is_alone = lever.partners == 0 and lever.kind == PLAIN and not lever.is_in_open_tree
        may_dominate = is_alone and goal.drops_equals and goal.side != 0
        least, move_price = lever.best - state.slack, lever.move_price
        kept, to_beat, stretches = span.start, -np.inf, lever.stretches
        for index in range(span.start, span.stop):
            option = scratch.options[index]
            value = option.gain_bound - price * net_cost(option) - move_price * option.moves
            if stretches:
                value += _stretch_value(scratch, option, price)
            alive = (value >= least - goal.rounding) & (option.gain_bound >= to_beat)
            if may_dominate:
                to_beat = max(to_beat, option.gain_bound - goal.rounding)
            scratch.options[kept] = option
            kept = np.uint32(kept + alive)
        before += signed(span.stop) - span.start - 1
        after += signed(kept) - span.start - 1
        span.stop = kept
    return (before - after) / max(before, 1)


@kernel
def _trim_follower(goal: Goal, scratch: Scratch, lever: np.record, span: np.record) -> None:
    """Its cells stay consecutive."""
    state = scratch.state[0]
    least, price = lever.best - state.slack - goal.rounding, scratch.nodes[state.depth].price
    first, last = signed(span.stop), signed(span.start)
    for index in range(span.start, span.stop if lever.is_tolled else span.start):
        if scratch.options[index].gain_bound - price * net_cost(scratch.options[index]) >= least:
            first, last = min(first, index), index
    if first <= last:
        span.start, span.stop = first, last + 1
