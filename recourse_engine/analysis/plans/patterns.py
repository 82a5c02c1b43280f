"""What nearly every record keeps, and which way the model leans. Found from a sample of people."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from recourse_engine.analysis.plans.principal_reasons import Baseline
from recourse_engine.model.model import Model
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.own_columns import scores_along

Columns = Mapping[str, np.ndarray]
"""Numbers, with NaN for missing values and codes."""
RARELY = 0.005
"""The share of records that may break a pattern."""
BY_CHANCE = 0.03
"""An ordering is no pattern unless unrelated people's values would break it this often."""
FEWEST_RECORDS, FEWEST_ALIKE = 50, 20
TREND_PEOPLE, TREND_POINTS, CLEAR_TREND = 100, 11, 0.6


@dataclass(frozen=True)
class Profile:
    """What plans are checked against."""

    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    orderings: tuple[tuple[str, str], ...] = ()
    one_hots: tuple[tuple[str, ...], ...] = ()
    exhaustive: tuple[tuple[str, ...], ...] = ()
    """Those of the groups in which one column is always 1."""
    trends: dict[str, int] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    """See `Attribution`."""
    reasons: Baseline | None = None
    blank_record: dict[str, float | None] | None = None
    """The inputs of a block of identical records. None stands for a missing value."""

    def is_blank(self, model: Model, people: np.ndarray) -> np.ndarray:
        record = self.blank_record or {}
        held = people[:, [model.index[name] for name in record]]
        wanted = np.array(list(record.values()), float)
        return ((held == wanted) | (np.isnan(held) & np.isnan(wanted))).all(axis=1) & bool(record)


def blank_record(model: Model, people: np.ndarray) -> dict[str, float | None] | None:
    """One set of inputs that is far commoner than any other, as "no bureau file" is."""
    inputs = np.ascontiguousarray(people[:, [model.index[name] for name in model.inputs]])
    if len(model.inputs) < 3 or not len(people):
        return None
    records, counts = np.unique(np.nan_to_num(inputs, nan=np.inf), axis=0, return_counts=True)
    *_, second, first = np.sort(np.append(counts, 0))
    if first < max(FEWEST_ALIKE, RARELY * len(people), 10 * second) or not second:
        return None
    values = records[np.argmax(counts)].tolist()
    return {name: None if x == np.inf else x for name, x in zip(model.inputs, values, strict=True)}


def _is_binary(values: np.ndarray) -> bool:
    return np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1])


