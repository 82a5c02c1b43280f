"""Any document's blocks as a web page or a PDF."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from recourse_engine.documents.blocks import Block
from recourse_engine.words import printable, short

TEMPLATES = Path(__file__).parent / "templates"


def _document(title: str, subtitle: str, blocks: Iterable[Block]) -> dict[str, Any]:
    document: dict[str, Any] = {
        "title": short(title, 160),
        "subtitle": subtitle,
        "blocks": list(map(asdict, blocks)),
    }
    anchors = [block["anchor"] for block in document["blocks"] if block.get("anchor")]
    return dict(_printable(document | {"anchors": anchors}))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: inner if key == "panels" else _printable(inner) for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


@cache
def templates(*more: Path) -> jinja2.Environment:
    """Ours, and those in more folders, which may include ours."""
    loader = jinja2.FileSystemLoader([*more, TEMPLATES])
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def as_html(title: str, subtitle: str, blocks: Iterable[Block], has_contents: bool = True) -> bytes:
    page = templates().get_template("report.html")
    return page.render(_document(title, subtitle, blocks), has_contents=has_contents).encode()


def as_part_of_a_page(blocks: Iterable[Block]) -> Markup:
    return Markup(templates().get_template("blocks.html").render(_document("", "", blocks)))


def as_pdf(
    title: str, subtitle: str, blocks: Iterable[Block], day: date, points: float = 8.5
) -> bytes:
    """Text reaches Typst as data, so none of it is read as markup."""
    import typst

    document = _document(title, subtitle, blocks) | {
        "date": [day.year, day.month, day.day],
        "points": points,
    }
    text = json.dumps(document, ensure_ascii=False)
    # A character that no font has is written as its number, so that two names still differ.
    text = text.translate({code: f"[U+{code:04X}]" for code in _in_no_font(text)})
    template = (TEMPLATES / "report.typ").read_bytes()
    return typst.compile(template, font_paths=[_own_fonts()], sys_inputs={"document": text})  # type: ignore[misc]


def lacks_a_font(text: str) -> bool:
    """For the PDF."""
    return bool(find_spec("typst") and _in_no_font(printable(text)))


def _own_fonts() -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path()) / "fonts" / "ttf"


def _in_no_font(text: str) -> set[int]:
    from matplotlib import font_manager

    lacking = {ord(character) for character in set(text) if not character.isascii()}
    installed = (font.fname for font in font_manager.fontManager.ttflist)
    for path in (_own_fonts() / "DejaVuSans.ttf", *installed):
        if lacking and "LastResort" not in str(path):  # that one draws a box for everything
            with suppress(OSError, RuntimeError):  # Matplotlib's list outlives a removed font
                lacking -= font_manager.get_font(str(path)).get_charmap().keys()
    return lacking
