"""Reads one partition of the input, and lays its solution out as tables."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.errors import RunError
from recourse_engine.model.model import Model
from recourse_engine.population.attributes import AttributeSpec
from recourse_engine.population.dataset import read_ids
from recourse_engine.population.files.sources import Source, batches, slices
from recourse_engine.population.screening import Columns, Screen
from recourse_engine.solve.solver import Solution
from recourse_engine.solve.status import STATUS_NAMES, Status
from recourse_engine.store import row_tables
from recourse_engine.store.stored_run import StoredRun


class Records(NamedTuple):
    people: pl.DataFrame  # the row and the model's inputs
    about: pl.DataFrame  # the row, its problem if it can't be read, the id, groups and facts
    excluded: np.ndarray

    @property
    def audited(self) -> pl.DataFrame:
        return self.people.filter(self.about["problem"].is_null().to_numpy() & ~self.excluded)


def read_partition(run: StoredRun, partition: int) -> Records:
    manifest, (people, about) = run.manifest, _schemas(run)
    sources, rows, screen = manifest.inputs.data, manifest.rows_of(partition), _screen(run)
    wanted = [*screen.wanted(sources[0]), *filter(None, [manifest.settings.id])]
    wanted += [spec.name for spec in _labelled(run)]
    pieces = [
        _records(run, screen, *batch)
        for batch in batches(sources, list(dict.fromkeys(wanted)), rows)
    ]
    for source, _, _ in slices(sources, rows):
        if not (source.staged or source.is_passed or source.is_unchanged()):
            raise RunError(f"{source.path} changed while the audit was reading it.")
    return Records(
        pl.concat([people.to_frame(), *(pl.DataFrame(piece[0], people) for piece in pieces)]),
        pl.concat([about.to_frame(), *(pl.DataFrame(piece[1], about) for piece in pieces)]),
        np.concatenate([np.zeros(0, bool), *(piece[2] for piece in pieces)]),
    )


def _screen(run: StoredRun) -> Screen:
    manifest = run.manifest
    names = [name for name in run.columns if name not in manifest.links.computed]
    shares = {x.name: x.probabilities for x in manifest.attributes if x.probabilities}
    return Screen(run.judge, names, manifest.readable, manifest.facts, shares)


def _labelled(run: StoredRun) -> list[AttributeSpec]:
    specs = (*run.manifest.attributes, *run.manifest.controls)
    return [spec for spec in specs if spec.probabilities is None]


def _schemas(run: StoredRun) -> tuple[pl.Schema, pl.Schema]:
    manifest, names = run.manifest, run.manifest.columns
    people, about = pl.Schema(row_tables.PEOPLE), pl.Schema({"row": pl.Int64, "problem": pl.String})
    for name in (*_screen(run).names, *manifest.links.computed):
        people[names[name]] = (
            pl.Float64() if run.model.feature(name).levels is None else pl.String()
        )
    if manifest.settings.id is not None:
        about[names[manifest.settings.id]] = (
            pl.Int64() if manifest.id_type == "Int64" else pl.String()
        )
    for spec in (*manifest.attributes, *manifest.controls):
        for column in spec.columns:
            about[names[column]] = pl.Float64() if spec.probabilities else pl.String()
    about.update({fact.name: fact.kind for fact in manifest.facts})
    return people, about


def _records(
    run: StoredRun, screen: Screen, columns: Columns, source: Source, rows: range
) -> tuple[Columns, Columns, np.ndarray]:
    manifest, names = run.manifest, run.manifest.columns
    read, row = (
        screen.read(columns, source, len(rows)),
        pl.int_range(rows.start, rows.stop, eager=True),
    )
    people = {"row": row} | {names[name]: column for name, column in read.people.items()}
    about = {"row": row, "problem": read.problem}
    if (name_of_id := manifest.settings.id) is not None:
        ids = read_ids(columns[name_of_id], source, name_of_id)
        about[names[name_of_id]] = ids.cast(pl.Int64 if manifest.id_type == "Int64" else pl.String)
    about |= {names[spec.name]: spec.read(columns[spec.name], source) for spec in _labelled(run)}
    about |= {names[name]: column for name, column in read.shares.items()}
    return people, about | read.facts, read.excluded


def result_columns(solution: Solution) -> dict[str, pl.Series]:
    """What the outcomes and the what-if table both say about each person."""
    first = solution.changes["person"][solution.changes["plan"] == 0]
    changes = pl.Series(np.bincount(first, minlength=len(solution.status)), dtype=pl.Int32)
    return {
        "status": pl.Series(STATUS_NAMES).gather(solution.status),
        "cost": pl.Series(solution.cost, nan_to_null=True),
        "lower_bound": pl.Series(solution.lower_bound, nan_to_null=True),
        "changes": changes.replace(0, None),
    }


def solved_columns(run: StoredRun, people: pl.DataFrame, solution: Solution) -> pl.DataFrame:
    """Of the outcomes, for the lines of `people`."""
    return pl.DataFrame(
        result_columns(solution)
        | {
            "row": people["row"],
            "score": pl.Series(solution.score),
            "prediction": pl.Series(run.manifest.decision.prediction(solution.score)),
            "plans": pl.Series(solution.plans),
            "plans_proven": pl.Series(solution.plans_proven),
        }
    )


def outcomes_table(run: StoredRun, records: Records, solution: Solution) -> pl.DataFrame:
    """`solution` covers the audited rows."""
    about, solved = records.about, solved_columns(run, records.audited, solution)
    joined = about.join(solved, on="row", how="left", maintain_order="left")
    unsolved = pl.Series([Status.invalid.name, Status.excluded.name]).gather(records.excluded * 1)
    joined = joined.with_columns(pl.col("status").fill_null(unsolved))
    return joined.select(*row_tables.OUTCOMES, *about.columns[2:])


def plan_tables(
    run: StoredRun, people: pl.DataFrame, solution: Solution
) -> dict[str, pl.DataFrame]:
    """`people` holds the lines that the solution covers."""
    tables = {"changes": changes_table(run, people, solution.changes)}
    if run.has_table("effects"):
        tables["effects"] = changes_table(run, people, solution.effects).drop("cost")
    return tables


def changes_table(run: StoredRun, people: pl.DataFrame, changes: np.ndarray) -> pl.DataFrame:
    model = run.model
    old_level, new_level = _levels(model, people, run.manifest.columns, changes)
    is_number = np.array([feature.levels is None for feature in model.features])[changes["column"]]
    return pl.DataFrame(
        {
            "row": people["row"].gather(changes["person"]),
            "plan": changes["plan"].copy(),
            "feature": pl.Series([f.name for f in model.features]).gather(changes["column"]),
            "old_number": np.where(is_number, changes["old"], np.nan),
            "new_number": np.where(is_number, changes["new"], np.nan),
            "old_level": old_level,
            "new_level": new_level,
            "cost": changes["cost"].copy(),
        },
        row_tables.CHANGES,
        nan_to_null=True,
    )


def _levels(
    model: Model, people: pl.DataFrame, names: dict[str, str], changes: np.ndarray
) -> tuple[pl.Series, pl.Series]:
    old, new = (pl.repeat(None, len(changes), dtype=pl.String, eager=True) for _ in range(2))
    for column in np.unique(changes["column"]).tolist():
        feature = model.features[column]
        if feature.levels is not None:
            lines = np.flatnonzero(changes["column"] == column)
            # From the record, not the code: the old level may be one that the model doesn't know.
            old.scatter(
                lines, people.get_column(names[feature.name]).gather(changes["person"][lines])
            )
            new.scatter(lines, pl.Series(feature.levels).gather(changes["new"][lines].astype(int)))
    return old, new
