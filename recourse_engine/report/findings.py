"""Findings in plain sentences, and the opening of the report."""

import math
from collections import Counter
from collections.abc import Iterator

from recourse_engine.analysis.comparison import Line
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.report import words
from recourse_engine.report.context import Context
from recourse_engine.report.disclosure import Disclosed
from recourse_engine.report.document import Block, Bullets, Heading, Paragraph, Table

LEADING_METRICS = ("recourse_rate", "mean_cost", "approval_rate", "median_cost")
GROUPS_IN_SENTENCES, SENTENCES_A_GROUP, SENTENCES_AN_INTERSECTION = 12, 3, 1
MOST_VEILED = 12
UNEVEN = 0.01
AMONG = {"people": "people", "refused": "refused people", "plan_found": "people with a plan"}
VERDICTS = {
    "flagged": "finding",
    "borderline": "real, but borderline",
    "unclear": "can't tell",
    "small": "no material gap",
    "too_few": "too few people",
}
OTHER_VERDICTS = (
    ("borderline", "{:,} found a real gap just short of that size"),
    ("small", "{:,} found no material gap"),
    ("unclear", "{:,} could not tell"),
    ("too_few", "{:,} had too few people to tell"),
)
UNDER_SCENARIO = {
    "holds": "holds",
    "reversed": "is reversed",
    "gone": "is gone",
    "unclear": "is unclear",
    "too_few": "has too few people to tell",
    "unaffected": "is unaffected",
    "not_comparable": "can't be compared",
}


def formatter(summary: Summary, metric: str) -> words.Format:
    return words.percent if summary.metrics[metric]["kind"] == "rate" else words.cost


def gap_size(summary: Summary, gap: Line) -> tuple[str, str]:
    """The gap and its interval: points for a rate, and a ratio for a cost."""
    if summary.metrics[gap["metric"]]["kind"] == "rate":
        size = f"{words.points(gap['difference'])} points"
        return size, words.span(gap["low"], gap["high"], words.points)
    if gap["ratio"] is None:
        return words.ABSENT, ""
    if math.isinf(gap["difference"]):
        return f"beyond reach for {'this group' if gap['difference'] > 0 else 'the other'}", ""
    size = f"{words.number(gap['ratio'])} times"
    return size, words.span(gap["ratio_low"], gap["ratio_high"], words.number)


def finding_sentence(summary: Summary, gap: Line) -> str:
    metric, group = gap["metric"], group_of(gap)
    pair = group, Group(group.attribute, gap["reference"])
    size, interval = gap_size(summary, gap)
    is_higher, is_rate = gap["difference"] > 0, summary.metrics[metric]["kind"] == "rate"
    way = "higher" if is_higher else "lower"
    comparison = f"{way} for {words.group_name(group)} than for {pair[1].label}"
    if (group, metric) in summary.figures:
        values = _both(summary, pair, metric, formatter(summary, metric))
        size = f"a gap of {size}" if is_rate else f"a ratio of {words.number(gap['ratio'])}"
        claim = f"The {summary.metrics[metric]['words']} is {comparison}: {values}"
        claim += f", {size}" if interval else ""
    else:
        claim = f"The {words.CURVE} is {comparison}: at its widest, a gap of {size}"
    among = AMONG[summary.metrics[metric]["among"]]
    people = f"{words.count(gap['people'])} and {words.count(gap['reference_people'])} {among}"
    if gap["people"] is None:
        people = (
            f"those with a plan among {_both(summary, pair, 'refused', words.count, 'and')} refused"
        )
    sentence = f"{claim} ({f'95% interval {interval}; ' if interval else ''}{people})."
    return sentence if is_rate else f"{sentence} {_no_recourse(summary, pair)}"


def _both(
    summary: Summary,
    pair: tuple[Group, Group],
    metric: str,
    show: words.Format,
    link: str = "against",
) -> str:
    values = (summary.figures[group, metric]["value"] for group in pair)
    return f" {link} ".join(map(show, values))


def _no_recourse(summary: Summary, pair: tuple[Group, Group]) -> str:
    if any((group, "recourse_rate") not in summary.figures for group in pair):
        return "The shares with no recourse are hidden, because a count is small."
    if not any(summary.figures[group, "no_recourse"]["value"] for group in pair):
        return "Nobody in either group is proven to have no recourse."
    proven = (
        summary.figures[group, "no_recourse"]["value"] / summary.figures[group, "refused"]["value"]
        for group in pair
    )
    return f"Of the refused, {' against '.join(map(words.percent, proven))} have no recourse."


