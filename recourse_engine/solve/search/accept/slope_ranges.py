"""What a straight line can add to the score, over the range that its register holds."""

import numpy as np

from recourse_engine.solve.compiler.jit import inlined, kernel
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.scratch import Scratch

LARGEST = 1e100
"""Stands for no bound. Infinity would make a NaN of the relaxation's differences."""


@kernel
def slope_range(links: Links, slope: np.record) -> tuple[float, float]:
    register = links.registers[slope.register]
    if register.low > register.high:
        return 0.0, 0.0
    first = slope.weight * (register.low - slope.centre)
    last = slope.weight * (register.high - slope.centre)
    missing = 0.0 if register.null else first
    return min(first, last, missing), max(first, last, missing)


@kernel
def most_added(links: Links, slope: np.record, side: float) -> float:
    low, high = slope_range(links, slope)
    return with_room(min(max(high if side > 0 else -low, -LARGEST), LARGEST))


@kernel
def with_room(gain: float) -> float:
    """For the rounding of a sum in which it is the largest part."""
    return gain + 1e-14 * abs(gain)


@inlined
def slopes_of(links: Links, scratch: Scratch) -> np.ndarray:
    """Those of the node's model."""
    places = links.models[scratch.nodes[scratch.state[0].depth].model].slopes
    return links.slopes[places.start : places.stop]
