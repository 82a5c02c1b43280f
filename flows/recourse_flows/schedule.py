"""Serves an audit on a cron schedule."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from recourse_engine.errors import InputError
from recourse_engine.places import as_path
from recourse_engine.run.prepare import check_ahead
from recourse_engine.run.request import Request
from recourse_engine.store.folder import require_folder
from recourse_flows.server import Server


def serve(
    request: Request,
    cron: str,
    timezone: str,
    reports: Path,
    dask: str | None,
    say: Callable[[str], None],
) -> None:
    """Returns when the process is told to stop."""
    audit = as_path(str(request.audit))
    require_folder(reports)
    check_ahead(request)
    with closing(Server("full")) as server:
        from prefect.client.schemas.schedules import CronSchedule
        from prefect.types.entrypoint import EntrypointType

        from recourse_flows.flow import scheduled_audit

        try:
            schedule = CronSchedule(cron=cron, timezone=timezone)
        except ValueError as error:
            raise InputError(
                f"{cron!r} in the time zone {timezone!r} is not a schedule. Write five fields, "
                "such as '0 2 * * *' for 02:00 each day, and a zone such as Europe/Paris."
            ) from error
        with server.connected() as url:
            if server.is_own:
                os.environ["PREFECT_API_URL"] = url  # for the process that each run gets
                say(f"Started a Prefect server. Its UI is at {url.removesuffix('/api')}")
            say(f"Serving {request.audit} on '{cron}' ({timezone}), into {reports}. Ctrl-C stops.")
            scheduled_audit.serve(
                _deployment_name(audit),
                schedules=[schedule],
                parameters=_parameters(request, reports, dask),
                limit=1,
                print_starting_message=False,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )


def _deployment_name(audit: Path) -> str:
    """Prefect replaces a deployment of the same name, and many files are called audit.toml."""
    name = f"{audit.resolve().parent.name}-{audit.stem}"
    return "".join(letter if letter.isalnum() else "-" for letter in name)


def _parameters(request: Request, reports: Path, dask: str | None) -> dict[str, object]:
    return {
        "audit": str(as_path(str(request.audit)).absolute()),
        "reports": str(reports.absolute()),
        "data": request.data and str(request.data.absolute()),
        "workers": request.workers,
        "solver": request.solver,
        "dask": dask,
    }
