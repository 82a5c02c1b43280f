"""One attempt at a run: claim the folder, keep what is done, do the rest, and finish."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from recourse_engine.errors import InputError, RunError, safe_message
from recourse_engine.run.prepare import Request, now, prepare
from recourse_engine.store.folder import (
    MANIFEST,
    MODEL_COPY,
    WORK,
    claimed,
    new_dated_folder,
    write_whole,
)
from recourse_engine.store.manifest import Manifest
from recourse_engine.store.stored_run import StoredRun

if TYPE_CHECKING:
    from recourse_engine.run.stages import Receipt, Task

SOLVING, ASKING, WRITING = STEPS = ("Solving", "Asking what if", "Writing the report")

FanOut = Callable[[list["Task"]], Iterable[object]]
"""Runs tasks in any order and place, and yields once for each that ends."""


class Progress:
    """Hears how a run is going. This one says nothing."""

    def note(self, message: str) -> None:
        pass

    def step(self, stage: str, done: int, total: int) -> None:
        pass


@contextmanager
def open_job(
    request: Request, out: str | PathLike[str] | None, reports: Path = Path("reports")
) -> Iterator["Job"]:
    """Raises InputError, before any solving, for faulty input or a folder that can't be used."""
    folder = (Path(out) if out else new_dated_folder(reports)).absolute()
    with claimed(folder, is_new=not out):
        manifest, model = prepare(request, folder / WORK)
        if (folder / MANIFEST).exists():
            yield Job(_same_run(StoredRun.finished(folder), manifest), request.workers)
            return
        if (folder / WORK / MANIFEST).exists():
            earlier = _same_run(StoredRun.unfinished(folder), manifest).manifest
            manifest = manifest.model_copy(
                update={"started": earlier.started, "partition_rows": earlier.partition_rows}
            )
        write_whole(folder, f"{WORK}/{MANIFEST}", manifest.dump())
        write_whole(folder, MODEL_COPY, model)
        try:
            yield Job(StoredRun(folder, manifest), request.workers)
        except KeyboardInterrupt as stop:
            stop.add_note(_how_to_resume(folder))
            raise
        except RunError as error:
            raise RunError(f"{error} {_how_to_resume(folder)}") from None
        except OSError as error:
            raise RunError(f"{safe_message(error, 'The run')} {_how_to_resume(folder)}") from None


def _how_to_resume(folder: Path) -> str:
    return f"Finished partitions are kept. To resume, repeat the command with --out {folder}"


def _same_run(earlier: StoredRun, manifest: Manifest) -> StoredRun:
    before, after = earlier.manifest.identity(), manifest.identity()
    if changed := [name for name in after if before.get(name) != after[name]]:
        raise InputError(
            f"{earlier.folder} holds a run of other inputs: {', '.join(changed)} changed. "
            "Choose another folder."
        )
    if earlier.manifest.finished and (altered := earlier.altered(earlier.manifest.outputs)):
        raise InputError(
            f"{earlier.folder} holds this run, but {altered[0]} was changed or removed. "
            "Choose another folder, or check this one with `recourse-audit verify`."
        )
    return earlier


@dataclass
class Job:
    run: StoredRun
    workers: int | None
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_finished(self) -> bool:
        return self.run.manifest.finished is not None

    def compile(self, progress: Progress) -> None:
        """Once here, or each worker would compile for itself."""
        from recourse_engine.solve.solver import COMPILING

        self.run.solver(self.run.manifest.policy).compile(lambda: progress.note(COMPILING))

    def solve(self, fan_out: FanOut, progress: Progress) -> None:
        self._run_stage("solve", SOLVING, 0, fan_out, progress)
        refused = sum(receipt.refused for receipt in self._receipts("solve").values())
        self._run_stage("what_if", ASKING, refused, fan_out, progress)

    def finish(self, progress: Progress) -> None:
        """The manifest appears last, so a folder that has one is complete."""
        from recourse_engine.run.publish import publish

        progress.step(WRITING, 0, 1)
        solved, asked = (self._receipts(stage).values() for stage in ("solve", "what_if"))
        outputs = {MODEL_COPY: self.run.manifest.inputs.model_copy_sha256}
        outputs |= {name: digest for r in (*solved, *asked) for name, digest in r.files.items()}
        totals = {
            "finished": now(),
            "solve_cpu_seconds": sum(receipt.cpu_seconds for receipt in solved),
            "what_if_cpu_seconds": sum(receipt.cpu_seconds for receipt in asked),
            "outputs": outputs,
        }
        self.run = publish(StoredRun(self.run.folder, self.run.manifest.model_copy(update=totals)))
        progress.step(WRITING, 1, 1)

    def _run_stage(
        self, stage: str, words: str, refused: int, fan_out: FanOut, progress: Progress
    ) -> None:
        from recourse_engine.run.stages import Task

        partitions = self.run.manifest.partitions
        done = {
            at
            for at, receipt in self._receipts(stage).items()
            if not self.run.altered(receipt.files)
        }
        if done and stage == "solve":
            progress.note(f"Resuming: {len(done)} of {len(partitions)} partitions were solved.")
        folder = str(self.run.folder)
        tasks = [
            Task(folder, self.attempt, stage, at, refused) for at in partitions if at not in done
        ]
        progress.step(words, len(done), len(partitions))
        for count, _ in enumerate(fan_out(tasks), start=len(done) + 1):
            progress.step(words, count, len(partitions))

    def _receipts(self, stage: str) -> dict[int, "Receipt"]:
        from recourse_engine.run.stages import Receipt, receipt_name

        paths = {
            at: self.run.folder / receipt_name(stage, at) for at in self.run.manifest.partitions
        }
        return {
            at: Receipt(*json.loads(path.read_bytes()))
            for at, path in paths.items()
            if path.exists()
        }


def run_direct(job: Job, progress: Progress) -> None:
    """The stages without Prefect. One worker, or one partition, needs no other process."""
    if job.is_finished:
        return
    from recourse_engine.run.stages import run_task
    from recourse_engine.run.workers import WorkerPool

    job.compile(progress)
    with WorkerPool(job.workers) as pool:
        if pool.size == 1 or len(job.run.manifest.partitions) == 1:
            job.solve(lambda tasks: map(run_task, tasks), progress)
        else:
            job.solve(lambda tasks: pool.each(run_task, tasks), progress)
    job.finish(progress)
