"""Tests the change of each gap between two runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import numpy as np
from scipy import special

from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import (
    APPROVAL,
    HEADLINE,
    KNOCK_OUT,
    MEDIAN_COST,
    ODDS,
    OVERRIDE_RATES,
    RECORDED_APPROVAL,
    RECOURSE,
    Metric,
)
from recourse_engine.analysis.outcomes import Count, Outcomes, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Figure, Row
from recourse_engine.analysis.tables import UNSTORED
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.stats.contrasts import holm
from recourse_engine.stats.estimates import Z95, mean_of

COMPARED = (*HEADLINE, KNOCK_OUT, *OVERRIDE_RATES, ODDS)
SURE = 3.0
"""Standard errors."""


class Change(StrEnum):
    wider = auto()
    narrower = auto()
    same = auto()
    unclear = auto()
    not_tested = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class GapChange(Row):
    """A gap is a difference of rates, or the logarithm of a ratio."""

    reference: Group
    metric: Metric
    verdict: Change = Change.not_tested
    old: float = math.nan
    new: float = math.nan
    new_error: float = field(default=math.inf, metadata=UNSTORED)
    change: Figure = NO_FIGURE
    p_value: float = math.nan

    def exposures(self) -> tuple[()]:
        """Its figures are blanked where either run hides the gap."""
        return ()

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.group, self.reference


def gap_change(old: Gap | None, new: Gap | None, correlation: float = 0.0) -> GapChange:
    """Not yet judged. One of the two must exist."""
    either = old or new
    assert either
    blank = GapChange(group=either.group, reference=either.reference, metric=either.metric)
    if not old or not new or old.reference != new.reference:
        return blank
    was, now = old.on_scale.value, new.on_scale.value
    if Verdict.too_few in (old.verdict, new.verdict) or not math.isfinite(was + now):
        return blank
    first, second = old.standard_error, new.standard_error
    if not math.isfinite(first + second):
        return replace(
            blank, old=was, new=now, change=Figure(now - was, -math.inf, math.inf), p_value=1.0
        )
    error = math.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0.0))
    change = Figure(now - was, now - was - Z95 * error, now - was + Z95 * error)
    p_value = 2 * float(special.ndtr(-abs(change.value) / max(error, 1e-9)))
    return replace(blank, old=was, new=now, new_error=second, change=change, p_value=p_value)


def has_turned(old: float, new: float, error: float, least: float) -> bool:
    """Whether a gap that mattered now surely matters the other way. `error` is the new one's."""
    return old * new < 0 and abs(old) >= least and abs(new) >= max(least, SURE * error)


def has_widened(old: float, new: float, error: float, metric: Metric, least: float) -> bool:
    is_against_the_group = (new < 0) == metric.more_is_better
    return abs(new) > abs(old) or (is_against_the_group and has_turned(old, new, error, least))


def judged(changes: Sequence[GapChange], settings: StatisticsSettings) -> Iterator[GapChange]:
    """All together."""
    p_values = np.array([each.p_value for each in changes])
    p_values[~np.isnan(p_values)] = holm(p_values[~np.isnan(p_values)])
    for each, p_value in zip(changes, p_values.tolist(), strict=True):
        least = each.metric.material_size(settings)
        if math.isnan(p_value):
            verdict = Change.not_tested
        elif max(map(abs, each.change)) < least:
            verdict = Change.same
        elif p_value <= settings.significance:
            is_wider = has_widened(each.old, each.new, each.new_error, each.metric, least)
            verdict = Change.wider if is_wider else Change.narrower
        else:
            verdict = Change.unclear
        yield replace(each, verdict=verdict, p_value=p_value)


def influences(outcomes: Outcomes, metric: Metric, sides: Sequence[np.ndarray]) -> np.ndarray:
    """How each person moves a gap, up to a factor. `sides` say who belongs to its two groups."""
    values, among = _values(outcomes, metric)
    weight, parts = among * (1.0 if outcomes.weight is None else outcomes.weight), []
    for belongs in sides:
        own = values
        if metric == MEDIAN_COST and (inside := belongs * weight > 0).any():
            own = values > np.median(values[inside])
        mean = mean_of(own * 1.0, belongs * weight)
        parts.append((mean if metric.is_rate or metric == ODDS else mean.log()).loadings)
    return np.nan_to_num(parts[0] - parts[1])


def _values(outcomes: Outcomes, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """Each person's, and among whom the metric is."""
    approved, audited, found, stuck = (
        counted_as(name, outcomes.status)
        for name in (Count.approved, Count.audited, Count.plan_found, Count.no_recourse)
    )
    if metric.rests_on_plans:
        return (
            (found, found | stuck) if metric == RECOURSE else (np.nan_to_num(outcomes.cost), found)
        )
    if metric == KNOCK_OUT and outcomes.grounds is not None:
        return outcomes.grounds > 1, audited
    if metric == APPROVAL or outcomes.recorded is None:
        return approved, audited
    decided = audited & (outcomes.recorded >= 0)
    if metric in (RECORDED_APPROVAL, ODDS):
        return outcomes.recorded == 1, decided
    return outcomes.recorded == 1, decided & (approved == (metric.among == Count.approved))


def correlation_of(first: np.ndarray, second: np.ndarray) -> float:
    size = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(first @ second) / size if size else 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause(Row):
    """Part of the change of a figure for everyone, or of a group's gap."""

    metric: Metric
    cause: str
    part: Figure

    def exposures(self) -> tuple[()]:
        """It is made only for a change whose figures are shown."""
        return ()
