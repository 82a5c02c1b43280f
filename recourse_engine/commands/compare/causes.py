"""Splits a change into the model, the rules and the people, by solving a sample across the runs.

The old run's people are judged by the new model, and then by the new rules too. What is left of
the change is due to the people.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recourse_engine.analysis.gaps import trade_off
from recourse_engine.analysis.gaps.trade_off import Contrasted, Panel, Tried
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.metrics import MEAN_COST
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.over_time.changes import Cause
from recourse_engine.analysis.rows import Figure
from recourse_engine.commands.compare.gaps import Side
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.run.sampling import sampled_rows
from recourse_engine.stats.estimates import Normal
from recourse_engine.store.stored_run import StoredRun

Totals = Sequence[tuple[Contrasted, float]]
"""Each change to be split. Everyone stands for a figure that is no gap."""


def what_changed(old: StoredRun, new: StoredRun) -> list[str]:
    was, now = old.manifest.fingerprints, new.manifest.fingerprints
    return [cause for cause in was if was[cause] != now[cause]]


def lacking_columns(old: StoredRun, new: StoredRun) -> list[str]:
    """What the new decision reads, and the old run doesn't hold."""
    needed = (x for x in new.columns if x not in new.manifest.links.computed)
    read = new.judge.inputs | new.judge.linked
    return [name for name in needed if name in read and not old.holds(new.model.feature(name))]


def causes_of(old: Side, new: Side, totals: Totals) -> Iterator[Cause]:
    """With one cause or none, there is nothing to split."""
    changed = what_changed(old.run, new.run)
    if len(changed) < 2 or lacking_columns(old.run, new.run):
        return
    rows = sampled_rows(old.run, Count.refused, old.run.manifest.what_if_sample, Count.audited)
    records, before = old.run.lines("people", rows), old.stored.take(rows)
    people = old.run.people(records, new.run.model)
    new.run.judge.formulas.fill_in(people)
    cases = {"": Tried(np.zeros(0), before.status, before.cost)}
    for cause, (judge, policy) in _steps(old, new, changed).items():
        solution = new.run.quick_solver(policy, judge).solve(people)
        cases[cause] = Tried(np.zeros(0), solution.status, solution.cost)
    weight = np.ones(len(rows)) if before.weight is None else before.weight
    for which, total in totals:
        panel = Panel(weight, np.zeros(0), {x: old.belongs(x, rows) for x in which[:2]})
        values = [_figure(case, panel, which) for case in cases.values()]
        steps = zip([*cases][1:], values[1:], values, strict=False)
        parts = {cause: Figure.of(after.minus(was)) for cause, after, was in steps}
        if "people" in changed:
            parts["people"] = Figure(total - sum(part.value for part in parts.values()))
        if not math.isnan(sum(part.value for part in parts.values())):
            for cause, part in parts.items():
                yield Cause(group=which.group, metric=which.metric, cause=cause, part=part)


def _figure(case: Tried, panel: Panel, which: Contrasted) -> Normal:
    if which.group != OVERALL:
        return trade_off.gap(case, panel, which)
    level = trade_off.level(case, panel.weight, which.metric)
    return level.log() if which.metric == MEAN_COST else level


def _steps(old: Side, new: Side, changed: list[str]) -> dict[str, tuple[Judge, Policy]]:
    last = new.run.judge, new.policy
    if not {"model", "rules"} <= {*changed}:
        return {changed[0]: last}
    between = _under_old_rules(old.run, new.run)
    return {"model": between, "rules": last} if between else {"model and rules": last}


def _under_old_rules(old: StoredRun, new: StoredRun) -> tuple[Judge, Policy] | None:
    """The new model. None if the old rules don't fit it."""
    was, now, policy = old.judge.links, new.judge.links, old.manifest.policy
    derived = {name: text for name, text in was.derived.items() if name not in was.of_models}
    read = {*derived, *(name for formula in was.formulas() for name in formula.columns)}
    is_alike = (was.starts, was.one_hot, old.model.link) == (
        now.starts,
        now.one_hot,
        new.model.link,
    )
    is_alike &= (
        not was.of_models and not now.of_models and not (old.judge.others or new.judge.others)
    )
    if not is_alike or not all(
        x in new.model.index and old.holds(new.model.feature(x)) for x in read
    ):
        return None
    judge = Judge(new.model, old.judge.decision.by(new.model), was)
    rules = {x.feature: x for x in policy.rules if x.feature in judge.inputs | judge.linked}
    ordered = tuple(rules[name] for name in new.model.index if name in rules)
    return judge, replace(policy, rules=ordered, count=1)
