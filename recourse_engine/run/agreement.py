"""Before any solving, holds our scores against the library's own, and against the lender's."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from recourse_engine.errors import InputError, Problems, listed
from recourse_engine.model.additive import Model
from recourse_engine.model.decision import Decision
from recourse_engine.model.feature import Feature
from recourse_engine.model.readers.fitted import Fitted
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.reference import precision_of
from recourse_engine.population.survey import Survey
from recourse_engine.report.words import percent

if TYPE_CHECKING:
    import pandas as pd

PEOPLE, CUTS_A_FEATURE = 2_000, 100


def require_librarys_scores(model: Model, fitted: Fitted, survey: Survey) -> None:
    """On a sample of people, as they are and with one value on or just under a cut."""
    people = survey.people(model)
    people = _scorable(model, people[:: len(people) // PEOPLE + 1])
    if not len(people):
        return
    people = _scorable(model, np.concatenate([people, *_beside_cuts(model, people)]))
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = np.ravel(np.asarray(fitted.predict(_as_frame(model, fitted, people)), float))
    except Exception as error:  # a library can raise anything, and its message may quote a value
        raise InputError(
            f"The fitted {model.kind} raises {type(error).__name__} on a sample of the data, so "
            "its scores can't be checked. See that its own predict takes these columns."
        ) from error
    ours = Decision(model.link).prediction(model.score(people))
    doubt = 1e-6 if model.arithmetic == "float32" else 1e-9
    size = 1.0 if model.classes else float(np.abs(ours).mean())
    if differs := int(np.sum(~np.isclose(ours, theirs, doubt, doubt * size))):
        raise InputError(
            f"The fitted {model.kind} gives other predictions than our reading of it, for "
            f"{differs:,} of {len(people):,} sampled records. It uses an option that can't be "
            "followed exactly, so nothing was solved."
        )


def _scorable(model: Model, people: np.ndarray) -> np.ndarray:
    """Some libraries refuse what doesn't fit in 32 bits."""
    is_left_out = (np.abs(people) > 1e38).any(axis=1)
    for _, is_unscored in model.unscored(people):
        is_left_out |= is_unscored
    return people[~is_left_out]


def _beside_cuts(model: Model, people: np.ndarray) -> list[np.ndarray]:
    found = []
    for name, feature in model.inputs.items():
        cuts = (
            feature.cuts[:: len(feature.cuts) // CUTS_A_FEATURE + 1]
            if feature.levels is None
            else feature.cuts[:0]
        )
        moved = people[np.arange(2 * len(cuts)) % len(people)]
        moved[:, model.index[name]] = np.concatenate([cuts, np.nextafter(cuts, -np.inf)])
        found.append(moved)
    return found


def _as_frame(model: Model, fitted: Fitted, people: np.ndarray) -> "pd.DataFrame":
    import pandas as pd  # slow to import

    columns: dict[str, Any] = {}
    for name in fitted.columns:
        levels = fitted.levels.get(name, {})
        if name not in model.inputs:  # any value will do
            columns[name] = [next(iter(levels.values()), 0.0)] * len(people)
        elif (feature := model.feature(name)).levels is None:
            columns[name] = people[:, model.index[name]]
        else:
            columns[name] = _as_fitted(feature, levels, people[:, model.index[name]])
    return pd.DataFrame(columns).astype(dict.fromkeys(fitted.categories, "category"))


def _as_fitted(feature: Feature, levels: dict[str, Any], codes: np.ndarray) -> list[Any]:
    is_text = not levels or any(isinstance(level, str) for level in levels.values())
    unknown = "a level that is unknown" if is_text else max(levels.values()) + 1000
    values = [levels.get(key, unknown) if levels else key for key in feature.levels or ()]
    return [[*values, unknown, np.nan][at] for at in np.nan_to_num(codes, nan=-1).astype(int)]


def require_lenders_scores(judge: Judge, survey: Survey, name: str) -> None:
    """The column may hold either class's probability, the prediction, or the raw score."""
    reader = Survey(survey.sources, Problems())
    reader.read([Feature(name, np.zeros(0))], {}, {})
    reader.problems.raise_any()
    people, theirs = survey.people(judge.model), reader.sample[name]
    judge.formulas.fill_in(people)
    rows = np.arange(len(people)) * survey.stride
    is_kept = np.isfinite(theirs) & ~np.isin(rows, np.concatenate([[], *survey.invalid]))
    for _, is_unscored in judge.model.unscored(people):
        is_kept &= ~is_unscored
    if not is_kept.any():
        raise InputError(f"scores names {name!r}, which has no number for any row that was tried.")
    theirs, score = theirs[is_kept], judge.model.score(people[is_kept])
    prediction = judge.decision.prediction(score)
    readings = [prediction, score, *[1 - prediction] * bool(judge.model.classes)]
    rounding = max(precision_of(np.sort(theirs), single, False) for single in (False, True)) / 2
    if judge.model.classes and rounding >= 0.5:  # decisions or labels would match any probability
        rounding = 0.0
    misses = [~np.isclose(theirs, ours, 1e-6, rounding * 1.001 + 1e-6) for ours in readings]
    if (is_off := min(misses, key=np.sum)).any():
        examples = listed(rows[is_kept][is_off].tolist()[:3])
        raise InputError(
            f"The lender's scores in {name!r} are not this model's in {percent(is_off.mean())} of "
            f"the {len(theirs):,} rows tried, such as rows {examples} "
            f"(counted from 0). {_likely_cause(theirs, prediction, score, judge.model)}"
        )


def _likely_cause(
    theirs: np.ndarray, prediction: np.ndarray, score: np.ndarray, model: Model
) -> str:
    for ours in (score, prediction):
        if (
            np.ptp(ours) > 0
            and np.ptp(theirs) > 0
            and abs(np.corrcoef(ours, theirs)[0, 1]) > 0.9999
        ):
            slope, shift = np.polyfit(ours, theirs, 1)
            kind = "score" if ours is score else "prediction"
            return (
                f"They are about {slope:.3g} times its {kind}, plus {round(shift, 3) + 0:.3g}: "
                "check their unit, and the model's intercept."
            )
    advice = " If it was scored with an offset, name that column as offset." * (
        model.offset is None
    )
    return f"Check the model's version, and the unit of each column.{advice}"
