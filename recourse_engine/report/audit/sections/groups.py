"""The appendix's figures for every group."""

from collections.abc import Iterator, Sequence

from recourse_engine import words
from recourse_engine.analysis.gaps.by_group import CurvePoint
from recourse_engine.analysis.gaps.calibrated import CalibratedGap
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.gaps.like_for_like import AdjustedGap
from recourse_engine.analysis.groups import OVERALL, Group, Split
from recourse_engine.analysis.metrics import HEADLINE, OVERRIDE_RATES, Metric
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.summary import Summary
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Chart, Heading, Paragraph, Table
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.findings import AMONG, VERDICTS, formatter, gap_size

COUNT_WORDS = {
    Count.people: "People",
    Count.excluded: "Excluded",
    Count.invalid: "Unreadable",
    Count.approved: "Model approves",
    Count.plan_found: "Plan found",
    Count.no_recourse: "Proven none",
    Count.undecided: "Undecided",
}
MOST_CHARTED_SPLITS, MOST_OPEN_ROWS = 4, 14
HIDDEN = "hidden"


def _groups(context: Context) -> Iterator[Block]:
    summary = context.summary
    yield Heading("Every group", 3, anchor="groups")
    yield Paragraph(
        "Under each estimate stands its 95% interval. A finding must pass a stricter test, because "
        "the audit makes many comparisons: two intervals can lie apart and still read “can't "
        "tell”. The workbook has every metric, and every pair of attributes.",
        "note",
    )
    yield _counts_table(context)
    yield from _overall_table(summary)
    metrics = [metric for metric in HEADLINE if metric in summary.metrics]
    for split in summary.single_splits:
        name = context.names.feature(*split.attributes)
        yield Heading(f"By {name}", 4)
        if remarks := " ".join(_remarks(split, context)):
            yield Paragraph(remarks)
        if split.groups:
            yield metrics_table(f"Rates and costs by {name}", split.groups, metrics, context, True)
            yield from _other_bases(split.groups, context)
    if summary.single_groups and OVERRIDE_RATES[0] in summary.metrics:
        groups = [OVERALL, *summary.single_groups]
        yield metrics_table("Overrides", groups, OVERRIDE_RATES, context, True)
    yield from _curves_chart(context)


def most_telling(context: Context) -> tuple[list[Group], str]:
    """The groups for a table in the body, and words for its caption if some are left out."""
    summary = context.summary
    groups, found = summary.single_groups, {x.group for x in context.disclosed.findings if x}
    found |= {split.reference for split in summary.single_splits if split.reference}
    ranked = sorted(groups, key=lambda x: (x not in found, -summary.figure(Count.refused, x).value))
    kept = {*ranked[:MOST_OPEN_ROWS]}
    note = f" ({len(kept)} of {len(groups)} groups, findings first; the workbook has all)"
    return [group for group in groups if group in kept], note * (len(kept) < len(groups))


def _remarks(split: Split, context: Context) -> Iterator[str]:
    (name,) = split.attributes
    if split.reference is not None:
        yield f"Each group is compared with {context.names.people(split.reference)}."
    if name in context.judge.model.inputs:
        yield f"The model itself reads {name}, so it can bear directly on a score."
    if split.is_estimated:
        yield "Membership is estimated, so counts are sums of probabilities: see Limits."
    if hidden := context.disclosed.hidden_groups[split.attributes]:
        yield f"{words.counted(hidden, 'group is', 'groups are')} hidden to protect small counts."


def _counts_table(context: Context) -> Table:
    def cell(group: Group, count: Count) -> str:
        level = context.summary.level(count, group)
        return words.count(level.value.value) if level else HIDDEN

    counts = [count for count in COUNT_WORDS if context.summary.count(count)]
    groups = OVERALL, *context.summary.single_groups
    rows = [[context.names.row(g), *(cell(g, count) for count in counts)] for g in groups]
    header = ["Group", *map(COUNT_WORDS.__getitem__, counts)]
    return Table("What became of each row of the data", header, rows, folded=True)


def _overall_table(summary: Summary) -> Iterator[Table]:
    rows, width = [], 5 if summary.unproven else 4
    for metric in summary.metrics:
        if (level := summary.level(metric)) and level.people:
            show, (value, low, high) = formatter(metric), level.value
            row = [words.capital(metric.words), f"{level.people:,} {AMONG[metric.among]}"]
            row += [show(value), words.span(low, high, show)]
            rows.append([*row, words.span(level.least, level.most, show)][:width])
    header = ["Metric", "Among", "Value", "95% interval", "Bounds left by unproven rows"]
    if rows:
        yield Table("Overall figures", header[:width], rows, 2, True)


def metrics_table(
    caption: str,
    groups: Sequence[Group],
    metrics: Sequence[Metric],
    context: Context,
    folded: bool = False,
) -> Table:
    def cell(group: Group, metric: Metric) -> str:
        if (level := context.summary.level(metric, group)) is None:
            return HIDDEN
        text = words.estimate(level.value, formatter(metric))
        if (gap := context.summary.gap(Gap, group, metric)) is None:
            return text
        size = f"finding: {gap_size(gap)[0]}" + " (best plans found)" * gap.is_provisional
        return f"{text}\n{size if gap.flagged else VERDICTS[gap.verdict]}"

    rows = [[context.names.row(g), *(cell(g, metric) for metric in metrics)] for g in groups]
    header = ["Group", *(words.capital(metric.words) for metric in metrics)]
    return Table(caption, header, rows, 1, folded)


def _other_bases(groups: Sequence[Group], context: Context) -> Iterator[Table]:
    for kind, title in ((AdjustedGap, "Like for like"), (CalibratedGap, "Calibrated")):
        rows = [
            [
                context.names.row(group),
                words.capital(gap.metric.words),
                "\n".join(gap_size(raw)),
                "\n".join([*gap_size(gap), VERDICTS[gap.verdict]]),
            ]
            for group in groups
            for gap in context.summary.rows(kind, group)
            if gap.metric in HEADLINE and (raw := context.summary.gap(Gap, group, gap.metric))
        ]
        if rows:
            yield Table(f"{title} gaps", ["Group", "Metric", "As measured", title], rows, 2, True)


def _curves_chart(context: Context) -> Iterator[Chart]:
    splits = context.summary.single_splits[:MOST_CHARTED_SPLITS]
    subjects = {f"By {context.names.feature(*x.attributes)}": x.groups for x in splits}
    found = (_curves(*pair, context) for pair in (subjects or {"Everyone": (OVERALL,)}).items())
    if panels := list(filter(None, found)):
        yield Chart(
            "Who can win approval within a budget",
            "Pick a budget along the bottom, and read off the share of refused people whose "
            "cheapest plan costs no more. The dearest plans lie beyond the right edge.",
            panels,
        )


def _curves(title: str, groups: Sequence[Group], context: Context) -> str | None:
    found = list(filter(None, (context.summary.rows(CurvePoint, group) for group in groups)))
    largest = sorted(found, key=lambda points: -(points[0].people or 0))[: len(charts.LINE_COLOURS)]
    curves = [
        charts.Curve(
            context.names.row(points[0].group),
            [point.budget for point in points],
            [point.value.value for point in points],
        )
        for points in largest
    ]
    if not curves:
        return None
    title += f", the {len(curves)} largest groups" * (len(curves) < len(found))
    return charts.curves(title, curves, curves[0].amounts[round(0.95 * (len(largest[0]) - 1))])


GROUPS = Section(APPENDIX + 10, _groups)
