"""An additive model: an intercept plus one table look-up for each term.

People are a float matrix with one column for each feature. A numeric feature holds its value,
and a categorical one the index of its level, or the number of levels for a level that the model
doesn't know. NaN is a missing value.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recourse_engine.model.levels import Label

MISSING_CELL = 0


@dataclass(frozen=True, eq=False)
class Feature:
    """One model input, cut into cells inside which no term's score changes."""

    name: str
    cuts: np.ndarray
    """The cuts of all its terms. Level indexes are cut half-way, so each level is a cell."""
    levels: tuple[str, ...] | None = None
    ordered: bool = False

    @property
    def cell_count(self) -> int:
        return len(self.cuts) + 2

    @property
    def usual_size(self) -> float:
        return float(np.abs(self.cuts[np.isfinite(self.cuts)]).max(initial=1.0))

    @property
    def absurd_size(self) -> float:
        """A larger value is a placeholder, such as -3.4e38, whose cost would swamp any mean."""
        return 1e9 * self.usual_size

    def cells(self, values: np.ndarray) -> np.ndarray:
        # A value equal to a cut lies in the upper cell, as in the EBM.
        found = np.searchsorted(self.cuts, values, side="right") + 1
        return np.where(np.isnan(values), MISSING_CELL, found)

    def level_codes(self, keys: Sequence[str | None]) -> np.ndarray:
        """The values that stand for these levels in the matrix of people."""
        index = self._level_index
        return np.array([np.nan if k is None else index.get(k, len(index)) for k in keys], float)

    @cached_property
    def _level_index(self) -> dict[str, int]:
        return {level: at for at, level in enumerate(self.levels or ())}


@dataclass(frozen=True, eq=False)
class Term:
    features: tuple[int, ...]
    table: np.ndarray
    bins: tuple[np.ndarray, ...]
    """For each of its features, the table index of each cell."""

    def scores(self, cells: np.ndarray) -> np.ndarray:
        places = self._offsets[0].take(cells[:, self.features[0]])
        for feature, offsets in zip(self.features[1:], self._offsets[1:], strict=True):
            places += offsets.take(cells[:, feature])
        return self.table.take(places)

    @cached_property
    def _offsets(self) -> list[np.ndarray]:
        """For each axis, each cell's part of an index into the flat table, which is quickest."""
        shape = self.table.shape
        return [
            bins.astype(np.intp) * math.prod(shape[at + 1 :]) for at, bins in enumerate(self.bins)
        ]

    def differs_from_previous(self, axis: int) -> np.ndarray:
        """For each cell but the first along an axis, whether some score changes on entering it."""
        slices = np.moveaxis(self.table, axis, 0).reshape(self.table.shape[axis], -1)
        before, after = self.bins[axis][:-1], self.bins[axis][1:]
        differs = before != after
        differs[differs] = (slices[before[differs]] != slices[after[differs]]).any(axis=1)
        return differs


@dataclass(frozen=True, eq=False)
class Model:
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    intercept: float
    link: Literal["logit", "identity", "log"]
    classes: tuple[Label, ...] = ()
    """A positive score predicts the second. Empty for a regressor."""
    class_names: tuple[str, ...] = ()
    feature_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Rules that came with the model's file, under the audit file's keys."""
    offset: int | None = None
    """The feature that is added to the score as it is, as `init_score` was at fitting."""

    def with_offset(self, name: str | None) -> "Model":
        if name is None:
            return self
        features = self.features + (() if name in self.index else (Feature(name, np.zeros(0)),))
        return replace(self, features=features, offset=self.index.get(name, len(self.features)))

    @cached_property
    def score_span(self) -> float:
        """The most that the terms can add to a score, or take from it."""
        return sum(float(np.abs(term.table).max()) for term in self.terms)

    @property
    def largest_offset(self) -> float:
        """A row with a larger one is invalid, which keeps the rounding of a score bounded."""
        return 0.0 if self.offset is None else 1e4 * max(self.score_span, abs(self.intercept), 1.0)

    @cached_property
    def index(self) -> dict[str, int]:
        return {feature.name: at for at, feature in enumerate(self.features)}

    @cached_property
    def inputs(self) -> dict[str, Feature]:
        """The features that the score depends on."""
        used = {at for term in self.terms for at in term.features}
        used |= set() if self.offset is None else {self.offset}
        return {self.features[at].name: self.features[at] for at in sorted(used)}

    @cached_property
    def zones(self) -> tuple[np.ndarray, ...]:
        """For each feature, each cell's zone: a run of cells that no joint term tells apart."""
        borders = [np.zeros(feature.cell_count, bool) for feature in self.features]
        for term in self.terms:
            for axis, at in enumerate(term.features if len(term.features) > 1 else ()):
                borders[at][1:] |= term.differs_from_previous(axis)
        return tuple(np.cumsum(border) for border in borders)

    def feature(self, name: str) -> Feature:
        return self.features[self.index[name]]

    def cells(self, people: np.ndarray) -> np.ndarray:
        cells = np.empty(people.shape, np.intp, order="F")
        for at, feature in enumerate(self.features):
            cells[:, at] = feature.cells(people[:, at])
        return cells

    def term_scores(self, people: np.ndarray) -> Iterator[np.ndarray]:
        cells = self.cells(people)
        return (term.scores(cells) for term in self.terms)

    def intercepts(self, people: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return np.full(len(people), self.intercept)
        return people[:, self.offset] + self.intercept

    def score(self, people: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """Adds in the EBM's order of terms, so that the result is the EBM's to the last bit.

        `cells` saves looking them up again.
        """
        cells = self.cells(people) if cells is None else cells
        total = self.intercepts(people)
        for term in self.terms:
            total += term.scores(cells)
        return total
