"""The one test that makes a combination of options the best plan."""

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.drivers import is_code, value_at
from recourse_engine.solve.search.accept.forks import add_trees
from recourse_engine.solve.search.accept.further_plans import is_banned, trial_repeats
from recourse_engine.solve.search.accept.holding import PLAN, holds
from recourse_engine.solve.search.lookups import pair_score
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER

TIE = 1e-8
"""A plan must be cheaper than the best by this share to count as better."""


@kernel
def offer(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    """Keeps the options in TRIAL as the best plan, if they are approved, allowed and cheaper."""
    state = scratch.state[0]
    cost, moves = trial_cost(scratch)
    if cost >= state.cutoff or moves > goal.max_changes or trial_repeats(goal, batch, scratch):
        return False
    if goal.needs_full_decision:
        if not take_plan(tables, goal, links, batch, scratch, signed(TRIAL)) or not holds(
            tables, goal, links, batch, scratch, trees
        ):
            return False
    elif not goal.low <= model_score(tables, links, scratch, trees) <= goal.high:
        return False
    state.best_cost, state.cutoff = cost, 0.0 if goal.takes_any_plan else cost * (1 - TIE)
    for at in range(batch.starts.shape[1]):
        scratch.levers[at].best_cell = scratch.options[scratch.picks[TRIAL, at]].cell
        if goal.needs_full_decision:
            links.variables[at].best_step = links.boxes[PLAN, at].near
    return True


@kernel
def take_plan(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, row: int
) -> bool:
    """Puts a row of picks in the box PLAN, with each block at its nearest step.

    Returns whether the drivers may take those steps. A plain lever has only options that it may.
    """
    allowed = True
    for at in range(batch.starts.shape[1]):
        option, extent = scratch.options[scratch.picks[row, at]], links.boxes[PLAN, at]
        links.variables[at].moves, extent.near = option.moves, option.cell
        if scratch.levers[at].kind == DRIVER and option.moves:
            extent.near = links.blocks[option.slot].near
            allowed &= not is_code(links, at, value_at(links, at, extent.near))
            allowed &= not (goal.bans_bins and is_banned(tables, batch, scratch, at, option.cell))
    return allowed


@kernel
def model_score(tables: Tables, links: Links, scratch: Scratch, trees: Trees) -> float:
    """The score of the options in TRIAL, added in the model's own order, to the last bit."""
    for at in range(len(scratch.levers)):
        option, column = scratch.options[scratch.picks[TRIAL, at]], tables.levers[at].column
        if scratch.levers[at].kind == DRIVER:  # its follower stands for it
            continue
        scratch.places[column] = option.cell
        scratch.places[len(tables.first_cells) + column] = option.zone
    score = scratch.state[0].intercept
    for at in range(len(tables.terms)):
        term, place = tables.terms[at], scratch.term_starts[at]
        for axis in range(term.first_lever_axis, term.last_axis):
            place += scratch.places[tables.axes[axis].place] * tables.axes[axis].stride
        score += tables.numbers[place]
    scratch.state[0].work += len(tables.terms) + 10 * len(trees.trees)
    if len(trees.trees):
        score = add_trees(trees, scratch.places, score, links.models[0].is_float32)
    return score


@kernel
def trial_score(tables: Tables, scratch: Scratch) -> float:
    """The score of the options in TRIAL, to within rounding, but for the open trees."""
    state, picks = scratch.state[0], scratch.picks[TRIAL]
    score = scratch.nodes[state.depth].constant + state.sloped
    for pick in picks:
        score += scratch.options[pick].gain
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        first, second = scratch.options[picks[pair.first]], scratch.options[picks[pair.second]]
        score += pair_score(tables, scratch, pair, first.zone, second.zone)
    return score


@kernel
def trial_cost(scratch: Scratch) -> tuple[float, int]:
    cost, moves = 0.0, 0
    for pick in scratch.picks[TRIAL]:
        cost += scratch.options[pick].cost
        moves += scratch.options[pick].moves
    return cost, moves
