"""Saves a pandas, Polars or Arrow table, so that it is read as any Parquet file is."""

from pathlib import Path
from typing import Any

import polars as pl

from recourse_engine.errors import InputError


def is_table(given: object) -> bool:
    return isinstance(given, pl.LazyFrame) or hasattr(given, "__arrow_c_stream__")


def save_table(table: Any, what: str, path: Path) -> None:
    if isinstance(table, pl.LazyFrame):
        table.sink_parquet(path)
    elif hasattr(table, "reset_index"):
        _from_pandas(table, what).write_parquet(path)
    else:
        pl.DataFrame(table).write_parquet(path)


def _from_pandas(table: Any, what: str) -> pl.DataFrame:
    """An index that has a name is a column, as it is in a file that pandas saves."""
    named = [name for name in table.index.names if name is not None and name not in table]
    table, columns = table.reset_index(named) if named else table, {}
    for name, column in table.items():
        if str(name) in columns:
            raise InputError(f"The {what} has two columns named {name!r}.")
        try:
            columns[str(name)] = pl.from_pandas(column)
        except (TypeError, ValueError, NotImplementedError):  # its message would quote a value
            raise InputError(
                f"The column {name!r} of the {what} mixes types. Give it one, or leave it out."
            ) from None
    return pl.DataFrame(columns)
