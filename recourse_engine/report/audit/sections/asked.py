"""The report's section on what people are asked to do."""

from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.plans.common_plans import CommonPlan, PlanKind
from recourse_engine.analysis.plans.shapes import ShapePoint
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Chart, Heading, Paragraph, Table
from recourse_engine.report.audit.section import Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.checks import reasons_sentence
from recourse_engine.report.wording.rules import OTHERS
from recourse_engine.report.wording.yardstick import changes_in_words

MOST_KINDS, MOST_MARKED_GROUPS = 5, 4


def _asked(context: Context) -> Iterator[Block]:
    summary, names = context.summary, context.names
    if not summary.count(Count.refused):
        return
    yield Heading("What people are asked to do", short="Plans")
    if kinds := summary.rows(PlanKind)[:MOST_KINDS]:
        rows = [[changes_in_words(x.changes, names), words.percent(x.value)] for x in kinds]
        caption = "The commonest kinds of cheapest plan, at their mean size"
        yield Table(caption, ["Plan", "Share of plans"], rows)
    else:
        yield Paragraph("Too few people share any one kind of plan for it to be shown.")
    rows = [
        [changes_in_words(x.changes, names), *map(words.percent, (x.serves.value, x.covered.value))]
        for x in summary.rows(CommonPlan)
    ]
    if rows:
        caption = "If all the refused were given the same advice, these plans would serve the most"
        yield Table(caption, ["Plan", "Wins for", "With those above"], rows)
    if panels := list(_shapes(context)):
        effects = [effect for panel in panels for effect in panel.effects]
        ends = min(effects) - 0.02, max(effects) + 0.02
        yield Chart(
            "How the model rewards the features that plans move most",
            "Each line is the mean change in a refused person's score if this feature alone took "
            "that value. Higher is nearer approval. Upright lines mark the mean of each "
            "group's refused.",
            [charts.shape(panel, ends) for panel in panels],
        )
    if text := reasons_sentence(summary, OVERALL):
        yield Paragraph(
            "A person's principal reasons are the features, up to four, on which they fall "
            f"furthest below {OTHERS[context.settings.reasons.against]}. {text}"
        )


def _shapes(context: Context) -> Iterator[charts.Shape]:
    summary, names = context.summary, context.names
    gaps = (gap for each in context.disclosed.conclusions for gap in each.leading[:1])
    compared = [group for gap in gaps for group in (gap.group, gap.reference)]
    singles = summary.single_groups
    marked = [g for g in dict.fromkeys([*compared, *singles]) if g in singles][:MOST_MARKED_GROUPS]
    for feature in dict.fromkeys(point.feature for point in summary.rows(ShapePoint)):
        curve = [point for point in summary.rows(ShapePoint) if point.feature == feature]
        means = [x for g in marked for x in summary.rows(ShapePoint, g) if x.feature == feature]
        unit = names.of(feature).unit
        yield charts.Shape(
            names.feature(feature) + f", {unit}" * bool(unit),
            [point.amount for point in curve],
            [point.effect for point in curve],
            [(names.row(mean.group), mean.amount) for mean in means],
        )


ASKED = Section(70, _asked)
