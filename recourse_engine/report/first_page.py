"""Page one: what was audited, four figures, everyone in a picture, and the conclusions."""

from collections.abc import Iterator, Sequence

from recourse_engine.analysis.groups import OVERALL, Line
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.report import words
from recourse_engine.report.caveats import caveats
from recourse_engine.report.conclusions import (
    MOST_CONCLUSIONS,
    Stated,
    conclusion_sentences,
    none_found,
)
from recourse_engine.report.context import Context
from recourse_engine.report.disclosure import Disclosed
from recourse_engine.report.document import (
    Band,
    Beside,
    Block,
    Bullets,
    Flow,
    Heading,
    Pairs,
    Paragraph,
    SignOff,
)
from recourse_engine.report.findings import pair_of, row_label, who
from recourse_engine.report.yardstick import as_much_as, changes_in_words

MOST_CAVEATS, MOST_CHART_ROWS = 4, 7
FACTS = {
    "product": "Product",
    "period": "Period",
    "model_version": "Model version",
    "owner": "Owner",
    "rules_approved_by": "Rules approved by",
}


def first_page(disclosed: Disclosed, stated: Sequence[Stated], context: Context) -> Iterator[Block]:
    summary, cover = disclosed.summary, context.cover._asdict()
    facts = [(label, words.short(cover[key] or "not stated")) for key, label in FACTS.items()]
    yield Pairs(facts, "facts")
    yield Pairs(list(_figures(summary, context)), "figures")
    yield _flow(summary, context)
    yield Heading("Conclusions")
    yield _conclusions(disclosed, stated, context)
    if rest := len(stated[MOST_CONCLUSIONS:]):
        yield Paragraph(f"The appendix has {words.counted(rest, 'smaller conclusion')}.", "note")
    if asked := list(_asked(summary, stated[:MOST_CONCLUSIONS], context)):
        yield from (Heading("What people would have to do", 4), Paragraph(" ".join(asked)))
    yield Heading("How far to trust this", 4)
    doubts = list(caveats(summary, stated, context))
    rest = len(doubts[MOST_CAVEATS:]) + len(summary.warnings)
    yield Bullets([*doubts[:MOST_CAVEATS], _basis(summary, rest)])
    yield SignOff()


def _asked(summary: Summary, stated: Sequence[Stated], context: Context) -> Iterator[str]:
    if kind := summary.line("plan_kinds"):
        yield (
            f"The commonest plan ({words.percent(kind['value'])} of all), at its usual size: "
            f"{changes_in_words(kind['changes'], context.names)}."
        )
    for group in [each.group for each in stated if each.direction != "better"][:2]:
        cost = summary.figures.get((group, "median_cost"), {}).get("value")
        if worth := as_much_as(cost or 0.0, summary, context):
            yield f"For {who(summary, group, context.names)}, the median plan costs {worth}."


def _basis(summary: Summary, more_warnings: int) -> str:
    unproven = summary.counts["undecided"] + summary.counts["plan_unproven"]
    more = f" The appendix has {words.counted(more_warnings, 'more warning')}." * bool(
        more_warnings
    )
    return (
        f"The answer is proven for every refused person{f' but {unproven:,}' * bool(unproven)}, "
        f"under the auditor's rules of what people can change. It is no legal verdict.{more}"
    )


def adverse_impact(summary: Summary) -> tuple[Line, list[float]] | None:
    """The lowest ratio of a lower approval rate to a higher, with its gap and its interval."""
    singles, found = set(summary.single_groups), []
    for gap in summary.tables["gaps"].filter(metric="approval_rate").iter_rows(named=True):
        ratios = [gap["ratio"], gap["ratio_low"], gap["ratio_high"]]
        if group_of(gap) in singles and gap["verdict"] != "too_few" and None not in ratios:
            flipped = [1 / x if x else float("inf") for x in (ratios[0], ratios[2], ratios[1])]
            found.append((gap, ratios if ratios[0] <= 1 else flipped))
    return min(found, key=lambda pair: pair[1][0], default=None)


def adverse_impact_words(summary: Summary, context: Context) -> tuple[str, str] | None:
    if (lowest := adverse_impact(summary)) is None:
        return None
    gap, (ratio, low, high) = lowest
    lower, higher = (
        who(summary, g, context.names) for g in pair_of(gap)[:: 1 if gap["ratio"] <= 1 else -1]
    )
    return f"{ratio:.2f}", f"(95% interval {low:.2f} to {high:.2f}): {lower} against {higher}"


def _share(summary: Summary, metric: str) -> float | None:
    """Of those who lack the thing."""
    value = summary.figures.get((OVERALL, metric), {}).get("value")
    return None if value is None else 1 - value


