"""Reads the data's columns for signs that they are not what the model was fitted on."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from recourse_engine.errors import Problems, listed
from recourse_engine.model.additive import Feature
from recourse_engine.model.levels import by_loose_key, loose_key
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import Reference
from recourse_engine.population import values
from recourse_engine.population.dataset import read_ids, source_numbers
from recourse_engine.population.sources import Source, chunks

COMMON = 20
"""A message quotes a value only if this many people share it, so it never shows a record."""
MOST_COUNTED_KEYS = 10_000
SAMPLED_IN_A_CHUNK = 2_000
MANY_CUTS = 10


def survey_features(
    sources: Sequence[Source], features: Sequence[Feature], problems: Problems
) -> Iterator[str]:
    """Yields warnings."""
    for feature in features:
        if feature.levels is None:
            yield from _number_warnings(sources, feature, problems)
        else:
            yield from _level_warnings(sources, feature)


def _number_warnings(
    sources: Sequence[Source], feature: Feature, problems: Problems
) -> Iterator[str]:
    unreadable, readable, samples = 0, 0, [np.zeros(0)]
    for column, source in chunks(sources, feature.name):
        numbers = source_numbers(column, source, feature.name)
        known = numbers.values[~np.isnan(numbers.values)]
        unreadable, readable = unreadable + int(numbers.unreadable.sum()), readable + len(known)
        samples.append(known[:: len(known) // SAMPLED_IN_A_CHUNK + 1].copy())
    if unreadable > max(readable, 1):
        problems.append(
            f"The model takes {feature.name!r} as a number, but {unreadable:,} of its "
            f"{unreadable + readable:,} values are other text. Save them as plain numbers, in the "
            "unit that the model was fitted on."
        )
    elif not readable:
        yield from _empty_warning(sources, feature)
    elif _is_crowded(np.unique(np.concatenate(samples)), feature):
        yield (
            f"Nearly all values of {feature.name!r} fall in one of the model's "
            f"{len(feature.cuts) + 1:,} bins, whose cuts run from {feature.cuts[0]:g} to "
            f"{feature.cuts[-1]:g}. CHECK THE UNIT of this column."
        )


def _is_crowded(distinct: np.ndarray, feature: Feature) -> bool:
    """An EBM spreads its cuts over its data, so values in another unit crowd into one bin."""
    if len(distinct) < COMMON or len(feature.cuts) < MANY_CUTS:
        return False
    return bool(np.bincount(feature.cells(distinct)).max() > 0.9 * len(distinct))


def _empty_warning(sources: Sequence[Source], feature: Feature) -> Iterator[str]:
    if sum(source.rows for source in sources) >= COMMON:
        yield f"The column {feature.name!r} is EMPTY, so everyone is scored with a missing value."


def _level_warnings(sources: Sequence[Source], feature: Feature) -> Iterator[str]:
    levels, unknown, total, present = feature.levels or (), Counter[str](), 0, 0
    for column, source in chunks(sources, feature.name):
        keys = values.read_levels(column, levels, source.is_untyped(feature.name)).drop_nulls()
        strange = keys.filter(~keys.is_in(list(levels)))
        unknown.update(dict(strange.value_counts(sort=True).head(MOST_COUNTED_KEYS).iter_rows()))
        total, present = total + len(strange), present + len(keys)
    if not present:
        yield from _empty_warning(sources, feature)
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
        yield f"The id column {name!r} has no value in {missing.sum():,} of the rows."
    ordered = np.sort(hashes[~missing])
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = np.flatnonzero(hashes == repeated[0]).tolist()
        yield (
            f"Duplicate ids: {len(repeated):,} rows repeat an id of the column {name!r}, such as "
            f"rows {listed(rows, 3)} (counted from 0). Each row is audited as a person of its own."
        )


def idle_rule_warnings(policy: Policy, reference: Reference) -> Iterator[str]:
    """A range on the wrong side of everyone allows nothing, and "no recourse" would be proven."""
    for rule in policy.rules:
        if rule.kind == "level" or rule.direction == "any":
            continue
        end, sign = (rule.high, 1) if rule.direction == "increase" else (rule.low, -1)
        if end is not None and not (sign * reference.column(rule.feature) < sign * end).any():
            yield (
                f"features.{rule.feature}: nobody in the reference data can {rule.direction} it "
                "and land within its range. CHECK THE UNIT of the range."
            )
