"""Every metric for every group, and every gap against the reference groups."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from recourse_engine.analysis.gaps.gap import Gap, Reading, Readings, exposures_of, read
from recourse_engine.analysis.groups import Attribute, Group, Split, members
from recourse_engine.analysis.metrics import COUNTS, Metric, Unit, within_budget
from recourse_engine.analysis.outcomes import OVERRIDES, Count, Outcomes, Sample, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Figure, Layer, Row
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.solve.status import Status
from recourse_engine.stats.estimates import Z95, Values

CURVE_POINTS = 101
AnyGap = TypeVar("AnyGap", bound=Gap)


class Scores(NamedTuple):
    """NaN for whoever is not audited."""

    margin: np.ndarray
    """As `Judge.margins` gives it."""
    chance: np.ndarray | None
    """Of the good outcome, if the model gives one."""
    good: np.ndarray | None
    """1, 0, or NaN where the outcome is not known."""
    cutoff: float
    """NaN for a target with two ends, and 0 for a formula."""
    side: float


class FactorValues(NamedTuple):
    name: str
    amounts: np.ndarray | None
    """NaN where a value is missing, or is a code."""
    levels: np.ndarray
    """Each person's, as a number from 0. All who have an amount share one."""
    is_missing: np.ndarray


class Population(NamedTuple):
    outcomes: Outcomes
    attributes: Sequence[Attribute]
    """Those that split the people: none, one, or the two of an intersection."""
    controls: Sequence[Attribute] = ()
    knock_outs: Sequence[str] = ()
    # These two are not read for an intersection.
    scores: Scores | None = None
    factors: Sequence[FactorValues] = ()


@dataclass(frozen=True)
class Compared:
    """Everyone's outcomes, by the groups of one split."""

    population: Population
    metrics: Sequence[Metric]
    settings: StatisticsSettings
    chosen: Mapping[str, str | None]
    """By attribute, the level that the audit file names as the reference."""

    @cached_property
    def samples(self) -> dict[Group, Sample]:
        """A pair of levels that has only excluded people is no group."""
        outcomes, attributes, *_ = self.population
        found = members(attributes, tuple(range(len(attributes))), len(outcomes.status))
        samples = {group: Sample(outcomes, people, weights) for group, people, weights in found}
        return {
            group: sample
            for group, sample in samples.items()
            if len(attributes) < 2 or sample.count(Count.people) != sample.count(Count.excluded)
        }

    @cached_property
    def readings(self) -> dict[Group, Readings]:
        return {group: read(self.metrics, sample) for group, sample in self.samples.items()}

    @cached_property
    def reference(self) -> Group:
        """The largest group among those that have the chosen levels, and no missing value."""

        def rank(group: Group) -> tuple[int, int, float]:
            levels = list(zip(self.population.attributes, group.levels, strict=True))
            return (
                sum(self.chosen.get(attribute.name) == level for attribute, level in levels),
                sum(level != attribute.labels[-1] for attribute, level in levels),
                _size(self.samples[group]),
            )

        return max(self.samples, key=rank)

    @property
    def split(self) -> Split | None:
        attributes = self.population.attributes
        if not attributes or not self.samples:
            return None
        is_estimated = any(attribute.is_estimated for attribute in attributes)
        return Split(self.reference.attributes, tuple(self.samples), self.reference, is_estimated)

    def gaps(self, kind: type[AnyGap], readings: Mapping[Group, Readings]) -> Iterator[AnyGap]:
        for group, own in readings.items() if readings and self.reference in readings else ():
            for metric in (x for x in self.metrics if x in own and group != self.reference):
                other = readings[self.reference][metric]
                keys = {"group": group, "reference": self.reference, "metric": metric}
                if gap := kind.between(own[metric], other, self.settings, **keys):
                    yield gap


def _size(sample: Sample) -> float:
    """The people that its rows stand for, but for those who are excluded."""
    status, weight = sample.everyone.status, sample.everyone.weight
    sizes = (status[sample.people] != Status.excluded) * 1.0
    sizes *= 1.0 if weight is None else weight[sample.people]
    return float(sizes.sum() if sample.weights is None else sizes @ sample.weights)


