"""Each conclusion in one plain sentence."""

import math
from typing import Literal

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.metrics import MEAN_COST, MEDIAN_COST, ODDS, Unit
from recourse_engine.disclosure.findings import RoughGap, ShownConclusion
from recourse_engine.report.context import Context
from recourse_engine.report.wording.findings import (
    NAMELESS,
    basis_of,
    bounds_of,
    finding_sentence,
    formatter,
    gap_size,
)

MOST_CONCLUSIONS = 5
Direction = Literal["worse", "better", "mixed"]
VERBS: dict[Direction, str] = {
    "worse": "fare worse than {}",
    "better": "fare better than {}",
    "mixed": "fare worse than {} in one way, and better in another",
}
SUBJECTS = {x: f"the {x.words} of their way back is" for x in (MEAN_COST, MEDIAN_COST)}


def main_conclusions(context: Context) -> list[ShownConclusion]:
    return context.disclosed.conclusions[:MOST_CONCLUSIONS]


def direction_of(conclusion: ShownConclusion) -> Direction:
    ways = {gap.is_worse for gap in conclusion.leading}
    return "worse" if ways == {True} else "better" if ways == {False} else "mixed"


def conclusion_sentence(conclusion: ShownConclusion, context: Context) -> str:
    rough = [gap for gap in conclusion.leading if isinstance(gap, RoughGap)]
    sentences = [finding_sentence(gap, context) for gap in rough]
    if exact := [gap for gap in conclusion.leading if isinstance(gap, Gap)]:
        subject, other = map(context.names.people, exact[0].groups)
        verb = VERBS[direction_of(conclusion)].format(other)
        clauses = "; ".join(_clause(gap, context) for gap in exact)
        bounds = "".join(map(bounds_of, exact))
        sentences.insert(0, f"{words.capital(subject)} {verb}: {clauses}.{bounds}")
    return " ".join(sentences) or NAMELESS


def _clause(gap: Gap, context: Context) -> str:
    metric, basis = gap.metric, basis_of(gap, context.summary)
    values, ratio = (gap.value, gap.reference_value), gap.ratio.value
    if metric == ODDS:
        size = gap_size(gap)[0] + " as high" * (0 < ratio < math.inf)
        return f"among like cases, their odds of being declined are {size}"
    if metric.is_curve:
        size = f"{abs(100 * gap.difference.value):.1f} points {'more' if gap.is_above else 'fewer'}"
        return f"up to {size} of the refused can win approval within a given budget{basis}"
    if metric.is_rate and not all(0 <= x <= 1 for x in values):  # as calibrated ones can
        return f"the {metric.words} differs by {gap_size(gap)[0]}{basis}"
    if metric.clause:
        is_lack = metric.judged_ratio == "complement_ratio"
        return (
            metric.clause.format(*(words.percent(1 - x if is_lack else x) for x in values)) + basis
        )
    if metric.unit == Unit.cost and 0 < ratio < math.inf:
        size = f"{abs(100 * (ratio - 1)):,.0f}% {'higher' if ratio > 1 else 'lower'}"
        return f"{SUBJECTS.get(metric, f'their {metric.words} is')} {size}{basis}"
    return f"the {metric.words} is {' against '.join(map(formatter(metric), values))}{basis}"


def none_found(context: Context) -> str:
    if not context.summary.splits:
        return "The audit names no groups, so none were compared."
    verdicts = context.disclosed.verdicts
    if verdicts.keys() <= {Verdict.too_few}:
        return "No two groups have enough people to be compared."
    unsure = verdicts[Verdict.unclear] + verdicts[Verdict.too_few]
    return "No gap between groups is both large enough to matter and beyond chance." + (
        f" In {unsure:,} of {verdicts.total():,} comparisons the data can't tell, which doesn't "
        "mean that there is no gap."
    ) * bool(unsure)
