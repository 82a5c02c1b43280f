"""The work on one partition. A stage takes a folder and a number, so any process can run it."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import Field, TypeAdapter

from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.build import source_digest
from recourse_engine.errors import RunError, safe_message
from recourse_engine.places import as_path
from recourse_engine.policy.policy import Policy
from recourse_engine.run.execute import partition as layout
from recourse_engine.run.execute.plan_checks import check_plans
from recourse_engine.run.execute.questions import Sample, lift_barriers, what_if_questions
from recourse_engine.solve.solver import Solution, Solver
from recourse_engine.solve.status import Status
from recourse_engine.store.folder import WORK, parquet_bytes, part_name, write_whole
from recourse_engine.store.lock import holding
from recourse_engine.store.row_tables import WHAT_IF
from recourse_engine.store.stored_run import StoredRun, status_codes


class Task(NamedTuple):
    """Holds nothing about any person, so a scheduler may store it."""

    folder: str
    attempt: str  # names this attempt at the run, so that a long-lived worker never mixes two
    stage: str
    partition: int
    sample: Sample = Sample(0, 0, 0)
    earlier: str = ""  # the folder of a run whose proven rows are taken over
    part: Any = None  # of the summary, in place of a partition
    lease: int = 0  # on the folder, if it is in a store


class Receipt(NamedTuple):
    """Written last. A partition counts as done only if its files still match its receipt."""

    files: Annotated[dict[str, str], Field(min_length=1)]
    cpu_seconds: float
    refused: int = 0
    stuck: int = 0
    nodes: int = 0
    """These two are of the first try."""
    open_rows: int = 0
    """Unproven, and still to be tried under the whole limit."""


Done = tuple[dict[str, pl.DataFrame], Receipt]
"""A stage's tables, and its receipt but for their hashes and the time that it took."""
BLANK = Receipt({}, 0.0)
RECEIPT = TypeAdapter(Receipt)


def receipt_name(stage: str, partition: int) -> str:
    """Settling replaces the tables of the solve, and so its receipt too."""
    return f"{WORK}/{'solve' if stage == 'settle' else stage}-{partition:06}.json"


def read_receipt(run: StoredRun, stage: str, partition: int) -> Receipt:
    return RECEIPT.validate_json((run.folder / receipt_name(stage, partition)).read_bytes())


@dataclass
class _Worker:
    run: StoredRun
    solvers: dict[object, Solver] = field(default_factory=dict)
    cpu_seconds: float = 0.0

    def solver(self, key: object, policy: Policy, scenario: str | None = None) -> Solver:
        if key not in self.solvers:
            _ = self.run.judge.formulas
            start = time.thread_time()
            self.solvers[key] = self.run.quick_solver(policy, self.run.judge_under(scenario))
            self.cpu_seconds += time.thread_time() - start
            self.solvers[key].compile()
        return self.solvers[key]

    def solve(self, solver: Solver, people: pl.DataFrame) -> Solution:
        """Counts the time for tables, options, search and checks, but not for loading kernels."""
        matrix, start = self.run.people(people), time.thread_time()
        solution = solver.solve(matrix)
        self.cpu_seconds += time.thread_time() - start
        return solution


@lru_cache(maxsize=8)
def _worker(folder: str, attempt: str, thread: int) -> _Worker:
    run = StoredRun.unfinished(as_path(folder))
    if run.manifest.versions.get("build") != source_digest():
        raise RunError("A worker has another build of recourse-audit than the run's driver.")
    return _Worker(run)


def run_task(task: Task) -> Any:
    """A part of the summary is returned. A partition's results are written."""
    try:
        worker = _worker(task.folder, task.attempt, threading.get_ident())
        if task.part is not None:
            manifest = worker.run.manifest  # which the worker read before these were known
            manifest.what_if_sample, manifest.barrier_sample, _ = task.sample
            return task.part.of(worker.run)
        worker.cpu_seconds = 0.0
        tables, receipt = STAGES[task.stage](worker, task)
        parts = {part_name(name, task.partition): table for name, table in tables.items()}
        with holding(folder := worker.run.folder, task.lease):
            files = {name: write_whole(folder, name, parquet_bytes(x)) for name, x in parts.items()}
            seconds = receipt.cpu_seconds + worker.cpu_seconds
            content = json.dumps(receipt._replace(files=files, cpu_seconds=seconds)).encode()
            write_whole(folder, receipt_name(task.stage, task.partition), content)
        return None
    except (Exception, pl.exceptions.PanicException) as error:
        message = safe_message(error, "The summary" if task.part else f"Partition {task.partition}")
    raise RunError(message)  # outside the handler, so that the first error doesn't travel along


