"""Which columns the linked rules need besides the model's, and whether each holds levels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from recourse_engine import limits
from recourse_engine.audit_file.sections import AuditFile, by_name
from recourse_engine.errors import Problems, near_miss, suggestion
from recourse_engine.model.column import ColumnType
from recourse_engine.model.feature import Feature
from recourse_engine.model.levels import by_loose_key, level_numbers, loose_key
from recourse_engine.model.model import Model
from recourse_engine.notices import Code, Notice
from recourse_engine.policy.lever import DESCRIBES
from recourse_engine.policy.links import Links
from recourse_engine.policy.settings import FeatureSettings

Layout = dict[str, list[str] | None]
"""Columns to add to the model's, or to give more levels. None stands for numbers."""


class Data(Protocol):
    @property
    def columns(self) -> Collection[str]: ...

    def is_text(self, name: str) -> bool: ...

    def levels(self, name: str, known: Sequence[str]) -> list[str]:
        """The commonest, in the spelling of `known`."""

    def reference_levels(self, name: str) -> list[str]:
        """None unless the audit names reference data."""


def all_settings(audit: AuditFile) -> Iterator[tuple[str, FeatureSettings]]:
    yield from audit.features.items()
    for scenario in audit.scenarios.values():
        yield from scenario.features.items()


def links_of(audit: AuditFile, at_hand: Collection[str] | None) -> Links:
    """`at_hand` names the columns of the data and the models, if the data is there yet."""
    settings, knock_outs = list(all_settings(audit)), by_name(audit.decision.require)
    return Links(
        audit.derived,
        audit.constraints,
        tuple(knock_outs.values()),
        audit.decision.formula,
        {name: keys.columns for name, keys in settings if keys.columns is not None},
        {name: keys.start for name, keys in settings if keys.start is not None},
        {},
        tuple(name for name in audit.derived if at_hand is not None and name not in at_hand),
        "decision.threshold" if audit.decision.cutoff is None else "decision.cutoff",
        audit.population.where,
        require_names=tuple(knock_outs),
        of_scenarios=tuple(_formulas_of_scenarios(audit)),
    )


def _formulas_of_scenarios(audit: AuditFile) -> Iterator[tuple[str, str]]:
    def texts(each: AuditFile) -> list[str | None]:
        rules = by_name(each.decision.require), each.constraints
        return [each.decision.formula, *(text for some in rules for text in some.values())]

    for name, scenario in audit.scenarios.items():
        new = (text for text in texts(audit.under(scenario)) if text not in texts(audit))
        yield from ((f"scenarios.{name}", text) for text in new if text)


def links_under(links: Links, audit: AuditFile) -> Links:
    """With the constraints and the decision of these settings."""
    own = links_of(audit, None)
    keys = "constraints", "require", "require_names", "threshold", "threshold_key"
    return replace(links, of_scenarios=(), **{key: getattr(own, key) for key in keys})


def column_types(
    audit: AuditFile, models: Sequence[Model], stored: Mapping[str, ColumnType]
) -> dict[str, ColumnType]:
    """How the data holds each column, with the codes of the models and of the audit file."""
    codes = [(f.name, f.codes) for model in models for f in model.features if f.levels is None]
    codes += [(name, tuple(keys.special or ())) for name, keys in all_settings(audit)]
    types = dict(stored)
    for name, more in (pair for pair in codes if pair[1]):
        types[name] = types.get(name, ColumnType()).with_codes(more)
    return {name: kind for name, kind in types.items() if kind != ColumnType()}


def with_followers_fixed(audit: AuditFile) -> AuditFile:
    """A follower may be listed for its label or its codes, which doesn't make it a lever."""
    followers, features = links_of(audit, None).followers, dict(audit.features)
    for name, keys in audit.features.items():
        if name in followers and keys.given.keys() <= keys.marked(DESCRIBES):
            features[name] = keys.model_copy(update={"change": "none"})
    return audit.model_copy(update={"features": features})


def named_columns(links: Links, problems: Problems) -> list[str]:
    names = links.followers
    for formula in links.formulas():
        with problems.collect():
            names += formula.columns
    return list(dict.fromkeys(names))


