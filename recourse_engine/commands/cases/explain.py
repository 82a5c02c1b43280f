"""One person's case, from a stored run."""

from collections.abc import Sequence
from pathlib import Path

from recourse_engine.commands.cases.building import Cases
from recourse_engine.commands.cases.corrections import typed_value
from recourse_engine.commands.cases.edits import Edits, fixing
from recourse_engine.commands.cases.obstacles import with_obstacles
from recourse_engine.documents.blocks import Block, Paragraph
from recourse_engine.documents.text import as_text
from recourse_engine.errors import InputError, Problems, listed
from recourse_engine.report.person.case import Case
from recourse_engine.report.person.letter import Letters
from recourse_engine.report.person.plan import Value
from recourse_engine.store.folder import require_new, write_new
from recourse_engine.store.stored_run import StoredRun

MOST_NAMESAKES = 10


def edits_from(run: StoredRun, settings: Sequence[str], fixed: Sequence[str]) -> Edits:
    """Each setting is COLUMN=VALUE, and either side may hold an equals sign."""
    problems, values, limits = Problems(), dict[str, Value](), {}
    for setting in settings:
        known = (name for name in run.columns if setting.startswith(f"{name}="))
        name = max(known, key=len, default=setting.partition("=")[0])
        with problems.collect():
            if "=" not in setting or name.strip() in values:
                raise InputError(f"--set {setting}: write COLUMN=VALUE, once for each column.")
            column = name if name in run.columns else name.strip()
            values[column] = typed_value(run, column, setting[len(name) + 1 :])
    for name in fixed:
        with problems.collect():
            limits[name] = fixing(run, name)
    problems.raise_any()
    return Edits(values, limits)


def explain(cases: Cases, rows: list[int], arithmetic: bool) -> str:
    """As the run holds them. Several rows may have one id."""
    blocks: list[Block] = [Paragraph(f"{len(rows):,} rows have this id.", "warning")] * bool(
        rows[1:]
    )
    for row in rows[:MOST_NAMESAKES]:
        blocks += cases.account.blocks(with_obstacles(cases, cases.one(row, Edits())), arithmetic)
    return as_text(blocks)


def case_of(cases: Cases, rows: list[int], edits: Edits) -> Case:
    if rows[1:]:
        raise InputError(f"Rows {listed(rows)} have this id. Give one of them, with --row.")
    return with_obstacles(cases, cases.one(rows[0], edits))


def write_letter(cases: Cases, case: Case, file: Path, template: Path | None) -> None:
    require_new(file)
    kind = file.suffix.lower().removeprefix(".")
    write_new(file, Letters(cases.account, template).written(case, kind), is_private=True)
