"""What the data says of each row besides its features: its weight, and what really happened."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from recourse_engine.audit_file.sections import PopulationSettings
from recourse_engine.errors import Problems, listed
from recourse_engine.model.levels import loose_key
from recourse_engine.population import values
from recourse_engine.population.dataset import RULE_INPUT, has_column, source_numbers
from recourse_engine.population.sources import Source, chunks

WEIGHT, RECORDED, OUTCOME = "sample_weight", "recorded_approval", "good_outcome"


class Fact(NamedTuple):
    name: str
    """Its column in the outcomes."""
    key: str
    column: str
    true_for: Sequence[str] | None = None
    """None for the weight, which is a number."""

    @property
    def kind(self) -> pl.DataType:
        return pl.Float64() if self.true_for is None else pl.Boolean()

    def read(self, column: pl.Series, source: Source) -> pl.Series:
        if self.true_for is None:
            return pl.Series(source_numbers(column, source, self.column).values, nan_to_null=True)
        keys = values.read_levels(column, self.true_for, source.dialect(self.column))
        wanted = set(map(loose_key, self.true_for))
        return keys.is_in([key for key in keys.drop_nulls().unique() if loose_key(key) in wanted])

    def check(self, sources: Sequence[Source], problems: Problems) -> None:
        if not has_column(sources, self.column, RULE_INPUT, problems):
            return
        faulty, is_met, missing = 0, False, 0
        for column, source in chunks(sources, self.column):
            read = self.read(column, source)
            missing += read.null_count()
            if self.true_for is None:
                faulty += int(((read <= 0) | read.is_infinite()).sum())
            else:
                is_met |= read.any()
        where = f"population.{self.key}: {self.column!r}"
        if faulty:
            problems.append(f"{where} must be finite and above 0, and isn't in {faulty:,} rows.")
        elif self.true_for is None and 2 * missing > sum(source.rows for source in sources):
            problems.append(f"{where} has no number in most rows.")
        elif self.true_for is not None and not is_met:
            problems.append(
                f"{where} is {listed(self.true_for)} in no row. Check the spelling, or "
                f"leave the key out."
            )


def facts_of(settings: PopulationSettings) -> list[Fact]:
    weight, recorded, outcome = settings.weight, settings.recorded, settings.outcome
    facts = [Fact(WEIGHT, "weight", weight)] if weight else []
    facts += [Fact(RECORDED, "recorded", recorded.column, recorded.approved)] if recorded else []
    return facts + ([Fact(OUTCOME, "outcome", outcome.column, outcome.good)] if outcome else [])
