import json

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier

from audits import Solved, write_audit
from recourse_engine.gamcoach import get_model_data

INFO = {"classes": ["refused", "approved"]}


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "income": np.log10(rng.integers(1000, 90000, 600)),
            "term": rng.choice(["6", "12", "120"], 600),
            "debt": rng.integers(0, 50, 600),
        }
    )
    signal = data["income"] - 4.5 + (data["term"] == "6") * (25 - data["debt"]) / 30
    ebm = ExplainableBoostingClassifier(
        feature_types=["continuous", "nominal", "continuous"],
        interactions=[(0, 1), (1, 2)],
        max_bins=16,
        outer_bags=2,
        max_rounds=200,
        n_jobs=1,
    )
    ebm.fit(data, (signal + rng.normal(size=600) / 5 > 0).astype(int))
    ebm.bins_[1] = [{"12": 1, "120": 2, "6": 3}]  # sorted as text, as older versions did
    return ebm, data


def audit_of(export, data, folder, features):
    (folder / "export.json").write_text(json.dumps(export, allow_nan=False))
    data.to_parquet(folder / "data.parquet")
    settings = {"model": "export.json", "data": "data.parquet", "features": features}
    audit = write_audit(folder / "a.toml", settings | {"decision": {"favourable": "approved"}})
    return Solved(audit, folder / f"run-{len(list(folder.iterdir()))}")


@pytest.mark.parametrize("resort", [False, True])
def test_the_export_scores_as_the_model_does(loans, resort, tmp_path):
    ebm, data = loans
    export = get_model_data(ebm, data.to_numpy(object), INFO, resort_categorical=resort)
    levels = ["6", "12", "120"] if resort else ["12", "120", "6"]
    assert export["labelEncoder"] == {"term": dict(zip("123", levels, strict=True))}
    scores = audit_of(export, data, tmp_path, {}).outcomes["score"]
    assert np.allclose(scores, ebm.decision_function(data), rtol=0, atol=5e-6)


def test_the_export_has_the_pages_format(loans):
    ebm, data = loans
    wording = {
        "feature_info": {"debt": ["Debt", ""]},
        "feature_level_info": {"term": {1: ["Y", ""]}},
    }
    export = get_model_data(ebm, data, INFO, **wording)
    income, term, debt, pair, _ = export["features"]
    assert debt["binEdge"] == [0, *ebm.bins_[2][0], 49] and len(income["histCount"]) == 200
    assert len(debt["additive"]) == len(debt["error"]) == len(debt["binEdge"]) - 1
    assert term["binLabel"] == [1, 2, 3] and sum(term["histCount"]) == 600
    assert np.shape(pair["additive"]) == (len(pair["binLabel1"]) - 1, 3)
    assert debt["description"]["displayName"] == "Debt" and debt["config"]["difficulty"] == 3
    names = [level["displayName"] for level in term["description"]["levelDescription"].values()]
    assert names == ["Y", "120", "6"]
    assert export["scoreRange"][0] <= min(income["additive"]) and export["modelInfo"] == INFO


def test_an_exports_configuration_is_a_default_that_the_audit_overrides(loans, tmp_path):
    ebm, data = loans
    config = {
        "income": {"usesTransform": "log10", "requiresInt": True, "difficulty": 5},
        "debt": {"difficulty": 6},
    }
    export = get_model_data(ebm, data, INFO, feature_config=config)
    changes = audit_of(export, data, tmp_path, {"income": {}, "debt": {}}).changes
    amounts = 10 ** changes["new_number"].to_numpy()
    assert set(changes["feature"]) == {"income"} and np.allclose(amounts, amounts.round(), 1e-12)
    easier = audit_of(export, data, tmp_path, {"income": {"difficulty": 3}}).changes
    assert np.allclose(easier["cost"] * 10, changes["cost"])


def test_class_names_in_the_wrong_order_are_refused(loans):
    with pytest.raises(ValueError, match="model's order"):
        get_model_data(*loans, {"classes": list(loans[0].classes_[::-1])})


def test_a_configuration_that_cannot_hold_is_refused(loans):
    with pytest.raises(ValueError, match="requiresInt"):
        get_model_data(*loans, INFO, feature_config={"debt": {"requireInt": True}})
