"""How the search's time grows with trees, depth and levers, and where its proofs stop.

    python benchmarks/tree_growth.py [--people 200]

Each case fits XGBoost to the Taiwan data. To have 40 levers, it adds 28 sums of two amounts, and
lets them move on their own.
"""

import argparse
import resource
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tomlkit
from xgboost import XGBClassifier

from recourse_engine.solve.status import Status
from workload import Workload

USUAL = {"trees": 200, "depth": 4, "levers": 12}
VARIED = {"trees": (200, 1000), "depth": (8,), "levers": (40,)}
ALL_AT_ONCE = [{"trees": 500, "depth": 6, "levers": 20}, {"trees": 1000, "depth": 6, "levers": 40}]


def applicants() -> tuple[pd.DataFrame, pd.Series]:
    """The amounts come first, since the first columns are the levers."""
    data = pd.read_parquet(Path(__file__).parent.parent / "data/taiwan.parquet")
    bills, paid = (data.filter(regex=f"^{kind}_") for kind in ("bill", "paid"))
    amounts = pd.concat([paid, bills], axis=1)
    pairs = np.random.default_rng(0).permutation(list(combinations(amounts, 2)))[:28]
    sums = pd.DataFrame({f"{a}_and_{b}": amounts[a] + amounts[b] for a, b in pairs})
    fixed = data.filter(regex="^(months_late|credit_limit)")
    return pd.concat([amounts, sums, fixed], axis=1), data["repaid"]


def write_case(folder: Path, trees: int, depth: int, levers: int, cap: int | None) -> Path:
    (data, repaid), model = applicants(), f"{trees}-{depth}.json"
    if not (folder / model).exists():
        fitted = XGBClassifier(
            n_estimators=trees, max_depth=depth, learning_rate=20 / trees, n_jobs=1
        )
        fitted.fit(data, repaid).save_model(folder / model)
        data[:2000].to_parquet(folder / "data.parquet")
    rules = {
        name: {"change": "decrease" if "bill" in name else "increase", "step": 100}
        | {"range": [0, 1_000_000 if "bill" in name else 50_000]}
        for name in data.columns[:levers]
    }
    settings = {
        "model": model,
        "data": "data.parquet",
        "decision": {"favourable": 1, "threshold": 0.9},
        "plans": {"max_changes": cap} if cap else {},
        "features": rules,
    }
    path = folder / f"{trees}-{depth}-{levers}-{cap}.toml"
    path.write_text(tomlkit.dumps(settings))
    return path


def measure(audit: Path, people: int) -> str:
    workload = Workload.load(audit)
    refused = np.flatnonzero(~workload.run.judge.approves(workload.people))[:people]
    timed = workload.solve("search", refused)
    solution = timed.solution
    is_open = solution.status == Status.feasible
    gap = (
        np.median(solution.lower_bound[is_open] / solution.cost[is_open]) if is_open.any() else None
    )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return (
        f"{1e3 * timed.seconds_per_row:,.1f} ms, {timed.proven:.0%} proven"
        + (f", bound {gap:.0%} of the plan" if gap is not None else "")
        + f", {np.sum(solution.status == Status.undecided)} without a plan, peak {megabytes} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=200)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        cases = [USUAL | {name: size} for name, sizes in VARIED.items() for size in sizes]
        for case, cap in product([*cases, *ALL_AT_ONCE], (3, None)):
            audit = write_case(Path(folder), **case, cap=cap)
            print(case, f"cap {cap}:", measure(audit, options.people), flush=True)


if __name__ == "__main__":
    main()
