"""Each main figure and gap by period, with the alerts of a sequential test."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.metrics import Metric
from recourse_engine.analysis.over_time.changes import has_widened
from recourse_engine.analysis.over_time.digest import FOLLOWED, Period, Point
from recourse_engine.analysis.rows import NO_FIGURE, Figure
from recourse_engine.population.attributes import EVERYONE
from recourse_engine.stats.contrasts import difference_of, ratio_of
from recourse_engine.stats.estimates import Z95
from recourse_engine.stats.sequential import Shift, shifts


class Observed(NamedTuple):
    """A group's figure in one period, or pooled over several."""

    first: int
    last: int
    point: Point
    reference: Point | None


@dataclass(frozen=True)
class Entry:
    first: int
    last: int
    value: Figure
    gap: Figure = NO_FIGURE
    """A difference of rates, or a ratio of costs."""
    is_tested: bool = False
    alert: Shift | None = None
    """Its places are those of periods, and for a cost its levels are logarithms."""


class Series(NamedTuple):
    attribute: str
    group: str
    reference: str | None
    metric: Metric
    entries: list[Entry]

    def watched(self, entry: Entry) -> Figure:
        return entry.value if self.attribute == EVERYONE else entry.gap


def references_of(periods: Sequence[Period]) -> dict[str, str]:
    """The earliest, since the largest group may change."""
    return {k: x for period in reversed(periods) for k, x in period.digest.references.items()}


def series_of(periods: Sequence[Period], observed: Sequence[Observed]) -> list[Series]:
    found, references = dict[tuple[str, str, str], Series](), references_of(periods)
    for each in sorted(observed, key=lambda each: each.last):
        attribute, group, name = key = each.point[:3]
        series = Series(attribute, group, references.get(attribute), FOLLOWED[name], [])
        found.setdefault(key, series).entries.append(_entry(each, periods))
    tests = Counter(x.last for series in found.values() for x in series.entries if x.is_tested)
    most = np.maximum.accumulate([max(tests[at], 1) for at in range(len(periods))]).tolist()
    return [_with_alerts(series, periods, most) for series in found.values()]


def _entry(observed: Observed, periods: Sequence[Period]) -> Entry:
    first, last, point, reference = observed
    digest, gap = periods[last].digest, NO_FIGURE
    if reference and reference.group != point.group:
        a, b = point.figure, reference.figure
        compare = difference_of if FOLLOWED[point.metric].is_rate else ratio_of
        gap = Figure(*compare(a.value, a[1:], b.value, b[1:]))
    sizes = (x.people for x in (point, reference) if x and x.people is not None)
    is_tested = (point.attribute == EVERYONE or gap.exists) and min(
        sizes, default=math.inf
    ) >= digest.statistics.min_group_size
    # The same audit again is no further evidence.
    is_repeat = last > 0 and digest.fingerprints == periods[last - 1].digest.fingerprints
    return Entry(first, last, point.figure, gap, is_tested and not is_repeat)


def _with_alerts(series: Series, periods: Sequence[Period], tests: list[int]) -> Series:
    """The chance of a false alarm is shared out among all the series that are tested."""
    metric, settings = series.metric, periods[-1].digest.statistics
    with np.errstate(all="ignore"):
        figures = np.array([series.watched(entry) for entry in series.entries])
        figures = figures if metric.is_rate else np.log(figures)
    places = [
        at for at, x in enumerate(series.entries) if x.is_tested and np.isfinite(figures[at]).all()
    ]
    values, low, high = figures[places].T
    lasts, entries = [series.entries[at].last for at in places], list(series.entries)
    years = [periods[last].a_year for last in lasts]
    chances = [settings.significance / tests[last] for last in lasts]
    errors, least = (high - low) / (2 * Z95), metric.material_size(settings)
    for shift in shifts(values, errors, least, years, chances):
        if _is_for_the_worse(series, shift, errors[shift.seen_at], least):
            began, at = entries[places[shift.began_at]].first, places[shift.seen_at]
            entries[at] = replace(
                entries[at], alert=shift._replace(seen_at=entries[at].last, began_at=began)
            )
    return series._replace(entries=entries)


def _is_for_the_worse(series: Series, shift: Shift, error: float, least: float) -> bool:
    if series.attribute == EVERYONE:
        return (shift.after < shift.before) == series.metric.more_is_better
    return has_widened(shift.before, shift.after, error, series.metric, least)


def alerts_of(found: Sequence[Series]) -> Iterator[tuple[Series, Shift]]:
    """The latest come first, and of those the gaps."""
    alerts = [(series, entry.alert) for series in found for entry in series.entries if entry.alert]
    yield from sorted(alerts, key=lambda x: (-x[1].seen_at, x[0].attribute == EVERYONE))
