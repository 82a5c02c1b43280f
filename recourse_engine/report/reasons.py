"""The report's section on why gaps exist, and on what holds people back."""

from collections.abc import Iterator

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.summary import Summary
from recourse_engine.report import words
from recourse_engine.report.context import Context
from recourse_engine.report.document import Block, Heading, Paragraph, Table
from recourse_engine.report.features import bar_chart
from recourse_engine.report.findings import findings_by_group

GROUPS_EXPLAINED, PARTS_SHOWN = 3, 7


def reasons_section(summary: Summary, context: Context) -> Iterator[Block]:
    blocks = list(_obstacles(summary, context))
    for group in list(findings_by_group(summary))[:GROUPS_EXPLAINED]:
        blocks += _gap(summary, group, context)
    if blocks:
        yield Heading("Reasons")
        yield Paragraph(
            "These figures take the model's own arithmetic apart. They show how it comes to treat "
            "people differently, not why people differ. The workbook has them for every group."
        )
        yield from blocks


def _gap(summary: Summary, group: Group, context: Context) -> Iterator[Block]:
    lines, names = summary.lines("reasons", group), context.names
    if not lines:
        return
    label, reference = group.label, lines[0]["reference"]
    yield Heading(f"Why {words.group_name(group)} differs from {reference}", 3)
    terms = {name: names.term(features) for name, features in context.attribution.parts.items()}
    if distance := _largest(lines, "distance"):
        yield Paragraph(
            f"Refused people in the group {label} start {words.number(abs(_total(distance)))} "
            f"score points {'further from' if _total(distance) > 0 else 'nearer to'} approval than "
            f"those in {reference}, on average."
        )
        yield bar_chart(
            "The gap in distance from approval, by the model's features",
            f"A bar to the right puts {label} further from approval than {reference}, and a bar to "
            "the left nearer. All bars together add up to the gap. Lines are 95% intervals. These "
            f"are the {len(distance[:PARTS_SHOWN])} largest of {len(distance)}.",
            [(terms.get(line["part"]) or line["part"], line) for line in distance[:PARTS_SHOWN]],
            [("Score points", "difference", False)],
        )
    if cost := _largest(lines, "cost"):
        rows = [
            [names.feature(x["part"]), words.estimate(x, words.signed, "difference")]
            for x in cost[:PARTS_SHOWN]
        ]
        if cost[PARTS_SHOWN:]:
            rows.append(["All other features", words.signed(_total(cost[PARTS_SHOWN:]))])
        rows.append(["The whole gap", words.signed(_total(cost))])
        caption = "The gap in mean cost among people with a plan, by feature"
        yield Table(caption, ["Feature", f"{label} minus {reference}"], rows)


def _largest(lines: list[Line], split: str) -> list[Line]:
    return sorted((x for x in lines if x["split"] == split), key=lambda x: -abs(x["difference"]))


def _total(lines: list[Line]) -> float:
    return float(sum(line["difference"] for line in lines))


def _obstacles(summary: Summary, context: Context) -> Iterator[Block]:
    lines = sorted(summary.lines("obstacles"), key=lambda line: line["effect"])
    if not lines:
        return
    yield Heading("What holds back people with no recourse", 3)
    yield bar_chart(
        "Features that can't change",
        f"Among the {lines[0]['people']:,} people with no recourse. Left: the feature's mean "
        "pull towards approval, in score points, against an average "
        "person; below 0 it holds them back. Right: the share for whom it is the greatest "
        "obstacle.",
        [(context.names.feature(line["feature"]), line) for line in lines],
        [("Pull towards approval", "effect", False), ("Greatest obstacle for", "worst", True)],
    )
    rows = []
    for split in (split for split in summary.attributes if len(split["parts"]) == 1):
        for label in split["groups"]:
            if of_group := summary.lines("obstacles", Group(split["attribute"], label)):
                top = max(of_group, key=lambda line: line["worst"])
                row = [f"{label}\n{split['attribute']}", context.names.feature(top["feature"])]
                rows.append(
                    [*row, words.count(top["people"]), words.estimate(top, words.percent, "worst")]
                )
    if rows:
        header = ["Group", "Feature", "People with no recourse", "Greatest obstacle for"]
        yield Table("The most common obstacle in each group", header, rows, 2, True)