def _figures(summary: Summary, context: Context) -> Iterator[tuple[str, str]]:
    refused = _share(summary, "approval_rate")
    yield (
        ("are refused", words.percent(refused))
        if refused is not None
        else ("are refused", words.count(summary.counts["refused"]))
    )
    by_margin = f" by a margin of {context.policy.margin:g}" * bool(context.policy.margin)
    yield (
        f"of the refused have no way back{by_margin}",
        words.percent(_share(summary, "recourse_rate")),
    )
    cost = summary.figures.get((OVERALL, "median_cost"), {}).get("value")
    worth = as_much_as(cost or 0.0, summary, context)
    yield "is the median cost of a way back" + (f": {worth}" if worth else ""), words.number(cost)
    if lowest := adverse_impact_words(summary, context):
        yield (
            f"is the lowest ratio of approval rates, or adverse-impact ratio {lowest[1]}",
            lowest[0],
        )
    else:
        changes = summary.figures.get((OVERALL, "mean_changes"), {}).get("value")
        yield "changes make up the average plan", words.number(changes)


def _flow(summary: Summary, context: Context) -> Flow:
    counts = summary.counts

    def bands(whole: str, *parts: tuple[str, str, str]) -> list[Band]:
        return [
            Band(f"{counts[name]:,} {text}", counts[name] / counts[whole], tone)  # type: ignore[arg-type]
            for name, text, tone in parts
            if counts.get(name)
        ]

    everyone = bands(
        "people",
        ("approved", "approved", "good"),
        ("refused", "refused", "refused"),
        ("excluded", "excluded", "apart"),
        ("invalid", "unreadable", "apart"),
    )
    refused = bands(
        "refused",
        ("plan_found", "have a way back", "plan"),
        ("no_recourse", "have none", "none"),
        ("undecided", "undecided", "apart"),
    )
    title = "rows, before weighting" if context.weight else "applied"
    rows = [(f"{counts['people']:,} {title}", everyone), ("Of the refused", refused)]
    return Flow([row for row in rows if row[1]])


def _conclusions(disclosed: Disclosed, stated: Sequence[Stated], context: Context) -> Block:
    from recourse_engine.report.gap_chart import gap_chart  # Matplotlib is slow to import

    summary, names, shown = disclosed.summary, context.names, stated[:MOST_CONCLUSIONS]
    numbered = [
        (at, gap)
        for rank in (0, 1)
        for at, each in enumerate(shown, 1)
        for gap in each.leading[rank : rank + 1]
    ]
    rows = [
        (f"{at}. {row_label(summary, group_of(gap), names)}", gap)
        for at, gap in sorted(numbered[:MOST_CHART_ROWS], key=lambda pair: pair[0])
    ]
    if not stated:
        gaps = (summary.line("gaps", g, metric="recourse_rate") for g in summary.single_groups)
        tested = [gap for gap in gaps if gap and gap["verdict"] != "too_few"][:MOST_CHART_ROWS]
        rows = [(row_label(summary, group_of(gap), names), gap) for gap in tested]
    chart = gap_chart("Each group against its reference", rows, summary, context.statistics)
    return Beside(
        list(conclusion_sentences(stated)) or [none_found(disclosed)], chart, bool(stated)
    )


def overview(summary: Summary, context: Context) -> Iterator[str]:
    """The same figures as sentences, for the terminal and for Prefect."""
    counts, margin = summary.counts, context.policy.margin
    refused = counts["refused"]
    judged = words.counted(counts["approved"] + refused, "person", "people")
    if excluded := counts.get("excluded"):
        yield f"{words.counted(excluded, 'row is', 'rows are')} excluded."
    yield f"The model refuses {f'{refused:,}' if refused else 'none'} of {judged}."
    if not refused:
        return
    by_margin = f" by a margin of {margin:g}" * bool(margin)
    share = words.percent(counts["plan_found"] / refused)
    yield (
        f"A change that wins approval{by_margin} exists for {counts['plan_found']:,} of them "
        f"({share})."
    )
    if stuck := counts["no_recourse"]:
        yield (
            f"For {stuck:,} ({words.percent(stuck / refused)}) it is proven that no allowed "
            f"change does."
        )
    if counts["undecided"]:
        yield f"For {counts['undecided']:,} the search ended undecided."
    if context.weight:
        yield (
            f"With the weights, {words.percent(_share(summary, 'recourse_rate'))} have no way back."
        )
    cost = summary.figures.get((OVERALL, "median_cost"))
    if cost and cost["value"] is not None:
        interval, worth = (
            words.span(cost["low"], cost["high"], words.number),
            as_much_as(cost["value"], summary, context),
        )
        yield (
            f"The median cost of the cheapest plan is {words.number(cost['value'])} "
            f"(95% interval {interval}){f', {worth}' if worth else ''}."
        )
    if lowest := adverse_impact_words(summary, context):
        yield f"The lowest adverse-impact ratio is {lowest[0]} {lowest[1]}."
