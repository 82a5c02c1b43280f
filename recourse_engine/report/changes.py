"""What changed between two runs, from their summaries."""

from collections.abc import Iterator
from dataclasses import replace
from math import isclose

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.policy.policy import Policy
from recourse_engine.report import words
from recourse_engine.report.disclosure import Disclosed
from recourse_engine.report.document import Block, Bullets, Heading, Paragraph, Table
from recourse_engine.report.findings import VERDICTS, finding_sentence, formatter
from recourse_engine.report.groups import HEADLINE_METRICS


def cost_warning(old: Policy, new: Policy) -> Iterator[Paragraph]:
    if old.measure != new.measure:
        yield Paragraph(
            f"Costs are not comparable: they measure {old.measure}, then {new.measure}.", "warning"
        )
        return
    before = {rule.feature: rule for rule in old.rules}
    repriced = []
    for rule in new.rules:
        was = before.get(rule.feature, rule)
        if was.kind == "number" and rule.kind == "number":
            same = was.percentiles == rule.percentiles
            same &= isclose(was.rate, rule.rate) and isclose(was.flat_cost, rule.flat_cost)
        elif was.kind == "level" and rule.kind == "level":
            shared = was.costs.keys() & rule.costs.keys() if rule.step_cost is None else ()
            same = isclose(was.weight, rule.weight) and was.step_cost == rule.step_cost
            same = same and all(isclose(was.costs[level], rule.costs[level]) for level in shared)
        else:
            same = False
        repriced += [] if same else [rule.feature]
    if repriced:
        yield Paragraph(
            f"Costs are not comparable: the scale or price of {words.joined(repriced)} differs "
            "between the runs. Only the same reference data and cost settings keep them still.",
            "warning",
        )


def single_groups(summary: Summary) -> list[Group]:
    splits = (split for split in summary.attributes if len(split["parts"]) == 1)
    return [OVERALL, *(Group(s["attribute"], label) for s in splits for label in s["groups"])]


def row_label(group: Group) -> str:
    return "Everyone" if group == OVERALL else f"{group.attribute}: {group.label}"


def figure_changes(old: Summary, new: Summary) -> Iterator[Block]:
    known = replace(new, metrics=old.metrics | new.metrics)
    metrics = [metric for metric in HEADLINE_METRICS if metric in known.metrics]

    def both(group: Group, metric: str, show: words.Format) -> str:
        return " → ".join(
            show(run.figures.get((group, metric), {}).get("value")) for run in (old, new)
        )

    rows = [
        [row_label(group), both(group, "refused", words.count)]
        + [both(group, metric, formatter(known, metric)) for metric in metrics]
        for group in dict.fromkeys(single_groups(new) + single_groups(old))
    ]
    yield Heading("Rates and costs, old → new")
    header = [words.capital(known.metrics[metric]["words"]) for metric in metrics]
    yield Table("", ["Group", "Refused", *header], rows)
    yield from _feature_changes(old, new)


def _feature_changes(old: Summary, new: Summary) -> Iterator[Block]:
    runs = [{line["feature"]: line for line in run.lines("features")} for run in (old, new)]
    rows = [
        [name]
        + [
            " → ".join(words.percent(run.get(name, {}).get(key)) for run in runs)
            for key in ("changed", "cost_share")
        ]
        for name in runs[1] | runs[0]
    ]
    if rows:
        yield Heading("Features, old → new")
        yield Table("", ["Feature", "Plans that change it", "Share of cost"], rows)


def finding_changes(old: Disclosed, new: Disclosed) -> Iterator[Block]:
    """A finding that changes direction or reference group is gone, and another is new.

    Hidden findings are matched and counted like the others, but not described.
    """
    before, after = (_by_key(run.all_findings) for run in (old, new))
    gaps = new.summary.tables["gaps"].iter_rows(named=True)
    verdicts = {_key(gap): VERDICTS[gap["verdict"]] for gap in gaps}
    verdicts |= dict.fromkeys(map(_key, new.summary.findings), "reversed")
    fresh = [
        finding_sentence(new.summary, gap)
        for key, gap in _by_key(new.summary.findings).items()
        if key not in before
    ]
    gone = [
        f"{finding_sentence(old.summary, gap)} "
        f"Now: {verdicts.get(_key(gap), 'not compared, or hidden')}."
        for key, gap in _by_key(old.summary.findings).items()
        if key not in after
    ]
    both = len(before.keys() & after.keys())
    yield Heading("Findings")
    yield Paragraph(f"{len(after) - both} new, {len(before) - both} gone, {both} in both runs.")
    for title, sentences in (("New:", fresh), ("Gone:", gone)):
        if sentences:
            yield from (Paragraph(title), Bullets(sentences))


def _key(gap: Line) -> tuple[Group, str, str]:
    return group_of(gap), gap["reference"], gap["metric"]


def _by_key(findings: list[Line]) -> dict[object, Line]:
    return {(_key(gap), gap["difference"] > 0): gap for gap in findings}
