"""Gathers the findings into one conclusion for each group that differs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.groups import Group, is_no_answer
from recourse_engine.analysis.metrics import APPROVALS, HEADLINE, ODDS, Metric, Question
from recourse_engine.analysis.summary import Summary
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.stats.estimates import Z95

FAVOUR = 0.25
"""What a gap in a group's favour counts for."""
LARGEST_SIZE = 20.0
"""An infinite gap must not outrank every gap that affects far more people."""


class Conclusion(NamedTuple):
    leading: list[Gap]
    """One of a group's findings for each question: those on approval, then the weightiest."""
    metrics: list[Metric]
    """Of all its findings."""


def conclusions_of(summary: Summary, settings: StatisticsSettings) -> list[Conclusion]:
    """Ranked by size times the people whom the gap affects. Those who didn't answer come last."""
    by_group: dict[Group, list[Gap]] = {}
    for gap in sorted(summary.findings, key=lambda gap: (*HEADLINE, gap.metric).index(gap.metric)):
        by_group.setdefault(gap.group, []).append(gap)
    singles = {group.attributes[0] for group in by_group if not group.attributes[1:]}
    found = []
    for group, evidence in by_group.items():
        if group.attributes[1:] and singles.intersection(group.attributes):
            beyond = [gap for gap in evidence if _is_beyond_parts(summary, gap, settings)]
            evidence = [x for x in evidence if x in beyond or (beyond and x.metric in APPROVALS)]
        if evidence:
            leading = _leading(evidence, settings)
            weight = max(
                _size(x, settings) * (x.people or 0) * (x.is_worse or FAVOUR) for x in leading
            )
            metrics = [gap.metric for gap in evidence]
            found.append((is_no_answer(group), -weight, group, Conclusion(leading, metrics)))
    return [conclusion for *_, conclusion in sorted(found)]


def _leading(evidence: Sequence[Gap], settings: StatisticsSettings) -> list[Gap]:
    firsts = {gap.metric.question: gap for gap in reversed(evidence)}
    # A share within a budget mixes the two questions, so it adds nothing to a gap in recourse.
    cost = firsts.get(Question.cost)
    if Question.recourse in firsts and cost and cost.metric not in HEADLINE:
        del firsts[Question.cost]
    first = *APPROVALS, ODDS
    return sorted(
        firsts.values(),
        key=lambda x: (
            first.index(x.metric) if x.metric in first else 3 + 1 / (1 + _size(x, settings))
        ),
    )


def _size(gap: Gap, settings: StatisticsSettings) -> float:
    """In multiples of the least gap that matters."""
    size = abs(gap.on_scale.value) / gap.metric.material_size(settings)
    if gap.metric.judged_ratio and gap.judged_ratio.exists and settings.min_rate_ratio:
        log_ratio = abs(math.log(max(gap.judged_ratio.value, 1e-9)))
        size = max(size, log_ratio / max(math.log(settings.min_rate_ratio), 0.001))
    return min(size, LARGEST_SIZE)


def _is_beyond_parts(summary: Summary, gap: Gap, settings: StatisticsSettings) -> bool:
    """Whether an intersection's gap is larger than its parts explain, materially and surely."""
    metric, cells, expected = gap.metric, summary.split_of(gap.group).groups, 0.0
    if metric not in HEADLINE:
        return False
    for pair in _parts_of(gap, cells):
        values = (summary.figure(metric, group).value for group in pair)
        first, second = (value if value > 0 else 1e-300 for value in values)
        expected += first - second if metric.is_rate else math.log(first) - math.log(second)
    size, low, high = gap.on_scale
    excess = (size - expected) * math.copysign(1, size)
    widened = -float(special.ndtri(settings.significance / 2 / len(cells) / len(HEADLINE))) / Z95
    room = math.sqrt(2) * (size - low if size > 0 else high - size)  # the parts have errors too
    return bool(excess >= max(metric.material_size(settings), widened * room))


def _parts_of(gap: Gap, cells: Sequence[Group]) -> list[tuple[Group, Group]]:
    """The gaps that would add up to this one, if each attribute worked on its own.

    For young women against older men, these are young men and older women against older men. For
    older women, who differ in one attribute, it is all women against all men.
    """
    own, usual = gap.group.levels, gap.reference.levels
    crossed = {(own[0], usual[1]), (usual[0], own[1])} - {own, usual}
    between = [gap.group._replace(levels=levels) for levels in sorted(crossed)]
    if between and set(between) <= set(cells):
        return [(group, gap.reference) for group in between]
    return list(zip(gap.group.parts, gap.reference.parts, strict=True))
