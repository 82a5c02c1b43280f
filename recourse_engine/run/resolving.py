"""Resolves the rules of the audit and of its scenarios against the reference data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from recourse_engine import limits
from recourse_engine.audit_file import policies
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.feature import Feature
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.number_rule import linked_step_problems
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import Reference
from recourse_engine.policy.resolve import resolve_rule
from recourse_engine.population import dataset, survey
from recourse_engine.population.sources import Source
from recourse_engine.run.inputs import Checked


def resolve_policies(checked: Checked, judge: Judge) -> tuple[Policy, dict[str, Policy]]:
    audit, reference, problems = checked.audit, _reference(checked, judge), Problems()
    levers = {
        n: f for n, f in checked.as_known(judge.model).items() if n in judge.inputs | judge.linked
    }

    def resolved(rules: policies.RuleSet) -> Policy:
        policy = rules.resolve(levers, reference)
        stepped = [rule for rule in policy.rules if rule.feature in judge.linked | judge.sloped]
        limits.require_at_most(
            len(stepped), limits.LINKED_LEVERS, "levers that formulas or slopes read"
        )
        for rule in (rule for rule in stepped if rule.kind == "number"):
            if rule.feature in judge.linked:
                problems.extend(linked_step_problems(rule, rules.features[rule.feature]))
            elif rule.grid.float32 and not rule.grid.step:
                problems.append(
                    f"features.{rule.feature}: its column holds 32-bit floats, in which a plan "
                    "that moves just far enough can't be saved. Give it a step, such as 0.01."
                )
        return policy

    asked = audit.scenarios if audit.what_if.scenarios else {}
    main = policies.main_rules(audit)
    others = {name: policies.scenario_rules(audit, each) for name, each in asked.items()}
    reference.resolved.update(_read_ahead(checked, levers, [main, *others.values()]))
    policy, scenarios = resolved(main), {name: resolved(rules) for name, rules in others.items()}
    problems.raise_any()
    starts = {name: (x, x) for name, x in judge.links.starts.items() if isinstance(x, float)}
    checked.warnings += survey.idle_rule_warnings(policy, starts | checked.surveys[-1].ranges)
    for name in (name for name, _ in policies.levers(audit) if name not in levers):
        checked.warnings.append(
            f"No term of the model and no formula uses {name!r}, so no plan changes it."
        )
    if not policy.rules:
        checked.warnings.append("No feature may change, so no refused person has recourse.")
    return policy, scenarios


def _read_ahead(
    checked: Checked, levers: Mapping[str, Feature], rule_sets: list[policies.RuleSet]
) -> dict[str, list[Any]]:
    """One task for each lever reads its column once, for all of its rules."""
    asked: dict[str, list[Any]] = {}
    for rules in rule_sets:
        for name, keys in rules.features.items():
            if name in levers and not keys.is_fixed and name not in checked.links.computed:
                asked.setdefault(name, []).append((keys, rules.cost.measure))
    resolve = partial(_rules_of, checked.reference or checked.data, checked.data)
    found = checked.each(resolve, [(levers[name], each) for name, each in asked.items()])
    return dict(zip(asked, found, strict=True))


def _rules_of(
    sources: Sequence[Source], data: Sequence[Source], asked: tuple[Feature, list[Any]]
) -> list[Any]:
    feature, settings = asked
    reference = dataset.reference_of(sources, {feature.name: feature}, data)
    reference = replace(reference, column=cache(reference.column))
    for keys, measure in settings:
        with suppress(InputError):  # it comes again, with all the others, when the driver asks
            resolve_rule(feature, keys, measure, reference)
    return reference.resolved[feature.name]


def _reference(checked: Checked, judge: Judge) -> Reference:
    """A computed column is in no file."""
    known, links = checked.as_known(judge.model), judge.links
    sources = checked.reference or checked.data
    stored = dataset.reference_of(sources, known, checked.data)
    laid_out = dataset.reference_of(sources, judge.model.by_name, checked.data)

    def column(name: str) -> np.ndarray:
        if name in links.one_hot:
            return judge.formulas.present_level(name, laid_out.column)
        if (start := links.starts.get(name)) is None:
            return stored.column(name)
        return known[name].level_codes([start]) if isinstance(start, str) else np.array([start])

    return replace(stored, column=column)
