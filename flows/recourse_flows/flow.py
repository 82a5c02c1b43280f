"""The audit as a Prefect flow. Prefect is given paths and numbers, never a person's record."""

from recourse_flows import telemetry

telemetry.switch_off()

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from prefect import flow

from recourse_engine.errors import RunError, safe_message
from recourse_engine.run.job import Job, Progress, open_job
from recourse_engine.run.prepare import make_request
from recourse_engine.store.folder import run_before
from recourse_engine.store.stored_run import StoredRun
from recourse_flows import announce
from recourse_flows.fan_out import on_cluster, on_this_machine
from recourse_flows.progress import progress_of


@dataclass(frozen=True)
class Handover:
    """Private. `run` checks its inputs and locks the folder first, so mistakes need no Prefect."""

    folder: str
    shows_bars: bool


@flow(name="recourse-audit", persist_result=False)
def scheduled_audit(
    audit: str,
    reports: str = "reports",
    data: str | None = None,
    workers: int | None = None,
    solver: str | None = None,
    dask: str | None = None,
    handover: Handover | None = None,
) -> str:
    """Audits today's data into a new folder under `reports`, and compares it with the last."""
    with _no_records_in_errors():
        if handover is not None:
            with progress_of(handover.shows_bars) as progress:
                job = Job(StoredRun.unfinished(Path(handover.folder)), workers)
                _carry_out(job, dask, progress)
            return handover.folder
        with open_job(make_request(audit, data, solver, None, workers), None, Path(reports)) as job:
            job.compile(Progress())
            _carry_out(job, dask, Progress())
        if earlier := run_before(job.run.folder):
            announce.comparison(StoredRun.finished(earlier), job.run)
    return str(job.run.folder)


def _carry_out(job: Job, dask: str | None, progress: Progress) -> None:
    progress = announce.ProgressArtifact(progress)
    with on_cluster(dask) if dask else on_this_machine(job.workers) as fan_out:
        job.solve(fan_out, progress)
    job.finish(progress)
    announce.findings(job.run)


@contextmanager
def _no_records_in_errors() -> Iterator[None]:
    """Prefect stores a failed flow's message and traceback."""
    try:
        yield
    except Exception as error:
        raise RunError(safe_message(error, "The run")) from None
