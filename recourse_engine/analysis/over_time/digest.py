"""The little that a trend needs of a run, which each run stores."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, RECORDED_APPROVAL, RECOURSE
from recourse_engine.analysis.rows import Figure
from recourse_engine.audit_file.statistics import StatisticsSettings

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


class Period(NamedTuple):
    label: str
    folder: str
    digest: Digest
    a_year: int
    """So many such periods make one."""
