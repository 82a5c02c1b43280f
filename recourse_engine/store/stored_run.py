"""Reads a run folder, finished or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from recourse_engine.analysis.plans.attribution import Attribution
from recourse_engine.audit_file.sections import SolverName
from recourse_engine.errors import InputError
from recourse_engine.model.feature import Feature
from recourse_engine.model.heads import Called
from recourse_engine.model.load import parse_model
from recourse_engine.model.model import Model
from recourse_engine.places import as_path, kind_of
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.population.files.sources import UNREADABLE
from recourse_engine.population.values import level_codes
from recourse_engine.solve.route import Route, route_of
from recourse_engine.solve.status import STATUS_NAMES
from recourse_engine.solve.variables import Variables
from recourse_engine.store import trust
from recourse_engine.store.folder import (
    MANIFEST,
    MODEL_COPY,
    WORK,
    digest_of,
    other_model_names,
    part_name,
)
from recourse_engine.store.manifest import Manifest, is_intact, run_hash
from recourse_engine.store.row_tables import ROW_TABLES

if TYPE_CHECKING:
    from recourse_engine.solve.solver import Solver


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Path
    manifest: Manifest
    trusts: Callable[[Called], bool] = trust.is_remembered
    """Whether a model that is a pickle may be loaded."""

    @classmethod
    def finished(cls, place: str | PathLike[str]) -> Self:
        if kind_of((folder := as_path(place)) / MANIFEST) == "file":
            return cls(folder, Manifest.parse((folder / MANIFEST).read_bytes(), folder))
        if kind_of(folder / WORK / MANIFEST):
            raise InputError(f"The run in {folder} is unfinished. Repeat its command to resume it.")
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}.")

    @classmethod
    def unfinished(cls, folder: Path) -> Self:
        """For the run in progress, which wrote its models itself."""
        manifest = Manifest.parse((folder / WORK / MANIFEST).read_bytes(), folder)
        return cls(folder, manifest, trust.remember)

    @cached_property
    def model(self) -> Model:
        """With every column that the rules need."""
        return self._copy(MODEL_COPY).with_columns(self.manifest.layout)

    def as_saved(self, name: str) -> Model:
        return parse_model((self.folder / name).read_bytes(), self.trusts)

    def _copy(self, name: str) -> Model:
        model, settings = self.as_saved(name), self.manifest.settings
        return model.with_offset(settings.offset_of(other_model_names(settings).get(name)))

    @cached_property
    def other_models(self) -> list[Model]:
        """Those that must approve a plan, and then those that plans are only measured by."""
        return [self._copy(name).beside(self.model) for name in self.manifest.inputs.other_copies]

    @cached_property
    def judge(self) -> Judge:
        manifest = self.manifest
        others = self.other_models[: len(manifest.settings.plans.other_models)]
        models = (self.model, *(self.other_models if manifest.links.of_models else ()))
        curves = {key: text for model in models for key, text in model.curves.items()}
        links = replace(manifest.links, curves=curves)
        return Judge(self.model, manifest.decision, links, tuple(others))

    def judge_under(self, scenario: str | None) -> Judge:
        if (terms := self.manifest.terms.get(scenario or "")) is None:
            return self.judge
        links = replace(terms.links, curves=self.judge.links.curves)
        return replace(self.judge, decision=terms.decision, links=links)

    @property
    def attribution(self) -> Attribution:
        return Attribution(self.model, self.manifest.profile.baseline)

    @cached_property
    def columns(self) -> dict[str, Feature]:
        """Those of the table of people."""
        return self.model.stored(self.manifest.layout)

    def has_table(self, name: str) -> bool:
        """A run may have nothing to put in it."""
        manifest = self.manifest
        if_any = {"effects": manifest.links.followers, "freed": manifest.barriers}
        return bool((if_any | {"checks": manifest.checks_plans}).get(name, True))

    @property
    def hash(self) -> str:
        """Of a finished run."""
        return run_hash((self.folder / MANIFEST).read_bytes())

    def route(self, policy: Policy, judge: Judge | None = None) -> Route:
        judge = judge or self.judge
        is_main = replace(policy, count=1) == replace(self.manifest.policy, count=1)
        is_main &= judge is self.judge
        known, asked = (
            self.manifest.route if is_main else None,
            self.manifest.settings.search.solver,
        )
        return known or route_of(Variables(judge, policy), asked)

    def solver(
        self, policy: Policy, method: SolverName | None = None, judge: Judge | None = None
    ) -> "Solver":
        from recourse_engine.solve.solver import Solver  # numba is slow to import

        search = self.manifest.settings.search
        return Solver(judge or self.judge, policy, method or search.solver, search.node_limit)

    def quick_solver(self, policy: Policy, judge: Judge | None = None) -> "Solver":
        return self.solver(policy, judge=judge).within(self.manifest.settings.search.quick_limit)

    def part(self, table: str, partition: int, columns: list[str] | None = None) -> pl.DataFrame:
        if not self.has_table(table):
            return ROW_TABLES[table].to_frame().select(columns or pl.all())
        return self.parquet(part_name(table, partition), columns)

    def shown_effects(self, effects: pl.DataFrame) -> pl.DataFrame:
        return effects.filter(~pl.col("feature").is_in(self.manifest.links.unnamed))

    def parquet(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        try:
            return pl.read_parquet((self.folder / name).read_bytes(), columns=columns)
        except (*UNREADABLE, FileNotFoundError) as error:
            raise InputError(f"{self.folder / name} is missing or damaged.") from error

    def parts(self, table: str, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        return (self.part(table, partition, columns) for partition in self.manifest.partitions)

    def rows(self, table: str, start: int, stop: int) -> pl.DataFrame:
        size = self.manifest.partition_rows
        parts = (self.part(table, at) for at in range(start // size, (stop - 1) // size + 1))
        return pl.concat(part.filter(pl.col("row").is_between(start, stop - 1)) for part in parts)

    def lines(self, table: str, rows: np.ndarray) -> pl.DataFrame:
        """Of a table with a line for each row. `rows` must be in rising order."""
        partitions, places = np.divmod(rows, self.manifest.partition_rows)
        needed = np.unique(partitions).tolist() or [0]
        return pl.concat(self.part(table, at)[places[partitions == at]] for at in needed)

    def people(self, frame: pl.DataFrame, model: Model | None = None) -> np.ndarray:
        """Lines of the table of people, as a matrix. `model` may be another run's."""
        model = model or self.model
        matrix = np.full((len(frame), len(model.features)), np.nan, order="F")
        for at, feature in enumerate(model.features):
            name = self.manifest.columns.get(feature.name, "")
            if self.holds(feature) and name in frame.schema:
                column, levels = frame.get_column(name), feature.levels
                matrix[:, at] = column.to_numpy() if levels is None else level_codes(column, levels)
        return matrix

    def holds(self, feature: Feature) -> bool:
        """Whether the table of people has this column, and of this kind."""
        stored = self.columns.get(feature.name)
        return stored is not None and (stored.levels is None) == (feature.levels is None)

    def altered_with_manifest(self, hashes: dict[str, str]) -> list[str]:
        """For a finished run."""
        edited = [] if is_intact((self.folder / MANIFEST).read_bytes()) else [MANIFEST]
        return edited + self.altered(hashes)

    def altered(self, hashes: dict[str, str]) -> list[str]:
        """The files that are gone, or whose content no longer has this hash."""
        return [name for name, digest in hashes.items() if digest_of(self.folder / name) != digest]


def status_codes(frame: pl.DataFrame) -> np.ndarray:
    return frame["status"].cast(pl.Enum(STATUS_NAMES)).to_physical().to_numpy().astype(np.uint8)


def new_values(changes: pl.DataFrame, model: Model, name: str) -> np.ndarray:
    """Where changes of one feature lead, as in the matrix of people."""
    levels = model.feature(name).levels
    return (
        changes["new_number"].to_numpy()
        if levels is None
        else level_codes(changes["new_level"], levels)
    )
