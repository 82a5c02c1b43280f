"""The work on one node: simplify, bound, look for plans and drop options, while that pays."""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.acceptance import model_score, offer, trial_score
from recourse_engine.solve.search.accept.drivers import has_wide_block
from recourse_engine.solve.search.accept.further_plans import Novelty, novelty
from recourse_engine.solve.search.accept.thresholds import passes
from recourse_engine.solve.search.bounding import bound_node
from recourse_engine.solve.search.hints.branching import choose_split, part_staying_from_moving
from recourse_engine.solve.search.hints.linked import has_a_chance, settle_followers
from recourse_engine.solve.search.hints.swaps import aim_for_average
from recourse_engine.solve.search.proof.followers import (
    follow_links,
)
from recourse_engine.solve.search.proof.members import ask_of_member
from recourse_engine.solve.search.proof.node import (
    drop_unaffordable,
    fold_settled_levers,
)
from recourse_engine.solve.search.proof.relaxation import drop_trailing
from recourse_engine.solve.search.proof.trees.sweep import drop_dominated
from recourse_engine.solve.search.proof.witnesses import missed_model, restart_node
from recourse_engine.solve.search.scratch import TRIAL, Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER

# Another round pays if this share of the options died, or if a large node's slack shrank so.
MANY_DIED = 0.25
LARGE_NODE = 50
SLACK_SHRANK = 0.95
MOST_ROUNDS = 50
WORK_AN_OPTION, WORK_A_ROUND = 4, 300


