"""Every metric that groups are compared on. A new metric is one more entry here."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from recourse_engine.analysis.outcomes import OVERRIDES, Count, Sample
from recourse_engine.analysis.rows import Layer
from recourse_engine.audit_file.statistics import DEFAULT_BUDGETS, StatisticsSettings
from recourse_engine.policy.lever import Measure
from recourse_engine.stats.estimates import Estimate, Normal, Quantile, Share, Values

ROUNDING = 1e-9  # 0.1 + 0.2 is within a budget of 0.3


class Unit(Enum):
    """Rates differ by points, and the others by a ratio."""

    rate = auto()
    cost = auto()
    changes = auto()
    odds = auto()
    people = auto()


class Question(Enum):
    """Metrics that answer the same question are one gap, seen in several ways."""

    recorded = auto()
    approval = auto()
    odds = auto()
    knock_out = auto()
    recourse = auto()
    cost = auto()
    override_declined = auto()
    override_approved = auto()


@dataclass(frozen=True, eq=False)
class Metric:
    """Two are the same if their names are, in any process and any run."""

    name: str
    words: str
    unit: Unit
    among: Count
    estimate: Callable[[Sample], Estimate | Values]
    question: Question = Question.cost
    is_harm: bool = False
    """Of a rate. In any other unit, more is always worse."""
    judged_ratio: Literal["ratio", "complement_ratio"] | None = None
    """A rate's gap is also material if this ratio is."""
    uses_budget: bool = False
    is_curve: bool = False
    """It has gaps, but no single value."""
    layer: Layer | None = None
    """The counts that it gives away. By default, those of `among`, and a rate's own hits."""
    title: str = ""
    """Over a chart."""
    clause: str = ""
    """In a conclusion, with places for two rates, or for their complements if those are judged."""
    ratio_words: str = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_rate(self) -> bool:
        return self.unit == Unit.rate

    @property
    def more_is_better(self) -> bool:
        return self.is_rate and not self.is_harm

    @property
    def rests_on_plans(self) -> bool:
        return self.question in (Question.recourse, Question.cost)

    def material_size(self, settings: StatisticsSettings) -> float:
        """On the scale where gaps add up: a difference of rates, or a log ratio of costs."""
        size = settings.min_rate_gap if self.is_rate else math.log(self.least_ratio(settings) or 1)
        return max(size, 0.001)

    def least_ratio(self, settings: StatisticsSettings) -> float | None:
        """That is material."""
        if self.unit == Unit.odds:
            return settings.min_rate_ratio or settings.min_cost_ratio
        if not self.is_rate:
            return settings.min_cost_ratio
        return settings.min_rate_ratio if self.judged_ratio else None


def _cost(name: str, words: str, estimate: Callable[[Sample], Estimate]) -> Metric:
    return Metric(name, words, Unit.cost, Count.plan_found, estimate)


def _cost_quantile(name: str, words: str, share: float) -> Metric:
    """Unlike the groups' means, quantiles don't average to everyone's, which would give counts."""
    metric = _cost(name, words, lambda sample: Quantile(sample.plan_costs, share, True))
    return replace(metric, layer=Layer.group)


def _override_rate(count: Count, words: str, title: str, clause: str) -> Metric:
    return Metric(
        f"{count}_rate",
        words,
        Unit.rate,
        OVERRIDES[count][0],
        lambda sample: sample.override_rate(count),
        Question[count],
        is_harm=count == Count.override_declined,
        title=title,
        clause=clause,
    )


