"""Starts the flow for a job, with a server to record it."""

from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from recourse_engine.errors import InputError
from recourse_engine.pipeline.job import Job, Progress, open_job
from recourse_engine.pipeline.prepare import make_request
from recourse_flows.server import Server

if TYPE_CHECKING:
    from recourse_engine.pipeline.api import AnyPath, Run


def run_audit(
    audit: "AnyPath",
    *,
    out: "AnyPath | None" = None,
    data: "AnyPath | None" = None,
    model: Any = None,
    workers: int | None = None,
    solver: Literal["search", "milp"] | None = None,
    dask: str | None = None,
) -> "Run":
    """Does what `recourse-audit run` does. `model` may be a fitted EBM.

    Raises InputError before any solving, and RunError for a run that stopped and can be resumed.
    """
    from recourse_engine.pipeline.api import Run

    check_dask(dask, workers)
    with open_job(make_request(audit, data, solver, model, workers), out) as job:
        run_with_prefect(job, dask, Progress())
    return Run(job.run.folder)


def check_dask(address: str | None, workers: int | None) -> None:
    if address is not None and workers is not None:
        raise InputError("--workers doesn't fit --dask: the cluster has its own workers.")
    if address is not None and find_spec("prefect_dask") is None:
        raise InputError("--dask needs recourse-audit installed with its extra named dask.")


def run_with_prefect(job: Job, dask: str | None, progress: Progress) -> None:
    if job.is_finished:
        return
    with closing(Server("embedded")) as server:
        job.compile(progress)
        progress.step("Starting Prefect", 0, 1)
        from recourse_flows.flow import run_open_job

        with server.connected():
            progress.step("Starting Prefect", 1, 1)
            run_open_job(job, dask, progress)
