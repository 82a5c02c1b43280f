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
    Count.approved: "Approved",
    Count.plan_found: "Plan found",
    Count.no_recourse: "Proven none",
    Count.undecided: "Undecided",
}
MOST_CHARTED_SPLITS = 4
HIDDEN = "hidden"


def _groups(context: Context) -> Iterator[Block]:
    summary = context.summary
    yield Heading("Every group", 3)
    yield Paragraph(
        "Under each estimate stands its 95% interval. A finding must pass a stricter test, because "
        "the audit makes many comparisons: two intervals can lie apart and still read “can't "
        "tell”. The workbook has every metric, and every pair of attributes.",
        "note",
    )
    yield _counts_table(context)
    yield from _overall_table(summary)
    if not summary.splits:
        yield from _curves_chart([OVERALL], "", context)
    metrics = [metric for metric in (*HEADLINE, *OVERRIDE_RATES) if metric in summary.metrics]
    for at, split in enumerate(summary.single_splits):
        name = context.names.feature(*split.attributes)
        yield Heading(f"By {name}", 4)
        if remarks := " ".join(_remarks(split, context)):
            yield Paragraph(remarks)
        if split.groups:
            yield metrics_table(f"Rates and costs by {name}", split.groups, metrics, context, True)
            yield from _other_bases(split.groups, context)
        if at < MOST_CHARTED_SPLITS:
            yield from _curves_chart(split.groups, f", by {name}", context)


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
        size = f"◆ {gap_size(gap)[0]}" + " (best plans found)" * gap.is_provisional
        return f"{text}\n{size if gap.flagged else VERDICTS[gap.verdict]}"

    rows = [[context.names.row(g), *(cell(g, metric) for metric in metrics)] for g in groups]
    header = ["Group", *(words.capital(metric.words) for metric in metrics)]
    return Table(f"{caption} (◆ marks a finding)", header, rows, 1, folded)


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


def _curves_chart(groups: Sequence[Group], subject: str, context: Context) -> Iterator[Chart]:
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
    if curves:
        budgets = curves[0].amounts
        some = f" It shows the {len(curves)} largest groups." * (len(curves) < len(found))
        yield Chart(
            f"Who can win approval within a budget{subject}",
            "Pick a budget along the bottom, and read off the share of refused people whose "
            f"cheapest plan costs no more. The dearest plans lie beyond the right edge.{some}",
            [
                charts.curves(
                    "Share of the refused, by budget",
                    curves,
                    budgets[round(0.95 * (len(budgets) - 1))],
                )
            ],
        )


GROUPS = Section(APPENDIX + 10, _groups)
