"""The library's own `predict`, on the user's own types, approves every plan that we export."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import Dataset, train
from scipy import sparse
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import DMatrix
from xgboost import train as train_xgboost

import zoo
from audits import Solved
from recourse_engine import InputError, run_audit
from recourse_engine.commands.cases.export import export
from recourse_engine.run.prepare.library_check import Library
from small_audits import small_audit, solve

NUMERIC = ["income", "dti"]
FEATURES = {
    "income": {"change": "increase", "step": 0},
    "dti": {"change": "decrease", "step": 0},
    "home": {},
}


def applicants(seed, dtype=float, rows=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"income": rng.lognormal(8, 0.4, rows), "dti": rng.uniform(0, 1, rows)})
    data["home"] = rng.choice(["own", "rent", "other"], rows)
    merit = np.log(data["income"]) * 3 - 24 - 3 * data["dti"] + 1.2 + (data["home"] == "own")
    data.loc[rng.random(rows) < 0.1, "dti"] = np.nan
    data.loc[rng.random(rows) < 0.05, "home"] = "unknown"
    return data.astype(dict.fromkeys(NUMERIC, dtype)), (merit + rng.logistic(size=rows) / 2 > 0) * 1


def after(*steps, last):
    numbers = make_pipeline(SimpleImputer(), *steps)
    levels = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMERIC), (levels, ["home"])), last)


def ebm(kind=ExplainableBoostingClassifier):
    return kind(
        interactions=1, outer_bags=1, max_bins=16, max_rounds=100, learning_rate=0.2, n_jobs=1
    )


MODELS = {
    "ebm": ebm,
    "xgboost": zoo.xgboost,
    "lightgbm": zoo.lightgbm,
    "catboost": lambda: zoo.catboost(cat_features=["home"], one_hot_max_size=9),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=20),
    "standard": lambda: after(preprocessing.StandardScaler(), last=zoo.xgboost()),
    "min-max": lambda: after(preprocessing.MinMaxScaler(), last=zoo.lightgbm()),
    "robust": lambda: after(
        preprocessing.RobustScaler(), last=ensemble.RandomForestClassifier(**zoo.FOREST)
    ),
    "binarised": lambda: after(
        preprocessing.MaxAbsScaler(),
        preprocessing.Binarizer(threshold=0.3),
        last=linear_model.LogisticRegression(),
    ),
    "logistic": lambda: after(
        preprocessing.StandardScaler(), last=linear_model.LogisticRegression()
    ),
}


def read_back(file):
    if file.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(file).active.values
        return pd.DataFrame(rows, columns=header)
    return (
        pd.read_csv(file, float_precision="round_trip")
        if file.suffix == ".csv"
        else pd.read_parquet(file)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MODELS)
def test_every_exported_plan_wins(name, dtype, tmp_path):
    data, repaid = applicants(len(name), dtype)
    data = data.astype(
        {"home": "category" if name in ("xgboost", "lightgbm", "histogram") else "str"}
    )
    model = MODELS[name]().fit(data, repaid)
    features = (
        {key: {} for key in FEATURES} if name == "logistic" and dtype == "float32" else FEATURES
    )
    solved = solve(tmp_path, data, model, features=features)
    assert (solved.outcomes["status"] == "approved").to_list() == (
        model.predict(data) == 1
    ).tolist()
    for ending in ("csv", "parquet", "xlsx"):
        export(solved.run, file := tmp_path / f"plans.{ending}")
        plans = read_back(file).query("status == 'optimal'").set_index("row")
        people = data.loc[plans.index].astype(object)
        for column in FEATURES:
            people[column] = plans[f"new_{column}"].astype(object).fillna(people[column])
        assert len(people) > 50 and plans[["new_income", "new_dti"]].count().sum() > 20
        assert model.predict(people.astype(data.dtypes)).all()


def test_plans_that_the_library_scores_otherwise_are_not_published(tmp_path, cli, monkeypatch):
    data, repaid = applicants(0, "float32")
    model = MODELS["standard"]().fit(data, repaid)
    monkeypatch.setattr(
        "recourse_engine.model.readers.pipelines.walk.common_type", lambda _: np.dtype(float)
    )
    with pytest.raises(InputError, match="other predictions than our reading"):
        solve(tmp_path, data, model, features=FEATURES)
    monkeypatch.setattr(Library, "check_people", lambda *_: 1)
    audit = small_audit(tmp_path, data, decision={"favourable": 1}, features=FEATURES)
    with pytest.raises(InputError, match=r"sampled plans.* See rows"):
        run_audit(audit, model=model, out=tmp_path / "run", workers=1)
    assert not (tmp_path / "run" / "report.html").exists()


class Cautious(ExplainableBoostingClassifier):
    def predict(self, people):
        return 1 * (self.predict_proba(people)[:, 1] > 0.8)


def test_an_ebm_with_a_predict_of_its_own_is_called(tmp_path):
    data, repaid = applicants(0)
    solved = solve(tmp_path, data, model := ebm(Cautious).fit(data, repaid))
    assert "Cautious has a predict of its own" in solved.run.model.reading_note
    assert (solved.outcomes["status"] == "approved").to_list() == (
        model.predict(data) == 1
    ).tolist()


def with_none(data):
    data["home"] = pd.Series([None if x == "unknown" else x for x in data["home"]], dtype=object)
    text = make_pipeline(
        SimpleImputer(missing_values=None, strategy="most_frequent"), preprocessing.OneHotEncoder()
    )
    return make_pipeline(
        make_column_transformer((text, ["home"]), remainder="passthrough"), zoo.lightgbm()
    )


def with_numbered_levels(data):
    numbers = data["home"].map({"own": 10, "rent": 20, "other": 30})
    data["home"] = pd.Categorical(numbers, [10, 20, 30])
    return zoo.xgboost()


def with_a_boolean(data):
    data["home"] = data["home"] == "own"
    steps = make_column_transformer((SimpleImputer(), NUMERIC), remainder="passthrough")
    booster = ensemble.HistGradientBoostingClassifier(max_iter=20, categorical_features=[2])
    return make_pipeline(steps.set_output(transform="pandas"), booster)


def with_an_ordered_category(data):
    data["home"] = pd.Categorical(data["home"], ["unknown", "other", "rent", "own"], ordered=True)
    return zoo.lightgbm()


def with_half_floats(data):
    data["dti"], data["home"] = data["dti"].astype("float16"), data["home"].astype("category")
    return zoo.lightgbm()


@pytest.mark.parametrize(
    "prepare",
    [with_none, with_numbered_levels, with_a_boolean, with_an_ordered_category, with_half_floats],
)
def test_a_model_that_is_read_rightly_passes_its_check(prepare, tmp_path):
    data, repaid = applicants(1)
    model = prepare(data).fit(data, repaid)
    data.to_parquet(tmp_path / "data.parquet")
    solved = solve(tmp_path, None, model, features=FEATURES)
    assert solved.outcomes["prediction"].to_numpy() == pytest.approx(
        model.predict_proba(data)[:, 1]
    )
    assert solved.checked_plans > 50


def test_lightgbm_with_a_category_and_other_codes(tmp_path):
    data, repaid = applicants(2)
    grade = pd.Categorical(np.digitize(data["income"], [2000, 2500, 3000, 3500, 4000]) + 1)
    data = data.assign(
        home=data["home"].map({"own": 1, "rent": 2}).fillna(3).astype(int), grade=grade
    )
    model = zoo.lightgbm().fit(data.drop(columns="income"), repaid, categorical_feature=["home"])
    solved = solve(tmp_path, data.astype({"grade": int}), model)
    expected = model.predict_proba(data.drop(columns="income"))[:, 1]
    assert solved.outcomes["prediction"].to_numpy() == pytest.approx(expected)


def test_an_objective_of_ones_own_and_sparse_weights(tmp_path):
    data, repaid = applicants(3)
    data = data[NUMERIC].fillna(0.5).assign(income=data["income"] / 1000)

    def logistic(truth, raw):
        chance = 1 / (1 + np.exp(-raw))
        return chance - truth, chance * (1 - chance)

    own = zoo.lightgbm(objective=logistic).fit(data, repaid)
    solved = solve(tmp_path, data, own)
    assert solved.outcomes["score"].to_numpy() == pytest.approx(own.predict(data, raw_score=True))
    assert "raw_scores" in solved.codes
    linear = linear_model.LogisticRegression().fit(data, repaid).sparsify()
    assert solve(tmp_path, data, linear).outcomes["score"].to_numpy() == pytest.approx(
        linear.decision_function(data)
    )


def counts_and_outcome():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.poisson(1.0, (600, 2)), columns=["late", "cards"]).astype(float)
    return data, (data["cards"] - 1.5 * data["late"] + rng.logistic(size=600) > -0.5) * 1


def predictions(folder, data, booster, **settings):
    booster.save_model(folder / "model.json")
    audit = small_audit(folder, data, decision={"favourable": 1}, **settings)
    audit.write_text(f'model = "model.json"\n{audit.read_text()}')
    return (
        Solved(audit, folder / f"run-{len(list(folder.iterdir()))}")
        .outcomes["prediction"]
        .to_numpy()
    )


LOGISTIC = {"objective": "binary:logistic", "nthread": 1, "max_depth": 3}


def test_xgboost_from_a_sparse_matrix_stops_until_a_key_says_so(tmp_path):
    data, repaid = counts_and_outcome()
    matrix = DMatrix(sparse.csr_matrix(data.to_numpy()), repaid, feature_names=list(data))
    booster = train_xgboost(LOGISTIC, matrix, 20)
    with pytest.raises(InputError, match=r"missing_value = 0.*accept\.zero_as_missing"):
        predictions(tmp_path, data, booster)
    assert predictions(tmp_path, data, booster, missing_value=0) == pytest.approx(
        booster.predict(matrix)
    )
    for training in (data, data.mask(np.random.default_rng(0).random(data.shape) < 0.1)):
        dense = train_xgboost(LOGISTIC, DMatrix(training, repaid), 20)
        assert predictions(tmp_path, data, dense) == pytest.approx(dense.predict(DMatrix(data)))


def test_xgboost_with_a_best_iteration_asks_which_trees_count(tmp_path):
    data, repaid = counts_and_outcome()
    matrix, held = DMatrix(data[:300], repaid[:300]), DMatrix(data[300:], repaid[300:])
    stop = {"evals": [(held, "held")], "early_stopping_rounds": 2, "verbose_eval": False}
    booster = train_xgboost(LOGISTIC, matrix, 99, **stop)
    booster = train_xgboost(LOGISTIC, held, 10, xgb_model=booster)
    with pytest.raises(InputError, match=r'trees = "best" or trees = "all"'):
        predictions(tmp_path, data, booster)
    for trees, last in (("all", 0), ("best", booster.best_iteration + 1)):
        expected = booster.predict(DMatrix(data), iteration_range=(0, last))
        assert predictions(tmp_path, data, booster, trees=trees) == pytest.approx(expected)


def test_lightgbm_that_has_codes_for_its_levels_stops(tmp_path):
    data, repaid = applicants(5)
    data["home"] = data["home"].map({"own": 1, "rent": 2, "other": 3, "unknown": 4})
    Dataset(data.astype({"home": "category"}), repaid, params={"verbose": -1}).save_binary(
        tmp_path / "set.bin"
    )
    booster = train(
        {"objective": "binary", "verbose": -1, "min_data_per_group": 5},
        Dataset(tmp_path / "set.bin"),
        10,
    )
    with pytest.raises(InputError, match=r"only codes.*accept\.unknown_levels"):
        predictions(tmp_path, data, booster)


def test_a_linear_model_that_was_fitted_on_scaled_columns_stops(tmp_path):
    data, repaid = applicants(6)
    data = data[NUMERIC].fillna(0.5)
    model = linear_model.LogisticRegression().fit((data - data.mean()) / data.std(), repaid)
    with pytest.raises(InputError, match=r"'income' alone.*accept\.other_unit"):
        solve(tmp_path, data, model)


def test_a_size_that_a_file_only_states_is_refused_before_it_is_made(tmp_path):
    data, repaid = counts_and_outcome()
    document = json.loads(
        train_xgboost(LOGISTIC, DMatrix(data.to_numpy(), repaid), 1).save_raw("json")
    )
    document["learner"]["learner_model_param"]["num_feature"] = "10000000000"
    with pytest.raises(InputError, match="Too many features"):
        solve(tmp_path, data, json.dumps(document))
    key = b"{L" + (1).to_bytes(8) + b"a"
    for array in (b"[$Z#L", b"[$d#L", b"[#L"):
        with pytest.raises(InputError, match="not valid JSON"):
            solve(tmp_path, data, key + array + (10**13).to_bytes(8))
