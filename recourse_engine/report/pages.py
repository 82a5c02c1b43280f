"""Any document's blocks as a web page or a PDF."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from recourse_engine.report.document import Block
from recourse_engine.report.words import printable, short

TEMPLATES = Path(__file__).parent / "templates"


def _document(title: str, subtitle: str, blocks: Iterable[Block]) -> dict[str, Any]:
    document = {
        "title": short(title, 160),
        "subtitle": subtitle,
        "blocks": list(map(asdict, blocks)),
    }
    return dict(_printable(document))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: inner if key == "svg" else _printable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


def as_html(title: str, subtitle: str, blocks: Iterable[Block], has_contents: bool = True) -> bytes:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return (
        templates.get_template("report.html")
        .render(_document(title, subtitle, blocks), has_contents=has_contents)
        .encode()
    )


def as_pdf(title: str, subtitle: str, blocks: Iterable[Block], day: date) -> bytes:
    """Text reaches Typst as data, so none of it is read as markup."""
    import matplotlib
    import typst

    fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    document = _document(title, subtitle, blocks) | {"date": [day.year, day.month, day.day]}
    text = _without_boxes(json.dumps(document, ensure_ascii=False), fonts / "DejaVuSans.ttf")
    return typst.compile(  # type: ignore[misc]
        (TEMPLATES / "report.typ").read_bytes(), font_paths=[fonts], sys_inputs={"document": text}
    )


def _without_boxes(text: str, usual_font: Path) -> str:
    """A character that no font has is written as its number, so that two names still differ."""
    from matplotlib import font_manager

    lacking = {ord(character) for character in set(text) if not character.isascii()}
    for path in (usual_font, *(font.fname for font in font_manager.fontManager.ttflist)):
        if lacking and "LastResort" not in str(path):  # that one draws a box for everything
            lacking -= font_manager.get_font(str(path)).get_charmap().keys()
    return text.translate({code: f"[U+{code:04X}]" for code in lacking})
