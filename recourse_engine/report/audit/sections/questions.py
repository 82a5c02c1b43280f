"""The subgroups that are worst off."""

from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.subgroups import Condition, SubgroupGap
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import RECOURSE
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.refused import SAMPLED_REFUSED
from recourse_engine.documents.blocks import Block, Heading, Paragraph, Table
from recourse_engine.report.audit.section import Section
from recourse_engine.report.context import Context


def _worst_off(context: Context) -> Iterator[Block]:
    if not context.settings.statistics.subgroups or not context.summary.count(Count.refused):
        return
    yield Heading("Who is worst off", short="Worst off")
    refused, rows = context.summary.count(Count.refused), []
    scale = 2 * max(refused / SAMPLED_REFUSED, 1)  # they were tested on half of a sample
    for gap in (gap for gap in context.summary.rows(SubgroupGap) if gap.flagged):
        values = gap.value, gap.reference_value
        if gap.metric == RECOURSE:
            what, figures = "No way back", [f"about {1 - value:.0%}" for value in values]
        else:
            what, figures = words.capital(gap.metric.words), list(map(words.number, values))
        text = " and ".join(_condition(part, context) for part in gap.conditions)
        rows.append(
            [text, what, *figures, words.count(gap.people and round(gap.people * scale, -1))]
        )
    how = (
        "were searched for among half of the refused, by group and by the features that can't "
        "change"
    )
    if not rows:
        yield Paragraph(f"Subgroups {how}. None stood out when it was tested on the other half.")
        return
    yield Paragraph(
        f"These subgroups {how}. Their figures come from the other half, and are beyond chance."
    )
    yield Table("", ["Subgroup", "Measure", "Theirs", "All others", "People, about"], rows, 2)


def _condition(condition: Condition, context: Context) -> str:
    (subject, relation, level, number), names = condition, context.names
    if level is not None and (group := Group.of(subject, level)) in context.summary.single_groups:
        return names.row(group)
    value = names.value(subject, number if level is None else level)
    return f"{names.feature(subject)} {relation} {value}"


WORST_OFF = Section(40, _worst_off)
