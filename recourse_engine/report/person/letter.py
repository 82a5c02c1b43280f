"""A case as a letter, from a template that the lender can replace."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from recourse_engine import words
from recourse_engine.documents.blocks import Block, Bullets, Heading, Paragraph
from recourse_engine.documents.pages import as_html, as_pdf
from recourse_engine.errors import InputError
from recourse_engine.report.person.account import Account
from recourse_engine.report.person.case import Case
from recourse_engine.report.person.plan import correction_in_words, in_words

OWN_TEMPLATE = Path(__file__).with_name("letter.txt")
MARK = re.compile(r"(#{1,3}|-)\s")
FILLED_IN = "\0"
"""Goes before each value, so that none is taken for the template's own mark."""
POINTS = 10.5


class Letters:
    def __init__(self, account: Account, template: Path | None) -> None:
        self._account, self._path = account, template or OWN_TEMPLATE
        self._is_html = self._path.suffix.lower() in (".html", ".htm")
        templates = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            autoescape=self._is_html,
            finalize=None if self._is_html else _as_words,
        )
        try:
            text = self._path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            raise InputError(f"The template {self._path} does not exist.") from None
        except UnicodeDecodeError:
            raise InputError(f"{self._path.name} is not UTF-8 text. Save it as UTF-8.") from None
        if not text.strip():
            raise InputError(f"The template {self._path.name} is empty.")
        trimmed = "\n".join(map(str.rstrip, text.splitlines()))  # or a tag would leave a blank line
        self._template = self._guarded(lambda: templates.from_string(trimmed))

    @property
    def formats(self) -> list[str]:
        return ["html", "pdf"] if find_spec("typst") and not self._is_html else ["html"]

    def require_format(self, kind: str) -> None:
        if kind not in ("html", "pdf"):
            raise InputError("A letter's file must end in .html or .pdf.")
        if kind not in self.formats:
            raise InputError("A PDF needs the pdf extra, and a template of plain text.")

    def why_none(self, case: Case) -> str | None:
        """A refusal is told only to someone who was refused, and for the true reasons."""
        if case.standing is None:
            return "This row was not audited, so there is nothing to write."
        if case.recorded == "approved":
            return "The lender approved this person, so there is no refusal to explain."
        if self._account.run.manifest.settings.population.recorded and not case.recorded:
            return "The lender recorded no refusal of this person."
        if not case.is_refused and not case.corrections:
            return "The model approves this person, so it has no reason for a refusal."
        return None

    def written(self, case: Case, kind: str) -> bytes:
        self.require_format(kind)
        if problem := self.why_none(case):
            raise InputError(problem)
        text: str = self._guarded(lambda: self._template.render(self._values(case)))
        if self._is_html:
            return text.encode()
        blocks, title = list(_blocks(text)), ""
        if blocks and isinstance(first := blocks[0], Heading) and first.level == 1:
            title, blocks = first.text, blocks[1:]
        if kind == "pdf":
            return as_pdf(title, "", blocks, date.today(), POINTS)
        return as_html(title, "", blocks, has_contents=False)

    def _values(self, case: Case) -> dict[str, Any]:
        names, today = self._account.names, date.today()
        return {
            "id": case.row if case.id is None else case.id,
            "date": f"{today.day} {today:%B %Y}",
            "product": self._account.run.manifest.settings.report.product,
            "status": case.status,
            "approved": not case.is_refused,
            "corrections": [words.capital(correction_in_words(x, names)) for x in case.corrections],
            "reasons": [reason._asdict() for reason in case.reasons],
            "plans": [
                {
                    key: [in_words(x, names) for x in getattr(plan, key)]
                    for key in ("changes", "effects")
                }
                for plan in case.plans
            ],
        }

    def _guarded(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise InputError(f"The template {self._path.name}{line}: {error}.") from error


def _as_words(value: Any) -> str:
    return FILLED_IN + re.sub(r"\s+", " ", "" if value is None else str(value))


def _blocks(text: str) -> Iterator[Block]:
    def mark_of(line: str) -> str | None:
        return (found[1] if (found := MARK.match(line)) else "") if line else None

    for mark, some in groupby(map(str.strip, text.splitlines()), mark_of):
        lines = [line[len(mark or "") :].replace(FILLED_IN, "").strip() for line in some]
        if mark == "-":
            yield Bullets(lines)
        elif mark:
            yield from (Heading(line, len(mark)) for line in lines)
        elif mark is not None:
            yield Paragraph("\n".join(lines))
