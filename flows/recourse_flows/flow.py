"""The audit as a Prefect flow. Prefect is given paths and numbers, never a person's record."""

from recourse_flows import telemetry

telemetry.switch_off()

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from prefect import flow

from recourse_engine.errors import RunError, safe_message
from recourse_engine.pipeline.folder import run_before
from recourse_engine.pipeline.job import Job, Progress, open_job
from recourse_engine.pipeline.prepare import make_request
from recourse_engine.pipeline.stored import StoredRun
from recourse_flows import announce
from recourse_flows.fan_out import on_cluster, on_this_machine

NAME = "recourse-audit"
_open_job: ContextVar[tuple[Job, Progress]] = ContextVar("open_job")


@flow(name=NAME, persist_result=False)
def scheduled_audit(
    audit: str,
    reports: str = "reports",
    data: str | None = None,
    workers: int | None = None,
    solver: str | None = None,
    dask: str | None = None,
) -> str:
    """Audits today's data into a new folder under `reports`, and compares it with the last."""
    with _no_records_in_errors():
        with open_job(make_request(audit, data, solver, None, workers), None, Path(reports)) as job:
            job.compile(Progress())
            _carry_out(job, dask, Progress())
        if earlier := run_before(job.run.folder):
            announce.comparison(StoredRun.finished(earlier), job.run)
    return str(job.run.folder)


def run_open_job(job: Job, dask: str | None, progress: Progress) -> None:
    """For a caller that has checked the inputs already, so that a mistake needs no Prefect."""
    token = _open_job.set((job, progress))
    try:
        _audit(str(job.run.folder), dask)
    finally:
        _open_job.reset(token)


@flow(name=NAME, persist_result=False)
def _audit(folder: str, dask: str | None) -> None:
    _carry_out_open_job(dask)


def _carry_out_open_job(dask: str | None) -> None:
    """Apart from the flow, because Dask sends a flow and all that it names to each worker."""
    job, progress = _open_job.get()
    with _no_records_in_errors():
        _carry_out(job, dask, progress)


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
