"""Follows each column of the data through a fitted scikit-learn pipeline."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from recourse_engine.errors import Unfollowable
from recourse_engine.model.readers.frames import PIPELINES, class_name, step_name, steps_of
from recourse_engine.model.readers.pipelines.calling import Calls, as_table
from recourse_engine.model.readers.pipelines.formulas import Book
from recourse_engine.model.readers.pipelines.mixing import AnyStep
from recourse_engine.model.readers.pipelines.probing import GivesText
from recourse_engine.model.readers.pipelines.steps import (
    STEPS,
    Column,
    Untouched,
    refusal,
)


class Typed(NamedTuple):
    """A step that is given only narrow numbers works in 32 bits, and rounds otherwise."""

    column: Column
    dtype: np.dtype


def common_type(columns: Sequence[Typed]) -> np.dtype:
    return np.result_type(*{typed.dtype for typed in columns}) if columns else np.dtype(float)


def _as_one_array(step: Any, columns: Sequence[Typed]) -> list[Typed]:
    """Unless the step gives a DataFrame, in which each column keeps its type."""
    if getattr(step, "_sklearn_output_config", {}).get("transform", "default") != "default":
        return list(columns)
    return [Typed(typed.column, dtype) for dtype in [common_type(columns)] for typed in columns]


def _working_type(step: Any, given: np.dtype) -> np.dtype:
    """What the step computes in, or for an encoder what it gives."""
    name = class_name(step)
    if getattr(step, "dtype", None) is not None:
        return np.dtype(step.dtype)
    if name == "sklearn.Binarizer" or getattr(step, "strategy", "") in (
        "most_frequent",
        "constant",
    ):
        return given
    is_widened = name in ("sklearn.TargetEncoder", "optbinning.BinningProcess")
    return given if given.kind == "f" and not is_widened else np.dtype(float)


@dataclass(frozen=True)
class Flow:
    """What some step is given."""

    book: Book
    columns: Sequence[Typed]
    real: Callable[[], Any]
    """The same for a sample of the data. It is worked out only for a step that must be called."""
    is_sparse: bool = False
    labels: Sequence[Any] = ()
    """Of the frame that a called step gave."""

    def take(self, places: Sequence[int], is_array: bool = False) -> "Flow":
        def real() -> Any:
            given = self.real()
            table = as_table(given).iloc[:, list(places)]
            return table if hasattr(given, "columns") and not is_array else table.to_numpy()

        columns = [self.columns[at] for at in places]
        return replace(self, columns=columns, real=cache(real), labels=())

    def through_all(self, steps: Sequence[Any]) -> "Flow":
        """A step that gives text is learnt together with those up to the next that encodes it."""
        flow, held = self, list[Any]()
        for step in steps:
            held.append(step)
            with suppress(GivesText):
                flow, held = flow.through(Steps(held) if held[1:] else step), []
        if held:
            raise refusal(held[0], "It makes text that no step encodes")
        return flow

    def through(self, step: Any) -> "Flow":
        name = step if isinstance(step, str) else class_name(step)
        if name == "drop":
            return replace(self, columns=[])
        if name == "passthrough" or (name == "sklearn.FunctionTransformer" and step.func is None):
            return self
        if name in PIPELINES:
            return self.through_all(steps_of(step))
        after = replace(self, real=cache(lambda: _quietly(step.transform, self.real())), labels=())
        with suppress(Unfollowable):
            if (found := self._read(step, name)) is not None:
                return replace(after, columns=found[0], is_sparse=found[1])
        calls = Calls(step, step.transform, self.real())
        self.book.is_narrow |= calls.rounding > 1e-9
        outputs = AnyStep(calls, self.book, [x.column for x in self.columns]).outputs()
        kinds = (x if isinstance(x, np.dtype) else np.dtype(float) for x in calls.result.dtypes)
        columns = [
            Typed(x, np.dtype(float) if kind.kind == "O" else kind)
            for x, kind in zip(outputs, kinds, strict=True)
        ]
        is_sparse, labels = hasattr(after.real(), "toarray"), getattr(after.real(), "columns", ())
        return replace(after, columns=columns, is_sparse=is_sparse, labels=list(labels))

    def _read(self, step: Any, name: str) -> tuple[list[Typed], bool] | None:
        """The outputs of a step whose attributes say what it does, and whether they are sparse."""
        if name in ("sklearn.ColumnTransformer", "sklearn.FeatureUnion"):
            return self._side_by_side(step)
        if type(step).__module__.startswith("sklearn.feature_selection"):
            whole = _as_one_array(step, self.columns)
            return [whole[at] for at in step.get_support(indices=True)], self.is_sparse
        if name not in STEPS:
            return None
        given, dtype = (
            [x.column for x in self.columns],
            _working_type(step, common_type(self.columns)),
        )
        if getattr(step, "strategy", "") == "constant":
            fills = zip(given, step.statistics_, strict=True)
            self.book.stand_ins |= {x.column: fill for x, fill in fills if isinstance(fill, str)}
        is_sparse = getattr(step, "sparse_output", False) or getattr(step, "encode", "") == "onehot"
        outputs = [Typed(column, dtype) for column in STEPS[name](step, given, dtype)]
        return outputs, self.is_sparse or is_sparse

    def _side_by_side(self, step: Any) -> tuple[list[Typed], bool]:
        if step.transformer_weights:
            raise refusal(step, "It has transformer_weights")
        if hasattr(step, "transformer_list"):
            flows = [self.through(inner) for _, inner in step.transformer_list]
            is_sparse = any(flow.is_sparse for flow in flows)
        else:
            places, is_sparse = step._transformer_to_input_indices, step.sparse_output_
            if self.labels and hasattr(step, "feature_names_in_"):  # it picks them by name
                names = step.feature_names_in_
                places = {
                    part: [self.labels.index(x) for x in names[at] if x in self.labels]
                    for part, at in places.items()
                }
            flows = [
                self.take(places[x]).through(inner)
                for x, inner, _ in step.transformers_
                if places[x]
            ]
        return _as_one_array(step, [typed for flow in flows for typed in flow.columns]), is_sparse


class Steps:
    def __init__(self, steps: Sequence[Any]) -> None:
        self.steps, self.shown_as = list(steps), " with ".join(map(step_name, steps))

    def transform(self, given: Any) -> Any:
        return reduce(lambda rows, step: step.transform(rows), self.steps, given)


def _quietly(transform: Callable[[Any], Any], given: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return transform(given.copy())


def start_of(book: Book, names: Sequence[str]) -> Flow:
    dtypes = book.known.dtypes(names)
    columns = [Typed(Untouched(name), np.dtype(dtypes.get(name, float))) for name in names]
    book.is_narrow |= any(typed.dtype.name in ("float16", "float32") for typed in columns)
    return Flow(book, columns, cache(lambda: book.sample(names)))
