"""The whole report, as a page, a PDF and a workbook."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from recourse_engine.analysis.summary import Summary
from recourse_engine.report.checks import checks_section, doubts
from recourse_engine.report.context import Context
from recourse_engine.report.disclosure import Disclosed, disclose
from recourse_engine.report.document import Block, Heading
from recourse_engine.report.features import features_section
from recourse_engine.report.findings import findings_section, findings_table
from recourse_engine.report.groups import groups_section
from recourse_engine.report.method import method_section
from recourse_engine.report.reasons import reasons_section
from recourse_engine.report.rules import rules_section
from recourse_engine.report.workbook import workbook

TEMPLATES = Path(__file__).parent / "templates"
HTML, PDF, WORKBOOK = "report.html", "report.pdf", "report.xlsx"


def report_files(summary: Summary, context: Context) -> dict[str, bytes]:
    disclosed = disclose(summary, context.hide_below)
    finished = datetime.fromisoformat(context.finished)
    version = context.versions["recourse-audit"]
    document = {
        "title": context.title,
        "subtitle": f"Run on {finished.day} {finished:%B %Y} with recourse-audit {version}",
        "date": [finished.year, finished.month, finished.day],
        "blocks": [asdict(block) for block in _blocks(disclosed, context)],
    }
    files = {HTML: _html(document), WORKBOOK: workbook(disclosed.summary, context)}
    return files | ({PDF: _pdf(document)} if find_spec("typst") else {})


def _blocks(disclosed: Disclosed, context: Context) -> Sequence[Block]:
    summary = disclosed.summary
    appendix: list[Block] = [Heading("Appendix"), findings_table(summary, context)]
    return [
        *findings_section(disclosed, context, list(doubts(summary, context))),
        *groups_section(disclosed, context),
        *features_section(summary, context),
        *checks_section(summary, context),
        *reasons_section(summary, context),
        *rules_section(context),
        *method_section(disclosed, context),
        *(appendix if summary.findings else []),
    ]


def _html(document: dict[str, Any]) -> bytes:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("report.html").render(document).encode()


def _pdf(document: dict[str, Any]) -> bytes:
    """Text reaches Typst as data, so none of it is read as markup."""
    import typst

    fonts_of_charts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    return typst.compile(  # type: ignore[misc]
        (TEMPLATES / "report.typ").read_bytes(),
        font_paths=[fonts_of_charts],
        sys_inputs={"document": json.dumps(document)},
    )
