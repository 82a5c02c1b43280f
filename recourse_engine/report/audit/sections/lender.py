"""What the lender did, what makes up each gap in it, and whether like cases were treated alike."""

from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.lender.decisions import DecisionPart
from recourse_engine.analysis.lender.regression import Obstruction, OddsGap
from recourse_engine.analysis.metrics import APPROVAL, APPROVALS, KNOCK_OUT, RECORDED_APPROVAL
from recourse_engine.documents.blocks import Block, Heading, Paragraph, Table
from recourse_engine.report.audit.section import Section
from recourse_engine.report.audit.sections.groups import metrics_table, most_telling
from recourse_engine.report.context import Context
from recourse_engine.report.wording.findings import VERDICTS, gap_size

MOST_KNOCK_OUTS = 3


def _decisions(context: Context) -> Iterator[Block]:
    summary = context.summary
    is_recorded = RECORDED_APPROVAL in summary.metrics
    if not is_recorded and KNOCK_OUT not in summary.metrics:
        return
    title = "What the lender did" if is_recorded else "Who is refused, and on what ground"
    yield Heading(title, short="Decisions", anchor="lender")
    metrics = [metric for metric in (*APPROVALS, KNOCK_OUT) if metric in summary.metrics]
    groups, note = most_telling(context)
    yield metrics_table(f"Approval by group{note}", [OVERALL, *groups], metrics, context)
    yield from _parts(groups, is_recorded, context)


def _parts(groups: list[Group], is_recorded: bool, context: Context) -> Iterator[Block]:
    summary, rows = context.summary, []
    overall, metric = summary.rows(DecisionPart), RECORDED_APPROVAL if is_recorded else APPROVAL
    largest = sorted((x for x in overall if x.knock_out), key=lambda part: -part.value)
    named = [part.knock_out for part in largest[:MOST_KNOCK_OUTS]]

    def column(part: DecisionPart) -> str:
        if part.knock_out:
            return f"“{part.knock_out}”" if part.knock_out in named else "Other knock-outs"
        return "The score" if part.cause == "score" else "Overrides"

    header = list(dict.fromkeys(map(column, overall)))
    for group in groups:
        parts = [x for x in summary.rows(DecisionPart, group) if x.difference.exists]
        if parts and (gap := summary.gap(Gap, group, metric)):
            sums = [sum(x.difference.value for x in parts if column(x) == name) for name in header]
            rows.append(
                [context.names.row(group), *map(words.points, (gap.difference.value, *sums))]
            )
    if rows:
        caption = f"What makes up each gap in the {metric.words}, in points"
        yield Table(caption, ["Group", "The gap", *header], rows)
        yield Paragraph(
            "A person who is refused on several grounds counts evenly towards each. The parts are "
            "rounded, so they may not add up exactly."
            + " Overrides are the lender's decisions that differ from the model's."
            * is_recorded,
            "note",
        )


def _like_cases(context: Context) -> Iterator[Block]:
    if not (factors := context.settings.groups.factors):
        return
    yield Heading("Were like cases treated alike?", short="Like cases")
    yield Paragraph(
        "A logistic regression compares the lender's decisions on people who are alike in "
        f"{words.joined(map(context.names.feature, factors))}. An odds ratio above 1 means that "
        "the group is declined more often than these explain. A legitimate ground that is missing "
        "here can make such a gap too."
    )
    groups, note = most_telling(context)
    gaps = [gap for group in groups for gap in context.summary.rows(OddsGap, group)]
    rows = [
        [
            f"{context.names.row(gap.group)}\nagainst {context.names.people(gap.reference)}",
            _verdict(gap),
            "\n".join(gap_size(gap)).strip(),
            *map(words.count, (gap.people, gap.incomplete, gap.certain)),
        ]
        for gap in gaps
    ]
    header = ["Group", "Verdict", "Odds of being declined", "Cases", "Lack a factor", "Foregone"]
    if not rows:
        yield Paragraph("No two groups have enough decided cases to be shown.")
        return
    yield Table(f"Each group against its reference{note}", header, rows, 2)
    yield Paragraph(
        "Whoever lacks a factor is compared with others who lack it. A case is foregone if the "
        "regression foretells it for certain, and so tells nothing of the odds. The auditor has "
        "matched pairs of files to review.",
        "note",
    )


def _verdict(gap: OddsGap) -> str:
    if gap.obstruction == Obstruction.decided and gap.verdict != Verdict.too_few:
        return "can't tell\nthe factors alone decide, or single out the group"
    remark = "\nwith the factors, the group decides" * (gap.obstruction == Obstruction.separated)
    return VERDICTS[gap.verdict] + remark


DECISIONS, LIKE_CASES = Section(10, _decisions), Section(15, _like_cases)
