"""What a special code closes off comes from the model, never from who else is audited."""

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier

from audits import Solved, write_audit
from recourse_engine import run_audit


def audit_of(folder, values, code):
    folder.mkdir(exist_ok=True)
    pd.DataFrame({"x": values}).to_parquet(folder / "data.parquet")
    rule = {"step": 1, "scale": 1, "special": [code]}
    settings = {"data": "data.parquet", "decision": {"favourable": 1}, "features": {"x": rule}}
    return write_audit(folder / "audit.toml", settings)


def fit(values, approved):
    ebm = ExplainableBoostingClassifier(
        interactions=0, outer_bags=1, max_rounds=200, n_jobs=1, learning_rate=0.2
    )
    return ebm.fit(pd.DataFrame({"x": values}), approved.astype(int))


def test_refused_people_may_move_past_the_richest_of_them(tmp_path):
    values = np.repeat([*range(0, 100_000, 5_000), 999_999], 30)
    ebm = fit(values, values >= 60_000)
    solved = Solved(audit_of(tmp_path, [10_000, 48_721], 999_999), tmp_path / "run", ebm)
    assert solved.changes["new_number"].to_list() == [57_500, 57_500]


@pytest.mark.parametrize("code", [999_999, -9])
def test_no_plan_moves_into_the_gap_before_a_code_and_no_report_says_where_it_starts(
    tmp_path, code
):
    values = np.repeat([*range(0, 40), 487_213 if code > 0 else 40, code], 30)
    run = run_audit(
        audit_of(tmp_path, values, code), out=tmp_path / "run", model=fit(values, values == code)
    )
    assert run.summary["counts"]["no_recourse"] == 41 * 30
    assert not [x for x in ("487,21", "743,60", "743606") if x in run.report.read_text()]


def test_a_code_that_shares_its_cell_with_amounts_closes_nothing(tmp_path):
    values = np.repeat(range(0, 10), 30)
    solved = Solved(audit_of(tmp_path, [5], -9), tmp_path / "run", fit(values, values == 0))
    assert solved.changes["new_number"].to_list() == [0]
