"""The depth-first search that ties the other kernels together."""

import numpy as np

from recourse_engine.solve.batch import Answers, Batch
from recourse_engine.solve.kernels.branching import NO_PLAN, choose_split, lever_of_earlier_plan, split
from recourse_engine.solve.kernels.jit import entry, inlined
from recourse_engine.solve.kernels.messages import pass_messages, reset_messages
from recourse_engine.solve.kernels.node import drop_unaffordable, fold_settled_levers, list_zones
from recourse_engine.solve.kernels.options import build_root
from recourse_engine.solve.kernels.plans import improve, model_score, offer, trial_score
from recourse_engine.solve.kernels.relaxation import drop_hopeless, find_price
from recourse_engine.solve.kernels.workspace import CHEAP, TRIAL, Workspace
from recourse_engine.solve.tables import Goal, Tables


@entry
def search(tables: Tables, goal: Goal, batch: Batch, work: Workspace, answers: Answers) -> None:
    state = work.state[0]
    for person in range(len(batch.cells)):
        build_root(tables, goal, batch, work, person)
        state.best_cost = state.budget = np.inf
        state.depth = 0
        nodes = 0
        while state.depth >= 0 and nodes < goal.node_limit:
            lever, cost, cheap_first = _examine(tables, goal, batch, work, nodes == 0)
            nodes += 1
            if lever < 0:
                state.depth -= 1
            elif not split(work, lever, cost, cheap_first):
                break
        answer = answers.results[person]
        answer.cost = answer.lower_bound = state.best_cost
        answer.nodes, answer.proven = nodes, state.depth < 0
        for depth in range(state.depth + 1):
            answer.lower_bound = min(answer.lower_bound, work.nodes[depth].lower_bound)
        for at in range(len(work.levers)):
            answers.cells[person, at] = work.levers[at].best_cell


@inlined
def _examine(tables: Tables, goal: Goal, batch: Batch, work: Workspace, is_root: bool) -> tuple[int, float, bool]:
    state = work.state[0]
    node = work.nodes[state.depth]
    closed = (-1, 0.0, False)
    rounds = 0
    while True:
        if not drop_unaffordable(goal, work):
            return closed
        lever = lever_of_earlier_plan(goal, batch, work)
        if lever == NO_PLAN:
            return closed
        fold_settled_levers(tables, work)
        options = 0
        for at in range(len(work.levers)):
            span = work.spans[state.depth, at]
            work.picks[TRIAL, at] = span.start
            options += np.int64(span.stop) - span.start
        score = trial_score(tables, work)
        if goal.low - goal.rounding <= score <= goal.high + goal.rounding:
            if offer(tables, goal, batch, work):
                return closed
            score = model_score(tables, goal, work)
        if options == len(work.levers):
            return closed
        side = 1.0 if score < goal.low else -1.0
        turned = side != state.side
        state.side = side
        state.need = side * ((goal.low if side > 0 else goal.high) - node.constant) - goal.rounding
        list_zones(work)
        if is_root:
            is_root = False
            reset_messages(tables, work)
            improve(tables, goal, batch, work, int(work.tune[2]))
            if state.budget < np.inf:
                node.price = abs((goal.low if side > 0 else goal.high) - score) / max(state.budget,1e-9) * work.tune[6]
                continue
        elif turned or (work.tune[5] > 0 and rounds == 0):
            reset_messages(tables, work)
        pass_messages(tables, work)
        work.count[0] += 1
        work.count[1] += options
        if not find_price(goal, work):
            return closed
        budget = state.budget
        if rounds < work.tune[7]:
            for at in range(len(work.levers)):
                work.picks[TRIAL, at] = work.picks[CHEAP, at]
            improve(tables, goal, batch, work, int(work.tune[3]))
        rounds += 1
        if state.budget < budget:
            continue
        if lever >= 0:
            return lever, -1.0, True
        lever, cost, cheap_first = choose_split(tables, work)
        died = drop_hopeless(goal, work)
        span = work.spans[state.depth, lever]
        if died < work.tune[4] and span.stop > span.start + 1:
            return lever, cost, cheap_first
