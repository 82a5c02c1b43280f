"""What the reference data says about one column: its scale, precision and shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recourse_engine.policy.grid import Grid

PERCENTILE_POINTS = 1001
MOST_DECIMALS = 9


@dataclass(frozen=True)
class Percentiles:
    """The share of the reference data at or below each of some values; linear in between."""

    values: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class Storage:
    """What a numeric column's type can hold."""

    finest_step: float = 0.0
    float32: bool = False
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Reference:
    """One column at a time, so that a large data set need not fit in memory."""

    column: Callable[[str], np.ndarray]
    """A feature's values, coded as in the matrix of people."""
    storage: Callable[[str], Storage] = lambda _: Storage()
    resolved: dict[str, list[tuple[object, Any]]] = field(default_factory=dict)
    """Each feature's rules so far, with their settings. Most scenarios ask for the same again."""


def median_deviation(values: np.ndarray) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def scale_of(ascending: np.ndarray) -> float:
    if len(ascending) == 0:
        return 1.0
    middle = ascending[(len(ascending) - 1) // 2 : len(ascending) // 2 + 1]
    deviations = np.abs(ascending - middle.mean())
    mean = float(deviations.mean())
    return float(np.median(deviations, overwrite_input=True)) or mean or 1.0


def precision_of(ascending: np.ndarray, float32: bool, log10: bool) -> float:
    """The coarsest of 1, 0.1, 0.01 and so on that holds every value, or 0 if none does."""
    grid = Grid(0, float32, log10)
    for decimals in range(3 if log10 else MOST_DECIMALS + 1):
        # A sample rules out most precisions at a thousandth of the work.
        if all(_fits(values, grid, decimals) for values in (ascending[::1000], ascending)):
            return float(f"1e-{decimals}")
    return 0.0


def _fits(values: np.ndarray, grid: Grid, decimals: int) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = grid.stored(grid.value(np.round(grid.amount(values), decimals)))
        # Arithmetic upstream leaves 0.30000000000000004 where the data means 0.3.
        return bool((np.abs(rounded - values) <= 1e-15 * np.abs(values)).all())


def percentiles_of(ascending: np.ndarray) -> Percentiles:
    if len(ascending) == 0:
        return Percentiles((0.0,), (1.0,))
    points = np.unique(ascending[np.linspace(0, len(ascending) - 1, PERCENTILE_POINTS).astype(int)])
    shares = np.searchsorted(ascending, points, side="right") / len(ascending)
    return Percentiles(tuple(points.tolist()), tuple(shares.tolist()))


def level_shares(codes: np.ndarray, level_count: int) -> np.ndarray:
    """Each level's count over all rows, missing and unknown ones included."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=level_count)
    return counts[:level_count] / max(len(codes), 1)
