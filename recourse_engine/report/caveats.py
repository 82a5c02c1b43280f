"""What weakens an audit's conclusions, in sentences for page one and for the terminal."""

from collections.abc import Iterator, Sequence

from recourse_engine.analysis.checks import IMPLAUSIBLE, Check
from recourse_engine.analysis.groups import Group, Line
from recourse_engine.analysis.summary import Summary, group_of
from recourse_engine.report import words
from recourse_engine.report.checks import FAULTS
from recourse_engine.report.conclusions import MOST_CONCLUSIONS, Stated
from recourse_engine.report.context import Context
from recourse_engine.report.findings import AMONG, UNDER_SCENARIO, who

UNEVEN = 0.01
LEFT_OUT = (
    ("excluded", "people", "are excluded"),
    ("invalid", "people", "can't be read"),
    ("undecided", "refused", "are undecided"),
)


def left_out(summary: Summary, context: Context) -> Iterator[str]:
    """For each attribute, the group that has most of its people in no figure, if it stands out."""
    for name, among, what in LEFT_OUT:
        overall = summary.counts.get(name, 0) / max(summary.counts[among], 1)
        for split in summary.single_attributes:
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
                    f"Among {who(summary, worst, context.names)}, "
                    f"{words.percent(shares[worst])} of "
                    f"the {AMONG[among]} {what}, against {words.percent(overall)} overall. Leaving "
                    "them out can make or hide a gap."
                )


def blank_records(summary: Summary) -> Iterator[str]:
    if (line := summary.line("checks", check=Check.blank_record)) and line["failed"]:
        yield (
            f"{words.percent(line['value'])} of those with no way back have one and the same "
            "record, as people with no credit file do."
        )


def overrides(summary: Summary) -> Iterator[str]:
    if "override_declined" in summary.counts:
        counts = summary.counts
        yield (
            f"The lender declined {words.counted(counts['override_declined'], 'person', 'people')} "
            "whom the model approves, so they get no plan here. It approved "
            f"{counts['override_approved']:,} whom the model refuses."
        )


def is_grave(warning: str) -> bool:
    """A warning that the input may be misread says so in capitals."""
    return any(mark in warning for mark in ("CHECK THE", "MOST VALUES", "is EMPTY"))


def caveats(summary: Summary, stated: Sequence[Stated], context: Context) -> Iterator[str]:
    """The gravest come first."""
    yield from (warning for warning in summary.warnings if is_grave(warning))
    yield from _undone(summary, stated[:MOST_CONCLUSIONS], context)
    counts = summary.counts
    for name, among, what in LEFT_OUT:
        if counts.get(name):
            yield (f"{counts[name]:,} of the {counts[among]:,} {AMONG[among]} {what}.")
    yield from blank_records(summary)
    lines = [summary.line("checks", check=check, subject=None) for check in IMPLAUSIBLE]
    if (worst := max(filter(None, lines), key=lambda x: x["failed"], default=None)) and worst[
        "failed"
    ]:
        yield (
            f"{words.percent(worst['value'])} of the plans {FAULTS[Check(worst['check'])]}, so "
            "they may be unrealistic."
        )
    if read := [
        s["attribute"] for s in summary.attributes if s["attribute"] in context.model.inputs
    ]:
        yield f"The model itself takes {words.joined(map(context.names.feature, read))} as input."
    yield from overrides(summary)
    yield from left_out(summary, context)
    if any(split["estimated"] for split in summary.attributes):
        yield "Some groups are estimated, not recorded, which tends to shrink their gaps."


def _undone(summary: Summary, stated: Sequence[Stated], context: Context) -> Iterator[str]:
    for number, each in enumerate(stated, start=1):
        for gap in each.leading:
            if doubts := list(_doubts(summary, gap, bool(context.controls))):
                metric = summary.metrics[gap["metric"]]["words"]
                yield f"In conclusion {number}, the gap in {metric} {words.joined(doubts)}."


def _doubts(summary: Summary, gap: Line, has_controls: bool) -> Iterator[str]:
    verdicts = summary.scenario_verdicts.get((*group_of(gap), gap["metric"]), {})
    for verdict in ("reversed", "gone", "unclear"):
        if names := [f"“{name}”" for name, found in verdicts.items() if found == verdict]:
            yield f"{UNDER_SCENARIO[verdict]} under other rules ({words.joined(names)})"
    adjusted = summary.line("adjusted", group_of(gap), metric=gap["metric"])
    if adjusted is None and has_controls and group_of(gap) in summary.single_groups:
        yield "can't be compared like for like, as nobody has a counterpart"
    elif adjusted and not adjusted["flagged"]:
        yield "is no finding when like is compared with like"
    elif adjusted and adjusted["difference"] * gap["difference"] < 0:
        yield "is reversed when like is compared with like"
