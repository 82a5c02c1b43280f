"""Reads a value that someone typed, and puts it in a person's record with what follows from it."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.errors import InputError, suggestion
from recourse_engine.model.feature import Feature
from recourse_engine.policy.links import NO_LEVEL
from recourse_engine.policy.number_rule import LARGEST_LOGARITHM
from recourse_engine.population import values
from recourse_engine.report.person.plan import Change, Value
from recourse_engine.store.stored_run import StoredRun

TYPED = values.Dialect(missing=("missing",))


def correctable(run: StoredRun) -> list[str]:
    links = run.manifest.links
    return [x for x in run.columns if x not in (*links.starts, *links.helpers)]


def typed_number(text: str) -> float | None:
    if not text.strip():
        return None
    (value,), (is_unreadable,) = values.read_numbers(pl.Series([text]), TYPED)
    if is_unreadable or math.isinf(value):
        raise InputError(f"{text!r} is not a number. Write one such as 1500 or 0.25.")
    return None if math.isnan(value) else float(value)


def typed_value(run: StoredRun, name: str, text: str) -> Value:
    """In the column's own terms. Nothing, or the word missing, is no value."""
    if name not in (known := correctable(run)):
        if name in run.columns:
            raise InputError(f"{name} is not read from the data, so it can't be corrected.")
        raise InputError(f"Neither the model nor a rule reads {name!r}. {suggestion(name, known)}")
    if run.model.feature(name).levels is None:
        return checked_number(run, name, typed_number(text))
    return typed_level(run, name, text)


def knows_all_levels(run: StoredRun, name: str) -> bool:
    """Of a column that only formulas read, a run knows just the levels that they name."""
    return name in {*run.judge.inputs, *run.manifest.policy.features, *run.manifest.links.one_hot}


def typed_level(run: StoredRun, name: str, text: str) -> str | None:
    levels = run.model.feature(name).levels or ()
    level: str | None = values.read_levels(pl.Series([text]), levels, TYPED)[0]
    if level not in (None, *levels) and knows_all_levels(run, name):
        raise InputError(f"{name} has no level {text!r}. {suggestion(text, levels)}")
    return level


def require_readable(run: StoredRun, record: pl.DataFrame, given: Collection[str]) -> None:
    """For a row that wasn't audited. A value that couldn't be read was kept as missing."""
    for name in correctable(run):
        if run.model.feature(name).levels is None and name not in given:
            if (value := record.get_column(run.manifest.columns[name])[0]) is None:
                raise InputError(
                    f"This row was not audited, so correct {name} too, if only to missing."
                )
            checked_number(run, name, value)


def checked_number(run: StoredRun, name: str, value: float | None) -> float | None:
    """As the column would hold it, unless that would make a row of the data invalid."""
    manifest, kind = run.manifest, run.manifest.links.type_of(name)
    number = np.array([math.nan if value is None else value])
    read = values.Numbers(number, np.zeros(1, bool))
    readable = manifest.readable.get(name, values.Readable(run.model.feature(name).absurd_size))
    for cause, (applies,) in values.faults_of(name, read, readable, kind):
        if applies:
            raise InputError(f"That can't be decided: {cause}.")
    keys = manifest.settings.features.get(name)
    if keys and keys.transform and kind.is_amount(number)[0] and number[0] > LARGEST_LOGARITHM:
        raise InputError(f"{name} holds logarithms: write 5 for 100,000.")
    return None if value is None else float(kind.stored(number)[0])


class Corrected(NamedTuple):
    record: pl.DataFrame
    corrections: tuple[Change, ...]
    followers: tuple[Change, ...]


def corrected(run: StoredRun, record: pl.DataFrame, given: Mapping[str, Value]) -> Corrected:
    """A derived column follows as it does in a plan, unless it is corrected itself."""
    if not given:
        return Corrected(record, (), ())
    columns, links, model = run.manifest.columns, run.judge.links, run.model
    typed = with_values(run, record, given)
    old, new = run.people(record), run.people(typed)
    after = run.judge.deriving(links.derived.keys() - given.keys()).after(old, new)
    for at in map(model.index.__getitem__, given):
        after[:, at] = new[:, at]
    run.judge.formulas.fill_in(after)
    _require_decidable(run, after)
    follow = {x.feature: x.new for x in differences(run, new, after)}
    changes = [
        Change(name, was, value)
        for name, value in (follow | dict(given)).items()
        if (was := record.get_column(columns[name])[0]) != value
    ]
    return Corrected(
        with_values(run, typed, follow),
        tuple(x for x in changes if x.feature in given),
        tuple(x for x in changes if x.feature not in (*given, *links.unnamed)),
    )


def with_values(run: StoredRun, record: pl.DataFrame, given: Mapping[str, Value]) -> pl.DataFrame:
    named = ((run.manifest.columns[name], value) for name, value in given.items())
    return record.with_columns(pl.Series(x, [value], record.schema[x]) for x, value in named)


def differences(run: StoredRun, old: np.ndarray, new: np.ndarray) -> list[Change]:
    """Between two matrices of one person."""
    return [
        Change(feature.name, _value(feature, was), _value(feature, now))
        for feature, was, now in zip(
            run.model.features, old[0].tolist(), new[0].tolist(), strict=True
        )
        if feature.name in run.columns and was != now and not math.isnan(was) & math.isnan(now)
    ]


def _value(feature: Feature, coded: float) -> Value:
    if math.isnan(coded):
        return None
    return coded if feature.levels is None else (*feature.levels, NO_LEVEL)[int(coded)]


def _require_decidable(run: StoredRun, person: np.ndarray) -> None:
    for name, (is_unscored,) in run.model.unscored(person):
        if is_unscored:
            raise InputError(f"That can't be decided: the model can't score its {name}.")
    if not np.isfinite(run.model.score(person)[0]):
        raise InputError("That can't be decided: the model has no score for it.")
    if run.judge.links.threshold and run.judge.lacks_threshold(person)[0]:
        raise InputError(f"That can't be decided: {run.judge.links.no_threshold}.")
