"""Why people have no way back, and what each scenario would change for each group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from recourse_engine.analysis.gaps import trade_off
from recourse_engine.analysis.gaps.gap import exposures_of
from recourse_engine.analysis.gaps.scenarios import WhatIf
from recourse_engine.analysis.groups import Group, all_members, groupings
from recourse_engine.analysis.lender.scores import MOSTLY_KNOWN
from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, RECOURSE, Metric
from recourse_engine.analysis.outcomes import Count, Outcomes, Sample, counted_as
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Few, Figure, Layer, Paired, Part, Row
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.policy.barriers import Kind
from recourse_engine.solve.status import Status


def _samples(what_if: WhatIf, outcomes: Outcomes) -> dict[Group, Sample]:
    """For everyone, and the groups of each single attribute."""
    splits = groupings(len(what_if.attributes), False)
    found = all_members(what_if.attributes, splits, len(outcomes.status))
    return {group: Sample(outcomes, people, weights) for group, people, weights in found}


@dataclass(frozen=True, slots=True, kw_only=True)
class Freed(Row):
    """Among the people with no recourse who were solved again."""

    kind: Kind
    rule: str
    value: Figure
    """The interval reaches as far as the unproven could take it."""
    unproven: float

    def exposures(self) -> Iterator[Exposure]:
        shares = self.value.value, self.value.value + self.unproven
        yield Exposure(Part((self.kind, self.rule), Layer.recourse, self.people or 0, shares))


def _freed(what_if: WhatIf) -> Iterator[Freed]:
    stuck, samples = what_if.base.status == Status.infeasible, _samples(what_if, what_if.base)
    stuck &= what_if.is_lifted
    for barrier, (rows, unproven) in what_if.freed:
        cases = [np.isin(np.arange(len(stuck)), x) for x in (rows, np.append(rows, unproven))]
        for group, sample in samples.items():
            least, most = (sample.share_of(is_free, stuck) for is_free in cases)
            if least.people:
                yield Freed(
                    group=group,
                    people=round(least.people),
                    kind=barrier.kind,
                    rule=barrier.rule,
                    value=Figure.of(least)._replace(high=Figure.of(most).high),
                    unproven=most.value - least.value,
                )


@dataclass(frozen=True, slots=True, kw_only=True)
class Remedy(Row):
    """A group under a scenario. Its people are those of the sample."""

    scenario: str
    approval_rate: Figure
    recourse_rate: Figure
    mean_cost: Figure
    newly_approved: Figure
    newly_refused: Figure
    refused: int | None
    stuck: int | None
    """With no recourse before."""
    gain_recourse: Figure
    """The share of those who now have a plan, or are approved."""
    known: int | None
    """Of the newly approved, those whose outcome is known."""
    defaults: Figure

    def exposures(self) -> Iterator[Exposure]:
        for name, within, among, also in (
            ("newly_approved", Layer.approvals, self.people, ("approval_rate", "refused", "known")),
            ("newly_refused", Layer.approvals, self.people, ("approval_rate", "refused")),
            ("approval_rate", Layer.approvals, self.people, ("refused", "newly_approved")),
            ("recourse_rate", Layer.recourse, self.refused, ("mean_cost", "gain_recourse")),
            ("gain_recourse", Layer.recourse, self.stuck, ("stuck", "recourse_rate")),
            ("defaults", Layer.approvals, self.known, ("known",)),
        ):
            shares = (getattr(self, name).value,)
            yield Exposure(Part((name, self.scenario), within, among or 0, shares), (name, *also))


def _remedies(what_if: WhatIf) -> Iterator[Remedy]:
    was_approved, was_stuck = (
        what_if.base.status == x for x in (Status.approved, Status.infeasible)
    )
    good = np.full(len(was_stuck), math.nan) if what_if.good is None else what_if.good
    for name, (outcomes, *_) in what_if.scenarios.items():
        is_approved, everyone = outcomes.status == Status.approved, np.ones(len(good), bool)
        is_free = is_approved | counted_as(Count.plan_found, outcomes.status)
        let_in = is_approved & ~was_approved
        for group, sample in _samples(what_if, outcomes).items():
            gains, newly = sample.share_of(is_free, was_stuck), sample.share_of(let_in, let_in)
            defaults = sample.share_of(good == 0, let_in & ~np.isnan(good))
            is_telling = defaults.people >= MOSTLY_KNOWN * newly.people
            yield Remedy(
                group=group,
                scenario=name,
                people=round(sample.count(Count.audited)),
                approval_rate=Figure.of(sample.approval),
                recourse_rate=Figure.of(RECOURSE.estimate(sample)),  # type: ignore[arg-type]
                mean_cost=Figure.of(sample.plan_costs.mean()),
                newly_approved=Figure.of(sample.share_of(let_in, everyone)),
                newly_refused=Figure.of(sample.share_of(was_approved & ~is_approved, everyone)),
                refused=round(sample.count(Count.refused)),
                stuck=round(gains.people),
                gain_recourse=Figure.of(gains),
                known=round(defaults.people),
                defaults=Figure.of(defaults) if is_telling else NO_FIGURE,
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class RemedyGap(Row):
    """A difference of rates or a ratio of mean costs, and its change on the same people."""

    scenario: str
    reference: Group
    metric: Metric
    reference_people: int | None
    gap: Figure
    change: Figure

    @property
    def before(self) -> float:
        after, change = self.gap.value, self.change.value
        return after - change if self.metric.is_rate else after / change

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.group, self.reference

    def exposures(self) -> Iterator[Exposure]:
        yield from (*exposures_of(self.metric), Exposure(Few(self.reference_people)))
        names = (
            ("approval_rate", "newly_approved", "newly_refused"),
            ("recourse_rate", "gain_recourse"),
        )
        layer = Layer.recourse if self.metric.rests_on_plans else Layer.approvals
        yield from (
            Exposure(Part((x, self.scenario), layer)) for x in names[layer == Layer.recourse]
        )


def _remedy_gaps(what_if: WhatIf) -> Iterator[RemedyGap]:
    base, membership = what_if.base, {}
    for group, sample in _samples(what_if, base).items() if what_if.scenarios else ():
        membership[group] = np.bincount(sample.people, sample.amounts, len(base.status))
    panel = trade_off.Panel(np.ones(len(base.status)), np.zeros(0), membership)
    pairs = [(x, what_if.references[x]) for x in membership if what_if.references.get(x, x) != x]
    metrics = APPROVAL, RECOURSE, MEAN_COST
    for (name, scenario), pair, metric in product(what_if.scenarios.items(), pairs, metrics):
        if pair[1] not in membership or (metric == MEAN_COST and not scenario.same_measure):
            continue
        cases = [trade_off.Tried(np.zeros(0), x.status, x.cost) for x in (scenario.outcomes, base)]
        after, before = (
            trade_off.gap(x, panel, trade_off.Contrasted._make([*pair, metric])) for x in cases
        )
        if not math.isnan(after.value + before.value):
            gap, change = Paired.of(after, before, is_log=not metric.is_rate)
            sizes = [round(trade_off.level(cases[0], membership[x], metric).people) for x in pair]
            yield RemedyGap(
                group=pair[0],
                reference=pair[1],
                people=sizes[0],
                reference_people=sizes[1],
                scenario=name,
                metric=metric,
                gap=gap,
                change=change,
            )


BARRIERS = TableSpec(
    Freed,
    "barriers",
    WhatIf,
    _freed,
    "Of those with no recourse, the share who would have some without each rule.",
)
REMEDIES = TableSpec(
    Remedy,
    "remedies",
    WhatIf,
    _remedies,
    "Each group under each scenario: who is newly approved or gains recourse, and the defaults.",
)
REMEDY_GAPS = TableSpec(
    RemedyGap,
    "remedy_gaps",
    WhatIf,
    _remedy_gaps,
    "Each gap under each scenario, and its change on the same people.",
    main="gap",
)