def orderings(columns: Columns, moving: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs in which the first is at most the second, and one can move. None is implied."""
    names, moving, found = list(columns), set(moving), []
    for pair in itertools.permutations(names, 2):
        if moving.intersection(pair) and _is_at_most(*(columns[name] for name in pair)):
            found.append(pair)
    strict = {pair for pair in found if pair[::-1] not in found}
    return [
        (low, high)
        for low, high in found
        if not any((low, name) in strict and (name, high) in strict for name in names)
    ]


def _is_at_most(low: np.ndarray, high: np.ndarray) -> bool:
    if np.count_nonzero(low[:200] > high[:200]) > 20:  # settles most pairs at once
        return False
    known = ~np.isnan(low + high)
    low, high = low[known], high[known]
    if len(low) < FEWEST_RECORDS or np.mean(low > high) > RARELY:
        return False
    by_chance = np.searchsorted(np.sort(high), low).mean() / len(low)
    return bool(by_chance > max(BY_CHANCE, 10 / len(low), 10 * np.mean(low > high)))


def one_hots(columns: Columns) -> list[tuple[str, ...]]:
    """Runs of binary columns of which one is 1, or, if their names start alike, at most one."""
    binary = [name for name, values in columns.items() if _is_binary(values)]
    groups = []
    while binary:
        total, count = np.zeros(len(columns[binary[0]])), 0
        for name in binary:
            if np.mean(total + np.nan_to_num(columns[name]) > 1) > RARELY:
                break
            total, count = total + np.nan_to_num(columns[name]), count + 1
        run = binary[:count]
        if np.mean(total != 1) > RARELY:
            stem = _first_word(run[0])
            run = list(itertools.takewhile(lambda name: _first_word(name) == stem, run))  # noqa: B023
        groups += [tuple(run)] if len(run) > 1 and len(total) >= FEWEST_RECORDS else []
        binary = binary[len(run) :]
    return groups


def is_exhaustive(columns: Columns, group: Iterable[str]) -> bool:
    return bool(np.mean(np.sum([columns[name] for name in group], axis=0) == 0) <= RARELY)


def _first_word(name: str) -> str:
    return re.split(r"[\W_]", name)[0]


def shared_start(names: Iterable[str]) -> str:
    """Up to the last separator: `home_` for `home_own` and `home_other`."""
    return re.sub(r"[^\W_]*$", "", os.path.commonprefix(list(names)))  # noqa: RUF071


def ratios(columns: Columns, results: Iterable[str]) -> Iterator[tuple[str, float, str, str]]:
    """A column, and the factor, numerator and denominator that give it, up to its rounding."""
    names = [name for name, values in columns.items() if len(np.unique(values[:500])) > 15]
    top = np.array([columns[name][:40] for name in names], ndmin=2)
    with np.errstate(all="ignore"):
        quotients = top[:, None] / top[None, :]
        for result in (name for name in results if name in names):
            values, rounding = columns[result], _half_step(columns[result])
            for factor in (1.0, 100.0, 12.0, 1200.0):
                is_off = _is_off(factor * quotients, values[:40], rounding)
                for above, below in np.argwhere(is_off.sum(axis=2) < 3).tolist():
                    quotient = factor * columns[names[above]] / columns[names[below]]
                    known = np.isfinite(quotient + values)
                    fits = (
                        known.sum() >= FEWEST_RECORDS
                        and np.mean(_is_off(quotient, values, rounding)[known]) <= RARELY
                    )
                    if fits and result not in (names[above], names[below]) and above != below:
                        yield result, factor, names[above], names[below]


def _half_step(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    steps = (
        10.0**-digits for digits in range(7) if np.allclose(np.round(known, digits), known, 1e-7, 0)
    )
    return next(steps, 0.0) / 2


def _is_off(quotients: np.ndarray, values: np.ndarray, rounding: float) -> np.ndarray:
    return np.isfinite(quotients) & (np.abs(quotients - values) > rounding + 1e-6 * np.abs(values))


def trend(
    model: Model, people: np.ndarray, name: str, amounts: np.ndarray, judge: Judge | None = None
) -> int:
    """1 if the mean score rises with a numeric feature, -1 if it falls, and 0 if unclear.

    With a judge, what follows from the feature moves too.
    """
    known = amounts[np.isfinite(amounts)]
    if len(distinct := np.unique(known)) < 2:
        return 0
    shares = np.linspace(0.02, 0.98, TREND_POINTS)
    points = np.unique(np.quantile(known, shares, method="nearest"))
    points = (
        points if len(points) > 2 else np.unique(np.quantile(distinct, shares, method="nearest"))
    )
    some = people[:: len(people) // TREND_PEOPLE + 1]
    old = np.asfortranarray(np.tile(some, (len(points), 1)))
    tried = old.copy(order="F")
    tried[:, model.index[name]] = np.repeat(points, len(some))
    is_followed = judge and judge.moved_by([name])
    scores = (
        model.score(judge.after(old, tried))
        if judge and is_followed
        else scores_along(model, name, tried)
    )
    scores = scores.reshape(len(points), -1)
    if not (scores := scores[:, np.isfinite(scores).all(axis=0)]).size:
        return 0
    if np.ptp(means := scores.mean(axis=1)) < 1e-9:
        return 0
    correlation = np.corrcoef(np.arange(len(points)), means)[0, 1]
    return int(np.sign(correlation)) if abs(correlation) >= CLEAR_TREND else 0
