"""The acceptance test under linked rules: whether a plan holds, under every model and overshoot.

A box gives each lever a range. The plan is a box of one point, and its overshoot a larger one.
Adding each term's worst score over a box proves that all of it is approved, but can't prove the
opposite. So a box that isn't proven has its nearest corner tried, and is then halved.
"""

from typing import Any

import numpy as np

from recourse_engine.model.feature import MISSING_CELL
from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.landings import DOWN, UP
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.drivers import cell_of, is_code, present_value, value_at
from recourse_engine.solve.search.accept.forks import add_tree_ranges, find_entrances
from recourse_engine.solve.search.accept.intervals import run, set_range
from recourse_engine.solve.search.accept.slope_ranges import slope_range
from recourse_engine.solve.search.accept.thresholds import passes, prediction
from recourse_engine.solve.search.lookups import is_spent
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER

PLAN = 0
"""The box that holds the plan. Those above it are the stack of its overshoot."""
# NumPy's booleans, because numba would compile a kernel once for each plain constant.
WHOLE: Any = np.False_
CORNER: Any = np.True_


@kernel
def holds(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    """Judges the box PLAN. If the node limit comes first, it is false and the search is stopped."""
    if not is_approved(tables, goal, links, batch, scratch, trees, signed(PLAN), CORNER):
        return False
    for check in links.checks:
        if links.registers[check.register].low < 1:
            return False
    for at in range(links.boxes.shape[1]):
        if batch.starts[scratch.state[0].person, at].must_move and not links.variables[at].moves:
            return False
    if links.head[0].overshoot == 0:
        return True
    for at in range(links.boxes.shape[1]):
        near = links.boxes[1, at].near = links.boxes[PLAN, at].near
        is_stretched = links.variables[at].moves and tables.levers[at].is_number
        links.boxes[1, at].far = (
            last_overshot(tables, links, batch, scratch, at, near) if is_stretched else near
        )
    return _whole_box_is_approved(tables, goal, links, batch, scratch, trees)


@kernel
def _whole_box_is_approved(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    state, depth = scratch.state[0], signed(1)
    place_box(tables, links, batch, scratch, depth, WHOLE)
    find_entrances(trees, links.places)
    while depth > PLAN:
        if is_approved(tables, goal, links, batch, scratch, trees, depth, WHOLE):
            depth -= 1
            continue
        is_allowed = _corner_is_allowed(tables, links, depth)
        if is_allowed and not is_approved(
            tables, goal, links, batch, scratch, trees, depth, CORNER
        ):
            return False
        state.nodes += 1
        if is_spent(goal, scratch) or depth + 1 == len(links.boxes):
            state.stopped = True
            return False
        depth += 1 if _halve(links, depth) else -1
    return True


@kernel
def _halve(links: Links, depth: int) -> bool:
    """Pushes the far half of the longest side. False for a single point."""
    box, half, longest = links.boxes[depth], links.boxes[depth + 1], 0
    for at in range(len(box)):
        half[at].near, half[at].far = box[at].near, box[at].far
        if abs(box[at].far - box[at].near) > abs(box[longest].far - box[longest].near):
            longest = at
    near, far = box[longest].near, box[longest].far
    way = 1 if far > near else -1
    box[longest].far = near + way * (abs(far - near) // 2)
    half[longest].near = box[longest].far + way
    return near != far


@kernel
def _corner_is_allowed(tables: Tables, links: Links, depth: int) -> bool:
    """A box also holds codes, and cells with no allowed value. They need not be approved."""
    allowed = True
    for at in range(links.boxes.shape[1]):
        lever, near, planned = (
            tables.levers[at],
            links.boxes[depth, at].near,
            links.boxes[PLAN, at].near,
        )
        if near != planned and lever.kind == DRIVER:
            allowed &= not is_code(links, at, value_at(links, at, near))
        elif near != planned:
            landing = tables.landings[UP if near > planned else DOWN, lever.first_cell + near]
            allowed &= not np.isnan(landing.value)
    return allowed


@kernel
def overshoot_end(links: Links, at: int, old: float, new: float) -> float:
    """As `NumberRule.overshoot_end`."""
    link = links.variables[at]
    old, new = (10.0**old, 10.0**new) if link.log10 else (old, new)
    further = (new - old) * links.head[0].overshoot
    rounding = (abs(old) + abs(new)) * link.rounding * (1 + links.head[0].overshoot)
    end = new + further + (rounding if new > old else -rounding)
    return np.log10(max(end, 1e-300)) if link.log10 else end


@kernel
def last_overshot(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int, last: int
) -> int:
    """The last cell or step of a lever that the overshoot of a move to `last` reaches."""
    lever, start = tables.levers[at], batch.starts[scratch.state[0].person, at]
    old = present_value(tables, batch, scratch, at)
    if lever.kind == DRIVER:
        new = value_at(links, at, last)
        end, way = overshoot_end(links, at, old, new), 1 if new > old else -1
        beyond = (start.up.far if way > 0 else start.down.far) + way
        while abs(beyond - last) > 1:
            middle = (last + beyond) // 2
            is_within = way * value_at(links, at, middle) <= way * end
            last, beyond = (middle, beyond) if is_within else (last, middle)
        return last
    landings = tables.landings[UP if last > scratch.levers[at].present_cell else DOWN]
    new = landings[lever.first_cell + last].value
    end = overshoot_end(links, at, old, new)
    low, high = max(min(new, end), start.floor), min(max(new, end), start.ceiling)
    while (
        low
        <= landings[lever.first_cell + landings[lever.first_cell + last].next_allowed].value
        <= high
    ):
        last = signed(landings[lever.first_cell + last].next_allowed)
    return last


@kernel
def is_approved(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    depth: int,
    corner: bool,
) -> bool:
    """Whether the box, or only its nearest corner, is certain to be. Constraints don't count."""
    place_box(tables, links, batch, scratch, depth, corner)
    approved = True
    for check in links.checks:
        approved &= check.is_constraint or links.registers[check.register].low > 0
    for place in range(len(links.models)):
        model = links.models[place]
        offset = batch.values[scratch.state[0].person, 0] * model.takes_offset
        model.lowest = model.highest = offset + model.intercept
        for at in range(model.terms.start, model.terms.stop):
            lowest, highest = _term_range(tables, links, scratch, at)
            model.lowest += lowest  # in the model's own order, so a point is scored to the last bit
            model.highest += highest
        model.sloped = 0.0
        for at in range(model.slopes.start, model.slopes.stop):
            lowest, highest = slope_range(links, links.slopes[at])
            model.lowest, model.highest = model.lowest + lowest, model.highest + highest
            model.sloped += lowest
        if len(trees.trees):
            add_tree_ranges(scratch, trees, links.places, model, place, depth > PLAN)
    average = links.models[0]
    for member in links.models[1 : len(links.models) * links.head[0].is_average]:
        average.lowest += member.share * prediction(links, member, member.lowest)
        average.highest += member.share * prediction(links, member, member.highest)
    for model in links.models:
        approved &= model.share > 0 or passes(goal, links, model)
    return approved


@kernel
def place_box(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, depth: int, corner: bool
) -> None:
    levers = links.boxes.shape[1]
    for at in range(levers):
        near, link = links.boxes[depth, at].near, links.variables[at]
        far = near if corner else links.boxes[depth, at].far
        if tables.levers[at].kind != DRIVER:
            _place_cells(tables, links, at, min(near, far), max(near, far))
            continue
        first = last = (
            value_at(links, at, near) if link.moves else present_value(tables, batch, scratch, at)
        )
        if far != near:
            last = value_at(links, at, far)
        set_range(links.registers[link.register], min(first, last), max(first, last))
    run(links, links.head[0].moving)
    scratch.state[0].work += 3 * (len(links.code) + len(tables.terms))
    for at in range(levers, len(links.variables)):
        register = links.registers[links.variables[at].register]
        low = high = signed(MISSING_CELL)
        if register.low <= register.high:
            high = cell_of(links, at, register.high)
            low = (
                low
                if register.null
                else high
                if register.low == register.high
                else cell_of(links, at, register.low)
            )
        _place_cells(tables, links, at, low, high)


@kernel
def _place_cells(tables: Tables, links: Links, at: int, first: int, last: int) -> None:
    lever, zones = tables.levers[at], len(tables.first_cells) + tables.levers[at].column
    links.places[lever.column, 0], links.places[lever.column, 1] = first, last
    links.places[zones, 0] = tables.cells[lever.first_cell + first].zone
    links.places[zones, 1] = tables.cells[lever.first_cell + last].zone


@kernel
def _term_range(tables: Tables, links: Links, scratch: Scratch, at: int) -> tuple[float, float]:
    term, start, count = tables.terms[at], signed(scratch.term_starts[at]), 1
    for index in range(term.first_lever_axis, term.last_axis):
        axis = tables.axes[index]
        start += signed(links.places[axis.place, 0]) * axis.stride
        count *= signed(links.places[axis.place, 1]) - links.places[axis.place, 0] + 1
    lowest = highest = tables.numbers[start]
    for entry in range(1, count):
        place, rest = start, entry
        for index in range(term.first_lever_axis, term.last_axis):
            axis = tables.axes[index]
            size = signed(links.places[axis.place, 1]) - links.places[axis.place, 0] + 1
            place += (rest if index + 1 == term.last_axis else rest % size) * axis.stride
            rest = rest // size if index + 1 < term.last_axis else 0
        lowest, highest = min(lowest, tables.numbers[place]), max(highest, tables.numbers[place])
    return lowest, highest
