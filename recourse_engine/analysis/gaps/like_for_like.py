"""Compares a group with its reference inside each segment, and at one mix of the segments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from recourse_engine.analysis.gaps.by_group import Compared
from recourse_engine.analysis.gaps.gap import Basis, Gap, read
from recourse_engine.analysis.groups import Attribute, Group
from recourse_engine.analysis.metrics import HEADLINE
from recourse_engine.analysis.outcomes import Count, Sample, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Few
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.population.attributes import JOIN
from recourse_engine.stats.contrasts import contrast

SEGMENT_PEOPLE = 6
"""In multiples of `hide_below`. A segment shows its gap alone, and only with this many a side."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AdjustedGap(Gap):
    basis: ClassVar[Basis] = Basis.like_for_like

    unmatched: int | None = None
    reference_unmatched: int | None = None
    raw: float = math.nan
    explained: float = math.nan

    def exposures(self) -> Iterator[Exposure]:
        yield from Gap.exposures(self)
        sizes = "people", "reference_people", "unmatched", "reference_unmatched"
        yield from (Exposure(Few(x), sizes) for x in (self.unmatched, self.reference_unmatched))


@dataclass(frozen=True, slots=True, kw_only=True)
class SegmentGap(Gap):
    basis: ClassVar[Basis] = Basis.segment
    is_corrected: ClassVar[bool] = False

    segment: str

    def exposures(self) -> Iterator[Exposure]:
        yield from Gap.exposures(self)
        yield Exposure(Few(min(self.people or 1, self.reference_people or 1), SEGMENT_PEOPLE))

    def blurred(self, hide_below: int) -> Self:
        values = replace(self, value=math.nan, reference_value=math.nan, ratio=NO_FIGURE)
        return replace(values, people=None, reference_people=None)


class Segments(NamedTuple):
    """The combinations of the controls' values."""

    labels: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, controls: Sequence[Attribute]) -> Self:
        labels = list(map(JOIN.join, product(*(control.labels for control in controls))))
        sizes = [len(control.labels) for control in controls]
        codes = np.ravel_multi_index([control.values for control in controls], sizes)
        return cls(labels, codes.astype(np.uint16))


def _pairs(compared: Compared) -> Iterator[tuple[Group, list[Sample], Segments]]:
    _, attributes, controls, *_ = compared.population
    if controls and len(attributes) == 1:
        segments, reference = Segments.of(controls), compared.reference
        for group, sample in compared.samples.items():
            if group != reference:
                yield group, [sample, compared.samples[reference]], segments


def _adjusted(compared: Compared) -> Iterator[AdjustedGap]:
    reference, settings = compared.reference if compared.samples else None, compared.settings
    for group, pair, segments in _pairs(compared):
        for among in dict.fromkeys(metric.among for metric in compared.metrics):
            metrics = [metric for metric in compared.metrics if metric.among == among]
            matched, lone = _at_one_mix(
                pair, segments, Count.audited if among == Count.people else among
            )
            own, other = (read(metrics, sample) for sample in matched)
            for metric in metrics:
                keys = {"group": group, "reference": reference, "metric": metric}
                if gap := AdjustedGap.between(own[metric], other[metric], settings, **keys):
                    raw = contrast(*map(metric.estimate, pair)).difference
                    gap = replace(gap, unmatched=lone[0], reference_unmatched=lone[1], raw=raw)
                    yield replace(gap, explained=1 - gap.difference.value / (raw or math.nan))


def _at_one_mix(
    pair: list[Sample], segments: Segments, among: Count
) -> tuple[list[Sample], list[int]]:
    """Mantel and Haenszel's mix: a segment counts by the harmonic mean of its two sides' sizes.

    Also returns how many of each side have no counterpart.
    """
    heads, totals = list[np.ndarray](), list[np.ndarray]()
    for sample in pair:
        inside = counted_as(among, sample.everyone.status[sample.people]) * 1.0
        inside *= 1.0 if sample.weights is None else sample.weights
        weight = sample.everyone.weight
        weighted = inside if weight is None else inside * weight[sample.people]
        for sums, values in ((heads, inside), (totals, weighted)):
            sums.append(np.bincount(segments.codes[sample.people], values, len(segments.labels)))
    is_shared = (totals[0] > 0) & (totals[1] > 0)
    matched = []
    for sample, other in zip(pair, totals[::-1], strict=True):
        codes = segments.codes[sample.people]
        mix = other / np.where(is_shared, totals[0] + totals[1], 1.0)
        matched.append(replace(_only(sample, is_shared[codes]), mix=mix[codes[is_shared[codes]]]))
    return matched, [round(counts[~is_shared].sum()) for counts in heads]


def _only(sample: Sample, kept: np.ndarray) -> Sample:
    weights = None if sample.weights is None else sample.weights[kept]
    return Sample(sample.everyone, sample.people[kept], weights)


def _within(compared: Compared) -> Iterator[SegmentGap]:
    metrics = [metric for metric in compared.metrics if metric in HEADLINE]
    for group, pair, segments in _pairs(compared):
        codes = [segments.codes[sample.people] for sample in pair]
        for code in np.unique(codes[0]).tolist():
            sides = (_only(sample, of == code) for sample, of in zip(pair, codes, strict=True))
            own, other = (read(metrics, side) for side in sides)
            for metric in metrics:
                keys: dict = {"group": group, "reference": compared.reference, "metric": metric}
                keys["segment"] = segments.labels[code]
                if gap := SegmentGap.between(own[metric], other[metric], compared.settings, **keys):
                    yield gap
                elif people := round(own[metric].known.people):
                    yield SegmentGap(people=people, reference_people=0, **keys)


ADJUSTED = TableSpec(
    AdjustedGap,
    "adjusted",
    Compared,
    _adjusted,
    "The gaps like for like, beside the raw gap and the share that the mix explains.",
    main="difference",
)
SEGMENTS = TableSpec(
    SegmentGap,
    "segments",
    Compared,
    _within,
    "The main gaps within each segment.",
    main="difference",
    omit="verdict p_value p_unadjusted complement_ratio flagged",
)
