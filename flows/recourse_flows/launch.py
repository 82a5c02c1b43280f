"""Starts the flow for a job, with a server to record it."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from recourse_engine.errors import InputError
from recourse_engine.run.job import Job
from recourse_engine.run.opening import open_job
from recourse_engine.run.progress import Step
from recourse_engine.run.request import make_request
from recourse_flows.progress import progress_of
from recourse_flows.server import Server

if TYPE_CHECKING:
    from recourse_engine.api import AnyPath, Run


def run_audit(
    audit: "AnyPath | Mapping[str, Any]",
    *,
    out: "AnyPath | None" = None,
    data: Any = None,
    reference: Any = None,
    model: Any = None,
    workers: int | None = None,
    solver: Literal["search", "milp"] | None = None,
    dask: str | None = None,
    reuse: "AnyPath | None" = None,
) -> "Run":
    """Does what `recourse-audit run` does.

    `audit` may be the settings as a dict, `model` a fitted model, and `data` and `reference`
    pandas, Polars or Arrow tables.

    Raises InputError before any solving, and RunError for a run that stopped and can be resumed.
    """
    from recourse_engine.api import Run
    from recourse_engine.report.run_notices import warn_of_notices

    check_dask(dask, workers)
    with open_job(make_request(audit, data, solver, model, workers, reference), out, reuse) as job:
        name = "settings from Python" if isinstance(audit, Mapping) else audit
        run_with_prefect(job, name, dask, shows_bars=False)
    warn_of_notices(job.run)
    return Run(job.run.folder)


def check_dask(address: str | None, workers: int | None) -> None:
    if address is not None and workers is not None:
        raise InputError("--workers doesn't fit --dask: the cluster has its own workers.")
    if address is not None and find_spec("prefect_dask") is None:
        raise InputError("--dask needs recourse-audit installed with its extra named dask.")


def run_with_prefect(job: Job, audit: "AnyPath", dask: str | None, shows_bars: bool) -> None:
    if job.is_finished:
        return
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server("embedded")))
        with progress_of(shows_bars) as progress:
            job.get_ready(progress)
            progress.step(Step("Starting Prefect", 0, 1))
            from recourse_flows.flow import handed_over, scheduled_audit

            stack.enter_context(server.connected())
            progress.step(Step("Starting Prefect", 1, 1))
        handover = stack.enter_context(handed_over(job, shows_bars))
        scheduled_audit(str(audit), workers=job.workers, dask=dask, handover=handover)
