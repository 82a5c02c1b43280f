"""The values that a numeric feature may take."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Grid:
    step: float
    """Values are its whole multiples. 0 allows every float."""
    float32: bool = False
    log10: bool = False
    """The column holds logarithms, and `step` counts in plain amounts."""

    def stored(self, values: np.ndarray) -> np.ndarray:
        """What the model sees once the values are saved in the column."""
        with np.errstate(over="ignore"):
            return values.astype(np.float32).astype(float) if self.float32 else values

    def amount(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.power(10.0, values) if self.log10 else values

    def value(self, amounts: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log10(np.maximum(amounts, 0.0)) if self.log10 else amounts

    def at_least(self, bounds: np.ndarray) -> np.ndarray:
        """For each bound, the least value that is stored at or above it."""
        if self.step == 0:
            return self._float_towards(bounds, np.inf)
        return self.multiple(self._first_count(bounds))

    def at_most(self, bounds: np.ndarray) -> np.ndarray:
        """For each bound, the greatest value that is stored at or below it."""
        if self.step == 0:
            return self._float_towards(bounds, -np.inf)
        return self.multiple(self._first_count(np.nextafter(bounds, np.inf)) - 1)

    def counts_between(self, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and last number of steps that are stored from each low to its high.

        Counts stop where floats could no longer tell one from the next.
        """
        most = LARGEST_EXACT_INTEGER // (8 * self.ratio.numerator)
        ends = self.multiple(np.array([1.0 if self.log10 else -most, most]))
        lows, highs = np.maximum(lows, ends[0]), np.minimum(highs, ends[1])
        first, last, some = np.ones(len(lows)), np.zeros(len(lows)), lows <= highs
        first[some] = self._first_count(lows[some])
        last[some] = self._first_count(np.nextafter(highs[some], np.inf)) - 1
        return first.astype(np.int64), last.astype(np.int64)

    def is_exact_up_to(self, value: float) -> bool:
        """Whether floats can count the steps from 0 to this value one by one."""
        amount = abs(float(self.amount(np.array(value))))
        return self.step == 0 or amount * self.ratio.denominator < LARGEST_EXACT_INTEGER / 4

    @property
    def ratio(self) -> Fraction:
        return Fraction(repr(self.step))

    def multiple(self, counts: np.ndarray) -> np.ndarray:
        # One division of two exact integers gives the float nearest the decimal number.
        ratio = self.ratio
        return self.value(counts * float(ratio.numerator) / float(ratio.denominator)) + 0.0

    def _first_count(self, bounds: np.ndarray) -> np.ndarray:
        """The fewest steps that are stored at or above each bound, by bisecting an estimate."""
        estimate = np.floor(self.amount(bounds) / self.step)
        doubt = 2 + np.floor(np.abs(estimate) * (1e-5 if self.float32 else 1e-13))
        below, above = estimate - doubt, estimate + doubt
        for _ in range(int(np.log2(2 * doubt.max(initial=1))) + 1):
            middle = np.floor((below + above) / 2)
            reaches = self.stored(self.multiple(middle)) >= bounds
            below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)
        return above

    def _float_towards(self, bounds: np.ndarray, towards: float) -> np.ndarray:
        if not self.float32:
            return bounds.copy()
        with np.errstate(over="ignore"):
            nearest = bounds.astype(np.float32)
        overshot = nearest < bounds if towards > 0 else nearest > bounds
        return np.where(overshot, np.nextafter(nearest, np.float32(towards)), nearest).astype(float)