@dataclass(frozen=True, slots=True, kw_only=True)
class Level(Row):
    """A group's count or metric."""

    metric: Metric
    value: Figure = NO_FIGURE
    least: float = math.nan
    most: float = math.nan

    def exposures(self) -> Iterator[Exposure]:
        return exposures_of(self.metric, self.people or 0, self.value.value)

    @property
    def is_plain_count(self) -> bool:
        return self.metric.unit == Unit.people


def _levels(compared: Compared) -> Iterator[Level]:
    outcomes = compared.population.outcomes
    absent = [Count.audited, *(OVERRIDES if outcomes.recorded is None else ())]
    absent += [Count.excluded] * (not counted_as(Count.excluded, outcomes.status).any())
    for group, sample in compared.samples.items():
        for metric in (COUNTS[count] for count in Count if count not in absent):
            count = metric.estimate(sample)
            assert not isinstance(count, Values)
            yield Level(
                group=group, metric=metric, people=round(count.people), value=Figure(count.value)
            )
        for metric, reading in compared.readings[group].items():
            yield from _level(group, metric, reading)


def _level(group: Group, metric: Metric, reading: Reading) -> Iterator[Level]:
    known, least, most = reading
    if isinstance(known, Values) or isinstance(least, Values) or isinstance(most, Values):
        return
    level = Level(group=group, metric=metric, people=round(known.people), value=Figure(known.value))
    if least.people:
        value = Figure(known.value, least.bounds(Z95)[0], most.bounds(Z95)[1])
        level = replace(level, value=value, least=least.value, most=most.value)
    yield level


@dataclass(frozen=True, slots=True, kw_only=True)
class CurvePoint(Row):
    budget: float
    value: Figure

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Layer.recourse)

    def blurred(self, hide_below: int) -> Self | None:
        value = in_steps(self.value.value, self.people or 1, hide_below)
        return replace(self, value=value) if value.exists else None


def in_steps(share: float, people: int, hide_below: int) -> Figure:
    """Any step of a curve is a count, so it moves in steps that are not small."""
    within = round(share * people)
    if 0 < within < hide_below or 0 < people - within < hide_below:
        return NO_FIGURE
    if within < people:
        within = min(round(within / hide_below), people // hide_below - 1) * hide_below
    return Figure(within / people)


def _curves(compared: Compared) -> Iterator[CurvePoint]:
    outcomes = compared.population.outcomes
    if not len(costs := outcomes.cost[counted_as(Count.plan_found, outcomes.status)]):
        return
    points = np.quantile(costs, np.linspace(0, 1, CURVE_POINTS), method="inverted_cdf")
    budgets = np.unique(np.append(points, 0.0)).tolist()
    for group, sample in compared.samples.items():
        cases = sample, sample.in_case("worst"), sample.in_case("best")
        for budget in budgets if sample.refused_costs.people else ():
            known, least, most = (within_budget(x, budget, compared.settings) for x in cases)
            value = Figure(known.value, least.bounds(Z95)[0], most.bounds(Z95)[1])
            yield CurvePoint(group=group, budget=budget, people=round(known.people), value=value)


LEVELS = TableSpec(
    Level,
    "groups",
    Compared,
    _levels,
    "Each count and metric by group, with its 95% interval (low, high) and the bounds that "
    "unproven people leave (least, most). Rates are shares from 0 to 1.",
)
GAPS = TableSpec(
    Gap,
    "gaps",
    Compared,
    lambda compared: compared.gaps(Gap, compared.readings),
    "Each group against its reference. p_value is adjusted for all comparisons.",
    main="difference",
)
CURVES = TableSpec(
    CurvePoint,
    "curves",
    Compared,
    _curves,
    "The share of refused people who can win approval within each budget. If small counts are "
    "hidden, it is rounded to a whole multiple of the fewest people who may be shown.",
)
