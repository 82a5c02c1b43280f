"""What a caller asks to have run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, get_args

from recourse_engine.errors import Problems
from recourse_engine.places import as_path
from recourse_engine.population.files.tables import is_table
from recourse_engine.solve.route import SolverName
from recourse_engine.store.manifest import Manifest

PATHS = str | os.PathLike


@dataclass(frozen=True)
class Request:
    """An audit file, and what the caller puts in place of its settings."""

    audit: Path | Mapping[str, Any]
    data: Path | None = None
    solver: SolverName | None = None
    model: Any = None
    workers: int | None = None
    day: date = field(default_factory=date.today)
    """What `{date}` stands for."""
    reference: Path | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)
    """The data or the reference data, where it is given as a table."""
    period: str | None = None
    priced_like: Manifest | None = None
    """An earlier run, whose costs this one keeps."""
    must_be_called: str = ""
    """Why a fitted model is not to be read, but called."""

    @property
    def folder(self) -> Path:
        """What the audit's paths are relative to."""
        return Path.cwd() if isinstance(self.audit, Mapping) else self.audit.parent


def make_request(
    audit: Any, data: Any, solver: Any, model: Any, workers: int | None, reference: Any = None
) -> Request:
    """From a caller's own arguments."""
    problems, given = Problems(), {"data": data, "reference": reference, "model": model}
    if isinstance(audit, Mapping):  # it may hold the objects themselves
        objects = {k: audit[k] for k in given if not isinstance(audit.get(k), PATHS | None)}
        audit = {key: value for key, value in audit.items() if key not in objects}
        given = objects | {key: value for key, value in given.items() if value is not None}
    elif not isinstance(audit, PATHS):
        problems.append(f"The audit must be a path or a dict, not a {type(audit).__name__}.")
    model = given.pop("model", None)
    tables = {key: value for key, value in given.items() if is_table(value)}
    paths = {key: as_path(value) for key, value in given.items() if isinstance(value, PATHS)}
    if solver not in (None, *get_args(SolverName)):
        problems.append(f"The solver must be 'search' or 'milp', not {solver!r}.")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        problems.append(f"The number of workers must be 1 or more, not {workers!r}.")
    for key, value in given.items():
        if value is not None and key not in tables | paths:
            kind = type(value).__name__
            problems.append(
                f"{key} must be a path, or a pandas, Polars or Arrow table, not a {kind}."
            )
    if isinstance(model, PATHS):
        problems.append("model must be a fitted model. A model file is named in the audit file.")
    problems.raise_any()
    audit = audit if isinstance(audit, Mapping) else as_path(audit)
    data, reference = paths.get("data"), paths.get("reference")
    return Request(audit, data, solver, model, workers, reference=reference, tables=tables)
