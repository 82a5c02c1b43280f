"""Calls a step on made-up rows, to see which columns each of its outputs depends on."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from recourse_engine.errors import InputError, Unfollowable
from recourse_engine.model.floats import first_between
from recourse_engine.model.inputs import REFUSED
from recourse_engine.model.readers.frames import UNKNOWN_TEXT, in_type
from recourse_engine.model.readers.pipelines.formulas import LADDER, LARGEST_AMOUNT

ROWS, ALONE = 400, 8
MOST_ATTRIBUTES, KEPT_NUMBERS = 200_000, 10_000_000


def as_table(given: Any) -> Any:
    import pandas as pd  # slow to import

    given = given.toarray() if hasattr(given, "toarray") else given
    return pd.DataFrame(given).infer_objects().reset_index(drop=True)


def is_text(column: Any) -> bool:
    return getattr(column.dtype, "kind", "O") not in "fiub"


def differs(first: np.ndarray, second: np.ndarray, rounding: float = 1e-12) -> np.ndarray:
    if first.dtype.kind == second.dtype.kind == "f":
        size = np.abs(first[np.isfinite(first)])
        room = rounding * (np.median(size) if len(size) else 0)
        return ~np.isclose(first, second, rounding, room, equal_nan=True)
    return np.array([str(a) != str(b) for a, b in zip(first, second, strict=True)], bool)


def parts_of(step: Any) -> Iterator[Any]:
    """All that a fitted object holds, at any depth."""
    pending, seen = [step], dict[int, Any]()
    while pending and len(seen) < MOST_ATTRIBUTES:
        if id(value := pending.pop()) in seen or isinstance(value, type):
            continue
        yield seen.setdefault(id(value), value)
        if hasattr(value, "to_numpy"):
            pending += [value.to_numpy(), value.index if hasattr(value, "iloc") else None]
        elif isinstance(value, np.ndarray):
            pending += value.ravel()[:5_000].tolist() if value.dtype.kind in "OU" else []
        elif isinstance(value, dict | list | tuple | set):
            pending += [*value, *(value.values() if isinstance(value, dict) else ())]
        elif hasattr(value, "__dict__") and not callable(value) and not hasattr(value, "__file__"):
            pending += vars(value).values()


def attributes_of(step: Any) -> Iterator[Any]:
    """Its texts and its arrays of floats."""
    for part in parts_of(step):
        if isinstance(part, str) or (isinstance(part, np.ndarray) and part.dtype.kind == "f"):
            yield part


class Calls:
    def __init__(self, step: Any, transform: Callable[[Any], Any], given: Any) -> None:
        self.step, self.transform = step, transform
        self.is_array, self.table = not hasattr(given, "columns"), as_table(given)
        self._texts: dict[object, list[np.ndarray]] = {}
        self._numbers: dict[object, list[np.ndarray]] = {}
        self._room = KEPT_NUMBERS
        self._ends: dict[int, tuple[float, float, bool, bool]] = {}
        self.result = as_table(self.raw(self.table))

    def raw(self, table: Any) -> Any:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return self.transform(table.to_numpy(copy=True) if self.is_array else table.copy())

    def outputs(self, table: Any) -> list[np.ndarray] | None:
        """None if the step refuses a row."""
        with suppress(Exception):  # a user's code can raise anything
            if (found := as_table(self.raw(table))).shape == (len(table), self.result.shape[1]):
                columns = (found.iloc[:, at] for at in range(found.shape[1]))
                return [x.to_numpy(object) if is_text(x) else x.to_numpy(float) for x in columns]
        return None

    @cached_property
    def rounding(self) -> float:
        kinds = {*map(str, self.table.dtypes), *map(str, self.result.dtypes)}
        return 1e-5 if kinds & {"float32", "float16"} else 1e-12

    def require_rows_apart(self) -> None:
        together = self.outputs(self.table) or []
        for row in np.unique(np.linspace(0, len(self.table) - 1, ALONE).astype(int)).tolist():
            alone = self.outputs(self.table.iloc[[row]])
            if alone is None or any(
                differs(whole[[row]], one, 1e3 * self.rounding).any()
                and not _is_near(whole, one, row)
                for whole, one in zip(together, alone, strict=True)
            ):
                raise InputError(
                    f"{type(self.step).__name__} treats a person alone otherwise than in a batch, "
                    "as x - x.mean() does. A score that depends on who else applies has no "
                    "recourse to audit. Fit such figures once, and keep them in the step."
                )

    def with_column(self, table: Any, at: int, values: Any) -> Any:
        table, kind = table.copy(deep=False), self.table.dtypes.iloc[at]
        table.isetitem(at, in_type(values, kind) if isinstance(kind, np.dtype) else values)
        return table

    @cached_property
    def varied(self) -> Any:
        """Real rows, and as many whose numbers are shaken, so that no column is always 0."""
        rng = np.random.default_rng(0)
        table = self.table.iloc[rng.integers(len(self.table), size=ROWS)].reset_index(drop=True)
        real = table
        for at in range(table.shape[1]):
            if not is_text(column := table.iloc[:, at]) and column.dtype.kind != "b":
                shaken = np.round(column.to_numpy(float) * rng.uniform(0, 2, ROWS)) + rng.integers(
                    1, 9, ROWS
                )
                table = self.with_column(table, at, np.where(table.index % 2, shaken, column))
        return table if self.outputs(table) else real

    @cached_property
    def dependence(self) -> list[list[int]]:
        """For each output, the columns that were seen to change it."""
        rng, table = np.random.default_rng(1), self.varied
        usual, found = (
            self.outputs(table) or [],
            np.zeros((self.result.shape[1], table.shape[1]), bool),
        )
        for at in range(table.shape[1]):
            own = rng.permutation(table.iloc[:, at].to_numpy())
            wide = rng.choice(LADDER[6:39], ROWS)
            others = [rng.choice([*self.texts, UNKNOWN_TEXT], ROWS).astype(object)]
            others = others if is_text(table.iloc[:, at]) else [wide, -wide, wide * 0]
            for values in (own, *others, np.full(ROWS, np.nan, others[0].dtype)):
                changed = self.outputs(self.with_column(table, at, values)) or usual
                found[:, at] |= [
                    differs(*x, self.rounding).any() for x in zip(usual, changed, strict=True)
                ]
        return [np.flatnonzero(row).tolist() for row in found]

    @cached_property
    def texts(self) -> list[str]:
        return sorted({x for x in attributes_of(self.step) if isinstance(x, str)})[:2_000]

    def along(self, at: int, values: np.ndarray, row: int = 0) -> list[np.ndarray] | None:
        """Each output, as one column of one of the varied rows takes these values."""
        rows = self.varied.iloc[np.full(len(values), row)].reset_index(drop=True)
        return self.outputs(self.with_column(rows, at, values))

    def of_texts(self, at: int, values: list[Any], row: int = 0) -> list[np.ndarray]:
        """Several outputs ask the same, so the answers are kept."""
        if (key := (at, row, repr(values))) not in self._texts:
            self._texts[key] = self._in_halves(at, values, row)
        return self._texts[key]

    def _in_halves(self, at: int, values: list[Any], row: int) -> list[np.ndarray]:
        if together := self.along(at, np.array(values, object), row):
            return together
        if len(values) == 1:
            return [np.array([REFUSED])] * self.result.shape[1]
        halves = (
            self._in_halves(at, x, row)
            for x in (values[: len(values) // 2], values[len(values) // 2 :])
        )
        return list(map(np.concatenate, zip(*halves, strict=True)))

    def of_numbers(self, at: int, values: np.ndarray, row: int = 0) -> list[np.ndarray]:
        """REFUSED where the step raises an error. Outputs ask the same, so some are kept."""
        if (key := (at, row, values.tobytes())) in self._numbers:
            return self._numbers[key]
        low, high, takes_missing, takes_zero = self._accepted(at)
        is_taken = ((low <= values) & (values <= high)) | (np.isnan(values) & takes_missing)
        if not takes_zero:  # as a step that divides by it
            is_taken &= ~(np.abs(values) < np.finfo(np.float32).tiny)
        kinds = [object if is_text(x) else float for _, x in self.result.items()]
        found = [np.full(len(values), REFUSED, kind) for kind in kinds]
        # Whole numbers go apart, so that a column of integers keeps its type for them.
        is_whole = (values == np.round(values)) & (np.abs(values) < 2**31)
        for some in (is_taken & is_whole, is_taken & ~is_whole):
            outputs = self.along(at, values[some], row) if some.any() else [x[:0] for x in found]
            if outputs is None:
                raise Unfollowable(
                    f"{type(self.step).__name__} refuses some values between others."
                )
            for column, output in zip(found, outputs, strict=True):
                column[some] = output
        if (size := len(found) * len(values)) > self._room:
            self._numbers, self._room = {}, KEPT_NUMBERS
        self._numbers[key], self._room = found, self._room - size
        return found

    def _accepted(self, at: int) -> tuple[float, float, bool, bool]:
        """The least and most that it takes, and whether it takes a missing value, and 0."""

        def takes(value: float) -> bool:
            return self.along(at, np.array([value])) is not None

        def end(side: float) -> float:
            taken = side * np.nanmax([*(side * self.table.iloc[:, at].astype(float)), -np.inf])
            if takes(side * LARGEST_AMOUNT) or not np.isfinite(taken):
                return side * LARGEST_AMOUNT
            inner, outer = side * taken, LARGEST_AMOUNT
            if inner < 0:
                inner, outer = (0.0, outer) if takes(0.0) else (inner, 0.0)
            refuses = np.vectorize(lambda value: not takes(side * value))
            (first,) = first_between(np.array([inner]), np.array([outer]), refuses)
            return side * float(np.nextafter(first, -np.inf))

        if at not in self._ends:
            self._ends[at] = end(-1.0), end(1.0), takes(np.nan), takes(0.0)
        return self._ends[at]


def _is_near(whole: np.ndarray, one: np.ndarray, row: int) -> bool:
    """A sum of large terms may round otherwise in a batch."""
    return whole.dtype.kind == "f" and abs(whole[row] - one[0]) <= 1e-6 * np.nanstd(whole)
