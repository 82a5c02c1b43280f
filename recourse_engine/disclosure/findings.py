"""Findings and conclusions as they may be stated, whether or not their figures may be shown."""

import math
from typing import NamedTuple

from recourse_engine.analysis.gaps.gap import Basis, Gap
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import Metric

ROUGH_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2)
ROUGH_PEOPLE = 10
"""In multiples of `hide_below`. A ratio of costs is stated with this many people a side."""


class RoughGap(NamedTuple):
    """A finding whose figures are hidden."""

    group: Group
    reference: Group
    metric: Metric
    basis: Basis
    is_above: bool
    is_worse: bool
    is_provisional: bool
    size: float
    """A difference of rates or a ratio of costs, rounded. NaN if even that would tell too much."""

    @classmethod
    def of(cls, gap: Gap, hide_below: int) -> "RoughGap":
        return cls._make(
            [*(getattr(gap, x) for x in cls._fields[:-1]), _rough_size(gap, hide_below)]
        )


Finding = Gap | RoughGap


def _rough_size(gap: Gap, hide_below: int) -> float:
    """It would be the same with `hide_below` people more or fewer in either group's count."""
    sizes = max(gap.people or 0, 1), max(gap.reference_people or 0, 1)
    if not gap.metric.is_rate:
        is_known = min(sizes) >= ROUGH_PEOPLE * hide_below and 0 < gap.ratio.value < math.inf
        return float(f"{gap.ratio.value:.2g}") if is_known else math.nan
    value, reach = gap.difference.value, sum(hide_below / size for size in sizes)
    for step in ROUGH_STEPS:
        if round((value - reach) / step) == round((value + reach) / step) != 0:
            return step * round(value / step)
    return math.nan


class ShownConclusion(NamedTuple):
    leading: list[Finding]
    """Those that it quotes, the worse first. None if the group is too small to name."""
    metrics: list[Metric]
