"""The one routine that compares any metric between a group and its reference, on any basis."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import (
    APPROVAL,
    KNOCK_OUT,
    OVERRIDE_RATES,
    RECOURSE,
    Metric,
    Unit,
)
from recourse_engine.analysis.outcomes import OVERRIDES, Count, Sample
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Few, Figure, Layer, Part, Row
from recourse_engine.analysis.tables import UNSTORED, Tables
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.stats.contrasts import Contrast, contrast, holm, p_value
from recourse_engine.stats.estimates import Z95, Estimate, Values

BUDGETS = "budgets"


class Basis(StrEnum):
    """What a gap rests on. Each value is the name of its table."""

    calibrated = auto()
    raw = "gaps"
    like_for_like = "adjusted"
    segment = "segments"
    regression = auto()
    scenario = "sensitivity"
    subgroup = "subgroups"


class Verdict(StrEnum):
    flagged = auto()
    provisional = auto()
    """A finding on the best plans found, which the bounds alone don't prove."""
    borderline = auto()
    unclear = auto()
    small = auto()
    too_few = auto()
    # These are of a finding under a scenario.
    holds = auto()
    reversed = auto()
    gone = auto()
    unaffected = auto()
    not_comparable = auto()


class Reading(NamedTuple):
    """A group's metric, and the least and most that its unproven people could make of it."""

    known: Estimate | Values
    least: Estimate | Values
    most: Estimate | Values


Readings = Mapping[Metric, Reading]


class Evidence(NamedTuple):
    p_value: float = math.nan
    """On its own. NaN if a group is too small to test."""
    is_material: bool = False


def read(metrics: Iterable[Metric], sample: Sample) -> Readings:
    best, worst = sample.in_case("best"), sample.in_case("worst")
    readings = {}
    for metric in metrics:
        known = metric.estimate(sample)
        ends = (worst, best) if metric.is_rate else (best, worst)
        least, most = (known if case is sample else metric.estimate(case) for case in ends)
        readings[metric] = Reading(known, least, most)
    return readings


