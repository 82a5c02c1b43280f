"""Linked rules: how columns follow a plan, what a plan must keep, and what approval needs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from recourse_engine.errors import Problems
from recourse_engine.model.column import ColumnType
from recourse_engine.model.feature import Feature
from recourse_engine.model.levels import level_numbers
from recourse_engine.policy.formulas.program import Op, Program

if TYPE_CHECKING:
    from recourse_engine.policy.formulas.syntax import Formula
    from recourse_engine.policy.formulas.translation import Translation

WHERE = "population.where"
NO_LEVEL = "(none)"
"""The level of a record in which the columns of a one-hot group name none, or several."""


@dataclass(frozen=True)
class Links:
    """As the audit file has them. A scenario may change the constraints and the decision."""

    derived: dict[str, str] = field(default_factory=dict)
    constraints: dict[str, str] = field(default_factory=dict)
    require: tuple[str, ...] = ()
    threshold: str | None = None
    one_hot: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each group, each level's column. A level with none is the one at which all are 0."""
    starts: dict[str, float | str] = field(default_factory=dict)
    """Each action's value before any plan."""
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Of the numeric columns."""
    helpers: tuple[str, ...] = ()
    """The derived columns that the data doesn't have."""
    threshold_key: str = "decision.threshold"
    where: str | None = None
    """Who is audited. No plan has to keep it."""
    formulas_name_codes: bool = True
    """Whether a derived column's formula may give a code, or leave one that it tests for."""
    bounds_threshold: bool = True
    """Whether a plan must keep a threshold that is a formula from 0 to 1."""
    of_models: tuple[str, ...] = ()
    """The derived columns that a model works out itself. A plan may make them missing."""
    unnamed: tuple[str, ...] = ()
    """Those of them that mean nothing to a reader. A run stores them, and shows their sources."""
    curves: Annotated[Mapping[str, str], Field(exclude=True)] = field(default_factory=dict)
    """Those that such columns name. The models' files have them."""

    require_names: tuple[str, ...] = ()
    of_scenarios: tuple[tuple[str, str], ...] = ()
    """Their formulas by key. They bind nobody here, but a run must hold the columns they read."""

    @property
    def knock_outs(self) -> dict[str, str]:
        """By name. One that has none goes by its text."""
        return dict(zip(self.require_names or self.require, self.require, strict=True))

    def type_of(self, name: str) -> ColumnType:
        return self.types.get(name) or ColumnType()

    @property
    def no_threshold(self) -> str:
        """Why a row is invalid."""
        is_cutoff = self.threshold_key == "decision.cutoff"
        return f"{self.threshold_key} gives no number{'' if is_cutoff else ' from 0 to 1'}"

    @property
    def dummies(self) -> list[str]:
        return [name for group in self.one_hot.values() for name in group.values() if name]

    @property
    def followers(self) -> list[str]:
        """The columns that a plan can move without changing them itself."""
        return [*self.dummies, *self.derived]

    @property
    def computed(self) -> list[str]:
        """The columns that are not read from the data."""
        return [*self.starts, *self.one_hot, *self.helpers]

    def formulas(self) -> Iterator["Formula"]:
        texts = {f"derived.{name}": text for name, text in self.derived.items()}
        texts |= {f'constraints."{name}"': text for name, text in self.constraints.items()}
        texts |= {f"decision.require, number {at}": x for at, x in enumerate(self.require, 1)}
        texts |= {} if self.threshold is None else {self.threshold_key: self.threshold}
        texts |= {} if self.where is None else {WHERE: self.where}
        for where, text in (*texts.items(), *self.of_scenarios):
            from recourse_engine.policy.formulas.syntax import Formula  # sqlglot is slow to import

            yield Formula(where, text)


class Check(NamedTuple):
    """A register that must be true after a plan. It is never null."""

    kind: Literal["value", "constraint", "require"]
    name: str
    register: int


