"""The library has the last word: on and beside every cut, and in what is refused."""

import json
import re
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import linear_model, pipeline, preprocessing, svm
from xgboost import XGBClassifier, XGBRegressor

import zoo
from audits import Solved, write_audit
from recourse_engine import InputError, run_audit
from recourse_engine.model.load import parse_model, read_model_file
from recourse_engine.model.readers.checks import Known

NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b c", "d"])
REPAID = (NUMBERS["a"] + NUMBERS["b c"] * NUMBERS["d"] > 0).astype(int)


def solved(folder, fitted=None, data=NUMBERS, **changed):
    data.to_parquet(folder / "data.parquet")
    settings = {
        "data": "data.parquet",
        "decision": {"favourable": 1},
        "features": {"a": {"step": 0.1}},
    }
    audit = write_audit(folder / "audit.toml", settings | changed)
    return Solved(audit, folder / f"run-{len(list(folder.iterdir()))}", fitted)


FILES = [
    (name, ".json") for name in zoo.ZOO if name.startswith(("xgboost", "lightgbm", "catboost"))
]


@pytest.mark.parametrize(("name", "ending"), [*FILES, ("xgboost", ".ubj")])
def test_a_file_scores_as_its_library_on_and_beside_every_cut(name, ending, tmp_path):
    library = zoo.library(name, 0)
    if not (path := library.save(tmp_path, ending)):
        joblib.dump(library.fitted, path := tmp_path / "model.pkl")
    model, parts = parse_model(read_model_file(path, True, Known(list(zoo.NUMBERS))).content), []
    for column in model.inputs.keys() & zoo.NUMBERS:
        cuts = model.feature(column).cuts
        values = np.concatenate(
            [cuts, *(np.nextafter(cuts, way) for way in (-np.inf, np.inf)), [0, np.nan]]
        )
        parts.append(
            library.people(np.random.default_rng(0), len(values)).assign(**{column: values})
        )
    people = pd.concat(parts, ignore_index=True)
    chances = library.predict_proba(people)[:, 1] if model.classes else library.predict(people)
    people = people.astype(dict.fromkeys(zoo.NUMBERS, float)).assign(theirs=chances)
    decision = {"favourable": 1} if model.classes else {"target": [1, 1]}
    settings = {"model": path.name, "trust_pickle": True, "features": {}, "decision": decision}
    ours = solved(tmp_path, None, people, scores="theirs", **settings).outcomes
    assert ours["prediction"].to_numpy() == pytest.approx(chances, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("favourable", [0, 1])
def test_a_person_on_the_threshold_is_refused_in_xgboosts_own_arithmetic(favourable, tmp_path):
    model = XGBClassifier(n_estimators=30, n_jobs=1).fit(NUMBERS, REPAID)
    chances = model.predict_proba(NUMBERS)[:, favourable].astype(float)
    for threshold in (*chances[:3], *np.nextafter(chances[:3], 0)):
        decision = {"favourable": favourable, "threshold": threshold}
        status = solved(tmp_path, model, decision=decision, features={}).outcomes["status"]
        assert (status == "approved").to_list() == (chances > threshold).tolist()


def test_with_no_step_a_plan_lands_on_the_cut_in_xgboosts_32_bits(tmp_path):
    model = XGBClassifier(n_estimators=1, max_depth=1, n_jobs=1).fit(NUMBERS, REPAID)
    (new,) = solved(tmp_path, model, features={"a": {"step": 0}}).changes["new_number"].unique()
    assert model.predict(NUMBERS[:2].assign(a=[new, np.nextafter(new, -9)])).tolist() == [1, 0]


def test_lightgbms_underscores_find_the_columns_with_spaces(tmp_path):
    model = LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1).fit(NUMBERS, REPAID)
    model.booster_.save_model(tmp_path / "model.txt")
    assert "b c" in solved(tmp_path, model="model.txt", features={"b c": {}}).changes["feature"]


def test_an_offset_takes_the_place_of_xgboosts_own_start(tmp_path):
    offsets = NUMBERS["d"] * 3
    model = XGBRegressor(n_estimators=9, base_score=5, n_jobs=1).fit(
        NUMBERS, REPAID, base_margin=offsets
    )
    data = NUMBERS.assign(start=offsets, theirs=model.predict(NUMBERS, base_margin=offsets))
    settings = {"decision": {"target": [0.5, 9]}, "scores": "theirs"}
    run = solved(tmp_path, model, data, offset="start", **settings)
    assert run.outcomes["score"].to_list() == data["theirs"].tolist() and len(run.changes)
    with pytest.raises(InputError, match="name that column as offset"):
        solved(tmp_path, model, data, **settings)


def test_the_lenders_scores_may_be_rounded_or_of_either_class_but_not_another_models(tmp_path):
    model = linear_model.LogisticRegression().fit(NUMBERS, REPAID)
    chances = model.predict_proba(NUMBERS)[:, 1]
    for theirs in (chances.round(3), 1 - chances, model.decision_function(NUMBERS)):
        assert len(solved(tmp_path, model, NUMBERS.assign(pd=theirs), scores="pd").changes)
    refit = linear_model.LogisticRegression().fit(NUMBERS[:60], REPAID[:60]).predict_proba(NUMBERS)
    for theirs, cause in (
        (100 * chances, "about 100 times"),
        (refit[:, 1], "version"),
        (REPAID, "version"),
    ):
        with pytest.raises(InputError, match=cause):
            solved(tmp_path, model, NUMBERS.assign(pd=theirs), scores="pd")


