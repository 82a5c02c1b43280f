"""Finds the worst-off subgroups among half of the refused, and tests them on the other half."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from recourse_engine.analysis.gaps.gap import Basis, Evidence, Gap, read
from recourse_engine.analysis.groups import OVERALL, Attribute, Group
from recourse_engine.analysis.metrics import MEAN_COST, RECOURSE
from recourse_engine.analysis.outcomes import Count, Outcomes, Sample, counted_as
from recourse_engine.analysis.refused import SampledRefused
from recourse_engine.analysis.rows import Exposure, Few, Layer
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.model.feature import Feature
from recourse_engine.model.floats import rounded_to

MOST_CONDITIONS, MOST_A_METRIC, BEAM, MOST_LEVELS = 3, 3, 12, 20
MOST_OVERLAP = 0.5
LEAST_GAIN = 1.03
"""A further condition must lift a subgroup's standing by this factor."""


class Condition(NamedTuple):
    subject: str
    relation: str
    level: str | None = None
    number: float | None = None

    def __str__(self) -> str:
        value = f"{self.number:,.10g}" if self.level is None else self.level
        return f"{self.subject} {self.relation} {value}"


Conditions = dict[Condition, np.ndarray]
"""With the people for whom each holds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SubgroupGap(Gap):
    """Against all other refused people."""

    basis: ClassVar[Basis] = Basis.subgroup

    group: Group = OVERALL
    reference: Group = OVERALL
    description: str
    conditions: tuple[Condition, ...]

    def exposures(self) -> Iterator[Exposure]:
        named = tuple(Group.of(x.subject, x.level) for x in self.conditions if x.level is not None)
        yield Exposure(Few(self.reference_people))
        yield Exposure(Layer.group if self.conditions[1:] else Layer.recourse, None, named)

    def blurred(self, hide_below: int) -> Self:
        """Sizes are rounded, and a rate stops short of where it would give a small count."""

        def blur(value: float, people: int | None) -> tuple[float, int]:
            least = min(hide_below / (people or 1), 0.5)
            rate = round(min(max(value, least), 1 - least), 2)
            return rate if self.metric.is_rate else value, round(people or 0, -1)

        value, people = blur(self.value, self.people)
        other, others = blur(self.reference_value, self.reference_people)
        names = "description", "conditions", "metric", "verdict", "flagged"
        kept = type(self)(**{name: getattr(self, name) for name in names})
        return replace(
            kept, value=value, people=people, reference_value=other, reference_people=others
        )


def group_conditions(attribute: Attribute) -> Conditions:
    labels = enumerate(() if attribute.is_estimated else attribute.labels)
    return {Condition(attribute.name, "is", label): attribute.values == at for at, label in labels}


def feature_conditions(feature: Feature, values: np.ndarray) -> Conditions:
    """A cut is rounded, so that it is no one person's value."""
    name, levels, conditions = feature.name, feature.levels, {}
    if levels is not None:
        counts = np.bincount(values[values < len(levels)].astype(int))
        for at in np.argsort(-counts, kind="stable")[:MOST_LEVELS].tolist():
            conditions[Condition(name, "is", levels[at])] = values == at
    elif len(known := values[np.isfinite(values)]):
        quantiles = np.quantile(known, [0.1, 0.25, 0.5, 0.75, 0.9], method="higher")
        for cut in sorted({rounded_to(value, 2) for value in quantiles.tolist()}):
            conditions[Condition(name, "is under", number=cut)] = values < cut
            conditions[Condition(name, "is at least", number=cut)] = values >= cut
    return conditions


def _searched(sample: SampledRefused) -> Iterator[SubgroupGap]:
    if not sample.settings.subgroups:
        return
    refused, model, conditions = sample.refused, sample.judge.model, Conditions()
    for attribute in refused.attributes:
        conditions |= group_conditions(attribute)
    for name in sample.judge.fixed_under(sample.policy.features):
        if all(name != attribute.name for attribute in refused.attributes):
            values = refused.people[:, model.index[name]]
            conditions |= feature_conditions(model.feature(name), values)
    yield from subgroup_gaps(refused.outcomes, conditions, sample.is_searched, sample.settings)


