"""Times tree models beside an EBM, the MILP and treecf in one run, as CPU time on one core.

    python benchmarks/trees.py TREES.toml ... [--unit EBM.toml] [--milp-rows 10] [--treecf-rows 20]
        [--release CHECKOUT]

treecf has no cap on changes, so it is asked about the XGBoost audits that have none. It gets an
environment of its own in benchmarks/.treecf on first use. CHECKOUT holds an earlier release, which
is timed on the same people under a limit of 2,000 nodes.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits
from xgboost import Booster

from recourse_engine.policy.policy import change_costs
from recourse_engine.run.workers import ONE_THREAD_EACH
from speed import HERE, line, peer_python, report_milp, sample, time_search
from workload import UNLINKED, Timed, Workload

TREECF_SECONDS = 20
IN_RELEASE = """
import pathlib, sys, time
from workload import Timed, Workload
workload = Workload.load(pathlib.Path(sys.argv[1]))
people, policy = workload.people, workload.run.manifest.policy
workload.run.solver(policy).compile()
start, solver = time.process_time(), workload.run.solver(policy)
solver.goal = solver.goal._replace(node_limit=2000)
timed = Timed(solver.solve(people), time.process_time() - start)
print(timed.seconds_per_row, timed.proven)
"""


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
        task["model"] = f"{folder}/model.json"
        Booster(model_file=manifest.inputs.model.path).save_model(task["model"])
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


def report_release(checkout: Path, audit: Path, search: Timed) -> None:
    paths = os.pathsep.join(map(str, (checkout.absolute(), checkout.absolute() / "benchmarks")))
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", IN_RELEASE, audit],
        env=os.environ | ONE_THREAD_EACH | {"PYTHONPATH": paths},
    )
    seconds, proven = map(float, printed.split())
    print(line("release", seconds, search, f"{proven:.2%} proven"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audits", nargs="+", type=Path)
    parser.add_argument("--unit", type=Path, default=UNLINKED)
    parser.add_argument("--milp-rows", type=int, default=10)
    parser.add_argument("--treecf-rows", type=int, default=20)
    parser.add_argument("--release", type=Path)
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
        if options.release:
            report_release(options.release, audit, search)
        if options.milp_rows:
            report_milp(workload, search, sample(search.refused, options.milp_rows))
        is_plain = not (policy.is_capped or workload.run.manifest.links.followers)
        if options.treecf_rows and is_plain and "XGBoost" in workload.run.model.kind:
            report_treecf(workload, search, sample(search.refused, options.treecf_rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
