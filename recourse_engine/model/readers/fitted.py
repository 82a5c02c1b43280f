"""Reads a fitted object of any library: its steps, its estimator, and what comes after the score.

What can't be read is called as it is.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recourse_engine.errors import InputError, Unfollowable
from recourse_engine.model.building import Built, Unsaid
from recourse_engine.model.combining import averaged
from recourse_engine.model.curve import Curve, fitted_curve
from recourse_engine.model.levels import level_key
from recourse_engine.model.model import Model
from recourse_engine.model.readers import linear
from recourse_engine.model.readers.called import accepted_by, read_called
from recourse_engine.model.readers.checks import Known, multiclass
from recourse_engine.model.readers.column_names import column_names
from recourse_engine.model.readers.estimators import json_of_ebm, predictor, read_estimator
from recourse_engine.model.readers.finishing import with_formulas
from recourse_engine.model.readers.frames import PIPELINES, Fitted, class_name, steps_of, unwrapped
from recourse_engine.model.readers.pipelines.formulas import ERROR, LADDER, Book
from recourse_engine.model.readers.pipelines.walk import Flow, start_of
from recourse_engine.model.readers.stored_json import stored_json

TUNED = ("sklearn.TunedThresholdClassifierCV", "sklearn.FixedThresholdClassifier")


def read_fitted(whole: Any, known: Known, pickled: bytes | None) -> tuple[bytes, Fitted, Unsaid]:
    """`pickled` is the file that it came from, if any."""
    if not hasattr(whole, "predict") and not hasattr(whole, "predict_proba"):
        raise InputError(f"The model is a {type(whole).__name__}, which has no predict.")
    inner, why = unwrapped(whole), known.must_be_called
    predict = predictor(inner, known)
    reader = _Reader(Book(known, partial(accepted_by, predict)), inner)
    try:
        with suppress(Unfollowable):
            if hasattr(inner, "to_jsonable") and not why:
                return json_of_ebm(inner), Fitted(predict, list(inner.feature_names_in_)), Unsaid()
        try:
            built = reader.whole()
        except Unfollowable as error:
            why = why or str(error)
        if why:
            built = read_called(whole, reader.names, reader.book, reader.last, pickled)
            built.model = replace(built.model, reading_note=why + reader.book.column_note)
    except (AttributeError, ValueError, TypeError, LookupError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"The {type(inner).__name__} can't be read ({type(error).__name__}: {error}). It has "
            "not been fitted, or was fitted with another version of its library."
        ) from error
    model = _with_usual_record(built.model, reader) if built.model.head else built.model
    if why:
        return stored_json(model), Fitted(None, reader.names), built.unsaid
    reaching = [name for name in model.index if name not in reader.book.formulas]
    if reader.book.notes:  # that a step ignores a column was only observed, and needs the check
        reaching = list(dict.fromkeys([*reaching, *reader.names]))
    how = built.levels, built.categories, built.nones, built.gives_raw_scores
    fitted = Fitted(predict, reader.columns or reaching, reaching, *how, reader.is_inferred)
    return stored_json(model), fitted, built.unsaid


@dataclass
class _Reader:
    book: Book
    outermost: Any
    columns: list[str] | None = None
    last: tuple[Any, Flow] | None = None
    """A pipeline's estimator and what it is given, where nothing comes after it."""
    has_guessed: bool = False

    @property
    def names(self) -> list[str]:
        self.columns = self.columns or column_names(self.outermost, self.book)
        return self.columns

    @property
    def is_inferred(self) -> bool:
        return self.has_guessed or bool(self.book.notes)

    def whole(self) -> Built:
        built = with_formulas(self.read(self.outermost, None, is_last=True), self.book)
        # No plan makes a value missing, so none moves to the level that stands for that.
        defaults = {
            name: {"levels": others}
            for name, level in self.book.stand_ins.items()
            if (others := [key for key in built.levels.get(name, ()) if key != level])
        }
        if class_name(self.outermost) == "optbinning.Scorecard":
            self.columns = list(self.outermost.binning_process_.variable_names)
        if built.model.slopes and self.columns:
            kinds = self.book.known.dtypes(self.columns).values()
            is_narrow = built.model.has_narrow_slopes or bool({*kinds} & {"float16", "float32"})
            built.model = replace(built.model, has_narrow_slopes=is_narrow)
        return replace(built, model=replace(built.model, feature_defaults=defaults))

    def _start(self, flow: Flow | None) -> Flow:
        return flow or start_of(self.book, self.names)

    def read(
        self, estimator: Any, flow: Flow | None, is_last: bool = False, is_calibrated: bool = False
    ) -> Built:
        estimator = unwrapped(estimator)
        name, classes = class_name(estimator), getattr(estimator, "classes_", None)
        if name in PIPELINES:
            *steps, last = steps_of(estimator)
            return self.read(last, self._start(flow).through_all(steps), is_last, is_calibrated)
        labels = () if classes is None else tuple(np.asarray(classes).tolist())
        if len(labels) > 2:
            raise multiclass(len(labels))
        if is_last and (flow or name.startswith("sklearn.MLP")):
            self.last = estimator, self._start(flow)
        if name in TUNED:
            built = self._tuned(estimator, flow)
        elif name == "sklearn.CalibratedClassifierCV":
            folds = [self._calibrated(fold, flow) for fold in estimator.calibrated_classifiers_]
            built = self._mean(folds, None, f"calibrated {folds[0].model.kind}")
        elif hasattr(estimator, "estimators_features_"):
            pairs = zip(estimator.estimators_, estimator.estimators_features_, strict=True)
            members = [self.read(x, self._start(flow).take(places, True)) for x, places in pairs]
            built = self._mean(members, None, f"bagged {members[0].model.kind}")
        elif name.startswith("sklearn.Voting") and getattr(estimator, "voting", "soft") == "soft":
            members = [self.read(member, flow) for member in estimator.estimators_]
            built = self._mean(members, estimator._weights_not_none, "voting model")
        elif name.startswith("statsmodels."):
            built, self.has_guessed = linear.read_statsmodels(estimator, self._start(flow)), True
        elif name.startswith("sklearn.") and linear.is_linear(estimator):
            self.has_guessed |= "linear_model._logistic" not in type(estimator).__module__
            built = linear.read_linear(estimator, self._start(flow), is_calibrated)
        else:
            built = read_estimator(estimator, flow, self.book)
        if built.model.classes or built.model.link in ("logit", "probability"):
            built.model = replace(built.model, classes=labels or built.model.classes)
        return built

    def _mean(self, members: list[Built], weights: Sequence[float] | None, kind: str) -> Built:
        self.has_guessed, self.columns = True, self.names
        if len(members) == 1:
            return replace(members[0], model=replace(members[0].model, kind=kind))
        return averaged(members, [1.0] * len(members) if weights is None else weights, kind)

    def _tuned(self, wrapper: Any, flow: Flow | None) -> Built:
        estimator = getattr(wrapper, "estimator_", wrapper.estimator)
        built, threshold = self.read(estimator, flow), getattr(wrapper, "best_threshold_", None)
        threshold = wrapper.threshold if threshold is None else threshold
        positive = getattr(wrapper, "pos_label", None)
        if positive is None and hasattr(wrapper, "_curve_scorer"):
            positive = wrapper._curve_scorer._get_pos_label()
        if positive is not None and level_key(positive) != level_key(wrapper.classes_[1]):
            raise Unfollowable("Its threshold is on the first class.")
        if wrapper.response_method == "decision_function" and threshold != "auto":
            threshold = 1 / (1 + np.exp(-threshold))
        threshold = 0.5 if threshold == "auto" else float(threshold)
        return replace(built, model=replace(built.model, threshold=threshold))

    def _calibrated(self, fold: Any, flow: Flow | None) -> Built:
        built, (calibrator,) = self.read(fold.estimator, flow, is_calibrated=True), fold.calibrators
        takes_score = hasattr(fold.estimator, "decision_function")
        if built.model.calibration or built.model.head:
            raise Unfollowable("It calibrates an average, or calibrates twice.")
        if hasattr(calibrator, "X_thresholds_"):
            points = calibrator.X_thresholds_, calibrator.y_thresholds_
            curve = Curve.through(*(np.asarray(each, float) for each in points))
        else:
            ends = np.unique(LADDER[:126]) if takes_score else np.linspace(0, 1, 11)
            curve = fitted_curve(partial(_second_chance, calibrator), ends, ends, ERROR)
        if not curve.rises:
            raise Unfollowable("Its calibration falls as the score rises.")
        model = replace(
            built.model,
            calibration=curve.text,
            calibrates_score=takes_score,
            second_wins_ties=False,
            arithmetic="float32" if built.model.arithmetic == "float32" else "float64",
        )
        return replace(built, model=model)


def _second_chance(calibrator: Any, values: np.ndarray) -> np.ndarray:
    found = np.asarray(calibrator.predict(values.copy()), float)
    return found[:, -1] if found.ndim == 2 else found


def _with_usual_record(model: Model, reader: _Reader) -> Model:
    sample, columns = reader.book.sample(reader.names), []
    for name, feature in model.by_name.items():
        if name not in sample:
            values = reader.book.values.get(name, np.zeros(1))
            columns.append(np.full(len(sample), np.nanmedian(values)))
        elif feature.levels is None:
            columns.append(sample[name].astype(float).to_numpy())
        else:
            columns.append(feature.level_codes([level_key(level) for level in sample[name]]))
    return model.with_usual(np.column_stack(columns))
