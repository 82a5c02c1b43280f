"""The search for a fairer model."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from fairer_models import SLOPES, audit_with_proxy
from recourse_engine import run_audit
from recourse_engine.commands.alternatives.candidates import Bench, Candidate
from recourse_engine.model.edits import Edit
from recourse_engine.store.stored_run import StoredRun


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    settings = audit_with_proxy(folder, seed=0)
    return settings, run_audit(settings, out=folder / "run", workers=1)


def test_a_planted_proxy_goes_first_and_run_takes_the_saved_model(audited, cli, tmp_path):
    (settings, run), out = audited, tmp_path / "out"
    status, said = cli("alternatives", run.folder, "--out", out, "--workers", 2)
    assert status == 0 and "“Without district”" in said and "beyond chance" in said
    table = pl.read_parquet(out / "candidates.parquet")
    own, first = table[:2].to_dicts()
    assert (
        table["name"].str.contains("one-way shape").any()
        and table["name"].str.contains(", w").any()
    )
    assert first["largest_gap_change_high"] < 0 < first["auc_change_low"] and not own["unbeaten"]
    again = run_audit(settings | {"model": out / first["model"]}, out=tmp_path / "again", workers=1)
    assert run.summary["findings"] and not again.summary["findings"]
    assert again.summary["counts"]["approved"] == pytest.approx(
        run.summary["counts"]["approved"], abs=10
    )
    half = Bench(StoredRun.finished(run.folder)).half(False)
    reported = again.table("outcomes")[half]
    assert first["auc"] == pytest.approx(roc_auc_score(reported["good_outcome"], reported["score"]))
    costs = dict(reported["sex", "cost"].group_by("sex").mean().rows())
    gap = (
        pl.read_parquet(out / "gaps.parquet")
        .filter(candidate=1, metric="mean_cost")
        .row(0, named=True)
    )
    assert gap["gap"] == pytest.approx(costs[gap["group"]] / costs[gap["reference"]])


def test_a_monotone_shape_is_monotone_and_the_halves_are_apart(audited):
    bench = Bench(StoredRun.finished(audited[1].folder))
    models = (bench.model(Candidate(edits)) for edits in ((), (Edit("monotone", ("income",)),)))
    before, after = (np.diff(model.terms[0].table[model.terms[0].bins[0]][1:]) for model in models)
    assert before.min() < 0 <= after.min()
    assert not set(bench.half(True)) & set(bench.half(False))


def test_a_users_trees_are_tried_at_the_same_approval_rate(audited, cli, tmp_path):
    settings, run = audited
    data = pl.read_parquet(settings["data"]).with_columns(other=pl.col("income")).to_pandas()
    for name, columns in (("trees", list(SLOPES)[:3]), ("strange", ["other"])):
        fitted = XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1).fit(
            data[columns], data.repaid
        )
        fitted.save_model(tmp_path / f"{name}.json")
    arguments = [
        "alternatives",
        run.folder,
        "--out",
        tmp_path / "out",
        "--edits",
        0,
        "--workers",
        1,
    ]
    status, said = cli(*arguments, "--model", tmp_path / "strange.json")
    assert status == 2 and "'other'" in said and not (tmp_path / "out").exists()
    assert cli(*arguments, "--model", tmp_path / "trees.json")[0] == 0
    own, trees = pl.read_parquet(tmp_path / "out" / "candidates.parquet").to_dicts()
    assert trees["approval_rate"] == pytest.approx(own["approval_rate"], abs=0.02)
    assert trees["largest_gap"] < own["largest_gap"] / 2


def test_it_needs_an_outcome_and_an_empty_folder(finished, cli):
    status, said = cli("alternatives", finished.folder, "--out", finished.folder)
    assert status == 2 and "population.outcome" in said and "not empty" in said


def test_taking_all_recourse_away_is_no_gain_and_a_stray_group_no_obstacle(audited, cli, tmp_path):
    data = pl.read_parquet(audited[0]["data"])
    data = data.with_columns(data["sex"].scatter([0, 1], "x"))
    settings = audited[0] | {"features": {"income": {"change": "increase"}}}
    run = run_audit(settings, data=data, out=tmp_path / "run", workers=1)
    assert (
        cli("alternatives", run.folder, "--out", tmp_path / "out", "--edits", 10, "--workers", 1)[0]
        == 0
    )
    table = pl.read_parquet(tmp_path / "out" / "candidates.parquet")
    emptied = table.filter(name="Without income").row(0, named=True)
    assert emptied["recourse_rate"] == 0 and emptied["candidate"] > 1 and not emptied["unbeaten"]


def test_trees_lose_a_proxys_splits_and_the_gap_is_named(audited, cli, tmp_path):
    data = pl.read_parquet(audited[0]["data"]).to_pandas()
    inputs = data[list(Bench(StoredRun.finished(audited[1].folder)).run.model.inputs)]
    approved = (audited[1].table("outcomes")["status"] == "approved").to_numpy()
    trees = XGBClassifier(n_estimators=30, max_depth=2, n_jobs=1).fit(inputs, approved)
    run = run_audit(audited[0], model=trees, out=tmp_path / "run", workers=1)
    status, said = cli(
        "alternatives", run.folder, "--out", tmp_path / "out", "--edits", 5, "--workers", 1
    )
    assert status == 0 and "“Without district”" in said and "The gap in the" in said
    bench = Bench(StoredRun.finished(run.folder))
    own, edited = (
        bench.model(Candidate(x)) for x in ((), (Edit("without_feature", ("district",)),))
    )
    people = bench.run.people(bench.run.part("people", 0))
    moved = people.copy(order="F")
    moved[:, own.index["district"]] = people[::-1, own.index["district"]]
    assert (own.score(moved) != own.score(people)).any()
    assert (edited.score(moved) == edited.score(people)).all()
