"""What the lender did, like cases, barriers, remedies and accuracy, on planted cases."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special
from sklearn.metrics import roc_auc_score

from audits import frame_of, summarised
from lender import FEATURES, INPUTS, Lender, applicants
from recourse_engine import InputError, run_audit
from recourse_engine.analysis.gaps.by_group import Compared, FactorValues, Population
from recourse_engine.analysis.gaps.gap import corrected
from recourse_engine.analysis.groups import Attribute
from recourse_engine.analysis.lender.regression import OddsGap
from recourse_engine.analysis.metrics import RECORDED_APPROVAL
from recourse_engine.analysis.outcomes import Outcomes
from recourse_engine.analysis.tables import tables_from
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.solve.status import Status

pytestmark = pytest.mark.filterwarnings("ignore::recourse_engine.AuditWarning")
RECORDED = {"recorded": {"column": "action", "approved": ["yes"], "declined": ["no"]}}
YOUNG = {"too young": "age >= 25"}


def odds_tables(rng, odds, weight=None, decide=None, size=3000):
    """The group is poorer, so its raw odds are higher whatever is planted."""
    group = (rng.random(size) < 0.3).astype(np.uint8)
    income, kind = rng.normal(size=size) - 0.7 * group, rng.integers(3, size=size)
    risk = -income + 0.4 * kind - 1 + np.log(odds) * group
    refused = decide(income, group, kind) if decide else rng.random(size) < special.expit(risk)
    nothing, status = np.zeros(size), np.full(size, Status.approved)
    outcomes = Outcomes(status, nothing, nothing, nothing, weight, (~refused).astype(np.int8))
    factors = [
        FactorValues("income", income, nothing.astype(int), nothing > 0),
        FactorValues("kind", None, kind, nothing > 0),
    ]
    population = Population(outcomes, [Attribute("x", ("a", "b", "-"), group)], factors=factors)
    settings = StatisticsSettings()
    tables = tables_from(Compared(population, [RECORDED_APPROVAL], settings, {}))
    columns = np.column_stack([np.ones(size), income, kind == 1, kind == 2, group])
    return corrected(tables, settings)[OddsGap][0], columns, refused


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_regression_agrees_with_a_second_implementation(is_weighted):
    rng = np.random.default_rng(0)
    weight = rng.choice([0.5, 4.0], 3000) if is_weighted else None
    gap, columns, refused = odds_tables(rng, 1.8, weight)
    weight = np.ones(3000) if weight is None else weight

    def scores(beta):
        return columns * (weight * (refused - special.expit(columns @ beta)))[:, None]

    beta = optimize.root(lambda beta: scores(beta).sum(axis=0), np.zeros(5)).x
    chance = special.expit(columns @ beta)
    bread = np.linalg.inv(columns.T * (weight * chance * (1 - chance)) @ columns)
    spread = bread @ scores(beta).T @ scores(beta) @ bread if is_weighted else bread
    expected = np.exp(beta[-1] + 1.959964 * spread[-1, -1] ** 0.5 * np.array([0, -1, 1]))
    assert gap.ratio == pytest.approx(expected, rel=1e-5) and gap.flagged
    assert gap.ratio.low < 1.8 < gap.ratio.high


def test_with_nothing_planted_findings_stay_within_the_stated_rate():
    gaps = [odds_tables(np.random.default_rng(seed), 1.0, size=1000)[0] for seed in range(40)]
    assert sum(gap.flagged for gap in gaps) <= 2
    assert sum(gap.ratio.low < 1 < gap.ratio.high for gap in gaps) >= 35


def test_separation_is_said_and_hides_no_double_standard():
    def found(decide):
        return odds_tables(np.random.default_rng(0), 1, decide=decide, size=800)[0]

    fair = found(lambda income, group, kind: income < 0)
    assert fair.obstruction == "decided" and not fair.flagged and not fair.ratio.exists
    stricter = found(lambda income, group, kind: income < 0.5 * group)
    assert stricter.obstruction == "separated" and stricter.flagged and stricter.is_worse
    coin = np.random.default_rng(1).random(800) < 0.5
    partly = found(lambda income, group, kind: coin | (kind == 2))
    assert partly.certain > 50 and partly.ratio.low < 1 < partly.ratio.high


@pytest.fixture(scope="module")
def audited(ebm, tmp_path_factory):
    """The lender declines the south 1.8 times as readily, and a knock-out falls on women."""
    data, rng = applicants(4000), np.random.default_rng(2)
    score = ebm.decision_function(data[INPUTS].to_pandas())
    age = np.where((data["sex"] == "female").to_numpy() & (rng.random(4000) < 0.2), 20, data["age"])
    chance = special.expit(score - np.log(1.8) * (data["region"] == "south").to_numpy())
    action = np.where((rng.random(4000) < chance) & (age >= 25), "yes", "no").astype(object)
    action[::50] = "withdrawn"
    data = data.with_columns(
        age=age,
        action=pl.Series(action.tolist()),
        merit=pl.Series(np.where(np.arange(4000) % 19, score, np.nan)),
        young=pl.Series(np.where(age < 25, "young", "older")),
        repaid=pl.Series(rng.random(4000) < special.expit(score)),
    )
    lender = Lender(tmp_path_factory.mktemp("lender"), ebm, data)
    settings = {
        "decision": {"favourable": 1, "require": YOUNG},
        "population": RECORDED | {"outcome": {"column": "repaid", "good": [True]}},
        "groups": {"columns": ["sex", "region"], "factors": ["merit", "young"]},
        "constraints": {"small raise": "income <= old.income + 300"},
        "what_if": {"dependence": False},
    }
    eased = {
        "decision": {"threshold": 0.4, "require": {"too young": "age >= 21"}},
        "constraints": {"small raise": False},
    }
    audit = lender.audit(**settings, scenarios={"eased": eased})
    return lender, settings, run_audit(audit, out=lender.folder / "run", workers=1)


def test_a_planted_odds_ratio_and_knock_out_are_found_and_lead_the_report(audited, cli):
    lender, _, run = audited
    odds = run.table("regression")
    (found,) = odds.filter("flagged").to_dicts()
    ratio = 1.8 if found["group"] == "south" else 1 / 1.8
    assert found["attribute"] == "region" and found["low"] < ratio < found["high"]
    assert found["incomplete"] > 50 and found["certain"] > 50
    decided = lender.data.filter(pl.col("action") != "withdrawn")
    rates = dict(decided.group_by("sex").agg((pl.col("action") == "yes").mean()).iter_rows())
    gaps = {x["metric"]: x for x in run.table("gaps").filter(group="female").to_dicts()}
    assert gaps["recorded_approval_rate"]["value"] == pytest.approx(rates["female"])
    assert gaps["knock_out_rate"]["flagged"] and gaps["knock_out_rate"]["difference"] > 0.12
    parts = run.table("decisions").filter(group="female")
    assert parts["difference"].sum() == pytest.approx(rates["female"] - rates["male"])
    assert parts.filter(knock_out="too young")["difference"][0] < -0.08
    sentence = next(x for x in run.summary["conclusions"] if x["group"] == "female")["sentence"]
    assert f"the lender approved {rates['female']:.1%}, against {rates['male']:.1%}" in sentence
    assert "the model approves" in sentence
    assert cli("verify", run.folder, "--sample", 2)[0] == 0


def test_each_matched_pair_has_an_approved_person_who_was_no_better(audited):
    lender, _, run = audited
    pairs = run.table("pairs")
    own, other = (lender.data[pairs[side]] for side in ("row", "reference_row"))
    assert len(pairs) == 100 and {*own["action"]} == {"no"} and {*other["action"]} == {"yes"}
    assert (other["merit"].fill_nan(0) <= own["merit"].fill_nan(0)).all()
    assert own["young"].equals(other["young"]) and own["id"].equals(pairs["id"])
    assert pairs["id"][0] not in run.report.read_text(encoding="utf-8")
    assert (run.folder / "pairs.parquet").stat().st_mode & 0o077 == 0


def test_each_barrier_frees_those_whom_a_fresh_audit_without_it_does(audited):
    lender, settings, run = audited
    was_stuck, barriers = run.table("outcomes")["status"] == "infeasible", run.table("barriers")
    for rule, without in {
        "small raise": {"constraints": {}},
        "too young": {"decision": {"favourable": 1}},
        "debt.range": {"features": FEATURES | {"debt": FEATURES["debt"] | {"range": [0, 9]}}},
        "late": {"features": FEATURES | {"late": {}}},
    }.items():
        is_free = lender.solve(**settings | without).outcomes["status"] != "infeasible"
        for group, among in (("(all)", True), ("female", lender.data["sex"] == "female")):
            share = is_free.filter(was_stuck & among).mean()
            assert barriers.filter(group=group, rule=rule)["value"].item() == pytest.approx(share)
    assert "The largest barrier is" in run.report.read_text(encoding="utf-8")


def test_a_constraint_that_is_the_only_barrier_frees_everyone(lender):
    audit = lender.audit(
        features={"income": {}, "late": {}, "debt": {}},
        constraints={"frozen": "income = old.income AND late = old.late AND debt = old.debt"},
        what_if={"dependence": False},
    )
    barriers = frame_of(summarised(audit, lender.folder / "run"), "barriers").filter(group="(all)")
    assert barriers.sort("value")["rule", "value"].row(-1) == ("frozen", 1.0)


def test_a_scenarios_figures_are_those_of_a_fresh_audit(audited):
    lender, settings, run = audited
    decision = {"favourable": 1, "threshold": 0.4, "require": ["age >= 21"]}
    changed = {
        "decision": decision,
        "constraints": {},
        "what_if": {"dependence": False, "barriers": False},
    }
    fresh = summarised(lender.audit(**settings | changed), lender.folder / "fresh")
    groups, gaps = frame_of(fresh, "groups"), frame_of(fresh, "gaps")
    for row in run.table("remedies").to_dicts():
        for metric in ("approval_rate", "recourse_rate", "mean_cost"):
            value = groups.filter(group=row["group"], metric=metric)["value"].item()
            assert row[metric] == pytest.approx(value)
    for row in run.table("remedy_gaps").to_dicts():
        now, was = (
            x.filter(group=row["group"], metric=row["metric"]) for x in (gaps, run.table("gaps"))
        )
        column = "ratio" if row["metric"] == "mean_cost" else "difference"
        after, before = now[column].item(), was[column].item()
        assert row["gap"] == pytest.approx(after)
        assert row["change"] == pytest.approx(
            after / before if column == "ratio" else after - before
        )
    before, after = run.table("outcomes"), pl.read_parquet(lender.folder / "fresh" / "outcomes")
    let_in = (before["status"] != "approved") & (after["status"] == "approved")
    gains = (after["status"] != "infeasible").filter(before["status"] == "infeasible").mean()
    expected = let_in.mean(), gains, 1 - lender.data["repaid"].filter(let_in).mean()
    everyone = run.table("remedies").filter(group="(all)")
    assert everyone["newly_approved", "gain_recourse", "defaults"].row(0) == pytest.approx(expected)


def test_accuracy_and_the_cut_offs_curve_follow_from_the_predictions(audited):
    lender, _, run = audited
    rows = run.table("outcomes").hstack(lender.data["repaid", "age"]).filter(sex="female")
    found = run.table("accuracy").filter(group="female").row(0, named=True)
    assert found["auc"] == pytest.approx(roc_auc_score(rows["repaid"], rows["prediction"]))
    assert found["predicted"] == pytest.approx(rows["prediction"].mean())
    assert found["observed"] == pytest.approx(rows["repaid"].mean())
    curve = run.table("cutoffs").filter(group="female")
    shares = [((rows["prediction"] > x) & (rows["age"] >= 25)).mean() for x in curve["cutoff"]]
    assert len(curve) > 30 and curve["value"].to_list() == pytest.approx(shares)


def test_the_declined_have_no_outcome_if_none_of_them_has_the_good_one(lender):
    is_lent = lender.ebm.predict(lender.data[INPUTS].to_pandas()) == 1
    repaid = is_lent & (np.arange(600) % 5 > 0)
    lender.save(lender.data.with_columns(action=np.where(is_lent, "yes", "no"), repaid=repaid))
    audit = lender.audit(
        population=RECORDED | {"outcome": {"column": "repaid", "good": [True]}},
        scenarios={"easier": {"decision": {"threshold": 0.3}}},
    )
    run = run_audit(audit, out=lender.folder / "run", workers=1)
    assert run.table("remedies")["defaults"].is_null().all()
    assert run.table("accuracy")["people"][0] == is_lent.sum()
    assert "have no known outcome" in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"groups": {"columns": ["sex"], "factors": ["debt"]}}, "needs the lender's decisions"),
        ({"groups": {"factors": ["id"]}}, "has over 60 levels"),
        ({"groups": {"factors": ["dept"]}}, "no column 'dept'"),
        ({"scenarios": {"x": {"constraints": {"none": False}}}}, "which is no rule"),
        ({"scenarios": {"x": {"decision": {"cutoff": 600}}}}, "scenarios.x: decision.cutoff"),
        ({"scenarios": {"x": {"decision": {"require": ["aeg > 1"]}}}}, "scenarios.x"),
        ({"decision": {"favourable": 1, "require": {"a": 1}}}, "a table of them by name"),
    ],
)
def test_a_faulty_setting_is_named(changed, cause, lender):
    with pytest.raises(InputError, match=cause):
        lender.solve(**changed)
