"""The attributes that people are grouped by: found once for the data set, then read by slices."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from recourse_engine import limits
from recourse_engine.audit_file.sections import AuditFile, GroupSettings
from recourse_engine.errors import InputError, Problems, near_miss, suggestion
from recourse_engine.model.feature import Feature
from recourse_engine.model.levels import (
    by_loose_key,
    level_key,
    level_numbers,
    loose_key,
    natural_order,
)
from recourse_engine.model.model import Model
from recourse_engine.notices import Code, Notice
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.population import values
from recourse_engine.population.dataset import has_column, source_numbers
from recourse_engine.population.files.sources import Each, Source, chunks
from recourse_engine.population.protected import words_of
from recourse_engine.population.screening import PROBABILITY_ROUNDING

EVERYONE, MISSING, JOIN = "(all)", "(missing)", " × "
MOST_NUMBERS_AS_LEVELS = 20
AMOUNT_WORDS = set(
    "age income salary wage amount amt balance limit debt loan value price score year month day "
    "tenure duration hour size count number ratio percent pct share".split()
)
CODE_WORDS = {"code", "id", "zip", "postcode", "fips", "type", "branch", "purpose"}


@dataclass(frozen=True)
class AttributeSpec:
    name: str
    levels: tuple[str, ...]
    edges: tuple[float, ...] | None = None
    """For bands: where each but the first starts."""
    probabilities: tuple[str, ...] | None = None
    """For estimated membership: each level's column."""
    spellings: dict[str, str] = field(default_factory=dict)
    """Other spellings of levels."""
    codes: tuple[float, ...] = ()
    """For bands: the values that are no amounts. Each has a level of its own, after the bands."""

    def label_of(self, written: str) -> str | None:
        """The label that a setting means, however it spells it."""
        if written in self.labels:
            return written
        return self.spellings.get(written) or by_loose_key(self.labels).get(loose_key(written))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.probabilities or (self.name,)

    @property
    def labels(self) -> tuple[str, ...]:
        missing = MISSING
        while missing in self.levels:
            missing = f"({missing})"
        return (*self.levels, missing)

    def read(self, column: pl.Series, source: Source) -> pl.Series:
        """Each row's label."""
        if self.edges is None:
            return values.read_levels(column, (), source.dialect(self.name)).replace(self.spellings)
        numbers = source_numbers(column, source, self.name).values
        bands = np.searchsorted(self.edges, numbers, side="right")
        for at, code in enumerate(self.codes, start=len(self.edges) + 1):
            bands[numbers == code] = at
        return pl.Series([*self.levels, None]).gather(np.where(np.isnan(numbers), -1, bands))


def group_columns(settings: GroupSettings) -> tuple[list[str], list[str]]:
    """All the columns that the groups need, and those of them that must be numbers."""
    shares = [column for levels in settings.probabilities.values() for column in levels.values()]
    return [*settings.columns, *settings.controls, *shares], [*settings.bands, *shares]


def setting_problems(settings: GroupSettings, id_column: str | None) -> Iterator[str]:
    names = [*settings.columns, *settings.probabilities]
    pairs = Counter(map(JOIN.join, itertools.combinations(dict.fromkeys(names), 2)))
    for name in (name for name, count in pairs.items() if count > 1):
        yield f"groups: two intersections would both be named {name!r}. Rename a column."
    for name, count in Counter(names).items():
        if count > 1:
            yield f"groups names {name!r} twice."
        if name == id_column:
            yield f"groups.columns has {name!r}, which is the id: each person would be a group."
        if name == EVERYONE or any(
            name == JOIN.join(two) for two in itertools.permutations(names, 2)
        ):
            yield f"groups: the summary uses the name {name!r} itself. Rename the column."
    for name, count in Counter(settings.controls).items():
        if count > 1 or name in names or name == id_column:
            yield f"groups.controls has {name!r}, which is a group, the id or named twice."
    plain = [*settings.columns, *settings.controls]
    for key, known in (
        ("bands", plain),
        ("merge", plain),
        ("codes", [*plain, *settings.factors]),
        ("reference", names),
        ("labels", names),
    ):
        for name in getattr(settings, key):
            if name not in known:
                hint = suggestion(name, known)
                yield f"groups.{key} names {name!r}, which is not in groups.columns. {hint}"


