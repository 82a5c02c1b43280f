"""The decision, the rules and the costs in words."""

from collections.abc import Iterator

from recourse_engine.model.additive import Model
from recourse_engine.model.decision import Decision
from recourse_engine.policy.level_rule import LevelRule
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Policy, Rule
from recourse_engine.report import words
from recourse_engine.report.context import Context
from recourse_engine.report.document import Block, Bullets, Heading, Paragraph, Table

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


def rules_section(context: Context) -> Iterator[Block]:
    policy, names = context.policy, context.names
    yield Heading("Rules and costs")
    yield Paragraph(f"{decision_sentence(context.model, context.decision)} {_limits_of(policy)}")
    yield Paragraph(
        f"A plan costs the sum of its changes. {MEASURES[policy.measure]} The same costs apply to "
        "everyone. They are the auditor's assumption, not a measure of effort or money."
    )
    if "Reference data" not in context.files:
        yield Paragraph(
            "The audit names no reference data, so the audited people stand in for it. Costs, and "
            "any step that the auditor didn't set, therefore depend on who else was audited. They "
            "can't be compared with those of another audit.",
            "note",
        )
    rows = [
        [
            f"{names.feature(rule.feature)}\n{names.of(rule.feature).description or ''}".strip(),
            words.capital(allowed_moves(rule, names)),
            words.capital(price(rule, names)),
        ]
        for rule in policy.rules
    ]
    if rows:
        yield Table("What may change", ["Feature", "Allowed", "Cost"], rows, 3, len(rows) > 25)
    if fixed := [names.feature(n) for n in context.model.inputs if n not in policy.features]:
        yield Paragraph(f"These inputs of the model never change: {'; '.join(fixed)}.")
    for name, scenario in context.scenarios.items():
        yield Heading(f"Scenario “{name}”", 4)
        yield Bullets(
            list(differences(policy, scenario, names)) or ["The rules come out the same."]
        )


def decision_sentence(model: Model, decision: Decision) -> str:
    if decision.target is not None:
        low, high = map(words.exact, decision.target)
        return f"A person is approved when the model predicts from {low} to {high}."
    label = (model.class_names or model.classes)[decision.favours_second_class]
    return (
        f"A person is approved when the model gives the class “{label}” a probability above "
        f"{100 * decision.threshold:g}%."
    )


def _limits_of(policy: Policy) -> str:
    most = words.counted(policy.max_changes, "feature") if policy.max_changes else ""
    text = f"A plan may change {f'at most {most}' if most else 'any number of features'}."
    return text + (
        f" It must clear approval by a margin of {policy.margin:g}." if policy.margin else ""
    )


def differences(before: Policy, after: Policy, names: words.Names) -> Iterator[str]:
    """What is said of the second policy that is not true of the first."""
    if (before.max_changes, before.margin) != (after.max_changes, after.margin):
        yield _limits_of(after)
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


def allowed_moves(rule: Rule, names: words.Names) -> str:
    return ", ".join(
        _number_moves(rule, names) if rule.kind == "number" else _level_moves(rule, names)
    )


def _number_moves(rule: NumberRule, names: words.Names) -> Iterator[str]:
    name = rule.feature
    yield DIRECTIONS[rule.direction]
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


def _level_moves(rule: LevelRule, names: words.Names) -> Iterator[str]:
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


def price(rule: Rule, names: words.Names) -> str:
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
    return f"{weight} for each {names.with_unit(rule.feature, words.number(rule.scale))}"
