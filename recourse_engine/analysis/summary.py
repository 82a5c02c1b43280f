"""The whole analysis of a run: its tables, and the facts needed to read them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from recourse_engine.analysis.gaps.by_group import AnyGap, Level
from recourse_engine.analysis.gaps.calibrated import CalibratedGap
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.gaps.like_for_like import AdjustedGap
from recourse_engine.analysis.groups import OVERALL, Group, Pool, Split
from recourse_engine.analysis.lender.regression import OddsGap
from recourse_engine.analysis.metrics import COUNTS, Metric
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.rows import NO_FIGURE, Figure, Row
from recourse_engine.notices import Notice

R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class Summary:
    read: Callable[[type[Row]], Sequence[Any]]
    """Gives a table's rows. It is asked once for each table that is used."""
    splits: Sequence[Split]
    metrics: Sequence[Metric]
    solved_again: int
    notices: Sequence[Notice] = ()
    pools: Mapping[Group, Pool] = field(default_factory=dict)
    pooled: "Summary | None" = None
    """The same with tiny groups pooled, if there are any. The reports show that one."""

    @cached_property
    def _tables(self) -> dict[type[Row], Sequence[Any]]:
        return {}

    @cached_property
    def _by_group(self) -> dict[type[Row], dict[Group, list[Any]]]:
        return {}

    def table(self, kind: type[R]) -> Sequence[R]:
        if kind not in self._tables:
            self._tables[kind] = self.read(kind)
        return self._tables[kind]

    def rows(self, kind: type[R], group: Group = OVERALL) -> list[R]:
        if kind not in self._by_group:
            self._by_group[kind] = by_group = defaultdict(list)
            for row in self.table(kind):
                by_group[row.group].append(row)
        return list(self._by_group[kind].get(group, ()))

    @cached_property
    def _levels(self) -> dict[tuple[Group, Metric], Level]:
        return {(level.group, level.metric): level for level in self.table(Level)}

    def level(self, metric: Metric | Count, group: Group = OVERALL) -> Level | None:
        return self._levels.get((group, COUNTS[metric] if isinstance(metric, Count) else metric))

    def figure(self, metric: Metric | Count, group: Group = OVERALL) -> Figure:
        return level.value if (level := self.level(metric, group)) else NO_FIGURE

    def count(self, count: Count) -> int:
        """Of everyone."""
        return round(level.value.value) if (level := self.level(count)) else 0

    @property
    def unproven(self) -> int:
        return self.count(Count.undecided) + self.count(Count.plan_unproven)

    def gap(self, kind: type[AnyGap], group: Group, metric: Metric) -> AnyGap | None:
        return next((gap for gap in self.rows(kind, group) if gap.metric == metric), None)

    def leading_gap(self, group: Group, metric: Metric) -> Gap | None:
        found = (self.gap(kind, group, metric) for kind in (CalibratedGap, Gap, OddsGap))
        return next(filter(None, found), None)

    @cached_property
    def findings(self) -> list[Gap]:
        """Each flagged gap once, on the first basis that flags it."""
        found: dict[object, Gap] = {}
        kinds: tuple[type[Gap], ...] = CalibratedGap, Gap, AdjustedGap, OddsGap
        for gap in (gap for kind in kinds for gap in self.table(kind)):
            if gap.flagged:
                found.setdefault((gap.group, gap.metric, gap.is_above), gap)
        return list(found.values())

    @property
    def single_splits(self) -> list[Split]:
        return [split for split in self.splits if len(split.attributes) == 1]

    @property
    def single_groups(self) -> list[Group]:
        return [group for split in self.single_splits for group in split.groups]

    def split_of(self, group: Group) -> Split:
        return next(split for split in self.splits if split.attributes == group.attributes)
