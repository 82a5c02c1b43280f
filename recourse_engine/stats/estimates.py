"""Estimates that know their own uncertainty. docs/statistics.md gives each method's coverage.

`bounds(z)` is the interval that corresponds to z standard normal deviations: 1.96 for 95%.
`size` is the effective number of people: Kish's, or under sampling weights the number that gives
the sandwich variance, since such weights often go with the outcome.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

Z95 = float(special.ndtri(0.975))
Bounds = tuple[float, float]


@dataclass(frozen=True)
class Share:
    value: float
    people: float
    size: float

    @classmethod
    def of(cls, hits: float, people: float, squared_weights: float) -> Self:
        if people <= 0:
            return cls(math.nan, 0.0, 0.0)
        return cls(min(hits / people, 1.0), people, people**2 / squared_weights)

    def bounds(self, z: float) -> Bounds:
        """Wilson's interval. SciPy's takes whole counts only, and weights aren't whole."""
        pull = z * z / self.size
        centre = (self.value + pull / 2) / (1 + pull)
        half = math.sqrt(pull * (self.value * (1 - self.value) + pull / 4)) / (1 + pull)
        return min(max(centre - half, 0.0), self.value), max(min(centre + half, 1.0), self.value)


@dataclass(frozen=True)
class Mean:
    value: float
    people: float
    size: float
    variance: float  # the second and third central moments
    third: float
    floor: float = 0.0  # no value lies below it

    @classmethod
    def of_sums(
        cls, sums: np.ndarray, people: float, squared_weights: float, floor: float = 0.0
    ) -> Self:
        """From the weighted sums of the values, their squares and, if given, their cubes."""
        if people <= 0:
            return cls(math.nan, 0.0, 0.0, 0.0, 0.0)
        mean, square, *cube = (sums / people).tolist()
        variance = square - mean**2
        if variance < 1e-12 * square:  # what is left is rounding
            variance, cube = 0.0, []
        third = cube[0] - 3 * mean * variance - mean**3 if cube else 0.0
        return cls(mean, people, people**2 / squared_weights, variance, third, floor)

    @property
    def skew(self) -> float:
        return self.third / self.variance**1.5 if self.variance > 0 else 0.0

    def bounds(self, z: float) -> Bounds:
        """Student's interval with Hall's correction for skew.

        A small sample of skewed costs tends to understate its skew, so the corrected interval is
        widened to hold the plain one's long side as well.
        """
        if self.size < 2:
            return self.floor, math.inf
        t = -float(special.stdtrit(self.size - 1, special.ndtr(-z)))
        error = math.sqrt(self.variance / (self.size - 1))
        below, above = max(self._unskewed(t), t), max(-self._unskewed(-t), t)
        return max(self.value - error * below, self.floor), self.value + error * above

    def _unskewed(self, t: float) -> float:
        bend = self.skew / (3 * math.sqrt(self.size))
        if abs(bend) < 1e-9:
            return t
        return (math.cbrt(1 + 3 * bend * (t - bend / 2)) - 1) / bend


@dataclass(frozen=True, eq=False)
class Values:
    """People's values in ascending order, with their weights if they have any."""

    ascending: np.ndarray
    weights: np.ndarray | None = None
    tolerance: float = 0.0
    """As a curve, it counts a value that exceeds a budget by this share as within it."""

    heads: float | None = None
    """Under sampling weights, the number of people, which their sum is not."""

    @classmethod
    def sort(
        cls, values: np.ndarray, weights: np.ndarray | None, heads: float | None = None
    ) -> Self:
        if weights is None:
            return cls(np.sort(values))
        order = np.argsort(values, kind="stable")
        return cls(values[order], weights[order], heads=heads)

    @cached_property
    def _running(self) -> np.ndarray:
        return np.concatenate([[0.0], np.cumsum(self.weights if self.weights is not None else [])])

    @cached_property
    def _running_squares(self) -> np.ndarray:
        return np.concatenate([[0.0], np.cumsum(np.square(self.weights))])  # type: ignore[arg-type]

    @cached_property
    def total(self) -> float:
        return float(len(self.ascending) if self.weights is None else self._running[-1])

    @property
    def people(self) -> float:
        return self.total if self.heads is None else self.heads

    @cached_property
    def squared_weights(self) -> float:
        return self.total if self.weights is None else float(np.sum(self.weights**2))

    @property
    def size(self) -> float:
        return self.total**2 / self.squared_weights if self.total else 0.0

    def weight_up_to(self, limits: np.ndarray | float) -> np.ndarray:
        counts = np.searchsorted(self.ascending, limits, side="right")
        return counts if self.weights is None else self._running[counts]

    def share_up_to(self, limit: float) -> Share:
        share = Share.of(float(self.weight_up_to(limit)), self.total, self.squared_weights)
        if self.heads is None:
            return share
        within, size = share.value, share.size
        if 1e-12 < within < 1 - 1e-12:
            hits = self._running_squares[np.searchsorted(self.ascending, limit, side="right")]
            spread = hits * (1 - within) ** 2 + (self.squared_weights - hits) * within**2
            size = within * (1 - within) * self.total**2 / spread
        return Share(within, self.heads, size)

    def least_reaching(self, share: float) -> float:
        """The least value with this share of the people at or below it."""
        weight = share * self.total * (1 - 1e-12)  # 0.1 * 30 is a hair over 3
        count = (
            math.ceil(weight) if self.weights is None else np.searchsorted(self._running, weight)
        )
        return float(self.ascending[min(max(count, 1), len(self.ascending)) - 1])

    def mean(self) -> Mean:
        if self.people and self.ascending[-1] == math.inf:
            return Mean(math.inf, self.people, self.size, 0.0, 0.0)
        power = (
            self.ascending.astype(float) if self.weights is None else self.ascending * self.weights
        )
        sums = []
        for _ in range(3):
            sums.append(power.sum())
            power *= self.ascending
        mean = Mean.of_sums(np.array(sums), self.total, self.squared_weights)
        if self.heads is None or self.weights is None:
            return mean
        spread = float(np.sum((self.weights * (self.ascending - mean.value)) ** 2))
        size = mean.variance * self.total**2 / spread if mean.variance else mean.size
        return replace(mean, people=self.heads, size=size)


