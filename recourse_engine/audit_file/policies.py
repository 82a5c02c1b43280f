"""From the audit file and the model to the decision, and the policies of audit and scenarios."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from recourse_engine.audit_file.columns import with_followers_fixed
from recourse_engine.audit_file.sections import AuditFile, DecisionSettings, ScenarioSettings
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.decision import Decision, is_second_class
from recourse_engine.model.feature import Feature
from recourse_engine.model.model import Model
from recourse_engine.model.readers.checks import Known
from recourse_engine.model.readers.interpret_json import interprets_exp
from recourse_engine.policy.lever import needless_under
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import Reference
from recourse_engine.policy.resolve import resolve_policy
from recourse_engine.policy.section import validated
from recourse_engine.policy.settings import (
    CostSettings,
    FeatureSettings,
    PlanSettings,
    rule_problems,
)


class RuleSet(NamedTuple):
    features: Mapping[str, FeatureSettings]
    cost: CostSettings
    plans: PlanSettings
    margin: float

    def resolve(self, levers: Mapping[str, Feature], reference: Reference) -> Policy:
        return resolve_policy(levers, self.features, self.cost, self.plans, reference, self.margin)


def make_decision(model: Model, settings: DecisionSettings) -> Decision:
    decision = (_by_class if model.classes else _by_target)(model, settings).by(model)
    # Only a threshold that was copied from a prediction has people exactly on it.
    is_copied = round(decision.threshold, 6) != decision.threshold
    if model.arithmetic == "ebm" and (is_copied or model.link == "log"):
        return decision.in_arithmetic_of(interprets_exp)
    return decision


def _by_class(model: Model, settings: DecisionSettings) -> Decision:
    problems = Problems(
        f"decision.{key} doesn't fit a classifier. Use decision.favourable."
        for key in ("target", "cutoff")
        if getattr(settings, key) is not None
    )
    if settings.favourable is None:
        raise InputError(*problems, f"decision.favourable is missing: one of {model.classes}.")
    with problems.collect():
        is_second = is_second_class(model, settings.favourable)
    problems.raise_any()
    threshold = settings.threshold if isinstance(settings.threshold, float) else 0.5
    if settings.threshold is None and model.threshold is not None:
        # Ours must be passed, and the model's own only reached.
        tie = Decision(model.link).by(replace(model, arithmetic="float64")).tie
        threshold = model.threshold - 2 * tie if is_second else 1 - model.threshold
    return Decision(model.link, is_second, threshold)


def _by_target(model: Model, settings: DecisionSettings) -> Decision:
    kind, key = ("scorecard", "cutoff") if model.link == "points" else ("regressor", "target")
    problems = Problems(
        f"decision.{other} doesn't fit a {kind}. Use decision.{key}."
        for other in ("favourable", "threshold", "cutoff")
        if other != key and getattr(settings, other) is not None
    )
    target = settings.target
    if settings.cutoff is not None and key == "cutoff":
        if target is not None:
            problems.append("decision.cutoff and decision.target both say who is approved.")
        target = [settings.cutoff if isinstance(settings.cutoff, float) else 0.0, math.inf]
    if target is None:
        needs = "the least points that are approved" if key == "cutoff" else "[low, high]"
        raise InputError(*problems, f"decision.{key} is missing: a {kind} needs {needs}.")
    if model.link == "log" and target[1] <= 0:
        problems.append("decision.target is not above 0, and this model predicts nothing else.")
    problems.raise_any()
    return Decision(model.link, target=(target[0], target[1]))


def with_model_defaults(audit: AuditFile, model: Model) -> AuditFile:
    """Fills in what the model's file says. A feature that isn't listed takes only its wording."""
    features = dict(with_followers_fixed(audit).features)
    for name, keys in model.feature_defaults.items():
        defaults = validated(FeatureSettings, keys, f"The model's configuration of {name!r}")
        written = features.get(name, FeatureSettings(change="none"))
        if written.change == "any" and not written.step_cost:
            defaults = defaults.without({"order"})  # it only served the export's direction
        features[name] = written.over(defaults)
    return audit.model_copy(update={"features": features})


def with_model_formulas(audit: AuditFile, model: Model) -> AuditFile:
    """They come last, since they may read the audit's own derived columns."""
    if taken := [x for x, text in model.derived.items() if audit.derived.get(x, text) != text]:
        raise InputError(f"The model works out {taken[0]!r} itself, and so does another formula.")
    return audit.model_copy(update={"derived": {**audit.derived, **model.derived}})


