"""Finds which columns a fitted object takes, and in which order."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.readers import linear
from recourse_engine.model.readers.checks import named
from recourse_engine.model.readers.frames import class_name, steps_of
from recourse_engine.model.readers.pipelines.calling import attributes_of, parts_of
from recourse_engine.model.readers.pipelines.formulas import Book

NAMES = ("feature_names_in_", "feature_name_", "feature_names_", "feature_names")
"""As scikit-learn, LightGBM, CatBoost and XGBoost's booster keep them."""
IN_DATAS_ORDER = " It doesn't name its columns, and was given them in the data's order."


def column_names(whole: Any, book: Book) -> list[str]:
    """An object that doesn't say may hold estimators that do, and that go by place."""
    for holder in (steps_of(whole)[0], whole):
        names = getattr(holder, "variable_names", getattr(holder, "feature_names_in_", None))
        if names is not None:
            return named(names, 0)
        if hasattr(holder, "n_features_in_"):
            count = holder.n_features_in_
            inner = (x for x in _inner_names(holder) if {*x} <= {*book.known.columns})
            return named(next((x for x in inner if count in (0, len(x))), None), count)
    if (sample := book.known.sample(None)) is None:
        raise InputError("The model doesn't name its columns, so reading it needs the data.")
    if class_name(whole).startswith("statsmodels."):
        return linear.statsmodels_columns(whole, list(sample))
    return _by_trying(whole, sample[:20], book)


def _inner_names(whole: Any) -> Iterator[list[str]]:
    """A pipeline's first steps come first."""
    for part in (part for step in steps_of(whole) for part in parts_of(step)):
        for attribute in NAMES if hasattr(part, "fit") or hasattr(part, "predict") else ():
            with suppress(Exception):  # a property can raise anything
                if len(names := getattr(part, attribute)):
                    yield list(map(str, names))


def _by_trying(whole: Any, sample: Any, book: Book) -> list[str]:
    inner = [name for name in next(_inner_names(whole), []) if name in sample]
    mentioned = {text for text in attributes_of(whole) if isinstance(text, str)}
    others = [name for name in sample if name not in book.known.apart or name in mentioned]
    for more in ([], [x for x in sample if x in mentioned], others, list(sample)):
        names = list(dict.fromkeys([*inner, *more]))
        if names and len(book.accepted(sample[names])):
            names = _needed(names, {*inner, *book.known.levels}, sample[:2], book)
            is_assumed = not {*names} <= {*inner} and _goes_by_place(whole, sample[names], book)
            book.column_note = IN_DATAS_ORDER * is_assumed
            return names
    raise InputError(
        f"The {type(whole).__name__} doesn't name its columns, and raises an error for those of "
        "the data. It has not been fitted, or needs their names in its feature_names_in_."
    )


def _needed(names: list[str], kept: set[str], sample: Any, book: Book) -> list[str]:
    """Without those that it can do without."""
    for name in [name for name in names if name not in kept]:
        fewer = [other for other in names if other != name]
        names = fewer if fewer and len(book.accepted(sample[fewer])) else names
    return names


def _goes_by_place(whole: Any, sample: Any, book: Book) -> bool:
    predict, rows = getattr(whole, "predict_proba", None) or whole.predict, book.accepted(sample)
    with suppress(Exception):  # it checks the order itself
        return not np.array_equal(predict(rows.copy()), predict(rows.iloc[:, ::-1].copy()))
    return False
