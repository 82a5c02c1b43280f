"""What linked rules cost, each case against an audit with none, in the same run.

    python benchmarks/linked.py PLAIN.toml [LINKED.toml ...]

It adds two cases on a made-up lender: debt and income, of a thousand steps each, in one ratio, and
a clock that drives eight columns.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tomlkit
from interpret.glassbox import ExplainableBoostingClassifier

from speed import time_search
from workload import Workload

AGES = [f"age_{at}" for at in range(8)]
INCOME = {"change": "increase", "step": 20, "range": [0, 20_000]}
CASES: dict[str, dict[str, Any]] = {
    "debt and income": {
        "features": {
            "income": INCOME,
            "debt": {"change": "decrease", "step": 5, "range": [0, 5_000]},
        },
        "derived": {"dti": "100 * debt / income"},
    },
    "a clock for eight columns": {
        "features": {"income": INCOME, "wait": {"start": 0, "range": [0, 120], "scale": 12}},
        "derived": {name: f"old.{name} + wait" for name in AGES},
    },
}


def made_up_cases(folder: Path) -> Iterator[tuple[str, Path]]:
    rng, rows = np.random.default_rng(0), 6000
    data = pd.DataFrame({name: rng.integers(0, 200, rows) for name in AGES})
    data["income"], data["debt"] = rng.integers(1_500, 12_000, rows), rng.integers(200, 5_000, rows)
    data["dti"] = 100 * data["debt"] / data["income"]
    signal = data[AGES].sum(axis=1) / 200 + data["income"] / 5000 - data["dti"] / 15 - 2.5
    ebm = ExplainableBoostingClassifier(
        max_bins=256, interactions=10, outer_bags=1, n_jobs=1, learning_rate=0.05
    )
    ebm.fit(data, (signal + rng.logistic(size=rows) > 0).astype(int)).to_json(folder / "model.json")
    data.to_parquet(folder / "data.parquet")
    for name, rules in CASES.items():
        base = {"model": "model.json", "data": "data.parquet", "decision": {"favourable": 1}}
        (folder / "audit.toml").write_text(tomlkit.dumps(base | rules), encoding="utf-8")
        yield name, folder / "audit.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audits", nargs="+", type=Path)
    plain, *linked = parser.parse_args().audits
    with TemporaryDirectory() as folder:
        cases = [(path.stem, Workload.load(path)) for path in (plain, *linked)]
        cases += [(name, Workload.load(path)) for name, path in made_up_cases(Path(folder))]
    times = [time_search(workload) for _, workload in cases]
    for (name, _), timed in zip(cases, times, strict=True):
        ratio = timed.seconds_per_row / times[0].seconds_per_row
        print(
            f"{name:28}{timed.seconds_per_row * 1e3:8.3f} ms a row {ratio:7.1f} × {plain.stem}  "
            f"{timed.proven:.2%} of {len(timed.refused):,} proven"
        )


if __name__ == "__main__":
    main()