def link_problems(
    audit: AuditFile, links: Links, inputs: Collection[str], data: Collection[str]
) -> Iterator[str]:
    roles = [*links.starts, *links.one_hot, *links.followers]
    for name in dict.fromkeys(name for name in roles if roles.count(name) > 1):
        yield f"{name!r} can be only one of: an action, a one-hot group, part of one, derived."
    for name in (*links.starts, *links.one_hot):
        if name in inputs or (name in links.starts and name in data):
            key, holder = (
                "start" if name in links.starts else "columns",
                "model" if name in inputs else "data",
            )
            yield f"features.{name}: {key} makes a new column, but the {holder} has this one."
    for name, group in links.one_hot.items():
        if len(group) < 2 or list(group.values()).count("") > 1:
            yield f"features.{name}: columns needs two levels or more. Only one may have no column."
    for name, keys in all_settings(audit):
        if name in links.followers and not keys.is_fixed:
            yield f"features.{name}: it follows from other columns, so it can be no lever."
        if keys.start not in (None, links.starts.get(name)) or keys.columns not in (
            None,
            links.one_hot.get(name),
        ):
            yield f"features.{name}: start and columns must be the same in every scenario."
    if len(links.require) > limits.KNOCK_OUTS:
        yield f"decision.require may have at most {limits.KNOCK_OUTS} knock-outs."
    for title, scenario in audit.scenarios.items():
        for changes, known in (
            (scenario.constraints, audit.constraints),
            (scenario.decision and scenario.decision.require, links.knock_outs),
        ):
            for name, text in changes.items() if isinstance(changes, dict) else ():
                if name not in known and (text is False or near_miss(name, known)):
                    hint = suggestion(name, known)
                    yield f"scenarios.{title} changes {name!r}, which is no rule. {hint}"
        for name in (name for name in links.derived if name in scenario.features):
            yield f"features.{name}: a derived column is the same in every scenario."
    if audit.offset in roles:
        yield f"The offset {audit.offset!r} can't change, so it can be no action or derived column."


