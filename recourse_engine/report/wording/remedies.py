"""Why people have no way back, and what would help, in sentences."""

import math
from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.remedies import Freed, Remedy, RemedyGap
from recourse_engine.analysis.lender.scores import CutoffPoint
from recourse_engine.analysis.metrics import APPROVAL, APPROVALS, MEAN_COST, RECOURSE, Question
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.rows import Figure
from recourse_engine.policy.barriers import Kind
from recourse_engine.report.context import Context
from recourse_engine.report.wording.conclusions import main_conclusions
from recourse_engine.report.wording.rules import barrier_name

NOTABLE, SMALL_STEP = 0.005, 0.03
MEASURED_AS = {Question.recourse: RECOURSE, Question.cost: MEAN_COST}


def name_of_barrier(barrier: Freed, context: Context) -> str:
    return barrier_name(barrier.kind, barrier.rule, context.names, context.policy)


def ranked_barriers(context: Context) -> list[Freed]:
    return sorted(context.summary.rows(Freed), key=lambda barrier: -barrier.value.value)


def largest_barrier(context: Context) -> Iterator[str]:
    """A fixed feature is often the past, so the largest barrier of another kind is named too."""
    if not (barriers := ranked_barriers(context)):
        return
    if (first := barriers[0]).value.value < NOTABLE:
        yield "No one rule is the barrier: lifting any one alone would free hardly any of them."
        return
    text = (
        f"The largest barrier is {name_of_barrier(first, context)}: without it, "
        f"{words.percent(first.value.value)} of those with no way back would have one."
    )
    others = (x for x in barriers if x.kind != Kind.fixed and x.value.value >= NOTABLE)
    if first.kind == Kind.fixed and (other := next(others, None)):
        share = words.percent(other.value.value)
        text += f" Apart from fixed features, it is {name_of_barrier(other, context)} ({share})."
    yield text


def effects(subject: str, remedy: Remedy, context: Context) -> Iterator[str]:
    """Of a scenario, on everyone."""
    parts = [
        f"{verb} {words.percent(share.value)} of {whom}"
        for verb, share, whom in (
            ("newly approve", remedy.newly_approved, "applicants"),
            ("newly refuse", remedy.newly_refused, "applicants"),
            ("free", remedy.gain_recourse, "those with no way back"),
        )
        if share.value > 0
    ]
    yield f"{subject} would {words.joined(parts) or 'approve and free nobody more'}."
    if remedy.newly_approved.value > 0:
        yield from _defaults(remedy.defaults, context)


def _defaults(defaults: Figure, context: Context) -> Iterator[str]:
    if defaults.exists:
        yield f"Of the newly approved, {words.percent(defaults.value)} had a bad outcome."
    elif context.settings.population.outcome:
        yield "Most of the refused have no known outcome, so the added defaults are not known."


def gap_change(gap: RemedyGap, context: Context) -> str:
    (_, low, high), is_rate = gap.change, gap.metric.is_rate
    show, unit = (words.points, "points") if is_rate else (words.number, "times")
    is_sure = not low <= (0 if is_rate else 1) <= high
    doubt = ", which may be chance" * (not is_sure)
    is_sample = context.summary.solved_again < context.summary.count(Count.refused)
    return (
        f"{'In a sample, for' if is_sample else 'For'} {context.names.people(gap.group)}, "
        f"the gap in the {gap.metric.words} would go from "
        f"{show(gap.before)} to {show(gap.gap.value)} {unit}{doubt}."
    )


def best_remedy(context: Context) -> Iterator[str]:
    """Of the scenarios that change the lender's terms, the one that helps most people."""
    remedies = [x for x in context.summary.rows(Remedy) if x.scenario in context.manifest.terms]
    stuck = context.summary.count(Count.no_recourse) / (
        sum(map(context.summary.count, (Count.approved, Count.refused))) or 1
    )

    def helped(remedy: Remedy) -> float:
        shares = (
            remedy.newly_approved.value,
            stuck * remedy.gain_recourse.value,
            -remedy.newly_refused.value,
        )
        return sum(share for share in shares if not math.isnan(share))

    if remedies and helped(best := max(remedies, key=helped)) > 0:
        among = f", which helps the most people of the {len(remedies)} priced," * bool(remedies[1:])
        yield from effects(f"The remedy “{best.scenario}”{among}", best, context)
        yield from (gap_change(gap, context) for gap in _leading_gap(best.scenario, context))
    else:
        yield from _easier_cutoff(context)


def _leading_gap(scenario: str, context: Context) -> list[RemedyGap]:
    found = (x for each in main_conclusions(context) for x in each.leading if x.is_worse)
    found = (x for x in found if x.metric in APPROVALS or x.metric.rests_on_plans)
    return [
        gap
        for finding in found
        for gap in context.summary.rows(RemedyGap, finding.group)
        if (gap.scenario, gap.metric)
        == (scenario, MEASURED_AS.get(finding.metric.question, APPROVAL))
    ][:1]


def cutoff_in_words(cutoff: float, context: Context) -> str:
    is_share = context.judge.decision.target is None
    return f"{100 * cutoff:g}%" if is_share else words.exact(cutoff)


def _easier_cutoff(context: Context) -> Iterator[str]:
    """The nearest that approves noticeably more."""
    points = {point.tightening: point for point in context.summary.rows(CutoffPoint)}
    now = points.get(0.0)
    easier = [x for x in points.values() if now and x.value.value - now.value.value >= SMALL_STEP]
    if not now or not easier:
        return
    point = max(easier, key=lambda x: x.tightening)
    move = (
        f"from {cutoff_in_words(now.cutoff, context)} to {cutoff_in_words(point.cutoff, context)}"
    )
    if context.judge.links.threshold:
        move = f"down by {cutoff_in_words(-point.tightening, context)}"
    share = words.percent(point.value.value - now.value.value)
    yield f"Moving the cut-off {move} would newly approve {share} of applicants."
    yield from _defaults(point.defaults, context)
