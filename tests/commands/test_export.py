"""Principal reasons, and the export of reasons and plans."""

import numpy as np
import openpyxl
import polars as pl
import pytest

from lender import FEATURES, INPUTS, applicants
from recourse_engine import run_audit


def test_the_reasons_are_the_largest_shortfalls_from_those_just_approved(
    finished, ebm, cli, tmp_path
):
    people = applicants(1500).select(INPUTS).to_pandas()
    shares = np.array(
        [[(x in term) / len(term.split(" & ")) for x in INPUTS] for term in ebm.term_names_]
    )
    parts, scores = ebm.eval_terms(people) @ shares, ebm.decision_function(people)
    approved = np.flatnonzero(scores > 0)
    nearest = approved[np.argsort(scores[approved])[: round(len(approved) / 10)]]
    shortfalls = (parts[nearest].mean(axis=0) - parts)[scores <= 0]
    expected = [[INPUTS[at] for at in np.argsort(-row)[:4] if row[at] > 0] for row in shortfalls]
    assert cli("export", finished.folder, tmp_path / "out.parquet")[0] == 0
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert [list(filter(None, row)) for row in table.select("^reason_.$").rows()] == expected
    checks = {line["check"]: line["failed"] for line in finished.summary["checks"]}
    assert checks["reasons_fixed"] == sum(FEATURES.keys().isdisjoint(row) for row in expected) > 0
    plans = table.drop_nulls("plan").to_dicts()
    missed = [all(x.get(f"new_{x[f'reason_{n}']}") is None for n in "1234") for x in plans]
    assert checks["plan_misses_reasons"] == sum(missed) > 0
    first = next(x for x in plans if x["new_income"])
    assert f"to {first['new_income']:,.0f}" in first["plan"]
    assert first["reasons"].split("; ")[0] in finished.explain(first["id"])


def test_a_knock_out_is_the_first_reason_and_alone_if_the_score_passes(lender, cli):
    audit = lender.audit(decision={"favourable": 1, "require": ["age >= 25"]})
    run = run_audit(audit, out=lender.folder / "run")
    cli("export", run.folder, lender.folder / "out.parquet")
    table = pl.read_parquet(lender.folder / "out.parquet").join(
        run.table("outcomes")["row", "score"], "row"
    )
    young = table.join(lender.data, "id").filter(pl.col("age") < 25)
    assert set(young["reason_1"]) == {"age >= 25"}
    assert (young["reason_2"].is_null() == (young["score"] > 0)).all()


def test_text_stays_text_in_a_spreadsheet(lender, cli):
    lender.save(lender.data.with_columns(id="=" + pl.col("id")))
    run = run_audit(lender.audit(), out=lender.folder / "run")
    for name in ("out.xlsx", "out.csv"):
        assert cli("export", run.folder, lender.folder / name)[0] == 0
    sheet = openpyxl.load_workbook(lender.folder / "out.xlsx").active
    assert sheet["B2"].value.startswith("=A") and sheet["B2"].data_type == "s"
    table = pl.read_csv(lender.folder / "out.csv")
    assert (
        table["id"].str.starts_with("'=A").all() and len(table) == run.summary["counts"]["refused"]
    )


@pytest.mark.parametrize(
    ("name", "message"), [("mine.csv", "exists already"), ("a.txt", "must end in")]
)
def test_a_refused_export_writes_nothing(finished, cli, tmp_path, name, message):
    (tmp_path / "mine.csv").write_text("mine")
    status, text = cli("export", finished.folder, tmp_path / name)
    assert status == 2 and message in text
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
