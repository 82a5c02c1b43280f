"""Every command, on models that are traced, averaged or called."""

import json

import joblib
import numpy as np
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from audits import Solved, write_audit
from built_models import columns, fitted, linear, people, repaid
from recourse_engine import run_audit
from recourse_engine.commands.cases.building import Cases
from recourse_engine.commands.review.form import Form, field_of
from recourse_engine.commands.review.person import Desk
from recourse_engine.errors import InputError
from recourse_engine.report.person.letter import Letters
from recourse_engine.store.stored_run import StoredRun

FEATURES = {
    "income": {"step": 5, "range": [5, 70], "change": "increase"},
    "debt": {"step": 4, "range": [0, 28], "change": "decrease"},
}
SETTINGS = {"decision": {"favourable": 1}, "features": FEATURES}


def run_of(name, folder, count=700):
    data = people(count, 3)
    data.assign(repaid=repaid(data)).to_parquet(folder / "data.parquet")
    joblib.dump(fitted(name), folder / f"{name}.joblib")
    settings = SETTINGS | {
        "model": f"{name}.joblib",
        "trust_pickle": True,
        "data": "data.parquet",
        "what_if": {"sample": 30, "overshoot": 0.25 * (count < 100)},
        "groups": {"columns": ["home"]},
        "population": {"outcome": {"column": "repaid", "good": [1]}},
    }
    return run_audit(write_audit(folder / "audit.toml", settings), out=folder / name, workers=1)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("splines", "SplineTransformer was learnt by calling"),
        ("isotonic folds", "each of the 3 scores that it averages was bounded"),
        ("relu", "The model was called, not read. Its kind, MLPClassifier, has"),
    ],
)
def test_commands_speak_of_the_raw_columns(name, route, tmp_path, cli):
    run = run_of(name, tmp_path)
    row = run.table("outcomes").filter(status="optimal")["row"][0]
    cases = Cases(StoredRun.finished(run.folder))
    form = Form(cases, row, {"along": [field_of(cases.run, "try", "income")], "cap": ["2"]})
    parts = Desk(cases, Letters(cases.account, None)).update(form, form.worked())["parts"]
    assert "Plan 1" in parts["answer"] and "<polyline" in parts["plot"]
    joblib.dump(fitted("pca"), tmp_path / "pca.joblib")
    trust = ["--trust-pickle"] * (name == "relu")
    printed = [
        cli("init", tmp_path / f"{name}.joblib", tmp_path / "data.parquet", "--trust-pickle"),
        cli("explain", run.folder, row, "--arithmetic"),
        cli("export", run.folder, tmp_path / "plans.csv"),
        cli("verify", run.folder, "--sample", 2, *trust),
        cli(
            "alternatives",
            run.folder,
            "--model",
            tmp_path / "pca.joblib",
            "--out",
            tmp_path / "other",
            "--workers",
            1,
        ),
        cli("run", tmp_path / "audit.toml", "--out", run.folder, "--direct"),
    ]
    assert [status for status, _ in printed] == [0] * 6, printed
    pages = [run.report.read_text(), (tmp_path / "plans.csv").read_text()]
    assert not any("(in the model" in text for text in (*pages, *(x for _, x in printed)))
    assert "income = {" in printed[0][1] and "principal reasons" in printed[1][1]
    assert route in pages[0] and route in printed[-1][1]


def test_old_plans_are_scored_through_the_new_models_own_steps(tmp_path, cli):
    old, new = (run_of(name, tmp_path) for name in ("logarithm", "splines"))
    after = people(700, 3).loc[(changes := old.table("changes"))["row"].unique()]
    for row, name, value in changes.select("row", "feature", "new_number").iter_rows():
        after.loc[row, name] = value
    status, text = cli("compare", old.folder, new.folder)
    assert status == 0 and f"{fitted('splines').predict(after).mean():.1%}" in text


