"""One person's options: the root of the search, and the columns of the integer program."""

import numpy as np

from recourse_engine.model.feature import MISSING_CELL
from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import entry, inlined, kernel, signed
from recourse_engine.solve.landings import DOWN, UP
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.drivers import list_blocks
from recourse_engine.solve.search.accept.further_plans import is_banned
from recourse_engine.solve.search.accept.intervals import load_person
from recourse_engine.solve.search.accept.thresholds import UNBOUNDED
from recourse_engine.solve.search.proof.node import (
    add_folded_terms,
    constant_terms,
    drop_unaffordable,
)
from recourse_engine.solve.search.proof.tolls import open_sums
from recourse_engine.solve.search.proof.witnesses import restart_node
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER, FOLLOWER, PLAIN


@entry
def list_options(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, person: int
) -> None:
    scratch.state[0].cutoff = np.inf
    _list_root(tables, goal, links, batch, scratch, person)


@kernel
def build_root(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    person: int,
) -> float:
    """Returns the cost of the dearest plan, or infinity if the cutoff left some moves unlisted."""
    _list_root(tables, goal, links, batch, scratch, person)
    grove, dearest = scratch.nodes[0].grove, np.inf if scratch.state[0].has_unlisted else 0.0
    for span in scratch.spans[0]:
        dearest += scratch.options[span.stop - 1].cost
    grove.is_planted = grove.is_rough = False
    if links.head[0].overshoot > 0 and drop_unaffordable(goal, scratch):
        restart_node(tables, goal, links, batch, scratch, trees, signed(0))
    return dearest


@kernel
def _list_root(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, person: int
) -> None:
    """Fills node 0. Each lever gets staying put, then its moves by rising cost."""
    place_person(tables, goal, links, batch, scratch, person)
    root, top = scratch.nodes[0], 0
    root.constant = scratch.state[0].intercept + constant_terms(tables, scratch, signed(0))
    root.model = root.blocks_top = 0
    root.slack = 0.0
    scratch.ceilings[0] = UNBOUNDED
    scratch.state[0].is_listing, scratch.state[0].has_unlisted = True, False
    for at in range(len(tables.levers)):
        lever, span = tables.levers[at], scratch.spans[0, at]
        present = batch.cells[person, lever.column]
        span.start, span.folded = top, False
        _write(scratch.options[top], tables.cells[lever.first_cell + present], present, 0.0, False)
        top += 1
        if lever.kind == FOLLOWER:
            may_be_missing = present == MISSING_CELL or links.variables[at].may_vanish
            top = _list_cells(tables, scratch, at, top - 1, may_be_missing)
        elif present != MISSING_CELL and not lever.is_number:
            top = _add_levels(tables, goal, batch, scratch, at, top)
        elif present != MISSING_CELL and lever.kind == PLAIN:
            top = _add_numbers(tables, goal, batch, scratch, at, top)
        if lever.kind == DRIVER:
            top = list_blocks(tables, links, batch, scratch, at, top)
        span.stop = top
        add_folded_terms(tables, scratch, at)
    root.top, root.price, root.move_price, root.lower_bound = top, 0.0, 0.0, 0.0
    scratch.state[0].is_listing = False


@kernel
def place_person(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, person: int
) -> None:
    state, cells = scratch.state[0], batch.cells[person]
    state.person, state.depth, state.low, state.high = person, 0, goal.low, goal.high
    state.edge = goal.low if goal.side > 0 else -goal.high
    state.intercept = batch.values[person, 0] + links.models[0].intercept
    for column in range(len(cells)):
        scratch.places[column] = cells[column]
        zone = tables.cells[tables.first_cells[column] + cells[column]].zone
        scratch.places[len(cells) + column] = zone
    for at in range(len(tables.levers)):
        lever, known = tables.levers[at], scratch.levers[at]
        known.present_cell, known.first_zone, known.kind = (
            cells[lever.column],
            lever.first_zone,
            lever.kind,
        )
    _fill_in_fixed_features(tables, scratch)
    if goal.needs_full_decision:
        load_person(links, batch.values[person])
        open_sums(links)
        for at in range(len(tables.levers)):
            scratch.levers[at].is_tolled = links.variables[at].is_tolled
        for place in range(len(scratch.places)):
            links.places[place, 0] = links.places[place, 1] = scratch.places[place]


