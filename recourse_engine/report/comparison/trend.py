"""The page and the tables of a trend."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from recourse_engine import words
from recourse_engine.analysis.over_time.digest import Period
from recourse_engine.analysis.over_time.drift import Drift
from recourse_engine.analysis.over_time.series import Series, alerts_of
from recourse_engine.disclosure.shown import Shown
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Bullets, Chart, Heading, Paragraph, Table
from recourse_engine.documents.pages import as_html
from recourse_engine.population.attributes import EVERYONE
from recourse_engine.report.comparison.opening import gap_format
from recourse_engine.stats.sequential import Shift
from recourse_engine.store.folder import parquet_bytes

PAGE = "trend.html"
MOST_ALERTS, MOST_PANELS, MOST_COLUMNS, MOST_LEVELS, MOST_NOTES = 12, 8, 15, 5, 20
FIGURES = "value", "low", "high", "gap", "gap_low", "gap_high"
TABLE = pl.Schema(
    dict.fromkeys(("period", "attribute", "group", "reference", "metric"), pl.String)
    | dict.fromkeys(FIGURES, pl.Float64)
    | {"periods": pl.Int64, "alert": pl.Boolean}
)
DRIFT = pl.Schema(
    dict.fromkeys(("period", "column"), pl.String)
    | dict.fromkeys(("stability_index", "missing", "missing_before"), pl.Float64)
    | {"new_levels": pl.List(pl.String), "alert": pl.Boolean}
)
READING = (
    "The band is the 95% interval. ◆ is an alert. An upright line marks a new model (dashed) or "
    "new rules (dotted)."
)


class Alert(NamedTuple):
    period: str
    attribute: str
    """For missing values, the column."""
    group: str
    metric: str
    sentence: str


@dataclass(frozen=True)
class Trend:
    periods: Sequence[Period]
    series: Shown[list[Series]]
    drifts: Sequence[Drift]
    notes: Sequence[str]

    @cached_property
    def alerts(self) -> list[Alert]:
        """Of the last year. Missing columns come first, and then the latest."""
        recent = {period.label for period in self.periods[-self.periods[-1].a_year :]}
        gone = [_gone(drift) for drift in reversed(self.drifts) if drift.alert]
        found = [*gone, *(self._alert(*pair) for pair in alerts_of(self.series.value))]
        return [alert for alert in found if alert.period in recent]

    @property
    def verdict(self) -> str:
        span = f"{self.periods[0].label} to {self.periods[-1].label}"
        if len(self.periods) < 2:
            return "There is one period so far, so nothing can be compared yet."
        count = words.counted(len(self.alerts), "alert") if self.alerts else "no alert"
        return f"Over {len(self.periods):,} periods, from {span}, the last year has {count}."

    def people(self, attribute: str, group: str | None) -> str:
        names = (period.digest.names.get(attribute, {}) for period in reversed(self.periods))
        return next((x[group] for x in names if group in x), "everyone")

    def _alert(self, series: Series, shift: Shift) -> Alert:
        began, seen = self.periods[shift.began_at].label, self.periods[shift.seen_at].label
        (show, unit), subject = gap_format(series.metric), f"the {series.metric.words}"
        if series.attribute == EVERYONE:
            show = words.percent if series.metric.is_rate else show
            text = f"{subject} went from {show(shift.before)} to {show(shift.after)}"
        else:
            group, reference = (self.people(series.attribute, x) for x in series[1:3])
            text = f"for {group} against {reference}, the gap in {subject} widened from "
            text += f"{show(shift.before)} to {show(shift.after)} {unit}"
        since = f" It seems to have begun in {began}." * (began != seen)
        return Alert(seen, *series[:2], series.metric.name, f"{seen}: {text}.{since}")


def _gone(drift: Drift) -> Alert:
    before = "a few" if math.isnan(drift.missing_before) else words.percent(drift.missing_before)
    text = (
        f"{drift.column} is missing in {words.percent(drift.missing)} of the rows, against {before}"
    )
    sentence = f"{drift.period}: {text} before. That moves every figure, though nobody has changed."
    return Alert(drift.period, drift.column, EVERYONE, "missing", sentence)


def trend_files(trend: Trend) -> dict[str, bytes]:
    lines = [
        (
            trend.periods[x.last].label,
            *series[:3],
            series.metric.name,
            *x.value,
            *x.gap,
            x.last - x.first + 1,
            bool(x.alert),
        )
        for series in trend.series.value
        for x in series.entries
    ]
    tables = {
        "trend": pl.DataFrame(lines, TABLE, orient="row"),
        "drift": pl.DataFrame(trend.drifts, DRIFT, orient="row"),
    }
    files = {f"{name}.parquet": parquet_bytes(x.fill_nan(None)) for name, x in tables.items()}
    title = f"Over time: {trend.periods[-1].digest.title}"
    return files | {PAGE: as_html(title, trend.verdict, _blocks(trend))}


def _blocks(trend: Trend) -> Iterator[Block]:
    gone = [x.sentence for x in trend.alerts if x.metric == "missing"]
    others = [x.sentence for x in trend.alerts if x.metric != "missing"]
    yield from (Paragraph(sentence, "warning") for sentence in _first(gone, 3))
    if others:
        yield from (Heading("Alerts"), Bullets(_first(others, MOST_ALERTS)))
    overall = [x for x in trend.series.value if x.attribute == EVERYONE]
    if overall := [x for x in overall if len(x.entries) >= min(len(trend.periods), 2)]:
        panels = [_panel(words.capital(x.metric.words), x, trend) for x in overall]
        yield from (Heading("Everyone"), Chart("The main figures, by period", READING, panels))
    yield from (*_gaps(trend), *_drift(trend), Heading("How to read this", short="Method"))
    yield Bullets([*_method(trend), *_first(trend.notes, MOST_NOTES)])


def _first(lines: Sequence[str], most: int) -> list[str]:
    return [
        *lines[:most],
        *[f"There are {len(lines) - most:,} more like these."] * bool(lines[most:]),
    ]


def _changes(trend: Trend, what: str) -> list[int]:
    prints = [period.digest.fingerprints[what] for period in trend.periods]
    return [at for at in range(1, len(prints)) if prints[at] != prints[at - 1]]


def _panel(title: str, series: Series, trend: Trend) -> str:
    is_gap, is_rate = series.attribute != EVERYONE, series.metric.is_rate
    points = {
        x.last: charts.Point(*series.watched(x), "worse" if x.alert else "plain")
        for x in series.entries
        if series.watched(x).exists
    }
    panel = charts.Course(
        title + " (periods pooled)" * any(x.first < x.last for x in series.entries),
        [period.label for period in trend.periods],
        points,
        ("points" if is_rate else "ratio") if is_gap else "share" if is_rate else "number",
        [_changes(trend, "model"), _changes(trend, "rules")],
    )
    return charts.course(panel)


def _gaps(trend: Trend) -> Iterator[Block]:
    gaps = [series for series in trend.series.value if any(x.gap.exists for x in series.entries)]
    gaps.sort(
        key=lambda series: (
            not any(x.alert for x in series.entries),
            -sum(x.is_tested for x in series.entries),
        )
    )
    yield from [Heading("Gaps between groups", short="Gaps")] * bool(gaps)
    for metric in dict.fromkeys(series.metric for series in gaps):
        own = [series for series in gaps if series.metric == metric]
        titles = (" against ".join(trend.people(x.attribute, y) for y in x[1:3]) for x in own)
        panels = [
            _panel(words.capital(title), x, trend)
            for title, x in zip(titles, own[:MOST_PANELS], strict=False)
        ]
        rest = f" It shows {len(panels)} of {len(own)} groups; trend.parquet has all." * bool(
            own[MOST_PANELS:]
        )
        unit = "in points" if metric.is_rate else "as a ratio"
        yield Chart(f"The gap in the {metric.words}, {unit}", READING + rest, panels)


def _drift(trend: Trend) -> Iterator[Block]:
    latest = [drift for drift in trend.drifts if drift.period == trend.periods[-1].label]
    if not latest or len(trend.periods) < 2:
        return
    latest.sort(key=lambda drift: (not drift.alert, -drift.stability_index))
    rows = [
        [
            drift.column,
            ", ".join(_new_levels(drift.column, trend)),
            f"{drift.stability_index:.2f}",
            " → ".join(map(words.percent, (drift.missing_before, drift.missing))),
        ]
        for drift in latest[:MOST_COLUMNS]
    ]
    caption = (
        f"In {latest[0].period}"
        + f" ({len(rows)} of {len(latest)}; drift.parquet has all)" * bool(latest[MOST_COLUMNS:])
    )
    yield Heading("Drift of the input", short="Drift")
    yield Table(
        caption, ["Column", "New levels", "Stability index", "Missing, before → now"], rows, 2
    )
    yield Paragraph(
        "The stability index compares a column with its first period. By custom, under 0.1 is "
        "little, and over 0.25 is much. A few hundred rows can reach 0.1 by chance.",
        "note",
    )


def _new_levels(column: str, trend: Trend) -> list[str]:
    levels = [
        level for drift in trend.drifts if drift.column == column for level in drift.new_levels
    ]
    return [*map(words.short, levels[-MOST_LEVELS:]), *["and others"] * bool(levels[MOST_LEVELS:])]


def _method(trend: Trend) -> Iterator[str]:
    last = trend.periods[-1]
    year, chance = words.counted(last.a_year, "period"), last.digest.statistics.significance
    yield (
        "An alert says that a gap has widened, or a figure for everyone has worsened, by enough to "
        f"matter. If nothing changes, the chance of any alert in a year of {year} is at most "
        f"{100 * chance:g}%. That holds where each period has other people. A change may take "
        "several periods to show."
    )
    if any(x.first < x.last for series in trend.series.value for x in series.entries):
        yield "A group too small in each period is shown for several together, with rounded counts."
    for what in ("model", "rules"):
        if labels := [trend.periods[at].label for at in _changes(trend, what)]:
            earlier = ", and earlier" * bool(labels[MOST_LEVELS:])
            yield f"The {what} changed in {words.joined(labels[-MOST_LEVELS:])}{earlier}."
    if _changes(trend, "prices"):
        yield (
            "The scale of costs differs between the periods. So the mean cost is drawn only for "
            "those on the latest scale, and ratios of costs are only roughly comparable."
        )