@kernel
def examine(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> bool:
    """Returns whether the node may hold a better plan. If so, `scratch.split` says how to go on."""
    state = scratch.state[0]
    node, last_slack, rounds, models_missed = scratch.nodes[state.depth], np.inf, 0, 0
    if len(links.models) > 1 and not _drop_unscored_stays(batch, scratch):
        return False
    if node.grove.is_rough and node.grove.is_planted:
        restart_node(tables, goal, links, batch, scratch, trees, signed(node.model))
    while not state.stopped and drop_unaffordable(goal, scratch):
        if len(links.models) > 1 and links.head[0].threshold < 0:
            state.low, state.high = links.models[node.model].low, links.models[node.model].high
        if goal.needs_full_decision and not (
            follow_links(tables, goal, links, batch, scratch) and drop_unaffordable(goal, scratch)
        ):
            return False
        cutoff, (new_plans, undecided_lever) = state.cutoff, novelty(goal, batch, scratch)
        if new_plans == Novelty.none:
            return False
        options = _try_cheapest(scratch, batch.starts.shape[1])
        state.work += WORK_A_ROUND + WORK_AN_OPTION * options
        if goal.needs_full_decision:
            if _is_decided(tables, goal, links, batch, scratch, trees, options):
                return False
            models_missed = _choose_model(tables, goal, links, batch, scratch, trees, rounds)
        fold_settled_levers(tables, scratch)
        is_one = options == len(scratch.levers)
        if not goal.needs_full_decision and (
            _is_solved(tables, goal, links, batch, scratch, trees, is_one) or is_one
        ):
            return False
        if not bound_node(tables, goal, links, batch, scratch, trees):
            return False
        if state.cutoff < cutoff:
            continue
        if new_plans == Novelty.some:
            part_staying_from_moving(scratch, undecided_lever, True)
            return True
        choose_split(tables, goal, links, batch, scratch, trees)
        died, rounds = drop_trailing(goal, scratch), rounds + 1
        if len(trees.trees) and goal.drops_equals:
            drop_dominated(goal, scratch, trees)
        tightens = options > LARGE_NODE and state.slack < last_slack * SLACK_SHRANK
        span, last_slack = scratch.spans[state.depth, scratch.split[0].lever], state.slack
        another_round_pays = died >= MANY_DIED or (
            tightens and rounds <= MOST_ROUNDS and not len(trees.trees)
        )
        if not another_round_pays and rounds >= models_missed and span.stop > span.start + 1:
            return True
    return False


@kernel
def _is_decided(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    options: int,
) -> bool:
    """Whether the cheapest options are a plan, or no other plan of the node can fare better."""
    is_one = _is_one_plan(links, scratch, options)
    is_tried = is_one or has_a_chance(tables, goal, links, batch, scratch, trees)
    if (is_tried and offer(tables, goal, links, batch, scratch, trees)) or is_one:
        return True
    _try_cheapest(scratch, batch.starts.shape[1])
    return (
        _has_one_score(links, scratch)
        and not goal.low <= model_score(tables, links, scratch, trees) <= goal.high
    )


@kernel
def _drop_unscored_stays(batch: Batch, scratch: Scratch) -> bool:
    """Returns whether each lever that must move still has an option."""
    state, is_possible = scratch.state[0], True
    for at in range(batch.starts.shape[1]):
        span = scratch.spans[state.depth, at]
        if batch.starts[state.person, at].must_move and not scratch.options[span.start].moves:
            span.start += 1
            is_possible &= span.start < span.stop
    return is_possible


@kernel
def _is_one_plan(links: Links, scratch: Scratch, options: int) -> bool:
    levers, is_one = links.boxes.shape[1], True
    for at in range(levers):
        is_one &= scratch.levers[at].kind != DRIVER or not has_wide_block(links, scratch, at)
    return is_one and options == levers


@kernel
def _has_one_score(links: Links, scratch: Scratch) -> bool:
    """Then a miss by less than the bounds' rounding need not be shown for each driver's step."""
    state = scratch.state[0]
    is_one = len(links.models) == 1 and not len(links.slopes) and links.head[0].threshold < 0
    for at in range(len(scratch.levers)):
        span = scratch.spans[state.depth, at]
        is_one &= scratch.levers[at].kind == DRIVER or span.stop == span.start + 1
    return is_one and links.head[0].overshoot == 0


@kernel
def _choose_model(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    rounds: int,
) -> int:
    """Each round takes the next model that refuses the cheapest options. Returns how many do."""
    state, missed, is_average = scratch.state[0], 0, links.head[0].is_average
    settle_followers(tables, goal, links, batch, scratch, trees, signed(TRIAL))
    for model in links.models:
        model.is_missed = model.share > 0 if is_average else not passes(goal, links, model)
        missed += model.is_missed
    chosen = missed_model(links, scratch, min(rounds, 1))
    if chosen != scratch.nodes[state.depth].model:
        restart_node(tables, goal, links, batch, scratch, trees, chosen)
    if is_average:
        ask_of_member(goal, links, scratch)
        aim_for_average(goal, links, scratch)
    state.sloped = links.models[scratch.nodes[state.depth].model].sloped
    state.cheapest_score = links.models[scratch.nodes[state.depth].model].lowest
    return missed


@kernel
def _try_cheapest(scratch: Scratch, levers: int) -> int:
    """Puts each cheapest option in TRIAL, and returns how many of the levers' are alive."""
    options = 0
    for at in range(len(scratch.levers)):
        span = scratch.spans[scratch.state[0].depth, at]
        scratch.picks[TRIAL, at] = span.start
        options += signed(span.stop) - span.start if at < levers else 0
    return options


@kernel
def _is_solved(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    is_one: bool,
) -> bool:
    """If the cheapest options are a plan, none in the node is cheaper."""
    if len(trees.trees) and not (is_one or scratch.state[0].fresh or goal.side == 0):
        return False  # scoring every tree is slow, and the bound soon says as much
    score = (
        model_score(tables, links, scratch, trees)
        if len(trees.trees)
        else trial_score(tables, scratch)
    )
    scratch.state[0].cheapest_score = score
    if not goal.low - goal.rounding <= score <= goal.high + goal.rounding:
        return False
    scratch.state[0].cheapest_score = model_score(tables, links, scratch, trees)
    return offer(tables, goal, links, batch, scratch, trees)