def known_of(audit: AuditFile) -> Known:
    """What the audit file tells the reader of a model."""
    features = audit.features.items()
    return Known(
        special={name: keys.special for name, keys in features if keys.special},
        levels={name: keys.named_levels for name, keys in features},
        bins={name: keys.bins for name, keys in features if keys.bins},
        grids={
            name: (keys.step or 0.0, *(keys.range or (-math.inf, math.inf)))  # type: ignore[misc]
            for name, keys in features
            if keys.step is not None or keys.range
        },
        has_threshold=audit.decision.threshold is not None,
        missing_value=audit.missing_value,
        trees=audit.trees,
        shared_ends=audit.shared_ends,
        has_favourable=audit.decision.favourable is not None,
    )


def main_rules(audit: AuditFile) -> RuleSet:
    return RuleSet(audit.features, audit.cost, audit.plans, audit.decision.margin)


def scenario_rules(audit: AuditFile, scenario: ScenarioSettings) -> RuleSet:
    """A scenario's rule for a feature replaces the audit's, but for what describes the column."""
    changed = scenario.cost.model_dump(exclude_unset=True) if scenario.cost else {}
    if changed.get("measure") == "changes" and audit.cost.categorical_weight == "auto":
        changed.setdefault("categorical_weight", 1.0)
    cost = audit.cost.model_copy(update=changed)
    features = {
        n: rule.without(rule.marked(needless_under(cost.measure)))
        for n, rule in audit.features.items()
    }
    for name, rule in scenario.features.items():
        features[name] = rule.over(features.get(name, FeatureSettings()).descriptive())
    overshoot = audit.plans.overshoot if scenario.overshoot is None else scenario.overshoot
    plans = PlanSettings(
        max_changes=scenario.max_changes or audit.plans.max_changes, overshoot=overshoot
    )
    margin = audit.decision.margin if scenario.margin is None else scenario.margin
    return RuleSet(features, cost, plans, margin)


def levers(audit: AuditFile) -> Iterator[tuple[str, FeatureSettings]]:
    """What may change in the audit or in any scenario. A name may come more than once."""
    for rules in (main_rules(audit), *(scenario_rules(audit, s) for s in audit.scenarios.values())):
        yield from ((name, keys) for name, keys in rules.features.items() if not keys.is_fixed)


def all_rule_problems(
    audit: AuditFile, known: Mapping[str, Feature], decision: Decision | None
) -> Iterator[str]:
    if audit.offset is not None and known[audit.offset].levels is not None:
        yield f"offset must be a number, but the model takes {audit.offset!r} as levels."
    if audit.offset in dict(levers(audit)):
        yield f"features.{audit.offset}: the offset can't change."
    has_one_threshold = audit.decision.formula is None
    main_problems = list(_problems(main_rules(audit), known, decision, has_one_threshold))
    yield from main_problems
    for name, scenario in audit.scenarios.items():
        if not scenario.model_dump(exclude_unset=True):
            yield f"scenarios.{name} changes nothing."
        main = None if scenario.decision else decision
        for problem in _problems(scenario_rules(audit, scenario), known, main, has_one_threshold):
            if problem not in main_problems:
                yield f"scenarios.{name}: {problem}"


def _problems(
    rules: RuleSet, known: Mapping[str, Feature], decision: Decision | None, has_one_threshold: bool
) -> Iterator[str]:
    yield from rule_problems(known, rules.features, rules.cost)
    if decision is None:
        return
    threshold = decision.threshold * has_one_threshold
    if decision.target is None and threshold + rules.margin >= 1:
        yield "decision.margin and decision.threshold add up to 1 or more, which no plan reaches."
    if decision.target and decision.target[1] - decision.target[0] < 2 * rules.margin:
        yield "decision.margin leaves nothing of decision.target: it narrows both ends."


def mismatches(other: Model, model: Model, settings: DecisionSettings, name: str) -> Iterator[str]:
    """Every model is held to the same threshold or target."""
    label = settings.favourable if model.classes else None
    may_differ = other.classes and model.classes and settings.formula is None
    if other.link != model.link and not may_differ:
        yield f"other_models, {name}: its link is {other.link}, and the model's is {model.link}."
    elif label is not None and is_second_class(other, label) != is_second_class(model, label):
        yield f"other_models, {name}: its classes are in the other order."
