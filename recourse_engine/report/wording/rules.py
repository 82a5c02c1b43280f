"""The decision, the rules and the costs in words."""

import math
from collections.abc import Iterator
from dataclasses import replace

from recourse_engine import words
from recourse_engine.policy.barriers import Kind
from recourse_engine.policy.judge import Judge, Terms
from recourse_engine.policy.level_rule import LevelRule
from recourse_engine.policy.links import Links
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Policy, Rule
from recourse_engine.report.wording.names import Names

DIRECTIONS = {"any": "up or down", "increase": "up only", "decrease": "down only"}


MEASURES = {
    "distance": "A number costs the size of its change divided by the feature's scale. Unless the "
    "auditor set one, the scale is the median absolute deviation of the reference data: the "
    "typical distance of a person from the middle. A move to a level costs more the rarer that "
    "level is, unless the auditor priced it.",
    "percentile": "A number costs the share of the reference data that the change moves past. A "
    "move to a level costs more the rarer that level is, unless the auditor priced it.",
    "changes": "Each change costs its feature's weight, whatever its size.",
}


UNTELLING = ("0", "1", "0.0", "1.0", "true", "false")
OTHERS = {"just_approved": "the people who were just approved", "everyone": "everyone"}
"""Whom principal reasons are measured from."""


def decision_sentence(judge: Judge, outcome: str | None) -> str:
    model, decision, links = judge.model, judge.decision, judge.links
    also = f", and they meet {requirements(links)}" if links.require else ""
    if decision.target is not None:
        low, high = map(words.exact, decision.target)
        if decision.link == "points":
            cutoff = f"“{links.threshold}”" if links.threshold else low
            span = (
                f"at least {cutoff}" if decision.target[1] == math.inf else f"from {low} to {high}"
            )
            return f"A person is approved when the scorecard gives {span} points{also}."
        return f"A person is approved when the model predicts from {low} to {high}{also}."
    label = (model.class_names or model.classes)[decision.favours_second_class]
    outcome = outcome or ("the good outcome" if str(label).lower() in UNTELLING else f"“{label}”")
    return (
        f"A person is approved when the model puts their chance of {outcome} above "
        f"{cutoff_of(judge)}{also}."
    )


def requirements(links: Links) -> str:
    each = (f"“{text}”" + f" ({name})" * (name != text) for name, text in links.knock_outs.items())
    return f"the requirement{'s' * bool(links.require[1:])} {words.joined(each)}"


def changed_terms(before: Judge, terms: Terms) -> Iterator[str]:
    """What a scenario changes of the decision and the constraints."""
    after = replace(before, **terms._asdict())
    if (was := cutoff_of(before)) != (now := cutoff_of(after)):
        yield f"The cut-off is {now} in place of {was}."
    for kind, old, new in (
        ("knock-out", before.links.knock_outs, terms.links.knock_outs),
        ("constraint", before.links.constraints, terms.links.constraints),
    ):
        yield from (f"The {kind} “{name}” is dropped." for name in old if name not in new)
        for name, text in ((name, text) for name, text in new.items() if old.get(name) != text):
            yield f"The {kind} “{name}” {'is added' if name == text else f'is “{text}”'}."


def cutoff_of(judge: Judge) -> str:
    if judge.links.threshold:
        return f"“{judge.links.threshold}”"
    if judge.decision.target is None:
        return f"{100 * judge.decision.threshold:g}%"
    return " to ".join(words.exact(end) for end in judge.decision.target if math.isfinite(end))


def limits_of(policy: Policy) -> str:
    most = words.counted(policy.max_changes, "feature") if policy.max_changes else ""
    text = f"A plan may change {f'at most {most}' if most else 'any number of features'}."
    if policy.margin:
        text += f" It must clear approval by a margin of {policy.margin:g}."
    if policy.overshoot:
        share = f"{100 * policy.overshoot:g}%"
        text += f" It must still win if the person goes up to {share} further than asked."
    return text


