"""The whole analysis of a run: its tables, and the facts needed to read them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from recourse_engine.analysis.attribution import Attribution
from recourse_engine.analysis.breakdown import Breakdown, RefusedPeople
from recourse_engine.analysis.checks import Failures, check_lines
from recourse_engine.analysis.comparison import Line, compare_groups
from recourse_engine.analysis.groups import OVERALL, Attribute, Group, groupings
from recourse_engine.analysis.metrics import metrics_of
from recourse_engine.analysis.outcomes import COUNTS, Outcomes
from recourse_engine.analysis.settings import StatisticsSettings
from recourse_engine.analysis.summary_tables import table
from recourse_engine.analysis.what_if import WhatIf, dependence_lines, sensitivity_lines
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.solve.status import Status


class Study(NamedTuple):
    """What was asked."""

    judge: Judge
    policy: Policy
    intersect: bool
    references: Mapping[str, str]
    settings: StatisticsSettings
    attribution: Attribution


@dataclass(frozen=True)
class Summary:
    tables: dict[str, pl.DataFrame]
    attributes: list[Line]
    """For each attribute and intersection: its parts, its groups' levels and its reference."""
    metrics: dict[str, Line]
    """For each metric: its words, its kind, and who it is measured among."""
    solved_again: int

    @cached_property
    def figures(self) -> dict[tuple[Group, str], Line]:
        lines = self.tables["groups"].iter_rows(named=True)
        return {(group_of(line), line["metric"]): line for line in lines}

    @cached_property
    def scenario_verdicts(self) -> dict[tuple[str, str, str], dict[str, str]]:
        """By a finding's attribute, group and metric, its verdict under each scenario."""
        verdicts: dict[tuple[str, str, str], dict[str, str]] = {}
        for line in self.tables["sensitivity"].iter_rows(named=True):
            verdicts.setdefault((*group_of(line), line["metric"]), {})[line["scenario"]] = line[
                "verdict"
            ]
        return verdicts

    @property
    def findings(self) -> list[Line]:
        return self.tables["gaps"].filter("flagged").to_dicts()

    @property
    def counts(self) -> dict[str, int]:
        return {name: round(self.figures[OVERALL, name]["value"]) for name in COUNTS}

    def lines(self, name: str, group: Group = OVERALL) -> list[Line]:
        return self.tables[name].filter(attribute=group.attribute, group=group.label).to_dicts()


def group_of(line: Mapping[str, Any]) -> Group:
    return Group(line["attribute"], line["group"])


def summarise(
    study: Study,
    outcomes: Outcomes,
    attributes: Sequence[Attribute],
    blocks: Iterable[RefusedPeople],
    what_if: WhatIf,
    failures: Sequence[Failures],
) -> Summary:
    splits, settings = groupings(len(attributes), study.intersect), study.settings
    any_approved = bool((outcomes.status == Status.approved).any())
    metrics = metrics_of(settings, study.policy.measure, any_approved)
    compared = compare_groups(outcomes, attributes, splits, study.references, metrics, settings)
    groups = list(dict.fromkeys(map(group_of, compared.groups)))
    references = {split["attribute"]: split["reference"] for split in compared.splits}
    findings = [line for line in compared.gaps if line["flagged"]]
    breakdown = Breakdown(study.judge, study.policy, splits, study.attribution)
    for block in blocks:
        breakdown.count(block)
    base, sampled = outcomes.take(what_if.rows), [a.take(what_if.rows) for a in attributes]
    lines: dict[str, Iterable[Line]] = {
        "groups": compared.groups,
        "gaps": compared.gaps,
        "curves": compared.curves,
        "features": breakdown.feature_lines(groups),
        "reasons": breakdown.reason_lines(groups, references),
        "obstacles": breakdown.obstacle_lines(groups),
        "dependence": dependence_lines(
            base, what_if.with_fixed, sampled, splits, settings.cost_tolerance
        ),
        "checks": check_lines(failures, outcomes.status, attributes),
        "sensitivity": sensitivity_lines(
            findings, what_if.scenarios, sampled, splits, metrics, settings
        ),
    }
    return Summary(
        {name: table(name, rows) for name, rows in lines.items()},
        compared.splits,
        {m.name: {"words": m.words, "kind": m.kind, "among": m.among} for m in metrics},
        len(what_if.rows),
    )
