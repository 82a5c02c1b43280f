"""What weakens an audit's conclusions, in sentences for page one and for the terminal."""

import math
from collections.abc import Iterator
from dataclasses import astuple
from operator import attrgetter

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Basis, Gap, Verdict
from recourse_engine.analysis.gaps.like_for_like import AdjustedGap
from recourse_engine.analysis.lender.scores import Accuracy
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.plans.checks import IMPLAUSIBLE, Check
from recourse_engine.model.heads import Average, Called
from recourse_engine.population.protected import looks_protected
from recourse_engine.report.context import Context
from recourse_engine.report.wording.checks import FAULTS, result_of
from recourse_engine.report.wording.conclusions import main_conclusions
from recourse_engine.report.wording.findings import AMONG, UNDER_SCENARIO, scenarios_by_verdict

UNEVEN, MOST_NAMED, MOST_ON_PAGE_ONE = 0.01, 5, 3
POOR_AUC = 0.6
LEFT_OUT = (
    (Count.excluded, Count.people, "are excluded"),
    (Count.invalid, Count.people, "can't be read"),
    (Count.undecided, Count.refused, "are undecided"),
)


def caveats_by_page(context: Context) -> tuple[list[str], list[str]]:
    """Those for page one, and those for the appendix."""
    first, others = list(_essentials(context)), list(_caveats(context))
    room = max(MOST_ON_PAGE_ONE - len(first), 0)
    grave = [notice for notice in context.summary.notices if notice.is_grave]
    said = {notice.code: notice for notice in reversed(grave)}
    unsaid = (x for x in context.summary.notices if x is not said.get(x.code))
    return [*first, *others[:room]], [*others[room:], *(notice.sentence for notice in unsaid)]


def left_out(context: Context) -> Iterator[str]:
    """For each attribute, the group that has most of its people in no figure, if it stands out."""
    summary = context.summary
    for count, among, what in LEFT_OUT:
        overall = summary.count(count) / max(summary.count(among), 1)
        for split in summary.single_splits:
            shares = {
                g: summary.figure(count, g).value / (summary.figure(among, g).value or math.nan)
                for g in split.groups
            }
            if uneven := [group for group in shares if shares[group] > overall + UNEVEN]:
                worst = max(uneven, key=shares.__getitem__)
                yield (
                    f"Among {context.names.people(worst)}, {words.percent(shares[worst])} of the "
                    f"{AMONG[among]} {what}, against {words.percent(overall)} overall. Leaving "
                    "them out can make or hide a gap."
                )


def blank_records(context: Context) -> Iterator[str]:
    if (result := result_of(context.summary, Check.blank_record)) and result.failed:
        yield (
            f"{words.percent(result.value.value)} of those with no way back have one and the same "
            "record, as people with no credit file do."
        )


def overrides(context: Context) -> Iterator[str]:
    if (summary := context.summary).level(Count.override_declined):
        declined = words.counted(summary.count(Count.override_declined), "person", "people")
        yield (
            f"The lender declined {declined} whom the model approves, so they get no plan here. "
            f"It approved {summary.count(Count.override_approved):,} whom the model refuses."
        )


def poor_accuracy(context: Context) -> Iterator[str]:
    for row in (x for x in context.summary.rows(Accuracy) if x.auc.value < POOR_AUC):
        yield f"The model tells good outcomes from bad ones poorly: its AUC is {row.auc.value:.2f}."


def _essentials(context: Context) -> Iterator[str]:
    """Page one has all of these, however many other caveats there are."""
    if context.settings.report.draft:
        yield "This is a draft. Its rules are guesses that nobody has reviewed. Don't rely on it."
    grave = [notice for notice in context.summary.notices if notice.is_grave]
    for code in dict.fromkeys(notice.code for notice in grave):
        first, *rest = (notice.sentence for notice in grave if notice.code == code)
        more = f" The appendix has {len(rest)} more like it." * bool(rest)
        reason = context.settings.accept.get(code)
        yield first + more + (f" The auditor accepted this: “{reason}”" if reason else "")
    if not context.policy.rules:
        yield "The rules let nothing change, so no refused person can have a way back."
    yield " ".join(filter(None, [route(context), _how_checked(context), _groups_read(context)]))


