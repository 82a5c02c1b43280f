"""Makes a follower that is a weighted sum of drivers pay for its cell.

In every plan, the sum's change less the follower's is 0. So any multiple of that difference can be
added to the score. Each variable then bears its own part, as a toll on its options, and the
follower may take any cell. The multiples are only sought where the bound is least.
"""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel, signed
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.drivers import cell_ends
from recourse_engine.solve.search.accept.intervals import run_within
from recourse_engine.solve.search.proof.followers import take_all_blocks
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.tables import Tables
from recourse_engine.solve.variables import DRIVER

STEPS = 6
LEAST_PRICE = 2.0
"""In slacks, of all that the cutoff leaves."""


@kernel
def open_sums(links: Links) -> None:
    """For a person who has changed nothing yet. A formula may disagree with their record."""
    links.head[0].toll_price = 0.0
    for link in links.variables:
        link.is_tolled, link.toll, link.present = False, 0.0, links.registers[link.register].low
    for each in links.sums:
        follower, formula = links.variables[each.follower], links.registers[each.register]
        each.jump, each.multiple = formula.low - follower.present, 0.0
        follower.is_tolled = abs(each.jump) < np.inf


@kernel
def set_tolls(tables: Tables, links: Links, scratch: Scratch) -> float:
    """Returns the part that no option bears."""
    rest = 0.0
    for at in range(links.boxes.shape[1] if len(links.sums) else 0):
        if scratch.levers[at].kind == DRIVER:
            take_all_blocks(links, scratch, at)
            _space_driver(links, scratch, at)
    if len(links.sums):
        run_within(links, links.head[0].moving)
    for each in links.sums:
        _space_follower(links, each)
        if links.variables[each.follower].is_tolled:
            rest += max(each.multiple * each.jump, 0.0)
            for term in links.terms[each.terms.start : each.terms.stop]:
                _best_option(tables, links, scratch, signed(term.variable), 0.0)
                link = links.variables[term.variable]
                rest += 1e-13 * abs(each.multiple * term.weight * link.present)
    return rest


@kernel
def _space_driver(links: Links, scratch: Scratch, at: int) -> None:
    link, first = (
        links.variables[at],
        scratch.options[scratch.spans[scratch.state[0].depth, at].start],
    )
    register, step = links.registers[link.register], link.numerator / max(link.denominator, 1e-100)
    is_even = link.denominator > 0 and not link.log10 and link.bits == 64
    is_even = is_even and (first.moves or _is_whole(link.present / step))
    link.origin, link.spacing = (
        register.low,
        0.0 if register.low == register.high else step if is_even else -1.0,
    )


@kernel
def _space_follower(links: Links, each: np.record) -> None:
    """A sum of even steps reaches only some values of a cell.

    A toll on the very edge of the cell would leave a gap that no split closes.
    """
    follower, spacing = links.variables[each.follower], 0.0
    origin, is_even = follower.present, each.jump == 0
    for term in links.terms[each.terms.start : each.terms.stop - 1]:
        link = links.variables[term.variable]
        origin, step = (
            origin + term.weight * (link.origin - link.present),
            abs(term.weight) * link.spacing,
        )
        fine, coarse = min(spacing, step), max(spacing, step)
        is_even = is_even and step >= 0 and (fine == 0 or _is_whole(coarse / fine))
        spacing = fine if fine > 0 else coarse
    follower.origin, follower.spacing = origin, spacing if is_even else -1.0


@inlined
def _is_whole(value: float) -> bool:
    return abs(value - np.rint(value)) <= 1e-15 * abs(value)


@inlined
def _ends_reached(links: Links, at: int, cell: int) -> tuple[float, float]:
    link, (low, high) = links.variables[at], cell_ends(links, at, cell)
    register, origin, spacing = links.registers[link.register], link.origin, link.spacing
    if spacing > 0:
        is_exact = spacing == np.rint(spacing) and origin == np.rint(origin) and abs(origin) < 1e12
        doubt = 0.0 if is_exact else 1e-6 + 1e-12 * abs(origin) / spacing
        low = max(low, origin + (np.ceil((low - origin) / spacing - doubt) - doubt) * spacing)
        high = min(
            high, origin + (np.ceil((high - origin) / spacing + doubt) - 1 + doubt) * spacing
        )
    return max(low, register.low), min(high, register.high)


