"""Finds plans along slopes: the best levers go all the way, and the last just far enough."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.acceptance import offer, take_plan, trial_cost
from recourse_engine.solve.search.accept.drivers import present_value, spare_option
from recourse_engine.solve.search.accept.holding import CORNER, PLAN, is_approved
from recourse_engine.solve.search.accept.slope_ranges import most_added, slopes_of
from recourse_engine.solve.search.scratch import CHEAP, DEAR, TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees


@kernel
def climb_slopes(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    """The other levers keep the relaxation's choice."""
    state, picks, levers = scratch.state[0], scratch.picks[TRIAL], batch.starts.shape[1]
    node = scratch.nodes[state.depth]
    blocks_top = node.blocks_top
    if node.top + levers > len(scratch.options) or blocks_top + 2 * levers > len(links.blocks):
        return
    for at in range(len(picks)):
        stretches = scratch.levers[at].stretches
        picks[at] = scratch.spans[state.depth, at].start if stretches else scratch.picks[CHEAP, at]
    for _ in range(levers):
        at = _steepest(tables, goal, links, scratch)
        if at < 0 or _finishes(tables, goal, links, batch, scratch, trees, at):
            break
    node.blocks_top = blocks_top


@kernel
def _finishes(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    at: int,
) -> bool:
    """Moves one lever of TRIAL all the way or, if that is enough, as little as bisection finds."""
    near, far = _useful_steps(tables, links, batch, scratch, at)
    links.variables[at].rise, place = 0.0, signed(scratch.nodes[scratch.state[0].depth].top) + at
    if not links.variables[at].moves:
        return False
    spare_option(tables, links, batch, scratch, at, far, place)
    scratch.picks[TRIAL, at] = place
    take_plan(tables, goal, links, batch, scratch, signed(TRIAL))
    if not _is_enough(tables, goal, links, batch, scratch, trees, at, far):
        return False
    near -= 1 if far > near else -1
    while abs(far - near) > 1:
        middle = (near + far) // 2
        is_enough = _is_enough(tables, goal, links, batch, scratch, trees, at, middle)
        near, far = (near, middle) if is_enough else (middle, far)
    spare_option(tables, links, batch, scratch, at, far, place)
    offer(tables, goal, links, batch, scratch, trees)
    return True


@kernel
def _steepest(tables: Tables, goal: Goal, links: Links, scratch: Scratch) -> int:
    """The unused lever that gains most for its cost, or -1. Under a cap, the relaxation's."""
    chosen, most, moves = -1, 0.0, trial_cost(scratch)[1]
    for at in range(links.boxes.shape[1]):
        steepness = abs(links.variables[at].rise) / max(tables.levers[at].rate, 1e-100)
        is_picked = (
            scratch.options[scratch.picks[CHEAP, at]].moves
            or scratch.options[scratch.picks[DEAR, at]].moves
        )
        is_new = not scratch.options[scratch.picks[TRIAL, at]].moves
        may_move = not is_new or (
            moves < goal.max_changes and (is_picked or not scratch.state[0].capped)
        )
        if steepness > most and may_move:
            chosen, most = at, steepness
    return chosen


@kernel
def _useful_steps(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int
) -> tuple[int, int]:
    """The nearest and farthest live step that helps. The lever `moves` if there is one."""
    link, span = links.variables[at], scratch.spans[scratch.state[0].depth, at]
    present, near, far, link.moves = present_value(tables, batch, scratch, at), 0, 0, False
    for option in scratch.options[span.start : span.stop]:
        block = links.blocks[option.slot]
        if option.moves and (block.low - present) * link.rise > 0:
            near, far, link.moves = near if link.moves else block.near, block.far, True
    return near, far


@kernel
def _is_enough(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    at: int,
    step: int,
) -> bool:
    """Past the far end of a target is enough too."""
    state, links.boxes[PLAN, at].near = scratch.state[0], step
    if is_approved(tables, goal, links, batch, scratch, trees, signed(PLAN), CORNER):
        return True
    score = links.models[scratch.nodes[state.depth].model].lowest
    return goal.side == 0 and (score > state.high if state.side > 0 else score < state.low)


@kernel
def overrated_slopes(links: Links, scratch: Scratch, at: int) -> tuple[float, np.uint64]:
    """By how much a driver's credit is too high for the plan just judged, and whose fault it is."""
    error, drivers = 0.0, np.uint64(0)
    for slope in slopes_of(links, scratch):
        if slope.owner == at:
            error -= most_added(links, slope, scratch.state[0].side)
            drivers |= slope.drivers
    if drivers:
        error += links.blocks[scratch.options[scratch.picks[CHEAP, at]].slot].credit
    return max(error, 0.0), drivers
