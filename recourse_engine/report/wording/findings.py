"""One finding in a plain sentence."""

import math

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Basis, Gap, Verdict
from recourse_engine.analysis.gaps.scenarios import ScenarioGap
from recourse_engine.analysis.metrics import ODDS, Metric
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.summary import Summary
from recourse_engine.disclosure.findings import Finding, RoughGap
from recourse_engine.report.context import Context

AMONG = {
    Count.people: "people",
    Count.approved: "people whom the model approves",
    Count.refused: "refused people",
    Count.plan_found: "people with a plan",
}
VERDICTS = {
    Verdict.flagged: "finding",
    Verdict.provisional: "finding, on the best plans found",
    Verdict.borderline: "real, but borderline",
    Verdict.unclear: "can't tell",
    Verdict.small: "no material gap",
    Verdict.too_few: "too few people",
}
UNDER_SCENARIO = {
    Verdict.holds: "holds",
    Verdict.reversed: "is reversed",
    Verdict.gone: "is gone",
    Verdict.unclear: "is unclear",
    Verdict.too_few: "has too few people to tell",
    Verdict.not_comparable: "can't be compared",
}
BASES = {Basis.like_for_like: ", like for like", Basis.calibrated: ", by the calibrated estimate"}
NAMELESS = "A finding concerns a group that is too small to name."
CURVE = "share who can win approval within a budget"


def formatter(metric: Metric) -> words.Format:
    return words.percent if metric.is_rate else words.cost


def gap_size(gap: Gap) -> tuple[str, str]:
    """The gap and its interval: points for a rate, and a ratio for a cost."""
    if gap.metric.is_rate:
        difference, low, high = gap.difference
        return f"{words.points(difference)} points", words.span(low, high, words.points)
    if not gap.ratio.exists:
        return words.ABSENT, ""
    if gap.metric == ODDS and math.isinf(gap.difference.value):
        return f"{'higher' if gap.is_above else 'lower'} beyond measure", ""
    if math.isinf(gap.difference.value):
        return f"beyond reach for {'this group' if gap.is_above else 'the other'}", ""
    return f"{words.number(gap.ratio.value)} times", words.span(*gap.ratio[1:], words.number)


def basis_of(gap: Finding, summary: Summary) -> str:
    is_weighted = gap.basis == Basis.raw and summary.split_of(gap.group).is_estimated
    basis = ", by the weighted estimate" if is_weighted else BASES.get(gap.basis, "")
    return basis + ", on the best plans found" * gap.is_provisional


def bounds_of(gap: Finding) -> str:
    """What is left of a provisional finding without the unproven plans."""
    if not isinstance(gap, Gap) or not gap.is_provisional or not (interval := gap_size(gap)[1]):
        return ""
    unit = "points" if gap.metric.is_rate else "times"
    subject = f"the gap in the {gap.metric.words}"
    return f" The proofs alone leave {subject} anywhere from {interval} {unit}."


def finding_sentence(gap: Finding | None, context: Context) -> str:
    if gap is None:
        return NAMELESS
    subject = CURVE if gap.metric.is_curve else gap.metric.words
    group, reference = map(context.names.people, (gap.group, gap.reference))
    claim = f"The {subject} is {'higher' if gap.is_above else 'lower'} for {group} than for "
    claim += reference + basis_of(gap, context.summary)
    if isinstance(gap, RoughGap):
        return f"{claim}{_rough_size(gap)}."
    size, interval = gap_size(gap)
    if gap.metric == ODDS:
        interval = f" (95% interval {interval})" * bool(interval)
        subject = f"the odds of being declined for {group}, against {reference},"
        return f"Among like cases, {subject} are {size}{interval}."
    values = " against ".join(map(formatter(gap.metric), (gap.value, gap.reference_value)))
    sentence = f"{claim}: {'at its widest' if gap.metric.is_curve else values}"
    if gap.is_provisional:
        return f"{sentence}{f', or {size}' * bool(interval)}.{bounds_of(gap)}"
    return sentence + (f", or {size} (95% interval {interval})." if interval else ".")


def _rough_size(gap: RoughGap) -> str:
    if math.isnan(gap.size):
        return ""
    if gap.metric.is_rate:
        return f", by about {words.counted(round(abs(100 * gap.size)), 'point')}"
    return f", at about {gap.size:g} times"


def scenario_verdicts(gap: Finding, summary: Summary) -> dict[str, Verdict]:
    retested = summary.rows(ScenarioGap, gap.group)
    return {each.scenario: each.verdict for each in retested if each.metric == gap.metric}


def scenarios_by_verdict(gap: Finding, context: Context) -> dict[Verdict, str]:
    """Their names in words. It leaves out remedies, and those that can't affect the gap."""
    found: dict[Verdict, list[str]] = {}
    for name, verdict in scenario_verdicts(gap, context.summary).items():
        if verdict != Verdict.unaffected and name not in context.manifest.terms:
            found.setdefault(verdict, []).append(f"“{name}”")
    return {verdict: words.joined(names) for verdict, names in found.items()}
