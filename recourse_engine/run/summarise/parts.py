"""The parts of a summary. Each reads what it needs of a run, so any worker can work it out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from recourse_engine.analysis.gaps.by_group import Compared, Population
from recourse_engine.analysis.gaps.scenarios import Scenario, WhatIf
from recourse_engine.analysis.groups import Attribute, Grouping, Split, groupings
from recourse_engine.analysis.outcomes import Count, Outcomes, counted_as
from recourse_engine.analysis.plans.breakdown import Breakdown, BreakdownSums
from recourse_engine.analysis.plans.checks import Check, CheckSums, Failures, Question
from recourse_engine.analysis.refused import SAMPLED_REFUSED, SampledRefused
from recourse_engine.analysis.tables import Tables, tables_from
from recourse_engine.disclosure.pooling import Hosts, host_of, pooled
from recourse_engine.policy.barriers import Barrier
from recourse_engine.population.values import TOO_LARGE
from recourse_engine.run.sampling import in_sample, lottery, sampled_rows
from recourse_engine.store import analysed_rows
from recourse_engine.store.stored_run import StoredRun, status_codes
from recourse_engine.store.summary_files import metrics_in

BLOCK_ROWS = 100_000
"""Sums are added in these blocks, not by partition, so that their rounding is always the same."""
BLOCK_CELLS = 500_000
SAMPLED_STANDINGS = 100_000


@dataclass
class BlockSums:
    breakdown: BreakdownSums = field(default_factory=BreakdownSums)
    checks: CheckSums = field(default_factory=CheckSums)
    problems: Counter[str] = field(default_factory=Counter)

    def merge(self, other: "BlockSums") -> None:
        self.breakdown.merge(other.breakdown)
        self.checks.merge(other.checks)
        self.problems.update(other.problems)


@dataclass
class Parts:
    run: StoredRun
    hosts: Hosts

    @property
    def splits(self) -> list[Grouping]:
        manifest = self.run.manifest
        return groupings(len(manifest.attributes), manifest.settings.groups.intersect)

    def breakdown(self) -> Breakdown:
        run = self.run
        return Breakdown(run.judge, run.manifest.policy, self.splits, run.attribution)

    def comparison(self, at: int) -> tuple[Split | None, Tables]:
        """Of one split."""
        run, manifest = self.run, self.run.manifest
        specs, written = [manifest.attributes[a] for a in self.splits[at]], manifest.settings.groups
        chosen = {
            spec.name: host_of(spec.name, spec.label_of(level) or "", self.hosts)
            for spec in specs
            if (level := written.reference.get(spec.name)) is not None
        }
        population = Population(
            outcomes := analysed_rows.read_outcomes(run),
            [pooled(analysed_rows.read_attribute(run, spec), self.hosts) for spec in specs],
            [analysed_rows.read_attribute(run, spec) for spec in manifest.controls],
            list(run.judge.links.knock_outs),
            analysed_rows.read_scores(run) if len(specs) < 2 else None,
            analysed_rows.read_factors(run) if len(specs) == 1 else (),
        )
        metrics = metrics_in(manifest, bool(counted_as(Count.approved, outcomes.status).any()))
        compared = Compared(population, metrics, manifest.settings.statistics, chosen)
        return compared.split, tables_from(compared)

    def block(self, at: int) -> BlockSums:
        run, start = self.run, at * BLOCK_ROWS
        span = start, min(start + BLOCK_ROWS, run.manifest.rows)
        frame, breakdown = run.rows("outcomes", *span), self.breakdown()
        is_refused = counted_as(Count.refused, status_codes(frame))
        everyone, changes = run.rows("people", *span), run.rows("changes", *span)
        records = everyone.filter(is_refused)
        refused = analysed_rows.refused_people(
            run, *self._of(frame.filter(is_refused)), records, changes
        )
        size = max(BLOCK_CELLS // (len(run.model.terms) + len(run.model.features)), 1)
        for first in range(0, len(records), size):
            breakdown.count(refused.take(slice(first, first + size)))
        some = in_sample(frame["row"].to_numpy(), run.manifest.rows, SAMPLED_STANDINGS, 0)
        some &= counted_as(Count.audited, status_codes(frame))
        for rows in np.array_split(np.flatnonzero(some), some.sum() // size + 1):
            outcomes, attributes = self._of(frame[rows])
            breakdown.count_standings(run.people(everyone[rows]), attributes, outcomes.weight)
        problems = frame["problem"].drop_nulls().value_counts().iter_rows()
        sums = BlockSums(breakdown.sums, problems=Counter(dict(problems)))
        sums.checks.count(
            dict(_failures(frame, run.rows("checks", *span), start)), *self._of(frame)
        )
        return sums

    def what_if(self, _: int) -> WhatIf:
        manifest, settings = self.run.manifest, self.run.manifest.settings
        is_asked = settings.what_if.dependence or manifest.scenarios or manifest.barriers
        drawn = Count.audited if manifest.scenarios else Count.refused
        rows = sampled_rows(
            self.run, Count.refused, manifest.what_if_sample * bool(is_asked), drawn
        )
        base, attributes = self._of(self.run.lines("outcomes", rows))
        table = pl.concat(self.run.parts("what_if"))

        def answers(lines: pl.DataFrame) -> Outcomes:
            """People who were not solved again keep their outcome."""
            merged = base.take(np.arange(len(rows)))
            for array, changed in zip(merged, analysed_rows.outcomes_in(lines), strict=True):
                if array is not None and changed is not None:
                    array[np.searchsorted(rows, lines["row"].to_numpy())] = changed
            return merged

        features = manifest.policy.features if settings.what_if.dependence else []
        scenarios = {
            name: Scenario(
                answers(table.filter(scenario=name)),
                p.measure == manifest.policy.measure,
                settings.scenarios[name].decision is not None,
            )
            for name, p in manifest.scenarios.items()
        }
        with_fixed = {name: answers(table.filter(fixed_feature=name)) for name in features}
        good = analysed_rows.read_good(self.run) if scenarios else None
        is_lifted = np.isin(rows, sampled_rows(self.run, Count.refused, manifest.barrier_sample))
        more = list(self._freed(rows)), is_lifted, None if good is None else good[rows]
        return WhatIf(
            base, attributes, self.splits, with_fixed, scenarios, settings.statistics, *more
        )

    def _freed(self, rows: np.ndarray) -> Iterator[tuple[Barrier, Failures]]:
        table = pl.concat(self.run.parts("freed"))
        for barrier in self.run.manifest.barriers:
            lines = table.filter(kind=barrier.kind.value, rule=barrier.rule)
            found = (np.searchsorted(rows, lines.filter(proven=x)["row"]) for x in (True, False))
            yield barrier, Failures(*found)

    def searched(self, _: int) -> Tables:
        """What is looked for in a sample of the refused."""
        run, manifest = self.run, self.run.manifest
        rows = sampled_rows(run, Count.refused, SAMPLED_REFUSED)
        is_sampled = pl.col("row").is_in(pl.Series(rows).implode())
        changes = pl.concat(part.filter(is_sampled) for part in run.parts("changes"))
        refused = analysed_rows.refused_people(
            run, *self._of(run.lines("outcomes", rows)), run.lines("people", rows), changes
        )
        settings, half = manifest.settings, lottery(rows, manifest.settings.seed + 1) < 0.5
        return tables_from(
            SampledRefused(
                refused, run.judge, manifest.policy, settings.statistics, self._wins, half
            )
        )

    def _wins(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        policy = self.run.manifest.policy
        wins = self.run.judge.accepts(old, new, policy.margin)
        if policy.overshoot:
            wins[wins] = self.run.solver(policy).holds(old[wins], new[wins])[0]
        return wins

    def _of(self, frame: pl.DataFrame) -> tuple[Outcomes, list[Attribute]]:
        specs = self.run.manifest.attributes
        attributes = [
            pooled(analysed_rows.attribute_in(self.run, frame, s), self.hosts) for s in specs
        ]
        return analysed_rows.outcomes_in(frame, analysed_rows.fact_names(self.run)), attributes


def _failures(
    outcomes: pl.DataFrame, checks: pl.DataFrame, start: int
) -> Iterator[tuple[Question, Failures]]:
    is_large = outcomes["problem"].str.ends_with(TOO_LARGE)
    for check, fails in ((Check.unreadable, ~is_large), (Check.too_large, is_large)):
        yield (check, None), Failures(fails.arg_true().to_numpy(), np.zeros(0, int))
    by_subject = checks.drop_nulls("subject").partition_by("check", "subject", as_dict=True)
    by_check = {(c, None): x for (c,), x in checks.partition_by("check", as_dict=True).items()}
    for (name, subject), lines in (by_check | by_subject).items():
        rows = (lines.filter(proven=proven)["row"].to_numpy() - start for proven in (True, False))
        yield (Check(name), subject), Failures(*rows)
