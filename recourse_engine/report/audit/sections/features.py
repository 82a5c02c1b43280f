"""The appendix on features: what plans change, and what recourse depends on."""

from collections.abc import Iterator

import numpy as np

from recourse_engine.analysis.gaps.scenarios import Dependence
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.plans.features import FeatureUse
from recourse_engine.documents.blocks import Block, Heading, Paragraph
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.figure_charts import Bars, bar_chart


def _used(context: Context) -> Iterator[Block]:
    uses = [use for use in context.summary.rows(FeatureUse) if use.changed.value]
    uses.sort(key=lambda use: (-np.nan_to_num(use.cost_share.value), -use.changed.value))
    if not uses:
        return
    yield Heading("What the cheapest plans change", 3)
    yield bar_chart(
        "How often each feature changes, and its share of all cost",
        f"First, the share of the {uses[0].people:,} cheapest plans that change the feature. "
        "Then its share of their total cost, unless that would give away the moves of very few "
        "people.",
        [context.names.feature(use.feature) for use in uses],
        Bars("Plans that change it", [use.changed for use in uses], True),
        Bars("Share of cost", [use.cost_share for use in uses], True),
    )
    yield from _dependence(context)


def _dependence(context: Context) -> Iterator[Block]:
    rows = context.summary.rows(Dependence)
    rows.sort(key=lambda row: (-row.lost.value, -np.nan_to_num(row.rise.value)))
    if not rows:
        return
    yield Heading("How much recourse depends on each feature", 3)
    yield Paragraph(
        f"Each feature was fixed in turn, and the audit solved again. {sample_sentence(context)}"
    )
    yield bar_chart(
        "If a feature could not change",
        f"First, the share of {rows[0].people:,} people with a proven plan who would have no "
        "recourse. Then how much the mean cost would rise for the rest.",
        [context.names.feature(row.feature) for row in rows],
        Bars("Would lose recourse", [row.lost for row in rows], True),
        Bars("Rise in mean cost", [row.rise for row in rows]),
    )


def sample_sentence(context: Context) -> str:
    solved, refused = context.summary.solved_again, context.summary.count(Count.refused)
    if solved == refused:
        return f"These extra solves cover all {refused:,} refused people."
    return (
        f"These extra solves use a random sample of {solved:,} of the {refused:,} refused people "
        f"(seed {context.settings.seed})."
    )


USED = Section(APPENDIX + 30, _used)
