"""The page of `alternatives`: what other models would gain in fairness, and lose in accuracy."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from recourse_engine import words
from recourse_engine.analysis.gaps.trade_off import CandidateGap, Merits
from recourse_engine.analysis.rows import Paired
from recourse_engine.disclosure.shown import Shown
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Bullets, Chart, Heading, Pairs, Paragraph, Table
from recourse_engine.documents.pages import as_html
from recourse_engine.model.edits import Edit
from recourse_engine.report.comparison.opening import gap_format
from recourse_engine.report.context import Context
from recourse_engine.report.wording.names import Names

EDITS = {
    "without_feature": "without {}",
    "without_term": "without the joint term of {}",
    "monotone": "with a one-way shape for {}",
}


MOST_OPEN_ROWS, LEAST_WIDENING = 6, 0.005


def candidate_name(edits: Sequence[Edit], file: Path | None, names: Names) -> str:
    if file is not None:
        return file.name
    parts = (
        EDITS[kind].format(words.joined(map(names.feature, features))) for kind, features in edits
    )
    return words.capital(", ".join(parts) or "the present model")


class Alternatives(NamedTuple):
    candidates: Shown[list[Merits]]
    """The run's own model, and then the others, in the order of the half that chose them."""
    gaps: Shown[list[CandidateGap]]
    offered: int
    """How many were worth their loss of accuracy in that half."""


def _digits(spec: str) -> words.Format:
    return lambda value: words.ABSENT if math.isnan(value) else f"{value:{spec}}".replace("-", "−")


_auc = _digits(".3f")


def verdict(found: Alternatives, context: Context) -> str:
    own, first, *_ = found.candidates.value
    gaps, settings = (
        [x for x in found.gaps.value if x.candidate == first.candidate],
        context.settings.statistics,
    )
    harms = [
        (x.harm[0] / x.metric.material_size(settings), x)
        for x in gaps
        if x.watched and x.gap.figure.exists
    ]
    harm, largest = max(harms, key=lambda pair: pair[0], default=(math.nan, None))
    if not own.largest_gap.figure.value > 0:
        return "No gap that could be measured works against a group, so there is none to narrow."
    if not found.offered:
        return "No candidate narrowed the gap by enough for the accuracy that it lost."
    what = (
        f"{_subject(largest, context.names)} is the largest, and goes {_move(largest)}"
        if largest and harm > 0
        else "The largest gap is hidden"
    )
    change = first.largest_gap.change
    aucs = " to ".join(_auc(x.auc.figure.value) for x in (own, first))
    now, then = (words.percent(x.recourse_rate.figure.value) for x in (own, first))
    result = (
        "narrows beyond chance"
        if change.high < 0
        else "narrows, which may be chance"
        if change.value < 0
        else "does not narrow"
    )
    wider = [f"{_subject(x, context.names)}, {_move(x)}" for x in gaps if _widens(x)]
    return (
        f"The first alternative is “{first.name}”. It was measured on people who had no part in "
        f"choosing it. {words.capital(what)}. In all, the largest gap {result}. The AUC goes from "
        f"{aucs}. Of the refused, {then} have a way back, against {now} now."
        + f" It widens {'; '.join(wider)}."
        * bool(wider)
    )


def _subject(gap: CandidateGap, names: Names) -> str:
    return f"the gap in the {gap.metric.words} of {' against '.join(map(names.people, gap.groups))}"


def _move(gap: CandidateGap) -> str:
    show, unit = gap_format(gap.metric)
    before, after = (-x if gap.metric.more_is_better else x for x in gap.harm)
    return f"from {show(before)} to {show(after)} {unit}"


def _widens(gap: CandidateGap) -> bool:
    """Against the group, and by enough to show."""
    return gap.gap.figure.exists and gap.harm[1] > max(gap.harm[0], 0) + LEAST_WIDENING


def alternatives_page(found: Alternatives, context: Context) -> bytes:
    subtitle = "Other models, on the same people and rules, and at the same approval rate."
    title = f"Alternatives: {context.settings.report.title}"
    return as_html(title, subtitle, _blocks(found, context))


