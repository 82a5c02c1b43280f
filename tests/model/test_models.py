import copy
import json
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, merge_ebms

from audits import Solved, write_audit
from lender import FEATURES, INPUTS
from random_audits import KINDS, fitted, population
from recourse_engine import InputError, run_audit
from recourse_engine.audit_file.policies import make_decision
from recourse_engine.audit_file.sections import DecisionSettings
from recourse_engine.model.load import parse_model
from recourse_engine.model.readers.fitted import json_of_ebm

QUICK = {"interactions": 0, "outer_bags": 1, "max_rounds": 20, "n_jobs": 1}


@pytest.mark.parametrize("detail", ["minimal", "interpretable", "mergeable", "all"])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_the_ebms_own(kind, detail, tmp_path):
    ebm, data = fitted(kind), population(np.random.default_rng(9))
    data.loc[:5, "home"], data.loc[6:7, "fine"] = "boat", [np.inf, -np.inf]
    ebm.to_json(tmp_path / "model.json", detail=detail)
    data[data.columns[::-1]].to_parquet(tmp_path / "data.parquet")
    is_classifier = hasattr(ebm, "classes_")
    decision = {"favourable": ebm.classes_.tolist()[1]} if is_classifier else {"target": [1, 2]}
    settings = {"model": "model.json", "data": "data.parquet", "decision": decision}
    outcomes = Solved(write_audit(tmp_path / "a.toml", settings), tmp_path / "run").outcomes
    if is_classifier:
        assert np.array_equal(outcomes["score"], ebm.decision_function(data))
    else:
        assert np.array_equal(outcomes["score"], ebm._predict_score(data))
        # interpret has an exponential of its own, which may differ in the last bit.
        np.testing.assert_array_max_ulp(outcomes["prediction"].to_numpy(), ebm.predict(data), 1)


@pytest.mark.parametrize("favourable", [0, 1])
def test_a_score_of_exactly_zero_is_decided_as_predict_decides(lender, favourable):
    ebm = copy.deepcopy(lender.ebm)
    ebm.intercept_[:], ebm.term_scores_ = 0, [table * 0 for table in ebm.term_scores_]
    solved = Solved(lender.audit(decision={"favourable": favourable}), lender.folder / "run", ebm)
    approved = ebm.predict(lender.data[INPUTS].to_pandas()) == favourable
    assert (solved.outcomes["status"] == "approved").to_list() == approved.tolist()


def test_a_multiclass_model_is_refused_by_name(lender):
    data = lender.data[["income", "debt"]].to_pandas()
    ebm = ExplainableBoostingClassifier(**QUICK).fit(data, lender.data["home"].to_list())
    with pytest.raises(InputError, match="multiclass"):
        Solved(lender.audit(), lender.folder / "run", ebm)


def test_a_pickle_is_loaded_only_when_trusted(lender):
    joblib.dump(lender.ebm, lender.folder / "model.joblib")
    with pytest.raises(InputError, match="trust_pickle"):
        lender.solve(model="model.joblib")
    assert lender.solve(model="model.joblib", trust_pickle=True).equals(lender.solve())


def test_level_keys_of_an_old_interpret_are_not_scored_as_unknown(tmp_path):
    data = pd.DataFrame({"flag": ["False", "True"] * 50})
    ebm = ExplainableBoostingClassifier(**QUICK).fit(data, [0, 1] * 50)
    pl.DataFrame({"flag": [False, True]}).write_parquet(tmp_path / "data.parquet")
    audit = write_audit(
        tmp_path / "a.toml", {"data": "data.parquet", "decision": {"favourable": 1}}
    )
    with pytest.raises(InputError, match=r"before 0\.7\.7"):
        Solved(audit, tmp_path / "run", ebm)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_saved_again_by_an_editor_reads_the_same(lender, encoding):
    text = (lender.folder / "model.json").read_text()
    (lender.folder / "saved.json").write_text(text, encoding=encoding, newline="\r\n")
    assert lender.solve(model="saved.json").equals(lender.solve())


