"""Reads the data's columns for signs that they are not what the model was fitted on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from recourse_engine.errors import InputError, Problems, listed
from recourse_engine.model.additive import Model
from recourse_engine.model.feature import Feature
from recourse_engine.model.levels import by_loose_key, folded, loose_key
from recourse_engine.policy.policy import Policy
from recourse_engine.population import values
from recourse_engine.population.dataset import read_ids, source_numbers
from recourse_engine.population.sources import ROW_FAULT, Each, Source, chunks
from recourse_engine.population.values import Readable, faults_of

COMMON = 20
"""A message quotes a value only if this many people share it, so it never shows a record."""
MOST_COUNTED_KEYS = 10_000
SAMPLED_ROWS = 20_000
MANY_CUTS = 10
FAR_OUT = 1_000


@dataclass
class Survey:
    """Gathers what the columns of one data set show."""

    sources: Sequence[Source]
    problems: Problems
    warnings: list[str] = field(default_factory=list)
    invalid: list[np.ndarray] = field(default_factory=list)
    """Rows, once for each of their faults."""
    causes: Counter[str] = field(default_factory=Counter)
    sample: dict[str, np.ndarray] = field(default_factory=dict)
    """Rows at even intervals, coded as in the matrix of people."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of each numeric column's amounts."""

    @property
    def stride(self) -> int:
        return sum(source.rows for source in self.sources) // SAMPLED_ROWS + 1

    def people(self, model: Model) -> np.ndarray:
        """The sample as a matrix. A column that was not read is missing."""
        nothing = np.full(len(next(iter(self.sample.values()), ())), np.nan)
        return np.column_stack([self.sample.get(f.name, nothing) for f in model.features])

    def _keep(self, name: str, start: int, coded: np.ndarray) -> None:
        some = coded[-start % self.stride :: self.stride]
        self.sample[name] = np.concatenate([self.sample.get(name, []), some])

    def read(
        self,
        features: Sequence[Feature],
        readable: Mapping[str, Readable],
        known: Mapping[str, Feature],
        each: Each = map,
    ) -> None:
        """`known` has the features as the model knows them. Only those get warnings of levels."""
        asked = [(f, readable.get(f.name, Readable()), known.get(f.name)) for f in features]
        for found in each(partial(Survey._of_column, self.sources), asked):
            for name in ("problems", "warnings", "invalid"):
                getattr(self, name).extend(getattr(found, name))
            for name in ("causes", "sample", "ranges"):
                getattr(self, name).update(getattr(found, name))

    @staticmethod
    def _of_column(
        sources: Sequence[Source], asked: tuple[Feature, Readable, Feature | None]
    ) -> "Survey":
        (feature, readable, known), found = asked, Survey(sources, Problems())
        found._numbers(feature, readable) if feature.levels is None else found._levels(
            feature, known
        )
        return found

    def require_mostly_valid(self, most: float, included: np.ndarray | None = None) -> None:
        """With `included`, only those rows of the sample count."""
        rows, start = sum(source.rows for source in self.sources), 0
        if not rows:
            raise InputError("The data has no rows, so there is nobody to audit.")
        if self.sources[0].staged:
            for faults, _ in chunks(self.sources, ROW_FAULT):
                self._count(start, faults.is_not_null().to_numpy(), "a line that isn't a person's")
                start += len(faults)
        invalid, which = np.unique(np.concatenate([[], *self.invalid])), "rows"
        if included is not None:
            invalid = np.intersect1d(invalid, np.flatnonzero(included) * self.stride)
            rows, which = int(included.sum()), "included rows that were tried"
        if len(invalid) > most * rows:
            raise InputError(
                f"{len(invalid):,} of the {rows:,} {which} can't be read, and "
                f"population.max_invalid allows {100 * most:g}%. The most common cause: "
                f"{self.causes.most_common(1)[0][0]}."
            )

    def _count(self, start: int, is_invalid: np.ndarray, cause: str) -> None:
        if is_invalid.any():
            self.invalid.append(start + np.flatnonzero(is_invalid))
            self.causes[cause] += len(self.invalid[-1])

    def _numbers(self, feature: Feature, readable: Readable) -> None:
        name, words, start, large = feature.name, Counter[str](), 0, 0
        numbers_read = unreadable = 0
        for column, source in chunks(self.sources, name):
            numbers = source_numbers(column, source, name)
            for cause, is_invalid in faults_of(name, numbers, readable):
                self._count(start, is_invalid, cause)
            known = numbers.values[~np.isnan(numbers.values)]
            words.update(_commonest(column.filter(numbers.unreadable).cast(pl.String)))
            numbers_read, unreadable = (
                numbers_read + len(known),
                unreadable + numbers.unreadable.sum(),
            )
            far = known[np.abs(known) > FAR_OUT * feature.usual_size]
            large += int(np.sum(~np.isin(far, readable.codes) & (np.abs(far) <= readable.largest)))
            amounts = known[~np.isin(known, readable.codes) & np.isfinite(known)]
            amounts = amounts[np.abs(amounts) <= readable.largest]
            low, high = self.ranges.get(name, (np.inf, -np.inf))
            self.ranges[name] = float(amounts.min(initial=low)), float(amounts.max(initial=high))
            self._keep(name, start, numbers.values)
            start += len(column)
        if unreadable:
            text = (
                f"The audit takes {name!r} as a number, but {unreadable:,} of its "
                f"{unreadable + numbers_read:,} values are other text{_examples(words)}. "
                + _advice(words, self.sources)
            )
            (self.problems if unreadable > max(numbers_read, 1) else self.warnings).append(text)
        elif not numbers_read:
            self.warnings += _empty_warning(self.sources, feature)
        sample = self.sample.get(name, np.zeros(0))
        if _is_crowded(np.unique(sample[~np.isnan(sample)]), feature):
            # In one digit, since an outer cut lies half-way to one person's value.
            first, last = (f"{float(f'{cut:.1g}'):g}" for cut in feature.usual_cuts[[0, -1]])
            self.warnings.append(
                f"Nearly all values of {name!r} fall in one of the model's "
                f"{len(feature.cuts) + 1:,} bins, whose cuts run from about {first} to {last}. "
                "CHECK THE UNIT of this column."
            )
        elif large and readable.is_lever and len(feature.cuts):
            self.warnings.append(
                f"{large:,} values of {name!r} are over {FAR_OUT:,} times the model's largest cut, "
                "and can swamp a mean cost. If they are codes, list them in "
                f"features.{name}.special."
            )

    def _levels(self, feature: Feature, known: Feature | None) -> None:
        levels, unknown, start, total, present = feature.levels or (), Counter[str](), 0, 0, 0
        for column, source in chunks(self.sources, feature.name):
            keys = values.read_levels(column, levels, source.dialect(feature.name))
            self._keep(feature.name, start, values.level_codes(keys, levels))
            strange = keys.filter(~keys.is_in(list(known.levels or ()) if known else []))
            unknown.update(_commonest(strange))
            start, total, present = start + len(keys), total + len(strange), present + keys.count()
        if not present:
            self.warnings += _empty_warning(self.sources, feature)
        if known and self.sources[0].staged:
            self.warnings += _ambiguous_words(self.sources[0], known, present < start)
        if known and total:
            self.warnings.append(_unknown_levels(known, unknown, total, present, self.sources))


