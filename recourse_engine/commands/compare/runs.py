"""Compares two stored runs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recourse_engine.analysis.gaps import trade_off
from recourse_engine.analysis.gaps.trade_off import Contrasted, Tried
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.metrics import ODDS, RECORDED_APPROVAL
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.over_time.across_runs import KeptPlans, MissingValues, kept_plans
from recourse_engine.analysis.over_time.changes import Cause, Change, GapChange, judged
from recourse_engine.analysis.over_time.drift import MORE_MISSING
from recourse_engine.analysis.rows import NO_FIGURE
from recourse_engine.commands.compare.causes import causes_of, lacking_columns, what_changed
from recourse_engine.commands.compare.gaps import Side, gap_changes, paired_rows
from recourse_engine.disclosure.pooling import Hosts, hosts_in, pooled
from recourse_engine.errors import InputError
from recourse_engine.notices import FEWEST_ROWS
from recourse_engine.policy.own_columns import with_own_columns
from recourse_engine.report.comparison.opening import Comparison
from recourse_engine.report.context import Context, context_of
from recourse_engine.store.analysed_rows import read_attributes, read_outcomes
from recourse_engine.store.applied_plans import partition_plans
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import gate_of, load_summary


def compare(old: StoredRun, new: StoredRun) -> Comparison:
    first, second = (Side(run, load_summary(run), old.manifest.policy) for run in (old, new))
    contexts = [context_of(side.run, side.whole) for side in (first, second)]
    gate, new_gate = (gate_of(side.run, side.whole) for side in (first, second))
    pairs, settings = paired_rows(first, second), new.manifest.settings.statistics
    tested = list(judged(list(gap_changes(first, second, pairs)), settings))
    changes = list(_without_hidden(tested, (first, second), contexts))
    lacking, causes = lacking_columns(old, new), list[Cause]()
    with suppress(InputError):  # a pickle that isn't trusted
        causes += causes_of(first, second, list(_totals(first, second, changes)))
    kept = [] if lacking else list(_plans_kept(old, new, hosts_in(first.whole)))
    was, now = _lost_or_regained(old, new)
    return Comparison(
        contexts[0],
        contexts[1],
        (gate.rows(was), new_gate.rows(now)),
        new_gate.rows(gate.rows(changes).value),
        gate.rows(causes),
        gate.rows(kept),
        lacking,
        what_changed(old, new),
        is_paired=bool(pairs[2]),
        is_repriced=second.is_repriced,
        folders=(str(old.folder), str(new.folder)),
    )


def _without_hidden(
    changes: list[GapChange], sides: tuple[Side, Side], contexts: list[Context]
) -> Iterator[GapChange]:
    """The verdict stays. Its figures go where either run hides those of either group."""
    for each in changes:
        metric = RECORDED_APPROVAL if each.metric == ODDS else each.metric
        is_hidden = any(
            side.summary.level(metric, group) and not context.summary.level(metric, group)
            for side, context in zip(sides, contexts, strict=True)
            for group in map(side.spelt, each.groups)
        )
        blank = {"old": math.nan, "new": math.nan, "change": NO_FIGURE, "p_value": math.nan}
        yield replace(each, **blank) if is_hidden else each  # type: ignore[arg-type]


def _totals(old: Side, new: Side, changes: list[GapChange]) -> Iterator[tuple[Contrasted, float]]:
    """The main figures for everyone, and the gaps that have moved."""
    metrics = trade_off.METRICS.values()
    for metric in metrics:
        values = []
        for outcomes in filter(None, (side.outcomes(metric) for side in (old, new))):
            weight = np.ones(len(outcomes.status)) if outcomes.weight is None else outcomes.weight
            weight = weight * counted_as(Count.audited, outcomes.status)
            level = trade_off.level(Tried(weight, outcomes.status, outcomes.cost), weight, metric)
            values.append((level if metric.is_rate else level.log()).value)
        if values[1:]:
            yield Contrasted(OVERALL, OVERALL, metric), values[1] - values[0]
    for each in changes:
        has_moved = each.verdict in (Change.wider, Change.narrower) and each.change.exists
        if has_moved and each.metric in metrics and not each.group.levels[1:]:
            yield Contrasted(each.group, each.reference, each.metric), each.change.value


def _lost_or_regained(old: StoredRun, new: StoredRun) -> Iterator[list[MissingValues]]:
    """For each run. A field that a feed has lost moves the figures, though nobody has changed."""
    names = [name for name in new.model.shown_inputs if name in old.columns]
    was, now = (_count_missing(run, names) for run in (old, new))
    moved = abs(now / new.manifest.rows - was / old.manifest.rows) >= MORE_MISSING
    moved &= np.maximum(was, now) >= FEWEST_ROWS
    for run, counts in ((old, was), (new, now)):
        people = run.manifest.rows
        yield [
            MissingValues(group=OVERALL, people=people, feature=names[at], missing=int(counts[at]))
            for at in np.flatnonzero(moved)
        ]


def _count_missing(run: StoredRun, names: list[str]) -> np.ndarray:
    columns = [run.manifest.columns[name] for name in names]
    return np.sum([[part[x].null_count() for x in columns] for part in run.parts("people")], axis=0)


def _plans_kept(old: StoredRun, new: StoredRun, hosts: Hosts) -> Iterator[KeptPlans]:
    advised, wins = np.zeros(old.manifest.rows, bool), np.zeros((old.manifest.rows, 2), bool)
    for partition in old.manifest.partitions:
        plans, _, _, after = partition_plans(old, partition, new.model)
        after = with_own_columns(new.model, after, new.manifest.links.types)
        rows, approved = plans["row"].to_numpy(), new.judge.approves(after)
        advised[rows] = True
        wins[rows[approved & (plans["plan"].to_numpy() == 0)], 0] = True
        wins[rows[approved], 1] = True
    attributes = [pooled(attribute, hosts).take(advised) for attribute in read_attributes(old)]
    return kept_plans(attributes, wins[advised], read_outcomes(old).take(advised).weight)