def findings_by_group(summary: Summary) -> dict[Group, list[Line]]:
    """Single attributes come first, and larger groups before smaller ones."""
    parts = {split["attribute"]: len(split["parts"]) for split in summary.attributes}

    def rank(gap: Line) -> tuple[int, float, Group, int]:
        refused = summary.figures[group_of(gap), "refused"]["value"]
        place = (*LEADING_METRICS, gap["metric"]).index(gap["metric"])
        return parts[gap["attribute"]], -refused, group_of(gap), place

    by_group: dict[Group, list[Line]] = {}
    for gap in sorted(summary.findings, key=rank):
        by_group.setdefault(group_of(gap), []).append(gap)
    return by_group


def overview(summary: Summary, margin: float) -> list[str]:
    counts = summary.counts
    refused = counts["refused"]
    judged = words.counted(counts["people"] - counts["invalid"], "person", "people")
    if not refused:
        return [f"The model refuses none of {judged}."]
    sentences = [
        f"The model refuses {refused:,} of {judged}.",
        f"A change that wins approval{_by(margin)} exists for {counts['plan_found']:,} of them "
        f"({words.percent(counts['plan_found'] / refused)}).",
    ]
    if stuck := counts["no_recourse"]:
        share = words.percent(stuck / refused)
        sentences.append(f"For {stuck:,} ({share}) it is proven that no allowed change does.")
    if counts["undecided"]:
        sentences.append(f"For {counts['undecided']:,} the search ended undecided.")
    cost = summary.figures.get((OVERALL, "median_cost"))
    if cost and cost["value"] is not None:
        interval = words.span(cost["low"], cost["high"], words.number)
        sentences.append(
            f"The median cost of the cheapest plan is {words.number(cost['value'])} "
            f"(95% interval {interval})."
        )
    return sentences


def left_out(summary: Summary) -> Iterator[str]:
    """For each attribute, the group that has most of its people in no figure, if it stands out."""
    for name, among, what in (
        ("invalid", "people", "can't be read"),
        ("undecided", "refused", "are undecided"),
    ):
        overall = summary.counts[name] / max(summary.counts[among], 1)
        for split in (split for split in summary.attributes if len(split["parts"]) == 1):
            groups = (Group(split["attribute"], label) for label in split["groups"])
            shares = {
                group: summary.figures[group, name]["value"] / total
                for group in groups
                if (group, name) in summary.figures
                and (total := summary.figures.get((group, among), {}).get("value"))
            }
            worst = max(shares, key=shares.__getitem__, default=None)
            if worst and shares[worst] > overall + UNEVEN:
                yield (
                    f"In {words.group_name(worst)}, {words.percent(shares[worst])} of the "
                    f"{AMONG[among]} {what}, against {words.percent(overall)} overall. Leaving "
                    "them out can make or hide a gap."
                )


def _by(margin: float) -> str:
    return f" by a margin of {margin:g}" if margin else ""


def findings_section(disclosed: Disclosed, context: Context, doubts: list[str]) -> Iterator[Block]:
    summary = disclosed.summary
    yield Heading("Findings")
    yield Paragraph(" ".join(overview(summary, context.policy.margin)))
    yield from (
        Paragraph(words.capital(warning), "warning")
        for warning in [*context.warnings, *left_out(summary), *doubts]
    )
    yield Paragraph(_tally_of_verdicts(disclosed))
    if read := [
        s["attribute"] for s in summary.attributes if s["attribute"] in context.model.inputs
    ]:
        yield Paragraph(f"The model itself takes {words.joined(read)} as input.")
    yield Paragraph(
        f"Recourse is an allowed change that would win approval{_by(context.policy.margin)}, and "
        "the recourse rate is the share of refused people who have one. Where the auditor set no "
        f"weight or price, {COST_IN_SHORT[context.policy.measure]} This report measures, and "
        "passes no legal verdict.",
        "note",
    )
    yield from _findings_in_sentences(summary)
    yield from _veiled_findings(disclosed)


