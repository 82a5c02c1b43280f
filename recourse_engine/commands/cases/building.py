"""Makes cases, from what a run holds or by solving one person again."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from recourse_engine.commands.cases.corrections import corrected, require_readable
from recourse_engine.commands.cases.edits import Edits
from recourse_engine.commands.cases.reasons import Reasoner
from recourse_engine.policy.policy import Policy
from recourse_engine.population.facts import RECORDED, WEIGHT
from recourse_engine.report.person.account import Account
from recourse_engine.report.person.case import REFUSED, Case, Plan, Standing
from recourse_engine.report.person.plan import Change, listed_changes
from recourse_engine.run.prepare.profiling import disagreements
from recourse_engine.store.applied_plans import apply_plans
from recourse_engine.store.stored_run import StoredRun

if TYPE_CHECKING:
    from recourse_engine.solve.solver import Solver

KEPT_PEOPLE, PEOPLE_AT_ONCE = 8, 5000
UNAUDITED = ("invalid", "excluded")
RECORDED_AS: dict[bool | None, Any] = {True: "approved", False: "declined", None: None}


class Lines(NamedTuple):
    """Some people's, of each table."""

    outcomes: pl.DataFrame
    people: pl.DataFrame
    changes: pl.DataFrame
    effects: pl.DataFrame

    def of(self, rows: pl.Series) -> "Lines":
        return Lines._make(table.filter(pl.col("row").is_in(rows.implode())) for table in self)


class Worked(NamedTuple):
    """A case, with the record and the rules that it rests on."""

    case: Case
    record: pl.DataFrame
    policy: Policy


