"""Follows each column of the data through the steps of a fitted scikit-learn pipeline."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.inputs import (
    REFUSED,
    Input,
    NumberInput,
    blanked,
    coded,
    filled,
)
from recourse_engine.model.levels import level_key
from recourse_engine.model.readers.optbinning_card import binned

UNKNOWN_TEXT = "\x01unknown"


@dataclass(frozen=True)
class Untouched:
    """A column that has at most been imputed, and so may still prove to hold numbers or levels."""

    column: str
    blank: Any = np.nan
    """What the imputer takes for missing."""
    fill: Any = np.nan

    def imputed(self, value: Any) -> Any:
        is_blank = is_missing(value) if is_missing(self.blank) else value == self.blank
        return self.fill if is_blank else value


Column = Untouched | Input


def is_missing(value: Any) -> bool:
    return value is None or str(type(value).__name__) == "NAType" or value != value


def class_name(step: Any) -> str:
    """With its library, so that a subclass, which may do anything, is not taken for its parent."""
    return f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}"


def refusal(step: Any, cause: str = "") -> InputError:
    cause = cause or "Steps that impute, scale, bin or encode single columns can"
    return InputError(
        f"The pipeline's step {type(step).__name__} can't be followed exactly. {cause}."
    )


@dataclass
class Walk:
    is_sparse: bool = False
    stand_ins: dict[str, str] = field(default_factory=dict)
    """For some columns, the level that an imputer makes up for a missing value."""

    def through(self, step: Any, columns: Sequence[Column]) -> list[Column]:
        name = step if isinstance(step, str) else class_name(step)
        if name == "drop":
            return []
        if step is None or name == "passthrough" or hasattr(step, "fit_resample"):
            return list(columns)
        if name == "sklearn.FunctionTransformer" and step.func is None:
            return list(columns)
        if name in ("sklearn.Pipeline", "imblearn.Pipeline"):
            for _, inner in step.steps:
                columns = self.through(inner, columns)
            return list(columns)
        if name == "sklearn.ColumnTransformer":
            return self._side_by_side(step, columns)
        if type(step).__module__.startswith("sklearn.feature_selection"):
            return [columns[at] for at in step.get_support(indices=True)]
        if name not in STEPS:
            raise refusal(step)
        self._note(step, columns)
        return STEPS[name](step, columns)

    def _note(self, step: Any, columns: Sequence[Column]) -> None:
        self.is_sparse |= (
            getattr(step, "sparse_output", False) or getattr(step, "encode", "") == "onehot"
        )
        if getattr(step, "strategy", "") == "constant":
            fills = zip(columns, step.statistics_, strict=True)
            self.stand_ins |= {given.column: fill for given, fill in fills if isinstance(fill, str)}

    def _side_by_side(self, step: Any, columns: Sequence[Column]) -> list[Column]:
        if step.transformer_weights:
            raise refusal(step, "It has transformer_weights")
        outputs = []
        for name, inner, _ in step.transformers_:
            if chosen := [columns[at] for at in step._transformer_to_input_indices[name]]:
                outputs += self.through(inner, chosen)
        self.is_sparse = step.sparse_output_
        return outputs


def as_number(column: Column) -> Input:
    if not isinstance(column, Untouched):
        return column
    if isinstance(column.fill, str) or isinstance(column.blank, str):
        raise InputError(f"The pipeline fills {column.column!r} with text, and never encodes it.")
    return _imputed(NumberInput(column.column), column.blank, float(column.fill))


def _imputed(given: Input, blank: Any, fill: float) -> Input:
    if is_missing(blank):
        return given if np.isnan(fill) else filled(given, fill)
    return filled(blanked(filled(given, REFUSED), blank, np.nextafter(blank, np.inf)), fill)


def joined(column: Column, own: Input) -> Input:
    """`own` is how an estimator, or an encoder, takes what the steps before it give."""
    if isinstance(own, NumberInput):
        given = as_number(column)
        return given if own.line else given.flat(own.of, own.cuts)
    of_key = dict(zip([None, *own.levels], own.values, strict=False))

    def result(value: Any) -> float:
        return of_key.get(None if is_missing(value) else level_key(value), own.values[-1])

    if isinstance(column, Untouched):
        levels = dict(own.levels) | (
            {} if is_missing(column.blank) else {level_key(column.blank): column.blank}
        )
        values = [result(column.imputed(value)) for value in (np.nan, *levels.values())]
        return replace(
            own, column=column.column, levels=levels, values=np.array([*values, own.values[-1]])
        )
    if any(isinstance(level, str) for level in own.levels.values()):  # an EBM knows numbers as text
        points = np.array([float(key) for key in own.levels])
    else:
        points = np.array(list(own.levels.values()), float)
    bounds = np.concatenate([points, np.nextafter(points, np.inf)])
    return column.flat(lambda values: np.array([result(x) for x in values.tolist()]), bounds)


def _impute(step: Any, columns: Sequence[Column]) -> list[Column]:
    outputs: list[Column] = []
    for column, fill in zip(columns, step.statistics_, strict=True):
        if is_missing(fill):  # it was empty at fitting, and is dropped
            continue
        if isinstance(column, Untouched) and is_missing(column.fill):
            outputs.append(Untouched(column.column, step.missing_values, fill))
        else:
            outputs.append(_imputed(as_number(column), step.missing_values, float(fill)))
    if step.add_indicator:
        for at in step.indicator_.features_:
            if isinstance(step.statistics_[at], str):
                raise refusal(step, "It adds an indicator to a column of text")
            marked = _imputed(as_number(columns[at]), step.missing_values, -np.inf)
            outputs.append(marked.flat(lambda values: 1.0 * (values == -np.inf), []))
    return outputs


def _scale(step: Any, columns: Sequence[Column]) -> list[Column]:
    if getattr(step, "clip", False):
        raise refusal(step, "It clips its values")
    return [_scaled(step, at, as_number(column)) for at, column in enumerate(columns)]


def _scaled(step: Any, at: int, given: Input) -> Input:
    scale = 1.0 if step.scale_ is None else float(step.scale_[at])
    if class_name(step) == "sklearn.MinMaxScaler":
        return given.scaled(lambda values: values * scale + float(step.min_[at]), scale)
    centres = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    centre = 0.0 if centres is None else float(centres[at])
    return given.scaled(lambda values: (values - centre) / scale, 1 / scale)


def _bin(step: Any, columns: Sequence[Column]) -> list[Column]:
    outputs: list[Column] = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        given = _numbered(filled(as_number(column), REFUSED), edges[1:-1])
        dummies = [given.then(partial(np.equal, at)) for at in range(len(edges) - 1)]
        outputs += [given] if step.encode == "ordinal" else dummies
    return outputs


def _binarise(step: Any, columns: Sequence[Column]) -> list[Column]:
    cut = np.array([np.nextafter(step.threshold, np.inf)])
    return [_numbered(filled(as_number(column), REFUSED), cut) for column in columns]


def _numbered(given: Input, cuts: np.ndarray) -> Input:
    return given.flat(lambda values: 1.0 * np.searchsorted(cuts, values, side="right"), cuts)


def _encode(step: Any, columns: Sequence[Column]) -> list[Column]:
    """Asks the encoder itself what it makes of each level."""
    widths = getattr(step, "_n_features_outs", [1] * len(columns))
    outputs: list[Column] = []
    for at, (column, categories) in enumerate(zip(columns, step.categories_, strict=True)):
        levels, blanks = (
            [x for x in categories.tolist() if is_missing(x) == kind] for kind in (False, True)
        )
        if len(blanks) > 1:
            raise refusal(step, f"It tells None from NaN in {column.column!r}")
        if blanks == [None] and isinstance(column, Untouched) and is_missing(column.blank):
            column = Untouched(column.column)  # the imputer took only NaN for missing
        unknown = (
            UNKNOWN_TEXT
            if any(isinstance(x, str) for x in levels)
            else max(levels, default=0) + 1000
        )
        rows = np.concatenate(
            [
                _encoded(step, at, some, sum(widths))
                for some in (blanks or [np.nan], levels, [unknown])
            ]
        )
        own = coded(column.column, levels, 0)
        for place in range(sum(widths[:at]), sum(widths[: at + 1])):
            outputs.append(joined(column, replace(own, values=rows[:, place])))
    return outputs


def _encoded(step: Any, at: int, values: list[Any], width: int) -> np.ndarray:
    rows = np.array([[categories[0] for categories in step.categories_]] * len(values), object)
    rows = rows.reshape(len(values), len(step.categories_))
    rows[:, at] = values
    try:
        with warnings.catch_warnings(action="ignore"):
            result = step.transform(rows)
    except (ValueError, TypeError):
        return np.full((len(values), width), REFUSED)
    return np.asarray(result.toarray() if hasattr(result, "toarray") else result, float)


def _weigh_evidence(step: Any, columns: Sequence[Column]) -> list[Column]:
    by_name = dict(zip(step.variable_names, columns, strict=True))
    return [joined(by_name[name], binned(step, name)) for name in step.get_support(names=True)]


STEPS: dict[str, Callable[[Any, Sequence[Column]], list[Column]]] = {
    "sklearn.SimpleImputer": _impute,
    **{f"sklearn.{kind}Scaler": _scale for kind in ("Standard", "MinMax", "MaxAbs", "Robust")},
    "sklearn.KBinsDiscretizer": _bin,
    "sklearn.Binarizer": _binarise,
    **{f"sklearn.{kind}Encoder": _encode for kind in ("OneHot", "Ordinal", "Target")},
    "optbinning.BinningProcess": _weigh_evidence,
}
