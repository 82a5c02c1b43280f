"""The search and the enumeration, under linked rules, against brute force through `predict`."""

import os
import shutil
from collections import Counter

import numpy as np
from test_hard_searches import Rugged

from audits import Solved, write_audit
from linked_audits import LinkedOracle, linked_audit
from plan_checks import check_person
from recourse_engine.solve.batch import make_batch

SEEDS = {*range(int(os.environ.get("RECOURSE_AUDIT_TEST_SEEDS", "30"))), 33, 39}  # these branch


def check(seed, folder):
    """Returns what the seed reached."""
    models, data, settings = linked_audit(seed)
    data.to_parquet(folder / "data.parquet")
    for at, other in enumerate(models[1:]):
        other.to_json(folder / f"{at}.json")
    settings["plans"]["other_models"] = [f"{at}.json" for at in range(len(models) - 1)]
    audit = write_audit(folder / "audit.toml", {"data": "data.parquet"} | settings)
    runs = [Solved(audit, folder / solver, models[0], solver) for solver in ("search", "milp")]
    oracle = LinkedOracle(models, data, settings)
    approved = oracle.approves(oracle.data)
    for solved in runs:
        assert (solved.outcomes["status"] == "approved").to_list() == approved.tolist()
    for row in np.flatnonzero(~approved).tolist():
        winners = oracle.winning_plans(row)
        for solved in runs:
            check_person(oracle, row, solved, *winners)
    run, solver = runs[0].run, runs[0].run.solver(runs[0].manifest.policy)
    batch = make_batch(solver.variables, run.people(run.part("people", 0))[~approved])
    return Counter(runs[0].outcomes["status"]) + Counter(
        {
            runs[1].manifest.route: 1,
            "branched": int((solver.answer(batch, solver.goal).results["nodes"] > 5).sum()),
            "fragile": int(getattr(oracle, "fragile", 0)),
            "effects": len(run.part("effects", 0)),
            "other models": len(runs[0].changes) * (len(models) > 1),
            "broken already": "already" in runs[0].warnings,
        }
    )


def test_random_mixes_of_linked_rules_agree_with_brute_force(tmp_path_factory):
    reached = Counter()
    for seed in SEEDS:
        print("seed", seed)
        reached += check(seed, tmp_path_factory.mktemp("linked"))
    for kind in ("optimal", "infeasible", "enumeration", "branched", "effects", "other models"):
        assert reached[kind] >= 15, kind
    assert reached["fragile"] and reached["broken already"]


def test_an_overshoot_that_meets_the_node_limit_proves_nothing(tmp_path):
    case = Rugged(3, tmp_path)
    case.settings["decision"]["target"][0] -= 6
    case.settings["plans"]["overshoot"] = 3
    exact = case.solve().outcomes
    shutil.rmtree(tmp_path / "run")
    cut = case.solve(node_limit=4).outcomes
    least = exact["lower_bound"].fill_null(0)
    assert exact["status"].is_in(["approved", "optimal", "infeasible"]).all()
    assert cut["status"].is_in(["feasible", "undecided"]).any()
    assert (cut["lower_bound"].fill_null(0) <= least * (1 + 1e-7)).all()
    assert (cut["cost"].fill_null(np.inf) >= least * (1 - 1e-7)).all()
