"""Bounds an average of several models, one member at a time.

Each node keeps a ceiling for each member: a prediction that none of its plans under the cutoff can
pass. With all others at their ceilings, a member must make up the rest. That gives the window on
which the node is bounded, and the bound lowers this member's ceiling in turn.
"""

import numpy as np

from recourse_engine.model.decision import PAST_ANY_SCORE
from recourse_engine.solve.compiler.jit import kernel
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.thresholds import (
    CURVE_WOBBLE,
    UNBOUNDED,
    least_score,
    prediction,
)
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Goal


@kernel
def ask_of_member(goal: Goal, links: Links, scratch: Scratch) -> None:
    """Sets the window of the node's model. All figures count towards approval."""
    state, side = scratch.state[0], goal.side
    mine = scratch.nodes[state.depth].model
    rest = state.edge - side * state.intercept
    for at in range(1, len(links.models)):
        most = side * prediction(links, links.models[at], side * scratch.ceilings[state.depth, at])
        rest -= links.models[at].share * (most + CURVE_WOBBLE) if at != mine else 0.0
    least = least_score(links, links.models[mine], rest / links.models[mine].share, side)
    floor = -PAST_ANY_SCORE * goal.score_span  # any lower would round the ceiling away
    state.asks_nothing, least = least < floor, max(least, floor)
    state.low, state.high = (least, np.inf) if side > 0 else (-np.inf, -least)


@kernel
def lower_ceiling(goal: Goal, scratch: Scratch) -> None:
    """After the relaxation, whose slack is how far the member can pass its window's edge."""
    state = scratch.state[0]
    edge, ceilings = state.low if goal.side > 0 else -state.high, scratch.ceilings[state.depth]
    most = edge + state.slack + goal.clearance + goal.rounding + 1e-14 * abs(edge)
    mine = scratch.nodes[state.depth].model
    ceilings[mine] = min(ceilings[mine], most, UNBOUNDED)
    if state.asks_nothing:
        state.slack = np.inf
