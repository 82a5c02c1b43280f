"""Linked rules from the audit file to the report."""

import copy
import tomllib

import numpy as np
import polars as pl
import pytest

import bureau
from audits import Solved, frame_of, summarised, write_audit
from recourse_engine import InputError, run_audit
from recourse_engine.analysis.outcomes import Count
from recourse_engine.run.execute.plan_checks import check_plans

HOME = {"columns": {level: f"home_{level}" for level in bureau.HOMES}}
LINKED = {
    "decision": {
        "favourable": 1,
        "threshold": "CASE WHEN product = 'card' THEN 0.55 ELSE 0.6 END",
        "require": ["dti <= 43"],
    },
    "plans": {"max_changes": 2},
    "features": {
        "debt": {"change": "decrease", "step": 10},
        "months": {"start": 0, "step": 1, "range": [0, 24], "scale": 12, "label": "Months waited"},
        "home": HOME | {"levels": ["own"]},
        "file_age": {"special": [-8, -9]},
    },
    "derived": {"dti": "100 * debt / income", "file_age": "old.file_age + months"},
    "constraints": {"no negative debt": "debt >= 0"},
}


@pytest.fixture(scope="module")
def ebm():
    return bureau.fit()


@pytest.fixture(scope="module")
def folder(ebm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bureau")
    ebm.to_json(folder / "model.json")
    bureau.fit(seed=2).to_json(folder / "refit.json")
    bureau.records(500).write_parquet(folder / "data.parquet")
    bureau.records(500).write_csv(folder / "data.csv")
    return folder


def audit(folder, **settings):
    base = {"model": "model.json", "data": "data.parquet", "groups": {"columns": ["product"]}}
    return write_audit(folder / "audit.toml", base | LINKED | settings)


@pytest.fixture(scope="module")
def run(folder):
    settings = {
        "what_if": {"other_models": ["refit.json"]},
        "scenarios": {"safe": {"overshoot": 0.3}},
    }
    return run_audit(audit(folder, **settings), out=folder / "run", workers=1)


def after_plans(run):
    people = bureau.records(500).to_pandas().astype(dict.fromkeys(["debt", *bureau.INPUTS], float))
    for line in pl.concat([run.table("changes"), run.table("effects")], how="diagonal").to_dicts():
        if line["feature"] in people:
            people.loc[line["row"], line["feature"]] = line["new_number"]
    return people.iloc[run.table("changes")["row"].unique().sort()]


def approves(ebm, people):
    threshold = np.where(people["product"] == "card", 0.55, 0.6)
    return (ebm.predict_proba(people[bureau.INPUTS])[:, 1] > threshold) & (people["dti"] <= 43)


def test_plans_keep_every_link_and_win_the_real_decision(run, ebm):
    before, after = bureau.records(500).to_pandas(), after_plans(run)
    assert (run.table("outcomes")["status"] == "approved").to_list() == list(approves(ebm, before))
    assert approves(ebm, after).all() and set(run.table("changes")["feature"]) == {
        "debt",
        "months",
        "home",
    }
    assert (after.filter(like="home_").sum(axis=1) == 1).all() and (after["debt"] >= 0).all()
    assert np.allclose(after["dti"], 100 * after["debt"] / after["income"], atol=0.006)
    coded = before["file_age"][after.index] < 0
    assert coded.any() and (after["file_age"] == before["file_age"][after.index])[coded].all()


def test_survival_under_a_refit_is_measured_by_group(run):
    after = after_plans(run).query("product == 'card'")
    line = run.table("checks").filter(check="fails_other_model")["row"]
    assert set(line) & set(after.index) == set(after.index[~approves(bureau.fit(seed=2), after)])
    assert "of the plans also win under refit.json" in run.report.read_text()


def test_csv_gives_the_same_plans(run, folder, tmp_path):
    assert Solved(audit(folder, data="data.csv"), tmp_path).changes.equals(run.table("changes"))


def test_every_command_knows_the_links(run, cli):
    status, text = cli("verify", run.folder, "--sample", 1)
    assert status == 0 and "enumeration solved again" in text, text
    plans = len(after_plans(run))
    assert (
        f"{plans}  {plans}".split()
        == cli("compare", run.folder, run.folder)[1].split("Everyone")[-1].split()[:2]
    )
    row = run.table("changes").filter(feature="months")["row"][0]
    said = run.explain(row)
    places = [said.index(x) for x in ("Months waited: ", "file_age rises from", "then approves")]
    assert places == sorted(places)
    assert "old.file_age + months" in run.report.read_text()


def test_a_knock_out_is_named_to_the_person_whom_it_refuses(run):
    row = (bureau.records(500)["dti"] > 43).arg_true()[0]
    assert "fails the requirement dti <= 43" in run.explain(row)


def test_the_count_of_proofs_that_rest_on_the_cap_alone(folder, tmp_path):
    capped = summarised(audit(folder, plans={"max_changes": 1}), tmp_path / "capped")
    free = Solved(audit(folder, plans={}), tmp_path / "free").outcomes["status"] == "infeasible"
    line = frame_of(capped, "checks").filter(group="(all)", check="cap_alone")
    assert 0 < line["failed"].item() == capped.count(Count.no_recourse) - free.sum()


def test_plans_that_were_made_to_hold_all_survive(folder, tmp_path):
    def failures(name, **plans):
        settings = {
            "plans": plans,
            "what_if": {"dependence": False, "other_models": ["refit.json"]},
        }
        rules = {"features": {"dti": {"step": 0.1}, "income": {}}, "derived": {}, "constraints": {}}
        checks = frame_of(summarised(audit(folder, **settings, **rules), tmp_path / name), "checks")
        overall = checks.filter(
            pl.col("check").str.starts_with("fails"), pl.col("subject").is_null()
        )
        return overall.filter(group="(all)")["failed"].to_list()

    assert min(failures("plain")) > 0
    assert failures("firm", overshoot=0.25, other_models=["refit.json"]) == [0, 0]


def test_unlinked_rules_are_found_out_and_a_rule_is_suggested(folder, tmp_path, cli):
    features = {"open_cards": {}, "home_own": {"weight": 0.2}} | {"cards": {"range": [-3, 9]}}
    loose = audit(folder, features=features, derived={}, constraints={})
    said = cli("run", loose, "--out", tmp_path / "run", "--direct", "--workers", 1)[1]
    for text in (said, (tmp_path / "run" / "report.html").read_text()):
        assert "most often open_cards &lt;= cards" in text.replace("<=", "&lt;=")
        assert "most often home_own, home_rent, home_other" in text


def test_the_draft_finds_codes_links_directions_and_probabilities(folder, tmp_path, cli):
    path = tmp_path / "draft.toml"
    assert cli("init", folder / "model.json", folder / "data.csv", "--out", path)[0] == 0
    draft = tomllib.loads(path.read_text())
    features = draft["features"]
    assert features["file_age"]["special"] == [-9, -8]
    assert features["home"]["columns"] == HOME["columns"] and "home_own" not in features
    assert (features["debt"]["change"], features["income"]["change"]) == ("decrease", "increase")
    assert draft["derived"] == {
        "dti": "100 * debt / income",
        "file_age": "old.file_age + months_waited",
    }
    assert list(draft["constraints"].values()) == ["open_cards <= cards"]
    assert draft["groups"]["columns"] == []
    assert [*draft["groups"]["probabilities"].values()] == [
        {"black": "p_race_black", "white": "p_race_white"}
    ]
    summary = summarised(path, tmp_path / "run")
    checks = frame_of(summary, "checks").filter(pl.col("check").str.starts_with("breaks"))
    assert summary.count(Count.plan_found) > 100 and checks["failed"].sum() == 0


@pytest.mark.parametrize(
    "holds", ["term <= 60", "term = '36' OR term >= 12", "product IS NOT NULL"]
)
def test_a_level_that_no_rule_names_keeps_its_value(folder, tmp_path, holds):
    terms = np.resize([12, 24, 36, 60], 500)
    bureau.records(500).with_columns(term=terms).write_parquet(tmp_path / "data.parquet")
    listed = {"term": {"levels": [36, 60]}} if "term" in holds else {"product": {"change": "none"}}
    settings = {"data": tmp_path / "data.parquet", "features": LINKED["features"] | listed}
    solved = Solved(
        audit(folder, decision={"favourable": 1, "require": [holds]}, **settings), tmp_path / "a"
    )
    plain = Solved(audit(folder, decision={"favourable": 1}), tmp_path / "b")
    assert solved.outcomes["status"].equals(plain.outcomes["status"])


def test_a_misspelt_derived_column_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match=r"derived\.DTI .* Did you mean 'dti'"):
        Solved(audit(folder, derived={"DTI": "100 * debt / income"}), tmp_path)


