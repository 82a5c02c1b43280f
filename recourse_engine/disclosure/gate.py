"""Takes small counts out of a summary, or out of any rows about its groups."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from recourse_engine.analysis.gaps.adverse_impact import AdverseImpact, adverse_impact
from recourse_engine.analysis.gaps.conclusions import conclusions_of
from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.groups import OVERALL, Group, Split
from recourse_engine.analysis.metrics import APPROVALS
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Few, Figure, Layer, Moves, Part, Row
from recourse_engine.analysis.summary import Summary
from recourse_engine.analysis.tables import catalogue
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.disclosure._seal import SEAL
from recourse_engine.disclosure.findings import Finding, RoughGap, ShownConclusion
from recourse_engine.disclosure.hiding import Hiding
from recourse_engine.disclosure.shown import Shown

R = TypeVar("R", bound=Row)
HiddenParts = Mapping[Hashable, set[Group]]
BLANKS: dict[type, object] = {Figure: NO_FIGURE, float: math.nan}


class Disclosed(NamedTuple):
    """What may be shown of a run, and how much may not."""

    summary: Summary
    findings: list[Finding | None]
    """None stands for one about a group that is too small to name."""
    conclusions: list[ShownConclusion]
    adverse_impact: AdverseImpact | None
    verdicts: Counter[Verdict]
    """Of all comparisons, the hidden too."""
    hidden_groups: Mapping[tuple[str, ...], int]
    """By their attributes."""
    hides_anything: bool


class Gate:
    def __init__(self, summary: Summary, hide_below: int) -> None:
        self._whole, self._hide_below = summary.pooled or summary, hide_below
        self._hiding = Hiding(self._whole, hide_below)

    def rows(self, rows: Sequence[R]) -> Shown[list[R]]:
        """They must be of the pooled groups, and have one for every group that has the count."""
        return Shown(self._filtered(rows, self._hiding.parts(_parts_in(rows))), SEAL)

    def disclose(self, settings: StatisticsSettings) -> Shown[Disclosed]:
        whole, shown = self._whole, self._summary
        hidden = [*self._hiding.layers.values(), self._hiding.moves, *self._parts.values()]
        disclosed = Disclosed(
            shown,
            list(map(self._finding, whole.findings)),
            list(self._conclusions(settings)),
            self._adverse_impact(max(settings.min_group_size, self._hide_below)),
            Counter(gap.verdict for gap in whole.table(Gap)),
            {
                before.attributes: len(before.groups) - len(after.groups)
                for before, after in zip(whole.splits, shown.splits, strict=True)
            },
            any(hidden) or bool(whole.pools or self._hiding.rare_features),
        )
        return Shown(disclosed, SEAL)

    @cached_property
    def _parts(self) -> HiddenParts:
        tables = map(self._whole.table, catalogue())
        return self._hiding.parts(part for rows in tables for part in _parts_in(rows))

    @cached_property
    def _summary(self) -> Summary:
        whole, hidden = self._whole, self._hiding.layers[Layer.group]
        return replace(
            whole,
            read=lambda kind: self._filtered(whole.table(kind), self._parts),
            splits=[_without(split, hidden) for split in whole.splits],
        )

    def _filtered(self, rows: Iterable[R], parts: HiddenParts) -> list[R]:
        if not self._hide_below:
            return list(rows)
        return [shown for row in rows if (shown := self._row(row, parts))]

    def _row(self, row: R, parts: HiddenParts) -> R | None:
        if row.is_plain_count and row.group == OVERALL:
            return row
        blanked: set[str] = set()
        for exposure in (Exposure(Layer.group), Exposure(Few(row.people)), *row.exposures()):
            if self._is_hidden(exposure, exposure.groups or row.groups, parts):
                if exposure.fields is None:
                    return None
                blanked.update(exposure.fields)
        return (_blanked(row, blanked) if blanked else row).blurred(self._hide_below)

    def _is_hidden(self, exposure: Exposure, groups: Sequence[Group], parts: HiddenParts) -> bool:
        hiding = self._hiding
        match count := exposure.of:
            case Few(people, times):
                return hiding.is_small((people or 0) / times)
            case Moves(feature):
                return feature in hiding.rare_features or not hiding.moves.isdisjoint(groups)
            case Part(key, within):
                return not parts.get(key, hiding.layers[within]).isdisjoint(groups)
            case Layer():
                return not hiding.layers[count].isdisjoint(groups)

    def _finding(self, gap: Gap) -> Finding | None:
        if any(self._whole.figure(Count.people, g).value < self._hide_below for g in gap.groups):
            return None
        shown = self._summary.gap(type(gap), gap.group, gap.metric)
        return shown or RoughGap.of(gap, self._hide_below)

    def _conclusions(self, settings: StatisticsSettings) -> Iterator[ShownConclusion]:
        """Those about groups that are too small to name read alike, and count as one."""
        has_nameless = False
        for leading, metrics in conclusions_of(self._whole, settings):
            approvals = sum(gap.metric in APPROVALS for gap in leading)
            quoted = sorted(leading[: max(approvals + 1, 2)], key=lambda gap: not gap.is_worse)
            if findings := list(filter(None, map(self._finding, quoted))):
                yield ShownConclusion(findings, metrics)
            elif not has_nameless:
                has_nameless = True
                yield ShownConclusion([], [])

    def _adverse_impact(self, fewest: int) -> AdverseImpact | None:
        if (lowest := adverse_impact(self._whole, fewest)) is None:
            return None
        if all(self._summary.level(lowest.metric, group) for group in lowest.groups):
            return lowest
        limit = next((limit for limit in (0.5, 0.8) if lowest.ratio.value <= limit), 1)
        return lowest._replace(ratio=Figure(limit))


def _parts_in(rows: Iterable[Row]) -> Iterator[tuple[Group, Part]]:
    for row in rows:
        counts = (exposure.of for exposure in row.exposures())
        yield from ((row.group, x) for x in counts if isinstance(x, Part) and x.shares)


def _blanked(row: R, names: set[str]) -> R:
    kinds = {x.name: x.type for x in fields(row) if x.name in names}
    return replace(row, **{name: BLANKS.get(kind) for name, kind in kinds.items()})  # type: ignore[arg-type]


def _without(split: Split, hidden: set[Group]) -> Split:
    """A rare label may itself point to a person."""
    groups = tuple(group for group in split.groups if group not in hidden)
    reference = None if split.reference in hidden else split.reference
    return split._replace(groups=groups, reference=reference)
