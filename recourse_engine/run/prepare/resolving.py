"""Resolves the rules of the audit, its scenarios and its barriers against the reference data."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from recourse_engine import limits
from recourse_engine.audit_file import columns, policies
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.column import ColumnType
from recourse_engine.model.feature import Feature
from recourse_engine.notices import Code, Notice
from recourse_engine.policy.barriers import Barrier, Kind
from recourse_engine.policy.judge import Judge, Terms
from recourse_engine.policy.links import Formulas
from recourse_engine.policy.number_rule import NumberRule, linked_step_problems
from recourse_engine.policy.policy import Policy, Rule
from recourse_engine.policy.reference import Counted, Reference
from recourse_engine.policy.resolve import resolve_rule
from recourse_engine.policy.settings import FeatureSettings, rule_problems
from recourse_engine.population.screening import Screened
from recourse_engine.population.survey import Survey
from recourse_engine.run.prepare.doubts import idle_rules
from recourse_engine.run.prepare.inputs import Checked

DIGITS, DIGITS_OF_A_HEAD = 6, 4
"""Of a lever that needs a step, where neither its keys nor its data give one."""


MOST_FIXED_BARRIERS = 30
LIMITING_KEYS = {"range", "max_increase", "max_decrease", "levels", "moves"}
PRICING_KEYS = {"weight", "difficulty", "scale", "level_costs", "step_cost", "transform"}


class Resolved(NamedTuple):
    policy: Policy
    scenarios: dict[str, Policy]
    terms: dict[str, Terms]
    barriers: list[Barrier]


def resolve_rules(checked: Checked, judge: Judge, survey: Survey, people: np.ndarray) -> Resolved:
    """`survey` is that of the reference data."""
    audit = checked.audit
    own = _Resolver(checked, judge, survey, _reference(checked, judge, survey.data))
    asked, main = audit.scenarios if audit.what_if.scenarios else {}, policies.main_rules(audit)
    others = {name: policies.scenario_rules(audit, each) for name, each in asked.items()}
    freed = dict(own.freed_keys(main, people)) if audit.what_if.barriers else {}
    rule_sets = [main, *others.values(), main._replace(features=freed)]
    own.reference.resolved.update(_read_ahead(checked, survey.data, own.levers, rule_sets))
    terms = {name: _terms(checked, name) for name, each in asked.items() if each.changes_terms}
    policy, scenarios = own.policy(main), {}
    for name, rules in others.items():
        under = replace(judge, **terms[name]._asdict()) if name in terms else judge
        scenarios[name] = replace(own, judge=under).policy(rules)
    own.problems.raise_any()
    if (earlier := checked.request.priced_like) and not checked.reference:
        before = earlier.settings
        policy = _priced_as_before(policy, main, earlier.policy, policies.main_rules(before))
        for name in scenarios.keys() & earlier.scenarios.keys():
            rules = policies.scenario_rules(before, before.scenarios[name])
            scenarios[name] = _priced_as_before(
                scenarios[name], others[name], earlier.scenarios[name], rules
            )
    used = {name for each in (policy, *scenarios.values()) for name in each.features}
    checked.notices += _notices(checked, policy, survey, used)
    barriers = own.barriers(policy, main._replace(features=freed)) if audit.what_if.barriers else ()
    return Resolved(policy, scenarios, terms, list(barriers))


def _priced_as_before(
    policy: Policy, rules: policies.RuleSet, earlier: Policy, earlier_rules: policies.RuleSet
) -> Policy:
    """But for the levers whose cost the audit file now sets otherwise."""
    alike = (
        name
        for name in earlier.features
        if name in rules.features and rules.cost == earlier_rules.cost
        if all(
            getattr(rules.features[name], x) == getattr(earlier_rules.features[name], x)
            for x in PRICING_KEYS
        )
    )
    return policy.priced_like(earlier, set(alike))


def _terms(checked: Checked, scenario: str) -> Terms:
    audit = checked.audit.under(checked.audit.scenarios[scenario])
    try:
        links = columns.links_under(checked.links, audit)
        Formulas(links, checked.models[0].with_columns(checked.layout).features)
        return Terms(policies.make_decision(checked.models[0], audit.decision), links)
    except InputError as error:
        raise InputError(*(f"scenarios.{scenario}: {x}" for x in error.problems)) from None


def _notices(checked: Checked, policy: Policy, survey: Survey, used: set[str]) -> Iterator[Notice]:
    starts = {name: (x, x) for name, x in checked.links.starts.items() if isinstance(x, float)}
    yield from idle_rules(policy, starts | survey.ranges, len(survey.rows))
    audit = checked.audit
    audit = audit if audit.what_if.scenarios else audit.model_copy(update={"scenarios": {}})
    for name in dict.fromkeys(name for name, _ in policies.levers(audit) if name not in used):
        sentence = f"No term of the model and no formula uses {name!r}, so no plan changes it."
        yield Notice(Code.idle_lever, sentence)
    if not policy.rules:
        sentence = "No feature may change, so no refused person has recourse."
        yield Notice(Code.no_lever, sentence, "List the levers under features.")


@dataclass
class _Resolver:
    checked: Checked
    judge: Judge
    survey: Survey
    reference: Reference
    problems: Problems = field(default_factory=Problems)

    @cached_property
    def levers(self) -> dict[str, Feature]:
        """The columns on which a decision can depend."""
        known, read = self.checked.as_known(self.judge.model), self.judge.inputs | self.judge.linked
        return {name: feature for name, feature in known.items() if name in read}

    def policy(self, rules: policies.RuleSet) -> Policy:
        policy = rules.resolve(self.levers, self.reference)
        stepped = (self.judge.linked | self.judge.sloped).intersection(policy.features)
        limits.require_at_most(
            len(stepped), limits.LINKED_LEVERS, "levers that formulas or slopes read"
        )
        checked = (self._checked(x, rules.features[x.feature], self.problems) for x in policy.rules)
        return replace(policy, rules=tuple(checked))

    def _checked(self, rule: Rule, keys: FeatureSettings, problems: Problems) -> Rule:
        if rule.kind == "level":
            return rule
        judge, ends = self.judge, self.survey.ranges.get(rule.feature, (0, 1))
        is_by_model = judge.has_head or judge.links.of_models
        if is_by_model and rule.feature in judge.linked | judge.sloped and keys.step is None:
            rule = _with_a_step(rule, ends, DIGITS_OF_A_HEAD if judge.has_head else DIGITS)
        if rule.feature in judge.linked or (judge.has_head and rule.feature in judge.sloped):
            problems.extend(linked_step_problems(rule, keys))
        elif rule.feature in judge.sloped and rule.grid.column.is_narrow:
            with problems.collect():
                return _on_narrow_slope(rule, keys.step, ends)
        return rule

    def freed_keys(
        self, main: policies.RuleSet, people: np.ndarray
    ) -> Iterator[tuple[str, FeatureSettings]]:
        """Each lever's keys without its limits, and those of the weightiest fixed features."""
        judge, fixed = self.judge, []
        apart = {*judge.links.followers, *judge.links.starts, self.checked.audit.offset}
        for name in self.levers:
            keys = main.features.get(name, FeatureSettings(change="none"))
            if not keys.is_fixed and keys.given.keys() & LIMITING_KEYS:
                yield name, keys.without(LIMITING_KEYS)
            elif keys.is_fixed and name not in apart:
                fixed.append((name, keys.descriptive()))
        if fixed[MOST_FIXED_BARRIERS:]:
            sway = judge.model.attribution(people[:200]).std(axis=0)
            fixed.sort(key=lambda x: (x[0] not in judge.linked, -sway[judge.model.index[x[0]]]))
        yield from fixed[:MOST_FIXED_BARRIERS]

    def barriers(self, policy: Policy, freed: policies.RuleSet) -> Iterator[Barrier]:
        yield from (Barrier(Kind.knock_out, name) for name in self.judge.links.knock_outs)
        yield from (Barrier(Kind.constraint, name) for name in self.judge.links.constraints)
        yield from [Barrier(Kind.cap, "max_changes")] * policy.is_capped
        for name, keys in freed.features.items():
            if (rule := self._freed(name, keys, freed)) and rule not in policy.rules:
                yield Barrier(Kind.range if name in policy.features else Kind.fixed, name, rule)

    def _freed(self, name: str, keys: FeatureSettings, rules: policies.RuleSet) -> Rule | None:
        """None for a feature that could be no lever, such as one with thousands of levels."""
        feature, problems = self.levers[name], Problems()
        with problems.collect():
            Problems(rule_problems({name: feature}, {name: keys}, rules.cost)).raise_any()
            rule = resolve_rule(feature, keys, rules.cost.measure, self.reference)
            if rule.kind == "number" and name in self.judge.linked:
                rule = _with_a_step(rule, self.survey.ranges.get(name, (0, 1)), DIGITS)
            rule = self._checked(rule, keys, problems)
        return None if problems else rule


