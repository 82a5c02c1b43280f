"""Writes what steps give as formulas of the data's columns, and keeps those that a model needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recourse_engine import limits
from recourse_engine.errors import InputError, Unfollowable
from recourse_engine.model.curve import Curve, fitted_curve
from recourse_engine.model.inputs import REFUSED, Input, LevelInput, NumberInput, around
from recourse_engine.model.readers.checks import Known
from recourse_engine.model.readers.frames import step_name

LARGEST_AMOUNT = 1e15
LADDER = np.outer(10.0 ** np.arange(-6, 15), [1, 2, 5]).ravel()
LADDER = np.concatenate([LADDER, -LADDER, np.arange(-100, 1001), np.arange(101) / 100])
MOST_GRID_PROBES, SAMPLED_ROWS = 20_000, 2_000
ERROR, ERROR_IN_32_BITS = 1e-11, 1e-6


def number(value: float) -> str:
    if math.isfinite(value):
        return f"({float(value)!r})" if value < 0 else repr(float(value))
    return "NULL" if math.isnan(value) else "(1 / 0)" if value > 0 else "(-1 / 0)"


@dataclass
class Book:
    """What the reading of one fitted object has gathered."""

    known: Known
    accepted: Callable[[Any], Any] = lambda frame: frame
    """Leaves out the rows that the object refuses."""
    formulas: dict[str, str] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)
    """The derived columns whose names the lender chose."""
    curves: dict[str, str] = field(default_factory=dict)
    guards: list[Input] = field(default_factory=list)
    """The inputs of formulas. They give a column its levels, and the values that are refused."""
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """Some real ones, for each column of numbers."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """Those of each column of text."""
    bends: dict[str, list[np.ndarray]] = field(default_factory=dict)
    """Where a column's function may bend or jump."""
    is_narrow: bool = False
    column_note: str = ""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """By what was done to them, the names of steps."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """For some columns, the level that an imputer makes up for a missing value."""

    def sample(self, names: Sequence[str]) -> Any:
        """Rows of the data that the object takes. Its dropped columns need not be in the data."""
        if (frame := self.known.sample(names)) is None:
            raise InputError("The model's steps are learnt by calling them, which needs the data.")
        for name, column in frame.items():
            if getattr(column.dtype, "kind", "O") in "fiub":
                self.values[name] = np.unique(column.to_numpy(float))
            else:
                self.levels[name] = [*self.known.look([name]).get(name, ())]
        return self.accepted(frame.reindex(columns=names, fill_value=0.0)[:SAMPLED_ROWS])

    def note(self, how: str, step: Any) -> None:
        self.notes.setdefault(how, []).append(step_name(step))

    @property
    def error(self) -> float:
        return ERROR_IN_32_BITS if self.is_narrow else ERROR

    def probes(self, column: str) -> np.ndarray:
        """The data's values, those that a plan may choose, and a spread of all others."""
        step, low, high = self.known.grids.get(column, (0.0, 0.0, 0.0))
        real = self.values.get(column, np.zeros(0))
        real = real[np.abs(real) < LARGEST_AMOUNT]
        low = low if step and math.isfinite(low) else 2 * real.min(initial=0)
        high = high if step and math.isfinite(high) else 2 * real.max(initial=1)
        grid = np.linspace(low, high, 500)
        if step and (high - low) / step < MOST_GRID_PROBES:
            grid = np.round(np.arange(math.floor(low / step), high / step + 1) * step, 12)
        return np.unique(np.concatenate([real, grid, LADDER, [LARGEST_AMOUNT, -LARGEST_AMOUNT]]))

    def straight_line(self, given: NumberInput) -> tuple[float, float] | None:
        """Its rate and its value at 0, if it is one wherever it is not refused."""
        if given.line and not given.cuts:
            return given.line.rate, float(given.line.of(np.zeros(1))[0])
        if given.probes is None:
            return None
        ys = given.of(given.probes)
        xs, ys = given.probes[ys != REFUSED], ys[ys != REFUSED]
        if len(xs) < 3 or np.isnan(ys).any():
            return None
        rate, least = (ys[-1] - ys[0]) / (xs[-1] - xs[0]), np.argmin(np.abs(xs))
        start = ys[least] - rate * xs[least]
        sizes = np.abs(rate * xs) + abs(start) + self.is_narrow
        is_straight = np.abs(rate * xs + start - ys) <= (1e-6 if self.is_narrow else 1e-13) * sizes
        return (float(rate), float(start)) if rate and is_straight.all() else None

    def derive(self, text: str, inputs: Sequence[Input], name: str | None = None) -> str:
        """Returns the name of a column with this formula."""
        if len(text) > limits.FORMULA_LENGTH:
            raise Unfollowable("A step mixes too many columns to be written as a formula.")
        if found := [name for name, other in self.formulas.items() if other == text]:
            return found[0]
        sources = [x for given in inputs for x in self.sources.get(given.column, [given.column])]
        sources = list(dict.fromkeys(sources))
        stem = name or f"{' with '.join(sources[:3])}{' and others' * bool(sources[3:])}"
        taken = {*self.formulas, *self.known.columns, *self.values, *sources}
        tried = (stem + f" (in the model{f', {at}' * (at > 1)})" * bool(at) for at in range(10**6))
        chosen = next(each for each in tried if each not in taken)
        self.formulas[chosen], self.sources[chosen] = text, sources
        self.named.update([chosen] * bool(name))
        return chosen

    def formula(self, given: Input) -> str:
        self.guards.append(given)
        quoted = '"' + given.column.replace('"', '""') + '"'
        if isinstance(given, LevelInput):
            return _of_levels(quoted, given)
        column = self.formulas.get(given.column) or f"stored({quoted})"
        (blank,) = given.of(np.array([np.nan]))
        text = self._of_numbers(column, given)
        return f"coalesce({text}, {number(blank)})" if np.isfinite(blank) else text

    def _of_numbers(self, column: str, given: NumberInput) -> str:
        if line := self.straight_line(given):
            text = column if line[0] == 1 else f"({column} * {number(line[0])})"
            return f"({text} + {number(line[1])})" if line[1] else text

        def of(values: np.ndarray) -> np.ndarray:
            found = given.of(values)
            if np.isnan(found).any() and np.isfinite(given.of(np.array([np.nan]))).all():
                raise Unfollowable("A step makes some values missing, and fills in others.")
            return np.where(np.isfinite(found), found, 0.0)

        cuts = np.unique([cut for cut in given.cuts if math.isfinite(cut)])
        if given.line or given.probes is not None:
            probes = self.probes(given.column) if given.probes is None else given.probes
            bends = np.concatenate([cuts, *self.bends.get(given.column, ())])
            breaks = np.unique([*LADDER[:126], 0.0, *bends, *np.nextafter(bends, np.inf)])
            breaks = breaks[np.abs(breaks) <= LARGEST_AMOUNT]
            curve = fitted_curve(of, breaks, around(cuts, probes), self.error)
        else:
            curve = Curve.steps(
                cuts, of(np.append(np.nextafter(cuts.min(initial=1), -np.inf), cuts))
            )
        self.curves[curve.key] = curve.text
        return _with_blanks(f"curve({column}, '{curve.key}')", column, cuts, given.of)

    def weighted(self, parts: Sequence[tuple[float, Input]], start: float) -> str:
        terms = [f"{number(weight)} * {self.formula(given)}" for weight, given in parts]
        return _sum([*terms, *[number(start)] * bool(start)])