def exposures_of(metric: Metric, among: float = 0.0, *shares: float) -> Iterator[Exposure]:
    """Of a metric's value. A gap gives no shares: it is hidden where its groups' values are."""
    is_of_refused = metric.rests_on_plans and metric.among in (Count.refused, Count.plan_found)
    layer = metric.layer or (Layer.recourse if is_of_refused else Layer.approvals)
    yield Exposure(layer)
    if metric.unit == Unit.people or metric.among == Count.plan_found:
        sizes = Layer.people if metric.unit == Unit.people else Layer.recourse
        yield Exposure(sizes, ("people", "reference_people"))
    if metric.name in OVERRIDES or metric in OVERRIDE_RATES:
        # With the two approval rates, either kind of override would give away the other.
        yield from (Exposure(Part(each.name, layer)) for each in OVERRIDE_RATES)
    if metric == APPROVAL:  # the refused include those who fail a knock-out
        yield Exposure(Part(KNOCK_OUT.name, layer, among, tuple(1 - x for x in shares)), ())
    elif metric == RECOURSE:  # the dearest budget lies within it
        yield Exposure(Part(BUDGETS, layer, among, shares), ())
    elif metric.is_rate and metric.layer is None:
        yield Exposure(Part(BUDGETS if metric.uses_budget else metric.name, layer, among, shares))


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap(Row):
    """Its intervals reach as far as the unproven people could take them."""

    basis: ClassVar[Basis] = Basis.raw
    is_corrected: ClassVar[bool] = True
    """Whether it is among the tests that are corrected together."""

    reference: Group
    metric: Metric
    verdict: Verdict = Verdict.too_few
    reference_people: int | None = None
    difference: Figure = NO_FIGURE
    ratio: Figure = NO_FIGURE
    p_value: float = math.nan
    p_unadjusted: float = math.nan
    value: float = math.nan
    """NaN for a whole curve."""
    reference_value: float = math.nan
    complement_ratio: Figure = NO_FIGURE
    flagged: bool = False
    proven: Evidence = field(default=Evidence(), metadata=UNSTORED)
    """With the unproven people counted so as to shrink the gap."""
    as_found: Evidence = field(default=Evidence(), metadata=UNSTORED)
    """On the best plans found."""

    @classmethod
    def between(
        cls, own: Reading, other: Reading, settings: StatisticsSettings, **fields: Any
    ) -> Self | None:
        """With the verdict of a test on its own. None if either side has nobody."""
        if not own.known.people or not other.known.people:
            return None
        known = lowest = highest = contrast(own.known, other.known)
        is_testable = min(own.known.people, other.known.people) >= settings.min_group_size
        weigh = partial(_evidence, known, fields["metric"], settings)
        as_found = proven = weigh(known, own.known, other.known) if is_testable else Evidence()
        if own.least is not own.most or other.least is not other.most:
            lowest, highest = contrast(own.least, other.most), contrast(own.most, other.least)
            if is_testable and known.difference > 0:
                proven = weigh(lowest, own.least, other.most)
            elif is_testable:
                proven = weigh(highest, own.most, other.least)
        gap = cls(
            people=round(own.known.people),
            reference_people=round(other.known.people),
            value=_value(own),
            reference_value=_value(other),
            difference=Figure(
                known.difference, min(known.low, lowest.low), max(known.high, highest.high)
            ),
            ratio=Figure(known.ratio, lowest.ratio_low, highest.ratio_high),
            complement_ratio=Figure(
                known.complement_ratio, highest.complement_ratio_low, lowest.complement_ratio_high
            ),
            proven=proven,
            as_found=as_found,
            **fields,
        )
        return gap.judged(proven.p_value, as_found.p_value, settings)

    def judged(self, p: float, p_as_found: float, settings: StatisticsSettings) -> Self:
        is_significant, alone = p <= settings.significance, self.proven.p_value
        if math.isnan(p):
            verdict = Verdict.too_few
        elif is_significant and self.proven.is_material:
            verdict = Verdict.flagged
        elif p_as_found <= settings.significance and self.as_found.is_material:
            verdict, p, alone = Verdict.provisional, p_as_found, self.as_found.p_value
        elif not any(self.could_be_material(settings, above) for above in (True, False)):
            verdict = Verdict.small
        else:
            verdict = Verdict.borderline if is_significant else Verdict.unclear
        flagged = verdict in (Verdict.flagged, Verdict.provisional)
        return replace(self, p_value=p, p_unadjusted=alone, verdict=verdict, flagged=flagged)

    @property
    def is_provisional(self) -> bool:
        return self.verdict == Verdict.provisional

    def could_be_material(self, settings: StatisticsSettings, above: bool) -> bool:
        """Whether the interval reaches a material size on one side."""
        metric, (_, low, high) = self.metric, self.difference
        if metric.is_rate and (high if above else -low) >= settings.min_rate_gap:
            return True
        least, ratio = metric.least_ratio(settings), self.judged_ratio
        if least is None or (metric.is_rate and not ratio.exists):  # both shares are 0
            return False
        is_upright = metric.judged_ratio != "complement_ratio"
        return not (ratio.high < least if above == is_upright else ratio.low > 1 / least)

    @property
    def judged_ratio(self) -> Figure:
        is_complement = self.metric.judged_ratio == "complement_ratio"
        return self.complement_ratio if is_complement else self.ratio

    @property
    def is_above(self) -> bool:
        return self.difference.value > 0

    @property
    def is_worse(self) -> bool:
        return self.is_above != self.metric.more_is_better

    @property
    def on_scale(self) -> Figure:
        """Where gaps add up: a difference of rates, or the logarithm of a ratio of costs."""
        if self.metric.is_rate:
            return self.difference
        return Figure._make(
            math.inf if math.isnan(x) else math.log(x) if x > 0 else -math.inf for x in self.ratio
        )

    @property
    def standard_error(self) -> float:
        """Of `on_scale`: the one with which a normal interval would be as wide."""
        return (self.on_scale.high - self.on_scale.low) / (2 * Z95)

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.group, self.reference

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Few(self.reference_people))
        yield from exposures_of(self.metric)


def _value(reading: Reading) -> float:
    return math.nan if isinstance(reading.known, Values) else reading.known.value


def _evidence(
    known: Contrast,
    metric: Metric,
    settings: StatisticsSettings,
    gap: Contrast,
    own: Estimate | Values,
    other: Estimate | Values,
) -> Evidence:
    """That `gap`, between these two, goes the way of the known one."""
    if abs(gap.ratio - 1) < settings.cost_tolerance or not gap.difference * known.difference > 0:
        return Evidence(1.0)
    return Evidence(p_value(own, other), _is_material(gap, metric, settings))


def _is_material(gap: Contrast, metric: Metric, settings: StatisticsSettings) -> bool:
    if metric.is_rate and abs(gap.difference) >= settings.min_rate_gap - 1e-12:
        return True
    least = metric.least_ratio(settings)
    ratio = gap.complement_ratio if metric.judged_ratio == "complement_ratio" else gap.ratio
    return least is not None and (ratio >= least - 1e-12 or ratio <= 1 / least + 1e-12)


def corrected(tables: Tables, settings: StatisticsSettings) -> Tables:
    """Judges all the tests of an audit together."""
    tests: Mapping[type[Row], Sequence[Gap]] = {
        kind: rows for kind, rows in tables.items() if issubclass(kind, Gap) and kind.is_corrected
    }
    p_values = np.array(
        [(gap.proven.p_value, gap.as_found.p_value) for gaps in tests.values() for gap in gaps]
    ).reshape(-1, 2)
    for family in p_values.T:
        family[~np.isnan(family)] = holm(family[~np.isnan(family)])
    each: Iterator[tuple[float, float]] = iter(p_values.tolist())
    return tables | {
        kind: [gap.judged(*next(each), settings) for gap in gaps] for kind, gaps in tests.items()
    }
