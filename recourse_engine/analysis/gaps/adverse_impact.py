"""The lowest ratio between the approval rates of a group and its reference."""

from typing import NamedTuple

from recourse_engine.analysis.groups import Group, is_no_answer
from recourse_engine.analysis.metrics import APPROVAL, RECORDED_APPROVAL, Metric
from recourse_engine.analysis.rows import Figure
from recourse_engine.analysis.summary import Summary


class AdverseImpact(NamedTuple):
    ratio: Figure
    """If a rate is hidden it is rounded up, and has no interval."""
    groups: tuple[Group, Group]
    """The lower and the higher."""
    metric: Metric
    is_finding: bool


def adverse_impact(summary: Summary, fewest: int) -> AdverseImpact | None:
    """Of the lender's decisions, if they are known. A finding comes before a gap that is none."""
    metric, found = RECORDED_APPROVAL if RECORDED_APPROVAL in summary.metrics else APPROVAL, []
    for group in summary.single_groups:
        gap = summary.leading_gap(group, metric)
        if gap is None or min(gap.people or 0, gap.reference_people or 0) < fewest:
            continue
        (ratio, low, high), pair = gap.ratio, (gap.group, gap.reference)
        if gap.is_above:
            pair, (ratio, high, low) = pair[::-1], (1 / x if x else float("inf") for x in gap.ratio)
        if ratio >= 0:
            found.append(AdverseImpact(Figure(ratio, low, high), pair, metric, gap.flagged))
    return min(
        found,
        key=lambda x: (any(map(is_no_answer, x.groups)), not x.is_finding, x.ratio.value),
        default=None,
    )
