"""The examiner's regression: each group's odds of refusal, among people alike in the factors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import ClassVar

import numpy as np
from scipy import special

from recourse_engine.analysis.gaps.by_group import Compared, FactorValues
from recourse_engine.analysis.gaps.gap import Basis, Evidence, Gap
from recourse_engine.analysis.groups import Attribute
from recourse_engine.analysis.metrics import ODDS, RECORDED_APPROVAL
from recourse_engine.analysis.outcomes import UNRECORDED, Count, Outcomes, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Few, Figure, Layer, Part
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.stats.estimates import Z95
from recourse_engine.stats.logistic import Fit, logistic_fit, ratio_test

MOST_A_GROUP, MOST_CELLS = 50_000, 5_000_000


class Obstruction(StrEnum):
    """Why a group has no finite odds ratio."""

    separated = auto()
    """With the factors, being in the group tells the decision for certain."""
    decided = auto()
    """The factors alone tell it, or they tell who is in the group."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OddsGap(Gap):
    """Its difference is the logarithm of its ratio."""

    basis: ClassVar[Basis] = Basis.regression

    obstruction: str | None = None
    incomplete: int | None = None
    """Of its people, those who lack a factor."""
    certain: int | None = None
    """And those whose decision the fit foretells for certain. They tell nothing."""

    def exposures(self) -> Iterator[Exposure]:
        yield from Gap.exposures(self)
        yield Exposure(Part(RECORDED_APPROVAL.name, Layer.approvals))
        yield from (Exposure(Few(getattr(self, x)), (x,)) for x in ("incomplete", "certain"))


def decided_rows(outcomes: Outcomes) -> np.ndarray:
    assert outcomes.recorded is not None
    is_audited = counted_as(Count.audited, outcomes.status)
    return np.flatnonzero(is_audited & (outcomes.recorded != UNRECORDED))


def design(factors: Sequence[FactorValues], rows: np.ndarray) -> np.ndarray:
    """A constant, each factor's amounts in standard deviations, and then each of the levels."""
    amounts = (factor.amounts[rows] for factor in factors if factor.amounts is not None)
    columns = [np.ones(len(rows)), *map(_standardised, amounts)]
    for levels in (factor.levels[rows] for factor in factors):
        present, counts = np.unique(levels, return_counts=True)
        columns += [levels == level for level in np.delete(present, counts.argmax())]
    return np.column_stack(columns)


def _standardised(amounts: np.ndarray) -> np.ndarray:
    """One that is missing stands at the mean. Its own level then takes up its effect."""
    known = amounts[np.isfinite(amounts)]
    scaled = (amounts - known.mean()) / (known.std() or 1) if len(known) else amounts
    return np.where(np.isfinite(scaled), scaled, 0.0)


def fitted_rows(
    rows: np.ndarray, attribute: Attribute, factors: Sequence[FactorValues]
) -> np.ndarray:
    """Large groups are sampled, which biases no coefficient. Small ones stay whole."""
    width = len(attribute.labels) + sum(1 + int(x.levels.max(initial=0)) for x in factors)
    values, drawn = attribute.values[rows], np.random.default_rng(0).permutation(len(rows))
    groups = (values.argmax(axis=1) if attribute.is_estimated else values)[drawn]
    sizes, most = np.bincount(groups), MOST_A_GROUP
    while np.minimum(sizes, most).sum() * width > MOST_CELLS:
        most //= 2
    kept = [drawn[groups == group][:most] for group in np.flatnonzero(sizes)]
    return rows[np.sort(np.concatenate(kept))]


def _odds(compared: Compared) -> Iterator[OddsGap]:
    outcomes, attributes, *_, factors = compared.population
    if not factors or len(attributes) != 1 or not len(rows := decided_rows(outcomes)):
        return
    (attribute,), reference = attributes, compared.reference
    rows = fitted_rows(rows, attribute, factors)
    values, own = attribute.values[rows], outcomes.take(rows)
    belongs = {
        group: values[:, at] if attribute.is_estimated else (values == at) * 1.0
        for group in compared.samples
        for at in [attribute.labels.index(group.levels[0])]
    }
    groups = [group for group in belongs if group != reference and belongs[group].any()]
    if not groups or not belongs[reference].any():
        return
    columns = np.column_stack([design(factors, rows), *map(belongs.__getitem__, groups)])
    fit = logistic_fit(columns, refused := np.asarray(own.recorded == 0, float), own.weight)
    lacks = np.any([factor.is_missing[rows] for factor in factors], axis=0)
    for at, group in enumerate(groups, start=columns.shape[1] - len(groups)):
        gap = OddsGap(
            group=group,
            reference=reference,
            metric=ODDS,
            people=round(belongs[group].sum()),
            reference_people=round(belongs[reference].sum()),
            incomplete=round(belongs[group] @ lacks),
            certain=round(belongs[group] @ ~fit.is_informative),
        )
        yield _estimated(gap, _coefficient(fit, at, columns, refused), compared.settings)


def _coefficient(
    fit: Fit, at: int, columns: np.ndarray, refused: np.ndarray
) -> tuple[Figure, float, Obstruction | None]:
    """With its p-value. One that is infinite is tested by the likelihood's ratio."""
    value, error = float(fit.coefficients[at]), float(fit.errors[at])
    if math.isfinite(value + error):
        p_value = 2 * float(special.ndtr(-abs(value) / error))
        return Figure(value, value - Z95 * error, value + Z95 * error), p_value, None
    whole, without = (logistic_fit(x, refused) for x in (columns, np.delete(columns, at, 1)))
    if (p_value := ratio_test(without, whole)) > 0.99:
        return NO_FIGURE, 1.0, Obstruction.decided
    value = math.copysign(math.inf, whole.directions[at])
    return Figure(value), p_value, Obstruction.separated


def _estimated(
    gap: OddsGap, found: tuple[Figure, float, Obstruction | None], settings: StatisticsSettings
) -> OddsGap:
    log, p_value, obstruction = found
    with np.errstate(over="ignore"):
        ratio = Figure(*np.exp(log).tolist())
    is_tested = min(gap.people or 0, gap.reference_people or 0) >= settings.min_group_size
    is_material = abs(log.value) >= ODDS.material_size(settings)
    evidence = Evidence(p_value, is_material) if is_tested else Evidence()
    tested = replace(gap, difference=log, ratio=ratio, proven=evidence, as_found=evidence)
    return replace(tested, obstruction=obstruction)


REGRESSION = TableSpec(
    OddsGap,
    "regression",
    Compared,
    _odds,
    "Each group's odds of being declined by the lender, against the reference group's, among "
    "people alike in the factors.",
    main="ratio",
    stored_as="odds_ratio",
    omit="value reference_value complement_ratio",
)