def test_a_pickle_in_a_run_is_loaded_only_on_trust(tmp_path, cli, monkeypatch):
    run = run_of("neighbours", tmp_path, 60)
    assert json.loads((run.folder / "manifest.json").read_bytes())["needs_pickle"]
    assert cli("explain", run.folder, 0)[0] == 0
    assert cli("verify", run.folder)[0] == 2
    monkeypatch.setattr("recourse_engine.store.trust.user_cache_path", tmp_path.joinpath)
    status, text = cli("explain", run.folder, 0)
    assert status == 2 and "--trust-pickle" in text
    assert cli("verify", run.folder, "--trust-pickle", "--sample", 1)[0] == 0
    assert cli("explain", run.folder, 0)[0] == 0


def test_past_the_limit_a_called_model_has_a_plan_and_a_true_bound(tmp_path):
    fine = {name: keys | {"step": 0.1} for name, keys in FEATURES.items()}
    audit = SETTINGS | {"data": people(25, 3), "features": fine}
    best = Solved(audit, tmp_path / "read", fitted("ratios")).outcomes
    limited = audit | {"call_model": True, "search": {"node_limit": 300}}
    found = Solved(limited, tmp_path / "called", fitted("ratios")).outcomes
    both = found.with_columns(best=best["cost"]).filter(status="feasible")
    assert len(both) >= 3 and both["lower_bound"].min() > 0
    assert both.select(pl.col("best").is_between("lower_bound", pl.col("cost") + 1e-9).all()).item()
    assert np.median(both["cost"] / both["best"]) < 1.05


def centred(values):
    return values - values.mean(axis=0)


def test_a_step_that_depends_on_its_batch_is_refused(tmp_path):
    data = people(300, 3)
    model = linear(columns(FunctionTransformer(centred))).fit(data, repaid(data))
    with pytest.raises(InputError, match="treats a person alone otherwise"):
        Solved(SETTINGS | {"data": data}, tmp_path / "run", model)


class WithRatio(BaseEstimator, TransformerMixin):
    def fit(self, frame, _=None):
        return self

    def transform(self, frame):
        return frame.assign(ratio=frame["debt"] / frame["income"])


class FoldAverage:
    def __init__(self, folds):
        self.folds = folds

    def predict_proba(self, frame):
        return np.mean([fold.predict_proba(frame) for fold in self.folds], axis=0)


def unnamed_models(data, outcome):
    """None of these says in which order it takes its columns."""
    trees = LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1)
    scaled = make_column_transformer((StandardScaler(), ["ratio", "income"]))
    cat = CatBoostClassifier(8, verbose=0, thread_count=1, allow_writing_files=False)
    yield FoldAverage([clone(trees).fit(data, outcome)])
    yield make_pipeline(WithRatio(), clone(trees)).fit(data, outcome)
    yield make_pipeline(WithRatio(), scaled, LogisticRegression()).fit(data, outcome)
    yield CalibratedClassifierCV(FrozenEstimator(cat.fit(data, outcome))).fit(data, outcome)


def test_columns_go_in_the_order_in_which_the_inner_estimators_were_fitted(tmp_path):
    data = people(300, 3)
    inputs = data[["income", "debt"]]
    data[:30][["home", "debt", "income"]].to_parquet(tmp_path / "data.parquet")
    audit = write_audit(tmp_path / "audit.toml", SETTINGS | {"data": "data.parquet"})
    for at, model in enumerate(unnamed_models(inputs, repaid(data))):
        solved = Solved(audit, tmp_path / str(at), model)
        expected = model.predict_proba(inputs[:30])[:, 1]
        assert solved.outcomes["prediction"].to_numpy() == pytest.approx(expected, abs=1e-6)
        assert solved.manifest.needs_pickle == (at == 0)


def test_an_order_of_columns_that_is_only_assumed_is_said_and_the_class_is_left_alone(tmp_path):
    class ByPlace:
        def predict_proba(self, frame):
            chance = 1 / (1 + np.exp(np.asarray(frame, float) @ [-0.1, 0.2]))
            return np.column_stack([1 - chance, chance])

    people(30, 3)[["income", "debt"]].to_parquet(tmp_path / "data.parquet")
    audit = write_audit(tmp_path / "audit.toml", SETTINGS | {"data": "data.parquet"})
    method = ByPlace.predict_proba
    assert (
        "in the data's order" in Solved(audit, tmp_path / "run", ByPlace()).run.model.reading_note
    )
    assert ByPlace.predict_proba is method
