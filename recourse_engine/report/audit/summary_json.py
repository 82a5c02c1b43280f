"""`summary.json`: the findings for programs, with no more in it than the reports have."""

from typing import Any

from recourse_engine.analysis.gaps.by_group import GAPS, Level
from recourse_engine.analysis.gaps.gap import Gap, Verdict
from recourse_engine.analysis.groups import Split
from recourse_engine.analysis.plans.checks import CHECKS, CheckResult
from recourse_engine.analysis.tables import catalogue
from recourse_engine.disclosure.findings import Finding, ShownConclusion
from recourse_engine.documents.text import as_json_can_hold
from recourse_engine.report.context import Context
from recourse_engine.report.wording.conclusions import (
    conclusion_sentence,
    direction_of,
    main_conclusions,
)
from recourse_engine.report.wording.findings import finding_sentence, scenario_verdicts

Record = dict[str, Any]


def summary_document(context: Context) -> Record:
    summary, levels = context.summary, context.summary.rows(Level)
    splits = list(map(Split.record, summary.splits))
    document = {
        "format_version": context.manifest.format_version,
        "counts": {x.metric.name: round(x.value.value) for x in levels if x.is_plain_count},
        "overall": {
            x.metric.name: {"people": x.people, **x.value._asdict()}
            for x in levels
            if not x.is_plain_count
        },
        "conclusions": [_conclusion(each, context) for each in main_conclusions(context)],
        "findings": [_finding(gap, context) for gap in context.disclosed.findings],
        "checks": CHECKS.frame(summary.rows(CheckResult)).to_dicts(),
        "warnings": [str(notice.in_rows(())) for notice in summary.notices],
        "notices": [
            {key: getattr(notice, key) for key in ("code", "gravity", "sentence", "remedy")}
            for notice in summary.notices
        ],
        "attributes": splits,
        "pooled_attributes": splits if summary.pools else None,
        "metrics": {
            x.name: {"words": x.words, "kind": "rate" if x.is_rate else "cost", "among": x.among}
            for x in summary.metrics
        },
        "solved_again": summary.solved_again,
    }
    return dict(as_json_can_hold(document))


def keys_of(gap: Finding | None) -> Record:
    """They are empty for a group that is too small to name."""
    values = gap and (gap.group.attribute, gap.group.label, gap.reference.label, gap.metric.name)
    return dict(zip(("attribute", "group", "reference", "metric"), values or [""] * 4, strict=True))


def _conclusion(conclusion: ShownConclusion, context: Context) -> Record:
    keys = keys_of(next(iter(conclusion.leading), None))
    del keys["metric"]
    return keys | {
        "direction": direction_of(conclusion),
        "metrics": [metric.name for metric in conclusion.metrics],
        "sentence": conclusion_sentence(conclusion, context),
    }


def _finding(gap: Finding | None, context: Context) -> Record:
    record = dict.fromkeys(column.name for column in GAPS.columns)
    if isinstance(gap, Gap):
        record = {column.name: column.value_in(gap) for column in catalogue()[type(gap)].columns}
    verdict = Verdict.provisional if gap and gap.is_provisional else Verdict.flagged
    record |= keys_of(gap) | {"verdict": verdict, "flagged": True}
    return record | {
        "basis": gap and gap.basis,
        "sentence": finding_sentence(gap, context),
        "scenarios": scenario_verdicts(gap, context.summary) if gap else {},
    }
