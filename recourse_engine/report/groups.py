"""The report's section on groups."""

from collections.abc import Iterator

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.report import charts, words
from recourse_engine.report.context import Context
from recourse_engine.report.disclosure import Disclosed
from recourse_engine.report.document import Block, Chart, Heading, Paragraph, Table
from recourse_engine.report.findings import AMONG, VERDICTS, formatter, gap_size

COUNT_WORDS = {
    "people": "People",
    "approved": "Approved",
    "plan_found": "Plan found",
    "no_recourse": "Proven none",
    "undecided": "Undecided",
    "invalid": "Invalid",
}
HEADLINE_METRICS = ("approval_rate", "recourse_rate", "mean_cost", "median_cost")
MOST_CHART_ROWS, MOST_CHARTED_SPLITS, MOST_OPEN_ROWS = 30, 8, 12
HIDDEN = "hidden"


def groups_section(disclosed: Disclosed, context: Context) -> Iterator[Block]:
    summary = disclosed.summary
    yield Heading("Groups")
    yield Paragraph(
        "Under each estimate in a table stands its 95% interval. A finding must pass a stricter "
        "test, because the audit makes many comparisons: two intervals can lie apart and still "
        "read “can't tell”.",
        "note",
    )
    yield Heading("Everyone", 3)
    yield _counts_table(summary, [OVERALL], "What became of each row of the data")
    yield from _overall_table(summary)
    if not summary.attributes:
        yield from _curves_chart(summary, [OVERALL], "everyone")
    for at, split in enumerate(summary.attributes):
        yield Heading(f"By {split['attribute']}", 3)
        yield from _remarks(split, disclosed, context)
        groups = [Group(split["attribute"], label) for label in split["groups"]]
        if groups and at < MOST_CHARTED_SPLITS:
            yield from _charts(summary, split, groups)
        if groups:
            folded = len(split["parts"]) > 1 or len(groups) > MOST_OPEN_ROWS
            yield _counts_table(summary, groups, f"Counts by {split['attribute']}", folded)
            yield _metrics_table(summary, split, groups, folded)


def _remarks(split: Line, disclosed: Disclosed, context: Context) -> Iterator[Paragraph]:
    name, remarks = split["attribute"], []
    if split["reference"] is not None:
        remarks.append(f"Each group is compared with {split['reference']}.")
    if name in context.model.inputs:
        remarks.append(
            f"The model itself reads {name}, so it can bear directly on a person's score."
        )
    if split["estimated"]:
        remarks.append("Membership is estimated, so counts are sums of probabilities: see Limits.")
    if hidden := disclosed.hidden_groups[name]:
        remarks.append(
            f"{words.counted(hidden, 'group is', 'groups are')} hidden to protect small counts."
        )
    if remarks:
        yield Paragraph(" ".join(remarks))


def _counts_table(
    summary: Summary, groups: list[Group], caption: str, folded: bool = False
) -> Table:
    def cell(group: Group, name: str) -> str:
        line = summary.figures.get((group, name))
        return words.count(line["value"]) if line else HIDDEN

    rows = [
        ["Everyone" if group == OVERALL else group.label, *(cell(group, n) for n in COUNT_WORDS)]
        for group in groups
    ]
    return Table(caption, ["Group", *COUNT_WORDS.values()], rows, folded=folded)


def _overall_table(summary: Summary) -> Iterator[Table]:
    unproven = summary.counts["undecided"] + summary.counts["plan_unproven"]
    rows = []
    for name, metric in summary.metrics.items():
        if (line := summary.figures.get((OVERALL, name))) and line["people"]:
            show = formatter(summary, name)
            row = [words.capital(metric["words"]), f"{line['people']:,} {AMONG[metric['among']]}"]
            row += [show(line["value"]), words.span(line["low"], line["high"], show)]
            rows.append(row + ([words.span(line["least"], line["most"], show)] if unproven else []))
    header = ["Metric", "Among", "Value", "95% interval"]
    if rows:
        yield Table(
            "Overall figures", header + ["Bounds left by unproven rows"] * bool(unproven), rows, 2
        )


