"""Which scores the lender approves."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recourse_engine.errors import InputError, listed
from recourse_engine.model.additive import Model
from recourse_engine.model.levels import Label, by_loose_key, level_key, loose_key

WOBBLE_STEPS = 500
Exp = Callable[[float], float]


class Window(NamedTuple):
    """The scores from `low` to `high`, both included. Either may be infinite."""

    low: float
    high: float

    def holds(self, scores: np.ndarray) -> np.ndarray:
        return (self.low <= scores) & (scores <= self.high)


@dataclass(frozen=True)
class Decision:
    link: str
    favours_second_class: bool = True
    threshold: float = 0.5
    target: tuple[float, float] | None = None
    approved: tuple[float, float] | None = None
    """The window with no margin, where it was taken from the model's own library."""

    def window(self, margin: float = 0.0) -> Window:
        """The scores that are approved with `margin` to spare, in the prediction's unit."""
        if self.approved is not None and not margin:
            return Window(*self.approved)
        return self._window(margin, _exp)

    def in_arithmetic_of(self, exp: Exp) -> "Decision":
        """Two exponentials can differ in the last bit, which decides a person on the edge."""
        low, high = self._window(0.0, exp)
        if self.link == "logit" and self.favours_second_class:
            low = _past_wobble(low, lambda score: _logistic(exp(score)) > self.threshold)
        elif self.link == "logit":
            high = -_past_wobble(-high, lambda score: 1 - _logistic(exp(-score)) > self.threshold)
        return replace(self, approved=(low, high))

    def _window(self, margin: float, exp: Exp) -> Window:
        if self.target is not None:
            return self._target_window(self.target[0] + margin, self.target[1] - margin, exp)
        threshold = self.threshold + margin
        if self.favours_second_class:
            if threshold == 0.5:  # predict() tests the score, not the rounded probability
                return Window(math.ulp(0.0), math.inf)
            return Window(_first(lambda score: _logistic(exp(score)) > threshold), math.inf)
        if threshold == 0.5:
            return Window(-math.inf, 0.0)
        return Window(-math.inf, _last(lambda score: 1 - _logistic(exp(score)) > threshold))

    def _target_window(self, low: float, high: float, exp: Exp) -> Window:
        if self.link == "identity":
            return Window(low, high)
        return Window(
            _first(lambda score: exp(score) >= low) if low > 0 else -math.inf,
            _last(lambda score: exp(score) <= high) if high < math.inf else math.inf,
        )

    def prediction(self, scores: np.ndarray) -> np.ndarray:
        """The probability of the favourable class, or the regressor's prediction."""
        with np.errstate(over="ignore"):
            if self.link == "logit":
                return 1 / (1 + np.exp(-scores if self.favours_second_class else scores))
            return np.exp(scores) if self.link == "log" else scores


def is_second_class(model: Model, favourable: Label) -> bool:
    for labels in (model.classes, model.class_names):
        keys, wanted = [level_key(label) for label in labels], level_key(favourable)
        # interpret writes labels that were fitted as floats as the text "1.0".
        if match := wanted if wanted in keys else by_loose_key(keys).get(loose_key(wanted)):
            return keys.index(match) == 1
    raise InputError(
        f"decision.favourable is {favourable!r}, but the model's classes are "
        f"{listed(model.classes + model.class_names)}."
    )


def _exp(score: float) -> float:
    return math.exp(min(score, 709.0))


def _logistic(odds: float) -> float:
    return odds / (odds + 1.0)


def _first(holds: Callable[[float], bool]) -> float:
    """The least float for which a rising condition holds.

    Inverting the link by its formula could be off by a rounding, so this bisects the floats.
    """
    infinity = 0x7FF0 << 48
    fails, passes = -infinity, infinity
    while passes - fails > 1:
        middle = (fails + passes) // 2
        fails, passes = (fails, middle) if holds(_nth_float(middle)) else (middle, passes)
    return _nth_float(passes)


def _past_wobble(edge: float, holds: Callable[[float], bool]) -> float:
    """A rounded probability can dip by a bit as the score rises. This passes the last dip."""
    step = max(math.ulp(edge), 2.0**-54)
    fails = [at for at in range(WOBBLE_STEPS) if not holds(edge + at * step)]
    return edge + (fails[-1] + 1) * step if fails else edge


def _last(holds: Callable[[float], bool]) -> float:
    return -_first(lambda score: holds(-score))


def _nth_float(rank: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
