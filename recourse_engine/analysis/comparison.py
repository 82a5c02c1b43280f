"""Every metric for every group, and every gap against the reference groups."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recourse_engine.analysis import gaps
from recourse_engine.analysis.contrasts import holm
from recourse_engine.analysis.estimates import Z95
from recourse_engine.analysis.groups import Attribute, Group, Grouping, Members, members
from recourse_engine.analysis.metrics import Metric, within_budget
from recourse_engine.analysis.outcomes import COUNTS, Outcomes, Sample, counted_as
from recourse_engine.analysis.settings import StatisticsSettings

CURVE_POINTS = 101
Line = dict[str, Any]


class Compared(NamedTuple):
    group: Group
    reference: str
    metric: Metric
    gap: gaps.Gap
    people: tuple[float, float]


@dataclass
class Comparison:
    groups: list[Line] = field(default_factory=list)
    curves: list[Line] = field(default_factory=list)
    gaps: list[Line] = field(default_factory=list)
    splits: list[Line] = field(default_factory=list)
    """For each attribute and intersection: its parts, its groups' levels and its reference."""


def keyed(group: Group, **columns: Any) -> Line:
    return {"attribute": group.attribute, "group": group.label, **columns}


def compare_groups(
    outcomes: Outcomes,
    attributes: Sequence[Attribute],
    splits: Sequence[Grouping],
    references: Mapping[str, str],
    metrics: list[Metric],
    settings: StatisticsSettings,
) -> Comparison:
    result, budgets = Comparison(), _curve_budgets(outcomes)
    compared: list[Compared] = []
    for split in splits:
        groups = list(members(attributes, split, len(outcomes.status)))
        readings = {}
        for membership in groups:
            sample = Sample(outcomes, membership.people, membership.weights)
            readings[membership.group] = gaps.read(metrics, sample)
            result.groups += _group_lines(membership.group, sample, readings[membership.group])
            result.curves += _curve_lines(membership.group, sample, budgets, settings)
        if split and groups:
            parts = [attributes[at] for at in split]
            reference = _reference(groups, parts, references).group
            compared += _compared(readings, reference, metrics, settings)
            result.splits.append(_split_line(groups, parts, reference))
    result.gaps = _gap_lines(compared, settings)
    return result


def _group_lines(group: Group, sample: Sample, readings: dict[str, gaps.Reading]) -> Iterator[Line]:
    for name in COUNTS:
        yield keyed(
            group, metric=name, people=round(sample.count("people")), value=sample.count(name)
        )
    for name, reading in readings.items():
        if line := gaps.described(reading):
            yield keyed(group, metric=name, **line)


def _curve_budgets(outcomes: Outcomes) -> list[float]:
    costs = outcomes.cost[counted_as("plan_found", outcomes.status)]
    if not len(costs):
        return []
    points = np.quantile(costs, np.linspace(0, 1, CURVE_POINTS), method="inverted_cdf")
    return np.unique(np.append(points, 0.0)).tolist()


def _curve_lines(
    group: Group, sample: Sample, budgets: list[float], settings: StatisticsSettings
) -> Iterator[Line]:
    if not sample.refused_costs.people:
        return
    best, worst = sample.in_case("best"), sample.in_case("worst")
    for budget in budgets:
        known, least, most = (
            within_budget(case, budget, settings) for case in (sample, worst, best)
        )
        ends = {"low": least.bounds(Z95)[0], "high": most.bounds(Z95)[1]}
        yield keyed(group, budget=budget, people=round(known.people), value=known.value, **ends)


def _reference(groups: list[Members], parts: list[Attribute], chosen: Mapping[str, str]) -> Members:
    """The largest group among those that have the chosen levels, and no missing value."""

    def rank(candidate: Members) -> tuple[int, int, float]:
        levels = list(zip(parts, candidate.levels, strict=True))
        return (
            sum(chosen.get(attribute.name) == level for attribute, level in levels),
            sum(level != attribute.labels[-1] for attribute, level in levels),
            len(candidate.people) if candidate.weights is None else float(candidate.weights.sum()),
        )

    return max(groups, key=rank)


def _split_line(groups: list[Members], parts: list[Attribute], reference: Group) -> Line:
    return {
        "attribute": reference.attribute,
        "parts": [attribute.name for attribute in parts],
        "estimated": any(attribute.is_estimated for attribute in parts),
        "reference": reference.label,
        "groups": {each.group.label: list(each.levels) for each in groups},
    }


def _compared(
    readings: dict[Group, dict[str, gaps.Reading]],
    reference: Group,
    metrics: list[Metric],
    settings: StatisticsSettings,
) -> Iterator[Compared]:
    for group in (group for group in readings if group != reference):
        for metric in metrics:
            reading, other = readings[group][metric.name], readings[reference][metric.name]
            if gap := gaps.compare(reading, other, settings):
                people = (reading.known.people, other.known.people)
                yield Compared(group, reference.label, metric, gap, people)


def _gap_lines(compared: list[Compared], settings: StatisticsSettings) -> list[Line]:
    p_values = np.array([one.gap.p_value for one in compared])
    adjusted, tested = np.full(len(compared), math.nan), ~np.isnan(p_values)
    adjusted[tested] = holm(p_values[tested])
    lines = []
    for one, p_value in zip(compared, adjusted.tolist(), strict=True):
        verdict = gaps.verdict(one.gap, one.metric, p_value, settings)
        line = keyed(one.group, reference=one.reference, metric=one.metric.name, verdict=verdict)
        line |= {"people": round(one.people[0]), "reference_people": round(one.people[1])}
        line |= {"p_value": p_value, "p_unadjusted": one.gap.p_value}
        lines.append(line | one.gap.shown._asdict() | {"flagged": verdict == "flagged"})
    return lines