@kernel
def _list_cells(tables: Tables, scratch: Scratch, at: int, top: int, may_be_missing: bool) -> int:
    """A follower's cells, in their order."""
    lever = tables.levers[at]
    for cell in range(signed(not may_be_missing), signed(lever.cell_count)):
        _write(scratch.options[top], tables.cells[lever.first_cell + cell], cell, 0.0, False)
        top += 1
    return top


@kernel
def _fill_in_fixed_features(tables: Tables, scratch: Scratch) -> None:
    """Narrows each term's table to its levers."""
    for at in range(len(tables.terms)):
        term = tables.terms[at]
        start = term.start
        for axis in range(term.first_axis, term.first_lever_axis):
            start += signed(scratch.places[tables.axes[axis].place] * tables.axes[axis].stride)
        scratch.term_starts[at] = start


@kernel
def _write(option: np.record, source: np.record, cell: int, cost: float, moves: bool) -> None:
    option.cost, option.gain, option.zone, option.toll = cost, source.main, source.zone, 0.0
    option.cell, option.witness, option.moves = cell, cell, moves


@kernel
def _add_numbers(
    tables: Tables, goal: Goal, batch: Batch, scratch: Scratch, at: int, top: int
) -> int:
    """Merges a sweep upward and a sweep downward, each of which rises in cost."""
    lever, start = tables.levers[at], batch.starts[scratch.state[0].person, at]
    first, present = lever.first_cell, scratch.levers[at].present_cell
    reach = (start.floor, start.ceiling, start.position, lever.flat_cost, lever.rate)
    up = tables.landings[UP, first + present].next_useful
    down = tables.landings[DOWN, first + present].next_useful
    up_cost = _cost(tables.landings[UP, first + up], reach)
    down_cost = _cost(tables.landings[DOWN, first + down], reach)
    bans = goal.bans_bins and batch.earlier.shape[1] > 0
    cutoff = scratch.state[0].cutoff
    while min(up_cost, down_cost) < cutoff:
        if up_cost <= down_cost:
            banned = bans and is_banned(tables, batch, scratch, at, up)
            up, top = _step(scratch, tables.landings[UP, first + up], up, up_cost, banned, top)
            up_cost = _cost(tables.landings[UP, first + up], reach)
        else:
            banned = bans and is_banned(tables, batch, scratch, at, down)
            landing = tables.landings[DOWN, first + down]
            down, top = _step(scratch, landing, down, down_cost, banned, top)
            down_cost = _cost(tables.landings[DOWN, first + down], reach)
    scratch.state[0].has_unlisted |= min(up_cost, down_cost) < np.inf
    return top


@inlined
def _step(
    scratch: Scratch, landing: np.record, cell: int, cost: float, banned: bool, top: int
) -> tuple[int, int]:
    """Writes a sweep's option. Returns its next cell, and the new top."""
    if banned:
        return landing.next_allowed, top  # a banned cell dominates nothing
    _write(scratch.options[np.uint64(top)], landing, cell, cost, True)
    return landing.next_useful, top + 1


@inlined
def _cost(landing: np.record, reach: tuple[float, float, float, float, float]) -> float:
    """Infinite once a sweep has passed its last cell or the person's reach."""
    floor, ceiling, position, flat_cost, rate = reach
    if not floor <= landing.value <= ceiling:
        return np.inf
    return flat_cost + rate * abs(landing.position - position)


@kernel
def _add_levels(
    tables: Tables, goal: Goal, batch: Batch, scratch: Scratch, at: int, top: int
) -> int:
    lever = tables.levers[at]
    level_count = signed(lever.cell_count) - 2
    costs = lever.level_costs + (signed(scratch.levers[at].present_cell) - 1) * level_count
    for cell in range(1, level_count + 1):
        cost = tables.numbers[costs + cell - 1]
        bans = goal.bans_bins and lever.kind == PLAIN
        if cost == np.inf or (bans and is_banned(tables, batch, scratch, at, cell)):
            continue
        place = top
        while scratch.options[place - 1].cost > cost:  # staying put, at cost 0, ends this
            scratch.options[place] = scratch.options[place - 1]
            place -= 1
        _write(scratch.options[place], tables.cells[lever.first_cell + cell], cell, cost, True)
        top += 1
    return top
