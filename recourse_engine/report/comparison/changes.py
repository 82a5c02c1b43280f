"""What changed between two runs, as a page and for programs."""

import json
import math
from collections.abc import Callable, Iterator

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.metrics import HEADLINE, Metric, Question
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.over_time.changes import Cause, Change, GapChange
from recourse_engine.analysis.plans.features import FeatureUse
from recourse_engine.analysis.rows import NO_FIGURE, Figure
from recourse_engine.analysis.tables import Layout
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Bullets, Chart, Heading, Paragraph, Table
from recourse_engine.documents.text import as_json_can_hold
from recourse_engine.report.comparison.opening import (
    VERDICTS,
    Comparison,
    gap_format,
    has_reversed,
    opening,
)
from recourse_engine.report.comparison.settings import setting_blocks
from recourse_engine.report.context import Context
from recourse_engine.report.wording.findings import formatter

TITLE = "What changed between two audits"
MOST_ROWS, MOST_CHART_ROWS = 25, 8
MARKS = {Change.wider: "worse", Change.narrower: "better"}


def comparison_json(comparison: Comparison) -> bytes:
    document = {
        "sentences": opening(comparison),
        "changed": comparison.changed,
        "paired": comparison.is_paired,
        "gaps": Layout(GapChange, main="change", omit="people")
        .frame(comparison.gaps.value)
        .to_dicts(),
        "causes": Layout(Cause, main="part", omit="people")
        .frame(comparison.causes.value)
        .to_dicts(),
    }
    return json.dumps(as_json_can_hold(document), indent=1, allow_nan=False).encode()


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    old, new, *_ = comparison
    metrics = [x for x in HEADLINE if x in old.summary.metrics or x in new.summary.metrics]
    yield Bullets(opening(comparison))
    yield from (*_gaps(comparison), *_causes(comparison))
    # Each run's own costs are on its own scale.
    yield from _figures(
        old, new, [x for x in metrics if x.question != Question.cost or not comparison.is_repriced]
    )
    yield from _features(old, new)
    yield from (Heading("Old plans under the new model", short="Old plans"), _old_plans(comparison))
    if old.disclosed.hides_anything or new.disclosed.hides_anything:
        yield Paragraph("What rests on a small count is not shown.")
    yield from (Heading("Inputs and settings"), *setting_blocks(old.manifest, new.manifest))
    yield Paragraph("Old: {}\nNew: {}".format(*comparison.folders), "note")


def _label(group: Group, comparison: Comparison) -> str:
    return comparison.naming(group).names.row(group)


def _gaps(comparison: Comparison) -> Iterator[Block]:
    if not (ranked := [each for verdict in Change for each in comparison.with_verdict(verdict)]):
        return
    yield Heading("The gaps")
    yield Paragraph(
        "A gap is wider or narrower only if its change is beyond chance, with all of them tested "
        "together. It is the same only if the interval rules out a change that matters."
        + " Both runs have the same people, so each is compared with themselves."
        * comparison.is_paired
        + " The new run's costs had another scale, so it was solved again on the old one's."
        * comparison.is_repriced,
        "note",
    )
    yield from _chart(ranked, comparison)
    moved = [each for each in ranked if each.verdict in MARKS]
    rest = [each for each in ranked if each.verdict not in MARKS and not each.group.levels[1:]]
    for caption, some in (
        ("Gaps that have moved", moved),
        ("The other gaps of single attributes", rest),
    ):
        caption += f" ({MOST_ROWS} of {len(some)}; the JSON has all)" * bool(some[MOST_ROWS:])
        header = ["Group", "Gap in the", "Verdict", "Old → new", "Change"]
        rows = [_row(each, comparison) for each in some[:MOST_ROWS]]
        yield from [Table(caption, header, rows, 3, some is rest)] * bool(rows)


def _row(each: GapChange, comparison: Comparison) -> list[str]:
    show, unit = gap_format(each.metric)
    both = f"{show(each.old)} → {show(each.new)} {unit}" if each.change.exists else words.ABSENT
    label, verdict = _label(each.group, comparison), VERDICTS[each.verdict]
    verdict += ", and reversed" * has_reversed(each, comparison)
    return [label, each.metric.words, verdict, both, words.estimate(each.change, show)]


