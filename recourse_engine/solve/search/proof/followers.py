"""Carries a node's drivers through the formulas, and their followers' gains back to them.

A follower's options are the consecutive cells that it can still reach. It costs nothing, so on its
own the relaxation would give it its best cell for free. It therefore has an owner, one of its open
drivers. Each block of the owner is credited with the follower's best cell among those that this
block can reach, while the other drivers range over all that is left to them.
"""

import numpy as np

from recourse_engine.model.feature import MISSING_CELL
from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import POINTS, Links
from recourse_engine.solve.search.accept.drivers import cell_ends, cell_of, count_up_to, refine
from recourse_engine.solve.search.accept.further_plans import is_banned
from recourse_engine.solve.search.accept.intervals import run_within, set_range
from recourse_engine.solve.search.accept.thresholds import easiest_edge
from recourse_engine.solve.search.lookups import NO_OWNER, best_reached
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.variables import DRIVER


@kernel
def follow_links(tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch) -> bool:
    """Drops the blocks and cells that the formulas rule out. Returns whether any plan is left."""
    state, head, levers = scratch.state[0], links.head[0], batch.starts.shape[1]
    head.open_drivers = 0
    for at in range(levers):
        if scratch.levers[at].kind == DRIVER:
            if not refine(tables, links, batch, scratch, at):
                state.stopped = True
                return False
            take_all_blocks(links, scratch, at)
    for at in range(levers, len(scratch.levers)):
        span = scratch.spans[state.depth, at]
        _hold_to(links, scratch, at, signed(span.start), signed(span.stop))
    for at in range(levers, len(scratch.levers) if len(links.sums) else 0):
        if links.variables[at].is_tolled:
            _trim_ends(links, scratch, at)
    if not (run_within(links, head.moving) and _checks_may_hold(links)):
        return False
    if head.threshold >= 0:
        edge = goal.side * easiest_edge(goal, links)
        state.low, state.high = (edge, np.inf) if goal.side > 0 else (-np.inf, edge)
        state.edge = goal.side * edge
    is_owned = not head.is_average  # a penalty is in units of the score that is bounded
    head.threshold_owner = (
        widest_open(links, head.threshold_drivers, levers) if is_owned else NO_OWNER
    )
    for at in range(levers, len(scratch.levers)):
        link = links.variables[at]
        link.owner = NO_OWNER if link.is_tolled else widest_open(links, link.drivers, levers)
        first, last = reached_cells(links, scratch, at)
        if not _narrow(scratch, at, first, last):
            return False
    for at in range(levers):
        is_open = links.variables[at].drivers & head.open_drivers
        if is_open and not _try_each_block(tables, goal, links, batch, scratch, at):
            return False
    return True


@kernel
def _hold_to(links: Links, scratch: Scratch, at: int, start: int, stop: int) -> None:
    links.variables[at].low = cell_ends(links, at, signed(scratch.options[start].cell))[0]
    links.variables[at].high = cell_ends(links, at, signed(scratch.options[stop - 1].cell))[1]


@kernel
def _trim_ends(links: Links, scratch: Scratch, at: int) -> None:
    """Drops a follower's outer cells while a constraint rules them out. One is always left."""
    span = scratch.spans[scratch.state[0].depth, at]
    for is_low in (True, False):
        while span.stop > span.start + 1:
            end = signed(span.start) if is_low else signed(span.stop) - 1
            _hold_to(links, scratch, at, end, end + 1)
            if run_within(links, links.head[0].moving) and _checks_may_hold(links):
                break
            span.start, span.stop = span.start + is_low, span.stop - (not is_low)
    _hold_to(links, scratch, at, signed(span.start), signed(span.stop))


@kernel
def take_all_blocks(links: Links, scratch: Scratch, at: int) -> None:
    link, span = links.variables[at], scratch.spans[scratch.state[0].depth, at]
    first = links.blocks[scratch.options[span.start].slot]
    low, high = first.low, first.high
    for index in range(span.start + 1, span.stop):
        block = links.blocks[scratch.options[index].slot]
        low, high = min(low, block.low), max(high, block.high)
    set_range(links.registers[link.register], low, high)
    if span.stop > span.start + 1 or first.near != first.far:
        links.head[0].open_drivers |= link.drivers
        costs = scratch.options[span.stop - 1].cost - scratch.options[span.start].cost
        link.width = costs + 1e-9 * (span.stop - span.start)


@kernel
def _checks_may_hold(links: Links) -> bool:
    possible = True
    for check in links.checks:
        possible &= links.registers[check.register].high > 0
    threshold, beyond = links.head[0].threshold, np.inf if links.models[0].response == POINTS else 1
    return possible and (threshold < 0 or links.registers[threshold].low < beyond)


@kernel
def widest_open(links: Links, drivers: np.uint64, levers: int) -> int:
    chosen, widest = NO_OWNER, -1.0
    for at in range(levers):
        link = links.variables[at]
        if link.drivers & drivers & links.head[0].open_drivers and link.width > widest:
            chosen, widest = at, link.width
    return chosen


