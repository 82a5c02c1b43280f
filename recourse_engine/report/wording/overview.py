"""An audit's main figures as sentences, for the terminal and for Prefect."""

import math
from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.adverse_impact import AdverseImpact
from recourse_engine.analysis.metrics import (
    MEDIAN_COST,
    RECORDED_APPROVAL,
    RECOURSE,
)
from recourse_engine.analysis.outcomes import Count
from recourse_engine.report.context import Context
from recourse_engine.report.wording.remedies import largest_barrier
from recourse_engine.report.wording.yardstick import as_much_as


def by_margin(context: Context) -> str:
    return f" by a margin of {context.policy.margin:g}" * bool(context.policy.margin)


def impact_ratio(lowest: AdverseImpact) -> str:
    """It is rounded up where it would give away a small count."""
    return (
        f"≤ {lowest.ratio.value:g}" if math.isnan(lowest.ratio.low) else f"{lowest.ratio.value:.2f}"
    )


def widest_gap(context: Context, is_said: bool = False) -> Iterator[str]:
    """Whom the adverse-impact ratio compares. `is_said` leaves out their rates."""
    if (lowest := context.disclosed.adverse_impact) is None:
        return
    (lower, higher), summary = map(context.names.people, lowest.groups), context.summary
    text = f"The lowest ratio in the {lowest.metric.words} is that of {lower} to {higher}"
    rates = [summary.figure(lowest.metric, group) for group in lowest.groups]
    is_estimated = summary.split_of(lowest.groups[0]).is_estimated
    if not is_said and not is_estimated and all(rate.exists for rate in rates):
        text += ": " + " against ".join(words.percent(rate.value) for rate in rates)
    yield f"{text}." + " That gap is too small or too unsure to be a finding." * (
        not lowest.is_finding
    )


def overview(context: Context) -> Iterator[str]:
    summary = context.summary
    refused, plans = summary.count(Count.refused), summary.count(Count.plan_found)
    judged = words.counted(summary.count(Count.approved) + refused, "person", "people")
    if excluded := summary.count(Count.excluded):
        yield f"{words.counted(excluded, 'row is', 'rows are')} excluded."
    if (rate := summary.figure(RECORDED_APPROVAL)).exists:
        yield f"The lender approved {words.percent(rate.value)} of the cases that it decided."
    yield f"The model refuses {f'{refused:,}' if refused else 'none'} of {judged}."
    if not refused:
        return
    share = words.percent(plans / refused)
    yield f"A change that wins approval{by_margin(context)} exists for {plans:,} of them ({share})."
    if stuck := summary.count(Count.no_recourse):
        share = words.percent(stuck / refused)
        yield f"For {stuck:,} ({share}) it is proven that no allowed change does."
    if undecided := summary.count(Count.undecided):
        yield f"For {undecided:,} the search ended undecided."
    if context.settings.population.weight and (rate := summary.figure(RECOURSE)).exists:
        yield f"With the weights, {words.percent(1 - rate.value)} have no way back."
    if (cost := summary.figure(MEDIAN_COST)).exists:
        worth = as_much_as(cost.value, context)
        yield (
            f"The median cost of the cheapest plan is {words.number(cost.value)} (95% interval "
            f"{words.span(cost.low, cost.high, words.number)}){f', {worth}' if worth else ''}."
        )
    yield from largest_barrier(context)
    if lowest := context.disclosed.adverse_impact:
        yield " ".join(
            [*widest_gap(context), f"The adverse-impact ratio is {impact_ratio(lowest)}."]
        )