@dataclass(frozen=True)
class Quantile:
    """A quantile of costs, which are never negative and may be infinite."""

    values: Values
    share: float
    midway: bool = False
    """Where the share falls exactly between two people, average them, as a median does."""

    @property
    def people(self) -> float:
        return self.values.people

    @cached_property
    def size(self) -> float:
        """Under sampling weights, that of the share at the quantile, as Woodruff has it."""
        values = self.values
        return values.share_up_to(self.value).size if values.heads else values.size

    @cached_property
    def value(self) -> float:
        if not self.people:
            return math.nan
        least = self.values.least_reaching(self.share)
        following = self.values.least_reaching(self.share * (1 + 1e-11))
        return (least + following) / 2 if self.midway else least

    def bounds(self, z: float) -> Bounds:
        """Hutson's interval, between fractional order statistics. It assumes no distribution."""
        ranks, tail = self.size + 1, special.ndtr(-z)
        below, above = ranks * self.share, ranks * (1 - self.share)
        low = self._at_rank(ranks * special.betaincinv(below, above, tail))
        high = self._at_rank(ranks * special.betainccinv(below, above, tail))
        return min(low, self.value), max(high, self.value)

    def _at_rank(self, rank: float) -> float:
        if not 1 <= rank <= self.size:
            return math.inf if rank > self.size else 0.0
        whole = math.floor(rank)
        low = self.values.least_reaching(whole / self.size)
        high = self.values.least_reaching((whole + 1) / self.size)
        if high == math.inf:
            return low if rank - whole < 0.5 else high
        return float(low + (rank - whole) * (high - low))


@dataclass(frozen=True, eq=False)
class Normal:
    """An estimate whose error goes with that of others, as when both rest on the same people."""

    value: float
    people: float
    loadings: np.ndarray
    """The covariance of two estimates is the dot product of these."""

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.loadings))

    def bounds(self, z: float) -> Bounds:
        return self.value - z * self.error, self.value + z * self.error

    def minus(self, other: "Normal") -> "Normal":
        return Normal(self.value - other.value, self.people, self.loadings - other.loadings)

    def log(self) -> "Normal":
        if not self.value > 0:
            return Normal(math.nan, self.people, self.loadings)
        return Normal(math.log(self.value), self.people, self.loadings / self.value)

    def complement(self) -> "Normal":
        return Normal(1 - self.value, self.people, -self.loadings)


Estimate = Share | Mean | Quantile | Normal


def mean_of(values: np.ndarray, weight: np.ndarray) -> Normal:
    """Its loadings are each person's influence."""
    total = weight.sum() or math.nan
    mean = float(values @ weight / total)
    return Normal(mean, float(np.count_nonzero(weight)), weight * (values - mean) / total)


def auc_of(merit: np.ndarray, is_good: np.ndarray, weight: np.ndarray) -> Normal:
    """With DeLong's variance: each person's share of the other class that they rank well with."""
    _, ranks = np.unique(merit, return_inverse=True)
    good, bad = (weight * (is_good == value) for value in (1, 0))

    def share_below(weight: np.ndarray) -> np.ndarray:
        at_rank = np.bincount(ranks, weight)
        return ((np.cumsum(at_rank) - at_rank / 2) / weight.sum())[ranks]

    of_good, of_bad = mean_of(share_below(bad), good), mean_of(1 - share_below(good), bad)
    return Normal(of_good.value, of_good.people + of_bad.people, of_good.loadings + of_bad.loadings)
