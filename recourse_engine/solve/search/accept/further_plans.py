"""A further plan must leave alone a feature of each earlier plan, or else avoid its bins."""

from enum import IntEnum

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables


class Novelty(IntEnum):
    """Which of a node's plans differ from the earlier ones."""

    all = 0
    some = 1
    none = 2


@kernel
def novelty(goal: Goal, batch: Batch, scratch: Scratch) -> tuple[Novelty, int]:
    """With `Novelty.some` comes a lever of an earlier plan that may still stay or move."""
    state = scratch.state[0]
    verdict, lever = Novelty.all, 0
    for plan in range(0 if goal.bans_bins else batch.earlier.shape[1]):
        against_plan, candidate = Novelty.none, 0
        for at in range(batch.earlier.shape[2]):
            span = scratch.spans[state.depth, at]
            used = batch.earlier[state.person, plan, at] != scratch.levers[at].present_cell
            if used and not scratch.options[span.start].moves and against_plan != Novelty.all:
                may_move = span.stop > span.start + 1
                against_plan, candidate = Novelty.some if may_move else Novelty.all, at
        if against_plan == Novelty.none:
            return Novelty.none, 0
        if against_plan == Novelty.some:
            verdict, lever = Novelty.some, max(lever, candidate)
    return verdict, lever


@kernel
def trial_repeats(goal: Goal, batch: Batch, scratch: Scratch) -> bool:
    """Whether TRIAL changes every feature that some earlier plan changes."""
    for plan in range(0 if goal.bans_bins else batch.earlier.shape[1]):
        repeats = True
        for at in range(batch.earlier.shape[2]):
            used = (
                batch.earlier[scratch.state[0].person, plan, at] != scratch.levers[at].present_cell
            )
            repeats &= scratch.options[scratch.picks[TRIAL, at]].moves or not used
        if repeats:
            return True
    return False


@kernel
def is_banned(tables: Tables, batch: Batch, scratch: Scratch, at: int, cell: int) -> bool:
    """Whether an earlier plan moved this lever into the same main bin."""
    first, person = tables.levers[at].first_cell, scratch.state[0].person
    for plan in range(batch.earlier.shape[1]):
        used = batch.earlier[person, plan, at]
        moved = used != scratch.levers[at].present_cell
        if moved and tables.cells[first + used].main_bin == tables.cells[first + cell].main_bin:
            return True
    return False
