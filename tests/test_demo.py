"""The demo's plans keep the customer's ledger, by a count that uses none of its formulas."""

import os
import tomllib

import polars as pl

from audits import ROOT, Solved, write_audit

ROWS = int(os.environ.get("RECOURSE_AUDIT_DEMO_ROWS", "1500"))


def test_no_plan_of_the_demo_is_impossible(tmp_path):
    old = pl.read_parquet(ROOT / "data" / "taiwan.parquet")[:ROWS]
    old.write_parquet(tmp_path / "taiwan.parquet")
    settings = tomllib.loads((ROOT / "data" / "taiwan.toml").read_text(encoding="utf-8"))
    audit = write_audit(tmp_path / "a.toml", settings | {"model": ROOT / "data" / "taiwan.json"})
    solved = Solved(audit, tmp_path / "run")
    lines = pl.concat([solved.changes, *solved.run.parts("effects")], how="diagonal")
    assert lines["row"].n_unique() > ROWS / 10
    for (row,), plan in lines.group_by("row"):
        was = old.row(row, named=True) | {"saved_aug": 0, "saved_sep": 0}
        now = was | dict(plan["feature", "new_number"].rows())
        for before, month in (("jul", "aug"), ("aug", "sep")):
            owed, paid, bill = f"bill_{before}", f"paid_{month}", f"bill_{month}"
            spent, spends = (x[bill] - x[owed] + x[paid] for x in (was, now))
            assert spends == spent - now[f"saved_{month}"] and spends >= min(spent, 0)
            assert now[paid] >= was[paid] and now[bill] >= min(was[bill], 0)
            assert now[paid] <= now[owed] or (now[paid], now[owed]) == (was[paid], was[owed])
        assert now["months_late_sep"] == was["months_late_sep"] or now["paid_sep"] > was["paid_sep"]
