"""Every library's models, by both solvers, against brute force through the library's `predict`."""

import os
from collections import Counter

import joblib
import numpy as np
import pytest

from audits import Solved, write_audit
from linked_audits import LinkedOracle, linked_audit
from oracle import Oracle
from plan_checks import check_person
from random_audits import LEVELS, NUMBERS, decision, level_rule, number_rule, pick
from recourse_engine.solve.batch import make_batch
from zoo import ZOO, library

SEEDS = int(os.environ.get("RECOURSE_AUDIT_TEST_SEEDS", "1"))
CLASSIFIERS = ["xgboost", "lightgbm", "forest", "logistic", "piped ebm", "booster"]


def model_keys(model, folder, name="model"):
    """The library's own file where it has one, and else a pickle."""
    (folder / name).mkdir()
    if not (path := model.save(folder / name)):
        joblib.dump(model.fitted, path := folder / name / "model.joblib")
    return str(path)


def random_rules(rng, model, data):
    measure = pick(rng, ["distance", "distance", "distance", "percentile", "changes"])
    names = [*rng.choice(list(NUMBERS), 3, False), *rng.choice(list(LEVELS), 2, False)]
    features = {}
    for name in map(str, names):
        rule = (number_rule if name in NUMBERS else level_rule)(rng, name, measure)
        features[name] = rule | {"step": 0.25} if rule.get("step") == 0 else rule
        if name in LEVELS and model.name.startswith("catboost"):  # its file doesn't list them
            features[name] = {"levels": LEVELS[name]} | rule
    plans = pick(rng, [{}, {}, {"max_changes": 2}, {"max_changes": 3}]) | pick(
        rng, [{}, {"count": 2}]
    )
    return {
        "decision": decision(rng, model, data),
        "plans": plans,
        "cost": {"measure": measure},
        "features": features,
    }


def held_against(oracle, approved, runs):
    """Returns what the searches reached."""
    for solved in runs:
        assert (solved.outcomes["status"] == "approved").to_list() == approved.tolist()
    for row in np.flatnonzero(~approved).tolist():
        winners = oracle.winning_plans(row)
        for solved in runs:
            check_person(oracle, row, solved, *winners)
    run, solver = runs[0].run, runs[0].run.solver(runs[0].manifest.policy)
    batch = make_batch(solver.variables, run.people(run.part("people", 0))[~approved])
    nodes = solver.answer(batch, solver.goal).results["nodes"]
    return Counter(runs[0].outcomes["status"]) + Counter(branched=int((nodes > 2).sum()))


def solved_twice(folder, data, settings):
    data.to_parquet(folder / "data.parquet")
    audit = write_audit(
        folder / "audit.toml", {"data": "data.parquet", "trust_pickle": True} | settings
    )
    return [Solved(audit, folder / solver, None, solver) for solver in ("search", "milp")]


@pytest.mark.parametrize("name", ZOO)
def test_decisions_and_plans_are_those_of_brute_force(name, tmp_path_factory):
    reached, model = Counter(), library(name, 0)
    for seed in range(SEEDS + 5):
        print("seed", seed)
        rng, folder = np.random.default_rng([seed, *name.encode()]), tmp_path_factory.mktemp("zoo")
        data = model.people(rng, 9)
        settings = random_rules(rng, model, data) | {"model": model_keys(model, folder)}
        oracle = Oracle(model, data, settings)
        reached += held_against(oracle, oracle.approves(data), solved_twice(folder, data, settings))
        if seed + 1 >= SEEDS and reached["optimal"] >= 3:
            return
    pytest.fail("too few people had a plan")


def test_linked_rules_and_other_models_of_any_kind_agree_with_brute_force(tmp_path_factory):
    reached = Counter()
    for seed in range(18 * SEEDS):
        print("seed", seed)
        rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("linked")
        name = [*CLASSIFIERS, "xgboost regressor", "linear regressor", "card"][seed % 9]
        _, data, settings = linked_audit(seed, library(name, 0))
        others = [
            library(name, 1) if name not in CLASSIFIERS else library(pick(rng, CLASSIFIERS), 1)
        ]
        is_formula = isinstance(settings["decision"].get("threshold"), str)
        others = [] if seed % 2 or (is_formula and "forest" in (name, others[0].name)) else others
        settings["model"] = model_keys(library(name, 0), folder)
        settings["plans"]["other_models"] = [model_keys(other, folder, "other") for other in others]
        settings["plans"].pop("alternatives", None)
        oracle = LinkedOracle([library(name, 0), *others], data, settings)
        runs = solved_twice(folder, data, settings)
        reached += held_against(oracle, oracle.approves(oracle.data), runs)
        reached.update(
            fragile=getattr(oracle, "fragile", 0), others=len(runs[0].changes) * len(others)
        )
    assert min(reached[kind] for kind in ("optimal", "infeasible", "branched", "others")) >= 8
    assert reached["fragile"]
