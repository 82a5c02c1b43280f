"""The audit as a Prefect flow. Prefect is given paths and numbers, never a person's record."""

from recourse_flows import telemetry

telemetry.switch_off()

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from recourse_engine.errors import InputError, RunError, safe_message
from recourse_engine.places import as_path, kind_of, listing
from recourse_engine.report.run_notices import all_notices
from recourse_engine.run.job import Job
from recourse_engine.run.opening import open_job
from recourse_engine.run.progress import Progress
from recourse_engine.run.request import Request, make_request
from recourse_engine.store.folder import MANIFEST, dated_name, run_before
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.words import printable
from recourse_flows import announce
from recourse_flows.fan_out import on_cluster, on_this_machine
from recourse_flows.progress import progress_of


@dataclass(frozen=True)
class Handover:
    """Private. `run` checks its inputs and locks the folder first, so mistakes need no Prefect."""

    folder: str
    shows_bars: bool


_open_jobs: dict[str, Job] = {}
"""By their folders. A job holds the fitted model and the lease, which Prefect must not store."""


@contextmanager
def handed_over(job: Job, shows_bars: bool) -> Iterator[Handover]:
    _open_jobs[folder := str(job.run.folder)] = job
    try:
        yield Handover(folder, shows_bars)
    finally:
        del _open_jobs[folder]


@flow(name="recourse-audit", persist_result=False)
def scheduled_audit(
    audit: str,
    reports: str = "reports",
    data: str | None = None,
    workers: int | None = None,
    solver: str | None = None,
    dask: str | None = None,
    timezone: str | None = None,
    handover: Handover | None = None,
) -> str:
    """Audits the day's data into a new folder under `reports`, and compares it with the last."""
    with _no_records_in_errors():
        if handover is None:
            request = make_request(audit, data, solver, None, workers)
            run = _audit_the_slot(request, as_path(reports), dask, timezone)
        else:
            with progress_of(handover.shows_bars) as progress:
                run = _carry_out(_open_jobs[handover.folder], dask, progress)
        announce.findings(run)
    return str(run.folder)


def _audit_the_slot(
    request: Request, reports: Path, dask: str | None, timezone: str | None
) -> StoredRun:
    """The day and the folder come from the flow run, not the clock.

    So a retry resumes, and a run that an outage delayed still audits the data of its own day.
    """
    slot, log = flow_run.scheduled_start_time, _Log()
    begun = (
        x
        for x in listing(reports)
        if x.startswith(dated_name(slot)) and not kind_of(reports / x / MANIFEST)
    )
    folder = reports / next(begun, f"{dated_name(slot)}-{str(flow_run.id)[-8:]}")
    day = slot.astimezone(ZoneInfo(timezone) if timezone else None).date()
    earlier = _readable_run_before(folder, log)
    try:
        request = replace(request, day=day, priced_like=earlier.manifest if earlier else None)
        with open_job(request, folder) as job:
            if not job.is_finished:
                job.get_ready(log)
                _carry_out(job, dask, log)
    except (InputError, RunError) as error:
        log.note(f"The audit of {day} stopped: {error}")
        raise
    for notice in all_notices(job.run):
        log.note(f"Warning: {notice.with_code}")
    run = job.run
    try:
        run = announce.comparison(earlier, run) if earlier else run
    except InputError as error:
        log.note(f"The run was not compared with the one before: {error}")
    announce.alerts(reports, run)
    return run


def _readable_run_before(folder: Path, log: Progress) -> StoredRun | None:
    while earlier := run_before(folder):
        try:
            return StoredRun.finished(earlier)
        except InputError as error:
            log.note(f"{error} It is passed over.")
            folder = earlier
    return None


class _Log(Progress):
    """Prefect's log, and the output of the process that serves the schedule."""

    def note(self, message: str) -> None:
        super().note(message := printable(message))
        get_run_logger().warning(message)


def _carry_out(job: Job, dask: str | None, progress: Progress) -> StoredRun:
    progress = announce.ProgressArtifact(progress)
    seconds = 60 * job.run.manifest.settings.search.partition_minutes
    with on_cluster(dask, seconds) if dask else on_this_machine(job.workers, seconds) as fan_out:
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
