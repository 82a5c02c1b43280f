"""Reads one partition of the input, and lays its solution out as tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.errors import RunError
from recourse_engine.model.additive import Model
from recourse_engine.model.feature import Feature
from recourse_engine.policy.links import NO_LEVEL
from recourse_engine.population import values
from recourse_engine.population.dataset import read_ids, source_numbers
from recourse_engine.population.facts import WEIGHT, facts_of
from recourse_engine.population.sources import ROW_FAULT, Source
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
    pieces = [_read_slice(run, *piece) for piece in _slices(run, run.manifest.rows_of(partition))]
    people, about = _schemas(run)
    records = Records(
        pl.concat([people.to_frame(), *(pl.DataFrame(piece, people) for piece, _ in pieces)]),
        pl.concat([about.to_frame(), *(pl.DataFrame(piece, about) for _, piece in pieces)]),
        np.zeros(len(run.manifest.rows_of(partition)), bool),
    )
    links = run.manifest.links
    may_fail = links.threshold or links.where or any(model.may_refuse for model in run.judge.models)
    return _with_formulas(run, records) if links.computed or may_fail else records


def _with_formulas(run: StoredRun, records: Records) -> Records:
    """Adds the computed columns, and marks the rows for which there is no score or threshold."""
    matrix, computed = run.people(records.people), []
    run.judge.formulas.fill_in(matrix)
    for name in run.manifest.links.computed:
        column = pl.Series(matrix[:, run.model.index[name]], nan_to_null=True)
        if (levels := run.model.feature(name).levels) is not None:
            column = pl.Series([*levels, NO_LEVEL]).gather(column.cast(pl.Int64))
        computed.append(column.alias(run.manifest.columns[name]))
    faults = [(run.manifest.links.no_threshold, run.judge.lacks_threshold(matrix))]
    faults += [(f"the model can't score its {n}", who) for n, who in run.judge.unscored(matrix)]
    causes = (pl.when(pl.Series(who)).then(pl.lit(cause)) for cause, who in faults)
    # A formula that is null for want of a readable value can't say that the row is left out.
    includes, is_readable = run.judge.includes(matrix), records.about["problem"].is_null()
    excluded = (includes == 0) | (np.isnan(includes) & is_readable.to_numpy())
    problem = pl.when(pl.Series(~excluded)).then(pl.coalesce("problem", *causes))
    about = records.about.with_columns(problem=problem)
    return Records(records.people.with_columns(computed), about, excluded)


def _read_columns(run: StoredRun) -> dict[str, Feature]:
    return {name: f for name, f in run.columns.items() if name not in run.manifest.links.computed}


def _schemas(run: StoredRun) -> tuple[pl.Schema, pl.Schema]:
    manifest, names = run.manifest, run.manifest.columns
    people, about = pl.Schema(row_tables.PEOPLE), pl.Schema({"row": pl.Int64, "problem": pl.String})
    for name, feature in _read_columns(run).items():
        people[names[name]] = pl.Float64() if feature.levels is None else pl.String()
    if manifest.settings.id is not None:
        about[names[manifest.settings.id]] = (
            pl.Int64() if manifest.id_type == "Int64" else pl.String()
        )
    for spec in (*manifest.attributes, *manifest.controls):
        for column in spec.columns:
            about[names[column]] = pl.Float64() if spec.probabilities else pl.String()
    about.update({fact.name: fact.kind for fact in facts_of(manifest.settings.population)})
    return people, about


def _slices(run: StoredRun, rows: range) -> Iterator[tuple[Source, int, range]]:
    """Each file that holds some of the rows, where they start in it, and which they are."""
    first = 0
    for source in run.manifest.inputs.data:
        if held := range(max(rows.start, first), min(rows.stop, first + source.rows)):
            yield source, held.start - first, held
        first += source.rows


def _read_slice(run: StoredRun, source: Source, start: int, rows: range) -> tuple[dict, dict]:
    manifest, names = run.manifest, run.manifest.columns
    specs, facts = (
        [*manifest.attributes, *manifest.controls],
        facts_of(manifest.settings.population),
    )
    wanted = [*_read_columns(run), *(c for spec in specs for c in spec.columns)]
    wanted += [fact.column for fact in facts]
    wanted += filter(None, [manifest.settings.id, source.staged and ROW_FAULT])
    columns = source.read(list(dict.fromkeys(wanted)), start, len(rows))
    if not (source.staged or source.is_passed or source.is_unchanged()):
        raise RunError(f"{source.path} changed while the audit was reading it.")
    row = pl.int_range(rows.start, rows.stop, eager=True)
    problem = columns.get(ROW_FAULT, pl.repeat(None, len(rows), dtype=pl.String, eager=True))
    people = {"row": row}
    for name, feature in _read_columns(run).items():
        if feature.levels is not None:
            people[names[name]] = values.read_levels(
                columns[name], feature.levels, source.dialect(name)
            )
            continue
        numbers = source_numbers(columns[name], source, name)
        people[names[name]] = pl.Series(numbers.values, nan_to_null=True)
        readable = manifest.readable.get(name, values.Readable())
        for cause, is_invalid in values.faults_of(name, numbers, readable):
            if is_invalid.any():
                problem = problem.scatter(np.flatnonzero(is_invalid), cause)
    about = {"row": row, "problem": problem}
    if (name_of_id := manifest.settings.id) is not None:
        ids = read_ids(columns[name_of_id], source, name_of_id)
        about[names[name_of_id]] = ids.cast(pl.Int64 if manifest.id_type == "Int64" else pl.String)
    for spec in specs:
        about |= {names[name]: spec.read(name, columns[name], source) for name in spec.columns}
    about |= {fact.name: fact.read(columns[fact.column], source) for fact in facts}
    if WEIGHT in about:
        lacks = about[WEIGHT].is_null() & problem.is_null()
        about["problem"] = problem.scatter(lacks.arg_true(), "its weight is not a number")
    return people, about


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


def outcomes_table(run: StoredRun, records: Records, solution: Solution) -> pl.DataFrame:
    """`solution` covers the audited rows."""
    about = records.about
    solved = pl.DataFrame(
        result_columns(solution)
        | {
            "row": records.audited["row"],
            "score": pl.Series(solution.score),
            "prediction": pl.Series(run.manifest.decision.prediction(solution.score)),
            "plans": pl.Series(solution.plans),
            "plans_proven": pl.Series(solution.plans_proven),
        }
    )
    joined = about.join(solved, on="row", how="left", maintain_order="left")
    unsolved = pl.Series([Status.invalid.name, Status.excluded.name]).gather(records.excluded * 1)
    joined = joined.with_columns(pl.col("status").fill_null(unsolved))
    return joined.select(*row_tables.OUTCOMES, *about.columns[2:])


def changes_table(run: StoredRun, people: pl.DataFrame, changes: np.ndarray) -> pl.DataFrame:
    """`people` holds the lines that the solution covers. Its effects are laid out alike."""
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
