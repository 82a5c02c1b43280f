"""Opens a data set, checks its columns against the model, and reads people from it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from recourse_engine.errors import InputError, Problems, listed, suggestion
from recourse_engine.model.additive import Feature
from recourse_engine.model.levels import by_loose_key, is_old_key, loose_key
from recourse_engine.pipeline import values
from recourse_engine.pipeline.sources import (
    ROW_FAULT,
    Source,
    chunks,
    find_sources,
    is_text,
    sha256_of,
)
from recourse_engine.policy.reference import Reference

COMMON = 20
"""A message quotes a value only if this many people share it, so it never shows a record."""
MOST_COUNTED_KEYS = 10_000


def open_sources(
    place: Path,
    what: str,
    columns: Collection[str],
    numeric: Collection[str],
    decimal: str | None,
    scratch: Path,
    warnings: list[str],
) -> list[Source]:
    found = find_sources(place, what)
    if empty := [source.name for source in found if source.size == 0]:
        if len(empty) == len(found):
            raise InputError(f"The {what} {place} is an empty file.")
        warnings.append(
            f"These files of the {what} have no bytes and were left out: {listed(empty)}."
        )
    sources = []
    for at, source in enumerate(source for source in found if source.size):
        if is_text(source):
            from recourse_engine.pipeline import csv_files  # PyArrow is slow to import

            staged = csv_files.stage(source, columns, scratch / f"{what}-{at}.parquet")
            staged = replace(staged, rows=staged.count_rows())
            sources.append(csv_files.with_decimal_mark(staged, numeric, decimal))
        else:
            sources.append(replace(source, rows=source.count_rows()))
    return sources


def hashed(sources: Sequence[Source]) -> list[Source]:
    return [replace(source, sha256=sha256_of(Path(source.path))) for source in sources]


def has_column(sources: Sequence[Source], name: str, role: str, problems: Problems) -> bool:
    """Files with no rows may lack it: Spark leaves such files."""
    for source in [source for source in sources if source.rows] or sources[:1]:
        if name not in source.schema:
            hint = suggestion(name, (column for column in source.schema if column != ROW_FAULT))
            problems.append(f"{source.name} has no column {name!r}, which is {role}. {hint}")
            return False
        kind = source.schema[name]
        if kind.is_nested() or (role == "a model input" and not values.is_readable_type(kind)):
            problems.append(
                f"The column {name!r} of {source.name} has the type {kind}, and can't be {role}."
            )
            return False
    return True


def check_features(
    sources: Sequence[Source], features: Sequence[Feature], problems: Problems
) -> list[Feature]:
    """Checks names and types without reading a value. Returns the features that can be read."""
    readable = [f for f in features if has_column(sources, f.name, "a model input", problems)]
    for feature in readable:
        kinds = [source.schema[feature.name] for source in sources if source.rows]
        old = [level for level in feature.levels or () if is_old_key(level)]
        if old and any(kind == pl.Boolean or kind.is_numeric() for kind in kinds):
            problems.append(
                f"The model knows the levels of {feature.name!r} as {listed(old)}, as interpret "
                "wrote them before 0.7.7. Today's interpret would score this column's booleans or "
                "numbers as unknown. Fit the model again, or save the column as that very text."
            )
    return readable


def survey_features(
    sources: Sequence[Source], features: Sequence[Feature], problems: Problems
) -> Iterator[str]:
    """Reads the columns that may not fit the model. Yields warnings."""
    for feature in features:
        if feature.levels is not None:
            yield from _level_warnings(sources, feature)
            continue
        texts = [s for s in sources if s.rows and values.is_text_type(s.schema[feature.name])]
        unreadable = present = 0
        for column, source in chunks(texts, feature.name):
            numbers = source_numbers(column, source, feature.name)
            unreadable += int(numbers.unreadable.sum())
            present += int((numbers.unreadable | ~np.isnan(numbers.values)).sum())
        if 2 * unreadable > present and unreadable > 1:
            problems.append(
                f"The model takes {feature.name!r} as a number, but {unreadable:,} of its "
                f"{present:,} values are other text. Remove units and currency signs."
            )


def _level_warnings(sources: Sequence[Source], feature: Feature) -> Iterator[str]:
    levels, unknown, total, present = feature.levels or (), Counter[str](), 0, 0
    for column, source in chunks(sources, feature.name):
        keys = values.read_levels(column, levels, source.is_untyped(feature.name)).drop_nulls()
        strange = keys.filter(~keys.is_in(list(levels)))
        unknown.update(dict(strange.value_counts(sort=True).head(MOST_COUNTED_KEYS).iter_rows()))
        total, present = total + len(strange), present + len(keys)
    if not total:
        return
    loose = by_loose_key(levels)
    count = f"{total:,} of {present:,} values of {feature.name!r} are unknown to the model"
    common = sorted(key for key, people in unknown.items() if people >= COMMON)
    examples = f", such as {listed(common, 4)}" if common else ""
    if 2 * total > present:
        advice = "MOST VALUES ARE UNKNOWN, which is usually a spelling mismatch"
    elif any(loose_key(key) in loose for key in unknown):
        advice = "Some differ from a known level only in case, spacing or the form of a number"
    else:
        advice = "They are scored as the model scores an unknown level"
    yield f"{count}{examples}. {advice}. The model knows {listed(levels)}."


def source_numbers(column: pl.Series, source: Source, name: str) -> values.Numbers:
    return values.read_numbers(column, source.decimal if source.is_untyped(name) else None)


def reference_of(
    sources: Sequence[Source], features: dict[str, Feature], data: Sequence[Source]
) -> Reference:
    def column(name: str) -> np.ndarray:
        levels, start = features[name].levels, 0
        whole = np.empty(sum(source.rows for source in sources))
        for part, source in chunks(sources, name):
            if levels is None:
                coded = source_numbers(part, source, name).values
            else:
                keys = values.read_levels(part, levels, source.is_untyped(name))
                coded = values.level_codes(keys, levels)
            whole[start : start + len(coded)] = coded
            start += len(coded)
        return whole

    return Reference(
        column, lambda name: values.storage_of([s.schema[name] for s in data if s.rows])
    )


def id_warnings(sources: Sequence[Source], name: str) -> Iterator[str]:
    """Compares 64-bit hashes, so that millions of long ids take little memory."""
    parts = [
        (keys.hash().to_numpy(), keys.is_null().to_numpy())
        for column, source in chunks(sources, name)
        for keys in [read_ids(column, source, name).cast(pl.String)]
    ]
    if not parts:
        return
    hashes, missing = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if missing.any():
        yield f"{missing.sum():,} rows have no value in the id column {name!r}."
    ordered = np.sort(hashes[~missing])
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = np.flatnonzero(hashes == repeated[0]).tolist()
        yield (
            f"Duplicate ids: {len(repeated):,} rows repeat an id of the column {name!r}, such as "
            f"rows {listed(rows, 3)} (counted from 0). Each row is audited as a person of its own."
        )


def read_ids(column: pl.Series, source: Source, name: str) -> pl.Series:
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if source.is_untyped(name):
        return column.cast(pl.String).str.strip_chars().replace("", None)
    return column if column.dtype.is_integer() else values.read_levels(column)
