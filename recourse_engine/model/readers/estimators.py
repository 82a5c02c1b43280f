"""Reads the last estimator of a fitted object, without importing its library."""

import json
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from recourse_engine.errors import InputError, Unfollowable
from recourse_engine.model.building import Built, features_of, through_inputs
from recourse_engine.model.inputs import Follow, Input, NumberInput, as_they_are, blanked, coded
from recourse_engine.model.levels import level_key
from recourse_engine.model.readers import sklearn_models
from recourse_engine.model.readers.catboost_json import read_catboost
from recourse_engine.model.readers.checks import Known
from recourse_engine.model.readers.frames import class_name, library_predictions
from recourse_engine.model.readers.interpret_json import read_interpret_json
from recourse_engine.model.readers.lightgbm_text import read_lightgbm
from recourse_engine.model.readers.linear import statsmodels_predictor
from recourse_engine.model.readers.optbinning_card import read_optbinning
from recourse_engine.model.readers.pipelines.formulas import Book
from recourse_engine.model.readers.pipelines.steps import (
    Column,
    Untouched,
    is_missing,
    joined,
)
from recourse_engine.model.readers.pipelines.walk import Flow
from recourse_engine.model.readers.xgboost_json import read_xgboost, with_missing

WAYS_TO_SCORE = ("predict", "predict_proba", "decision_function", "_predict_score")


def json_of_ebm(ebm: Any) -> bytes:
    if not hasattr(ebm, "to_jsonable"):
        raise InputError(f"The model is a {type(ebm).__name__}, not an EBM.")
    if not hasattr(ebm, "term_scores_"):
        raise InputError("The EBM has not been fitted.")
    for name in WAYS_TO_SCORE:
        if hasattr(ebm, name) and not getattr(ebm, name).__module__.startswith("interpret."):
            raise Unfollowable(f"The {type(ebm).__name__} has a {name} of its own.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "JSON formats are in beta")
        return json.dumps(ebm.to_jsonable(detail="minimal")).encode()


def read_estimator(estimator: Any, flow: Flow | None, book: Book) -> Built:
    """`flow` is what the steps before it give, if there are any."""
    columns, known = [typed.column for typed in flow.columns] if flow else [], book.known
    follow: Follow = partial(_follow, columns) if columns else as_they_are
    library, name = class_name(estimator).split(".")
    if hasattr(estimator, "to_jsonable"):
        return _read_ebm(estimator, follow)
    if library == "xgboost":
        return _read_xgboost(estimator, follow, known, bool(flow and flow.is_sparse))
    if library == "lightgbm":
        booster = estimator if name == "Booster" else estimator.booster_
        return read_lightgbm(booster.model_to_string(), known, follow)
    if library == "catboost":
        return _read_catboost(estimator, columns, follow, book)
    if (library, name) == ("optbinning", "Scorecard") and follow is as_they_are:
        return read_optbinning(estimator)
    if (
        library in ("sklearn", "imblearn")
        and name.removeprefix("Balanced") in sklearn_models.READERS
    ):
        return sklearn_models.READERS[name.removeprefix("Balanced")](estimator, follow)
    raise Unfollowable(f"Its kind, {name}, has no parts that the search can read.")


def _follow(columns: Sequence[Column], inputs: Sequence[Input]) -> list[Input]:
    return [joined(column, own) for column, own in zip(columns, inputs, strict=True)]


def _read_ebm(ebm: Any, follow: Follow) -> Built:
    model = read_interpret_json(json.loads(json_of_ebm(ebm)))
    inputs = [
        NumberInput(f.name)
        if f.levels is None
        else replace(coded(f.name, f.levels, len(f.levels)), is_ordered=f.ordered)
        for f in model.features
    ]
    return through_inputs(model, follow(inputs))


def _read_xgboost(estimator: Any, follow: Follow, known: Known, is_sparse: bool) -> Built:
    def with_blanks(own: Sequence[Input]) -> list[Input]:
        """XGBoost takes what a sparse matrix leaves out for missing, not for 0."""
        inputs = with_missing(follow(own), getattr(estimator, "missing", None))
        return [blanked(given, 0.0, math.ulp(0.0)) for given in inputs] if is_sparse else inputs

    is_wrapped = hasattr(estimator, "get_booster")
    booster = estimator.get_booster() if is_wrapped else estimator
    built = read_xgboost(json.loads(booster.save_raw("json")), known, with_blanks, is_wrapped)
    is_said = known.missing_value is not None or getattr(estimator, "missing", None) == 0
    built.unsaid.may_be_sparse = follow is as_they_are and not is_said
    return built


def _read_catboost(estimator: Any, columns: list[Column], follow: Follow, book: Book) -> Built:
    """It keeps only hashes of its levels. Given some texts, it says which hash each has."""
    if not estimator.is_fitted():
        raise InputError("The CatBoost model has not been fitted.")
    known = book.known
    names, places = estimator.feature_names_, estimator.get_cat_feature_indices()
    sources = {at: columns[at] if columns else Untouched(names[at]) for at in places}
    data = known.look([source.column for source in sources.values()]) if sources else {}
    levels = {
        at: _texts_from(
            source, [*data.get(source.column, ()), *known.levels.get(source.column, ())]
        )
        for at, source in sources.items()
    }
    texts = sorted(set[str]().union(*levels.values()))
    rows = [[text if at in levels else 0.0 for at in range(len(names))] for text in texts]
    make_pool = sys.modules[type(estimator).__module__].Pool
    pool = make_pool(rows, cat_features=places, feature_names=names) if rows else None
    with TemporaryDirectory() as folder:
        estimator.save_model(path := f"{folder}/model.json", format="json", pool=pool)
        return read_catboost(json.loads(Path(path).read_bytes()), book, follow, levels)


def _texts_from(source: Column, keys: list[str]) -> set[str]:
    if isinstance(source, Untouched):
        return {*keys} if is_missing(source.fill) else {*keys, level_key(source.fill)}
    values = source.at_cells(features_of([source], {})[0])
    return {level_key(value) for value in values if np.isfinite(value)}


def _xgboost_predictor(estimator: Any, known: Known) -> Callable[[Any], np.ndarray]:
    is_wrapped = hasattr(estimator, "get_booster")
    booster = estimator.get_booster() if is_wrapped else estimator
    best, heeds = (
        booster.attr("best_iteration"),
        known.trees == "best" if known.trees else is_wrapped,
    )
    missing = known.missing_value
    return partial(
        booster.inplace_predict,
        missing=getattr(estimator, "missing", np.nan) if missing is None else missing,
        iteration_range=(0, int(best) + 1 if best and heeds else 0),
    )


def predictor(estimator: Any, known: Known) -> Callable[[Any], np.ndarray]:
    name = class_name(estimator)
    if name == "optbinning.Scorecard":
        return estimator.score
    if name.startswith("statsmodels."):
        return statsmodels_predictor(estimator)
    if name == "xgboost.Booster" or (
        name.startswith("xgboost.") and (known.trees or known.missing_value is not None)
    ):
        return _xgboost_predictor(estimator, known)
    if name == "catboost.CatBoost" and len(estimator.classes_):
        return lambda people: estimator.predict(people, "Probability")[:, 1]
    return library_predictions(estimator)
