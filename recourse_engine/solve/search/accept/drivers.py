"""A driver's options are blocks of its steps, which are split finer as the search closes in.

So a driver may have any number of steps. A block costs what its nearest step costs, and the
blocks of a node hold each of the driver's live steps once.
"""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.links import BLOCKS, Links
from recourse_engine.solve.search.accept.widths import narrowed
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Tables
from recourse_engine.solve.variables import STAYS

FEW_BLOCKS = 8


@kernel
def present_value(tables: Tables, batch: Batch, scratch: Scratch, at: int) -> float:
    return batch.values[scratch.state[0].person, 1 + tables.levers[at].column]


@kernel
def count_up_to(numbers: np.ndarray, start: int, stop: int, value: float) -> int:
    """How many of some rising numbers are at most the value."""
    low, high = signed(start), signed(stop)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if numbers[middle] <= value else (low, middle)
    return low - start


@kernel
def cell_of(links: Links, at: int, value: float) -> int:
    cuts = links.variables[at].cuts
    return 1 + count_up_to(links.numbers, cuts.start, cuts.stop, value)


@inlined
def cell_ends(links: Links, at: int, cell: int) -> tuple[float, float]:
    """The missing cell counts as the lowest."""
    cuts = links.variables[at].cuts
    above = signed(cuts.start) + max(cell, 1) - 1
    return links.numbers[above - 1] if cell > 1 else -np.inf, links.numbers[
        above
    ] if above < cuts.stop else np.inf


@kernel
def value_at(links: Links, at: int, step: int) -> float:
    """As `Variables.value_at`."""
    link = links.variables[at]
    if link.denominator == 0:
        return float(step)
    value = np.float64(step) * link.numerator / link.denominator
    value = np.log10(value) if link.log10 else value
    if link.bits < 64:
        stored = narrowed(value, link.bits)
        return value if cell_of(links, at, value) == cell_of(links, at, stored) else stored
    return value


@kernel
def is_code(links: Links, at: int, value: float) -> bool:
    link, found = links.variables[at], False
    for place in range(link.codes.start, link.codes.stop):
        found |= links.numbers[place] == narrowed(value, link.bits)
    return found


@kernel
def list_blocks(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int, top: int
) -> int:
    """Gives a driver of the root its options. Its levels, if it has those, are listed already."""
    span, node = scratch.spans[0, at], scratch.nodes[0]
    for index in range(span.start, top):
        option, block = scratch.options[index], links.blocks[node.blocks_top]
        block.near = block.far = signed(option.cell) - 1
        block.low = block.high = (
            block.near if option.moves else present_value(tables, batch, scratch, at)
        )
        option.gain, option.zone, option.slot = 0.0, 0, node.blocks_top
        node.blocks_top += 1
    scratch.options[span.start].cell = scratch.levers[at].present_cell = STAYS
    start = batch.starts[scratch.state[0].person, at]
    for steps in (start.up, start.down):
        if steps.exist:
            top = _add_blocks(
                tables, links, batch, scratch, at, steps, signed(BLOCKS), signed(span.start), top
            )
    return top


@kernel
def refine(tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int) -> bool:
    """Splits a driver's blocks once few are left. False if out of memory."""
    depth = scratch.state[0].depth
    span, node = scratch.spans[depth, at], scratch.nodes[depth]
    count = signed(span.stop) - span.start
    if count > FEW_BLOCKS or not has_wide_block(links, scratch, at):
        return True
    if node.top + BLOCKS > len(scratch.options) or node.blocks_top + BLOCKS > len(links.blocks):
        return False
    start = top = signed(node.top)
    for index in range(span.start, span.stop):
        option = scratch.options[index]
        if option.moves:
            block = links.blocks[option.slot]
            top = _add_blocks(tables, links, batch, scratch, at, block, BLOCKS // count, start, top)
        else:
            scratch.options[top] = option
            top += 1
    span.start, span.stop, node.top = start, top, top
    return True


@kernel
def spare_option(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int, step: int, place: int
) -> None:
    """Writes one step as an option above the node's own. The caller gives the block back."""
    _add_parts(tables, links, batch, scratch, at, (step, step, signed(1)), place, place)


@kernel
def has_wide_block(links: Links, scratch: Scratch, at: int) -> bool:
    span, found = scratch.spans[scratch.state[0].depth, at], False
    for index in range(span.start, span.stop):
        block = links.blocks[scratch.options[index].slot]
        found |= block.near != block.far
    return found


@kernel
def _add_blocks(
    tables: Tables,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    at: int,
    steps: np.record,
    parts: int,
    start: int,
    top: int,
) -> int:
    return _add_parts(
        tables, links, batch, scratch, at, (steps.near, steps.far, signed(parts)), start, top
    )


@kernel
def _add_parts(
    tables: Tables,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    at: int,
    steps: tuple[int, int, int],
    start: int,
    top: int,
) -> int:
    """Parts the steps from near to far, and sorts the parts into the options by cost."""
    near, far, parts = steps
    node, count, way = (
        scratch.nodes[scratch.state[0].depth],
        abs(far - near) + 1,
        1 if far >= near else -1,
    )
    done = 0
    for part in range(1, min(parts, count) + 1):
        # Most plans are near, so a long range starts with blocks that grow with the distance.
        grows = count > BLOCKS**2 and scratch.state[0].is_listing
        end = signed(count ** (part / parts)) if grows else count * part // parts
        end = count if part == parts else min(max(end, done + 1), count)
        block = links.blocks[node.blocks_top]
        block.near, block.far, done = near + way * done, near + way * (end - 1), end
        first, last = value_at(links, at, block.near), value_at(links, at, block.far)
        block.low, block.high = min(first, last), max(first, last)
        cost, place = _cost_at(tables, links, batch, scratch, at, first), top
        while place > start and scratch.options[place - 1].cost > cost:
            scratch.options[place] = scratch.options[place - 1]
            place -= 1
        option = scratch.options[place]
        option.cost, option.gain, option.moves = cost, 0.0, True
        option.message, option.toll = 0, 0.0
        option.cell, option.zone, option.slot = cell_of(links, at, first), 0, node.blocks_top
        node.blocks_top += 1
        top += 1
        if done == count:
            break
    return top


@kernel
def _cost_at(
    tables: Tables, links: Links, batch: Batch, scratch: Scratch, at: int, value: float
) -> float:
    lever, points, position = tables.levers[at], links.variables[at].percentiles, value
    count = signed(points.stop) - points.start
    if count:
        passed = count_up_to(links.numbers, points.start, points.stop, value)
        below = points.start + max(passed - 1, 0)
        position = links.numbers[below + count]
        if 0 < passed < count:
            rise = links.numbers[below + count + 1] - position
            slope = rise / (links.numbers[below + 1] - links.numbers[below])
            position += slope * (value - links.numbers[below])
    start = batch.starts[scratch.state[0].person, at]
    return lever.flat_cost + lever.rate * abs(position - start.position)
