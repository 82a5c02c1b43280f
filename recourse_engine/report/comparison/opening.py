"""What a comparison of two runs holds, and the few sentences that it opens with."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.metrics import APPROVAL, RECORDED_APPROVAL, RECOURSE, Metric
from recourse_engine.analysis.over_time.across_runs import KeptPlans, MissingValues
from recourse_engine.analysis.over_time.changes import Cause, Change, GapChange, has_turned
from recourse_engine.disclosure.shown import Shown
from recourse_engine.report.context import Context

MOST_MISSING = 3
VERDICTS = {
    Change.wider: "wider",
    Change.narrower: "narrower",
    Change.same: "the same",
    Change.unclear: "unclear",
    Change.not_tested: "not tested",
}


class Comparison(NamedTuple):
    old: Context
    new: Context
    missing: tuple[Shown[list[MissingValues]], Shown[list[MissingValues]]]
    gaps: Shown[list[GapChange]]
    causes: Shown[list[Cause]]
    kept: Shown[list[KeptPlans]]
    lacking: list[str]
    """What the new decision reads, and the old run doesn't hold."""
    changed: list[str]
    """Of the model, the rules and the people."""
    is_paired: bool
    is_repriced: bool
    folders: tuple[str, str]

    def with_verdict(self, verdict: Change) -> list[GapChange]:
        """Those of single attributes come first, and then the largest."""
        settings = self.new.settings.statistics

        def rank(each: GapChange) -> tuple[int, float]:
            size = abs(each.change.value) / each.metric.material_size(settings)
            return len(each.group.levels), 0.0 if math.isnan(size) else -size

        return sorted((each for each in self.gaps.value if each.verdict == verdict), key=rank)

    def naming(self, group: Group) -> Context:
        """The run that pools the group, if either does."""
        is_new = any(group in split.groups for split in self.new.summary.splits)
        return self.new if is_new and group not in self.old.names.pools else self.old


def gap_format(metric: Metric) -> tuple[words.Format, str]:
    """With its unit. Any other gap than a rate's is the logarithm of a ratio."""
    if metric.is_rate:
        return words.points, "points"
    return lambda log: words.number(math.exp(min(log, 700))), "times"


def has_reversed(each: GapChange, comparison: Comparison) -> bool:
    size = each.metric.material_size(comparison.new.settings.statistics)
    has_moved = each.verdict in (Change.wider, Change.narrower)
    return has_moved and has_turned(each.old, each.new, each.new_error, size)


def opening(comparison: Comparison) -> list[str]:
    """At most five."""
    parts = _missing, _overall, _counts, _largest, _why
    return [sentence for part in parts for sentence in part(comparison)]


def _missing(comparison: Comparison) -> Iterator[str]:
    clauses = []
    for pair in zip(*(side.value for side in comparison.missing), strict=False):
        was, now = (
            "a few" if x.missing is None else words.percent(x.missing / (x.people or 1))
            for x in pair
        )
        label = comparison.new.names.feature(pair[1].feature)
        clauses.append(f"{label} is missing in {now} of the rows, against {was} before")
    if clauses:
        more = f", and {len(clauses[MOST_MISSING:])} more columns have moved so" * bool(
            clauses[MOST_MISSING:]
        )
        yield words.capital(f"{'; '.join(clauses[:MOST_MISSING])}{more}.")


def _overall(comparison: Comparison) -> Iterator[str]:
    clauses = []
    for metric in (RECORDED_APPROVAL, APPROVAL, RECOURSE):
        figures = [run.summary.figure(metric) for run in comparison[:2]]
        if all(figure.exists for figure in figures):
            was, now = (words.percent(figure.value) for figure in figures)
            clauses.append(
                f"the {metric.words} "
                + (f"stayed at {now}" if was == now else f"went from {was} to {now}")
            )
    if clauses:
        yield words.capital(f"{words.joined(clauses)}.")


def _counts(comparison: Comparison) -> Iterator[str]:
    counts = Counter(each.verdict for each in comparison.gaps.value)
    parts = [
        f"{counts[verdict]:,} {'is' if counts[verdict] == 1 else 'are'} {text}"
        for verdict, text in VERDICTS.items()
        if counts[verdict]
    ]
    if parts:
        none = "none is shown to be wider: " * (not counts[Change.wider])
        total = words.counted(counts.total(), "gap")
        yield f"Of {total} between groups, {none}{words.joined(parts)}."


def _leading(comparison: Comparison) -> list[GapChange]:
    return [*comparison.with_verdict(Change.wider), *comparison.with_verdict(Change.narrower)][:1]


def _largest(comparison: Comparison) -> Iterator[str]:
    for each in _leading(comparison):
        group, reference = (comparison.naming(x).names.people(x) for x in each.groups)
        show, unit = gap_format(each.metric)
        verb = "widened" if each.verdict == Change.wider else "narrowed"
        verb = "reversed" if has_reversed(each, comparison) else verb
        size = f", from {show(each.old)} to {show(each.new)} {unit}" * each.change.exists
        yield f"For {group} against {reference}, the gap in the {each.metric.words} {verb}{size}."


def _why(comparison: Comparison) -> Iterator[str]:
    changed = words.joined(f"the {cause}" for cause in comparison.changed)
    if len(comparison.changed) < 2:
        yield (
            f"Only {changed} changed."
            if changed
            else "Neither the model, the rules nor the people changed."
        )
        return
    subjects = [(x.group, x.metric, "that change") for x in _leading(comparison)]
    for group, metric, subject in (
        *subjects,
        (OVERALL, APPROVAL, f"the change in the {APPROVAL.words}"),
    ):
        if parts := [x for x in comparison.causes.value if (x.group, x.metric) == (group, metric)]:
            largest = max(parts, key=lambda part: abs(part.part.value))
            yield words.capital(
                f"{changed} changed, and most of {subject} is due to the {largest.cause}."
            )
            return
    yield words.capital(f"{changed} changed, and their parts can't be told apart.")