def _findings_in_sentences(summary: Summary) -> Iterator[Block]:
    by_group = findings_by_group(summary)
    single = {split["attribute"] for split in summary.attributes if len(split["parts"]) == 1}
    for group, gaps in list(by_group.items())[:GROUPS_IN_SENTENCES]:
        count = words.counted(len(gaps), "finding")
        yield Heading(f"{words.group_name(group)} against {gaps[0]['reference']}: {count}", 4)
        most = SENTENCES_A_GROUP if group.attribute in single else SENTENCES_AN_INTERSECTION
        yield Bullets([_with_scenarios(summary, gap) for gap in gaps[:most]])
    if rest := [words.group_name(group) for group in list(by_group)[GROUPS_IN_SENTENCES:]]:
        yield Heading("Other groups with findings", 4)
        yield Paragraph(f"{'; '.join(rest)}.")
    if by_group:
        yield Paragraph("These are each group's main findings. The appendix has them all.", "note")


COST_IN_SHORT = {
    "distance": "a cost of 1 is about one typical difference between people, in one feature.",
    "percentile": "a cost of 0.1 is a move past a tenth of all people, in one feature.",
    "changes": "a plan costs as much as it has changes.",
}


def _tally_of_verdicts(disclosed: Disclosed) -> str:
    summary = disclosed.summary
    if not summary.attributes:
        return "The audit names no groups, so none were compared."
    sentences = [
        f"The audit has {words.counted(len(disclosed.all_findings), 'finding')}. A finding is a "
        "gap between groups that is both large enough to matter and too large to put down to "
        "chance."
    ]
    verdicts = Counter(summary.tables["gaps"]["verdict"])
    if others := [text.format(verdicts[key]) for key, text in OTHER_VERDICTS if verdicts[key]]:
        sentences.append(f"Of the other comparisons shown here, {words.joined(others)}.")
    if verdicts["unclear"] or verdicts["too_few"]:
        sentences.append("Not being able to tell doesn't mean that there is no gap.")
    return " ".join(sentences)


def _veiled_findings(disclosed: Disclosed) -> Iterator[Block]:
    if not disclosed.veiled:
        return
    yield Heading(f"With hidden figures: {words.counted(len(disclosed.veiled), 'finding')}", 4)
    yield Paragraph(
        "Their exact figures would reveal the count of a very small group. The auditor has them "
        "in summary.json."
    )
    sentences = list(dict.fromkeys(line["sentence"] for line in disclosed.veiled))
    rest = len(sentences[MOST_VEILED:])
    yield Bullets(sentences[:MOST_VEILED] + [f"And {rest:,} more."] * bool(rest))


def _with_scenarios(summary: Summary, gap: Line) -> str:
    by_verdict: dict[str, list[str]] = {}
    for scenario, verdict in _scenario_verdicts(summary, gap).items():
        if verdict != "unaffected":
            by_verdict.setdefault(verdict, []).append(f"“{scenario}”")
    under = [
        f"{UNDER_SCENARIO[key]} under {words.joined(names)}" for key, names in by_verdict.items()
    ]
    return finding_sentence(summary, gap) + (f" This {'; it '.join(under)}." if under else "")


def _scenario_verdicts(summary: Summary, gap: Line) -> dict[str, str]:
    return summary.scenario_verdicts.get((*group_of(gap), gap["metric"]), {})


def findings_table(summary: Summary, context: Context) -> Table:
    rows = []
    for group, gaps in findings_by_group(summary).items():
        for gap in gaps:
            under = _scenario_verdicts(summary, gap).items()
            scenarios = "; ".join(
                f"{name}: {UNDER_SCENARIO[verdict].removeprefix('is ')}" for name, verdict in under
            )
            rows.append(
                [
                    f"{group.label}\n{group.attribute}, against {gap['reference']}",
                    f"{words.capital(summary.metrics[gap['metric']]['words'])}\n{scenarios}".strip(),
                    "\n".join(gap_size(summary, gap)),
                    f"{words.count(gap['people'])}\nagainst {words.count(gap['reference_people'])}",
                    "<0.001" if gap["p_value"] < 0.001 else f"{gap['p_value']:.3f}",
                ]
            )
    metric = "Metric, and under scenarios" if context.scenarios else "Metric"
    return Table("Every finding", ["Group", metric, "Gap", "People", "Adjusted p"], rows, 2, True)