def test_an_overshoot_is_measured_from_a_plan_that_another_models_cut_placed(folder, ebm, tmp_path):
    shifted = copy.deepcopy(ebm)
    shifted.bins_[1] = [cuts - 0.6 for cuts in ebm.bins_[1]]
    shifted.to_json(tmp_path / "shifted.json")
    settings = {"decision": {"favourable": 1}, "derived": {}, "constraints": {}}
    settings |= {"features": {"dti": {"change": "decrease", "step": 0.01, "range": [0, 99]}}}
    settings |= {"plans": {"other_models": [tmp_path / "shifted.json"]}}
    run = Solved(audit(folder, **settings), tmp_path / "run").run
    people, fragile = bureau.records(500)[bureau.INPUTS].to_pandas(), []
    for row, old, new in run.part("changes", 0)["row", "old_number", "new_number"].rows():
        span = np.arange(round(100 * new), max(100 * (new - (old - new) / 4) - 1e-6, -1), -1) / 100
        fragile += [row] * (not ebm.predict(people.iloc[[row] * len(span)].assign(dti=span)).all())
    assert fragile == check_plans(run, 0, {}).filter(check="fails_overshoot")["row"].to_list() != []


def test_a_formula_that_disagrees_with_the_data_is_said_to(folder, tmp_path):
    assert Solved(audit(folder), tmp_path / "a").warnings == ""
    wrong = LINKED["derived"] | {
        "dti": "CASE WHEN product = 'card' THEN 1 ELSE 100 END * debt / income"
    }
    share = (bureau.records(500)["product"] == "card").mean()
    with pytest.raises(InputError, match=f"in {share:.1%} of the rows.*accept.formula_disagrees"):
        Solved(audit(folder, derived=wrong), tmp_path / "b")
    seldom = LINKED["derived"] | {
        "dti": "CASE WHEN debt > 2 * income / 5 THEN 1 ELSE 100 END * debt / income"
    }
    assert Solved(audit(folder, derived=seldom), tmp_path / "c").codes == {"formula_disagrees"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("100 * debt / incme", r"no column 'incme' \(character 14\). Did you mean 'income'"),
        ("100 * (debt / income", "can't be read at 'income'"),
        ("log(debt)", "ln or log10"),
        ("dti + 1", "Write old.dti"),
        ("debt + 'x'", "text 'x' stands where a number must"),
        ("read_csv('secret')", "not covered"),
        ("(SELECT 1)", "not covered"),
        ("debt; DROP TABLE x", "one expression"),
        ("0 <= debt <= 10", "can't be chained"),
        ("debt * 1e", "1e is not a number"),
        ("new.debt", "Write old.name"),
        ("(" * 2000 + "1" + ")" * 2000, "(nested too deeply|can't be read)"),
    ],
)
def test_a_faulty_formula_is_named_with_the_place(folder, tmp_path, formula, message):
    with pytest.raises(InputError, match=f"derived.dti: in .*{message}"):
        Solved(audit(folder, derived=LINKED["derived"] | {"dti": formula}), tmp_path)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"debt": {"step": 0.001, "range": [0, 1e9]}}, "Coarsen its step of 0.001"),
        ({"dti": {"change": "decrease"}}, "can be no lever"),
        ({"debt": {"start": 0}}, "the data has this one"),
        ({"product": {}}, "list those that one may move to"),
        ({"home": {"columns": {"own": "home_own", "rent": "home_rnet"}}}, "'home_rent'"),
    ],
)
def test_a_link_that_cannot_work_is_refused_at_once(folder, tmp_path, features, message):
    with pytest.raises(InputError, match=message):
        Solved(audit(folder, features=LINKED["features"] | features), tmp_path)
