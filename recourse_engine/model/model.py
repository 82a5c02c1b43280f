"""A model of any kind: an intercept, plus tables, slopes and trees."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from recourse_engine.model.feature import Feature
from recourse_engine.model.forest import Forest
from recourse_engine.model.levels import Label
from recourse_engine.model.slope import Slope
from recourse_engine.model.table import Term

Link = Literal["logit", "probability", "identity", "log", "points"]
"""From a score to a prediction. A forest's score is a probability, and a scorecard's is points."""
Arithmetic = Literal["ebm", "float32", "float64"]
"""How the model's library rounds. `Decision` says what that means on the edge of approval."""


class Part(NamedTuple):
    """Of people's scores."""

    features: tuple[int, ...]
    scores: np.ndarray


class Head(Protocol):
    """A score that is no sum of tables, slopes and trees. `heads.py` has the kinds."""

    @property
    def stepped(self) -> Collection[str]:
        """The columns in which any change may move it."""

    def scores(self, model: "Model", people: np.ndarray) -> np.ndarray: ...

    def over(self, features: Sequence[Feature]) -> "Head": ...


@dataclass(frozen=True, eq=False)
class Model:
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    intercept: float
    link: Link
    classes: tuple[Label, ...] = ()
    """A high score predicts the second. Empty for a regressor."""
    class_names: tuple[str, ...] = ()
    feature_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Rules that came with the model's file, under the audit file's keys."""
    derived: Mapping[str, str] = field(default_factory=dict)
    """The inputs that the model's file works out from the data, each with its formula."""
    offset: int | None = None
    """The feature that is added to the score as it is, as `init_score` was at fitting."""
    slopes: tuple[Slope, ...] = ()
    forests: tuple[Forest, ...] = ()
    gaps: tuple[Term, ...] = ()
    """Tables of one feature, which are true in the cells that the model can't score."""
    reason_codes: tuple[Term, ...] = ()
    """Tables of text: the code that a card gives to each of its bins, or none."""
    kind: str = "EBM"
    """For a reader."""
    arithmetic: Arithmetic = "ebm"
    second_wins_ties: bool = False
    offset_replaces_intercept: bool = False
    is_centred: bool = True
    """Whether each part of the score is 0 on average over the training data."""
    has_narrow_slopes: bool = False
    """Whether a slope reads a column of 32-bit floats, whose rounding then reaches the score."""
    head: Head | None = None
    """Each column that it reads has a table of zeros."""
    usual: Mapping[str, float] = field(default_factory=dict)
    """With a head, the record from which a score is taken apart."""
    curves: Mapping[str, str] = field(default_factory=dict)
    """Those that `derived` names, as text by their keys."""
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each derived input that means nothing to a reader, the columns that it stands for."""
    calibration: str | None = None
    """As text, a rising curve from the probability, or the score, to the one that is reported."""
    calibrates_score: bool = False
    threshold: float | None = None
    """Its own: it predicts the second class from this probability up."""
    error: float = 0.0
    """How far its curves can put a score from the library's."""
    reading_note: str = ""
    """For a reader: how it was read, where that is not plain."""

    def with_offset(self, name: str | None) -> "Model":
        if name is None:
            return self
        features = self.features + (() if name in self.index else (Feature(name, np.zeros(0)),))
        return replace(
            self,
            features=features,
            offset=self.index.get(name, len(self.features)),
            intercept=0.0 if self.offset_replaces_intercept else self.intercept,
        )

    def with_usual(self, people: np.ndarray) -> "Model":
        """Each input's median among these, or its commonest level that the model knows."""
        usual = {}
        for name, feature in self.inputs.items():
            values = people[:, self.index[name]]
            if feature.levels is None:
                values = np.sort(values[np.isfinite(values)])
                usual[name] = float(values[(len(values) - 1) // 2]) if len(values) else 0.0
            else:
                known = values[values < len(feature.levels)].astype(int)
                usual[name] = float(np.bincount(known, minlength=1).argmax())
        return replace(self, usual=usual)

    def over(self, features: Sequence[Feature]) -> "Model":
        """The same scores, from a matrix with these columns. They may have more cuts and levels."""
        index = {feature.name: at for at, feature in enumerate(features)}
        places = {at: index[f.name] for at, f in enumerate(self.features) if f.name in self.inputs}
        cells = {at: self.features[at].cells_of(features[place]) for at, place in places.items()}
        return replace(
            self,
            features=tuple(features),
            terms=tuple(term.moved(places, cells) for term in self.terms),
            slopes=tuple(slope._replace(feature=places[slope.feature]) for slope in self.slopes),
            forests=tuple(forest.moved(places, cells) for forest in self.forests),
            gaps=tuple(gap.moved(places, cells) for gap in self.gaps),
            reason_codes=tuple(codes.moved(places, cells) for codes in self.reason_codes),
            offset=None if self.offset is None else places[self.offset],
            head=self.head and self.head.over(features),
        )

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
        """The most that tables and trees can add to a score. For slopes it is a usual amount."""
        span = sum(float(np.abs(term.table).max()) for term in self.terms)
        span += sum(float(forest.largest_leaves.sum()) for forest in self.forests)
        if self.slopes or self.head:
            span += 1 + abs(self.intercept) + sum(abs(s.weight * s.centre) for s in self.slopes)
        return span

    @cached_property
    def stepped(self) -> set[str]:
        """The columns in which every change can move the score."""
        sloped = {self.features[slope.feature].name for slope in self.slopes}
        return sloped.union(self.head.stepped if self.head else ())

    @property
    def size(self) -> tuple[int, str]:
        if self.forests:
            return sum(len(forest.roots) for forest in self.forests), "tree"
        return len(self.terms) + len(self.slopes), "term"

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
        used |= {at for forest in self.forests for at in forest.features}
        used |= {slope.feature for slope in self.slopes}
        used |= set() if self.offset is None else {self.offset}
        return {self.features[at].name: self.features[at] for at in sorted(used)}

    @cached_property
    def zones(self) -> tuple[np.ndarray, ...]:
        """For each feature, each cell's zone: a run of cells that no joint term tells apart.

        For a feature of the trees, each cell is a zone.
        """
        borders = [np.zeros(feature.cell_count, bool) for feature in self.features]
        for term in self.terms:
            for axis, at in enumerate(term.features if len(term.features) > 1 else ()):
                borders[at][1:] |= term.differs_from_previous(axis)
        for at in (at for forest in self.forests for at in forest.features):
            borders[at][1:] = True
        return tuple(np.cumsum(border) for border in borders)

    def main_bins(self, column: int, term_count: int) -> np.ndarray:
        """Each cell's bin in the feature's main term, among the first terms. Or else the cell."""
        mains = [term.bins[0] for term in self.terms[:term_count] if term.features == (column,)]
        return mains[-1] if mains else np.arange(self.features[column].cell_count)

    def as_fitted(self, name: str) -> Feature:
        """Without cuts that only say what a step refuses, and so nothing of the training data."""
        at, feature = self.index[name], self.inputs[name]
        is_scored = any(at in term.features and term.table.any() for term in self.terms)
        members = getattr(self.head, "members", ())
        is_scored |= any(at in x.features for model in (self, *members) for x in model.forests)
        is_plain = feature.levels is not None or not (self.derived or self.head)
        return feature if is_scored or is_plain else replace(feature, cuts=np.zeros(0))

    @property
    def given(self) -> dict[str, Feature]:
        """The inputs that it doesn't work out itself."""
        return {name: x for name, x in self.inputs.items() if name not in self.derived}

    @property
    def shown_inputs(self) -> list[str]:
        return [name for name in self.inputs if name not in self.sources]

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

    @property
    def may_refuse(self) -> bool:
        """Whether there are values that it can't score."""
        return bool(self.gaps or self.slopes or self.head)

    def unscored_cells(self, column: int) -> np.ndarray:
        """For each cell of a feature, whether the model has no score for it."""
        found = [gap.table[gap.bins[0]] for gap in self.gaps if gap.features == (column,)]
        return np.any([np.zeros(self.features[column].cell_count, bool), *found], axis=0)

    def unscored(self, people: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Some features, each with the people whose value of it the model can't score."""
        for at in (gap.features[0] for gap in self.gaps):
            feature = self.features[at]
            yield feature.name, self.unscored_cells(at)[feature.cells(people[:, at])]
        for slope in self.slopes:
            yield self.features[slope.feature].name, np.isinf(people[:, slope.feature])

    def parts(self, people: np.ndarray) -> Iterator[Part]:
        """With `bases`, they add up to the score."""
        for features, scores in self._own_parts(people):
            names = [self.features[at].name for at in features]
            names = [source for name in names for source in self.sources.get(name, [name])]
            yield Part(tuple(map(self.index.__getitem__, dict.fromkeys(names))), scores)

    def _own_parts(self, people: np.ndarray) -> Iterator[Part]:
        if self.head:
            yield from self._along_paths(self.head, people)
        cells = self.cells(people)
        yield from (Part(term.features, term.scores(cells)) for term in self.terms)
        yield from (Part((slope.feature,), slope.scores(people)) for slope in self.slopes)
        for forest in self.forests:
            by_feature = forest.attribution(cells)
            yield from (Part((at,), by_feature[:, at]) for at in forest.features)

    def _along_paths(self, head: Head, people: np.ndarray) -> Iterator[Part]:
        """From the usual record to each person's, one column at a time, in both orders."""
        places = [self.index[name] for name in self.usual]
        for order in (places, places[::-1]):
            records = self._as_usual(people)
            before = head.scores(self, records[:1])
            for at in order:
                records[:, at] = people[:, at]
                after = head.scores(self, records)
                after = np.where(np.isnan(after), before, after)  # a mix that it refuses
                yield Part((at,), (after - before) / 2)
                before = after

    def _as_usual(self, people: np.ndarray) -> np.ndarray:
        records = people.copy(order="F")
        records[:, [self.index[name] for name in self.usual]] = list(self.usual.values())
        return records

    def attribution(self, people: np.ndarray) -> np.ndarray:
        """The parts by (person, feature). A joint part is shared evenly among its features."""
        shares = np.zeros(people.shape, order="F")
        for features, scores in self.parts(people):
            shares[:, features] += scores[:, None] / len(features)
        return shares

    def bases(self, people: np.ndarray) -> np.ndarray:
        """The rest of each score, which belongs to no feature."""
        means = (forest.nodes["value"][forest.roots].sum() for forest in self.forests)
        usual = self.head.scores(self, self._as_usual(people[:1])) if self.head else 0.0
        return self.intercepts(people) + sum(means) + usual

    def baseline(self, people: np.ndarray) -> dict[str, float]:
        """Each feature's attribution for an average person: in training, or else among these."""
        if self.is_centred or not len(people):
            return {}
        means = self.attribution(people).mean(axis=0)
        return {name: float(means[self.index[name]]) for name in self.inputs}

    def reading(self, name: str) -> "Model":
        """Without the tables that don't read this feature, which is quicker to score."""
        kept = (term for term in self.terms if self.head or self.index[name] in term.features)
        return replace(self, terms=tuple(kept))

    def intercepts(self, people: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return np.full(len(people), self.intercept, float)
        return people[:, self.offset] + self.intercept

    def score(self, people: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """Adds in the library's order and precision, which decide a person on the edge.

        `cells` saves looking them up again.
        """
        cells = self.cells(people) if cells is None else cells
        total = self.intercepts(people)
        for term in self.terms:
            total += term.scores(cells)
        for slope in self.slopes:
            total += slope.scores(people)
        if self.head:
            total += self.head.scores(self, people)
        if self.arithmetic == "float32":
            total = total.astype(np.float32)
        for forest in self.forests:
            forest.add_to(total, cells)
        return total.astype(float, copy=False)
