"""Times tree models beside an EBM, the MILP and treecf in one run, as CPU time on one core.

    python benchmarks/trees.py TREES.toml ... [--unit EBM.toml] [--milp-rows 10] [--treecf-rows 20]

treecf has no cap on changes, so it is asked about the audits that have none. It gets an
environment of its own in benchmarks/.treecf on first use.
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from recourse_engine.policy.policy import change_costs
from speed import HERE, line, peer_python, report_milp, sample, time_search
from workload import UNLINKED, Timed, Workload

TREECF_SECONDS = 20


def costs_of(workload: Workload, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Infinite for a plan that breaks a rule, or that the model refuses."""
    run, old = workload.run, workload.people[rows]
    costs = np.where(run.judge.wins(old, new, 0.0), 0.0, np.inf)
    for rule in run.manifest.policy.rules:
        was, now = (people[:, run.model.index[rule.feature]] for people in (old, new))
        costs += np.where(
            was == now, 0, change_costs(rule, run.model.feature(rule.feature), was, now)
        )
    return costs


def report_treecf(workload: Workload, search: Timed, rows: np.ndarray) -> None:
    manifest = workload.run.manifest
    keys = ("direction", "low", "high", "weight", "scale")
    task = {
        "model": manifest.inputs.model.path,
        "features": list(workload.run.model.index),
        "people": workload.people[rows].tolist(),
        "rules": {
            rule.feature: {key: getattr(rule, key) for key in keys} | {"step": rule.grid.step}
            for rule in manifest.policy.rules
        },
        "threshold": manifest.decision.threshold,
        "seconds": TREECF_SECONDS,
    }
    with TemporaryDirectory() as folder:
        (path := Path(folder, "task.json")).write_text(json.dumps(task), encoding="utf-8")
        command = [peer_python("treecf", ["treecf==0.3.2"]), HERE / "treecf_peer.py", path]
        answers = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    costs = costs_of(workload, rows, np.array([answer["plan"] for answer in answers]))
    ratios = costs[np.isfinite(costs)] / search.solution.cost[rows][np.isfinite(costs)]
    note = (
        f"{sum(answer['proof'] == 'optimal' for answer in answers)} of {len(rows)} proven; "
        f"{len(ratios)} within the rules, of which "
        f"{np.sum(ratios > 1 + 1e-6)} dearer, and {np.sum(ratios < 1 - 1e-6)} cheaper"
    )
    print(line("treecf", np.mean([answer["seconds"] for answer in answers]), search, note))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audits", nargs="+", type=Path)
    parser.add_argument("--unit", type=Path, default=UNLINKED)
    parser.add_argument("--milp-rows", type=int, default=10)
    parser.add_argument("--treecf-rows", type=int, default=20)
    options = parser.parse_args()
    unit = time_search(Workload.load(options.unit)).seconds_per_row
    for audit in options.audits:
        workload = Workload.load(audit)
        search, policy = workload.solve("search"), workload.run.manifest.policy
        note = (
            f"{search.proven:.2%} proven, {search.seconds_per_row / unit:.1f} × {options.unit.name}"
        )
        print(f"{audit.name}: {len(search.refused):,} refused")
        print(line("search", search.seconds_per_row, search, note))
        if options.milp_rows:
            report_milp(workload, search, sample(search.refused, options.milp_rows))
        if options.treecf_rows and not policy.is_capped:
            report_treecf(workload, search, sample(search.refused, options.treecf_rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
