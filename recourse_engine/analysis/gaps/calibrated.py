"""Each group's figures when membership is known only as calibrated probabilities.

If the probabilities are calibrated, and say nothing more about a person's outcome once their true
group is known, then the expected outcome is the sum over groups of probability times group mean.
So least squares of the outcome on the probabilities gives those means.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from recourse_engine.analysis.gaps.by_group import Compared
from recourse_engine.analysis.gaps.gap import Basis, Gap, Reading
from recourse_engine.analysis.groups import Attribute, Group
from recourse_engine.analysis.metrics import (
    APPROVAL,
    MEAN_COST,
    RECORDED_APPROVAL,
    RECOURSE,
    Metric,
)
from recourse_engine.analysis.outcomes import Count, Outcomes, counted_as
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.stats.estimates import Normal

LEAST_SPREAD = 1e-8
"""Probabilities that hardly vary between people can't tell the groups apart."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CalibratedGap(Gap):
    basis: ClassVar[Basis] = Basis.calibrated


def calibrated_gaps(compared: Compared) -> Iterator[CalibratedGap]:
    outcomes, attributes, *_ = compared.population
    if compared.settings.calibrated and len(attributes) == 1 and attributes[0].is_estimated:
        yield from compared.gaps(CalibratedGap, calibrated_readings(outcomes, attributes[0]))


CALIBRATED = TableSpec(
    CalibratedGap,
    "calibrated",
    Compared,
    calibrated_gaps,
    "The gaps of estimated groups, if their probabilities are calibrated.",
    main="difference",
)


def calibrated_readings(
    outcomes: Outcomes, attribute: Attribute
) -> dict[Group, dict[Metric, Reading]]:
    audited = counted_as(Count.audited, outcomes.status)
    outcomes, chances = outcomes.take(audited), attribute.values[audited]
    present = np.flatnonzero(chances.any(axis=0))
    fit = _Fit(chances[:, present], outcomes.weight)
    if not fit.is_possible:
        return {}
    approved, refused, found, undecided = (
        counted_as(name, outcomes.status) * 1.0
        for name in (Count.approved, Count.refused, Count.plan_found, Count.undecided)
    )
    cases = {RECOURSE: [(found, refused - undecided)]}
    if undecided.any():
        cases[RECOURSE] += [(found, refused), (found + undecided, refused)]
    if outcomes.recorded is not None:
        cases[RECORDED_APPROVAL] = [
            ((outcomes.recorded == 1) * 1.0, (outcomes.recorded >= 0) * 1.0)
        ]
    if approved.any():
        cases[APPROVAL] = [(approved, approved + refused)]
    if not (undecided.any() or counted_as(Count.plan_unproven, outcomes.status).any()):
        cases[MEAN_COST] = [(np.nan_to_num(outcomes.cost), found)]
    groups = [Group.of(attribute.name, attribute.labels[at]) for at in present]
    readings: dict[Group, dict[Metric, Reading]] = {group: {} for group in groups}
    for metric, fractions in cases.items():
        for group, estimates in zip(groups, fit.ratios(fractions), strict=True):
            readings[group][metric] = Reading(*(estimates * 3)[:3])
    return readings


class _Fit:
    def __init__(self, chances: np.ndarray, weight: np.ndarray | None) -> None:
        self.chances = chances
        weighted = chances if weight is None else chances * weight[:, None]
        gram = weighted.T @ chances
        self.is_possible = len(gram) > 1 and 1 / np.linalg.cond(gram) > LEAST_SPREAD
        self.shares = weighted @ np.linalg.inv(gram) if self.is_possible else weighted
        """By (person, group), the weight of a person's value in the group's mean."""

    def ratios(self, fractions: list[tuple[np.ndarray, np.ndarray]]) -> list[list[Normal]]:
        """By (group, fraction), the group's mean of the numerator over that of the denominator."""
        values, people, influences = [], [], []
        for above, below in fractions:
            (top, of_top), (bottom, of_bottom) = self._means(above), self._means(below)
            bottom = np.where(bottom > 0, bottom, np.nan)
            values.append(top / bottom)
            people.append(np.where(bottom > 0, below @ self.chances, 0.0))
            influences.append(np.nan_to_num((of_top - values[-1] * of_bottom) / bottom))
        # As long as there are estimates, and not people, with the same dot products.
        loadings = np.transpose(np.linalg.qr(np.hstack(influences), mode="r"))
        count = self.chances.shape[1]
        return [
            [
                Normal(float(values[at][group]), people[at][group], loadings[at * count + group])
                for at in range(len(fractions))
            ]
            for group in range(count)
        ]

    def _means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With each person's influence on each."""
        means = values @ self.shares
        return means, self.shares * (values - self.chances @ means)[:, None]
