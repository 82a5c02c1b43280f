"""Five to seven levers that every pair term couples, against the whole tensor of scores."""

import copy
import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingRegressor

from audits import Solved, write_audit
from recourse_engine.solve.batch import make_batch
from recourse_engine.solve.search.depth_first import PATIENCE

SHAPES = ((5, 12), (6, 7), (7, 5))  # levers, and values of each
SEEDS = range(18)


@cache
def fitted(levers, values):
    rng = np.random.default_rng(levers)
    data = pd.DataFrame(rng.integers(0, values, (400, levers))).add_prefix("x")
    return ExplainableBoostingRegressor(
        feature_types=[(np.arange(values - 1) + 0.5).tolist()] * levers,
        interactions=list(itertools.combinations(range(levers), 2)),
        max_rounds=2,
        outer_bags=1,
        n_jobs=1,
    ).fit(data, rng.normal(size=len(data)))


class Rugged:
    """Random tables, a target that few plans hit, and in most seeds a cap."""

    def __init__(self, seed, folder, people=12, fit=None):
        rng, (levers, values) = np.random.default_rng(seed), SHAPES[seed % 3]
        self.folder, self.ebm = folder, copy.deepcopy(fitted(levers, values))
        self.ebm.term_scores_ = [rng.normal(size=table.shape) for table in self.ebm.term_scores_]
        self.ebm = fit(levers, values) if fit else self.ebm
        self.grid = np.indices([values] * levers, np.int8).reshape(levers, -1).T
        scores = self.ebm.predict(pd.DataFrame(self.grid).add_prefix("x")).astype(float)
        ends = [(0.7, 0.7003), (0.9995, 1), (0.02, 0.0203)][seed // 3 % 3]
        low, high = np.quantile(scores, ends).tolist()
        self.winners = self.grid[(low <= scores) & (scores <= high)]
        self.people = self.grid[rng.integers(len(self.grid), size=people)]
        self.weights, self.cap = rng.uniform(0.5, 2, levers), [levers, 3, 4, 2][seed % 4]
        pd.DataFrame(self.people).add_prefix("x").to_parquet(folder / "data.parquet")
        rule = {"step": 1, "range": [0, values - 1], "scale": 1}
        self.settings = {
            "data": "data.parquet",
            "decision": {"target": [low, np.inf if ends[1] == 1 else high]},
            "plans": {"max_changes": self.cap},
            "features": {f"x{at}": rule | {"weight": w} for at, w in enumerate(self.weights)},
        }

    def solve(self, **search):
        audit = write_audit(self.folder / "audit.toml", self.settings | {"search": search})
        return Solved(audit, self.folder / "run", self.ebm)

    def least_costs(self):
        moves = np.abs(self.winners[None] - self.people[:, None])
        allowed = (moves > 0).sum(axis=2) <= self.cap
        return np.where(allowed, moves @ self.weights, np.inf).min(axis=1)


def costs_of(solved):
    assert set(solved.outcomes["status"]) <= {"optimal", "infeasible", "approved"}
    return solved.outcomes["lower_bound"].fill_null(0).to_numpy()


def test_deep_searches_find_the_cheapest_cell_of_the_whole_tensor(tmp_path_factory):
    nodes, infeasible = [], 0
    for seed in SEEDS:
        case = Rugged(seed, tmp_path_factory.mktemp("rugged"))
        solved = case.solve()
        assert costs_of(solved) == pytest.approx(case.least_costs(), rel=1e-7), f"seed {seed}"
        solver = solved.run.solver(solved.manifest.policy)
        batch = make_batch(solver.variables, case.people.astype(float))
        nodes += solver.answer(batch, solver.goal).results["nodes"].tolist()
        infeasible += (solved.outcomes["status"] == "infeasible").sum()
    # Past the first try, a target is searched under growing cutoffs.
    assert np.sum(np.array(nodes) > 3 * PATIENCE) >= 30 and infeasible >= 10


@pytest.mark.parametrize(("solver", "limit"), [("search", 150), ("milp", 1)])
def test_a_solver_that_meets_its_limit_claims_no_more_than_it_knows(solver, limit, tmp_path):
    case = Rugged(8, tmp_path, people=12 if solver == "search" else 2)
    outcomes, least = case.solve(solver=solver, node_limit=limit).outcomes, case.least_costs()
    assert outcomes["status"].is_in(["feasible", "undecided"]).any()
    assert (outcomes["lower_bound"].to_numpy() <= least * (1 + 1e-7)).all()
    assert (outcomes["cost"].fill_null(np.inf).to_numpy() >= least * (1 - 1e-7)).all()
