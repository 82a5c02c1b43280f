"""Page one, for two minutes: what happened, who is stuck, where groups differ, what would help."""

from collections import Counter
from collections.abc import Iterable, Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Verdict
from recourse_engine.analysis.metrics import (
    APPROVAL,
    APPROVALS,
    KNOCK_OUT,
    MEDIAN_COST,
    RECORDED_APPROVAL,
    RECOURSE,
)
from recourse_engine.analysis.outcomes import Count
from recourse_engine.disclosure.findings import Finding
from recourse_engine.documents.blocks import (
    Block,
    Bullets,
    Chart,
    Heading,
    Pairs,
    Paragraph,
    SignOff,
)
from recourse_engine.report.audit.section import Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.caveats import caveats_by_page, overrides
from recourse_engine.report.wording.conclusions import (
    MOST_CONCLUSIONS,
    conclusion_sentence,
    main_conclusions,
    none_found,
)
from recourse_engine.report.wording.figure_charts import gap_chart
from recourse_engine.report.wording.overview import by_margin, impact_ratio, widest_gap
from recourse_engine.report.wording.remedies import best_remedy, largest_barrier
from recourse_engine.report.wording.yardstick import as_much_as

MOST_CHART_ROWS, PANELS = 5, 2


def _first_page(context: Context) -> Iterator[Block]:
    cover = context.settings.report
    facts = {
        "Product": cover.product,
        "Period": cover.period,
        "Model version": cover.model_version,
        "Owner": cover.owner,
        "Rules approved by": cover.rules_approved_by,
    }
    yield Pairs([(label, words.short(x or "not stated")) for label, x in facts.items()], "facts")
    yield Pairs(list(_figures(context)), "figures")
    yield from _answer("What happened", _what_happened(context), "lender")
    yield from _answer("Who is stuck, and why", _who_is_stuck(context), "barriers")
    yield from _where_groups_differ(context)
    yield from _answer("What would help", best_remedy(context), "remedies")
    yield Heading("How far to trust this", 4)
    shown, others = caveats_by_page(context)
    yield from (Bullets([*shown, _basis(context.summary.unproven, len(others))]), SignOff())


def _answer(question: str, sentences: Iterable[str], link: str) -> Iterator[Block]:
    if text := " ".join(filter(None, sentences)):
        yield from (Heading(question, 4), Paragraph(text, link=link))


def _figures(context: Context) -> Iterator[tuple[str, str]]:
    summary = context.summary
    if (recorded := summary.figure(RECORDED_APPROVAL)).exists:
        yield "were approved by the lender", words.percent(recorded.value)
    if (approval := summary.figure(APPROVAL)).exists:
        rules = " and the knock-outs" * bool(context.judge.links.require)
        yield f"are approved by the model{rules}", words.percent(approval.value)
    stuck = words.percent(1 - (recourse := summary.figure(RECOURSE)).value)
    if not recourse.exists and summary.count(Count.no_recourse) + summary.count(Count.plan_found):
        stuck = words.count(summary.count(Count.no_recourse))
    yield f"of those whom the model refuses have no way back{by_margin(context)}", stuck
    if lowest := context.disclosed.adverse_impact:
        whose = "lender" if lowest.metric == RECORDED_APPROVAL else "model"
        yield f"is the {whose}'s lowest adverse-impact ratio", impact_ratio(lowest)


def _what_happened(context: Context) -> Iterator[str]:
    summary, is_weighted = context.summary, context.settings.population.weight is not None
    refused = summary.count(Count.refused)
    nouns = ("row", "rows") if is_weighted else ("person", "people")
    judged = words.counted(summary.count(Count.approved) + refused, *nouns)
    yield f"The model refuses {f'{refused:,}' if refused else 'none'} of {judged}."
    yield "Shares and costs are weighted, and counts are not." * is_weighted
    if (failing := summary.figure(KNOCK_OUT)).exists:
        yield f"{words.percent(failing.value)} of applicants fail a knock-out."
    yield from overrides(context)
    if lowest := context.disclosed.adverse_impact:
        said = {(x.group, x.metric) for each in main_conclusions(context) for x in each.leading}
        yield from widest_gap(context, any((x, lowest.metric) in said for x in lowest.groups))


def _who_is_stuck(context: Context) -> Iterator[str]:
    summary = context.summary
    if stuck := summary.count(Count.no_recourse):
        yield f"For {stuck:,} of the refused, no allowed change wins approval."
        yield from largest_barrier(context)
    if (cost := summary.figure(MEDIAN_COST)).exists:
        found = words.counted(summary.count(Count.plan_found), "person", "people")
        worth = as_much_as(cost.value, context)
        yield (
            f"For the {found} with a way back, its median cost is {words.number(cost.value)}"
            f"{f', {worth}' if worth else ''}."
        )


def _basis(unproven: int, warnings: int) -> str:
    more = f" The appendix has {words.counted(warnings, 'more warning')}." * bool(warnings)
    return (
        f"The cheapest way back, or the lack of one, is proven for every refused "
        f"person{f' but {unproven:,}' * bool(unproven)}, "
        f"under the auditor's rules of what people can change. It is no legal verdict.{more}"
    )


def _where_groups_differ(context: Context) -> Iterator[Block]:
    yield Heading("Where groups differ", 4)
    if shown := main_conclusions(context):
        sentences = [conclusion_sentence(each, context) for each in shown]
        yield Bullets(sentences, [f"conclusion-{at + 1}" for at in range(len(shown))])
    else:
        yield Paragraph(none_found(context), link="groups")
    if rest := len(context.disclosed.conclusions[MOST_CONCLUSIONS:]):
        text = f"The appendix has {words.counted(rest, 'further conclusion')}."
        yield Paragraph(text, link="conclusions")
    yield from filter(None, [_chart(context) if shown else _chart_of_no_findings(context)])


def _chart(context: Context) -> Chart | None:
    """Every conclusion's group, in the metrics that most of them rest on."""
    shown = [x for x in enumerate(main_conclusions(context), start=1) if x[1].leading]
    counts = Counter(gap.metric for _, each in shown for gap in each.leading)
    metrics = [metric for metric in APPROVALS if metric in counts][:1]
    metrics += [metric for metric, _ in counts.most_common() if metric not in APPROVALS]
    rows: list[tuple[str, Finding]] = []
    for metric in metrics[:PANELS]:
        for at, (leading, _) in shown:
            quoted = next((gap for gap in leading if gap.metric == metric), None)
            if gap := quoted or context.summary.leading_gap(leading[0].group, metric):
                rows.append((f"{at}. {context.names.row(gap.group)}", gap))
    return gap_chart("Each of these groups against its reference", rows, context)


def _chart_of_no_findings(context: Context) -> Chart | None:
    summary = context.summary
    gaps = (summary.leading_gap(group, RECOURSE) for group in summary.single_groups)
    tested = [gap for gap in gaps if gap and gap.verdict != Verdict.too_few]
    largest = sorted(tested, key=lambda gap: -(gap.people or 0))[:MOST_CHART_ROWS]
    title = (
        f"The {len(largest)} largest of {len(tested)} groups, each"
        if tested[MOST_CHART_ROWS:]
        else "Each group"
    )
    rows = [(context.names.row(gap.group), gap) for gap in largest]
    return gap_chart(f"{title} against its reference", rows, context)


FIRST_PAGE = Section(0, _first_page)
