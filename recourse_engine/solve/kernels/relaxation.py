"""Bounds the knapsack by its Lagrangian, and drops the options that the bound rules out.

For any price p >= 0, a plan that costs less than the budget has

    sum of hopes <= sum of (hope - p * cost) + p * budget.

The right side is greatest when each lever takes its best `hope - p * cost`, and only the levers
that gain most by it move. If that falls short of the need, the node holds no better plan.
"""

import numpy as np

from recourse_engine.solve.kernels.jit import inlined, kernel, signed
from recourse_engine.solve.kernels.workspace import CHEAP, DEAR, RANKING, RELAXED, Workspace
from recourse_engine.solve.tables import Goal

PRICE_STEPS = 5
MOST_PRICE = 1e3
"""Price times budget stays under this many score spans, which keeps rounding within bounds."""


@kernel
def find_price(goal: Goal, work: Workspace) -> bool:
    """Seeks the price with the tightest bound. Returns whether the node survives it.

    Leaves the relaxation's choices on either side of the budget in CHEAP and DEAR.
    """
    state = work.state[0]
    node = work.nodes[state.depth]
    cheap_hope, cheap_cost = _pick_cheapest(work), state.least_cost
    dear_hope, dear_cost = np.inf, np.inf
    price = node.price if state.budget < np.inf else 0.0
    for _ in range(PRICE_STEPS):
        hope, cost = _relax(work, price)
        node.price = price
        state.slack = hope - state.need + (price * (state.budget - cost) if price > 0 else 0.0)
        if state.slack < 0:
            return False
        if price > 0:
            node.lower_bound = max(node.lower_bound, cost + (state.need - hope) / price)
        if cost == dear_cost or (cost == cheap_cost and dear_cost < np.inf):
            break
        if cost < state.budget:
            cheap_hope, cheap_cost = hope, cost
            _copy_picks(work, RELAXED, CHEAP)
            if price == 0:
                _copy_picks(work, RELAXED, DEAR)
                break
        else:
            dear_hope, dear_cost = hope, cost
            _copy_picks(work, RELAXED, DEAR)
        # The bound is convex in the price. Try where the lines of the two choices cross.
        crossing = (
            (dear_hope - cheap_hope) / (dear_cost - cheap_cost) if dear_cost < np.inf else 0.0
        )
        price = max(0.0, min(crossing, MOST_PRICE * goal.score_span / state.budget))
    return True


@inlined
def _pick_cheapest(work: Workspace) -> float:
    hope = 0.0
    for at in range(len(work.levers)):
        start = work.spans[work.state[0].depth, at].start
        work.picks[CHEAP, at] = work.picks[DEAR, at] = start
        hope += work.options[start].hope
    return hope


@inlined
def _copy_picks(work: Workspace, source: int, target: int) -> None:
    for at in range(len(work.levers)):
        work.picks[target, at] = work.picks[source, at]


@inlined
def _relax(work: Workspace, price: float) -> tuple[float, float]:
    """Picks the best options at this price into RELAXED, and returns their hope and cost."""
    state = work.state[0]
    capped = state.capped
    for at in range(len(work.levers)):
        lever, span = work.levers[at], work.spans[state.depth, at]
        competes = capped and lever.undecided
        best, pick = -np.inf, span.start
        for index in range(span.start + competes, span.stop):
            value = work.options[index].hope - price * work.options[index].cost
            if value > best:
                best, pick = value, np.uint32(index)
        work.picks[RELAXED, at] = pick
        lever.best, lever.move_price = best, 0.0
        lever.advantage = best - work.options[span.start].hope if competes else -np.inf
    if capped:
        _apply_cap(work)
    hope, cost = 0.0, 0.0
    for pick in work.picks[RELAXED]:
        hope += work.options[pick].hope
        cost += work.options[pick].cost
    return hope, cost


@inlined
def _apply_cap(work: Workspace) -> None:
    """Lets only the undecided levers with the greatest advantage move.

    Also prices each one's move: a winner that stays frees a place for the best loser, and a
    loser that moves takes the place of the worst winner.
    """
    state = work.state[0]
    ranking, ranked = work.picks[RANKING], 0
    for at in range(len(work.levers)):
        advantage = work.levers[at].advantage
        if advantage > 0:
            place = ranked
            while place > 0 and work.levers[ranking[place - 1]].advantage < advantage:
                ranking[place] = ranking[place - 1]
                place -= 1
            ranking[place] = at
            ranked += 1
    free = state.free_moves
    best_loser = work.levers[ranking[free]].advantage if ranked > free else 0.0
    worst_winner = work.levers[ranking[free - 1]].advantage if ranked >= free else 0.0
    work.nodes[state.depth].move_price = (best_loser + worst_winner) / 2
    for place in range(min(free, ranked)):
        lever = work.levers[ranking[place]]
        lever.move_price, lever.best = best_loser, lever.best - best_loser
        lever.advantage = np.inf
    for at in range(len(work.levers)):
        lever, stay = work.levers[at], work.spans[state.depth, at].start
        if lever.undecided and lever.advantage < np.inf:
            lever.move_price, lever.best = worst_winner, work.options[stay].hope
            work.picks[RELAXED, at] = stay


@kernel
def drop_hopeless(goal: Goal, work: Workspace) -> float:
    """Drops each option whose loss against its lever's best exceeds the bound's slack.

    Taking that option would lower the bound by its loss, and so below the need. Returns the
    share of the options that died.
    """
    state = work.state[0]
    price, side = work.nodes[state.depth].price, goal.side
    before, after = 0, 0
    for at in range(len(work.levers)):
        lever, span = work.levers[at], work.spans[state.depth, at]
        # With no pair left, an option that gains less than a cheaper one is never needed.
        may_dominate = lever.partners == 0 and side != 0
        least, move_price = lever.best - state.slack, lever.move_price
        kept, to_beat = span.start, -np.inf
        for index in range(span.start, span.stop):
            option = work.options[index]
            value = option.hope - price * option.cost - move_price * option.moves
            alive = (value >= least - goal.rounding) & (option.hope >= to_beat)
            if may_dominate:
                to_beat = max(to_beat, option.hope - goal.rounding)
            work.options[kept] = option
            kept = np.uint32(kept + alive)
        before += signed(span.stop) - span.start - 1
        after += signed(kept) - span.start - 1
        span.stop = kept
    return (before - after) / max(before, 1)
