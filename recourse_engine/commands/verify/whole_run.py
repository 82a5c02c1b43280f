"""Checks a stored run: its hashes, inputs, plans and summary, and a sample of its proofs."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from polars.testing import assert_frame_equal

from recourse_engine.analysis.gaps.by_group import Level
from recourse_engine.analysis.summary import Summary
from recourse_engine.commands.verify.plans import partition_faults
from recourse_engine.commands.verify.proofs import check_by_solving
from recourse_engine.commands.verify.verification import Verification
from recourse_engine.errors import InputError, listed
from recourse_engine.places import as_path, kind_of, walk
from recourse_engine.population import dataset
from recourse_engine.population.files.finding import find_sources, is_text
from recourse_engine.population.files.sources import Source, sha256_of
from recourse_engine.report.audit.summary_json import summary_document
from recourse_engine.report.context import context_of
from recourse_engine.run.execute.partition import read_partition
from recourse_engine.run.summarise.merging import compute_summary
from recourse_engine.store import trust
from recourse_engine.store.folder import COMPARISON, OTHER_MODELS, SUMMARY_JSON
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import load_json, load_summary, summary_frames


def verify(
    run: StoredRun,
    data: Path | None,
    sample: int,
    kept_hash: str | None,
    trust_pickle: bool = False,
) -> Verification:
    """`data` says where the data is now, if it has moved."""
    if data is not None:
        find_sources(data, "data", [])  # a mistyped path is bad usage, not a difference
    if run.manifest.needs_pickle and not trust_pickle:
        raise InputError(
            "This run's model is a pickle, which must be loaded to check the plans. That runs its "
            "code. If you trust whoever made the run, add --trust-pickle."
        )
    run, result = (
        replace(run, trusts=trust.remember if trust_pickle else lambda _: False),
        Verification(),
    )
    if kept_hash is not None:
        with result.check("The run has the hash that you kept.") as differs:
            if kept_hash.strip().lower() != run.hash:
                differs("The run doesn't have the hash that you kept.")
    _check_outputs(run, result)
    _check_inputs(run, data, result)
    _check_plans(run, result)
    _check_summary(run, result)
    check_by_solving(run, sample, result)
    result.differences = list(dict.fromkeys(result.differences))
    return result


def _check_outputs(run: StoredRun, result: Verification) -> None:
    outputs = run.manifest.outputs
    with result.check(f"All {len(outputs):,} files of the run match their hashes.") as differs:
        for name in run.altered_with_manifest(outputs | run.manifest.inputs.copies):
            differs(f"{name} {'was changed' if kind_of(run.folder / name) else 'is missing'}.")
        for name in sorted(_files_with_our_names(run) - outputs.keys()):
            if name in run.manifest.unhashed:
                result.skipped.append(f"The run keeps no hash of {name}.")
            else:
                differs(f"{name} is not part of the run.")


def _files_with_our_names(run: StoredRun) -> set[str]:
    ours = {*ROW_TABLES, "summary", OTHER_MODELS, SUMMARY_JSON, COMPARISON}
    ours |= {"report.html", "report.pdf", "report.xlsx"}
    litter = ".DS_Store", "Thumbs.db"  # a file manager leaves these wherever it looks
    found = walk(run.folder, lambda path, _: path.name not in litter)
    files = (path.parts[len(run.folder.parts) :] for path, is_folder in found if not is_folder)
    return {"/".join(parts) for parts in files if parts[0] in ours}


def _check_inputs(run: StoredRun, data: Path | None, result: Verification) -> None:
    inputs = run.manifest.inputs
    for model in (model for model in (inputs.model, *inputs.other_models.values()) if model.path):
        with result.check(f"The model file {model.name} matches its hash.") as differs:
            if not kind_of(as_path(model.path)):
                result.skipped.append(f"The model file is no longer at {model.path}.")
            elif sha256_of(as_path(model.path)) != model.sha256:
                differs(f"The model file {model.path} was changed.")
    if inputs.reference:
        with result.check("The reference data matches its hashes."):
            _same_files(inputs.reference, inputs.places.get("reference"), "reference data", result)
    with result.check("The data matches its hashes, and the run's copy of it.") as differs:
        if found := _same_files(
            inputs.data,
            inputs.places.get("data") and (data or inputs.places["data"]),
            "data",
            result,
        ):
            with TemporaryDirectory() as scratch:
                _check_copy(run, found, Path(scratch), differs)


def _same_files(
    stored: list[Source], place: Path | str | None, what: str, result: Verification
) -> list[Source]:
    """The files as they are now, if they are all there and the same."""
    if place is None:
        result.skipped.append(f"The {what} was passed from Python as a table, so it has no file.")
        return []
    try:
        found = [dataset.hashed(s) for s in find_sources(as_path(place), what, [])]
    except InputError:
        hint = " If it has moved, name it with --data." if what == "data" else ""
        result.skipped.append(f"The {what} is no longer at {place}.{hint}")
        return []
    if [(s.sha256, s.keys) for s in found] == [(s.sha256, s.keys) for s in stored]:
        return found
    before, after = ({source.name: source.sha256 for source in files} for files in (stored, found))
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            fate = (
                "is new" if name not in before else "was changed" if name in after else "is missing"
            )
            result.differences.append(f"The file {name} of the {what} {fate}.")
    return []


def _check_copy(
    run: StoredRun, found: list[Source], scratch: Path, differs: Callable[[str], None]
) -> None:
    manifest = run.manifest
    sources = [
        replace(then, path=now.path, size=now.size, modified=now.modified, staged=None)
        for now, then in zip(found, manifest.inputs.data, strict=True)
    ]
    if is_text(sources[0]):
        from recourse_engine.population.files.csv_files import stage

        wanted = [*manifest.columns, *(x.column for x in manifest.facts)]
        staged = stage(sources, wanted, manifest.settings.csv, scratch / "data.parquet")
        sources = [source for source, _ in staged]
    inputs = manifest.inputs.model_copy(update={"data": sources})
    again = replace(run, manifest=manifest.model_copy(update={"inputs": inputs}))
    cause = " The release that made the run may have misread them."
    cause *= manifest.is_read_by_earlier_release
    for partition in manifest.partitions:
        people, about, _ = read_partition(again, partition)
        if not people.equals(run.part("people", partition)):
            differs(f"The people of partition {partition} are not those of the data.{cause}")
        if not about.equals(run.part("outcomes", partition, about.columns)):
            differs(f"The ids or groups of partition {partition} are not those of the data.{cause}")


def _check_plans(run: StoredRun, result: Verification) -> None:
    claim = "Every score is the model's, and every plan wins approval within the rules at its cost."
    with result.check(claim) as differs:
        rows_by_fault = defaultdict[str, list[int]](list)
        for partition in run.manifest.partitions:
            for fault, rows in partition_faults(run, partition):
                rows_by_fault[fault] += np.unique(rows).tolist()
        for fault, faulty in rows_by_fault.items():
            if faulty:
                differs(f"{fault}: row {listed(faulty, 5)}.")


def _check_summary(run: StoredRun, result: Verification) -> None:
    if not run.manifest.is_summary_current:
        with result.check("The summary's counts follow from the outcomes.") as differs:
            if _counts(load_summary(run)) != _counts(compute_summary(run)):
                differs("summary/groups.parquet doesn't follow from the outcomes.")
        result.skipped.append(
            "An earlier release worked out the other figures, so only their hashes were checked. "
            "The command report works them out again."
        )
        return
    with result.check("The summary follows from the outcomes.") as differs:
        summary = compute_summary(run)
        for name, table in summary_frames(summary).items():
            stored = run.parquet(name)
            try:
                # p-values are found by bisection, so another machine's rounding shows in them.
                assert_frame_equal(
                    stored.drop("^p_.*$"), table.drop("^p_.*$"), rel_tol=1e-7, abs_tol=1e-10
                )
                assert_frame_equal(stored, table, rel_tol=1e-2, abs_tol=1e-10)
            except AssertionError:
                differs(f"{name} doesn't follow from the outcomes.")
        again = summary_document(context_of(run, summary))
        if _essentials(load_json(run, SUMMARY_JSON)) != _essentials(again):
            differs("summary.json doesn't follow from the outcomes.")


def _counts(summary: Summary) -> dict[object, float]:
    counts = (level for level in summary.table(Level) if level.is_plain_count)
    return {(level.group, level.metric): round(level.value.value, 3) for level in counts}


def _essentials(document: dict) -> object:
    """The figures, without the sentences: a later release may word them otherwise."""
    lines = [
        {key: value for key, value in line.items() if key != "sentence" and key[:2] != "p_"}
        for line in (*document["findings"], *document["conclusions"])
    ]
    parts = [document["counts"], document["overall"], document["checks"], lines]
    return json.loads(json.dumps(parts), parse_float=lambda number: f"{float(number):.6g}")
