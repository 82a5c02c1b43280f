"""The lender's whole decision, on matrices of people: models, threshold, knock-outs and links."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_engine.model.decision import Decision
from recourse_engine.model.model import Model
from recourse_engine.policy.links import WHERE, Check, Formulas, Links


class Terms(NamedTuple):
    """What a scenario puts in the place of a judge's own."""

    decision: Decision
    links: Links


@dataclass(frozen=True, eq=False)
class Judge:
    model: Model
    decision: Decision
    links: Links = field(default_factory=Links)
    others: tuple[Model, ...] = ()
    """Each must approve a plan too. All have the columns of `model`, in its order."""

    @cached_property
    def formulas(self) -> Formulas:
        formulas = Formulas(self.links, self.model.features)
        stepped = {*self.links.followers, *self.linked, *self.sloped}
        for model in self.models:
            for name in sorted(stepped & model.inputs.keys()):
                at = model.index[name]
                formulas.keep_out_of(name, model.features[at].cuts, model.unscored_cells(at))
                # A row that the lender's own model can't score is invalid, and never solved.
                may_vanish = model is not self.model or name in self.links.of_models
                if may_vanish and (model.slopes or model.unscored_cells(at)[0]):
                    formulas.keep_finite(name, not model.unscored_cells(at)[0])
        for name in sorted(self.sloped):
            formulas.register_of(name)
        return formulas

    @cached_property
    def decisions(self) -> list[Decision]:
        """One for each model."""
        return [self.decision.by(model) for model in self.models]

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model, *self.others)

    @cached_property
    def inputs(self) -> set[str]:
        return {name for model in self.models for name in model.inputs}

    @cached_property
    def linked(self) -> set[str]:
        """The columns whose new value some formula needs."""
        written = Formulas(self.links, self.model.features).linked_columns(self.inputs)
        return {self.model.features[at].name for at in written}

    @cached_property
    def sloped(self) -> set[str]:
        """The columns in which every change moves a score."""
        return set[str]().union(*(model.stepped for model in self.models))

    @property
    def has_head(self) -> bool:
        return any(model.head for model in self.models)

    @property
    def decision_columns(self) -> list[str]:
        """Those that the knock-outs and the threshold name."""
        formulas = (each for each in self.links.formulas() if each.where.startswith("decision."))
        return [name for formula in formulas for name in formula.columns]

    def moved_by(self, levers: list[str]) -> list[str]:
        """The followers that these levers can move."""
        columns, reads = {self.model.index[name] for name in levers}, self.formulas.program.reads
        return [name for name, at in self.formulas.followers.items() if reads[at] & columns]

    def fixed_under(self, levers: list[str]) -> list[str]:
        """The model's inputs that no plan moves."""
        movable = self.movable(levers)
        return [name for name in self.model.shown_inputs if name not in movable]

    def movable(self, levers: list[str]) -> set[str]:
        return {*levers, *self.moved_by(levers)}

    def includes(self, people: np.ndarray) -> np.ndarray:
        """By `population.where`: 1, 0, or NaN where the formula is null."""
        if self.links.where is None:
            return np.ones(len(people))
        formulas = self._with_where
        return formulas.program.evaluate([formulas.as_written[WHERE]], people, people)[0]

    @cached_property
    def _with_where(self) -> Formulas:
        """Apart from `formulas`, which the search runs at every node."""
        return Formulas(self.links, self.model.features, with_where=True)

    def approves(self, people: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """As they stand. `scores` saves working them out again."""
        scores = self.model.score(people) if scores is None else scores
        approved = self.scores_pass(people, scores)
        for _, failed in self.failures(people, people, ("require",)):
            approved &= ~failed
        return approved

    def grounds(self, people: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Of refusal, as bits: the first for the score, and then one for each knock-out."""
        knock_outs = (failed for _, failed in self.failures(people, people, ("require",)))
        each = enumerate([~self.scores_pass(people, scores), *knock_outs])
        return np.bitwise_or.reduce([failed.astype(np.int64) << at for at, failed in each])

    def margins(self, people: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """How far each prediction is past its threshold, or inside its target."""
        predictions, (low, high) = self.decision.prediction(scores), self.decision.target or (0, 0)
        if self.decision.target is None or self.formulas.threshold is not None:
            return predictions - self.thresholds(people, people)
        return np.minimum(predictions - low, high - predictions)

    def scores_pass(self, people: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self._passes(self.decisions[0], scores, people, people, 0.0)

    def after(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """`new` has the changes of plans. The result also has what follows from them."""
        followers = self.formulas.followers
        after = new.copy(order="F") if followers else new
        values = self.formulas.program.evaluate(list(followers.values()), old, new)
        for name, column in zip(followers, values, strict=True):
            after[:, self.model.index[name]] = column
        return after

    def deriving(self, names: Collection[str]) -> "Judge":
        """In which only these derived columns follow. The others keep what they are given."""
        if (links := self.links).derived.keys() == set(names):
            return self
        derived = {name: text for name, text in links.derived.items() if name in names}
        helpers = tuple(name for name in links.helpers if name in derived)
        return replace(self, links=replace(links, derived=derived, helpers=helpers))

    def wins(self, old: np.ndarray, new: np.ndarray, margin: float) -> np.ndarray:
        """Whether each plan is approved by every model, whatever the constraints say."""
        after, wins = self.after(old, new), np.ones(len(new), bool)
        for model, decision in zip(self.models, self.decisions, strict=True):
            wins &= self._passes(decision, model.score(after), old, new, margin)
        for _, is_unscored in self.unscored(after):
            wins &= ~is_unscored
        for _, failed in self.failures(old, new, ("require", "value")):
            wins &= ~failed
        return wins

    def accepts(self, old: np.ndarray, new: np.ndarray, margin: float) -> np.ndarray:
        """The acceptance test, but for an overshoot and each lever's own rule."""
        accepted = self.wins(old, new, margin)
        for _, failed in self.failures(old, new, ("constraint",)):
            accepted &= ~failed
        return accepted

    def failures(
        self, old: np.ndarray, new: np.ndarray, kinds: tuple[str, ...]
    ) -> Iterator[tuple[Check, np.ndarray]]:
        checks = [check for check in self.formulas.checks if check.kind in kinds]
        values = self.formulas.program.evaluate([check.register for check in checks], old, new)
        return ((check, holds != 1) for check, holds in zip(checks, values, strict=True))

    def thresholds(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        if self.formulas.threshold is None:
            target = self.decision.target
            return np.full(len(old), target[0] if target else self.decision.threshold)
        return self.formulas.program.evaluate([self.formulas.threshold], old, new)[0]

    def unscored(self, people: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        return (found for model in self.models for found in model.unscored(people))

    def lacks_threshold(self, people: np.ndarray) -> np.ndarray:
        thresholds = self.thresholds(people, people)
        if self.decision.target is not None:
            return np.isnan(thresholds)
        return ~((thresholds >= 0) & (thresholds <= 1))

    def edges(self, people: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """1 where a score must rise and -1 where it must fall, and the score that it must reach."""
        window = self.decision.window()
        rises = (scores < window.low) | (window.high == math.inf)
        side = np.where(rises, 1.0, -1.0)
        if self.formulas.threshold is None:
            return side, np.where(rises, window.low, window.high)
        return side, self.decision.score_at(self.thresholds(people, people))

    def _passes(
        self,
        decision: Decision,
        scores: np.ndarray,
        old: np.ndarray,
        new: np.ndarray,
        margin: float,
    ) -> np.ndarray:
        if self.formulas.threshold is None:
            return decision.window(margin).holds(scores)
        return decision.passes(scores, self.thresholds(old, new) + margin)
