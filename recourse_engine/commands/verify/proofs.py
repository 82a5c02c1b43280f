"""Solves some of a stored run again, since no stored plan shows that none is cheaper."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.commands.verify.verification import Verification
from recourse_engine.errors import listed
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.run.execute.plan_checks import check_plans
from recourse_engine.run.execute.questions import Sample, lift_barriers, what_if_questions
from recourse_engine.run.sampling import lottery
from recourse_engine.solve.route import Route, SolverName
from recourse_engine.solve.solver import Solver
from recourse_engine.solve.status import Status
from recourse_engine.store.applied_plans import partition_plans
from recourse_engine.store.stored_run import StoredRun, status_codes

ANSWER = ["row", "status", "cost", "lower_bound"]
QUESTION = ["fixed_feature", "scenario"]
TOLERANCE = 1e-6
Rules = tuple[Policy, Judge]


class Again(NamedTuple):
    route: Route
    contradicted: list[int]
    unproven: int


def check_by_solving(run: StoredRun, size: int, result: Verification) -> None:
    with result.check("The what-if table answers each of the run's questions once.") as differs:
        _check_questions(run, differs)
    if size == 0:
        result.skipped.append("Nothing was solved again.")
        return
    with result.check("The other solver agrees on a seeded sample of each status."):
        nulls = {name: pl.lit(None, pl.String) for name in QUESTION}
        refused = (
            part.filter(counted_as(Count.refused, status_codes(part))).with_columns(**nulls)
            for part in run.parts("outcomes", ANSWER)
        )
        _check_sample(run, _sample(run, refused, size), "outcomes", result)
        asked = run.parts("what_if", ANSWER + QUESTION)
        _check_sample(run, _sample(run, asked, size), "what-if rows", result)
    if run.manifest.policy.overshoot:
        with result.check("The search finds no point of an overshoot that fails.") as differs:
            for partition in run.manifest.partitions:
                plans, old, new, _ = partition_plans(run, partition, run.model)
                holds, is_known = run.solver(run.manifest.policy).holds(old, new)
                if len(rows := plans["row"].filter(~holds & is_known)):
                    differs(f"A plan fails the search's own test: row {listed(rows, 5)}.")
    if run.has_table("checks"):
        with result.check("The checks of the plans come out the same again.") as differs:
            solvers, sample = dict[object, Solver](), _what_if_sample(run)
            for partition in run.manifest.partitions:
                if not _agree(check_plans(run, partition, solvers), run.part("checks", partition)):
                    differs(f"The checks of partition {partition} come out otherwise.")
                freed = lift_barriers(run, partition, sample, solvers)
                if not _agree(freed, run.part("freed", partition)):
                    differs(f"The barriers of partition {partition} come out otherwise.")
    with result.check("Each what-if row that the search solved comes out the same again."):
        for name, rules, lines in _by_question(run, pl.concat(run.parts("what_if"))):
            if run.route(*rules) == "search":
                _report(name, _solve_again(run, rules, lines, "search"), result)


def _agree(*checks: pl.DataFrame) -> bool:
    """Another release may meet its limit on other rows."""
    unproven = pl.concat(checks).filter(proven=False).select(keys := checks[0].columns[:2])
    first, second = (x.join(unproven, keys, "anti", maintain_order="left") for x in checks)
    return first.equals(second)


def _what_if_sample(run: StoredRun) -> Sample:
    statuses = run.parts("outcomes", ["status"])
    refused = sum(int(counted_as(Count.refused, status_codes(part)).sum()) for part in statuses)
    return Sample.of(run.manifest, refused)


def _check_questions(run: StoredRun, differs: Callable[[str], None]) -> None:
    sample = _what_if_sample(run)
    for partition in run.manifest.partitions:
        wanted = Counter(
            (row, question.fixed, question.scenario)
            for question in what_if_questions(run, partition, sample)
            for row in question.people["row"]
        )
        if wanted != Counter(run.part("what_if", partition, ["row", *QUESTION]).iter_rows()):
            differs(f"The what-if rows of partition {partition} are not those that were asked.")


def _sample(run: StoredRun, parts: Iterator[pl.DataFrame], size: int) -> pl.DataFrame:
    def luckiest(frame: pl.DataFrame) -> pl.DataFrame:
        order = np.argsort(
            lottery(frame["row"].to_numpy(), run.manifest.settings.seed), stable=True
        )
        return frame[order].filter(pl.int_range(pl.len()).over("status") < size)

    return luckiest(pl.concat(map(luckiest, parts)))


def _by_question(run: StoredRun, lines: pl.DataFrame) -> Iterator[tuple[str, Rules, pl.DataFrame]]:
    policy = replace(run.manifest.policy, count=1)
    for (fixed, scenario), asked in lines.sort("row").group_by(QUESTION, maintain_order=True):
        judge = run.judge_under(scenario)
        if fixed is not None:
            yield f" with {fixed!r} fixed", (policy.with_fixed(fixed), judge), asked
        elif scenario is not None:
            yield f" under {scenario!r}", (run.manifest.scenarios[scenario], judge), asked
        else:
            yield "", (policy, judge), asked


def _check_sample(run: StoredRun, sample: pl.DataFrame, what: str, result: Verification) -> None:
    by_routes: dict[tuple[Route, Route], Counter[str]] = {}
    unproven = 0
    for name, rules, lines in _by_question(run, sample):
        first = run.route(*rules)
        again = _solve_again(run, rules, lines, "milp" if first == "search" else "search")
        _report(name, again, result)
        by_routes.setdefault((first, again.route), Counter()).update(lines["status"])
        unproven += again.unproven
    for (first, second), statuses in by_routes.items():
        counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
        result.notes.append(f"Of the {what} that {first} solved, {second} solved again: {counts}.")
        if first == second != "search":
            result.skipped.append(f"Only {first} covers the rules of some {what}.")
    if unproven:
        result.skipped.append(f"The other solver left {unproven} proven {what} unproven.")


def _solve_again(run: StoredRun, rules: Rules, lines: pl.DataFrame, method: SolverName) -> Again:
    """Two answers contradict each other if one's plan costs less than the other's lower bound."""
    rows, solver = lines["row"].to_numpy(), run.solver(rules[0], method, rules[1])
    if any(lines[name].is_not_null().any() for name in QUESTION):
        solver = solver.within(run.manifest.settings.search.quick_limit)
    solution = solver.solve(run.people(run.lines("people", rows)))
    cost, stored = (
        np.nan_to_num(solution.cost, nan=np.inf, posinf=np.inf),
        lines["cost"].fill_null(np.inf).to_numpy(),
    )
    status, stored_bound = status_codes(lines), lines["lower_bound"].fill_null(0).to_numpy()
    was_proven = np.isin(status, (Status.optimal, Status.infeasible))
    bound = np.where(was_proven, np.maximum(stored, stored_bound), stored_bound)
    is_wrong = (cost < bound * (1 - TOLERANCE)) | (stored < solution.lower_bound * (1 - TOLERANCE))
    is_wrong |= counted_as(Count.plan_found, status) != np.isfinite(stored)
    is_wrong |= (status == Status.approved) != (solution.status == Status.approved)
    is_proven = np.isin(solution.status, (Status.optimal, Status.infeasible))
    return Again(solver.method, rows[is_wrong].tolist(), int(np.sum(was_proven & ~is_proven)))


def _report(question: str, again: Again, result: Verification) -> None:
    if again.contradicted:
        result.differences.append(
            f"The {again.route} solver finds another cost{question}: "
            f"row {listed(again.contradicted, 5)}."
        )