class Formulas:
    """The links as one program over the columns of the matrix of people."""

    def __init__(
        self, links: Links, features: tuple[Feature, ...], with_where: bool = False
    ) -> None:
        self.links, self.program = links, Program()
        self.features = {feature.name: feature for feature in features}
        self.index = {name: at for at, name in enumerate(self.features)}
        self.followers: dict[str, int] = {}
        """Each one's value after a plan."""
        self.as_written: dict[str, int] = {}
        """By its key in the audit file, each formula's own value, whatever the plan changes."""
        self.checks: list[Check] = []
        self.threshold: int | None = None
        for name, group in links.one_hot.items():
            self._add_dummies(name, group)
        self._add_formulas(with_where)

    def fill_in(self, people: np.ndarray) -> None:
        """Gives the computed columns their present values."""
        for name, start in self.links.starts.items():
            feature = self.features[name]
            people[:, self.index[name]] = (
                feature.level_codes([start])[0] if isinstance(start, str) else start
            )
        for name in self.links.one_hot:
            people[:, self.index[name]] = self.present_level(
                name, lambda column: people[:, self.index[column]]
            )
        for name in self.links.helpers:
            register = self.as_written[f"derived.{name}"]
            (people[:, self.index[name]],) = self.program.evaluate([register], people, people)

    def present_level(self, name: str, column: Callable[[str], np.ndarray]) -> np.ndarray:
        """Of a one-hot group, given the way to each of its columns."""
        feature, group = self.features[name], self.links.one_hot[name]
        dummies = {level: self.features[name] for level, name in group.items() if name}
        levels = list(dummies)
        flags = np.stack([f.numbers(column(f.name)) for f in dummies.values()], axis=1)
        is_one = np.isin(flags, (0, 1)).all(axis=1) & (flags.sum(axis=1) == 1)
        codes = np.where(
            is_one, feature.level_codes(levels)[flags.argmax(axis=1)], len(feature.levels or ())
        )
        for level in group.keys() - levels:
            codes[(flags == 0).all(axis=1)] = feature.level_codes([level])[0]
        return np.where(np.isnan(flags).any(axis=1), np.nan, codes)

    def register_of(self, name: str, is_old: bool = False) -> int:
        if name in self.links.helpers and name not in self.followers:
            raise LookupError(
                f"{name} has no value yet. A formula may read the derived columns above it"
            )
        if is_old or name not in self.links.followers:
            return self.program.add(Op.OLD if is_old else Op.NEW, value=self.index[name])
        if name not in self.followers:
            raise LookupError(
                f"{name} has no new value yet. Write old.{name}, or read a derived column above"
            )
        return self.followers[name]

    def _is_unchanged(self, names: set[str]) -> int:
        same = [
            self.program.add(Op.SAME, self.register_of(name), self.register_of(name, True))
            for name in sorted(names)
        ]
        return self.program.joined(Op.AND, same or [self.program.constant(1)])

    def _add_dummies(self, name: str, group: dict[str, str]) -> None:
        add, constant, feature = self.program.add, self.program.constant, self.features[name]
        for level, column in group.items():
            if not column:
                continue
            numbers = level_numbers(self.features[column].levels or ("0", "1")) or []
            is_level = add(
                Op.EQUAL, self.register_of(name), constant(feature.level_codes([level])[0])
            )
            flag = add(Op.IF, is_level, constant(numbers.index(1)), constant(numbers.index(0)))
            self.followers[column] = add(
                Op.IF, self._is_unchanged({name}), self.register_of(column, True), flag
            )

    def _add_formulas(self, with_where: bool) -> None:
        links, problems = self.links, Problems()
        adders = [
            *((self._add_derived, name) for name in links.derived),
            *((self._add_constraint, name) for name in links.constraints),
            *((self._add_require, name) for name in links.require_names or links.require),
            *[(self._add_threshold, "")] * (links.threshold is not None),
            *[(self._add_where, "")] * (with_where and links.where is not None),
        ]
        for formula, (add, name) in zip(links.formulas(), adders, strict=False):
            from recourse_engine.policy.formulas.translation import Translation

            with problems.collect():
                try:
                    curves = links.curves if name in links.of_models else None
                    translation = Translation(
                        formula,
                        self.program,
                        self.features,
                        links.type_of,
                        self.register_of,
                        curves,
                    )
                    self.as_written[formula.where] = add(name, translation)
                except RecursionError:
                    raise formula.fault("it is nested too deeply") from None
            if name in links.derived:  # so that one fault is not reported again below
                self.followers.setdefault(name, self.program.constant(math.nan))
        problems.raise_any()

    def _add_derived(self, name: str, translation: "Translation") -> int:
        add, feature, tree = self.program.add, self.features[name], translation.formula.tree
        value = (
            translation.number(tree) if feature.levels is None else translation.level(tree, feature)
        )
        kind, old = self.links.type_of(name), self.program.add(Op.OLD, value=self.index[name])
        names_codes = self.links.formulas_name_codes and bool(kind.codes)
        tested = translation.formula.numbers_tested(name) if names_codes else ()
        keeps_code = self._is_among(old, [code for code in kind.codes if code not in tested], kind)
        stays = self.program.joined(Op.OR, [self._is_unchanged(translation.read), *keeps_code])
        saved = add(Op.STORED, value, self.program.constant(kind.bits)) if kind.is_narrow else value
        new = self.followers[name] = add(Op.IF, stays, old, saved)
        # A sum that lands on a code would be read as that code, which nobody meant.
        not_codes = list(map(self.program.negation, self._is_among(new, kind.codes, kind)))
        if names_codes:
            is_meant = add(Op.COALESCE, translation.is_written_out(tree), self.program.constant(0))
            not_codes = [add(Op.OR, is_meant, self.program.joined(Op.AND, not_codes))]
        is_allowed = self.program.joined(Op.AND, [add(Op.IS_FINITE, new), *not_codes])
        if name in self.links.of_models:
            is_allowed = add(Op.OR, is_allowed, add(Op.SAME, new, self.program.constant(math.nan)))
        self.checks.append(Check("value", name, add(Op.OR, is_allowed, add(Op.SAME, new, old))))
        return value

    def _is_among(self, register: int, codes: Sequence[float], kind: ColumnType) -> list[int]:
        stored = map(self.program.constant, kind.stored(np.array(codes, float)).tolist())
        return [self.program.add(Op.SAME, register, code) for code in stored]

    def _add_constraint(self, name: str, translation: "Translation") -> int:
        holds = translation.condition(translation.formula.tree)
        not_false = self.program.add(Op.COALESCE, holds, self.program.constant(1))
        kept = self.program.add(Op.OR, self._is_unchanged(translation.read), not_false)
        self.checks.append(Check("constraint", name, kept))
        return holds

    def _add_require(self, name: str, translation: "Translation") -> int:
        holds = translation.condition(translation.formula.tree)
        is_true = self.program.add(Op.COALESCE, holds, self.program.constant(0))
        self.checks.append(Check("require", name, is_true))
        return holds

    def _add_threshold(self, _: str, translation: "Translation") -> int:
        self.threshold = value = translation.number(translation.formula.tree)
        if self.links.bounds_threshold and self.links.threshold_key == "decision.threshold":
            # No probability passes one above 1.
            holds = self.program.add(Op.AT_MOST, self.program.constant(0), value)
            is_true = self.program.add(Op.COALESCE, holds, self.program.constant(0))
            self.checks.append(Check("value", self.links.threshold_key, is_true))
        return value

    def _add_where(self, _: str, translation: "Translation") -> int:
        return translation.condition(translation.formula.tree)

    def keep_out_of(self, name: str, cuts: np.ndarray, is_barred: np.ndarray) -> None:
        """Lets no plan end in these cells of a column. No plan makes a value missing anyway."""
        add, ends = self.program.add, [-math.inf, *cuts.tolist(), math.inf]
        for cell in np.flatnonzero(is_barred[1:]).tolist():
            value, (low, above) = (
                self.register_of(name),
                map(self.program.constant, ends[cell:][:2]),
            )
            outside = add(Op.OR, add(Op.LESS, value, low), add(Op.AT_MOST, above, value))
            kept = add(Op.COALESCE, outside, self.program.constant(1))
            self.checks.append(Check("value", name, kept))

    def keep_finite(self, name: str, may_be_missing: bool) -> None:
        add, value = self.program.add, self.register_of(name)
        is_missing = add(Op.SAME, value, self.program.constant(math.nan))
        allowed = [add(Op.IS_FINITE, value), *[is_missing] * may_be_missing]
        self.checks.append(Check("value", name, self.program.joined(Op.OR, allowed)))

    def results(self, inputs: set[str]) -> list[int]:
        """The registers on which a decision depends, under models with these inputs."""
        followers = [register for name, register in self.followers.items() if name in inputs]
        threshold = [] if self.threshold is None else [self.threshold]
        return [*followers, *(check.register for check in self.checks), *threshold]

    def linked_columns(self, inputs: set[str]) -> frozenset[int]:
        """Those whose new value some formula needs."""
        return frozenset().union(*(self.program.reads[at] for at in self.results(inputs)))
