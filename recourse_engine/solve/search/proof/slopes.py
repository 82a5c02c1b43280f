"""Bounds the terms that are straight lines.

Like a follower, a slope has an owner: one of the open drivers that its column depends on. Each
block of the owner is credited with the most that the slope can add under that block.
"""

import numpy as np

from recourse_engine.solve.jit import inlined, kernel
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.proof.followers import NO_OWNER, take_all_blocks, widest_open
from recourse_engine.solve.search.proof.intervals import run, set_range
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.variables import DRIVER

LARGEST = 1e100
"""Stands for no bound. Infinity would make a NaN of the relaxation's differences."""


@inlined
def slope_range(links: Links, slope: np.record) -> tuple[float, float]:
    register = links.registers[slope.register]
    if register.low > register.high:
        return 0.0, 0.0
    first = slope.weight * (register.low - slope.centre)
    last = slope.weight * (register.high - slope.centre)
    missing = 0.0 if register.null else first
    return min(first, last, missing), max(first, last, missing)


@inlined
def most_added(links: Links, slope: np.record, side: float) -> float:
    """With room for the rounding of a sum in which it is the largest part."""
    low, high = slope_range(links, slope)
    most = min(max(high if side > 0 else -low, -LARGEST), LARGEST)
    return most + 1e-14 * abs(most)


@kernel
def credit_slopes(links: Links, scratch: Scratch, levers: int) -> None:
    state = scratch.state[0]
    places = links.models[scratch.nodes[state.depth].model].slopes
    slopes = links.slopes[places.start : places.stop]
    for at in range(levers):
        if scratch.levers[at].kind == DRIVER:
            take_all_blocks(links, scratch, at)
    run(links, links.head[0].moving)
    for slope in slopes:
        slope.owner = widest_open(links, slope.drivers, levers)
        state.need -= most_added(links, slope, state.side) if slope.owner == NO_OWNER else 0.0
    for at in range(levers):
        link, span = links.variables[at], scratch.spans[state.depth, at]
        if not link.drivers & links.head[0].open_drivers:
            continue
        for option in scratch.options[span.start : span.stop]:
            block = links.blocks[option.slot]
            set_range(links.registers[link.register], block.low, block.high)
            run(links, link.instructions)
            block.credit = 0.0
            for slope in slopes:
                block.credit += most_added(links, slope, state.side) if slope.owner == at else 0.0
            option.gain_bound += block.credit
        take_all_blocks(links, scratch, at)
        run(links, link.instructions)
