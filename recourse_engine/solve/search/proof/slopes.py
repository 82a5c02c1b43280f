"""Bounds the terms that are straight lines.

Like a follower, a slope has an owner: one of the open drivers that its column depends on. Each
block of the owner is credited with the most that the slope can add under that block. Where the
column is the driver's own, and its cost is a straight line too, the block is credited for its
nearest step, and the rest of it is a stretch that the relaxation has to pay for.
"""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.drivers import present_value
from recourse_engine.solve.search.accept.intervals import run, set_range
from recourse_engine.solve.search.accept.slope_ranges import most_added, slopes_of, with_room
from recourse_engine.solve.search.lookups import NO_OWNER
from recourse_engine.solve.search.proof.followers import take_all_blocks, widest_open
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Tables
from recourse_engine.solve.variables import DRIVER


@kernel
def credit_slopes(tables: Tables, links: Links, batch: Batch, scratch: Scratch) -> None:
    state, levers = scratch.state[0], batch.starts.shape[1]
    for at in range(levers):
        scratch.levers[at].stretches, links.variables[at].rise = False, 0.0
        if scratch.levers[at].kind == DRIVER:
            take_all_blocks(links, scratch, at)
    run(links, links.head[0].moving)
    for slope in slopes_of(links, scratch):
        slope.owner = widest_open(links, slope.drivers, levers)
        if slope.owner == NO_OWNER:
            state.need -= most_added(links, slope, state.side)
            continue
        link = links.variables[slope.owner]
        if slope.register == link.register and link.percentiles.start == link.percentiles.stop:
            _stretch_blocks(tables, links, batch, scratch, slope)
    for at in range(levers):
        if links.variables[at].drivers & links.head[0].open_drivers:
            _credit_blocks(links, scratch, at)


@kernel
def _stretch_blocks(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, slope: np.record
) -> None:
    state, at = scratch.state[0], slope.owner
    rise, rate, span = (
        state.side * slope.weight,
        tables.levers[at].rate,
        scratch.spans[state.depth, at],
    )
    present, is_second = present_value(tables, batch, scratch, at), scratch.levers[at].stretches
    for option in scratch.options[span.start : span.stop]:
        block, stretch = links.blocks[option.slot], scratch.stretches[option.slot]
        near, far = (block.low, block.high) if block.low >= present else (block.high, block.low)
        option.gain_bound += with_room(rise * (near - slope.centre))
        stretch.gain = with_room(rise * (far - near)) + (stretch.gain if is_second else 0.0)
        stretch.cost = rate * abs(far - near)
    scratch.levers[at].stretches, slope.owner = True, NO_OWNER
    links.variables[at].rise += rise


@kernel
def _credit_blocks(links: Links, scratch: Scratch, at: int) -> None:
    state, link, slopes, owned = scratch.state[0], links.variables[at], slopes_of(links, scratch), 0
    for slope in slopes:
        owned += slope.owner == at
    if not owned:
        return
    span = scratch.spans[state.depth, at]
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