def find_attributes(
    sources: Sequence[Source],
    audit: AuditFile,
    model: Model | None,
    problems: Problems,
    notices: list[Notice],
    each: Each = map,
) -> tuple[list[AttributeSpec], list[AttributeSpec]]:
    """The groups, and the controls."""
    specs, settings = [], audit.groups
    for name in dict.fromkeys([*settings.columns, *settings.controls]):
        with problems.collect():
            if has_column(sources, name, "a group column", problems):
                codes = audit.features.get(name, FeatureSettings()).special or []
                feature = model.inputs.get(name) if model else None
                codes = [*codes, *(feature.codes if feature else ())]
                ((spec, more),) = each(
                    partial(_attribute, sources, name, settings, codes), [feature]
                )
                notices += more
                specs.append(_merged(spec, settings.merge.get(name, {}), notices))
    for name, columns in settings.probabilities.items():
        with problems.collect():
            if all(has_column(sources, c, "a probability", problems) for c in columns.values()):
                specs.append(AttributeSpec(name, tuple(columns), None, tuple(columns.values())))
    for spec in specs:
        chosen = settings.reference.get(spec.name)
        if chosen is not None and spec.label_of(chosen) is None:
            # A label from the data may be one person's own value, so those are not listed.
            hint = suggestion(chosen, spec.levels, may_list=bool(spec.edges or spec.probabilities))
            problems.append(f"groups.reference: {spec.name!r} has no group {chosen!r}. {hint}")
        for label in (x for x in settings.labels.get(spec.name, ()) if spec.label_of(x) is None):
            sentence = f"groups.labels: {spec.name!r} has no group {label!r} in this data."
            notices.append(Notice(Code.misspelt_value, sentence))
    controls = [spec for spec in specs if spec.name in settings.controls]
    specs = [spec for spec in specs if spec not in controls]
    with problems.collect():
        segments = math.prod(len(spec.labels) for spec in controls)
        limits.require_at_most(segments, limits.GROUPS, "combinations of groups.controls")
    sizes = [len(spec.labels) for spec in specs]
    pairs = sum(map(math.prod, itertools.combinations(sizes, 2))) if settings.intersect else 0
    with problems.collect():
        what = "groups and intersections (intersect = false gives fewer)"
        limits.require_at_most(sum(sizes) + pairs, limits.GROUPS, what)
    return specs, controls


def _merged(
    spec: AttributeSpec, merge: dict[str, list[str]], notices: list[Notice]
) -> AttributeSpec:
    """This batch may lack a value that the next has. So only a likely slip is grave."""
    if merge and spec.edges is not None:
        raise InputError(f"groups.merge: {spec.name!r} is in bands. Set groups.bands instead.")
    into: dict[str, str] = {}
    others = {*spec.levels} - {spec.label_of(x) for some in (merge, *merge.values()) for x in some}
    for label, written in merge.items():
        for value in written:
            if (level := spec.label_of(value)) not in spec.levels:
                sentence = f"groups.merge: no row has {value!r} as its {spec.name!r}."
                notice = Notice(Code.misspelt_value, sentence, "Check its spelling.")
                notices.append(notice.grave_if(near_miss(value, others)))
            elif into.setdefault(str(level), spec.label_of(label) or label) not in (
                label,
                spec.label_of(label),
            ):
                raise InputError(f"groups.merge puts {value!r} of {spec.name!r} in two groups.")
    levels = dict.fromkeys(into.get(level, level) for level in spec.levels)
    spellings = {key: into.get(level, level) for key, level in spec.spellings.items()}
    return replace(spec, levels=tuple(levels), spellings=into | spellings)


def _attribute(
    sources: Sequence[Source],
    name: str,
    settings: GroupSettings,
    codes: list[float],
    feature: Feature | None,
) -> tuple[AttributeSpec, list[Notice]]:
    if (edges := settings.bands.get(name)) is not None:
        if any(source_numbers(c, s, name).unreadable.any() for c, s in _readable(sources, name)):
            raise InputError(
                f"groups.bands needs numbers, but the column {name!r} holds other text. "
                "List the words that mean no value in csv.missing."
            )
        return _banded(name, edges, codes), []
    counts, known = _count_levels(sources, name), (feature and feature.levels) or ()
    may_be_amounts = (
        len(counts) > MOST_NUMBERS_AS_LEVELS and name not in settings.codes and not known
    )
    if may_be_amounts and (quartiles := _quartiles(sources, name, codes)):
        notice = Notice(
            Code.group_in_quartiles,
            f"{name!r} has many values, so it was split at its quartiles: "
            f"{', '.join(map(level_key, quartiles))}.",
            "If they are codes, list the column in groups.codes. If amounts, set groups.bands.",
        )
        may_be_codes = feature is None and _may_be_codes(name, counts)
        return _banded(name, quartiles, codes), [notice.grave_if(may_be_codes)]
    if len(counts) > limits.GROUP_LEVELS:
        raise InputError(
            f"The group column {name!r} has more than {limits.GROUP_LEVELS} different values, "
            "which is the limit. Is it an id?"
        )
    spellings = _spellings(counts, known)
    levels = sorted({spellings.get(level, level) for level in counts}, key=natural_order)
    joined = Notice(
        Code.spellings_joined,
        f"Some values of {name!r} differ only in case, spacing or the form of a number. They "
        "count as one group.",
    )
    notices = [joined] * (len(levels) < len(counts))
    if any(source.schema.get(name) == pl.Boolean for source in sources) and {*levels} <= {"0", "1"}:
        truth = {level: "true" if level == "1" else "false" for level in levels}
        spellings = {key: truth[spellings.get(key, key)] for key in counts}
        levels = list(truth.values())
    return AttributeSpec(name, tuple(levels), spellings=spellings), notices


