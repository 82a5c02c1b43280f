"""Splits each gap in approval into the score, each knock-out and the overrides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from recourse_engine.analysis.gaps.by_group import Compared, Population
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.outcomes import UNRECORDED, Count, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Figure, Layer, Row
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.stats.contrasts import contrast

Cause = Literal["score", "knock_out", "overrides"]


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionPart(Row):
    """A group's parts add up to its rate of refusal, and their differences to its gap."""

    reference: Group
    cause: str
    knock_out: str | None
    value: float
    difference: Figure = NO_FIGURE
    """In the rate of approval."""

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Layer.approvals)
        yield Exposure(Layer.approvals, ("difference",), (self.reference,))

    def blurred(self, hide_below: int) -> Self:
        """To whole multiples of the fewest people who may be shown."""
        step = hide_below / (self.people or 1)
        value, difference = step * np.round(np.array([self.value, self.difference.value]) / step)
        return replace(self, value=float(value), difference=Figure(float(difference)))


def _causes(population: Population) -> Iterator[tuple[Cause, str | None, np.ndarray]]:
    """Each person's share of a refusal. One with several grounds is split evenly among them."""
    outcomes = population.outcomes
    refused, among = (counted_as(x, outcomes.status) for x in (Count.refused, Count.audited))
    if outcomes.recorded is not None:
        among &= outcomes.recorded != UNRECORDED
    grounds = refused.astype(np.int64) if outcomes.grounds is None else outcomes.grounds * refused
    each = np.where(among, 1 / np.maximum(np.bitwise_count(grounds), 1), np.nan)
    for at, name in enumerate([None, *population.knock_outs]):
        yield "knock_out" if at else "score", name, (grounds >> at & 1) * each
    if outcomes.recorded is not None:
        yield "overrides", None, np.where(among, (outcomes.recorded == 0) * 1.0 - refused, np.nan)


def _parts(compared: Compared) -> Iterator[DecisionPart]:
    population = compared.population
    has_parts = population.knock_outs or population.outcomes.recorded is not None
    for cause, name, values in _causes(population) if has_parts and population.scores else ():
        means = {group: sample.mean_of(values) for group, sample in compared.samples.items()}
        for group, mean in ((group, mean) for group, mean in means.items() if mean.people):
            other = means[compared.reference]
            is_compared = group != compared.reference and other.people
            yield DecisionPart(
                group=group,
                reference=compared.reference,
                people=round(mean.people),
                cause=cause,
                knock_out=name,
                value=mean.value,
                difference=Figure(*contrast(other, mean)[:3]) if is_compared else NO_FIGURE,
            )


DECISIONS = TableSpec(
    DecisionPart,
    "decisions",
    Compared,
    _parts,
    "The share of each group that is refused for each cause, and that cause's part of the gap in "
    "approval. Both are rounded as the curves are.",
    main="difference",
)