@dataclass
class Columns:
    """Works out the layout."""

    audit: AuditFile
    links: Links
    models: Sequence[Model]
    data: Data | None
    problems: Problems
    notices: list[Notice]
    layout: Layout = field(default_factory=dict)

    def find(self) -> Layout:
        for model in self.models[1:]:
            self._add_inputs(model.inputs)
        compared: dict[str, list[str]] = {}
        for formula in self.links.formulas():
            for name, text in formula.levels():
                compared.setdefault(name, []).append(text)
        for name, start in self.links.starts.items():
            self.layout[name] = (
                [start, *self._named_levels(name)] if isinstance(start, str) else None
            )
        self.layout |= {name: list(group) for name, group in self.links.one_hot.items()}
        results = {
            name: formula.text_results
            for name, formula in zip(self.links.derived, self.links.formulas(), strict=False)
        }
        for name in named_columns(self.links, self.problems):
            if name not in (*self.links.starts, *self.links.one_hot) and self._exists(name):
                self._add(name, compared.get(name, []), results.get(name, []))
        for pair in (pair for formula in self.links.formulas() for pair in formula.pairs()):
            self._add_pair(pair)
        self._check_helpers()
        for name, keys in self.audit.features.items():  # such as a group column's codes
            if (
                keys.is_fixed
                and name not in self._known
                and self.data
                and name in self.data.columns
            ):
                self._add(name, [], [])
        for name in filter(self._known.__contains__, self.links.dummies):
            if (levels := self._known[name]) and not {0, 1} <= {*(level_numbers(levels) or ())}:
                self.problems.append(f"The one-hot column {name!r} must hold 0 and 1.")
        return self.layout

    @property
    def _known(self) -> Mapping[str, Sequence[str] | None]:
        return {feature.name: feature.levels for feature in self.models[0].features} | self.layout

    def _add_pair(self, pair: Sequence[str]) -> None:
        """Two columns of text that a formula compares must each know every value that they hold."""
        if not (data := self.data):
            return
        read = [name for name in pair if name in data.columns and name in self._known]
        if not any(self._known.get(name) for name in pair) and not any(map(data.is_text, read)):
            return
        named = [level for name in pair for level in self._known.get(name) or ()]
        for name in (name for name in read if self._known[name] or data.is_text(name)):
            found = data.levels(name, [*(self._known[name] or ()), *named])
            if len(found) >= limits.LEVELS_THAT_CHANGE:
                self.problems.append(
                    f"A formula compares {name!r} with another column, but it has over "
                    f"{limits.LEVELS_THAT_CHANGE:,} values. Compare them in the data instead."
                )
            self.layout[name] = list(dict.fromkeys([*(self._known[name] or ()), *found]))

    def _check_helpers(self) -> None:
        """One that nothing reads is most likely a column's name, misspelt."""
        read = {name for formula in self.links.formulas() for name in formula.columns}
        read |= {name for model in self.models for name in model.derived}
        for name in (name for name in self.links.helpers if name not in read):
            hint = suggestion(name, self.models[0].inputs)
            self.problems.append(
                f"derived.{name} is in no model, formula or data, so it has no effect. {hint}"
            )

    def _add_inputs(self, inputs: Mapping[str, Feature]) -> None:
        for name, feature in inputs.items():
            known = self._known.get(name, feature.levels)
            if (known is None) != (feature.levels is None):
                self.problems.append(
                    f"One model takes {name!r} as a number, and another as levels."
                )
            else:
                self.layout[name] = None if known is None else [*known, *(feature.levels or ())]

    def _exists(self, name: str) -> bool:
        if self.data is None or name in (*self._known, *self.data.columns, *self.links.helpers):
            return True
        hint = suggestion(
            name, dict.fromkeys([*self._known, *self.data.columns, *self.links.helpers])
        )
        if name in self.links.dummies:
            self.problems.append(f"The one-hot column {name!r} is not in the data. {hint}")
        for formula in self.links.formulas():
            if name in formula.columns:
                self.problems.extend(formula.unknown_column(name, hint).problems)
        return False

    def _named_levels(self, name: str) -> list[str]:
        rules = [keys for listed, keys in all_settings(self.audit) if listed == name]
        return [level for keys in rules for level in keys.named_levels]

    def _add(self, name: str, compared: list[str], results: list[str]) -> None:
        is_read = self.data is not None and name in self.data.columns
        if name in self._known:
            known = self._known[name]
            self.layout[name] = (
                None
                if known is None
                else [*known, *self._unknown_that_matter(name, known, compared)]
            )
            return
        levels = list(dict.fromkeys([*compared, *results, *self._named_levels(name)]))
        rules = [keys for listed, keys in all_settings(self.audit) if listed == name]
        if not levels and not (self.data and is_read and rules and self.data.is_text(name)):
            self.layout[name] = None
            return
        if self.data and is_read:
            found = self.data.levels(name, levels)
            for text in sorted({*compared} - {*found} - {*results, *self._named_levels(name)}):
                notice = Notice(
                    Code.misspelt_value,
                    f"A formula compares {name!r} with {text!r}, which no row has.",
                    "Check the spelling, with its capitals.",
                )
                self.notices.append(notice.grave_if(near_miss(text, {*found} - {*compared})))
            if any(not keys.is_fixed and not keys.named_levels for keys in rules):
                levels += self._levels_to_move_to(name, self.data)
            if level_numbers(levels) is not None:  # a formula may then count with any of them
                levels = list(dict.fromkeys([*levels, *found]))
        self.layout[name] = levels

    def _levels_to_move_to(self, name: str, data: Data) -> list[str]:
        if not (levels := data.reference_levels(name)):
            self.problems.append(
                f"features.{name}: no model knows its levels, so list those that one may move to "
                "in levels."
            )
        return levels

    def _unknown_that_matter(
        self, name: str, known: Sequence[str], compared: list[str]
    ) -> list[str]:
        """A model scores all unknown levels alike, but a formula may tell them apart."""
        if self.data is None or name not in self.data.columns:
            return compared if self.data is None else []
        wanted, is_numeric = by_loose_key(compared), level_numbers(known) is not None
        return [
            level
            for level in self.data.levels(name, known)
            if loose_key(level) in wanted or (is_numeric and level_numbers([level]))
        ]
