"""A section for each conclusion: how large, how sure, like for like, under scenarios, and why."""

import math
from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.by_group import AnyGap
from recourse_engine.analysis.gaps.calibrated import CalibratedGap
from recourse_engine.analysis.gaps.gap import Basis, Gap
from recourse_engine.analysis.gaps.like_for_like import AdjustedGap, SegmentGap
from recourse_engine.analysis.gaps.scenarios import ScenarioGap
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.plans.common_plans import CommonPlan
from recourse_engine.analysis.plans.features import GapPart, Whole
from recourse_engine.analysis.summary import Summary
from recourse_engine.disclosure.findings import Finding, RoughGap, ShownConclusion
from recourse_engine.documents.blocks import (
    Beside,
    Block,
    Chart,
    Heading,
)
from recourse_engine.report.audit.section import Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.checks import reasons_sentence
from recourse_engine.report.wording.conclusions import main_conclusions
from recourse_engine.report.wording.figure_charts import Bars, bar_chart, gap_chart
from recourse_engine.report.wording.findings import (
    AMONG,
    UNDER_SCENARIO,
    VERDICTS,
    basis_of,
    formatter,
    gap_size,
    scenarios_by_verdict,
)

MOST_SCENARIOS, MOST_SEGMENTS = 3, 3
PARTS_SHOWN, NEGLIGIBLE = 4, 0.03
WHOLES = {
    Whole.standing: ("Why the model approves fewer or more", "the mean score of all who applied"),
    Whole.distance: (
        "Why fewer or more have a way back",
        "the distance of the refused from approval",
    ),
    Whole.cost: ("Why plans cost more or less", "the mean cost of a plan"),
}
WHOLE_OF = {
    Count.people: Whole.standing,
    Count.refused: Whole.distance,
    Count.plan_found: Whole.cost,
}


def _sections(context: Context) -> Iterator[Block]:
    for number, conclusion in enumerate(main_conclusions(context), start=1):
        if conclusion.leading:
            yield from _section(number, conclusion, context)


def _section(number: int, conclusion: ShownConclusion, context: Context) -> Iterator[Block]:
    (leading, metrics), names = conclusion, context.names
    group, reference = leading[0].group, leading[0].reference
    yield Heading(
        f"{number}. {words.capital(names.people(group))}, against {names.people(reference)}",
        short=f"{number}. {label}"
        if len(label := names.row(group)) < 30
        else f"Conclusion {number}",
        anchor=f"conclusion-{number}",
    )
    lines = [text for gap in leading for text in _evidence(gap, context)]
    if others := len(set(metrics)) - len(leading):
        lines.append(f"The appendix has {words.counted(others, 'more finding')} about this group.")
    lines += _advice(context.summary, group, reference)
    rows = [row for gap in leading for row in _rows(context, gap, gap is leading[0])]
    is_several = len(rows) > len({gap.metric for _, gap in rows})  # or page one has drawn it
    tested = gap_chart("The gap, tested in several ways", rows, context) if is_several else None
    explained = [x for x in leading if x.metric == APPROVAL or x.metric.rests_on_plans][:1]
    why = [chart for gap in explained for chart in _why(gap, WHOLE_OF[gap.metric.among], context)]
    yield Beside(lines, tuple(filter(None, [tested, *why])))


def _evidence(gap: Finding, context: Context) -> Iterator[str]:
    summary, metric = context.summary, gap.metric
    text = f"{words.capital(metric.words)}{basis_of(gap, summary)}: "
    if isinstance(gap, RoughGap):
        yield f"{text}the exact figures are hidden, because a small count would follow from them."
        return
    size, interval = gap_size(gap)
    if not math.isnan(gap.value):
        text += f"{' against '.join(map(formatter(metric), (gap.value, gap.reference_value)))}, or "
    text += size + f" (95% interval {interval})" * bool(interval)
    if gap.people is not None:
        text += f", among {gap.people:,} and {gap.reference_people:,} {AMONG[metric.among]}"
    sentences, (ratio, low, high) = [f"{text}."], gap.judged_ratio
    if metric.ratio_words and gap.judged_ratio.exists:
        span = words.span(low, high, words.number)
        sentences.append(metric.ratio_words.format(f"{words.number(ratio)} ({span})"))
    under = scenarios_by_verdict(gap, context).items()
    yield " ".join([*sentences, *(f"It {UNDER_SCENARIO[x]} under {names}." for x, names in under)])
    if adjusted := summary.gap(AdjustedGap, gap.group, metric):
        yield " ".join(_like_for_like(adjusted, context))
    if (other := summary.gap(CalibratedGap, gap.group, metric)) and gap.basis != Basis.calibrated:
        yield (
            "Membership is estimated. If the probabilities are calibrated, and say nothing else "
            "about the outcome, the gap is {} ({}).".format(*gap_size(other))
        )


