"""The report's sections on the rules."""

from collections.abc import Iterator, Sequence

from recourse_engine import words
from recourse_engine.analysis.plans.features import FeatureUse
from recourse_engine.documents.blocks import Block, Bullets, Heading, Paragraph, Table
from recourse_engine.policy.links import Links
from recourse_engine.policy.policy import Rule
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.names import Names
from recourse_engine.report.wording.rules import (
    MEASURES,
    allowed_moves,
    decision_sentence,
    differences,
    limits_of,
    price,
)

MOST_RULES = 12


def _rules(context: Context) -> Iterator[Block]:
    """The appendix takes those that the fewest plans use."""
    usage = {use.feature: use.changed.value for use in context.summary.rows(FeatureUse)}
    weight = context.settings.population.weight
    policy, links, others = context.policy, context.judge.links, len(context.judge.others)
    yield Heading("The rules that every figure rests on", short="Rules")
    agree = f" {words.counted(others, 'other model')} must approve it too." if others else ""
    only = f" Only rows where “{links.where}” are audited." * bool(links.where)
    only += f" Rates and costs are weighted by {weight}." * bool(weight)
    decision = decision_sentence(context.judge, context.settings.report.favourable)
    yield Paragraph(f"{decision} {limits_of(policy)}{agree}{only}")
    common = sorted(policy.rules, key=lambda rule: -usage.get(rule.feature, 0))[:MOST_RULES]
    caption = "What may change" + " most often (the appendix has all)" * bool(
        policy.rules[MOST_RULES:]
    )
    yield from _rules_table(
        caption, [rule for rule in policy.rules if rule in common], context.names
    )
    if links.constraints:
        yield Paragraph(
            f"Every plan must keep to these: "
            f"{'; '.join(map(words.short, list(links.constraints)[:MOST_RULES]))}."
        )
    yield Paragraph(
        "A plan costs the sum of its changes. The same costs apply to everyone. They are the "
        "auditor's assumption, not a measure of effort or money."
        + (
            " The audit names no reference data, so costs, and any step that the auditor didn't "
            "set, depend on who else was audited, here or at the start of the schedule."
        )
        * (not context.manifest.inputs.reference),
        "note",
    )


def _rules_table(caption: str, rules: Sequence[Rule], names: Names) -> Iterator[Table]:
    rows = []
    for rule in rules:
        keys = names.of(rule.feature)
        rows.append(
            [
                f"{names.feature(rule.feature)}\n{keys.description or ''}".strip(),
                f"{words.capital(allowed_moves(rule, names))}\n{keys.reason or ''}".strip(),
                words.capital(price(rule, names)),
            ]
        )
    if rows:
        yield Table(
            caption, ["Feature", "Allowed, and why", "Cost"], rows, 3, len(rows) > MOST_RULES
        )


def _rules_in_full(context: Context) -> Iterator[Block]:
    policy, names = context.policy, context.names
    yield Heading("The rules in full", 3)
    yield Paragraph(MEASURES[policy.measure])
    if policy.rules[MOST_RULES:]:
        yield from _rules_table("All that may change", policy.rules, names)
    yield from _links(context.judge.links, names)
    fixed = [
        names.feature(name) + (f" ({reason})" if (reason := names.of(name).reason) else "")
        for name in context.judge.fixed_under(policy.features)
    ]
    if fixed:
        yield Paragraph(f"These inputs of the model never change: {'; '.join(fixed)}.")
    scenarios = [
        f"Scenario “{name}”: "
        + (" ".join(differences(policy, scenario, names)) or "The rules come out the same.")
        for name, scenario in context.manifest.scenarios.items()
        if name not in context.manifest.terms
    ]
    yield from [Bullets(scenarios)] * bool(scenarios)


def _links(links: Links, names: Names) -> Iterator[Block]:
    rows = [
        [names.feature(name), text]
        for name, text in links.derived.items()
        if name not in links.unnamed
    ]
    for name, group in links.one_hot.items():
        columns = words.joined(filter(None, group.values()))
        rows.append([columns, f"1 for the level of {names.feature(name)}, and 0 for the others"])
    if rows or links.constraints:
        yield Paragraph(
            "In a formula, a column's name stands for its value after the plan, and “old.” before "
            "a name for the value that it had.",
            "note",
        )
    if rows:
        yield Table("What follows from a plan, at no cost", ["Column", "Becomes"], rows, 2)
    if links.constraints:
        caption = "What a plan must keep, if it changes a column of the formula"
        yield Table(
            caption, ["Constraint", "Formula"], list(map(list, links.constraints.items())), 2
        )


RULES, RULES_IN_FULL = Section(80, _rules), Section(APPENDIX + 60, _rules_in_full)