def route(context: Context) -> str:
    model = context.judge.model
    if isinstance(model.head, Called):
        how = ", but for those that bounds on the network rule out" * model.head.is_network
        return (
            f"The model was called, not read. {model.reading_note} "
            f"Plans were tried cheapest first{how}."
        )
    notes = [model.reading_note] * bool(model.reading_note)
    notes += ["its calibration moves the cut-off"] * bool(model.calibration)
    if isinstance(model.head, Average):
        how = "bounded" if context.manifest.route == "search" else "scored for plan after plan"
        notes += [f"each of the {len(model.head.members)} scores that it averages was {how}"]
    return f"The model was read and searched exactly{': ' * bool(notes)}{'; '.join(notes)}."


def _how_checked(context: Context) -> str:
    if context.manifest.agreement is None:
        return "This run doesn't record whether its scores were checked against the lender's."
    rows, scored, plans = astuple(context.manifest.agreement)
    plans_too = f" and {words.counted(plans, 'plan')}" * bool(plans)
    checks = [f"the model's own library on {words.counted(rows, 'row')}{plans_too}"] * bool(rows)
    checks += [f"the lender's recorded scores on {words.counted(scored, 'row')}"] * bool(scored)
    if not checks:
        return "The scores were not checked against the model's library or the lender's scores."
    rest = " They were not checked against the lender's scores." * (not scored)
    return f"The scores agree with {', and with '.join(checks)}.{rest}"


def _groups_read(context: Context) -> str:
    judge, groups = context.judge, {spec.name for spec in context.manifest.attributes}
    dummies = [x for name in groups for x in judge.model.inputs if x.startswith(f"{name}_")]
    sentences = []
    for subject, names in (
        ("model itself takes", judge.model.inputs),
        ("lender's other rules take", dict.fromkeys(judge.decision_columns)),
    ):
        read = [x for x in names if x in (*groups, *dummies) or looks_protected(x)]
        labels = [context.names.feature(name) for name in read[:MOST_NAMED]]
        labels += [f"{len(read[MOST_NAMED:])} more"] * bool(read[MOST_NAMED:])
        sentences += [f"The {subject} {words.joined(labels)} as input."] * bool(read)
    return " ".join(sentences) or "The model reads no group's column." * bool(groups)


def _caveats(context: Context) -> Iterator[str]:
    """The gravest come first."""
    summary = context.summary
    yield from poor_accuracy(context)
    for number, conclusion in enumerate(main_conclusions(context), start=1):
        for gap in (gap for gap in conclusion.leading if isinstance(gap, Gap)):
            if found := words.joined(_undone(gap, context)):
                yield f"In conclusion {number}, the gap in the {gap.metric.words} {found}."
    for count, among, what in LEFT_OUT:
        if people := summary.count(count):
            yield f"{people:,} of the {summary.count(among):,} {AMONG[among]} {what}."
    yield from blank_records(context)
    results = filter(None, (result_of(summary, check) for check in IMPLAUSIBLE))
    if (worst := max(results, key=attrgetter("failed"), default=None)) and worst.failed:
        share = words.percent(worst.value.value)
        yield f"{share} of the plans {FAULTS[worst.check]}, so they may be unrealistic."
    yield from left_out(context)
    if any(split.is_estimated for split in summary.splits):
        yield "Some groups are estimated, so their gaps are only as good as that estimate."


def _undone(gap: Gap, context: Context) -> Iterator[str]:
    under = scenarios_by_verdict(gap, context)
    for verdict in (Verdict.reversed, Verdict.gone, Verdict.unclear):
        if verdict in under:
            yield f"{UNDER_SCENARIO[verdict]} under other rules ({under[verdict]})"
    adjusted = context.summary.gap(AdjustedGap, gap.group, gap.metric)
    if gap.basis == Basis.regression:
        return
    if adjusted is None and context.settings.groups.controls and not gap.group.levels[1:]:
        yield "can't be compared like for like, as nobody has a counterpart"
    elif adjusted and not adjusted.flagged:
        yield "is no finding when like is compared with like"
    elif adjusted and adjusted.is_above != gap.is_above:
        yield "is reversed when like is compared with like"
