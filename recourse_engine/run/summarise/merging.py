"""Has the parts of a run's summary worked out, and merges them under one correction."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from recourse_engine.analysis.gaps.by_group import Level
from recourse_engine.analysis.gaps.gap import Gap, corrected
from recourse_engine.analysis.gaps.scenarios import WhatIf
from recourse_engine.analysis.groups import OVERALL, Split
from recourse_engine.analysis.metrics import APPROVAL
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.plans.checks import IMPLAUSIBLE, Check, Checked, Question
from recourse_engine.analysis.summary import Summary
from recourse_engine.analysis.tables import Tables, tables_from
from recourse_engine.disclosure.pooling import Hosts, hosts_of, pools_of
from recourse_engine.notices import Code, Notice
from recourse_engine.run.summarise.parts import BLOCK_ROWS, BlockSums, Parts
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import metrics_in


class Part(NamedTuple):
    kind: str
    """A method of `Parts`."""
    at: int
    hosts: Hosts

    def of(self, run: StoredRun) -> Any:
        return getattr(Parts(run, self.hosts), self.kind)(self.at)


WorkOut = Callable[[list[Part]], Iterable[Any]]
"""Yields each part's result, in their order."""


def compute_summary(run: StoredRun, work_out: WorkOut | None = None) -> Summary:
    work_out = work_out or (lambda parts: (part.of(run) for part in parts))
    summary = _summarise(Parts(run, {}), work_out)
    if hosts := hosts_of(summary, run.manifest.settings.report.hide_below):
        pooled = _summarise(Parts(run, hosts), work_out)
        return replace(summary, pooled=replace(pooled, pools=pools_of(hosts, summary)))
    return summary


def _summarise(parts: Parts, work_out: WorkOut) -> Summary:
    # The long ones go first, so that no worker is left with one at the end.
    counts = {"searched": 1, "what_if": 1, "comparison": len(parts.splits)}
    counts["block"] = -(-parts.run.manifest.rows // BLOCK_ROWS)
    wanted = [Part(kind, at, parts.hosts) for kind, count in counts.items() for at in range(count)]
    results = iter(work_out(wanted))
    tables, what_if, splits, sums = next(results), next(results), [], BlockSums()
    for split, more in islice(results, len(parts.splits)):
        splits += [split] if split else []
        for kind, rows in more.items():
            tables.setdefault(kind, []).extend(rows)
    for block in results:
        sums.merge(block)
    return _merged(parts, tables, splits, sums, what_if)


def _merged(
    parts: Parts, tables: Tables, splits: list[Split], sums: BlockSums, what_if: WhatIf
) -> Summary:
    manifest = parts.run.manifest
    tables = corrected(tables, manifest.settings.statistics)
    references = {OVERALL: OVERALL} | {g: x.reference or g for x in splits for g in x.groups}
    singles = [group for group in references if len(group.attributes) < 2]
    for source in (
        replace(parts.breakdown(), sums=sums.breakdown, references=references),
        Checked(sums.checks, list(_checks_made(parts.run, sums)), singles),
        what_if._replace(findings=[x for x in tables[Gap] if x.flagged], references=references),
    ):
        tables |= tables_from(source)
    metrics = metrics_in(manifest, any(level.metric == APPROVAL for level in tables[Level]))
    solved_again = int(counted_as(Count.refused, what_if.base.status).sum())
    summary = Summary(tables.__getitem__, splits, metrics, solved_again)
    return replace(summary, notices=[*manifest.notices, *_notices(summary, sums, manifest.route)])


def _checks_made(run: StoredRun, sums: BlockSums) -> Iterator[Question]:
    """Every check that was made has a line, even if nobody failed it."""
    profile, what_if = run.manifest.profile, run.manifest.settings.what_if
    if not run.manifest.checks_plans:
        return
    made = {
        (Check.unreadable, Check.too_large): sums.problems,
        IMPLAUSIBLE: True,
        (Check.fails_overshoot,): what_if.overshoot,
        (Check.fails_other_model,): what_if.other_models,
        (Check.cap_alone,): run.manifest.policy.is_capped,
        (Check.blank_record,): profile.blank_record,
        (Check.reasons_fixed, Check.plan_misses_reasons): profile.reasons is not None,
    }
    for check in (check for checks, is_made in made.items() if is_made for check in checks):
        subjects = sorted(
            s for failed, s in sums.checks.failed if failed == check and s is not None
        )
        subjects = what_if.other_models if check == Check.fails_other_model else subjects
        yield from ((check, subject) for subject in (None, *subjects))


def _notices(summary: Summary, sums: BlockSums, route: str | None) -> Iterator[Notice]:
    if invalid := summary.count(Count.invalid):
        usual = max(sorted(sums.problems), key=sums.problems.__getitem__)
        yield Notice(
            Code.invalid_rows,
            f"{invalid:,} of the rows could not be read (most often: {usual}). Such a "
            "row has the status invalid, and is in no rate or cost.",
            "List words that mean no value in csv.missing." * usual.endswith("not a number"),
        )
    if unproven := summary.unproven:
        yield Notice(
            Code.unproven_rows,
            f"For {unproven:,} people the search limit came before a proof. None of them is "
            "counted as having no recourse: figures leave out those with no plan yet, and "
            "intervals reach as far as they could take them.",
            "Raise search.node_limit, and run again with --reuse and this folder."
            + " Coarser steps leave fewer plans to try." * (route == "enumeration"),
        )