def _sum(terms: list[str]) -> str:
    """In halves, which keeps the nesting shallow."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]


def _with_blanks(text: str, column: str, cuts: np.ndarray, of: Callable[..., np.ndarray]) -> str:
    """A curve has a value everywhere, and a step may give none, as for the logarithm of -1."""
    ends = [-math.inf, *cuts.tolist(), math.inf]
    points = np.append(np.nextafter(cuts.min(initial=1), -np.inf), cuts)
    tests = [
        f"{column} >= {number(ends[at])} AND {column} < {number(ends[at + 1])}"
        for at in np.flatnonzero(np.isnan(of(points))).tolist()
    ]
    return f"(CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {text} END)" if tests else text


def _of_levels(column: str, given: LevelInput) -> str:
    blank, *values, unknown = map(number, np.where(given.values == REFUSED, 0.0, given.values))
    cases = [
        "WHEN {} = '{}' THEN {}".format(column, level.replace("'", "''"), value)
        for level, value in zip(given.levels, values, strict=True)
        if value != unknown
    ]
    return f"(CASE WHEN {column} IS NULL THEN {blank} {' '.join(cases)} ELSE {unknown} END)"


def as_guard(given: Input) -> Input:
    """Only its levels and its refusals are left."""
    nothing = given.then(np.zeros_like)
    return replace(nothing, line=None, probes=None) if isinstance(nothing, NumberInput) else nothing