def _solve(worker: _Worker, task: Task) -> Done:
    """Gives everyone a quick try, so that the easy people come first."""
    run, search = worker.run, worker.run.manifest.settings.search
    if task.earlier:
        return _taken_over(StoredRun.finished(task.earlier), task.partition)
    records = layout.read_partition(run, task.partition)
    valid = records.audited
    solution = worker.solve(worker.solver("main", run.manifest.policy), valid)
    tables = layout.plan_tables(run, valid, solution)
    tables |= {"outcomes": layout.outcomes_table(run, records, solution), "people": records.people}
    return tables, BLANK._replace(
        refused=int((solution.status != Status.approved).sum()),
        stuck=int((solution.status == Status.infeasible).sum()),
        nodes=int(solution.work.sum()),
        open_rows=int((~solution.plans_proven).sum()) * (search.node_limit > search.quick_limit),
    )


def _solved_tables(run: StoredRun, partition: int) -> dict[str, pl.DataFrame]:
    """The outcomes come last, so that a row stays open until its plans are written."""
    names = filter(run.has_table, ("people", "changes", "effects", "outcomes"))
    return {name: run.part(name, partition) for name in names}


def _taken_over(earlier: StoredRun, partition: int) -> Done:
    tables = _solved_tables(earlier, partition)
    refused = counted_as(Count.refused, status_codes(tables["outcomes"]))
    open_rows = int((~tables["outcomes"]["plans_proven"]).sum())
    return tables, BLANK._replace(refused=int(refused.sum()), open_rows=open_rows)


def _settle(worker: _Worker, task: Task) -> Done:
    """Solves the open rows again, under the whole limit."""
    run, tables = worker.run, _solved_tables(worker.run, task.partition)
    people = tables["people"].filter(~tables["outcomes"]["plans_proven"])
    limit = run.manifest.settings.search.node_limit
    solution = worker.solve(worker.solver("main", run.manifest.policy).within(limit), people)
    for name, lines in layout.plan_tables(run, people, solution).items():
        kept = tables[name].join(people.select("row"), on="row", how="anti", maintain_order="left")
        tables[name] = pl.concat([kept, lines]).sort("row", maintain_order=True)
    solved = layout.solved_columns(run, people, solution)
    tables["outcomes"] = tables["outcomes"].update(solved, on="row", include_nulls=True)
    return tables, read_receipt(run, "solve", task.partition)._replace(open_rows=0)


def _what_if(worker: _Worker, task: Task) -> Done:
    run, frames, known = worker.run, [WHAT_IF.to_frame()], WHAT_IF.to_frame()
    if task.earlier:
        known = StoredRun.finished(task.earlier).part("what_if", task.partition)
        known = known.filter(~pl.col("status").is_in([Status.feasible.name, Status.undecided.name]))
    for fixed, scenario, policy, people in what_if_questions(run, task.partition, task.sample):
        names = {"fixed_feature": pl.lit(fixed, pl.String), "scenario": pl.lit(scenario, pl.String)}
        frames += [known.filter(pl.col(name).eq_missing(x) for name, x in names.items())]
        if len(asked := people.filter(~pl.col("row").is_in(frames[-1]["row"].implode()))):
            solution = worker.solve(worker.solver((fixed, scenario), policy, scenario), asked)
            frame = pl.DataFrame({"row": asked["row"], **layout.result_columns(solution)})
            frames.append(frame.with_columns(**names).select(*WHAT_IF))
    worker.solver("main", run.manifest.policy)  # loads the kernels, which is not timed
    start = time.thread_time()
    tables = {"checks": check_plans(run, task.partition, worker.solvers)}
    if run.has_table("freed"):
        tables["freed"] = lift_barriers(run, task.partition, task.sample, worker.solvers)
    worker.cpu_seconds += time.thread_time() - start
    return tables | {"what_if": pl.concat(frames).sort("row", maintain_order=True)}, BLANK


STAGES: dict[str, Callable[[_Worker, Task], Done]] = {
    "solve": _solve,
    "settle": _settle,
    "what_if": _what_if,
}
