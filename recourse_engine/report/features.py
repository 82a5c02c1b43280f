"""The report's section on features: what plans change, and what recourse depends on."""

from collections.abc import Iterator

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.summary import Summary
from recourse_engine.report import charts, words
from recourse_engine.report.context import Context
from recourse_engine.report.document import Block, Chart, Heading, Paragraph, Table

MOST_CHART_ROWS, FEATURES_BY_GROUP = 15, 4


def features_section(summary: Summary, context: Context) -> Iterator[Block]:
    lines = sorted(
        summary.lines("features"), key=lambda line: (-(line["cost_share"] or 0), -line["changed"])
    )
    if not lines:
        return
    yield Heading("Features")
    yield Heading("What the cheapest plans change", 3)
    yield bar_chart(
        "How often each feature changes, and its share of all cost",
        f"Left: the share of the {lines[0]['people']:,} cheapest plans that change the feature. "
        "Right: its share of their total cost, unless that would give away the moves of very few "
        "people. Lines are 95% intervals.",
        [(context.names.feature(line["feature"]), line) for line in lines],
        [("Plans that change it", "changed", True), ("Share of cost", "cost_share", True)],
    )
    yield _changes_table(lines, context.names)
    for split in summary.attributes:
        if len(split["parts"]) == 1:
            yield from _by_group_table(summary, split, lines[:FEATURES_BY_GROUP], context.names)
    yield from _dependence(summary, context)


def bar_chart(
    title: str, reading: str, rows: list[tuple[str, Line]], columns: list[tuple[str, str, bool]]
) -> Chart:
    """`columns` gives each panel's title, its key in the lines, and whether it is a share."""
    shown = rows[:MOST_CHART_ROWS]
    panels = [
        charts.Panel(name, [_point(line, key) for _, line in shown], is_share)
        for name, key, is_share in columns
    ]
    if len(shown) < len(rows):
        reading += f" It shows the largest {len(shown)} of {len(rows)}; the workbook has all."
    return Chart(title, reading, charts.intervals([label for label, _ in shown], panels, bars=True))


def _point(line: Line, key: str) -> charts.Point:
    return charts.Point(line[key], *words.interval_of(line, key))


def _changes_table(lines: list[Line], names: words.Names) -> Table:
    rows = [
        [
            names.feature(line["feature"]),
            words.estimate(line, words.percent, "changed"),
            words.percent(line["increased"]),
            words.percent(line["decreased"]),
            _usual_change(line, names),
            words.estimate(line, words.percent, "cost_share"),
        ]
        for line in lines
    ]
    header = ["Feature", "Changed", "Up", "Down", "Mean change", "Share of cost"]
    return Table("Changes in the cheapest plans", header, rows, 1, len(rows) > MOST_CHART_ROWS)


def _usual_change(line: Line, names: words.Names) -> str:
    if line["usual_level"] is not None:
        return f"most often to {names.level(line['feature'], line['usual_level'])}"
    size, _, interval = words.estimate(line, words.number, "move").partition("\n")
    return f"{names.with_unit(line['feature'], size)}\n{interval}" if interval else size


def _by_group_table(
    summary: Summary, split: Line, leading: list[Line], names: words.Names
) -> Iterator[Table]:
    features, rows = [line["feature"] for line in leading], []
    for label in split["groups"]:
        by_feature = {
            x["feature"]: x for x in summary.lines("features", Group(split["attribute"], label))
        }
        if by_feature:
            rows.append(
                [
                    label,
                    *(words.estimate(by_feature[f], words.percent, "changed") for f in features),
                ]
            )
    if rows:
        caption = f"Share of plans that change the leading features, by {split['attribute']}"
        yield Table(caption, ["Group", *map(names.feature, features)], rows, folded=True)


def _dependence(summary: Summary, context: Context) -> Iterator[Block]:
    lines = sorted(
        summary.lines("dependence"), key=lambda line: (-line["lost"], -(line["rise"] or 0))
    )
    if not lines:
        return
    yield Heading("How much recourse depends on each feature", 3)
    yield Paragraph(
        "Each feature was fixed in turn, and the audit solved again. "
        + sample_sentence(summary, context)
    )
    labelled = [(context.names.feature(line["feature"]), line) for line in lines]
    yield bar_chart(
        "If a feature could not change",
        f"Left: the share of {lines[0]['people']:,} people with a proven plan who would have no "
        "recourse. Right: how much the mean cost would rise for the rest. Lines are 95% intervals.",
        labelled,
        [("Would lose recourse", "lost", True), ("Rise in mean cost", "rise", False)],
    )
    rows = [
        [
            label,
            words.estimate(x, words.percent, "lost"),
            words.estimate(x, words.number, "rise"),
            words.count(x["unproven"]),
        ]
        for label, x in labelled
    ]
    header = ["Fixed feature", "Would lose recourse", "Rise in mean cost", "Unproven"]
    yield Table("Dependence on each feature", header, rows, folded=True)
    yield from _dependence_by_group(summary, context.names)


def _dependence_by_group(summary: Summary, names: words.Names) -> Iterator[Table]:
    rows = []
    for split in (split for split in summary.attributes if len(split["parts"]) == 1):
        for label in split["groups"]:
            if lines := summary.lines("dependence", Group(split["attribute"], label)):
                top = max(lines, key=lambda line: (line["lost"], line["rise"] or 0))
                lost, rise = (
                    words.estimate(top, words.percent, "lost"),
                    words.estimate(top, words.number, "rise"),
                )
                rows.append(
                    [f"{label}\n{split['attribute']}", names.feature(top["feature"]), lost, rise]
                )
    if rows:
        header = ["Group", "Feature", "Would lose recourse", "Rise in mean cost"]
        yield Table("The feature that each group depends on most", header, rows, 2, True)


def sample_sentence(summary: Summary, context: Context) -> str:
    refused = summary.counts["refused"]
    if summary.solved_again == refused:
        return f"These extra solves cover all {refused:,} refused people."
    return (
        f"These extra solves use a random sample of {summary.solved_again:,} of the {refused:,} "
        f"refused people (seed {context.seed})."
    )
