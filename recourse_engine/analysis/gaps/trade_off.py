"""A model's accuracy and gaps on some people, as estimates that pair with another model's."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.gaps.gap import exposures_of
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, RECOURSE, Metric
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.rows import Exposure, Paired, Row
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.stats.estimates import Normal, auc_of, mean_of

METRICS = {metric.question: metric for metric in (APPROVAL, RECOURSE, MEAN_COST)}


class Contrasted(NamedTuple):
    group: Group
    reference: Group
    metric: Metric


class Panel(NamedTuple):
    """The people whom every candidate is tried on."""

    weight: np.ndarray
    good: np.ndarray
    """1, 0, or NaN where the outcome is unknown."""
    membership: Mapping[Group, np.ndarray]

    def take(self, people: np.ndarray) -> "Panel":
        membership = {group: shares[people] for group, shares in self.membership.items()}
        return Panel(self.weight[people], self.good[people], membership)


class Tried(NamedTuple):
    """By person."""

    merit: np.ndarray
    """The score, turned so that higher is nearer approval."""
    status: np.ndarray
    cost: np.ndarray


@dataclass(frozen=True, slots=True, kw_only=True)
class Merits(Row):
    """Of one candidate, for everyone in the half that is reported on."""

    candidate: int
    name: str
    unproven: int
    approval_rate: Paired
    recourse_rate: Paired
    auc: Paired
    accuracy: Paired
    largest_gap: Paired
    unbeaten: bool = False

    def exposures(self) -> tuple[()]:
        return ()


@dataclass(frozen=True, slots=True, kw_only=True)
class CandidateGap(Row):
    candidate: int
    reference: Group
    metric: Metric
    watched: bool
    gap: Paired

    @property
    def harm(self) -> tuple[float, float]:
        """Under the run's own model and under this one. Above 0, it works against the group."""
        (after, *_), (change, *_) = self.gap
        if not self.metric.is_rate:
            return math.log(after / change), math.log(after)
        return change - after, -after

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.group, self.reference

    def exposures(self) -> Iterator[Exposure]:
        """It is of a random half, but still tells roughly what the whole would."""
        return exposures_of(self.metric)


def approval_rate(tried: Tried, panel: Panel) -> Normal:
    return mean_of(counted_as(Count.approved, tried.status) * 1.0, panel.weight)


def recourse_rate(tried: Tried, panel: Panel) -> Normal:
    found, stuck = (
        counted_as(name, tried.status) for name in (Count.plan_found, Count.no_recourse)
    )
    return mean_of(found * 1.0, panel.weight * (found | stuck))


def accuracy(tried: Tried, panel: Panel) -> Normal:
    """The share of decisions that the outcome bears out."""
    is_right = counted_as(Count.approved, tried.status) == panel.good
    return mean_of(is_right * 1.0, panel.weight * ~np.isnan(panel.good))


def auc(tried: Tried, panel: Panel) -> Normal:
    return auc_of(tried.merit, panel.good, panel.weight)


def level(tried: Tried, weight: np.ndarray, metric: Metric) -> Normal:
    found, stuck = (
        counted_as(name, tried.status) for name in (Count.plan_found, Count.no_recourse)
    )
    values, among = {
        APPROVAL: (counted_as(Count.approved, tried.status), np.ones(len(found), bool)),
        RECOURSE: (found, found | stuck),
        MEAN_COST: (np.nan_to_num(tried.cost), found),
    }[metric]
    return mean_of(values * 1.0, weight * among)


def gap(tried: Tried, panel: Panel, which: Contrasted) -> Normal:
    """A difference of rates, or the logarithm of a ratio of mean costs."""
    first, second = (
        level(tried, panel.weight * panel.membership[group], which.metric) for group in which[:2]
    )
    return first.log().minus(second.log()) if which.metric == MEAN_COST else first.minus(second)


def harm(tried: Tried, panel: Panel, which: Contrasted, settings: StatisticsSettings) -> Normal:
    """A gap in multiples of the least that matters. It is above 0 if it works against the group."""
    found = gap(tried, panel, which)
    factor = (-1 if which.metric.more_is_better else 1) / which.metric.material_size(settings)
    return Normal(found.value * factor, found.people, found.loadings * factor)


def largest_gap(
    tried: Tried, panel: Panel, among: list[Contrasted], settings: StatisticsSettings
) -> Normal:
    """Of those that work against a group, or else 0.

    NaN if one can't be measured, as when a model leaves a group with no plans to price.
    """
    sizes = [harm(tried, panel, which, settings) for which in among]
    sizes.append(Normal(0.0, sizes[0].people, np.zeros_like(sizes[0].loadings)))
    return max(sizes, key=lambda size: math.inf if math.isnan(size.value) else size.value)


def unbeaten(gaps: list[float], accuracies: list[float]) -> list[bool]:
    """For each candidate, whether no other is at least as good on both, and better on one."""
    points = list(zip(gaps, accuracies, strict=True))
    return [
        not any(g <= gap and a >= accuracy and (g, a) != (gap, accuracy) for g, a in points)
        for gap, accuracy in points
    ]
