"""Scores that are no sum of tables, slopes and trees: averages of models, and called objects."""

import base64
import hashlib
import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from recourse_engine.errors import InputError
from recourse_engine.model.decision import Decision
from recourse_engine.model.feature import Feature
from recourse_engine.model.model import Model
from recourse_engine.model.readers.frames import Fitted, frame_of, library_predictions, steps_of

ROWS_A_CALL = 50_000


@dataclass(frozen=True, eq=False)
class Average:
    """Of the members' predictions."""

    members: tuple[Model, ...]
    weights: tuple[float, ...]

    @property
    def stepped(self) -> set[str]:
        return set[str]().union(*(member.stepped for member in self.members))

    @cached_property
    def links(self) -> list[Decision]:
        return [Decision(member.link).by(member) for member in self.members]

    def scores(self, model: Model, people: np.ndarray) -> np.ndarray:
        cells = self.members[0].cells(people)
        return self.mean([member.score(people, cells) for member in self.members])

    def mean(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """It never falls as a member's score rises."""
        each = (link.prediction(x) for link, x in zip(self.links, scores, strict=True))
        return np.asarray(sum(weight * x for weight, x in zip(self.weights, each, strict=True)))

    def over(self, features: Sequence[Feature]) -> "Average":
        return replace(self, members=tuple(member.over(features) for member in self.members))


@dataclass(frozen=True, eq=False)
class Called:
    """The fitted object's own prediction. It is NaN where the object raises an error."""

    pickled: str
    """In base 64."""
    stepped: Sequence[str]
    columns: Sequence[str]
    levels: Mapping[str, Mapping[str, Any]]
    categories: Sequence[str]
    nones: Sequence[str]
    dtypes: Mapping[str, str]
    label: Any = None
    """The second class, where only `predict` is heeded."""
    is_network: bool = False
    """Whether it is scikit-learn's MLP, alone or after a pipeline's steps."""
    is_trusted: bool = field(default=False, metadata={"stored": False})

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.pickled.encode()).hexdigest()

    @property
    def estimator(self) -> Any:
        if not self.is_trusted:
            raise InputError(
                "This run's model is a pickle, and loading a pickle runs its code. If you trust "
                "whoever made the run, run: recourse-audit verify RUN --trust-pickle"
            )
        return _opened(self.pickled)

    @property
    def fitted(self) -> Fitted:
        levels = {name: dict(each) for name, each in self.levels.items()}
        how = levels, set(self.categories), set(self.nones)
        return Fitted(library_predictions(self.estimator, self.label), [*self.columns], [], *how)

    def frame(self, model: Model, people: np.ndarray) -> Any:
        return frame_of(self.fitted, model, people, self.dtypes)

    @property
    def network(self) -> Any:
        return steps_of(self.estimator)[-1]

    def network_inputs(self, model: Model, people: np.ndarray) -> np.ndarray | None:
        """None if a step refuses a record."""
        given = self.frame(model, people)
        with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
            for step in steps_of(self.estimator)[:-1]:
                given = step.transform(given)
            return np.asarray(given.toarray() if hasattr(given, "toarray") else given, float)
        return None

    def scores(self, model: Model, people: np.ndarray) -> np.ndarray:
        scores, is_scored = np.full(len(people), np.nan), np.ones(len(people), bool)
        for _, who in model.unscored(people):
            is_scored &= ~who
        rows = np.flatnonzero(is_scored)
        batches = [rows[at : at + ROWS_A_CALL] for at in range(0, len(rows), ROWS_A_CALL)]
        while batches:
            frame = self.frame(model, people[rows := batches.pop()])
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores[rows] = np.ravel(self.fitted.predict(frame))
            except (ValueError, ArithmeticError):  # one record spoils its whole batch
                batches += np.array_split(rows, 2) if len(rows) > 1 else []
        return scores

    def over(self, features: Sequence[Feature]) -> "Called":
        return self


@lru_cache(maxsize=4)
def _opened(pickled: str) -> Any:
    """cloudpickle would overwrite the methods of a notebook's own class, if it still knew it."""
    from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID as tracked

    classes = dict(tracked)
    tracked.clear()
    try:
        return unpickled(base64.b64decode(pickled), "The run's pickle")
    finally:
        tracked.update(classes)


def unpickled(content: bytes, name: str) -> Any:
    import joblib

    try:
        return joblib.load(io.BytesIO(content))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        cause = f"it needs {package!r}, which is neither installed nor on PYTHONPATH"
        if package == "interpret":
            cause = "pickles from interpret 0.3 and earlier no longer load. Fit the model again"
        raise InputError(f"{name} can't be loaded: {cause}.") from error
    except Exception as error:  # a pickle can raise anything
        raise InputError(f"{name} can't be loaded ({type(error).__name__}: {error}).") from error
