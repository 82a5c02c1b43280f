"""What only the people of two runs together can show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recourse_engine.analysis.groups import Attribute, groupings
from recourse_engine.analysis.rows import Exposure, Few, Figure, Layer, Part, Row
from recourse_engine.analysis.tally import tally


@dataclass(frozen=True, slots=True, kw_only=True)
class KeptPlans(Row):
    """Among people with a plan: whose cheapest still wins approval, and for whom any does."""

    cheapest: int
    any_plan: int
    share: Figure
    """Of the cheapest, under the sampling weights."""

    def exposures(self) -> Iterator[Exposure]:
        people = self.people or 1
        shares = self.cheapest / people, self.any_plan / people
        yield Exposure(Part("kept", Layer.recourse, people, shares))


def kept_plans(
    attributes: list[Attribute], wins: np.ndarray, weight: np.ndarray | None
) -> Iterator[KeptPlans]:
    splits = groupings(len(attributes), False)
    heads = tally(attributes, splits, wins * 1.0)
    for group, sums in tally(attributes, splits, wins * 1.0, weight).items():
        cheapest, any_plan = map(round, heads[group].values)
        share, people = Figure.of(sums.share(sums.values[0])), round(sums.people)
        yield KeptPlans(
            group=group, people=people, cheapest=cheapest, any_plan=any_plan, share=share
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class MissingValues(Row):
    feature: str
    missing: int | None

    def exposures(self) -> Iterator[Exposure]:
        yield Exposure(Few(self.missing), ("missing",))