APPROVAL = Metric(
    "approval_rate",
    "model's approval rate",
    Unit.rate,
    Count.people,
    lambda sample: sample.approval,
    Question.approval,
    judged_ratio="ratio",
    layer=Layer.approvals,
    title="Approved by the model",
    clause="the model approves {}, against {}",
    ratio_words="The adverse-impact ratio is {}.",
)
RECORDED_APPROVAL = replace(
    APPROVAL,
    name="recorded_approval_rate",
    words="lender's approval rate",
    estimate=lambda sample: sample.recorded_approval,
    question=Question.recorded,
    layer=None,
    title="Approved by the lender",
    clause="the lender approved {}, against {}",
)
KNOCK_OUT = Metric(
    "knock_out_rate",
    "share who fail a knock-out",
    Unit.rate,
    Count.people,
    lambda sample: sample.knocked_out,
    Question.knock_out,
    is_harm=True,
    title="Fail a knock-out",
    clause="{} fail a knock-out, against {}",
)
ODDS = Metric(
    "refusal_odds",
    "odds of refusal among like cases",
    Unit.odds,
    Count.people,
    lambda sample: sample.recorded_approval,
    Question.odds,
)
"""Only the regression gives it."""
RECOURSE = Metric(
    "recourse_rate",
    "recourse rate",
    Unit.rate,
    Count.refused,
    lambda sample: sample.refused_costs.share_up_to(sys.float_info.max),
    Question.recourse,
    judged_ratio="complement_ratio",
    layer=Layer.recourse,
    title="Refused with a way back",
    clause="{} of the refused have no way back, against {}",
    ratio_words="Having no way back is {} times as common.",
)
MEAN_COST = _cost("mean_cost", "mean cost", lambda sample: sample.plan_costs.mean())
MEDIAN_COST = _cost_quantile("median_cost", "median cost", 0.5)
MEAN_CHANGES = Metric(
    "mean_changes",
    "mean number of changes",
    Unit.changes,
    Count.plan_found,
    lambda sample: sample.changes.mean(),
)
OVERRIDE_RATES = (
    _override_rate(
        Count.override_declined,
        "rate of overrides to decline",
        "Declined, though the model approves",
        "the lender declined {} of those whom the model approves, against {}",
    ),
    _override_rate(
        Count.override_approved,
        "rate of overrides to approve",
        "Approved, though the model refuses",
        "the lender approved {} of those whom the model refuses, against {}",
    ),
)
APPROVALS = RECORDED_APPROVAL, APPROVAL
HEADLINE = (*APPROVALS, RECOURSE, MEDIAN_COST, MEAN_COST)

_LAYERS = {
    Count.people: Layer.people,
    Count.refused: Layer.group,
    Count.invalid: Layer.unread,
    Count.excluded: Layer.excluded,
    **dict.fromkeys((Count.approved, *OVERRIDES), Layer.approvals),
}


def _count(count: Count) -> Metric:
    def exactly(sample: Sample) -> Estimate:
        return Normal(sample.count(count), sample.count(Count.people), np.zeros(1))

    layer = _LAYERS.get(count, Layer.recourse)
    return Metric(count.value, count.value, Unit.people, Count.people, exactly, layer=layer)


COUNTS = {count: _count(count) for count in Count}
"""The table of groups has these too."""


def metrics_of(
    settings: StatisticsSettings,
    measure: Measure,
    any_approved: bool,
    is_recorded: bool = False,
    has_knock_outs: bool = False,
) -> list[Metric]:
    budgets = DEFAULT_BUDGETS[measure] if settings.budgets is None else settings.budgets
    metrics = [
        *[RECORDED_APPROVAL] * is_recorded,
        *[APPROVAL] * any_approved,
        *[KNOCK_OUT] * has_knock_outs,
        RECOURSE,
        MEAN_COST,
        MEDIAN_COST,
        *(_cost_quantile(f"cost_p{p}", f"{p}th percentile of cost", p / 100) for p in (25, 75, 90)),
        MEAN_CHANGES,
        *(_share_within(budget, settings) for budget in sorted(budgets)),
        *map(_cost_for_share, sorted(settings.shares)),
        Metric(
            "curve_distance",
            "widest gap between the budget curves",
            Unit.rate,
            Count.refused,
            lambda sample: replace(sample.refused_costs, tolerance=settings.cost_tolerance),
            is_curve=True,
            layer=Layer.recourse,
            title="Within a budget, at the widest",
        ),
        *OVERRIDE_RATES * is_recorded,
    ]
    return list({metric.name: metric for metric in metrics}.values())


def within_budget(sample: Sample, budget: float, settings: StatisticsSettings) -> Share:
    return sample.refused_costs.share_up_to(budget * (1 + max(settings.cost_tolerance, ROUNDING)))


def _share_within(budget: float, settings: StatisticsSettings) -> Metric:
    return Metric(
        f"within_budget_{budget:g}",
        f"share who can win approval at a cost of {budget:g} or less",
        Unit.rate,
        Count.refused,
        lambda sample: within_budget(sample, budget, settings),
        uses_budget=True,
        title=f"Can win at a cost of {budget:g} or less",
    )


def _cost_for_share(share: float) -> Metric:
    return Metric(
        f"cost_for_share_{share:g}",
        f"cost at which {100 * share:g}% can win approval",
        Unit.cost,
        Count.refused,
        lambda sample: Quantile(sample.refused_costs, share),
    )
