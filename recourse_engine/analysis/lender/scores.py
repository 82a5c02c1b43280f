"""How well the model's scores foretell the outcome, and what each cut-off would do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recourse_engine.analysis.gaps.by_group import Compared, Scores, in_steps
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.outcomes import Count, Sample, counted_as
from recourse_engine.analysis.refused import FEWEST_PEOPLE
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Figure, Layer, Part, Row
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.stats.estimates import auc_of

CUTOFFS, BANDS = 60, 10
MOSTLY_KNOWN = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Accuracy(Row):
    """Among the people whose outcome is known."""

    auc: Figure
    observed: Figure
    """The share with the good outcome."""
    predicted: float = math.nan
    excess: Figure = NO_FIGURE
    """Observed less predicted."""
    calibration_error: float = math.nan

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Part("good", Layer.approvals, self.people or 0, (self.observed.value,)))


def _accuracy(compared: Compared) -> Iterator[Accuracy]:
    scores = compared.population.scores
    if scores is None or scores.good is None:
        return
    is_known = ~np.isnan(scores.good)
    for group, sample in compared.samples.items():
        if not (observed := sample.share_of(scores.good == 1, is_known)).people:
            continue
        weight = sample.amounts[is_known[sample.people]]
        people = sample.people[is_known[sample.people]]
        good, auc = scores.good[people], NO_FIGURE
        if 0 < observed.value < 1:
            auc = Figure(*np.clip(Figure.of(auc_of(scores.margin[people], good, weight)), 0, 1))
        row = Accuracy(
            group=group, people=round(observed.people), auc=auc, observed=Figure.of(observed)
        )
        if scores.chance is not None:
            excess = Figure.of(sample.mean_of(scores.good - scores.chance))
            error = _calibration_error(scores.chance[people], good, weight)
            row = replace(row, excess=excess, calibration_error=error)
            row = replace(row, predicted=observed.value - excess.value)
        yield row


def _calibration_error(chance: np.ndarray, good: np.ndarray, weight: np.ndarray) -> float:
    """The mean distance of observed from predicted, over the tenths of the predictions."""
    bands = np.searchsorted(np.quantile(chance, np.arange(1, BANDS) / BANDS), chance)
    return float(np.abs(np.bincount(bands, weight * (good - chance))).sum() / weight.sum())


@dataclass(frozen=True, slots=True, kw_only=True)
class CutoffPoint(Row):
    cutoff: float
    """Where it is a formula, what would be added to it."""
    tightening: float
    """0 at the present cut-off."""
    value: Figure
    """The share whom the model and the knock-outs would approve."""
    defaults: Figure = NO_FIGURE
    """For everyone: the share of bad outcomes among those whose decision would change."""

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Layer.approvals)

    def blurred(self, hide_below: int) -> Self | None:
        if self.group == OVERALL or not self.tightening:
            return self
        value = in_steps(self.value.value, self.people or 1, hide_below)
        return replace(self, value=value) if value.exists else None


def _tightenings(margin: np.ndarray) -> list[float]:
    """Round steps, from where nearly all pass to where nearly none do."""
    low, high = np.nanquantile(margin, [0.005, 0.995], method="nearest").tolist()
    low, high = min(low, 0.0), max(high, 0.0)
    if not 0 < (least := (high - low) / CUTOFFS) < math.inf:
        return [0.0]
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size >= least)
    return [round(at * step, 12) for at in range(math.ceil(low / step), int(high / step) + 1)]


def _cutoffs(compared: Compared) -> Iterator[CutoffPoint]:
    outcomes, scores = compared.population.outcomes, compared.population.scores
    if scores is None or math.isnan(scores.cutoff):
        return
    steps, status = _tightenings(scores.margin), outcomes.status
    # How many of the cut-offs each person passes. The present one is as the audit decided it.
    passed, now = np.searchsorted(steps, scores.margin), steps.index(0.0)
    is_approved, is_audited = (counted_as(x, status) for x in (Count.approved, Count.audited))
    passed = np.where(is_approved, np.maximum(passed, now + 1), np.minimum(passed, now))
    passed *= is_audited if outcomes.grounds is None else is_audited & (outcomes.grounds < 2)
    for group, sample in compared.samples.items():
        whole = sample.share_of(is_approved, is_audited)
        beyond = _beyond(sample, passed, is_audited, len(steps))
        for at, step in enumerate(steps if whole.people else ()):
            yield CutoffPoint(
                group=group,
                people=round(whole.people),
                cutoff=round(scores.cutoff + scores.side * step, 12),
                tightening=step,
                value=Figure.of(replace(whole, value=min(beyond[at + 1] / beyond[0], 1.0))),
                defaults=_defaults(sample, scores, (passed > at) != is_approved)
                if group == OVERALL
                else NO_FIGURE,
            )


def _beyond(sample: Sample, passed: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """The weight of those who pass at least so many cut-offs."""
    weights = np.bincount(passed[sample.people], sample.amounts * among[sample.people], count + 1)
    return np.cumsum(weights[::-1])[::-1]


def _defaults(sample: Sample, scores: Scores, moved: np.ndarray) -> Figure:
    if scores.good is None:
        return NO_FIGURE
    known = moved & ~np.isnan(scores.good)
    is_telling = known.sum() >= max(MOSTLY_KNOWN * moved.sum(), FEWEST_PEOPLE)
    return Figure.of(sample.share_of(scores.good == 0, known)) if is_telling else NO_FIGURE


ACCURACY = TableSpec(
    Accuracy,
    "accuracy",
    Compared,
    _accuracy,
    "The model's AUC by group, and the share of good outcomes as observed and as predicted.",
    main="auc",
)
CUTOFF_CURVE = TableSpec(
    CutoffPoint,
    "cutoffs",
    Compared,
    _cutoffs,
    "The share whom each cut-off would approve, rounded as the curves are, and the defaults among "
    "those whom it would decide otherwise.",
)