def subgroup_gaps(
    outcomes: Outcomes,
    conditions: Conditions,
    is_searched: np.ndarray,
    settings: StatisticsSettings,
) -> Iterator[SubgroupGap]:
    """`outcomes` are of refused people."""
    found, stuck = (counted_as(x, outcomes.status) for x in (Count.plan_found, Count.no_recourse))
    costs, names, holds = np.nan_to_num(outcomes.cost), list(conditions), list(conditions.values())
    # A few very dear plans must not make a subgroup of their own.
    costs = np.minimum(
        costs, np.quantile(costs[found & is_searched], 0.95) if (found & is_searched).any() else 0
    )
    for metric, among, harm in ((RECOURSE, found | stuck, stuck * 1.0), (MEAN_COST, found, costs)):
        rows = np.flatnonzero(among & is_searched)
        weight = np.ones(len(rows)) if outcomes.weight is None else outcomes.weight[rows]
        for chosen in _worst(holds, rows, harm[rows], weight, settings.min_group_size):
            inside = np.all([holds[at] for at in chosen], axis=0)
            sides = (np.flatnonzero(side & ~is_searched) for side in (inside, ~inside))
            own, other = (read([metric], Sample(outcomes, side, None))[metric] for side in sides)
            parts = tuple(names[at] for at in chosen)
            keys = {"conditions": parts, "description": " and ".join(map(str, parts))}
            if gap := SubgroupGap.between(own, other, settings, metric=metric, **keys):
                is_worse = (gap.difference.value < 0) == metric.more_is_better
                yield (
                    gap if is_worse else replace(gap, proven=Evidence(1.0), as_found=Evidence(1.0))
                )


def _worst(
    conditions: Sequence[np.ndarray],
    rows: np.ndarray,
    harm: np.ndarray,
    weight: np.ndarray,
    fewest: int,
) -> Iterator[tuple[int, ...]]:
    """A beam search. A subgroup's standing is its excess of harm, in standard errors."""
    if not conditions or len(rows) < 2 * fewest:
        return
    holds = np.array([condition[rows] for condition in conditions], np.float32)
    excess = weight * (harm - np.average(harm, weights=weight))
    standings: dict[tuple[int, ...], float] = {}
    beam: list[tuple[int, ...]] = [()]
    for _ in range(MOST_CONDITIONS):
        longer: dict[tuple[int, ...], float] = {}
        for chosen in beam:
            inside = holds[list(chosen)].all(axis=0)
            columns = np.array([inside, inside * weight, inside * excess], np.float32)
            people, total, sums = (holds @ columns.T).T.astype(float)
            fits = (people >= fewest) & (people <= len(rows) / 2 if chosen else True)
            fits &= people <= len(rows) - fewest
            scores = sums / np.sqrt(np.maximum(total * (1 - total / weight.sum()), 1e-9))
            fits &= scores > LEAST_GAIN * standings.get(chosen, 0.0)
            for earlier in chosen:  # "at least 2" makes "at least 1" needless
                fits &= holds @ holds[earlier] < holds.sum(axis=1)
            for at in np.flatnonzero(fits).tolist():
                longer[tuple(sorted({*chosen, at}))] = float(f"{scores[at]:.4g}")
        beam = sorted(longer, key=lambda chosen: (-longer[chosen], chosen))[:BEAM]
        standings |= {chosen: longer[chosen] for chosen in beam}
    covered, count = np.zeros(len(rows), bool), 0
    for chosen in sorted(standings, key=lambda chosen: (-standings[chosen], len(chosen), chosen)):
        inside = holds[list(chosen)].all(axis=0)
        shared = (inside & covered).sum() / max(min(inside.sum(), covered.sum()), 1)
        if count < MOST_A_METRIC and shared <= MOST_OVERLAP:
            covered, count = covered | inside, count + 1
            yield chosen


SUBGROUPS = TableSpec(
    SubgroupGap,
    "subgroups",
    SampledRefused,
    _searched,
    "The worst-off subgroups, against all other refused people.",
    main="difference",
    omit="group reference",
)