@kernel
def reached_cells(links: Links, scratch: Scratch, at: int) -> tuple[int, int]:
    """The first and last live cell that a follower's register reaches. There may be none."""
    link, span = links.variables[at], scratch.spans[scratch.state[0].depth, at]
    register = links.registers[link.register]
    first, last = (
        signed(scratch.options[span.start].cell),
        signed(scratch.options[span.stop - 1].cell),
    )
    if register.low > register.high:
        return first, signed(MISSING_CELL)
    # Cell n + 1 starts at cut n - 1, counted from 0. Only the cuts near the live cells are
    # searched.
    skipped = max(first - 2, 0)
    start, stop = link.cuts.start + skipped, min(link.cuts.start + last, signed(link.cuts.stop))
    low = 1 + skipped + count_up_to(links.numbers, start, stop, register.low)
    high = low
    if register.high > register.low:
        high += count_up_to(links.numbers, start + low - 1 - skipped, stop, register.high)
    may_be_missing = register.null and first == MISSING_CELL
    return first if may_be_missing else max(low, first), min(high, last)


@kernel
def _narrow(scratch: Scratch, at: int, first: int, last: int) -> bool:
    span = scratch.spans[scratch.state[0].depth, at]
    if first <= last:
        span.start += first - signed(scratch.options[span.start].cell)
        span.stop = span.start + last - first + 1
    return first <= last


@kernel
def _try_each_block(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, at: int
) -> bool:
    link, span, head = links.variables[at], scratch.spans[scratch.state[0].depth, at], links.head[0]
    kept, levers = signed(span.start), batch.starts.shape[1]
    scratch.state[0].work += (
        3 * (span.stop - span.start) * (link.instructions.stop - link.instructions.start + 4)
    )
    edge = goal.side * (scratch.state[0].low if goal.side > 0 else scratch.state[0].high)
    for index in range(span.start, span.stop):
        option = scratch.options[index]
        block = links.blocks[option.slot]
        set_range(links.registers[link.register], block.low, block.high)
        alive = run_within(links, link.instructions) and _checks_may_hold(links)
        if goal.bans_bins and option.moves:
            alive &= not _is_banned_whole(tables, links, batch, scratch, at, block)
        for follower in range(levers, len(scratch.levers)):
            if alive and links.variables[follower].owner == at:
                first, last = reached_cells(links, scratch, follower)
                reached = links.reached[follower, kept - span.start]
                reached[0], reached[1], alive = first, last, alive and first <= last
        block.penalty = easiest_edge(goal, links) - edge if head.threshold_owner == at else 0.0
        scratch.options[kept] = option
        kept += alive
    span.stop = kept
    if kept == span.start:
        return False
    take_all_blocks(links, scratch, at)
    return run_within(links, link.instructions)


@kernel
def _is_banned_whole(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int, block: np.record
) -> bool:
    first, last = cell_of(links, at, block.low), cell_of(links, at, block.high)
    start = tables.levers[at].first_cell
    in_one_bin = tables.cells[start + first].main_bin == tables.cells[start + last].main_bin
    return in_one_bin and is_banned(tables, batch, scratch, at, first)


@kernel
def charge_followers(links: Links, scratch: Scratch, levers: int) -> None:
    """Gives each cell of an owned follower the least that its owner loses to reach it, as its toll.

    An owner's followers share that loss. It steers the trees' messages, and adds nothing to the
    bound of a plan, whose owner's own loss it stands in for.
    """
    state = scratch.state[0]
    spans, node = scratch.spans[state.depth], scratch.nodes[state.depth]
    for at in range(levers, len(scratch.levers)):
        owner, options, shares = (
            links.variables[at].owner,
            scratch.options[spans[at].start : spans[at].stop],
            0,
        )
        for option in options[: 0 if links.variables[at].is_tolled else len(options)]:
            option.toll = 0.0 if owner == NO_OWNER else -np.inf
        if owner == NO_OWNER:
            continue
        for link in links.variables[levers:]:
            shares += link.owner == owner
        blocks, best = scratch.options[spans[owner].start : spans[owner].stop], -np.inf
        per_move = node.move_price * (state.capped and scratch.levers[owner].undecided)
        for block in blocks:
            best = max(best, block.toll - node.price * block.cost - per_move * block.moves)
        for place in range(len(blocks)):
            block = blocks[place]
            loss = (block.toll - node.price * block.cost - per_move * block.moves - best) / shares
            for cell in range(links.reached[at, place, 0], links.reached[at, place, 1] + 1):
                option = options[cell - options[0].cell]
                option.toll = max(option.toll, loss)


@kernel
def credit_drivers(links: Links, scratch: Scratch, levers: int) -> None:
    """Afterwards a follower counts by its first option alone, and its owner has the rest."""
    spans = scratch.spans[scratch.state[0].depth]
    owner = links.head[0].threshold_owner
    if owner != NO_OWNER:
        for option in scratch.options[spans[owner].start : spans[owner].stop]:
            option.gain_bound -= links.blocks[option.slot].penalty
    for at in range(levers, len(scratch.levers)):
        owner = links.variables[at].owner
        if owner == NO_OWNER:
            continue
        for option in scratch.options[spans[at].start : spans[at].stop]:
            option.toll = 0.0
        base = scratch.options[spans[at].start].gain_bound
        for place in range(spans[owner].stop - spans[owner].start):
            credit = best_reached(links, scratch, at, place) - base
            scratch.options[spans[owner].start + place].gain_bound += credit