def _commonest(texts: pl.Series) -> dict[str, int]:
    return dict(texts.alias("text").value_counts(sort=True).head(MOST_COUNTED_KEYS).iter_rows())


def _examples(counts: Counter[str]) -> str:
    common = sorted(key for key, people in counts.items() if people >= COMMON)
    return f", such as {listed(common, 4)}" if common else ""


def _advice(words: Counter[str], sources: Sequence[Source]) -> str:
    if not sources[0].staged:
        return "Save them as plain numbers, or as null. (csv.missing applies to CSV only.)"
    if all(word.strip().endswith("%") for word in words):
        return 'Set csv.percent to "points" if the model took 13.5% as 13.5, or to "fraction".'
    return (
        "List the words that mean no value in csv.missing. For a percent sign set csv.percent, and "
        "for a decimal comma csv.decimal."
    )


def _is_crowded(distinct: np.ndarray, feature: Feature) -> bool:
    """An EBM spreads its cuts over its data, so values in another unit crowd into one bin."""
    if len(distinct) < COMMON or len(feature.cuts) < MANY_CUTS:
        return False
    return bool(np.bincount(feature.cells(distinct)).max() > 0.9 * len(distinct))


def _empty_warning(sources: Sequence[Source], feature: Feature) -> Iterator[str]:
    if sum(source.rows for source in sources) >= COMMON:
        yield f"The column {feature.name!r} is EMPTY, so everyone is scored with a missing value."


def _unknown_levels(
    feature: Feature, unknown: Counter[str], total: int, present: int, sources: Sequence[Source]
) -> str:
    levels = feature.levels or ()
    loose = by_loose_key(levels)
    count = f"{total:,} of {present:,} values of {feature.name!r} are unknown to the model"
    if 2 * total > present:
        advice = "MOST VALUES ARE UNKNOWN, which is usually a spelling mismatch"
    elif any(loose_key(key) in loose for key in unknown):
        advice = "Some differ from a known level only in case, spacing or the form of a number"
    else:
        advice = "They are scored as the model scores an unknown level"
    key = " If a word meant no value at fitting, list it in csv.missing." * bool(sources[0].staged)
    return f"{count}{_examples(unknown)}. {advice}. The model knows {listed(levels)}.{key}"


def _ambiguous_words(source: Source, feature: Feature, has_blanks: bool) -> Iterator[str]:
    levels = feature.levels or ()
    if has_blanks and "" in levels:
        yield (
            f"The model knows the empty text as a level of {feature.name!r}, and CSV can't tell it "
            "from no value. Blank cells were read as missing. Use Parquet to keep the two apart."
        )
    if both := [x for x in levels if x and folded(x) in map(folded, source.missing)]:
        yield (
            f"csv.missing lists {listed(both)}, which the model knows as a level of "
            f"{feature.name!r}. In that column it was read as the level."
        )


def id_warnings(sources: Sequence[Source], name: str) -> list[str]:
    return list(_id_warnings(sources, name))


def _id_warnings(sources: Sequence[Source], name: str) -> Iterator[str]:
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


def idle_rule_warnings(policy: Policy, ranges: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    """A range on the wrong side of everyone allows nothing, and "no recourse" would be proven."""
    for rule in policy.rules:
        if rule.kind == "level" or rule.direction == "any":
            continue
        least, most = ranges.get(rule.feature, (-np.inf, np.inf))
        if rule.direction == "increase":
            is_idle = rule.high is not None and least >= rule.high
        else:
            is_idle = rule.low is not None and most <= rule.low
        if is_idle:
            yield (
                f"features.{rule.feature}: nobody in the reference data can {rule.direction} it "
                "and land within its range. CHECK THE UNIT of the range."
            )
