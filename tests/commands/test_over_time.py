"""`compare` and `trend`, on real runs and by simulation."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

import over_time as simulation
from audits import ROOT
from browsing import cut_off
from lender import FEATURES, Lender, applicants
from recourse_engine import run_audit
from recourse_engine.analysis.metrics import APPROVAL
from recourse_engine.analysis.over_time.changes import has_widened

QUICK = {"what_if": {"dependence": False}, "accept": {"missing_values": "A test."}}
SOUTH, ISLE = {"group": "south", "metric": "approval_rate"}, "<b>isle"


def month(number, rows=2500):
    """Twelve live on the isle. The south earns less from the third, and the fourth loses debts."""
    data = applicants(rows, seed=100 + number).with_columns(
        id=pl.lit(number).cast(str) + pl.col("id")
    )
    data = data.with_columns(data["region"].clone().scatter(range(12), ISLE))
    poorer = pl.col("income") - 800 * (number >= 3) * (pl.col("region") == "south")
    debt = pl.when(pl.int_range(pl.len()) % 3 >= (number == 4)).then("debt")
    return data.with_columns(poorer, debt)


@pytest.fixture(scope="module")
def year(ebm, tmp_path_factory):
    """Run out of their order. The third month has a higher threshold too."""
    lender = Lender(tmp_path_factory.mktemp("year"), ebm, month(1))
    for number in (2, 1, 4, 3):
        lender.save(month(number))
        audit = lender.audit(
            report={"period": f"2026-{number:02}"},
            decision={"favourable": 1, "threshold": 0.52 if number >= 3 else 0.5},
            groups={"columns": ["sex", "region"], "reference": {"region": "north"}},
            **QUICK,
        )
        run_audit(audit, out=lender.folder / "runs" / f"m{number}", workers=1)
    return lender.folder / "runs"


def compared(cli, old, new, folder):
    out = folder / f"{old.name}-{new.name}.json"
    status, text = cli("compare", old, new, "--out", out, "--fail-on-findings")
    found = json.loads(out.read_text())
    return status, text, found, pl.DataFrame(found["gaps"], infer_schema_length=None)


def test_a_gap_that_grew_is_wider_and_the_people_are_why(year, cli, tmp_path):
    status, text, found, gaps = compared(cli, year / "m1", year / "m3", tmp_path)
    (gap,) = gaps.filter(**SOUTH).to_dicts()
    rates = [
        pl.read_parquet(year / name / "outcomes")
        .group_by("region")
        .agg((pl.col("status") == "approved").mean())
        for name in ("m1", "m3")
    ]
    was, now = (dict(x.rows())["south"] - dict(x.rows())["north"] for x in rates)
    assert status == 3 and gap["verdict"] == "wider" and not found["paired"]
    assert gap["low"] < gap["change"] == pytest.approx(now - was, abs=0.005) and gap["high"] < 0
    assert len(found["sentences"]) <= 5 and "due to the people" in found["sentences"][-1]
    parts = dict(pl.DataFrame(found["causes"]).filter(**SOUTH)["cause", "part"].rows())
    assert sum(parts.values()) == pytest.approx(gap["change"]) and abs(parts["rules"]) < 0.02
    assert text.index("The gaps") < text.index("decision.threshold") < text.index("report.period")
    back = compared(cli, year / "m3", year / "m1", tmp_path)
    assert back[0] == 0 and back[3].filter(**SOUTH)["verdict"].item() == "narrower"


def test_another_sample_is_no_change_and_the_same_people_are_paired(year, cli, tmp_path):
    status, _, _, gaps = compared(cli, year / "m1", year / "m2", tmp_path)
    assert (
        status == 0
        and "unclear" in gaps["verdict"]
        and not {"wider", "narrower"} & {*gaps["verdict"]}
    )
    _, _, found, gaps = compared(cli, year / "m1", year / "m1", tmp_path)
    assert found["paired"] and {*gaps.filter(attribute="sex")["verdict"]} == {"same"}


def test_dearer_prices_are_no_change_and_a_lost_attribute_is_not_tested(
    year, lender, cli, tmp_path
):
    lender.save(month(1))
    dearer = FEATURES | {"debt": FEATURES["debt"] | {"weight": 30}}
    audit = lender.audit(groups={"columns": ["sex"]}, features=dearer, **QUICK)
    new = run_audit(audit, out=tmp_path / "new", workers=1)
    _, text, _, gaps = compared(cli, year / "m1", new.folder, tmp_path)
    assert {*gaps.filter(attribute="region")["verdict"]} == {"not_tested"}
    cost = gaps.filter(attribute="sex", metric="mean_cost").row(0, named=True)
    assert cost["change"] == pytest.approx(0, abs=1e-6) and "another scale" in text


def test_a_trend_alerts_once_for_a_gap_and_leads_with_a_lost_column(year, cli, tmp_path, browser):
    status, text = cli("trend", year, "--out", tmp_path / "trend", "--fail-on-findings")
    table = pl.read_parquet(tmp_path / "trend" / "trend.parquet")
    south = table.filter(**SOUTH)
    assert status == 3 and "debt is missing in 33.4%" in text.splitlines()[1]
    assert south["period"].to_list() == [f"2026-0{number}" for number in (1, 2, 3, 4)]
    assert south["alert"].to_list() == [False, False, True, False]
    stored = pl.read_parquet(year / "m1" / "summary" / "groups.parquet")
    female = {"group": "female", "metric": "recourse_rate"}
    assert table.filter(**female)["value"][0] == stored.filter(**female)["value"].item()
    (isle,) = table.filter(group=ISLE, metric="approval_rate").to_dicts()
    assert (isle["period"], isle["periods"]) == ("2026-03", 3)
    drift = pl.read_parquet(tmp_path / "trend" / "drift.parquet").filter(period="2026-03")
    index = dict(drift["column", "stability_index"].rows())
    assert index["income"] > 0.1 > 0.03 > index["late"]
    assert cli("compare", year / "m1", year / "m3", "--out", tmp_path / "c.html")[0] == 0
    for path in (tmp_path / "c.html", tmp_path / "trend" / "trend.html"):
        for width in (1280, 375):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.goto(path.as_uri())
            assert cut_off(page) == []
    assert ISLE in page.inner_text("main") and "rules changed in 2026-03" in page.inner_text("main")


def test_damaged_and_unfinished_runs_are_named_and_old_formats_take_part(year, cli, tmp_path):
    folder = shutil.copytree(year, tmp_path / "runs")
    (folder / "m3" / "summary" / "digest.json").write_text("{}")
    (folder / "m4" / "manifest.json").unlink()
    (folder / "notes.txt").write_text("no run")
    for version in (1, 3):
        shutil.copytree(
            ROOT / "tests" / "stored" / f"format-{version}" / "run", folder / f"f{version}"
        )
    for _ in range(2):
        status, text = cli("trend", folder, "--out", folder / "trend")
        assert status == 0 and "m3 is passed over" in text and "m4 is passed over" in text
    assert "Over 4 periods" in text and "kept as" not in text
    assert cli("trend", folder / "m1", "--out", tmp_path / "none")[0] == 2


def test_the_period_of_an_audit_file_is_that_of_its_own_data(lender, cli):
    shutil.copy(lender.folder / "data.parquet", other := lender.folder / "q2.parquet")
    audit = lender.audit(report={"period": "Q1"}, **QUICK)
    assert (
        cli(
            "run",
            audit,
            "--data",
            other,
            "--out",
            lender.folder / "run",
            "--direct",
            "--workers",
            1,
        )[0]
        == 0
    )
    manifest = json.loads((lender.folder / "run" / "manifest.json").read_text())
    assert manifest["settings"]["report"]["period"] is None


def test_alarms_are_rare_a_gap_is_caught_and_intervals_cover():
    rng = np.random.default_rng(0)
    assert simulation.false_alarms(1000, 12, 60, rng) <= 0.05
    assert np.median([*simulation.delays(2000, 9, rng)]) <= 3
    for is_paired in (False, True):
        assert min(simulation.coverage(1000, is_paired, 100, rng).values()) >= 0.89


def test_another_spelling_is_the_same_group_and_a_filter_changes_the_people(
    year, lender, cli, tmp_path
):
    folder = shutil.copytree(year / "m1", tmp_path / "runs" / "m1").parent
    lender.save(month(3).with_columns(pl.col("region").str.to_uppercase()))
    settings = QUICK | {"report": {"period": "2026-03"}}
    run_audit(lender.audit(**settings), out=folder / "m3", workers=1)
    assert (
        compared(cli, folder / "m1", folder / "m3", tmp_path)[3].filter(**SOUTH)["verdict"].item()
        == "wider"
    )
    assert "south" in cli("trend", folder, "--out", tmp_path / "trend")[1].lower()
    audit = lender.audit(population={"where": "debt < 0.5"}, **settings)
    fewer = run_audit(audit, out=tmp_path / "fewer", workers=1).folder
    assert compared(cli, folder / "m3", fewer, tmp_path)[2]["changed"] == ["people"]


@pytest.mark.parametrize(
    ("old", "new", "error", "is_wider"),
    [(0.16, -0.07, 0.01, True), (0.16, -0.07, 0.04, False), (-0.16, 0.07, 0.01, False)],
)
def test_a_gap_that_surely_turns_against_the_group_is_wider(old, new, error, is_wider):
    assert has_widened(old, new, error, APPROVAL, 0.05) == is_wider
