"""Writes a run's summary and reports, and then its manifest."""

import shutil
from pathlib import Path

from recourse_engine.analysis.summary import Summary
from recourse_engine.errors import InputError, listed
from recourse_engine.report.context import Context
from recourse_engine.run.summarising import compute_summary, run_warnings, summary_files
from recourse_engine.store.folder import MANIFEST, MODEL_COPY, WORK, locked, write_whole
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun


def publish(run: StoredRun) -> StoredRun:
    from recourse_engine.report.render import report_files  # Matplotlib is slow to import

    summary = compute_summary(run)
    files = summary_files(run, summary) | report_files(summary, context_of(run, summary))
    hashes = {name: write_whole(run.folder, name, content) for name, content in files.items()}
    outputs = dict(sorted((run.manifest.outputs | hashes).items()))
    manifest = run.manifest.model_copy(update={"outputs": outputs})
    write_whole(run.folder, MANIFEST, manifest.dump())
    return StoredRun(run.folder, manifest)


def republish(folder: Path) -> StoredRun:
    """Refuses tables that were altered: a new report must not vouch for them."""
    run = StoredRun.finished(folder)
    with locked(folder):
        if altered := run.altered_with_manifest(solved_outputs(run)):
            raise InputError(
                f"No report was made, because {listed(altered)} changed after the run."
            )
        try:
            return publish(run)
        finally:
            shutil.rmtree(folder / WORK, ignore_errors=True)


def solved_outputs(run: StoredRun) -> dict[str, str]:
    """The files that the summary and the reports are made from."""
    sources = (MODEL_COPY, *ROW_TABLES)
    return {
        name: digest
        for name, digest in run.manifest.outputs.items()
        if name.split("/")[0] in sources
    }


def context_of(run: StoredRun, summary: Summary) -> Context:
    manifest, settings, inputs = run.manifest, run.manifest.settings, run.manifest.inputs
    files = [("Model", [inputs.model]), ("Data", inputs.data), ("Reference data", inputs.reference)]
    return Context(
        title=settings.report.title,
        model=run.model,
        decision=manifest.decision,
        policy=manifest.policy,
        scenarios=manifest.scenarios,
        names=run.names,
        statistics=settings.statistics,
        hide_below=settings.report.hide_below,
        warnings=run_warnings(run, summary),
        finished=manifest.finished or manifest.started,
        # Without its folders: a hive folder is named after people's values.
        files={
            role: [(Path(s.name).name, s.sha256) for s in sources]
            for role, sources in files
            if sources
        },
        versions=manifest.versions,
        solver=settings.search.solver,
        node_limit=settings.search.node_limit,
        seed=settings.seed,
    )
