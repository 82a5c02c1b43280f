"""An additive model: an intercept plus one table look-up for each term.

People are a float matrix with one column for each feature. A numeric feature holds its value,
and a categorical one the index of its level, or the number of levels for a level that the model
doesn't know. NaN is a missing value.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recourse_engine.model.levels import Label, level_numbers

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
        return 1e9 * self.usual_size if len(self.cuts) else 1e18

    def cells(self, values: np.ndarray) -> np.ndarray:
        # A value equal to a cut lies in the upper cell, as in the EBM.
        found = np.searchsorted(self.cuts, values, side="right") + 1
        return np.where(np.isnan(values), MISSING_CELL, found)

    def cells_of(self, finer: "Feature") -> np.ndarray:
        """For each cell of the same feature with more cuts or levels, the cell that holds it."""
        if finer.levels is None:
            return self.cells(np.concatenate([[np.nan, -np.inf], finer.cuts]))
        return np.append(self.cells(self.level_codes([None, *finer.levels])), self.cell_count - 1)

    def with_levels(self, more: Iterable[str]) -> "Feature":
        levels = tuple(dict.fromkeys([*(self.levels or ()), *more]))
        return replace(self, cuts=np.arange(len(levels)) + 0.5, levels=levels)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Levels such as "0" and "1" as the numbers that they are. Any other is infinite."""
        if self.levels is None:
            return values
        worth = level_numbers(self.levels) or [np.inf] * len(self.levels)
        return np.array([*worth, np.inf, np.nan])[np.nan_to_num(values, nan=-1).astype(int)]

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

    def moved(self, places: Mapping[int, int], cells: Mapping[int, np.ndarray]) -> "Term":
        """Given each feature's new place, and the old cell of each of its new cells."""
        bins = tuple(b[cells[at]] for at, b in zip(self.features, self.bins, strict=True))
        return Term(tuple(places[at] for at in self.features), self.table, bins)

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

    def over(self, features: Sequence[Feature]) -> "Model":
        """The same scores, from a matrix with these columns. They may have more cuts and levels."""
        index = {feature.name: at for at, feature in enumerate(features)}
        places = {at: index[f.name] for at, f in enumerate(self.features) if f.name in self.inputs}
        cells = {at: self.features[at].cells_of(features[place]) for at, place in places.items()}
        terms = tuple(term.moved(places, cells) for term in self.terms)
        offset = None if self.offset is None else places[self.offset]
        return replace(self, features=tuple(features), terms=terms, offset=offset)

    def with_columns(self, columns: Mapping[str, Sequence[str] | None]) -> "Model":
        """Its own columns stay in their places. The others follow, each with its levels if any."""
        features = dict(self.by_name)
        for name, levels in columns.items():
            feature = features.get(name, Feature(name, np.zeros(0)))
            features[name] = feature if levels is None else feature.with_levels(levels)
        return self.over(list(features.values())) if columns else self

    def beside(self, main: "Model") -> "Model":
        """Over the columns of a model that has all of this one's inputs and levels."""
        return self.over(
            [
                self.inputs[feature.name]
                if feature.name in self.inputs and feature.levels is None
                else feature
                for feature in main.features
            ]
        )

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
    def by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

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

    def main_bins(self, column: int, term_count: int) -> np.ndarray:
        """Each cell's bin in the feature's main term, among the first terms. Or else the cell."""
        mains = [term.bins[0] for term in self.terms[:term_count] if term.features == (column,)]
        return mains[-1] if mains else np.arange(self.features[column].cell_count)

    def stored(self, added: Collection[str]) -> dict[str, Feature]:
        """The columns that a run keeps: the inputs, and those that its rules add."""
        return {name: f for name, f in self.by_name.items() if name in self.inputs or name in added}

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

    def term_sum(self, people: np.ndarray, name: str) -> np.ndarray:
        """The part of the score that a feature has a hand in."""
        cells, terms = self.cells(people), (t for t in self.terms if self.index[name] in t.features)
        return sum((term.scores(cells) for term in terms), np.zeros(len(people)))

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