def _gaps(summary: Summary, split: Line) -> dict[tuple[Group, str], Line]:
    lines = summary.tables["gaps"].filter(attribute=split["attribute"]).iter_rows(named=True)
    return {(group_of(line), line["metric"]): line for line in lines}


def _metrics_table(summary: Summary, split: Line, groups: list[Group], folded: bool) -> Table:
    metrics, gaps = [m for m in HEADLINE_METRICS if m in summary.metrics], _gaps(summary, split)

    def cell(group: Group, metric: str) -> str:
        if (group, metric) not in summary.figures:
            return HIDDEN
        text = words.estimate(summary.figures[group, metric], formatter(summary, metric))
        if gap := gaps.get((group, metric)):
            size = f"◆ {gap_size(summary, gap)[0]}" if gap["flagged"] else VERDICTS[gap["verdict"]]
            return f"{text}\n{size}"
        return text

    rows = [
        [group.label + "\nreference" * (group.label == split["reference"])]
        + [cell(group, metric) for metric in metrics]
        for group in groups
    ]
    header = ["Group", *(words.capital(summary.metrics[metric]["words"]) for metric in metrics)]
    return Table(
        f"Rates and costs by {split['attribute']} (◆ marks a finding)", header, rows, 1, folded
    )


def _charts(summary: Summary, split: Line, groups: list[Group]) -> Iterator[Chart]:
    gaps = _gaps(summary, split)
    flagged = {group for (group, _), gap in gaps.items() if gap["flagged"]}

    def refused(group: Group) -> float:
        return float(summary.figures[group, "refused"]["value"])

    def point(group: Group, metric: str) -> charts.Point | None:
        line, gap = summary.figures.get((group, metric)), gaps.get((group, metric), {})
        mark = "flagged" if gap.get("flagged") else "plain"
        mark = "reference" if group.label == split["reference"] else mark
        return charts.Point(line["value"], line["low"], line["high"], mark) if line else None

    ranked = sorted(
        filter(refused, groups),
        key=lambda g: (g.label != split["reference"], g not in flagged, -refused(g)),
    )
    if not (shown := [group for group in groups if group in ranked[:MOST_CHART_ROWS]]):
        return
    panels = [
        charts.Panel(
            "Recourse rate", [point(group, "recourse_rate") for group in shown], True, HIDDEN
        ),
        charts.Panel("Mean cost of a plan", [point(group, "mean_cost") for group in shown]),
    ]
    yield Chart(
        f"Who has recourse, and at what cost, by {split['attribute']}",
        "Each mark is a group's figure, and its line the 95% interval. A square is the reference "
        "group, and a diamond a finding. A low rate or a high cost is worse for the group. Costs "
        f"count only those who have a plan, so read the two together.{_some_of(shown, ranked)}",
        charts.intervals([group.label for group in shown], panels),
    )
    if len(split["parts"]) == 1:
        yield from _curves_chart(summary, ranked, split["attribute"])


def _some_of(shown: list, ranked: list[Group]) -> str:
    if len(shown) == len(ranked):
        return ""
    return f" It shows {len(shown)} of {len(ranked)} groups: those with findings, then the largest."


def _curves_chart(summary: Summary, ranked: list[Group], subject: str) -> Iterator[Chart]:
    curves: list[charts.Curve] = []
    for group in ranked:
        if len(curves) < len(charts.LINE_COLOURS) and (lines := summary.lines("curves", group)):
            columns = ([line[key] for line in lines] for key in ("budget", "value", "low", "high"))
            curves.append(charts.Curve("Everyone" if group == OVERALL else group.label, *columns))
    if curves:
        budgets = curves[0].budgets
        yield Chart(
            f"Who can win approval within a budget: {subject}",
            "Pick a budget along the bottom, and read off the share of refused people whose "
            "cheapest plan costs no more. A lower curve means that the group must do more. Bands "
            "are 95% intervals. The dearest plans may lie beyond the right edge."
            + _some_of(curves, ranked),
            charts.curves(curves, budgets[round(0.95 * (len(budgets) - 1))]),
        )
