"""Opens a data set, checks its columns against the model, and reads people from it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from recourse_engine.audit_file.sections import CsvSettings
from recourse_engine.errors import InputError, Problems, listed, suggestion
from recourse_engine.model.feature import Feature
from recourse_engine.model.levels import is_old_key
from recourse_engine.places import as_path
from recourse_engine.policy.reference import Reference
from recourse_engine.population import values
from recourse_engine.population.sources import (
    ROW_FAULT,
    Source,
    chunks,
    find_sources,
    is_text,
    sha256_of,
)

MODEL_INPUT, RULE_INPUT = "a model input", "read by a rule"
MOST_LEVELS = 2_000


def open_sources(
    place: Path,
    what: str,
    columns: Collection[str],
    numeric: Collection[str],
    csv: CsvSettings,
    scratch: Path,
    warnings: list[str],
) -> list[Source]:
    found = find_sources(place, what, warnings)
    if empty := [source.name for source in found if source.size == 0]:
        if len(empty) == len(found):
            raise InputError(f"The {what} {place} is an empty file.")
        warnings.append(
            f"These files of the {what} have no bytes and were left out: {listed(empty)}."
        )
    sources = []
    for at, source in enumerate(source for source in found if source.size):
        if is_text(source):
            from recourse_engine.population import csv_files  # PyArrow is slow to import

            staged = csv_files.stage(source, columns, csv, scratch / f"{what}-{at:06}.parquet")
            staged = replace(staged, rows=staged.count_rows())
            sources.append(csv_files.with_decimal_mark(staged, numeric, csv))
            csv_files.refuse_row_of_sums(sources[-1], numeric)
        else:
            sources.append(replace(source, rows=source.count_rows()))
    return sources


def typed_columns(place: Path) -> list[str]:
    """Of Parquet. CSV has none, since its header is matched to whatever names are wanted."""
    with suppress(InputError):  # reported when the data is opened
        sources = [source for source in find_sources(place, "data") if source.size]
        return [name for source in sources[:1] if not is_text(source) for name in source.schema]
    return []


def hashed(source: Source) -> Source:
    return replace(source, sha256=sha256_of(as_path(source.path)))


def require_unchanged(sources: Sequence[Source]) -> None:
    """Called after reading and hashing, so that each hash is that of the bytes that were read."""
    if changed := [source.path for source in sources if not source.is_unchanged()]:
        raise InputError(f"{changed[0]} changed while it was being read. Run again.")


def has_column(sources: Sequence[Source], name: str, role: str, problems: Problems) -> bool:
    """Files with no rows may lack it: Spark leaves such files."""
    for source in [source for source in sources if source.rows] or sources[:1]:
        if name not in source.schema:
            hint = suggestion(name, (column for column in source.schema if column != ROW_FAULT))
            problems.append(f"{source.name} has no column {name!r}, which is {role}. {hint}")
            return False
        kind = source.schema[name]
        if (
            kind.is_nested()
            or isinstance(kind, pl.Extension)
            or (role in (MODEL_INPUT, RULE_INPUT) and not values.is_readable_type(kind))
        ):
            problems.append(
                f"The column {name!r} of {source.name} has the type {kind}, and can't be {role}. "
                "Save it as text or numbers."
            )
            return False
    return True


def check_features(
    sources: Sequence[Source],
    features: Sequence[Feature],
    inputs: Collection[str],
    problems: Problems,
) -> list[Feature]:
    """Checks names and types without reading a value. Returns the features that can be read."""
    unnamed = [f.name for f in features if re.fullmatch(r"feature_\d{4}", f.name)]
    if unnamed and not any(name in source.schema for source in sources for name in unnamed):
        problems.append(
            f"The model was fitted without column names, so its inputs are {listed(unnamed, 3)}. "
            "Fit it on a DataFrame or with feature_names, or give the data's columns these names."
        )
        return []
    roles = {f.name: MODEL_INPUT if f.name in inputs else RULE_INPUT for f in features}
    readable = [f for f in features if has_column(sources, f.name, roles[f.name], problems)]
    for feature in (feature for feature in readable if feature.name in inputs):
        kinds = [source.schema[feature.name] for source in sources if source.rows]
        old = [level for level in feature.levels or () if is_old_key(level)]
        if old and any(
            kind == pl.Boolean or kind.is_integer() or kind.is_float() for kind in kinds
        ):
            problems.append(
                f"The model knows the levels of {feature.name!r} as {listed(old)}, as interpret "
                "wrote them before 0.7.7. Today's interpret would score this column's booleans or "
                "numbers as unknown. Fit the model again, or save the column as that very text."
            )
    return readable


def source_numbers(column: pl.Series, source: Source, name: str) -> values.Numbers:
    return values.read_numbers(column, source.dialect(name))


def reference_of(
    sources: Sequence[Source], features: dict[str, Feature], data: Sequence[Source]
) -> Reference:
    def column(name: str) -> np.ndarray:
        levels, start = features[name].levels, 0
        whole = np.empty(sum(source.rows for source in sources))
        for part, source in chunks(sources, name):
            if levels is None:
                coded = source_numbers(part, source, name).values
                coded = np.where(np.abs(coded) > features[name].absurd_size, np.nan, coded)
            else:
                keys = values.read_levels(part, levels, source.dialect(name))
                coded = values.level_codes(keys, levels)
            whole[start : start + len(coded)] = coded
            start += len(coded)
        return whole

    return Reference(
        column,
        lambda name: values.storage_of(
            [s.schema[name] for s in data if s.rows and name in s.schema]
        ),
    )


def read_ids(column: pl.Series, source: Source, name: str) -> pl.Series:
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_decimal():  # a float would lose the last digits
        return column.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")
    if source.dialect(name):
        return column.cast(pl.String).str.strip_chars().replace("", None)
    return column if column.dtype.is_integer() else values.read_levels(column)


@dataclass(frozen=True)
class Probe:
    """Answers what `audit_file.columns` asks about the data."""

    data: Sequence[Source]
    reference: Sequence[Source]

    @property
    def columns(self) -> list[str]:
        """Those of every file."""
        schemas = [source.schema for source in self.data if source.rows] or [self.data[0].schema]
        shared = (name for name in schemas[0] if all(name in schema for schema in schemas))
        return [name for name in shared if name != ROW_FAULT]

    def is_text(self, name: str) -> bool:
        for column, source in chunks(self.data, name):
            if not values.is_readable_type(column.dtype):
                return False
            numbers = source_numbers(column, source, name)
            return bool(numbers.unreadable.sum() > np.isfinite(numbers.values).sum())
        return False

    def levels(self, name: str, known: Sequence[str]) -> list[str]:
        return _levels(self.data, name, known)

    def reference_levels(self, name: str) -> list[str]:
        return _levels([s for s in self.reference if name in s.schema], name, ())


def _levels(sources: Sequence[Source], name: str, known: Sequence[str]) -> list[str]:
    found = set[str]()
    for column, source in chunks(sources, name):
        if values.is_readable_type(column.dtype):
            common = column.alias("value").value_counts(sort=True)["value"].head(MOST_LEVELS)
            found.update(values.read_levels(common, known, source.dialect(name)).drop_nulls())
    return sorted(found)
