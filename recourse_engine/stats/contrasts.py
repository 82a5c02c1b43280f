"""The difference and the ratio of two estimates, and the evidence that they differ."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from recourse_engine.stats.estimates import Z95, Bounds, Estimate, Mean, Normal, Share, Values

LARGEST_BUDGET = 1e300
LARGEST_Z = 12.0
"""p-values are floored at this many deviations, about 4e-33."""


class Contrast(NamedTuple):
    difference: float
    low: float
    high: float
    ratio: float = math.nan
    ratio_low: float = math.nan
    ratio_high: float = math.nan
    complement_ratio: float = math.nan
    """For shares: that of those who lack the thing, such as 5.1% against 3.2% with no recourse."""
    complement_ratio_low: float = math.nan
    complement_ratio_high: float = math.nan


def contrast(first: Estimate | Values, second: Estimate | Values) -> Contrast:
    if isinstance(first, Values) or isinstance(second, Values):
        assert isinstance(first, Values) and isinstance(second, Values)
        distance = _curve_distance(first, second)
        # Kolmogorov's band holds at all budgets at once, so also where the curves lie furthest
        # apart in this direction.
        room = float(special.kolmogi(0.05)) / math.sqrt(_joint_size(first, second))
        return Contrast(distance, max(distance - room, -1.0), min(distance + room, 1.0))
    if isinstance(first, Normal) and isinstance(second, Normal):
        gap, lacks = first.minus(second), (first.complement(), second.complement())
        return Contrast(
            gap.value, *gap.bounds(Z95), *_paired_ratio(first, second), *_paired_ratio(*lacks)
        )
    a, b, of_a, of_b = first.value, second.value, first.bounds(Z95), second.bounds(Z95)
    found = (*difference_of(a, of_a, b, of_b), *ratio_of(a, of_a, b, of_b))
    if not isinstance(first, Share):
        return Contrast(*found)
    lacks_a, lacks_b = (1 - of_a[1], 1 - of_a[0]), (1 - of_b[1], 1 - of_b[0])
    return Contrast(*found, *ratio_of(1 - a, lacks_a, 1 - b, lacks_b))


def _paired_ratio(first: Normal, second: Normal) -> tuple[float, float, float]:
    gap = first.log().minus(second.log())
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([gap.value, *gap.bounds(Z95)]).tolist()
    return ratio, low, high


def p_value(first: Estimate | Values, second: Estimate | Values) -> float:
    """Two-sided. Shares and means must also pass a test that treats the groups as one.

    An interval is tuned for 95%. The correction for many comparisons reaches far into its tails,
    where a small group with a rare outcome or a long tail would otherwise be flagged too often.
    """
    if isinstance(first, Values) or isinstance(second, Values):
        assert isinstance(first, Values) and isinstance(second, Values)
        scaled = abs(_curve_distance(first, second)) * math.sqrt(_joint_size(first, second))
        return max(float(special.kolmogorov(scaled)), 2 * float(special.ndtr(-LARGEST_Z)))
    if isinstance(first, Normal) and isinstance(second, Normal):
        gap = first.minus(second)
        z = min(abs(gap.value) / gap.error, LARGEST_Z) if gap.error > 0 else 0.0
        return 2 * float(special.ndtr(-z))
    found = _interval_p_value(first, second)
    if isinstance(first, Share) and isinstance(second, Share):
        return max(found, _fisher_p_value(first, second))
    if isinstance(first, Mean) and isinstance(second, Mean):
        return max(found, _permutation_p_value(first, second))
    return found


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusts for all the comparisons together, however they depend on each other."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def _difference_bounds(a: float, of_a: Bounds, b: float, of_b: Bounds) -> Bounds:
    """MOVER (Zou and Donner): each end takes its variance from the ends that face each other."""
    if math.isinf(a) or math.isinf(b):
        low, high = of_a[0] - of_b[1], of_a[1] - of_b[0]
    else:
        low = a - b - math.hypot(a - of_a[0], of_b[1] - b)
        high = a - b + math.hypot(of_a[1] - a, b - of_b[0])
    return (-math.inf if math.isnan(low) else low), (math.inf if math.isnan(high) else high)


def difference_of(a: float, of_a: Bounds, b: float, of_b: Bounds) -> tuple[float, float, float]:
    return a - b, *_difference_bounds(a, of_a, b, of_b)


def ratio_of(a: float, of_a: Bounds, b: float, of_b: Bounds) -> tuple[float, float, float]:
    with np.errstate(all="ignore"):
        log_a, low_a, high_a, log_b, low_b, high_b = np.log([a, *of_a, b, *of_b]).tolist()
        low, high = np.exp(_difference_bounds(log_a, (low_a, high_a), log_b, (low_b, high_b)))
        return float(np.divide(a, b)), float(low), float(high)


def _interval_p_value(first: Estimate, second: Estimate) -> float:
    """The level at which the interval of the difference just touches 0."""
    higher, lower = (first, second) if first.value > second.value else (second, first)

    def clearance(z: float) -> float:
        low, _ = _difference_bounds(higher.value, higher.bounds(z), lower.value, lower.bounds(z))
        return math.atan(low) if low > 0 else math.atan(low) - 1e-9  # touching is not clearing

    if not higher.value > lower.value or clearance(1e-6) < 0:
        return 1.0
    z = (
        LARGEST_Z
        if clearance(LARGEST_Z) > 0
        else optimize.bisect(clearance, 1e-6, LARGEST_Z, xtol=1e-4)
    )
    return 2 * float(special.ndtr(-z))


def _fisher_p_value(first: Share, second: Share) -> float:
    sizes = round(first.size), round(second.size)
    hits = round(first.value * sizes[0]), round(second.value * sizes[1])
    if first.value > second.value:
        hits = sizes[0] - hits[0], sizes[1] - hits[1]
    # The lower tail, as the upper tail of the other group: SciPy sums that one quickly.
    return min(1.0, 2 * float(stats.hypergeom.sf(hits[1] - 1, sum(sizes), sum(hits), sizes[1])))


def _permutation_p_value(first: Mean, second: Mean) -> float:
    """Under random labels, the group's mean has known moments. A gamma curve fits three."""
    size, total = first.size, first.size + second.size
    mean = (size * first.value + second.size * second.value) / total
    variance = third = 0.0
    for part in (first, second):
        shift, share = part.value - mean, part.size / total
        variance += share * (part.variance + shift**2)
        third += share * (part.third + 3 * shift * part.variance + shift**3)
    if variance <= 0 or total <= 2:
        return 1.0
    spread = (total - size) / (size * (total - 1))
    skew = third / variance**1.5 * (total - 2 * size) / ((total - 2) * size * math.sqrt(spread))
    z = (first.value - mean) / math.sqrt(variance * spread)
    return min(1.0, 2 * float(stats.pearson3.sf(abs(z), skew if z > 0 else -skew)))


def _joint_size(first: Values, second: Values) -> float:
    return first.size * second.size / (first.size + second.size)


def _curve_distance(first: Values, second: Values) -> float:
    """The widest gap between the shares within a budget, first less second, over all budgets."""
    # Both curves only rise, so the gap peaks at a step of the shorter list or just before one.
    steps = np.minimum(min(first.ascending, second.ascending, key=len), LARGEST_BUDGET)
    widest, slack = 0.0, 1 + first.tolerance

    def lead(ahead: Values, behind: Values, budgets: np.ndarray) -> np.ndarray:
        """The curve that is behind gets the benefit of any rounding."""
        shares = behind.weight_up_to(budgets * slack) / behind.total
        return np.maximum(ahead.weight_up_to(budgets) / ahead.total - shares, 0)

    for budgets in (steps, np.nextafter(steps / slack, -np.inf) * (1 - first.tolerance * 1e-6)):
        gaps = lead(first, second, budgets) - lead(second, first, budgets)
        widest = max(widest, float(gaps[np.argmax(np.abs(gaps))]), key=abs)
    return widest
