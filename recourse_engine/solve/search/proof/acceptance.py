"""The one test that makes a combination of options the best plan."""

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.jit import inlined, kernel
from recourse_engine.solve.search.proof.further_plans import trial_repeats
from recourse_engine.solve.search.proof.node import pair_score
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables

TIE = 1e-8
"""A plan must be cheaper than the best by this share to count as better."""


@kernel
def offer(tables: Tables, goal: Goal, batch: Batch, scratch: Scratch) -> bool:
    """Keeps the options in TRIAL as the best plan, if they are approved, allowed and cheaper."""
    state = scratch.state[0]
    cost, moves = trial_cost(scratch)
    if cost >= state.cutoff or moves > goal.max_changes or trial_repeats(goal, batch, scratch):
        return False
    if not goal.low <= model_score(tables, scratch) <= goal.high:
        return False
    state.best_cost, state.cutoff = cost, cost * (1 - TIE)
    for at in range(len(scratch.levers)):
        scratch.levers[at].best_cell = scratch.options[scratch.picks[TRIAL, at]].cell
    return True


@kernel
def model_score(tables: Tables, scratch: Scratch) -> float:
    """The score of the options in TRIAL, added in the model's own order, to the last bit."""
    for at in range(len(scratch.levers)):
        option, column = scratch.options[scratch.picks[TRIAL, at]], tables.levers[at].column
        scratch.places[column] = option.cell
        scratch.places[len(tables.first_cells) + column] = option.zone
    score = scratch.state[0].intercept
    for at in range(len(tables.terms)):
        term, place = tables.terms[at], scratch.term_starts[at]
        for axis in range(term.first_lever_axis, term.last_axis):
            place += scratch.places[tables.axes[axis].place] * tables.axes[axis].stride
        score += tables.numbers[place]
    return score


@kernel
def trial_score(tables: Tables, scratch: Scratch) -> float:
    """The score of the options in TRIAL, to within rounding."""
    state, picks = scratch.state[0], scratch.picks[TRIAL]
    score = scratch.nodes[state.depth].constant
    for pick in picks:
        score += scratch.options[pick].gain
    for index in range(state.open_pairs):
        pair = tables.pairs[scratch.open_pairs[index]]
        first, second = scratch.options[picks[pair.first]], scratch.options[picks[pair.second]]
        score += pair_score(tables, scratch, pair, first.zone, second.zone)
    return score


@inlined
def trial_cost(scratch: Scratch) -> tuple[float, int]:
    cost, moves = 0.0, 0
    for pick in scratch.picks[TRIAL]:
        cost += scratch.options[pick].cost
        moves += scratch.options[pick].moves
    return cost, moves
