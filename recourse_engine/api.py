"""What Python programs may rely on. `recourse_engine` exports these names."""

import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any, Literal

import polars as pl

from recourse_engine.analysis.tables import catalogue
from recourse_engine.commands.cases.building import Cases
from recourse_engine.commands.cases.explain import explain
from recourse_engine.commands.cases.finding import rows_with_id
from recourse_engine.errors import InputError, suggestion
from recourse_engine.report.context import context_of
from recourse_engine.report.run_notices import warn_of_notices
from recourse_engine.run.job import run_direct
from recourse_engine.run.opening import open_job
from recourse_engine.run.progress import Progress
from recourse_engine.run.request import make_request
from recourse_engine.store.folder import PAIRS_FILE, SUMMARY_JSON
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import load_json, stored_table

AnyPath = str | os.PathLike[str]


class Run:
    """A finished run. `run_audit` and `open_run` return one."""

    def __init__(self, folder: AnyPath) -> None:
        self._stored = StoredRun.finished(folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        """The report's first page, in a frame that keeps its styles out of the notebook's."""
        from recourse_engine.report.audit.render import (
            first_page_html,  # Matplotlib is slow to import
        )

        page = first_page_html(context_of(self._stored)).decode()
        style = "width: 100%; height: 70rem; border: 0; background: white"
        frame = f'sandbox title="Recourse audit" style="{style}"'
        return f'<iframe {frame} srcdoc="{escape(page)}"></iframe>'

    @property
    def folder(self) -> Path:
        return self._stored.folder

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json: counts, overall figures, findings and notices."""
        return load_json(self._stored, SUMMARY_JSON)

    def table(self, name: str) -> pl.DataFrame:
        """A table of the run folder, such as "outcomes", "changes", "groups" or "gaps"."""
        if name in ROW_TABLES:
            return pl.concat(self._stored.parts(name))
        if name == "pairs" and PAIRS_FILE in self._stored.manifest.outputs:
            return self._stored.parquet(PAIRS_FILE)
        specs = {spec.name: spec for spec in catalogue().values()}
        if name in specs:
            return stored_table(self._stored, specs[name])
        raise InputError(f"A run has no table {name!r}. {suggestion(name, [*ROW_TABLES, *specs])}")

    def explain(self, person: int | str, *, arithmetic: bool = False) -> str:
        """One person's case in words, by id, or by row number if the audit names no id."""
        return explain(Cases(self._stored), rows_with_id(self._stored, str(person)), arithmetic)


def open_run(folder: AnyPath) -> Run:
    return Run(folder)


def run_audit(
    audit: AnyPath | Mapping[str, Any],
    *,
    out: AnyPath | None = None,
    data: Any = None,
    reference: Any = None,
    model: Any = None,
    workers: int | None = None,
    solver: Literal["search", "milp"] | None = None,
    reuse: AnyPath | None = None,
) -> Run:
    """Does what `recourse-audit run --direct` does.

    `audit` may be the settings as a dict, `model` a fitted model, and `data` and `reference`
    pandas, Polars or Arrow tables.

    Raises InputError before any solving, and RunError for a run that stopped and can be resumed.
    Each lesser notice is an AuditWarning.
    """
    with open_job(make_request(audit, data, solver, model, workers, reference), out, reuse) as job:
        run_direct(job, Progress())
    warn_of_notices(job.run)
    return Run(job.run.folder)