def differences(before: Policy, after: Policy, names: Names) -> Iterator[str]:
    """What is said of the second policy that is not true of the first."""
    if limits_of(before) != limits_of(after):
        yield limits_of(after)
    if before.measure != after.measure:
        yield MEASURES[after.measure]
    old = {rule.feature: rule for rule in before.rules}
    if fixed := [names.feature(name) for name in old if name not in after.features]:
        yield f"Fixed: {'; '.join(fixed)}."
    for rule in after.rules:
        was, parts = old.get(rule.feature), []
        if was is None or allowed_moves(was, names) != allowed_moves(rule, names):
            parts.append(allowed_moves(rule, names))
        same_measure = before.measure == after.measure
        if (
            was is None
            or was.weight != rule.weight
            or (same_measure and price(was, names) != price(rule, names))
        ):
            parts.append(f"cost: {price(rule, names)}")
        if parts:
            yield f"{names.feature(rule.feature)}: {'; '.join(parts)}."


def allowed_moves(rule: Rule, names: Names) -> str:
    return ", ".join(
        _number_moves(rule, names) if rule.kind == "number" else _level_moves(rule, names)
    )


def _number_moves(rule: NumberRule, names: Names) -> Iterator[str]:
    name = rule.feature
    if (start := names.of(name).start) is not None:
        yield f"an action that starts at {names.value(name, start)}"
    yield DIRECTIONS["increase" if start is not None and start == rule.low else rule.direction]
    if rule.grid.step:
        yield f"to a multiple of {names.with_unit(name, words.exact(rule.grid.step))}"
    for word, end in (("below", rule.low), ("above", rule.high)):
        if end is not None:
            yield f"not {word} {names.value(name, end)}"
    for word, most in (("up", rule.max_increase), ("down", rule.max_decrease)):
        if most is not None:
            amount = most if isinstance(most, str) else names.with_unit(name, words.exact(most))
            yield f"{word} by at most {amount}"
    if rule.special:
        yield f"never to or from the code {words.joined(map(words.exact, rule.special), 'or')}"
    if (rule.low_by_code, rule.high_by_code) != (None, None):
        yield "nor beyond the last amount, to a value that the model scores as a code"


def _level_moves(rule: LevelRule, names: Names) -> Iterator[str]:
    def levels(keys: object, last: str = "or") -> str:
        assert isinstance(keys, tuple | dict)
        return words.joined((names.level(rule.feature, level) for level in keys), last)

    is_free = len(rule.costs) == len(names.model.feature(rule.feature).levels or ())
    if not is_free:
        yield f"to {levels(rule.costs)}"
    elif rule.direction == "any" and not rule.moves:
        yield "to any level"
    if rule.direction != "any":
        yield f"{DIRECTIONS[rule.direction]} in the order {levels(rule.order, 'then')}"
    for old, new in (rule.moves or {}).items():
        yield f"from {names.level(rule.feature, old)} only to {levels(new) or 'nowhere'}"
    if rule.moves:
        yield "and from no other level"


def price(rule: Rule, names: Names) -> str:
    if rule.kind == "level":
        if rule.step_cost:
            return (
                f"{words.number(rule.step_cost * rule.weight)} for each step in the order of levels"
            )
        table = rule.cost_table(names.model.feature(rule.feature))
        allowed = table[table < float("inf")].tolist()
        least, most = (words.number(end(allowed, default=0)) for end in (min, max))
        return f"{least} for a move" if least == most else f"{least} to {most}, by the new level"
    weight = f"{rule.weight:g}"
    if rule.measure != "distance":
        return (
            f"{weight} for a change"
            if rule.measure == "changes"
            else f"{weight} for a move past everyone"
        )
    if rule.grid.log10:
        return f"{weight} for each {words.number(rule.scale)} in its base-10 logarithm"
    return f"{weight} for a change of {names.with_unit(rule.feature, _plain(rule.scale))}"


def _plain(scale: float) -> str:
    return words.count(scale) if float(scale).is_integer() else words.number(scale)


def barrier_name(kind: Kind, rule: str, names: Names, policy: Policy) -> str:
    feature = names.feature(rule.removesuffix(".range" * (kind == Kind.range)))
    return {
        Kind.knock_out: f"the knock-out “{rule}”",
        Kind.constraint: f"the constraint “{rule}”",
        Kind.range: f"the limit on how far {feature} may move",
        Kind.fixed: f"the rule that {feature} can't change",
        Kind.cap: f"the cap of {words.counted(policy.max_changes or 0, 'change')}",
    }[kind]