@kernel
def seek_tolls(tables: Tables, links: Links, scratch: Scratch) -> None:
    """One sum after another. The bound is convex in each multiple."""
    for each in links.sums:
        if not links.variables[each.follower].is_tolled:
            continue
        at, step = 0.0, max(abs(each.multiple) / 4, _usual_step(links, scratch, each))
        best, least = 0.0, np.inf
        low, low_bound, low_slope = -np.inf, 0.0, 0.0
        high, high_bound, high_slope = np.inf, 0.0, 0.0
        for _ in range(STEPS):
            bound, slope = _bound_at(tables, links, scratch, each, at)
            best, least = (at, bound) if bound < least else (best, least)
            if (
                slope == 0
                or (slope == low_slope and high < np.inf)
                or (slope == high_slope and low > -np.inf)
            ):
                break
            if slope < 0:
                low, low_bound, low_slope = at, bound, slope
            else:
                high, high_bound, high_slope = at, bound, slope
            if high - low == np.inf:
                at, step = at + (step if slope < 0 else -step), 4 * step
            else:
                at = low + (low_bound - high_bound + high_slope * (high - low)) / (
                    high_slope - low_slope
                )
        _raise_multiple(links, each, best)


@kernel
def tolls_as_costs(scratch: Scratch, rest: float) -> None:
    """So that they rise and fall with the price. Alone, it could not leave the tolls' ridge."""
    state = scratch.state[0]
    price = scratch.nodes[state.depth].price
    state.need, state.rebate = (state.need, rest / price) if price > 0 else (state.need - rest, 0.0)
    for span in scratch.spans[state.depth]:
        for option in scratch.options[span.start : span.stop]:
            option.gain_bound += 0.0 if price > 0 else option.toll
            option.toll = option.toll / price if price > 0 else 0.0


@kernel
def scale_tolls(links: Links, scratch: Scratch) -> None:
    """To the node's price. That is kept above 0, where tolls could never show a cell to be dear."""
    state, head = scratch.state[0], links.head[0]
    node = scratch.nodes[state.depth]
    node.price = max(node.price, LEAST_PRICE * node.slack / (state.cutoff - state.least_cost))
    factor, head.toll_price = (
        node.price / head.toll_price if head.toll_price > 0 else 1.0,
        node.price,
    )
    for each in links.sums:
        _raise_multiple(links, each, each.multiple * (factor - 1))


@kernel
def _raise_multiple(links: Links, each: np.record, by: float) -> None:
    """A variable's `toll` is for each unit of its change."""
    each.multiple += by
    for link in links.variables:
        link.toll = 0.0
    for other in links.sums:
        for term in links.terms[other.terms.start : other.terms.stop]:
            links.variables[term.variable].toll += other.multiple * term.weight


@inlined
def _usual_step(links: Links, scratch: Scratch, each: np.record) -> float:
    register = links.registers[links.variables[each.follower].register]
    return min(max(scratch.state[0].slack, 1e-3), 1.0) / max(register.high - register.low, 1e-9) / 4


@kernel
def _bound_at(
    tables: Tables, links: Links, scratch: Scratch, each: np.record, more: float
) -> tuple[float, float]:
    """The part of the bound that this sum's multiple moves, and its slope."""
    slope = each.jump if (each.multiple + more) * each.jump > 0 else 0.0
    bound = (each.multiple + more) * slope
    for term in links.terms[each.terms.start : each.terms.stop]:
        value, change = _best_option(
            tables, links, scratch, signed(term.variable), more * term.weight
        )
        bound, slope = bound + value, slope + term.weight * change
    return bound, slope


@kernel
def _best_option(
    tables: Tables, links: Links, scratch: Scratch, at: int, more: float
) -> tuple[float, float]:
    """Sets the options' tolls. Returns the best priced gain bound, and the change that has it."""
    state, link, span = (
        scratch.state[0],
        links.variables[at],
        scratch.spans[scratch.state[0].depth, at],
    )
    toll, present, price, best, change = (
        link.toll + more,
        link.present,
        scratch.nodes[state.depth].price,
        -np.inf,
        0.0,
    )
    is_driver = scratch.levers[at].kind == DRIVER
    rate = tables.levers[at].rate * (link.percentiles.start == link.percentiles.stop)
    for option in scratch.options[span.start : span.stop]:
        if is_driver:
            block = links.blocks[option.slot]
            near, far = (block.low, block.high) if block.low >= present else (block.high, block.low)
        else:
            near, far = _ends_reached(links, at, signed(option.cell))
        further = rate * abs(far - near) * is_driver
        is_far = toll * (far - near) > price * further
        end = (far if is_far else near) - present
        option.toll = toll * end - (price * further if is_far else 0.0)
        option.toll += 1e-13 * abs(toll * end)
        value = option.gain_bound - price * option.cost + option.toll
        best, change = (value, end) if value > best else (best, change)
    state.work += 3 * (span.stop - span.start)
    return best, change
