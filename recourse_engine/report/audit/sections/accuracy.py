"""Whether the model is any good, for each group."""

from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.lender.scores import Accuracy
from recourse_engine.analysis.outcomes import Count
from recourse_engine.documents.blocks import Block, Heading, Paragraph, Table
from recourse_engine.report.audit.section import Section
from recourse_engine.report.audit.sections.groups import most_telling
from recourse_engine.report.context import Context


def _accuracy(context: Context) -> Iterator[Block]:
    summary, (groups, note) = context.summary, most_telling(context)
    if not (found := [x for group in (OVERALL, *groups) for x in summary.rows(Accuracy, group)]):
        return
    yield Heading("Is the model any good?", short="Accuracy")
    unknown = sum(map(summary.count, (Count.approved, Count.refused))) - (found[0].people or 0)
    yield Paragraph(
        "AUC is the chance that a person with a good outcome scores above one with a bad outcome: "
        "0.5 is a coin's. If the model was fitted on these people, that flatters it."
        + f" {unknown:,} people have no known outcome, and are left out."
        * (unknown > 0)
    )
    width = 6 if found[0].excess.exists else 4
    rows = [
        [
            context.names.row(x.group),
            words.count(x.people),
            words.estimate(x.auc, "{:.3f}".format),
            words.percent(x.observed.value),
            words.percent(x.predicted),
            words.estimate(x.excess, words.points),
        ][:width]
        for x in found
    ]
    header = ["Group", "People", "AUC", "Good outcomes", "Predicted", "Above prediction, points"]
    yield Table(f"Accuracy and calibration{note}", header[:width], rows)


ACCURACY = Section(60, _accuracy)
