"""Watches a series of estimates for a shift, with a bound on the chance of a false alarm.

For each period at which a shift may have begun, the likelihood ratio of a shift of unknown size is
a martingale while nothing changes. Their sum is Shiryaev and Roberts's statistic, and by Ville's
inequality it reaches `periods / chance` within so many periods with at most that chance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

USUAL_SHIFT = 2.0
"""In multiples of the least that matters."""


class Shift(NamedTuple):
    seen_at: int
    began_at: int
    before: float
    after: float


def shifts(
    values: np.ndarray,
    errors: np.ndarray,
    least: float,
    periods: Sequence[int],
    chances: Sequence[float],
) -> Iterator[Shift]:
    """Only those of at least `least`. After one, the series is held to its new level.

    `periods` and `chances` give for each estimate the length of a year, and the chance in one.
    """
    weights = 1 / np.maximum(errors, least / 1000) ** 2
    totals, sums = (np.append(0, np.cumsum(x)) for x in (weights, weights * values))
    start, prior = 0, (USUAL_SHIFT * least) ** 2
    for now in range(1, len(values)):
        began = np.arange(max(start + 1, now - periods[now] + 1), now + 1)
        early, late = totals[began] - totals[start], totals[now + 1] - totals[began]
        before, after = (sums[began] - sums[start]) / early, (sums[now + 1] - sums[began]) / late
        variance = 1 / early + 1 / late
        shrunk = prior / (variance + prior)
        logs = ((after - before) ** 2 / variance * shrunk + np.log1p(-shrunk)) / 2
        logs[np.abs(after - before) < least] = -np.inf
        if logs.max() > 0 and special.logsumexp(logs) >= np.log(periods[now] / chances[now]):
            best = int(logs.argmax())
            start = int(began[best])
            yield Shift(now, start, float(before[best]), float(after[best]))