class Cases:
    def __init__(self, run: StoredRun) -> None:
        self.run, self.account = run, Account(run)
        self._reasoner = Reasoner(run, self.account.names)
        self._solver: Solver | None = None
        self.lines = lru_cache(KEPT_PEOPLE)(self._read)

    def _read(self, row: int) -> Lines:
        return Lines._make(self.run.rows(table, row, row + 1).rechunk() for table in Lines._fields)

    def refused(self, partition: int) -> Iterator[tuple[Lines, list[Case]]]:
        """Some at a time, and at least once."""
        lines = Lines._make(self.run.part(table, partition) for table in Lines._fields)
        rows = lines.outcomes.filter(pl.col("status").is_in(REFUSED))["row"]
        for start in range(0, max(len(rows), 1), PEOPLE_AT_ONCE):
            some = lines.of(rows.slice(start, PEOPLE_AT_ONCE))
            yield some, self._cases(some, self.run.manifest.policy)

    def solver(self, policy: Policy) -> "Solver":
        if self._solver is None or self._solver.policy != policy:
            self._solver = self.run.solver(policy)
        return self._solver

    def one(self, row: int, edits: Edits) -> Worked:
        """With no edits, nothing is solved."""
        lines, policy = self.lines(row), edits.on(self.run.manifest.policy)
        record, corrections, followers = corrected(self.run, lines.people, edits.values)
        lines = lines._replace(people=record)
        if edits.values:
            lines = self._screened(lines, edits.values)
        is_edited = bool(edits.values) or policy != self.run.manifest.policy
        if is_edited and lines.outcomes["status"][0] not in UNAUDITED:
            lines = self._solved(lines, policy)
        (case,) = self._cases(lines, policy)
        found = disagreements(self.run.judge, self.run.people(record)) if case.standing else ()
        case = replace(
            case,
            corrections=corrections,
            followers=followers,
            limits=tuple(edits.limits_in_words(self.account.names)),
            stale=tuple(name for name, (differs,) in found if differs),
        )
        return Worked(case, record, policy)

    def _screened(self, lines: Lines, given: Collection[str]) -> Lines:
        outcome, run = lines.outcomes.row(0, named=True), self.run
        if outcome["status"] in UNAUDITED:
            of_values = (
                "the model ",
                run.judge.links.no_threshold,
                *(f"{x} is " for x in run.columns),
            )
            if not (outcome["problem"] or of_values[0]).startswith(of_values):
                return lines
            require_readable(run, lines.people, given)
        is_in = self.run.judge.includes(self.run.people(lines.people))[0] == 1
        status = "undecided" if is_in and outcome.get(WEIGHT) != 0 else "excluded"
        blank = {name: pl.lit(None) for name in ("problem", "cost", "lower_bound")}
        outcomes = lines.outcomes.with_columns(status=pl.lit(status), **blank)
        return Lines(outcomes, lines.people, lines.changes.clear(), lines.effects.clear())

    def _solved(self, lines: Lines, policy: Policy) -> Lines:
        from recourse_engine.run.execute import partition  # numba is slow to import

        solution = self.solver(policy).solve(self.run.people(lines.people))
        outcomes = lines.outcomes.with_columns(
            partition.solved_columns(self.run, lines.people, solution)
        )
        tables = partition.plan_tables(self.run, lines.people, solution)
        return lines._replace(outcomes=outcomes, **tables)

    def _cases(self, lines: Lines, policy: Policy) -> list[Case]:
        manifest, status = self.run.manifest, lines.outcomes["status"]
        audited = lines.people.filter(~status.is_in(UNAUDITED))
        refused, people = lines.people.filter(status.is_in(REFUSED)), self.run.people(audited)
        standings = dict(zip(audited["row"], self.standings(people, people, people), strict=True))
        found = self._reasoner.of(refused, self.run.judge.movable(policy.features))
        reasons, plans = dict(zip(refused["row"], found, strict=True)), self._plans(lines)
        return [
            Case(
                row=line["row"],
                id=line[manifest.columns[manifest.settings.id]] if manifest.settings.id else None,
                status=line["status"],
                problem=self._why_excluded(line)
                if line["status"] == "excluded"
                else line["problem"],
                recorded=RECORDED_AS[
                    line.get(RECORDED) if manifest.settings.population.recorded else None
                ],
                standing=standings.get(line["row"]),
                cost=line["cost"],
                lower_bound=line["lower_bound"],
                reasons=reasons.get(line["row"], []),
                plans=plans[line["row"]],
                has_all_plans=line["plans_proven"]
                if line["status"] == "optimal" and line["plans"] < policy.count
                else None,
            )
            for line in lines.outcomes.iter_rows(named=True)
        ]

    def _why_excluded(self, outcome: dict[str, Any]) -> str:
        is_weightless = self.run.manifest.settings.population.weight and outcome[WEIGHT] == 0
        return (
            "its weight is 0"
            if is_weightless
            else f"“{self.run.judge.links.where}” is not true of it"
        )

    def standings(self, old: np.ndarray, new: np.ndarray, after: np.ndarray) -> list[Standing]:
        """As in `Applied`."""
        if not len(old):
            return []
        judge, scores = self.run.judge, self.run.model.score(after)
        failures = [(check.name, fails) for check, fails in judge.failures(old, new, ("require",))]
        figures = scores, judge.decision.prediction(scores), judge.thresholds(old, new)
        return [
            Standing(score, prediction, threshold, [name for name, fails in failures if fails[at]])
            for at, (score, prediction, threshold) in enumerate(np.column_stack(figures).tolist())
        ]

    def _plans(self, lines: Lines) -> dict[int, list[Plan]]:
        run, plans = self.run, defaultdict[int, list[Plan]](list)
        keys, old, new, after = apply_plans(
            run, lines.people, lines.changes, lines.effects, run.model
        )
        changes, effects = _by_plan(lines.changes), _by_plan(run.shown_effects(lines.effects))
        both, standings = np.stack([old, after], axis=1), self.standings(old, new, after)
        for at, (row, plan, cost) in enumerate(keys.select("row", "plan", "cost").iter_rows()):
            plans[row].append(
                Plan(cost, changes[row, plan], effects[row, plan], standings[at], both[at])
            )
        return plans


def _by_plan(lines: pl.DataFrame) -> dict[tuple[int, int], list[Change]]:
    found = defaultdict(list)
    for key, change in zip(
        lines["row", "plan"].iter_rows(), listed_changes(lines.to_dicts()), strict=True
    ):
        found[key].append(change)
    return found
