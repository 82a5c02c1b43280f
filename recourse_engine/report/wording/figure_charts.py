"""Gaps and other figures as charts, each with a note on how to read it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.rows import Figure
from recourse_engine.disclosure.findings import Finding, RoughGap
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Chart
from recourse_engine.report.context import Context

MOST_BARS = 12
READING = (
    "Lines are 95% intervals, with an arrow if cut. Gaps in the shade are small. ◆ is worse for "
    "the group, ■ better, ● no finding."
)


class Bars(NamedTuple):
    title: str
    figures: Sequence[Figure]
    is_share: bool = False


def gap_chart(title: str, rows: Sequence[tuple[str, Finding]], context: Context) -> Chart | None:
    """A panel for each metric, and a row for each gap."""
    panels, settings = [], context.settings.statistics
    for metric in dict.fromkeys(gap.metric for _, gap in rows):
        points = [
            (label + " (roughly)" * isinstance(gap, RoughGap), charts.Point(*figure, _mark(gap)))
            for label, gap in rows
            if gap.metric == metric and (figure := _figure(gap)).exists
        ]
        name = (metric.title or words.capital(metric.words)) + ", gap in points" * metric.is_rate
        matters = settings.min_rate_gap if metric.is_rate else settings.min_cost_ratio
        if points:
            unit: Literal["points", "ratio"] = "points" if metric.is_rate else "ratio"
            panels.append(charts.intervals(charts.Panel(name, points, unit, matters)))
    return Chart(title, READING, panels) if panels else None


def _figure(gap: Finding) -> Figure:
    if isinstance(gap, RoughGap):
        return Figure(gap.size, gap.size, gap.size)
    return gap.difference if gap.metric.is_rate else gap.ratio


def _mark(gap: Finding) -> str:
    marked = Verdict.flagged, Verdict.provisional, Verdict.holds, Verdict.reversed
    if isinstance(gap, Gap) and gap.verdict not in marked:
        return "plain"
    return "worse" if gap.is_worse else "better"


def bar_chart(title: str, reading: str, labels: Sequence[str], *columns: Bars) -> Chart:
    panels = []
    for name, figures, is_share in columns:
        rows = [(label, charts.Point(*x)) for label, x in zip(labels, figures, strict=True)]
        panel = charts.Panel(name, rows[:MOST_BARS], "share" if is_share else "number")
        panels += [charts.intervals(panel)] if any(x.exists for x in figures) else []
    reading += " Lines are 95% intervals. An arrow marks one that runs past the edge."
    if labels[MOST_BARS:]:
        reading += f" It shows the largest {MOST_BARS} of {len(labels)}; the workbook has all."
    return Chart(title, reading, panels)
