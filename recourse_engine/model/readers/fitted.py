"""Reads a fitted object of any library, without importing that library."""

import json
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.building import Built, through_inputs
from recourse_engine.model.floats import as_float32, least_rounding_to
from recourse_engine.model.inputs import Follow, Input, NumberInput, as_they_are, blanked, coded
from recourse_engine.model.readers import sklearn_models
from recourse_engine.model.readers.catboost_json import read_catboost
from recourse_engine.model.readers.checks import Known, multiclass, named
from recourse_engine.model.readers.interpret_json import read_interpret_json
from recourse_engine.model.readers.lightgbm_text import read_lightgbm
from recourse_engine.model.readers.optbinning_card import read_optbinning
from recourse_engine.model.readers.pipeline import Untouched, Walk, class_name, joined
from recourse_engine.model.readers.stored_json import stored_json
from recourse_engine.model.readers.xgboost_json import read_xgboost


class Fitted(NamedTuple):
    """How to put people to the object itself."""

    predict: Callable[[Any], np.ndarray]
    """From a DataFrame to the second class's probability, the prediction, or the points."""
    columns: list[str]
    levels: dict[str, dict[str, Any]]
    categories: set[str]


def json_of_ebm(ebm: Any) -> bytes:
    if not hasattr(ebm, "to_jsonable"):
        raise InputError(f"The model is a {type(ebm).__name__}, not an EBM.")
    if not hasattr(ebm, "term_scores_"):
        raise InputError("The EBM has not been fitted.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "JSON formats are in beta")
        return json.dumps(ebm.to_jsonable(detail="minimal")).encode()


def read_fitted(whole: Any, known: Known) -> tuple[bytes, Fitted]:
    whole = getattr(whole, "best_estimator_", whole)
    if hasattr(whole, "to_jsonable"):
        content = json_of_ebm(whole)
        return content, Fitted(_predictor(whole), list(whole.feature_names_in_), {}, set())
    try:
        built, columns = _read_pipeline(whole, known)
    except (AttributeError, ValueError, TypeError, LookupError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"The {type(whole).__name__} can't be read ({type(error).__name__}: {error}). It has "
            "not been fitted, or was fitted with another version of its library."
        ) from error
    return stored_json(built.model), Fitted(
        _predictor(whole), columns, built.levels, built.categories
    )


def _read_pipeline(whole: Any, known: Known) -> tuple[Built, list[str]]:
    estimator, steps, walk = whole, [], Walk()
    while class_name(estimator) in ("sklearn.Pipeline", "imblearn.Pipeline"):
        steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
        estimator = getattr(last := estimator.steps[-1][1], "best_estimator_", last)
    names = _column_names(steps[0]) if steps else []
    columns: Sequence[Any] = list(map(Untouched, names))
    for step in steps:
        columns = walk.through(step, columns)

    def follow(inputs: Sequence[Input]) -> list[Input]:
        return [joined(column, own) for column, own in zip(columns, inputs, strict=True)]

    built = _read_estimator(estimator, follow if steps else as_they_are, known, walk.is_sparse)
    # No plan makes a value missing, so none moves to the level that stands for that.
    defaults = {
        name: {"levels": others}
        for name, level in walk.stand_ins.items()
        if (others := [key for key in built.levels.get(name, ()) if key != level])
    }
    built.model = replace(built.model, feature_defaults=defaults)
    if class_name(estimator) == "optbinning.Scorecard" and not steps:
        names = _column_names(estimator.binning_process_)
    return built, names or list(built.model.index)


def _column_names(step: Any) -> list[str]:
    names = getattr(step, "variable_names", getattr(step, "feature_names_in_", None))
    return named(names, step.n_features_in_ if names is None else 0)


def _read_estimator(estimator: Any, follow: Follow, known: Known, is_sparse: bool) -> Built:
    library, name = class_name(estimator).split(".")
    classes = getattr(estimator, "classes_", None)
    labels = () if classes is None else tuple(np.asarray(classes).tolist())
    if len(labels) > 2:
        raise multiclass(len(labels))
    if hasattr(estimator, "to_jsonable"):
        built = _read_ebm(estimator, follow)
    elif library == "xgboost":
        built = _read_xgboost(estimator, follow, is_sparse)
    elif library == "lightgbm":
        booster = estimator if name == "Booster" else estimator.booster_
        built = read_lightgbm(booster.model_to_string(), known.columns, follow)
    elif library == "catboost":
        built = _read_catboost(estimator, follow, known)
    elif (library, name) == ("optbinning", "Scorecard") and follow is as_they_are:
        built = read_optbinning(estimator)
    elif library == "sklearn" and name in sklearn_models.READERS:
        built = sklearn_models.READERS[name](estimator, follow)
    else:
        raise InputError(
            f"The model is a {name}, which can't be followed exactly. EBMs, boosted trees, "
            "forests, scorecards and linear models can."
        )
    if built.model.classes or built.model.link in ("logit", "probability"):
        built.model = replace(built.model, classes=labels or built.model.classes)
    return built


def _read_ebm(ebm: Any, follow: Follow) -> Built:
    model = read_interpret_json(json.loads(json_of_ebm(ebm)))
    inputs = [
        NumberInput(f.name)
        if f.levels is None
        else replace(coded(f.name, f.levels, len(f.levels)), is_ordered=f.ordered)
        for f in model.features
    ]
    return through_inputs(model, follow(inputs))


def _read_xgboost(estimator: Any, follow: Follow, is_sparse: bool) -> Built:
    def with_blanks(own: Sequence[Input]) -> list[Input]:
        """XGBoost takes what a sparse matrix leaves out for missing, not for 0."""
        inputs, missing = list(follow(own)), getattr(estimator, "missing", None)
        spans = [(0.0, math.ulp(0.0))] * is_sparse
        if missing is not None and not math.isnan(missing):
            code = as_float32(np.array([missing]))
            spans.append((least_rounding_to(code)[0], least_rounding_to(code, True)[0]))
        for low, above in spans:
            inputs = [blanked(given, low, above) for given in inputs]
        return inputs

    is_wrapped = hasattr(estimator, "get_booster")
    booster = estimator.get_booster() if is_wrapped else estimator
    return read_xgboost(json.loads(booster.save_raw("json")), with_blanks, is_wrapped)


def _read_catboost(estimator: Any, follow: Follow, known: Known) -> Built:
    if not estimator.is_fitted():
        raise InputError("The CatBoost model has not been fitted.")
    with TemporaryDirectory() as folder:
        estimator.save_model(path := f"{folder}/model.json", format="json")
        return read_catboost(json.loads(Path(path).read_bytes()), known.levels, follow)


def _predictor(estimator: Any) -> Callable[[Any], np.ndarray]:
    name = class_name(estimator)
    if name == "optbinning.Scorecard":
        return estimator.score
    if name == "xgboost.Booster":
        return estimator.inplace_predict
    if hasattr(estimator, "predict_proba"):
        return lambda people: estimator.predict_proba(people)[:, 1]
    if name == "catboost.CatBoost" and len(estimator.classes_):
        return lambda people: estimator.predict(people, "Probability")[:, 1]
    return estimator.predict
