"""The depth-first search over nodes, person by person."""

import numpy as np

from recourse_engine.solve.batch import Answers, Batch
from recourse_engine.solve.compiler.jit import entry, kernel, signed
from recourse_engine.solve.compiler.references import referred
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.acceptance import TIE
from recourse_engine.solve.search.accept.holding import PLAN, holds
from recourse_engine.solve.search.examine import examine
from recourse_engine.solve.search.lookups import is_spent
from recourse_engine.solve.search.proof.options import build_root, place_person
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import WORK_A_NODE, Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER, FOLLOWER, STAYS

PATIENCE = 100
FIRST_CUTOFF_SHARE = 1 / 64
GROWTH, TARGET_GROWTH = 2.0, 1.15


@entry
def search(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    answers: Answers,
) -> None:
    _search(
        referred(tables),
        referred(goal),
        referred(links),
        referred(batch),
        referred(scratch),
        referred(trees),
        answers,
    )


@kernel
def _search(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    answers: Answers,
) -> None:
    for person in range(len(batch.cells)):
        scratch.state[0].best_cost, scratch.state[0].nodes = np.inf, 0
        scratch.state[0].stopped, scratch.state[0].work = False, 0
        for at in range(batch.starts.shape[1]):
            lever = tables.levers[at]
            scratch.levers[at].best_cell = (
                STAYS if lever.kind == DRIVER else batch.cells[person, lever.column]
            )
        answer = answers.results[person]
        answer.lower_bound, answer.proven = _solve(
            tables, goal, links, batch, scratch, trees, person
        )
        answer.cost, answer.nodes = scratch.state[0].best_cost, scratch.state[0].nodes
        answer.work = max(answer.nodes, scratch.state[0].work // WORK_A_NODE)
        for at in range(batch.starts.shape[1]):
            answers.cells[person, at] = scratch.levers[at].best_cell
            answers.steps[person, at] = links.variables[at].best_step


@entry
def judge_plans(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    plans: Answers,
) -> None:
    """Puts given plans through `holds`. One that doesn't hold gets an infinite cost."""
    _judge(
        referred(tables),
        referred(goal),
        referred(links),
        referred(batch),
        referred(scratch),
        referred(trees),
        plans,
    )


@kernel
def _judge(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    plans: Answers,
) -> None:
    state = scratch.state[0]
    for person in range(len(batch.cells)):
        state.nodes, state.work, state.stopped = 0, 0, False
        place_person(tables, goal, links, batch, scratch, person)
        for at in range(batch.starts.shape[1]):
            cell, is_driver = plans.cells[person, at], tables.levers[at].kind == DRIVER
            links.variables[at].moves = cell != (
                STAYS if is_driver else scratch.levers[at].present_cell
            )
            links.boxes[PLAN, at].near = plans.steps[person, at] if is_driver else signed(cell)
        plans.results[person].cost = (
            0.0 if holds(tables, goal, links, batch, scratch, trees) else np.inf
        )
        plans.results[person].proven = not state.stopped


@kernel
def _solve(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    person: int,
) -> tuple[float, bool]:
    """Returns a lower bound on the cost, and whether the best plan is proven.

    Most plans are cheap, and few leaves are in reach of a cheap plan. So a large model is searched
    under a ceiling that doubles. One that is slow to clear and shows no plan is passed over.

    A narrow target is hard to hit, and a search that starts with a dear plan gets lost among
    dear ones. So unless a first try ends quickly, a target's ceilings are all cleared in turn.
    """
    state, is_target = scratch.state[0], goal.side == 0
    is_first_try = is_target and goal.node_limit > PATIENCE
    ceiling, lower_bound = goal.first_cutoff, 0.0
    while True:
        state.cutoff = min(ceiling, state.best_cost * (1 - TIE))
        dearest = build_root(tables, goal, links, batch, scratch, trees, person)
        may_give_up = is_first_try if is_target else ceiling < np.inf
        bound = _explore(tables, goal, links, batch, scratch, trees, may_give_up)
        lower_bound = max(lower_bound, min(bound, ceiling, state.best_cost))
        is_exhausted = state.depth < 0
        if is_exhausted and (state.best_cost <= ceiling or state.cutoff == 0):
            return state.best_cost, True
        if state.stopped or (is_spent(goal, scratch) and not is_exhausted):
            return lower_bound, False
        if is_first_try:
            ceiling = max(lower_bound, min(state.best_cost, dearest) * FIRST_CUTOFF_SHARE)
        ceiling *= TARGET_GROWTH if is_target else GROWTH
        ceiling, is_first_try = ceiling if 0 < ceiling < dearest else np.inf, False


@kernel
def _explore(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    may_give_up: bool,
) -> float:
    """Searches from the root. Returns the least bound of the nodes that it left open."""
    state = scratch.state[0]
    state.depth, state.fresh, last = 0, True, state.nodes + PATIENCE
    while state.depth >= 0 and not state.stopped and not is_spent(goal, scratch):
        if may_give_up and state.nodes >= last and (goal.side == 0 or state.best_cost == np.inf):
            break
        state.nodes += 1
        if examine(tables, goal, links, batch, scratch, trees):
            state.stopped |= not _split(scratch)
        elif not state.stopped:
            state.depth -= 1
    bound = np.inf
    for depth in range(state.depth + 1):
        bound = min(bound, scratch.nodes[depth].lower_bound)
    return bound


@kernel
def _split(scratch: Scratch) -> bool:
    """Pushes one half of the node, and leaves the other in its place. False if out of memory."""
    state, split = scratch.state[0], scratch.split[0]
    depth = state.depth
    top, middle = signed(scratch.nodes[depth].top), _start_of_dear_half(scratch)
    size = 0
    for span in scratch.spans[depth]:
        size += signed(span.stop) - span.start
    if depth + 1 == len(scratch.nodes) or top + size > len(scratch.options):
        return False
    scratch.nodes[depth + 1] = scratch.nodes[depth]
    for at in range(scratch.ceilings.shape[1]):
        scratch.ceilings[depth + 1, at] = scratch.ceilings[depth, at]
    grove = scratch.nodes[depth + 1].grove
    if grove.is_planted and grove.stop.trees > grove.own.trees:
        grove.own = grove.stop
    for at in range(len(scratch.levers)):
        span, child = scratch.spans[depth, at], scratch.spans[depth + 1, at]
        start, stop = signed(span.start), signed(span.stop)
        if at == split.lever and split.cheap_first:
            stop = span.start = middle
        elif at == split.lever:
            start = span.stop = middle
        child.start, child.stop, child.folded = top, top + stop - start, span.folded
        for index in range(start, stop):
            scratch.options[top] = scratch.options[index]
            top += 1
    scratch.nodes[depth + 1].top = top
    state.depth = depth + 1
    return True


@kernel
def _start_of_dear_half(scratch: Scratch) -> int:
    """Whatever was proposed, neither half is empty."""
    split, options = scratch.split[0], scratch.options
    span = scratch.spans[scratch.state[0].depth, split.lever]
    start, stop = signed(span.start), signed(span.stop)
    if not split.by_cost:
        return start + 1
    if scratch.levers[split.lever].kind == FOLLOWER:
        return min(max(start + signed(split.cost) - options[start].cell + 1, start + 1), stop - 1)
    if options[start + 1].cost == options[stop - 1].cost:
        return max(start + 1, (start + stop) // 2)
    middle = start + 1
    while middle < stop - 1 and options[middle].cost <= split.cost:
        middle += 1
    return middle
