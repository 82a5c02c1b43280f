"""One attempt at a run: keep what is done, do the rest, and finish."""

import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from recourse_engine.notices import Agreement
from recourse_engine.places import listing
from recourse_engine.run import pacing
from recourse_engine.run.prepare.library_check import PEOPLE, Library
from recourse_engine.run.prepare.preparing import now
from recourse_engine.run.progress import ASKING, SETTLING, SOLVING, WRITING, Pace, Progress, Step
from recourse_engine.run.workers import WorkerPool
from recourse_engine.store.applied_plans import partition_plans
from recourse_engine.store.folder import MANIFEST, WORK, write_whole
from recourse_engine.store.lock import holding
from recourse_engine.store.stored_run import StoredRun

if TYPE_CHECKING:
    from recourse_engine.run.execute.stages import Receipt, Task

FEW_PARTITIONS = 10
"""So few are summarised sooner than the workers could load what they need for it."""

CALLED = (
    "This model can only be called, so plans are tried one by one. "
    "Coarser steps and a lower max_changes prove more people, and sooner."
)

FanOut = Callable[[list["Task"]], Iterable[Any]]
"""Runs tasks in any order and place, and yields their results in order."""


@dataclass
class Job:
    run: StoredRun
    workers: int | None
    libraries: list[Library]
    people: np.ndarray
    """A sample."""
    lease: int
    reused: StoredRun | None
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_finished(self) -> bool:
        return self.run.manifest.finished is not None

    def get_ready(self, progress: Progress) -> None:
        """Compiles once here, or each worker would for itself. Then sizes the partitions."""
        manifest, solver = self.run.manifest, self.run.solver(self.run.manifest.policy)
        solver.compile(progress.note)
        if manifest.needs_pickle:
            progress.note(CALLED)
        is_set = manifest.settings.search.partition_rows or self.reused or self._has_begun()
        if not is_set and manifest.rows > 2 * pacing.FEWEST_ROWS:
            rows = pacing.partition_rows(manifest.rows, pacing.nodes_a_row(solver, self.people))
            self._update(partition_rows=rows)
            with holding(self.run.folder, self.lease):
                write_whole(self.run.folder, f"{WORK}/{MANIFEST}", self.run.manifest.dump())

    def _has_begun(self) -> bool:
        return bool(listing(self.run.folder / "outcomes") or self._receipts("solve"))

    def _update(self, **fields: Any) -> None:
        self.run = replace(self.run, manifest=self.run.manifest.model_copy(update=fields))

    def solve(self, fan_out: FanOut, progress: Progress) -> None:
        from recourse_engine.run.execute.questions import Sample
        from recourse_engine.run.execute.stages import Task

        manifest, earlier = self.run.manifest, str(self.reused.folder) if self.reused else ""
        task = Task(
            str(self.run.folder), self.attempt, "solve", 0, earlier=earlier, lease=self.lease
        )
        if done := len(manifest.partitions) - len(left := self._left("solve")):
            progress.note(f"Resuming: {done} of {len(manifest.partitions)} partitions were solved.")
        _carry_out(task, left, Pace(SOLVING, done, len(manifest.partitions)), fan_out, progress)
        receipts = self._receipts("solve")
        if hard := {at: x.open_rows for at, x in receipts.items() if x.open_rows}:
            pace = Pace(SETTLING, 0, sum(hard.values()))
            _carry_out(task._replace(stage="settle"), hard, pace, fan_out, progress)
        counts = np.sum([(x.refused, x.stuck, x.nodes) for x in receipts.values()], axis=0).tolist()
        if not self.reused:
            self._update(**pacing.samples(manifest, *counts))
        task = task._replace(stage="what_if", sample=Sample.of(self.run.manifest, counts[0]))
        left = self._left("what_if")
        pace = Pace(ASKING, len(manifest.partitions) - len(left), len(manifest.partitions))
        _carry_out(task, left, pace, fan_out, progress)

    def finish(self, fan_out: FanOut, progress: Progress) -> None:
        """The manifest appears last, so a folder that has one is complete."""
        from recourse_engine.run.execute.questions import Sample
        from recourse_engine.run.execute.stages import Task
        from recourse_engine.run.summarise.publish import publish

        progress.step(Step(WRITING, 0, 1))
        solved, asked = (self._receipts(stage).values() for stage in ("solve", "what_if"))
        outputs = self.run.manifest.inputs.copies
        outputs |= {name: digest for r in (*solved, *asked) for name, digest in r.files.items()}
        totals = {
            "finished": now(),
            "solve_cpu_seconds": sum(receipt.cpu_seconds for receipt in solved),
            "what_if_cpu_seconds": sum(receipt.cpu_seconds for receipt in asked),
            "outputs": outputs,
            "agreement": self.with_plans_checked(),
        }
        run = replace(self.run, manifest=self.run.manifest.model_copy(update=totals))

        def work_out(parts: list[Any]) -> Iterable[Any]:
            task = Task(str(run.folder), self.attempt, "summary", 0, Sample.of(run.manifest))
            return fan_out(
                [task._replace(partition=at, part=part) for at, part in enumerate(parts)]
            )

        is_large = len(run.manifest.partitions) > FEW_PARTITIONS
        with holding(run.folder, self.lease):
            self.run = publish(run, progress.note, work_out if is_large else None)
        progress.step(Step(WRITING, 1, 1))

    def with_plans_checked(self) -> Agreement | None:
        """Puts a sample of the finished plans to each fitted object."""
        agreement, partitions = self.run.manifest.agreement, self.run.manifest.partitions
        if not self.libraries or agreement is None:
            return agreement
        chosen, tried = partitions[:: len(partitions) // FEW_PARTITIONS + 1], 0
        for at in chosen:
            applied = partition_plans(self.run, at, self.run.model)
            some = slice(None, None, len(applied.after) * len(chosen) // PEOPLE + 1)
            after, rows = applied.after[some], applied.plans["row"].to_numpy()[some]
            counts = [library.check_plans(after, rows) for library in self.libraries]
            tried += counts[0]
        return replace(agreement, plans_with_library=tried if agreement.with_library else 0)

    def _left(self, stage: str) -> dict[int, int]:
        receipts = self._receipts(stage).items()
        done = {at for at, receipt in receipts if not self.run.altered(receipt.files)}
        return {at: 1 for at in self.run.manifest.partitions if at not in done}

    def _receipts(self, stage: str) -> dict[int, "Receipt"]:
        from recourse_engine.run.execute.stages import read_receipt, receipt_name

        receipts = {}
        present = listing(self.run.folder / WORK)
        for at in self.run.manifest.partitions:
            if Path(receipt_name(stage, at)).name not in present:
                continue
            # A partition with a damaged receipt is solved again, like one with none.
            with suppress(FileNotFoundError, ValidationError):
                receipts[at] = read_receipt(self.run, stage, at)
        return receipts


def _carry_out(
    task: "Task", shares: dict[int, int], pace: Pace, fan_out: FanOut, progress: Progress
) -> None:
    """For each partition of `shares`, which says how far that takes the step."""
    progress.step(pace.first)
    results = fan_out([task._replace(partition=at) for at in shares])
    for _, more in zip(results, accumulate(shares.values()), strict=False):
        progress.step(pace.at(pace.first.done + more))


def run_direct(job: Job, progress: Progress) -> None:
    """The stages without Prefect. One worker, or one partition, needs no other process."""
    if job.is_finished:
        return
    from recourse_engine.run.execute.stages import run_task

    job.get_ready(progress)
    with WorkerPool(job.workers) as pool:
        fan_out = partial(pool.each if job.run.manifest.partitions[1:] else map, run_task)
        job.solve(fan_out, progress)
        job.finish(fan_out, progress)
