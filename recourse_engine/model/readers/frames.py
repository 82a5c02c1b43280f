"""Puts people to a fitted object, as a frame like those that it was fitted on."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recourse_engine.model.feature import Feature
from recourse_engine.model.model import Model

PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
UNKNOWN_TEXT = "\x01unknown"


class Fitted(NamedTuple):
    """How to put people to the object itself."""

    predict: Any
    """From a DataFrame to the second class's probability, the prediction, or the points.

    None where the run calls the object itself, and so has no reading to check.
    """
    columns: list[str]
    reaching: list[str] = []
    """Those of the columns that reach the estimator. A pipeline drops the others."""
    levels: dict[str, dict[str, Any]] = {}
    categories: set[str] = set()
    nones: set[str] = set()
    gives_raw_scores: bool = False
    may_be_called: bool = False
    """Whether its steps were learnt by calling them, so that a mismatch is no fault of ours."""


def class_name(step: Any) -> str:
    """With its library, so that a subclass, which may do anything, is not taken for its parent."""
    return f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}"


def step_name(step: Any) -> str:
    """For a reader."""
    return getattr(step, "shown_as", type(step).__name__)


def unwrapped(estimator: Any) -> Any:
    while (
        hasattr(estimator, "best_estimator_") or class_name(estimator) == "sklearn.FrozenEstimator"
    ):
        inner = getattr(estimator, "best_estimator_", None)
        estimator = estimator.estimator if inner is None else inner
    return estimator


def steps_of(estimator: Any) -> list[Any]:
    """Those that act at prediction, through any pipelines. A sampler acts at fitting only."""
    if class_name(estimator := unwrapped(estimator)) in PIPELINES:
        return [inner for _, step in estimator.steps for inner in steps_of(step)]
    is_idle = estimator is None or isinstance(estimator, str) or hasattr(estimator, "fit_resample")
    return [] if is_idle else [estimator]


def library_predictions(estimator: Any, label: Any = None) -> Callable[[Any], np.ndarray]:
    """With a label, whether that class is predicted."""
    if label is not None:
        return lambda people: 1.0 * (np.ravel(estimator.predict(people)) == label)
    if hasattr(estimator, "predict_proba"):
        return lambda people: _second_class(np.asarray(estimator.predict_proba(people)))
    return estimator.predict


def _second_class(shares: np.ndarray) -> np.ndarray:
    """With an objective of its own, LightGBM gives one raw score instead."""
    return shares[:, -1] if shares.ndim == 2 else shares


def frame_of(
    fitted: Fitted,
    model: Model,
    people: np.ndarray,
    dtypes: Mapping[str, str],
    unread: Mapping[str, np.ndarray] | None = None,
) -> Any:
    """`unread` has values for the columns that are no inputs of the model."""
    import pandas as pd  # slow to import

    columns = dict[str, Any]()
    for name in fitted.columns:
        levels, blank = fitted.levels.get(name, {}), None if name in fitted.nones else np.nan
        if name not in model.inputs:
            stand_ins = (unread or {}).get(name, np.array([next(iter(levels.values()), 0.0)]))
            column: Any = np.resize(stand_ins, len(people))
        elif (feature := model.feature(name)).levels is None:
            column = people[:, model.index[name]]
        else:
            column = _as_fitted(feature, levels, people[:, model.index[name]], blank)
        if name in fitted.categories:
            present = pd.Series(column, dtype=object).dropna().unique().tolist()
            column = pd.Categorical(column, present or None)
        elif name in fitted.nones:
            column = pd.Series(column, dtype=object)
        elif name in dtypes:
            column = in_type(column, np.dtype(dtypes[name]))
        columns[name] = column
    return pd.DataFrame(columns)


def in_type(column: Any, dtype: np.dtype) -> Any:
    """In the data's own type, where that can hold the values."""
    given = np.asarray(column)
    if given.dtype.kind not in "fiu":
        return column
    with np.errstate(invalid="ignore", over="ignore"):
        typed = given.astype(dtype)
    return typed if dtype.kind == "f" or (typed == given).all() else column


def _as_fitted(feature: Feature, levels: dict[str, Any], codes: np.ndarray, blank: Any) -> Any:
    is_text = not levels or any(isinstance(level, str) for level in levels.values())
    unknown = "a level that is unknown" if is_text else max(levels.values()) + 1000
    known = [levels.get(key, unknown) if levels else key for key in feature.levels or ()]
    values = np.array([*known, unknown, blank], object)[np.nan_to_num(codes, nan=-1).astype(int)]
    return values if is_text else values.tolist()  # from a list, pandas finds the numbers' type
