"""Checks a stored run: its hashes, inputs, plans and summary, and a sample of its proofs."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from recourse_engine.commands.verify_plans import differ, partition_faults
from recourse_engine.errors import InputError, listed
from recourse_engine.population import dataset
from recourse_engine.population.sources import UNREADABLE, Source, find_sources, is_text, sha256_of
from recourse_engine.run.partition import read_partition
from recourse_engine.run.sampling import lottery
from recourse_engine.run.summarising import compute_summary, load_document, summary_document
from recourse_engine.solve.status import Status
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun, status_codes

PROVEN = (Status.optimal, Status.infeasible)


@dataclass
class Verification:
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    @contextmanager
    def check(self, claim: str) -> Iterator[Callable[[str], None]]:
        """Yields the way to report a difference. A table that can't be read is one too."""
        before = len(self.differences), len(self.skipped)
        try:
            yield self.differences.append
        except InputError as error:
            self.differences.append(str(error))
        except (*UNREADABLE, LookupError, ValueError, TypeError, FileNotFoundError):
            self.differences.append(f"The run's files are too damaged to check that: {claim}")
        if before == (len(self.differences), len(self.skipped)):
            self.passed.append(claim)


def verify(run: StoredRun, data: Path | None, sample: int) -> Verification:
    """`data` says where the data is now, if it has moved."""
    if data is not None:
        find_sources(data, "data")  # a mistyped path is bad usage, not a difference
    result = Verification()
    _check_outputs(run, result)
    _check_inputs(run, data, result)
    _check_plans(run, result)
    _check_summary(run, result)
    _check_sample(run, sample, result)
    result.differences = list(dict.fromkeys(result.differences))
    return result


def _check_outputs(run: StoredRun, result: Verification) -> None:
    outputs = run.manifest.outputs
    with result.check(f"All {len(outputs):,} files of the run match their hashes.") as differs:
        model_copy = {MODEL_COPY: run.manifest.inputs.model_copy_sha256}
        for name in run.altered_with_manifest(outputs | model_copy):
            differs(f"{name} {'was changed' if (run.folder / name).exists() else 'is missing'}.")
        for table in (*ROW_TABLES, "summary"):
            for path in sorted((run.folder / table).glob("[!.]*.parquet")):
                if f"{table}/{path.name}" not in outputs:
                    differs(f"{table}/{path.name} is not part of the run.")


def _check_inputs(run: StoredRun, data: Path | None, result: Verification) -> None:
    inputs = run.manifest.inputs
    if inputs.model.path:
        with result.check("The model file matches its hash.") as differs:
            if not Path(inputs.model.path).is_file():
                result.skipped.append(f"The model file is no longer at {inputs.model.path}.")
            elif sha256_of(Path(inputs.model.path)) != inputs.model.sha256:
                differs(f"The model file {inputs.model.path} was changed.")
    if inputs.reference:
        with result.check("The reference data matches its hashes."):
            _same_files(
                inputs.reference, Path(inputs.places["reference"]), "reference data", result
            )
    with result.check("The data matches its hashes, and the run's copy of it.") as differs:
        if found := _same_files(inputs.data, data or Path(inputs.places["data"]), "data", result):
            with TemporaryDirectory() as scratch:
                _check_copy(run, found, Path(scratch), differs)


def _same_files(stored: list[Source], place: Path, what: str, result: Verification) -> list[Source]:
    """The files as they are now, if they are all there and the same."""
    try:
        found = dataset.hashed([source for source in find_sources(place, what) if source.size])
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
    manifest, sources = run.manifest, []
    for at, (now, then) in enumerate(zip(found, manifest.inputs.data, strict=True)):
        source = replace(now, rows=then.rows, decimal=then.decimal)
        if is_text(source):
            from recourse_engine.population.csv_files import stage

            source = stage(source, manifest.columns, scratch / f"{at}.parquet")
        sources.append(source)
    inputs = manifest.inputs.model_copy(update={"data": sources})
    again = StoredRun(run.folder, manifest.model_copy(update={"inputs": inputs}))
    for partition in manifest.partitions:
        people, about = read_partition(again, partition)
        if not people.equals(run.part("people", partition)):
            differs(f"The people of partition {partition} are not those of the data.")
        if not about.equals(run.part("outcomes", partition, about.columns)):
            differs(f"The ids or groups of partition {partition} are not those of the data.")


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
    with result.check("The summary follows from the outcomes.") as differs:
        summary = compute_summary(run)
        for name, table in summary.tables.items():
            stored = run.parquet(f"summary/{name}.parquet")
            try:
                # p-values are found by bisection, so another machine's rounding shows in them.
                assert_frame_equal(
                    stored.drop("^p_.*$"), table.drop("^p_.*$"), rel_tol=1e-7, abs_tol=1e-10
                )
                assert_frame_equal(stored, table, rel_tol=1e-2, abs_tol=1e-10)
            except AssertionError:
                differs(f"summary/{name}.parquet doesn't follow from the outcomes.")
        if _essentials(load_document(run)) != _essentials(summary_document(run, summary)):
            differs("summary.json doesn't follow from the outcomes.")


def _essentials(document: dict) -> object:
    """The figures, without the sentences: a later release may word them otherwise."""
    findings = [
        {key: value for key, value in finding.items() if key != "sentence" and key[:2] != "p_"}
        for finding in document["findings"]
    ]
    text = json.dumps([document["counts"], document["overall"], findings])
    return json.loads(text, parse_float=lambda number: f"{float(number):.6g}")


def _check_sample(run: StoredRun, size: int, result: Verification) -> None:
    policy = replace(run.manifest.policy, count=1)
    if size == 0:
        result.skipped.append("No sample was solved again.")
        return
    with result.check("The other solver agrees on a seeded sample of the proven rows.") as differs:
        if not len(outcomes := _sample(run, size)):
            return
        first_method = run.solver(policy).method
        solver = run.solver(policy, "search" if first_method == "milp" else "milp")
        if solver.method == first_method:
            result.skipped.append(
                f"Only {first_method} covers these rules, so it solved the sample again."
            )
        rows = outcomes["row"].to_numpy()
        solution = solver.solve(run.people(pl.concat(run.rows("people", r, r + 1) for r in rows)))
        proven = np.isin(solution.status, PROVEN)
        stored = outcomes["cost"].fill_null(np.inf).to_numpy()
        cost = np.nan_to_num(solution.cost, nan=np.inf)
        if (is_wrong := differ(cost, stored, 1e-6) & (proven | (cost < stored))).any():
            wrong = listed(rows[is_wrong].tolist(), 5)
            differs(f"The {solver.method} solver finds another cost: row {wrong}.")
        if not proven.all():
            result.skipped.append(
                f"The other solver left {(~proven).sum()} of {len(rows)} rows unproven."
            )


def _sample(run: StoredRun, size: int) -> pl.DataFrame:
    def luckiest(frame: pl.DataFrame) -> pl.DataFrame:
        return frame[
            np.argsort(lottery(frame["row"].to_numpy(), run.manifest.settings.seed))[:size]
        ]

    parts = run.parts("outcomes", ["row", "status", "cost"])
    return luckiest(
        pl.concat(luckiest(p.filter(np.isin(status_codes(p), PROVEN))) for p in parts)
    ).sort("row")
