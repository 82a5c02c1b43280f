"""An audit file, loaded into memory for timing."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import polars as pl
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

from recourse_engine.audit_file.sections import SolverName
from recourse_engine.policy.policy import Policy
from recourse_engine.run.execute.partition import read_partition
from recourse_engine.run.prepare.preparing import prepare
from recourse_engine.run.request import Request
from recourse_engine.solve.solver import Solution
from recourse_engine.solve.status import Status
from recourse_engine.store.folder import write_whole
from recourse_engine.store.stored_run import StoredRun

UNLINKED = Path(__file__).with_name("unlinked.toml")


class Timed(NamedTuple):
    solution: Solution
    seconds: float

    @property
    def refused(self) -> np.ndarray:
        return np.flatnonzero(self.solution.status != Status.approved)

    @property
    def seconds_per_row(self) -> float:
        return self.seconds / len(self.refused)

    @property
    def proven(self) -> float:
        settled = np.isin(self.solution.status, [Status.optimal, Status.infeasible])
        return float((settled & self.solution.plans_proven)[self.refused].mean())


@dataclass
class Workload:
    run: StoredRun
    model_json: dict[str, Any]
    frame: pl.DataFrame

    @classmethod
    def load(cls, audit: Path | dict[str, Any], model: Any = None) -> Self:
        with TemporaryDirectory() as scratch:
            manifest, copies, *_ = prepare(Request(audit, model=model), Path(scratch))
            for name, content in copies.items():
                write_whole(Path(scratch), name, content)
            run = StoredRun(Path(scratch), manifest, lambda _: True)
            _ = run.judge.formulas  # while the copies are there
            records = [read_partition(run, at) for at in manifest.partitions]
        valid = [part.audited for part in records]
        return cls(run, json.loads(copies["model.json"]), pl.concat(valid))

    @cached_property
    def people(self) -> np.ndarray:
        return self.run.people(self.frame)

    def solve(
        self, method: SolverName, rows: np.ndarray | None = None, policy: Policy | None = None
    ) -> Timed:
        """Counts what `solve_cpu_seconds` counts: tables, scores, options, search and checks."""
        policy = policy or self.run.manifest.policy
        people = self.people if rows is None else np.asfortranarray(self.people[rows])
        self.run.solver(policy, method).compile()
        start = time.process_time()
        solution = self.run.solver(policy, method).solve(people)
        return Timed(solution, time.process_time() - start)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The people as the EBM takes them."""
        names, inputs = self.run.manifest.columns, self.run.model.inputs
        columns = {
            name: self.frame[names[name]].to_pandas() if name in inputs else 0.0
            for name in (feature["name"] for feature in self.model_json["ebm"]["features"])
        }
        return pd.DataFrame(columns)

    @cached_property
    def ebm(self) -> Any:
        """interpret has no reader for its JSON, so this sets the fitted attributes."""
        saved = self.model_json["ebm"]
        (output,), features = saved["outputs"], saved["features"]
        classifies = "classes" in output
        ebm = ExplainableBoostingClassifier() if classifies else ExplainableBoostingRegressor()
        if classifies:
            ebm.classes_ = np.array(output["classes"])
        ebm.intercept_ = np.array(saved["intercept"]) if classifies else saved["intercept"][0]
        ebm.link_, ebm.link_param_ = output["link"], float(output["link_param"])
        ebm.feature_names_in_ = [feature["name"] for feature in features]
        ebm.feature_types_in_ = [feature["type"] for feature in features]
        ebm.n_features_in_, ebm.bins_ = len(features), list(map(_bins, features))
        ebm.term_features_ = [term.features for term in self.run.model.terms]
        ebm.term_scores_ = [np.array(term["scores"], float) for term in saved["terms"]]
        ebm.has_fitted_ = True
        scores = ebm.eval_terms(self.table).sum(axis=1) + ebm.intercept_
        np.testing.assert_allclose(scores, self.run.model.score(self.people), atol=1e-9)
        return ebm


def _bins(feature: dict[str, Any]) -> list[Any]:
    if feature["type"] == "continuous":
        return [np.array(cuts, float) for cuts in feature["cuts"]]
    return [
        {
            level: at
            for at, shared_bin in enumerate(binning, 1)
            for level in np.atleast_1d(shared_bin).tolist()
        }
        for binning in feature["categories"]
    ]
