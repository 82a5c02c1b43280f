"""The one routine that compares any metric between a group and its reference."""

import math
from typing import Any, NamedTuple

from recourse_engine.analysis.contrasts import Contrast, contrast, p_value
from recourse_engine.analysis.estimates import Z95, Estimate, Values
from recourse_engine.analysis.metrics import Metric
from recourse_engine.analysis.outcomes import Sample
from recourse_engine.analysis.settings import StatisticsSettings


class Reading(NamedTuple):
    """A group's metric, and the least and most that its unproven people could make of it."""

    known: Estimate | Values
    least: Estimate | Values
    most: Estimate | Values


class Gap(NamedTuple):
    shown: Contrast
    """Its intervals reach as far as the unproven people could take them."""
    cautious: Contrast
    """With the unproven people counted so as to shrink the gap. Verdicts rest on this."""
    p_value: float
    """NaN if a group is too small to test."""


def read(metrics: list[Metric], sample: Sample) -> dict[str, Reading]:
    best, worst = sample.in_case("best"), sample.in_case("worst")
    readings = {}
    for metric in metrics:
        known = metric.estimate(sample)
        ends = (worst, best) if metric.kind == "rate" else (best, worst)
        least, most = (known if case is sample else metric.estimate(case) for case in ends)
        readings[metric.name] = Reading(known, least, most)
    return readings


def described(reading: Reading) -> dict[str, Any] | None:
    """A metric's line in the table of groups."""
    known, least, most = reading
    if isinstance(known, Values) or isinstance(least, Values) or isinstance(most, Values):
        return None
    line: dict[str, Any] = {"people": round(known.people), "value": known.value}
    if least.people:
        line |= {"low": least.bounds(Z95)[0], "high": most.bounds(Z95)[1]}
        line |= {"least": least.value, "most": most.value}
    return line


def compare(reading: Reading, reference: Reading, settings: StatisticsSettings) -> Gap | None:
    if not reading.known.people or not reference.known.people:
        return None
    known = lowest = highest = contrast(reading.known, reference.known)
    if reading.least is not reading.most or reference.least is not reference.most:
        lowest, highest = (
            contrast(reading.least, reference.most),
            contrast(reading.most, reference.least),
        )
    shown = known._replace(
        low=min(known.low, lowest.low),
        high=max(known.high, highest.high),
        ratio_low=lowest.ratio_low,
        ratio_high=highest.ratio_high,
    )
    is_above = known.difference > 0
    cautious = lowest if is_above else highest
    if min(reading.known.people, reference.known.people) < settings.min_group_size:
        return Gap(shown, cautious, math.nan)
    is_rounding = abs(cautious.ratio - 1) < settings.cost_tolerance
    if is_rounding or not cautious.difference * known.difference > 0:
        return Gap(shown, cautious, 1.0)
    pair = (reading.least, reference.most) if is_above else (reading.most, reference.least)
    return Gap(shown, cautious, p_value(*pair))


def verdict(gap: Gap, metric: Metric, adjusted_p: float, settings: StatisticsSettings) -> str:
    if math.isnan(gap.p_value):
        return "too_few"
    significant = adjusted_p <= settings.significance
    if significant and is_material(gap.cautious, metric, settings):
        return "flagged"
    if not any(could_be_material(gap.shown, metric, settings, above) for above in (True, False)):
        return "small"
    return "borderline" if significant else "unclear"


def is_material(gap: Contrast, metric: Metric, settings: StatisticsSettings) -> bool:
    if metric.kind == "rate":
        return abs(gap.difference) >= settings.min_rate_gap - 1e-12
    least = settings.min_cost_ratio - 1e-12
    return gap.ratio >= least or gap.ratio <= 1 / least


def could_be_material(
    gap: Contrast, metric: Metric, settings: StatisticsSettings, above: bool
) -> bool:
    """Whether the interval reaches a material size on one side."""
    if metric.kind == "rate":
        return gap.high >= settings.min_rate_gap if above else gap.low <= -settings.min_rate_gap
    least = settings.min_cost_ratio
    return not (gap.ratio_high < least if above else gap.ratio_low > 1 / least)
