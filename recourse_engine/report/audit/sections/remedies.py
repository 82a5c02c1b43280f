"""Why people have no way back, what each remedy would do, and every cut-off."""

from collections.abc import Iterator, Sequence

from recourse_engine import words
from recourse_engine.analysis.gaps.remedies import Freed, Remedy, RemedyGap
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.lender.scores import CutoffPoint
from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, RECOURSE, Metric
from recourse_engine.documents import charts
from recourse_engine.documents.blocks import Block, Chart, Heading, Paragraph, Table
from recourse_engine.policy.barriers import Kind
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.audit.sections.groups import most_telling
from recourse_engine.report.context import Context
from recourse_engine.report.wording.conclusions import main_conclusions
from recourse_engine.report.wording.remedies import effects, name_of_barrier, ranked_barriers
from recourse_engine.report.wording.rules import changed_terms, differences

MOST_BARRIERS, BARRIER_GROUPS, MOST_OPEN_REMEDIES = 4, 4, 3


def _compared_groups(context: Context, most: int) -> list[Group]:
    """Those of the conclusions with their references, and then the others."""
    gaps = (gap for each in main_conclusions(context) for gap in each.leading[:1])
    singles, pairs = context.summary.single_groups, ((x.group, x.reference) for x in gaps)
    groups = dict.fromkeys(
        [*(group for pair in pairs for group in pair), *most_telling(context)[0]]
    )
    return [group for group in groups if group in singles][:most]


def _barriers(context: Context) -> Iterator[Block]:
    if not (barriers := ranked_barriers(context)):
        return
    yield Heading("Why people have no way back", short="Barriers", anchor="barriers")
    freeing = [barrier for barrier in barriers if barrier.value.value]
    yield Paragraph(
        f"Each of {len(barriers)} rules was lifted alone, and {barriers[0].people:,} people with "
        f"no way back were solved again. The shares "
        "overlap, since several rules can each free the same person. A fixed feature was let move "
        "to any value."
    )
    groups = [OVERALL, *_compared_groups(context, BARRIER_GROUPS)]

    def cell(barrier: Freed, group: Group) -> str:
        own = (x for x in context.summary.rows(Freed, group) if x.rule == barrier.rule)
        found = next((x for x in own if x.kind == barrier.kind), None)
        return words.percent(found.value.value) if found else words.ABSENT

    rows = [
        [words.capital(name_of_barrier(x, context)), *(cell(x, group) for group in groups)]
        for x in freeing
        if x
        in [y for y in freeing if (y.kind == Kind.fixed) == (x.kind == Kind.fixed)][:MOST_BARRIERS]
    ]
    if rows:
        caption = "Who would have a way back without the rule (the largest; the workbook has all)"
        yield Table(caption, ["Rule", *map(context.names.row, groups)], rows)


def _remedies(context: Context) -> Iterator[Block]:
    blocks = list[Block](_cutoffs(context))
    for name in list(context.manifest.terms)[:MOST_OPEN_REMEDIES]:
        blocks += _scenario(name, context)
    if blocks:
        yield from (
            Heading("What would help, and at what price", short="Remedies", anchor="remedies"),
            *blocks,
        )


def _more_remedies(context: Context) -> Iterator[Block]:
    for name in list(context.manifest.terms)[MOST_OPEN_REMEDIES:]:
        yield from _scenario(name, context)


def _scenario(name: str, context: Context) -> Iterator[Block]:
    summary, (groups, note) = context.summary, most_telling(context)
    sentences = list(changed_terms(context.judge, context.manifest.terms[name]))
    sentences += differences(context.policy, context.manifest.scenarios[name], context.names)
    found = {
        x.group: x
        for g in (OVERALL, *groups)
        for x in summary.rows(Remedy, g)
        if x.scenario == name
    }
    sentences += effects("It", found[OVERALL], context) if OVERALL in found else ()
    yield from (Heading(f"Remedy “{name}”", 3), Paragraph(" ".join(sentences)))
    columns = {
        "Newly approved": "newly_approved",
        "Newly refused": "newly_refused",
        "Their bad outcomes": "defaults",
        "Stuck now freed": "gain_recourse",
    }
    columns = {
        k: x for k, x in columns.items() if any(getattr(y, x).value > 0 for y in found.values())
    }
    gaps = {
        APPROVAL: "Gap in approval",
        RECOURSE: "Gap in recourse",
        MEAN_COST: "Ratio of mean costs",
    }
    rows = [
        [
            context.names.row(group),
            *(words.percent(getattr(remedy, field).value) for field in columns.values()),
            *(_gap_cell(summary.rows(RemedyGap, group), name, metric) for metric in gaps),
        ]
        for group, remedy in found.items()
    ]
    caption = f"By group{note}. Under each gap stands the 95% interval of its change."
    yield Table(caption, ["Group", *columns, *gaps.values()], rows)


def _gap_cell(gaps: Sequence[RemedyGap], scenario: str, metric: Metric) -> str:
    gap = next((x for x in gaps if (x.scenario, x.metric) == (scenario, metric)), None)
    if gap is None:
        return words.ABSENT
    show = words.points if metric.is_rate else "{:.2f}".format
    return f"{show(gap.before)} → {show(gap.gap.value)}\n{words.span(*gap.change[1:], show)}"


def _cutoffs(context: Context) -> Iterator[Chart]:
    summary, everyone = context.summary, context.summary.rows(CutoffPoint)
    if len(everyone) < 3:
        return
    groups = [OVERALL, *_compared_groups(context, BARRIER_GROUPS)]
    approved = [
        charts.Curve(
            context.names.row(group), [x.cutoff for x in points], [x.value.value for x in points]
        )
        for group in groups
        if (points := summary.rows(CutoffPoint, group))
    ]
    now = next(point.cutoff for point in everyone if not point.tightening)
    axis = max(x.cutoff for x in everyone), now, context.judge.decision.target is None
    along = "by a change of the cut-off" if context.judge.links.threshold else "by cut-off"
    panels = [charts.curves(f"Approved by the model, {along}", approved, *axis)]
    bad = [
        charts.Curve(label, [x.cutoff for x in points], [x.defaults.value for x in points])
        for label, side in (("Among the newly approved", -1), ("Among the newly refused", 1))
        if (points := [x for x in everyone if x.defaults.exists and x.tightening * side > 0])
    ]
    reading = "The upright line is the present cut-off. The workbook has every group."
    if bad:
        panels.append(charts.curves(f"Bad outcomes, {along}", bad, *axis))
    if context.settings.population.outcome and not any(
        x.defaults.exists and x.tightening < 0 for x in everyone
    ):
        reading += " Most of the refused have no known outcome, so their defaults can't be drawn."
    yield Chart("What each cut-off would do", reading, panels)


BARRIERS, REMEDIES = Section(20, _barriers), Section(50, _remedies)
MORE_REMEDIES = Section(APPENDIX + 40, _more_remedies)
