"""Hard people: how their work is shared out, and what becomes of a row that is left open."""

import numpy as np
import polars as pl
import pytest

from audits import differing_tables, tables_of
from recourse_engine import InputError, run_audit
from recourse_engine.analysis.gaps.gap import Gap, Verdict, read
from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import MEAN_COST
from recourse_engine.analysis.outcomes import Outcomes, Sample
from recourse_engine.audit_file import sections
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.report.audit.summary_json import summary_document
from recourse_engine.report.context import context_of
from recourse_engine.run import pacing, progress
from recourse_engine.run.job import run_direct
from recourse_engine.run.opening import open_job
from recourse_engine.run.request import make_request
from recourse_engine.run.summarise.merging import compute_summary
from recourse_engine.solve.solver import Solver
from recourse_engine.solve.status import Status
from recourse_engine.store.stored_run import StoredRun

pytestmark = pytest.mark.filterwarnings("ignore::recourse_engine.AuditWarning")


class Heard(progress.Progress):
    def __init__(self):
        super().__init__()
        self.steps = []

    def step(self, step):
        self.steps.append(step)


def test_a_second_pass_solves_only_the_open_rows_and_ends_as_a_fresh_run(lender, monkeypatch):
    settings = {"plans": {"count": 2}, "statistics": {"subgroups": False}}
    audit = lender.audit(**settings, search={"node_limit": 1, "partition_rows": 250})
    first = run_audit(audit, out=lender.folder / "first", workers=1)
    open_rows = (~first.table("outcomes")["plans_proven"]).sum()
    assert 0 < open_rows < (first.table("outcomes")["status"] != "approved").sum()
    with pytest.raises(InputError, match="To settle more"):
        run_audit(audit, out=lender.folder / "second", reuse=first.folder)
    with pytest.raises(InputError, match="the setting plans changed"):
        run_audit(lender.audit(), out=lender.folder / "second", reuse=first.folder)
    fresh = run_audit(lender.audit(**settings), out=lender.folder / "fresh", workers=1)
    solve, solved = Solver.solve, []

    def counting(solver, people):
        solved.append(len(people) * (solver.policy.count == 2))
        return solve(solver, people)

    monkeypatch.setattr(Solver, "solve", counting)
    audit = lender.audit(**settings)
    second = run_audit(audit, out=lender.folder / "second", workers=1, reuse=first.folder)
    assert sum(solved) == open_rows and not differing_tables(second.folder, fresh.folder)


def test_the_easy_people_come_first_and_a_heavy_audit_is_spread_and_sampled(lender, monkeypatch):
    plain = lender.solve()
    monkeypatch.setattr(sections, "QUICK_NODES", 1)
    monkeypatch.setattr(pacing, "PARTITION_NODES", (100, 1_000))
    monkeypatch.setattr(pacing, "WHAT_IF_NODES", 120)
    request, heard = (
        make_request(lender.audit(search={"node_limit": 39}), None, None, None, 1),
        Heard(),
    )
    with open_job(request, lender.folder / "run") as job:
        run_direct(job, heard)
    tables, manifest = tables_of(job.run.folder), job.run.manifest
    assert tables["outcomes"].equals(plain.outcomes) and tables["changes"].equals(plain.changes)
    assert list(dict.fromkeys(step.name for step in heard.steps)) == list(progress.STEPS)
    assert len(manifest.partitions) > 2 and "left" in heard.steps[1].time_left
    assert 0 < tables["what_if"]["row"].n_unique() < 150 < (plain.outcomes["cost"] > 0).sum()


@pytest.mark.parametrize(
    ("rows", "nodes", "expected"),
    [(600, 2, 4_000), (600, 400, 30), (10**7, 2, 50_000), (10**6, 2_000, 2_500), (50, 10**6, 8)],
)
def test_partitions_shrink_as_people_get_harder(rows, nodes, expected):
    assert pacing.partition_rows(rows, nodes) == expected


def cost_gap(status, bound_share):
    costs = np.random.default_rng(0).uniform(1, 2, 400) * np.repeat([1.5, 1], 200)
    outcomes = Outcomes(np.full(400, status), costs, bound_share * costs, np.ones(400, int))
    own, other = (
        read([MEAN_COST], Sample(outcomes, side, None))[MEAN_COST]
        for side in np.split(np.arange(400), 2)
    )
    groups = {"group": Group.of("sex", "f"), "reference": Group.of("sex", "m")}
    return Gap.between(own, other, StatisticsSettings(), metric=MEAN_COST, **groups)


def test_unproven_plans_keep_a_finding_and_label_it():
    proven, tight, loose = (
        cost_gap(*x) for x in ((Status.optimal, 1), (Status.feasible, 0.99), (Status.feasible, 0.1))
    )
    assert (proven.verdict, tight.verdict) == (Verdict.flagged, Verdict.flagged)
    assert loose.verdict == Verdict.provisional and loose.flagged
    assert loose.ratio.value == proven.ratio.value and loose.ratio.low < 1 < proven.ratio.low


def test_a_report_on_unproven_plans_is_no_clean_bill(finished, run_copy):
    is_optimal = pl.col("status") == "optimal"
    for path in (run_copy / "outcomes").iterdir():
        pl.read_parquet(path).with_columns(
            status=pl.when(is_optimal).then(pl.lit("feasible")).otherwise("status"),
            lower_bound=pl.when(is_optimal).then(0.0).otherwise("lower_bound"),
        ).write_parquet(path)
    run = StoredRun.finished(run_copy)
    after = summary_document(context_of(run, compute_summary(run)))
    before, found = ({x["metric"]: x for x in y["findings"]} for y in (finished.summary, after))
    assert before.keys() == found.keys() and found["mean_cost"]["verdict"] == "provisional"
    assert found["approval_rate"]["verdict"] == "flagged"
    assert "on the best plans found" in found["mean_cost"]["sentence"]
    assert "The proofs alone leave" in found["mean_cost"]["sentence"]