def _like_for_like(gap: AdjustedGap, context: Context) -> Iterator[str]:
    controls = words.joined(map(context.names.feature, context.settings.groups.controls))
    yield f"Among people of the same {controls}, it is {gap_size(gap)[0]}: {VERDICTS[gap.verdict]}."
    if -0.05 < gap.explained <= 1:
        yield f"The mix explains {100 * max(gap.explained, 0):.0f}% of the raw gap."
    elif math.isfinite(gap.explained):
        what = "explains all of the raw gap" if gap.explained > 1 else "hides some of it"
        yield f"The mix {what}."
    if gap.flagged and gap.raw * gap.difference.value < 0:
        yield "That is the other way round."
    if gap.unmatched is None:
        yield "A few people have no counterpart, and are left out of that."
    elif gap.unmatched or gap.reference_unmatched:
        yield (
            f"{gap.unmatched:,} of the group and {gap.reference_unmatched:,} of the reference "
            "have no counterpart, and are left out of that."
        )


def _advice(summary: Summary, group: Group, reference: Group) -> Iterator[str]:
    if text := reasons_sentence(summary, group):
        yield f"In this group, {text}"
    plans = [x for each in (group, reference) for x in summary.rows(CommonPlan, each)[-1:]]
    if len(plans) == 2 and plans[0].plan == plans[1].plan == summary.rows(CommonPlan)[-1].plan:
        shares = " against ".join(words.percent(plan.covered.value) for plan in plans)
        yield f"The common plans would serve {shares} of the refused."


def _rows(context: Context, gap: Finding, is_first: bool) -> Iterator[tuple[str, Finding]]:
    summary, remedies = context.summary, context.manifest.terms

    def like_it(kind: type[AnyGap]) -> list[AnyGap]:
        rows = summary.rows(kind, gap.group)
        return [x for x in rows if x.metric == gap.metric and x.difference.exists]

    raw = "Weighted estimate" if summary.split_of(gap.group).is_estimated else "As measured"
    labels = {
        Basis.calibrated: "Calibrated estimate",
        Basis.raw: raw,
        Basis.like_for_like: "Like for like",
    }
    tested = [*like_it(CalibratedGap), *like_it(Gap), *like_it(AdjustedGap)]
    yield from ((labels[x.basis], x) for x in [*[gap] * isinstance(gap, RoughGap), *tested])
    narrowest = sorted(like_it(SegmentGap), key=lambda x: x.difference.high - x.difference.low)
    yield from ((f"Within {x.segment}", x) for x in narrowest[: MOST_SEGMENTS * is_first])
    retested = [x for x in like_it(ScenarioGap) if x.scenario not in remedies]
    yield from ((f"Under “{x.scenario}”", x) for x in retested[:MOST_SCENARIOS])


def _why(finding: Finding, whole: Whole, context: Context) -> Iterator[Chart]:
    """Takes a gap apart, by the model's own arithmetic."""
    group = finding.group
    parts = [part for part in context.summary.rows(GapPart, group) if part.split == whole]
    sizes = {part: abs(part.difference.value) for part in parts}
    largest = sorted(parts, key=lambda part: -sizes[part])[:PARTS_SHOWN]
    if not (shown := [x for x in largest if sizes[x] > NEGLIGIBLE * sizes[largest[0]]]):
        return
    (title, subject), total = WHOLES[whole], sum(part.difference.value for part in parts)
    if whole == Whole.cost and (gap := context.summary.gap(Gap, group, MEAN_COST)):
        total = gap.difference.value  # the parts of features that few people move are hidden
    if (total > 0) != finding.is_worse:  # this mean goes the other way, so it explains nothing
        return
    yield bar_chart(
        title,
        f"The gap in {subject} is {words.number(abs(total))} "
        f"{'against' if total > 0 else 'in favour of'} the group, and these are its largest parts. "
        "A bar to the right works against the group. This shows how the model treats people, not "
        "why they differ.",
        [context.names.feature(part.part) for part in shown],
        Bars("Cost" if whole == Whole.cost else "Score points", [x.difference for x in shown]),
    )


EVIDENCE = Section(30, _sections)
