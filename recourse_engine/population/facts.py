"""What the data says of each row besides its features: its weight, and what really happened."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine import limits
from recourse_engine.audit_file.sections import AuditFile, PopulationSettings
from recourse_engine.errors import Problems, listed
from recourse_engine.model.levels import loose_key
from recourse_engine.model.model import Model
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.population import values
from recourse_engine.population.dataset import MOST_LEVELS, Probe, distinct_values, source_numbers
from recourse_engine.population.files.sources import Source, chunks

WEIGHT, RECORDED, OUTCOME = "sample_weight", "recorded_approval", "good_outcome"
STRAY_SHARE = 0.01


class Fact(NamedTuple):
    name: str
    """Its column in the outcomes."""
    key: str
    column: str
    true_for: Sequence[str] | None = None
    """None for the weight or a factor."""
    false_for: Sequence[str] | None = None
    """None for every other value."""
    is_text: bool = False

    @property
    def kind(self) -> pl.DataType:
        if self.is_text:
            return pl.String()
        return pl.Float64() if self.true_for is None else pl.Boolean()

    def read(self, column: pl.Series, source: Source) -> pl.Series:
        if self.is_text:
            return self._keys(column, source)
        if self.true_for is None:
            return pl.Series(source_numbers(column, source, self.column).values, nan_to_null=True)
        keys = self._keys(column, source)
        truths = {key: self._truth(key) for key in keys.drop_nulls().unique()}
        return keys.replace_strict(truths, default=None, return_dtype=pl.Boolean)

    def _keys(self, column: pl.Series, source: Source) -> pl.Series:
        known = [*(self.true_for or ()), *(self.false_for or ())]
        return values.read_levels(column, known, source.dialect(self.column))

    def _truth(self, key: str) -> bool | None:
        if loose_key(key) in map(loose_key, self.true_for or ()):
            return True
        is_false = self.false_for is None or loose_key(key) in map(loose_key, self.false_for)
        return False if is_false else None

    def problems(self, sources: Sequence[Source], included: np.ndarray) -> Iterator[str]:
        """A weight is checked row by row."""
        if self.true_for is None:
            return
        found, start, where = set[str](), 0, f"population.{self.key}: {self.column!r}"
        for column, source in chunks(sources, self.column):
            some = column.filter(included[start : start + len(column)]).unique().head(MOST_LEVELS)
            found.update(map(loose_key, self._keys(some, source).drop_nulls()))
            start += len(column)
        truths = list(map(self._truth, found))
        if both := [key for key in self.false_for or () if self._truth(key)]:
            yield f"population.recorded lists {listed(both)} as approved and as declined."
        elif self.name == RECORDED and self.false_for is None and len(found) > 2 and True in truths:
            yield (
                f"{where} has {len(found)} values, and some "
                "may stand for withdrawn or incomplete files. List the refusals in "
                "population.recorded.declined. The other values are then left out."
            )
        elif True not in truths and (self.false_for is None or set(truths) != {False}):
            hint = " If all were declined, list their value in declined." * (self.name == RECORDED)
            yield f"{where} is {listed(self.true_for)} in no row. Check the spelling.{hint}"
        elif self.false_for and False not in truths and None in truths:
            yield f"{where} is {listed(self.false_for)} in no row. Check the spelling."


class Factor(NamedTuple):
    """A legitimate ground of the lender's decision."""

    column: str
    has_levels: bool
    codes: tuple[float, ...] = ()

    @property
    def stored_as(self) -> str:
        return f"factor_{self.column}"


def find_factors(
    sources: Sequence[Source], audit: AuditFile, model: Model, problems: Problems
) -> list[Factor]:
    groups, factors = audit.groups, []
    decisions = [fact.column for fact in facts_of(audit.population) if fact.true_for]
    if groups.factors and audit.population.recorded is None:
        problems.append("groups.factors needs the lender's decisions, in population.recorded.")
    for name in dict.fromkeys(groups.factors):
        if name in (*groups.columns, audit.id, *decisions):
            problems.append(f"groups.factors has {name!r}, which is a group, the id or a result.")
        feature, keys = model.inputs.get(name), audit.features.get(name, FeatureSettings())
        has_levels = name in groups.codes or bool(feature and feature.levels is not None)
        has_levels = has_levels or Probe(sources, ()).is_text(name)
        if has_levels and len(distinct_values(sources, name)) > limits.FACTOR_LEVELS:
            problems.append(
                f"groups.factors: {name!r} has over {limits.FACTOR_LEVELS} levels. If it holds "
                "amounts, save it as numbers. Otherwise join its rarer levels."
            )
        elif not has_levels and _has_words(sources, name):
            problems.append(
                f"groups.factors: {name!r} has both numbers and words. Turn ranges into numbers, "
                "and list the words that mean no value in csv.missing."
            )
        codes = *(keys.special or ()), *(feature.codes if feature else ())
        factors.append(Factor(name, has_levels, tuple(sorted({*codes}))))
    return factors


def _has_words(sources: Sequence[Source], name: str) -> bool:
    """More than a few stray ones, which count as missing."""
    found = sum(source_numbers(*x, name).unreadable.sum() for x in chunks(sources, name))
    return bool(found > STRAY_SHARE * sum(source.rows for source in sources))


def facts_of(settings: PopulationSettings, factors: Sequence[Factor] = ()) -> list[Fact]:
    weight, recorded, outcome = settings.weight, settings.recorded, settings.outcome
    facts = [Fact(WEIGHT, "weight", weight)] if weight else []
    if recorded:
        facts += [Fact(RECORDED, "recorded", recorded.column, recorded.approved, recorded.declined)]
    facts += [Fact(OUTCOME, "outcome", outcome.column, outcome.good)] if outcome else []
    return facts + [Fact(x.stored_as, "factors", x.column, is_text=x.has_levels) for x in factors]
