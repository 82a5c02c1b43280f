"""One person's case, which `explain`, `export`, the letter and the review page all show."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from recourse_engine.report.person.plan import Change, Value

REFUSED = ("optimal", "feasible", "infeasible", "undecided")


class Standing(NamedTuple):
    """Before the model and the knock-outs."""

    score: float
    prediction: float
    threshold: float
    """Or the cut-off, or the low end of the target."""
    failed: list[str]
    """The knock-outs."""


class Reason(NamedTuple):
    name: str
    """Of a feature or a knock-out."""
    code: str | None
    direction: Literal["too high", "too low"] | None
    text: str
    """For a notice."""
    detail: str
    can_change: bool

    @property
    def in_words(self) -> str:
        remarks = filter(None, [self.detail, "no plan can change this" * (not self.can_change)])
        text = f"{self.code}: {self.text}" if self.code else self.text
        return f"{text} ({remark})" if (remark := ", and ".join(remarks)) else text


class Plan(NamedTuple):
    cost: float
    changes: list[Change]
    effects: list[Change]
    standing: Standing
    before_and_after: np.ndarray


class Weight(NamedTuple):
    """Of a fixed feature, against an average person."""

    feature: str
    value: Value
    effect: float


class Obstacles(NamedTuple):
    barriers: list[str]
    """In words. Without any one of them there would be a way back."""
    is_proven: bool
    """Whether no other would do."""
    weights: list[Weight]
    best: tuple[float, bool] | None
    """The best score within reach, and whether that is proven."""


@dataclass(frozen=True)
class Case:
    row: int
    id: int | str | None
    status: str
    problem: str | None
    recorded: Literal["approved", "declined"] | None
    standing: Standing | None
    cost: float | None
    lower_bound: float | None
    reasons: list[Reason]
    plans: list[Plan]
    has_all_plans: bool | None
    """If there are fewer than were asked for: whether it is proven that no other exists."""
    corrections: tuple[Change, ...] = ()
    followers: tuple[Change, ...] = ()
    """What follows from the corrections."""
    limits: tuple[str, ...] = ()
    """Those that were set for this person, in words."""
    stale: tuple[str, ...] = ()
    """The derived columns whose value is not their formula's."""
    obstacles: Obstacles | None = None

    @property
    def is_refused(self) -> bool:
        """By the model or a knock-out."""
        return self.status in REFUSED
