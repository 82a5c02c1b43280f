"""The start of the appendix, and its table of every finding."""

from collections.abc import Iterator

from recourse_engine import words
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.metrics import HEADLINE, ODDS
from recourse_engine.documents.blocks import Block, Bullets, Heading, Table
from recourse_engine.report.audit.section import APPENDIX, Section
from recourse_engine.report.context import Context
from recourse_engine.report.wording.caveats import caveats_by_page
from recourse_engine.report.wording.checks import doubts
from recourse_engine.report.wording.conclusions import MOST_CONCLUSIONS, conclusion_sentence
from recourse_engine.report.wording.findings import (
    UNDER_SCENARIO,
    finding_sentence,
    scenarios_by_verdict,
)

MOST_ROWS = 25


def _start(context: Context) -> Iterator[Block]:
    yield Heading("Appendix", starts_page=True, lists_parts=True)
    warnings = [*caveats_by_page(context)[1], *(notice.sentence for notice in doubts(context))]
    rest = [
        conclusion_sentence(x, context) for x in context.disclosed.conclusions[MOST_CONCLUSIONS:]
    ]
    for title, lines in (("warnings", warnings), ("conclusions", rest)):
        if lines:
            yield from (
                Heading(f"Further {title}", 3, anchor=title),
                Bullets(list(map(words.capital, lines))),
            )


def _findings(context: Context) -> Iterator[Table]:
    # The main metrics come first, since the rest mostly show the same gaps again.
    findings = sorted(
        context.disclosed.findings, key=lambda x: not x or x.metric not in (*HEADLINE, ODDS)
    )
    rows = []
    for gap in findings[:MOST_ROWS]:
        sentence, p_value = finding_sentence(gap, context), "hidden"
        if isinstance(gap, Gap):
            under = scenarios_by_verdict(gap, context).items()
            sentence += "\n" + " ".join(
                f"Under {names} it {UNDER_SCENARIO[x]}." for x, names in under
            )
            p_value = "<0.001" if gap.p_value < 0.001 else f"{gap.p_value:.3f}"
        rows.append([sentence.strip(), p_value])
    rest = f" (the first {MOST_ROWS}; the workbook has all)" * (len(findings) > MOST_ROWS)
    if rows:
        yield Table(f"The findings{rest}", ["Finding", "Corrected p"], rows, 1, True)


START, FINDINGS = Section(APPENDIX, _start), Section(APPENDIX + 20, _findings)