def _on_narrow_slope(rule: NumberRule, step: float | None, ends: tuple[float, float]) -> NumberRule:
    """A plan that moves just far enough could not be saved, so it moves in the column's digits."""
    name, grid = rule.feature, rule.grid
    if grid.column.bits == 16:
        raise InputError(
            f"features.{name}: its column holds 16-bit floats, which are too coarse for a plan "
            "along a slope. Save it with 32 or 64 bits."
        )
    if step == 0:
        raise InputError(
            f"features.{name}: its column holds 32-bit floats, in which a plan that moves just "
            "far enough can't be saved. Give it a step, or leave the key out."
        )
    return _with_a_step(rule, ends, DIGITS)


def _with_a_step(rule: NumberRule, ends: tuple[float, float], digits: int) -> NumberRule:
    size = math.ceil(math.log10(max(map(abs, ends)) or 1))
    return replace(
        rule, grid=replace(rule.grid, step=rule.grid.step or float(f"1e{size - digits}"))
    )


def _read_ahead(
    checked: Checked,
    data: Screened,
    levers: Mapping[str, Feature],
    rule_sets: list[policies.RuleSet],
) -> dict[str, list[Any]]:
    """One task for each lever reads its column once, for all of its rules."""
    asked: dict[str, list[Any]] = {}
    for rules in rule_sets:
        for name, keys in rules.features.items():
            if name in levers and not keys.is_fixed and name not in checked.links.computed:
                asked.setdefault(name, []).append((keys, rules.cost.measure))
    wanted = [(levers[name], checked.links.type_of(name), each) for name, each in asked.items()]
    return dict(zip(asked, checked.each(partial(_rules_of, data), wanted), strict=True))


def _rules_of(data: Screened, asked: tuple[Feature, ColumnType, list[Any]]) -> list[Any]:
    feature, kind, settings = asked
    reference = Reference(cache(lambda _: data.counted(feature)), lambda _: kind)
    for keys, measure in settings:
        with suppress(InputError):  # it comes again, with all the others, when the driver asks
            resolve_rule(feature, keys, measure, reference)
    return reference.resolved[feature.name]


def _reference(checked: Checked, judge: Judge, data: Screened) -> Reference:
    """A computed column is in no file."""
    known, links = checked.as_known(judge.model), judge.links

    def column(name: str) -> Counted:
        if name in links.one_hot:
            dummies = filter(None, links.one_hot[name].values())
            read = {dummy: data.counted(judge.model.feature(dummy)) for dummy in dummies}
            levels = judge.formulas.present_level(name, lambda dummy: read[dummy].values)
            return read.popitem()[1]._replace(values=levels)
        if (start := links.starts.get(name)) is None:
            return data.counted(known[name])
        is_level = isinstance(start, str)
        return Counted(known[name].level_codes([str(start)]) if is_level else np.array([start]))

    return Reference(column, links.type_of)