def _may_be_codes(name: str, counts: Counter[str]) -> bool:
    """Ages and the codes of counties are both whole numbers. Only the name tells them apart."""
    words = words_of(name)
    is_whole = all(number.is_integer() for number in level_numbers(counts) or ())
    return is_whole and bool(
        words & CODE_WORDS or not {x.rstrip("s") for x in words} & AMOUNT_WORDS
    )


def _readable(sources: Sequence[Source], name: str) -> Iterator[tuple[pl.Series, Source]]:
    for column, source in chunks(sources, name):
        yield (
            column if values.is_readable_type(column.dtype) else values.read_levels(column),
            source,
        )


def _count_levels(sources: Sequence[Source], name: str) -> Counter[str]:
    """Stops early once there are too many."""
    counts = Counter[str]()
    for column, source in chunks(sources, name):
        found = column.alias("value").value_counts(sort=True).head(limits.GROUP_LEVELS + 20)
        keys = values.read_levels(found["value"], (), source.dialect(name))
        for key, count in zip(keys, found["count"], strict=True):
            counts.update({} if key is None else {key: count})
        if len(counts) > limits.GROUP_LEVELS:
            break
    return counts


def _spellings(counts: Counter[str], known: Sequence[str]) -> dict[str, str]:
    """Each other spelling, with the usual one. What the model tells apart stays apart."""

    def key(level: str) -> str:
        return (
            level
            if level in known and by_loose_key(known)[loose_key(level)] is None
            else loose_key(level)
        )

    usual: dict[str, str] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        usual.setdefault(key(level), re.sub(r"^(-?\d+)\.0+$", r"\1", level))
    return {level: usual[key(level)] for level in counts if usual[key(level)] != level}


def _quartiles(sources: Sequence[Source], name: str, codes: list[float]) -> list[float]:
    """None for a column of text, or of codes such as 01."""
    parts = []
    for column, source in _readable(sources, name):
        numbers = source_numbers(column, source, name)
        is_text = values.is_text_type(column.dtype)
        if is_text and (
            not source.dialect(name)
            or numbers.unreadable.any()
            or column.str.contains(r"^0\d").any()
        ):
            return []
        parts.append(numbers.values[np.isfinite(numbers.values) & ~np.isin(numbers.values, codes)])
    numbers_ = np.concatenate(parts)
    quartiles = np.quantile(numbers_, [0.25, 0.5, 0.75], method="inverted_cdf")
    above_least = numbers_[numbers_ > numbers_.min()].min()  # so that the first band holds someone
    return sorted({float(f"{max(edge, above_least):.4g}") for edge in quartiles})


def _banded(name: str, edges: Sequence[float], codes: list[float]) -> AttributeSpec:
    ends = [level_key(float(edge)) for edge in edges]
    between = [f"{low} to under {high}" for low, high in itertools.pairwise(ends)]
    codes = sorted(set(codes))
    coded = [f"code {level_key(code)}" for code in codes]
    levels = (f"under {ends[0]}", *between, f"{ends[-1]} and over", *coded)
    return AttributeSpec(name, levels, tuple(edges), codes=tuple(codes))


def membership(shares: np.ndarray) -> np.ndarray:
    """By (person, level), with a last level for what the probabilities leave unassigned."""
    shares = np.nan_to_num(shares)
    total = shares.sum(axis=1, keepdims=True)
    is_whole = total >= 1 - PROBABILITY_ROUNDING
    shares = shares / np.where(is_whole, total, 1.0)
    return np.hstack([shares, np.where(is_whole, 0.0, 1 - total)])
