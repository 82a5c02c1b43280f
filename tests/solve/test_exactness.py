"""Both solvers against brute force through the EBM's own `predict`."""

import os

import numpy as np
import polars as pl
import pytest

from audits import Solved, write_audit
from oracle import Oracle
from plan_checks import check_person
from random_audits import random_audit

SEEDS = range(int(os.environ.get("RECOURSE_AUDIT_TEST_SEEDS", "60")))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_solver_finds_what_brute_force_finds(seed, tmp_path):
    ebm, data, settings = random_audit(seed)
    data.to_parquet(tmp_path / "data.parquet")
    audit = write_audit(tmp_path / "audit.toml", {"data": "data.parquet"} | settings)
    solvers = ["search", "milp"]
    runs = [Solved(audit, tmp_path / solver, ebm, solver) for solver in solvers]
    assert [each.run.solver(each.manifest.policy).method for each in runs] == solvers
    if seed % 10 == 4:  # a term of three levers, which the search takes as a tree
        assert len(runs[0].run.solver(runs[0].manifest.policy)._trees.trees)
    oracle = Oracle(ebm, data, settings)
    approved = oracle.approves(data)
    for solved in runs:
        assert (solved.outcomes["status"] == "approved").to_list() == approved.tolist()
    for row in np.flatnonzero(~approved).tolist():
        winners = oracle.winning_plans(row)
        for solved in runs:
            check_person(oracle, row, solved, *winners)


def test_the_random_audits_hold_the_hard_kinds_of_answer(tmp_path):
    outcomes = []
    for seed in SEEDS[:20]:
        ebm, data, settings = random_audit(seed)
        data.to_parquet(tmp_path / "data.parquet")
        audit = write_audit(tmp_path / "audit.toml", {"data": "data.parquet"} | settings)
        outcomes.append(Solved(audit, tmp_path / str(seed), ebm).outcomes)
    outcomes = pl.concat(outcomes)
    assert (outcomes["status"] == "infeasible").sum() > 20
    assert (outcomes["changes"] >= 2).sum() > 20
    assert (outcomes["plans"] >= 2).sum() > 20


def test_a_search_that_is_cut_short_claims_no_more_than_it_knows(tmp_path):
    statuses = set()
    for seed in (2, 3, 7, 8, 12, 13):
        ebm, data, settings = random_audit(seed)
        data.to_parquet(tmp_path / "data.parquet")
        limited = settings | {"data": "data.parquet", "search": {"node_limit": 1}}
        audit = write_audit(tmp_path / "audit.toml", limited)
        solved, oracle = (
            Solved(audit, tmp_path / str(seed), ebm),
            Oracle(ebm, data, settings),
        )
        for outcome in solved.outcomes.filter(pl.col("status") != "approved").to_dicts():
            least, status = (
                oracle.winning_plans(outcome["row"])[1].min(initial=np.inf),
                outcome["status"],
            )
            statuses.add(status)
            assert (outcome["cost"] is not None) == (status in ("optimal", "feasible"))
            assert status != "infeasible" or least == np.inf
            assert status != "optimal" or outcome["cost"] == pytest.approx(least, 1e-7)
            assert (outcome["lower_bound"] or 0) <= least * (1 + 1e-7)
    assert {"feasible", "undecided"} <= statuses
