"""Finds people in a run, with one partition in memory at a time."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from recourse_engine.errors import InputError
from recourse_engine.population.facts import RECORDED
from recourse_engine.store.stored_run import StoredRun


class Wanted(NamedTuple):
    id: str | None = None
    """Or the row number, if the audit names no id."""
    statuses: tuple[str, ...] = ()
    groups: Mapping[str, str | None] = {}
    """By attribute."""
    recorded: bool | None = None


def outcomes_of(run: StoredRun, wanted: Wanted, start: int = 0) -> Iterator[pl.DataFrame]:
    """From this row on, in their order."""
    manifest, tests = run.manifest, [pl.col("row") >= start]
    asked = {manifest.columns[name]: label for name, label in wanted.groups.items()}
    if wanted.statuses:
        tests.append(pl.col("status").is_in(wanted.statuses))
    if wanted.recorded is not None:
        tests.append(pl.col(RECORDED) == wanted.recorded)
    column = manifest.columns[manifest.settings.id] if manifest.settings.id else "row"
    for partition in manifest.partitions[start // manifest.partition_rows :]:
        is_wanted = None
        if wanted.id is not None:
            ids = run.part("outcomes", partition, [column]).to_series()
            if not (is_wanted := ids == pl.Series([wanted.id]).cast(ids.dtype, strict=False)).any():
                continue
        part = run.part("outcomes", partition)
        masks = [part.get_column(name).eq_missing(label) for name, label in asked.items()]
        yield part.filter(*tests, *masks, *([] if is_wanted is None else [is_wanted]))


def rows_with_id(run: StoredRun, person: str, is_row: bool = False) -> list[int]:
    name, count = run.manifest.settings.id, run.manifest.rows
    if name is None or is_row:
        if person.isdecimal() and int(person) < count:
            return [int(person)]
        cause = "Give" if is_row else "The audit names no id, so give"
        raise InputError(f"{cause} a row number from 0 to {count - 1}.")
    if rows := [row for part in outcomes_of(run, Wanted(person)) for row in part["row"]]:
        return rows
    raise InputError(f"No row has the {name} {person!r}.")
