"""The little that a trend needs of a run, which each run stores."""

from functools import cache
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, RECORDED_APPROVAL, RECOURSE
from recourse_engine.analysis.rows import Figure
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.model.levels import loose_key

FOLLOWED = {metric.name: metric for metric in (RECORDED_APPROVAL, APPROVAL, RECOURSE, MEAN_COST)}


class Point(NamedTuple):
    attribute: str
    group: str
    metric: str
    people: int | None
    figure: Figure


class Sketch(NamedTuple):
    """Of an input, the score or an attribute."""

    label: str
    rows: int
    missing: int
    quantiles: list[float] = []
    levels: dict[str, int] = {}
    """The counts of those that are not rare, among `rows`."""


class Digest(BaseModel):
    title: str
    fingerprints: dict[str, str]
    """As the manifest's, with the `prices` too."""
    statistics: StatisticsSettings
    hide_below: int
    references: dict[str, str]
    names: dict[str, dict[str, str]]
    """By attribute and group, as in a sentence."""
    shown: list[Point]
    """As the run's report has them."""
    whole: list[Point]
    """The rates with nothing hidden or pooled. They are shown only over several periods."""
    sketches: dict[str, Sketch] = {}

    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)

    def respelt(self, spellings: dict[tuple[str, str], str]) -> Self:
        """With each group as it was first spelt. `spellings` gathers those, by their loose keys."""

        @cache
        def spelt(attribute: str, group: str) -> str:
            return spellings.setdefault((attribute, loose_key(group)), group)

        names = {
            x: {spelt(x, group): text for group, text in self.names[x].items()} for x in self.names
        }
        changed = {
            key: [point._replace(group=spelt(*point[:2])) for point in getattr(self, key)]
            for key in ("shown", "whole")
        }
        references = {attribute: spelt(attribute, x) for attribute, x in self.references.items()}
        return self.model_copy(update={"names": names, "references": references, **changed})


class Period(NamedTuple):
    label: str
    folder: str
    digest: Digest
    a_year: int
    """So many such periods make one."""
