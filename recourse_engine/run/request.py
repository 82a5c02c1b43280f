"""What a caller asks to have run."""

import os
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, get_args

from recourse_engine.errors import Problems
from recourse_engine.solve.route import SolverName


@dataclass(frozen=True)
class Request:
    """An audit file, and what the caller puts in place of its settings."""

    audit: Path
    data: Path | None = None
    solver: SolverName | None = None
    model: Any = None
    workers: int | None = None
    day: date = field(default_factory=date.today)
    """What `{date}` stands for."""


def make_request(audit: Any, data: Any, solver: Any, model: Any, workers: int | None) -> Request:
    """From a caller's own arguments."""
    problems = Problems()
    if solver not in (None, *get_args(SolverName)):
        problems.append(f"The solver must be 'search' or 'milp', not {solver!r}.")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        problems.append(f"The number of workers must be 1 or more, not {workers!r}.")
    if not isinstance(data, str | os.PathLike | None):
        problems.append(f"data must be a path, not a {type(data).__name__}. Save it as Parquet.")
    if isinstance(model, str | os.PathLike):
        problems.append("model must be a fitted model. A model file is named in the audit file.")
    problems.raise_any()
    return Request(Path(audit), None if data is None else Path(data), solver, model, workers)
