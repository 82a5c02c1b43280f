"""The appendix on whether people could follow the plans, and whether the plans would hold."""

from collections.abc import Iterator
from pathlib import PurePath

from recourse_engine import words
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.plans.checks import IMPLAUSIBLE, Check, CheckResult
from recourse_engine.documents.blocks import Block, Heading, Paragraph, Table
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.checks import (
    FAULTS,
    by_subject,
    firmness,
    result_of,
    surviving,
)

MOST_SUBJECTS = 5
SURVIVED = (Check.fails_overshoot, Check.fails_other_model)


def _checks(context: Context) -> Iterator[Block]:
    if not context.summary.rows(CheckResult):
        return
    yield Heading("Checks of the plans", 3)
    rows = [
        [words.capital(FAULTS[check]), subject, f"{x.failed:,}"]
        for check in IMPLAUSIBLE
        for subject, x in list(by_subject(context.summary, check).items())[:MOST_SUBJECTS]
    ]
    if rows:
        header = ["The plans", "Where", "Plans"]
        yield Table("Plans that a person may be unable to follow", header, rows, 2)
    elif result_of(context.summary, Check.out_of_range):
        yield Paragraph(" ".join(f"No plans {fault}." for fault in FAULTS.values()))
    if sentences := list(firmness(context)):
        yield Paragraph(" ".join(sentences))
    yield from _by_group(context)


def _by_group(context: Context) -> Iterator[Table]:
    summary, overshoot = context.summary, context.settings.what_if.overshoot
    columns: dict[str, tuple[Check, str | None]] = {
        f"Plans that survive {100 * overshoot:g}% more": (Check.fails_overshoot, None),
        **{
            f"Plans that win under {PurePath(path).name}": (Check.fails_other_model, path)
            for path in by_subject(summary, Check.fails_other_model)
        },
        "No recourse for the cap alone": (Check.cap_alone, None),
        "Can change no principal reason": (Check.reasons_fixed, None),
        "Plans that touch no reason": (Check.plan_misses_reasons, None),
        "Unreadable rows": (Check.unreadable, None),
        "Absurdly large values": (Check.too_large, None),
    }
    columns = {title: key for title, key in columns.items() if result_of(summary, *key)}

    def cell(group: Group, check: Check, subject: str | None) -> str:
        if (result := result_of(summary, check, subject, group)) is None:
            return words.ABSENT
        return words.estimate(
            surviving(result) if check in SURVIVED else result.value, words.percent
        )

    rows = [
        [context.names.row(group), *(cell(group, *key) for key in columns.values())]
        for group in (OVERALL, *summary.single_groups)
    ]
    if columns:
        yield Table("The checks by group", ["Group", *columns], rows, folded=True)


CHECKS = Section(APPENDIX + 50, _checks)
