"""What the extra solves show: dependence on each feature, and findings under other scenarios."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from recourse_engine.analysis.gaps.gap import Basis, Gap, Verdict, read
from recourse_engine.analysis.groups import Attribute, Group, Grouping, all_members
from recourse_engine.analysis.metrics import APPROVAL
from recourse_engine.analysis.outcomes import Outcomes, Sample
from recourse_engine.analysis.plans.checks import Failures
from recourse_engine.analysis.rows import NO_FIGURE, Exposure, Figure, Layer, Moves, Part, Row
from recourse_engine.analysis.tables import TableSpec
from recourse_engine.analysis.tally import tally
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.policy.barriers import Barrier
from recourse_engine.solve.status import Status


class Scenario(NamedTuple):
    outcomes: Outcomes
    same_measure: bool
    changes_decision: bool = False


class WhatIf(NamedTuple):
    """Of the people who were solved again: the refused, and under scenarios the approved too."""

    base: Outcomes
    attributes: list[Attribute]
    splits: Sequence[Grouping]
    with_fixed: Mapping[str, Outcomes]
    scenarios: Mapping[str, Scenario]
    settings: StatisticsSettings
    freed: Sequence[tuple[Barrier, Failures]]
    is_lifted: np.ndarray
    """For whom the barriers were."""
    good: np.ndarray | None
    """As in `Scores`."""
    findings: Sequence[Gap] = ()
    references: Mapping[Group, Group] = {}


@dataclass(frozen=True, slots=True, kw_only=True)
class Dependence(Row):
    """Among people with a proven plan: who loses recourse, and how the others' costs rise."""

    feature: str
    unproven: int
    lost: Figure
    rise: Figure = NO_FIGURE

    def exposures(self) -> Iterator[Exposure]:
        people, lost = self.people or 1, self.lost.value
        shares = lost, lost + self.unproven / people
        yield Exposure(Part(("lost", self.feature), Layer.recourse, people, shares))
        yield Exposure(Moves(self.feature), ("rise",))


def _dependence(what_if: WhatIf) -> Iterator[Dependence]:
    solved, splits = what_if.base.status == Status.optimal, what_if.splits
    base, attributes = what_if.base.take(solved), [a.take(solved) for a in what_if.attributes]
    for feature, outcomes in what_if.with_fixed.items():
        status, rise = outcomes.status[solved], np.maximum(outcomes.cost[solved] - base.cost, 0)
        rise[rise < what_if.settings.cost_tolerance * base.cost] = 0.0
        kept, lost = status == Status.optimal, status == Status.infeasible
        fates = np.stack([lost, status == Status.undecided, ~kept & ~lost], -1) * 1.0
        powers, of_kept = rise[kept, None] ** np.arange(1, 4), [a.take(kept) for a in attributes]
        rises = tally(of_kept, splits, powers, base.take(kept).weight)
        for group, sums in tally(attributes, splits, fates, base.weight).items():
            losers, undecided, unproven = sums.values
            least, most = (Figure.of(sums.share(losers + more)) for more in (0, undecided))
            rest = rises.get(group)
            yield Dependence(
                group=group,
                feature=feature,
                people=round(sums.people),
                unproven=round(sums.heads(unproven)),
                lost=least._replace(high=most.high),
                rise=Figure.of(rest.mean(rest.values)) if rest else NO_FIGURE,
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class ScenarioGap(Gap):
    """It was singled out already, so it is tested on its own."""

    basis: ClassVar[Basis] = Basis.scenario
    is_corrected: ClassVar[bool] = False

    scenario: str


def _retested(what_if: WhatIf) -> Iterator[ScenarioGap]:
    for name, scenario in what_if.scenarios.items() if what_if.findings else ():
        outcomes, same_measure, changes_decision = scenario
        found = all_members(what_if.attributes, what_if.splits, len(outcomes.status))
        samples = {group: Sample(outcomes, people, weights) for group, people, weights in found}
        for finding in what_if.findings:
            metric, (group, reference) = finding.metric, finding.groups
            blank = ScenarioGap(group=group, reference=reference, metric=metric, scenario=name)
            if not metric.rests_on_plans and not (changes_decision and metric == APPROVAL):
                yield replace(blank, verdict=Verdict.unaffected)
            elif metric.uses_budget and not same_measure:
                yield replace(blank, verdict=Verdict.not_comparable)
            else:
                yield _under(name, finding, samples, what_if.settings) or blank


def _under(
    scenario: str, finding: Gap, samples: Mapping[Group, Sample], settings: StatisticsSettings
) -> ScenarioGap | None:
    metric, (group, reference) = finding.metric, finding.groups
    if group not in samples or reference not in samples:
        return None
    own, other = (read([metric], samples[each])[metric] for each in finding.groups)
    keys = {"group": group, "reference": reference, "metric": metric, "scenario": scenario}
    gap = ScenarioGap.between(own, other, settings, **keys)
    if gap is None or math.isnan(gap.p_value):
        return None
    if gap.flagged:
        is_same_way = gap.is_above == finding.is_above
        return replace(gap, verdict=Verdict.holds if is_same_way else Verdict.reversed)
    is_open = gap.could_be_material(settings, finding.is_above)
    return replace(gap, verdict=Verdict.unclear if is_open else Verdict.gone)


DEPENDENCE = TableSpec(
    Dependence,
    "dependence",
    WhatIf,
    _dependence,
    "With one feature fixed: the share who lose recourse, and others' rise in cost.",
)
SENSITIVITY = TableSpec(
    ScenarioGap,
    "sensitivity",
    WhatIf,
    _retested,
    "Each finding under each scenario.",
    main="difference",
    omit="reference_people p_value p_unadjusted value reference_value complement_ratio flagged",
)
