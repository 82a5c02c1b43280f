"""Writes the letter of everyone who was refused."""

import re
from collections import Counter
from pathlib import Path

from recourse_engine.commands.cases.building import Cases
from recourse_engine.errors import InputError
from recourse_engine.places import listing
from recourse_engine.population.facts import RECORDED
from recourse_engine.report.person.letter import Letters
from recourse_engine.store.folder import require_folder, write_new
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.words import counted

LONGEST_ID = 60


def write_letters(run: StoredRun, out: Path, kind: str, template: Path | None) -> list[str]:
    """Returns what there is to tell."""
    require_folder(out)
    if listing(out):
        raise InputError(f"{out} is not empty. Choose a new folder.")
    cases, counts = Cases(run), Counter[bool]()
    letters = Letters(cases.account, template)
    letters.require_format(kind)
    for partition in run.manifest.partitions:
        for case in (case for _, some in cases.refused(partition) for case in some):
            counts[is_due := letters.why_none(case) is None] += 1
            if is_due:
                safe_id = (
                    ""
                    if case.id is None
                    else re.sub(r"[^\w.-]", "_", f"-{case.id}", flags=re.ASCII)
                )
                name = f"row-{case.row}{safe_id[:LONGEST_ID]}.{kind}"
                write_new(out / name, letters.written(case, kind), is_private=True)
    told = [f"Wrote {counted(counts[True], 'letter')} to {out}. They hold personal data."]
    if counts[False]:
        told.append(
            f"{counts[False]:,} whom the model refuses get none: the lender didn't decline them."
        )
    if unexplained := _declined_against_the_model(run):
        told.append(f"{unexplained:,} whom the lender declined get none: the model approves them.")
    return told


def _declined_against_the_model(run: StoredRun) -> int:
    if run.manifest.settings.population.recorded is None:
        return 0
    parts = run.parts("outcomes", ["status", RECORDED])
    return sum(len(part.filter(~part[RECORDED], status="approved")) for part in parts)