@pytest.mark.parametrize(
    "damage",
    [
        lambda ebm: ebm["terms"][0]["scores"].pop(),
        lambda ebm: ebm["features"][0]["cuts"][0].reverse(),
        lambda ebm: ebm["terms"][0]["scores"].__setitem__(1, "nan"),
        lambda ebm: ebm["terms"][0]["term_features"].__setitem__(0, "nobody"),
        lambda ebm: ebm.pop("intercept"),
    ],
)
def test_a_damaged_model_is_refused(lender, damage):
    path = lender.folder / "model.json"
    document = json.loads(path.read_text())
    damage(document["ebm"])
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="model"):
        lender.solve()


def test_labels_fitted_as_floats_and_levels_fitted_as_decimals(tmp_path):
    data = pd.DataFrame({"grade": [Decimal("1.0"), Decimal("2.5")] * 50})
    ebm = ExplainableBoostingClassifier(feature_types=["nominal"], **QUICK).fit(
        data, [0.0, 1.0] * 50
    )
    data.to_parquet(tmp_path / "data.parquet")
    audit = write_audit(
        tmp_path / "a.toml", {"data": "data.parquet", "decision": {"favourable": 1}}
    )
    outcomes = Solved(audit, tmp_path / "run", ebm).outcomes
    assert np.array_equal(outcomes["score"], ebm.decision_function(data))
    assert outcomes["status"][:2].to_list() == ["infeasible", "approved"]


def test_a_pickle_that_needs_a_missing_package_names_it(lender):
    (lender.folder / "model.pkl").write_bytes(b"cabsent_booster.core\nBooster\n.")
    with pytest.raises(InputError, match="needs 'absent_booster'"):
        lender.solve(model="model.pkl", trust_pickle=True)


@pytest.mark.parametrize("kind", ["log link", "classifier"])
def test_a_prediction_exactly_on_the_edge_is_decided_as_the_ebm_decides(kind):
    ebm, data = fitted(kind), population(np.random.default_rng(9))
    model, scores = parse_model(json_of_ebm(ebm)), ebm._predict_score(data)
    predictions = ebm.predict(data) if kind == "log link" else ebm.predict_proba(data)[:, 1]
    for edge in predictions[:100].tolist():
        if kind == "log link":
            settings, expected = DecisionSettings(target=[edge, edge]), predictions == edge
        else:
            settings, expected = DecisionSettings(favourable=1, threshold=edge), predictions > edge
        assert np.array_equal(make_decision(model, settings).window().holds(scores), expected)


@pytest.mark.parametrize("solver", ["search", "milp"])
def test_an_offset_counts_in_each_decision_and_plan(lender, solver, cli):
    offsets = np.random.default_rng(0).normal(size=40) * 2
    lender.save(data := lender.data[:40].with_columns(prior=pl.Series(offsets).scatter(0, None)))
    audit = lender.audit(offset="prior", features={"income": FEATURES["income"]})
    run = run_audit(audit, out=lender.folder / "run", solver=solver)
    outcomes, people = run.table("outcomes"), data[INPUTS].to_pandas()
    assert outcomes["problem"][0] == "prior is missing"
    assert np.array_equal(outcomes["score"][1:], lender.ebm.decision_function(people, offsets)[1:])
    plans = dict(run.table("changes")["row", "new_number"].rows())
    for row in outcomes.filter(pl.col("status").is_in(["optimal", "infeasible"]))["row"]:
        incomes = np.arange(people["income"][row] // 100 * 100 + 100, 6001, 100)
        tried = people.iloc[[row] * len(incomes)].assign(income=incomes)
        wins = lender.ebm.predict(tried, np.full(len(incomes), offsets[row])) == 1
        assert plans.get(row) == next(iter(incomes[wins]), None)
    assert plans and cli("verify", run.folder, "--sample", 2)[0] == 0


def test_an_order_that_merging_may_have_lost_stops_the_audit(tmp_path):
    ebm, data = fitted("classifier"), population(np.random.default_rng(9))
    data.to_parquet(tmp_path / "data.parquet")
    settings = {"data": "data.parquet", "decision": {"favourable": 1}}
    audit = write_audit(
        tmp_path / "a.toml", settings | {"features": {"school": {"change": "increase"}}}
    )
    assert "alphabetical_order" not in Solved(audit, tmp_path / "fitted", ebm).codes
    with pytest.raises(InputError, match=r"features\.school\.order.*accept\.alphabetical_order"):
        Solved(audit, tmp_path / "merged", merge_ebms([ebm, ebm]))
