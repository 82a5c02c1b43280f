"""Reads a node's zones, scores and bands, for the proof and for the hints. It changes nothing."""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import WORK_A_NODE, Goal, Tables
from recourse_engine.solve.trees import Trees

NO_OWNER = -1


@inlined
def live_zones(scratch: Scratch, at: int) -> np.ndarray:
    lever = scratch.levers[at]
    return scratch.zones[lever.first_zone : lever.first_zone + lever.zone_count]


@inlined
def pair_score(tables: Tables, scratch: Scratch, pair: np.record, first: int, second: int) -> float:
    return tables.numbers[scratch.term_starts[pair.term] + first * pair.width + second]


@inlined
def is_spent(goal: Goal, scratch: Scratch) -> bool:
    return max(scratch.state[0].nodes, scratch.state[0].work // WORK_A_NODE) >= goal.node_limit


@inlined
def net_cost(option: np.record) -> float:
    return option.cost - option.toll


@inlined
def position_of(trees: Trees, variable: np.record, zone: int) -> int:
    """The first from this zone on."""
    return signed(trees.ranks[variable.ranks + zone])


@kernel
def best_reached(links: Links, scratch: Scratch, at: int, place: int) -> float:
    """A follower's best gain bound under its owner's option at this place."""
    span, best = scratch.spans[scratch.state[0].depth, at], -np.inf
    offset = signed(span.start) - signed(scratch.options[span.start].cell)
    for cell in range(signed(links.reached[at, place, 0]), signed(links.reached[at, place, 1]) + 1):
        best = max(best, scratch.options[offset + cell].gain_bound)
    return best
