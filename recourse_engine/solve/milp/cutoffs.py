"""The `milp` solver: the search's options, but none of its bounds or plans.

It tries growing cutoffs, because a program with few options is quick to solve. The cheapest plan
within the first cutoff that holds one is the cheapest of all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recourse_engine.solve.batch import Answers, Batch
from recourse_engine.solve.links import Links
from recourse_engine.solve.milp.leaves import Leaf, reachable_leaves
from recourse_engine.solve.milp.program import Choices, Joint, Program
from recourse_engine.solve.search.proof.options import list_options
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees

CUTOFF_GROWTH = 1.6
MOST_VARIABLES = 500_000
"""In one program."""
FREE_VARIABLES, VARIABLES_A_NODE = 5_000, 25
"""Building a program is work too, so its joint variables count against the node limit."""
MOST_NEAR_MISSES = 200

IsApproved = Callable[[np.ndarray], bool]


@dataclass
class WorkLeft:
    """For one plan, over all its programs."""

    nodes: int
    variables: int


def solve_milp(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    answers: Answers,
) -> None:
    precision = np.float32 if links.models[0]["is_float32"] else np.float64
    for person, result in enumerate(answers.results):
        list_options(tables, goal, links, batch, scratch, person)
        choices = _choices(tables, goal, batch, scratch, trees, person)

        def is_approved(plan: np.ndarray, trees: list[list[Leaf]] = choices.trees) -> bool:
            score = precision(_score(tables, scratch, plan))
            for leaves in trees:
                score += precision(next(x.value for x in leaves if x.holds(plan["cell"])))
            return goal.low <= float(score) <= goal.high

        whole = WorkLeft(goal.node_limit, FREE_VARIABLES + VARIABLES_A_NODE * goal.node_limit)
        left = replace(whole)
        plan, *proof = _cheapest_plan(choices, goal, is_approved, left)
        result["lower_bound"], result["proven"] = proof
        result["work"] = whole.nodes - left.nodes + whole.variables - left.variables
        result["cost"] = np.inf if plan is None else plan["cost"].sum()
        answers.cells[person] = scratch.levers["present_cell"] if plan is None else plan["cell"]


def _cheapest_plan(
    choices: Choices, goal: Goal, is_approved: IsApproved, left: WorkLeft
) -> tuple[np.ndarray | None, float, bool]:
    """Returns the plan's options, a lower bound on the cost, and whether the answer is proven."""
    lower_bound = 0.0
    for cutoff in _cutoffs(choices, goal):
        plan, proven = _plan_within(
            choices.within(cutoff, goal.max_changes), goal, cutoff, is_approved, left
        )
        if plan is not None or not proven:
            return plan, lower_bound, proven
        lower_bound = cutoff
    return None, np.inf, True


def _cutoffs(choices: Choices, goal: Goal) -> list[float]:
    """From about the cheapest move up to what the dearest allowed plan costs."""
    dearest = sorted(options["cost"][-1] for options in choices.options)
    cutoffs = [float(sum(dearest[-goal.max_changes :]))]
    costs = np.concatenate([options["cost"] for options in choices.options])
    while cutoffs[0] > costs[costs > 0].min(initial=np.inf):
        cutoffs.insert(0, cutoffs[0] / CUTOFF_GROWTH)
    return cutoffs


def _plan_within(
    choices: Choices, goal: Goal, cutoff: float, is_approved: IsApproved, left: WorkLeft
) -> tuple[np.ndarray | None, bool]:
    if _out_of_reach(choices, goal):
        return None, True
    variables = choices.size
    if variables > min(MOST_VARIABLES, left.variables):
        return None, False
    program = Program(choices, goal, cutoff)
    for _ in range(MOST_NEAR_MISSES):
        if left.nodes < 1 or left.variables < variables:
            break
        picks, proven, nodes = program.solve(left.nodes)
        left.nodes -= max(nodes - 1, 0)  # the root is paid for by its variables
        left.variables -= variables
        if picks is None:
            return None, proven
        plan = np.array([options[at] for options, at in zip(choices.options, picks, strict=True)])
        if is_approved(plan):
            return plan, proven
        program.forbid(picks)  # HiGHS's tolerance let through a plan that just misses
    return None, False


def _out_of_reach(choices: Choices, goal: Goal) -> bool:
    """Whether the window is missed even if every term takes its extreme score."""
    parts = [options["gain"] for options in choices.options]
    parts += [joint.table[np.ix_(*choices.zones(joint))] for joint in choices.joints]
    parts += [np.array([leaf.value for leaf in leaves]) for leaves in choices.trees]
    highest = choices.constant + sum(part.max() for part in parts) + goal.rounding
    lowest = choices.constant + sum(part.min() for part in parts) - goal.rounding
    return highest < goal.low or lowest > goal.high


def _choices(
    tables: Tables, goal: Goal, batch: Batch, scratch: Scratch, trees: Trees, person: int
) -> Choices:
    options = [scratch.options[span["start"] : span["stop"]] for span in scratch.spans[0]]
    moved = [] if goal.bans_bins else batch.earlier[person] != scratch.levers["present_cell"]
    earlier = [np.flatnonzero(levers) for levers in moved]
    leaves = reachable_leaves(trees, scratch.places, options)
    return Choices(options, _joints(tables, scratch), scratch.nodes[0]["constant"], earlier, leaves)


def _joints(tables: Tables, scratch: Scratch) -> list[Joint]:
    levers = tables.levers
    lever_at = {len(tables.first_cells) + column: at for at, column in enumerate(levers["column"])}
    zone_counts = tables.cells["zone"][levers["first_cell"] + levers["cell_count"] - 1] + 1
    joints = []
    for term, start in zip(tables.terms, scratch.term_starts.tolist(), strict=True):
        places = tables.axes["place"][term["first_lever_axis"] : term["last_axis"]]
        if len(places) > 1:
            joined = [lever_at[place] for place in places]
            shape = zone_counts[joined].tolist()
            table = tables.numbers[start : start + math.prod(shape)].reshape(shape)
            joints.append(Joint(tuple(joined), table))
    return joints


def _score(tables: Tables, scratch: Scratch, plan: np.ndarray) -> float:
    """In the model's own order of terms."""
    places, columns = scratch.places.astype(int), tables.levers["column"]
    places[columns], places[len(tables.first_cells) + columns] = plan["cell"], plan["zone"]
    score = scratch.state[0]["intercept"]
    for term in tables.terms:
        axes = tables.axes[term["first_axis"] : term["last_axis"]]
        score += tables.numbers[term["start"] + places[axes["place"]] @ axes["stride"]]
    return score
