"""Writes a run's summary and reports, and then its manifest."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from recourse_engine.analysis.summary import Summary
from recourse_engine.documents.pages import lacks_a_font
from recourse_engine.errors import InputError, listed
from recourse_engine.notices import Code, Notice
from recourse_engine.places import kind_of
from recourse_engine.report.context import context_of
from recourse_engine.run.summarise.digesting import digested, sketches_of
from recourse_engine.run.summarise.file_review import pairs_table
from recourse_engine.run.summarise.merging import WorkOut, compute_summary
from recourse_engine.store.folder import (
    MANIFEST,
    MODEL_COPY,
    OTHER_MODELS,
    PAIRS_FILE,
    clear_work,
    digest_of,
    make_room,
    parquet_bytes,
    set_aside,
    write_whole,
)
from recourse_engine.store.lock import locked
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import DIGEST, WHOLE, summary_files

MISSING_FONT = Notice(
    Code.missing_font,
    "No font on the machine has some letters of the names, so the PDF gives their "
    "numbers, as in [U+7537]. The web page has the letters.",
    "Install a font such as Noto, delete Matplotlib's cache, and run the command report.",
)


def publish(
    run: StoredRun, tell: Callable[[str], None], work_out: WorkOut | None = None
) -> StoredRun:
    from recourse_engine.report.audit.render import (  # Matplotlib is slow to import
        PDF,
        report_files,
    )

    summary = _with_font_notices(run, compute_summary(run, work_out))
    run = replace(run, manifest=run.manifest.model_copy(update={"is_summary_current": True}))
    files = summary_files(summary) | report_files(context := context_of(run, summary))
    files[DIGEST] = digested(context, summary, sketches_of(run, context)).model_dump_json().encode()
    if run.manifest.factors:
        files[PAIRS_FILE] = parquet_bytes(pairs_table(run, summary))
    outputs = dict(run.manifest.outputs)
    for name in [name for name in outputs if name.startswith(WHOLE) and name not in files]:
        if digest_of(run.folder / name) == outputs.pop(name):  # of groups no longer pooled
            (run.folder / name).unlink()
    is_stale = PDF not in files and outputs.pop(PDF, "") != ""
    if is_stale and kind_of(run.folder / PDF):
        tell(
            f"A new PDF needs the extra named pdf. The old one is now {set_aside(run.folder, PDF)}."
        )
    return _finish(run, outputs, files, tell)


def _with_font_notices(run: StoredRun, summary: Summary) -> Summary:
    settings, features = run.manifest.settings, run.columns.values()
    names = [summary.splits, settings.report, settings.features, settings.groups.labels]
    names += [settings.accept, *((feature.name, feature.levels) for feature in features)]
    notices = [*summary.notices, *[MISSING_FONT] * lacks_a_font(str(names))]
    pooled = summary.pooled and replace(summary.pooled, notices=notices)
    return replace(summary, notices=notices, pooled=pooled)


def add_output(run: StoredRun, name: str, content: bytes) -> StoredRun:
    """To a finished run, whose hash changes with it."""
    with locked(run.folder):
        return _finish(run, run.manifest.outputs, {name: content}, lambda _: None)


def _finish(
    run: StoredRun, outputs: dict[str, str], files: dict[str, bytes], tell: Callable[[str], None]
) -> StoredRun:
    ours, outputs = set(outputs.values()), dict(outputs)
    for name, content in files.items():
        if kept := make_room(run.folder, name, content, ours):
            tell(f"{name} was not as the run wrote it. It is kept as {kept}.")
        outputs[name] = write_whole(run.folder, name, content)
    manifest = run.manifest.model_copy(update={"outputs": dict(sorted(outputs.items()))})
    write_whole(run.folder, MANIFEST, manifest.dump())
    clear_work(run.folder)
    return replace(run, manifest=manifest)


def republish(folder: Path, tell: Callable[[str], None]) -> StoredRun:
    _unaltered(folder)  # before the lock too, whose file a refused command must not leave
    with locked(folder):
        return publish(_unaltered(folder), tell)


def _unaltered(folder: Path) -> StoredRun:
    """A new report must not vouch for tables that were altered."""
    run = StoredRun.finished(folder)
    if altered := run.altered_with_manifest(solved_outputs(run)):
        raise InputError(f"No report was made, because {listed(altered)} changed after the run.")
    return run


def solved_outputs(run: StoredRun) -> dict[str, str]:
    """The files that the summary and the reports are made from."""
    sources = (MODEL_COPY, OTHER_MODELS, *ROW_TABLES)
    return {
        name: digest
        for name, digest in run.manifest.outputs.items()
        if name.split("/")[0] in sources
    }