def test_a_fitted_object_that_predicts_otherwise_stops_the_audit(tmp_path):
    model = linear_model.LogisticRegression().fit(NUMBERS, REPAID)
    honest = model.predict_proba
    model.predict_proba = lambda people: honest(people.clip(-2, 2))
    with pytest.raises(InputError, match="gives other predictions than our reading"):
        solved(tmp_path, model)


def piped(step):
    return pipeline.make_pipeline(step, linear_model.LogisticRegression())


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (piped(preprocessing.Normalizer()), "Normalizer mixes columns"),
        (svm.SVC(), "is no log-odds|has no parts"),
        (LGBMClassifier(n_estimators=2, linear_tree=True, verbose=-1), "linear trees"),
        (XGBClassifier(n_estimators=2, booster="gblinear"), "gblinear"),
        (XGBClassifier(n_estimators=2, objective="binary:hinge"), "binary:hinge"),
    ],
)
def test_what_cant_be_followed_exactly_is_called_and_says_why(model, why, tmp_path):
    run = solved(tmp_path, model.fit(NUMBERS, REPAID))
    assert run.manifest.needs_pickle and re.search(why, run.run.model.reading_note)
    assert (run.outcomes["status"] == "approved").to_list() == (
        model.predict(NUMBERS) == 1
    ).tolist()


def test_levels_that_a_file_doesnt_hold_are_refused(tmp_path):
    data = NUMBERS.assign(d=np.where(NUMBERS["d"] > 0, "é", np.where(NUMBERS["a"] > 0, "y", "z")))
    zoo.xgboost().fit(data.astype({"d": "category"}), REPAID).save_model(tmp_path / "model.ubj")
    with pytest.raises(InputError, match="outside ASCII"):
        solved(tmp_path, None, data, model="model.ubj")
    cat = zoo.catboost(cat_features=["d"], one_hot_max_size=5).fit(data, REPAID)
    cat.save_model(str(tmp_path / "model.json"), format="json")
    with pytest.raises(InputError, match="pool=training_pool"):
        solved(tmp_path, None, data, model="model.json")


def test_a_row_that_the_library_would_refuse_is_invalid(tmp_path):
    model = linear_model.LogisticRegression().fit(NUMBERS, REPAID)
    data = NUMBERS.assign(d=[np.nan, np.inf, *NUMBERS["d"][2:]])
    run = solved(tmp_path, model, data)
    assert run.outcomes["problem"].drop_nulls().to_list() == ["the model can't score its d"] * 2


def test_no_plan_moves_to_the_level_that_an_imputer_makes_up(tmp_path):
    data = pd.DataFrame({"job": ["clerk", "cook", None] * 20}, dtype="str")
    steps = zoo.SimpleImputer(strategy="constant"), preprocessing.OneHotEncoder()
    model = pipeline.make_pipeline(*steps, linear_model.LogisticRegression()).fit(
        data, [0, 0, 1] * 20
    )
    status = solved(tmp_path, model, data, features={"job": {}}).outcomes["status"]
    assert status[:3].to_list() == ["infeasible", "infeasible", "approved"]


def test_a_damaged_copy_of_trees_is_refused_before_the_search_reads_it(tmp_path):
    run = solved(tmp_path, zoo.xgboost().fit(NUMBERS, REPAID)).run
    document = json.loads((run.folder / "model.json").read_bytes())
    document["forests"][0]["nodes"]["left"][0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        parse_model(json.dumps(document).encode())


def test_every_command_works_across_kinds_with_neither_pickle_nor_library(tmp_path, cli):
    data, folders = zoo.library("xgboost", 0).people(np.random.default_rng(0), 90), []
    data.assign(sex=["f", "m"] * 45).to_parquet(tmp_path / "data.parquet")
    for name in ("xgboost", "logistic", "card"):
        joblib.dump(zoo.library(name, 0).fitted, path := tmp_path / f"{name}.joblib")
        audit = tmp_path / f"{name}.toml"
        assert (
            cli("init", path, tmp_path / "data.parquet", "--out", audit, "--trust-pickle")[0] == 0
        )
        audit.write_text(audit.read_text().replace("max_changes = 3", "max_changes = 1"))
        run = run_audit(audit, out=tmp_path / name, workers=1)
        outcomes, reasons = run.table("outcomes"), run.table("reasons").filter(split="distance")
        refused = outcomes.filter(outcomes["status"].is_in(["optimal", "infeasible"]))
        means = dict(refused["sex", "score"].group_by("sex").mean().iter_rows())
        gap = means[reasons["reference"][0]] - means[reasons["group"][0]]
        assert reasons["difference"].sum() == pytest.approx(gap, abs=1e-5)
        assert set(reasons["part"]) <= set(data)
        assert "In all" in run.explain(outcomes.filter(status="optimal")["row"][0], arithmetic=True)
        path.unlink()
        folders.append(str(run.folder))
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["xgboost", "sklearn", "optbinning", "interpret"]))
from recourse_flows.cli import exit_status
folders = {folders!r}
for old, new in zip(folders, folders[1:] + folders[:1]):
    assert exit_status(["verify", old, "--sample", "2"]) == exit_status(["compare", old, new]) == 0
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("Still wins") == 3 and "milp solved again" in result.stdout
