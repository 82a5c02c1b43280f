"""The keys that every feature takes, whether it holds numbers or levels."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from recourse_engine.policy.section import NotNegative, Section, Start, Whole

Direction = Literal["any", "increase", "decrease"]
Measure = Literal["distance", "percentile", "changes"]

DIFFICULTY_FACTORS = {1: 0.1, 2: 0.5, 3: 1.0, 4: 2.0, 5: 10.0}
FIXED_DIFFICULTY = 6

DESCRIBES = "describes the column"
"""Marks a key that says what a column is, not how it may change. A fixed feature may have it."""


class LeverKeys(Section):
    change: Literal["any", "increase", "decrease", "none"] | None = None
    weight: NotNegative | None = None
    difficulty: Annotated[Whole, Field(ge=1, le=FIXED_DIFFICULTY)] | None = None
    reason: Annotated[str | None, DESCRIBES] = None
    start: Annotated[Start | None, DESCRIBES] = None
    label: Annotated[str | None, DESCRIBES] = None
    unit: Annotated[str | None, DESCRIBES] = None
    description: Annotated[str | None, DESCRIBES] = None

    @classmethod
    def marked(cls, mark: str) -> set[str]:
        return {key for key, field in cls.model_fields.items() if mark in field.metadata}

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None}

    @property
    def is_fixed(self) -> bool:
        return self.change == "none" or self.difficulty == FIXED_DIFFICULTY

    @property
    def direction(self) -> Direction:
        return self.change if self.change in ("increase", "decrease") else "any"

    @property
    def cost_factor(self) -> float:
        weight = 1.0 if self.weight is None else self.weight
        return weight * DIFFICULTY_FACTORS[self.difficulty or 3]


def needless_under(measure: Measure) -> str:
    """Marks a key that has no effect under this measure of cost."""
    return f"needless under {measure}"


def fixed_problems(keys: LeverKeys) -> Iterator[str]:
    fixing = {"change": "none", "difficulty": FIXED_DIFFICULTY}
    cause = 'change = "none"' if keys.change == "none" else f"difficulty = {FIXED_DIFFICULTY}"
    for key, value in keys.given.items():
        if key not in keys.marked(DESCRIBES) and fixing.get(key) != value:
            yield f"{key} contradicts {cause}, which fixes the feature."
