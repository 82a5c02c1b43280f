"""The audit as a Prefect flow. Prefect is given paths and numbers, never a person's record."""

from recourse_flows import telemetry

telemetry.switch_off()

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from prefect import flow
from prefect.runtime import flow_run

from recourse_engine.errors import RunError, safe_message
from recourse_engine.places import as_path
from recourse_engine.run.job import Job, Progress, open_job
from recourse_engine.run.request import Request, make_request
from recourse_engine.store.folder import dated_name, run_before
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
    """Audits the day's data into a new folder under `reports`, and compares it with the last."""
    with _no_records_in_errors():
        if handover is None:
            run = _audit_the_slot(make_request(audit, data, solver, None, workers), reports, dask)
        else:
            job = Job(StoredRun.unfinished(as_path(handover.folder)), workers)
            with progress_of(handover.shows_bars) as progress:
                run = _carry_out(job, dask, progress)
        announce.findings(run)
    return str(run.folder)


def _audit_the_slot(request: Request, reports: str, dask: str | None) -> StoredRun:
    """The day and the folder come from the flow run, not the clock.

    So a retry resumes, and a run that an outage delayed still audits the data of its own day.
    """
    slot = flow_run.scheduled_start_time
    folder = as_path(reports) / f"{dated_name(slot)}-{str(flow_run.id)[-8:]}"
    with open_job(replace(request, day=slot.astimezone().date()), folder) as job:
        if not job.is_finished:
            job.compile(Progress())
            _carry_out(job, dask, Progress())
    earlier = run_before(job.run.folder)
    return announce.comparison(StoredRun.finished(earlier), job.run) if earlier else job.run


def _carry_out(job: Job, dask: str | None, progress: Progress) -> StoredRun:
    progress = announce.ProgressArtifact(progress)
    with on_cluster(dask) if dask else on_this_machine(job.workers) as fan_out:
        job.solve(fan_out, progress)
        job.finish(fan_out, progress)
    return job.run


@contextmanager
def _no_records_in_errors() -> Iterator[None]:
    """Prefect stores a failed flow's message and traceback."""
    try:
        yield
    except Exception as error:
        raise RunError(safe_message(error, "The run")) from None