def _chart(ranked: list[GapChange], comparison: Comparison) -> Iterator[Chart]:
    singles, panels = [x for x in ranked if x.change.exists and not x.group.levels[1:]], []
    for metric in list(dict.fromkeys(x.metric for x in singles if x.metric.is_rate))[:2]:
        own = [each for each in singles if each.metric == metric]
        rows = [
            (_label(x.group, comparison), charts.Point(*x.change, MARKS.get(x.verdict, "plain")))
            for x in own[:MOST_CHART_ROWS]
        ]
        title = metric.title + f", {len(rows)} of {len(own)} groups" * (len(rows) < len(own))
        matters = metric.material_size(comparison.new.settings.statistics)
        panels.append(charts.intervals(charts.Panel(title, rows, "points", matters)))
    if panels:
        reading = "Lines are 95% intervals. Changes in the shade are small. ◆ is wider, ■ narrower."
        yield Chart("The change of each gap, in points", reading, panels)


def _causes(comparison: Comparison) -> Iterator[Block]:
    rows: dict[tuple[Group, Metric], list[str]] = {}
    for each in comparison.causes.value:
        show, unit = gap_format(each.metric)
        subject = f"{'gap in the ' * (each.group != OVERALL)}{each.metric.words}, {unit}"
        row = rows.setdefault(
            (each.group, each.metric), [_label(each.group, comparison), words.capital(subject)]
        )
        row.append(
            show(each.part.value) if math.isnan(each.part.low) else words.estimate(each.part, show)
        )
    if rows:
        causes = dict.fromkeys(f"The {each.cause}" for each in comparison.causes.value)
        yield Heading("Why")
        yield Table(
            "Each change, by its cause", ["Group", "Figure", *causes], list(rows.values()), 2
        )
        yield Paragraph(
            "A sample of the old run's people was solved under the new model, and then under the "
            "new rules too. What is left is due to the people, and includes chance.",
            "note",
        )


def _figures(old: Context, new: Context, metrics: list[Metric]) -> Iterator[Block]:
    def both(group: Group, metric: Metric | Count, show: words.Format) -> str:
        return " → ".join(show(run.summary.figure(metric, group).value) for run in (old, new))

    def label(group: Group) -> str:
        """It says so if either run pools the group."""
        return (old if group in old.names.pools else new).names.row(group)

    rows = [
        [label(group), both(group, Count.refused, words.count)]
        + [both(group, metric, formatter(metric)) for metric in metrics]
        for group in dict.fromkeys(
            [OVERALL, *new.summary.single_groups, *old.summary.single_groups]
        )
    ]
    yield Heading("Rates and costs, old → new", short="Rates and costs")
    yield Table("", ["Group", "Refused", *(words.capital(x.words) for x in metrics)], rows)


def _features(old: Context, new: Context) -> Iterator[Block]:
    runs = [{use.feature: use for use in run.summary.rows(FeatureUse)} for run in (old, new)]

    def both(name: str, figure: Callable[[FeatureUse], Figure]) -> str:
        figures = (figure(run[name]) if name in run else NO_FIGURE for run in runs)
        return " → ".join(words.percent(each.value) for each in figures)

    rows = [
        [
            new.names.feature(x),
            both(x, lambda use: use.changed),
            both(x, lambda use: use.cost_share),
        ]
        for x in runs[1] | runs[0]
    ]
    if rows:
        yield Heading("Features, old → new", short="Features")
        yield Table("", ["Feature", "Plans that change it", "Share of cost"], rows)


def _old_plans(comparison: Comparison) -> Block:
    old, kept, lacking = comparison.old, comparison.kept, comparison.lacking
    if lacking:
        return Paragraph(
            f"They can't be scored: the new decision reads {words.joined(lacking)}, which the old "
            "run doesn't hold in that form."
        )
    if not kept.value:
        return Paragraph("The old run has no plans, or too few to show.")
    by_group, rows = {each.group: each for each in kept.value}, []
    for group in (OVERALL, *old.summary.single_groups):
        cells = ["hidden"] * 4
        if each := by_group.get(group):
            share = words.estimate(each.share, words.percent)
            cells = [f"{each.people:,}", f"{each.cheapest:,}", share, f"{each.any_plan:,}"]
        if each or old.summary.figure(Count.plan_found, group).value != 0:
            rows.append([old.names.row(group), *cells])
    share = "Weighted share" if old.settings.population.weight else "Share"
    header = ["Group", "Had a plan", "Still wins", f"{share} (95% interval)", "Any plan wins"]
    width = 5 if old.policy.count > 1 else 4
    caption = (
        "Each person's cheapest plan, applied to their old record and judged by the new decision."
    )
    return Table(caption, header[:width], [row[:width] for row in rows])
