"""Both runs' gaps on one footing: the same reference groups, and the same scale of costs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from recourse_engine.analysis.gaps.by_group import Compared, Population
from recourse_engine.analysis.gaps.calibrated import CalibratedGap, calibrated_gaps
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.groups import OVERALL, Attribute, Group, Split
from recourse_engine.analysis.lender.regression import OddsGap
from recourse_engine.analysis.metrics import Metric, Question
from recourse_engine.analysis.outcomes import Count, Outcomes
from recourse_engine.analysis.over_time.changes import (
    COMPARED,
    GapChange,
    correlation_of,
    gap_change,
    influences,
)
from recourse_engine.analysis.summary import Summary
from recourse_engine.disclosure.pooling import hosts_in, pooled
from recourse_engine.errors import InputError
from recourse_engine.model.levels import by_loose_key, loose_key
from recourse_engine.policy.policy import Policy
from recourse_engine.run.sampling import in_sample, sampled_rows
from recourse_engine.solve.status import Status
from recourse_engine.store import analysed_rows
from recourse_engine.store.stored_run import StoredRun

MOST_PAIRED, MOSTLY, ALIKE = 200_000, 0.5, 0.95


@dataclass
class Side:
    """One of the two runs."""

    run: StoredRun
    whole: Summary
    prices: Policy
    """That its costs are to be in."""

    @property
    def summary(self) -> Summary:
        return self.whole.pooled or self.whole

    @cached_property
    def stored(self) -> Outcomes:
        return analysed_rows.read_outcomes(self.run)

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        read = analysed_rows.read_attributes(self.run)
        return {each.name: pooled(each, hosts_in(self.whole)) for each in read}

    @property
    def policy(self) -> Policy:
        return replace(self.run.manifest.policy.priced_like(self.prices), count=1)

    @property
    def is_repriced(self) -> bool:
        return self.policy != replace(self.run.manifest.policy, count=1)

    @cached_property
    def priced(self) -> Outcomes | None:
        """On other prices, a sample is solved again, and the rest count as excluded.

        None if the model is a pickle that isn't trusted.
        """
        if not self.is_repriced:
            return self.stored
        rows = sampled_rows(self.run, Count.plan_found, self.run.manifest.what_if_sample)
        with suppress(InputError):
            people = self.run.people(self.run.lines("people", rows))
            solution = self.run.quick_solver(self.policy).solve(people)
            outcomes = self.stored.take(np.arange(len(self.stored.status)))
            outcomes.status[:] = Status.excluded
            for name in ("status", "cost", "lower_bound"):
                getattr(outcomes, name)[rows] = getattr(solution, name)
            return outcomes
        return None

    def outcomes(self, metric: Metric) -> Outcomes | None:
        return self.priced if metric.question == Question.cost else self.stored

    def spelt(self, group: Group) -> Group:
        """As this run has it. Another export may write F for f."""
        levels = []
        for name, level in zip(*group, strict=True):
            labels = self.attributes[name].labels if name in self.attributes else ()
            levels.append(
                level if level in labels else by_loose_key(labels).get(loose_key(level)) or level
            )
        return group._replace(levels=tuple(levels))

    def belongs(self, group: Group, rows: np.ndarray) -> np.ndarray:
        shares = np.ones(len(rows))
        for name, level in zip(*self.spelt(group), strict=True):
            attribute = self.attributes[name]
            at, values = attribute.labels.index(level), attribute.values[rows]
            shares *= values[:, at] if attribute.is_estimated else values == at
        return shares

    def gaps(self, references: Mapping[tuple[str, ...], Group]) -> Iterator[Gap]:
        yield from self.summary.table(OddsGap)
        metrics = [metric for metric in self.summary.metrics if metric in COMPARED]
        for split in self.summary.splits:
            asked = self.spelt(references.get(split.attributes, OVERALL))
            reference = asked if asked in split.groups else split.reference
            for is_cost in (False, True):
                if some := [x for x in metrics if (x.question == Question.cost) == is_cost]:
                    yield from self._gaps_of(split, reference, some)

    def _gaps_of(
        self, split: Split, reference: Group | None, metrics: list[Metric]
    ) -> Iterator[Gap]:
        """A calibrated gap comes after the weighted one, and takes its place."""
        if (outcomes := self.outcomes(metrics[0])) is None or reference is None:
            return
        population = Population(outcomes, [self.attributes[name] for name in split.attributes])
        settings, chosen = self.run.manifest.settings.statistics, dict(zip(*reference, strict=True))
        compared = Compared(population, metrics, settings, chosen)
        if compared.samples:
            yield from (*compared.gaps(Gap, compared.readings), *calibrated_gaps(compared))


def paired_rows(old: Side, new: Side) -> tuple[np.ndarray, np.ndarray, float]:
    """The same people's rows in each run, or a sample of them, and the share that they are of both.

    Ids that merely repeat, as running numbers do, are told by their people's groups.
    """
    keyed = [_keys(side.run) for side in (old, new)]
    both = keyed[0].join(keyed[1], "key", maintain_order="left")
    share = len(both) / (old.run.manifest.rows * new.run.manifest.rows) ** 0.5
    both = both.filter(in_sample(both["row"].to_numpy(), len(both), MOST_PAIRED, 0))
    first, second = both["row"].to_numpy(), both["row_right"].to_numpy()
    shared = {*old.summary.single_groups} & {*map(old.spelt, new.summary.single_groups)}
    unlike = [np.abs(old.belongs(x, first) - new.belongs(x, second)).sum() for x in shared]
    is_same = share >= MOSTLY and max(unlike, default=0) <= (1 - ALIKE) * len(both)
    return first, second, share * is_same


def _keys(run: StoredRun) -> pl.DataFrame:
    column = run.manifest.columns.get(run.manifest.settings.id or "", "row")
    frame = pl.concat(run.parts("outcomes", list({"row", column})))
    keyed = frame.select("row", key=pl.col(column).cast(pl.String))
    return keyed.drop_nulls().unique("key", keep="none", maintain_order=True)


def gap_changes(
    old: Side, new: Side, pairs: tuple[np.ndarray, np.ndarray, float]
) -> Iterator[GapChange]:
    """Against the old run's reference groups."""
    references = {x.attributes: x.reference for x in old.summary.splits if x.reference}
    respelt = (
        replace(x, group=old.spelt(x.group), reference=old.spelt(x.reference))
        for x in new.gaps(references)
    )
    was, now = ({(x.group, x.metric): x for x in gaps} for gaps in (old.gaps(references), respelt))
    *rows, overlap = pairs
    taken = {
        is_cost: [x and x.take(some) for x, some in zip(outcomes, rows, strict=True)]
        for is_cost, outcomes in enumerate([(old.stored, new.stored), (old.priced, new.priced)])
    }
    for key in was | now:
        before, after, correlation = was.get(key), now.get(key), 0.0
        if (
            overlap
            and before
            and after
            and before.reference == after.reference
            and not isinstance(before, CalibratedGap)
        ):
            metric, moves = before.metric, []
            for side, some, outcomes in zip(
                (old, new), rows, taken[metric.question == Question.cost], strict=True
            ):
                assert outcomes
                moves.append(
                    influences(outcomes, metric, [side.belongs(x, some) for x in before.groups])
                )
            correlation = overlap * correlation_of(*moves)
        yield gap_change(before, after, correlation)
