"""Any step that is not among the commonest: each output becomes a function or a formula."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from recourse_engine.errors import Unfollowable
from recourse_engine.model.inputs import Input, NumberInput
from recourse_engine.model.readers.frames import step_name
from recourse_engine.model.readers.pipelines import tracing
from recourse_engine.model.readers.pipelines.calling import Calls, differs, is_text
from recourse_engine.model.readers.pipelines.formulas import Book, number
from recourse_engine.model.readers.pipelines.probing import GivesText, learnt
from recourse_engine.model.readers.pipelines.steps import Column, Untouched, as_number


@dataclass
class AnyStep:
    calls: Calls
    book: Book
    columns: Sequence[Column]

    def outputs(self) -> list[Column]:
        self.calls.require_rows_apart()
        return [self._output(at, inputs) for at, inputs in enumerate(self.calls.dependence)]

    def _output(self, output: int, inputs: list[int]) -> Column:
        calls, real = self.calls, self.calls.result.iloc[:, output]
        if len(inputs) == 1:
            found = learnt(calls, self.book, self.columns[inputs[0]], inputs[0], output)
            if found is not self.columns[inputs[0]]:
                self.book.note("learnt by calling", calls.step)
            return found
        if is_text(real):
            raise GivesText
        if not inputs:
            constant = partial(np.full_like, fill_value=real.iloc[0], dtype=float)
            return NumberInput(self.columns[0].column, constant, None)
        mixed = self._traced(output, inputs)
        if mixed is None and self._never_branches:
            mixed = self._by_parts(output, inputs)
        if mixed is None:
            raise Unfollowable(
                f"Its step {step_name(calls.step)} mixes columns in a way that can't be traced."
            )
        self.book.note("written as formulas", calls.step)
        self.book.values[mixed.column] = np.unique(real.to_numpy(float))
        return mixed

    @property
    def _never_branches(self) -> bool:
        """Only then may a form be inferred from samples. A user's code could hide a rare case."""
        step = self.calls.step
        library = type(step).__module__.partition(".")[0]
        return library in ("sklearn", "feature_engine", "recourse_engine") and not callable(
            getattr(step, "func", None)
        )

    @cached_property
    def _usual(self) -> list[np.ndarray]:
        return self.calls.outputs(self.calls.varied) or []

    def _stand_in(self, places: Sequence[int]) -> tracing.Frame:
        table = self.calls.varied
        return tracing.Frame(
            {
                table.columns[at]: tracing.Series(
                    partial(self._formula, at), table.iloc[:, at].to_numpy()
                )
                for at in places
            }
        )

    @cached_property
    def _trace(self) -> list[Any]:
        """Empty if the step does something that a stand-in can't."""
        step, frame = self.calls.step, self._stand_in(range(self.calls.varied.shape[1]))
        transform = self.calls.transform
        if callable(getattr(step, "func", None)):  # FunctionTransformer's own checks need a frame
            transform = partial(step.func, **step.kw_args or {})
        elif hasattr(step, "transform"):  # and so does the wrapper behind set_output
            transform = partial(
                getattr(type(step).transform, "__wrapped__", type(step).transform), step
            )
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            found = tracing.cells_of(transform(frame))
            return found if len(found) == len(self._usual) else []
        return []

    def _formula(self, at: int) -> str:
        if is_text(self.calls.table.iloc[:, at]):
            raise TypeError("It is text.")
        return self.book.formula(as_number(self.columns[at]))

    def _traced(self, output: int, inputs: list[int]) -> NumberInput | None:
        if any(is_text(self.calls.table.iloc[:, at]) for at in inputs):
            return None
        tried = [
            (x, self.calls.rounding)
            for x in self._trace[output:][:1]
            if isinstance(x, tracing.Cell)
        ]
        tried += [
            (cell, 0.0) for cell in _usual_mixes(self._stand_in(inputs)) if self._never_branches
        ]
        agreeing = (
            x
            for x, room in tried
            if not differs(self._usual[output], x.real.astype(float), room).any()
        )
        if (cell := next(agreeing, None)) is None:
            return None
        name = self.calls.result.columns[output]
        sources = [as_number(self.columns[at]) for at in inputs]
        return NumberInput(
            self.book.derive(cell.text(), sources, name if isinstance(name, str) else None)
        )

    def _by_parts(self, output: int, inputs: list[int]) -> NumberInput | None:
        """A sum or a product of functions of one column each, as PCA and polynomials give."""
        calls, usual = self.calls, self._usual[output]
        if not len(rows := np.flatnonzero(np.isfinite(usual) & (usual != 0))):
            return None
        row = int(rows[np.argsort(np.abs(usual[rows]))[len(rows) // 2]])
        start, each = float(usual[row]), []
        for at in inputs:
            values = calls.varied.iloc[:, at].to_numpy()
            each.append((calls.along(at, values, row) or self._usual)[output])
        rounding = 1e3 * calls.rounding if calls.rounding < 1e-9 else calls.rounding
        is_sum = not differs(
            usual, np.sum(each, axis=0) - start * (len(inputs) - 1), rounding
        ).any()
        if (
            not is_sum
            and differs(usual, start * np.prod(np.divide(each, start), 0), rounding).any()
        ):
            return None
        parts = [self._part(at, output, row) for at in inputs]
        if is_sum:
            rest = -start * (len(inputs) - 1)
            parts[0] = parts[0].scaled(lambda values: values + rest, 1.0)
            weighted = tuple((1.0, part) for part in parts)
            return NumberInput(
                self.book.derive(self.book.weighted(weighted, 0), parts), parts=weighted
            )
        text = "".join(self._factor(part, start) for part in parts)
        return NumberInput(self.book.derive(f"({number(start)}{text})", parts))

    def _part(self, at: int, output: int, row: int) -> Input:
        found = learnt(self.calls, self.book, self.columns[at], at, output, row)
        return as_number(found) if isinstance(found, Untouched) else found

    def _factor(self, part: Input, start: float) -> str:
        if (
            isinstance(part, NumberInput)
            and part.probes is not None
            and not self.book.straight_line(part)
        ):
            with np.errstate(all="ignore"):
                is_finite = np.isfinite(1 / part.of(part.probes) + part.of(part.probes))
            inverse = replace(part.then(lambda x: start / x), probes=part.probes[is_finite])
            if self.book.straight_line(inverse):
                return f" / {self.book.formula(inverse)}"
        return f" * {self.book.formula(part.scaled(lambda x: x / start, 1 / start))}"


def _usual_mixes(frame: tracing.Frame) -> Iterator[tracing.Cell]:
    """For a step that refuses a stand-in. These round as it does, which a sum of parts may not."""
    cells = tracing.cells_of(frame)
    with suppress(TypeError):  # NumPy subtracts no booleans
        yield from (
            frame.sum(1),
            frame.mean(1),
            frame.max(1),
            frame.min(1),
            reduce(np.multiply, cells),
        )
        for first, second in (cells, cells[::-1]) if len(cells) == 2 else ():
            yield from (first + second, first - second, first / second)
