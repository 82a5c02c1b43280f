"""How far each input has moved between periods."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.over_time.digest import Period, Sketch

MORE_MISSING, SURE = 0.05, 4.5
"""A share of missing values must move by so much, and by so many standard errors."""
BINS, EMPTY_BIN = 10, 0.5


class Drift(NamedTuple):
    period: str
    column: str
    stability_index: float
    """Against the first period that has the column."""
    missing: float
    missing_before: float
    new_levels: list[str]
    alert: bool


def drifts(periods: Sequence[Period]) -> Iterator[Drift]:
    first, last, seen = dict[str, Sketch](), dict[str, Sketch](), dict[str, set[str]]()
    for period in periods:
        for name, sketch in period.digest.sketches.items():
            start, before = first.setdefault(name, sketch), last.get(name, sketch)
            known, hide_below = seen.setdefault(name, {*sketch.levels}), period.digest.hide_below
            # One that was merely too rare to be kept before is not new.
            new = [
                x
                for x, n in sketch.levels.items()
                if x not in known and n >= 4 * max(hide_below, 1)
            ]
            shares = (
                math.nan if 0 < x.missing < hide_below else x.missing / x.rows
                for x in (sketch, before)
            )
            index = stability_index(start, sketch)
            yield Drift(
                period.label,
                sketch.label,
                index,
                next(shares),
                next(shares),
                new,
                _has_gone(before, sketch),
            )
            known.update(sketch.levels)
            last[name] = sketch


def _has_gone(before: Sketch, now: Sketch) -> bool:
    rise = now.missing / now.rows - before.missing / before.rows
    share = (now.missing + before.missing) / (now.rows + before.rows)
    error = math.sqrt(share * (1 - share) * (1 / now.rows + 1 / before.rows))
    return rise >= max(MORE_MISSING, SURE * error)


def stability_index(first: Sketch, second: Sketch) -> float:
    """Over the first one's tenths or levels, with the missing as one more bin."""
    levels = list(first.levels | second.levels)
    edges = np.unique(first.quantiles[:: len(first.quantiles) // BINS or 1][1:])
    was, now = (_shares(sketch, edges, levels) for sketch in (first, second))
    return float((now - was) @ np.log(now / was))


def _shares(sketch: Sketch, edges: np.ndarray, levels: list[str]) -> np.ndarray:
    known = sketch.rows - sketch.missing
    below = np.searchsorted(sketch.quantiles, edges) / max(len(sketch.quantiles), 1) * known
    counts = [*np.diff(below, prepend=0), *(sketch.levels.get(level, 0) for level in levels)]
    return np.maximum([*counts, known - sum(counts), sketch.missing], EMPTY_BIN) / sketch.rows