def _blocks(found: Alternatives, context: Context) -> Iterator[Block]:
    own, first, *_ = lines = found.candidates.value
    gap_was, gap = (words.number(x.largest_gap.figure.value) for x in (own, first))
    figures = [
        ("candidates were tried", words.count(len(lines) - 1)),
        ("people are reported on", words.count(own.people)),
        (f"is the first one's largest gap, from {gap_was}", gap),
        (f"is its accuracy (AUC), from {_auc(own.auc.figure.value)}", _auc(first.auc.figure.value)),
    ]
    yield from (
        Pairs(figures, "figures"),
        Heading("The trade-off"),
        Paragraph(verdict(found, context)),
    )
    yield _chart(lines)
    leading = [x for x in lines if x.unbeaten or x.candidate < MOST_OPEN_ROWS]
    yield _table("The first candidates, and those that no other beats (■)", leading, False)
    yield from (Heading("The gaps", short="Gaps"), _gaps_table(found, context.names))
    yield from (Heading("Appendix"), _table("Every candidate", lines, True))
    notes = [
        "A model can narrow a gap by taking recourse from everyone. “Way back” is the "
        "share of all its refused people who have one.",
        "Candidates were chosen and ranked on one half of the people. Every figure here "
        "comes from the other half.",
        "Under each figure stand its change from the present model, and that change's 95% "
        "interval. Both models are measured on the same people. The intervals are not "
        "corrected for the number of candidates.",
        "The largest gap is that among the audit's findings against a group in approval, "
        "recourse and mean cost, or among all such gaps if it has none. One in a group's favour "
        "never counts. gaps.parquet has every candidate's gaps.",
        "AUC is the chance that a good outcome scores above a bad one. If the model was "
        "fitted on these people, that flatters it. An edited model is not fitted again.",
    ]
    if unproven := max(line.unproven for line in lines):
        notes.append(
            f"For up to {unproven:,} people the search limit came first. Their plans count "
            "as found."
        )
    yield Bullets(notes)


def _chart(lines: list[Merits]) -> Chart:
    spots = [
        charts.Spot(
            str(x.candidate) * x.unbeaten if x.candidate else "present",
            x.largest_gap.figure.value,
            x.auc.figure.value,
            "present" if not x.candidate else "better" if x.unbeaten else "plain",
        )
        for x in lines
        if x.largest_gap.figure.exists
    ]
    reading = (
        "Each mark is a model. Up and to the left is better. ✖ is the present model, and ■ one "
        "that no other beats on both counts, with its number in the table."
    )
    return Chart("Accuracy against the largest gap", reading, [charts.frontier(spots)])


def _cell(candidate: int, paired: Paired, show: words.Format, show_change: words.Format) -> str:
    (value, *_), (change, low, high) = paired
    detail = f"\n{show_change(change)} ({words.span(low, high, show_change)})"
    return show(value) + detail * bool(candidate)


def _table(caption: str, lines: list[Merits], folded: bool) -> Table:
    rows = [
        [
            f"{x.candidate}. " * bool(x.candidate) + x.name + " ■" * x.unbeaten,
            _cell(x.candidate, x.largest_gap, words.number, _digits("+.2f")),
            _cell(x.candidate, x.auc, _auc, _digits("+.4f")),
            _cell(x.candidate, x.accuracy, words.percent, words.points),
            words.percent(x.recourse_rate.figure.value),
        ]
        for x in lines
    ]
    header = ["Model", "Largest gap", "AUC", "Right decisions", "Way back"]
    return Table(caption, header, rows, 1, folded)


def _gaps_table(found: Alternatives, names: Names) -> Table:
    shown = [each.candidate for each in found.candidates.value[:3]]
    rows: dict[object, list[str]] = {}
    for each in (each for each in found.gaps.value if each.candidate in shown):
        show, unit = (words.points, "points") if each.metric.is_rate else (words.number, "ratio")
        start = [names.row(each.group), f"{words.capital(each.metric.words)}, {unit}"]
        row = rows.setdefault((each.group, each.metric), start)
        row.append(_cell(each.candidate, each.gap, show, show) + "\nwider" * _widens(each))
    header = ["Group", "Gap", *(f"Candidate {at}" if at else "Present" for at in shown)]
    return Table("Each group against its reference", header, list(rows.values()), 2)
