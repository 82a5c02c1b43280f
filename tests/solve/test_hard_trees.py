"""Rugged forests, triples and slopes, against the whole tensor of scores or a closed form."""

import copy

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from test_hard_searches import Rugged, costs_of
from xgboost import XGBRegressor

from audits import Solved, write_audit
from recourse_engine import InputError
from recourse_engine.solve.batch import make_batch
from recourse_engine.solve.trees import LEAF, MOST_LEAVES


def noise(levers, values, rows=1500):
    rng = np.random.default_rng(levers)
    return pd.DataFrame(rng.integers(0, values, (rows, levers))).add_prefix("x"), rng.normal(
        size=rows
    )


def boosted(levers, values):
    return XGBRegressor(n_estimators=30, max_depth=5, n_jobs=1).fit(*noise(levers, values))


def triples(levers, values):
    ebm = ExplainableBoostingRegressor(
        feature_types=[(np.arange(values - 1) + 0.5).tolist()] * levers,
        interactions=[(0, 1, 2), (2, 3, 4), (0, 3, 4), (1, 4)],
        max_rounds=2,
        outer_bags=1,
        n_jobs=1,
    ).fit(*noise(levers, values, 400))
    ebm, rng = copy.deepcopy(ebm), np.random.default_rng(0)
    ebm.term_scores_ = [rng.normal(size=table.shape) for table in ebm.term_scores_]
    return ebm


def searched(solved, people):
    solver = solved.run.solver(solved.manifest.policy)
    return solver, solver.answer(make_batch(solver.variables, people.astype(float)), solver.goal)


@pytest.mark.parametrize("fit", [boosted, triples])
def test_deep_searches_over_leaves_find_the_cheapest_cell(fit, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("recourse_engine.solve.tables.LARGE_MODEL", 0)  # under growing cutoffs
    nodes, infeasible = [], 0
    for seed in (0, 2, 3, 4, 5, 7, 8, 11):
        case = Rugged(seed, tmp_path_factory.mktemp("rugged"), fit=fit)
        solved = case.solve()
        assert solved.manifest.route == "search"
        assert costs_of(solved) == pytest.approx(case.least_costs(), rel=1e-7), f"seed {seed}"
        nodes += searched(solved, case.people)[1].results["nodes"].tolist()
        infeasible += (solved.outcomes["status"] == "infeasible").sum()
    assert np.sum(np.array(nodes) > 200) >= 10 and infeasible >= 3


def test_a_search_over_leaves_that_meets_its_limit_gives_true_bounds(tmp_path):
    case = Rugged(8, tmp_path, fit=boosted)
    outcomes, least = case.solve(node_limit=40).outcomes, case.least_costs()
    assert outcomes["status"].is_in(["feasible", "undecided"]).any()
    assert (outcomes["lower_bound"].to_numpy() <= least * (1 + 1e-7)).all()
    assert (outcomes["cost"].fill_null(np.inf).to_numpy() >= least * (1 - 1e-7)).all()


@pytest.mark.parametrize("ends", [(0.999, 1), (0.3, 0.301)])
def test_trees_too_large_to_plant_are_still_exact(ends, tmp_path):
    data, outcome = noise(2, 150, 3000)
    forest = ExtraTreesRegressor(3, random_state=0).fit(data, outcome)
    grid = np.indices([150, 150]).reshape(2, -1).T
    scores = forest.predict(pd.DataFrame(grid).add_prefix("x"))
    low, high = np.quantile(scores, ends).tolist()
    data[:8].to_parquet(tmp_path / "data.parquet")
    settings = {
        "data": "data.parquet",
        "decision": {"target": [low, np.inf if ends[1] == 1 else high]},
        "features": {name: {"step": 1, "range": [0, 149], "scale": 1} for name in data},
    }
    solved = Solved(write_audit(tmp_path / "audit.toml", settings), tmp_path / "run", forest)
    moves = grid[(low <= scores) & (scores <= high)][None] - data[:8].to_numpy()[:, None]
    assert costs_of(solved) == pytest.approx(np.abs(moves).sum(axis=2).min(axis=1))
    trees = searched(solved, data[:8].to_numpy())[0]._trees
    assert (trees.forks["place"] == LEAF).sum() > 2 * MOST_LEAVES * len(trees.trees)


def linear_case(folder, kind, step, people=40, dtype=float):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 10, (300, 6))).add_prefix("x").astype(dtype)
    signal = data @ np.array([1, 0.9, 0.8, -0.7, 0.5, 0.3]) / 4 + rng.normal(size=300)
    is_classifier = kind is LogisticRegression
    model = kind().fit(data, signal > 4.5 if is_classifier else signal)
    data[:people].to_parquet(folder / "data.parquet")
    settings = {
        "data": "data.parquet",
        "decision": {"favourable": True, "threshold": 0.9}
        if is_classifier
        else {"target": [6.5, 6.6]},
        "features": {name: {"step": step, "range": [0, 10], "scale": 1} for name in data},
    }
    return model, data[:people], write_audit(folder / "audit.toml", settings)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_with_no_step_the_best_levers_go_all_the_way_and_the_last_just_far_enough(kind, tmp_path):
    model, data, audit = linear_case(tmp_path, kind, 0)
    solved, weights = Solved(audit, tmp_path / "run", model), np.ravel(model.coef_)
    edge = np.log(9) if kind is LogisticRegression else 6.5
    for row, person in enumerate(data.to_numpy()):
        short, moves = edge - person @ weights - np.ravel(model.intercept_)[0], {}
        for at in np.argsort(-np.abs(weights)):
            if short > 1e-13:
                room = 10 - person[at] if weights[at] > 0 else person[at]
                moves[f"x{at}"] = min(room, short / abs(weights[at]))
                short -= moves[f"x{at}"] * abs(weights[at])
        if moves:
            plan = solved.changes.filter(row=row)
            assert solved.outcomes["status"][row] == "optimal"
            assert dict(plan["feature", "cost"].iter_rows()) == pytest.approx(moves, rel=1e-7)
            after = data[row : row + 1].assign(**dict(plan["feature", "new_number"].iter_rows()))
            assert (model.decision_function if kind is LogisticRegression else model.predict)(
                after
            ) > edge
    assert solved.outcomes["changes"].max() >= 3


def test_a_slope_on_32_bit_floats_needs_a_step(tmp_path):
    model, _, audit = linear_case(tmp_path, LinearRegression, 0, dtype=np.float32)
    with pytest.raises(InputError, match="Give it a step"):
        Solved(audit, tmp_path / "run", model)
