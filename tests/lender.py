"""A made-up lender: applicants, a real EBM and an audit, small enough for any test."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from interpret.glassbox import ExplainableBoostingClassifier

from audits import Solved, write_audit

INPUTS = ["income", "debt", "late", "home", "branch"]
FEATURES = {
    "income": {"change": "increase", "step": 100, "range": [0, 6000]},
    "debt": {"change": "decrease", "step": 0.01, "range": [0.1, 1]},
    "home": {"levels": ["own", "rent"], "weight": 2},
}


def applicants(rows, seed=0):
    """Women earn less, so their plans cost more. Region has no effect."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["female", "male"], rows, p=[0.45, 0.55])
    return pl.DataFrame(
        {
            "id": [f"A{row:06}" for row in range(rows)],
            "sex": sex,
            "region": rng.choice(["north", "south"], rows),
            "age": rng.integers(18, 80, rows),
            "income": rng.normal(np.where(sex == "male", 4000, 3000), 800).round().astype(int),
            "debt": rng.uniform(0, 1, rows).round(2),
            "late": rng.choice([0, 1, 2, 6], rows, p=[0.5, 0.25, 0.15, 0.1]),
            "home": rng.choice(["own", "rent", "other"], rows),
            "branch": rng.choice(["01", "02", "1"], rows),
        }
    )


def fit(data, strictness=0.0):
    signal = (data["income"] - 3500) / 700 - 3 * data["debt"] - 1.5 * data["late"] + 2.5
    signal += (data["home"] == "own") * 0.8 + (data["branch"] == "01") * 0.7 - strictness
    repaid = signal.to_numpy() + np.random.default_rng(1).logistic(size=len(data)) > 0
    return ExplainableBoostingClassifier(
        feature_types=["continuous"] * 3 + ["nominal"] * 2,
        interactions=[(0, 1), (0, 3), (1, 2)],
        max_bins=24,
        max_interaction_bins=6,
        learning_rate=0.1,
        max_rounds=300,
        outer_bags=1,
        n_jobs=1,
    ).fit(data[INPUTS].to_pandas(), repaid.astype(int))


@dataclass
class Lender:
    """Each test gets a folder of its own, with model.json and data.parquet."""

    folder: Path
    ebm: ExplainableBoostingClassifier
    data: pl.DataFrame
    solves: int = 0

    def __post_init__(self):
        self.ebm.to_json(self.folder / "model.json")
        self.save(self.data)

    def save(self, data):
        data.write_parquet(self.folder / "data.parquet")

    def audit(self, **changed):
        settings = {
            "model": "model.json",
            "data": "data.parquet",
            "id": "id",
            "decision": {"favourable": 1},
            "groups": {"columns": ["sex", "region"]},
            "features": FEATURES,
        }
        return write_audit(self.folder / "audit.toml", settings | changed)

    def solve(self, **changed):
        self.solves += 1
        return Solved(self.audit(**changed), self.folder / f"solve-{self.solves}")
