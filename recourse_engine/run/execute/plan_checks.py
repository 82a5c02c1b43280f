"""Asks of each cheapest plan whether a person could follow it, and whether it would hold."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.plans.checks import Check
from recourse_engine.analysis.plans.patterns import Profile
from recourse_engine.analysis.plans.principal_reasons import principal_reasons
from recourse_engine.policy.judge import Judge
from recourse_engine.solve.solver import Solver
from recourse_engine.solve.variables import Variables
from recourse_engine.store.applied_plans import Applied, partition_plans
from recourse_engine.store.row_tables import CHECKS
from recourse_engine.store.stored_run import StoredRun, status_codes
from recourse_engine.words import in_formula


class Hits(NamedTuple):
    check: Check
    subject: str | None
    flagged: np.ndarray
    proven: np.ndarray | None = None


def check_plans(run: StoredRun, partition: int, solvers: dict[object, Solver]) -> pl.DataFrame:
    """A line for each check that a row fails. `solvers` keeps those that it builds."""
    plans = partition_plans(run, partition, run.model, first_only=True)
    found = [*_implausible(run.judge, run.manifest.profile, plans), *_fragile(run, plans, solvers)]
    frames = [_lines(plans.plans["row"], hits) for hits in found]
    frames += _capped(run, partition, solvers)
    frames += _of_reasons(run, partition, run.manifest.profile, plans)
    return pl.concat([CHECKS.to_frame(), *frames]).sort("row", maintain_order=True)


def _lines(rows: pl.Series, hits: Hits) -> pl.DataFrame:
    proven = np.ones(len(rows), bool) if hits.proven is None else hits.proven
    frame = pl.DataFrame({"row": rows, "proven": proven}).filter(hits.flagged | ~proven)
    names = {"check": pl.lit(hits.check.value), "subject": pl.lit(hits.subject, pl.String)}
    return frame.with_columns(**names).select(*CHECKS)


def _implausible(judge: Judge, profile: Profile, plans: Applied) -> Iterator[Hits]:
    model = judge.model

    def both(name: str) -> np.ndarray:
        """Before and after."""
        return model.feature(name).numbers(
            np.stack([people[:, model.index[name]] for people in (plans.old, plans.after)])
        )

    for name, (low, high) in profile.ranges.items():
        old, new = both(name)
        yield Hits(Check.out_of_range, name, (new < np.fmin(low, old)) | (new > np.fmax(high, old)))
    for low_name, high_name in profile.orderings:
        is_broken = both(low_name) > both(high_name)
        yield Hits(
            Check.breaks_order,
            f"{in_formula(low_name)} <= {in_formula(high_name)}",
            is_broken[1] & ~is_broken[0],
        )
    for group in profile.one_hots:
        before, after = sum(map(both, group), np.zeros((2, len(plans.old))))
        # With no level that goes unnamed, all zeros are as wrong as two ones.
        is_broken = (after > 1) | ((after < before) & (group in profile.exhaustive))
        yield Hits(Check.breaks_one_hot, ", ".join(group), is_broken & (after != before))
    side, _ = judge.edges(plans.old, model.score(plans.old))
    for name, trend in profile.trends.items():
        old, new = both(name)
        yield Hits(Check.against_trend, name, (new - old) * trend * side < 0)


def _fragile(run: StoredRun, plans: Applied, solvers: dict[object, Solver]) -> Iterator[Hits]:
    settings, alone = run.manifest.settings, replace(run.judge, others=())
    if share := settings.what_if.overshoot:
        if Check.fails_overshoot not in solvers:
            policy = replace(run.manifest.policy, overshoot=share, margin=0.0)
            # A plan lands at the start of a cell, which another model's cut may have made.
            model = run.model.over(Variables(run.judge, policy).model.features)
            solvers[Check.fails_overshoot] = run.quick_solver(policy, replace(alone, model=model))
        holds, proven = solvers[Check.fails_overshoot].holds(plans.old, plans.new)
        yield Hits(Check.fails_overshoot, None, ~holds, proven)
    measured = run.other_models[len(settings.plans.other_models) :]
    for name, model in zip(settings.what_if.other_models, measured, strict=True):
        wins = replace(alone, model=model).wins(plans.old, plans.new, 0.0)
        yield Hits(Check.fails_other_model, name, ~wins)


def _capped(
    run: StoredRun, partition: int, solvers: dict[object, Solver]
) -> Iterator[pl.DataFrame]:
    policy = run.manifest.policy
    if not policy.is_capped:
        return
    if Check.cap_alone not in solvers:
        solvers[Check.cap_alone] = run.quick_solver(replace(policy, max_changes=None))
    is_stuck = run.part("outcomes", partition, ["status"])["status"] == "infeasible"
    people = run.part("people", partition).filter(is_stuck)
    yield _lines(
        people["row"],
        Hits(Check.cap_alone, None, *solvers[Check.cap_alone].has_plan(run.people(people))),
    )


def _of_reasons(
    run: StoredRun, partition: int, profile: Profile, plans: Applied
) -> Iterator[pl.DataFrame]:
    if profile.reasons is None:
        return
    status = status_codes(run.part("outcomes", partition, ["status"]))
    is_refused = counted_as(Count.refused, status)
    records, status = run.part("people", partition).filter(is_refused), status[is_refused]
    people, rows = run.people(records), records["row"]
    is_blank = profile.is_blank(run.model, people) & counted_as(Count.no_recourse, status)
    yield _lines(rows, Hits(Check.blank_record, None, is_blank))
    reasons = principal_reasons(run.judge, profile.reasons, people)
    movable = run.judge.movable(run.manifest.policy.features)
    can_change = reasons.any_reads(dict.fromkeys(movable, True))
    yield _lines(rows, Hits(Check.reasons_fixed, None, ~can_change))
    of_plans = reasons._replace(ranked=reasons.ranked[np.searchsorted(rows, plans.plans["row"])])
    is_moved = (plans.old != plans.after) & ~np.isnan(plans.after)
    touches = of_plans.any_reads({name: is_moved[:, run.model.index[name]] for name in movable})
    yield _lines(plans.plans["row"], Hits(Check.plan_misses_reasons, None, ~touches))
